"""Which units a spike sorter or a curator has marked as noise, and which as good."""

from collections.abc import Mapping, Sequence

import numpy as np
from numpy.typing import NDArray

from gabalab.analysis.activity import counted
from gabalab.errors import InputError
from gabalab.tables import folded

__all__ = ["QUALITY_KEYS", "wanted"]

FLAGS = {"is_noise": "noise", "noise": "noise", "is_good": "good", "good": "good"}  # columns of true and false
CURATED = ("group", "cluster_group", "phy_label", "curation_label", "quality", "unit_quality", "cluster_quality")
AUTOMATIC = ("bc_unittype", "bombcell_label", "kslabel", "ks_label", "ks2_label")
QUALITY_KEYS = (*CURATED, *FLAGS, "label", "unit_label", "cluster_label", "unit_type", *AUTOMATIC)  # by precedence
VERDICTS = {
    **dict.fromkeys(("noise", "artifact", "artefact"), "noise"),
    **dict.fromkeys(("good", "single", "single_unit", "su", "sua"), "good"),
    **dict.fromkeys(("mua", "multi", "multi_unit", "multiunit", "mu"), "mua"),
}


def wanted(columns: Mapping[str, Sequence[object]], size: int, good_only: bool) -> tuple[NDArray[np.bool_], str]:
    """Which units to keep, and a note on the others. `columns` has what is known of each unit, by name.

    A curator's mark comes before a sorter's. Once a curator has marked good units, no other unit is good.
    """
    verdicts, good = np.full(size, "", "U5"), np.zeros(size, bool)
    by_key = {folded(name): column for name, column in columns.items()}
    for key in (key for key in QUALITY_KEYS if key in by_key):
        marks = np.array([_verdict(key, mark) for mark in by_key[key]], "U5")
        verdicts = np.where(verdicts == "", marks, verdicts)
        if not good.any():
            good = verdicts == "good"
    if good_only and not good.any():
        raise InputError("No unit is marked as good, in a column such as quality, group or KSLabel. Drop `good_only`.")
    if good_only:
        return good, counted("Units that are not marked as good are left out", np.count_nonzero(~good))
    noise = verdicts == "noise"
    if noise.all() and size:
        raise InputError("Every unit is marked as noise.")
    return ~noise, counted("Units that are marked as noise are left out", np.count_nonzero(noise))


def _verdict(key: str, mark: object) -> str:
    word = folded(mark.decode(errors="replace") if isinstance(mark, bytes) else str(mark)).replace("-", "_")
    if key in FLAGS:
        return FLAGS[key] if word in ("true", "1") else ""
    return VERDICTS.get(word, "")
