"""Arithmetic, comparisons, and the functions of one element that take no parameters."""

import math
from typing import Any

from graphconv.convert import Emitter, Rule, TensorType, Value, is_complex, is_float, is_integer, literal
from graphconv_torch.ops.table import OPS, counted, per_result, rule

_TRIGONOMETRY = ("sin", "cos", "tan", "sinh", "cosh", "tanh")
_SAME_NAME = (
    "abs neg sign floor ceil trunc reciprocal sqrt rsqrt exp expm1 log log1p erf erfinv relu sigmoid silu mish "
    "hardswish log_sigmoid selu"
)
_UNARY = {
    **{name: name for name in (*_SAME_NAME.split(), *_TRIGONOMETRY)},
    **{f"a{name} arc{name}": f"a{name}" for name in _TRIGONOMETRY},
    "absolute": "abs",
    "negative": "neg",
    "sgn": "sign",
    "fix": "trunc",
    "special_expit": "sigmoid",
    "log_sigmoid_forward": "log_sigmoid",
}
_BINARY = {
    "mul multiply": "mul",
    "floor_divide": "floor_div",
    "remainder": "mod",
    "fmod": "fmod",
    "pow float_power": "pow",
    "maximum": "max",
    "minimum": "min",
    "atan2 arctan2": "atan2",
    "bitwise_left_shift __lshift__ __ilshift__": "shift_left",
    "bitwise_right_shift __rshift__ __irshift__": "shift_right",
}
_COMPARISONS = {
    "eq": "equal",
    "ne not_equal": "not_equal",
    "lt less": "less",
    "le less_equal": "less_equal",
    "gt greater": "greater",
    "ge greater_equal": "greater_equal",
    **{f"logical_{name}": name for name in ("and", "or", "xor")},
}
_LARGEST = {"float16": 65504.0, "bfloat16": 3.3895313892515355e38, "float64": 1.7976931348623157e308}
_LARGEST_SINGLE = 3.4028234663852886e38


def typed(emit: Emitter, x: Any, result: TensorType) -> Any:
    """An operand in the type of the result, which is how PyTorch promotes."""
    if isinstance(x, Value):
        return emit.cast(x, result.dtype)
    return literal(x, result.dtype) if isinstance(x, complex) else x


def scaled(emit: Emitter, x: Any, factor: Any) -> Any:
    """PyTorch casts the factor to the type of an integer tensor."""
    if isinstance(x, Value) and is_integer(x.dtype) and isinstance(factor, float):
        factor = int(factor)
    if factor == 1:
        return x
    return emit("mul", x, factor) if isinstance(x, Value) else x * factor


def _unary(kind: str) -> Rule:
    def lower(emit: Emitter, x: Value, *, result: TensorType) -> Value:
        return emit(kind, x if isinstance(x, Value) and is_complex(x.dtype) else typed(emit, x, result))

    return lower


def _binary(kind: str) -> Rule:
    return lambda emit, a, b, *, result: emit(kind, typed(emit, a, result), typed(emit, b, result))


def _comparison(kind: str) -> Rule:
    return lambda emit, a, b: emit(kind, a, b)


def _bitwise(name: str) -> Rule:
    return lambda emit, a, b, *, result: emit(name if result.dtype == "bool" else f"bitwise_{name}", a, b)


def _sum(kind: str) -> Rule:
    return lambda emit, a, b, *, alpha=1, result: emit(
        kind, typed(emit, a, result), scaled(emit, typed(emit, b, result), alpha)
    )


def _logarithm(base: float) -> Rule:
    return lambda emit, x, *, result: emit("div", emit("log", typed(emit, x, result)), math.log(base))


OPS.add({ops: _unary(kind) for ops, kind in _UNARY.items()})
OPS.add({ops: _binary(kind) for ops, kind in _BINARY.items()})
OPS.add({ops: _comparison(kind) for ops, kind in _COMPARISONS.items()})
OPS.add({f"bitwise_{name} __{name}__ __i{name}__": _bitwise(name) for name in ("and", "or", "xor")})
OPS.add(
    {
        "add": _sum("add"),
        "sub subtract": _sum("sub"),
        "rsub": lambda emit, a, b, *, alpha=1, result: _sum("sub")(emit, b, a, alpha=alpha, result=result),
        "square": lambda emit, x: emit("pow", x, 2),
        "exp2 special_exp2": lambda emit, x, *, result: emit("pow", 2, typed(emit, x, result)),
        "log2": _logarithm(2),
        "log10": _logarithm(10),
        "erfc": lambda emit, x, *, result: emit("sub", 1, emit("erf", typed(emit, x, result))),
        "frac": lambda emit, x: emit("sub", x, emit("trunc", x)),
        "hypot": lambda emit, a, b: emit("sqrt", emit("add", emit("mul", a, a), emit("mul", b, b))),
        "lerp": lambda emit, a, b, weight: emit("add", a, emit("mul", emit("sub", b, a), weight)),
        "addcmul": lambda emit, x, a, b, *, value=1: emit("add", x, scaled(emit, emit("mul", a, b), value)),
        "addcdiv": lambda emit, x, a, b, *, value=1: emit("add", x, scaled(emit, emit("div", a, b), value)),
        "logical_not": lambda emit, x: emit("not", x),
        "bitwise_not": lambda emit, x: emit("not" if x.dtype == "bool" else "bitwise_not", x),
        "isnan": lambda emit, x: emit("isnan", x),
        "isinf": lambda emit, x: emit("isinf", x),
        "isfinite": lambda emit, x: emit("less", emit("abs", x), math.inf),
        "isposinf": lambda emit, x: emit("equal", x, math.inf),
        "isneginf": lambda emit, x: emit("equal", x, -math.inf),
        "masked_fill": lambda emit, x, mask, value, *, result: emit("where", mask, typed(emit, value, result), x),
    }
)
counted("lgamma digamma", per_result(1))


