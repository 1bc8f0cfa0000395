"""Stretches of time, as arrays of starts and stops with shape (intervals, 2)."""

import numpy as np
from numpy.typing import ArrayLike, NDArray

__all__ = ["TOLERANCE", "complement", "covered", "depth", "overlaps"]

TOLERANCE = 1e-6  # s, within which two edges are the same


def covered(intervals: ArrayLike, times: int = 1) -> NDArray[np.float64]:
    """The time that lies in at least so many of the intervals, in order and with no two parts touching."""
    intervals = np.asarray(intervals, float).reshape(-1, 2)
    intervals = intervals[intervals[:, 1] > intervals[:, 0]]
    edges = intervals.T.ravel()
    order = np.argsort(edges, kind="stable")  # a start comes before an equal stop, so the two join
    inside = np.repeat([1, -1], len(intervals))[order].cumsum() >= times
    parts = edges[order][np.diff(inside, prepend=False)].reshape(-1, 2)
    return parts[parts[:, 1] - parts[:, 0] > TOLERANCE]


def complement(intervals: ArrayLike) -> NDArray[np.float64]:
    """The time that lies in none of the intervals, from minus to plus infinity."""
    gaps = np.concatenate([[-np.inf], covered(intervals).ravel(), [np.inf]]).reshape(-1, 2)
    return gaps[gaps[:, 1] > gaps[:, 0] + TOLERANCE]


def overlaps(intervals: NDArray, apart: NDArray) -> tuple[NDArray[np.intp], NDArray[np.intp], NDArray[np.float64]]:
    """For each pair that overlaps: its place in `intervals`, its place in `apart`, and the time that the two share.

    The intervals of `apart` are in order, and do not overlap each other.
    """
    first = np.searchsorted(apart[:, 1], intervals[:, 0] + TOLERANCE, "right")
    counts = (np.searchsorted(apart[:, 0], intervals[:, 1] - TOLERANCE) - first).clip(0)
    rows = np.repeat(np.arange(len(intervals)), counts)
    others = np.arange(len(rows)) + (first - counts.cumsum() + counts)[rows]
    return rows, others, intervals[rows].clip(apart[others, :1], apart[others, 1:]).astype(float)


def depth(intervals: NDArray[np.integer], length: int, weights: NDArray | None = None) -> NDArray:
    """How many intervals of bins hold each of `length` bins, or the sum of their weights."""
    begun, ended = (np.bincount(edge, weights, length + 1) for edge in intervals.T)
    return (begun - ended).cumsum()[:length]
