"""Functions that are counted from their stored shapes, and do not run."""

import math
from collections.abc import Callable, Sequence
from typing import Any

from graphconv.convert import Cost, Dim, Emitter, Rule, TensorType, UnknownError, Value, number, product


def _free(*_: Value, **__: Any) -> Cost:
    return Cost()


def _per_output(flops: int) -> Callable[..., Cost]:
    return lambda out, *_, **__: Cost(0, out.size * flops)


def _per_input(_out: Value, x: Value, *_: Value, **__: Any) -> Cost:
    return Cost(0, x.size)


def _fourier(points: Dim, length: Dim) -> Cost:
    """The customary 5 N log2 N for each transform of N complex points."""
    return Cost(0, points * 5 * math.ceil(math.log2(number(length))))


def _short_time(spectrum: Value, fft_size: int) -> Cost:
    return _fourier(spectrum.size // spectrum.dims[-2] * fft_size, fft_size)


def _cubic(thirds: int) -> Callable[..., Cost]:
    """A factorisation that takes `thirds` / 3 times n³ flops for each matrix."""
    return lambda _out, x, **_: Cost(0, x.size * x.dims[-1] * thirds // 3)


_COSTS: dict[str, Callable[..., Cost]] = {
    "STFT": lambda out, _x, fft_size, **_: _short_time(out, fft_size),
    "ISTFT": lambda _out, real, _imaginary, fft_size, **_: _short_time(real, fft_size),
    "BatchCholesky": _cubic(1),
    "BatchDet": _cubic(2),
    "BatchLogdet": _cubic(2),
    "AdaptiveSeparableConvolution": lambda out, _x, rows, columns: Cost(out.size * rows.dims[1] * columns.dims[1]),
    "PatchCorrelation": lambda out, x, _other, patch, **_: Cost(out.size * x.dims[-1] * product(patch)),
    "RoiAlign": lambda out, *_, sampling_ratio, **__: Cost(0, out.size * 8 * max(sampling_ratio, 1) ** 2),
    "MaxPoolingBackward": lambda _out, dy, _x, kernel, **_: Cost(0, dy.size * product(kernel)),
    "ImageAugmentation": _per_output(10),
    "VATNoise": _per_output(3),
    **dict.fromkeys(("Unique", "ConfusionMatrix", "NmsDetection2d", "ONNXNonMaxSuppression"), _per_input),
    **dict.fromkeys(("PackPaddedSequence", "PadPackedSequence"), _free),
    **dict.fromkeys(("RandomChoice", "RandomCrop", "RandomFlip", "RandomShift", "RandomErase"), _free),
}
"""From the first output, the inputs and the arguments to the cost."""

_SHAPE_KEEPING = ("BatchCholesky", "RandomFlip", "RandomShift", "RandomErase", "VATNoise")

# The MACs of a layer, from its output, its input and its weight.
_LAYER_MACS: dict[str, Callable[[Value, Value, Value], Dim]] = {
    "Affine": lambda out, _x, weight: out.size * weight.dims[0],
    **dict.fromkeys(("Convolution", "DepthwiseConvolution"), lambda out, _x, w: out.size * product(w.dims[1:])),
    **dict.fromkeys(("Deconvolution", "DepthwiseDeconvolution"), lambda _out, x, w: x.size * product(w.dims[1:])),
}


def _counted(type: str) -> Rule:
    def rule(emit: Emitter, x: Value, *rest: Value, stored: Sequence[TensorType], **args: Any) -> Sequence[Value]:
        types = [TensorType(x.shape)] if type in _SHAPE_KEEPING else stored
        if types[0].shape is None:
            raise UnknownError("the shape of its output is known only for the inputs that the net was saved with")
        cost = _COSTS[type](Value(*types[0]), x, *rest, **args)
        return emit.opaque(type, [x, *rest], types, macs=cost.macs, flops=cost.other)

    return rule


RULES = {type: _counted(type) for type in _COSTS}


def from_shapes(
    emit: Emitter, type: str, inputs: Sequence[Value], stored: Sequence[TensorType], absent: Sequence[str]
) -> Sequence[Value]:
    """A graph definition may give no arguments. The shapes around a layer still tell its cost."""
    if type not in _LAYER_MACS or len(inputs) < 2 or stored[0].shape is None:
        raise UnknownError(f"the graph does not give its arguments: {', '.join(absent)}")
    out = Value(*stored[0])
    macs = _LAYER_MACS[type](out, *inputs[:2])
    return emit.opaque(f"{type} without arguments", inputs, stored, macs=macs, flops=out.size * len(inputs[2:]))
