"""Convolutions over any number of axes, channels first, as ONNX defines them."""

from typing import Any

import numpy as np

from graphconv.errors import ShapeError
from graphconv.ir import Array, TensorType, Value, product
from graphconv.ir.dtypes import promote
from graphconv.ops.kind import Cost, Kind, Trait, bias_flops, define
from graphconv.ops.schema import (
    COUNT,
    INTEGERS,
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
    taps,
    windows,
)


def _kernel(weight: Value) -> list[int]:
    return [number(dim) for dim in weight.dims[2:]]


def _with_bias(y: Array, bias: Array | None) -> Array:
    return y if bias is None else y + bias.reshape(-1, *[1] * (y.ndim - 2))


def _normalise_conv(
    x: Value, weight: Value, bias: Value | None = None, *, groups: int, **window: Any
) -> dict[str, Any]:
    if groups < 1:
        raise ShapeError(f"a convolution cannot have {groups} groups")
    return {**normalise_window(x, _kernel(weight), **window), "groups": groups}


def _conv_type(x: Value, weight: Value, bias: Value | None = None, *, groups: int, **window: Any) -> TensorType:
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
    sizes = [number(size) for size in positions(x.shape[2:], weight.shape[2:], **window)]
    y = np.empty((len(x), len(weight), *sizes), np.result_type(x, weight))
    for sample in range(len(x)):  # one at a time, since the columns are many times the input
        columns = _columns(x[sample : sample + 1], weight.shape[2:], **window).reshape(groups, filters.shape[2], -1)
        np.matmul(filters, columns, out=y[sample].reshape(*filters.shape[:2], -1))
    return _with_bias(y, bias)


def _normalise_transposed(
    x: Value, weight: Value, *_: Value | None, output_padding: Any, **rest: Any
) -> dict[str, Any]:
    return {**_normalise_conv(x, weight, **rest), "output_padding": per_axis(output_padding, weight.rank - 2)}


def _transposed_type(x: Value, weight: Value, bias: Value | None = None, *, groups: int, **window: Any) -> TensorType:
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
    result = padded(result, [(max(-low, 0), max(-high, 0)) for low, high in pads])
    kept = [slice(max(low, 0), -high if high > 0 else None) for low, high in pads]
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


def _normalise_unfold(x: Value, kernel: Ints, **window: Any) -> dict[str, Any]:
    return {"kernel": kernel, **normalise_window(x, kernel, **window)}


_CONV_ATTRIBUTES = {**WINDOW_ATTRIBUTES, "groups": COUNT.defaulting_to(1)}
define(
    Kind(
        "conv",
        "A convolution. The weight is [out, in / groups, *kernel], and the bias [out]. One number is the stride, "
        "pad or dilation of all axes, and `pads` may also be 'same_upper' or 'same_lower'.",
        inputs=["x", "weight", "bias?"],
        attributes=_CONV_ATTRIBUTES,
        normalise=_normalise_conv,
        shape=_conv_type,
        cost=_conv_cost,
        run=_conv,
        traits=Trait.PRODUCT | Trait.WINDOW,
    ),
    Kind(
        "conv_transpose",
        "A transposed convolution. The weight is [in, out / groups, *kernel]. "
        "The pads are cut off the output, and `output_padding` extends it.",
        inputs=["x", "weight", "bias?"],
        attributes={**_CONV_ATTRIBUTES, "output_padding": INTEGERS.defaulting_to(0)},
        normalise=_normalise_transposed,
        shape=_transposed_type,
        cost=_transposed_cost,
        run=_transposed,
        traits=Trait.PRODUCT | Trait.WINDOW,
    ),
    Kind(
        "unfold",
        "The elements of each window, side by side: [batch, channels, window elements, *output positions].",
        inputs=["x"],
        attributes={"kernel": INTEGERS, **WINDOW_ATTRIBUTES},
        normalise=_normalise_unfold,
        shape=_unfold_type,
        run=_columns,
        traits=Trait.WINDOW | Trait.MOVES_DATA,
    ),
)
