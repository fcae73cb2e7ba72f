"""Operators that read an image between its pixels: resizing, warping, region pooling and deformable convolution."""

from collections.abc import Sequence

import numpy as np

from graphconv.convert import Dim, Emitter, Rule, TensorType, Value, is_float, number, positions, product
from graphconv_megengine.ops.layouts import in_plain, plain_filter
from graphconv_megengine.ops.support import Sliding, choose, counted, require, shape_from

_MODES = {"NEAREST": "nearest", "LINEAR": "linear", "CUBIC": "cubic"}
# By border mode: how the kind pads, and whether it mirrors at the centres of the outer pixels.
_BORDERS = {"CONSTANT": ("zeros", False), "REPLICATE": ("border", False)}
_BORDERS |= {"REFLECT": ("reflection", False), "REFLECT_101": ("reflection", True)}
_FIXED_POINT = "MegEngine interpolates these images in fixed point, and rounds otherwise"


def resize(emit: Emitter, x: Value, sizes: Sequence[Dim], imode: str, align_corners: bool = False) -> Value:
    sizes = (*x.dims[:2], *sizes)
    if imode not in _MODES:
        return counted(emit, f"{imode} resizing", [x], sizes, flops=8)
    if imode != "NEAREST" and not is_float(x.dtype):
        emit.approximate(_FIXED_POINT)
    coordinates = "asymmetric" if imode == "NEAREST" else "half_pixel"
    if align_corners:
        coordinates = "align_corners"
    return emit("resize", x, sizes=sizes, mode=_MODES[imode], coordinates=coordinates)


def _resize(emit: Emitter, x: Value, size: Value, *, format: str, imode: str, align_corners: bool = False) -> Value:
    return in_plain(emit, x, format, lambda x: resize(emit, x, shape_from(size), imode, align_corners))


def _sample(
    emit: Emitter, x: Value, at: Sequence[Value], imode: str = "LINEAR", mode: str = "CONSTANT", fill: float = 0.0
) -> Value:
    """`at` holds the pixel coordinates along each spatial axis, all of one shape. `mode` is that of the border."""
    if imode not in _MODES or mode not in _BORDERS:
        shape = x.dims[:2] + at[0].dims[1:]
        return counted(emit, f"{imode} sampling with a {mode} border", [x, *at], shape, flops=8)
    if imode == "CUBIC" or (imode == "LINEAR" and not is_float(x.dtype)):
        emit.approximate(_FIXED_POINT)
    padding, corners = _BORDERS[mode]
    units = []
    for place, size in zip(at, map(number, x.dims[2:]), strict=True):
        step = 2 / (max(size - 1, 1) if corners else size)
        units.append(emit("add", emit("mul", place, step), -1.0 if corners else step / 2 - 1))
    fill = fill if mode == "CONSTANT" else 0
    x = emit("sub", x, fill) if fill else x
    y = emit("grid_sample", x, emit.stack(units[::-1], -1), mode=_MODES[imode], padding=padding, align_corners=corners)
    return emit("add", y, fill) if fill else y


def _count_up(emit: Emitter, count: Dim, step: float = 1.0, start: float = 0.0) -> Value:
    return emit("add", emit("mul", emit("range", start=0, stop=count, step=1, dtype="float32"), step), start)


def _stretches_corners(x: Value, matrix: Value, sizes: Sequence[Dim]) -> bool:
    """Whether a warp is the one that MegEngine makes of `interpolate(align_corners=True)`."""
    if matrix.producer and matrix.producer.op == "Broadcast" and matrix.producer.inputs[0].rank == 3:
        matrix = matrix.producer.inputs[0]  # one matrix serves all samples, however many there are
    if matrix.const is None or matrix.const.dtype == object or matrix.dims[1:] != (3, 3):
        return False
    height, width = ((number(old) - 1) / max(number(new) - 1, 1) for old, new in zip(x.dims[2:], sizes, strict=True))
    return bool(np.allclose(matrix.const, np.diag([width, height, 1]), rtol=1e-6, atol=0))


def warp(
    emit: Emitter, x: Value, matrix: Value, sizes: Sequence[Dim], format: str, imode: str, border_mode: str, fill: float
) -> Value:
    """The matrix takes an output position (column, row, 1) to an input position. An affine one has two rows."""

    def compute(x: Value) -> Value:
        if imode == "LINEAR" and _stretches_corners(x, matrix, sizes):
            return resize(emit, x, sizes, "LINEAR", align_corners=True)
        a, b, c = emit.split(emit.unsqueeze(matrix, [3]), 2, [1, 1, 1])
        rows, columns = emit.unsqueeze(_count_up(emit, sizes[0]), [1]), _count_up(emit, sizes[1])
        mapped = emit("add", emit("add", emit("mul", a, columns), emit("mul", b, rows)), c)
        at = [emit.select(mapped, 1, 1), emit.select(mapped, 1, 0)]
        if matrix.dims[1] == 3:
            at = [emit("div", each, emit.select(mapped, 1, 2)) for each in at]
        return _sample(emit, x, at, imode, border_mode, fill)

    return in_plain(emit, x, format, compute)


