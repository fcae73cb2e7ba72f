"""Elementwise ops, reductions and quantisation."""

from functools import partial

from graphconv.convert import Emitter, NativeAttributes, Rule, UnknownError, Value, bits, is_integer
from graphconv_tensorflow.ops.common import arithmetic
from graphconv_tensorflow.ops.common.arguments import choice, integer, integers, scalar
from graphconv_tensorflow.ops.common.arithmetic import binary, unary
from graphconv_tensorflow.ops.graph.table import OPS

_LIKE_THEIR_KIND = """Abs Acos Acosh Asin Asinh Atan Atanh Ceil Conj Cos Cosh Elu Erf Erfinv Exp Expm1 Floor Imag IsInf
IsNan Log Log1p Neg Real Reciprocal Relu Round Rsqrt Selu Sigmoid Sign Sin Sinh Softplus Softsign Sqrt Tan Tanh"""
_UNARY = {"Inv": "reciprocal", "Rint": "round", "LogicalNot": "not", "Invert": "bitwise_not", "ComplexAbs": "abs"}
_BINARY = {
    "Add AddV2": "add",
    "Sub": "sub",
    "Mul": "mul",
    "RealDiv": "div",
    "FloorDiv": "floor_div",
    "TruncateDiv": "trunc_div",
    "FloorMod": "mod",
    "Mod TruncateMod": "fmod",
    "Pow": "pow",
    "Atan2": "atan2",
    "Maximum": "max",
    "Minimum": "min",
    "Equal": "equal",
    "NotEqual": "not_equal",
    "Less": "less",
    "LessEqual": "less_equal",
    "Greater": "greater",
    "GreaterEqual": "greater_equal",
    "LogicalAnd": "and",
    "LogicalOr": "or",
    "BitwiseAnd": "bitwise_and",
    "BitwiseOr": "bitwise_or",
    "BitwiseXor": "bitwise_xor",
    "LeftShift": "shift_left",
    "RightShift": "shift_right",
    "Complex": "complex",
}
_REDUCTIONS = {"Sum": "sum", "Mean": "mean", "Prod": "prod", "Max": "max", "Min": "min", "All": "all", "Any": "any"}

OPS.add({op: unary(op.lower()) for op in _LIKE_THEIR_KIND.split()})
OPS.add({op: unary(kind) for op, kind in _UNARY.items()})
OPS.add({ops: binary(kind) for ops, kind in _BINARY.items()})
OPS.add(
    {
        "Relu6": unary("clip", min=0, max=6),
        "Softmax": unary("softmax", axis=-1),
        "LogSoftmax": unary("log_softmax", axis=-1),
        "Square": arithmetic.square,
        "SquaredDifference": arithmetic.squared_difference,
        "Erfc": arithmetic.erfc,
        "Bucketize": arithmetic.bucketize,
        "IsFinite": arithmetic.is_finite,
        "DivNoNan": arithmetic.divide_no_nan,
        "MulNoNan": lambda emit, x, y: emit("where", emit("equal", y, 0), 0.0, emit("mul", x, y)),
        "Xlogy": lambda emit, x, y: emit("where", emit("equal", x, 0), 0.0, emit("mul", x, emit("log", y))),
        "Div": lambda emit, x, y: emit("trunc_div" if is_integer(x.dtype) else "div", x, y),
        "AddN": lambda emit, *parts: arithmetic.combine(emit, "add", parts),
        "Angle": lambda emit, x: emit("atan2", emit("imag", x), emit("real", x)),
        "LeakyRelu": lambda emit, x, *, alpha=0.2: emit("leaky_relu", x, alpha=alpha),
        "SelectV2": lambda emit, condition, x, y: emit("where", condition, x, y),
        "Cast": lambda emit, x, *, DstT: emit.cast(x, DstT),
        "L2Loss": lambda emit, x: emit("mul", emit("reduce", x, mode="sum_square"), 0.5),
    }
)


@OPS.rule("ClipByValue")
def _clip(emit: Emitter, x: Value, low: Value, high: Value) -> Value:
    if all(bound.const is not None and bound.shape == () for bound in (low, high)):
        return emit("clip", x, min=scalar(low), max=scalar(high))
    return emit("max", emit("min", x, high), low)


@OPS.rule("Select")
def _select(emit: Emitter, condition: Value, x: Value, y: Value) -> Value:
    """A vector of conditions picks whole rows."""
    if condition.rank == 1:
        condition = arithmetic.along_axis(emit, condition, x.rank, 0)
    return emit("where", condition, x, y)


