"""Reductions, scans and sorting."""

from typing import Any

from graphconv.convert import Emitter, Rule, ShapeError, Value, minimum, number
from graphconv_megengine.ops.support import choose, scalar, shape_from

_MODES = {"SUM": "sum", "SUM_SQR": "sum_square", "PRODUCT": "prod", "MIN": "min", "MAX": "max", "MEAN": "mean"}
UNSORTED = "MegEngine leaves the order of an unsorted top-k open, and here it is sorted"
_RESULT_TYPES = {"FLOAT_O32xC32": "float32", "FLOAT_O16xC32": "float16"}


def _reduce(emit: Emitter, x: Value, target: Value | None = None, *, mode: str, axis: int, data_type: str) -> Value:
    """A second input gives the shape to reduce to, in place of the axis."""
    x = emit.cast(x, _RESULT_TYPES.get(data_type))
    if target is None:
        return emit("reduce", x, mode=choose(_MODES, mode), axes=[axis], keepdims=True)
    shape = shape_from(target)
    if len(shape) > x.rank:
        raise ShapeError(f"cannot reduce to the shape {list(shape)}")
    padded = (1,) * (x.rank - len(shape)) + shape
    axes = [axis for axis, dim in enumerate(padded) if dim == 1 and (x.dims[axis] != 1 or mode == "SUM_SQR")]
    return emit.reshape(emit("reduce", x, mode=choose(_MODES, mode), axes=axes, keepdims=True) if axes else x, shape)


def _arg(mode: str) -> Rule:
    return lambda emit, x, *, axis: emit.cast(emit("arg_reduce", x, mode=mode, axis=axis, keepdims=True), "int32")


def ranked(emit: Emitter, x: Value, count: Any, descending: bool) -> tuple[Value, Value]:
    """The first `count` values along the last axis once it is sorted, and where they were."""
    values, indices = emit.several("top_k", x, k=count, largest=descending)
    return values, emit.cast(indices, "int32")


def top_k(emit: Emitter, x: Value, k: int, mode: str) -> tuple[Value, ...]:
    """A negative k asks for the largest."""
    if mode == "VALUE_IDX_NOSORT":
        emit.approximate(UNSORTED)
    values, indices = ranked(emit, x, minimum(abs(k), x.dims[-1]), k < 0)
    return (emit.select(values, -1, -1),) if mode == "KTH_ONLY" else (values, indices)


def _cumsum(emit: Emitter, x: Value, *, axis: int, exclusive: bool, reverse: bool) -> Value:
    return emit("scan", x, axis=axis, exclusive=exclusive, reverse=reverse)


RULES: dict[str, Rule] = {
    "Reduce": _reduce,
    "Argmax": _arg("max"),
    "Argmin": _arg("min"),
    "Argsort": lambda emit, x, *, order: ranked(emit, x, x.dims[-1], order == "DESCENDING"),
    "TopK": lambda emit, x, k, *, mode: top_k(emit, x, number(scalar(k)), mode),
    "Cumsum": _cumsum,
}
