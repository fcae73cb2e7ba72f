"""Recognises a causal mask, also where an open length keeps it from being a constant."""

from typing import NamedTuple

import numpy as np

from graphconv.ir import Array, Step, Value
from graphconv.ir.dtypes import numpy_dtype
from graphconv.ops import evaluate
from graphconv.passes.constants import literal_array
from graphconv.passes.engine import Rewriter
from graphconv.passes.matching import filler

_FARTHEST = 8
_ON_ELEMENTS = ("cast", "not", "equal", "not_equal", "less", "greater", "where", "add", "sub", "mul")


class Triangles(NamedTuple):
    """The two numbers in a matrix, or in each matrix of a stack."""

    lower: float
    """On the diagonal and below it."""
    upper: float


def triangles(rw: Rewriter, value: Value, depth: int = 0) -> Triangles | None:
    """None unless one number fills each triangle of the last two axes."""
    if (number := filler(rw, value)) is not None:
        return Triangles(number, number)
    if (array := literal_array(value)) is not None:
        return _of_array(array)
    step = rw.made_by(value, "trilu", "slice", "reshape", "expand", *_ON_ELEMENTS)
    if step is None or value.rank < 2 or depth == _FARTHEST:
        return None
    parts = []
    for operand in step.reads:
        part = triangles(rw, operand, depth + 1)
        if part is None or (part.lower != part.upper and not _keeps_places(step, operand)):
            return None
        parts.append(part)
    if step.kind == "trilu":
        halves = {(False, 0): Triangles(parts[0].lower, 0), (True, 1): Triangles(0, parts[0].upper)}
        return halves.get((step.attrs["upper"], step.attrs["k"]))
    if step.kind not in _ON_ELEMENTS:
        return parts[0]
    pairs = [np.array(part, numpy_dtype(operand.dtype)) for part, operand in zip(parts, step.reads, strict=True)]
    with np.errstate(all="ignore"):
        return Triangles(*evaluate(step, pairs)[0].tolist())


def _keeps_places(step: Step, operand: Value) -> bool:
    """Whether each element of `operand` keeps its row and its column."""
    if step.kind == "slice":
        return step.attrs["start"] in (0, None) and step.attrs["step"] == 1
    return operand.dims[-2:] == step.outputs[0].dims[-2:]


def _of_array(array: Array) -> Triangles | None:
    if array.ndim < 2 or array.shape[-1] < 2 or array.dtype.kind not in "biuf" or not array.size:
        return None
    lower, upper = array.flat[0].item(), array.flat[1].item()
    is_two_halves = (array == np.where(np.tri(*array.shape[-2:], dtype=np.bool_), lower, upper)).all()
    return Triangles(lower, upper) if is_two_halves else None
