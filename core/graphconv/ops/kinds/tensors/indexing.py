"""Kinds that look elements up or put them in place, with ONNX's semantics. A lookup costs nothing."""

from typing import Any

import numpy as np

from graphconv.ir import UNKNOWN, Array, TensorType, Value
from graphconv.ops.kind import Cost, Kind, Trait, define, same_type
from graphconv.ops.schema import (
    AXIS,
    DIM,
    DTYPE,
    INTEGER,
    one_of,
)
from graphconv.ops.shapes import broadcast, number, replaced

_REDUCTIONS = {"add": np.add, "mul": np.multiply, "max": np.maximum, "min": np.minimum}


def _whole(indices: Array) -> Array:
    """nnabla keeps indices as floats."""
    return indices.astype(np.intp, copy=False)


def _along(indices: Array, axis: int) -> tuple[Array, ...]:
    grid: list[Array] = list(np.indices(indices.shape, sparse=True))
    grid[axis] = _whole(indices)
    return tuple(grid)


def _by_last_axis(indices: Array, batch_dims: int = 0) -> tuple[Array, ...]:
    batch = np.indices(indices.shape[:-1], sparse=True)[:batch_dims]
    return (*batch, *np.moveaxis(_whole(indices), -1, 0))


def _gather_nd_type(x: Value, indices: Value, batch_dims: int) -> TensorType:
    return TensorType(indices.dims[:-1] + x.dims[batch_dims + number(indices.dims[-1]) :], x.dtype)


def _index_type(x: Value, *indices: Value | None) -> TensorType:
    taken = [axis for axis, index in enumerate(indices) if index is not None]
    picked = broadcast([index.dims for index in indices if index is not None])
    kept = tuple(dim for axis, dim in enumerate(x.dims) if axis not in taken)
    are_adjacent = taken[-1] - taken[0] + 1 == len(taken)
    at = taken[0] if are_adjacent else 0
    return TensorType(kept[:at] + picked + kept[at:], x.dtype)


def _advanced(indices: tuple[Array | None, ...]) -> tuple[Any, ...]:
    return tuple(slice(None) if index is None else _mask_or_whole(index) for index in indices)


def _mask_or_whole(index: Array) -> Array:
    return index if index.dtype == bool else _whole(index)


def _put(x: Array, where: tuple[Any, ...], updates: Array, reduction: str) -> Array:
    result = x.copy()
    if reduction == "none":
        result[where] = updates
    else:
        _REDUCTIONS[reduction].at(result, where, updates)
    return result


def _scatter_elements(x: Array, indices: Array, updates: Array, axis: int, reduction: str) -> Array:
    used = updates[tuple(map(slice, indices.shape))] if updates.ndim else updates
    return _put(x, _along(indices, axis), used, reduction)


def _scatter_cost(_out: Value, _x: Value, _indices: Value, updates: Value, reduction: str, **_: Any) -> Cost:
    return Cost(0, 0 if reduction == "none" else updates.size)


def _scatter_nd(x: Array, indices: Array, updates: Array, reduction: str) -> Array:
    return _put(x, _by_last_axis(indices), updates, reduction)


def _index_put(x: Array, updates: Array, *indices: Array | None, reduction: str) -> Array:
    return _put(x, _advanced(indices), updates, reduction)


_REDUCTION = one_of("none", *_REDUCTIONS).defaulting_to("none")
define(
    Kind(
        "gather",
        "The slices along an axis that the indices pick, as in an embedding.",
        inputs=["x", "indices"],
        attributes={"axis": AXIS.defaulting_to(0)},
        shape=lambda x, indices, axis: TensorType(replaced(x.dims, axis, *indices.dims), x.dtype),
        run=lambda x, indices, axis: np.take(x, _whole(indices), axis),
        traits=Trait.MOVES_DATA,
    ),
    Kind(
        "gather_elements",
        "One element for each index, picked along an axis.",
        inputs=["x", "indices"],
        attributes={"axis": AXIS},
        shape=lambda x, indices, axis: TensorType(indices.shape, x.dtype),
        run=lambda x, indices, axis: x[_along(indices, axis)],
        traits=Trait.MOVES_DATA,
    ),
    Kind(
        "gather_nd",
        "The slices whose coordinates lie along the last axis of the indices.",
        inputs=["x", "indices"],
        attributes={"batch_dims": INTEGER.defaulting_to(0)},
        shape=_gather_nd_type,
        run=lambda x, indices, batch_dims: x[_by_last_axis(indices, batch_dims)],
        traits=Trait.MOVES_DATA,
    ),
    Kind(
        "index",
        "NumPy's advanced indexing, with one tensor of indices per axis. An omitted one takes the whole axis.",
        inputs=["x", "*indices?"],
        shape=_index_type,
        run=lambda x, *indices: x[_advanced(indices)],
        traits=Trait.MOVES_DATA,
    ),
    Kind(
        "index_put",
        "A copy of `x` with the updates where `index` would read. Indices may be masks.",
        inputs=["x", "updates", "*indices?"],
        attributes={"reduction": _REDUCTION},
        shape=same_type,
        cost=lambda out, x, updates, *_, reduction: _scatter_cost(out, x, x, updates, reduction),
        run=_index_put,
    ),
    Kind(
        "scatter_elements",
        "A copy of `x` with the updates where `gather_elements` would read.",
        inputs=["x", "indices", "updates"],
        attributes={"axis": AXIS, "reduction": _REDUCTION},
        shape=same_type,
        cost=_scatter_cost,
        run=_scatter_elements,
    ),
    Kind(
        "scatter_nd",
        "A copy of `x` with the updates where `gather_nd` would read.",
        inputs=["x", "indices", "updates"],
        attributes={"reduction": _REDUCTION},
        shape=same_type,
        cost=_scatter_cost,
        run=_scatter_nd,
    ),
    Kind(
        "one_hot",
        "A new last axis that is 1 at each index. It is all 0 for an index outside it.",
        inputs=["indices"],
        attributes={"depth": DIM, "dtype": DTYPE},
        shape=lambda indices, depth, dtype: TensorType((*indices.dims, depth), dtype),
        run=lambda indices, depth, dtype: _whole(indices)[..., None] == np.arange(depth),
    ),
    Kind(
        "nonzero",
        "The coordinates of the elements that are not zero, one row per axis.",
        inputs=["x"],
        shape=lambda x: TensorType((x.rank, UNKNOWN), "int64"),
        run=lambda x: np.argwhere(x).T,
    ),
    Kind(
        "compress",
        "The elements, or the slices along the first axes, where a mask is true.",
        inputs=["x", "mask"],
        shape=lambda x, mask: TensorType((UNKNOWN, *x.dims[mask.rank :]), x.dtype),
        run=lambda x, mask: x[mask.astype(bool)],
        traits=Trait.MOVES_DATA,
    ),
)
