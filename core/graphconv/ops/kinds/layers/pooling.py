"""Pooling over the axes after batch and channels. It costs one flop per element of each window."""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import reduce
from typing import Any

import numpy as np

from graphconv.ir import Array, Dim, Shape, Symbol, TensorType, Value, product
from graphconv.ir.dtypes import limits_of
from graphconv.ops.kind import Cost, Kind, Trait, define, per_input
from graphconv.ops.schema import (
    FLAG,
    INTEGERS,
    SHAPE,
    Attribute,
    one_of,
)
from graphconv.ops.shapes import number, require_equal
from graphconv.ops.windows import (
    WINDOW_ATTRIBUTES,
    Ints,
    Pads,
    normalise_window,
    padded,
    per_axis,
    positions,
    span,
    windows,
)


def _normalise_pool(
    x: Value, kernel: Any, ceil_mode: bool, overhang: Any, count_pad: bool | None = None, **window: Any
) -> dict[str, Any]:
    kernel = per_axis(kernel, x.rank - 2)
    attrs = {"kernel": kernel, **normalise_window(x, kernel, **window), "overhang": per_axis(overhang, len(kernel))}
    if ceil_mode:
        axes = (x.dims[2:], kernel, attrs["strides"], attrs["pads"], attrs["dilations"])
        attrs["overhang"] = tuple(map(_overhang, *axes))
    if count_pad is not None:
        attrs["count_pad"] = bool(count_pad) and any(low or high for low, high in attrs["pads"])
    return attrs


def _overhang(size: Dim, kernel: int, stride: int, pads: tuple[int, int], dilation: int) -> int:
    """What rounds the number of windows up. A window may not start in the padding, though."""
    low, high = pads
    reach = span(kernel, dilation)
    if isinstance(size, Symbol) and high + stride <= reach:  # then none can, whatever the size
        return stride - 1
    room = number(size) + low + high - reach
    missing = -room % stride
    return missing if room + missing < number(size) + low else 0


def _extended(pads: Pads, overhang: Ints) -> Pads:
    return [(low, high + extra) for (low, high), extra in zip(pads, overhang, strict=True)]


def _pool_type(
    x: Value, kernel: Ints, strides: Ints, pads: Pads, dilations: Ints, overhang: Ints, **_: Any
) -> TensorType:
    return TensorType(
        x.dims[:2] + positions(x.dims[2:], kernel, strides, _extended(pads, overhang), dilations), x.dtype
    )


def _pool_cost(out: Value, _x: Value, kernel: Ints, **_: Any) -> Cost:
    return Cost(0, out.size * product(kernel))


def _max_pool(x: Array, pads: Pads, overhang: Ints, **window: Any) -> Array:
    lowest, _ = limits_of(x.dtype)
    return reduce(np.maximum, windows(padded(x, _extended(pads, overhang), lowest), **window))


def _max_pool_indices(x: Array, pads: Pads, overhang: Ints, **window: Any) -> Array:
    largest, pads = _max_pool(x, pads, overhang, **window), _extended(pads, overhang)
    places = padded(np.arange(math.prod(x.shape[2:])).reshape(1, 1, *x.shape[2:]), pads, -1)
    found = np.full(largest.shape, -1)
    for element, place in zip(windows(padded(x, pads), **window), windows(places, **window), strict=True):
        found = np.where((found < 0) & ((element == largest) | np.isnan(element)), place, found)
    return found


def _sum_pool(x: Array, pads: Pads, overhang: Ints, **window: Any) -> Array:
    x = x.astype(np.result_type(x, np.float32), copy=False)
    return reduce(np.add, windows(padded(x, _extended(pads, overhang)), **window))


def _avg_pool(x: Array, pads: Pads, overhang: Ints, count_pad: bool, **window: Any) -> Any:
    counted = padded(np.ones((1, 1, *x.shape[2:]), np.float32), pads, count_pad)
    return _sum_pool(x, pads, overhang, **window) / _sum_pool(counted, [(0, 0)] * len(pads), overhang, **window)


def _adaptive_type(x: Value, mode: str, sizes: Shape) -> TensorType:
    require_equal(x.rank, len(sizes) + 2, "the input's rank does not fit the output size")
    return TensorType(x.dims[:2] + sizes, x.dtype)


def _adaptive_pool(x: Array, mode: str, sizes: Ints) -> Array:
    for axis, count in enumerate(sizes, 2):
        length = x.shape[axis]
        bins = (range(i * length // count, ((i + 1) * length + count - 1) // count) for i in range(count))
        x = np.stack([getattr(x.take(members, axis), mode)(axis) for members in bins], axis)
    return x


def _pool(name: str, summary: str, run: Callable[..., Any], **own_attributes: Attribute) -> Kind:
    return Kind(
        name,
        summary,
        inputs=["x"],
        attributes={"kernel": INTEGERS, **WINDOW_ATTRIBUTES, "overhang": INTEGERS.defaulting_to(0), **own_attributes},
        shorthands={"ceil_mode": False},
        normalise=_normalise_pool,
        shape=_pool_type,
        cost=_pool_cost,
        run=run,
        traits=Trait.WINDOW,
    )


define(
    _pool(
        "max_pool",
        "The largest element of each window. `overhang` is how far the last window may reach past the padding, "
        "and `ceil_mode=True` works it out.",
        _max_pool,
    ),
    replace(
        _pool(
            "max_pool_indices",
            "Where each result of `max_pool` lies in its channel, which is taken as flat. Of several, it is the first.",
            _max_pool_indices,
        ),
        shape=lambda x, **window: _pool_type(x, **window)._replace(dtype="int64"),
        cost=None,
    ),
    _pool("sum_pool", "The sum of each window.", _sum_pool),
    _pool(
        "avg_pool",
        "The mean of each window. With `count_pad` the padding counts towards the divisor. The overhang never does.",
        _avg_pool,
        count_pad=FLAG.defaulting_to(False),
    ),
    Kind(
        "adaptive_pool",
        "Pooling to given sizes, in PyTorch's bins, which may overlap.",
        inputs=["x"],
        attributes={"mode": one_of("mean", "max"), "sizes": SHAPE},
        shape=_adaptive_type,
        cost=per_input(1),
        run=_adaptive_pool,
    ),
)
