"""Keras's convolution and pooling layers."""

from collections.abc import Sequence
from functools import partial
from typing import Any

from graphconv.convert import Dim, Emitter, NativeAttributes, Value, channels_first, number, per_axis, span
from graphconv_tensorflow.ops.common import windows
from graphconv_tensorflow.ops.common.arguments import with_rank
from graphconv_tensorflow.ops.common.windows import Window
from graphconv_tensorflow.ops.keras.activations import activate
from graphconv_tensorflow.ops.keras.table import LAYERS, Weights, is_channels_last


def window_of(attrs: NativeAttributes, kernel: Value) -> Window:
    spatial = kernel.rank - 2
    dilations = per_axis(attrs.get("dilation_rate", 1), spatial)
    if attrs["padding"] == "causal":
        pads = [(span(number(size), dilation) - 1, 0) for size, dilation in zip(kernel.dims, dilations, strict=False)]
    else:
        pads = windows.named_pads(attrs["padding"])
    return Window(
        per_axis(attrs.get("strides", 1), spatial), pads, dilations, is_channels_last(attrs.get("data_format"))
    )


@LAYERS.rule("Conv1D", "Conv2D", "Conv3D")
def _conv(emit: Emitter, x: Value, *, weights: Weights, version: int, attrs: NativeAttributes) -> Value:
    kernel = weights["kernel"]
    y = windows.convolve(emit, x, windows.conv_weight(emit, kernel), weights.get("bias"), window_of(attrs, kernel))
    return activate(emit, y, attrs.get("activation"), version)


@LAYERS.rule("DepthwiseConv1D", "DepthwiseConv2D")
def _depthwise(emit: Emitter, x: Value, *, weights: Weights, version: int, attrs: NativeAttributes) -> Value:
    kernel = weights["kernel"]
    y = windows.convolve(emit, x, windows.depthwise_weight(emit, kernel), weights.get("bias"), window_of(attrs, kernel))
    return activate(emit, y, attrs.get("activation"), version)


@LAYERS.rule("SeparableConv1D", "SeparableConv2D")
def _separable(emit: Emitter, x: Value, *, weights: Weights, version: int, attrs: NativeAttributes) -> Value:
    kernel = weights["depthwise_kernel"]
    window = window_of(attrs, kernel)
    x = windows.convolve(emit, x, windows.depthwise_weight(emit, kernel), None, window)
    pointwise = windows.conv_weight(emit, weights["pointwise_kernel"])
    y = windows.convolve(emit, x, pointwise, weights.get("bias"), Window(channels_last=window.channels_last))
    return activate(emit, y, attrs.get("activation"), version)


def _transposed_size(size: Dim, reach: int, stride: int, is_same: bool, extra: int | None) -> Dim:
    if extra is None:
        return size * stride if is_same else (size - 1) * stride + max(reach, stride)
    return (size - 1) * stride + (reach % 2 if is_same else reach) + extra


@LAYERS.rule("Conv1DTranspose", "Conv2DTranspose", "Conv3DTranspose")
def _transposed(emit: Emitter, x: Value, *, weights: Weights, version: int, attrs: NativeAttributes) -> Value:
    kernel = weights["kernel"]
    weight, window = windows.conv_weight(emit, kernel), window_of(attrs, kernel)
    given = attrs.get("output_padding")
    extras = per_axis([None] if given is None else given, kernel.rank - 2)
    first_axis = 1 if window.channels_last else 2
    sizes = []
    for axis, extra in enumerate(extras):
        reach = span(number(kernel.dims[axis]), window.dilations[axis])
        size = with_rank(x, kernel.rank).dims[first_axis + axis]
        sizes.append(_transposed_size(size, reach, window.strides[axis], bool(window.pads), extra))
    y = windows.convolve_transposed(emit, x, weight, weights.get("bias"), window, sizes)
    return activate(emit, y, attrs.get("activation"), version)


def pool(
    kind: str,
    emit: Emitter,
    x: Value,
    *,
    pool_size: Any,
    strides: Any = None,
    padding: str = "valid",
    data_format: Any = None,
) -> Value:
    window = Window(strides or pool_size, windows.named_pads(padding), 1, is_channels_last(data_format))
    return windows.pool(emit, kind, x, per_axis(pool_size, x.rank - 2), window)


def _global_pool(
    mode: str,
    emit: Emitter,
    x: Value,
    *,
    masks: Sequence[Value | None],
    data_format: Any = None,
    keepdims: bool = False,
) -> Value:
    axes = range(1, x.rank - 1) if is_channels_last(data_format) else range(2, x.rank)
    if masks[0] is None:
        return emit("reduce", x, mode=mode, axes=tuple(axes), keepdims=keepdims)
    mask = emit.unsqueeze(emit.cast(masks[0], x.dtype), [2 if is_channels_last(data_format) else 1])
    total, count = (
        emit("reduce", each, mode="sum", axes=tuple(axes), keepdims=keepdims) for each in (emit("mul", x, mask), mask)
    )
    return emit("div", total, count)


def _adaptive_pool(mode: str, emit: Emitter, x: Value, *, output_size: Any, data_format: Any = None) -> Value:
    def layer(x: Value) -> Value:
        sizes = per_axis(output_size, x.rank - 2)
        if any(size < 1 or old % size != 0 for old, size in zip(x.dims[2:], sizes, strict=True)):
            emit.approximate("Keras's backends differ in the bins of an adaptive pooling")
        return emit("adaptive_pool", x, mode=mode, sizes=sizes)

    return channels_first(emit, x, layer, is_channels_last(data_format))


for _axes in ("1D", "2D", "3D"):
    for _name, _kind, _mode in (("Max", "max_pool", "max"), ("Average", "avg_pool", "mean")):
        LAYERS.add(
            {
                f"{_name}Pooling{_axes}": partial(pool, _kind),
                f"Global{_name}Pooling{_axes}": partial(_global_pool, _mode),
                f"Adaptive{_name}Pooling{_axes}": partial(_adaptive_pool, _mode),
            }
        )
