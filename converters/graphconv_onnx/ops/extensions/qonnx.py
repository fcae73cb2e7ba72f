"""QONNX, which Brevitas and FINN write. Its ops round float tensors to the levels of any number of bits."""

from collections.abc import Callable

from graphconv.convert import Emitter, TensorType, Value, items
from graphconv_onnx.ops.call import Call, Results, rule

DOMAINS = ("qonnx.custom_op.general", "finn.custom_op.general", "onnx.brevitas")


def _in_each_domain(*types: str) -> list[str]:
    return [f"{domain}.{op_type}" for domain in DOMAINS for op_type in types]


def _on_magnitude(emit: Emitter, x: Value, kind: str, shift: float) -> Value:
    return emit("mul", emit("sign", x), emit(kind, emit("add", emit("abs", x), shift)))


_ROUNDINGS: dict[str, Callable[[Emitter, Value], Value]] = {
    "ROUND": lambda emit, x: emit("round", x),
    "HALF_EVEN": lambda emit, x: emit("round", x),
    "CEIL": lambda emit, x: emit("ceil", x),
    "FLOOR": lambda emit, x: emit("floor", x),
    "DOWN": lambda emit, x: emit("trunc", x),
    "UP": lambda emit, x: _on_magnitude(emit, x, "ceil", 0.0),
    "HALF_UP": lambda emit, x: _on_magnitude(emit, x, "floor", 0.5),
    "HALF_DOWN": lambda emit, x: _on_magnitude(emit, x, "ceil", -0.5),
}


def _signs(emit: Emitter, x: Value) -> Value:
    return emit.cast(emit("where", emit("greater_equal", x, 0), 1.0, -1.0), x.dtype)


@rule(*_in_each_domain("Quant", "IntQuant"))
def _quant(op: Call) -> Value:
    """A narrow range gives up its lowest level if it is signed, and its highest if not."""
    emit, scale, zero, widths = op.emit, op[1], op[2], set(items(op[3]))
    rounding, is_signed, narrowing = op.get("rounding_mode", "ROUND").upper(), op.get("signed", 1), op.get("narrow", 1)
    op.require(rounding in _ROUNDINGS, f"it has the rounding mode {rounding}")
    op.require(len(widths) == 1 and widths <= set(range(1, 65)), "it has no single width in bits")
    levels = 2 ** int(widths.pop())
    steps = emit("add", emit("div", op[0], scale), zero)
    if is_signed and levels == 2:
        steps = _signs(emit, steps)
    else:
        lowest, highest = (narrowing - levels // 2, levels // 2 - 1) if is_signed else (0, levels - 1 - narrowing)
        steps = _ROUNDINGS[rounding](emit, emit("clip", steps, min=lowest, max=highest))
    return emit("mul", emit("sub", steps, zero), scale)


@rule(*_in_each_domain("BipolarQuant"))
def _bipolar_quant(op: Call) -> Value:
    return op.emit("mul", _signs(op.emit, op[0]), op[1])


@rule(*_in_each_domain("Trunc", "FloatQuant"), runs=False)
def _other_rounding(op: Call) -> Results:
    """They scale, round, clip and scale back, as Quant does."""
    return op.opaque(TensorType(op[0].shape, op[0].dtype), flops=6 * op[0].size)


@rule(*_in_each_domain("MultiThreshold"))
def _multi_threshold(op: Call) -> Value:
    """Counts how many of its channel's thresholds each element reaches."""
    emit, x, thresholds = op.emit, op[0], op.ranked(1, 2)
    op.ignore("out_dtype")
    if not op.get("data_layout", "NCHW").endswith("C"):
        thresholds = emit.unsqueeze(thresholds, range(1, x.rank - 1))
    reached = emit.cast(emit("greater_equal", emit.unsqueeze(x, [-1]), thresholds), x.dtype)
    counts = emit("reduce", reached, mode="sum", axes=[-1])
    return emit("add", emit("mul", counts, op.get("out_scale", 1.0)), op.get("out_bias", 0.0))
