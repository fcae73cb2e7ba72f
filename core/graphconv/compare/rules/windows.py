"""Rules for convolution, pooling and resizing, whose attributes have many spellings with one effect."""

import math
from dataclasses import replace
from typing import Any

import numpy as np

from graphconv.compare import evaluation
from graphconv.compare.constants import Constant
from graphconv.compare.form import Edge, Form, Op, joined
from graphconv.compare.layout import KEPT, factorise
from graphconv.compare.ranges import bounds
from graphconv.ops.windows import span

_PER_AXIS = ("kernel", "strides", "pads", "dilations", "overhang", "output_padding")
_REDUCTIONS = {"avg_pool": "mean", "max_pool": "max", "sum_pool": "sum"}


def _is_fixed(op: Op) -> bool:
    return len(op.edges) == 1 and op.edges[0] is op.inputs[0] and -1 not in op.shape + op.edges[0].shape


def take_up_padding(form: Form, op: Op) -> Edge | None:
    """A padding op before a window is that window's padding, where it pads with what the window would."""
    x = op.edges[0]
    pad = x.op
    if not _is_fixed(op) or pad.kind != "pad" or pad.attrs["mode"] != "constant" or not pad.edges:
        return None
    source, value = pad.edges[0], pad.attrs["value"]
    if value > max(bounds(source.op)[0], -1e38) if op.kind == "max_pool" else value != 0:
        return None
    if op.kind == "avg_pool" and not op.attrs["count_pad"] and np.any(op.attrs["pads"]):
        return None
    groups = factorise(x.layout, pad.shape, x.shape)
    if groups is None or np.min(pad.attrs["pads"]) < 0 or any(len(group) > 1 for group in groups):
        return None
    order = [group[0].axis for group in groups if group]
    if len(set(order)) < len(order):
        return None
    widths = [pad.attrs["pads"][group[0].axis] if group else (0, 0) for group in groups]
    if np.any(widths[:2]):
        return None
    pads = tuple((a + c, b + d) for (a, b), (c, d) in zip(op.attrs["pads"], widths[2:], strict=True))
    if op.kind == "max_pool" and any(max(pair) >= size for pair, size in zip(pads, op.attrs["kernel"], strict=True)):
        return None
    moved = form.transposed(source, (*order, *(axis for axis in range(len(pad.shape)) if axis not in order)))
    inner = moved._replace(shape=tuple(size - sum(pair) for size, pair in zip(x.shape, widths, strict=True)))
    op.inputs, op.nodes = (inner, *op.inputs[1:]), joined(op.nodes, pad.nodes)
    op.attrs = {**op.attrs, "pads": pads, **({"count_pad": True} if op.kind == "avg_pool" else {})}
    op.step = op.step and replace(op.step, attrs=op.attrs)
    return simplify(form, op)


def _kernel(op: Op) -> tuple[int, ...]:
    weight = op.inputs[-1]
    return tuple(op.attrs["kernel"]) if "kernel" in op.attrs or weight is None else weight.shape[2:]


def _without_slack(op: Op) -> dict[str, Any]:
    """Padding that no window reaches, and a stride or a dilation that is never taken, have no effect."""
    attrs = {key: list(value) if key in _PER_AXIS else value for key, value in op.attrs.items()}
    for axis, (size, count, k) in enumerate(zip(op.edges[0].shape[2:], op.shape[2:], _kernel(op), strict=True)):
        attrs["dilations"][axis] = attrs["dilations"][axis] if k > 1 else 1
        if op.kind == "conv_transpose":
            continue
        low, high = attrs["pads"][axis]
        reach = max((count - 1) * attrs["strides"][axis] + span(k, attrs["dilations"][axis]) - low - size, 0)
        if op.kind != "conv":
            high = min(high, reach) if attrs.get("count_pad") else reach
            attrs["overhang"][axis] = reach - high
        attrs["pads"][axis] = (low, reach if op.kind == "conv" else high)
        attrs["strides"][axis] = attrs["strides"][axis] if count > 1 else max(size, 1)
    if "count_pad" in attrs:
        attrs["count_pad"] = attrs["count_pad"] and bool(np.any(attrs["pads"]))
    return attrs


def simplify(form: Form, op: Op) -> Edge | None:
    """Settle the attributes and drop the axes of size 1. A pooling over everything is a reduction."""
    if not _is_fixed(op):
        return None
    x, kernel, attrs = op.edges[0], _kernel(op), _without_slack(op)
    unpadded = not np.any(attrs["pads"]) and not np.any(attrs.get("overhang", 0))
    if op.kind in _REDUCTIONS and unpadded and kernel == x.shape[2:]:
        if math.prod(kernel) == 1:
            return x
        reduced = {"mode": _REDUCTIONS[op.kind], "axes": tuple(range(2, len(x.shape))), "keepdims": True}
        return form.changed(op, kind="reduce", attrs=reduced)
    axes = [i for i, k in enumerate(kernel) if (k, x.shape[i + 2], op.shape[i + 2]) != (1, 1, 1) or attrs["pads"][i][0]]
    axes = axes or [0]

    def kept(shape: tuple[int, ...]) -> tuple[int, ...]:
        return (*shape[:2], *(shape[axis + 2] for axis in axes))

    attrs = {key: tuple(value[axis] for axis in axes) if key in _PER_AXIS else value for key, value in attrs.items()}
    weights = (each.viewed(KEPT, kept(each.shape)) for each in op.constants)
    inputs = (x._replace(shape=kept(x.shape)), *weights)
    return form.changed(op, inputs=inputs, attrs=attrs, shape=kept(op.shape))._replace(shape=op.shape)


def pointwise_to_linear(form: Form, op: Op) -> Edge | None:
    """A 1x1 convolution is a linear layer along the channels, and so is one whose window is the whole input."""
    x, weight = op.inputs
    if not _is_fixed(op) or not isinstance(x, Edge) or not isinstance(weight, Constant):
        return None
    if op.attrs["groups"] != 1 or np.any(op.attrs["pads"]):
        return None
    if weight.shape[2:] == x.shape[2:]:
        x = x._replace(shape=(x.shape[0], math.prod(x.shape[1:]), *op.shape[2:]))
    elif math.prod(weight.shape[2:]) > 1 or x.shape[2:] != op.shape[2:]:
        return None
    matrix = weight.viewed(KEPT, (weight.shape[0], x.shape[1]))
    return form.changed(op, kind="linear", inputs=(x, matrix), attrs={"axis": 1})


def nearest_sources(form: Form, op: Op) -> Edge | None:
    """Several conventions for the nearest element pick the same ones, as when each is simply repeated."""
    if not _is_fixed(op) or op.attrs["mode"] != "nearest":
        return None
    plain = {**op.attrs, "scales": None, "coordinates": "asymmetric", "rounding": "floor"}

    def picks(attrs: dict[str, Any], axis: int, length: int) -> list[int]:
        along = {**attrs, "sizes": (op.shape[axis],), "scales": attrs["scales"] and (attrs["scales"][axis],)}
        return list(evaluation.apply("resize", [np.arange(length)], along))

    if all(picks(op.attrs, *each) == picks(plain, *each) for each in enumerate(op.edges[0].shape)):
        return form.changed(op, attrs=plain)
    return None
