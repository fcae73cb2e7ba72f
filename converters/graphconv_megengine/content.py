"""A file's bytes, and the tensors that lie in them. Only the pages that are looked at get read."""

import mmap
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import numpy as np

from graphconv.errors import GraphconvError
from graphconv.ir import Array, TensorType


class Quantization(NamedTuple):
    """A stored integer q stands for (q - zero_point) * scale."""

    scale: float
    zero_point: int = 0


class DType(NamedTuple):
    name: str
    quantization: Quantization | None = None


class Tensor(NamedTuple):
    name: str
    shape: tuple[int, ...]
    dtype: DType
    data: Callable[[], Array] | None

    @property
    def type(self) -> TensorType:
        return TensorType(self.shape, self.dtype.name)


def mapped(path: Path) -> memoryview:
    with path.open("rb") as file:
        return memoryview(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ))


def damaged(what: str) -> GraphconvError:
    return GraphconvError(f"the file is cut short or damaged ({what}); save or download it again")


def elements(raw: memoryview, dtype: str) -> Array:
    """A flat copy of what `raw` holds. Touching a mapped file that has shrunk would kill the process."""
    if isinstance(raw.obj, mmap.mmap) and raw.obj.size() != len(raw.obj):
        raise GraphconvError("the file has changed since it was read; load it again")
    return np.frombuffer(raw, dtype).copy()
