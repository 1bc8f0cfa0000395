"""A Brian2 network as plain data: its named values, and its statements in schedule order."""

from __future__ import annotations

from collections.abc import Mapping
from copy import copy
from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np
from brian2 import Network
from brian2.units.fundamentalunits import Dimension
from numpy.typing import NDArray

from gabalab.backends.contract import Recording, Trace
from gabalab.errors import unknown
from gabalab.spikes import Spikes

__all__ = [
    "Binomial",
    "Block",
    "Builtin",
    "Circuit",
    "Connection",
    "Field",
    "Meaning",
    "Probe",
    "Reference",
    "Side",
    "Source",
    "Table",
    "View",
]

# Whose value a name stands for: the cell's own (for a synapse, its target's), the synapse's source's, or the synapse's.
Side = Literal["own", "source", "synapse"]


@dataclass
class Field:
    """A constant or variable, in SI units. A constant or shared variable is `scalar`, of size 1.

    A `table` holds the values of a `TimedArray`, row after row.
    """

    owner: str
    name: str
    dim: Dimension
    default: NDArray
    scalar: bool
    written: bool = False
    table: bool = False

    @property
    def size(self) -> int:
        return self.default.size

    @property
    def is_event_time(self) -> bool:
        return self.name in ("lastspike", "lastupdate")


@dataclass(frozen=True)
class Reference:
    """A name that stands for a field. It is written only while the field `guard` is true, if there is one."""

    field: str
    side: Side
    guard: str | None = None


@dataclass(frozen=True)
class Builtin:
    """A name that Brian2 supplies: a function, `t`, `t_in_timesteps`, or the index `own` or `source`."""

    name: str


@dataclass(frozen=True)
class Table:
    """A `TimedArray` with a row every `dt`. Brian2 rounds a time to one of so many `parts` of that."""

    field: str
    shape: tuple[int, ...]
    dt: float
    parts: int


@dataclass(frozen=True)
class Binomial:
    """The function that counts the spikes of a `PoissonInput` in one step. `rate` is a field."""

    inputs: int
    rate: str


# A number stands for itself, and text for a subexpression.
Meaning = Reference | Builtin | Table | Binomial | int | float | str


@dataclass(frozen=True)
class Block:
    """Statements that run in one slot of the schedule, every `every` steps.

    They run for the cells of `group`, or those of them in `cells`, or for `synapses` that end in `group`.
    A threshold assigns its condition, and a probe its value, to `_result`. A feed has no statements: it fires
    the spikes of an input. A pathway answers the spikes of `trigger`, which is its target if it runs `backward`,
    after the time in the field `delay`, if it names one.
    """

    kind: Literal["feed", "update", "threshold", "pathway", "reset", "probe"]
    name: str
    group: str
    statements: tuple[tuple[str, str], ...] = ()
    names: Mapping[str, Meaning] = field(default_factory=dict)
    every: int = 1
    synapses: str = ""
    cells: range | None = None
    trigger: str = ""
    backward: bool = False
    delay: str = ""


@dataclass(frozen=True)
class Connection:
    """A `Synapses` object: synapse k joins cell `pre[k]` of `source` to cell `post[k]` of `target`.

    These are whole groups, even if the synapses were made between subgroups.
    """

    source: str
    target: str
    pre: NDArray[np.int32]
    post: NDArray[np.int32]


@dataclass(frozen=True)
class Probe:
    """A trace of `size` cells or synapses. That of a `StateMonitor` has `chosen` ones, and a clock of its own."""

    trace: Trace
    dim: Dimension
    size: int
    chosen: NDArray[np.int32] | None = None


@dataclass(frozen=True)
class View:
    """What the user sees of a group's recorded spikes: those of some `cells` or of all, or their `rate`."""

    group: str
    cells: range | None = None
    rate: bool = False

    def of(self, spikes: Spikes) -> Spikes:
        return spikes if self.cells is None else spikes.of_cells(self.cells)


@dataclass(frozen=True)
class Source:
    """A `SpikeGeneratorGroup`, with the step and cell of each spike that it holds."""

    size: int
    steps: NDArray[np.int64]
    cells: NDArray[np.int32]

    def own_spikes(self, first_step: NDArray[np.int32], steps: NDArray[np.int32]) -> Spikes:
        """Those of its spikes that fall in each trial."""
        spans, which = np.unique(np.column_stack([first_step, steps]), axis=0, return_inverse=True)
        since = self.steps - spans[:, :1]
        span, spike = np.nonzero((since >= 0) & (since < spans[:, 1:]))
        shape = {"trials": len(spans), "steps": int(steps.max()), "size": self.size}
        return Spikes.from_events(span, since[span, spike], self.cells[spike], **shape)[which.ravel()]


@dataclass
class Circuit:
    """All that a backend needs to know. Fields are keyed "owner.name", and `sizes` covers inputs too.

    `recording` includes what the network's monitors ask for. `features` names those that some backend lacks,
    each with an object that uses it. `listed` synapses cannot be held as a matrix.
    """

    network: Network
    namespace: Mapping[str, object]
    recording: Recording
    dt: float
    sizes: dict[str, int] = field(default_factory=dict)
    inputs: dict[str, Source] = field(default_factory=dict)
    connections: dict[str, Connection] = field(default_factory=dict)
    fields: dict[str, Field] = field(default_factory=dict)
    probes: dict[str, Probe] = field(default_factory=dict)
    views: dict[str, View] = field(default_factory=dict)
    blocks: list[Block] = field(default_factory=list)
    features: dict[str, str] = field(default_factory=dict)
    listed: set[str] = field(default_factory=set)
    random: bool = False

    def uses(self, feature: str, user: str, listed: bool = False) -> None:
        self.features.setdefault(feature, user)
        if listed:
            self.listed.add(user)

    def pairs(self, synapses: str) -> int:
        """The sources times the targets."""
        return self.sizes[self.connections[synapses].source] * self.sizes[self.connections[synapses].target]

    def slots(self, synapses: str) -> NDArray[np.int64]:
        """Where each synapse sits in its sources x targets matrix."""
        connection = self.connections[synapses]
        return connection.pre.astype(np.int64) * self.sizes[connection.target] + connection.post

    def named(self, name: str) -> list[str]:
        """The fields that a full or bare name stands for."""
        found = [name] if name in self.fields else [full for full, entry in self.fields.items() if entry.name == name]
        if not found:
            raise unknown("constant or variable", name, self.fields)
        return found

    def constants_among(self, values: Mapping[str, Any]) -> dict[str, Any]:
        """Copies, by their full names, of those `values` that the network does not write."""
        found: dict[str, Any] = {}
        for name in sorted(values, key=lambda name: "." in name):
            if not name.endswith((".in_flight", ".delays_hash")):
                found |= {key: copy(values[name]) for key in self.named(name) if not self.fields[key].written}
        return found
