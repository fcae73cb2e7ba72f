"""Rules for the masks of attention."""

import math

import numpy as np

from graphconv.compare import constants
from graphconv.compare.constants import Constant
from graphconv.compare.form import Edge, Form, Op, Stage, under
from graphconv.compare.lowering import elementwise

MASKED = -9e3
"""Before a softmax, -10000, -1e9 and minus infinity all mean "leave this out"."""


def _is_masking(each: object) -> bool:
    return isinstance(each, Constant) and each.number is not None and each.number <= MASKED


def additive(form: Form, op: Op) -> Edge | None:
    """A fixed mask before a softmax is a shift by 0 or by minus infinity."""
    (x,) = op.edges
    source = x.op
    if source.kind == "where" and len(source.edges) == 1 and isinstance(keep := source.inputs[0], Constant):
        if not any(map(_is_masking, source.inputs[1:])) or source.edges[0].shape != source.shape:
            return None
        choices = (-math.inf, 0.0) if _is_masking(source.inputs[1]) else (0.0, -math.inf)
        mask = constants.derived("where", lambda kept: np.where(kept, *choices), [keep], keep.shape)
    elif source.kind == "affine" and [stage.kind for stage in source.stages] == ["shift"]:
        (shift,) = source.stages[0].constants
        mask = constants.derived("mask", lambda m: np.where(m <= MASKED, -math.inf, m), [shift], shift.shape)
        mask.history = shift.history
    else:
        return None
    stage = Stage("shift", (mask.padded_to(len(source.shape)),), source.nodes)
    masked = Op("affine", (source.edges[0],), {}, source.shape, source.dtype, source.nodes, (stage,))
    scores = source.edges[0] if mask.available and not mask.read().any() else elementwise(form, masked)
    return form.changed(op, inputs=(form.view(scores, x.layout, x.shape, x.via),))


def nan_guard(form: Form, op: Op) -> Edge | None:
    """Exporters guard a softmax against rows that are masked whole, as the fused op does by itself."""
    test, zero, x = op.inputs
    guarded = isinstance(x, Edge) and x.op.kind == "softmax" and x.same_as(under(test, "isnan"))
    return x if guarded and isinstance(x, Edge) and isinstance(zero, Constant) and zero.number == 0 else None
