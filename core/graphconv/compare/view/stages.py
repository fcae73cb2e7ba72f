"""Arithmetic with constants as stages, which a layer may have folded into its weights on the other side."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from graphconv.compare.view.constants import VIEWS, Constant, literal
from graphconv.compare.view.ops import Edge, Input, Nodes, Stage
from graphconv.ir import Array, Index, Program, Step, Value, is_static
from graphconv.ir.dtypes import is_float
from graphconv.passes import scalar
from graphconv.passes.layout import KEPT, Sizes

MASKED = -9e3
"""Before a softmax, -10000, -1e9 and minus infinity all mean "leave this out"."""
_PASSED_ON = ("reshape", "transpose", "identity", "cast", "mul", "div", "tanh")
_FARTHEST = 8


class Folded(NamedTuple):
    scale: Array
    shift: Array
    terms: Array
    """The size of the terms that went into the shift, which its rounding is relative to."""


def folded(stages: Iterable[Stage]) -> Folded:
    """The one scale and the one shift that the stages amount to."""
    scale, shift, terms = np.ones(()), np.zeros(()), np.zeros(())
    with np.errstate(all="ignore"):
        for stage in stages:
            first, *rest = (constant.read().astype(np.float64) for constant in stage.constants)
            if stage.kind == "batch_norm":
                bias, mean, variance = rest
                factor = first / np.sqrt(variance + stage.epsilon)
                scale, shift = scale * factor, (shift - mean) * factor + bias
                terms = (terms + np.abs(mean)) * np.abs(factor) + np.abs(bias)
            elif stage.kind == "scale":
                scale, shift, terms = scale * first, shift * first, terms * np.abs(first)
            else:
                shift, terms = shift + first, terms + np.abs(first)
    return Folded(scale, shift, np.where(np.isfinite(terms), terms, 0))


def as_mask(x: Array) -> Array:
    return np.where(x <= MASKED, -np.inf, x)


def per_channel(vector: Constant, rank: int, axis: int) -> Constant:
    """A vector, shaped to broadcast along one axis."""
    return vector.viewed(KEPT, tuple(vector.size if each == axis else 1 for each in range(rank)))


def as_stages(step: Step, inputs: Sequence[Input], shape: Sizes, nodes: Nodes) -> tuple[Edge, list[Stage]] | None:
    """If the step only scales and shifts one tensor of floats by constants, that tensor and the stages."""
    edges = [each for each in inputs if isinstance(each, Edge)]
    if len(edges) != 1 or edges[0].shape != shape or not is_float(step.outputs[0].dtype):
        return None
    (x,) = edges
    if step.kind == "batch_norm":
        if step.attrs["training"] or x is not inputs[0]:
            return None
        vectors = [each if isinstance(each, Constant) else None for each in (*inputs[1:], None, None, None, None)]
        parts = [vector or literal(neutral) for vector, neutral in zip(vectors, (1, 0, 0, 1), strict=False)]
        constants = tuple(per_channel(part, len(shape), 1) for part in parts)
        return x, [Stage("batch_norm", constants, nodes, step.attrs["epsilon"])]
    constant = next((each for each in inputs if isinstance(each, Constant)), None)
    parts_of_step = _arithmetic(step.kind, constant, x is inputs[0])
    stages = [Stage(kind, (each.padded_to(len(shape)),), nodes) for kind, each in parts_of_step]
    return (x, stages) if stages else None


def _arithmetic(kind: str, constant: Constant | None, constant_is_second: bool) -> list[tuple[str, Constant]]:
    if constant is None:
        return [("scale", literal(-1))]
    if kind in ("add", "mul"):
        return [("shift" if kind == "add" else "scale", constant)]
    if kind == "sub" and constant_is_second:
        return [("shift", constant.mapped(np.negative))]
    if kind == "sub":
        return [("scale", literal(-1)), ("shift", constant)]
    return [("scale", constant.mapped(_reciprocal))] if constant_is_second and constant.number != 0 else []


def _reciprocal(x: Array) -> Array:
    with np.errstate(all="ignore"):
        return 1 / x.astype(np.float64)


def mask_terms(program: Program) -> dict[Step, int]:
    """The additions that put a mask on the scores of an attention, and which of their inputs is the mask."""
    softmaxes = [step for step in program.steps if step.kind == "softmax"]
    if not softmaxes:
        return {}
    index, found = Index(program), {}
    for softmax in softmaxes:
        masks = _way_to_scores(index, softmax.inputs[0], program.outputs, _FARTHEST)
        found.update(_plain_mask(index, softmax.reads[0], program.outputs) if masks is None else masks)
    return found


def _plain_mask(index: Index, scores: Value, outputs: Sequence[Value]) -> dict[Step, int]:
    """On scores that come from no product, as in a pooling, a mask is known by its huge number."""
    step = index.producer(scores)
    if step is None or step.kind != "add" or len(index.users(scores)) > 1 or scores in outputs:
        return {}
    for slot, term in enumerate(step.reads if is_static(scores.shape) else []):
        maker = index.producer(term)
        while maker is not None and maker.kind in (*VIEWS, "cast"):
            maker = index.producer(maker.reads[0])
        if maker and maker.kind in ("where", "mul") and any(abs(scalar(x) or 0) >= -MASKED for x in maker.reads):
            return {step: slot}
    return {}


def _way_to_scores(index: Index, value: Value | None, outputs: Sequence[Value], depth: int) -> dict[Step, int] | None:
    """The masks between a matrix product and `value`. None if `value` does not come from one."""
    step = index.producer(value)
    if step is None or value is None or not depth or not is_static(value.shape):
        return None
    if step.kind == "matmul":
        return {}
    if step.kind != "add" and step.kind not in _PASSED_ON:
        return None
    for slot, source in enumerate(step.inputs):
        is_whole = source is not None and source.size == value.size
        masks = _way_to_scores(index, source, outputs, depth - 1) if is_whole else None
        if masks is None:
            continue
        if len(index.users(value)) > 1 or value in outputs or step.kind in ("mul", "div", "tanh"):
            return {}  # a huge negative number that is added before this point is more than a mask
        return {**masks, step: 1 - slot} if step.kind == "add" else masks
    return None
