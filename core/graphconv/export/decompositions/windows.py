"""Convolutions, pooling and resizing."""

import math
from fractions import Fraction
from itertools import product as cartesian
from typing import Any

import numpy as np

from graphconv.export.decompositions.layers import per_channel
from graphconv.export.decompositions.table import DECOMPOSITIONS
from graphconv.export.table import require
from graphconv.ir import Dim, Shape, Value, maximum
from graphconv.ir.dtypes import is_float, limits_of, numpy_dtype
from graphconv.ops import Emitter, number, replaced
from graphconv.ops.windows import Ints, Pads, positions


def _is_padded(pads: Pads) -> bool:
    return any(pad != 0 for pair in pads for pad in pair)


def _padded(emit: Emitter, x: Value, pads: Pads, value: float = 0) -> Value:
    return emit("pad", x, pads=((0, 0), (0, 0), *pads), value=value) if _is_padded(pads) else x


def _with_overhang(pads: Pads, overhang: Ints) -> Pads:
    return [(low, high + extra) for (low, high), extra in zip(pads, overhang, strict=True)]


@DECOMPOSITIONS.rule("conv")
def _conv(emit: Emitter, x: Value, *weights: Value, pads: Pads, **window: Any) -> Value:
    require(_is_padded(pads), "only the padding of a convolution can be taken out")
    return emit("conv", _padded(emit, x, pads), *weights, **window)


@DECOMPOSITIONS.rule("conv_transpose")
def _conv_transpose(
    emit: Emitter, x: Value, weight: Value, bias: Value | None = None, *, pads: Pads, output_padding: Ints, **rest: Any
) -> Value:
    changes = [(-low, extra - high) for (low, high), extra in zip(pads, output_padding, strict=True)]
    require(_is_padded(pads) or any(output_padding), "only the padding of a convolution can be taken out")
    if bias is None or all(isinstance(change, int) and change <= 0 for pair in changes for change in pair):
        return _padded(emit, emit("conv_transpose", x, weight, bias, **rest), changes)
    return emit(
        "add", _padded(emit, emit("conv_transpose", x, weight, **rest), changes), per_channel(emit, bias, x.rank)
    )


@DECOMPOSITIONS.rule("unfold")
def _unfold(emit: Emitter, x: Value, kernel: Ints, strides: Ints, pads: Pads, dilations: Ints) -> Value:
    counts = positions(x.dims[2:], kernel, strides, pads, dilations)
    x = _padded(emit, x, pads)
    parts = []
    for taps in cartesian(*map(range, kernel)):
        part = x
        for axis, (tap, count, stride, dilation) in enumerate(zip(taps, counts, strides, dilations, strict=True), 2):
            part = emit.slice(part, axis, tap * dilation, tap * dilation + (count - 1) * stride + 1, stride)
        parts.append(part)
    return emit.stack(parts, 2)


@DECOMPOSITIONS.rule("max_pool")
def _max_pool(emit: Emitter, x: Value, pads: Pads, overhang: Ints, **window: Any) -> Value:
    pads = _with_overhang(pads, overhang)
    if _is_padded(pads):
        lowest, _ = limits_of(np.dtype(numpy_dtype(x.dtype)))
        return emit("max_pool", _padded(emit, x, pads, lowest), **window)
    return emit("reduce", emit("unfold", x, **window), mode="max", axes=(2,))


@DECOMPOSITIONS.rule("sum_pool")
def _sum_pool(emit: Emitter, x: Value, pads: Pads, overhang: Ints, **window: Any) -> Value:
    pads = _with_overhang(pads, overhang)
    if not is_float(x.dtype):
        return emit("reduce", emit("unfold", x, pads=pads, **window), mode="sum", axes=(2,))
    return emit("mul", emit("avg_pool", x, pads=pads, count_pad=True, **window), math.prod(window["kernel"]))


@DECOMPOSITIONS.rule("avg_pool")
def _avg_pool(emit: Emitter, x: Value, pads: Pads, overhang: Ints, count_pad: bool, **window: Any) -> Value:
    if count_pad:
        return emit("avg_pool", _padded(emit, x, pads), overhang=overhang, **window)
    pads = _with_overhang(pads, overhang)
    if not _is_padded(pads):
        return emit("reduce", emit("unfold", x, **window), mode="mean", axes=(2,))
    ones = emit("fill", shape=(1, 1, *x.dims[2:]), value=1, dtype=x.dtype)
    total, share = (emit("avg_pool", _padded(emit, each, pads), **window) for each in (x, ones))
    return emit("div", total, share)


