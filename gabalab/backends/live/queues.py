"""Spikes in flight, between the kernel's rings and Brian2's queues.

A queue lists a synapse for every one that a spike will reach, and turning a ring into that can take longer than a short
run. So the spikes stay in the ring until something asks the pathway's queue for them.
"""

from __future__ import annotations

import weakref
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import zip_longest
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gabalab.backends import brian
from gabalab.backends.circuit import Block, Pending
from gabalab.backends.engine.routes import pending_buffers
from gabalab.backends.live.session import Run, Session

__all__ = ["Flights"]


class Flights:
    """The buffers of a session's delays, and the step that each pathway has reached."""

    def __init__(self, session: Session) -> None:
        self.circuit, self.delays = session.circuit, session.delays
        self.blocks = [
            block for block in self.circuit.blocks if block.kind == "pathway" and block.name in self.circuit.pending
        ]
        self.arrays: dict[str, NDArray] = {**session.program.indices, **session.delays.empty()}
        self.reached: dict[str, int] = {}
        self.run: Run | None = None

    def take(self, pathways: dict[str, Any], firsts: Sequence[int]) -> None:
        """Before a run, take each pathway's spikes out of its queue, unless they never went there."""
        for block in self.blocks:
            pathway, first = pathways[block.name], firsts[block.clock]
            held = isinstance(pathway.queue, _Held) and pathway.queue.flights is self
            if not (held and self.reached[block.name] == first):
                pending = self.circuit.pending[block.name] = Pending.of(first, brian.queued(pathway.queue))
                self.arrays |= pending_buffers(block.name, pending)
                if block.delay:
                    self.arrays[f"recent:{block.ring}:counts"][:] = 0
                pathway.queue = _Held(self, block, pathway)
            self.reached[block.name] = first

    @contextmanager
    def following(self, run: Run) -> Iterator[None]:
        self.run = run
        try:
            yield
        finally:
            for block in self.blocks:
                self.reached[block.name] = run.next_step(block.name, block.clock)
            self.run = None

    def slots(self, block: Block) -> list[list[int]]:
        """What the pathway's queue would hold now."""
        now = self.run.next_step(block.name, block.clock) if self.run else self.reached[block.name]
        pending = self.circuit.pending[block.name]
        earlier = [each.tolist() for each in np.split(pending.synapses, pending.starts[1:-1])[now - pending.origin :]]
        later = self.delays.queue(block, now, self.arrays) if block.delay else []
        return [[*old, *new] for old, new in zip_longest(earlier, later, fillvalue=())]


class _Held:
    """Stands in for a pathway's queue, and fills it at its first use."""

    def __init__(self, flights: Flights, block: Block, pathway: Any) -> None:
        self.flights, self.block, self.queue, self.pathway = flights, block, pathway.queue, weakref.ref(pathway)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__"):
            raise AttributeError(name)
        brian.set_queued(self.queue, self.flights.slots(self.block))
        if (pathway := self.pathway()) is not None and self.flights.run is None:
            pathway.queue = self.queue
        return getattr(self.queue, name)
