"""The door that every backend shares: trials are checked here, then simulated as plain arrays."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from brian2 import Hz, Quantity
from numpy.typing import ArrayLike, NDArray

from gabalab.backends.circuit import Circuit
from gabalab.backends.contract import Outcome, Trials
from gabalab.cores import core_count
from gabalab.errors import InputError, unknown
from gabalab.spikes import Spikes
from gabalab.units import checked, whole

__all__ = ["LAST_STEP", "Batch", "Simulator", "join"]

LAST_STEP = 2**30  # differences between steps must fit 32 bits: 29 hours at 0.1 ms


@dataclass(frozen=True)
class Batch:
    """Checked trials, in SI units.

    `values` holds only the fields that differ from the network's own, by full name, each with shape
    (1 or trials, field size). `inputs` holds every input, with a column for each step of the longest trial.
    `in_flight` holds groups' earlier spikes, and `delays_hash` a hash of the delays that each trial sent them with.
    `keys` holds the two words that decide each trial's random numbers.
    """

    steps: NDArray[np.int32]
    first_step: NDArray[np.int32]
    values: Mapping[str, NDArray]
    inputs: Mapping[str, Spikes]
    in_flight: Mapping[str, Spikes]
    delays_hash: Mapping[str, NDArray]
    keys: NDArray[np.int32]

    def __len__(self) -> int:
        return len(self.steps)

    def __getitem__(self, trials: slice | NDArray[np.integer]) -> Batch:
        steps = self.steps[trials]
        inputs = {name: spikes[trials] for name, spikes in self.inputs.items()}
        return Batch(
            steps,
            self.first_step[trials],
            {name: value if len(value) == 1 else value[trials] for name, value in self.values.items()},
            {name: replace(part, counts=part.counts[:, : steps.max()]) for name, part in inputs.items()},
            {name: spikes[trials] for name, spikes in self.in_flight.items()},
            {name: hashes[trials] for name, hashes in self.delays_hash.items()},
            self.keys[trials],
        )


class Simulator(ABC):
    """A network that is ready to run. `run` may be called from several threads at once."""

    def __init__(self, circuit: Circuit, precision: str) -> None:
        self.circuit = circuit
        self.dtype = np.dtype(precision)

    def run(self, trials: Trials, jobs: int | None = None) -> Outcome:
        """Simulate `trials` on `jobs` cores (default: all). The result does not depend on `jobs`."""
        batch = self._check(trials)
        jobs = core_count(jobs)
        size = self.part_size(batch, jobs) if len(batch) > 1 else 1
        parts = [batch] if size >= len(batch) else [batch[first : first + size] for first in range(0, len(batch), size)]
        if jobs == 1 or len(parts) == 1:
            outcome = join([self.simulate(part) for part in parts])
        else:
            with ThreadPoolExecutor(jobs) as pool:
                outcome = join(list(pool.map(self.simulate, parts)))
        return self._present(outcome, batch)

    @abstractmethod
    def part_size(self, batch: Batch, jobs: int) -> int:
        """How many trials one call of `simulate` should take."""

    @abstractmethod
    def simulate(self, batch: Batch) -> Outcome:
        """Run checked trials on one core or device, and return plain arrays in SI units."""

    def _present(self, outcome: Outcome, batch: Batch) -> Outcome:
        """Give the arrays their units, and each monitor its share of the spikes."""
        circuit, fields = self.circuit, self.circuit.fields
        spikes = {name: view.of(outcome.spikes[view.group]) for name, view in circuit.views.items()}
        traces = {name: _with_unit(trace, circuit.probes[name].dim) for name, trace in outcome.traces.items()}
        for name in [name for name, view in circuit.views.items() if view.rate]:
            fired = spikes.pop(name)
            running = np.arange(fired.counts.shape[1]) < batch.steps[:, None]
            traces[f"{name}.rate"] = np.where(running, fired.counts / circuit.dt / fired.size, np.nan)[..., None] * Hz
        state = {name: _with_unit(v, fields[name].dim) if name in fields else v for name, v in outcome.state.items()}
        return Outcome(spikes, traces, state)

    def _check(self, trials: Trials) -> Batch:
        count = whole("count", trials.count)
        steps = _per_trial("steps", trials.steps, count, least=1)
        first_step = _per_trial("first_step", trials.first_step, count, least=0)
        if (first_step.astype(np.int64) + steps).max() > LAST_STEP:
            raise InputError(f"A trial must end by step {LAST_STEP:,}.")
        given: list[tuple[str, Any]] = [*trials.state.items(), *trials.values.items()]
        delayed = {f"{block.trigger}.in_flight": block.trigger for block in self.circuit.blocks if block.delay}
        in_flight = {
            delayed[name]: _check_in_flight(name, spikes, self.circuit.sizes[delayed[name]], count)
            for name, spikes in given
            if name in delayed
        }
        hashes = {group: _check_hash(group, dict(given).get(f"{group}.delays_hash"), count) for group in in_flight}
        queues = {*delayed, *(f"{group}.delays_hash" for group in delayed.values())}
        given = [pair for pair in given if pair[0] not in queues]
        given.sort(key=lambda pair: "." in pair[0])  # "exc.C" overrules a bare "C"
        values = {
            full: self._check_value(full, value, count) for name, value in given for full in self.circuit.named(name)
        }
        for name in trials.inputs.keys() - self.circuit.inputs.keys():
            raise unknown("input", name, self.circuit.inputs)
        inputs = {
            name: _check_input(name, trials.inputs[name], source.size, steps)
            if name in trials.inputs
            else source.own_spikes(first_step, steps)
            for name, source in self.circuit.inputs.items()
        }
        return Batch(steps, first_step, values, inputs, in_flight, hashes, self._keys(trials))

    def _keys(self, trials: Trials) -> NDArray[np.int32]:
        index = np.arange(trials.count) if trials.index is None else trials.index
        pairs = [_per_trial(*named, trials.count, 0, np.uint64) for named in (("seed", trials.seed), ("index", index))]
        if not self.circuit.random:
            return np.zeros((trials.count, 2), np.int32)
        words = np.column_stack(pairs).view(np.uint32)
        return np.array([np.random.SeedSequence(row).generate_state(2) for row in words]).view(np.int32)

    def _check_value(self, name: str, value: Quantity | ArrayLike, count: int) -> NDArray:
        field = self.circuit.fields[name]
        numbers, dtype = np.asarray(checked(name, value, field.dim)), field.default.dtype
        if dtype.kind != "f" and numbers.dtype != dtype and np.any(numbers.astype(dtype) != numbers):
            raise InputError(f"{name} holds {dtype} values, and these do not fit.")
        shaped = numbers.reshape(-1, 1) if field.scalar else np.array(numbers, copy=None, ndmin=2)
        if shaped.ndim != 2 or len(shaped) not in (1, count) or shaped.shape[1] not in (1, field.size):
            wanted = f"({count},)" if field.scalar else f"({count}, {field.size})"
            raise InputError(f"{name} must broadcast to shape {wanted}, but has shape {numbers.shape}.")
        return shaped if shaped.shape[1] == field.size else np.broadcast_to(shaped, (len(shaped), field.size))


def join(parts: Sequence[Outcome]) -> Outcome:
    """The trials of several outcomes of plain arrays, one after another."""
    if len(parts) == 1:
        return parts[0]

    def each(kind: str, combine: Callable) -> dict:
        return {name: combine([getattr(p, kind)[name] for p in parts]) for name in getattr(parts[0], kind)}

    return Outcome(each("spikes", Spikes.concatenate), each("traces", _join_bins), each("state", _join_state))


def _join_state(parts: Sequence) -> NDArray | Spikes:
    return Spikes.concatenate(parts) if isinstance(parts[0], Spikes) else np.vstack(parts)


def _join_bins(traces: Sequence[NDArray]) -> NDArray:
    bins = max(trace.shape[1] for trace in traces)
    ends = [((0, 0), (0, bins - trace.shape[1]), (0, 0)) for trace in traces]
    return np.vstack([np.pad(t, end, constant_values=np.nan) for t, end in zip(traces, ends, strict=True)])


def _with_unit(values: NDArray, dim: object) -> Quantity:
    return Quantity(values, dim=dim) if values.dtype.kind == "f" else values


def _per_trial(name: str, value: int | ArrayLike, count: int, least: int, dtype: type = np.int32) -> NDArray:
    numbers = np.asarray(value)
    if numbers.shape not in ((), (count,)):
        raise InputError(f"{name} must be one number, or one for each of the {count} trials.")
    for place in (numbers.argmin(), numbers.argmax()) if numbers.size > 1 else (0,):
        whole(name, numbers.item(place), least, LAST_STEP if dtype is np.int32 else 2**64 - 1)
    return np.full(count, numbers, dtype=dtype)


def _check_in_flight(name: str, spikes: Spikes, size: int, count: int) -> Spikes:
    if not isinstance(spikes, Spikes) or len(spikes) not in (1, count):
        raise InputError(f"{name} must be the Spikes from an earlier state, of one trial or of {count}.")
    _check_input(name, spikes, size, np.full(len(spikes), spikes.counts.shape[1]))
    return spikes if len(spikes) == count else spikes[[0] * count]


def _check_hash(group: str, hashes: NDArray | None, count: int) -> NDArray:
    if hashes is None or np.shape(hashes) not in ((1, 1), (count, 1)):
        raise InputError(f"{group}.in_flight needs the {group}.delays_hash of the same earlier state.")
    return np.broadcast_to(np.ravel(hashes), count)


def _check_input(name: str, spikes: Spikes, size: int, steps: NDArray[np.int32]) -> Spikes:
    """Kernels index memory with these numbers, so nothing about them is taken on trust."""
    shape = (len(steps), int(steps.max()))
    if not isinstance(spikes, Spikes) or spikes.counts.shape != shape or spikes.size != size:
        raise InputError(f"Input {name!r} must be Spikes of {size} cells, {shape[0]} trials and {shape[1]} steps.")
    counts, cells = spikes.counts, spikes.cells
    if (
        counts.min() < 0
        or counts.max() > size
        or spikes.offsets[-1] != len(cells)
        or (len(cells) and not 0 <= cells.min() <= cells.max() < size)
    ):
        raise InputError(f"The counts and cells of input {name!r} disagree; use Spikes.from_events.")
    if steps.min() < shape[1] and counts[np.arange(shape[1]) >= steps[:, None]].any():
        raise InputError(f"Input {name!r} has spikes after the end of their trial.")
    return spikes
