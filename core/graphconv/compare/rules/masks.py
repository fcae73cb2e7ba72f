"""Rules for the masks of attention."""

import math

import numpy as np

from graphconv.compare import constants
from graphconv.compare.constants import Constant
from graphconv.compare.evaluation import MASKED, as_mask
from graphconv.compare.form import Edge, Form, Input, Op, Stage, place, under


def _is_masking(each: Input) -> bool:
    return isinstance(each, Constant) and each.number is not None and each.number <= MASKED


def _is_scores(each: Input) -> bool:
    return isinstance(each, Edge) and (under(each, "affine", "where") or each).op.kind == "matmul"


def additive(form: Form, op: Op) -> Edge | None:
    """A mask before a softmax is added to the scores, and is minus infinity where it leaves one out."""
    (x,) = op.edges
    source = x.op
    if source.kind == "where":
        scores = _filled(form, source)
    elif _is_scores(x) and source.kind == "affine" and [stage.kind for stage in source.stages] == ["shift"]:
        (shift,) = source.stages[0].constants
        mask = constants.derived("mask", as_mask, [shift], shift.shape)
        mask.history = shift.history
        scores = _masked(form, source, source.edges[0], mask)
    elif source.kind == "add" and len(source.edges) == 2 and sum(map(_is_scores, source.inputs)) == 1:
        terms = sorted(source.edges, key=_is_scores)
        scores = _masked(form, source, terms[1], terms[0])
    else:
        return None
    return scores and form.changed(op, inputs=(form.view(scores, x.layout, x.shape, x.via),))


def _filled(form: Form, where: Op) -> Edge | None:
    test, *branches = where.inputs
    scores = next((each for each in branches if isinstance(each, Edge)), None)
    if test is None or scores is None or not any(map(_is_masking, branches)):
        return None
    choices = (0.0, -math.inf) if scores is branches[0] else (-math.inf, 0.0)
    if isinstance(test, Constant):
        mask = constants.derived("where", lambda kept: np.where(kept, *choices), [test], test.shape)
        return _masked(form, where, scores, mask)
    inputs = (test, constants.literal(choices[0]), constants.literal(choices[1]))
    return _masked(form, where, scores, form.add(Op("where", inputs, {}, test.shape, where.dtype, where.nodes)))


def _masked(form: Form, like: Op, scores: Edge, mask: Edge | Constant) -> Edge | None:
    """A mask that depends on the input gets an op of its own, at which all its spellings must agree."""
    if scores.shape != like.shape or -1 in like.shape:
        return None
    if isinstance(mask, Edge):
        whole = form.add(Op("mask", (mask,), {}, like.shape, like.dtype, mask.op.nodes[:1]))
        return form.add(Op("add", (scores, whole), {}, like.shape, like.dtype, like.nodes))
    if mask.available and not mask.weight and not mask.read().any():
        return scores
    is_mask = mask.available and bool(np.isneginf(mask.read()).any())
    stage = Stage("shift", (mask.padded_to(len(like.shape)),), like.nodes, is_mask=is_mask)
    return place(form, Op("affine", (scores,), {}, like.shape, like.dtype, like.nodes, (stage,)))


def nan_guard(form: Form, op: Op) -> Edge | None:
    """Exporters guard a softmax against rows that are masked whole, as the fused op does by itself."""
    test, zero, x = op.inputs
    guarded = isinstance(x, Edge) and x.op.kind == "softmax" and x.same_as(under(test, "isnan"))
    return x if guarded and isinstance(x, Edge) and isinstance(zero, Constant) and zero.number == 0 else None
