"""Print a `Program` as an LLVM function that runs trials one after another on one core."""

from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
from llvmlite import ir

from gabalab.backends.engine.llvm_math import intrinsic
from gabalab.backends.engine.llvm_values import DOUBLE, INDEX, INT, Target, Values
from gabalab.backends.engine.nodes import ELAPSED, SOURCE, Level, convert
from gabalab.backends.engine.program import (
    CAPACITY,
    SLACK,
    STEP,
    STEPS,
    Arrivals,
    Deliver,
    Feed,
    Program,
    React,
    Record,
    Remember,
    Route,
    Store,
    Sweep,
    Walk,
)

__all__ = ["KERNEL", "print_llvm"]

KERNEL = "run_trials"  # void run_trials(const int64_t *table, int32_t trials)

SWEEP_VECTORS = 4  # independent vectors in flight, to hide the latency of an update


def print_llvm(program: Program, dtype: np.dtype, features: list[str]) -> str:
    """LLVM source for a processor with these features, such as "+avx2"."""
    avx512 = "+avx512dq" in features
    bits = 512 if avx512 else 256 if "+avx2" in features else 128
    registers = 32 if avx512 or "+neon" in features else 16
    real = DOUBLE if dtype == np.float64 else ir.FloatType()
    module = ir.Module("gabalab")
    function = ir.Function(module, ir.FunctionType(ir.VoidType(), [INDEX.as_pointer(), INT]), KERNEL)
    _Printer(program, function, Target(real, registers, bits // 8 // dtype.itemsize, avx512)).print()
    # Without these attributes LLVM splits 512-bit vectors in two on processors that prefer 256.
    attributes = f'"min-legal-vector-width"="{bits}" "prefer-vector-width"="{bits}"'
    return str(module).replace("\n{\n", f" {attributes}\n{{\n")


class _Printer:
    def __init__(self, program: Program, function: ir.Function, target: Target) -> None:
        self.program, self.function, self.target = program, function, target
        self.builder = ir.IRBuilder(function.append_basic_block())
        self.entry = self._fork()
        self.spikes = {group: self.entry.alloca(INT, size + SLACK) for group, size in program.sizes.items()}
        self.fired = {group: self.entry.alloca(INT) for group in program.sizes}

    def print(self) -> None:
        b, (table, trials) = self.builder, self.function.args
        with self._loop(trials) as trial:
            row = b.gep(table, [b.mul(b.sext(trial, INDEX), INDEX(len(self.program.buffers)))])
            types = {"int": INT, "long": INDEX, "double": DOUBLE, "real": self.target.real}
            self.buffers = {
                buffer.name: b.inttoptr(b.load(b.gep(row, [INT(column)])), types[buffer.type].as_pointer())
                for column, buffer in enumerate(self.program.buffers)
            }
            self.trial = Values(self._fork(), Level.TRIAL, self.target, self.buffers.__getitem__)
            with self._loop(self.trial(STEPS)) as self.elapsed:
                self.step = self.trial.inner(self._fork(), Level.STEP)
                self.step.known[ELAPSED] = self.elapsed
                for phase in self.program.phases:
                    getattr(self, type(phase).__name__.lower())(phase)
        b.ret_void()

    def sweep(self, phase: Sweep) -> None:
        b, size = self.builder, self.program.sizes[phase.group]
        if phase.fires is not None:
            b.store(INT(0), self.fired[phase.group])
        with b.if_then(self.step(phase.when)):
            for first, lanes in self._chunks(size, SWEEP_VECTORS * self.target.lanes):
                values = self.step.cells(b, first, lanes, size)
                fires = None if phase.fires is None else values(phase.fires)
                self._store(values, phase.stores)
                if fires is not None:
                    self._collect(phase.group, first, b.bitcast(fires, ir.IntType(lanes)))

    def react(self, phase: React) -> None:
        with self._each_spike(*self._arrivals(Arrivals(phase.group))) as cell:
            self._store(self.step.cells(self.builder, cell, 1, self.program.sizes[phase.group]), phase.stores)

    def deliver(self, phase: Deliver) -> None:
        """A tile of targets stays in registers while all the step's spikes are added to it."""
        b, size = self.builder, self.program.sizes[phase.group]
        vectors = 1 << max(self.target.registers // 2 // max(len(phase.stores), 1), 1).bit_length() - 1
        count, cells = self._arrivals(phase.source)  # a matrix has one delay at most
        with b.if_then(b.icmp_signed(">", count, INT(0))):
            for first, lanes in self._chunks(size, vectors * self.target.lanes):
                tile = self.step.cells(b, first, lanes, size)
                held = {store.place: self._variable(tile(store.place)) for store in phase.stores}
                with self._each_spike(count, cells) as source:
                    spike = self.step.inner(b, Level.SOURCE)
                    spike.known[SOURCE] = source
                    values = spike.cells(b, first, lanes, size)
                    values.known.update({place: b.load(variable) for place, variable in held.items()})
                    for store in phase.stores:
                        b.store(values(store.value), held[store.place])
                for place, variable in held.items():
                    tile.store(place, b.load(variable))

    def route(self, phase: Route) -> None:
        b, starts = self.builder, self.buffers[phase.starts]
        lags = b.load(self.buffers[phase.source.lags]) if phase.source.lags else INT(1)
        with self._loop(lags) as lag, self._each_spike(*self._arrivals(phase.source, lag)) as cell:
            row = b.gep(starts, [b.add(b.mul(cell, lags), lag)])
            with self._loop(b.load(b.gep(row, [INT(1)])), b.load(row)) as index:
                self._store(self.step.cells(b, index, 1, 0), phase.stores)

    def walk(self, phase: Walk) -> None:
        b = self.builder
        with b.if_then(self.step(phase.when)), self._loop(INT(self.program.sizes[phase.group])) as index:
            self._store(self.step.cells(b, index, 1, 0), phase.stores)

    def remember(self, phase: Remember) -> None:
        count, cells = self._slot(phase.group, INT(0))
        self.builder.store(fired := self.builder.load(self.fired[phase.group]), count)
        self._copy_spikes(phase.group, fired, cells)

    def feed(self, phase: Feed) -> None:
        b = self.builder
        count = b.load(b.gep(self.buffers[phase.counts], [self.elapsed]))
        b.store(count, self.fired[phase.group])
        start, _ = self._advance(count)
        self.spikes[phase.group] = b.gep(self.buffers[phase.cells], [start])

    def record(self, phase: Record) -> None:
        b = self.builder
        count = b.load(self.fired[phase.group])
        b.store(count, b.gep(self.buffers[phase.counts], [self.elapsed]))
        start, end = self._advance(count)
        with b.if_then(b.icmp_signed("<=", end, b.sext(self.trial(CAPACITY), INDEX))):
            self._copy_spikes(phase.group, count, b.gep(self.buffers[phase.cells], [start]))

    def _copy_spikes(self, group: str, count: ir.Value, cells: ir.Value) -> None:
        """Whole blocks, and at least one: a loop over single spikes would be mispredicted in most steps."""
        b, block = self.builder, ir.VectorType(INT, SLACK).as_pointer()
        source, target = b.bitcast(self.spikes[group], block), b.bitcast(cells, block)
        with self._loop(b.add(b.udiv(count, INT(SLACK)), INT(1))) as index:
            b.store(b.load(b.gep(source, [index]), align=4), b.gep(target, [index]), align=4)

    def _slot(self, group: str, age: ir.Value) -> tuple[ir.Value, ir.Value]:
        """Where the group's ring holds the count and the cells of the spikes of that age."""
        b = self.builder
        mask, counts, cells = (self.buffers[f"recent:{group}:{name}"] for name in ("mask", "counts", "cells"))
        slot = b.and_(b.sub(self.step(convert(STEP, "int")), age), b.load(mask))
        return b.gep(counts, [slot]), b.gep(cells, [b.mul(slot, INT(self.program.sizes[group] + SLACK))])

    def _arrivals(self, source: Arrivals, lag: ir.Value | None = None) -> tuple[ir.Value, ir.Value | None]:
        """How many arrive at this lag, or at the first, and the list of their cells unless every cell does."""
        b = self.builder
        if source.every_cell:
            return INT(self.program.sizes[source.group]), None
        if not source.lags:
            return b.load(self.fired[source.group]), self.spikes[source.group]
        age = b.load(b.gep(self.buffers[source.lags], [b.add(lag or INT(0), INT(1))]))
        count, cells = self._slot(source.group, age)
        return b.load(count), cells

    def _store(self, values: Values, stores: tuple[Store, ...]) -> None:
        for store, value in [(store, values(store.value)) for store in stores]:
            values.store(store.place, value)

    def _collect(self, group: str, first: ir.Value, mask: ir.Value) -> None:
        """Append the cell of each set bit to the group's spikes."""
        b = self.builder
        with b.if_then(b.icmp_unsigned("!=", mask, mask.type(0)), likely=False):
            bits, start = self._variable(b.zext(mask, INDEX)), b.load(self.fired[group])
            count = b.trunc(intrinsic(b, "ctpop", b.load(bits)), INT)
            with self._loop(count) as spike:
                rest = b.load(bits)
                cell = b.add(first, b.trunc(b.cttz(rest, ir.IntType(1)(1)), INT))
                b.store(cell, b.gep(self.spikes[group], [b.add(start, spike)]))
                b.store(b.and_(rest, b.sub(rest, INDEX(1))), bits)
            b.store(b.add(start, count), self.fired[group])

    def _advance(self, count: ir.Value) -> tuple[ir.Value, ir.Value]:
        """A new cursor that starts each trial at 0: its place before and after moving on by `count`."""
        b, cursor = self.builder, self.entry.alloca(INDEX)
        self.trial.builder.store(INDEX(0), cursor)
        start = b.load(cursor)
        end = b.add(start, b.sext(count, INDEX))
        b.store(end, cursor)
        return start, end

    def _chunks(self, size: int, lanes: int) -> Iterator[tuple[ir.Value, int]]:
        """Cover `size` cells with a loop over vectors of `lanes`, then ever narrower ones for the rest."""
        done = 0
        while done < size:
            if count := (size - done) // lanes:
                with self._loop(INT(count)) as chunk:
                    yield (self.builder.add(INT(done), self.builder.mul(chunk, INT(lanes), flags=("nsw",))), lanes)
            done += count * lanes
            lanes //= 2

    @contextmanager
    def _each_spike(self, count: ir.Value, cells: ir.Value | None) -> Iterator[ir.Value]:
        with self._loop(count) as spike:
            yield spike if cells is None else self.builder.load(self.builder.gep(cells, [spike]))

    @contextmanager
    def _loop(self, stop: ir.Value, start: ir.Value | None = None) -> Iterator[ir.Value]:
        b, counter = self.builder, self._variable(start or INT(0))
        test, body, end = (self.function.append_basic_block() for _ in range(3))
        b.branch(test)
        b.position_at_end(test)
        index = b.load(counter)
        b.cbranch(b.icmp_signed("<", index, stop), body, end)
        b.position_at_end(body)
        yield index
        b.store(b.add(index, INT(1), flags=("nsw",)), counter)
        b.branch(test)
        b.position_at_end(end)

    def _variable(self, initial: ir.Value) -> ir.Value:
        variable = self.entry.alloca(initial.type)
        self.builder.store(initial, variable)
        return variable

    def _fork(self) -> ir.IRBuilder:
        """A builder that goes on adding code at this point, while the main one moves on."""
        here, onward = ir.IRBuilder(self.builder.block), self.function.append_basic_block()
        here.position_before(self.builder.branch(onward))
        self.builder.position_at_end(onward)
        return here
