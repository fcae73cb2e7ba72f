"""Ops that sample images, and Fourier transforms."""

import math
from collections.abc import Sequence

import numpy as np

from graphconv.ir import UNKNOWN, Dim, Shape, TensorType, Value
from graphconv.ops import axis_of, items, number
from graphconv.ops.kind import replaced
from graphconv_onnx.ops.call import CONTRIB, Call, Results, rule

_MODES = {"nearest": "nearest", "linear": "linear", "bilinear": "linear", "cubic": "cubic", "bicubic": "cubic"}


def _times(size: Dim, scale: float) -> Dim:
    """Runtimes multiply in float32, where 10 times 0.7 is 7."""
    if float(scale).is_integer():
        return size * int(scale)
    return int(np.float32(size) * np.float32(scale)) if isinstance(size, int) else UNKNOWN


def _target(op: Call, axes: Sequence[int]) -> tuple[Shape, Sequence[float] | None]:
    """The new sizes of `axes`, and their scales where those are not the ratios of the sizes."""
    old = [op[0].dims[axis] for axis in axes]
    policy = op.get("keep_aspect_ratio_policy", "stretch")
    if (given := op.optional(3)) is not None and given.size != 0:
        sizes = op.sizes("sizes", 3)
        if policy == "stretch":
            return sizes, None
        scale = (min if policy == "not_larger" else max)(number(a) / number(b) for a, b in zip(sizes, old, strict=True))
        return tuple(int(number(size) * scale + 0.5) for size in old), [scale] * len(axes)
    given = op.optional(2 if op.type == "Resize" and op.opset >= 11 else 1)
    if given is not None and given.const is None:
        op.approximate("scales from the data")
        return (UNKNOWN,) * len(axes), None
    scales = op.need("scales") if given is None else items(given)
    return tuple(_times(*pair) for pair in zip(old, scales, strict=True)), scales


@rule("Resize", "Upsample")
def _resize(op: Call) -> Value:
    x, mode = op[0], op.get("mode", "nearest")
    axes = [axis_of(axis, x.rank) for axis in op.get("axes") or range(x.rank)]
    sizes, scales = _target(op, axes)
    is_old = op.type == "Upsample" or op.opset < 11
    coordinates = op.get("coordinate_transformation_mode", "asymmetric" if is_old else "half_pixel")
    rounding = op.get("nearest_mode", "floor" if is_old else "round_prefer_floor")
    if coordinates == "tf_crop_and_resize":
        op.approximate(coordinates)
        coordinates = "align_corners"
    else:
        op.ignore("extrapolation_value")
    if is_old and mode == "nearest" and min(scales or [1]) < 1:
        rounding = "ceil"
        if max(scales or [1]) > 1:
            op.approximate("a rounding per axis")
    op.allow(antialias=0, exclude_outside=0)
    new, factors = dict(zip(axes, sizes, strict=True)), dict(zip(axes, scales or (), strict=False))
    return op.emit(
        "resize",
        x,
        sizes=[new.get(axis, size) for axis, size in enumerate(x.dims)],
        scales=scales and [factors.get(axis, 1.0) for axis in range(x.rank)],
        mode=_MODES[mode],
        coordinates=coordinates,
        rounding=rounding,
        cubic_a=op.get("cubic_coeff_a", -0.75),
    )


@rule("GridSample", f"{CONTRIB}GridSample")
def _grid_sample(op: Call) -> Value:
    mode, padding, corners = op.get("mode", "linear"), op.get("padding_mode", "zeros"), bool(op.get("align_corners"))
    return op.emit("grid_sample", op[0], op[1], mode=_MODES[mode], padding=padding, align_corners=corners)


@rule("AffineGrid")
def _affine_grid(op: Call) -> Results:
    batch, _, *sizes = op.sizes("size", 1)
    grid = Value((batch, *sizes, len(sizes)), op[0].dtype)
    return op.opaque(TensorType(grid.shape, grid.dtype), flops=grid.size * 2 * len(sizes))


@rule("RoiAlign", "MaxRoiPool")
def _roi_pool(op: Call) -> Results:
    """Each bin mixes four pixels per sample. Without a sampling ratio, a box's size decides how many it takes."""
    bins = op.get("pooled_shape") or (op.get("output_height", 1), op.get("output_width", 1))
    pooled = Value((op[1].dims[0], op[0].dims[1], *bins), op[0].dtype)
    samples = op.get("sampling_ratio", 0) ** 2 or UNKNOWN
    return op.opaque(TensorType(pooled.shape, pooled.dtype), flops=pooled.size * samples * 8)


def _fft_flops(length: Dim) -> int:
    """The usual measure, 5 n log2 n."""
    return round(5 * number(length) * math.log2(max(number(length), 1)))


@rule("DFT")
def _dft(op: Call) -> Results:
    x, is_half, is_inverse = op[0], op.get("onesided"), op.get("inverse")
    axis = axis_of(op.scalar("axis", 2, -2 if op.opset >= 20 else 1), x.rank)
    length = 2 * (x.dims[axis] - 1) if is_half and is_inverse else x.dims[axis]
    length = length if op.optional(1) is None else op.sizes("dft_length", 1)[0]
    bins = length // 2 + 1 if is_half and not is_inverse else length
    shape = (*replaced(x.dims, axis, bins)[:-1], 1 if is_half and is_inverse else 2)
    return op.opaque(TensorType(shape, x.dtype), flops=x.size // (x.dims[axis] * x.dims[-1]) * _fft_flops(length))


@rule("STFT")
def _stft(op: Call) -> Results:
    (batch, samples, *_), (step,) = op[0].dims, op.sizes("frame_step", 1)
    length = op[2].size if op.optional(3) is None else op.sizes("frame_length", 3)[0]
    frames = (samples - length) // step + 1
    shape = (batch, frames, length // 2 + 1 if op.get("onesided", 1) else length, 2)
    return op.opaque(TensorType(shape, op[0].dtype), flops=batch * frames * _fft_flops(length))
