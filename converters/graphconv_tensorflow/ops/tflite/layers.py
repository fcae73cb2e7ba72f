"""TFLite's products, convolutions and pooling. Its data is always channels last."""

from functools import partial

from graphconv.convert import Emitter, NativeAttributes, UnknownError, Value
from graphconv_tensorflow.ops.common import windows
from graphconv_tensorflow.ops.common.arguments import dims, sized, with_rank
from graphconv_tensorflow.ops.common.arithmetic import square
from graphconv_tensorflow.ops.common.windows import Window
from graphconv_tensorflow.ops.tflite.table import OPS


def _window(attrs: NativeAttributes, axes: str = "hw") -> Window:
    strides = [attrs[f"stride_{axis}"] for axis in axes]
    dilations = [attrs.get(f"dilation_{axis}_factor", 1) for axis in axes]
    padding = attrs["padding"]  # a convolution that the reader has dilated has its margins here
    pads = [padding[:2], padding[2:]] if isinstance(padding, tuple) else windows.named_pads(padding)
    return Window(strides, pads, dilations)


def _checked(bias: Value | None, features: object) -> Value | None:
    if bias is not None and bias.shape != (features,):
        raise UnknownError("its bias does not have one entry for each feature")
    return bias


@OPS.rule("FULLY_CONNECTED")
def _fully_connected(
    emit: Emitter, x: Value, weight: Value, bias: Value | None = None, *, attrs: NativeAttributes
) -> Value:
    """Unless it keeps the input's axes, it cuts the input into rows as long as those of the weight."""
    attrs.allow(weights_format=0)
    features, depth = with_rank(weight, 2).dims
    if not attrs.get("keep_num_dims") and x.dims[1:] != (depth,):
        x = emit("reshape", x, shape=(-1, depth))
    return emit("linear", x, weight, bias and emit.reshape(bias, (features,)))


def _convolve(emit: Emitter, x: Value, weight: Value, bias: Value | None, attrs: NativeAttributes) -> Value:
    """A convolution that the reader has dilated may take a sequence, which is an image of one row."""
    row = [1] if x.rank == 3 else []
    y = windows.convolve(emit, emit.unsqueeze(x, row), weight, _checked(bias, weight.dims[0]), _window(attrs))
    return emit.squeeze(y, row)


@OPS.rule("CONV_2D")
def _conv(emit: Emitter, x: Value, weight: Value, bias: Value | None = None, *, attrs: NativeAttributes) -> Value:
    return _convolve(emit, x, emit.move_axis(with_rank(weight, 4), -1, 1), bias, attrs)


@OPS.rule("DEPTHWISE_CONV_2D")
def _depthwise(emit: Emitter, x: Value, weight: Value, bias: Value | None = None, *, attrs: NativeAttributes) -> Value:
    return _convolve(emit, x, emit.move_axis(with_rank(weight, 4), -1, 0), bias, attrs)


@OPS.rule("CONV_3D")
def _conv_3d(emit: Emitter, x: Value, kernel: Value, bias: Value | None = None, *, attrs: NativeAttributes) -> Value:
    weight = windows.conv_weight(emit, with_rank(kernel, 5))
    return windows.convolve(emit, x, weight, _checked(bias, weight.dims[0]), _window(attrs, "dhw"))


@OPS.rule("TRANSPOSE_CONV")
def _transposed(
    emit: Emitter, shape: Value, weight: Value, x: Value, bias: Value | None = None, *, attrs: NativeAttributes
) -> Value:
    weight = emit.move_axis(with_rank(weight, 4), -1, 0)
    return windows.convolve_transposed(
        emit, x, weight, _checked(bias, weight.dims[1]), _window(attrs), dims(shape)[1:-1]
    )


@OPS.rule("CONV_3D_TRANSPOSE")
def _transposed_3d(
    emit: Emitter, shape: Value, kernel: Value, x: Value, bias: Value | None = None, *, attrs: NativeAttributes
) -> Value:
    weight, window = windows.conv_weight(emit, with_rank(kernel, 5)), _window(attrs, "dhw")
    return windows.convolve_transposed(emit, x, weight, _checked(bias, weight.dims[1]), window, dims(shape)[1:-1])


@OPS.rule("Convolution2DTransposeBias")
def _mediapipe_transposed(emit: Emitter, x: Value, weight: Value, bias: Value, *, attrs: NativeAttributes) -> Value:
    weight, window = emit.move_axis(with_rank(weight, 4), -1, 0), _window(attrs)
    axes = zip(sized(x.dims[1:-1], 2, "image"), window.strides, weight.dims[2:], strict=True)
    sizes = [size * stride if window.pads else (size - 1) * stride + kernel for size, stride, kernel in axes]
    return windows.convolve_transposed(emit, x, weight, _checked(bias, weight.dims[1]), window, sizes)


def _pool(kind: str, emit: Emitter, x: Value, *, attrs: NativeAttributes) -> Value:
    return windows.pool(emit, kind, x, (attrs["filter_height"], attrs["filter_width"]), _window(attrs))


OPS.add({"MAX_POOL_2D": partial(_pool, "max_pool"), "AVERAGE_POOL_2D": partial(_pool, "avg_pool")})


@OPS.rule("L2_POOL_2D")
def _l2_pool(emit: Emitter, x: Value, *, attrs: NativeAttributes) -> Value:
    return emit("sqrt", _pool("avg_pool", emit, square(emit, x), attrs=attrs))


@OPS.rule("LOCAL_RESPONSE_NORMALIZATION")
def _local_response(emit: Emitter, x: Value, *, radius: int, bias: float, alpha: float, beta: float) -> Value:
    return windows.local_response(emit, x, radius, bias, alpha, beta)
