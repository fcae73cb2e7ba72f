"""Functions that look elements up, put them in place or sort them."""

import functools
from collections.abc import Sequence

from graphconv.convert import Dim, Emitter, Rule, Value, axis_of, is_float
from graphconv_nnabla.ops.support import Ints, values_or_indices


def whole(emit: Emitter, indices: Value) -> Value:
    return emit.cast(indices, "int32") if is_float(indices.dtype) else indices


def _zeros(emit: Emitter, shape: Sequence[Dim]) -> Value:
    return emit("fill", shape=tuple(shape), value=0.0, dtype="float32")


def _one_hot(emit: Emitter, x: Value, *, shape: Ints) -> Value:
    """The last axis of `x` holds one index for each axis of `shape`. A negative one counts from the end."""
    factors = []
    for axis, depth in enumerate(shape):
        index = whole(emit, emit.select(x, -1, axis))
        hot = [emit("one_hot", each, depth=depth, dtype="float32") for each in (index, emit("add", index, depth))]
        factors.append(emit.unflatten(emit("add", *hot), -1, [depth if at == axis else 1 for at in range(len(shape))]))
    return functools.reduce(lambda a, b: emit("mul", a, b), factors)


def _gather(emit: Emitter, x: Value, indices: Value, *, axis: int, batch_dims: int) -> Value:
    if not batch_dims:
        return emit("gather", x, whole(emit, indices), axis=axis)
    axis = axis_of(axis, x.rank)
    rows = emit.unsqueeze(whole(emit, indices), [-1])
    picked = emit("gather_nd", emit.move_axis(x, axis, batch_dims), rows, batch_dims=batch_dims)
    skipped = range(indices.rank, indices.rank + axis - batch_dims)  # the axes between the batch and `axis`
    order = (*range(batch_dims), *skipped, *range(batch_dims, indices.rank), *range(skipped.stop, picked.rank))
    return emit.transpose(picked, order)


def _coordinates(emit: Emitter, indices: Value) -> Value:
    """nnabla runs through the axes of the indexed tensor along the first axis of `indices`."""
    return emit.move_axis(whole(emit, indices), 0, -1)


def _scatter_nd(emit: Emitter, x: Value, indices: Value, out: Value | None = None, *, shape: Ints, add: bool) -> Value:
    target = out or _zeros(emit, shape)
    return emit("scatter_nd", target, _coordinates(emit, indices), x, reduction="add" if add else "none")


def _bool_scatter(emit: Emitter, x: Value, mask: Value, out: Value | None = None) -> Value:
    target = out or _zeros(emit, (*mask.dims, *x.dims[1:]))
    return emit("scatter_nd", target, _coordinates(emit, emit("nonzero", mask)), x)


def _sort(emit: Emitter, x: Value, *, axis: int, reverse: bool, with_index: bool, only_index: bool) -> list[Value]:
    values, indices = emit.several("top_k", x, k=x.dims[axis], axis=axis, largest=reverse)
    return values_or_indices(values, indices, with_index, only_index)


def _top_k(
    emit: Emitter, x: Value, *, k: int, abs: bool, reduce: bool, base_axis: int, largest: bool, with_index: bool
) -> list[Value | None]:
    """Without `reduce`, the chosen elements stay where they are and the others become zero."""
    rows = emit.flatten(x, base_axis)
    values, indices = emit.several("top_k", emit("abs", rows) if abs else rows, k=k, axis=-1, largest=largest)
    if abs:
        values = emit("gather_elements", rows, indices, axis=-1)
    if reduce:
        return [values, indices]
    return [emit.reshape(emit("scatter_elements", _zeros(emit, rows.dims), indices, values, axis=-1), x.dims)]


def _search_sorted(emit: Emitter, sequence: Value, values: Value, *, right: bool) -> Value:
    below = emit("less_equal" if right else "less", emit.unsqueeze(sequence, [-2]), emit.unsqueeze(values, [-1]))
    return emit("reduce", below, mode="sum", axes=[-1])


RULES: dict[str, Rule] = {
    "Embed": lambda emit, indices, table: emit("gather", table, whole(emit, indices), axis=0),
    "OneHot": _one_hot,
    "Gather": _gather,
    "GatherNd": lambda emit, x, indices: emit("gather_nd", x, _coordinates(emit, indices)),
    "ScatterNd": _scatter_nd,
    "ScatterAdd": lambda emit, x, indices, updates, *, axis: emit(
        "scatter_elements", x, whole(emit, indices), updates, axis=axis, reduction="add"
    ),
    "BoolGather": lambda emit, x, mask: emit("compress", x, mask),
    "BoolScatter": _bool_scatter,
    "BoolFill": lambda emit, x, mask, *, value: emit("where", emit.cast(mask, "bool"), float(value), x),
    "NonZero": lambda emit, x: emit("nonzero", x),
    "Sort": _sort,
    "TopKData": _top_k,
    "SearchSorted": _search_sorted,
}
