"""Arithmetic, comparisons and activations."""

from collections.abc import Callable
from functools import reduce
from typing import Any

from graphconv.ir import TensorType, Value
from graphconv.ir.dtypes import is_integer
from graphconv.ops import Emitter, items
from graphconv_onnx.ops.call import CONTRIB, RULES, Call, Results, Rule, rule

_UNARY = {
    **{
        name: name.lower()
        for name in (
            *("Abs", "Neg", "Sign", "Floor", "Ceil", "Round", "Reciprocal", "Sqrt", "Exp", "Expm1", "Log", "Log1p"),
            *("Erf", "Sin", "Cos", "Tan", "Sinh", "Cosh", "Tanh", "Asin", "Acos", "Atan", "Asinh", "Acosh", "Atanh"),
            *("Relu", "Sigmoid", "Mish", "Softsign", "Softplus", "HardSwish", "Not", "IsNaN", "Identity"),
        )
    },
    "BitwiseNot": "bitwise_not",
    f"{CONTRIB}Gelu": "gelu",
}
_BINARY = {
    **{name: name.lower() for name in ("Add", "Sub", "Mul", "And", "Or", "Xor", "Equal", "Less", "Greater")},
    **{f"Bitwise{name}": f"bitwise_{name.lower()}" for name in ("And", "Or", "Xor")},
    "LessOrEqual": "less_equal",
    "GreaterOrEqual": "greater_equal",
}
# op: (kind, its attributes in the order in which a fused op lists their values)
_WITH_ATTRIBUTES = {
    "LeakyRelu": ("leaky_relu", ("alpha",)),
    "Elu": ("elu", ("alpha",)),
    "Celu": ("celu", ("alpha",)),
    "Selu": ("selu", ("alpha", "gamma")),
    "HardSigmoid": ("hardsigmoid", ("alpha", "beta")),
    "Shrink": ("shrink", ("lambd", "bias")),
    "Gelu": ("gelu", ("approximate",)),
}


def activation(op: Call, x: Value, name: str | None, parameters: Any) -> Value:
    """The activation that a fused op names."""
    if name == "Clip":
        return op.emit("clip", x, min=parameters[0], max=parameters[1])
    if name in _WITH_ATTRIBUTES:
        kind, names = _WITH_ATTRIBUTES[name]
        return op.emit(kind, x, **{key: v for key, v in zip(names, parameters, strict=False) if v is not None})
    if name in _UNARY:
        return op.emit(_UNARY[name], x)
    if name:
        op.approximate(name)
        return op.emit("relu", x)
    return x


def scaled(emit: Emitter, x: Value, factor: float) -> Value:
    return x if factor == 1 else emit("mul", x, factor)


def plus(emit: Emitter, x: Value, term: Value | None) -> Value:
    return x if term is None else emit("add", x, term)


def swish(emit: Emitter, x: Value, alpha: float) -> Value:
    return emit("silu", x) if alpha == 1 else emit("mul", x, emit("sigmoid", emit("mul", x, alpha)))


def _operands(op: Call) -> tuple[Value, Value]:
    """Before opset 7, an attribute says at which axis the second operand lines up."""
    a, b = op[0], op[1]
    if op.get("broadcast") and (axis := op.get("axis")) is not None:
        b = op.emit.unsqueeze(b, range(b.rank, a.rank - axis % a.rank))
    return a, b


def _unary(kind: str) -> Rule:
    return lambda op: op.emit(kind, op[0])


def _binary(kind: str) -> Rule:
    return lambda op: op.emit(kind, *_operands(op))


def _with_attributes(kind: str, names: tuple[str, ...]) -> Rule:
    return lambda op: op.emit(kind, op[0], **{name: op.get(name) for name in names if op.get(name) is not None})


def _chained(kind: str) -> Callable[[Call], Value]:
    return lambda op: reduce(lambda a, b: op.emit(kind, a, b), op.given)


RULES.update({name: _unary(kind) for name, kind in _UNARY.items()})
RULES.update({name: _binary(kind) for name, kind in _BINARY.items()})
RULES.update({name: _with_attributes(*how) for name, how in _WITH_ATTRIBUTES.items()})
RULES.update(
    {
        "Sum": _chained("add"),
        "Max": _chained("max"),
        "Min": _chained("min"),
        "Mean": lambda op: op.emit("div", _chained("add")(op), len(op.given)),
        "Div": lambda op: op.emit("trunc_div" if is_integer(op[0].dtype) else "div", *_operands(op)),
        "Mod": lambda op: op.emit("fmod" if op.get("fmod") else "mod", op[0], op[1]),
        "Pow": lambda op: op.emit.cast(op.emit("pow", *_operands(op)), op[0].dtype),
        "BitShift": lambda op: op.emit(f"shift_{op.need('direction').lower()}", op[0], op[1]),
        "Where": lambda op: op.emit("where", op[0], op[1], op[2]),
        "ThresholdedRelu": lambda op: op.emit("threshold", op[0], threshold=op.get("alpha", 1.0)),
        "Swish": lambda op: swish(op.emit, op[0], op.get("alpha", 1.0)),
        "SwiGLU": lambda op: op.emit("mul", swish(op.emit, op[0], op.get("alpha", 1.0)), op[1]),
        "GeGLU": lambda op: op.emit("mul", op.emit("gelu", op[0], approximate=op.get("approximate", "none")), op[1]),
    }
)


@rule("Cast", "CastLike")
def _cast(op: Call) -> Value:
    x = op[0]
    to = op[1].dtype if op.type == "CastLike" else op.dtype("to", None)
    op.ignore("saturate", "round_mode")
    if to is None or "string" in (to, x.dtype):
        return op.opaque(TensorType(x.shape, to))[0]
    if to != x.dtype and to.startswith(("bfloat", "float8", "float4", "int4", "uint4", "int2", "uint2")):
        op.approximate(f"rounding to {to}")
    return op.emit.cast(x, to)


@rule("Clip")
def _clip(op: Call) -> Value:
    x, bounds = op[0], (op.optional(1), op.optional(2))
    if all(bound is None or (bound.const is not None and bound.const.dtype != object) for bound in bounds):
        return op.emit("clip", x, min=op.scalar("min", 1, None), max=op.scalar("max", 2, None))
    for kind, bound in zip(("max", "min"), bounds, strict=True):
        x = x if bound is None else op.emit(kind, x, bound)
    return x


@rule("PRelu")
def _prelu(op: Call) -> Value:
    x, slope = op[0], op[1]
    if op.opset < 7 and slope.rank == 1:  # it was one slope per channel
        slope = op.emit.unsqueeze(slope, range(1, x.rank - 1))
    return op.emit("prelu", x, slope)


@rule("IsInf")
def _isinf(op: Call) -> Value:
    found = op.emit("isinf", op[0])
    for name, others in (("detect_positive", "less"), ("detect_negative", "greater")):
        if not op.get(name, 1):
            found = op.emit("and", found, op.emit(others, op[0], 0))
    return found


@rule("Dropout")
def _dropout(op: Call) -> Results:
    x, training = op[0], op.optional(2)
    op.ignore("ratio")
    if training is None or (training.const is not None and not items(training)[0]):
        mask = (
            op.emit("fill", shape=x.dims, value=1, dtype="bool" if op.opset >= 10 else x.dtype) if op.wants(1) else None
        )
        return x, mask
    ratio = op.optional(1)
    if training.const is None or (ratio is not None and ratio.const is None):
        op.approximate("settings from the data")
        ratio = None
    return op.emit("dropout", x, ratio=0.5 if ratio is None else items(ratio)[0]), op.side_output(1, x.shape, "bool")
