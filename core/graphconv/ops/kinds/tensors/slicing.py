"""Slices along one axis, with bounds that are read as Python reads them."""

from typing import Any

from graphconv.errors import ShapeError
from graphconv.ir import UNKNOWN, Array, Dim, Symbol, TensorType, Value, at_least, maximum, minimum
from graphconv.ops.kind import Kind, Trait, define, same_type
from graphconv.ops.schema import AXIS, DIM, INTEGER, optional
from graphconv.ops.shapes import replaced

_NO_END = 2**31 - 1
"""Exporters write "to the end" as a bound of at least this size."""


def _normalise(x: Value, *others: Value, axis: int, start: Dim | None, stop: Dim | None, step: int) -> dict[str, Any]:
    """Bounds come to lie within the axis, where that can be worked out. A stop of None runs off its start."""
    if step == 0:
        raise ShapeError("a slice cannot have the step 0")
    if not x.rank:
        raise ShapeError("a scalar cannot be sliced")
    length = x.dims[axis]
    if isinstance(length, int) and not isinstance(start, Symbol) and not isinstance(stop, Symbol):
        start, stop, _ = slice(start, stop, step).indices(length)
        if not range(start, stop, step):
            start, stop = 0, 0
        elif stop < 0:
            stop = None
    elif step > 0:
        start, stop = _position(start or 0, length), _position(length if stop is None else stop, length)
    elif isinstance(stop, int) and stop <= -_NO_END:
        stop = None
    return {"axis": axis, "start": start, "stop": stop, "step": step}


def _position(bound: Dim, length: Dim) -> Dim:
    """A bound as a position from the front. It stays as it is if its sign is not known."""
    if isinstance(bound, int) and abs(bound) >= _NO_END:
        return length if bound > 0 else 0
    # Nets cut a fixed table, such as that of the positions, to an open length, which must lie within the table.
    is_table = isinstance(length, int) and isinstance(bound, Symbol)
    if at_least(bound, 0):
        return bound if is_table else minimum(bound, length)
    return maximum(length + bound, 0) if at_least(-1, bound) else bound


def _taken_length(length: Dim, start: Any, stop: Any, step: int) -> Dim:
    if isinstance(length, int) and Symbol not in (type(start), type(stop)):
        return len(range(length)[start:stop:step])
    if step > 0 and at_least(start, 0) and at_least(stop, 0):
        return (maximum(stop - start, 0) + step - 1) // step
    starts_at_the_end = start is None or start == -1 or (isinstance(start, int) and start >= _NO_END)
    if step < 0 and starts_at_the_end and stop is None:
        return (length - step - 1) // -step
    return UNKNOWN


def _slice_type(x: Value, axis: int, start: Dim | None, stop: Dim | None, step: int) -> TensorType:
    return TensorType(replaced(x.dims, axis, _taken_length(x.dims[axis], start, stop, step)), x.dtype)


def _index(axis: int, start: int | None, stop: int | None, step: int) -> tuple[slice, ...]:
    return (*[slice(None)] * axis, slice(start, stop, step))


def _slice(x: Array, **bounds: Any) -> Array:
    return x[_index(**bounds)]


def _set_slice(x: Array, update: Array, **bounds: Any) -> Array:
    result = x.copy()
    result[_index(**bounds)] = update
    return result


_BOUNDS = {"axis": AXIS, "start": optional(DIM), "stop": optional(DIM), "step": INTEGER.defaulting_to(1)}
define(
    Kind(
        "slice",
        "`x[start:stop:step]` along one axis.",
        inputs=["x"],
        attributes=_BOUNDS,
        normalise=_normalise,
        shape=_slice_type,
        run=_slice,
        traits=Trait.VIEW | Trait.MOVES_DATA,
    ),
    Kind(
        "set_slice",
        "A copy of `x` with `update` in the place of a slice.",
        inputs=["x", "update"],
        attributes=_BOUNDS,
        normalise=_normalise,
        shape=same_type,
        run=_set_slice,
        traits=Trait.MOVES_DATA,
    ),
)
