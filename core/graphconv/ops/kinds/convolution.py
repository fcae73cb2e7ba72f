"""Convolutions over any number of axes, channels first, as ONNX defines them."""

from typing import Any

import numpy as np

from graphconv.ir import Array, TensorType, Value, product
from graphconv.ir.dtypes import promote
from graphconv.ops.kind import Cost, Kind, bias_flops, define, number, require_equal
from graphconv.ops.windows import (
    WINDOW_DEFAULTS,
    Ints,
    Pads,
    padded,
    per_axis,
    positions,
    settle_window,
    span,
    taps,
    windows,
)


def _kernel(weight: Value) -> list[int]:
    return [number(dim) for dim in weight.dims[2:]]


def _with_bias(y: Array, bias: Array | None) -> Array:
    return y if bias is None else y + bias.reshape(-1, *[1] * (y.ndim - 2))


def _settle_conv(x: Value, weight: Value, bias: Value | None = None, *, groups: int, **window: Any) -> dict[str, Any]:
    return {**settle_window(x, _kernel(weight), **window), "groups": groups}


def _conv_type(x: Value, weight: Value, bias: Value | None = None, *, groups: int, **window: Any) -> TensorType:
    """The weight is [out, in / groups, *kernel], and the bias [out]."""
    require_equal(x.dims[1], weight.dims[1] * groups, "the input's channels do not fit the weight")
    sizes = positions(x.dims[2:], _kernel(weight), **window)
    return TensorType((x.dims[0], weight.dims[0], *sizes), promote(x.dtype, weight.dtype))


def _conv_cost(out: Value, x: Value, weight: Value, bias: Value | None = None, **_: Any) -> Cost:
    return Cost(out.size * product(weight.dims[1:]), bias_flops(out, bias))


def _columns(x: Array, kernel: Ints, strides: Ints, pads: Pads, dilations: Ints) -> Array:
    """[batch, channels, window elements, *output positions]"""
    views = windows(padded(x, pads), kernel, strides, dilations)
    return views[0][:, :, None] if len(views) == 1 else np.stack(views, 2)


def _conv(x: Array, weight: Array, bias: Array | None = None, *, groups: int, **window: Any) -> Array:
    filters = weight.reshape(groups, len(weight) // groups, -1)
    samples = []
    for sample in np.split(x, len(x)):  # one at a time, since the columns are many times the input
        columns = _columns(sample, weight.shape[2:], **window)
        y = filters @ columns.reshape(groups, filters.shape[2], -1)
        samples.append(y.reshape(len(weight), *columns.shape[3:]))
    return _with_bias(np.stack(samples), bias)


def _settle_transposed(x: Value, weight: Value, *_: Value | None, output_padding: Any, **rest: Any) -> dict[str, Any]:
    return {**_settle_conv(x, weight, **rest), "output_padding": per_axis(output_padding, weight.rank - 2)}


def _transposed_type(x: Value, weight: Value, bias: Value | None = None, *, groups: int, **window: Any) -> TensorType:
    """The weight is [in, out / groups, *kernel]. Pads are cut off the output, and `output_padding` extends it."""
    require_equal(x.dims[1], weight.dims[0], "the input's channels do not fit the weight")
    per_side = (window[key] for key in ("strides", "pads", "dilations", "output_padding"))
    sizes = (
        size * s + (span(k, d) - s - low - high + extra)
        for size, k, s, (low, high), d, extra in zip(x.dims[2:], _kernel(weight), *per_side, strict=True)
    )
    return TensorType((x.dims[0], weight.dims[1] * groups, *sizes), promote(x.dtype, weight.dtype))


def _transposed_cost(out: Value, x: Value, weight: Value, bias: Value | None = None, **_: Any) -> Cost:
    return Cost(x.size * product(weight.dims[1:]), bias_flops(out, bias))


def _overlap_add(columns: Array, kernel: Ints, strides: Ints, pads: Pads, dilations: Ints, extra: Ints) -> Array:
    """The reverse of `_columns`: what lands on one place adds up."""
    counts = columns.shape[3:]
    sizes = [
        (n - 1) * s + span(k, d) + e for n, s, k, d, e in zip(counts, strides, kernel, dilations, extra, strict=True)
    ]
    result = np.zeros((*columns.shape[:2], *sizes), columns.dtype)
    for tap, index in enumerate(taps(counts, kernel, strides, dilations)):
        result[index] += columns[:, :, tap]
    kept = [slice(low, size - high) for size, (low, high) in zip(sizes, pads, strict=True)]
    return result[(slice(None), slice(None), *kept)]


def _transposed(
    x: Array, weight: Array, bias: Array | None = None, *, groups: int, output_padding: Ints, **window: Any
) -> Array:
    filters = weight.reshape(groups, len(weight) // groups, -1).swapaxes(1, 2)
    columns = filters @ x.reshape(len(x), groups, filters.shape[2], -1)
    columns = columns.reshape(len(x), weight.shape[1] * groups, -1, *x.shape[2:])
    return _with_bias(_overlap_add(columns, weight.shape[2:], extra=output_padding, **window), bias)


def _unfold_type(x: Value, kernel: Ints, **window: Any) -> TensorType:
    return TensorType((*x.dims[:2], product(kernel), *positions(x.dims[2:], kernel, **window)), x.dtype)


_CONV_DEFAULTS = {**WINDOW_DEFAULTS, "groups": 1}
define(
    Kind("conv", _conv_type, _conv_cost, _conv, _CONV_DEFAULTS, _settle_conv, folds=False),
    Kind(
        "conv_transpose",
        _transposed_type,
        _transposed_cost,
        _transposed,
        {**_CONV_DEFAULTS, "output_padding": 0},
        _settle_transposed,
        folds=False,
    ),
    # Each window's elements, side by side: [batch, channels, window elements, *output positions].
    Kind(
        "unfold",
        _unfold_type,
        None,
        _columns,
        WINDOW_DEFAULTS,
        lambda x, kernel, **window: {"kernel": kernel, **settle_window(x, kernel, **window)},
        folds=False,
    ),
)
