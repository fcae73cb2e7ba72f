"""Rearrangements of a tensor's elements, as algebra on shapes.

Any run of reshapes and transposes whose factors line up is one reshape and one transpose. In that normal form two
spellings of a rearrangement are equal, and composing them costs nothing however large the tensor.
"""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from functools import lru_cache
from typing import NamedTuple, TypeAlias

from graphconv.ir import Array

Sizes: TypeAlias = tuple[int, ...]


class Digit(NamedTuple):
    """One factor of an axis: `size` positions, `stride` apart along it."""

    axis: int
    stride: int
    size: int


class Layout(NamedTuple):
    """The order of the elements in `x.reshape(shape).transpose(perm)`. The default leaves them as they are."""

    shape: Sizes = ()
    perm: Sizes = ()

    @property
    def moves(self) -> bool:
        return bool(self.perm)

    @property
    def inverse(self) -> Layout:
        return Layout(tuple(self.shape[axis] for axis in self.perm), inverse(self.perm))

    def apply(self, array: Array, shape: Sequence[int]) -> Array:
        return (array.reshape(self.shape).transpose(self.perm) if self.moves else array).reshape(shape)


KEPT = Layout()


def inverse(perm: Sequence[int]) -> tuple[int, ...]:
    """The order of axes that undoes `perm`."""
    return tuple(sorted(range(len(perm)), key=perm.__getitem__))


def strides_of(shape: Sequence[int]) -> list[int]:
    return [math.prod(shape[axis + 1 :]) for axis in range(len(shape))]


def merged(digits: Iterable[Digit]) -> list[Digit]:
    """The same digits, with neighbours that continue each other joined."""
    result: list[Digit] = []
    for digit in digits:
        if result and result[-1][:2] == (digit.axis, digit.stride * digit.size):
            result[-1] = digit._replace(size=result[-1].size * digit.size)
        elif digit.size != 1:
            result.append(digit)
    return result


def from_digits(digits: Iterable[Digit], shape: Sequence[int]) -> Layout:
    """The layout that walks a tensor of `shape` by `digits`, the slowest first."""
    strides = strides_of(shape)
    flat = merged(Digit(0, digit.stride * strides[digit.axis], digit.size) for digit in digits)
    if len(flat) < 2:
        return KEPT
    stored = sorted(flat, reverse=True)
    return Layout(tuple(digit.size for digit in stored), tuple(map(stored.index, flat)))


@lru_cache(maxsize=4096)
def transposition(shape: Sizes, perm: Sizes) -> Layout:
    return KEPT if 0 in shape else from_digits((Digit(axis, 1, shape[axis]) for axis in perm), shape)


@lru_cache(maxsize=4096)
def factorise(layout: Layout, source: Sizes, target: Sizes) -> tuple[tuple[Digit, ...], ...] | None:
    """For each axis of the target, the digits of the source that make it up. None where factors do not line up."""
    if math.prod(source) != math.prod(target) or 0 in source:
        return None
    shape, perm = layout if layout.moves else ((math.prod(source),), (0,))
    stored = _deal([Digit(axis, 1, size) for axis, size in enumerate(source)], shape)
    return None if stored is None else _deal([digit for axis in perm for digit in stored[axis]], target)


def _deal(digits: Sequence[Digit], sizes: Sizes) -> tuple[tuple[Digit, ...], ...] | None:
    """Hand the digits out in order, cutting where need be, so that each group multiplies to its size."""
    left = [digit for digit in reversed(digits) if digit.size > 1]
    groups = []
    for size in sizes:
        group = []
        while size > 1:
            digit = left.pop()
            taken = min(size, digit.size)
            if max(size, digit.size) % taken:
                return None
            rest = digit.size // taken
            group.append(Digit(digit.axis, digit.stride * rest, taken))
            if rest > 1:
                left.append(digit._replace(size=rest))
            size //= taken
        groups.append(tuple(group))
    return tuple(groups)


def chain(*layouts: Layout | None) -> Layout | None:
    """One layout after the other. None where that is no single layout."""
    result = KEPT
    for layout in layouts:
        if layout is None:
            return None
        if not result.moves:
            result = layout
        elif layout.moves:
            groups = factorise(result, result.shape, layout.shape)
            if groups is None:
                return None
            result = from_digits((digit for axis in layout.perm for digit in groups[axis]), result.shape)
    return result


def whole_axes(layout: Layout, source: Sizes, target: Sizes, axes: Iterable[int]) -> list[int] | None:
    """The axes of the source that make up `axes` of the target, if they do so whole."""
    groups = factorise(layout, source, target)
    if groups is None:
        return None
    digits = merged(digit for axis in axes for digit in groups[axis])
    return [digit.axis for digit in digits] if all(digit.size == source[digit.axis] for digit in digits) else None


def channel_moves(rank: int) -> list[Sizes]:
    """The orders of axes that put channels last, and that put them first."""
    return [(0, *range(2, rank), 1), (0, rank - 1, *range(1, rank - 1))] if rank > 2 else []


def squeezed(shape: Sizes) -> Sizes:
    return tuple(size for size in shape if size != 1)
