"""Writers for arithmetic, activations and quantisation."""

from typing import Any

from graphconv.export.table import Rule, require
from graphconv.export.to_onnx.builder import WRITERS, Builder, element_type
from graphconv.ir import Value
from graphconv.ir.dtypes import is_float, is_integer
from graphconv.ops import literal

_TRIGONOMETRY = ("sin", "cos", "tan", "asin", "acos", "atan", "sinh", "cosh", "tanh", "asinh", "acosh", "atanh")
_SAME_NAME = ("neg", "abs", "sign", "floor", "ceil", "round", "reciprocal", "sqrt", "exp", "log", "erf")
_OPERATORS = ("add", "sub", "mul", "equal", "less", "greater", "not", "and", "or", "xor")
_OPS = {
    **{kind: kind.capitalize() for kind in (*_TRIGONOMETRY, *_SAME_NAME, *_OPERATORS)},
    **{kind: kind.capitalize() for kind in ("sigmoid", "softsign", "mish", "elu", "selu", "celu", "shrink")},
    "less_equal": "LessOrEqual",
    "greater_equal": "GreaterOrEqual",
    "isnan": "IsNaN",
    "isinf": "IsInf",
    "bitwise_not": "BitwiseNot",
    "bitwise_and": "BitwiseAnd",
    "bitwise_or": "BitwiseOr",
    "bitwise_xor": "BitwiseXor",
    "hardswish": "HardSwish",
    "hardsigmoid": "HardSigmoid",
    "leaky_relu": "LeakyRelu",
}
_WIDE_OPS = {"max": "Max", "min": "Min", "pow": "Pow", "where": "Where"}
"""The standard allows these on small whole numbers too, but runtimes have no kernels for that."""
_COMMON_DTYPES = ("float16", "float32", "float64", "int32", "int64")


def require_common_dtype(x: Value) -> None:
    require(x.dtype in _COMMON_DTYPES, f"runtimes lack this op for {x.dtype}")


def _one_op(op_type: str) -> Rule:
    def write(b: Builder, *inputs: Value, **attributes: float) -> Value:
        if op_type in _WIDE_OPS.values():
            require_common_dtype(b.output)
        return b.op(op_type, *inputs, dtype=b.output.dtype, **{name: float(x) for name, x in attributes.items()})

    return write


WRITERS.add({kind: _one_op(op_type) for kind, op_type in (_OPS | _WIDE_OPS).items()})
WRITERS.add(
    {
        "identity": lambda b, x: x,
        "cast": lambda b, x, to: b.cast(x, to),
        "fmod": lambda b, x, y: b.op("Mod", x, y, fmod=1),
        "shift_left": lambda b, x, y: b.op("BitShift", x, y, direction="LEFT"),
        "shift_right": lambda b, x, y: b.op("BitShift", x, y, direction="RIGHT"),
        "gelu": lambda b, x, approximate: b.op("Gelu", x, approximate=None if approximate == "none" else approximate),
    }
)


@WRITERS.rule("div", "trunc_div")
def _div(b: Builder, x: Value, y: Value) -> Value:
    require(b.step.kind == "div" or is_integer(x.dtype), "Div rounds only whole numbers")
    return b.op("Div", x, y)


@WRITERS.rule("mod")
def _mod(b: Builder, x: Value, y: Value) -> Value:
    require(is_integer(x.dtype), "Mod gives a float the sign of the dividend")
    return b.op("Mod", x, y)


@WRITERS.rule("relu")
def _relu(b: Builder, x: Value) -> Value:
    require(is_float(x.dtype), "runtimes lack Relu for whole numbers")
    return b.op("Relu", x)


@WRITERS.rule("prelu")
def _prelu(b: Builder, x: Value, slope: Value) -> Value:
    require(x.shape == b.output.shape and is_float(x.dtype), "PRelu cannot broadcast its input")
    return b.op("PRelu", x, slope)


@WRITERS.rule("clip")
def _clip(b: Builder, x: Value, min: Any, max: Any) -> Value:
    require_common_dtype(x)
    require(is_float(x.dtype) or not any(isinstance(bound, float) for bound in (min, max)), "a bound is no integer")
    return b.op("Clip", x, *(None if bound is None else b.scalar(bound, x.dtype) for bound in (min, max)))


@WRITERS.rule("softplus")
def _softplus(b: Builder, x: Value, beta: float) -> Value:
    require(beta == 1, "Softplus has no beta")
    return b.op("Softplus", x)


@WRITERS.rule("dropout")
def _dropout(b: Builder, x: Value, ratio: float) -> Value:
    require(b.opset >= 12, "Dropout has no training mode before opset 12")
    return b.op("Dropout", x, literal(ratio, "float32"), literal(True))


@WRITERS.rule("quantize")
def _quantize(b: Builder, x: Value, scale: Value, zero: Value | None = None, *, to: str, rounding: str) -> Value:
    if rounding == "away":  # QuantizeLinear sends halves to the even neighbour, so it is left none to decide
        levels = b.op("Div", x, b.cast(scale, x.dtype))
        whole = b.op("Floor", b.op("Add", b.op("Abs", levels), b.scalar(0.5, x.dtype)))
        rounded = b.op("Mul", b.op("Mul", b.op("Sign", levels), whole), b.cast(scale, x.dtype))
    else:
        rounded = x
    scale, zero, axis = _along_one_axis(b, x, b.cast(scale, x.dtype) if x.dtype != scale.dtype else scale, zero, to)
    return b.op("QuantizeLinear", rounded, scale, zero, dtype=to, axis=axis)


@WRITERS.rule("dequantize")
def _dequantize(b: Builder, x: Value, scale: Value, zero: Value | None = None) -> Value:
    has_no_offset = zero is None or (zero.const is not None and not zero.const.any())
    require(x.dtype != "int32" or has_no_offset, "DequantizeLinear takes no zero point for int32")
    scale, zero, axis = _along_one_axis(b, x, scale, zero, x.dtype)
    return b.op("DequantizeLinear", x, scale, zero, dtype=scale.dtype, axis=axis)


def _along_one_axis(
    b: Builder, x: Value, scale: Value, zero: Value | None, dtype: str | None
) -> tuple[Value, Value | None, int | None]:
    """The scale and the zero point as two scalars, or as two vectors with their axis."""
    element_type(dtype)
    given = [each for each in (scale, zero) if each is not None]
    axes = {x.rank - each.rank + axis for each in given for axis, size in enumerate(each.dims) if size != 1}
    require(len(axes) <= 1, "ONNX quantises by tensor or along one axis")
    axis = min(axes, default=None)
    shape = () if axis is None else (x.dims[axis],)

    def fitted(value: Value) -> Value:
        return b.reshape(value, shape) if axis is None or value.size != 1 else b.op("Expand", value, b.integers(shape))

    if zero is None and dtype == "uint8":  # the default
        return fitted(scale), None, axis
    return fitted(scale), b.filled(shape, 0, dtype) if zero is None else b.cast(fitted(zero), dtype), axis
