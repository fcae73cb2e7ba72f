"""The types of MegEngine's tensors, and a tensor as a file holds it."""

from collections.abc import Callable
from typing import NamedTuple

from graphconv.convert import Array, TensorType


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
