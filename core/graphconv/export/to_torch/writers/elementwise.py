"""Writers for arithmetic, activations, casts and quantisation."""

import math
from typing import Any

from graphconv.export.table import Rule, require
from graphconv.export.to_torch.syntax.code import Node, Setting, binary, call, method, text, unary
from graphconv.export.to_torch.writers.table import (
    LAYER_FORMS,
    WRITERS,
    Helper,
    Layer,
    as_number,
    dtype_unless,
    fit_a_layer,
    layer,
    operand,
    require_floats,
    setting,
    torch_dtype,
    with_weights,
)
from graphconv.export.values import single_number
from graphconv.ir import Step, Value
from graphconv.ir.dtypes import is_complex, is_float

_TRIGONOMETRY = ("sin", "cos", "tan", "asin", "acos", "atan", "sinh", "cosh", "asinh", "acosh", "atanh")
_ON_FLOATS = (*_TRIGONOMETRY, "reciprocal", "sqrt", "rsqrt", "exp", "expm1", "log", "log1p", "erf", "erfinv")
_ON_ANY = ("abs", "sign", "floor", "ceil", "round", "trunc", "isnan", "isinf", "atan2", "fmod", "complex")
_OPERATORS = {
    "add": ("+", "offset"),
    "sub": ("-", "offset"),
    "mul": ("*", "scale"),
    "floor_div": ("//", "divisor"),
    "mod": ("%", "divisor"),
    "pow": ("**", "power"),
    "equal": ("==", "target"),
    "not_equal": ("!=", "target"),
    "less": ("<", "limit"),
    "less_equal": ("<=", "limit"),
    "greater": (">", "limit"),
    "greater_equal": (">=", "limit"),
    "shift_left": ("<<", "shift"),
    "shift_right": (">>", "shift"),
    **{f"{prefix}and": ("&", "bits") for prefix in ("", "bitwise_")},
    **{f"{prefix}or": ("|", "bits") for prefix in ("", "bitwise_")},
    **{f"{prefix}xor": ("^", "bits") for prefix in ("", "bitwise_")},
}
"""The operator of each kind, and what to call a number beside it."""
_MIRRORED = {"==": "==", "!=": "!=", "<": ">", "<=": ">=", ">": "<", ">=": "<="}
_CASTS = {"float32": "float", "float64": "double", "float16": "half", "int64": "long", "int32": "int", "bool": "bool"}
_FUNCTIONS = {"Sigmoid": "torch.sigmoid", "Tanh": "torch.tanh", "LeakyReLU": "F.leaky_relu"}
"""The function of an activation is its module's name in lower case, but for these."""

_ROUNDINGS = {"even": "torch.round(x)", "away": "torch.sign(x) * torch.floor(x.abs() + 0.5)"}
_QUANTIZE = """def quantize{}(x, scale, zero_point=0, dtype=torch.int8):
    x = x / scale
    levels = {} + zero_point
    return levels.clamp(torch.iinfo(dtype).min, torch.iinfo(dtype).max).to(dtype)"""
_FAKE_QUANTIZE_HALF_AWAY = Helper(
    "fake_quantize_half_away",
    """def fake_quantize_half_away(x, scale, zero_point, low, high):
    x = x / scale
    x = torch.sign(x) * torch.floor(x.abs() + 0.5) * scale
    return torch.fake_quantize_per_tensor_affine(x, scale, zero_point, low, high)""",
)
_DEQUANTIZE = """def dequantize(x, scale, zero_point=0):
    return (x.float() - zero_point) * scale"""


def _function(name: str) -> Rule:
    def write(step: Step, *inputs: Value) -> Node:
        require(name in _ON_ANY or is_float(inputs[0].dtype) or is_complex(inputs[0].dtype), f"{name} takes floats")
        return call(f"torch.{name}", *inputs)

    return write


def _infix(operator: str, name: str) -> Rule:
    def write(step: Step, a: Value, b: Value) -> Node:
        require(operator != "-" or a.dtype != "bool", "PyTorch does not subtract booleans")
        if operator in _MIRRORED and single_number(a) is not None:
            return binary(operand(b, name, a), _MIRRORED[operator], operand(a, name, b))
        right = operand(b, name, a)
        if operator == "**" and isinstance(right, Setting) and right.value in (2, 3):
            right = Setting(int(right.value), name)
        return binary(operand(a, name, b), operator, right)

    return write


