"""Kinds that work element by element, with NumPy's broadcasting. Each costs one flop per output element."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from graphconv.ir import Array, TensorType, Value
from graphconv.ir.dtypes import cast, promote
from graphconv.ops.kind import Kind, broadcast, define, per_output, same_type
from graphconv.ops.special import erf, erfinv, sigmoid, softplus


def _gelu(x: Array, approximate: str) -> Any:
    if approximate == "tanh":
        return 0.5 * x * (1 + np.tanh(math.sqrt(2 / math.pi) * (x + 0.044715 * x * x * x)))
    return 0.5 * x * (1 + erf(x / math.sqrt(2)))


def _elu(x: Array, alpha: float) -> Array:
    return np.where(x > 0, x, alpha * np.expm1(np.minimum(x, 0)))


def _clip(x: Array, min: float | None, max: float | None) -> Array:
    return x if min is None and max is None else np.clip(x, min, max)


def _trunc_div(a: Array, b: Array) -> Any:
    return (a - np.fmod(a, b)) // b


_ARITHMETIC: dict[str, Callable[..., Any]] = {
    "abs": np.abs,
    "neg": np.negative,
    "sign": np.sign,
    "floor": np.floor,
    "ceil": np.ceil,
    "round": np.rint,  # halves go to the even neighbour
    "trunc": np.trunc,
    "reciprocal": lambda x: 1 / x,
    "sqrt": np.sqrt,
    "rsqrt": lambda x: 1 / np.sqrt(x),
    "exp": np.exp,
    "expm1": np.expm1,
    "log": np.log,
    "log1p": np.log1p,
    "erf": erf,
    "erfinv": erfinv,
    **{name: getattr(np, name) for name in ("sin", "cos", "tan", "sinh", "cosh", "tanh")},
    **{f"a{name}": getattr(np, f"arc{name}") for name in ("sin", "cos", "tan", "sinh", "cosh", "tanh")},
    "relu": lambda x: np.maximum(x, 0),
    "sigmoid": sigmoid,
    "log_sigmoid": lambda x: -softplus(-x),
    "silu": lambda x: x * sigmoid(x),
    "mish": lambda x: x * np.tanh(softplus(x)),
    "softsign": lambda x: x / (1 + np.abs(x)),
    "hardswish": lambda x: x * np.clip(x + 3, 0, 6) / 6,
    "bitwise_not": np.invert,
    "add": np.add,
    "sub": np.subtract,
    "mul": np.multiply,
    "div": np.true_divide,
    "floor_div": np.floor_divide,
    "trunc_div": _trunc_div,
    "mod": np.mod,  # takes the sign of the divisor
    "fmod": np.fmod,  # takes the sign of the dividend
    "pow": np.power,
    "max": np.maximum,
    "min": np.minimum,
    "atan2": np.arctan2,
    "prelu": lambda x, slope: np.where(x > 0, x, slope * x),
    "bitwise_and": np.bitwise_and,
    "bitwise_or": np.bitwise_or,
    "bitwise_xor": np.bitwise_xor,
    "shift_left": np.left_shift,
    "shift_right": np.right_shift,
}

_WITH_ATTRIBUTES: dict[str, tuple[Callable[..., Any], dict[str, Any]]] = {
    "clip": (_clip, {"min": None, "max": None}),
    "gelu": (_gelu, {"approximate": "none"}),
    "leaky_relu": (lambda x, alpha: np.where(x > 0, x, alpha * x), {"alpha": 0.01}),
    "elu": (_elu, {"alpha": 1.0}),
    "selu": (
        lambda x, alpha, gamma: gamma * _elu(x, alpha),
        {"alpha": 1.6732632423543772, "gamma": 1.0507009873554805},
    ),
    "celu": (lambda x, alpha: alpha * _elu(x / alpha, 1.0), {"alpha": 1.0}),
    "softplus": (softplus, {"beta": 1.0}),
    "hardsigmoid": (lambda x, alpha, beta: np.clip(alpha * x + beta, 0, 1), {"alpha": 0.2, "beta": 0.5}),
    "threshold": (lambda x, threshold, value: np.where(x > threshold, x, value), {"threshold": 0.0, "value": 0.0}),
    "shrink": (
        lambda x, lambd, bias: np.where(np.abs(x) > lambd, x - np.sign(x) * bias, 0),
        {"lambd": 0.5, "bias": 0.0},
    ),
}

_PREDICATES: dict[str, Callable[..., Any]] = {
    **{
        name: getattr(np, name)
        for name in ("equal", "not_equal", "less", "less_equal", "greater", "greater_equal", "isnan", "isinf")
    },
    **{name: getattr(np, f"logical_{name}") for name in ("and", "or", "xor", "not")},
}


def _arithmetic_type(*inputs: Value, **_: Any) -> TensorType:
    first = inputs[0]
    dtype = first.dtype if all(x.dtype == first.dtype for x in inputs) else promote(*(x.dtype for x in inputs))
    if any(x.shape is None for x in inputs):
        return TensorType(None, dtype)
    return TensorType(broadcast([x.dims for x in inputs]), dtype)


def _predicate_type(*inputs: Value) -> TensorType:
    return TensorType(_arithmetic_type(*inputs).shape, "bool")


def _where_type(condition: Value, a: Value, b: Value) -> TensorType:
    return TensorType(_arithmetic_type(condition, a, b).shape, promote(a.dtype, b.dtype))


_ONE = per_output(1)
define(
    *(Kind(name, _arithmetic_type, _ONE, run, elementwise=True) for name, run in _ARITHMETIC.items()),
    *(Kind(name, same_type, _ONE, *rule, elementwise=True) for name, rule in _WITH_ATTRIBUTES.items()),
    *(Kind(name, _predicate_type, _ONE, run, elementwise=True) for name, run in _PREDICATES.items()),
    Kind("where", _where_type, _ONE, np.where, elementwise=True),
    Kind("identity", same_type, None, lambda x: x, view=True, elementwise=True),
    Kind("cast", lambda x, to: TensorType(x.shape, to), None, lambda x, to: cast(x, to), elementwise=True),
    # Dropout while training. It runs as its expectation, so that two runs agree.
    Kind("dropout", same_type, _ONE, lambda x, ratio: x, {"ratio": 0.5}, elementwise=True, folds=False),
)
