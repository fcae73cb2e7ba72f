"""Quantised ops, spelt as the float op between a dequantisation and a quantisation, so they count as it does."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

from graphconv.errors import UnknownError
from graphconv.ir import Array, Value
from graphconv.ir.dtypes import is_integer
from graphconv.ops import Emitter, axis_of
from graphconv_onnx.ops.call import CONTRIB, RULES, Call, Results, Rule, rule
from graphconv_onnx.ops.extensions.fused import channels_last
from graphconv_onnx.ops.standard.attention import projected_attention
from graphconv_onnx.ops.standard.elementwise import plus, scaled
from graphconv_onnx.ops.standard.layers import conv, gemm, pool
from graphconv_onnx.ops.standard.recurrent import recurrent
from graphconv_onnx.ops.standard.reduction import along_axis
from graphconv_onnx.read.model import Op
from graphconv_onnx.read.tensors import Tensor, unpack


def _along(emit: Emitter, vector: Value | None, x: Value, axis: int) -> Value | None:
    """A scale or a zero point, shaped to broadcast along one axis of `x`."""
    if vector is None or vector.rank != 1:
        return vector
    if vector.size == 1:
        return emit.reshape(vector, ())
    return emit.unsqueeze(vector, range(1, x.rank - axis_of(axis, x.rank)))


def _per_block(emit: Emitter, blocks: Value, x: Value, axis: int, size: int) -> Value:
    """One entry per block along `axis`, repeated for each element of its block."""
    axis = axis_of(axis, blocks.rank)
    column = emit.unsqueeze(blocks, [axis + 1])
    repeated = emit("expand", column, shape=(size, *[1] * (blocks.rank - axis - 1)))
    return emit.slice(emit.flatten(repeated, axis, axis + 1), axis, 0, x.dims[axis])


def _settings(op: Call) -> list[Value | None]:
    x, axis, size = op[0], op.get("axis", 1), op.get("block_size")
    if size:
        return [each and _per_block(op.emit, each, x, axis, size) for each in (op[1], op.optional(2))]
    return [_along(op.emit, each, x, axis) for each in (op[1], op.optional(2))]


@rule("QuantizeLinear", f"{CONTRIB}QuantizeLinear")
def _quantize(op: Call) -> Value:
    zero = op.optional(2)
    to = op.dtype("output_dtype", zero.dtype if zero else "uint8")
    op.ignore("saturate", "precision")
    if not is_integer(to):
        op.approximate(f"rounding to {to}")
    return op.emit("quantize", op[0], *_settings(op), to=to)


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
    return _stored(op, channels_last(op.emit, _real(op, 0), layer, op.get("channels_last")), 6)


@rule(f"{CONTRIB}QGemm")
def _gemm(op: Call) -> Value:
    bias = _real_bias(op, 6)
    weight = _real(op, 3, 0 if op.get("transB") else 1)
    result = gemm(op, _real(op, 0), weight, bias and scaled(op.emit, bias, op.get("alpha", 1.0)))
    return result if op.optional(7) is None else _stored(op, result, 7)


def _round_trip(op: Call) -> Value:
    return op.emit("dequantize", *_dynamic(op.emit, op[0]))


@rule(f"{CONTRIB}DynamicQuantizeMatMul")
def _dynamic_matmul(op: Call) -> Value:
    return plus(op.emit, op.emit("matmul", _round_trip(op), _real(op, 1)), op.optional(4))


@rule(f"{CONTRIB}MatMulIntegerToFloat")
def _matmul_to_float(op: Call) -> Value:
    return plus(op.emit, op.emit("matmul", _real(op, 0, -2, (2, 4)), _real(op, 1, -1, (3, 5))), op.optional(6))


@rule(f"{CONTRIB}QAttention")
def _attention(op: Call) -> Results:
    return projected_attention(
        op, _real(op, 0, -1, (3, 6)), _real(op, 1, -1, (4, 7)), op.optional(5), op.optional(8), None
    )


@rule(f"{CONTRIB}DynamicQuantizeLSTM")
def _lstm(op: Call) -> Results:
    op.approximate("quantised products")
    return recurrent(op, "LSTM", *(op.emit.move_axis(op.emit.cast(op[port], op[0].dtype), 1, 2) for port in (1, 2)))


def unpacked(tensor: Tensor, name: str, reader: Op) -> Tensor:
    """MatMulNBits packs its weight into bytes, in padded blocks. Seen as [N, K] narrow integers, it counts right."""
    sizes = [reader.attrs.get(key, default) for key, default in (("N", 0), ("K", 0), ("bits", 4))]
    if reader.type != "MatMulNBits" or reader.inputs[1:2] != [name] or not all(type(n) is int and n > 0 for n in sizes):
        return tensor
    rows, columns, width = sizes
    if (
        width not in (2, 4, 8)
        or tensor.dtype != "uint8"
        or tensor.size % rows
        or tensor.size * 8 < rows * columns * width
    ):
        return tensor

    def elements() -> Array:
        packed = tensor.array().tobytes()
        return unpack(packed, f"uint{width}", len(packed) * 8 // width).reshape(rows, -1)[:, :columns]

    return replace(tensor, dims=(rows, columns), dtype=f"uint{width}", computed=elements if tensor.is_present else None)


def _digits(emit: Emitter, packed: Value, width: int) -> Value:
    """The narrow integers in each byte of the last axis, lowest first."""
    if width not in (2, 4, 8):
        raise UnknownError(f"its weights have {width} bits")
    parts = [
        emit("mod", emit("floor_div", emit.cast(packed, "int32"), 2**shift), 2**width) for shift in range(0, 8, width)
    ]
    return emit.flatten(emit.stack(parts, -1), -2)


@rule(f"{CONTRIB}MatMulNBits")
def _matmul_n_bits(op: Call) -> Value:
    emit, weight, zero = op.emit, op[1], op.optional(3)
    rows, columns, width, size = op.need("N"), op.need("K"), op.get("bits", 4), op.need("block_size")
    op.allow(weight_prepacked=0)
    if (weight.shape, weight.dtype) != ((rows, columns), f"uint{width}"):
        weight = emit.slice(_digits(emit, emit.reshape(weight, (rows, -1)), width), 1, 0, columns)
    if op.optional(4) is not None:
        op.approximate("reordered groups")
    if zero is not None:
        zero = emit.reshape(zero, (rows, -1))
        zero = _per_block(emit, _digits(emit, zero, width) if zero.dtype == "uint8" else zero, weight, 1, size)
    scale = _per_block(emit, emit.reshape(op[2], (rows, -1)), weight, 1, size)
    return emit("linear", op[0], emit("dequantize", weight, scale, zero or 2 ** (width - 1)), op.optional(5))


@rule(f"{CONTRIB}GatherBlockQuantized")
def _gather_blocks(op: Call) -> Value:
    emit, table = op.emit, op[0]
    rows = emit("gather", table, op[1], axis=op.get("gather_axis", 0))
    op.approximate("scales per block")
    return emit.cast(_digits(emit, rows, op.get("bits", 4)) if table.dtype == "uint8" else rows, op[2].dtype)


@rule(f"{CONTRIB}QLinearConcat")
def _concat(op: Call) -> Value:
    parts = [_real(op, port) for port in range(2, len(op.inputs), 3)]
    return _stored(op, op.emit("concat", *parts, axis=op.need("axis")), 0)


def _global_mean(op: Call, x: Value) -> Value:
    first = 1 if op.get("channels_last") else 2
    return op.emit("reduce", x, mode="mean", axes=tuple(range(first, first + x.rank - 2)), keepdims=True)


def _unary(function: Callable[[Call, Value], Value]) -> Rule:
    return lambda op: _stored(op, function(op, _real(op, 0)), 3)


def _binary(kind: str) -> Rule:
    return lambda op: _stored(op, op.emit(kind, _real(op, 0, -2), _real(op, 3)), 6)


RULES.update(
    {
        "DynamicQuantizeLinear": lambda op: _dynamic(op.emit, op[0]),
        "ConvInteger": lambda op: conv(op, _centred(op, 0, 1), _centred(op, 1, 0), None),
        "MatMulInteger": lambda op: op.emit("matmul", _centred(op, 0, -2), _centred(op, 1, -1)),
        "QLinearMatMul": _binary("matmul"),
        f"{CONTRIB}QLinearAdd": _binary("add"),
        f"{CONTRIB}QLinearMul": _binary("mul"),
        f"{CONTRIB}QLinearWhere": lambda op: _stored(op, op.emit("where", op[0], _real(op, 1), _real(op, 4)), 7),
        f"{CONTRIB}QLinearSigmoid": _unary(lambda op, x: op.emit("sigmoid", x)),
        f"{CONTRIB}QLinearLeakyRelu": _unary(lambda op, x: op.emit("leaky_relu", x, alpha=op.get("alpha", 0.01))),
        f"{CONTRIB}QLinearSoftmax": _unary(lambda op, x: along_axis(op, x, "softmax", op.get("opset", 13))),
        f"{CONTRIB}QLinearGlobalAveragePool": _unary(_global_mean),
        f"{CONTRIB}QLinearAveragePool": _unary(
            lambda op, x: channels_last(op.emit, x, partial(pool, op, "avg_pool"), op.get("channels_last"))
        ),
    }
)
