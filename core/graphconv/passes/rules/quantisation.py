"""Passes that bring a `dequantize` next to the tensor that was quantised, and integer layers into floats."""

from typing import NamedTuple

from graphconv.ir import Step, Value
from graphconv.ir.dtypes import is_float
from graphconv.passes.constants import Derived, is_available, is_constant, scalar
from graphconv.passes.engine import Replacement, Rewriter, identity_of, rewrites
from graphconv.passes.matching import both_orders


@rewrites("reshape", "transpose", "slice")
def rearrange_before_dequantize(rw: Rewriter, step: Step, weight: Value) -> Replacement:
    """A quantised weight is rearranged while it is still integers, so that its `dequantize` feeds the layer."""
    if not isinstance(weight, Derived) or weight.step.kind != "dequantize":
        return None
    stored, *settings = weight.step.reads
    if stored.shape != weight.shape:
        return None
    if step.kind == "reshape" and any(each.size != 1 and each.shape != stored.shape for each in settings):
        return None

    def rearranged(value: Value) -> Value:
        if value is not stored and value.size == 1:
            return rw.reshape(value, ())
        value = rw.reshape(value, (1,) * (stored.rank - value.rank) + value.dims)
        is_shared = step.kind == "slice" and value.dims[step.attrs["axis"]] != stored.dims[step.attrs["axis"]]
        return value if is_shared else rw.again(step, value)

    inputs = [rearranged(value) for value in weight.step.reads]
    with rw.standing_for(weight.step):
        return rw("dequantize", *inputs)


@rewrites("dequantize")
def dequantize_first(rw: Rewriter, step: Step, x: Value, *settings: Value) -> Replacement:
    """Steps that only pick and move integers can as well move the floats that these stand for."""
    move = rw.made_by(x, "identity", "reshape", "transpose", "slice", "expand", "gather", "max_pool", "concat")
    if move is None or any(each.size != 1 for each in settings):
        return None
    keeps_the_order = is_float(settings[0].dtype) and (scalar(settings[0]) or 0) >= 0
    if move.kind == "max_pool" and not keeps_the_order:
        return None
    parts = move.reads if move.kind == "concat" else move.reads[:1]
    floats = [rw("dequantize", part, *(rw.reshape(each, ()) for each in settings)) for part in parts]
    with rw.standing_for(move):
        return rw.again(move, *floats, *move.inputs[len(parts) :])


class _Centred(NamedTuple):
    """Quantised integers less their zero point, as an integer layer reads them."""

    integers: Value
    zero: Value | None


def _before_casts(rw: Rewriter, value: Value) -> Value:
    while step := rw.made_by(value, "identity", "cast"):
        if step.outputs[0].dtype not in ("int32", step.reads[0].dtype) or is_float(step.reads[0].dtype):
            break
        value = step.reads[0]
    return value


def _centred(rw: Rewriter, value: Value) -> _Centred:
    step = rw.made_by(value, "sub")
    if step is None:
        return _Centred(_before_casts(rw, value), None)
    return _Centred(_before_casts(rw, step.reads[0]), _before_casts(rw, step.reads[1]))


def _weight_scale(rw: Rewriter, layer: Step, scale: Value) -> Value | None:
    """A factor on the layer's output, as a factor on its weight."""
    weight, output = layer.reads[1], layer.outputs[0]
    if scale.size == 1:
        return rw.reshape(scale, ())
    axis = 1 if layer.kind == "conv" else output.rank - 1
    shape = (1,) * (output.rank - scale.rank) + scale.dims
    if shape[axis] != scale.size or weight.rank < 2:
        return None
    return rw.reshape(scale, (scale.size, *[1] * (weight.rank - 1)) if layer.kind == "conv" else (scale.size,))


@rewrites("mul")
def integer_layer_as_float(rw: Rewriter, step: Step, *_: Value) -> Replacement:
    """An integer product that is cast and multiplied by both scales, as dynamic quantisation writes a layer."""
    for converted, both_scales in both_orders(step):
        cast, scales = rw.made_by(converted, "cast"), rw.made_by(both_scales, "mul")
        layer = cast and rw.made_by(cast.reads[0], "matmul", "conv")
        if not cast or not layer or not scales or len(layer.reads) != 2 or layer.outputs[0].dtype != "int32":
            continue
        x, weight = (_centred(rw, value) for value in layer.reads)
        quantize = rw.made_by(x.integers, "quantize")
        for x_scale, other_scale in both_orders(scales):
            if quantize is None or not is_same_setting(x_scale, quantize.reads[1]) or x_scale.size != 1:
                continue
            weight_scale = _weight_scale(rw, layer, other_scale)
            if weight_scale is None:
                continue
            with rw.standing_for():
                floats = rw("dequantize", x.integers, rw.reshape(x_scale, ()), x.zero)
                float_weight = rw("dequantize", weight.integers, weight_scale, weight.zero)
            rw.absorb(layer, cast, step)
            return rw.again(layer, floats, float_weight)
    return None


def setting_number(value: Value | None) -> float | None:
    """The one number of a stored scale or zero point. An absent zero point is 0."""
    if value is None:
        return 0
    if value.size != 1 or not is_constant(value) or not is_available(value):
        return scalar(value)
    number: float = value.array().item()
    return number


def is_same_setting(a: Value | None, b: Value | None) -> bool:
    """Whether two scales, or two zero points, are known to be equal."""
    if identity_of(a) == identity_of(b):
        return True
    number = setting_number(a)
    return number is not None and number == setting_number(b)
