"""What every backend takes and returns."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field

from brian2 import Quantity
from numpy.typing import ArrayLike

from gabalab.spikes import Spikes

__all__ = ["Ending", "Outcome", "Recording", "Trace", "Trials"]


@dataclass(frozen=True)
class Trace:
    """A Brian2 expression, recorded in every cell of a `NeuronGroup` or every synapse of a `Synapses`.

    A run is cut into bins of `every` steps, counted from its first step; the last may be short. A bin holds
    the value in its first step or, if `summed`, the sum over its steps. `when` is a slot of Brian2's
    schedule, and the value is taken before anything else in that slot runs.
    """

    group: str
    expression: str
    every: int = 1
    summed: bool = False
    when: str = "start"


@dataclass(frozen=True)
class Recording:
    """What a run returns: the spikes of these groups, these named traces, and the final state."""

    spikes: tuple[str, ...] = ()
    traces: Mapping[str, Trace] = field(default_factory=dict)
    state: bool = True


@dataclass(frozen=True)
class Trials:
    """Independent runs of one network.

    Attributes
    ----------
    count : int
    steps, first_step : int or shape (count,)
        A trial runs `steps` steps, and Brian2's `t` starts at `first_step * dt`.
    values : mapping of name to quantity
        Replaces what the network holds. "exc.C" names a constant or variable of the object `exc`; a bare
        "C" names it in every object that has one. A constant or shared variable has shape () or (count,).
        A variable of n cells or synapses has any shape that broadcasts to (count, n).
    state : mapping of name to quantity
        The initial state, named and shaped like `values`. To go on from an earlier run, pass its `Outcome.state`,
        and the step at which it ended as `first_step`.
    inputs : mapping of name to Spikes
        What each named `SpikeGeneratorGroup` fires. One not named fires the spikes that it holds.
    seed, index : int or shape (count,)
        These two decide a trial's random numbers. By default the trials have the indices 0, 1, 2 and so on.
    """

    count: int
    steps: int | ArrayLike
    first_step: int | ArrayLike = 0
    values: Mapping[str, Quantity | ArrayLike] = field(default_factory=dict)
    state: Mapping[str, Quantity | ArrayLike] = field(default_factory=dict)
    inputs: Mapping[str, Spikes] = field(default_factory=dict)
    seed: int | ArrayLike = 0
    index: int | ArrayLike | None = None


@dataclass(frozen=True)
class Ending:
    """Where so many trials stopped, and the seed and values that they ran with."""

    trials: int
    time: float
    seed: int
    values: Mapping[str, Quantity | ArrayLike]


@dataclass(frozen=True)
class Outcome:
    """What the trials did.

    Attributes
    ----------
    spikes : mapping of the name of a group or of a `SpikeMonitor` or `EventMonitor` to Spikes
        In the steps of the group's own clock.
    traces : mapping of trace name to quantity, shape (trials, bins, cells)
        NaN in the bins after the end of a trial that is shorter than the longest. Monitors give
        "monitor.variable", and "monitor.rate" with one column.
    state : mapping of "group.variable" to quantity, shape (trials, cells)
        Every variable that the network writes, after the last step. "group.in_flight" holds the Spikes that
        delays still keep from their synapses, latest step first, and "group.delays_hash" a hash of those delays.
    at_spikes : mapping of "monitor.variable" to quantity, shape (spikes,)
        The further variables of a `SpikeMonitor` or `EventMonitor`, in the order of its `Spikes.cells`.
    ending : of an outcome of `simulate`, what it needs besides the state to go on from there
    """

    spikes: Mapping[str, Spikes]
    traces: Mapping[str, Quantity]
    state: Mapping[str, Quantity]
    at_spikes: Mapping[str, Quantity] = field(default_factory=dict)
    ending: Ending | None = field(default=None, repr=False)
