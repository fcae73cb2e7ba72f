"""Elemwise and ElemwiseMultiType, whose mode says what they compute."""

from collections.abc import Callable
from typing import Any, TypeAlias

from graphconv.convert import Emitter, Rule, UnknownError, Value, is_float
from graphconv_megengine.ops.support import choose, scalar, unchanged

Mode: TypeAlias = Callable[..., Value]


def _kind(name: str, **attrs: Any) -> Mode:
    return lambda emit, *inputs: emit(name, *inputs, **attrs)


def _after_add(activation: str) -> Mode:
    return lambda emit, a, b: emit(activation, emit("add", a, b))


def _as_number(predicate: str) -> Mode:
    return lambda emit, a, *rest: emit.cast(emit(predicate, a, *rest), a.dtype)


def _by_dtype(dtype: str, kind: str, otherwise: str) -> Mode:
    return lambda emit, a, *rest: emit(kind if (a.dtype or "").startswith(dtype) else otherwise, a, *rest)


def _round(emit: Emitter, x: Value) -> Value:
    """Halves go away from zero."""
    return emit("trunc", emit("add", x, emit("mul", emit("sign", x), 0.5))) if is_float(x.dtype) else x


def _clip(emit: Emitter, x: Value, low: Value, high: Value) -> Value:
    if all(bound.size == 1 and bound.const is not None for bound in (low, high)):
        return emit("clip", x, min=scalar(low), max=scalar(high))
    return emit("min", emit("max", x, low), high)


def _prelu(emit: Emitter, x: Value, slope: Value) -> Value:
    if slope.size == 1 and slope.const is not None:
        return emit("leaky_relu", x, alpha=scalar(slope))
    return emit("prelu", x, slope)


def _fast_tanh(emit: Emitter, x: Value) -> Value:
    square = emit("mul", x, x)
    return emit("div", emit("mul", x, emit("add", square, 27)), emit("add", emit("mul", square, 9), 27))


def _log_sum_exp(emit: Emitter, a: Value, b: Value) -> Value:
    return emit("add", emit("max", a, b), emit("softplus", emit("neg", emit("abs", emit("sub", a, b)))))


_SAME_NAME = """RELU ABS ACOS ASIN CEIL COS EXP EXPM1 FLOOR LOG LOG1P SIGMOID SIN TANH ADD FLOOR_DIV MAX MIN MUL POW SUB
    ATAN2 ERF ERFINV SILU GELU SINH COSH ASINH ACOSH ATANH TAN SOFTPLUS SQRT SIGN"""
