"""Binary, power-of-two, fixed-point and pruned values. nnabla simulates them all in floats."""

import math
from typing import Any

from graphconv.convert import Emitter, Rule, Value, number
from graphconv_nnabla.ops.layers import affine, convolution
from graphconv_nnabla.ops.support import Ints, as_number, choose, other_axes, rounded
from graphconv_nnabla.ops.support import sign as signum

_INTEGER_TYPES = {1: "int8", 2: "uint8"}
_ROUNDINGS = {"HALF_AWAY_FROM_ZERO": "away", "HALF_TO_EVEN": "even"}


def _binary_connect(layer: Rule) -> Rule:
    def rule(emit: Emitter, x: Value, weight: Value, *rest: Value, quantize_zero_to: float, **args: Any) -> Any:
        """`rest` is the binary weight, which nnabla makes anew from the real one, then the bias."""
        return layer(emit, x, signum(emit, weight, quantize_zero_to), *rest[1:], **args)

    return rule


def _binary_weight(layer: Rule) -> Rule:
    def rule(emit: Emitter, x: Value, weight: Value, *rest: Value, quantize_zero_to: float, **args: Any) -> Any:
        """Each output's signs are scaled by the mean size of its weights. `rest` is two caches, then the bias."""
        inputs = [0] if layer is affine else other_axes(weight, [0])
        scale = emit("reduce", emit("abs", weight), mode="mean", axes=inputs, keepdims=True)
        return layer(emit, x, emit("mul", signum(emit, weight, quantize_zero_to), scale), *rest[2:], **args)

    return rule


def _power_of_two(emit: Emitter, size: Value, up_from: float) -> Value:
    """The power of two below `size`, or the one above where `size` is `up_from` times the lower or more."""
    exponent = emit("add", emit("mul", emit("log", size), 1 / math.log(2)), 1 - math.log2(up_from))
    return emit("pow", 2.0, emit("floor", exponent))


def _incremental(layer: Rule) -> Rule:
    def rule(
        emit: Emitter,
        x: Value,
        weight: Value,
        fixed: Value,
        *bias: Value,
        num_bits: int,
        inq_iterations: Ints,
        **args: Any,
    ) -> Any:
        """The weights that are marked as fixed become powers of two, or zero."""
        if 0 in inq_iterations:
            emit.approximate("its first run fixes further weights, and only those that are marked are fixed here")
        size = emit("abs", weight)
        largest = _power_of_two(emit, emit("reduce", size, mode="max"), 1.5)
        smallest = emit("mul", largest, 2.0 ** (1 - 2.0 ** (num_bits - 2)))
        power = emit("mul", emit("sign", weight), emit("max", _power_of_two(emit, size, 1.5), smallest))
        power = emit("where", emit("less", size, emit("mul", smallest, 0.5)), 0.0, power)
        return layer(emit, x, emit("where", emit("equal", fixed, 1.0), power, weight), *bias, **args)

    return rule


def _fixed_point(emit: Emitter, x: Value, *, sign: bool, n: int, delta: float) -> Value:
    bits = n - 1 if sign else n
    top = (2.0**bits - 1) * delta
    return emit("mul", rounded(emit, emit("div", emit("clip", x, min=-top if sign else 0.0, max=top), delta)), delta)


def _pow2(emit: Emitter, x: Value, *, sign: bool, with_zero: bool, n: int, m: int) -> Value:
    exponent_bits = n - [sign, with_zero].count(True)
    smallest = 2.0 ** (m + 1 - 2.0**exponent_bits)
    size = emit("abs", x)
    power = emit("clip", _power_of_two(emit, size, math.sqrt(2)), min=smallest, max=2.0**m)
    if with_zero:
        power = emit("where", emit("less", size, smallest / math.sqrt(2)), 0.0, power)
    lowest = 0.0 if with_zero else smallest
    return emit("where", emit("less", x, 0.0), emit("neg", power) if sign else lowest, power)


def _min_max(
    emit: Emitter,
    x: Value,
    low: Value,
    high: Value,
    first_level: Value,
    last_level: Value,
    *,
    decay: float,
    x_min_max: bool,
    ema: bool,
    eps: float,
) -> Value:
    """The range is nudged so that zero falls on a level."""

    def observed(stored: Value, mode: str) -> Value:
        shared = [axis for axis, dim in enumerate(first_level.dims) if dim == 1]
        seen = emit("reduce", x, mode=mode, axes=shared, keepdims=True)
        return emit("add", emit("mul", stored, decay), emit("mul", seen, 1 - decay)) if ema else seen

    if x_min_max:
        low, high = observed(low, "min"), observed(high, "max")
    scale = emit("div", emit("max", emit("sub", high, low), eps), emit("sub", last_level, first_level))
    zero = rounded(emit, emit("sub", first_level, emit("div", low, scale)))
    zero = emit("min", emit("max", zero, first_level), last_level)
    low, high = (emit("mul", emit("sub", level, zero), scale) for level in (first_level, last_level))
    steps = emit("div", emit("sub", emit("min", emit("max", x, low), high), low), scale)
    return emit("add", emit("mul", rounded(emit, steps), scale), low)


def _prune(emit: Emitter, x: Value, *, rate: float) -> Value:
    size = emit("abs", x)
    kept_from = int((number(x.size) - 1) * rate)
    smallest = emit("top_k", emit.reshape(size, (x.size,)), k=kept_from + 1, axis=0, largest=False)
    threshold = emit.select(smallest, 0, kept_from)
    return emit("where", emit("less_equal" if rate == 1 else "less", size, threshold), 0.0, x)


def _quantize_linear(
    emit: Emitter, x: Value, scale: Value, zero: Value, *, round_mode: str, narrow_range: bool, dtype: int
) -> Value:
    to = choose(_INTEGER_TYPES, dtype)
    y = emit("quantize", x, scale, rounded(emit, zero), to=to, rounding=choose(_ROUNDINGS, round_mode))
    return emit("clip", y, min=-127 if to == "int8" else 1) if narrow_range else y


def _dequantize_linear(emit: Emitter, x: Value, scale: Value, zero: Value) -> Value:
    return emit("dequantize", x, scale, zero)


RULES: dict[str, Rule] = {
    "BinaryConnectAffine": _binary_connect(affine),
    "BinaryConnectConvolution": _binary_connect(convolution),
    "BinaryWeightAffine": _binary_weight(affine),
    "BinaryWeightConvolution": _binary_weight(convolution),
    "INQAffine": _incremental(affine),
    "INQConvolution": _incremental(convolution),
    "BinarySigmoid": lambda emit, x: as_number(emit, emit("greater", x, 0.0)),
    "BinaryTanh": lambda emit, x: signum(emit, x, -1.0),
    "FixedPointQuantize": _fixed_point,
    "Pow2Quantize": _pow2,
    "MinMaxQuantize": _min_max,
    "Prune": _prune,
    "QuantizeLinear": _quantize_linear,
    "DequantizeLinear": _dequantize_linear,
}
