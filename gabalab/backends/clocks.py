"""When each of a network's clocks ticks, and in which order several do."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike, NDArray

__all__ = ["Timing", "every", "tick_table"]

SAME_TIME = 1e-4  # of a step, as in Brian2


@dataclass(frozen=True)
class Timing:
    """A clock ticks every `dt` seconds or, where that is 0, at the listed `times`, of which the last is infinite."""

    dt: float
    times: tuple[float, ...] = ()

    def step_at(self, time: ArrayLike) -> NDArray[np.int64]:
        """The first step that is not before `time`."""
        if not self.dt:
            return np.searchsorted(self.times, np.asarray(time))
        return np.ceil(np.asarray(time) / self.dt - SAME_TIME).astype(np.int64)

    def time_of(self, steps: NDArray[np.integer] | int) -> NDArray[np.float64] | float:
        return steps * self.dt if self.dt else np.array(self.times)[steps]


def every(clock: Timing, base: Timing) -> int:
    """How many steps of `base` make one of `clock`; 0 if no whole number does."""
    ratio = clock.dt / base.dt if base.dt else 0
    return round(ratio) if abs(ratio - round(ratio)) < 1e-9 else 0


def tick_table(clocks: Sequence[Timing], firsts: NDArray[np.int64], ends: NDArray[np.int64]) -> NDArray[np.int32]:
    """Each clock runs from its first step up to its end, and those that are due at one time share a round.

    Row r has the steps that each clock has taken before round r. The last row follows the last round.
    """
    times = [clock.time_of(np.arange(first, end)) for clock, first, end in zip(clocks, firsts, ends, strict=True)]
    merged = np.sort(np.concatenate(times), kind="stable")
    tolerance = SAME_TIME * min((clock.dt for clock in clocks if clock.dt), default=1e-10)
    starts = np.append(merged[np.diff(merged, prepend=-np.inf) >= tolerance], np.inf)
    return np.column_stack([np.searchsorted(own, starts) for own in times]).astype(np.int32)
