"""The folder that Kilosort writes and Phy curates."""

import re
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from gabalab.analysis.activity import UNLABELLED, Activity
from gabalab.arrays import read_npy
from gabalab.errors import InputError
from gabalab.formats.selection import POPULATION_KEYS, Selection
from gabalab.tables import MOST_BYTES, folded, opened, parse_table

__all__ = ["read_phy"]

MOST_CLUSTERS = 10**7
IDS = ("cluster_id", "id")


def read_phy(folder: Path, selection: Selection) -> Activity:
    """Every cluster that is not labelled noise. `params.py` is read as text, and never run."""
    sorted_by = "spike_clusters.npy" if (folder / "spike_clusters.npy").exists() else "spike_templates.npy"
    for name in ("spike_times.npy", "params.py", sorted_by):
        if not (folder / name).is_file():
            raise InputError(
                f"{folder} is not a Phy or Kilosort folder: it has no {name}. For tables, give the files themselves."
            )
    rate = _sample_rate(folder / "params.py")
    samples, clusters = (_integers(folder / name) for name in ("spike_times.npy", sorted_by))
    if len(samples) != len(clusters):
        raise InputError(f"{folder} has {len(samples):,} spike times, but {len(clusters):,} entries in {sorted_by}.")
    if not len(clusters) or clusters.min() < 0 or clusters.max() > MOST_CLUSTERS:
        raise InputError(f"{folder / sorted_by} must hold at least one cluster, numbered from 0 to {MOST_CLUSTERS:,}.")

    groups, populations = _labels(folder, ("group",)), _labels(folder, POPULATION_KEYS)
    found = np.flatnonzero(np.bincount(clusters.astype(np.int32))).tolist()
    names = [cluster for cluster in found if groups.get(cluster, "").casefold() != "noise"]
    place = np.full(found[-1] + 1, -1, np.int32)
    place[names] = np.arange(len(names))
    kept = (place >= 0)[clusters]
    labels = [populations.get(name, "unlabelled" if populations else UNLABELLED) for name in names]
    activity = Activity.of_session(samples[kept] / rate, place[clusters[kept]], None, names, labels, selection.window)
    activity, noise = replace(activity, lists_silent=False), len(found) - len(names)
    return activity.noting(f"Clusters that are labelled noise are left out: {noise}." * bool(noise))


def _sample_rate(path: Path) -> float:
    stated = re.findall(r"^sample_rate\s*=([^#\n]*)", path.read_text("utf-8-sig", "replace"), re.MULTILINE)
    with suppress(ValueError):
        if len(stated) == 1 and 0 < float(stated[0]) < np.inf:
            return float(stated[0])
    raise InputError(f"{path} needs one line such as: sample_rate = 30000.0")


def _integers(path: Path) -> NDArray[np.integer]:
    values = read_npy(path).reshape(-1)
    if values.dtype.kind not in "iu":
        raise InputError(f"{path} must hold whole numbers, not {values.dtype}.")
    return values


def _labels(folder: Path, keys: tuple[str, ...]) -> dict[int, str]:
    """Each cluster's entry in the first of Phy's tables that has one of these columns."""
    for path in sorted(folder.glob("cluster_*.[tc]sv")):
        with opened(path, MOST_BYTES) as file:
            header, rows = file.readline(), file.read()
        names = re.findall(r"\w+", header.casefold())
        if (key := next((key for key in keys if key in names), None)) and rows.strip():
            table = parse_table(path, header + rows, is_header=lambda cells: any(folded(c) in IDS for c in cells))
            clusters = table.numbers(next((name for name in IDS if name in table), IDS[0]))[:, 0]
            labels = table.column(key)
            return {int(cluster): label for cluster, label in zip(clusters, labels, strict=True) if label}
    return {}
