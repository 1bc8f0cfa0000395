"""The container of every network file: NumPy arrays and a JSON header. It holds no pickles and no code."""

import json
from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from importlib.resources import files
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from gabalab.arrays import read_npz, reading
from gabalab.errors import InputError
from gabalab.storage import atomic, user_path

__all__ = ["load_archive", "load_several", "save_archive", "shipped"]

FORMAT = 1
DATA = Path(str(files("gabalab") / "data"))

Built = TypeVar("Built")


def shipped(kind: str) -> list[str]:
    """The names of the "network" or "control" files that come with the package."""
    return sorted(path.stem for path in (DATA / f"{kind}s").glob("*.npz"))


def save_archive(path: str | Path, header: Mapping[str, object], arrays: Mapping[str, NDArray]) -> None:
    written = np.bytes_(json.dumps({"format": FORMAT, **header}))
    with atomic(user_path(path)) as partial, partial.open("wb") as file:
        np.savez_compressed(file, allow_pickle=False, header=written, **arrays)


def load_archive(
    source: str | Path, kind: str, build: Callable[[str, dict[str, Any], Mapping[str, NDArray]], Built]
) -> Built:
    """`build(name, header, arrays)` for a shipped name or a file."""
    if not isinstance(source, str | Path):
        raise InputError(f"A {kind} must be a name, a path or a loaded {kind}, not a {type(source).__name__}.")
    path = user_path(source)
    if source in shipped(kind):
        if path.is_file():
            raise InputError(f"{source!r} is both a shipped {kind} and a file here. For the file, write ./{source}")
        path = DATA / f"{kind}s" / f"{source}.npz"
    if not path.is_file():
        names = ", ".join(shipped(kind))
        raise InputError(f"{str(source)!r} is neither a file nor a shipped {kind}. Shipped {kind}s: {names}.")
    expected = f"a gabalab {kind} file"
    arrays = read_npz(path, kind=expected)
    with reading(path, expected):
        header = json.loads(arrays["header"].item())
        try:
            if header["format"] != FORMAT:
                raise InputError(f"it has format {header['format']!r}, and this gabalab reads format {FORMAT}.")
            return build(path.stem, header, arrays)
        except InputError as error:
            raise InputError(f"Cannot use the {kind} file {path}: {error}") from None


def load_several(sources: Any, kind: str, load: Callable[[Any], Any]) -> list:
    """One source or several. Those that share a name are numbered, so that results can tell them apart."""
    several = isinstance(sources, Iterable) and not isinstance(sources, str)
    loaded = [load(source) for source in (sources if several else [sources])]
    if not loaded:
        raise InputError(f"At least one {kind} is needed.")
    names = [item.name for item in loaded]
    while len(set(names)) < len(names):  # a numbered name may be taken as well
        names = [name if names.count(name) == 1 else f"{name}.{place + 1}" for place, name in enumerate(names)]
    return [item if item.name == name else replace(item, name=name) for item, name in zip(loaded, names, strict=True)]
