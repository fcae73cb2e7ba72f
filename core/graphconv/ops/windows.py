"""What convolution and pooling share: a window that slides over the axes after batch and channels."""

from collections.abc import Iterator, Sequence
from itertools import product as cartesian
from typing import Any, TypeAlias

import numpy as np

from graphconv.errors import ShapeError
from graphconv.ir import Array, Dim, Shape, Value, maximum
from graphconv.ir.limits import check_tensor
from graphconv.ops.schema import INTEGERS, PADS, StepError
from graphconv.ops.shapes import number, require_equal

Ints: TypeAlias = Sequence[int]
Pads: TypeAlias = Sequence[tuple[int, int]]

WINDOW_ATTRIBUTES = {
    "strides": INTEGERS.defaulting_to(1),
    "pads": PADS.defaulting_to(0),
    "dilations": INTEGERS.defaulting_to(1),
}


def per_axis(value: Any, rank: int) -> tuple[Any, ...]:
    """One entry per spatial axis, from one entry for all of them or from one for each."""
    entries = (value,) if isinstance(value, int) else tuple(value)
    if len(entries) == 1:
        return entries * rank
    require_equal(len(entries), rank, "a window attribute does not fit the input's spatial axes")
    return entries


def span(kernel: int, dilation: int) -> int:
    """How far a dilated window reaches."""
    return (kernel - 1) * dilation + 1


def normalise_window(x: Value, kernel: Ints, strides: Any, pads: Any, dilations: Any) -> dict[str, Any]:
    """Pads become a (low, high) pair per axis, from pairs, numbers, `same_upper` or `same_lower`."""
    require_equal(x.rank, len(kernel) + 2, "the input's rank does not fit the window")
    strides, dilations = per_axis(strides, len(kernel)), per_axis(dilations, len(kernel))
    if min((*kernel, *strides, *dilations), default=1) < 1:
        raise ShapeError("a window's size, stride and dilation must be positive")
    if isinstance(pads, str):
        axes = zip(x.dims[2:], kernel, strides, dilations, strict=True)
        pads = [_same_pads(pads, size, span(k, dilation), stride) for size, k, stride, dilation in axes]
    pairs = tuple(pad if isinstance(pad, tuple) else (pad, pad) for pad in per_axis(pads, len(kernel)))
    return {"strides": strides, "pads": pairs, "dilations": dilations}


def _same_pads(mode: str, size: Dim, reach: int, stride: int) -> tuple[Dim, Dim]:
    """The padding that gives `size / stride` outputs, rounded up. `mode` says which end gets an odd element."""
    if mode not in ("same_upper", "same_lower"):
        raise StepError(f"pads are numbers, 'same_upper' or 'same_lower', not {mode!r}")
    total = reach - 1 - (size - 1) % stride
    if reach < stride:
        total = maximum(total, 0)
    half = total // 2
    return (half, total - half) if mode == "same_upper" else (total - half, half)


def positions(sizes: Sequence[Dim], kernel: Ints, strides: Ints, pads: Pads, dilations: Ints) -> Shape:
    """How many places the window has along each axis."""
    result = tuple(
        (size + low + high - span(k, dilation)) // stride + 1
        for size, k, stride, (low, high), dilation in zip(sizes, kernel, strides, pads, dilations, strict=True)
    )
    if any(isinstance(count, int) and count < 1 for count in result):
        raise ShapeError(f"a window of {list(kernel)} does not fit into an input of {list(sizes)}")
    return result


def padded(x: Array, pads: Pads, value: Any = 0) -> Array:
    """`x` with its spatial axes padded."""
    if not any(low or high for low, high in pads):
        return x
    sizes = [low + size + high for size, (low, high) in zip(x.shape[2:], pads, strict=True)]
    check_tensor(Value((*x.shape[:2], *sizes), x.dtype.name))
    return np.pad(x, [(0, 0), (0, 0), *pads], constant_values=value)


def taps(counts: Ints, kernel: Ints, strides: Ints, dilations: Ints) -> Iterator[tuple[Any, ...]]:
    """For each element of the window, in C order, the index of all that it meets in the padded tensor."""
    slices_per_axis = [
        [slice(tap * dilation, tap * dilation + (count - 1) * stride + 1, stride) for tap in range(k)]
        for count, k, stride, dilation in zip(counts, kernel, strides, dilations, strict=True)
    ]
    return ((..., *index) for index in cartesian(*slices_per_axis))


def windows(x: Array, kernel: Ints, strides: Ints, dilations: Ints) -> list[Array]:
    """One view of the padded `x` per element of the window, each shaped like the output."""
    counts = [number(n) for n in positions(x.shape[2:], kernel, strides, [(0, 0)] * len(kernel), dilations)]
    return [x[index] for index in taps(counts, kernel, strides, dilations)]
