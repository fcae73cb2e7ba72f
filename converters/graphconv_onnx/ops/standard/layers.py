"""Convolutions and matrix products."""

from collections.abc import Sequence
from typing import Any

from graphconv.convert import Dim, TensorType, Value, number, per_axis, span
from graphconv_onnx.ops.call import CONTRIB, Call, Results, rule
from graphconv_onnx.ops.standard.elementwise import plus, scaled
from graphconv_onnx.ops.standard.pooling import window, with_rank


def conv(op: Call, x: Value, weight: Value, bias: Value | None) -> Value:
    op.require(weight.rank > 2, "its weight has no spatial axes")
    return op.emit("conv", with_rank(op, x, weight.rank), weight, bias, groups=op.count("group", 1), **window(op))


@rule("Conv")
def _conv(op: Call) -> Value:
    return conv(op, op[0], op[1], op.optional(2))


@rule("ConvTranspose")
def _conv_transpose(op: Call) -> Value:
    weight = op[1]
    op.require(weight.rank > 2, "its weight has no spatial axes")
    x, attrs = with_rank(op, op[0], weight.rank), window(op)
    attrs["output_padding"] = per_axis(op.get("output_padding") or 0, weight.rank - 2)
    wanted = op.get("output_shape")
    if wanted or isinstance(attrs["pads"], str):
        op.require(x.rank == weight.rank, "the ranks of its input and its weight differ")
        attrs |= _pads_for_size(x.dims[2:], weight.dims[2:], wanted, **attrs)
    return op.emit("conv_transpose", x, weight, op.optional(2), groups=op.count("group", 1), **attrs)


def _pads_for_size(
    sizes: Sequence[Dim], kernel: Sequence[Dim], wanted: Sequence[int] | None, **attrs: Any
) -> dict[str, Any]:
    """The pads that give the `wanted` output size, or else the input's size times the stride."""
    rank = len(kernel)
    strides, dilations = per_axis(attrs["strides"], rank), per_axis(attrs["dilations"], rank)
    targets = per_axis(wanted[-rank:], rank) if wanted else None
    pads, output_padding = [], []
    for axis, extra in enumerate(attrs["output_padding"]):
        excess = span(number(kernel[axis]), dilations[axis]) + extra - strides[axis]
        if targets:
            excess += number(sizes[axis]) * strides[axis] - targets[axis]
        smaller = max(excess, 0) // 2
        larger = max(excess, 0) - smaller
        pads.append((smaller, larger) if attrs["pads"] == "same_upper" else (larger, smaller))
        output_padding.append(extra + max(-excess, 0))
    return {"pads": pads, "output_padding": output_padding}


@rule("DeformConv", runs=False)
def _deform_conv(op: Call) -> Value:
    op.cost_only("offsets")
    return conv(op, op[0], op[1], op.optional(3))


def gemm(op: Call, a: Value, b: Value, c: Value | None) -> Value:
    emit, alpha, beta = op.emit, op.get("alpha", 1.0), op.get("beta", 1.0)
    op.ignore("broadcast")
    a = with_rank(op, a, 2)
    op.require(a.rank > 0 and b.rank == 2, "its operands are no matrices")
    if a.rank > 2 and op.opset < 7:  # early exporters relied on Caffe2, which flattens
        a = emit.flatten(a, 1)
    if op.get("transA") and a.rank > 1:
        a = emit.move_axis(a, -1, -2)
    weight = b if op.get("transB") else emit.transpose(b, (1, 0))
    if c is None or beta == 0:
        return scaled(emit, emit("linear", a, weight), alpha)
    if alpha == beta == 1 and c.shape in (weight.dims[:1], (1, weight.dims[0])):
        return emit("linear", a, weight, emit.reshape(c, weight.dims[:1]))
    return emit("add", scaled(emit, emit("linear", a, weight), alpha), scaled(emit, c, beta))


@rule("Gemm")
def _gemm(op: Call) -> Value:
    return gemm(op, op[0], op[1], op.optional(2))


@rule("MatMul")
def _matmul(op: Call) -> Value:
    return op.emit("matmul", op[0], op[1])


@rule("GroupedMatMul")
def _grouped_matmul(op: Call) -> Value:
    emit, weights, choices, bias = op.emit, op[1], op[2], op.optional(3)
    if op.get("transB"):
        weights = emit.move_axis(weights, 1, 2)
    result = emit("matmul", emit.unsqueeze(op[0], (1, 2)), emit("gather", weights, choices))
    return plus(emit, emit.squeeze(result, (2,)), bias and emit("gather", bias, choices))


@rule("Einsum")
def _einsum(op: Call) -> Value:
    return op.emit("einsum", *op.given, equation=op.need("equation"))


@rule("Det", runs=False)
def _det(op: Call) -> Results:
    x = op[0]
    op.require(x.rank >= 2, "its input is no matrix")
    return op.opaque(TensorType(x.dims[:-2], x.dtype), flops=x.size * x.dims[-1])


@rule(f"{CONTRIB}Inverse")
def _inverse(op: Call) -> Value:
    op.require(op[0].rank >= 2, "its input is no matrix")
    return op.emit("inverse", op[0])


@rule(f"{CONTRIB}CDist")
def _distances(op: Call) -> Value:
    """The distance between each row of one matrix and each row of another, from their product."""
    emit, a, b = op.emit, op.ranked(0, 2), op.ranked(1, 2)
    a_squared = emit("reduce", a, mode="sum_square", axes=[1], keepdims=True)
    b_squared = emit("reduce", b, mode="sum_square", axes=[1])
    squares = emit("sub", emit("add", a_squared, b_squared), emit("mul", emit("linear", a, b), 2))
    squares = emit("relu", squares)
    return emit("sqrt", squares) if op.choice("metric", "sqeuclidean", "euclidean") == "euclidean" else squares
