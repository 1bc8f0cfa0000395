"""Decision time and gamma cycles: replay frozen weights while the inhibitory decay is varied."""

from contextlib import closing
from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import Unpack

import numpy as np
import xarray as xr
from brian2 import Hz, Quantity, ms

from gabalab.analysis import Bootstrap
from gabalab.analysis.bootstrap import STATISTICS
from gabalab.datasets import Images, sample_images
from gabalab.errors import InputError, suggesting
from gabalab.models import LOOP_OFF, Networks, PingNetwork, load_networks
from gabalab.models.precision import single_agrees
from gabalab.protocols.axes import axis, check_alike
from gabalab.protocols.decision.measures import EXAMPLES, MOST_VOLLEYS, RULES, measure_piece, summarise_setting
from gabalab.protocols.measures import spectrum_frequencies
from gabalab.protocols.replay import Replay
from gabalab.protocols.results import Variable, dataset, describe, gathered
from gabalab.protocols.runner import Piece, Runner, stack
from gabalab.protocols.study import Options, Study
from gabalab.storage import digest
from gabalab.units import checked, text

__all__ = ["DECAYS", "decision_time"]

# Seven log-spaced values in each range, with the ends shared.
DECAYS = np.unique([np.geomspace(*ends, 7) for ends in ((3, 6), (6, 12), (12, 30))]) * ms


@suggesting
def decision_time(
    networks: Networks = "fixed-rate-42",
    *,
    decays: Quantity = DECAYS,
    images: int | Images = 500,
    encodings: int = 10,
    rate: Quantity = 25 * Hz,
    duration: Quantity = 200 * ms,
    target: float = 0.8,
    controls: bool = True,
    seed: int = 0,
    data: str | Path | None = None,
    **options: Unpack[Options],
) -> xr.Dataset:
    """Show the same encodings of the same images at each inhibitory decay, and follow the decisions.

    Parameters
    ----------
    networks : one or more shipped names, files or networks
    decays : the values of `tau_gaba`
    images : a number of test images, drawn evenly from the digits, or your own `Images`
    encodings : Poisson encodings of each image
    target : the accuracy, from 0 to 1, whose cost in time and spikes is measured
    controls : whether to add the conditions "constant-charge" and "loop-off" to "ping"
    seed : decides the sample of images, the encodings and the bootstrap
    data : a folder of IDX files in place of MNIST. Its validation images set any readout scale that is missing.
    **options : `backend`, `precision`, `jobs`, `out`, `overwrite` and `progress`; see `Study`
    """
    study = Study("decision-time", **options)
    loaded = load_networks(networks)
    decays = axis("decays", decays, ms, "positive") * ms
    study = study.in_single_if(single_agrees(loaded, {"tau_gaba": decays}))
    if checked("target", target, 1.0).ndim or not 0 < target <= 1:
        raise InputError(f"target must be one accuracy above 0 and at most 1, such as 0.8, not {target}.")
    shown = sample_images(images, data, seed)
    check_alike(loaded, shown)
    conditions = ["ping", "constant-charge", "loop-off"] if controls else ["ping"]
    loaded = [study.scaled(network, data, rate) for network in loaded]

    replays, loop_off_scales = {}, {}
    for network in loaded:
        base = Replay(network, rate, duration, encodings, seed, backend=study.backend, precision=study.precision)
        for condition in conditions:
            read = network
            if condition == "loop-off":  # its E cells fire many times as fast, so it needs a scale of its own
                loop_off_scales[network.name] = study.scaled(
                    network.with_parameters(LOOP_OFF), data, rate
                ).readout_scale
                read = network.with_readout_scale(loop_off_scales[network.name])
            for k, decay in enumerate(decays):
                parameters = condition_parameters(network, condition, decay)
                replays[network.name, condition, k] = replace(base, network=read, parameters=parameters)

    def compute(runner: Runner) -> xr.Dataset:
        distinct = {digest(replay): replay for replay in replays.values()}  # loop off is the same at any decay
        blocks = list(base.blocks(shown))
        pieces = (
            Piece(measure_piece, {"replay": replay, "images": block}, len(block) * encodings)
            for replay in distinct.values()
            for block in blocks
        )
        bootstrap = Bootstrap(len(shown), seed)
        with closing(runner.run(pieces, len(distinct) * len(shown) * encodings)) as measures:
            summaries = {
                key: summarise_setting(replay, stack(islice(measures, len(blocks))), bootstrap, target)
                for key, replay in distinct.items()
            }
        ordered = [summaries[digest(replay)] for replay in replays.values()]
        return _assemble(ordered, loaded, conditions, decays, shown, base)

    settings = {
        "networks": [describe(network) for network in loaded],
        "decays": [text(decay) for decay in decays],
        "images": describe(shown),
        "encodings": int(encodings),
        "rate": text(rate),
        "duration": text(duration),
        "target": float(target),
        "controls": bool(controls),
        "loop_off_scales": loop_off_scales,
        "seed": int(seed),
    }
    return study.conduct(settings, compute)


def condition_parameters(network: PingNetwork, condition: str, decay: Quantity) -> dict[str, Quantity | float]:
    if condition == "loop-off":
        return dict(LOOP_OFF)
    # A spike's inhibitory charge is about its weight times the decay.
    scale = float(network.parameters["tau_gaba"] / decay) if condition == "constant-charge" else 1.0
    return {"tau_gaba": decay, "gain_ie": float(network.parameters["gain_ie"]) * scale}


def _assemble(
    summaries: list[dict[str, Variable]],
    networks: list[PingNetwork],
    conditions: list[str],
    decays: Quantity,
    images: Images,
    replay: Replay,
) -> xr.Dataset:
    variables = gathered(summaries, {"network": len(networks), "condition": len(conditions), "decay": len(decays)})
    frequencies = spectrum_frequencies(replay.duration, np.size(summaries[0]["power"].values))
    coordinates = {
        "network": ([network.name for network in networks], "", "network"),
        "condition": (conditions, "", "the network as trained, or a control"),
        "decay": (np.round(decays / ms, 9), "ms", "inhibitory decay, tau_gaba"),
        "statistic": (list(STATISTICS), "", "with a 95% interval, by bootstrap over images"),
        "image": (images.indices, "", "place in the image file"),
        "example": (images.indices[:EXAMPLES], "", "the first images of the sample"),
        "time": (np.round(replay.checks * replay.network.dt / ms, 9), "ms", "time since the image appeared"),
        "volleys": (np.arange(MOST_VOLLEYS + 1), "", "completed volleys"),
        "rule": (list(RULES), "", "each rule applies to the trials that the one before leaves"),
        "spectrum_frequency": (frequencies, "Hz", "frequency"),
    }
    variables |= {name: Variable((name,), *rest) for name, rest in coordinates.items()}
    variables["label"] = Variable(("image",), images.labels, "", "the digit shown")
    return dataset(variables)
