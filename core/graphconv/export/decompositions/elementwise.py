"""Arithmetic, activations and quantisation."""

import math
from typing import Any

from graphconv.export.decompositions.table import DECOMPOSITIONS
from graphconv.export.table import require
from graphconv.ir import Value
from graphconv.ir.dtypes import bits, is_float, is_integer, promote
from graphconv.ops import Emitter

DECOMPOSITIONS.add(
    {
        "neg": lambda emit, x: emit("sub", 0, x),
        "rsqrt": lambda emit, x: emit("reciprocal", emit("sqrt", x)),
        "expm1": lambda emit, x: emit("sub", emit("exp", x), 1),
        "log1p": lambda emit, x: emit("log", emit("add", x, 1)),
        "not_equal": lambda emit, a, b: emit("not", emit("equal", a, b)),
        "less_equal": lambda emit, a, b: emit("or", emit("less", a, b), emit("equal", a, b)),
        "greater_equal": lambda emit, a, b: emit("or", emit("greater", a, b), emit("equal", a, b)),
        "max": lambda emit, a, b: _whole_choice(emit, "greater", a, b),
        "min": lambda emit, a, b: _whole_choice(emit, "less", a, b),
        "relu": lambda emit, x: emit("max", x, 0),
        "silu": lambda emit, x: emit("mul", x, emit("sigmoid", x)),
        "log_sigmoid": lambda emit, x: emit("neg", emit("softplus", emit("neg", x))),
        "mish": lambda emit, x: emit("mul", x, emit("tanh", emit("softplus", x))),
        "hardswish": lambda emit, x: emit("mul", x, emit("hardsigmoid", x, alpha=1 / 6, beta=0.5)),
        "prelu": lambda emit, x, slope: emit("where", emit("greater", x, 0), x, emit("mul", x, slope)),
        "selu": lambda emit, x, alpha, gamma: emit("mul", emit("elu", x, alpha=alpha), gamma),
        "celu": lambda emit, x, alpha: emit(
            "where", emit("greater", x, 0), x, emit("mul", emit("expm1", emit("div", x, alpha)), alpha)
        ),
        "hardsigmoid": lambda emit, x, alpha, beta: emit(
            "clip", emit("add", emit("mul", x, alpha), beta), min=0, max=1
        ),
        "threshold": lambda emit, x, threshold, value: emit("where", emit("less_equal", x, threshold), value, x),
        "shift_left": lambda emit, a, b: emit("mul", a, emit("pow", 2, b)),
        "shift_right": lambda emit, a, b: emit("floor_div", a, emit("pow", 2, b)),
        "bitwise_not": lambda emit, x: emit("not", x) if x.dtype == "bool" else emit("sub", -1, x),
        "bitwise_and": lambda emit, a, b: _logic(emit, "and", a, b),
        "bitwise_or": lambda emit, a, b: _logic(emit, "or", a, b),
        "bitwise_xor": lambda emit, a, b: _logic(emit, "xor", a, b),
    }
)


def _whole_choice(emit: Emitter, comparison: str, a: Value, b: Value) -> Value:
    require(not is_float(a.dtype), "a comparison would lose a NaN")
    return emit("where", emit(comparison, a, b), a, b)


def _logic(emit: Emitter, kind: str, a: Value, b: Value) -> Value:
    require(a.dtype == "bool", "only the bits of booleans are truth values")
    return emit(kind, a, b)


@DECOMPOSITIONS.rule("floor", "ceil", "round")
def _already_whole(emit: Emitter, x: Value) -> Value:
    require(not is_float(x.dtype), "only whole numbers need no rounding")
    return x


@DECOMPOSITIONS.rule("isnan", "isinf")
def _never(emit: Emitter, x: Value) -> Value:
    require(not is_float(x.dtype), "only whole numbers are always finite")
    return emit("less", x, x)


@DECOMPOSITIONS.rule("trunc")
def _trunc(emit: Emitter, x: Value) -> Value:
    return emit("where", emit("less", x, 0), emit("ceil", x), emit("floor", x)) if is_float(x.dtype) else x


