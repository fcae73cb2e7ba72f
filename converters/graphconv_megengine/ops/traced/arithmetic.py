"""`megengine.functional.elemwise`, `.math` and `.loss`, and the operators of tensors, under MegEngine's signatures."""

import math
from collections.abc import Callable, Sequence
from typing import Any

from graphconv.convert import Emitter, Rule, Value
from graphconv_megengine.ops import OPERATORS
from graphconv_megengine.ops.elementwise import elemwise
from graphconv_megengine.ops.indexing import pick_one
from graphconv_megengine.ops.layers import matrix_product
from graphconv_megengine.ops.reduction import UNSORTED, ranked
from graphconv_megengine.ops.support import choose
from graphconv_megengine.ops.traced.arguments import axes, plain, tensors

_KEEP_INTEGERS = """ABS ADD AND CEIL CLIP FLOOR FLOOR_DIV FUSE_ADD_RELU FUSE_MUL_ADD3 MAX MIN MOD MUL NEGATE NOT OR RELU
    ROUND SHL SHR SIGN SQUARE SUB XOR"""
_SAME_NAME = """abs acos acosh add asin asinh atan2 atanh ceil cos cosh exp expm1 floor floor_div gelu hsigmoid log
    log1p logsigmoid mod mul pow prelu relu relu6 round sigmoid sign silu sin sinh softplus sqrt square sub tan tanh"""
_MODES = {
    **{name: name.upper() for name in _SAME_NAME.split()},
    **{f"logical_{name}": name.upper() for name in ("and", "or", "xor", "not")},
    "div": "TRUE_DIV",
    "neg": "NEGATE",
    "maximum": "MAX",
    "minimum": "MIN",
    "logaddexp": "LOG_SUM_EXP",
    "left_shift": "SHL",
    "right_shift": "SHR",
    "hswish": "H_SWISH",
}
_BINARY = {"truediv": "TRUE_DIV", "floordiv": "FLOOR_DIV", "lshift": "SHL", "rshift": "SHR"}
_BINARY |= {name: name.upper() for name in ("add", "sub", "mul", "mod", "pow", "and", "or", "xor")}
_UNARY = {"neg": "NEGATE", "pos": "IDENTITY", "invert": "NOT"}
_UNARY |= {name: name.upper() for name in ("abs", "round", "floor", "ceil")}
_COMPARISONS = {"lt": "less", "le": "less_equal", "gt": "greater", "ge": "greater_equal", "eq": "equal"}
_COMPARISONS |= {"ne": "not_equal"}


def apply_mode(emit: Emitter, mode: str, *operands: Any) -> Value:
    floats = mode not in _KEEP_INTEGERS.split() and mode != "IDENTITY"
    return elemwise(emit, *tensors(emit, *operands, floats=floats), mode=mode)


def _mode(mode: str, swapped: bool = False) -> Rule:
    return lambda emit, *operands: apply_mode(emit, mode, *(operands[::-1] if swapped else operands))


def _predicate(kind: str) -> Rule:
    return lambda emit, *operands: emit(kind, *tensors(emit, *operands))


def _clip(emit: Emitter, x: Value, lower: Any = None, upper: Any = None) -> Value:
    if lower is None or upper is None:
        return apply_mode(emit, "MIN", x, upper) if lower is None else apply_mode(emit, "MAX", x, lower)
    return apply_mode(emit, "CLIP", x, lower, upper)


def _reduction(mode: str) -> Rule:
    def rule(emit: Emitter, x: Value, axis: Any = None, keepdims: bool = False) -> Value:
        x = x if mode in ("sum", "prod", "min", "max") else tensors(emit, x, floats=True)[0]
        return emit("reduce", x, mode=mode, axes=axes(axis), keepdims=keepdims)

    return rule


def _position_of(mode: str) -> Rule:
    def rule(emit: Emitter, x: Value, axis: Any = None, keepdims: bool = False) -> Value:
        x = emit.reshape(x, [-1]) if axis is None else x
        for each in sorted((each % x.rank for each in axes(axis) or (0,)), reverse=True):
            x = emit("arg_reduce", x, mode=mode, axis=each, keepdims=keepdims)
        return x

    return rule


def _sort(emit: Emitter, x: Value, descending: bool = False) -> Sequence[Value]:
    return ranked(emit, x, x.dims[-1], descending)


def _top_k(
    emit: Emitter, x: Value, k: Any, descending: bool = True, kth_only: bool = False, no_sort: bool = False
) -> Sequence[Value]:
    if no_sort and not kth_only:
        emit.approximate(UNSORTED)
    found = ranked(emit, x, plain(k), descending)
    return [emit.select(each, -1, -1) for each in found] if kth_only else found


