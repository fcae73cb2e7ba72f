"""Arithmetic, comparisons and activations."""

from collections.abc import Sequence
from functools import reduce

from graphconv.convert import Emitter, TensorType, Value, is_float, is_integer, items
from graphconv_onnx.ops.call import CONTRIB, Call, Results, rule

_SAME_NAME_UNARY = (
    *("Abs", "Neg", "Sign", "Floor", "Ceil", "Round", "Reciprocal", "Sqrt", "Exp", "Expm1", "Log", "Log1p"),
    *("Erf", "Sin", "Cos", "Tan", "Sinh", "Cosh", "Tanh", "Asin", "Acos", "Atan", "Asinh", "Acosh", "Atanh"),
    *("Relu", "Sigmoid", "Mish", "Softsign", "Softplus", "HardSwish", "Not", "IsNaN", "Identity"),
)
_UNARY = {
    **{name: name.lower() for name in _SAME_NAME_UNARY},
    "BitwiseNot": "bitwise_not",
    "MemcpyFromHost": "identity",
    "MemcpyToHost": "identity",
}
_BINARY = {
    **{name: name.lower() for name in ("Add", "Sub", "Mul", "And", "Or", "Xor", "Equal", "Less", "Greater")},
    **{f"Bitwise{name}": f"bitwise_{name.lower()}" for name in ("And", "Or", "Xor")},
    "LessOrEqual": "less_equal",
    "GreaterOrEqual": "greater_equal",
}
LARGEST_FLOAT8 = {"float8_e4m3fn": 448, "float8_e4m3fnuz": 240, "float8_e5m2": 57344, "float8_e5m2fnuz": 57344}
_CHAINED = {"Sum": "add", "Mean": "add", "Max": "max", "Min": "min"}
# op: (kind, its attributes in the order in which a fused op lists their values)
_WITH_ATTRIBUTES = {
    "LeakyRelu": ("leaky_relu", ("alpha",)),
    "Elu": ("elu", ("alpha",)),
    "Celu": ("celu", ("alpha",)),
    "Selu": ("selu", ("alpha", "gamma")),
    "HardSigmoid": ("hardsigmoid", ("alpha", "beta")),
    "Shrink": ("shrink", ("lambd", "bias")),
}


def activation(op: Call, x: Value, name: str | None, parameters: Sequence[float | None]) -> Value:
    """The activation that a fused op names. A parameter that is None, or missing from the end, has its default."""
    if name == "Clip" and len(parameters) == 2:
        return op.emit("clip", x, min=parameters[0], max=parameters[1])
    if name in _WITH_ATTRIBUTES:
        kind, names = _WITH_ATTRIBUTES[name]
        attrs = {key: value for key, value in zip(names, parameters, strict=False) if value is not None}
        return op.emit(kind, x, **attrs)
    if name in _UNARY:
        return op.emit(_UNARY[name], x)
    if name:
        op.cost_only(f"the activation {name}")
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
    broadcasts, axis = op.get("broadcast"), op.get("axis")
    if broadcasts and axis is not None and a.rank:
        b = op.emit.unsqueeze(b, range(b.rank, a.rank - axis % a.rank))
    return a, b


@rule(*_UNARY)
def _unary(op: Call) -> Value:
    return op.emit(_UNARY[op.type], op[0])


@rule(*_BINARY)
def _binary(op: Call) -> Value:
    return op.emit(_BINARY[op.type], *_operands(op))


@rule(*_CHAINED)
def _chained(op: Call) -> Value:
    operands = op.given
    result = reduce(lambda a, b: op.emit(_CHAINED[op.type], a, b), operands)
    return op.emit("div", result, len(operands)) if op.type == "Mean" else result


@rule(*_WITH_ATTRIBUTES)
def _with_attributes(op: Call) -> Value:
    _, names = _WITH_ATTRIBUTES[op.type]
    return activation(op, op[0], op.type, [op.get_number(name, None) for name in names])


@rule("Div")
def _div(op: Call) -> Value:
    return op.emit("trunc_div" if is_integer(op[0].dtype) else "div", *_operands(op))


