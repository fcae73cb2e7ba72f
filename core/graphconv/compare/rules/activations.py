"""Recognises activation functions, however they are spelled, by the curve that they draw."""

import heapq
from collections.abc import Iterator
from functools import cache
from itertools import permutations
from typing import Any

import numpy as np

from graphconv.compare import evaluation
from graphconv.compare.form import Edge, Form, Op, is_elementwise, under
from graphconv.compare.rules.scalars import is_one, rescaled
from graphconv.ir import Array
from graphconv.ir.dtypes import is_float

_MOST_PARTS = 14
_MAGNITUDES = np.concatenate([np.geomspace(1e-3, 0.1, 8), np.linspace(0.13, 8, 60), np.geomspace(9, 1e6, 24)])
SWEEP = np.concatenate([-_MAGNITUDES[::-1], [0.0], _MAGNITUDES])
"""Dense where activations bend, and wide enough to meet any bound."""

_CATALOGUE: tuple[tuple[str, dict[str, Any]], ...] = (
    ("gelu", {"approximate": "none"}),
    ("gelu", {"approximate": "tanh"}),
    ("quick_gelu", {}),
    ("silu", {}),
    ("hardswish", {}),
    ("mish", {}),
    ("softsign", {}),
    ("softplus", {"beta": 1.0}),
    ("clip", {"min": 0.0, "max": None}),
)


@cache
def _curves() -> list[Array]:
    return [evaluation.apply(kind, [SWEEP], attrs) for kind, attrs in _CATALOGUE]


def _candidates(curve: Array) -> Iterator[tuple[str, dict[str, Any], Array]]:
    yield from ((kind, attrs, known) for (kind, attrs), known in zip(_CATALOGUE, _curves(), strict=True))
    for kind, alpha in (("leaky_relu", curve[0] / SWEEP[0]), ("elu", -curve[0])):
        yield kind, {"alpha": float(alpha)}, evaluation.apply(kind, [SWEEP], {"alpha": alpha})


def _cone(op: Op) -> tuple[Edge, list[Op]] | None:
    """The nearest tensor of which `op` is a function, element by element, and the ops in between."""
    parts: list[Op] = []
    frontier = [(-op.index, 0, op)]
    seen = {op}
    while len(frontier) > 1 or not parts:
        part = heapq.heappop(frontier)[2]
        if len(parts) == _MOST_PARTS or not is_elementwise(part.kind) or not evaluation.is_runnable(part):
            return None
        if part.stages or any(constant.number is None or constant.size > 1 for constant in part.constants):
            return None
        parts.append(part)
        for edge in part.edges:
            if edge.layout.moves or edge.op.size != op.size:
                return None
            if edge.op not in seen:
                seen.add(edge.op)
                heapq.heappush(frontier, (-edge.op.index, len(seen), edge.op))
    return (frontier[0][2].out._replace(shape=op.shape), parts[::-1]) if frontier else None


def curve_of(parts: list[Op], root: Op) -> Array:
    """What elementwise ops, whose constants are plain numbers, make of the sweep."""
    values = {root: SWEEP}
    for part in parts:
        arrays = [values[x.op] if isinstance(x, Edge) else np.asarray(x.number) for x in part.inputs if x]
        values[part] = evaluation.apply(part.kind, arrays, part.attrs)
    return values[parts[-1]].astype(np.float64)


def spelled_out(form: Form, op: Op) -> Edge | None:
    """GELU, SiLU, hard-swish and their like, up to a factor that a later op may take back."""
    found = _cone(op) if len(op.edges) > 1 and is_float(op.dtype) and -1 not in op.shape else None
    if found is None or not is_float(found[0].op.dtype):
        return None
    x, parts = found
    curve = curve_of(parts, x.op)
    if not np.isfinite(curve).all():
        return None
    tolerance = max(2e-6, *(2 * part.spacing for part in parts)) * (1 + np.abs(SWEEP))
    best = (1.0, "", {"": None}, 1.0)
    for kind, attrs, known in _candidates(curve):
        if factor := float(curve[-1] / known[-1]):
            misfit = float((np.abs(curve / factor - known) / tolerance).max())
            best = (misfit, kind, attrs, factor) if misfit < best[0] - 1e-3 else best
    _, kind, attrs, factor = best
    if not kind or attrs.get("alpha") == 1.0 == float(curve[0] / SWEEP[0]):
        return None
    named = form.make(op, kind, [x], *parts, **attrs)
    return named if is_one(factor, named.op.spacing) else rescaled(form, named, named.op, factor)


def merge_clips(form: Form, op: Op) -> Edge | None:
    (x,) = op.edges
    inner = under(x, "clip")
    if inner is None:
        return None
    lows, highs = ([each.attrs[key] for each in (op, x.op) if each.attrs[key] is not None] for key in ("min", "max"))
    if lows and highs and max(lows) > min(highs):
        return None
    return form.make(op, "clip", [inner], x.op, min=max(lows, default=None), max=min(highs, default=None))


def clipped_line(form: Form, op: Op) -> Edge | None:
    """A line held between 0 and 1 is a hard sigmoid."""
    (x,) = op.edges
    inner = under(x, "rescale")
    if inner is None or op.attrs != {"min": 0, "max": 1} or not x.op.attrs["shift"]:
        return None
    return form.make(op, "hardsigmoid", [inner], x.op, alpha=x.op.attrs["scale"], beta=x.op.attrs["shift"])


def scaled_clip(form: Form, op: Op) -> Edge | None:
    """So is `relu6(x + 3) / 6`."""
    (x,) = op.edges
    line = under(x, "clip")
    inner = under(line, "rescale")
    if line is None or inner is None or op.attrs["shift"] or x.op.attrs["min"] != 0:
        return None
    scale = op.attrs["scale"]
    if not is_one(scale * (x.op.attrs["max"] or 0), op.spacing):
        return None
    alpha, beta = (line.op.attrs[key] * scale for key in ("scale", "shift"))
    return form.make(op, "hardsigmoid", [inner], x.op, line.op, alpha=alpha, beta=beta)


def learned_slope(form: Form, op: Op) -> Edge | None:
    """`max(x, 0) + slope * min(x, 0)` is a PReLU, also among the terms of a longer sum."""
    for above, scaled in permutations(op.edges, 2):
        below, stages = under(scaled, "affine"), scaled.op.stages
        x = under(above, "clip")
        if x is None or below is None or not x.same_as(under(below, "clip")) or x.shape != op.shape:
            continue
        bounds = (above.op.attrs, below.op.attrs) == ({"min": 0, "max": None}, {"min": None, "max": 0})
        if bounds and scaled.op.edges[0].is_plain and [stage.kind for stage in stages] == ["scale"]:
            inputs = [*below.op.inputs, *stages[0].constants]
            prelu = scaled._replace(op=form.make(scaled.op, "prelu", inputs, above.op, below.op, op).op)
            rest = [term for term in op.inputs if term is not above and term is not scaled]
            return form.changed(op, inputs=(prelu, *rest)) if rest else prelu
    return None


def flat_leak(form: Form, op: Op) -> Edge | None:
    return None if op.attrs["alpha"] else form.make(op, "clip", op.inputs, min=0.0, max=None)