def _warp(
    emit: Emitter, x: Value, matrix: Value, *rest: Value, format: str, imode: str, border_mode: str, border_val: float
) -> Value:
    """Before the output size may come the sample that each matrix applies to."""
    *samples, size = rest
    x = emit("gather", x, *samples) if samples else x
    return warp(emit, x, matrix, shape_from(size), format, imode, border_mode, border_val)


def remap(
    emit: Emitter, x: Value, places: Value, *, format: str, imode: str, border_mode: str, border_val: float
) -> Value:
    at = [emit.select(places, -1, 1), emit.select(places, -1, 0)]
    return in_plain(emit, x, format, lambda x: _sample(emit, x, at, imode, border_mode, border_val))


def roi_align(
    emit: Emitter,
    x: Value,
    rois: Value,
    *,
    mode: str,
    spatial_scale: float,
    offset: float,
    pooled: Sequence[int],
    sample: Sequence[int],
    format: str = "NCHW",
) -> Value:
    """The batch becomes a depth axis, so that each region reads its own sample without copying it."""
    require(format, "NCHW")
    boxes = emit("sub", emit("mul", emit.slice(rois, 1, 1, None), spatial_scale), offset)
    counts = [bins * taps for bins, taps in zip(pooled, sample, strict=True)]
    at = [emit.reshape(emit.select(rois, 1, 0), [1, rois.dims[0], 1, 1])]
    for axis, count in enumerate(counts):
        start, stop = (emit.slice(boxes, 1, first - axis, first - axis + 1) for first in (1, 3))
        steps = emit("mul", emit("relu", emit("sub", stop, start)), _count_up(emit, count, 1 / count, 0.5 / count))
        at.append(emit.unsqueeze(emit("add", start, steps), [0, 3 - axis]))
    at = [emit("expand", each, shape=(1, rois.dims[0], *counts)) for each in at]
    points = _sample(emit, emit.unsqueeze(emit.move_axis(x, 0, 1), [0]), at)
    kind = choose({"MAX": "max_pool", "AVERAGE": "avg_pool"}, mode)
    return emit(kind, emit.move_axis(emit.squeeze(points, [0]), 0, 1), kernel=sample, strides=sample)


def roi_pool(emit: Emitter, x: Value, rois: Value, sizes: Sequence[Dim], mode: str, scale: float) -> Value:
    return emit("roi_pool", x, rois, sizes=sizes, scale=scale, mode=choose({"MAX": "max", "AVERAGE": "mean"}, mode))


def deformable(
    emit: Emitter,
    x: Value,
    weight: Value,
    offsets: Value,
    mask: Value,
    *,
    sliding: Sliding,
    format: str,
    sparse: str,
    mode: str,
) -> Value:
    """Each window element has its own shift and mask, for each of several groups of channels."""
    require(format, "NCHW")
    require(mode, "CROSS_CORRELATION")
    weight, groups = plain_filter(emit, weight, format, sparse)
    kernel = [number(dim) for dim in weight.dims[2:]]
    sizes = positions(x.dims[2:], kernel, sliding.strides, [(p, p) for p in sliding.pads], sliding.dilations)
    rows = x.dims[0] * (mask.dims[1] // product(kernel))
    shifts = emit.reshape(offsets, [rows, *kernel, 2, *sizes])
    at = []
    for axis, (stride, pad, dilation) in enumerate(zip(*sliding, strict=True)):
        taps = emit.unsqueeze(_count_up(emit, kernel[axis], dilation), range(1, 4 - axis))
        starts = emit.unsqueeze(_count_up(emit, sizes[axis], stride, -pad), range(1, 2 - axis))
        place = emit("add", emit("add", taps, starts), emit.select(shifts, 3, axis))
        at.append(emit.reshape(place, [rows, product(kernel), product(sizes)]))
    columns = _sample(emit, emit.reshape(x, [rows, -1, *x.dims[2:]]), at)
    columns = emit("mul", columns, emit.reshape(mask, [rows, 1, *at[0].dims[1:]]))
    columns = emit.reshape(columns, [x.dims[0], groups, -1, product(sizes)])
    y = emit("matmul", emit.reshape(weight, [groups, -1, product(weight.dims[1:])]), columns)
    return emit.reshape(y, [x.dims[0], weight.dims[0], *sizes])


def position_sensitive(
    emit: Emitter, x: Value, rois: Value, shifts: Value, *, pooled: Sequence[int], sample_per_part: int
) -> Sequence[Value]:
    shape = (rois.dims[0], x.dims[1], *pooled)
    flops = product(shape) * sample_per_part**2 * 9
    return emit.opaque("DeformablePSROIPooling", [x, rois, shifts], [TensorType(shape, x.dtype)], flops=flops)


RULES: dict[str, Rule] = {
    "Resize": _resize,
    "Resize3D": _resize,
    "WarpPerspective": _warp,
    "WarpAffine": _warp,
    "Remap": remap,
    "ROIAlign": roi_align,
    "ROIPooling": lambda emit, x, rois, size, *, mode, scale: roi_pool(emit, x, rois, shape_from(size), mode, scale),
    "DeformableConvForward": deformable,
}
