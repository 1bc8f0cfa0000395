"""What the masking study measures for each image, and its statistics."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from gabalab.analysis import Bootstrap
from gabalab.analysis.bootstrap import STATISTICS
from gabalab.datasets import Images
from gabalab.models import Control
from gabalab.models.readout import credit
from gabalab.protocols.masks import masked
from gabalab.protocols.replay import Replay
from gabalab.protocols.results import Variable
from gabalab.protocols.runner import Measures

__all__ = ["bridge_piece", "control_piece", "ping_piece", "summarise"]


def control_piece(controls: Sequence[Control], images: Images, retentions: NDArray, masks: int, seed: int) -> Measures:
    """Each ANN's credit, shape (images, controls, retentions): on the first mask, and over all."""
    visible = masked(images, retentions, masks, seed)
    shape = visible.shape[:3]
    pixels, labels = visible.reshape(math.prod(shape), -1), np.broadcast_to(images.labels[:, None], shape).ravel()
    earned = np.array([credit(ann.logits(pixels), labels).reshape(shape) for ann in controls]).transpose(2, 0, 1, 3)
    counts = pixels.sum(axis=1).reshape(shape)
    return {"ann": earned[..., 0], "calibration": earned.mean(axis=3), "visible": counts.mean(axis=2).T}


def ping_piece(replay: Replay, images: Images, retentions: NDArray) -> Measures:
    """PING's credit and silence on the first mask, shape (images, retentions)."""
    scored = [_score(replay, pixels[:, 0], images) for pixels in masked(images, retentions, 1, replay.seed)]
    return dict(zip(("ping", "silent"), np.stack(scored, axis=-1), strict=True))


def bridge_piece(replay: Replay, images: Images, retentions: NDArray) -> Measures:
    """PING's credit on the whole image at q times the rate, shape (images, retentions)."""
    weakened = [replace(replay, rate=q * replay.rate) for q in retentions]
    return {
        name: np.stack([_score(weak, pixels, images)[0] for weak in weakened], axis=-1)
        for name, pixels in (("binary", images.pixels > 0), ("grey", images.pixels))
    }


def summarise(measures: Measures, small: NDArray, bridged: NDArray, seed: int) -> dict[str, Variable]:
    """`small` and `bridged` index the images. Those are resampled; networks and masks are averaged over."""
    ping, ann = measures["ping"].mean(axis=1), measures["ann"].mean(axis=1)
    samples = {"small": small, "all": np.arange(len(ping))}
    resampled = {len(chosen): Bootstrap(len(chosen), seed) for chosen in (bridged, *samples.values())}

    def interval(values: NDArray) -> NDArray:
        return Bootstrap.interval(resampled[len(values)].mean(values))

    def statistic(values: NDArray, description: str, *dims: str) -> Variable:
        return Variable(("statistic", *dims, "retention"), interval(values), "", description)

    def by_sample(values: NDArray, description: str) -> Variable:
        both = np.stack([interval(values[chosen]) for chosen in samples.values()], axis=1)
        return Variable(("statistic", "sample", "retention"), both, "", description)

    bridge = np.stack([ping[bridged], measures["binary"].mean(axis=1), measures["grey"].mean(axis=1)], axis=1)
    return {
        "ping_accuracy": by_sample(ping, "voltage readout on the first mask, over the networks"),
        "ann_accuracy": by_sample(ann, "on the same mask, over the ANNs"),
        "difference": by_sample(ping - ann, "PING less ANN, paired by image"),
        "silent": by_sample(measures["silent"].mean(axis=1), "share of PING trials with no E spike"),
        "network_accuracy": statistic(measures["ping"], "each PING network, on all the images", "network"),
        "calibration": statistic(measures["calibration"].mean(axis=1), "ANN accuracy over all the masks"),
        "control_calibration": statistic(measures["calibration"], "that of each ANN", "control"),
        "visible": statistic(measures["visible"], "pixels left in an image"),
        "bridge": statistic(bridge, "PING accuracy, masked or whole at q times the rate", "stimulus"),
        "bridge_gap": statistic(bridge[:, 0] - bridge[:, 1], "masked less whole and binary, paired by image"),
        "ping_credit": Variable(("image", "network", "retention"), measures["ping"].astype("f4"), "", "first mask"),
        "ann_credit": Variable(("image", "control", "retention"), measures["ann"].astype("f4"), "", "first mask"),
        "statistic": Variable(("statistic",), STATISTICS, "", "with a 95% interval, by bootstrap over images"),
        "sample": Variable(("sample",), list(samples), "", "a sample of the published size, or all the images"),
        "sample_size": Variable(("sample",), [len(chosen) for chosen in samples.values()], "", "images"),
        "stimulus": Variable(("stimulus",), ["masked", "binary", "grey"], "", "the last two at q times the rate"),
        "bridge_size": Variable((), len(bridged), "", "images"),
    }


def _score(replay: Replay, pixels: NDArray, images: Images) -> NDArray:
    outcome = replay.run(pixels, jobs=1, indices=images.indices)
    return np.array([credit(outcome.traces["voltage"][:, 0], images.labels), outcome.spikes["exc"].totals == 0])
