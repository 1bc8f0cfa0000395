"""Guard the file that a training run writes."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TypeVar

from gabalab.errors import InputError
from gabalab.models.control import Control
from gabalab.models.ping import PingNetwork
from gabalab.storage import OVERWRITE, sole_use, user_path

__all__ = ["claim"]

Trained = TypeVar("Trained", PingNetwork, Control)


@contextmanager
def claim(
    out: str | Path | None, run: str, load: Callable[[Path], Trained], overwrite: bool
) -> Iterator[Trained | None]:
    """Hold `out` for the run with this hash. Yields its result if that is there already; refuses anything else."""
    if out is None:
        yield None
        return
    path = user_path(out)
    with sole_use(path):
        if not path.exists() or (overwrite and path.is_file()):
            yield None
            return
        try:
            found = load(path)
        except InputError:
            found = None
        if found is None or found.history.get("run") != run:
            raise InputError(f"{path} exists, and this run did not make it. {OVERWRITE}")
        yield found
