"""What onnxruntime's optimisers make of several ops."""

from collections.abc import Sequence

from graphconv.convert import Value, channels_first, product
from graphconv_onnx.ops.call import CONTRIB, Call, Results, rule
from graphconv_onnx.ops.standard.elementwise import activation, plus, scaled, swish
from graphconv_onnx.ops.standard.indexing import positions
from graphconv_onnx.ops.standard.layers import conv, gemm
from graphconv_onnx.ops.standard.normalisation import layer_norm
from graphconv_onnx.ops.standard.pooling import pool

_BERT_EPSILON = 1e-12


def fused_conv(op: Call, x: Value, weight: Value, channels_last: bool = False) -> Value:
    """A convolution, then the sum with an optional fourth input, then an activation."""
    result = channels_first(op.emit, x, lambda x: conv(op, x, weight, op.optional(2)), channels_last)
    result = plus(op.emit, result, op.optional(3))
    return activation(op, result, op.get("activation"), op.get("activation_params", ()))


@rule(f"{CONTRIB}FusedConv", f"{CONTRIB}NhwcConv", f"{CONTRIB}NhwcFusedConv")
def _conv(op: Call) -> Value:
    weight = op.emit.move_axis(op[1], -1, 1) if op.type == "NhwcConv" else op[1]
    return fused_conv(op, op[0], weight, channels_last=op.type != "FusedConv")


@rule(f"{CONTRIB}NhwcMaxPool")
def _max_pool(op: Call) -> Value:
    return channels_first(op.emit, op[0], lambda x: pool(op, "max_pool", x))


@rule(f"{CONTRIB}FusedGemm")
def _gemm(op: Call) -> Value:
    name = op.get("activation")
    alpha, beta, gamma = (op.get(f"activation_{letter}") for letter in ("alpha", "beta", "gamma"))
    return activation(op, gemm(op, op[0], op[1], op.optional(2)), name, (alpha, gamma if name == "Selu" else beta))


@rule(f"{CONTRIB}FusedMatMul", f"{CONTRIB}TransposeMatMul")
def _matmul(op: Call) -> Value:
    operands = []
    for x, side in ((op[0], "A"), (op[1], "B")):
        if op.get(f"transBatch{side}"):
            x = op.emit.move_axis(x, 0, -2)
        if op.get(f"trans{side}") and x.rank > 1:
            x = op.emit.move_axis(x, -1, -2)
        operands.append(x)
    return scaled(op.emit, op.emit("matmul", *operands), op.get("alpha", 1.0))


@rule(f"{CONTRIB}SkipLayerNormalization", f"{CONTRIB}SkipSimplifiedLayerNormalization")
def _skip_layer_norm(op: Call) -> Results:
    """Its last input is the bias of the linear layer before it."""
    is_rms = "Simplified" in op.type
    total = op.emit("add", plus(op.emit, op[0], op.optional(3 if is_rms else 4)), op[1])
    kind, shift = ("rms_norm", None) if is_rms else ("layer_norm", op.optional(3))
    return *layer_norm(op, kind, total, op[2], shift, _BERT_EPSILON), total


def embed_layer_norm(op: Call, weights: Sequence[Value | None], places: Value | None) -> Results:
    """The weights are the tables of words, positions and segments, and the norm's scale and bias."""
    emit, words, segments, mask = op.emit, op.ranked(0, 2), op.optional(1), op.optional(7)
    word_table, position_table, segment_table, scale, shift = weights
    op.require(bool(word_table and position_table and (segment_table or not segments)), "it lacks a table")
    op.ignore("mask_index_type")
    total = plus(emit, emit("gather", word_table, words), segments and emit("gather", segment_table, segments))
    total = emit("add", total, emit("gather", position_table, places or positions(emit, words.dims[1])))
    result = emit("layer_norm", total, scale, shift, axes=[-1], epsilon=op.get("epsilon", _BERT_EPSILON))
    if mask is None:
        return result, emit("fill", shape=words.dims[:1], value=0, dtype="int32"), total
    return result, emit("reduce", mask, mode="sum", axes=[1]), total


@rule(f"{CONTRIB}EmbedLayerNormalization")
def _embed_layer_norm(op: Call) -> Results:
    return embed_layer_norm(op, [op.optional(port) for port in range(2, 7)], op.optional(8))


@rule(f"{CONTRIB}GroupNorm")
def _group_norm(op: Call) -> Value:
    def normalised(x: Value) -> Value:
        return op.emit("group_norm", x, op[1], op[2], groups=op.count("groups"), epsilon=op.get("epsilon", 1e-5))

    result = channels_first(op.emit, op.ranked(0, 4), normalised, op.get("channels_last", 1))
    return op.emit("silu", result) if op.get("activation") else result


@rule(f"{CONTRIB}BiasSplitGelu")
def _bias_split_gelu(op: Call) -> Value:
    values, gates = op.emit.split(op.emit("add", op[0], op[1]), -1, [op.ranked(0, 3).dims[-1] // 2] * 2)
    return op.emit("mul", values, op.emit("gelu", gates))


@rule(f"{CONTRIB}BiasGelu", f"{CONTRIB}FastGelu")
def _bias_gelu(op: Call) -> Value:
    approximate = "tanh" if op.type == "FastGelu" else "none"
    return op.emit("gelu", plus(op.emit, op[0], op.optional(1)), approximate=approximate)


@rule(f"{CONTRIB}GemmFastGelu")
def _gemm_fast_gelu(op: Call) -> Value:
    return op.emit("gelu", plus(op.emit, op.emit("matmul", op[0], op[1]), op.optional(2)), approximate="tanh")


@rule(f"{CONTRIB}QuickGelu")
def _quick_gelu(op: Call) -> Value:
    return swish(op.emit, op[0], op.get("alpha", 1.702))


@rule(f"{CONTRIB}BiasAdd")
def _bias_add(op: Call) -> Value:
    return op.emit("add", op.emit("add", op[0], op[1]), op[2])


@rule(f"{CONTRIB}MoE", f"{CONTRIB}QMoE", runs=False)
def _mixture_of_experts(op: Call) -> Results:
    """Each token goes through the two or three layers of `k` experts. A layer's weight has the experts first."""
    x, ports = op.ranked(0, 2, 3), (2, 4, 6) if op.type == "MoE" else (2, 5, 8)
    layers = [op.ranked(port, 3) for port in ports if op.optional(port) is not None]
    if op.type == "QMoE" and op.get("expert_weight_bits", 4) < 8:
        op.require(all(layer.dtype != "uint8" for layer in layers), "its packed weights are not stored in the file")
    visits = product(x.dims[:-1]) * op.count("k", 1)
    macs = visits * sum(product(layer.dims[1:]) for layer in layers)
    return op.opaque(x.type, macs=macs, flops=visits * sum(layer.dims[1] for layer in layers))
