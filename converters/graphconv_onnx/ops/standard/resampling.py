"""Ops that sample images."""

from collections.abc import Sequence
from fractions import Fraction
from typing import Any

import numpy as np

from graphconv.convert import (
    UNKNOWN,
    Dim,
    Shape,
    Symbol,
    TensorType,
    Value,
    axis_of,
    is_static,
    items,
    literal,
    number,
    product,
)
from graphconv_onnx.ops.call import CONTRIB, Call, Results, rule
from graphconv_onnx.ops.standard.layout import all_known

_MODES = {"nearest": "nearest", "linear": "linear", "bilinear": "linear", "cubic": "cubic", "bicubic": "cubic"}
_COORDINATES = ("half_pixel", "half_pixel_symmetric", "pytorch_half_pixel", "tf_half_pixel_for_nn", "align_corners")
_ROUNDINGS = ("round_prefer_floor", "round_prefer_ceil", "floor", "ceil")
_MOST_GRID_POINTS = 2**22
_EXACT_DENOMINATORS = (1, 2, 4, 8, 16, 32)


def _times(size: Dim, scale: float) -> Dim:
    """Runtimes multiply in float32, where 10 times 0.7 is 7. An open size can only follow a scale that is exact."""
    ratio = Fraction(scale)
    if ratio.denominator in _EXACT_DENOMINATORS:
        return size * ratio.numerator // ratio.denominator
    return UNKNOWN if isinstance(size, Symbol) else int(np.float32(size) * np.float32(scale))


def _sizes_input(op: Call) -> Value | None:
    given = op.optional(3)
    return None if given is None or given.size == 0 else given


def _scales_input(op: Call) -> Value:
    if op.has("height_scale"):  # the first Upsample
        return literal([1, 1, op.need("height_scale"), op.need("width_scale")], "float32")
    given = op.optional(2 if op.type == "Resize" and op.opset >= 11 else 1)
    return given or literal(op.get_list("scales", float), "float32")


def _target(op: Call, old: Shape) -> tuple[Shape, Sequence[float] | None]:
    """The new sizes of the resized axes, and their scales where those are not the ratios of the sizes."""
    policy = op.choice("keep_aspect_ratio_policy", "stretch", "not_larger", "not_smaller")
    if _sizes_input(op) is None:
        given = _scales_input(op)
        if given.const is None:
            return (UNKNOWN,) * len(old), None
        scales = items(given)
        is_valid = len(scales) == len(old) and all(isinstance(scale, float) and 0 < scale < 2**31 for scale in scales)
        op.require(is_valid, "it needs one positive scale per axis")
        return tuple(map(_times, old, scales)), scales
    op.optional(2)  # with sizes, the scales are empty
    sizes = op.sizes("sizes", 3)
    op.require(len(sizes) == len(old) and 0 not in old, "it needs one size per axis")
    if policy == "stretch":
        return sizes, None
    ratios = [number(new) / number(size) for new, size in zip(sizes, old, strict=True)]
    scale = min(ratios) if policy == "not_larger" else max(ratios)
    return tuple(int(number(size) * scale + 0.5) for size in old), [scale] * len(old)


def _sampling(op: Call, scales: Sequence[float] | None) -> dict[str, Any]:
    mode = _MODES[op.choice("mode", *_MODES)]
    op.allow(antialias=0, exclude_outside=0)
    if op.type == "Upsample" or op.opset < 11:
        shrinks, grows = min(scales or [1]) < 1, max(scales or [1]) > 1
        if mode == "nearest" and shrinks and grows:
            op.cost_only("a rounding per axis")
        return {"mode": mode, "coordinates": "asymmetric", "rounding": "ceil" if shrinks else "floor"}
    op.optional(1)  # the region of interest
    op.ignore("extrapolation_value")
    coordinates = op.choice("coordinate_transformation_mode", *_COORDINATES, "asymmetric", "tf_crop_and_resize")
    if coordinates == "tf_crop_and_resize":  # the only mode that uses those two
        op.cost_only("a region of interest")
        coordinates = "align_corners"
    rounding, cubic_a = op.choice("nearest_mode", *_ROUNDINGS), op.get("cubic_coeff_a", -0.75)
    return {"mode": mode, "coordinates": coordinates, "rounding": rounding, "cubic_a": cubic_a}


@rule("Resize", "Upsample")
def _resize(op: Call) -> Value:
    x = op[0]
    axes = [axis_of(axis, x.rank) for axis in op.get("axes") or range(x.rank)]
    op.require(x.rank > 0, "its input is a scalar")
    new_sizes, new_scales = _target(op, tuple(x.dims[axis] for axis in axes))
    sizes, scales = list(x.dims), [1.0] * x.rank
    for index, axis in enumerate(axes):
        sizes[axis] = new_sizes[index]
        scales[axis] = new_scales[index] if new_scales else 1.0
    sampling = _sampling(op, new_scales)
    if all_known(sizes):
        return op.emit("resize", x, sizes=sizes, scales=scales if new_scales else None, **sampling)
    given = _sizes_input(op)
    target = given or _scales_input(op)
    if axes != list(range(x.rank)):
        unchanged = op.emit("shape", x) if given else literal([1] * x.rank, target.dtype)
        target = op.emit("scatter_elements", unchanged, literal(axes, "int64"), target, axis=0)
    return op.emit("resize_by", x, target, shape=sizes, **sampling)


@rule("GridSample", f"{CONTRIB}GridSample")
def _grid_sample(op: Call) -> Value:
    mode = _MODES[op.choice("mode", "linear", *_MODES)]
    padding, corners = op.choice("padding_mode", "zeros", "border", "reflection"), bool(op.get("align_corners"))
    return op.emit("grid_sample", op[0], op[1], mode=mode, padding=padding, align_corners=corners)


@rule("AffineGrid")
def _affine_grid(op: Call) -> Results:
    """Each point of a regular grid from -1 to 1, last axis first and with a 1 at the end, times the matrix."""
    emit, theta, target = op.emit, op.ranked(0, 3), op.sizes("size", 1)
    op.require(len(target) > 2, "its size has no spatial axes")
    batch, _, *sizes = target
    shape = (batch, *sizes, len(sizes))
    if not is_static(tuple(sizes)) or 1 in sizes or number(product(sizes)) > _MOST_GRID_POINTS:
        return op.opaque(TensorType(shape, theta.dtype), macs=product(shape) * (len(sizes) + 1))
    lines = [np.linspace(-1, 1, n) * (1 if op.get("align_corners") else (n - 1) / n) for n in map(number, sizes)]
    coordinates = np.meshgrid(*lines, indexing="ij")[::-1]
    points = np.stack([*coordinates, np.ones_like(coordinates[0])], -1).reshape(-1, len(sizes) + 1)
    return emit.reshape(emit("matmul", literal(points, theta.dtype), emit.move_axis(theta, -1, -2)), shape)


@rule("RoiAlign", "MaxRoiPool", runs=False)
def _roi_pool(op: Call) -> Results:
    """Each bin mixes four pixels per sample. Without a sampling ratio, a box's size decides how many it takes."""
    bins = op.get("pooled_shape") or (op.get("output_height", 1), op.get("output_width", 1))
    shape = (op.ranked(1, 2).dims[0], op.ranked(0, 4).dims[1], *bins)
    samples = op.get("sampling_ratio", 0) ** 2 or UNKNOWN
    return op.opaque(TensorType(shape, op[0].dtype), flops=product(shape) * samples * 8)
