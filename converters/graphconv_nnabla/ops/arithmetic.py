"""Activations, elementwise arithmetic, comparisons and reductions."""

from functools import reduce, wraps
from typing import Any

from graphconv.convert import Emitter, Rule, Value, axis_of, is_float, product
from graphconv_nnabla.ops.support import (
    Ints,
    along,
    as_number,
    choose,
    norm,
    other_axes,
    rounded,
    sign,
    values_or_indices,
)


def _kind(kind: str, **attrs: Any) -> Rule:
    return lambda emit, x: emit(kind, x, **attrs)


def _binary(kind: str) -> Rule:
    return lambda emit, a, b: emit(kind, a, b)


def _with_number(kind: str) -> Rule:
    return lambda emit, x, *, val: emit(kind, x, float(val))


def _number_first(kind: str) -> Rule:
    return lambda emit, x, *, val: emit(kind, float(val), x)


def _numeric(rule: Rule) -> Rule:
    @wraps(rule)
    def numeric(emit: Emitter, *inputs: Value, **args: Any) -> Value:
        truth: Any = rule(emit, *inputs, **args)
        return as_number(emit, truth)

    return numeric


def _folded(kind: str) -> Rule:
    return lambda emit, first, *rest: reduce(lambda a, b: emit(kind, a, b), rest, first)


def _both_signs(emit: Emitter, x: Value, kind: str, axis: int, **attrs: Any) -> Value:
    return emit("concat", emit(kind, x, **attrs), emit(kind, emit("neg", x), **attrs), axis=axis)


def _prelu(emit: Emitter, x: Value, slope: Value, *, base_axis: int) -> Value:
    return emit("prelu", x, emit.reshape(slope, ()) if slope.size == 1 else along(emit, slope, base_axis, x.rank))


def _where(emit: Emitter, condition: Value, a: Value, b: Value) -> Value:
    """A condition of lower rank covers the leading axes."""
    condition = emit.reshape(condition, (*condition.dims, *[1] * (a.rank - condition.rank)))
    return emit("where", emit.cast(condition, "bool"), a, b)


def _bit_shift(emit: Emitter, x: Value, shift: Value, *, direction: str) -> Value:
    kind = choose({"LEFT": "shift_left", "RIGHT": "shift_right"}, direction)
    return emit(kind, emit.cast(x, "int64"), emit.cast(shift, "int64"))


def _reduction(mode: str) -> Rule:
    return lambda emit, x, *, axes, keep_dims: emit("reduce", x, mode=mode, axes=axes, keepdims=keep_dims)


def _extreme(mode: str) -> Rule:
    def rule(emit: Emitter, x: Value, *, axes: Ints, keep_dims: bool, with_index: bool, only_index: bool) -> Any:
        """The index counts through all the reduced axes at once."""
        values = emit("reduce", x, mode=mode, axes=axes, keepdims=keep_dims)
        if not with_index and not only_index:
            return values
        kept, reduced = other_axes(x, axes), sorted(axis_of(axis, x.rank) for axis in axes)
        rows = emit.reshape(emit.transpose(x, kept + reduced), (values.size, product(x.dims[a] for a in reduced)))
        indices = emit.reshape(emit("arg_reduce", rows, mode=mode, axis=1), values.dims)
        return values_or_indices(values, indices, with_index, only_index)

    return rule


def _scan(mode: str) -> Rule:
    return lambda emit, x, *, axis, exclusive, reverse: emit(
        "scan", x, mode=mode, axis=axis, exclusive=exclusive, reverse=reverse
    )


_SAME_NAME = (
    "Abs Exp Log Ceil Floor Erf Sin Cos Tan Sinh Cosh Tanh ASin ACos ATan ASinh ACosh ATanh "
    "Sigmoid ReLU Mish SoftSign Identity"
)
_OPERATORS = {"Add": "add", "Sub": "sub", "Mul": "mul", "Div": "div", "Pow": "pow", "Minimum": "min", "Maximum": "max"}
_COMPARISONS = {
    "Equal": "equal",
    "NotEqual": "not_equal",
    "Greater": "greater",
    "GreaterEqual": "greater_equal",
    "Less": "less",
    "LessEqual": "less_equal",
    "LogicalAnd": "and",
    "LogicalOr": "or",
    "LogicalXor": "xor",
}

