"""Kinds that look elements up or put them in place, with ONNX's semantics. A lookup costs nothing."""

from typing import Any

import numpy as np

from graphconv.ir import UNKNOWN, Array, TensorType, Value
from graphconv.ops.kind import Cost, Kind, broadcast, define, number, replaced, same_type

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
    """NumPy's advanced indexing, where None takes a whole axis."""
    taken = [axis for axis, index in enumerate(indices) if index is not None]
    picked = broadcast([index.dims for index in indices if index is not None])
    kept = tuple(dim for axis, dim in enumerate(x.dims) if axis not in taken)
    at = taken[0] if taken[-1] - taken[0] + 1 == len(taken) else 0
    return TensorType(kept[:at] + picked + kept[at:], x.dtype)


def _advanced(indices: tuple[Array | None, ...]) -> tuple[Any, ...]:
    return tuple(slice(None) if i is None else i if i.dtype == bool else _whole(i) for i in indices)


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


_REPLACE = {"reduction": "none"}
define(
    Kind(
        "gather",
        lambda x, indices, axis: TensorType(replaced(x.dims, axis, *indices.dims), x.dtype),
        None,
        lambda x, indices, axis: np.take(x, _whole(indices), axis),
        {"axis": 0},
    ),
    Kind(
        "gather_elements",
        lambda x, indices, axis: TensorType(indices.shape, x.dtype),
        None,
        lambda x, indices, axis: x[_along(indices, axis)],
    ),
    Kind(
        "gather_nd",
        _gather_nd_type,
        None,
        lambda x, indices, batch_dims: x[_by_last_axis(indices, batch_dims)],
        {"batch_dims": 0},
    ),
    Kind("index", _index_type, None, lambda x, *indices: x[_advanced(indices)]),
    Kind(
        "index_put",
        same_type,
        lambda out, x, updates, *_, reduction: _scatter_cost(out, x, x, updates, reduction),
        lambda x, updates, *indices, reduction: _put(x, _advanced(indices), updates, reduction),
        _REPLACE,
    ),
    Kind("scatter_elements", same_type, _scatter_cost, _scatter_elements, _REPLACE),
    Kind(
        "scatter_nd",
        same_type,
        _scatter_cost,
        lambda x, indices, updates, reduction: _put(x, _by_last_axis(indices), updates, reduction),
        _REPLACE,
    ),
    Kind(
        "one_hot",
        lambda indices, depth, dtype: TensorType((*indices.dims, depth), dtype),
        None,
        lambda indices, depth, dtype: _whole(indices)[..., None] == np.arange(depth),
    ),
    Kind("nonzero", lambda x: TensorType((x.rank, UNKNOWN), "int64"), None, lambda x: np.array(np.nonzero(x))),
    # The elements, or the slices along the first axes, where a mask is true.
    Kind(
        "compress",
        lambda x, mask: TensorType((UNKNOWN, *x.dims[mask.rank :]), x.dtype),
        None,
        lambda x, mask: x[mask.astype(bool)],
    ),
)
