"""Convolutions, products, pooling and normalisations."""

from collections.abc import Sequence
from typing import Any

from graphconv.ir import UNKNOWN, TensorType, Value, product
from graphconv.ops import axis_of, number
from graphconv.ops.windows import per_axis, settle_window, span
from graphconv_onnx.ops.call import RULES, Call, Results, rule
from graphconv_onnx.ops.standard.elementwise import plus, scaled
from graphconv_onnx.ops.standard.reduction import p_norm


def _pairs(pads: Sequence[int]) -> Any:
    """ONNX lists all starts, then all ends."""
    return list(zip(pads[: len(pads) // 2], pads[len(pads) // 2 :], strict=True)) or 0


def _window(op: Call) -> dict[str, Any]:
    auto_pad, pads, strides = op.get("auto_pad", "NOTSET"), _pairs(op.get("pads", ())), op.get("strides") or 1
    if auto_pad.startswith("SAME"):
        pads = auto_pad.lower()
    return {"strides": strides, "pads": 0 if auto_pad == "VALID" else pads, "dilations": op.get("dilations") or 1}


def _sized(op: Call, x: Value, rank: int) -> Value:
    """A window fixes its input's rank, so the net's shapes resume there after an op that nothing knows."""
    return op.emit("reshape", x, shape=(UNKNOWN,) * rank) if x.shape is None else x


def conv(op: Call, x: Value, weight: Value, bias: Value | None) -> Value:
    x = _sized(op, x, weight.rank)
    return op.emit("conv", x, weight, bias, groups=op.get("group", 1), **_window(op))


@rule("ConvTranspose")
def _conv_transpose(op: Call) -> Value:
    weight = op[1]
    x, spatial = _sized(op, op[0], weight.rank), weight.rank - 2
    window, wanted = _window(op), op.get("output_shape")
    extra = per_axis(op.get("output_padding") or 0, spatial)
    if wanted or isinstance(window["pads"], str):
        strides, dilations = (per_axis(window[key], spatial) for key in ("strides", "dilations"))
        totals = [
            span(number(k), d) + e - s for k, d, e, s in zip(weight.dims[2:], dilations, extra, strides, strict=True)
        ]
        if wanted:
            sizes = zip(totals, x.dims[2:], strides, wanted[-spatial:], strict=True)
            totals = [total + number(size) * stride - target for total, size, stride, target in sizes]
        order = 1 if window["pads"] == "same_upper" else -1
        window["pads"] = [(max(total, 0) // 2, max(total, 0) - max(total, 0) // 2)[::order] for total in totals]
        extra = tuple(e - min(total, 0) for e, total in zip(extra, totals, strict=True))
    return op.emit(
        "conv_transpose", x, weight, op.optional(2), groups=op.get("group", 1), output_padding=extra, **window
    )


@rule("DeformConv")
def _deform_conv(op: Call) -> Value:
    op.approximate("offsets")
    return conv(op, op[0], op[1], op.optional(3))


def gemm(op: Call, a: Value, b: Value, c: Value | None) -> Value:
    emit, alpha, beta = op.emit, op.get("alpha", 1.0), op.get("beta", 1.0)
    op.ignore("broadcast")
    a = _sized(op, a, 2)
    if a.rank > 2 and op.opset < 7:  # early exporters relied on Caffe2, which flattens
        a = emit.flatten(a, 1)
    a = emit.move_axis(a, -1, -2) if op.get("transA") and a.rank > 1 else a
    weight = b if op.get("transB") else emit.transpose(b, (1, 0))
    if c is None or beta == 0:
        return scaled(emit, emit("linear", a, weight), alpha)
    if alpha == beta == 1 and c.shape in (weight.dims[:1], (1, weight.dims[0])):
        return emit("linear", a, weight, emit.reshape(c, weight.dims[:1]))
    return emit("add", scaled(emit, emit("linear", a, weight), alpha), scaled(emit, c, beta))


@rule("GroupedMatMul")
def _grouped_matmul(op: Call) -> Value:
    emit, choices, bias = op.emit, op[2], op.optional(3)
    weights = emit("gather", emit.move_axis(op[1], 1, 2) if op.get("transB") else op[1], choices)
    result = emit.squeeze(emit("matmul", emit.unsqueeze(op[0], (1, 2)), weights), (2,))
    return plus(emit, result, bias and emit("gather", bias, choices))


def pool(op: Call, kind: str, x: Value) -> Value:
    kernel = op.need("kernel_shape")
    x = _sized(op, x, len(kernel) + 2)
    window = _window(op)
    ceil_mode = bool(op.get("ceil_mode")) and not isinstance(window["pads"], str)
    if kind == "avg_pool":
        window["count_pad"] = bool(op.get("count_include_pad"))
    return op.emit(kind, x, kernel=kernel, ceil_mode=ceil_mode, **window)


@rule("MaxPool")
def _max_pool(op: Call) -> Results:
    op.ignore("storage_order")
    pooled = pool(op, "max_pool", op[0])
    return pooled, op.side_output(1, pooled.shape, "int64")


@rule("MaxUnpool")
def _max_unpool(op: Call) -> Results:
    x, kernel = op[0], op.need("kernel_shape")
    if op.optional(2) is not None:
        return op.opaque(TensorType(op.sizes("output_shape", 2), x.dtype))
    window = settle_window(x, kernel, **_window(op))
    per_side = zip(x.dims[2:], kernel, window["strides"], window["pads"], strict=True)
    return op.opaque(TensorType((*x.dims[:2], *((n - 1) * s + k - sum(pads) for n, k, s, pads in per_side)), x.dtype))


@rule("Col2Im")
def _col2im(op: Call) -> Results:
    (batch, rows, _), block = op[0].dims, product(op.sizes("block_shape", 2))
    return op.opaque(TensorType((batch, rows // block, *op.sizes("image_shape", 1)), op[0].dtype), flops=op[0].size)


@rule("BatchNormalization")
def _batch_norm(op: Call) -> Results:
    op.allow(spatial=1)
    training = bool(op.get("training_mode", op.opset >= 7 and any(op.outputs[1:])))
    x, *vectors = (op[port] for port in range(5))
    result = op.emit("batch_norm", x, *vectors, epsilon=op.get("epsilon", 1e-5), training=training)
    return result, *(op.side_output(port, op[3].shape, op[3].dtype) for port in range(1, len(op.outputs)))


def layer_norm(op: Call, kind: str, x: Value, scale: Value, bias: Value | None, epsilon: float = 1e-5) -> list[Any]:
    """The result, then its optional statistics."""
    axis = axis_of(op.get("axis", -1), x.rank)
    result = op.emit(kind, x, scale, bias, axes=tuple(range(axis, x.rank)), epsilon=op.get("epsilon", epsilon))
    reduced = x.dims[:axis] + (1,) * (x.rank - axis)
    return [result, *(op.side_output(port, reduced, "float32") for port in (1, 2))]


@rule("InstanceNormalization")
def _instance_norm(op: Call) -> Value:
    return op.emit("group_norm", op[0], op[1], op[2], groups=number(op[1].size), epsilon=op.get("epsilon", 1e-5))


@rule("GroupNormalization")
def _group_norm(op: Call) -> Value:
    """Opset 18 has one scale per group, later ones have one per channel."""
    emit, x, groups, vectors = op.emit, op[0], op.need("num_groups"), [op[1], op[2]]
    if vectors[0].size == groups != x.dims[1]:
        spread = (emit("expand", emit.unsqueeze(v, [1]), shape=(groups, x.dims[1] // groups)) for v in vectors)
        vectors = [emit.flatten(vector) for vector in spread]
    return emit("group_norm", x, *vectors, groups=groups, epsilon=op.get("epsilon", 1e-5))


@rule("LpNormalization")
def _lp_normalization(op: Call) -> Value:
    emit, x = op.emit, op[0]
    norm = emit("reduce", x, mode={1: "l1", 2: "l2"}[op.get("p", 2)], axes=[op.get("axis", -1)], keepdims=True)
    return emit("div", x, emit("where", emit("equal", norm, 0), 1, norm))


@rule("MeanVarianceNormalization")
def _mean_variance_normalization(op: Call) -> Value:
    emit, x, along = op.emit, op[0], {"axes": op.get("axes", (0, 2, 3)) or None, "keepdims": True}
    spread = emit("add", emit("sqrt", emit("reduce", x, mode="var", **along)), op.get("epsilon", 1e-9))
    return emit("div", emit("sub", x, emit("reduce", x, mode="mean", **along)), spread)


@rule("LRN")
def _lrn(op: Call) -> Value:
    given = {name: op.get(name) for name in ("alpha", "beta", "bias") if op.get(name) is not None}
    return op.emit("lrn", op[0], size=op.need("size"), **given)


RULES.update(
    {
        "Conv": lambda op: conv(op, op[0], op[1], op.optional(2)),
        "Gemm": lambda op: gemm(op, op[0], op[1], op.optional(2)),
        "MatMul": lambda op: op.emit("matmul", op[0], op[1]),
        "Einsum": lambda op: op.emit("einsum", *op.given, equation=op.need("equation")),
        "AveragePool": lambda op: pool(op, "avg_pool", op[0]),
        "LpPool": lambda op: p_norm(op, op[0], lambda x: pool(op, "sum_pool", x)),
        "LayerNormalization": lambda op: layer_norm(op, "layer_norm", op[0], op[1], op.optional(2)),
        "RMSNormalization": lambda op: layer_norm(op, "rms_norm", op[0], op[1], None),
        "SimplifiedLayerNormalization": lambda op: layer_norm(op, "rms_norm", op[0], op[1], None),
        "Det": lambda op: op.opaque(TensorType(op[0].dims[:-2], op[0].dtype), flops=op[0].size * op[0].dims[-1]),
    }
)