RULES: dict[str, Rule] = {
    "Swish": _kind("silu"),
    "GELU": _kind("gelu", approximate="tanh"),
    "ReLU6": _kind("clip", min=0.0, max=6.0),
    "HardTanh": _kind("clip", min=-1.0, max=1.0),
    "HardSigmoid": _kind("hardsigmoid", alpha=0.2, beta=0.5),
    "LogSigmoid": _kind("log_sigmoid"),
    "LeakyReLU": lambda emit, x, *, alpha: emit("leaky_relu", x, alpha=alpha),
    "ELU": lambda emit, x, *, alpha: emit("elu", x, alpha=alpha),
    "SELU": lambda emit, x, *, scale, alpha: emit("selu", x, alpha=alpha, gamma=scale),
    "SoftPlus": lambda emit, x, *, beta: emit("softplus", x, beta=beta or 1.0),  # old files have no beta
    "TanhShrink": lambda emit, x: emit("sub", x, emit("tanh", x)),
    "Sinc": lambda emit, x: emit("where", emit("equal", x, 0.0), 1.0, emit("div", emit("sin", x), x)),
    "CReLU": lambda emit, x, *, axis: _both_signs(emit, x, "relu", axis),
    "CELU": lambda emit, x, *, alpha, axis: _both_signs(emit, x, "elu", axis, alpha=alpha),
    "PReLU": _prelu,
    "Softmax": lambda emit, x, *, axis: emit("softmax", x, axis=axis),
    "LogSoftmax": lambda emit, x, *, axis: emit("log_softmax", x, axis=axis),
    "Dropout": lambda emit, x, *, p: emit("dropout", x, ratio=p),
    **{name: _kind(name.lower()) for name in _SAME_NAME.split()},
    **{f"{name}2": _binary(kind) for name, kind in _OPERATORS.items()},
    **{f"{name}Scalar": _with_number(_OPERATORS[name]) for name in ("Add", "Mul", "Pow", "Minimum", "Maximum")},
    **{f"R{name}Scalar": _number_first(_OPERATORS[name]) for name in ("Sub", "Div", "Pow")},
    **{name: _numeric(_binary(kind)) for name, kind in _COMPARISONS.items()},
    **{f"{name}Scalar": _numeric(_with_number(kind)) for name, kind in _COMPARISONS.items()},
    "BcAdd2": _binary("add"),
    "ATan2": _binary("atan2"),
    "AddN": _folded("add"),
    "MulN": _folded("mul"),
    "Mod2": lambda emit, a, b, *, fmod: emit("fmod" if fmod or is_float(a.dtype) else "mod", a, b),
    "BitShift": _bit_shift,
    "Sign": lambda emit, x, *, alpha: sign(emit, x, alpha),
    "Round": rounded,
    "LogicalNot": _numeric(_kind("not")),
    "IsNaN": _numeric(_kind("isnan")),
    "IsInf": _numeric(_kind("isinf")),
    "ResetNaN": lambda emit, x, *, val: emit("where", emit("isnan", x), float(val), x),
    "ResetInf": lambda emit, x, *, val: emit("where", emit("isinf", x), float(val), x),
    "Where": _where,
    **{name: _reduction(name.lower()) for name in ("Sum", "Mean", "Prod")},
    "Max": _extreme("max"),
    "Min": _extreme("min"),
    "Norm": norm,
    "ReduceSum": _kind("reduce", mode="sum"),
    "ReduceMean": _kind("reduce", mode="mean"),
    "CumSum": _scan("sum"),
    "CumProd": _scan("prod"),
    # These change gradients only.
    **dict.fromkeys(("Unlink", "ClipGradByValue", "ClipGradByNorm", "TopKGrad"), lambda emit, x, *_, **__: x),
}
