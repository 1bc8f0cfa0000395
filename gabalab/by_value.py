"""Pickle a user's code with all that it holds, for a worker that lacks their modules."""

import io
import operator
import pickle
import pkgutil
import random
import sys
from collections.abc import Callable
from functools import cache
from numbers import Number
from types import ModuleType
from typing import Any

import brian2
import numpy as np
from brian2 import Quantity, TimedArray

__all__ = ["pickled", "remade", "singletons", "unpickled"]

IMPORT_SYSTEM = {"__builtins__", "__loader__", "__spec__"}
CACHED = type(cache(len))
PLAIN = str | Number | np.bool_ | tuple | ModuleType | None


@cache
def singletons() -> dict[int, str]:
    """By their id, the names of what `from brian2 import *` brings, and of the functions that draw random numbers.

    A worker must use its own of these. A copy of the clock, the preferences or a generator would be quietly ignored.
    """
    public = sorted(name for name in vars(brian2) if not name.startswith("_"))
    found = {id(item): f"brian2:{name}" for name in public if not isinstance(item := vars(brian2)[name], PLAIN)}
    for module in (np.random, random):
        bound = {name: item for name, item in vars(module).items() if hasattr(item, "__self__")}
        found |= {id(item): f"{module.__name__}:{name}" for name, item in bound.items()}
    return found


def remade(item: Any) -> tuple[Callable, tuple] | None:
    """How to make one of Brian2's functions again, if its own state is code that it generated."""
    if type(item) is TimedArray:
        return TimedArray, (Quantity(item.values, dim=item.dim), item.dt * brian2.second)
    return None


class _Made:
    """Pickled as the result of a call."""

    def __init__(self, function: Callable, *arguments: object) -> None:
        self.call = function, arguments

    def __reduce__(self) -> tuple:
        return self.call


def pickled(content: object, modules: set[ModuleType]) -> bytes:
    """With the code of these modules, since a worker may lack them, or hold older ones."""
    import cloudpickle

    shells = {module: _Made(ModuleType, module.__name__) for module in modules}

    class Pickler(cloudpickle.Pickler):
        def persistent_id(self, item: object) -> str | None:
            return singletons().get(id(item))

        def reducer_override(self, item: Any) -> Any:
            if isinstance(item, ModuleType) and item in shells:
                names = {name: value for name, value in vars(item).items() if name not in IMPORT_SYSTEM}
                return operator.getitem, ([shells[item]], 0), names
            if isinstance(item, CACHED) and sys.modules.get(item.__module__) in shells:
                return cache, (item.__wrapped__,)  # it would be sought by its name
            return remade(item) or super().reducer_override(item)

    file = io.BytesIO()
    pickler = Pickler(file)
    # Otherwise a module's functions would get globals of their own, and miss a parameter set by `module.tau = tau`.
    pickler.globals_ref.update({id(vars(module)): _Made(vars, shell) for module, shell in shells.items()})
    added = [module for module in modules if module.__name__ not in cloudpickle.list_registry_pickle_by_value()]
    for module in added:
        cloudpickle.register_pickle_by_value(module)
    try:
        pickler.dump(content)
    finally:
        for module in added:
            cloudpickle.unregister_pickle_by_value(module)
    return file.getvalue()


def unpickled(content: bytes) -> Any:
    """What `pickled` made in the process that started this work."""

    class Unpickler(pickle.Unpickler):
        def persistent_load(self, name: str) -> object:
            return pkgutil.resolve_name(name)

    return Unpickler(io.BytesIO(content)).load()
