"""Print a `Program` as CUDA C, with one block for each trial.

A thread owns the same cells throughout and keeps their variables to itself, so threads share only the lists
of spikes. Those lists are in ascending order and there are no atomics, so every sum has a fixed order.
"""

from __future__ import annotations

import math
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import numpy as np

from gabalab.backends.engine.nodes import Level, Node
from gabalab.backends.engine.program import CAPACITY, STEPS, Buffer, Deliver, Feed, Program, React, Record, Store, Sweep
from gabalab.errors import UnsupportedError

__all__ = ["CudaSource", "print_cuda"]

WARP = 32
MOST_THREADS = 256
MOST_UNROLLED = 8  # cells a thread; with more, their variables live in local memory instead of registers
MOST_CELLS = 22_000  # over the groups with a threshold, whose spike lists share 48 KiB

SYMBOLS = {"add": "+", "sub": "-", "mul": "*", "div": "/", "quotient": "/", "remainder": "%"}
SYMBOLS |= {"lt": "<", "le": "<=", "eq": "==", "ne": "!=", "and": "&&", "or": "||", "xor": "^"}
C_TYPES = {"long": "long long", "int32": "int", "int64": "long long", "float32": "float", "float64": "double"}
ON_WORDS = {
    "wrap": "(int) ((unsigned) {0} + (unsigned) {1})",
    "rotate": "(int) ((unsigned) {0} << {1} | (unsigned) {0} >> (32 - {1}))",
    "shift": "(int) ((unsigned) {0} >> {1})",
}

PRELUDE = """\
typedef {real} real;
typedef {packed} packed;
#define THREADS {threads}

// Turn the block's ballots into an ascending list of cells, and return its length.
__device__ inline int list_spikes(const unsigned *ballots, int words, bool any, unsigned short *spikes) {{
    if (!__syncthreads_or(any)) return 0;
    const unsigned lane = threadIdx.x % 32;
    int count = 0;
    for (int first = 0; first < words; first += 32) {{
        // Most ballots are empty, so each warp first votes on which to visit.
        unsigned left = __ballot_sync(0xffffffffu, first + lane < words && ballots[first + lane]);
        for (; left; left &= left - 1) {{
            const unsigned word = first + __ffs(left) - 1, bits = ballots[word];
            if (word % (THREADS / 32) == threadIdx.x / 32 && (bits >> lane & 1))
                spikes[count + __popc(bits & ((1u << lane) - 1))] = word * 32 + lane;
            count += __popc(bits);
        }}
    }}
    __syncthreads();
    return count;
}}

// Lay the recorded cells of all trials end to end, in the narrowest type, for a small transfer.
extern "C" __global__ void pack_cells(const int *cells, long long capacity, const long long *offsets, packed *out) {{
    const long long first = offsets[blockIdx.x], count = offsets[blockIdx.x + 1] - first;
    for (long long k = threadIdx.x; k < count; k += THREADS) out[first + k] = cells[blockIdx.x * capacity + k];
}}

extern "C" __global__ void __launch_bounds__(THREADS, 2) run_trials(const long long *table) {{
"""


@dataclass(frozen=True)
class CudaSource:
    """`text` holds the kernels `run_trials` and `pack_cells`, for blocks of `threads`."""

    text: str
    threads: int
    packed: np.dtype


def print_cuda(program: Program, dtype: np.dtype) -> CudaSource:
    largest = max(program.sizes.values())
    threads = min(MOST_THREADS, WARP * math.ceil(largest / WARP))
    packed, packed_type = (np.uint16, "unsigned short") if largest <= 2**16 else (np.int32, "int")
    real = "double" if dtype == np.float64 else "float"
    prelude = PRELUDE.format(real=real, packed=packed_type, threads=threads)
    return CudaSource(prelude + _Printer(program, threads).print() + "}\n", threads, np.dtype(packed))


