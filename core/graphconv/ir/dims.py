"""Dimensions: whole numbers, named symbols, or unknown.

A symbol takes part in arithmetic, so shape and cost rules are written once, as plain formulas.
Products are kept (`12*seq`), which is what resolving a reshape takes; any other result is UNKNOWN.
"""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from typing import TypeAlias

# No real size is a larger product, but a file that squares a shape again and again could ask for one.
_MOST_NAMES, _LARGEST_FACTOR = 32, 2**96


@dataclass(frozen=True, slots=True)
class Symbol:
    """A dimension that has no number: `factor` times the product of `names`. With no names, nothing is known."""

    names: tuple[str, ...] = ()
    factor: int = 1

    def __str__(self) -> str:
        factor = () if self.factor == 1 else (str(self.factor),)
        return "*".join(factor + self.names) or "?"

    __repr__ = __str__

    def __mul__(self, other: Dim) -> Dim:
        if other == 0:
            return 0
        if UNKNOWN in (self, other):
            return UNKNOWN
        names, factor = _parts(other)
        if len(self.names + names) > _MOST_NAMES or abs(self.factor * factor) >= _LARGEST_FACTOR:
            return UNKNOWN
        return Symbol(tuple(sorted(self.names + names)), self.factor * factor)

    __rmul__ = __mul__

    def __floordiv__(self, other: Dim) -> Dim:
        names, factor = _parts(other)
        if UNKNOWN in (self, other) or not factor or self.factor % factor or Counter(names) - Counter(self.names):
            return UNKNOWN
        left = tuple(sorted((Counter(self.names) - Counter(names)).elements()))
        return Symbol(left, self.factor // factor) if left else self.factor // factor

    def __add__(self, other: Dim) -> Dim:
        if other == 0:
            return self
        if isinstance(other, Symbol) and self.names and self.names == other.names:
            return Symbol(self.names) * (self.factor + other.factor)
        return UNKNOWN

    __radd__ = __add__

    def __neg__(self) -> Dim:
        return self * -1

    def __sub__(self, other: Dim) -> Dim:
        return self + -other

    def __rsub__(self, other: Dim) -> Dim:
        return -self + other

    def __rfloordiv__(self, other: Dim) -> Dim:
        return UNKNOWN


UNKNOWN = Symbol()

Dim: TypeAlias = int | Symbol
Shape: TypeAlias = tuple[Dim, ...]


def _parts(dim: Dim) -> tuple[tuple[str, ...], int]:
    return (dim.names, dim.factor) if isinstance(dim, Symbol) else ((), int(dim))


def symbol(name: str) -> Symbol:
    """The dimension that a file calls `name`."""
    return Symbol((name,)) if name else UNKNOWN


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
    return b if a == UNKNOWN or (isinstance(a, Symbol) and not isinstance(b, Symbol)) else a


def shape_text(shape: Shape | None) -> str:
    """`1x3x224x224`, in plain ASCII but for the names of symbols."""
    return "?" if shape is None else "x".join(map(str, shape)) or "scalar"
