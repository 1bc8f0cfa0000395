"""Put the outcomes of the parts of a batch together as they come, so that nothing is held twice."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from gabalab.backends.contract import Outcome
from gabalab.memory import check_room
from gabalab.spikes import Spikes

__all__ = ["join"]

AT_ONCE = 2**23  # spikes that are held twice while they move


def join(parts: Iterable[Outcome], steps: NDArray[np.int32]) -> Outcome:
    """The trials of several outcomes of plain arrays, one after another. `steps` has the length of each trial."""
    count, longest, done, spike_bytes = len(steps), int(steps.max()), 0, 0
    spikes: dict[str, Spikes] = {}
    cells: dict[str, list[NDArray]] = defaultdict(list)
    rates: dict[str, NDArray] = {}
    state: dict = {}
    in_flight: dict[str, list[Spikes]] = defaultdict(list)
    for part in parts:
        size = next((len(each) for kind in (part.spikes, part.traces, part.state) for each in kind.values()), 0)
        if size == count:
            return part
        rows, done = slice(done, done + size), done + size
        for name, fired in part.spikes.items():
            if name not in spikes:
                spikes[name] = Spikes(np.zeros((count, longest), np.int32), np.zeros(0, np.int32), fired.size)
            spikes[name].counts[rows, : fired.counts.shape[1]] = fired.counts
            cells[name].append(fired.cells)
            spike_bytes += fired.cells.nbytes
        for name, rate in part.traces.items():
            if name not in rates:
                rates[name] = np.full((count, longest, 1), np.nan)
            rates[name][rows, : rate.shape[1]] = rate
        for name, values in part.state.items():
            if isinstance(values, Spikes):
                in_flight[name].append(values)
            else:
                if name not in state:
                    state[name] = np.empty((count, values.shape[1]), values.dtype)
                state[name][rows] = values
        if spike_bytes:
            check_room(spike_bytes / done * (count - done), f"At the rate of its first {done:,} trials, the run")
    spikes = {name: replace(fired, cells=_moved(cells[name])) for name, fired in spikes.items()}
    return Outcome(spikes, rates, state | {name: Spikes.concatenate(each) for name, each in in_flight.items()})


def _moved(parts: list[NDArray]) -> NDArray:
    """The parts end to end. They are used up: each gives its memory back as the whole takes more."""
    whole = np.empty(end := sum(map(len, parts)), np.int32)
    while parts:
        part = parts.pop()
        kept = max(len(part) - AT_ONCE, 0) if part.flags.owndata else 0
        whole[end - len(part) + kept : end] = part[kept:]
        end -= len(part) - kept
        if kept:
            part.resize(kept, refcheck=False)
            parts.append(part)
    return whole
