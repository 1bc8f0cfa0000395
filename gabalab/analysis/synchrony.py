"""How closely the cells of a population fire together, and how closely they follow a periodic drive."""

import numpy as np
from brian2 import Quantity, ms
from numpy.typing import NDArray

from gabalab.compiled import compiled
from gabalab.spikes import Spikes

__all__ = ["locking", "reinforcement", "synchrony"]

WINDOW = 3 * ms
STRETCH = 8  # periods over which the cells' phases are compared; a rhythm may wander over more


def synchrony(spikes: Spikes, dt: Quantity) -> NDArray[np.float64]:
    """Golomb and Rinzel's chi in each trial: 1 for identical trains, and about 1 / sqrt(cells) for independent ones.

    Its square is the variance of the cells' mean signal over their mean variance. A cell's signal is its count of
    spikes in a sliding window of 3 ms, which wraps round the trial. NaN for a silent trial.
    """
    steps = spikes.counts.shape[1]
    width = max(1, min(round(float(WINDOW / dt)), steps // 2))
    running = np.pad(spikes.counts, ((0, 0), (width, 0)), "wrap").cumsum(axis=1)
    together = (running[:, width:] - running[:, :-width]).var(axis=1) / spikes.size**2

    # A cell's mean square is the overlap of the windows of each pair of its spikes, so no signal need be built.
    span = 2 * steps + width
    times = (spikes.trials * spikes.size + spikes.cells) * span + spikes.steps
    times = np.sort(np.concatenate([times, times[times % span < width] + steps]))
    first, trial = times % span < steps, times // (span * spikes.size)
    overlap = width * spikes.totals.astype(float)
    for lag in range(1, len(times)):
        shared = (width - (times[lag:] - times[:-lag])).clip(0) * first[:-lag]
        if not shared.any():
            break
        overlap += 2 * np.bincount(trial[:-lag], shared, len(spikes))
    apart = overlap / (steps * spikes.size) - ((spikes.per_cell() * width / steps) ** 2).mean(axis=1)
    return np.sqrt(together / np.where(apart > 1e-12, apart, np.nan))


def locking(spikes: Spikes, dt: Quantity, frequency: Quantity) -> NDArray[np.float64]:
    """The vector strength of each trial's spikes at `frequency`, over whole periods: 1 if all share one phase."""
    cycles = np.arange(spikes.counts.shape[1] + 1) * float(frequency * dt)
    whole = cycles[:-1] < np.floor(cycles[-1] + 1e-9) - 1e-9
    counts = spikes.counts * whole
    total = counts.sum(axis=1)
    return np.abs((counts * np.exp(2j * np.pi * cycles[:-1])).sum(axis=1)) / np.where(total > 0, total, np.nan)


def reinforcement(spikes: Spikes, period: NDArray[np.float64]) -> NDArray[np.float64]:
    """The population's power at each trial's `period`, in steps, over the sum of its cells' own powers there.

    It is about 1 for independent cells, however regular, and the number of cells for identical ones. NaN for NaN.
    """
    joint, own = _powers(spikes.counts, spikes.cells, spikes.offsets, spikes.size, period)
    return joint / np.where(own > 0, own, np.nan)


@compiled
def _powers(counts: NDArray, cells: NDArray, offsets: NDArray, size: int, period: NDArray) -> tuple[NDArray, NDArray]:
    joint, own, vectors = np.zeros(len(counts)), np.zeros(len(counts)), np.zeros(size, np.complex128)
    for trial in np.flatnonzero(np.isfinite(period)):
        spike, whole = offsets[trial], int(counts.shape[1] / period[trial])  # part of a period would favour its phase
        advance = np.exp(2j * np.pi / period[trial])
        for first in range(0, whole, STRETCH):
            vectors[:], turn = 0, 1 + 0j
            for step in range(int(first * period[trial]), int(min(first + STRETCH, whole) * period[trial])):
                for _ in range(counts[trial, step]):
                    vectors[cells[spike]] += turn
                    spike += 1
                turn *= advance
            together, apart = 0j, 0.0
            for vector in vectors:
                together += vector
                apart += vector.real**2 + vector.imag**2
            joint[trial] += abs(together) ** 2
            own[trial] += apart
    return joint, own
