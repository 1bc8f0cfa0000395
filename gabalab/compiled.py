"""Loops that Numba compiles, and a cache for them that cannot fail a run.

Numba's own cache stops the import where no folder is writable, stops a run on a full disk, trusts a damaged file, and
numbers its files so that two runs can exchange them. It also loads the whole compiler to read one function back.
This one needs some of Numba's private names. `tests/test_compiled.py` says which, if a new Numba moves one.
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
from typing import Any

import numba
from numba.core.caching import NullCache
from numba.core.compiler import CompileResult
from numba.core.runtime import rtsys
from numba.core.serialize import dumps

from gabalab.errors import WriteError
from gabalab.provenance import versions
from gabalab.storage import atomic, cache_folder, digest

__all__ = ["compiled"]


def compiled(function: Callable, **options: Any) -> Any:
    """`numba.njit` without the interpreter's lock. The function may use only what its own file defines."""
    dispatcher: Any = numba.njit(function, nogil=True, **options)
    dispatcher._cache = _Cache(function)
    return dispatcher


class _Cache(NullCache):
    """One file for each function and signature, named by all that decides it. Gzip gives it a checksum."""

    def __init__(self, function: Callable) -> None:
        self.name, self.source = function.__qualname__, Path(inspect.getfile(function)).read_bytes()

    def path(self, signature: tuple, context: Any) -> Path:
        machine = sys.implementation.cache_tag, context.codegen().magic_tuple(), os.environ.get("NUMBA_BOUNDSCHECK")
        return cache_folder("compiled") / digest(self.name, self.source, repr(signature), versions(), machine)

    def load_overload(self, signature: tuple, context: Any) -> CompileResult | None:
        try:
            parts = pickle.loads(gzip.decompress(self.path(signature, context).read_bytes()))
        except (OSError, EOFError, zlib.error):
            return None
        rtsys.initialize(context)
        return CompileResult._rebuild(context, *parts)

    def save_overload(self, signature: tuple, result: Any) -> None:
        with suppress(WriteError), atomic(self.path(signature, result.target_context)) as partial:
            partial.write_bytes(gzip.compress(dumps(result._reduce())))
