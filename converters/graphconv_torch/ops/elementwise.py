"""Arithmetic, comparisons, activations and dropout."""

import math
from typing import Any

from graphconv.convert import Emitter, TensorType, Value, literal
from graphconv_torch.ops.table import Spelling, counted, per_result, rule, rules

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


def typed(emit: Emitter, x: Any, result: TensorType) -> Any:
    """An operand in the type of the result, which is how PyTorch promotes."""
    if isinstance(x, Value):
        return emit.cast(x, result.dtype)
    return literal(x, result.dtype) if isinstance(x, complex) else x


def scaled(emit: Emitter, x: Any, factor: Any) -> Any:
    if factor == 1:
        return x
    return emit("mul", x, factor) if isinstance(x, Value) else x * factor


def _unary(kind: str) -> Spelling:
    def spelling(emit: Emitter, x: Value, /, *, result: TensorType) -> Value:
        is_complex = str(x.dtype).startswith("complex")
        return emit(kind, x if is_complex else typed(emit, x, result))

    return spelling


def _binary(kind: str) -> Spelling:
    return lambda emit, a, b, /, *, result: emit(kind, typed(emit, a, result), typed(emit, b, result))


def _comparison(kind: str) -> Spelling:
    return lambda emit, a, b, /: emit(kind, a, b)


def _bitwise(name: str) -> Spelling:
    return lambda emit, a, b, /, *, result: emit(name if result.dtype == "bool" else f"bitwise_{name}", a, b)


def _sum(kind: str) -> Spelling:
    return lambda emit, a, b, /, alpha=1, *, result: emit(
        kind, typed(emit, a, result), scaled(emit, typed(emit, b, result), alpha)
    )


def _logarithm(base: float) -> Spelling:
    return lambda emit, x, /, *, result: emit("div", emit("log", typed(emit, x, result)), math.log(base))


rules({ops: _unary(kind) for ops, kind in _UNARY.items()})
rules({ops: _binary(kind) for ops, kind in _BINARY.items()})
rules({ops: _comparison(kind) for ops, kind in _COMPARISONS.items()})
rules({f"bitwise_{name} __{name}__ __i{name}__": _bitwise(name) for name in ("and", "or", "xor")})
rules(
    {
        "add": _sum("add"),
        "sub subtract": _sum("sub"),
        "rsub": lambda emit, a, b, /, alpha=1, *, result: _sum("sub")(emit, b, a, alpha, result=result),
        "square": lambda emit, x, /: emit("pow", x, 2),
        "exp2 special_exp2": lambda emit, x, /, *, result: emit("pow", 2, typed(emit, x, result)),
        "log2": _logarithm(2),
        "log10": _logarithm(10),
        "erfc": lambda emit, x, /, *, result: emit("sub", 1, emit("erf", typed(emit, x, result))),
        "frac": lambda emit, x, /: emit("sub", x, emit("trunc", x)),
        "hypot": lambda emit, a, b, /: emit("sqrt", emit("add", emit("mul", a, a), emit("mul", b, b))),
        "lerp": lambda emit, a, b, weight, /: emit("add", a, emit("mul", emit("sub", b, a), weight)),
        "addcmul": lambda emit, x, a, b, /, value=1: emit("add", x, scaled(emit, emit("mul", a, b), value)),
        "addcdiv": lambda emit, x, a, b, /, value=1: emit("add", x, scaled(emit, emit("div", a, b), value)),
        "logical_not": lambda emit, x, /: emit("not", x),
        "bitwise_not": lambda emit, x, /: emit("not" if x.dtype == "bool" else "bitwise_not", x),
        "isnan": lambda emit, x, /: emit("isnan", x),
        "isinf": lambda emit, x, /: emit("isinf", x),
        "isfinite": lambda emit, x, /: emit("less", emit("abs", x), math.inf),
        "isposinf": lambda emit, x, /: emit("equal", x, math.inf),
        "isneginf": lambda emit, x, /: emit("equal", x, -math.inf),
        "masked_fill": lambda emit, x, mask, value, /, *, result: emit("where", mask, typed(emit, value, result), x),
        "relu6": lambda emit, x, /: emit("clip", x, min=0.0, max=6.0),
        "hardtanh": lambda emit, x, /, min_val=-1, max_val=1: emit("clip", x, min=min_val, max=max_val),
        "gelu": lambda emit, x, /, approximate="none": emit("gelu", x, approximate=approximate),
        "leaky_relu": lambda emit, x, /, negative_slope=0.01: emit("leaky_relu", x, alpha=negative_slope),
        "celu": lambda emit, x, /, alpha=1.0: emit("celu", x, alpha=alpha),
        "hardsigmoid": lambda emit, x, /: emit("hardsigmoid", x, alpha=1 / 6, beta=0.5),
        "threshold": lambda emit, x, /, threshold, value: emit("threshold", x, threshold=threshold, value=value),
        "hardshrink": lambda emit, x, /, lambd=0.5: emit("shrink", x, lambd=lambd),
        "softshrink": lambda emit, x, /, lambd=0.5: emit("shrink", x, lambd=lambd, bias=lambd),
        "_prelu_kernel": lambda emit, x, weight, /: emit("prelu", x, weight),
    }
)
counted("fmax fmin copysign heaviside xlogy logaddexp logaddexp2 logit sinc lgamma digamma signbit", per_result(1))


