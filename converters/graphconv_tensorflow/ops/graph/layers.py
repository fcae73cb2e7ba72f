"""Products, convolutions, pooling, normalisation and resizing."""

from collections.abc import Sequence
from functools import partial
from typing import Any

from graphconv.convert import Emitter, NativeAttributes, TensorType, UnknownError, Value, channels_first, number
from graphconv_tensorflow.ops.common import images, windows
from graphconv_tensorflow.ops.common.arguments import dims, integers, pairs, sized, with_rank
from graphconv_tensorflow.ops.common.arithmetic import along_axis
from graphconv_tensorflow.ops.common.windows import Window
from graphconv_tensorflow.ops.graph.arrays import mirror_pad
from graphconv_tensorflow.ops.graph.table import OPS


@OPS.rule("MatMul")
def _matmul(emit: Emitter, a: Value, b: Value, *, transpose_a: bool = False, transpose_b: bool = False) -> Value:
    return batch_matmul(emit, a, b, adj_x=transpose_a, adj_y=transpose_b)


@OPS.rule("BatchMatMul", "BatchMatMulV2", "BatchMatMulV3")
def batch_matmul(
    emit: Emitter, a: Value, b: Value, *, adj_x: bool = False, adj_y: bool = False, Tout: str | None = None
) -> Value:
    """`Tout` is the wider type in which integers are multiplied."""
    a, b = emit.cast(a, Tout), emit.cast(b, Tout)
    return emit("matmul", emit.move_axis(a, -1, -2) if adj_x else a, emit.move_axis(b, -1, -2) if adj_y else b)


@OPS.rule("Einsum")
def _einsum(emit: Emitter, first: Value, *rest: Value, equation: str) -> Value:
    return emit("einsum", first, *rest, equation=equation)


def _is_channels_last(attrs: NativeAttributes) -> bool:
    return not str(attrs.get("data_format", "NHWC")).startswith("NC")


@OPS.rule("BiasAdd", "BiasAddV1")
def _bias_add(emit: Emitter, x: Value, bias: Value, *, attrs: NativeAttributes) -> Value:
    return emit("add", x, bias if _is_channels_last(attrs) else along_axis(emit, bias, x.rank, 1))


def _spatial(values: Any, attrs: NativeAttributes, rank: int, what: str) -> tuple[Any, ...]:
    """The entries for the spatial axes, of a list that has one for each axis."""
    entries = sized(values, rank, what)
    return entries[1:-1] if _is_channels_last(attrs) else entries[2:]


def _per_window(values: Any, attrs: NativeAttributes, rank: int, what: str) -> tuple[int, ...]:
    """Like `_spatial`, for a list whose other entries must be 1."""
    spatial = _spatial(values, attrs, rank, what)
    if values[0] != 1 or values[-1 if _is_channels_last(attrs) else 1] != 1:
        raise UnknownError("its window moves over the batch or the channels")
    return spatial


def _window(attrs: NativeAttributes, rank: int) -> Window:
    explicit = attrs.get("explicit_paddings", ())
    if attrs["padding"] == "EXPLICIT":
        flat = sized(explicit, 2 * rank, "padding")
        pads = _spatial(list(zip(flat[::2], flat[1::2], strict=True)), attrs, rank, "padding")
    else:
        pads = windows.named_pads(attrs["padding"])
    strides, dilations = (_per_window(attrs.get(key, [1] * rank), attrs, rank, key) for key in ("strides", "dilations"))
    return Window(strides, pads, dilations, _is_channels_last(attrs))


def _convolve(emit: Emitter, x: Value, weight: Value, dilation: Sequence[Value], attrs: NativeAttributes) -> Value:
    """`dilation` is empty, or holds the block shape, pads and crops of the ops that stood for a dilation."""
    window = _window(attrs, weight.rank)
    if dilation:
        block_shape, pads, crops = sized(dilation, 3, "dilation")
        rates = integers(block_shape)
        sides = zip(pairs(pads, len(rates)), pairs(crops, len(rates)), strict=True)
        net_pads = [(number(low - start), number(high - end)) for (low, high), (start, end) in sides]
        unused = weight.rank - 2 - len(rates)  # a convolution over one axis is made as one over two
        window = window._replace(pads=[(0, 0)] * unused + net_pads, dilations=[1] * unused + rates)
    return windows.convolve(emit, x, weight, None, window)


@OPS.rule("Conv2D", "Conv3D")
def _conv(emit: Emitter, x: Value, kernel: Value, *dilation: Value, attrs: NativeAttributes) -> Value:
    return _convolve(emit, x, windows.conv_weight(emit, kernel), dilation, attrs)


@OPS.rule("DepthwiseConv2dNative")
def _depthwise_conv(emit: Emitter, x: Value, kernel: Value, *dilation: Value, attrs: NativeAttributes) -> Value:
    return _convolve(emit, x, windows.depthwise_weight(emit, kernel), dilation, attrs)


