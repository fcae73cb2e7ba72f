"""Ops that work along axes."""

from collections.abc import Callable

from graphconv.ir import TensorType, Value, product
from graphconv.ops import axis_of, number
from graphconv_onnx.ops.call import RULES, Call, Results, rule

_MODES = {"Sum": "sum", "Mean": "mean", "Prod": "prod", "Max": "max", "Min": "min", "L1": "l1", "L2": "l2"}
_MODES |= {"SumSquare": "sum_square", "LogSumExp": "logsumexp"}


def _reduction(mode: str) -> Callable[[Call], Value]:
    def reduce(op: Call) -> Value:
        x, none_is_none = op[0], op.get("noop_with_empty_axes")
        given = op.optional(1)
        axes = () if given is not None and given.size == 0 else op.numbers("axes", 1)
        how = {"max": "any", "min": "all"}.get(mode, mode) if x.dtype == "bool" else mode
        return op.emit(
            "reduce", x, mode=how, axes=axes or (() if none_is_none else None), keepdims=op.get("keepdims", 1)
        )

    return reduce


RULES.update({f"Reduce{name}": _reduction(mode) for name, mode in _MODES.items()})
RULES["ReduceLogSum"] = lambda op: op.emit("log", _reduction("sum")(op))


@rule("GlobalAveragePool", "GlobalMaxPool")
def _global_pool(op: Call) -> Value:
    mode = "mean" if op.type == "GlobalAveragePool" else "max"
    return op.emit("reduce", op[0], mode=mode, axes=tuple(range(2, op[0].rank)), keepdims=True)


def p_norm(op: Call, x: Value, total: Callable[[Value], Value]) -> Value:
    p = float(op.get("p", 2))
    return op.emit("pow", total(op.emit("pow", op.emit("abs", x), p)), 1 / p)


@rule("GlobalLpPool")
def _global_lp_pool(op: Call) -> Value:
    return p_norm(op, op[0], lambda x: op.emit("reduce", x, mode="sum", axes=tuple(range(2, x.rank)), keepdims=True))


@rule("ArgMax", "ArgMin")
def _arg_reduce(op: Call) -> Value:
    keepdims, last = bool(op.get("keepdims", 1)), bool(op.get("select_last_index"))
    return op.emit("arg_reduce", op[0], mode=op.type[3:].lower(), axis=op.get("axis", 0), keepdims=keepdims, last=last)


@rule("CumSum", "CumProd")
def _scan(op: Call) -> Value:
    exclusive, reverse = bool(op.get("exclusive")), bool(op.get("reverse"))
    axis = op.scalar("axis", 1, 0)
    return op.emit("scan", op[0], mode=op.type[3:].lower(), axis=axis, exclusive=exclusive, reverse=reverse)


@rule("TopK")
def _top_k(op: Call) -> Results:
    k = op.need("k") if op.optional(1) is None else op.sizes("k", 1)[0]
    op.allow(sorted=1)
    return op.emit.several("top_k", op[0], k=k, axis=op.get("axis", -1), largest=bool(op.get("largest", 1)))


@rule("LogCumSumExp")
def _log_cum_sum_exp(op: Call) -> Results:
    return op.opaque(TensorType(op[0].shape, op[0].dtype), flops=3 * op[0].size)


def _hardmax(op: Call, x: Value, axis: int) -> Value:
    winners = op.emit("arg_reduce", x, mode="max", axis=axis)
    return op.emit.move_axis(op.emit("one_hot", winners, depth=number(x.dims[axis]), dtype=x.dtype), -1, axis)


def along_axis(op: Call, x: Value, kind: str, opset: int) -> Value:
    """Before opset 13, a softmax runs over its axis and all later ones together."""
    axis = axis_of(op.get("axis", -1 if opset >= 13 else 1), x.rank)
    rows = x if opset >= 13 or product(x.dims[axis + 1 :]) == 1 else op.emit.flatten(x, axis)
    return op.emit.reshape(_hardmax(op, rows, axis) if kind == "hardmax" else op.emit(kind, rows, axis=axis), x.dims)


RULES.update(
    {
        "Softmax": lambda op: along_axis(op, op[0], "softmax", op.opset),
        "LogSoftmax": lambda op: along_axis(op, op[0], "log_softmax", op.opset),
        "Hardmax": lambda op: along_axis(op, op[0], "hardmax", op.opset),
    }
)
