"""Put the outcomes of the parts of a batch together as they come, so that nothing is held twice."""

from collections import defaultdict
from collections.abc import Iterable

import numpy as np
from numpy.typing import NDArray

from gabalab.backends.contract import Outcome
from gabalab.memory import check_room
from gabalab.spikes import Spikes

__all__ = ["join"]

AT_ONCE = 2**23  # spikes that are held twice while they move


def join(parts: Iterable[Outcome], count: int) -> Outcome:
    """The trials of several outcomes of plain arrays, one after another. There are `count` in all."""
    counts: dict[str, NDArray] = {}
    rates: dict[str, NDArray] = {}
    state: dict = {}
    sizes: dict[str, int] = {}
    cells, at_spikes, in_flight = (defaultdict[str, list](list) for _ in range(3))
    done = spike_bytes = 0
    for part in parts:
        size = next((len(each) for kind in (part.spikes, part.traces, part.state) for each in kind.values()), 0)
        if size == count:
            return part
        rows, done = slice(done, done + size), done + size
        for name, fired in part.spikes.items():
            _place(counts, name, fired.counts, rows, count, 0)
            sizes[name] = fired.size
            cells[name].append(fired.cells)
            spike_bytes += fired.cells.nbytes
        for name, values in part.at_spikes.items():
            at_spikes[name].append(values)
            spike_bytes += values.nbytes
        for name, rate in part.traces.items():
            _place(rates, name, rate, rows, count, np.nan)
        for name, values in part.state.items():
            if isinstance(values, Spikes):
                in_flight[name].append(values)
            else:
                _place(state, name, values, rows, count, 0)
        if spike_bytes:
            check_room(spike_bytes / done * (count - done), f"At the rate of its first {done:,} trials, the run")
    return Outcome(
        {name: Spikes(counts[name], _moved(cells[name]), size) for name, size in sizes.items()},
        rates,
        state | {name: Spikes.concatenate(each) for name, each in in_flight.items()},
        {name: _moved(each) for name, each in at_spikes.items()},
    )


def _place(wholes: dict[str, NDArray], name: str, part: NDArray, rows: slice, count: int, padding: float) -> None:
    """Put a part's rows into the whole, which is as wide as the widest so far."""
    narrower = wholes.get(name)
    if narrower is None or narrower.shape[1] < part.shape[1]:
        wholes[name] = np.full((count, *part.shape[1:]), padding, part.dtype)
        if narrower is not None:
            wholes[name][:, : narrower.shape[1]] = narrower
    wholes[name][rows, : part.shape[1]] = part


def _moved(parts: list[NDArray]) -> NDArray:
    """The parts end to end. They are used up: each gives its memory back as the whole takes more."""
    whole = np.empty(end := sum(map(len, parts)), parts[0].dtype)
    while parts:
        part = parts.pop()
        kept = max(len(part) - AT_ONCE, 0) if part.flags.owndata else 0
        whole[end - len(part) + kept : end] = part[kept:]
        end -= len(part) - kept
        if kept:
            part.resize(kept, refcheck=False)
            parts.append(part)
    return whole
