"""A file's bytes, mapped into memory, so that only the pages that a reader looks at are read from the disk."""

import io
import mmap
import os
from pathlib import Path
from typing import Any

import numpy as np

from graphconv.errors import GraphconvError
from graphconv.ir import Array


def mapped(path: Path) -> memoryview:
    """The content of a file. A slice of it copies nothing, and keeps the mapping alive."""
    with path.open("rb") as file:
        if os.fstat(file.fileno()).st_size == 0:
            raise GraphconvError("the file is empty")
        return memoryview(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ))


def damaged(evidence: str) -> GraphconvError:
    """The error for a file that breaks the rules of its format. It is not for one that we merely cannot read."""
    return GraphconvError(f"the file is cut short or damaged ({evidence}); save or download it again")


def check_unchanged(content: memoryview) -> None:
    """Call this before a late read: touching the mapping of a file that has shrunk would kill the process."""
    if isinstance(content.obj, mmap.mmap) and content.obj.size() != len(content.obj):
        raise GraphconvError("the file has changed since it was read; load it again")


def release(content: memoryview) -> None:
    """Hand back the pages that were read, which would else add up to a copy of the file. They can be read again."""
    if isinstance(content.obj, mmap.mmap) and hasattr(mmap, "MADV_DONTNEED"):
        content.obj.madvise(mmap.MADV_DONTNEED)


def elements(raw: memoryview, dtype: str) -> Array:
    """A flat copy of the numbers in `raw`. `dtype` is anything that NumPy takes, such as "<f4"."""
    check_unchanged(raw)
    if len(raw) % np.dtype(dtype).itemsize:
        raise damaged(f"{len(raw):,} bytes are no whole number of {np.dtype(dtype).name} values")
    return np.frombuffer(raw, dtype).copy()


class Stream(io.RawIOBase):
    """A read-only file over mapped bytes, for libraries that want a file. Unlike `BytesIO` it makes no copy."""

    def __init__(self, content: memoryview) -> None:
        self._content = content
        self._position = 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        origin = {os.SEEK_SET: 0, os.SEEK_CUR: self._position, os.SEEK_END: len(self._content)}[whence]
        if origin + offset < 0:
            raise OSError("a position lies before the start of the file")
        self._position = origin + offset
        return self._position

    def read(self, size: int = -1) -> bytes:
        return bytes(self._take(size if size >= 0 else len(self._content)))

    def readinto(self, target: Any) -> int:
        buffer = memoryview(target).cast("B")
        part = self._take(len(buffer))
        buffer[: len(part)] = part
        return len(part)

    def _take(self, size: int) -> memoryview:
        check_unchanged(self._content)
        part = self._content[self._position : self._position + size]
        self._position += len(part)
        return part
