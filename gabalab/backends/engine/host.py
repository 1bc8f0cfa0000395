"""Lay out a batch as the buffers of a `Program`, and read the results back, for any device."""

from __future__ import annotations

from abc import abstractmethod
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from gabalab.backends.circuit import Circuit
from gabalab.backends.contract import Outcome
from gabalab.backends.engine.lowering import lower
from gabalab.backends.engine.program import SLACK
from gabalab.backends.engine.scope import counts_steps, stored_type
from gabalab.backends.simulator import LAST_STEP, Batch, Simulator
from gabalab.errors import SizeError
from gabalab.memory import check_room
from gabalab.spikes import Spikes

__all__ = ["EngineSimulator"]

DeviceArray = Any


class EngineSimulator(Simulator):
    """A subclass supplies the device's memory and launches the kernel."""

    density = 0.0  # the least at which synapses are held as a matrix

    def __init__(self, circuit: Circuit, precision: str) -> None:
        super().__init__(circuit, precision)
        self.program = lower(circuit, self.dtype, self.density)
        # Room for the spikes of one group, a step. It grows to what the trials turn out to need.
        self.room = max((circuit.sizes[group] for group in circuit.recording.spikes), default=0) / 100
        self._slots = {}  # where each synapse sits in its sources x targets matrix, unless they are in order
        for name in self.program.matrices:
            if not np.array_equal(slots := circuit.slots(name), np.arange(circuit.pairs(name))):
                self._slots[name] = slots
        self._resident = {name: self.upload(indices[None]) for name, indices in self.program.indices.items()}
        for key, field in circuit.fields.items():
            if not field.scalar and not field.written:
                self._resident[key] = self._copy(self._stored(key, field.default[None]))
        self._written = [key for key, field in circuit.fields.items() if field.written]
        self._parameters = np.array([circuit.fields[key].default.item() for key in self.program.parameters], float)
        self._buffers = [buffer.name for buffer in self.program.buffers]

    @abstractmethod
    def allocate(self, shape: tuple[int, ...], dtype: DTypeLike) -> DeviceArray:
        """An uninitialised array on the device."""

    @abstractmethod
    def upload(self, array: NDArray) -> DeviceArray:
        """A contiguous array on the device, which the kernel will only read."""

    @abstractmethod
    def download(self, array: DeviceArray) -> NDArray: ...

    @abstractmethod
    def address(self, array: DeviceArray) -> int: ...

    @abstractmethod
    def pack(self, cells: DeviceArray, totals: NDArray) -> NDArray:
        """The first `totals[k]` entries of each row k, end to end, on the host."""

    @abstractmethod
    def launch(self, table: NDArray[np.int64]) -> None:
        """Run the kernel to its end. Row k of `table` holds the address of each buffer for trial k."""

    def writable(self, array: NDArray) -> DeviceArray:
        """Where the kernel writes what `array` is to hold."""
        return self.allocate(array.shape, array.dtype)

    def spike_list(self, shape: tuple[int, int]) -> DeviceArray:
        return self.allocate(shape, np.int32)

    def capacity(self, batch: Batch) -> int:
        return min(int(self.room * int(batch.steps.max())) + 1024, 2**31 - 1)

    def simulate(self, batch: Batch) -> Outcome:
        recording = self.circuit.recording
        while True:
            capacity = self.capacity(batch)
            arrays = self.arrays(batch, capacity)
            self.launch(self._table(batch, arrays))
            counts = {group: self.download(arrays[f"recorded:{group}:counts"]) for group in recording.spikes}
            totals = {group: count.sum(axis=1, dtype=np.int64) for group, count in counts.items()}
            needed = max((int(total.max()) for total in totals.values()), default=0)
            if needed <= capacity:
                break
            if capacity == 2**31 - 1:
                raise SizeError(f"One trial fired {needed:,} spikes. Run it in shorter pieces.")
            del arrays, counts
            check_room(4 * needed * len(batch), f"A trial fires {needed:,} spikes, so the run")
            self.room = max(self.room, 1.5 * needed / int(batch.steps.max()))  # and run the same trials again
        spikes = {
            group: Spikes(count, self.pack(arrays[f"recorded:{group}:cells"], totals[group]), self.circuit.sizes[group])
            for group, count in counts.items()
        }
        for name, trace in batch.traces.items():
            if arrays[f"trace:{name}"] is not trace:
                trace[...] = self.download(arrays[f"trace:{name}"])
        return Outcome(spikes, {}, self.final_state(batch, arrays) if recording.state else {})

    def final_state(self, batch: Batch, arrays: dict[str, DeviceArray]) -> dict[str, Any]:
        return {key: self._declared(key, self.download(arrays[key])) for key in self._written}

    def arrays(self, batch: Batch, capacity: int) -> dict[str, DeviceArray]:
        """Each has one row a trial, or one row for all. Input cells lie end to end."""
        circuit, count, steps = self.circuit, len(batch), int(batch.steps.max())
        span = np.empty((count, 5), np.int64)
        span[:, 0], span[:, 1], span[:, 2], span[:, 3:] = batch.first_step, batch.steps, capacity, batch.keys
        parameters, arrays = self._parameters[None].repeat(count, axis=0), dict(self._resident)
        for key, values in batch.values.items():
            if circuit.fields[key].scalar:
                parameters[:, self.program.parameters.index(key)] = values[:, 0]
            elif not circuit.fields[key].written:
                arrays[key] = self.upload(self._stored(key, values))
        arrays["span"], arrays["parameters"] = self.upload(span), self.upload(parameters)
        for key in self._written:
            initial = batch.values.get(key, circuit.fields[key].default[None])
            arrays[key] = self._copy(self._stored(key, initial), rows=count)
        for group, spikes in batch.inputs.items():
            arrays[f"input:{group}:counts"] = self.upload(np.asarray(spikes.counts, np.int32))
            arrays[f"input:{group}:cells"] = self.upload(
                np.concatenate([spikes.cells, np.zeros(SLACK, np.int32)], dtype=np.int32)
            )
        for group in circuit.recording.spikes:
            arrays[f"recorded:{group}:counts"] = self._copy(np.zeros((1, steps), np.int32), rows=count)
            arrays[f"recorded:{group}:cells"] = self.spike_list((count, capacity + SLACK))
        return arrays | {f"trace:{name}": self.writable(trace) for name, trace in batch.traces.items()}

    def _table(self, batch: Batch, arrays: dict[str, DeviceArray]) -> NDArray[np.int64]:
        ordered = [arrays[name] for name in self._buffers]
        addresses = np.array([[self.address(array) for array in ordered]], np.int64)
        if len(batch) == 1:
            return addresses
        strides = [array.strides[0] if len(array) > 1 else 0 for array in ordered]
        table = np.outer(np.arange(len(batch), dtype=np.int64), strides)
        for group, spikes in batch.inputs.items():
            table[:, self._buffers.index(f"input:{group}:cells")] = spikes.offsets[:-1] * np.int32().itemsize
        return table + addresses

    def _copy(self, array: NDArray, rows: int = 1) -> DeviceArray:
        copy = self.allocate((rows, array.shape[1]), array.dtype)
        copy[...] = self.upload(array)
        return copy

    def _stored(self, key: str, values: NDArray) -> NDArray:
        """A field's values as the kernel holds them."""
        field = self.circuit.fields[key]
        if field.table:
            return values.astype(np.float64, copy=False)
        if counts_steps(field):
            values = np.ceil(values.astype(float, copy=False) / self.circuit.dt - 1e-3).clip(1 - LAST_STEP, LAST_STEP)
        dtype = np.dtype({"real": self.dtype.name, "int": "int32", "long": "int64"}[stored_type(field)])
        if field.owner not in self._slots:
            return values.astype(dtype, copy=False)
        matrix = np.zeros((len(values), self.circuit.pairs(field.owner)), dtype)
        matrix[:, self._slots[field.owner]] = values
        return matrix

    def _declared(self, key: str, values: NDArray) -> NDArray:
        """The inverse of `_stored`, for variables that change."""
        field = self.circuit.fields[key]
        if counts_steps(field):
            return values * self.circuit.dt
        return values if stored_type(field) == "real" else values.astype(field.default.dtype)