PREDICATES = {"LT": "less", "LEQ": "less_equal", "EQ": "equal", "NEQ": "not_equal", "ISNAN": "isnan", "ISINF": "isinf"}
MODES: dict[str, Mode] = {
    **{mode: _kind(mode.lower()) for mode in _SAME_NAME.split()},
    **{mode: _as_number(kind) for mode, kind in PREDICATES.items()},
    **{mode: _by_dtype("bool", mode.lower(), f"bitwise_{mode.lower()}") for mode in ("AND", "OR", "XOR", "NOT")},
    **{f"FUSE_ADD_{mode}": _after_add(mode.lower()) for mode in ("RELU", "SIGMOID", "TANH")},
    "IDENTITY": unchanged,
    "NEGATE": _kind("neg"),
    "TRUE_DIV": _kind("div"),
    "MOD": _by_dtype("int", "mod", "fmod"),
    "SHL": _kind("shift_left"),
    "SHR": _kind("shift_right"),
    "H_SWISH": _kind("hardswish"),
    "HSIGMOID": _kind("hardsigmoid", alpha=1 / 6, beta=0.5),
    "LOGSIGMOID": _kind("log_sigmoid"),
    "RELU6": _kind("clip", min=0.0, max=6.0),
    "CLIP": _clip,
    "PRELU": _prelu,
    "ROUND": _round,
    "FAST_TANH": _fast_tanh,
    "LOG_SUM_EXP": _log_sum_exp,
    "SQUARE": lambda emit, x: emit("mul", x, x),
    "ERFC": lambda emit, x: emit("sub", 1, emit("erf", x)),
    "ERFCINV": lambda emit, x: emit("erfinv", emit("sub", 1, x)),
    "FUSE_ADD_H_SWISH": _after_add("hardswish"),
    "FUSE_MUL_ADD3": lambda emit, a, b, c: emit("add", emit("mul", a, b), c),
    "FUSE_MUL_ADD4": lambda emit, a, b, c, d: emit("add", emit("mul", a, b), emit("mul", c, d)),
    "SWITCH_GT0": lambda emit, a, b: emit("where", emit("greater", a, 0), b, 0),
    "COND_LEQ_MOV": lambda emit, a, b, c: emit("where", emit("less_equal", a, b), c, 0),
    "COND_LT_MOV": lambda emit, a, b, c: emit("where", emit("less", a, b), c, 0),
    "ABS_GRAD": lambda emit, x, grad: emit("where", emit("greater", x, 0), grad, emit("neg", grad)),
    "SIGMOID_GRAD": lambda emit, y, grad: emit("mul", emit("mul", y, emit("sub", 1, y)), grad),
    "TANH_GRAD": lambda emit, y, grad: emit("mul", emit("sub", 1, emit("mul", y, y)), grad),
}
_BINARY = """ADD FLOOR_DIV MAX MIN MUL POW SUB ATAN2 LT LEQ EQ NEQ AND OR XOR TRUE_DIV MOD SHL SHR PRELU LOG_SUM_EXP
    SWITCH_GT0 ABS_GRAD SIGMOID_GRAD TANH_GRAD FUSE_ADD_RELU FUSE_ADD_SIGMOID FUSE_ADD_TANH FUSE_ADD_H_SWISH"""
_OPERAND_COUNTS = {
    **dict.fromkeys(_BINARY.split(), 2),
    **dict.fromkeys(("CLIP", "FUSE_MUL_ADD3", "COND_LEQ_MOV", "COND_LT_MOV"), 3),
    "FUSE_MUL_ADD4": 4,
}
_WIDENING = {
    "FUSE_MUL_ADD3_INT16x32x32x32": "FUSE_MUL_ADD3",
    "FUSE_MUL_ADD3_INT16xF32xF32xF32": "FUSE_MUL_ADD3",
    "FUSE_MUL_ADD3_UINT8xF32xF32xF32": "FUSE_MUL_ADD3",
    "MUL_INT16xF32xF32": "MUL",
}


def elemwise(emit: Emitter, *inputs: Value, mode: str) -> Value:
    rule = choose(MODES, mode)
    if len(inputs) != _OPERAND_COUNTS.get(mode, 1):
        raise UnknownError(f"there is no rule for {mode} of {len(inputs)} inputs")
    return rule(emit, *inputs)


def _multi_type(emit: Emitter, *inputs: Value, mode: str) -> Value:
    if mode in PREDICATES:
        return emit(PREDICATES[mode], *inputs)
    return elemwise(emit, *inputs, mode=_WIDENING.get(mode, str(mode).removeprefix("Q")))


def fake_quantize(
    emit: Emitter, x: Value, scale: Value, zero: Value | None = None, *_: Value, qmin: int, qmax: int
) -> Value:
    levels = _round(emit, emit("div", x, scale))
    levels = emit("clip", emit("add", levels, zero) if zero else levels, min=qmin, max=qmax)
    return emit("mul", emit("sub", levels, zero) if zero else levels, scale)


RULES: dict[str, Rule] = {
    "Elemwise": elemwise,
    "ElemwiseMultiType": _multi_type,
    "PowC": lambda emit, x, *, exp: emit("pow", x, exp),
    "Where": lambda emit, mask, a, b: emit("where", mask, a, b),
    "TypeCvt": unchanged,  # the output type does the work
    "FakeQuant": fake_quantize,
    "LSQ": fake_quantize,
    "TQT": lambda emit, x, power, *, qmin, qmax: fake_quantize(emit, x, emit("pow", 2.0, power), qmin=qmin, qmax=qmax),
}
