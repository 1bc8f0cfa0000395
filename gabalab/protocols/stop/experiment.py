"""Stopping: rules that decide online, fitted on validation images and measured on test images."""

from contextlib import closing
from itertools import islice, product
from pathlib import Path
from typing import Unpack

import numpy as np
import xarray as xr
from brian2 import Hz, Quantity, ms
from numpy.typing import ArrayLike

from gabalab.analysis import Bootstrap
from gabalab.analysis.bootstrap import STATISTICS
from gabalab.analysis.stopping import RULES
from gabalab.datasets import Images, load_images, sample_images
from gabalab.errors import InputError, suggesting
from gabalab.models import Networks, load_networks
from gabalab.models.precision import single_agrees
from gabalab.protocols.axes import axis, check_alike
from gabalab.protocols.decision.experiment import DECAYS
from gabalab.protocols.replay import Replay
from gabalab.protocols.results import Variable, dataset, describe, gathered
from gabalab.protocols.runner import Piece, Runner, stack
from gabalab.protocols.stop.measures import fit, measure_piece, summarise_setting
from gabalab.protocols.study import Options, Study
from gabalab.units import checked, text, whole

__all__ = ["stopping"]


@suggesting
def stopping(
    networks: Networks = "fixed-rate-42",
    *,
    decays: Quantity = DECAYS,
    images: int | Images | None = None,
    validation: int | Images | None = None,
    tolerance: float = 0.005,
    rate: Quantity = 25 * Hz,
    duration: Quantity = 200 * ms,
    seed: int = 0,
    data: str | Path | None = None,
    **options: Unpack[Options],
) -> xr.Dataset:
    """At each inhibitory decay, fit each rule's threshold on validation images, then try it on test images.

    Parameters
    ----------
    networks : one or more shipped names, files or networks
    decays : the values of `tau_gaba`
    images, validation : numbers of test and validation images, drawn evenly from the digits (default: all),
        or your own `Images`. Give both for another data set: a number, or the default, draws from `data`.
    tolerance : the accuracy, from 0 to 1, that a rule may give up on the validation images
    rate : of a pixel at full intensity
    duration : a trial that has not stopped by then is decided then
    seed : decides the samples of images, the encodings and the bootstrap
    data : a folder of IDX files in place of MNIST
    **options : `backend`, `precision`, `jobs`, `out`, `overwrite` and `progress`; see `Study`
    """
    study, loaded = Study("stopping", **options), load_networks(networks)
    taus = axis("decays", decays, ms, "positive")
    study = study.in_single_if(single_agrees(loaded, {"tau_gaba": taus * ms}))
    if checked("tolerance", tolerance, 1.0).ndim or not 0 <= tolerance < 1:
        raise InputError(f"tolerance must be one accuracy from 0 to below 1, such as 0.005, not {tolerance}.")
    if not isinstance(validation, Images):
        held_out = load_images("validation", data)
        count = len(held_out) if validation is None else whole("validation", validation, 1, len(held_out))
        validation = held_out.balanced(count, seed)
    shown = sample_images(images, data, seed)
    splits = (validation, shown)
    for split in splits:
        check_alike(loaded, split)
    _check_apart(validation, shown)
    loaded = [study.scaled(network, validation, rate) for network in loaded]
    replays = [
        Replay(network, rate, duration, 1, seed, {"tau_gaba": tau * ms}, study.backend, study.precision)
        for network, tau in product(loaded, taus)
    ]

    def compute(runner: Runner) -> xr.Dataset:
        blocks = [list(replays[0].blocks(split)) for split in splits]
        pieces = (
            Piece(measure_piece, {"replay": replay, "images": block}, len(block))
            for replay in replays
            for block in blocks[0] + blocks[1]
        )
        bootstrap, summaries = Bootstrap(len(shown), seed), []
        with closing(runner.run(pieces, len(replays) * sum(map(len, splits)))) as measured:
            for replay in replays:
                fitted = fit(replay, stack(islice(measured, len(blocks[0]))), tolerance)
                summaries.append(summarise_setting(replay, stack(islice(measured, len(blocks[1]))), fitted, bootstrap))
        coordinates: dict[str, tuple[ArrayLike, str, str]] = {
            "network": ([network.name for network in loaded], "", "network"),
            "decay": (taus, "ms", "inhibitory decay, tau_gaba"),
            "rule": (np.array(RULES), "", "stopping rule"),
            "statistic": (list(STATISTICS), "", "with a 95% interval, by bootstrap over test images"),
        }
        variables = gathered(summaries, {"network": len(loaded), "decay": len(taus)})
        return dataset(variables | {name: Variable((name,), *rest) for name, rest in coordinates.items()})

    settings = {
        "networks": [describe(network) for network in loaded],
        "decays": [text(tau * ms) for tau in taus],
        "images": describe(shown),
        "validation": describe(validation),
        "tolerance": float(tolerance),
        "rate": text(rate),
        "duration": text(duration),
        "seed": int(seed),
    }
    return study.conduct(settings, compute)


def _check_apart(validation: Images, test: Images) -> None:
    """Two files number their images alike, so an image is in both sets only if its pixels agree too."""
    _, here, there = np.intersect1d(validation.indices, test.indices, return_indices=True)
    if shared := sum(np.array_equal(validation.pixels[a], test.pixels[b]) for a, b in zip(here, there, strict=True)):
        raise InputError(f"validation holds {shared:,} of the test images. Fit the rules on other images.")