@OPS.rule("FusedPadConv2D")
def _padded_conv(emit: Emitter, x: Value, pads: Value, kernel: Value, *, attrs: NativeAttributes) -> Value:
    """TF1's `optimize_for_inference` writes this op and the next."""
    x = mirror_pad(emit, x, pads, mode=attrs["mode"])
    return _convolve(emit, x, windows.conv_weight(emit, kernel), (), attrs)


@OPS.rule("FusedResizeAndPadConv2D")
def _resized_conv(
    emit: Emitter, x: Value, size: Value, pads: Value, kernel: Value, *, attrs: NativeAttributes
) -> Value:
    x = _resize("linear", emit, x, size, align_corners=attrs.get("resize_align_corners", False))
    return _padded_conv(emit, x, pads, kernel, attrs=attrs)


@OPS.rule("Conv2DBackpropInput", "Conv3DBackpropInputV2")
def _transposed_conv(emit: Emitter, shape: Value, kernel: Value, x: Value, *, attrs: NativeAttributes) -> Value:
    sizes = dims(shape)
    if len(sizes) == kernel.rank:
        sizes = list(_spatial(sizes, attrs, kernel.rank, "output shape"))
    weight = windows.conv_weight(emit, kernel)
    return windows.convolve_transposed(emit, x, weight, None, _window(attrs, kernel.rank), sizes)


def _pool(kind: str, emit: Emitter, x: Value, *, attrs: NativeAttributes) -> Value:
    return windows.pool(emit, kind, x, _per_window(attrs["ksize"], attrs, x.rank, "window"), _window(attrs, x.rank))


OPS.add({"MaxPool MaxPool3D": partial(_pool, "max_pool"), "AvgPool AvgPool3D": partial(_pool, "avg_pool")})


@OPS.rule("MaxPoolV2")
def _max_pool_by_tensors(emit: Emitter, x: Value, kernel: Value, strides: Value, *, attrs: NativeAttributes) -> Value:
    settings = {**attrs, "ksize": integers(kernel), "strides": integers(strides)}
    attrs.ignore("padding", "data_format")
    return _pool("max_pool", emit, x, attrs=NativeAttributes(settings))


@OPS.rule("ExtractImagePatches")
def _patches(emit: Emitter, x: Value, *, ksizes: Any, strides: Any, rates: Any, padding: str) -> Value:
    kernel, strides, rates = (sized(each, 4, "window")[1:3] for each in (ksizes, strides, rates))
    x = emit.move_axis(with_rank(x, 4), -1, 1)
    columns = emit("unfold", x, kernel=kernel, strides=strides, pads=windows.named_pads(padding), dilations=rates)
    return emit.flatten(emit.transpose(columns, (0, 3, 4, 2, 1)), 3)


@OPS.rule("FusedBatchNorm", "FusedBatchNormV2", "FusedBatchNormV3")
def _batch_norm(
    emit: Emitter,
    x: Value,
    scale: Value,
    offset: Value,
    mean: Value,
    variance: Value,
    *,
    attrs: NativeAttributes,
    epsilon: float = 1e-4,
    is_training: bool = True,
) -> Value:
    vectors = (scale, offset) if is_training else (scale, offset, mean, variance)

    def layer(x: Value) -> Value:
        return emit("batch_norm", x, *vectors, epsilon=epsilon, training=is_training)

    return channels_first(emit, x, layer, _is_channels_last(attrs))


@OPS.rule("BatchNormWithGlobalNormalization")
def _first_batch_norm(
    emit: Emitter,
    x: Value,
    mean: Value,
    variance: Value,
    offset: Value,
    scale: Value,
    *,
    variance_epsilon: float,
    scale_after_normalization: bool,
) -> Value:
    vectors = (scale if scale_after_normalization else None, offset, mean, variance)
    return channels_first(emit, x, lambda x: emit("batch_norm", x, *vectors, epsilon=variance_epsilon))


@OPS.rule("LRN")
def _local_response(
    emit: Emitter, x: Value, *, depth_radius: int = 5, bias: float = 1.0, alpha: float = 1.0, beta: float = 0.5
) -> Value:
    return windows.local_response(emit, x, depth_radius, bias, alpha, beta)


def _resize(
    mode: str, emit: Emitter, x: Value, size: Value, *, align_corners: bool = False, half_pixel_centers: bool = False
) -> Value:
    x = x if mode == "nearest" else emit.cast(x, "float32")
    return images.resize(emit, x, dims(size), mode, images.coordinates(align_corners, half_pixel_centers))


for _name, _mode in {"NearestNeighbor": "nearest", "Bilinear": "linear", "Bicubic": "cubic"}.items():
    OPS.add({f"Resize{_name}": partial(_resize, _mode)})


@OPS.rule("CropAndResize", runs=False)
def _crop_and_resize(
    emit: Emitter, x: Value, boxes: Value, _samples: Value, size: Value, *, method: str = "bilinear", **_: Any
) -> tuple[Value, ...]:
    result = Value((with_rank(boxes, 2).dims[0], *dims(size), with_rank(x, 4).dims[3]), "float32")
    flops = result.size * (8 if method == "bilinear" else 0)
    return emit.opaque("CropAndResize", [x, boxes], [TensorType(*result.type)], flops=flops)