@rule("div divide true_divide")
def _div(emit: Emitter, a: Any, b: Any, /, rounding_mode: str | None = None, *, result: TensorType) -> Value:
    return emit(f"{rounding_mode}_div" if rounding_mode else "div", typed(emit, a, result), typed(emit, b, result))


@rule("round")
def _round(emit: Emitter, x: Value, /, decimals: int = 0) -> Value:
    return emit("div", emit("round", emit("mul", x, 10.0**decimals)), 10.0**decimals) if decimals else emit("round", x)


@rule("clamp clip clamp_min clamp_max")
def _clamp(emit: Emitter, x: Value, /, min: Any = None, max: Any = None, *, result: TensorType) -> Value:
    x = typed(emit, x, result)
    if not isinstance(min, Value) and not isinstance(max, Value):
        return emit("clip", x, min=min, max=max)
    for kind, bound in (("max", min), ("min", max)):
        x = x if bound is None else emit(kind, x, typed(emit, bound, result))
    return x


@rule("nan_to_num")
def _nan_to_num(emit: Emitter, x: Value, /, nan: Any = None, posinf: Any = None, neginf: Any = None) -> Value:
    largest = {"float16": 65504.0, "bfloat16": 3.3895313892515355e38, "float64": 1.7976931348623157e308}.get(
        str(x.dtype), 3.4028234663852886e38
    )
    y = emit("where", emit("isnan", x), nan or 0, x)
    y = emit("where", emit("equal", x, math.inf), largest if posinf is None else posinf, y)
    return emit("where", emit("equal", x, -math.inf), -largest if neginf is None else neginf, y)


@rule("elu")
def _elu(emit: Emitter, x: Value, /, alpha: float = 1.0, scale: float = 1, input_scale: float = 1) -> Any:
    if input_scale != 1:
        negative = emit("elu", emit("mul", x, input_scale), alpha=alpha)
        return scaled(emit, emit("where", emit("greater", x, 0), x, negative), scale)
    return emit("elu", x, alpha=alpha) if scale == 1 else emit("selu", x, alpha=alpha, gamma=scale)


@rule("softplus")
def _softplus(emit: Emitter, x: Value, /, beta: float = 1.0, threshold: float = 20) -> Value:
    """From the usual threshold on, the curve is within rounding of the line that replaces it."""
    y = emit("softplus", x, beta=beta)
    return y if threshold >= 20 else emit("where", emit("greater", scaled(emit, x, beta), threshold), x, y)


@rule("prelu")
def _prelu(emit: Emitter, x: Value, weight: Value, /) -> Value:
    return emit("prelu", x, emit.reshape(weight, (weight.size, *[1] * (x.rank - 2)) if x.rank else ()))


@rule("rrelu")
def _rrelu(emit: Emitter, x: Value, /, lower: float = 1 / 8, upper: float = 1 / 3, training: bool = False) -> Value:
    if training:
        return emit.opaque("rrelu", [x], [TensorType(x.shape, x.dtype)], flops=x.size)[0]
    return emit("leaky_relu", x, alpha=(lower + upper) / 2)


@rule("glu")
def _glu(emit: Emitter, x: Value, /, dim: int = -1) -> Value:
    value, gate = emit.split(x, dim, [x.dims[dim] // 2] * 2)
    return emit("mul", value, emit("sigmoid", gate))


@rule("dropout feature_dropout alpha_dropout feature_alpha_dropout native_dropout")
def _dropout(emit: Emitter, x: Value, /, p: float, train: bool | None = True) -> Value:
    return emit("dropout", x, ratio=p) if p and train is not False else x
