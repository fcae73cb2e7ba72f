"""Ops that work along axes."""

from collections.abc import Callable

from graphconv.convert import UNKNOWN, TensorType, Value, axis_of, literal, product
from graphconv_onnx.ops.call import Call, Results, rule

_MODES = {
    "ReduceSum": "sum",
    "ReduceLogSum": "sum",
    "ReduceMean": "mean",
    "ReduceProd": "prod",
    "ReduceMax": "max",
    "ReduceMin": "min",
    "ReduceL1": "l1",
    "ReduceL2": "l2",
    "ReduceSumSquare": "sum_square",
    "ReduceLogSumExp": "logsumexp",
}
_BOOLEAN_MODES = {"max": "any", "min": "all"}
_SOFTMAXES = {"Softmax": "softmax", "LogSoftmax": "log_softmax", "Hardmax": "hardmax"}


@rule(*_MODES)
def _reduce(op: Call) -> Value:
    x, mode, given = op[0], _MODES[op.type], op.optional(1)
    if x.dtype == "bool":
        mode = _BOOLEAN_MODES.get(mode, mode)
    without_axes = () if op.get("noop_with_empty_axes") else None  # None stands for all
    axes = None if given is not None and given.size == 0 else op.integers("axes", 1)
    result = op.emit("reduce", x, mode=mode, axes=axes or without_axes, keepdims=bool(op.get("keepdims", 1)))
    return op.emit("log", result) if op.type == "ReduceLogSum" else result


def p_norm(op: Call, x: Value, total: Callable[[Value], Value]) -> Value:
    p = float(op.get("p", 2))
    op.require(p != 0, "its p is 0")
    return op.emit("pow", total(op.emit("pow", op.emit("abs", x), p)), 1 / p)


@rule("ArgMax", "ArgMin")
def _arg_reduce(op: Call) -> Value:
    mode, axis = op.type.removeprefix("Arg").lower(), op.get("axis", 0)
    keepdims, last = bool(op.get("keepdims", 1)), bool(op.get("select_last_index"))
    return op.emit("arg_reduce", op[0], mode=mode, axis=axis, keepdims=keepdims, last=last)


@rule("CumSum", "CumProd")
def _scan(op: Call) -> Value:
    mode, axis = op.type.removeprefix("Cum").lower(), op.integer("axis", 1, 0)
    exclusive, reverse = bool(op.get("exclusive")), bool(op.get("reverse"))
    return op.emit("scan", op[0], mode=mode, axis=axis, exclusive=exclusive, reverse=reverse)


@rule("LogCumSumExp", runs=False)
def _log_cum_sum_exp(op: Call) -> Results:
    return op.opaque(TensorType(op[0].shape, op[0].dtype), flops=3 * op[0].size)


@rule("TopK")
def _top_k(op: Call) -> Results:
    emit, x, k, largest = op.emit, op[0], op.size("k", 1), bool(op.get("largest", 1))
    op.require(x.rank > 0, "its input is a scalar")
    op.allow(sorted=1)
    axis = axis_of(op.get("axis", -1), x.rank)
    if k is not UNKNOWN:
        return emit.several("top_k", x, k=k, axis=axis, largest=largest)
    ranked = emit.several("top_k", x, k=x.dims[axis], axis=axis, largest=largest)
    return [emit("slice_by", each, literal(0), emit.reshape(op[1], ()), axis=axis) for each in ranked]


def _hardmax(op: Call, x: Value, axis: int) -> Value:
    winners = op.emit("arg_reduce", x, mode="max", axis=axis)
    return op.emit.move_axis(op.emit("one_hot", winners, depth=x.dims[axis], dtype=x.dtype), -1, axis)


def softmax(op: Call, x: Value, kind: str, opset: int) -> Value:
    """Before opset 13, a softmax runs over its axis and all later ones together."""
    op.require(x.rank > 0, "its input is a scalar")
    axis = axis_of(op.get("axis", -1 if opset >= 13 else 1), x.rank)
    rows = x if opset >= 13 or product(x.dims[axis + 1 :]) == 1 else op.emit.flatten(x, axis)
    result = _hardmax(op, rows, axis) if kind == "hardmax" else op.emit(kind, rows, axis=axis)
    return op.emit.reshape(result, x.dims)


@rule(*_SOFTMAXES)
def _softmax(op: Call) -> Value:
    return softmax(op, op[0], _SOFTMAXES[op.type], op.opset)
