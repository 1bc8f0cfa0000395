"""A user's own Python: import it, tell when it has changed, and carry it to workers that do not have it."""

import dis
import hashlib
import importlib
import os
import site
import sys
import sysconfig
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from functools import cached_property, partial
from pathlib import Path, PurePath
from types import CodeType, FunctionType, MethodType, ModuleType
from typing import Any

import numpy as np

from gabalab.errors import InputError
from gabalab.storage import digest, user_path

__all__ = ["OwnFunction", "import_own"]

INSTALLED = (sysconfig.get_path("stdlib"), *site.getsitepackages(), site.getusersitepackages())
BOOKKEEPING = {"__builtins__", "__cached__", "__dict__", "__doc__", "__file__", "__loader__", "__path__", "__spec__"}
BOOKKEEPING |= {"__dataclass_fields__", "__firstlineno__", "__slotnames__", "__weakref__", "__warningregistry__"}


def import_own(name: str) -> ModuleType:
    """Import a Python file, or a module that is installed or in the current folder."""
    path = user_path(name)
    if path.suffix == ".py" and not path.is_file():
        raise InputError(f"There is no file {path} to import.")
    folder, module = (path.resolve().parent, path.stem) if path.suffix == ".py" else (Path.cwd(), name)
    if not module or module.startswith("."):
        raise InputError(f"`import` takes a module, such as lab.cells, or a file, such as cells.py, not {name!r}.")
    sys.path.append(str(folder))  # last, so that a file such as signal.py there hides no library
    try:
        found = importlib.import_module(module)
    except ModuleNotFoundError as error:
        raise InputError(f"Cannot import {name}: there is no module {error.name!r} here or installed.") from None
    if path.suffix == ".py" and Path(getattr(found, "__file__", None) or "").resolve() != path.resolve():
        raise InputError(f"Another module is already called {module!r}. Give {path} a new name.")
    return found


class OwnFunction:
    """A function, as it is now.

    Its `fingerprint` covers its code and all that it refers to: values, and the user's other functions, classes
    and modules. An installed library counts by its version, and the path of a file by that file's content.
    """

    def __init__(self, function: Callable) -> None:
        self.function = function
        self._home = (getattr(function, "__module__", None) or "").partition(".")[0]
        self._modules: set[ModuleType] = set()
        self._seen: dict[int, object] = {}
        self.fingerprint = digest(self._content(function))
        self._seen.clear()

    def __call__(self, *arguments: object) -> Any:
        return self.function(*arguments)

    def __reduce__(self) -> tuple:
        return _arrived, (self._by_value,)

    @cached_property
    def _by_value(self) -> bytes:
        """With the code itself, since a worker may lack the user's modules, or hold older ones."""
        import cloudpickle

        modules = [m for m in self._modules if m.__name__ not in cloudpickle.list_registry_pickle_by_value()]
        for module in modules:
            cloudpickle.register_pickle_by_value(module)
        try:
            return cloudpickle.dumps(self.function)
        finally:
            for module in modules:
                cloudpickle.unregister_pickle_by_value(module)

    def _library(self, name: str | None) -> tuple[str, str] | None:
        """The name and version of the library that holds a module; None for the user's own."""
        package, module = (name or "").partition(".")[0], sys.modules.get(name or "")
        if module is None:
            return None
        installed = str(getattr(module, "__file__", "")).startswith(INSTALLED) and package != self._home
        if installed or package == "gabalab" or package in sys.stdlib_module_names:
            return package, str(getattr(sys.modules.get(package), "__version__", ""))
        self._modules.add(module)
        return None

    def _content(self, item: Any) -> object:
        """`item` as data that `digest` takes."""
        if isinstance(item, str | PurePath):
            return _with_file(str(item))
        if item is None or isinstance(item, bytes | int | float):
            return item
        if isinstance(item, np.ndarray) and not item.dtype.hasobject:
            return item
        if isinstance(item, list | tuple):
            return [self._content(member) for member in item]
        if isinstance(item, set | frozenset):
            return sorted(digest(self._content(member)) for member in item)
        if isinstance(item, CodeType):
            return [self._content([item.co_code, item.co_consts, item.co_exceptiontable]), item.co_names]
        if id(item) in self._seen:
            return list(self._seen).index(id(item))
        self._seen[id(item)] = item
        if isinstance(item, Mapping):
            return self._content([pair for pair in item.items() if pair[0] not in BOOKKEEPING])
        if isinstance(item, ModuleType):
            return [item.__name__, self._library(item.__name__) or self._content(vars(item))]
        if isinstance(item, FunctionType) and not self._library(item.__globals__.get("__name__")):
            used = dict(_used(item.__code__, item.__globals__))
            enclosed = [cell.cell_contents for cell in item.__closure__ or ()]
            return self._content([item.__code__, item.__defaults__, item.__kwdefaults__, enclosed, used])
        if isinstance(item, type) and not self._library(item.__module__):
            return self._content([item.__bases__, {k: v for k, v in vars(item).items() if k != "_abc_impl"}])
        if isinstance(item, FunctionType | type):
            wrapped = getattr(item, "__wrapped__", None) if isinstance(item, FunctionType) else None
            return [item.__qualname__, self._library(item.__module__), self._content(wrapped)]
        for kind, names in WRAPPERS.items():
            if isinstance(item, kind):
                return self._content([getattr(item, name) for name in names])
        if hasattr(type(item), "fingerprint") or isinstance(item, OwnFunction):
            return item.fingerprint
        if callable(item) and hasattr(item, "__wrapped__"):  # cached, or compiled by Numba
            return self._content(item.__wrapped__)
        if hasattr(item, "__dict__") and (
            not self._library(type(item).__module__) or hasattr(item, "__dataclass_fields__")
        ):
            return self._content([type(item), vars(item)])
        import joblib

        try:
            return joblib.hash(item)
        except Exception:  # pickle raises several kinds
            raise InputError(
                f"{getattr(self.function, '__name__', 'The function')} refers to a {type(item).__name__}, whose "
                "content cannot be recorded with the results. Make it inside the function."
            ) from None


WRAPPERS = {
    partial: ("func", "args", "keywords"),
    MethodType: ("__func__", "__self__"),
    classmethod: ("__func__",),
    property: ("fget",),
    cached_property: ("func",),
}


def _with_file(text: str) -> object:
    """Text that is the path of a file counts with that file's content."""
    if not os.path.isfile(path := os.path.expanduser(text)):  # noqa: PTH111, PTH113  (pathlib fails on a long text)
        return text
    with suppress(OSError), Path(path).open("rb") as file:
        return [text, hashlib.file_digest(file, "sha256").hexdigest()]
    return text


def _used(code: CodeType, names: Mapping[str, object]) -> Iterator[tuple[str, object]]:
    """The global names that `code` reads, and the modules that it imports as it runs."""
    for step in dis.get_instructions(code):
        if step.opname in ("LOAD_GLOBAL", "LOAD_NAME") and step.argval in names:
            yield step.argval, names[step.argval]
        elif step.opname == "IMPORT_NAME" and step.argval:
            with suppress(ImportError):
                yield f"import {step.argval}", importlib.import_module(step.argval)
        elif isinstance(step.argval, CodeType):
            yield from _used(step.argval, names)


def _arrived(content: bytes) -> Callable:
    import cloudpickle

    return cloudpickle.loads(content)
