"""Evidence and decisions, from the spikes or the voltage of the output units."""

import numpy as np
import scipy  # loads a submodule when it is first used
from numpy.typing import ArrayLike, NDArray

from gabalab.compiled import compiled
from gabalab.errors import InputError
from gabalab.spikes import Spikes

__all__ = ["counts_by", "lasting_decision", "lasting_lead", "saturation", "scores"]

IDLE = 0.1  # an output unit is idle in a trial if it has under this share of the runner-up's spikes


def counts_by(output: Spikes, steps: ArrayLike) -> NDArray[np.int32]:
    """Each unit's spike count up to and including the given steps, shape (trials, times, units).

    `steps` has shape (times,) or (trials, times), and ascends along each row; negative steps count nothing.
    """
    steps = np.asarray(steps)
    if steps.dtype.kind not in "iu" or steps.ndim == 0 or steps.shape[:-1] not in ((), (1,), (len(output),)):
        raise InputError(f"The steps must be whole numbers, with shape (times,) or ({len(output)}, times).")
    steps = np.broadcast_to(steps, (len(output), steps.shape[-1])).astype(np.int64)
    latest = np.maximum.accumulate(steps, axis=1)
    if np.any((steps >= 0) & (steps < latest)) or np.any(steps >= output.counts.shape[1]):
        raise InputError(f"The steps must ascend, and lie below {output.counts.shape[1]}.")
    return _counts_by(output.counts, output.cells, output.offsets, output.size, steps)


def scores(counts: NDArray, labels: NDArray[np.integer]) -> NDArray[np.float32]:
    """The correct class's share of the softmax of `counts_by`, shape (trials, times)."""
    labels = _checked_labels(labels, len(counts), counts.shape[2])
    return scipy.special.softmax(counts.astype(np.float32), axis=2)[np.arange(len(labels)), :, labels]


def lasting_decision(output: Spikes, labels: NDArray[np.integer]) -> NDArray[np.int64]:
    """The first step after which the correct unit alone has the most spikes, to the end; -1 if there is none."""
    labels = _checked_labels(labels, len(output), output.size)
    return _lasting_decision(output.counts, output.cells, output.size, labels)


def lasting_lead(evidence: NDArray, labels: NDArray[np.integer]) -> NDArray[np.int64]:
    """The first check from which the correct class alone has the most evidence, to the end; -1 if there is none.

    `evidence` has shape (trials, checks, classes).
    """
    labels = _checked_labels(labels, len(evidence), evidence.shape[2])
    own = evidence[np.arange(len(labels)), :, labels]
    leads = (evidence >= own[..., None]).sum(axis=2) == 1
    lasting = np.logical_and.accumulate(leads[:, ::-1], axis=1).sum(axis=1)
    return np.where(lasting > 0, evidence.shape[1] - lasting, -1)


def saturation(output: Spikes) -> NDArray[np.float64]:
    """Each trial's share of steps in which all the units fire.

    Idle units, such as that of a class which never occurs, are left out: they would hide that the rest saturate.
    """
    totals = output.per_cell()
    runner_up = np.sort(totals, axis=1)[:, -2:][:, :1]
    return _saturation(output.counts, output.cells, totals >= IDLE * runner_up)


def _checked_labels(labels: ArrayLike, trials: int, classes: int) -> NDArray[np.int64]:
    labels = np.asarray(labels)
    if labels.shape != (trials,) or labels.dtype.kind not in "iu" or np.any((labels < 0) | (labels >= classes)):
        raise InputError(f"Each of the {trials} trials needs a label, a whole number from 0 to {classes - 1}.")
    return labels.astype(np.int64)


@compiled
def _counts_by(counts: NDArray, cells: NDArray, offsets: NDArray, size: int, steps: NDArray) -> NDArray:
    result = np.zeros((len(counts), steps.shape[1], size), np.int32)
    for trial in range(len(counts)):
        so_far, spike, step = np.zeros(size, np.int32), offsets[trial], 0
        for k in range(steps.shape[1]):
            if steps[trial, k] >= 0:
                last = spike + counts[trial, step : steps[trial, k] + 1].sum()
                for index in range(spike, last):
                    so_far[cells[index]] += 1
                spike, step = last, steps[trial, k] + 1
                for unit in range(size):
                    result[trial, k, unit] = so_far[unit]
    return result


@compiled
def _saturation(counts: NDArray, cells: NDArray, active: NDArray) -> NDArray:
    saturated = np.zeros(len(counts))
    spike = 0
    for trial in range(len(counts)):
        everyone = active[trial].sum()
        for count in counts[trial]:
            firing = 0
            for index in range(spike, spike + count):
                firing += active[trial, cells[index]]
            saturated[trial] += firing == everyone
            spike += count
    return saturated / counts.shape[1]


@compiled
def _lasting_decision(counts: NDArray, cells: NDArray, size: int, labels: NDArray) -> NDArray:
    decisions = np.full(len(counts), -1)
    spike = 0
    for trial, label in enumerate(labels):
        so_far, rival = np.zeros(size, np.int64), 0
        for step in range(counts.shape[1]):
            for _ in range(counts[trial, step]):
                unit = cells[spike]
                so_far[unit] += 1
                rival = max(rival, so_far[unit] * (unit != label))
                spike += 1
            if so_far[label] <= rival:
                decisions[trial] = -1
            elif decisions[trial] < 0:
                decisions[trial] = step
    return decisions
