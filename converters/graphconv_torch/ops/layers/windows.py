"""Convolution and pooling. The kinds want a batch axis, which PyTorch lets a caller leave out."""

from collections.abc import Sequence
from typing import Any

from graphconv.convert import Emitter, Rule, TensorType, Value, per_axis, product
from graphconv_torch.ops.layout import count_to, flat, padded
from graphconv_torch.ops.table import OPS, counted, dims, per_operand, rule


def _batched(emit: Emitter, kind: str, axes: int, x: Value, *operands: Value | None, **attrs: Any) -> Value:
    if x.rank == axes + 2:
        return emit(kind, x, *operands, **attrs)
    return emit.squeeze(emit(kind, emit.unsqueeze(x, [0]), *operands, **attrs), [0])


@rule(
    "conv1d conv2d conv3d convolution _convolution _convolution_mode convolution_overrideable mkldnn_convolution "
    "cudnn_convolution miopen_convolution miopen_depthwise_convolution _mps_convolution"
)
def convolution(
    emit: Emitter,
    x: Value,
    *,
    weight: Value,
    bias: Value | None = None,
    stride: Any = 1,
    padding: Any = 0,
    dilation: Any = 1,
    groups: int = 1,
    transposed: bool = False,
    output_padding: Any = 0,
) -> Value:
    pads = {"same": "same_upper", "valid": 0}[padding] if isinstance(padding, str) else padding
    window = {"strides": stride, "pads": pads, "dilations": dilation, "groups": groups}
    if transposed:
        return _batched(
            emit, "conv_transpose", weight.rank - 2, x, weight, bias, output_padding=output_padding, **window
        )
    return _batched(emit, "conv", weight.rank - 2, x, weight, bias, **window)


@rule("conv_transpose1d conv_transpose2d conv_transpose3d cudnn_convolution_transpose miopen_convolution_transpose")
def transposed_convolution(emit: Emitter, x: Value, **args: Any) -> Value:
    return convolution(emit, x, transposed=True, **args)


@rule("conv_tbc")
def _conv_tbc(emit: Emitter, x: Value, weight: Value, bias: Value, *, pad: int = 0) -> Value:
    y = emit("conv", emit.transpose(x, (1, 2, 0)), emit.transpose(weight, (2, 1, 0)), bias, pads=pad)
    return emit.transpose(y, (2, 0, 1))


def _pool(emit: Emitter, kind: str, axes: int, x: Value, kernel: Any, stride: Any = (), **window: Any) -> Value:
    pads, dilations = window.pop("padding", 0), window.pop("dilation", 1)
    return _batched(
        emit, kind, axes, x, kernel=kernel, strides=stride or kernel, pads=pads, dilations=dilations, **window
    )


def _max_pool(axes: int) -> Rule:
    return lambda emit, x, kernel, **window: _pool(emit, "max_pool", axes, x, kernel, **window)


def _max_pool_with_indices(axes: int) -> Rule:
    return lambda emit, x, kernel, **window: [
        _pool(emit, kind, axes, x, kernel, **window) for kind in ("max_pool", "max_pool_indices")
    ]


def _max_unpool(axes: int) -> Rule:
    def lower(emit: Emitter, x: Value, indices: Value, *, result: TensorType, **_sizes: Any) -> Value:
        zeros = emit("fill", shape=(*x.dims[:-axes], product(dims(result)[-axes:])), value=0, dtype=x.dtype)
        filled = emit("scatter_elements", zeros, emit.flatten(indices, -axes), emit.flatten(x, -axes), axis=-1)
        return emit.reshape(filled, dims(result))

    return lower


def _avg_pool(axes: int) -> Rule:
    def lower(
        emit: Emitter,
        x: Value,
        kernel: Any,
        *,
        count_include_pad: bool = True,
        divisor_override: Any = None,
        **window: Any,
    ) -> Value:
        if divisor_override:
            return emit("div", _pool(emit, "sum_pool", axes, x, kernel, **window), divisor_override)
        return _pool(emit, "avg_pool", axes, x, kernel, count_pad=count_include_pad, **window)

    return lower


def _adaptive_pool(mode: str, axes: int) -> Rule:
    def lower(emit: Emitter, x: Value, *, output_size: Any, result: TensorType) -> Value:
        sizes = dims(result)[-axes:]
        if set(sizes) == {1}:
            return emit("reduce", x, mode=mode, axes=list(range(-axes, 0)), keepdims=True)
        return _batched(emit, "adaptive_pool", axes, x, mode=mode, sizes=sizes)

    return lower


for _n in (1, 2, 3):
    OPS.add(
        {
            f"max_pool{_n}d quantized_max_pool{_n}d": _max_pool(_n),
            f"max_pool{_n}d_with_indices": _max_pool_with_indices(_n),
            f"avg_pool{_n}d": _avg_pool(_n),
            f"adaptive_avg_pool{_n}d": _adaptive_pool("mean", _n),
            f"adaptive_max_pool{_n}d": _adaptive_pool("max", _n),
        }
    )
OPS.add({"_adaptive_avg_pool2d mkldnn_adaptive_avg_pool2d": _adaptive_pool("mean", 2)})
OPS.add({"_adaptive_avg_pool3d": _adaptive_pool("mean", 3), "mkldnn_max_pool2d": _max_pool(2)})
OPS.add({"mkldnn_max_pool3d": _max_pool(3), "max_unpool2d": _max_unpool(2), "max_unpool3d": _max_unpool(3)})
counted("fractional_max_pool2d fractional_max_pool3d", per_operand(1))


@rule("col2im")
def _col2im(
    emit: Emitter,
    x: Value,
    *,
    output_size: Any,
    kernel_size: Any,
    dilation: Any,
    padding: Any,
    stride: Any,
    result: TensorType,
) -> Value:
    """Unfolding an image of places tells where each column's elements go."""
    pads = per_axis(padding, 2)
    height, width = (size + 2 * pad for size, pad in zip(dims(result)[-2:], pads, strict=True))
    image = emit.reshape(count_to(emit, height * width), (1, 1, height, width))
    places = flat(emit, emit("unfold", image, kernel=per_axis(kernel_size, 2), strides=stride, dilations=dilation))
    planes = product(dims(result)[:-2])
    zeros = emit("fill", shape=(planes, height * width), value=0, dtype=x.dtype)
    sums = emit("index_put", zeros, emit.reshape(x, (planes, places.size)), None, places, reduction="add")
    sums = emit.reshape(sums, (*dims(result)[:-2], height, width))
    return padded(emit, sums, [-pads[1], -pads[1], -pads[0], -pads[0]])


@rule("im2col")
def _im2col(
    emit: Emitter, x: Value, *, kernel_size: Sequence[int], dilation: Any, padding: Any, stride: Any, result: TensorType
) -> Value:
    kernel = per_axis(kernel_size, 2)
    x = emit.reshape(x, (product(x.dims[:-3]), *x.dims[-3:]))
    return emit.reshape(
        emit("unfold", x, kernel=kernel, strides=stride, pads=padding, dilations=dilation), dims(result)
    )
