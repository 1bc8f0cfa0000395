"""The voltage readout of a stream."""

import numpy as np
from numpy.typing import ArrayLike, NDArray

__all__ = ["segment_means"]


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
