"""Rules for sums of several terms, which optimisers reorder, biases and all."""

from graphconv.compare.form import LAYERS, Edge, Form, Input, Op, Stage, joined, place
from graphconv.compare.rules.layers import channel_axis

_MOST_TERMS = 16


def _is_shift(op: Op) -> bool:
    return op.kind == "affine" and [stage.kind for stage in op.stages] == ["shift"]


def _shifted(form: Form, x: Edge, stage: Stage, dtype: str | None) -> Edge:
    return place(form, Op("affine", (x,), {}, x.shape, dtype, stage.nodes, (stage,)))


def _give_to_a_layer(form: Form, terms: list[Input], stage: Stage, shape: tuple[int, ...]) -> bool:
    """Make the shift the bias of the last term that is a layer with none."""
    for slot, term in reversed(list(enumerate(terms))):
        if isinstance(term, Edge) and term.op.kind in LAYERS and term.shape == shape:
            bias = stage.constants[0].pulled_back(term.layout, term.op.shape, shape)
            if bias is not None and bias.size == bias.shape[channel_axis(term.op)]:
                terms[slot] = _shifted(form, term, stage, term.op.dtype)
                return True
    return False


def flatten(form: Form, op: Op) -> Edge | None:
    """Nested sums are one sum. A shift of a term goes to a layer that lacks a bias, or else after the sum."""
    terms: list[Input] = []
    shifts: list[Stage] = []
    nodes = op.nodes
    for term in op.inputs:
        while isinstance(term, Edge) and _is_private(form, term, op) and _is_shift(term.op):
            (inner,) = term.op.edges
            stage = term.op.stages[0]
            shift = stage.constants[0].pulled_back(term.layout.inverse, op.shape, term.op.shape)
            if inner.op.kind in LAYERS or shift is None or (moved := term.onto(inner)) is None:
                break
            shifts.append(stage._replace(constants=(shift,)))
            term = moved
        inner_terms = _terms_of(form, term, op)
        if inner_terms and isinstance(term, Edge) and len(inner_terms) + len(op.inputs) <= _MOST_TERMS:
            terms += inner_terms
            nodes = joined(term.op.nodes, nodes)
        else:
            terms.append(term)
    if not shifts and len(terms) == len(op.inputs):
        return None
    left = [stage for stage in shifts if not _give_to_a_layer(form, terms, stage, op.shape)]
    total = form.changed(op, inputs=tuple(terms), nodes=nodes)
    for stage in left:
        total = _shifted(form, total, stage, op.dtype)
    return total


def _is_private(form: Form, term: Edge, op: Op) -> bool:
    return form.uses[term.op] <= 1 and term.shape == op.shape and -1 not in op.shape


def _terms_of(form: Form, term: Input, op: Op) -> list[Input]:
    if not isinstance(term, Edge) or term.op.kind != "add" or not _is_private(form, term, op):
        return []
    if term.is_plain:
        return list(term.op.inputs)
    viewed: list[Input] = [term.onto(x) for x in term.op.edges if x.shape == term.op.shape]
    return viewed if all(viewed) and len(viewed) == len(term.op.inputs) else []


def shift_after_sum(form: Form, op: Op) -> Edge | None:
    """`(x + conv(y)) + bias` is `x + (conv(y) + bias)`."""
    (x,) = op.edges
    terms = _terms_of(form, x, op) if _is_shift(op) else []
    if not terms or not _give_to_a_layer(form, terms, op.stages[0], op.shape):
        return None
    return form.changed(x.op, inputs=tuple(terms), shape=op.shape)
