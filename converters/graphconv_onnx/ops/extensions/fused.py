"""What onnxruntime's optimisers make of several ops."""

from collections.abc import Callable

from graphconv.ir import Value
from graphconv.ops import Emitter
from graphconv_onnx.ops.call import CONTRIB, RULES, Call, Results, rule
from graphconv_onnx.ops.standard.elementwise import activation, plus, scaled, swish
from graphconv_onnx.ops.standard.layers import conv, gemm, layer_norm, pool

_BERT_EPSILON = 1e-12


def channels_last(emit: Emitter, x: Value, layer: Callable[[Value], Value], applies: bool = True) -> Value:
    return emit.move_axis(layer(emit.move_axis(x, -1, 1)), 1, -1) if applies else layer(x)


@rule(f"{CONTRIB}FusedConv", f"{CONTRIB}NhwcConv", f"{CONTRIB}NhwcFusedConv")
def _conv(op: Call) -> Value:
    weight = op.emit.move_axis(op[1], -1, 1) if op.type == "NhwcConv" else op[1]
    result = channels_last(op.emit, op[0], lambda x: conv(op, x, weight, op.optional(2)), op.type != "FusedConv")
    return activation(op, plus(op.emit, result, op.optional(3)), op.get("activation"), op.get("activation_params", ()))


@rule(f"{CONTRIB}FusedGemm")
def _gemm(op: Call) -> Value:
    parameters = [op.get(f"activation_{name}") for name in ("alpha", "beta", "gamma")]
    name = op.get("activation")
    return activation(op, gemm(op, op[0], op[1], op.optional(2)), name, parameters[:: 2 if name == "Selu" else 1])


@rule(f"{CONTRIB}FusedMatMul", f"{CONTRIB}TransposeMatMul")
def _matmul(op: Call) -> Value:
    operands = []
    for x, side in ((op[0], "A"), (op[1], "B")):
        x = op.emit.move_axis(x, 0, -2) if op.get(f"transBatch{side}") else x
        operands.append(op.emit.move_axis(x, -1, -2) if op.get(f"trans{side}") and x.rank > 1 else x)
    return scaled(op.emit, op.emit("matmul", *operands), op.get("alpha", 1.0))


@rule(f"{CONTRIB}SkipLayerNormalization", f"{CONTRIB}SkipSimplifiedLayerNormalization")
def _skip_layer_norm(op: Call) -> Results:
    """The bias is that of the linear layer before it."""
    is_rms = "Simplified" in op.type
    total = op.emit("add", plus(op.emit, op[0], op.optional(3 if is_rms else 4)), op[1])
    kind, shift = ("rms_norm", None) if is_rms else ("layer_norm", op.optional(3))
    return *layer_norm(op, kind, total, op[2], shift, _BERT_EPSILON), total


@rule(f"{CONTRIB}EmbedLayerNormalization")
def _embed_layer_norm(op: Call) -> Results:
    emit, words, segments, mask = op.emit, op[0], op.optional(1), op.optional(7)
    op.ignore("mask_index_type")
    places = op.optional(8) or emit("range", start=0, stop=words.dims[1], step=1, dtype="int64")
    total = plus(emit, emit("gather", op[2], words), segments and emit("gather", op[4], segments))
    total = emit("add", total, emit("gather", op[3], places))
    result = emit("layer_norm", total, op[5], op[6], axes=[-1], epsilon=op.get("epsilon", _BERT_EPSILON))
    if mask is None:
        return result, emit("fill", shape=words.dims[:1], value=0, dtype="int32"), total
    return result, emit("reduce", mask, mode="sum", axes=[1]), total


@rule(f"{CONTRIB}GroupNorm")
def _group_norm(op: Call) -> Value:
    def normalised(x: Value) -> Value:
        return op.emit("group_norm", x, op[1], op[2], groups=op.need("groups"), epsilon=op.get("epsilon", 1e-5))

    result = channels_last(op.emit, op[0], normalised, op.get("channels_last", 1))
    return op.emit("silu", result) if op.get("activation") else result


@rule(f"{CONTRIB}BiasSplitGelu")
def _bias_split_gelu(op: Call) -> Value:
    values, gates = op.emit.split(op.emit("add", op[0], op[1]), -1, [op[0].dims[-1] // 2] * 2)
    return op.emit("mul", values, op.emit("gelu", gates))


def _fast_gelu(op: Call, x: Value, bias: Value | None) -> Value:
    return op.emit("gelu", plus(op.emit, x, bias), approximate="tanh")


RULES.update(
    {
        f"{CONTRIB}BiasGelu": lambda op: op.emit("gelu", op.emit("add", op[0], op[1])),
        f"{CONTRIB}FastGelu": lambda op: _fast_gelu(op, op[0], op.optional(1)),
        f"{CONTRIB}GemmFastGelu": lambda op: _fast_gelu(op, op.emit("matmul", op[0], op[1]), op.optional(2)),
        f"{CONTRIB}QuickGelu": lambda op: swish(op.emit, op[0], op.get("alpha", 1.702)),
        f"{CONTRIB}BiasAdd": lambda op: op.emit("add", op.emit("add", op[0], op[1]), op[2]),
        f"{CONTRIB}NhwcMaxPool": lambda op: channels_last(op.emit, op[0], lambda x: pool(op, "max_pool", x)),
    }
)
