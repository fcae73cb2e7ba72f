"""Reads a function's arguments, each of which an author may give as a tensor, a number or a list."""

from typing import Any

import numpy as np

from graphconv.convert import Dim, Emitter, UnknownError, Value, is_float, literal, number
from graphconv_tensorflow.ops.common.arguments import dims, scalar


def tensor_of(emit: Emitter, thing: Any, like: Any = None) -> Value:
    """A number or a list of them takes the dtype of the tensor `like`, unless that would round it."""
    if isinstance(thing, Value):
        return thing
    if isinstance(thing, list) and any(isinstance(part, Value) for part in thing):
        neighbour = next(part for part in thing if isinstance(part, Value))
        return emit.stack([tensor_of(emit, part, neighbour) for part in thing], 0)
    array = np.asarray(thing)
    if array.dtype.kind not in "biuf":
        raise UnknownError(f"its argument {thing!s:.40} is no tensor of numbers")
    own = {"f": "float32", "b": "bool"}.get(array.dtype.kind, "int32")
    fits = isinstance(like, Value) and like.dtype != "bool" and (is_float(like.dtype) or not is_float(own))
    return literal(array, like.dtype if fits else own)


def sizes_of(thing: Any) -> list[Dim]:
    """A shape or a list of axes, which may hold tensors that are worked out from other shapes."""
    if isinstance(thing, Value):
        return dims(thing)
    parts = thing if isinstance(thing, list | np.ndarray) else [thing]
    return [scalar(part) if isinstance(part, Value) else -1 if part is None else int(part) for part in parts]


def axes_in(thing: Any) -> list[int]:
    return [number(axis) for axis in sizes_of(thing)]


def as_float(emit: Emitter, x: Value) -> Value:
    return x if x.dtype is None or is_float(x.dtype) else emit.cast(x, "float32")


def along(emit: Emitter, x: Value, axis: Any) -> tuple[Value, Any]:
    """Without an axis, a function works on the flattened tensor, as NumPy's do."""
    return (emit("reshape", x, shape=(-1,)), 0) if axis is None else (x, axis)