WRITERS.add({name: _function(name) for name in (*_ON_FLOATS, *_ON_ANY)})
WRITERS.add({kind: _infix(*spelling) for kind, spelling in _OPERATORS.items()})
WRITERS.add(
    {
        "identity": lambda step, x: x,
        "neg": lambda step, x: unary("-", x),
        "not": lambda step, x: unary("~", x),
        "bitwise_not": lambda step, x: unary("~", x),
        "real": lambda step, x: text("{}.real", x),
        "imag": lambda step, x: text("{}.imag", x) if is_complex(x.dtype) else call("torch.zeros_like", x),
        "conj": lambda step, x: call("torch.conj_physical", x),
        "cast": lambda step, x, to: converted(x, to),
    }
)


def converted(x: Node, dtype: str | None) -> Node:
    return method(x, _CASTS[dtype]) if dtype in _CASTS else method(x, "to", torch_dtype(dtype))


@WRITERS.rule("div", "trunc_div")
def _div(step: Step, a: Value, b: Value) -> Node:
    if step.kind == "div" and (is_float(step.outputs[0].dtype) or is_complex(step.outputs[0].dtype)):
        return binary(operand(a, "scale", b), "/", operand(b, "divisor", a))
    return call("torch.div", a, operand(b, "divisor", a), rounding_mode="trunc")


@WRITERS.rule("max", "min")
def _extreme(step: Step, a: Value, b: Value) -> Node:
    if single_number(a) is not None:
        a, b = b, a
    bound = operand(b, "bound", a)
    if bound is b:
        return call(f"torch.{step.kind}imum", a, b)
    return method(a, "clamp", **{"min" if step.kind == "max" else "max": bound})


@WRITERS.rule("where")
def _where(step: Step, condition: Value, a: Value, b: Value) -> Node:
    first, second = operand(a, "value", condition, b), operand(b, "value", condition, a)
    if first is not a and second is b and b.shape == step.outputs[0].shape:
        return method(b, "masked_fill", condition, first)
    chosen = call("torch.where", condition, first, second)
    has_default_dtype = first is a or second is b or a.dtype in ("float32", "int64", "bool")
    if has_default_dtype:
        return chosen
    return call("torch.where", condition, a, second) if a.dtype == "float64" else converted(chosen, a.dtype)


def _activation(kind: str, attrs: dict[str, Any]) -> tuple[str, dict[str, Node]] | None:
    """The name of PyTorch's module for an activation, and its keywords."""

    def near(**expected: float) -> bool:
        return all(math.isclose(attrs[name], value, rel_tol=1e-6) for name, value in expected.items())

    def keyword(name: str, attribute: str, default: Any) -> dict[str, Node]:
        return {name: Setting(attrs[attribute], name, default)}

    rules: dict[str, Any] = {
        "gelu": lambda: ("GELU", keyword("approximate", "approximate", "none")),
        "leaky_relu": lambda: ("LeakyReLU", keyword("negative_slope", "alpha", 0.01)),
        "elu": lambda: ("ELU", keyword("alpha", "alpha", 1.0)),
        "celu": lambda: ("CELU", keyword("alpha", "alpha", 1.0)),
        "softplus": lambda: ("Softplus", keyword("beta", "beta", 1.0)),
        "selu": lambda: ("SELU", {}) if near(alpha=1.6732632423543772, gamma=1.0507009873554805) else None,
        "hardsigmoid": lambda: ("Hardsigmoid", {}) if near(alpha=1 / 6, beta=0.5) else None,
        "clip": lambda: ("ReLU6", {}) if (attrs["min"], attrs["max"]) == (0, 6) else None,
        "threshold": lambda: ("Threshold", {name: Setting(attrs[name], name) for name in ("threshold", "value")}),
        "shrink": lambda: _shrink(attrs["lambd"], attrs["bias"]),
    }
    return rules[kind]() if kind in rules else (_PLAIN_ACTIVATIONS[kind], {})


def _shrink(lambd: float, bias: float) -> tuple[str, dict[str, Node]] | None:
    name = {0: "Hardshrink", lambd: "Softshrink"}.get(bias)
    return (name, {"lambd": Setting(lambd, "lambd", 0.5)}) if name else None