class _Printer:
    def __init__(self, program: Program, threads: int) -> None:
        self.program, self.threads = program, threads
        self.buffers = {buffer.name: f"buffer{column}" for column, buffer in enumerate(program.buffers)}
        self.groups = {group: f"group{number}" for number, group in enumerate(program.sizes)}
        # Code for each level of change. What changes less often than a cell is hoisted to its own list.
        self.trial: list[str] = []
        self.step: list[str] = []
        self.lines: list[str] = []
        self.names: dict[Node, str] = {}
        self.count = self.depth = self.size = 0
        # A variable that other threads read must stay in global memory.
        self.gathered = program.reads("gather")
        self.owned = {b.name: b for b in program.buffers if b.state and b.name not in self.gathered}

    def print(self) -> str:
        program = self.program
        firing = [p.group for p in program.phases if isinstance(p, Sweep) and p.fires is not None]
        if sum(program.sizes[group] for group in firing) > MOST_CELLS:
            raise UnsupportedError(f"The cuda backend takes at most {MOST_CELLS:,} spiking cells; use 'batch'.")
        self.trial.append(f"const long long *addresses = table + (long long) blockIdx.x * {len(program.buffers)};")
        self.trial += [self._pointer(buffer) for buffer in program.buffers if buffer.name not in self.owned]
        self._move_state("{name}_own[k] = {name}[cell];", declare=True)
        self.trial += self._take_lines()
        for phase in program.phases:
            getattr(self, type(phase).__name__.lower())(phase)
        phases = self._take_lines()
        loop = f"for (int elapsed = 0; elapsed < {self._value(STEPS)}; elapsed++) {{"
        step = [*self.step, *phases]
        self._move_state("{name}[cell] = {name}_own[k];")
        body = [*self.trial, loop, *(f"    {line}" for line in step), "}", *self.lines]
        return "".join(f"    {line}\n" for line in body)

    def sweep(self, phase: Sweep) -> None:
        group, size = self.groups[phase.group], self.program.sizes[phase.group]
        if phase.fires is None:
            with self._block(f"if ({self._value(phase.when)})"), self._each_cell(size):
                self._store(phase.stores)
            return
        words = math.ceil(size / WARP)
        self.trial += [
            f"__shared__ unsigned {group}_ballots[{words}];",
            f"__shared__ unsigned short {group}_spikes[{size}];",
        ]
        self._add(f"bool {group}_fires[{self._slots(size)}] = {{}}, {group}_any = false;")
        with self._each_cell(size):
            self._add(f"{group}_any |= {group}_fires[k] = {self._value(phase.fires)};")
            self._store(phase.stores)
        with self._each_cell(words * WARP):  # whole warps vote
            self._add(f"const unsigned bits = __ballot_sync(0xffffffffu, {group}_fires[k]);")
            self._add(f"if (cell % 32 == 0) {group}_ballots[cell / 32] = bits;")
        self._add(f"const int {group}_count = list_spikes({group}_ballots, {words}, {group}_any, {group}_spikes);")

    def react(self, phase: React) -> None:
        with self._each_cell(self.program.sizes[phase.group]), self._block(f"if ({self.groups[phase.group]}_fires[k])"):
            self._store(phase.stores)

    def deliver(self, phase: Deliver) -> None:
        group = self.groups[phase.source.events]
        count, source = f"{group}_count", f"{group}_spikes[spike]"
        if phase.source.every_cell:
            count, source = str(self.program.sizes[phase.source.events]), "spike"
        barrier = ["__syncthreads();"] * bool(self.gathered)
        self._add(*barrier, "#pragma unroll 4")
        with self._block(f"for (int spike = 0; spike < {count}; spike++)"):
            self._add(f"const int source = {source};")
            with self._each_cell(self.program.sizes[phase.group]):
                self._store(phase.stores)
        self._add(*barrier)

    def feed(self, phase: Feed) -> None:
        group = self.groups[phase.events]
        self.trial.append(f"const int *{group}_next = {self.buffers[phase.cells]};")
        self._add(f"const int {group}_count = {self.buffers[phase.counts]}[elapsed], *{group}_spikes = {group}_next;")
        self._add(f"{group}_next += {group}_count;")

    def record(self, phase: Record) -> None:
        group = self.groups[phase.events]
        self._add(f"if (threadIdx.x == 0) {self.buffers[phase.counts]}[elapsed] = {group}_count;")
        if not phase.cells:
            return
        self.trial.append(f"long long {group}_recorded = 0;")
        with self._block(f"if ({group}_recorded + {group}_count <= {self._value(CAPACITY)})"):
            self._add(f"for (int spike = threadIdx.x; spike < {group}_count; spike += THREADS)")
            self._add(f"    {self.buffers[phase.cells]}[{group}_recorded + spike] = {group}_spikes[spike];")
        self._add(f"{group}_recorded += {group}_count;")

    def _move_state(self, statement: str, declare: bool = False) -> None:
        for buffer in self.owned.values():
            name = self.buffers[buffer.name]
            if declare:
                self._add(f"{C_TYPES[buffer.dtype]} {name}_own[{self._slots(buffer.state)}];")
            with self._each_cell(buffer.state):  # its address is read anew, rather than held in registers
                self._add(self._pointer(buffer), statement.format(name=name))

    def _pointer(self, buffer: Buffer) -> str:
        column = self.program.buffers.index(buffer)
        return f"{C_TYPES[buffer.dtype]} *const buffer{column} = ({C_TYPES[buffer.dtype]} *) addresses[{column}];"

    def _store(self, stores: tuple[Store, ...]) -> None:
        for store, value in [(store, self._operand(store.value, Level.CELL)) for store in stores]:
            self._add(f"{self._place(store.place)} = {value};")

    def _place(self, load: Node) -> str:
        if load.value in self.owned:
            return f"{self.buffers[load.value]}_own[k]"
        return f"{self.buffers[load.value]}[(long long) {self._value(load.args[0])} * {self.size} + cell]"

    def _operand(self, node: Node, level: Level) -> str:
        """The node's value, in the precision of an expression of that level."""
        return (
            f"(real) {self._value(node)}"
            if node.type == "real" and node.level <= Level.STEP < level
            else self._value(node)
        )

    def _value(self, node: Node) -> str:
        if node.op in ("elapsed", "source", "cell"):
            return node.op
        if node.op == "literal" and node.type == "long":
            return f"({node.value}LL)"
        if node.op == "literal":
            return f"({node.value!r})".lower().replace("inf", "1.0 / 0.0").replace("nan", "0.0 / 0.0")
        if node not in self.names:
            kind = "double" if node.type == "real" and node.level <= Level.STEP else C_TYPES.get(node.type, node.type)
            expression = self._expression(node, kind)
            self.count += 1
            self.names[node] = f"x{self.count}"
            line = f"const {kind} x{self.count} = {expression};"
            if node.level <= Level.STEP:
                (self.step if node.level == Level.STEP else self.trial).append(line)
            else:
                self._add(line)
        return self.names[node]

    def _expression(self, node: Node, kind: str) -> str:
        match node.op:
            case "item":
                return f"{self.buffers[node.value[0]]}[{node.value[1]}]"
            case "gather":
                return f"{self.buffers[node.value]}[{self._value(node.args[0])}]"
            case "load":
                return self._place(node)
        args = [self._operand(arg, node.level) for arg in node.args]
        match node.op:
            case "select":
                return "{} ? {} : {}".format(*args)
            case "convert":
                return f"({kind}) {args[0]}"
            case "not":
                return f"!{args[0]}"
            case "shift" if node.type == "long":
                return "{} >> {}".format(*args)
            case "wrap" | "rotate" | "shift":
                return ON_WORDS[node.op].format(*args)
            case "mul" if kind == "double":  # never fused with a sum, so that times round as they do on a CPU
                return "__dmul_rn({}, {})".format(*args)
        return f" {SYMBOLS[node.op]} ".join(args) if node.op in SYMBOLS else f"{node.op}({', '.join(args)})"

    def _slots(self, size: int) -> int:
        return math.ceil(size / self.threads)

    @contextmanager
    def _each_cell(self, size: int) -> Iterator[None]:
        self.size = size
        self._add("#pragma unroll" if self._slots(size) <= MOST_UNROLLED else "#pragma unroll 1")
        with self._block(f"for (int k = 0; k < {self._slots(size)}; k++)"):
            self._add("const int cell = k * THREADS + threadIdx.x;")
            self._add(*[f"if (cell >= {size}) continue;"] * bool(size % self.threads))
            yield
        self.names = {node: name for node, name in self.names.items() if node.level <= Level.STEP}

    @contextmanager
    def _block(self, head: str) -> Iterator[None]:
        self._add(f"{head} {{")
        self.depth += 1
        yield
        self.depth -= 1
        self._add("}")

    def _add(self, *lines: str) -> None:
        self.lines += ["    " * self.depth + line for line in lines]

    def _take_lines(self) -> list[str]:
        lines, self.lines = self.lines, []
        return lines
