"""What convolution and pooling share: a window that slides over the axes after batch and channels."""

from collections.abc import Iterator, Sequence
from itertools import product as cartesian
from typing import Any, TypeAlias

import numpy as np

from graphconv.errors import ShapeError
from graphconv.ir import Array, Dim, Shape, Value
from graphconv.ir.limits import check_tensor
from graphconv.ops.kind import number, require_equal

Ints: TypeAlias = Sequence[int]
Pads: TypeAlias = Sequence[tuple[int, int]]

WINDOW_DEFAULTS = {"strides": 1, "pads": 0, "dilations": 1}


def per_axis(value: Any, rank: int) -> tuple[Any, ...]:
    """One entry per spatial axis, from one for all."""
    entries = (value,) if isinstance(value, int) else tuple(value)
    entries *= rank if len(entries) == 1 else 1
    require_equal(len(entries), rank, "a window attribute does not fit the input's spatial axes")
    return entries


def span(kernel: int, dilation: int) -> int:
    return (kernel - 1) * dilation + 1


def settle_window(x: Value, kernel: Ints, strides: Any, pads: Any, dilations: Any) -> dict[str, Any]:
    """Pads become a (low, high) pair per axis, from pairs, numbers, `same_upper` or `same_lower`."""
    require_equal(x.rank, len(kernel) + 2, "the input's rank does not fit the window")
    strides, dilations = per_axis(strides, len(kernel)), per_axis(dilations, len(kernel))
    if min((*kernel, *strides, *dilations), default=1) < 1:
        raise ShapeError("a window's size, stride and dilation must be positive")
    if isinstance(pads, str):
        totals = [
            max(span(k, d) - (1 if s == 1 else number(size) % s or s), 0)
            for size, k, s, d in zip(x.dims[2:], kernel, strides, dilations, strict=True)
        ]
        pads = [(total // 2, total - total // 2)[:: 1 if pads == "same_upper" else -1] for total in totals]
    pairs = tuple((pad, pad) if isinstance(pad, int) else tuple(pad) for pad in per_axis(pads, len(kernel)))
    return {"strides": strides, "pads": pairs, "dilations": dilations}


def positions(sizes: Sequence[Dim], kernel: Ints, strides: Ints, pads: Pads, dilations: Ints) -> Shape:
    """How many places the window has along each axis."""
    result = tuple(
        (size + (low + high - span(k, d) + s)) // s
        for size, k, s, (low, high), d in zip(sizes, kernel, strides, pads, dilations, strict=True)
    )
    if any(isinstance(count, int) and count < 1 for count in result):
        raise ShapeError(f"a window of {list(kernel)} does not fit into an input of {list(sizes)}")
    return result


def padded(x: Array, pads: Pads, value: Any = 0) -> Array:
    if not np.any(pads):
        return x
    sizes = (size + sum(pair) for size, pair in zip(x.shape[2:], pads, strict=True))
    check_tensor(Value((*x.shape[:2], *sizes), x.dtype.name))
    return np.pad(x, [(0, 0), (0, 0), *pads], constant_values=value)


def taps(counts: Ints, kernel: Ints, strides: Ints, dilations: Ints) -> Iterator[tuple[Any, ...]]:
    """For each element of the window, in C order, the index of all that it meets in the padded tensor."""
    per_tap = (
        [slice(tap * d, tap * d + (count - 1) * s + 1, s) for tap in range(k)]
        for count, k, s, d in zip(counts, kernel, strides, dilations, strict=True)
    )
    return ((..., *index) for index in cartesian(*per_tap))


def windows(x: Array, kernel: Ints, strides: Ints, dilations: Ints) -> list[Array]:
    """One view of the padded `x` per element of the window, each shaped like the output."""
    counts = [number(n) for n in positions(x.shape[2:], kernel, strides, [(0, 0)] * len(kernel), dilations)]
    return [x[index] for index in taps(counts, kernel, strides, dilations)]
