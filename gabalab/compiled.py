"""Loops that Numba compiles, and a cache for them that cannot fail a run.

Numba's own cache stops the import where no folder is writable, stops a run on a full disk, trusts a damaged file, and
numbers its files so that two runs can exchange them. It also loads the whole compiler to read one function back.
This one needs Numba's PRIVATE names. If a new Numba moves one, the loops compile in each run, and a test says which.
"""

import gzip
import inspect
import os
import pickle
import sys
import zlib
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from pkgutil import resolve_name
from typing import Any

import numba

from gabalab.errors import WriteError
from gabalab.provenance import versions
from gabalab.storage import atomic, cache_folder, digest

__all__ = ["compiled"]

PRIVATE = (
    "numba.core.caching:NullCache.load_overload",
    "numba.core.caching:NullCache.save_overload",
    "numba.core.codegen:CPUCodegen.magic_tuple",
    "numba.core.compiler:CompileResult._rebuild",
    "numba.core.compiler:CompileResult._reduce",
    "numba.core.runtime:rtsys.initialize",
    "numba.core.serialize:dumps",
)


def compiled(function: Callable, **options: Any) -> Any:
    """`numba.njit` without the interpreter's lock. The function may use only what its own file defines."""
    dispatcher: Any = numba.njit(function, nogil=True, **options)
    if hasattr(dispatcher, "_cache") and not moved_names():
        dispatcher._cache = _Cache(function)
    return dispatcher


def moved_names() -> list[str]:
    moved = []
    for name in PRIVATE:
        try:
            resolve_name(name)
        except (ImportError, AttributeError):
            moved.append(name)
    return moved


class _Cache:
    """One file for each function and signature, named by all that decides it. Gzip gives it a checksum."""

    cache_path = None

    def __init__(self, function: Callable) -> None:
        self.name, self.source = function.__qualname__, Path(inspect.getfile(function)).read_bytes()

    def path(self, signature: tuple, context: Any) -> Path:
        machine = sys.implementation.cache_tag, context.codegen().magic_tuple(), os.environ.get("NUMBA_BOUNDSCHECK")
        return cache_folder("compiled") / digest(self.name, self.source, repr(signature), versions(), machine)

    def load_overload(self, signature: tuple, context: Any) -> Any:
        try:
            parts = pickle.loads(gzip.decompress(self.path(signature, context).read_bytes()))
        except (OSError, EOFError, zlib.error):
            return None
        numba.core.runtime.rtsys.initialize(context)
        return numba.core.compiler.CompileResult._rebuild(context, *parts)

    def save_overload(self, signature: tuple, result: Any) -> None:
        with suppress(WriteError), atomic(self.path(signature, result.target_context)) as partial:
            partial.write_bytes(gzip.compress(numba.core.serialize.dumps(result._reduce())))