_PLAIN_ACTIVATIONS = {
    **{name.lower(): name for name in ("ReLU", "Tanh", "Sigmoid", "SiLU", "Mish", "Softsign", "Hardswish")},
    "log_sigmoid": "LogSigmoid",
}
_ACTIVATIONS = (*_PLAIN_ACTIVATIONS, "gelu", "leaky_relu", "elu", "celu", "softplus", "selu", "hardsigmoid")
_ACTIVATIONS += ("clip", "threshold", "shrink")


@WRITERS.rule(*_ACTIVATIONS)
def _as_function(step: Step, x: Value, **attrs: Any) -> Node:
    found = _activation(step.kind, attrs)
    if step.kind == "clip" and not (found and is_float(x.dtype)):
        bounds = {name: setting(bound, f"{name}_value") for name, bound in attrs.items() if bound is not None}
        is_whole = is_float(x.dtype) or not any(isinstance(bound, float) for bound in attrs.values())
        require(is_whole, "a bound is no integer")
        return method(x, "clamp", **bounds) if bounds else x
    if step.kind != "relu":
        require_floats(x)
    require(found, f"PyTorch's {step.kind} has other constants")
    assert found is not None
    return call(_FUNCTIONS.get(found[0], f"F.{found[0].lower()}"), x, **found[1])


@LAYER_FORMS.rule(*_ACTIVATIONS)
def _as_layer(step: Step, x: Value, **attrs: Any) -> Layer | None:
    found = _activation(step.kind, attrs)
    return layer(found[0], step.kind, **found[1]) if found and is_float(x.dtype) else None


@WRITERS.rule("prelu")
def _prelu(step: Step, x: Value, slope: Value) -> Node:
    spread = (1,) * (x.rank - slope.rank) + slope.dims
    fits = slope.rank <= x.rank and (slope.size == 1 or (x.rank > 1 and spread[1] == slope.size == x.dims[1]))
    require(fits and fit_a_layer(slope), "nn.PReLU has one slope, or one for each channel")
    made = layer("PReLU", "prelu", setting(slope.size, "channels"), dtype=dtype_unless(slope.dtype))
    return call(with_weights(made, (slope.size,), weight=slope), x)


@WRITERS.rule("dropout")
def _dropout(step: Step, x: Value, ratio: float) -> Node:
    return call(layer("Dropout", "dropout", Setting(ratio, "drop_rate")), x)


def _scale_and_zero(x: Value, scale: Value, zero: Value | None) -> tuple[Node, Node]:
    given = Setting(0, "zero_point", 0) if zero is None else operand(zero, "zero_point", x)
    if isinstance(given, Setting):
        given = Setting(given.value, given.name, 0)
    return operand(scale, "scale", x), given


@WRITERS.rule("quantize")
def _quantize(step: Step, x: Value, scale: Value, zero: Value | None = None, *, to: str, rounding: str) -> Node:
    require(to in ("int8", "uint8", "int16"), f"PyTorch has no limits for {to} that a float holds")
    suffix = "" if rounding == "even" else "_half_away"
    helper = Helper(f"quantize{suffix}", _QUANTIZE.format(suffix, _ROUNDINGS[rounding]))
    factor, zero_point = _scale_and_zero(x, scale, zero)
    return call(helper, x, factor, zero_point=zero_point, dtype=dtype_unless(to, "int8"))


@WRITERS.rule("torch.fake_quantize")
def _fake_quantize(step: Step, x: Value, scale: Value, zero: Value, limits: tuple[int, int], rounding: str) -> Node:
    function = "torch.fake_quantize_per_tensor_affine" if rounding == "even" else _FAKE_QUANTIZE_HALF_AWAY
    zero_point = as_number(zero, "zero_point", 0) or converted(zero, "int32")
    return call(function, x, as_number(scale, "scale", 0) or method(scale, "detach"), zero_point, *limits)


@WRITERS.rule("dequantize")
def _dequantize(step: Step, x: Value, scale: Value, zero: Value | None = None) -> Node:
    require(scale.dtype == "float32" and not (zero and is_float(zero.dtype)), "the helper gives float32")
    factor, zero_point = _scale_and_zero(x, scale, zero)
    return call(Helper("dequantize", _DEQUANTIZE), x, factor, zero_point=zero_point)
