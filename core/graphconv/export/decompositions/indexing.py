"""Lookups, and writes at indices."""

from graphconv.export.decompositions.table import DECOMPOSITIONS
from graphconv.export.decompositions.tensors import counting
from graphconv.export.table import require
from graphconv.ir import Dim, Shape, Value
from graphconv.ops import Emitter, broadcast, number


def _expanded(emit: Emitter, x: Value, shape: Shape) -> Value:
    return x if x.shape == shape else emit("expand", x, shape=shape)


def _flat(emit: Emitter, x: Value) -> Value:
    return emit.reshape(x, (x.size,))


def _coordinates(emit: Emitter, indices: Value) -> list[Value]:
    return [emit.select(indices, -1, axis) for axis in range(number(indices.dims[-1]))]


@DECOMPOSITIONS.rule("index")
def _index(emit: Emitter, x: Value, *indices: Value | None) -> Value:
    given = {axis: index for axis, index in enumerate(indices) if index is not None}
    first, last = min(given), max(given)
    if first == last:
        return emit("gather", x, given[first], axis=first)
    shape = broadcast([index.dims for index in given.values()])
    in_front = emit.transpose(x, [*given, *(axis for axis in range(x.rank) if axis not in given)])
    picked = emit("gather_nd", in_front, emit.stack([_expanded(emit, each, shape) for each in given.values()], -1))
    if last - first + 1 != len(given):
        return picked
    axes, count = range(picked.rank), len(shape)
    return emit.transpose(picked, [*axes[count : count + first], *axes[:count], *axes[count + first :]])


@DECOMPOSITIONS.rule("gather_nd")
def _gather_nd(emit: Emitter, x: Value, indices: Value, batch_dims: int) -> Value:
    batches = [
        emit.unsqueeze(counting(emit, indices.dims[axis]), range(1, indices.rank - 1 - axis))
        for axis in range(batch_dims)
    ]
    return emit("index", x, *batches, *_coordinates(emit, indices))


@DECOMPOSITIONS.rule("scatter_nd")
def _scatter_nd(emit: Emitter, x: Value, indices: Value, updates: Value, reduction: str) -> Value:
    return emit("index_put", x, updates, *_coordinates(emit, indices), reduction=reduction)


@DECOMPOSITIONS.rule("index_put")
def _index_put(emit: Emitter, x: Value, updates: Value, *indices: Value | None, reduction: str) -> Value:
    """Number the elements, look the numbers up as a read would, and write to those places of the flat tensor."""
    mask = indices[0] if len(indices) == 1 else None
    if mask is not None and mask.dtype == "bool" and updates.size == 1 and reduction == "none":
        return emit("where", emit.unsqueeze(mask, range(mask.rank, x.rank)), emit.reshape(updates, ()), x)
    whole: list[Value | None] = []
    for index in indices:
        if index is not None and index.dtype == "bool":
            found = emit("nonzero", index)
            whole += [emit.select(found, 0, axis) for axis in range(index.rank)]
        else:
            whole.append(index)
    places = emit("index", emit.reshape(counting(emit, x.size), x.dims), *whole)
    updates = emit.reshape(updates, updates.dims[max(updates.rank - places.rank, 0) :])
    flat = (_flat(emit, each) for each in (x, places, _expanded(emit, updates, places.dims)))
    return emit.reshape(emit("scatter_elements", *flat, axis=0, reduction=reduction), x.dims)


@DECOMPOSITIONS.rule("scatter_elements")
def _scatter_elements(emit: Emitter, x: Value, indices: Value, updates: Value, axis: int, reduction: str) -> Value:
    require(updates.shape != indices.shape, "a scatter of one update per index has no parts")
    for place, size in enumerate(updates.dims):
        if size != indices.dims[place]:
            updates = emit.slice(updates, place, 0, indices.dims[place])
    updates = updates if updates.rank else _expanded(emit, updates, indices.dims)
    require(updates.shape == indices.shape, "the updates do not fit the indices")
    return emit("scatter_elements", x, indices, updates, axis=axis, reduction=reduction)


@DECOMPOSITIONS.rule("one_hot")
def _one_hot(emit: Emitter, indices: Value, depth: Dim, dtype: str) -> Value:
    return emit.cast(emit("equal", emit.unsqueeze(indices, [-1]), counting(emit, depth)), dtype)
