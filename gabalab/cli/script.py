"""`gabalab script`. What follows the file is the script's own, so it never reaches the parser."""

import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from gabalab.errors import GabalabError

__all__ = ["script", "script_in"]


def script(
    file: Path, /, *arguments: Annotated[str, Parameter(allow_leading_hyphen=True)], strict: bool = False
) -> None:
    """Run a Brian2 script on the engine, unchanged. Its own set_device has no effect.

    Parameters
    ----------
    file
        The Python file.
    arguments
        For the script.
    strict
        Refuse what the engine cannot compile, which Brian2 would otherwise run itself. Put it before the file.
    """
    from gabalab.script import choose_device, run_script

    try:
        choose_device(file, strict)
    except GabalabError as error:
        sys.exit(f"gabalab: {error}")
    run_script(file, arguments)  # its errors keep their tracebacks


def script_in(tokens: Sequence[str]) -> tuple[list, bool] | None:
    """The file and its arguments, and whether to be strict, if this command line runs a script."""
    match tokens:
        case ["script", "--strict", file, *arguments] if not file.startswith("-"):
            return [Path(file), *arguments], True
        case ["script", file, *arguments] if not file.startswith("-"):
            return [Path(file), *arguments], False
    return None
