"""Pooling, resizing and warping. Each works on the last axes, or on those before the channels."""

import math
from collections.abc import Sequence
from functools import partial
from typing import Any

from graphconv.convert import (
    Dim,
    Emitter,
    Rule,
    ShapeError,
    TensorType,
    UnknownError,
    Value,
    channels_first,
    number,
    product,
)
from graphconv_nnabla.ops.support import Ints, along, choose, count_up


def _pooling(kind: str) -> Rule:
    def rule(
        emit: Emitter, x: Value, *, kernel: Ints, stride: Ints, pad: Ints, channel_last: bool, **how: Any
    ) -> Value:
        window: dict[str, Any] = {"kernel": kernel, "strides": stride or kernel, "pads": pad or [0] * len(kernel)}
        return channels_first(emit, x, partial(_pool, emit, kind, **window, **how), channel_last, len(kernel))

    return rule


def _pool(
    emit: Emitter,
    kind: str,
    x: Value,
    *,
    kernel: Ints,
    strides: Ints,
    pads: Ints,
    ignore_border: bool,
    including_pad: bool = False,
) -> Value:
    """Without `ignore_border`, a window starts wherever the input has not ended, which can exceed ceil mode."""
    pool = partial(emit, kind, kernel=kernel, strides=strides)
    counting = {"count_pad": including_pad} if kind == "avg_pool" else {}
    if ignore_border:
        return pool(x, pads=pads, **counting)
    if not len(kernel) == len(strides) == len(pads) or min(strides) < 1:
        raise ShapeError("its kernel, strides and pads do not fit each other")
    axes = zip(map(number, x.dims[2:]), kernel, strides, pads, strict=True)
    beyond = [max((size + p - 1) // s * s + k - size - 2 * p, 0) for size, k, s, p in axes]
    if all(extra < s for extra, s in zip(beyond, strides, strict=True)):
        return pool(x, pads=pads, ceil_mode=any(beyond), **counting)
    if including_pad and any(pads):  # the padding counts towards the mean, and what lies beyond it does not
        x, pads = emit("pad", x, pads=[(0, 0), (0, 0), *((p, p) for p in pads)]), [0] * len(pads)
    return pool(x, pads=[(p, p + extra) for p, extra in zip(pads, beyond, strict=True)])


def _resized(emit: Emitter, x: Value, sizes: Sequence[Dim], channel_last: bool, **how: Any) -> Value:
    return channels_first(
        emit, x, lambda x: emit("resize", x, sizes=(*x.dims[:2], *sizes), **how), channel_last, len(sizes)
    )


def _unpooling(emit: Emitter, x: Value, *, kernel: Ints, channel_last: bool) -> Value:
    spatial = x.dims[:-1] if channel_last else x.dims
    sizes = [size * k for size, k in zip(spatial[-len(kernel) :], kernel, strict=False)]
    return _resized(emit, x, sizes, channel_last, mode="nearest", coordinates="asymmetric")


def _interpolate(
    emit: Emitter,
    x: Value,
    *,
    output_size: Ints,
    mode: str,
    align_corners: bool,
    half_pixel: bool,
    half_pixel_for_nn: bool,
    channel_last: bool,
) -> Value:
    if mode == "nearest" and half_pixel_for_nn:
        coordinates = "tf_half_pixel_for_nn"
    elif half_pixel:
        coordinates = "pytorch_half_pixel" if 1 in output_size else "half_pixel"
    else:
        coordinates = "align_corners" if align_corners else "asymmetric"
    mode = choose({"nearest": "nearest", "linear": "linear"}, mode)
    return _resized(emit, x, output_size, channel_last, mode=mode, coordinates=coordinates)


def _scaled(size: Dim, scale: float) -> Dim:
    return size * int(scale) if float(scale).is_integer() else math.floor(number(size) * scale)


def _onnx_resize(
    emit: Emitter,
    x: Value,
    *,
    roi: Sequence[float],
    scales: Sequence[float],
    sizes: Ints,
    mode: str,
    coordinate_transformation_mode: str,
    cubic_coeff_a: float,
    exclude_outside: int,
    extrapolation_value: float,
    nearest_mode: str,
) -> Value:
    crops = coordinate_transformation_mode == "tf_crop_and_resize"
    if crops and not sizes:
        raise UnknownError("its output size depends on a region of interest")
    shape: Sequence[Dim] = sizes or [_scaled(dim, scale) for dim, scale in zip(x.dims, scales, strict=False)]
    if crops or (exclude_outside and mode == "cubic"):
        return emit.opaque("ONNXResize", [x], [TensorType(tuple(shape), x.dtype)], flops=8 * product(shape))[0]
    mode = choose({"nearest": "nearest", "linear": "linear", "cubic": "cubic"}, mode)
    how = {"coordinates": coordinate_transformation_mode, "rounding": nearest_mode, "cubic_a": cubic_coeff_a}
    return emit("resize", x, sizes=shape, scales=None if sizes else scales, mode=mode, **how)


def _warp_by_grid(
    emit: Emitter, x: Value, grid: Value, *, mode: str, padding_mode: str, align_corners: bool, channel_last: bool
) -> Value:
    how = {
        "mode": choose({"linear": "linear", "nearest": "nearest"}, mode),
        "padding": choose({"zero": "zeros", "repeat": "border", "reflect": "reflection"}, padding_mode),
        "align_corners": align_corners,
    }
    return channels_first(emit, x, lambda x: emit("grid_sample", x, grid, **how), channel_last, x.rank - 2)


def _warp_by_flow(emit: Emitter, x: Value, flow: Value) -> Value:
    """The flow is in pixels, sideways first."""
    units = []
    for channel, axis in enumerate((3, 2)):
        centres = along(emit, emit("add", count_up(emit, x.dims[axis]), 0.5), axis, 4)
        place = emit("add", emit.select(flow, 1, channel), centres)
        units.append(emit("sub", emit("mul", place, 2 / number(x.dims[axis])), 1.0))
    return emit("grid_sample", x, emit.stack(units, -1), padding="border")


def _affine_grid(emit: Emitter, theta: Value, *, size: Ints, align_corners: bool) -> Value:
    """Each position's coordinates from -1 to 1, last axis first and with a 1 appended, times theta."""
    columns = []
    for axis, length in reversed(list(enumerate(size))):
        step = 2 / max(length - 1, 1) if align_corners else 2 / length
        units = emit("add", emit("mul", count_up(emit, length), step), -1.0 if align_corners else step / 2 - 1)
        columns.append(emit("expand", along(emit, units, axis, len(size)), shape=size))
    points = emit.stack([*columns, emit("fill", shape=size, value=1.0, dtype="float32")], -1)
    return emit.unflatten(emit("matmul", emit.flatten(points, 0, -2), emit.move_axis(theta, -1, -2)), 1, size)


RULES: dict[str, Rule] = {
    "MaxPooling": _pooling("max_pool"),
    "AveragePooling": _pooling("avg_pool"),
    "SumPooling": _pooling("sum_pool"),
    "GlobalAveragePooling": lambda emit, x: emit("reduce", x, mode="mean", axes=list(range(2, x.rank)), keepdims=True),
    "Unpooling": _unpooling,
    "Interpolate": _interpolate,
    "ONNXResize": _onnx_resize,
    "WarpByGrid": _warp_by_grid,
    "WarpByFlow": _warp_by_flow,
    "AffineGrid": _affine_grid,
}
