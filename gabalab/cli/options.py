"""The options that several commands share, and quantities as they are typed."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

from cyclopts import Parameter

from gabalab.errors import InputError, unknown

__all__ = [
    "Many",
    "Output",
    "Simulation",
    "Stimulus",
    "assignments",
    "given",
    "listed",
    "pairs",
    "quantities",
    "quantity",
]

Many = Annotated[list[str] | None, Parameter(consume_multiple=True)]


@Parameter(name="*")
@dataclass(frozen=True, kw_only=True)
class Output:
    """Where a protocol writes.

    Parameters
    ----------
    out
        The folder for the results. After an interruption, the same command resumes.
    overwrite
        Replace different results that are already in the folder.
    scheduler
        The address of a Dask scheduler, such as tcp://HOST:8786. Default: the local cores do the work.
    """

    out: Path
    overwrite: bool = False
    scheduler: str | None = None

    def run(self, protocol: str, **arguments: object) -> Any:
        """Call a function of `gabalab.protocols`, print the path of its report, and return its results."""
        from gabalab import protocols

        results = getattr(protocols, protocol)(**arguments, **vars(self), progress=True)
        print(self.out / "report.html")
        return results


@Parameter(name="*")
@dataclass(frozen=True, kw_only=True)
class Simulation:
    """How a network is replayed.

    Parameters
    ----------
    seed
        Decides the sample of images, the encodings and the bootstrap.
    data
        A folder of IDX or .npy files, or an .npz file. Default: GABALAB_DATA, else MNIST.
    backend
        batch, brian2, cuda or brian2cuda.
    precision
        float32 or float64. Default: float64, or float32 for our own models where it agrees.
    jobs
        Cores to use. Default: all.
    """

    seed: int = 0
    data: Path | None = None
    backend: str = "batch"
    precision: str | None = None
    jobs: int | None = None


@Parameter(name="*")
@dataclass(frozen=True, kw_only=True)
class Stimulus:
    """How each image is shown.

    Parameters
    ----------
    rate
        The input rate of a full pixel, in Hz.
    duration
        Of each presentation, in ms.
    """

    rate: str = "25"
    duration: str = "200"

    def quantities(self) -> dict[str, Any]:
        return {"rate": quantity("--rate", self.rate, "Hz"), "duration": quantity("--duration", self.duration, "ms")}


def given(**options: object) -> dict[str, Any]:
    """The options that were typed, so that the function's own defaults serve for the rest."""
    return {name: value for name, value in options.items() if value is not None}


def quantity(option: str, written: str, unit: str) -> Any:
    """A number in `unit`, or a number with a unit of its own."""
    from gabalab.units import UNITS, parse_in

    return parse_in(option, written, UNITS[unit])


def pairs(option: str, written: Sequence[str] | None) -> Iterator[tuple[str, str]]:
    for name, sign, value in (entry.partition("=") for entry in written or ()):
        if not sign:
            raise InputError(
                f"{option} takes NAME=VALUE, with no space round the sign and quotes round any other, not {name!r}."
            )
        yield name, value


def listed(option: str, written: Sequence[str] | None) -> dict[str, list[str]]:
    """The values of each NAME=VALUE,VALUE. A name may be repeated."""
    values: dict[str, list[str]] = {}
    for name, value in pairs(option, written):
        values.setdefault(name, []).extend(value.split(","))
    return values


def assignments(option: str, written: Sequence[str] | None, like: Mapping[str, object]) -> dict[str, Any]:
    """Each NAME=VALUE, where the name is one of `like` and the value has its dimension."""
    from gabalab.units import parse

    values = {}
    for name, value in pairs(option, written):
        if name not in like:
            raise unknown("parameter", name, like)
        values[name] = parse(name, value, like[name])
    return values


def quantities(option: str, written: Sequence[str] | None, unit: str) -> Any:
    if any("," in value for value in written or ()):
        raise InputError(f"{option} takes values separated by spaces, with a point for decimals, such as: 3 4.5 6")
    return written and [quantity(option, value, unit) for value in written]
