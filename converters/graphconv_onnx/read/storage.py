"""Fetches bytes from a model's file and from its side files, when they are asked for."""

import os
from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path, PureWindowsPath
from typing import TypeAlias

from graphconv.convert import MAX_TENSOR_BYTES, GraphconvError, check_limit

Fetch: TypeAlias = Callable[[], bytes]


def _stamp(path: Path) -> tuple[int, int]:
    status = path.stat()
    return status.st_size, status.st_mtime_ns


class File:
    """It is not kept open, so a graph does not stop its author from writing the file again."""

    def __init__(self, path: Path) -> None:
        self._path = path.resolve()
        self._stamp = _stamp(self._path)

    def read(self, start: int, end: int) -> bytes:
        check_limit(end - start, MAX_TENSOR_BYTES, "the byte size of a stored tensor")
        try:
            if _stamp(self._path) != self._stamp:
                raise GraphconvError(f"{self._path.name} has changed since it was loaded; load it again")
            if end > self._stamp[0]:
                raise GraphconvError(f"{self._path.name} is cut short; save or download it again")
            with self._path.open("rb") as file:
                file.seek(start)
                return file.read(end - start)
        except OSError as error:
            raise GraphconvError(f"cannot read {self._path}: {error.strerror or error}") from error


class SideFiles:
    """The external data of one model. A model in memory (no path) has no folder to look in."""

    def __init__(self, model: Path | None) -> None:
        self._model = model
        self._files: dict[str, File | None] = {}
        self.paths: list[Path] = []

    def locate(self, entries: Mapping[str, str], nbytes: int) -> Fetch | None:
        """How to fetch the `nbytes` that a tensor's external data entries point at; None if their file is absent."""
        location, offset = entries.get("location", ""), entries.get("offset") or "0"
        if not (offset.isascii() and offset.isdigit() and len(offset) < 20):
            raise GraphconvError(f"the external data in {location} has the offset {offset!r}; export the model again")
        if location not in self._files:
            self._files[location] = self._open(location)
        file = self._files[location]
        return partial(file.read, int(offset), int(offset) + nbytes) if file else None

    def _open(self, location: str) -> File | None:
        if self._model is None or "\0" in location:
            return None
        target = Path(os.path.realpath(self._model.parent / location))
        as_written = PureWindowsPath(location)  # it knows both separators, and drives
        # A download cache keeps the real files side by side, and links to them from a folder per revision.
        inside = target.is_relative_to(self._model.parent.resolve()) or target.parent == self._model.resolve().parent
        if as_written.anchor or ".." in as_written.parts or not inside:
            raise GraphconvError(
                f"the external data {location!r} lies outside the model's folder; keep the weights beside the model"
            )
        if not target.is_file():
            return None
        self.paths.append(target)
        return File(target)
