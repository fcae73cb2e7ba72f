"""Shapes, whose dimensions are whole numbers or symbols."""

import math
from collections.abc import Iterable
from typing import TypeAlias

from graphconv.ir.symbols import UNKNOWN, Dim, Symbol, is_unknown, unknown

Shape: TypeAlias = tuple[Dim, ...]


def product(dims: Iterable[Dim]) -> Dim:
    return math.prod(dims)


def known(dim: Dim) -> int | None:
    """The number, if there is one."""
    return None if isinstance(dim, Symbol) else dim


def is_static(shape: Shape | None) -> bool:
    """Whether every dimension is a number."""
    return shape is not None and Symbol not in map(type, shape)


def conflict(a: Dim, b: Dim) -> bool:
    """Whether two dimensions are known to differ."""
    return a != b and not isinstance(a, Symbol) and not isinstance(b, Symbol)


def most_specific(a: Dim, b: Dim) -> Dim:
    """Of two descriptions of one dimension, the one that says more; the first on a tie."""
    return b if isinstance(a, Symbol) and _vagueness(b) < _vagueness(a) else a


def _vagueness(dim: Dim) -> int:
    if not isinstance(dim, Symbol):
        return 0
    if not is_unknown(dim):
        return 1
    return 3 if dim is UNKNOWN else 2


def common_shape(a: Shape | None, b: Shape | None) -> Shape | None:
    """What holds of a tensor that has one of two shapes."""
    if a is None or b is None or len(a) != len(b):
        return None
    return tuple(x if x == y else UNKNOWN for x, y in zip(a, b, strict=True))


def with_distinct_unknowns(shape: Shape | None) -> Shape | None:
    """`shape` with a new unknown size in the place of each UNKNOWN, so that no two of them pass for equal."""
    if shape is None or Symbol not in map(type, shape):
        return shape
    return tuple(unknown() if dim is UNKNOWN else dim for dim in shape)


def shape_text(shape: Shape | None) -> str:
    """`1x3x224x224`, in plain ASCII but for the names of symbols."""
    return "?" if shape is None else "x".join(map(_dim_text, shape)) or "scalar"


def _dim_text(dim: Dim) -> str:
    text = str(dim)
    is_sum = isinstance(dim, Symbol) and text not in dim.names and any(sign in text for sign in "+-/")
    return f"({text})" if is_sum else text
