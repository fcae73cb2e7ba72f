"""Quantised ops. Each is lowered to the float op between a dequantisation and a quantisation, and counts as that."""

from functools import partial

from graphconv.convert import Emitter, Value, axis_of, channels_first, is_integer
from graphconv_onnx.ops.call import CONTRIB, Call, Results, rule
from graphconv_onnx.ops.extensions.attention import projected_attention
from graphconv_onnx.ops.extensions.fused import embed_layer_norm
from graphconv_onnx.ops.standard.elementwise import LARGEST_FLOAT8, plus, scaled
from graphconv_onnx.ops.standard.layers import conv, gemm
from graphconv_onnx.ops.standard.pooling import pool
from graphconv_onnx.ops.standard.recurrent import recurrent
from graphconv_onnx.ops.standard.reduction import softmax

_BINARY = {"QLinearMatMul": "matmul", "QLinearAdd": "add", "QLinearMul": "mul"}


def _along(emit: Emitter, vector: Value | None, x: Value, axis: int) -> Value | None:
    """A scale or a zero point, shaped to broadcast along one axis of `x`."""
    if vector is None or vector.rank != 1:
        return vector
    if vector.size == 1:
        return emit.reshape(vector, ())
    return emit.unsqueeze(vector, range(1, x.rank - axis_of(axis, x.rank)))


def per_block(emit: Emitter, blocks: Value, x: Value, axis: int, size: int) -> Value:
    """One entry per block along `axis`, repeated for each element of its block."""
    axis = axis_of(axis, blocks.rank)
    column = emit.unsqueeze(blocks, [axis + 1])
    repeated = emit("expand", column, shape=(size, *[1] * (blocks.rank - axis - 1)))
    return emit.slice(emit.flatten(repeated, axis, axis + 1), axis, 0, x.dims[axis])


def _settings(op: Call) -> list[Value | None]:
    x, axis, size = op[0], op.get("axis", 1), op.get("block_size")
    if size:
        op.require(size > 0 and x.rank > 0 and op[1].rank == x.rank, "its blocks do not fit its input")
        return [each and per_block(op.emit, each, x, axis, size) for each in (op[1], op.optional(2))]
    return [_along(op.emit, each, x, axis) for each in (op[1], op.optional(2))]


@rule("QuantizeLinear", f"{CONTRIB}QuantizeLinear")
def _quantize(op: Call) -> Value:
    zero = op.optional(2)
    to = op.dtype("output_dtype", zero.dtype if zero else "uint8")
    op.ignore("precision")
    saturates = op.get("saturate", 1)
    op.require(to is not None, "the type of its zero point is unknown")
    scale, zero = _settings(op)
    if is_integer(to):
        return op.emit("quantize", op[0], scale, zero, to=to)
    steps = plus(op.emit, op.emit("div", op[0], scale), zero and op.emit.cast(zero, op[0].dtype))
    if to in LARGEST_FLOAT8 and saturates:
        steps = op.emit("clip", steps, min=-LARGEST_FLOAT8[to], max=LARGEST_FLOAT8[to])
    return op.emit.cast(steps, to)


@rule("DequantizeLinear", f"{CONTRIB}DequantizeLinear")
def _dequantize(op: Call) -> Value:
    return op.emit.cast(op.emit("dequantize", op[0], *_settings(op)), op.dtype("output_dtype", None))


def _dynamic(emit: Emitter, x: Value) -> tuple[Value, Value, Value]:
    """The quantised tensor, its scale and its zero point. The range always holds 0."""
    low, high = (emit(mode, emit("reduce", x, mode=mode), 0) for mode in ("min", "max"))
    scale = emit("where", emit("equal", high, low), 1, emit("div", emit("sub", high, low), 255))
    zero = emit("quantize", emit("neg", low), scale, to="uint8")
    return emit("quantize", x, scale, zero, to="uint8"), scale, zero


def _real(op: Call, port: int, axis: int = -1, settings: tuple[int, int] | None = None) -> Value:
    """An input, dequantised. Its scale and its zero point follow it, unless `settings` says where they are."""
    x, (scale, zero) = op[port], settings or (port + 1, port + 2)
    return op.emit("dequantize", x, _along(op.emit, op[scale], x, axis), _along(op.emit, op.optional(zero), x, axis))


def _stored(op: Call, x: Value, port: int) -> Value:
    """The result, quantised by the scale at `port` and the zero point after it."""
    zero = op.optional(port + 1)
    to = (zero or op[0]).dtype
    return op.emit("quantize", x, _along(op.emit, op[port], x, -1), _along(op.emit, zero, x, -1), to=to)


def _centred(op: Call, port: int, axis: int) -> Value:
    x, zero = op.emit.cast(op[port], "int32"), op.optional(port + 2)
    return x if zero is None else op.emit("sub", x, _along(op.emit, op.emit.cast(zero, "int32"), x, axis))


def _real_bias(op: Call, port: int) -> Value | None:
    """A bias is in units of the product of the input's and the weight's scales."""
    bias = op.optional(port)
    return bias and op.emit("dequantize", bias, op.emit("mul", op[1], op[4]))


