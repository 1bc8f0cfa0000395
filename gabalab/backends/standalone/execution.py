"""One execution of a built program, driven through pipes. rounds.h is the other end.

No files are shared, so executions cannot disturb each other, and one whose parent dies ends with its round.
"""

import os
import subprocess
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

from gabalab.errors import SetupError

__all__ = ["Execution", "execute", "last_lines"]


class Execution:
    def __init__(self, commands: Any, replies: Any) -> None:
        self._commands, self._replies = commands, replies

    def command(self, word: str, name: str = "-", a: int = 0, b: int = 0, c: int = 0) -> None:
        self._commands.write(f"{word} {name} {a:d} {b:d} {c:d}\n".encode())

    def load(self, name: str, values: ArrayLike, dtype: DTypeLike, copies: int = 1, stride: int = 0) -> None:
        """Fill an array with copies of `values`, each `stride` greater than the one before."""
        flat = np.ascontiguousarray(values, dtype).ravel()
        self.command("load", name, flat.size, copies, stride)
        self._commands.write(flat.data)

    def read(self, dtype: DTypeLike, *shape: int) -> NDArray:
        self._commands.flush()
        values = np.empty(shape, dtype)
        if self._replies.readinto(values.data) != values.nbytes:
            raise EOFError
        return values


@contextmanager
def execute(program: Path, environment: Mapping[str, str]) -> Iterator[Execution]:
    with tempfile.TemporaryFile() as log:
        pipe = subprocess.PIPE
        try:
            process: Any = subprocess.Popen(
                [program], stdin=pipe, stdout=pipe, stderr=log, env={**os.environ, **environment}
            )
        except OSError as error:
            raise SetupError(
                f"Cannot start {program}: {error.strerror}. Set GABALAB_CACHE to a folder where programs may run."
            ) from None
        try:
            yield Execution(process.stdin, process.stdout)
        except (EOFError, BrokenPipeError):
            status = process.wait()
            log.seek(0)
            raise SetupError(
                f"The Brian2 program {program} stopped early (status {status}).\n{last_lines(log.read())}"
            ) from None
        finally:
            process.kill()
            process.wait()
            process.stdout.close()
            with suppress(BrokenPipeError):  # commands that it never read
                process.stdin.close()


def last_lines(output: bytes) -> str:
    return "\n".join(output.decode(errors="replace").strip().splitlines()[-8:])