@rule("Mod")
def _mod(op: Call) -> Value:
    return op.emit("fmod" if op.get("fmod") else "mod", op[0], op[1])


@rule("Pow")
def _pow(op: Call) -> Value:
    return op.emit.cast(op.emit("pow", *_operands(op)), op[0].dtype)


@rule("BitShift")
def _bit_shift(op: Call) -> Value:
    return op.emit(f"shift_{op.choice('direction', 'LEFT', 'RIGHT').lower()}", op[0], op[1])


@rule("Where")
def _where(op: Call) -> Value:
    return op.emit("where", op[0], op[1], op[2])


@rule("ThresholdedRelu")
def _thresholded_relu(op: Call) -> Value:
    return op.emit("threshold", op[0], threshold=op.get("alpha", 1.0))


@rule("Gelu", f"{CONTRIB}Gelu", "GeGLU")
def _gelu(op: Call) -> Value:
    result = op.emit("gelu", op[0], approximate=op.choice("approximate", "none", "tanh"))
    return op.emit("mul", result, op[1]) if op.type == "GeGLU" else result


@rule("Swish", "SwiGLU")
def _swish(op: Call) -> Value:
    result = swish(op.emit, op[0], op.get("alpha", 1.0))
    return op.emit("mul", result, op[1]) if op.type == "SwiGLU" else result


@rule("Affine")
def _affine(op: Call) -> Value:
    return op.emit("add", op.emit("mul", op[0], op.get("alpha", 1.0)), op.get("beta", 0.0))


@rule("Scale")
def _scale(op: Call) -> Value:
    return op.emit("mul", op[0], op.get_number("scale", 1.0))


@rule("ScaledTanh", "ParametricSoftplus")
def _scaled_activation(op: Call) -> Value:
    """alpha * f(beta * x)"""
    result = op.emit("tanh" if op.type == "ScaledTanh" else "softplus", scaled(op.emit, op[0], op.need("beta")))
    return scaled(op.emit, result, op.need("alpha"))


@rule("Cast", "CastLike")
def _cast(op: Call) -> Results:
    x = op[0]
    to = op[1].dtype if op.type == "CastLike" else op.dtype("to", None)
    saturates = op.get("saturate", 1)
    op.ignore("round_mode")
    if to is None or "string" in (to, x.dtype):
        return op.opaque(TensorType(x.shape, to))
    if to != x.dtype and to == "float8_e8m0fnu":
        op.approximate("it rounds to the nearest power of 2, whatever its rounding mode")
    elif is_float(x.dtype) and to in ("int4", "uint4", "int2", "uint2"):
        op.approximate(f"runtimes differ in how they round to {to}, and in what they give out of its range")
    elif to != x.dtype and to in LARGEST_FLOAT8 and saturates:
        x = op.emit("clip", op.emit.cast(x, "float32"), min=-LARGEST_FLOAT8[to], max=LARGEST_FLOAT8[to])
    return op.emit.cast(x, to)


@rule("Clip")
def _clip(op: Call) -> Value:
    x, low, high = op[0], op.optional(1), op.optional(2)
    if all(map(_is_number, filter(None, (low, high)))):
        lowest = items(low)[0] if low else op.get("min")
        highest = items(high)[0] if high else op.get("max")
        return op.emit("clip", x, min=lowest, max=highest)
    if low is not None:
        x = op.emit("max", x, low)
    return x if high is None else op.emit("min", x, high)


def _is_number(value: Value) -> bool:
    return value.const is not None and value.const.size == 1 and value.const.dtype != object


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
    x, ratio, training = op[0], op.optional(1), op.optional(2)
    op.ignore("ratio")
    if training is None or (_is_number(training) and not items(training)[0]):
        mask_dtype = "bool" if op.opset >= 10 else x.dtype
        return x, op.emit("fill", shape=x.dims, value=1, dtype=mask_dtype) if op.wants(1) else None
    if not all(map(_is_number, filter(None, (ratio, training)))):
        op.cost_only("settings that the data decides")
        ratio = None
    return op.emit("dropout", x, ratio=items(ratio)[0] if ratio else 0.5), op.side_output(1, x.shape, "bool")
