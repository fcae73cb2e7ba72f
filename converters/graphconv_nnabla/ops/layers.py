"""Affine layers, convolutions, matrix products and Fourier transforms."""

from typing import Any

from graphconv.convert import Emitter, Rule, ShapeError, UnknownError, Value, axis_of, channels_first, number, product
from graphconv_nnabla.ops.arrays import pad as padded
from graphconv_nnabla.ops.normalization import activated, batch_norm
from graphconv_nnabla.ops.support import Ints, along, count_up, vector


def affine(emit: Emitter, x: Value, weight: Value, bias: Value | None = None, *, base_axis: int) -> Value:
    """The weight is [in, *out], and the axes from `base_axis` on are the input's features."""
    if weight.rank < 2:
        raise ShapeError("the weight of an affine layer has at least two axes")
    out = weight.dims[1:]
    if (x.rank, weight.rank, base_axis) == (2, 2, 1):  # the usual case needs no reshaping
        return emit("linear", x, emit("transpose", weight, perm=(1, 0)), vector(emit, bias))
    matrix = emit.transpose(emit.reshape(weight, (weight.dims[0], product(out))), (1, 0))
    return emit.unflatten(emit("linear", emit.flatten(x, base_axis), matrix, vector(emit, bias)), -1, out)


def _slide(
    emit: Emitter,
    kind: str,
    x: Value,
    weight: Value,
    bias: Value | None,
    *,
    base_axis: int,
    pad: Ints,
    stride: Ints,
    dilation: Ints,
    group: int,
    channel_last: bool = False,
    **attrs: Any,
) -> Value:
    filters = emit.move_axis(weight, -1, 1) if channel_last else weight
    window = {"strides": stride or 1, "pads": pad or 0, "dilations": dilation or 1, "groups": group or 1}
    spatial = x.rank - axis_of(base_axis, x.rank) - 1
    return channels_first(emit, x, lambda x: emit(kind, x, filters, bias, **window, **attrs), channel_last, spatial)


def convolution(emit: Emitter, x: Value, weight: Value, bias: Value | None = None, **window: Any) -> Value:
    return _slide(emit, "conv", x, weight, bias, **window)


def _deconvolution(
    emit: Emitter, x: Value, weight: Value, bias: Value | None = None, *, output_padding: Ints = (), **window: Any
) -> Value:
    return _slide(emit, "conv_transpose", x, weight, bias, output_padding=output_padding or 0, **window)


def _depthwise(
    emit: Emitter, x: Value, weight: Value, bias: Value | None = None, *, multiplier: int, **window: Any
) -> Value:
    """The weight lacks the axis of the one channel that each filter reads."""
    groups = number(weight.dims[0]) // (multiplier or 1)
    return convolution(emit, x, emit.unsqueeze(weight, [1]), bias, group=groups, **window)


def _depthwise_deconvolution(
    emit: Emitter, x: Value, weight: Value, bias: Value | None = None, *, divisor: int, **window: Any
) -> Value:
    groups = number(weight.dims[0]) // (divisor or 1)
    return _deconvolution(emit, x, emit.unsqueeze(weight, [1]), bias, group=groups, **window)


def _fused_convolution(
    emit: Emitter,
    x: Value,
    weight: Value,
    *rest: Value,
    pad: Ints,
    pad_mode: str,
    constant_value: float,
    eps: float,
    batch_stat: bool,
    nonlinearity: str,
    nonlinearity_args: list[float],
    **window: Any,
) -> Any:
    """After the weight come a bias or a normalisation's four vectors, and then a residual. All are optional."""
    has_norm = len(rest) >= 4
    bias = rest[0] if not has_norm and rest and rest[0].rank == 1 else None
    residual = rest[1:] if bias else rest
    if len(pad) != weight.rank - 2 or pad_mode not in ("", "constant") or constant_value:
        widths = [width for each in pad for width in (each, each)] if len(pad) == weight.rank - 2 else pad
        x, pad = padded(emit, x, pad_width=widths, mode=pad_mode, constant_value=constant_value), ()
    y = convolution(emit, x, weight, bias, pad=pad, **window)
    if has_norm:
        channels = -1 if window["channel_last"] else window["base_axis"]
        y = batch_norm(emit, y, *rest[:4], axes=[channels], eps=eps, batch_stat=batch_stat)
        residual = rest[4:]
    return activated(emit, y, residual, nonlinearity, nonlinearity_args)


