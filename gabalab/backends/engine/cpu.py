"""The `batch` backend: the program compiled by LLVM for this processor, on all its cores."""

import ctypes
import math
import threading
from collections.abc import Callable
from functools import lru_cache
from typing import Any

import llvmlite.binding as llvm
import numpy as np
from numpy.typing import DTypeLike, NDArray

from gabalab.backends.circuit import Circuit
from gabalab.backends.engine.host import EngineSimulator
from gabalab.backends.engine.llvm import KERNEL, print_llvm
from gabalab.backends.engine.routes import Delays
from gabalab.backends.simulator import Batch
from gabalab.errors import UnsupportedError
from gabalab.memory import aligned

__all__ = ["CpuSimulator"]

UPDATES_A_CALL = 10**8  # of one cell for one step; a call is then short enough for Ctrl-C to be prompt
BYTES_A_CALL = 2**26  # of the variables and spikes that each trial has to itself
MOST_CELLS = 10**6  # over the groups with a threshold, whose spike lists share a thread's stack

_compiling = threading.Lock()


class CpuSimulator(EngineSimulator):
    """`processor` is LLVM's name for a processor and its list of features; the default is this one."""

    density = 0.25  # below it, a spike walks its list of synapses sooner than it adds a row of the matrix

    def __init__(self, circuit: Circuit, precision: str, processor: tuple[str, str] | None = None) -> None:
        if sum(circuit.sizes[block.group] for block in circuit.blocks if block.kind == "threshold") > MOST_CELLS:
            raise UnsupportedError(f"The batch backend takes at most {MOST_CELLS:,} spiking cells.")
        super().__init__(circuit, precision)
        self._delays = Delays(circuit)
        name, features = processor or (llvm.get_host_cpu_name(), llvm.get_host_cpu_features().flatten())
        source = print_llvm(self.program, self.dtype, features.split(","))
        self._kernel, self._engine = _compile(source, name, features)

    def part_size(self, batch: Batch, jobs: int) -> int:
        updates = sum(self.program.sizes.values()) * int(batch.steps.max())
        own = [f.size for key, f in self.circuit.fields.items() if f.written or len(batch.values.get(key, ())) > 1]
        memory = sum(own) * self.dtype.itemsize + self._delays.ring_bytes(batch)
        memory += 4 * len(self.circuit.recording.spikes) * (int(batch.steps.max()) + self.capacity(batch))
        memory += 8 * len(self.circuit.inputs) * int(batch.steps.max())
        rounds = math.ceil(len(batch) * max(updates / UPDATES_A_CALL, memory / BYTES_A_CALL) / jobs)
        return math.ceil(len(batch) / (jobs * rounds))

    def arrays(self, batch: Batch, capacity: int) -> dict[str, NDArray]:
        return super().arrays(batch, capacity) | self._delays.arrays(batch)

    def final_state(self, batch: Batch, arrays: dict[str, NDArray]) -> dict[str, Any]:
        return super().final_state(batch, arrays) | self._delays.in_flight(batch, arrays)

    def allocate(self, shape: tuple[int, ...], dtype: DTypeLike) -> NDArray:
        return aligned(shape, dtype)

    def spike_list(self, shape: tuple[int, int]) -> NDArray:
        return np.empty(shape, np.int32)  # owns its memory, so that `pack` can give some back

    def writable(self, array: NDArray) -> NDArray:
        return array

    def upload(self, array: NDArray) -> NDArray:
        return np.ascontiguousarray(array)

    def download(self, array: NDArray) -> NDArray:
        return array

    def address(self, array: NDArray) -> int:
        return array.ctypes.data

    def pack(self, cells: NDArray, totals: NDArray) -> NDArray:
        """In place, since the spikes may fill most of the memory."""
        flat, end = cells.reshape(-1), 0
        for row, total in enumerate(totals.tolist()):
            flat[end : end + total], end = cells[row, :total], end + total
        cells.resize(end, refcheck=False)
        return cells

    def launch(self, table: NDArray[np.int64]) -> None:
        self._kernel(self.address(table), len(table))  # ctypes releases the interpreter's lock


@lru_cache(maxsize=32)
def _compile(source: str, processor: str, features: str) -> tuple[Callable[[int, int], None], object]:
    """The kernel, and the engine that must outlive it."""
    with _compiling:
        llvm.initialize_native_target()
        llvm.initialize_native_asmprinter()
        target = llvm.Target.from_triple(llvm.get_process_triple())
        machine = target.create_target_machine(processor, features, opt=3, jit=True)
        module = llvm.parse_assembly(source, llvm.create_context())
        module.triple, module.data_layout = machine.triple, str(machine.target_data)
        module.verify()
        tuning = llvm.create_pipeline_tuning_options(speed_level=2)
        tuning.loop_unrolling = tuning.loop_vectorization = tuning.slp_vectorization = False
        passes = llvm.create_pass_builder(machine, tuning)
        passes.getModulePassManager().run(module, passes)
        engine = llvm.create_mcjit_compiler(module, machine)
        engine.finalize_object()
        signature = ctypes.CFUNCTYPE(None, ctypes.c_void_p, ctypes.c_int32)
        return signature(engine.get_function_address(KERNEL)), engine
