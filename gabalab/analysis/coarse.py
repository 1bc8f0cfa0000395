"""Spike counts in bins of any width, smoothed. The work for one width is in proportion to its number of bins."""

import numpy as np
from numpy.typing import NDArray

from gabalab.compiled import compiled

__all__ = ["coarse_counts", "twice_summed"]


@compiled
def twice_summed(counts: NDArray) -> NDArray:
    """The running sum of each row's running sum, after two zeros."""
    summed = np.zeros((len(counts), counts.shape[1] + 2), np.int64)
    for row in range(len(counts)):
        once = twice = 0
        source, target = counts[row], summed[row, 2:]
        for step in range(len(source)):
            once += source[step]
            twice += once
            target[step] = twice
    return summed


def coarse_counts(summed: NDArray[np.int64], width: int, margin: int, sigma: float) -> NDArray[np.float64]:
    """From `twice_summed` counts: triangular bins `width` steps apart, smoothed by a Gaussian of `sigma` bins.

    Triangular bins keep a volley's mean time. Bin k is centred on step (k - margin) * width.
    """
    radius = int(4 * sigma + 0.5)
    bell = np.exp(-0.5 / (sigma * sigma) * np.arange(-radius, radius + 1) ** 2)
    smooth = np.empty((len(summed), (summed.shape[1] - 2) // width + 2 * margin + 1))
    _fill(summed, width, margin, (bell / bell.sum())[radius:], smooth)
    return smooth


@compiled
def _fill(summed: NDArray, width: int, margin: int, weights: NDArray, smooth: NDArray) -> None:
    radius, bins, last = len(weights) - 1, smooth.shape[1], summed.shape[1] - 1
    knots, line = np.zeros(bins + 2, np.int64), np.zeros(bins + 2 * radius)
    for row in range(len(summed)):
        source, result, binned = summed[row], smooth[row], line[radius:]
        total = source[last] - source[last - 1]  # past the last step, the sum rises by this much a step
        for k in range(margin + 1, bins + 2):
            place = (k - margin - 1) * width + 1
            knots[k] = source[place] if place <= last else source[last] + total * (place - last)
        for k in range(bins):
            binned[k] = knots[k + 2] - 2 * knots[k + 1] + knots[k]
            result[k] = binned[k] * weights[0]
        for distance in range(radius, 0, -1):
            before, after, weight = line[radius - distance :], line[radius + distance :], weights[distance]
            for k in range(bins):
                result[k] += (before[k] + after[k]) * weight
