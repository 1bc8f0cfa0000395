"""Lower a circuit to a `Program`. Brian2's rules of scheduling and refractoriness are written here, once."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from gabalab.backends.circuit import Block, Circuit, Reference
from gabalab.backends.engine.nodes import CELL, ELAPSED, SOURCE, Node, convert, literal, make
from gabalab.backends.engine.program import (
    STEP,
    STEPS,
    Arrivals,
    Buffer,
    Deliver,
    Feed,
    Phase,
    Program,
    React,
    Record,
    Remember,
    Route,
    Store,
    Sweep,
    Walk,
)
from gabalab.backends.engine.routes import route
from gabalab.backends.engine.scope import Scope, entry, load, stored_type
from gabalab.errors import UnsupportedError

__all__ = ["lower"]

ALWAYS = literal(True)

# A decaying variable turns denormal when its input stops, which slows some processors severalfold.
# So every FLUSH_STEPS steps, values within FLUSH_MARGIN of the smallest normal number are set to zero.
FLUSH_STEPS = 64
FLUSH_MARGIN = 1e8


def lower(circuit: Circuit, dtype: np.dtype, density: float = 0) -> Program:
    """Synapses that join at least `density` of their pairs of cells become a matrix, if they can; the rest lists."""
    lowering = _Lowering(circuit, density)
    for block in circuit.blocks:
        getattr(lowering, block.kind)(block)
    integrated = [
        block.synapses for block in circuit.blocks if block.kind == "update" and block.synapses in lowering.sizes
    ]
    for group in dict.fromkeys([*circuit.sizes, *integrated]):
        lowering.flush_denormals(group, float(np.finfo(dtype).tiny) * FLUSH_MARGIN)
    for group in circuit.recording.spikes:
        lowering.phases.append(Record(group, *lowering.spike_buffers(f"recorded:{group}")))
    buffers, phases = tuple(dict.fromkeys(lowering.buffers)), tuple(lowering.phases)
    program = Program(buffers, lowering.parameters, lowering.sizes, phases, lowering.indices, lowering.matrices)
    return replace(program, phases=tuple(_defer_unread(program)))


def _defer_unread(program: Program) -> Iterator[Phase]:
    """A variable that every step overwrites and nothing reads, like `not_refractory`, is stored in the last."""
    unread = {buffer.name for buffer in program.buffers if buffer.state}
    unread -= program.reads("load") | program.reads("gather")
    last_step = make("eq", ELAPSED, make("sub", STEPS, 1))
    for phase in program.phases:
        if isinstance(phase, Sweep) and phase.when is ALWAYS:
            if deferred := tuple(store for store in phase.stores if store.place.value in unread):
                yield Sweep(phase.group, deferred, last_step)
            phase = replace(phase, stores=tuple(store for store in phase.stores if store not in deferred))
        yield phase


def _every(period: int, step: Node) -> Node:
    return make("eq", make("remainder", step, period), 0) if period > 1 else ALWAYS


class _Lowering:
    """One method for each kind of block.

    Blocks that touch one group alone gather in an open scope, and become a single sweep over its cells.
    """

    def __init__(self, circuit: Circuit, density: float) -> None:
        self.circuit, self.sizes = circuit, dict(circuit.sizes)
        self.matrices = frozenset(
            name
            for name, connection in circuit.connections.items()
            if name not in circuit.listed and len(connection.pre) >= density * circuit.pairs(name)
        )
        self.indices: dict[str, NDArray] = {}
        self.phases: list[Phase] = []
        self.open: dict[str, Scope] = {}
        self.parameters = tuple(key for key, field in circuit.fields.items() if field.scalar)
        self.buffers = [Buffer("span", "long"), Buffer("parameters", "double")]
        for key, field in circuit.fields.items():
            if not np.can_cast(field.default.dtype, np.int64) and field.default.dtype.kind != "f":
                raise UnsupportedError(f"The batch engine does not support {field.default.dtype}, in {key!r}.")
            if not field.scalar:
                self.buffers.append(
                    Buffer(key, "double" if field.table else stored_type(field), field.size * field.written)
                )

    def feed(self, block: Block) -> None:
        self.phases.append(Feed(block.group, *self.spike_buffers(f"input:{block.group}")))
        self._remember(block.group)

    def update(self, block: Block) -> None:
        when = _every(block.every, STEP)
        if not block.synapses:
            self._scope(block.group, when).run(block)
            self._close_unless_always(block.group, when)
        elif block.synapses in self.matrices:  # a summed variable
            self._deliver(block, Arrivals(self.circuit.connections[block.synapses].source, every_cell=True))
        else:
            (scope := self._listed(block, CELL)).run(block)
            self.sizes[block.synapses] = len(self.circuit.connections[block.synapses].pre)
            independent = all(store.place.op == "load" for store in scope.stores)
            self.phases.append((Sweep if independent else Walk)(block.synapses, scope.stores, when))

    def probe(self, block: Block) -> None:
        probe, name = self.circuit.probes[block.name], f"trace:{block.name}"
        trace, group = probe.trace, block.group
        self.buffers.append(Buffer(name, "real"))
        place = load(name, "real", make("quotient", ELAPSED, trace.every))
        bin_begins = _every(trace.every, ELAPSED if probe.chosen is None else STEP)
        when = ALWAYS if trace.summed else bin_begins
        every_one = probe.chosen is None or np.array_equal(probe.chosen, np.arange(self.circuit.sizes[group]))
        if block.synapses or not every_one:  # those that are traced form a group of their own
            index = CELL if probe.chosen is None else self._indices(f"{name}:chosen", probe.chosen)
            self.open[name] = self._listed(block, index) if block.synapses else self._apart(group, own=index)
            group, self.sizes[name] = name, probe.size
        scope = self.open[name] if group == name else self._scope(group, when)
        value = convert(scope.run(block)["_result"], "real")
        scope.written[place] = make("add", make("select", bin_begins, 0, place), value) if trace.summed else value
        if group == name or when is not ALWAYS:
            self._close(group, when)

    def threshold(self, block: Block) -> None:
        fires = convert(self._scope(block.group, ALWAYS).run(block)["_result"], "bool")
        self._close(block.group, fires=fires)
        self._remember(block.group)
        if f"{block.group}.not_refractory" in self.circuit.fields:
            scope = Scope(self.circuit, self.parameters)
            scope.write(f"{block.group}.lastspike", scope.time(STEP))
            scope.write(f"{block.group}.not_refractory", literal(False))
            self.phases.append(React(block.group, scope.stores))

    def reset(self, block: Block) -> None:
        self.phases.append(React(block.group, self._alone(block)))

    def pathway(self, block: Block) -> None:
        arrivals = Arrivals(block.trigger, f"{block.name}:lags" if block.delay else "")
        if block.delay:
            self.buffers.append(Buffer(arrivals.lags, "int"))
        if block.synapses in self.matrices:
            self._deliver(block, arrivals)
            return
        starts, order = f"{block.name}:starts", f"{block.name}:order"
        if block.delay and not self.circuit.fields[block.delay].scalar:  # the route then comes with the trial
            self.buffers += [Buffer(starts, "int"), Buffer(order, "int")]
        else:
            for name, indices in route(self.circuit, block).items():
                self._indices(name, indices)
        scope = self._listed(block, load(order, "int") if Buffer(order, "int") in self.buffers else CELL)
        scope.run(block)
        self.phases.append(Route(scope.stores, arrivals, starts))

    def flush_denormals(self, group: str, smallest: float) -> None:
        when = _every(FLUSH_STEPS, STEP)
        scope = self._scope(group, when)
        for key, field in self.circuit.fields.items():
            if field.owner == group and field.written and stored_type(field) == "real":
                value = scope.read(Reference(key, "own"))
                scope.write(key, make("select", make("lt", make("fabs", value), smallest), 0, value))
        self._close(group, when)

    def spike_buffers(self, name: str) -> tuple[str, str]:
        self.buffers += [Buffer(f"{name}:counts", "int"), Buffer(f"{name}:cells", "int")]
        return f"{name}:counts", f"{name}:cells"

    def _remember(self, group: str) -> None:
        if any(block.delay and block.trigger == group for block in self.circuit.blocks):
            self.buffers += [Buffer(f"recent:{group}:{name}", "int") for name in ("mask", "counts", "cells")]
            self.phases.append(Remember(group))

    def _deliver(self, block: Block, arrivals: Arrivals) -> None:
        self._close(arrivals.group)
        stores, pairs = self._alone(block), self.circuit.pairs(block.synapses)
        if len(self.circuit.connections[block.synapses].pre) < pairs:
            self._indices(
                f"connected:{block.synapses}", np.bincount(self.circuit.slots(block.synapses), minlength=pairs)
            )
            connected = load(f"connected:{block.synapses}", "int", SOURCE)
            stores = tuple(Store(s.place, make("select", connected, s.value, s.place)) for s in stores)
        self.phases.append(Deliver(block.group, stores, arrivals))

    def _listed(self, block: Block, synapse: Node) -> Scope:
        """The scope of the synapse with this index."""
        connection, ends = self.circuit.connections[block.synapses], {}
        for side, cells in (("source", connection.pre), ("own", connection.post)):
            self._indices(f"{block.synapses}:{side}", cells)
            ends[side] = entry(f"{block.synapses}:{side}", "int", synapse)
        self._close(connection.source)
        return self._apart(block.group, synapse=synapse, **ends)

    def _indices(self, name: str, values: NDArray) -> Node:
        self.indices[name] = values.astype(np.int32, copy=False)
        self.buffers.append(Buffer(name, "int"))
        return load(name, "int")

    def _alone(self, block: Block) -> tuple[Store, ...]:
        scope = self._apart(block.group)
        scope.run(block)
        return scope.stores

    def _apart(self, group: str, **indices: Node) -> Scope:
        """A new scope, which sees all that the group has done so far."""
        self._close(group)
        return Scope(self.circuit, self.parameters, **indices)

    def _scope(self, group: str, when: Node) -> Scope:
        if when is not ALWAYS:
            self._close(group)
        return self.open.setdefault(group, Scope(self.circuit, self.parameters))

    def _close_unless_always(self, group: str, when: Node) -> None:
        if when is not ALWAYS:
            self._close(group, when)

    def _close(self, group: str, when: Node = ALWAYS, fires: Node | None = None) -> None:
        scope = self.open.pop(group, None)
        if scope is not None and (scope.stores or fires):
            self.phases.append(Sweep(group, scope.stores, when, fires))
