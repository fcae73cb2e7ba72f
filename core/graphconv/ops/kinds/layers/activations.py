"""Activation functions. Each costs one flop per element."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from graphconv.ir import Array
from graphconv.ops.kind import Kind, Trait, define, per_output, same_type
from graphconv.ops.kinds.tensors.elementwise import Formulas, arithmetic_type, elementwise_kinds
from graphconv.ops.schema import ELEMENT, NUMBER, Attribute, one_of, optional
from graphconv.ops.special import erf, sigmoid, softplus

_PLAIN: Formulas = {
    "relu": ("`max(x, 0)`", lambda x: np.maximum(x, 0)),
    "tanh": ("`tanh(x)`", np.tanh),
    "sigmoid": ("`1 / (1 + exp(-x))`", sigmoid),
    "log_sigmoid": ("`log(sigmoid(x))`", lambda x: -softplus(-x)),
    "silu": ("`x * sigmoid(x)`", lambda x: x * sigmoid(x)),
    "mish": ("`x * tanh(softplus(x))`", lambda x: x * np.tanh(softplus(x))),
    "softsign": ("`x / (1 + abs(x))`", lambda x: x / (1 + np.abs(x))),
    "hardswish": ("`x * clip(x + 3, 0, 6) / 6`", lambda x: x * np.clip(x + 3, 0, 6) / 6),
}


def _gelu(x: Array, approximate: str) -> Any:
    if approximate == "tanh":
        return 0.5 * x * (1 + np.tanh(math.sqrt(2 / math.pi) * (x + 0.044715 * x * x * x)))
    return 0.5 * x * (1 + erf(x / math.sqrt(2)))


def _leaky_relu(x: Array, alpha: Array | float) -> Array:
    return np.where(x > 0, x, alpha * x)


def _elu(x: Array, alpha: float) -> Array:
    return np.where(x > 0, x, alpha * np.expm1(np.minimum(x, 0)))


def _clip(x: Array, min: float | None, max: float | None) -> Array:
    return x if min is None and max is None else np.clip(x, min, max)


def _shrink(x: Array, lambd: float, bias: float) -> Array:
    return np.where(np.abs(x) <= lambd, 0, x - np.sign(x) * bias)


def _activation(name: str, summary: str, run: Callable[..., Any], **attributes: Attribute) -> Kind:
    traits = Trait.ELEMENTWISE | Trait.ACTIVATION
    return Kind(name, summary, ["x"], same_type, run, per_output(1), attributes, traits=traits)


define(
    *elementwise_kinds(_PLAIN, ["x"], same_type, Trait.ACTIVATION),
    *elementwise_kinds(
        {"prelu": ("`x` above 0, and else `slope * x`.", _leaky_relu)},
        ["x", "slope"],
        arithmetic_type,
        Trait.ACTIVATION,
    ),
    _activation("clip", "`x`, kept between two bounds.", _clip, min=optional(ELEMENT), max=optional(ELEMENT)),
    _activation(
        "gelu",
        "`x * (1 + erf(x / sqrt(2))) / 2`, or its approximation by `tanh`.",
        _gelu,
        approximate=one_of("none", "tanh").defaulting_to("none"),
    ),
    _activation("leaky_relu", "`x` above 0, and else `alpha * x`.", _leaky_relu, alpha=NUMBER.defaulting_to(0.01)),
    _activation("elu", "`x` above 0, and else `alpha * (exp(x) - 1)`.", _elu, alpha=NUMBER.defaulting_to(1.0)),
    _activation(
        "selu",
        "`gamma * elu(x, alpha)`",
        lambda x, alpha, gamma: gamma * _elu(x, alpha),
        alpha=NUMBER.defaulting_to(1.6732632423543772),
        gamma=NUMBER.defaulting_to(1.0507009873554805),
    ),
    _activation(
        "celu",
        "`x` above 0, and else `alpha * (exp(x / alpha) - 1)`.",
        lambda x, alpha: np.where(x > 0, x, alpha * np.expm1(x / alpha)),
        alpha=NUMBER.defaulting_to(1.0),
    ),
    _activation("softplus", "`log(1 + exp(beta * x)) / beta`", softplus, beta=NUMBER.defaulting_to(1.0)),
    _activation(
        "hardsigmoid",
        "`clip(alpha * x + beta, 0, 1)`",
        lambda x, alpha, beta: np.clip(alpha * x + beta, 0, 1),
        alpha=NUMBER.defaulting_to(0.2),
        beta=NUMBER.defaulting_to(0.5),
    ),
    _activation(
        "threshold",
        "`x` above the threshold, and else `value`.",
        lambda x, threshold, value: np.where(x <= threshold, value, x),
        threshold=NUMBER.defaulting_to(0.0),
        value=NUMBER.defaulting_to(0.0),
    ),
    _activation(
        "shrink",
        "0 within `lambd` of zero, and else `x` moved towards zero by `bias`.",
        _shrink,
        lambd=NUMBER.defaulting_to(0.5),
        bias=NUMBER.defaulting_to(0.0),
    ),
)
