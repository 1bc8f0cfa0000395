"""Spikes that a file lists more than once."""

from dataclasses import replace

import numpy as np

from gabalab.analysis.activity import Activity, counted

__all__ = ["without_copies"]


def without_copies(activity: Activity) -> Activity:
    """With each spike once, unless the repeats are what chance gives on the grid of the times.

    A Poisson source, or a cell whose times are rounded, can have two spikes in one step. It then has about twice as
    many in neighbouring steps. A neuron has neither, so its repeats are copied rows or a sorter's double counts.
    """
    steps = np.diff(activity.times)
    if steps.all():
        return activity
    step = steps.min(where=steps > 0, initial=np.inf)
    del steps
    order = np.argsort(activity.cells.astype(np.min_scalar_type(len(activity.names))), kind="stable")
    trials = np.repeat(np.arange(len(activity.spans), dtype=np.int32), np.diff(activity.offsets))
    same_train = (np.diff(activity.cells[order]) == 0) & (np.diff(trials[order]) == 0)
    intervals = np.diff(activity.times[order])
    repeated = same_train & (intervals == 0)
    repeats, neighbours = repeated.sum(), np.count_nonzero(same_train & (intervals > 0) & (intervals < 1.5 * step))
    some_single = not np.all(np.append(repeated, False) | np.append(False, repeated))
    if repeats <= neighbours and some_single:
        return activity
    copies = np.sort(order[1:][repeated])
    return replace(
        activity,
        times=np.delete(activity.times, copies),
        cells=np.delete(activity.cells, copies),
        offsets=activity.offsets - np.searchsorted(copies, activity.offsets),
    ).noting(counted("Duplicates of a spike, with the same cell and time, are left out", repeats))
