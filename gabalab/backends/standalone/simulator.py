"""Trials as rounds of one standalone program. A round runs one trial in each replica of the network."""

from __future__ import annotations

from math import ceil

import numpy as np
from numpy.typing import NDArray

from gabalab.backends.circuit import Circuit
from gabalab.backends.contract import Outcome
from gabalab.backends.joining import join
from gabalab.backends.simulator import Batch, Simulator
from gabalab.backends.standalone.blueprint import aliases, draft, stored_as, trace_variable
from gabalab.backends.standalone.build import Toolchain, build, cpp_toolchain
from gabalab.backends.standalone.execution import Execution, execute
from gabalab.spikes import Spikes
from gabalab.units import whole

__all__ = ["StandaloneSimulator"]

# Enough to hide the start of an execution, which costs about one trial, and few enough to share out evenly.
MOST_ROUNDS = 128


class StandaloneSimulator(Simulator):
    """Brian2's C++ standalone device, with its default preferences."""

    def __init__(self, circuit: Circuit, precision: str, replicas: int = 1, toolchain: Toolchain | None = None) -> None:
        super().__init__(circuit, precision)
        self.replicas = whole("replicas", replicas)
        self.toolchain = toolchain or cpp_toolchain()
        self.program = build(draft(circuit, self.dtype, replicas), self.toolchain)
        self._alias = aliases(circuit)

    def part_size(self, batch: Batch, jobs: int) -> int:
        parts = jobs * ceil(len(batch) / (jobs * MOST_ROUNDS * self.replicas))
        return ceil(len(batch) / parts)

    def simulate(self, batch: Batch) -> Outcome:
        rounds = self._rounds(batch)
        width = max(map(len, rounds))  # further replicas get no synapses, so a small batch starts quickly
        changing = [
            name for name, entry in self.circuit.fields.items() if entry.written or len(batch.values.get(name, ())) > 1
        ]
        outcomes = []
        with execute(self.program, self.toolchain.environment) as execution:
            self._set_up(execution, batch, width)
            for trials in rounds:
                for name in changing:
                    self._load_field(execution, name, batch, trials, width)
                for name, spikes in batch.inputs.items():
                    self._load_input(execution, name, spikes[trials], batch.first_step[trials[0]])
                steps = int(batch.steps[trials[0]])
                execution.command("run", "-", batch.first_step[trials[0]], steps, len(trials))
                outcomes.append(self._read(execution, batch, trials))
        outcome = join(outcomes, len(batch))
        if self.replicas == 1:
            return outcome
        place = np.argsort(np.concatenate(rounds))
        return Outcome(
            {name: spikes[place] for name, spikes in outcome.spikes.items()},
            {},
            {name: value[place] for name, value in outcome.state.items()},
        )

    def _rounds(self, batch: Batch) -> list[NDArray[np.intp]]:
        """The trials of each round. Replicas share the clock and every constant, so their trials must too."""
        if self.replicas == 1:
            return list(np.arange(len(batch))[:, None])
        fields = self.circuit.fields
        scalars = [value for name, value in batch.values.items() if fields[name].scalar and len(value) > 1]
        shared = np.column_stack([batch.first_step, batch.steps, *scalars])
        _, kind, counts = np.unique(shared, axis=0, return_inverse=True, return_counts=True)
        alike = np.split(np.argsort(kind.ravel(), kind="stable"), np.cumsum(counts)[:-1])
        return [trials[k : k + self.replicas] for trials in alike for k in range(0, len(trials), self.replicas)]

    def _set_up(self, execution: Execution, batch: Batch, width: int) -> None:
        circuit, alias = self.circuit, self._alias
        for name, connection in circuit.connections.items():
            sources, targets = circuit.sizes[connection.source], circuit.sizes[connection.target]
            execution.load(f"{alias[name]}._synaptic_pre", connection.pre, np.int32, width, sources)
            execution.load(f"{alias[name]}._synaptic_post", connection.post, np.int32, width, targets)
            execution.load(f"{alias[name]}.N", len(connection.pre) * width, np.int32)
        for name in circuit.fields:
            self._load_field(execution, name, batch, np.zeros(1, np.intp), width)
        for name in circuit.recording.spikes:
            execution.command("spikes", f"{alias[name]}._spikespace", circuit.sizes[name])
        for index, trace in enumerate(circuit.recording.traces.values()):
            variable = f"{alias[trace.group]}.{trace_variable(index)}"
            execution.command("trace", variable, circuit.sizes[trace.group], trace.every, bool(trace.summed))
        execution.command("start")

    def _load_field(self, execution: Execution, name: str, batch: Batch, trials: NDArray[np.intp], width: int) -> None:
        entry = self.circuit.fields[name]
        values = batch.values.get(name, entry.default[None])
        if entry.scalar:
            trials, copies = trials[:1], 1
        else:
            copies = width if entry.owner in self.circuit.connections else self.replicas
        if len(values) > 1 and len(trials) > 1:  # spare replicas repeat a trial, and are not read
            values, copies = values[np.resize(trials, width)], 1
        elif len(values) > 1:
            values = values[trials]
        array = f"{self._alias[entry.owner]}.{entry.name}"
        execution.load(array, values, stored_as(entry, self.dtype), copies)

    def _load_input(self, execution: Execution, name: str, spikes: Spikes, first_step: int) -> None:
        group, steps = self._alias[name], spikes.steps
        order = np.argsort(steps, kind="stable")
        execution.load(f"{group}.neuron_index", (spikes.trials * spikes.size + spikes.cells)[order], np.int32)
        execution.load(f"{group}._timebins", first_step + steps[order], np.int32)
        execution.load(f"{group}._lastindex", 0, np.int32)
        # Brian2CUDA would skip as many spikes as the last step of the round before had fired.
        execution.load(f"{group}._spikespace", 0, np.int32, spikes.size * self.replicas + 1)

    def _read(self, execution: Execution, batch: Batch, chosen: NDArray[np.intp]) -> Outcome:
        circuit, trials, steps = self.circuit, len(chosen), int(batch.steps[chosen[0]])
        spikes, state = {}, {}
        for name in circuit.recording.spikes:
            counts = execution.read(np.int32, trials, steps)
            spikes[name] = Spikes(counts, execution.read(np.int32, counts.sum()), circuit.sizes[name])
        for name, trace in circuit.recording.traces.items():
            bins = execution.read(self.dtype, ceil(steps / trace.every), trials, circuit.sizes[trace.group])
            batch.traces[name][chosen, : len(bins)] = bins.swapaxes(0, 1)
        for name, entry in circuit.fields.items():
            if entry.written and circuit.recording.state:
                execution.command("send", f"{self._alias[entry.owner]}.{entry.name}", trials * entry.size)
                state[name] = execution.read(stored_as(entry, self.dtype), trials, entry.size)
        return Outcome(spikes, {}, state)
