"""The voltage readout of a stream, and the weakest evidence that still supports an accuracy."""

import numpy as np
from numpy.typing import ArrayLike, NDArray

__all__ = ["floor", "segment_means"]


def segment_means(voltage: NDArray, ends: ArrayLike, windows: ArrayLike) -> NDArray[np.float64]:
    """The mean of `voltage`, shape (..., steps, units), over the `windows` steps before each of `ends`.

    Each window is summed on its own, in float64, so it comes out the same wherever the stream was cut.
    Before the first step the voltage is that of rest, 0.
    """
    pairs = np.broadcast(ends, windows)
    means = np.empty((*voltage.shape[:-2], pairs.size, voltage.shape[-1]))
    for segment, (end, window) in enumerate(pairs):
        steps = voltage[..., max(end - window, 0) : end, :]
        means[..., segment, :] = np.einsum("...su->...u", steps, dtype=float) / window
    return means


def floor(level: float, accuracy: NDArray, tested: NDArray) -> NDArray:
    """Where `accuracy` first reaches `level` along its last axis, interpolated in the logarithm of `tested`.

    `tested` is positive and ascends. The result is 0 if its first value already suffices, and NaN if none does.
    """
    reached = accuracy >= level - 1e-9
    first = reached.argmax(axis=-1)
    before = np.maximum(first - 1, 0)
    low, high = (np.take_along_axis(accuracy, index[..., None], axis=-1)[..., 0] for index in (before, first))
    share = (level - low) / np.where(first > 0, high - low, 1)
    between = tested[before] * (tested[first] / tested[before]) ** share
    return np.where(reached.any(axis=-1), np.where(first > 0, between, 0), np.nan)