@DECOMPOSITIONS.rule("floor_div")
def _floor_div(emit: Emitter, a: Value, b: Value) -> Value:
    if is_float(a.dtype):
        return emit("round", emit("div", emit("sub", a, emit("mod", a, b)), b))
    return emit("trunc_div", emit("sub", a, emit("mod", a, b)), b)


@DECOMPOSITIONS.rule("trunc_div")
def _trunc_div(emit: Emitter, a: Value, b: Value) -> Value:
    require(is_float(a.dtype), "whole numbers have no finer quotient")
    return emit("trunc", emit("div", a, b))


@DECOMPOSITIONS.rule("div")
def _whole_div(emit: Emitter, a: Value, b: Value) -> Value:
    require(not is_float(a.dtype), "a division of floats has no parts")
    return emit("trunc_div", a, b)


@DECOMPOSITIONS.rule("mod")
def _mod(emit: Emitter, a: Value, b: Value) -> Value:
    rest = emit("fmod", a, b)
    signs_differ = emit("xor", emit("less", rest, 0), emit("less", b, 0))
    return emit("where", emit("and", signs_differ, emit("not_equal", rest, 0)), emit("add", rest, b), rest)


@DECOMPOSITIONS.rule("atan2")
def _atan2(emit: Emitter, y: Value, x: Value) -> Value:
    def is_negative(value: Value) -> Value:  # also of -0, whose reciprocal is -inf
        return emit("or", emit("less", value, 0), emit("less", emit("reciprocal", value), 0))

    at_origin = emit("and", emit("equal", x, 0), emit("equal", y, 0))
    angle = emit("where", at_origin, 0, emit("atan", emit("div", y, x)))
    turned = emit("where", is_negative(y), emit("sub", angle, math.pi), emit("add", angle, math.pi))
    return emit("where", is_negative(x), turned, angle)


@DECOMPOSITIONS.rule("clip")
def _clip(emit: Emitter, x: Value, min: Any, max: Any) -> Value:
    x = x if min is None else emit("max", x, min)
    return x if max is None else emit("min", x, max)


@DECOMPOSITIONS.rule("gelu")
def _gelu(emit: Emitter, x: Value, approximate: str) -> Value:
    if approximate == "tanh":
        cubic = emit("add", x, emit("mul", emit("pow", x, 3), 0.044715))
        gate = emit("tanh", emit("mul", cubic, math.sqrt(2 / math.pi)))
    else:
        gate = emit("erf", emit("div", x, math.sqrt(2)))
    return emit("mul", emit("mul", x, emit("add", gate, 1)), 0.5)


@DECOMPOSITIONS.rule("softplus")
def _softplus(emit: Emitter, x: Value, beta: float) -> Value:
    require(beta != 1, "a plain softplus has no parts")
    return emit("div", emit("softplus", emit("mul", x, beta)), beta)


@DECOMPOSITIONS.rule("shrink")
def _shrink(emit: Emitter, x: Value, lambd: float, bias: float) -> Value:
    moved = emit("sub", x, emit("mul", emit("sign", x), bias))
    return emit("where", emit("less_equal", emit("abs", x), lambd), 0, moved)


@DECOMPOSITIONS.rule("quantize")
def _quantize(emit: Emitter, x: Value, scale: Value, zero: Value | None = None, *, to: str, rounding: str) -> Value:
    require(is_integer(to), f"it quantises to {to}")
    levels = emit("div", x, scale)
    if rounding == "away":
        levels = emit("mul", emit("sign", levels), emit("floor", emit("add", emit("abs", levels), 0.5)))
    else:
        levels = emit("round", levels)
    if zero is not None:
        levels = emit("add", levels, emit.cast(zero, levels.dtype))
    count = 2 ** (bits(to) or 0)
    lowest = 0 if to.startswith("u") else -count // 2
    if count > 2**24:  # float32 cannot hold the bounds
        levels = emit.cast(levels, "float64")
    return emit.cast(emit("clip", levels, min=lowest, max=lowest + count - 1), to)


@DECOMPOSITIONS.rule("dequantize")
def _dequantize(emit: Emitter, x: Value, scale: Value, zero: Value | None = None) -> Value:
    dtype = promote(scale.dtype, "float32")
    levels = emit.cast(x, dtype)
    return emit("mul", levels if zero is None else emit("sub", levels, emit.cast(zero, dtype)), scale)
