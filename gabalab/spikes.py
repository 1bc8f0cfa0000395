"""Spikes of one population over many trials, held as two integer arrays."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike, NDArray

from gabalab.errors import InputError

__all__ = ["Spikes"]

AT_ONCE = 2**22  # spikes at most in a step of work that needs several numbers for each


@dataclass(frozen=True, eq=False)
class Spikes:
    """Who fired in each step of each trial. Steps count from the start of the run.

    Attributes
    ----------
    counts : int32, shape (trials, steps)
        Spikes in each step. A trial shorter than the longest ends in zeros.
    cells : int32, shape (counts.sum(),)
        The cell behind each spike, ordered by trial, then step, then cell.
    size : int
        Cells in the population.
    """

    counts: NDArray[np.int32]
    cells: NDArray[np.int32]
    size: int

    @classmethod
    def from_events(
        cls, trial: ArrayLike, step: ArrayLike, cell: ArrayLike, *, trials: int, steps: int, size: int
    ) -> Spikes:
        """Build from the trial, step and cell of each spike, in any order."""
        events = np.broadcast_arrays(*(np.atleast_1d(index) for index in (trial, step, cell)))
        shape = (trials, steps, size)
        for name, index, limit in zip(("trial", "step", "cell"), events, shape, strict=True):
            if index.size and (index.dtype.kind not in "iu" or index.min() < 0 or index.max() >= limit):
                raise InputError(f"Each spike's {name} must be a whole number from 0 to {limit - 1}.")
        flat = np.sort(np.ravel_multi_index([index.astype(np.int64) for index in events], shape))
        if np.any(flat[1:] == flat[:-1]):
            raise InputError("A cell fires twice in one step; at most one spike a step is allowed.")
        counts = np.bincount(flat // size, minlength=trials * steps).reshape(trials, steps)
        return cls(counts.astype(np.int32), (flat % size).astype(np.int32), size)

    @classmethod
    def concatenate(cls, parts: Sequence[Spikes]) -> Spikes:
        """The trials of all `parts`, one after another."""
        if len(parts) == 1:
            return parts[0]
        steps = max(part.counts.shape[1] for part in parts)
        counts = [np.pad(part.counts, ((0, 0), (0, steps - part.counts.shape[1]))) for part in parts]
        return cls(np.concatenate(counts), np.concatenate([part.cells for part in parts]), parts[0].size)

    def __len__(self) -> int:
        return len(self.counts)

    def __eq__(self, other: object) -> bool:
        return (
            isinstance(other, Spikes)
            and self.size == other.size
            and np.array_equal(self.counts, other.counts)
            and np.array_equal(self.cells, other.cells)
        )

    def __getitem__(self, trials: int | slice | Sequence[int] | NDArray[np.integer]) -> Spikes:
        """The chosen trials."""
        if isinstance(trials, slice) and trials.step in (None, 1):
            first, stop, _ = trials.indices(len(self))
            return Spikes(self.counts[trials], self.cells[self.offsets[first] : self.offsets[stop]], self.size)
        chosen = np.atleast_1d(np.arange(len(self))[trials])
        cells = [self.cells[self.offsets[k] : self.offsets[k + 1]] for k in chosen]
        return Spikes(self.counts[chosen], np.concatenate([self.cells[:0], *cells]), self.size)

    @cached_property
    def totals(self) -> NDArray[np.int64]:
        """Spikes in each trial, shape (trials,)."""
        return self.counts.sum(axis=1, dtype=np.int64)

    @cached_property
    def offsets(self) -> NDArray[np.int64]:
        """Trial k owns `cells[offsets[k]:offsets[k + 1]]`."""
        return np.concatenate([[0], np.cumsum(self.totals)])

    @property
    def trials(self) -> NDArray[np.int64]:
        """The trial of each spike."""
        return np.repeat(np.arange(len(self)), self.totals)

    @property
    def steps(self) -> NDArray[np.int64]:
        """The step of each spike."""
        return np.repeat(np.tile(np.arange(self.counts.shape[1]), len(self)), self.counts.ravel())

    def per_cell(self) -> NDArray[np.int64]:
        """Each cell's spike count, shape (trials, size)."""
        flat = np.bincount(self.trials * self.size + self.cells, minlength=len(self) * self.size)
        return flat.reshape(len(self), self.size)

    def so_far(self, elapsed: NDArray[np.integer]) -> NDArray[np.int64]:
        """Spikes before each of these steps, which rise from 0 to the trial's length; shape (trials, times)."""
        return np.pad(np.add.reduceat(self.counts, elapsed[:-1], axis=1).cumsum(axis=1), ((0, 0), (1, 0)))

    def of_cells(self, chosen: range) -> Spikes:
        """The spikes of a run of cells, numbered from the first of them."""
        counts, kept = self.counts.ravel(), np.zeros(self.counts.size, np.int32)
        cells, rows, read, written = np.empty_like(self.cells), max(1, AT_ONCE // self.size), 0, 0
        for first in range(0, len(counts), rows):
            ends = np.cumsum(counts[first : first + rows])
            block = self.cells[read : read + ends[-1]]
            inside = (block >= chosen.start) & (block < chosen.stop)
            so_far = np.concatenate([[0], np.cumsum(inside)])[ends]
            kept[first : first + rows] = np.diff(so_far, prepend=0)
            cells[written : written + so_far[-1]] = block[inside] - chosen.start
            read, written = read + ends[-1], written + so_far[-1]
        cells.resize(written, refcheck=False)
        return Spikes(kept.reshape(self.counts.shape), cells, len(chosen))

    def window(self, start: int, stop: int) -> Spikes:
        """The steps from `start` up to `stop` of every trial."""
        steps = self.steps
        kept = (steps >= start) & (steps < stop)
        return Spikes(np.ascontiguousarray(self.counts[:, start:stop]), self.cells[kept], self.size)