def _norm(emit: Emitter, x: Value, ord: float | None = None, axis: Any = None, keepdims: bool = False) -> Value:
    ord, along = 2 if ord is None else ord, {"axes": axes(axis), "keepdims": keepdims}
    if ord in (1, 2):
        return emit("reduce", x, mode=f"l{ord:.0f}", **along)
    if math.isinf(ord):
        return emit("reduce", emit("abs", x), mode="max" if ord > 0 else "min")
    if ord == 0:
        return emit("reduce", emit("not_equal", x, 0), mode="sum", **along)
    return emit("pow", emit("reduce", emit("pow", emit("abs", x), ord), mode="sum", **along), 1 / ord)


def _normalize(emit: Emitter, x: Value, ord: float | None = None, axis: Any = None, eps: float = 1e-12) -> Value:
    return emit("div", x, emit("clip", _norm(emit, x, ord, axis, keepdims=True), min=eps))


def _matmul(
    emit: Emitter, a: Value, b: Value, transpose_a: bool = False, transpose_b: bool = False, compute_mode: Any = None
) -> Value:
    return matrix_product(emit, *tensors(emit, a, b), transposeA=transpose_a, transposeB=transpose_b)


def _loss(per_element: Callable[..., Value]) -> Rule:
    def rule(emit: Emitter, *args: Any) -> Value:
        *inputs, reduction = args
        losses = per_element(emit, *inputs)
        if reduction == "none":
            return losses
        return emit("reduce", losses, mode=choose({"sum": "sum", "mean": "mean"}, reduction))

    return rule


def _cross_entropy(emit: Emitter, x: Value, label: Value, axis: int, with_logits: bool, smoothing: float) -> Value:
    logs = emit("log_softmax", x, axis=axis) if with_logits else emit("log", x)
    picked = emit.squeeze(pick_one(emit, logs, label, axis=axis), [axis])
    if smoothing:
        mean = emit("reduce", logs, mode="mean", axes=[axis])
        picked = emit("add", emit("mul", picked, 1 - smoothing), emit("mul", mean, smoothing))
    return emit("neg", picked)


def _binary_cross_entropy(emit: Emitter, x: Value, label: Value, with_logits: bool) -> Value:
    sides = (x, emit("neg", x) if with_logits else emit("sub", 1, x))
    yes, no = (emit("log_sigmoid" if with_logits else "log", side) for side in sides)
    return emit("neg", emit("add", emit("mul", label, yes), emit("mul", emit("sub", 1, label), no)))


def _hinge(emit: Emitter, x: Value, label: Value, norm: str) -> Value:
    margins = emit("relu", emit("sub", 1, emit("mul", x, label)))
    return emit("reduce", margins, mode="sum" if norm.upper() == "L1" else "sum_square", axes=[1])


RULES: dict[str, Rule] = {
    **{name: _mode(mode) for name, mode in _MODES.items()},
    **{f"__{form}{name}__": _mode(mode, form == "r") for name, mode in _BINARY.items() for form in ("", "i", "r")},
    **{f"__{name}__": _mode(mode) for name, mode in _UNARY.items()},
    **{name: _predicate(kind) for short, kind in _COMPARISONS.items() for name in (f"__{short}__", kind)},
    **{kind: _predicate(kind) for kind in ("isnan", "isinf")},
    **{mode: _reduction(mode) for mode in ("sum", "prod", "min", "max", "mean", "var", "logsumexp")},
    **dict.fromkeys(("matmul", "__matmul__", "__imatmul__"), _matmul),
    "__rmatmul__": lambda emit, b, a: _matmul(emit, a, b),
    "atan": lambda emit, x: emit("atan", *tensors(emit, x, floats=True)),
    "leaky_relu": lambda emit, x, negative_slope=0.01: apply_mode(emit, "PRELU", x, negative_slope),
    "clip": _clip,
    "std": lambda emit, x, axis=None, keepdims=False: emit("sqrt", _reduction("var")(emit, x, axis, keepdims)),
    "argmax": _position_of("max"),
    "argmin": _position_of("min"),
    "sort": _sort,
    "argsort": lambda emit, x, descending=False: _sort(emit, x, descending)[1],
    "topk": _top_k,
    "cumsum": lambda emit, x, axis: emit("scan", x, axis=axis),
    "norm": _norm,
    "normalize": _normalize,
    "dot": lambda emit, a, b: emit.reshape(OPERATORS["Dot"](emit, a, b), []),
    "matinv": OPERATORS["MatrixInverse"],
    "l1_loss": _loss(lambda emit, x, label: emit("abs", emit("sub", x, label))),
    "square_loss": _loss(lambda emit, x, label: apply_mode(emit, "SQUARE", emit("sub", x, label))),
    "cross_entropy": _loss(_cross_entropy),
    "binary_cross_entropy": _loss(_binary_cross_entropy),
    "hinge_loss": _loss(_hinge),
}
