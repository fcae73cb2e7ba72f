"""Recognises normalisations and softmax that were spelled out in reductions and arithmetic."""

import math
from typing import NamedTuple

from graphconv.compare.form import Edge, Form, Input, Op, under
from graphconv.compare.layout import KEPT, Sizes, whole_axes
from graphconv.compare.rules.scalars import exponent, is_one


class _Reduction(NamedTuple):
    source: Edge
    axes: Sizes
    op: Op


def _reduction(edge: Input, mode: str) -> _Reduction | None:
    """What `edge` is the mean, sum or maximum of, if it is shaped to broadcast against that."""
    if not isinstance(edge, Edge) or edge.op.kind != "reduce" or edge.op.attrs["mode"] != mode or not edge.is_plain:
        return None
    source = edge.op.edges[0]
    return _Reduction(source, tuple(axis for axis in edge.op.attrs["axes"] if source.shape[axis] > 1), edge.op)


def _minus_own(edge: Edge, mode: str) -> tuple[_Reduction, Op] | None:
    """Match `x - mean(x)` or `x - max(x)`."""
    if edge.op.kind != "sub" or not edge.is_plain:
        return None
    reduction = _reduction(edge.op.inputs[1], mode)
    return (reduction, edge.op) if reduction and reduction.source.same_as(edge.op.inputs[0]) else None


def _squared(edge: Input) -> Edge | None:
    return under(edge, "pow") if exponent(edge) == 2 else None


def _spread(edge: Edge) -> tuple[Edge, Sizes, bool, list[Op]] | None:
    """Match a mean square: of what, over which axes, whether about the mean, and in which ops."""
    if edge.op.kind == "sub" and edge.is_plain:  # the mean of the squares, less the square of the mean
        squares, square = edge.op.inputs
        first, second = _reduction(squares, "mean"), _reduction(_squared(square), "mean")
        if first and second and first.axes == second.axes and second.source.same_as(_squared(first.source)):
            return second.source, first.axes, True, [edge.op, first.op, first.source.op]
        return None
    mean = _reduction(edge, "mean")
    x = mean and _squared(mean.source)
    if not mean or not x:
        return None
    centred = _minus_own(x, "mean")
    if centred and centred[0].axes == mean.axes:
        return centred[0].source, mean.axes, True, [mean.op, mean.source.op, centred[1], centred[0].op]
    return x, mean.axes, False, [mean.op, mean.source.op]


def _without_shift(edge: Edge) -> tuple[Edge, float, float, list[Op]]:
    """Match `x * scale + shift`, which `x` alone is too."""
    bare = under(edge, "rescale")
    return (bare, edge.op.attrs["scale"], edge.op.attrs["shift"], [edge.op]) if bare else (edge, 1.0, 0.0, [])


def standardisation(form: Form, op: Op) -> Edge | None:
    """`x / sqrt(mean(x ** 2) + epsilon)`, with or without taking the mean off first."""
    orders = (op.edges, op.edges[::-1])[: 1 if op.kind == "div" else 2] if len(op.edges) == 2 else ()
    return next(filter(None, (_standardised(form, op, *order) for order in orders)), None)


def _standardised(form: Form, op: Op, top: Edge, bottom: Edge) -> Edge | None:
    root, factor, outside, outer = _without_shift(bottom)
    inside = under(root, "pow") if exponent(root) == (0.5 if op.kind == "div" else -0.5) else None
    if inside is None or factor != 1 or (outside and op.kind != "div"):
        return None
    variance, correction, epsilon, inner = _without_shift(inside)
    if (outside and epsilon) or (spread := _spread(variance)) is None:
        return None
    x, axes, centred, parts = spread
    parts += [root.op, *outer, *inner]
    if not centred:
        plain = correction == 1 and not outside and x.same_as(top)
        return form.make(op, "rms_norm", [x], *parts, axes=axes, epsilon=epsilon) if plain else None
    count, own = math.prod(x.shape[axis] for axis in axes), _minus_own(top, "mean")
    unbiased = correction != 1 and is_one(correction * (count - 1) / count, inside.op.spacing)
    if not own or own[0].axes != axes or not x.same_as(own[0].source) or (correction != 1 and not unbiased):
        return None
    unusual = {key: True for key, holds in (("unbiased", unbiased), ("outside", outside)) if holds}
    return form.make(op, "layer_norm", [x], *parts, own[1], own[0].op, axes=axes, epsilon=epsilon or outside, **unusual)


def softmax(form: Form, op: Op) -> Edge | None:
    """`exp(x) / sum(exp(x))`, with or without taking the maximum off first."""
    powers, total = op.inputs[0], _reduction(op.inputs[1], "sum")
    x = under(powers, "exp")
    if x is None or total is None or len(total.axes) != 1 or not total.source.same_as(powers):
        return None
    parts = [total.op, total.source.op]
    if (shifted := _minus_own(x, "max")) and set(shifted[0].axes) >= set(total.axes):
        x, parts = shifted[0].source, [*parts, shifted[1], shifted[0].op]
    return form.make(op, "softmax", [x], *parts, axis=total.axes[0])


def log_softmax(form: Form, op: Op) -> Edge | None:
    (x,) = op.edges
    if x.op.kind != "softmax" or not x.is_plain:
        return None
    return form.make(op, "log_softmax", x.op.inputs, x.op, **x.op.attrs)


def merge_reductions(form: Form, op: Op) -> Edge | None:
    """A mean over one axis and then over another is one mean."""
    (x,) = op.edges
    mode = op.attrs["mode"]
    if x.op.kind != "reduce" or x.op.attrs["mode"] != mode or mode not in ("mean", "sum", "max", "min"):
        return None
    more = None if x.layout.moves or -1 in x.op.shape else whole_axes(KEPT, x.op.shape, x.shape, op.attrs["axes"])
    if more is None:
        return None
    shape = tuple(1 if axis in more else size for axis, size in enumerate(x.op.shape))
    attrs = {**x.op.attrs, "axes": tuple(sorted({*x.op.attrs["axes"], *more}))}
    return form.changed(x.op, attrs=attrs, shape=shape, nodes=x.op.nodes + op.nodes)._replace(shape=op.shape)
