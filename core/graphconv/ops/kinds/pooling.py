"""Pooling over the axes after batch and channels. It costs one flop per element of each window."""

from functools import reduce
from typing import Any

import numpy as np

from graphconv.ir import Array, Shape, TensorType, Value, product
from graphconv.ops.kind import Cost, Kind, define, number, per_input, require_equal
from graphconv.ops.windows import WINDOW_DEFAULTS, Ints, Pads, padded, per_axis, positions, settle_window, span, windows


def _settle_pool(x: Value, kernel: Any, ceil_mode: bool, strides: Any, pads: Any, dilations: Any) -> dict[str, Any]:
    """`ceil_mode` becomes `overhang`: how far the last window reaches past the padding, on each axis."""
    kernel = per_axis(kernel, x.rank - 2)
    window = settle_window(x, kernel, strides, pads, dilations)
    overhang = [0] * len(kernel)
    for axis, k in enumerate(kernel if ceil_mode else ()):
        size, stride, (low, high) = number(x.dims[axis + 2]), window["strides"][axis], window["pads"][axis]
        room = size + low + high - span(k, window["dilations"][axis])
        if room + -room % stride < size + low:  # a window may not start in the padding
            overhang[axis] = -room % stride
    return {"kernel": kernel, **window, "overhang": tuple(overhang)}


def _settle_average(x: Value, count_pad: bool, **window: Any) -> dict[str, Any]:
    settled = _settle_pool(x, **window)
    return {**settled, "count_pad": bool(count_pad) and any(map(any, settled["pads"]))}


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
    lowest = np.iinfo(x.dtype).min if x.dtype.kind in "iu" else -np.inf
    return reduce(np.maximum, windows(padded(x, _extended(pads, overhang), lowest), **window))


def _sum_pool(x: Array, pads: Pads, overhang: Ints, **window: Any) -> Array:
    x = x.astype(np.result_type(x, np.float32), copy=False)
    return reduce(np.add, windows(padded(x, _extended(pads, overhang)), **window))


def _avg_pool(x: Array, pads: Pads, overhang: Ints, count_pad: bool, **window: Any) -> Any:
    """`count_pad` says whether the padding counts towards the divisor. The overhang never does."""
    counted = padded(np.ones((1, 1, *x.shape[2:]), np.float32), pads, count_pad)
    return _sum_pool(x, pads, overhang, **window) / _sum_pool(counted, [(0, 0)] * len(pads), overhang, **window)


def _adaptive_type(x: Value, mode: str, sizes: Shape) -> TensorType:
    require_equal(x.rank, len(sizes) + 2, "the input's rank does not fit the output size")
    return TensorType(x.dims[:2] + sizes, x.dtype)


def _adaptive_pool(x: Array, mode: str, sizes: Ints) -> Array:
    """PyTorch's bins, which may overlap. `mode` is mean or max."""
    for axis, count in enumerate(sizes, 2):
        length = x.shape[axis]
        bins = (range(i * length // count, -(-(i + 1) * length // count)) for i in range(count))
        x = np.stack([getattr(x.take(members, axis), mode)(axis) for members in bins], axis)
    return x


_POOL_DEFAULTS = {**WINDOW_DEFAULTS, "ceil_mode": False}
define(
    Kind("max_pool", _pool_type, _pool_cost, _max_pool, _POOL_DEFAULTS, _settle_pool, folds=False),
    Kind("sum_pool", _pool_type, _pool_cost, _sum_pool, _POOL_DEFAULTS, _settle_pool, folds=False),
    Kind(
        "avg_pool",
        _pool_type,
        _pool_cost,
        _avg_pool,
        {**_POOL_DEFAULTS, "count_pad": False},
        _settle_average,
        folds=False,
    ),
    Kind("adaptive_pool", _adaptive_type, per_input(1), _adaptive_pool),
)
