"""Indexing as Python writes it, with bounds that may be known only while the net runs."""

from collections.abc import Sequence
from typing import Any, TypeAlias

from graphconv.convert import UNKNOWN, Dim, Emitter, ShapeError, UnknownError, Value, axis_of, items, product
from graphconv_tensorflow.ops.common.arguments import dims, scalar, sized

Bound: TypeAlias = Dim | Value
"""A number, or a scalar tensor that holds it."""


def entries(emit: Emitter, vector: Value, count: int) -> Sequence[Bound]:
    """The entries of a vector: as numbers if it is a constant, and else as scalar tensors."""
    if vector.const is not None:
        return sized(dims(vector), count, "list of bounds")
    return [emit.select(vector, 0, place) for place in range(count)]


def subscript(emit: Emitter, x: Value, key: Sequence[Any]) -> Value:
    """`x[key]`, where the key holds bounds, slices of bounds, None for a new axis, and at most one Ellipsis."""
    taken = sum(entry is not None and entry is not Ellipsis for entry in key)
    if taken > x.rank:
        raise ShapeError(f"a tensor of rank {x.rank} cannot take {taken} indices")
    skipped = x.rank - taken
    axis = 0
    for entry in key:
        if entry is Ellipsis:
            axis, skipped = axis + skipped, 0
        elif entry is None:
            x, axis = emit.unsqueeze(x, [axis]), axis + 1
        elif isinstance(entry, slice):
            x, axis = _range(emit, x, axis, *map(_folded, (entry.start, entry.stop, entry.step))), axis + 1
        elif isinstance(index := _folded(entry), Value):
            x, axis = emit("gather", x, index, axis=axis), axis + index.rank
        else:
            x = emit.select(x, axis, index)
    return x


def _folded(bound: Any) -> Any:
    return scalar(bound) if isinstance(bound, Value) and bound.const is not None and bound.rank == 0 else bound


def _range(emit: Emitter, x: Value, axis: int, start: Bound | None, stop: Bound | None, step: Any) -> Value:
    step = 1 if step is None else step
    if not isinstance(step, int):
        raise UnknownError("the step of its slice is not known before the net runs")
    if not isinstance(start, Value) and not isinstance(stop, Value):
        is_whole = not start and stop is None and step == 1
        return x if is_whole else emit.slice(x, axis, start, stop, step)
    if step != 1:
        raise UnknownError("its slice has a step, and bounds that are not known before the net runs")
    length = x.dims[axis]
    first, last = _position(emit, start or 0, length), _position(emit, length if stop is None else stop, length)
    return take_run(emit, x, axis, first, emit("max", emit("sub", last, first), 0))


def _position(emit: Emitter, bound: Bound, length: Dim) -> Value:
    from_front = emit("where", emit("less", bound, 0), emit("add", bound, length), bound)
    return emit("min", emit("max", from_front, 0), length)


def take_run(emit: Emitter, x: Value, axis: int, start: Bound, count: Bound) -> Value:
    """`count` neighbours along an axis, from `start` on."""
    if not isinstance(start, Value) and not isinstance(count, Value):
        return x if start == 0 and count == x.dims[axis] else emit.slice(x, axis, start, start + count)
    if isinstance(count, Value):
        offsets = emit("count_to", count, shape=(UNKNOWN,), dtype=count.dtype)
    else:
        offsets = emit("range", start=0, stop=count, step=1, dtype="int32")
    return emit("gather", x, emit("add", offsets, start), axis=axis)


def gather(emit: Emitter, x: Value, indices: Value, axis: int = 0, batch_dims: int = 0) -> Value:
    """`tf.gather`. With `batch_dims`, each sample has indices of its own."""
    axis = axis_of(axis, x.rank)
    batch_dims += indices.rank if batch_dims < 0 else 0
    if batch_dims == 0:
        return emit("gather", x, indices, axis=axis)
    if not 0 < batch_dims <= min(axis, indices.rank):
        raise ShapeError(f"a lookup along axis {axis} cannot have {batch_dims} batch axes")
    before, picked, after = x.dims[:axis], indices.dims[batch_dims:], x.dims[axis + 1 :]
    lined_up = (*indices.dims[:batch_dims], *[1] * (axis - batch_dims), product(picked), *[1] * len(after))
    spread = emit("expand", emit.reshape(indices, lined_up), shape=(*before, product(picked), *after))
    return emit.reshape(emit("gather_elements", x, spread, axis=axis), (*before, *picked, *after))


def split_evenly(emit: Emitter, x: Value, axis: int, count: int) -> list[Value]:
    length = x.dims[axis_of(axis, x.rank)]
    if count < 1 or (isinstance(length, int) and (length % count or count > max(length, 1))):
        raise ShapeError(f"an axis of length {length} cannot be split into {count} equal parts")
    return emit.split(x, axis, [length // count] * count)


def split_by_sizes(emit: Emitter, x: Value, axis: int, sizes: Sequence[Dim]) -> list[Value]:
    """A size of -1 takes what is left."""
    rest = x.dims[axis_of(axis, x.rank)] - sum(size for size in sizes if size != -1)
    return emit.split(x, axis, [rest if size == -1 else size for size in sizes])


def repeat(emit: Emitter, x: Value, axis: int, count: int) -> Value:
    """Each element `count` times in a row."""
    axis = axis_of(axis, x.rank)
    column = emit.unsqueeze(x, [axis + 1])
    return emit.flatten(emit("expand", column, shape=(count, *[1] * (x.rank - axis - 1))), axis, axis + 1)


def roll(emit: Emitter, x: Value, shifts: Sequence[Dim], axes: Sequence[int]) -> Value:
    for shift, axis in zip(sized(shifts, len(axes), "list of shifts"), axes, strict=True):
        length = x.dims[axis_of(axis, x.rank)]
        cut = (length - shift) % length if length != 0 else 0
        x = emit("concat", emit.slice(x, axis, cut, None), emit.slice(x, axis, 0, cut), axis=axis)
    return x


def one_hot(emit: Emitter, indices: Value, depth: Dim, on: Value, off: Value, axis: int) -> Value:
    is_plain = on.const is not None and off.const is not None and (items(on), items(off)) == ([1], [0])
    y = emit("one_hot", indices, depth=depth, dtype=on.dtype if is_plain else "bool")
    return emit.move_axis(y if is_plain else emit("where", y, on, off), -1, axis)
