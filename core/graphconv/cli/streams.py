"""Stdout holds a command's result, and stderr its notices. Either may be closed, full or a pipe that nobody reads.

A result that cannot be written is an error, unless its reader has left. A notice that cannot be written is dropped.
"""

import io
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from graphconv.errors import GraphconvError


class _ForgivingFile(io.FileIO):
    def write(self, data: Any) -> int:
        try:
            return super().write(data) or 0
        except OSError:
            return len(data)


def repair() -> None:
    """Fill each closed descriptor, so that no file of ours takes its number, and make stderr unable to fail."""
    for descriptor in (0, 1, 2):
        try:
            os.fstat(descriptor)
        except OSError:
            # This takes the lowest free number. A closed stdout must still refuse a result.
            os.open(os.devnull, os.O_WRONLY if descriptor == 2 else os.O_RDONLY)
    if sys.stdout is None:
        sys.stdout = io.TextIOWrapper(io.FileIO(1, "w", closefd=False))
    if sys.stderr is sys.__stderr__ and os.name == "posix":
        encoding = getattr(sys.stderr, "encoding", None)
        file = _ForgivingFile(2, "w", closefd=False)
        sys.stderr = io.TextIOWrapper(file, encoding, "backslashreplace", write_through=True)


def notice(text: str) -> None:
    """Tell the user something on stderr."""
    from graphconv.ir.names import printable

    print(printable(text, "?"), file=sys.stderr)


@contextmanager
def writing_result() -> Iterator[None]:
    """Put around code that writes to stdout."""
    try:
        yield
        sys.stdout.flush()
    except OSError as error:
        # Python flushes once more as it exits, and would change the exit code if that failed.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        if not isinstance(error, BrokenPipeError):
            raise GraphconvError(f"cannot write to stdout: {error.strerror or error}") from error


def write_result(text: str) -> None:
    with writing_result():
        sys.stdout.write(text)