@rule("QLinearConv", f"{CONTRIB}QLinearConv")
def _conv(op: Call) -> Value:
    layer = partial(conv, op, weight=_real(op, 3, 0), bias=_real_bias(op, 8))
    return _stored(op, channels_first(op.emit, _real(op, 0), layer, op.get("channels_last")), 6)


@rule(f"{CONTRIB}QGemm")
def _gemm(op: Call) -> Value:
    bias = _real_bias(op, 6)
    weight = _real(op, 3, 0 if op.get("transB") else 1)
    result = gemm(op, _real(op, 0), weight, bias and scaled(op.emit, bias, op.get("alpha", 1.0)))
    return result if op.optional(7) is None else _stored(op, result, 7)


@rule(f"{CONTRIB}DynamicQuantizeMatMul")
def _dynamic_matmul(op: Call) -> Value:
    rounded = op.emit("dequantize", *_dynamic(op.emit, op[0]))
    return plus(op.emit, op.emit("matmul", rounded, _real(op, 1)), op.optional(4))


@rule(f"{CONTRIB}MatMulIntegerToFloat")
def _matmul_to_float(op: Call) -> Value:
    return plus(op.emit, op.emit("matmul", _real(op, 0, -2, (2, 4)), _real(op, 1, -1, (3, 5))), op.optional(6))


@rule(f"{CONTRIB}QAttention")
def _attention(op: Call) -> Results:
    return projected_attention(
        op, _real(op, 0, -1, (3, 6)), _real(op, 1, -1, (4, 7)), op.optional(5), op.optional(8), None
    )


@rule(f"{CONTRIB}QEmbedLayerNormalization")
def _embed_layer_norm(op: Call) -> Results:
    """The five weights come first, then their scales, then their zero points."""
    weights = [op.optional(port) and _real(op, port, settings=(port + 6, port + 11)) for port in range(2, 7)]
    return embed_layer_norm(op, weights, None)


@rule(f"{CONTRIB}DynamicQuantizeLSTM")
def _lstm(op: Call) -> Results:
    """The weights are transposed, and have a scale for each direction or for each of its rows."""
    emit, weights = op.emit, []
    op.approximate("its inputs and its state are not quantised")
    for port, scale_port in ((1, 8), (2, 10)):
        weight = emit.move_axis(op.ranked(port, 3), 1, 2)
        scale, zero = (emit.reshape(op[each], (weight.dims[0], -1, 1)) for each in (scale_port, scale_port + 1))
        weights.append(emit("dequantize", weight, scale, zero))
    return recurrent(op, "LSTM", *weights)


@rule("DynamicQuantizeLinear")
def _dynamic_quantize(op: Call) -> Results:
    return _dynamic(op.emit, op[0])


@rule("ConvInteger")
def _conv_integer(op: Call) -> Value:
    return conv(op, _centred(op, 0, 1), _centred(op, 1, 0), None)


@rule("MatMulInteger", f"{CONTRIB}MatMulInteger16")
def _matmul_integer(op: Call) -> Value:
    return op.emit("matmul", _centred(op, 0, -2), _centred(op, 1, -1))


@rule("QLinearMatMul", f"{CONTRIB}QLinearAdd", f"{CONTRIB}QLinearMul")
def _binary(op: Call) -> Value:
    return _stored(op, op.emit(_BINARY[op.type], _real(op, 0, -2), _real(op, 3)), 6)


@rule(f"{CONTRIB}QLinearConcat")
def _concat(op: Call) -> Value:
    parts = [_real(op, port) for port in range(2, max(len(op.inputs), 3), 3)]
    return _stored(op, op.emit("concat", *parts, axis=op.need("axis")), 0)


@rule(f"{CONTRIB}QLinearWhere")
def _where(op: Call) -> Value:
    return _stored(op, op.emit("where", op[0], _real(op, 1), _real(op, 4)), 7)


@rule(f"{CONTRIB}QLinearSigmoid")
def _sigmoid(op: Call) -> Value:
    return _stored(op, op.emit("sigmoid", _real(op, 0)), 3)


@rule(f"{CONTRIB}QLinearLeakyRelu")
def _leaky_relu(op: Call) -> Value:
    return _stored(op, op.emit("leaky_relu", _real(op, 0), alpha=op.get("alpha", 0.01)), 3)


@rule(f"{CONTRIB}QLinearSoftmax")
def _softmax(op: Call) -> Value:
    return _stored(op, softmax(op, _real(op, 0), "softmax", op.get("opset", 13)), 3)


@rule(f"{CONTRIB}QLinearGlobalAveragePool")
def _global_average_pool(op: Call) -> Value:
    x = _real(op, 0)
    axes = range(1, x.rank - 1) if op.get("channels_last") else range(2, x.rank)
    return _stored(op, op.emit("reduce", x, mode="mean", axes=tuple(axes), keepdims=True), 3)


@rule(f"{CONTRIB}QLinearAveragePool")
def _average_pool(op: Call) -> Value:
    return _stored(op, channels_first(op.emit, _real(op, 0), partial(pool, op, "avg_pool"), op.get("channels_last")), 3)
