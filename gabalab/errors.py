"""Errors that a user can act on. The command line prints these without a traceback."""

from collections.abc import Iterable
from difflib import get_close_matches

__all__ = ["GabalabError", "InputError", "SetupError", "SizeError", "UnsupportedError", "WriteError", "unknown"]


class GabalabError(Exception):
    """Base of every error that names its cause and its remedy."""


class InputError(GabalabError, ValueError):
    """A value, name or file is not what is allowed."""


class SizeError(InputError, MemoryError):
    """What is asked for does not fit this machine's memory."""


class UnsupportedError(GabalabError, NotImplementedError):
    """A backend lacks a Brian2 feature that the network uses."""


class SetupError(GabalabError, RuntimeError):
    """This machine lacks something: a compiler, an extra, a GPU or a download."""


class WriteError(GabalabError, OSError):
    """A file cannot be written: the disk is full, or the folder is not the user's to write."""


def unknown(kind: str, name: str, known: Iterable[str]) -> InputError:
    """The error for a name that is not among `known`, with the nearest one suggested."""
    known = sorted(known)
    hint = "".join(f" Did you mean {match!r}?" for match in get_close_matches(str(name), known, n=1))
    return InputError(f"Unknown {kind} {name!r}.{hint} Choose from: {', '.join(known) or '(none)'}.")
