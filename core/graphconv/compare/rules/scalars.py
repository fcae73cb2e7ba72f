"""Rules for arithmetic with plain numbers."""

import math

from graphconv.compare.constants import Constant, literal
from graphconv.compare.form import Edge, Form, Input, Op, joined, under


def is_one(number: float, spacing: float) -> bool:
    """Whether it is 1, but for the rounding of the literals that it was computed from."""
    return abs(number - 1) <= 4 * spacing


def rescaled(form: Form, x: Edge, like: Op, scale: float, shift: float = 0.0, *parts: Op) -> Edge:
    """`x * scale + shift`, in the place of `like`. Where that is `x`, the op that made `x` stands for `like` too."""
    if shift or not is_one(scale, max(part.spacing for part in (like, *parts))):
        return form.make(like, "rescale", [x], *parts, scale=scale, shift=shift)
    if x.op.kind != "input":
        x.op.nodes = joined(x.op.nodes, like.nodes) if parts else x.op.nodes
    return x


def merge(form: Form, op: Op) -> Edge | None:
    """Two in a row are one, and one that changes nothing is none."""
    (x,) = op.edges
    scale, shift = op.attrs["scale"], op.attrs["shift"]
    if (inner := under(x, "rescale")) is not None:
        return rescaled(form, inner, op, scale * x.op.attrs["scale"], scale * x.op.attrs["shift"] + shift, x.op)
    return x if scale == 1 and not shift else None


def into_product(form: Form, op: Op) -> Edge | None:
    """The scale of attention's scores belongs to their product."""
    (x,) = op.edges
    if x.op.kind != "matmul" or op.attrs["shift"] or not x.is_plain:
        return None
    return form.make(op, "matmul", x.op.inputs, x.op, scale=x.op.attrs["scale"] * op.attrs["scale"])


def out_of_factors(form: Form, op: Op) -> Edge | None:
    """So does a scale on the queries or on the keys."""
    inputs, scale, parts = list(op.inputs), op.attrs["scale"], []
    for slot, each in enumerate(op.inputs):
        if isinstance(each, Edge) and (inner := under(each, "rescale")) and not each.op.attrs["shift"]:
            inputs[slot], scale = inner, scale * each.op.attrs["scale"]
            parts.append(each.op)
    return form.make(op, "matmul", inputs, *parts, scale=scale) if parts else None


def sum_to_mean(form: Form, op: Op) -> Edge | None:
    (x,) = op.edges
    if x.op.kind != "reduce" or x.op.attrs["mode"] != "sum" or not x.is_plain:
        return None
    (source,) = x.op.edges
    if not is_one(op.attrs["scale"] * math.prod(source.shape[axis] for axis in x.op.attrs["axes"]), op.spacing):
        return None
    mean = form.make(op, "reduce", [source], x.op, **{**x.op.attrs, "mode": "mean"})
    return rescaled(form, mean, op, 1.0, op.attrs["shift"])


def exponent(edge: Input) -> float | None:
    """The power to which the op that made `edge` raises its input."""
    if isinstance(edge, Edge) and edge.op.kind == "pow" and isinstance(edge.op.inputs[1], Constant):
        return edge.op.inputs[1].number
    return None


def square(form: Form, op: Op) -> Edge | None:
    x, y = op.inputs
    return form.make(op, "pow", [x, literal(2.0)]) if isinstance(x, Edge) and x.same_as(y) else None


def merge_powers(form: Form, op: Op) -> Edge | None:
    """The reciprocal of a power is a power."""
    x = op.inputs[0]
    power, inner = exponent(x), under(x, "pow")
    if exponent(op.out) != -1 or not isinstance(x, Edge) or power is None or inner is None:
        return None
    return form.make(op, "pow", [inner, literal(-power)], x.op)
