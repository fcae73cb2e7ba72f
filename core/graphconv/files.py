"""Reads the user's arrays, and writes output files.

Every output goes through `write_files`. It never replaces an input, and writes all its files or none of them.
"""

import os
import re
import shutil
import signal
import stat
import threading
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from enum import Enum
from pathlib import Path
from typing import Any, BinaryIO, TypeAlias

import numpy as np

from graphconv import sniffing
from graphconv.errors import GraphconvError
from graphconv.ir import Array

PathLike: TypeAlias = str | os.PathLike[str]
Content: TypeAlias = str | bytes | Callable[[BinaryIO], object]
"""Text, bytes, or a function that writes into an open binary file."""

_URL = re.compile(r"[A-Za-z][A-Za-z0-9+.-]+://")
_TERMINATING_SIGNALS = [getattr(signal, name) for name in ("SIGTERM", "SIGHUP") if hasattr(signal, name)]


class Replace(Enum):
    """Which existing files an output may replace. An input is never one of them."""

    NOTHING = "nothing"
    REPORTS = "reports"
    """Earlier reports and other plain text, but no model and no weights."""
    ANYTHING = "anything"


def read_arrays(path: PathLike) -> dict[str, Array]:
    """The arrays of a .npz file by name, or the one of a .npy file. Nothing is unpickled."""
    source = Path(path).expanduser()
    try:
        with source.open("rb") as file:
            loaded = np.load(file)
            arrays = {"arr_0": loaded} if isinstance(loaded, np.ndarray) else dict(loaded)
    except OSError as error:
        raise GraphconvError(f"cannot read {path}: {error.strerror or error}") from error
    except Exception as error:  # NumPy and zipfile have many ways to refuse a file
        raise GraphconvError(f"{path} {sniffing.why_no_arrays(source)}; write it with numpy.savez") from error
    if not arrays:
        raise GraphconvError(f"{path} is empty: it holds no arrays")
    if not all(isinstance(array, np.ndarray) for array in arrays.values()):
        raise GraphconvError(f"{path} is a zip archive of other things than NumPy arrays; write it with numpy.savez")
    return arrays


def local_path(path: PathLike) -> Path:
    """The path of an output, with `~` expanded. A URL is refused, since it would become a folder named `s3:`."""
    if _URL.match(os.fspath(path)):
        raise GraphconvError(f"cannot write to {path}: graphconv writes local files only; write here and copy them")
    return Path(path).expanduser()


def check_outputs(
    paths: Iterable[PathLike], *, inputs: Iterable[PathLike] = (), replace: Replace = Replace.REPORTS
) -> None:
    """Raise the error that `write_files` would raise for these paths. Call it before long work."""
    sources = [Path(each).expanduser() for each in inputs]
    seen: set[str] = set()
    for path in paths:
        target = local_path(path)
        with _naming(path):
            if _is_stream(target):
                continue
            if os.path.realpath(target) in seen:
                raise GraphconvError(f"two outputs would go to {path}: give each a file of its own")
            seen.add(os.path.realpath(target))
            if reason := _reason_to_keep(target, sources, replace):
                raise GraphconvError(f"cannot write {path}: {reason}")


def write_files(
    files: Mapping[Any, Content], *, inputs: Iterable[PathLike] = (), replace: Replace = Replace.REPORTS
) -> None:
    """Write each content to its path. After an error, Ctrl-C or SIGTERM, the earlier files are as they were.

    No file of `inputs` is replaced, whatever path or link leads to it. A replaced file keeps its mode.
    """
    check_outputs(files, inputs=inputs, replace=replace)
    streams = [path for path in files if _is_stream(local_path(path))]
    targets = {path: local_path(path).resolve() for path in files if path not in streams}
    drafts = {path: target.with_name(f".graphconv-{os.urandom(8).hex()}.part") for path, target in targets.items()}
    with cleaning_up_before_termination():
        try:
            for path, draft in drafts.items():
                with _naming(path):
                    _write_draft(draft, targets[path], files[path])
            for path, draft in drafts.items():
                with _naming(path):
                    draft.replace(targets[path])
        finally:
            for draft in drafts.values():
                with suppress(OSError):
                    draft.unlink()
    for path in streams:
        with _naming(path), suppress(BrokenPipeError), local_path(path).open("wb") as stream:
            _write(stream, files[path])


def write_text(path: PathLike, text: str) -> None:
    """`write_files` for one report."""
    write_files({path: text})


class _Terminated(BaseException):
    """Unwinds the stack after a signal that would have ended the process on the spot."""


@contextmanager
def cleaning_up_before_termination() -> Iterator[None]:
    """Let the `finally` blocks inside run before SIGTERM or SIGHUP ends the process. A program's own handler stays."""

    def unwind(number: int, _frame: object) -> None:
        raise _Terminated(number)

    handled = []
    if threading.current_thread() is threading.main_thread():
        handled = [number for number in _TERMINATING_SIGNALS if signal.getsignal(number) == signal.SIG_DFL]
    received = None
    try:
        for number in handled:
            signal.signal(number, unwind)
        yield
    except _Terminated as termination:
        received = termination.args[0]
        raise
    finally:
        for number in handled:
            signal.signal(number, signal.SIG_DFL)
        if received is not None and received in handled:
            signal.raise_signal(received)


def _is_stream(target: Path) -> bool:
    """A pipe or a device is written to, not replaced."""
    return target.exists() and not target.is_file() and not target.is_dir()


def _reason_to_keep(target: Path, inputs: Iterable[Path], replace: Replace) -> str | None:
    if not target.exists():
        return None
    if target.is_dir():
        return "it is a folder; name a file"
    if _is_input(target, inputs):
        return "it is an input of this command; choose another name"
    if not os.access(target, os.W_OK):
        return "it is read-only"
    if replace is Replace.NOTHING:
        return "it exists; pass --force (force=True) to replace it"
    if replace is Replace.REPORTS and sniffing.may_hold_model(target):
        return "it holds a model, weights or other data, which a report never replaces; choose another name"
    return None


def _is_input(target: Path, inputs: Iterable[Path]) -> bool:
    """Where an input is a folder, all that it holds counts, but for our own reports."""
    for source in inputs:
        if source.is_dir():
            members = (member for member in source.rglob("*") if member.is_file())
            if not sniffing.is_report(target) and any(map(target.samefile, members)):
                return True
        elif source.exists() and target.samefile(source):
            return True
    return False


def _write_draft(draft: Path, target: Path, content: Content) -> None:
    target.parent.mkdir(parents=True, exist_ok=True)
    earlier = target.stat() if target.exists() else None
    draft.touch(stat.S_IRUSR | stat.S_IWUSR if earlier else 0o666, exist_ok=False)
    with draft.open("wb") as file:
        _write(file, content)
    if earlier:
        if hasattr(os, "chown"):
            with suppress(OSError):  # only some users may give a file away
                os.chown(draft, earlier.st_uid, earlier.st_gid)
        shutil.copymode(target, draft)


def _write(file: BinaryIO, content: Content) -> None:
    if isinstance(content, str):
        file.write(content.encode("utf-8", "backslashreplace"))
    elif callable(content):
        content(file)
    else:
        file.write(content)


@contextmanager
def _naming(path: PathLike) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise GraphconvError(f"cannot write {path}: {error.strerror or error}") from error
