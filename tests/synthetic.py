"""Recordings whose rhythm, or lack of one, is known."""

import numpy as np

from gabalab.analysis.activity import Activity


def rhythmic(
    rng, frequency, seconds=5.0, cells=100, share=0.5, spread=1e-3, jitter=0.0, wander=0.0, missed=0.2, noise=2.0
):
    """Times, cells, and the frequency that the cycles really had.

    A `share` of the cells fire in a cycle, with a standard deviation of `spread` seconds, over Poisson `noise` in Hz.
    `jitter` moves each cycle, and `wander` changes each period; both are shares of the period.
    """
    centres = np.cumsum(1 + wander * rng.standard_normal(int(1.5 * seconds * frequency) + 5)) - rng.random()
    centres = centres[centres < seconds * frequency] / frequency
    real = (len(centres) - 1) / np.ptp(centres)
    centres = (centres + jitter / frequency * rng.standard_normal(len(centres)))[rng.random(len(centres)) >= missed]
    cycle, cell = np.nonzero(rng.random((len(centres), cells)) < share)
    extra, others = poisson(rng, noise, seconds, cells)
    times, cell = np.append(centres[cycle] + spread * rng.standard_normal(len(cell)), extra), np.append(cell, others)
    inside = (times >= 0) & (times < seconds)
    return times[inside], cell[inside], real


def poisson(rng, rate, seconds=5.0, cells=100):
    count = rng.poisson(rate * seconds * cells)
    return rng.uniform(0, seconds, count), rng.integers(cells, size=count)


def stray_volleys(rng, spread, seconds=5.0, cells=50):
    """Volleys of all the cells at random times, 20 a second."""
    centres = poisson(rng, 20, seconds, 1)[0]
    times = np.repeat(centres, cells) + spread * rng.standard_normal(cells * len(centres))
    return times, np.tile(np.arange(cells), len(centres))


def regular_cells(rng, rate=20, seconds=5.0, cells=100, cv=0.5):
    """Independent cells, whose intervals have this CV."""
    times = rng.gamma(cv**-2, cv**2 / rate, (cells, int(2 * rate * (seconds + 1)))).cumsum(axis=1) - 1
    return times.ravel(), np.repeat(np.arange(cells), times.shape[1])


def clocks(rng, rate=40, seconds=5.0, cells=100, cv=0.01):
    """Independent cells of one rate, which are so regular that they keep the phases that chance gave them."""
    times, cell = regular_cells(rng, rate, seconds, cells, cv)
    return times + rng.random(cells)[cell] / rate, cell


def stepped(rng, seconds=5.0):
    """Poisson cells whose rate jumps from 5 to 25 Hz."""
    (times, cells), (more, others) = poisson(rng, 5, seconds), poisson(rng, 20, seconds / 2)
    return np.append(times, more + seconds / 2), np.append(cells, others)


def activity_of(times, cells, seconds=5.0, populations="all"):
    return Activity.of_session(times, cells, [(0, seconds)], np.arange(cells.max(initial=0) + 1), populations)


def driven(rng, rate, cells):
    """Poisson cells that share a rate, which is given in Hz for each 1 ms."""
    bins = np.arange(len(rate)).repeat(rng.poisson(rate * cells / 1000))
    return (bins + rng.random(len(bins))) / 1000, rng.integers(cells, size=len(bins))


def in_trials(trials, seconds, size):
    """From each trial's times and cells. The last third of the cells are I."""
    populations = np.where(np.arange(size) < size - size // 3, "E", "I")
    return Activity.of_trials(trials, [(0, seconds)] * len(trials), np.arange(size), populations)
