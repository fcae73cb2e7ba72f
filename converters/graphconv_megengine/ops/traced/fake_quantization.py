"""Layers prepared for quantisation compute in floats, and round their weights and results to the coming levels."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from graphconv.convert import Emitter, UnknownError, Value, literal
from graphconv.convert.readers.pickles import Record
from graphconv_megengine.ops.elementwise import fake_quantize
from graphconv_megengine.ops.traced.modules import FUSED, Layer
from graphconv_megengine.read.pickled import members, module_class, number_of


class _Levels(NamedTuple):
    scale: float
    zero: float
    low: int
    high: int

    def apply(self, emit: Emitter, x: Value) -> Value:
        zero = literal(self.zero, "float32") if self.zero else None
        return fake_quantize(emit, x, literal(self.scale, "float32"), zero, qmin=self.low, qmax=self.high)


def _stated(qparams: Record | None) -> _Levels | None:
    if qparams is None or qparams["scale"] is None:
        return None
    low, high = qparams["dtype_meta"].args[3:5]
    return _Levels(number_of(qparams["scale"]), number_of(qparams["zero_point"]) or 0, low, high)


def _weight_levels(quantizer: Record, observer: Record | None) -> _Levels:
    own, seen = members(quantizer), members(observer) if observer else {}
    low, high = own["qmin"], own["qmax"]
    if module_class(quantizer).name == "TQT":
        return _Levels(2.0 ** number_of(own["scale"]), 0, low, high)
    if module_class(quantizer).name == "LSQ":
        return _Levels(
            abs(number_of(own["step_size"])) + number_of(own["eps"]), number_of(own["zero_point"]), low, high
        )
    if stated := _stated(own.get("qparams") or seen.get("qparams")):
        return stated
    if "histogram" in seen:
        raise UnknownError("there is no rule for weights that a histogram observes")
    least, most = min(number_of(seen["min_val"]), 0), max(number_of(seen["max_val"]), 0)
    if seen["mode"].args == (1,):  # symmetric
        return _Levels(max(2 * max(-least, most) / (high - low), seen["scale_limit"]), 0, low, high)
    scale = max((most - least) / (high - low), seen["scale_limit"])
    return _Levels(scale, low - round(least / scale), low, high)


def _folded(emit: Emitter, product: Layer, norm: Layer, transposed: bool) -> Layer:
    """The norm is folded into the weights before they are rounded."""
    weight, bias = product["weight"], product["bias"]
    gain = emit("rsqrt", emit("add", norm["running_var"], norm["eps"]))
    gain = emit("mul", norm["weight"], gain) if norm["weight"] else gain
    shift = emit("neg", norm["running_mean"])
    shift = emit("mul", emit("add", shift, emit.reshape(bias, shift.dims)) if bias else shift, gain)
    shift = emit("add", shift, norm["bias"]) if norm["bias"] else shift
    if weight.rank == 2:
        return Layer(product, weight=emit("mul", weight, emit.reshape(gain, [-1, 1])), bias=emit.reshape(shift, [-1]))
    # The gain runs along the groups and the output channels, which come last in a transposed filter.
    *groups, first, second, _, _ = weight.dims
    gain = emit.reshape(gain, [*groups, 1, second, 1, 1] if transposed else [*groups, first, 1, 1, 1])
    return Layer(product, weight=emit("mul", weight, gain), bias=shift)


def quantised(plain_rule: Callable[..., Any], module: Record, call: Record) -> Callable[..., Any]:
    """The rule of a prepared layer, given that of its class.

    The tensors that go into and come out of the call state their own levels.
    """
    name, parts = module_class(module).name, members(module)

    def is_on(side: str) -> bool:
        return bool(parts.get(f"{side}_fake_quant")) and members(parts[f"{side}_fake_quant"])["enabled"]

    def rule(emit: Emitter, args: Sequence[Any]) -> Sequence[Value]:
        layer = args[0]
        if layer["training"] and (is_on("weight") or is_on("act")):
            emit.approximate("its quantisation levels move while it trains, and stay as they were traced here")
        if "bn" in layer and not layer["training"]:
            layer = _folded(emit, layer[FUSED[name][1]], layer["bn"], "Transpose" in name)
        if is_on("weight") and "weight" in layer:
            levels = _weight_levels(parts["weight_fake_quant"], parts.get("weight_observer"))
            layer = Layer(layer, weight=levels.apply(emit, layer["weight"]))
            given = _stated(call["inputs"][1].attributes.get("_qparams"))
            if given and layer["bias"] and is_on("act") and given.low < 0 and levels.low < 0:
                wide = _Levels(given.scale * levels.scale, 0, -(2**31), 2**31 - 1)
                layer = Layer(layer, bias=wide.apply(emit, layer["bias"]))
        (y,) = plain_rule(emit, [layer, *args[1:]])
        result = _stated(call["outputs"][0].attributes.get("_qparams")) if is_on("act") else None
        return [result.apply(emit, y) if result else y]

    return rule