def _deformable_convolution(
    emit: Emitter,
    x: Value,
    weight: Value,
    offset: Value,
    *rest: Value,
    base_axis: int,
    pad: Ints,
    stride: Ints,
    dilation: Ints,
    group: int,
    deformable_group: int,
    channel_last: bool,
) -> Value:
    """Sample the input at each tap's shifted place, then mix the samples with a pointwise convolution."""
    if channel_last:
        raise UnknownError("there is no rule for a deformable convolution with the channels last")
    bias = next((each for each in rest if each.rank == 1), None)
    mask = next((each for each in rest if each.rank > 1), None)
    (*_, channels, height, width), kernel, size = x.dims, weight.dims[2:], offset.dims[-2:]
    images = product(x.dims[:-3]) * deformable_group
    shifts = emit.reshape(offset, (images, *kernel, 2, *size))
    units = []
    for axis, length in ((1, width), (0, height)):
        taps = along(emit, emit("mul", count_up(emit, kernel[axis]), float(dilation[axis])), axis, 4)
        starts = along(emit, emit("mul", count_up(emit, size[axis]), float(stride[axis])), axis, 2)
        place = emit("add", emit.select(shifts, 3, axis), emit("add", taps, emit("add", starts, 0.5 - pad[axis])))
        units.append(emit("sub", emit("mul", place, 2 / number(length)), 1.0))
    grid = emit.reshape(emit.stack(units, -1), (images, product(kernel), product(size), 2))
    samples = emit("grid_sample", emit.reshape(x, (images, channels // deformable_group, height, width)), grid)
    if mask is not None:
        samples = emit("mul", samples, emit.reshape(mask, (images, 1, *grid.dims[1:3])))
    columns = emit.reshape(samples, (product(x.dims[:-3]), channels * product(kernel), *size))
    y = emit(
        "conv", columns, emit.reshape(weight, (weight.dims[0], product(weight.dims[1:]), 1, 1)), bias, groups=group
    )
    return emit.unflatten(y, 0, x.dims[:-3])


def _batch_matmul(emit: Emitter, a: Value, b: Value, *, transpose_a: bool, transpose_b: bool) -> Value:
    a = emit.move_axis(a, -1, -2) if transpose_a else a
    b = emit.move_axis(b, -1, -2) if transpose_b else b
    return emit("matmul", a, b)


def _fourier(inverse: bool) -> Rule:
    def rule(emit: Emitter, x: Value, *, signal_ndim: int, normalized: bool) -> Value:
        """The last axis holds the real and the imaginary parts, and the signal lies along the axes before it."""
        if x.dims[-1:] != (2,) or not 0 < signal_ndim < x.rank:
            raise ShapeError(f"its input must end in {signal_ndim} axes of a signal and one of length 2")
        signal = emit("complex", emit.select(x, -1, 0), emit.select(x, -1, 1))
        norm = "ortho" if normalized else "backward"
        for axis in range(-signal_ndim, 0):
            signal = emit("fft", signal, axis=axis, length=signal.dims[axis], inverse=inverse, norm=norm)
        return emit.stack([emit("real", signal), emit("imag", signal)], -1)

    return rule


RULES: dict[str, Rule] = {
    "Affine": affine,
    "Convolution": convolution,
    "Deconvolution": _deconvolution,
    "DepthwiseConvolution": _depthwise,
    "DepthwiseDeconvolution": _depthwise_deconvolution,
    "FusedConvolution": _fused_convolution,
    "DeformableConvolution": _deformable_convolution,
    "BatchMatmul": _batch_matmul,
    "FFT": _fourier(inverse=False),
    "IFFT": _fourier(inverse=True),
    "BatchInv": lambda emit, x: emit("inverse", x),
    "Einsum": lambda emit, *operands, equation: emit("einsum", *operands, equation=equation),
}