def _reduction(mode: str) -> Rule:
    def rule(emit: Emitter, x: Value, axes: Value, *, keep_dims: bool = False) -> Value:
        return emit("reduce", x, mode=mode, axes=integers(axes), keepdims=keep_dims) if integers(axes) else x

    return rule


def _arg_reduce(mode: str, emit: Emitter, x: Value, axis: Value, *, output_type: str = "int64") -> Value:
    return emit.cast(emit("arg_reduce", x, mode=mode, axis=integer(axis)), output_type)


def _scan(mode: str, emit: Emitter, x: Value, axis: Value, *, exclusive: bool = False, reverse: bool = False) -> Value:
    return emit("scan", x, mode=mode, axis=integer(axis), exclusive=exclusive, reverse=reverse)


OPS.add({op: _reduction(mode) for op, mode in {**_REDUCTIONS, "EuclideanNorm": "l2"}.items()})
OPS.add({"ArgMax": partial(_arg_reduce, "max"), "ArgMin": partial(_arg_reduce, "min")})
OPS.add({"Cumsum": partial(_scan, "sum"), "Cumprod": partial(_scan, "prod")})


@OPS.rule("SoftmaxCrossEntropyWithLogits")
def _cross_entropy(emit: Emitter, logits: Value, labels: Value) -> Value:
    terms = emit("mul", labels, emit("log_softmax", logits, axis=-1))
    return emit("neg", emit("reduce", terms, mode="sum", axes=(-1,)))


@OPS.rule("SparseSoftmaxCrossEntropyWithLogits")
def _sparse_cross_entropy(emit: Emitter, logits: Value, labels: Value) -> Value:
    picked = emit("gather_elements", emit("log_softmax", logits, axis=-1), emit.unsqueeze(labels, [-1]), axis=-1)
    return emit("neg", emit.squeeze(picked, [-1]))


@OPS.rule("TopKV2")
def _top_k(emit: Emitter, x: Value, k: Value, *, attrs: NativeAttributes) -> list[Value]:
    values, indices = emit.several("top_k", x, k=scalar(k))
    return [values, emit.cast(indices, attrs.get("index_type", "int32"))]


@OPS.rule("FakeQuantWithMinMaxVars", "FakeQuantWithMinMaxVarsPerChannel")
def fake_quantise(
    emit: Emitter, x: Value, low: Value | float, high: Value | float, *, num_bits: int = 8, narrow_range: bool = False
) -> Value:
    """The range is shifted so that zero is one of its levels."""
    if not 2 <= num_bits <= 16:
        raise UnknownError(f"it quantises to {num_bits} bits")
    steps = float(2**num_bits - 1 - int(narrow_range))
    scale = emit("div", emit("sub", high, low), steps)
    zero = emit("floor", emit("add", emit("clip", emit("neg", emit("div", low, scale)), min=0, max=steps), 0.5))
    start = emit("neg", emit("mul", zero, scale))
    level = emit("floor", emit("add", emit("div", emit("sub", x, start), scale), 0.5))
    return emit("add", emit("mul", emit("clip", level, min=0, max=steps), scale), start)


@OPS.rule("FakeQuantWithMinMaxArgs")
def _fake_quantise_to_range(
    emit: Emitter, x: Value, *, min: float = -6.0, max: float = 6.0, num_bits: int = 8, narrow_range: bool = False
) -> Value:
    return fake_quantise(emit, x, min, max, num_bits=num_bits, narrow_range=narrow_range)


@OPS.rule("Dequantize")
def _dequantise(
    emit: Emitter, x: Value, low: Value, high: Value, *, attrs: NativeAttributes, mode: str = "MIN_COMBINED"
) -> Value:
    """The `quantize_weights` transform stores a frozen graph's weights behind this op."""
    attrs.allow(axis=-1, narrow_range=False, dtype="float32")
    rounds_start = choice({"MIN_COMBINED": False, "MIN_FIRST": True}, mode, "mode")
    if not is_integer(x.dtype):
        raise UnknownError(f"it reads {x.dtype} values")
    levels = 2 ** (bits(x.dtype) or 0)
    scale = emit("div", emit("sub", high, low), float(levels - 1))
    start = emit("mul", emit("round", emit("div", low, scale)), scale) if rounds_start else low
    lowest = 0 if str(x.dtype).startswith("u") else -levels // 2
    return emit("add", emit("dequantize", x, scale, lowest or None), start)
