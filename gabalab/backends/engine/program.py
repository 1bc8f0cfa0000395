"""What one trial does in each step, in a form that knows no target.

A kernel is handed one address for each buffer. The phases run in order, each finishing before the next.
Within a phase the cells are independent, and all of a cell's stores take the values from before any of them.
`Walk` and `Route` take one synapse at a time, so each sees what those before it have stored.
"""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal

from numpy.typing import NDArray

from gabalab.backends.engine.nodes import ELAPSED, Level, Node, convert, leaf, leaves, make

__all__ = [
    "CAPACITY",
    "KEY",
    "SLACK",
    "STEP",
    "STEPS",
    "Arrivals",
    "Buffer",
    "Deliver",
    "Feed",
    "Phase",
    "Program",
    "React",
    "Record",
    "Remember",
    "Route",
    "Store",
    "Sweep",
    "Walk",
]

# The buffer "span" holds these. CAPACITY is the room in each buffer of recorded cells, and KEY keys random numbers.
FIRST_STEP, *_REST = (leaf("item", "long", Level.TRIAL, ("span", index)) for index in range(5))
STEPS, CAPACITY, *KEY = (convert(item, "int") for item in _REST)
STEP = make("add", FIRST_STEP, ELAPSED)

# Buffers of spikes' cells have this many entries beyond their end, so that a target may move whole blocks.
SLACK = 16


@dataclass(frozen=True)
class Buffer:
    """A flat array of integers of 32 or 64 bits, doubles, or reals in the working precision.

    `state` is the number of cells, for a variable that the program writes: a target may keep those nearby.
    """

    name: str
    type: Literal["int", "long", "double", "real"]
    state: int = 0


@dataclass(frozen=True)
class Store:
    """Write `value` where `place` reads. That is a `load`, or in a `Walk` or `Route` a `gather` too."""

    place: Node
    value: Node


@dataclass(frozen=True)
class Sweep:
    """If `when` holds, run the stores for every cell. The cells where `fires` holds are the step's spikes."""

    group: str
    stores: tuple[Store, ...]
    when: Node
    fires: Node | None = None


@dataclass(frozen=True)
class React:
    """Run the stores for each cell that fired in this step."""

    group: str
    stores: tuple[Store, ...]


@dataclass(frozen=True)
class Arrivals:
    """The spikes of `group` that arrive in this step, in ascending order; with `every_cell`, all its cells.

    The buffer `lags`, if one is named, holds a count and then that many ages, in steps. The spikes are then
    those of each age in turn, from the group's ring.
    """

    group: str
    lags: str = ""
    every_cell: bool = False


@dataclass(frozen=True)
class Deliver:
    """For every cell, run the stores once for each arrival."""

    group: str
    stores: tuple[Store, ...]
    source: Arrivals


@dataclass(frozen=True)
class Route:
    """For an arrival from cell c at the k-th of n lags, run the stores from `starts[c * n + k]` up to the next start.

    The index `cell` runs over that range.
    """

    stores: tuple[Store, ...]
    source: Arrivals
    starts: str


@dataclass(frozen=True)
class Walk:
    """If `when` holds, run the stores for each of the synapses `group` in turn."""

    group: str
    stores: tuple[Store, ...]
    when: Node


@dataclass(frozen=True)
class Remember:
    """Copy the step's spikes to the slot `step & mask` of the group's ring, whose slots have SLACK to spare.

    The ring is the buffers "recent:GROUP:mask", "recent:GROUP:counts" and "recent:GROUP:cells".
    """

    group: str


@dataclass(frozen=True)
class Feed:
    """Take the step's spikes from the buffers `counts`, one entry a step, and `cells`, one a spike."""

    group: str
    counts: str
    cells: str


@dataclass(frozen=True)
class Record:
    """Append the step's spikes to `counts`, and to `cells` unless that would pass CAPACITY."""

    group: str
    counts: str
    cells: str


Phase = Sweep | React | Deliver | Route | Walk | Remember | Feed | Record


@dataclass(frozen=True)
class Program:
    """`parameters` names the fields in the buffer of that name, and `sizes` the cells in each group.

    Whatever else a phase runs over counts as a group. `indices` holds the buffers that the wiring decides,
    and `matrices` names the synapses whose variables are laid out as sources x targets.
    """

    buffers: tuple[Buffer, ...]
    parameters: tuple[str, ...]
    sizes: dict[str, int]
    phases: tuple[Phase, ...]
    indices: Mapping[str, NDArray]
    matrices: frozenset[str]

    def reads(self, op: str) -> set[str]:
        """The buffers that the phases read by "load" or by "gather"."""
        values = [store.value for phase in self.phases for store in getattr(phase, "stores", ())]
        values += [phase.fires for phase in self.phases if isinstance(phase, Sweep) and phase.fires]
        return {node.value for node in leaves(*values) if node.op == op}
