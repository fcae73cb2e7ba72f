"""Small formulas."""

from collections.abc import Callable, Sequence
from functools import reduce
from typing import Any

from graphconv.convert import Emitter, Rule, UnknownError, Value, axis_of


def unary(kind: str, **attrs: Any) -> Callable[[Emitter, Value], Value]:
    return lambda emit, x: emit(kind, x, **attrs)


def binary(kind: str) -> Rule:
    return lambda emit, x, y: emit(kind, x, y)


def identity(_emit: Emitter, x: Value) -> Value:
    return x


def square(emit: Emitter, x: Value) -> Value:
    return emit("mul", x, x)


def squared_difference(emit: Emitter, x: Value, y: Value) -> Value:
    return square(emit, emit("sub", x, y))


def erfc(emit: Emitter, x: Value) -> Value:
    return emit("sub", 1, emit("erf", x))


def is_finite(emit: Emitter, x: Value) -> Value:
    return emit("not", emit("or", emit("isnan", x), emit("isinf", x)))


def divide_no_nan(emit: Emitter, x: Value, y: Value) -> Value:
    return emit("where", emit("equal", y, 0), 0.0, emit("div", x, y))


def combine(emit: Emitter, kind: str, parts: Sequence[Value]) -> Value:
    """The sum, product or the like of several tensors."""
    if not parts:
        raise UnknownError("it has no inputs")
    return reduce(lambda a, b: emit(kind, a, b), parts)


def bucketize(emit: Emitter, x: Value, *, boundaries: Sequence[float]) -> Value:
    """How many of the boundaries each element has reached."""
    return combine(emit, "add", [emit.cast(emit("greater_equal", x, boundary), "int32") for boundary in boundaries])


def filled_like(emit: Emitter, x: Value, value: float, dtype: str | None = None) -> Value:
    return emit("fill", shape=x.dims, value=value, dtype=dtype or x.dtype)


def along_axis(emit: Emitter, vector: Value, rank: int, axis: int) -> Value:
    """A vector, shaped to broadcast along one axis of a tensor of the given rank."""
    return emit.unsqueeze(vector, range(1, rank - axis_of(axis, rank)))


def l2_normalise(emit: Emitter, x: Value, axes: Sequence[int] | None, smallest_square: float) -> Value:
    squares = emit("reduce", square(emit, x), mode="sum", axes=axes, keepdims=True)
    return emit("mul", x, emit("rsqrt", emit("max", squares, smallest_square)))
