"""Smooth the spike counts of many trials and find their peaks, with SciPy's results in a fraction of its time."""

import numpy as np
import scipy  # loads a submodule when it is first used
from numpy.typing import NDArray

from gabalab.compiled import compiled

__all__ = ["prominent_peaks", "smoothed"]


def smoothed(counts: NDArray[np.integer], sigma: float) -> NDArray[np.float64]:
    """`gaussian_filter1d` of each row. Steps with no spike cost almost nothing."""
    radius = int(4 * sigma + 0.5)
    bell = np.exp(-0.5 / (sigma * sigma) * np.arange(-radius, radius + 1) ** 2)
    weights = (bell / bell.sum())[radius:]
    mirrored = np.pad(np.arange(counts.shape[1]), radius, "symmetric")
    smooth = np.empty(counts.shape)
    _spread(counts, mirrored, weights, smooth)
    return smooth


def prominent_peaks(
    traces: NDArray[np.float64], separation: int, prominences: NDArray[np.float64], window: int | None = None
) -> list[NDArray[np.int64]]:
    """`find_peaks` of each row, with this `distance`, the row's own `prominence`, and this `wlen`."""
    steps, ends, tied = _peaks(traces, separation, prominences, traces.shape[1] if window is None else window // 2)
    found = [steps[first:last] for first, last in zip([0, *ends[:-1].tolist()], ends.tolist(), strict=True)]
    for row in np.flatnonzero(tied):
        rule = {"distance": separation, "prominence": prominences[row], "wlen": window}
        found[row] = scipy.signal.find_peaks(traces[row], **rule)[0]
    return found


@compiled
def _spread(counts: NDArray, mirrored: NDArray, weights: NDArray, smooth: NDArray) -> None:
    """Terms are added in SciPy's order, since the last bit decides between the two steps of a flat peak.

    That is the centre, then the two steps at each distance together, the farthest first.
    """
    radius = len(weights) - 1
    margin = 2 * radius
    line, total = np.zeros(len(mirrored) + 2 * margin), np.empty(len(mirrored) + 2 * margin)
    occupied = np.empty(len(mirrored), np.uint64)  # unsigned, so that Numba does not test for negative indices
    for row in range(len(counts)):
        number, source = 0, counts[row]
        for k in range(len(mirrored)):
            count = source[np.uint64(mirrored[k])]
            if count:
                line[margin + k] = count
                occupied[number] = margin + k
                number += 1
        total[:] = 0
        for step in occupied[:number]:
            total[step] = line[step] * weights[0]
        for distance in range(radius, 0, -1):
            weight, near, far = weights[distance], np.uint64(distance), np.uint64(2 * distance)
            for step in occupied[:number]:
                total[step + near] += (line[step] + line[step + far]) * weight
                if line[step - far] == 0:  # or else that step has added the pair
                    total[step - near] += line[step] * weight
        for step in occupied[:number]:
            line[step] = 0
        result, inside = smooth[row], total[margin + radius :]
        for k in range(len(result)):
            result[k] = inside[k]


@compiled
def _peaks(traces: NDArray, separation: int, prominences: NDArray, reach: int) -> tuple[NDArray, NDArray, NDArray]:
    """The peaks of all rows end to end, where each row's stop, and the rows in which equal peaks are too close.

    SciPy's choice between those depends on how the processor sorts.
    """
    found, ends, tied = [], np.empty(len(traces), np.int64), np.zeros(len(traces), np.bool_)
    for row in range(len(traces)):
        trace = traces[row]
        tops = _maxima(trace)
        kept = np.ones(len(tops), np.bool_)
        for k in np.argsort(-trace[tops]) if separation > 2 else tops[:0]:  # maxima are never neighbours
            for side in (-1, 1):
                other = k + side
                while kept[k] and 0 <= other < len(tops) and abs(tops[other] - tops[k]) < separation:
                    tied[row] |= trace[tops[other]] == trace[tops[k]]
                    kept[other] = False
                    other += side
        for top in tops[kept]:
            before, after = trace[max(top - reach, 0) : top + 1][::-1], trace[top : top + reach + 1]
            if _falls(before, prominences[row]) and _falls(after, prominences[row]):
                found.append(top)
        ends[row] = len(found)
    return np.array(found, np.int64), ends, tied


@compiled
def _maxima(trace: NDArray) -> NDArray:
    """A flat top counts at its middle."""
    tops, number, risen = np.empty(len(trace) // 2, np.int64), 0, -1
    for step in range(len(trace) - 1):
        if trace[step + 1] > trace[step]:
            risen = step + 1
        elif risen >= 0 and trace[step + 1] < trace[step]:
            tops[number], number, risen = (risen + step) // 2, number + 1, -1
    return tops[:number]


@compiled
def _falls(slope: NDArray, depth: float) -> bool:
    """Whether it falls so far below its first value before it rises above it."""
    for value in slope:
        if value > slope[0]:
            break
        if slope[0] - value >= depth:
            return True
    return False
