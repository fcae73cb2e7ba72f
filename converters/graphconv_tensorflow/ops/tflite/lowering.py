"""What surrounds each TFLite rule: quantisation and the fused activation.

A quantised op becomes the float op between a dequantisation and a quantisation, so it counts as the float op does.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from graphconv.convert import Emitter, Lowering, ShapeError, UnknownError, Value, conflict, literal
from graphconv_tensorflow.ops import graph
from graphconv_tensorflow.ops.common.arguments import choice
from graphconv_tensorflow.ops.common.arithmetic import identity, unary
from graphconv_tensorflow.ops.tflite.table import OPS
from graphconv_tensorflow.read.model import Op, Quantisation
from graphconv_tensorflow.read.tflite.custom import FLEX

ACTIVATIONS = {
    "NONE": identity,
    "RELU": unary("relu"),
    "RELU6": unary("clip", min=0, max=6),
    "RELU_N1_TO_1": unary("clip", min=-1, max=1),
    "TANH": unary("tanh"),
}
_MOVING = """BROADCAST_TO CONCATENATION DENSIFY DEPTH_TO_SPACE EXPAND_DIMS GATHER GATHER_ND MIRROR_PAD PACK RESHAPE
RESIZE_NEAREST_NEIGHBOR REVERSE_V2 SLICE SPACE_TO_DEPTH SPLIT SPLIT_V SQUEEZE STRIDED_SLICE TILE TRANSPOSE UNPACK"""
"""These only move elements, so they can leave them quantised if all their tensors are quantised alike."""
_BLIND_TO_QUANTISATION = frozenset({"CAST", "SHAPE", "RANK", "BITCAST"})


class Port(NamedTuple):
    """What the file says of an input or an output of an op."""

    dtype: str | None
    quantisation: Quantisation | None


def _scale_and_zero(x: Value, quantisation: Quantisation, dtype: str | None) -> tuple[Value, Value | None]:
    """Both are shaped to broadcast against `x`. `dtype` is that of the integers."""
    scales, zeros, axis = quantisation
    if not scales:
        raise UnknownError("its weights are quantised in blocks")
    shape: list[int] = []
    if len(scales) > 1:
        axis = axis if x.rank > 1 else 0  # a bias may name the axis of its weight
        if not 0 <= axis < x.rank or conflict(x.dims[axis], len(scales)):
            raise ShapeError(f"{len(scales)} scales do not fit axis {axis} of a quantised tensor")
        shape = [len(scales), *[1] * (x.rank - axis - 1)]
    if len(zeros) not in (0, 1, len(scales)):
        raise ShapeError("the zero points of a quantised tensor do not fit its scales")
    scale = literal(np.reshape(scales, shape), "float32")
    return scale, literal(np.reshape(zeros, shape if len(zeros) > 1 else []), dtype) if any(zeros) else None


def dequantised(emit: Emitter, x: Value, quantisation: Quantisation | None) -> Value:
    return emit("dequantize", x, *_scale_and_zero(x, quantisation, x.dtype)) if quantisation else x


def quantised(emit: Emitter, x: Value, port: Port) -> Value:
    if port.quantisation is None:
        return x
    return emit("quantize", x, *_scale_and_zero(x, port.quantisation, port.dtype), to=port.dtype)


def lowering(op: Op, inputs: Sequence[Value | None], ins: Sequence[Port], outs: Sequence[Port]) -> Lowering | None:
    if op.type.startswith(FLEX):
        return graph.OPS.lowering(op.type.removeprefix(FLEX), inputs, op.attrs)
    if op.type not in OPS:
        return None
    attrs = dict(op.attrs)
    activation = attrs.pop("fused_activation_function", "NONE")
    kinds = {port.quantisation for port in (*ins, *outs) if port.quantisation}
    keeps_integers = (
        op.type in _MOVING.split() and len(kinds) == 1 and activation == "NONE" and all(x.quantisation for x in outs)
    )
    is_raw = keeps_integers or op.type in _BLIND_TO_QUANTISATION

    def lower(emit: Emitter) -> Sequence[Value | None]:
        real = [
            x if is_raw or x is None else dequantised(emit, x, port.quantisation)
            for x, port in zip(inputs, ins, strict=True)
        ]
        rule = OPS.lowering(op.type, real, attrs, result_dtype=outs[0].dtype if outs else None)
        results = rule(emit) if rule else ()
        activate = choice(ACTIVATIONS, activation, "activation")
        values = [activate(emit, y) for y in ([results] if isinstance(results, Value) else filter(None, results))]
        return values if is_raw else [quantised(emit, y, port) for y, port in zip(values, outs, strict=False)]

    return lower
