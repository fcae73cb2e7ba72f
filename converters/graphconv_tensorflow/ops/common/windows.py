"""Convolution and pooling. TensorFlow's SAME padding puts an odd element at the end."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from graphconv.convert import (
    Dim,
    Emitter,
    ShapeError,
    UnknownError,
    Value,
    channels_first,
    known,
    number,
    per_axis,
    span,
)
from graphconv_tensorflow.ops.common.arguments import choice, sized, with_rank


class Window(NamedTuple):
    """How a window slides. Strides and dilations are one number, or one for each spatial axis."""

    strides: Any = 1
    pads: Any = 0
    dilations: Any = 1
    channels_last: bool = True


def named_pads(padding: Any) -> Any:
    """The `pads` of a kind, for SAME or VALID in either case."""
    return choice({"same": "same_upper", "valid": 0}, str(padding).lower(), "padding")


def conv_weight(emit: Emitter, kernel: Value) -> Value:
    """[*window, a, b] as [b, a, *window]. That is PyTorch's order, for plain and transposed convolutions alike."""
    if kernel.rank < 3:
        raise ShapeError(f"a convolution's kernel cannot have the rank {kernel.rank}")
    return emit.transpose(kernel, (kernel.rank - 1, kernel.rank - 2, *range(kernel.rank - 2)))


def depthwise_weight(emit: Emitter, kernel: Value) -> Value:
    """[*window, in, multiplier] as [in * multiplier, 1, *window]."""
    return conv_weight(emit, emit.unsqueeze(emit.flatten(kernel, -2), [-2]))


def convolve(emit: Emitter, x: Value, weight: Value, bias: Value | None, window: Window) -> Value:
    """`weight` is [out, in / groups, *window]. The number of groups follows from the input's channels."""

    def layer(x: Value) -> Value:
        channels, per_group = known(x.dims[1]), known(weight.dims[1])
        groups = max(channels // per_group, 1) if channels and per_group else 1
        strides, pads, dilations, _ = window
        return emit("conv", x, weight, bias, groups=groups, strides=strides, pads=pads, dilations=dilations)

    return channels_first(emit, x, layer, window.channels_last, spatial=weight.rank - 2)


def convolve_transposed(
    emit: Emitter, x: Value, weight: Value, bias: Value | None, window: Window, sizes: Sequence[Dim]
) -> Value:
    """`weight` is [in, out, *window], and `sizes` are those of the output's spatial axes.

    This is the gradient of a convolution over `sizes`, so `window.pads` are that convolution's.
    """
    spatial = weight.rank - 2
    strides, dilations = per_axis(window.strides, spatial), per_axis(window.dilations, spatial)
    sizes = sized(sizes, spatial, "output size")

    def layer(x: Value) -> Value:
        pads, extra = [], []
        for axis, size in enumerate(sizes):
            reach = span(number(weight.dims[2 + axis]), dilations[axis])
            excess = number((x.dims[2 + axis] - 1) * strides[axis] + reach - size)
            low = _low_pad(window.pads, axis, excess)
            pads.append((low, max(excess - low, 0)))
            extra.append(max(low - excess, 0))
        return emit(
            "conv_transpose", x, weight, bias, strides=strides, pads=pads, dilations=dilations, output_padding=extra
        )

    return channels_first(emit, with_rank(x, weight.rank), layer, window.channels_last)


def _low_pad(pads: Any, axis: int, excess: int) -> int:
    if pads == "same_upper":
        return max(excess, 0) // 2
    return int(pads[axis][0]) if pads else 0


def pool(emit: Emitter, kind: str, x: Value, kernel: Sequence[int], window: Window) -> Value:
    """An average leaves the padding out."""
    if not kernel:
        raise UnknownError("its window has no axes")

    def layer(x: Value) -> Value:
        return emit(kind, x, kernel=kernel, strides=window.strides, pads=window.pads)

    return channels_first(emit, with_rank(x, len(kernel) + 2), layer, window.channels_last)


def local_response(emit: Emitter, x: Value, radius: int, bias: float, alpha: float, beta: float) -> Value:
    """TensorFlow multiplies the sum of the squares by alpha, where the kind multiplies their mean."""
    size = 2 * radius + 1
    return channels_first(emit, x, lambda x: emit("lrn", x, size=size, alpha=alpha * size, beta=beta, bias=bias))