@DECOMPOSITIONS.rule("adaptive_pool")
def _adaptive_pool(emit: Emitter, x: Value, mode: str, sizes: Shape) -> Value:
    if all(size == 1 for size in sizes):
        return emit("reduce", x, mode=mode, axes=range(2, x.rank), keepdims=True)
    kernel = [length // size for length, size in zip(x.dims[2:], sizes, strict=True)]
    if all(
        isinstance(k, int) and k * size == length for k, size, length in zip(kernel, sizes, x.dims[2:], strict=True)
    ):
        return emit("avg_pool" if mode == "mean" else "max_pool", x, kernel=kernel, strides=kernel)
    for axis, count in enumerate(map(number, sizes), 2):
        length = x.dims[axis]
        bins = (emit.slice(x, axis, i * length // count, ((i + 1) * length + count - 1) // count) for i in range(count))
        x = emit("concat", *(emit("reduce", each, mode=mode, axes=(axis,), keepdims=True) for each in bins), axis=axis)
    return x


@DECOMPOSITIONS.rule("resize")
def _resize(emit: Emitter, x: Value, sizes: Shape, scales: Any, coordinates: str, **how: Any) -> Value:
    """One axis at a time, as lookups. A position is a fraction of whole numbers, so that no tie is rounded wrongly."""
    for axis, (old, new) in enumerate(zip(x.dims, sizes, strict=True)):
        scale = Fraction(scales[axis]).limit_denominator(2**20) if scales else None
        if old == new and scale in (None, 1):
            continue
        up, down = (new, old) if scale is None else (scale.numerator, scale.denominator)
        slope, offset, divisor = _position_formula(coordinates, old, new, up, down)
        counted = emit("range", start=0, stop=new, step=1, dtype="int64")
        x = _sampled(emit, x, axis, emit("add", emit("mul", counted, slope), offset), divisor, **how)
    return x


def _position_formula(coordinates: str, old: Dim, new: Dim, up: Dim, down: Dim) -> tuple[Dim, Dim, Dim]:
    """Output position i lies at `(slope * i + offset) / divisor` in the input, where the scale is `up / down`."""
    formulas: dict[str, tuple[Dim, Dim, Dim]] = {
        "half_pixel": (2 * down, down - up, 2 * up),
        "pytorch_half_pixel": (0, 0, 1) if new == 1 else (2 * down, down - up, 2 * up),
        "half_pixel_symmetric": (2 * down, (1 - new) * down + (old - 1) * up, 2 * up),
        "tf_half_pixel_for_nn": (2 * down, down, 2 * up),
        "align_corners": (old - 1, 0, maximum(new - 1, 1)),
        "asymmetric": (down, 0, up),
    }
    return formulas[coordinates]


def _sampled(
    emit: Emitter, x: Value, axis: int, dividend: Value, divisor: Dim, mode: str, rounding: str, cubic_a: float
) -> Value:
    def at(index: Value) -> Value:
        return emit("gather", x, emit("min", emit("max", index, 0), x.dims[axis] - 1), axis=axis)

    if mode == "nearest":
        nudges = {"floor": 0, "ceil": 2 * divisor - 1, "round_prefer_floor": divisor - 1, "round_prefer_ceil": divisor}
        return at(emit("floor_div", emit("add", emit("mul", dividend, 2), nudges[rounding]), 2 * divisor))
    x = emit.cast(x, x.dtype if is_float(x.dtype) else "float32")
    before = emit("floor_div", dividend, divisor)
    fraction = emit("div", emit.cast(emit("mod", dividend, divisor), "float32"), divisor)
    fraction = emit.reshape(emit.cast(fraction, x.dtype), replaced((1,) * (x.rank - axis), 0, dividend.size))
    terms = [
        emit("mul", at(emit("add", before, tap)), _tap_weight(emit, fraction, tap, mode, cubic_a))
        for tap in (range(2) if mode == "linear" else range(-1, 3))
    ]
    total = terms[0]
    for term in terms[1:]:
        total = emit("add", total, term)
    return total


def _tap_weight(emit: Emitter, fraction: Value, tap: int, mode: str, a: float) -> Value:
    distance = emit("sub", tap, fraction) if tap > 0 else emit("sub", fraction, tap)
    if mode == "linear":
        return emit("sub", 1, distance)
    first, second, *rest = (a + 2, -a - 3, 0, 1) if tap in (0, 1) else (a, -5 * a, 8 * a, -4 * a)
    weight = emit("add", emit("mul", distance, first), second)
    for coefficient in rest:
        weight = emit("add", emit("mul", weight, distance), coefficient)
    return weight