@rule("xlogy")
def x_log_y(emit: Emitter, x: Any, y: Any) -> Value:
    is_zero = emit("and", emit("equal", x, 0), emit("not", emit("isnan", y)))
    if not isinstance(y, Value):
        y = float(y)
    elif not is_float(y.dtype):
        y = emit.cast(y, "float32")
    return emit("where", is_zero, 0.0, emit("mul", x, emit("log", y)))


@rule("signbit")
def _sign_bit(emit: Emitter, x: Any) -> Value:
    """The reciprocal tells the two zeros apart."""
    return emit("or", emit("less", x, 0), emit("less", emit("div", 1.0, x), 0))


@rule("copysign")
def _copy_sign(emit: Emitter, x: Value, sign: Any, *, result: TensorType) -> Value:
    size = emit("abs", typed(emit, x, result))
    return emit("where", _sign_bit(emit, sign), emit("neg", size), size)


@rule("logit special_logit")
def _logit(emit: Emitter, x: Value, *, eps: float | None = None, result: TensorType) -> Value:
    x = typed(emit, x, result)
    x = x if eps is None else emit("clip", x, min=eps, max=1 - eps)
    return emit("log", emit("div", x, emit("sub", 1, x)))


@rule("sinc special_sinc")
def _sinc(emit: Emitter, x: Value, *, result: TensorType) -> Value:
    angle = emit("mul", typed(emit, x, result), math.pi)
    return emit("where", emit("equal", x, 0), 1, emit("div", emit("sin", angle), angle))


@rule("logaddexp")
def _log_add_exp(emit: Emitter, a: Value, b: Value) -> Value:
    gap = emit("where", emit("equal", a, b), 0, emit("abs", emit("sub", a, b)))  # two infinities have no difference
    return emit("add", emit("max", a, b), emit("log1p", emit("exp", emit("neg", gap))))


def _ignoring_nan(kind: str) -> Rule:
    return lambda emit, a, b: emit("where", emit("isnan", a), b, emit("where", emit("isnan", b), a, emit(kind, a, b)))


OPS.add(
    {
        "fmax": _ignoring_nan("max"),
        "fmin": _ignoring_nan("min"),
        "heaviside": lambda emit, x, at_zero: emit(
            "where", emit("equal", x, 0), at_zero, emit.cast(emit("greater", x, 0), x.dtype)
        ),
    }
)
counted("logaddexp2", per_result(1))


@rule("div divide true_divide")
def _div(emit: Emitter, a: Any, b: Any, *, rounding_mode: str | None = None, result: TensorType) -> Value:
    return emit(f"{rounding_mode}_div" if rounding_mode else "div", typed(emit, a, result), typed(emit, b, result))


@rule("round")
def _round(emit: Emitter, x: Value, *, decimals: int = 0) -> Value:
    return emit("div", emit("round", emit("mul", x, 10.0**decimals)), 10.0**decimals) if decimals else emit("round", x)


@rule("clamp clip clamp_min clamp_max")
def _clamp(emit: Emitter, x: Value, *, min: Any = None, max: Any = None, result: TensorType) -> Value:
    x = typed(emit, x, result)
    if not isinstance(min, Value) and not isinstance(max, Value):
        return emit("clip", x, min=min, max=max)
    for kind, bound in (("max", min), ("min", max)):
        x = x if bound is None else emit(kind, x, typed(emit, bound, result))
    return x


@rule("nan_to_num")
def _nan_to_num(emit: Emitter, x: Value, *, nan: Any = None, posinf: Any = None, neginf: Any = None) -> Value:
    largest = _LARGEST.get(str(x.dtype), _LARGEST_SINGLE)
    y = emit("where", emit("isnan", x), nan or 0, x)
    y = emit("where", emit("equal", x, math.inf), largest if posinf is None else posinf, y)
    return emit("where", emit("equal", x, -math.inf), -largest if neginf is None else neginf, y)
