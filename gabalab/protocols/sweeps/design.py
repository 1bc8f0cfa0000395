"""The points of a sweep: a grid, times a list of paired values, times a quasi-random sample."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from brian2 import ms
from numpy.typing import NDArray

from gabalab.errors import InputError
from gabalab.models import PingNetwork
from gabalab.models.encoder import spike_probability
from gabalab.protocols.replay import presentation_steps
from gabalab.protocols.sweeps.settings import Columns, numbers, rounded, unit_of
from gabalab.units import checked_seed, steps_in, whole

__all__ = ["MOST_POINTS", "Design", "Span", "design"]

MOST_POINTS = 10**6
MOST_AXES = 20


@dataclass(frozen=True)
class Span:
    """`count` values from `low` to `high`, evenly spaced or, with `log`, in even ratios. A sample takes no count."""

    low: object
    high: object
    count: int | None = None
    log: bool = False


@dataclass(frozen=True)
class Design:
    """`dimensions` gives the settings that vary along each dimension of the result, after "network"."""

    fixed: Mapping[str, float]
    dimensions: Mapping[str, Columns]

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(len(next(iter(columns.values()))) for columns in self.dimensions.values())

    def columns(self) -> Columns:
        """Of every point of one network. The last dimension varies fastest."""
        count = math.prod(self.shape)
        places = np.unravel_index(np.arange(count), self.shape)
        pairs = zip(self.dimensions.values(), places, strict=True)
        varied = {name: values[place] for columns, place in pairs for name, values in columns.items()}
        return {name: np.broadcast_to(value, count) for name, value in self.fixed.items()} | varied


def design(
    networks: Sequence[PingNetwork], tables: Mapping[str, Mapping[str, object]], samples: int | None, seeds: object
) -> Design:
    """`tables` holds the "fixed", "grid", "paired" and "sample" values by name."""
    seen: dict[str, str] = {}
    for kind, table in tables.items():
        if not isinstance(table, Mapping):
            raise InputError(f"{kind} must map names to values, not be {table!r}.")
        for name in table:
            if seen.setdefault(name, kind) != kind:
                raise InputError(f"{name} is in both {seen[name]} and {kind}. Keep one.")
    if len(tables["grid"]) > MOST_AXES:
        raise InputError(f"A grid may have at most {MOST_AXES} axes. For more parameters, use a sample.")
    fixed = {name: _one(name, value, networks) for name, value in tables["fixed"].items()}
    # The time step that every point has, if there is one. Otherwise a time that is off its grid fails one point.
    steps = {fixed.get("dt", round(float(network.dt / ms), 12)) for network in networks}
    step = steps.pop() if len(steps) == 1 and seen.get("dt", "fixed") == "fixed" else None

    def listed(name: str, values: object) -> NDArray[np.float64]:
        if not isinstance(values, Span):
            return numbers(name, values, networks)
        places = np.linspace(0, 1, whole(f"The count of {name}", values.count, 2, MOST_POINTS))
        return _spread(name, values, places, networks, step)

    listed_seeds = seeds if isinstance(seeds, list | tuple | range | np.ndarray) else [seeds]
    whole("The number of seeds", len(listed_seeds), 1, MOST_POINTS)
    checked_seeds = np.unique([checked_seed(seed) for seed in listed_seeds])
    dimensions: dict[str, Columns] = {"seed": {"seed": checked_seeds.astype(float)}}
    dimensions |= {name: {name: np.unique(listed(name, values))} for name, values in tables["grid"].items()}
    if tables["paired"]:
        dimensions["pair"] = {name: listed(name, values) for name, values in tables["paired"].items()}
        if len({len(values) for values in dimensions["pair"].values()}) > 1:
            lengths = ", ".join(f"{name} has {len(values)}" for name, values in dimensions["pair"].items())
            raise InputError(f"Paired lists must be equally long, but {lengths}.")
    if tables["sample"] or samples is not None:
        dimensions["sample"] = _sample(tables["sample"], samples, networks, step)
    found = Design(fixed, dimensions)
    if (count := len(networks) * math.prod(found.shape)) > MOST_POINTS:
        raise InputError(f"The study has {count:,} points, and may have at most {MOST_POINTS:,}.")
    if step:
        for columns in ({name: np.array([value]) for name, value in fixed.items()}, *dimensions.values()):
            _check_against_step(columns, step, networks[0])
    return found


def _one(name: str, value: object, networks: Sequence[PingNetwork]) -> float:
    if isinstance(value, Span) or len(found := numbers(name, value, networks)) > 1:
        raise InputError(f"A fixed {name} must be one value. Put several in the grid.")
    return float(found[0])


def _sample(
    spans: Mapping[str, object], samples: int | None, networks: Sequence[PingNetwork], step: float | None
) -> Columns:
    """Sobol's sequence, of which a longer sample begins like a shorter one."""
    from scipy.stats import qmc  # slow to import

    if not spans:
        raise InputError("samples needs a sample: the range of each parameter to draw.")
    count = whole("samples, the number of points to draw,", samples, 1, MOST_POINTS)
    places = qmc.Sobol(len(spans), scramble=False).random_base2(math.ceil(math.log2(count)))[:count]
    columns = {}
    for (name, span), place in zip(spans.items(), places.T, strict=True):
        if not isinstance(span, Span) or span.count is not None:
            raise InputError(f"A sampled {name} must be a range with no count: {{from = ..., to = ...}}, or a Span.")
        if name == "dt":
            raise InputError("dt cannot be sampled, since durations must be whole numbers of steps. List its values.")
        columns[name] = _spread(name, span, place, networks, step)
    return columns


def _spread(name: str, span: Span, places: NDArray, networks: Sequence[PingNetwork], step: float | None) -> NDArray:
    """The values at these places from 0 to 1 along a span. Sizes are whole, and lengths of time lie on the grid."""
    low, high = (_one(name, end, networks) for end in (span.low, span.high))
    if not low < high or (span.log and low <= 0):
        raise InputError(
            f"The range of {name} must rise{' from above 0' * span.log}, not run from {low:g} to {high:g}."
        )
    values = low * (high / low) ** places if span.log else low + (high - low) * places
    values[np.abs(values) < (high - low) * 1e-14 * (not span.log)] = 0
    grain = 1.0 if name in ("n_exc", "n_inh") else step if _counts_steps(name) else None
    return rounded(np.rint(values / grain) * grain if grain else values)


def _counts_steps(name: str) -> bool:
    return name in ("duration", "window") or name.endswith("t_ref")


def _check_against_step(columns: Columns, step: float, network: PingNetwork) -> None:
    for name, values in columns.items():
        if name in ("rate", "add_exc", "add_inh"):
            try:
                spike_probability(values * unit_of(name, network), step * ms)
            except InputError as error:
                raise InputError(str(error).replace("rate", name, 1)) from None
        elif _counts_steps(name):
            for value in np.unique(values[values > 0]):
                (steps_in if name.endswith("t_ref") else presentation_steps)(name, value * ms, step * ms)
