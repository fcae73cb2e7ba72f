"""Rules for layers with weights: what follows them is folded in, and what was packed is taken apart."""

import math
from dataclasses import replace

import numpy as np

from graphconv.compare import constants
from graphconv.compare.constants import Constant
from graphconv.compare.form import LAYERS, Edge, Form, Input, Op, Stage, joined
from graphconv.compare.layout import Digit, factorise, from_digits
from graphconv.ir import Array

_MOST_STAGES = 8
_NEUTRAL = {"scale": 1, "shift": 0}


def channel_axis(layer: Op) -> int:
    return int(layer.attrs.get("axis", 1))


def _is_all(constant: Input, number: float) -> bool:
    """Weights are left out: freshly made ones are often all ones or zeros, and still belong in the map."""
    if not isinstance(constant, Constant) or constant.weight or not constant.available:
        return False
    return bool((constant.read() == number).all())


def drop_neutral(form: Form, op: Op) -> Edge | None:
    neutral = all(stage.kind in _NEUTRAL and _is_all(stage.constants[0], _NEUTRAL[stage.kind]) for stage in op.stages)
    return op.edges[0] if neutral else None


def single_bias(form: Form, op: Op) -> Edge | None:
    """The bias of a layer with one channel can look like a plain number."""
    (x,) = op.edges
    if x.op.kind not in LAYERS or x.op.shape[channel_axis(x.op)] != 1 or op.attrs["scale"] != 1:
        return None
    bias = replace(constants.literal(op.attrs["shift"]), spacing=op.spacing).padded_to(len(op.shape))
    return form.changed(op, kind="affine", attrs={}, stages=(Stage("shift", (bias,), op.nodes),))


def take_up(form: Form, op: Op) -> Edge | None:
    """Scales and shifts join the ones before them, or the layer before them if they go by its channels."""
    (x,) = op.edges
    if not x.is_plain or len(x.op.stages) >= _MOST_STAGES:
        return None
    if x.op.kind == "affine":
        return form.changed(x.op, stages=x.op.stages + op.stages, nodes=joined(x.op.nodes, op.nodes))
    if x.op.kind not in LAYERS or len(x.op.edges) > 1 or not isinstance(x.op.inputs[1], Constant):
        return None
    if any(constant.size != constant.shape[channel_axis(x.op)] for constant in op.constants):
        return None
    return form.changed(x.op, stages=x.op.stages + op.stages)


def unpack(form: Form, op: Op) -> Edge | None:
    """A slice of a layer's channels is a layer with a slice of its weights, as for packed Q, K and V."""
    (x,) = op.edges
    layer = x.op
    if layer.kind not in ("linear", "conv") or layer.attrs.get("groups", 1) != 1 or 0 in op.shape:
        return None
    weight, axis = layer.inputs[1], channel_axis(layer)
    groups = None if -1 in layer.shape else factorise(x.layout, layer.shape, x.shape)
    if not isinstance(weight, Constant) or groups is None or len(groups[op.attrs["axis"]]) != 1:
        return None
    (cut,) = groups[op.attrs["axis"]]
    if cut.axis != axis:
        return None
    kept = np.s_[:, op.attrs["start"] : op.attrs["stop"] : op.attrs["step"]]
    channels = np.arange(layer.shape[axis]).reshape(-1, cut.size, cut.stride)[kept].ravel()
    length = op.shape[op.attrs["axis"]]

    def narrowed(digit: Digit) -> Digit:
        if digit == cut:
            return digit._replace(size=length)
        above = digit.axis == axis and digit.stride > cut.stride
        return digit._replace(stride=digit.stride // cut.size * length) if above else digit

    shape = (*layer.shape[:axis], len(channels), *layer.shape[axis + 1 :])
    stages = tuple(stage.mapped(lambda constant: _taken(constant, channels, axis)) for stage in layer.stages)
    inputs, words = (layer.inputs[0], _taken(weight, channels, 0)), f"{layer.part}[{channels[0]}:{channels[-1] + 1}]"
    part = form.changed(layer, inputs=inputs, stages=stages, shape=shape, part=words)
    layout = from_digits((narrowed(digit) for group in groups for digit in group), shape)
    return Edge(part.op, layout, op.shape, joined(x.via, op.nodes))


def _taken(constant: Constant, channels: Array, axis: int) -> Constant:
    if constant.shape[axis] == 1:
        return constant
    shape = (*constant.shape[:axis], len(channels), *constant.shape[axis + 1 :])
    return constants.derived("slice", lambda x: x.take(channels, axis), [constant], shape)


def one_recurrent_bias(form: Form, op: Op) -> Edge | None:
    """A cell's two biases only count as their sum, but for a GRU's new gate. A first state of zeros is none."""
    x, w, r, first, second, h, c, projection = (*op.inputs, *[None] * 8)[:8]
    h, c = (None if _is_all(state, 0) else state for state in (h, c))
    biases = [bias for bias in (first, second) if isinstance(bias, Constant)]
    if biases and not isinstance(first, Edge) and not isinstance(second, Edge):
        shape = biases[0].shape
        apart = np.arange(math.prod(shape)) >= math.prod(shape) * 2 // 3 if op.attrs["cell"] == "gru" else False
        zeros = Constant(shape, lambda: np.zeros(shape, np.float32))
        both = [first or zeros, second or zeros]
        first = constants.derived("add", lambda a, b: a + np.where(apart, 0, b), both, shape)
        second = constants.derived("slice", lambda b: np.where(apart, b, 0), both[1:], shape) if np.any(apart) else None
    return form.changed(op, inputs=(x, w, r, first, second, h, c, projection))
