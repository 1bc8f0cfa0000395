"""Compile a network once for each recording and backend, and share it between threads."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager, nullcontext
from typing import Protocol

import numpy as np
from brian2 import DimensionMismatchError, Network, Quantity
from brian2.equations.equations import EquationError
from numpy.typing import ArrayLike, NDArray

from gabalab.backends import Recording, Simulator, precision_for, prepare
from gabalab.backends.settings import plain_brian2
from gabalab.errors import GabalabError, InputError
from gabalab.models.driven import DrivenNetwork
from gabalab.models.ping import Model, PingNetwork
from gabalab.storage import digest

__all__ = ["MOST_ENCODINGS", "building", "noise_index", "simulator_for", "trial_values"]

MOST_ENCODINGS = 1000
KEPT = 4  # simulators; each holds its network's weights

_simulators: dict[str, Simulator] = {}


class Buildable(Protocol):
    """A dataclass, or an object with a `fingerprint`, that decides a Brian2 network."""

    def to_brian2(self) -> Network: ...


def simulator_for(
    network: Buildable, recording: Recording, backend: str = "batch", precision: str | None = None
) -> Simulator:
    """The network, compiled once for a backend. Changed parameters go through `trial_values`."""
    key = digest(network, recording, backend, precision_for(backend, precision))
    with plain_brian2():
        if key not in _simulators:
            if len(_simulators) == KEPT:
                del _simulators[next(iter(_simulators))]
            with building(network.model) if isinstance(network, PingNetwork | DrivenNetwork) else nullcontext():
                built = network.to_brian2()
            _simulators[key] = prepare(built, recording, backend, precision)
        return _simulators[key]


@contextmanager
def building(model: Model) -> Iterator[None]:
    """Name the model if Brian2 cannot make groups and synapses from its text."""
    try:
        yield
    except GabalabError:
        raise
    except (AttributeError, DimensionMismatchError, EquationError, SyntaxError, TypeError, ValueError) as error:
        raise InputError(f"Brian2 rejects the model {model.name!r}: {error}") from error


def noise_index(image: ArrayLike, encoding: ArrayLike = 0, position: ArrayLike = 0) -> NDArray[np.uint64]:
    """The `Trials.index` that, with the seed, decides a model's own noise. It is the same at any parameters.

    A trial is named by its image's place in the file, by which encoding this is, and by its place in a stream.
    """
    image, encoding, position = (np.array(each, np.uint64, ndmin=1) for each in (image, encoding, position))
    return ((position * 2**32 + image) * MOST_ENCODINGS + encoding).ravel()


def trial_values(model: Model, simulator: Simulator, changes: Mapping[str, Quantity | float]) -> dict[str, Quantity]:
    """The `Trials.values` that run a network as if it had these parameters: one value each, or one a trial."""
    values = {}
    for full, field in simulator.circuit.fields.items():
        name = model.source(field.owner.removesuffix("_extra"), field.name)
        if field.scalar and name in changes:
            values[full] = changes[name]
    for group in model.cells:
        for variable, name in model.starts(group).items():
            if name in changes:
                values[f"{group}.{variable}"] = np.reshape(changes[name], (-1, 1))
    return values
