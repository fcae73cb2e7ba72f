"""Kinds that rearrange or make tensors. They cost nothing."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from graphconv.errors import ShapeError
from graphconv.ir import UNKNOWN, Array, Dim, Shape, Symbol, TensorType, Value, conflict, most_specific, product
from graphconv.ir.dims import shape_text
from graphconv.ir.dtypes import numpy_dtype, promote
from graphconv.ops.kind import Kind, axis_of, broadcast, define, replaced, require_equal, same_type

_NO_END = 2**31 - 1
"""Exporters write "to the end" as a huge stop."""


def _settle_reshape(x: Value, shape: Shape) -> dict[str, Any]:
    """A -1 takes what is left."""
    resolved = shape
    if -1 in shape:
        at = shape.index(-1)
        rest = product(replaced(shape, at))
        resolved = replaced(shape, at, 0 if rest == 0 else x.size // rest)
    if conflict(x.size, product(resolved)) or any(isinstance(dim, int) and dim < 0 for dim in resolved):
        raise ShapeError(f"cannot reshape {shape_text(x.shape)} to {list(shape)}")
    return {"shape": resolved}


def _settle_transpose(x: Value, perm: Sequence[int]) -> dict[str, Any]:
    settled = tuple(axis_of(axis, len(perm)) for axis in perm)
    if sorted(settled) != list(range(len(perm) if x.shape is None else x.rank)):
        raise ShapeError(f"{list(perm)} is no order for the axes of {shape_text(x.shape)}")
    return {"perm": settled}


def _transpose_type(x: Value, perm: Sequence[int]) -> TensorType:
    return TensorType(tuple(UNKNOWN if x.shape is None else x.shape[axis] for axis in perm), x.dtype)


def _settle_slice(x: Value, *_: Value, axis: int, start: Dim | None, stop: Dim | None, step: int) -> dict[str, Any]:
    """Bounds are read as Python reads them, and end up within the axis. A stop of None runs off its end."""
    if step == 0:
        raise ShapeError("a slice cannot have the step 0")
    length = x.dims[axis]
    if Symbol not in (type(length), type(start), type(stop)):
        start, stop, step = slice(start, stop, step).indices(length)  # type: ignore[arg-type]
        start, stop = (0, 0) if not range(start, stop, step) else (start, None if stop < 0 else stop)
    return {"axis": axis, "start": start, "stop": stop, "step": step}


def _slice_type(x: Value, axis: int, start: Dim | None, stop: Dim | None, step: int) -> TensorType:
    whole = x.dims[axis]
    length: Dim = UNKNOWN
    if Symbol not in (type(whole), type(start), type(stop)):
        length = len(range(whole)[start:stop:step])  # type: ignore[arg-type, index]
    elif step == 1 and not start and isinstance(stop, Symbol):
        length = stop
    elif step == 1 and not start and (stop is None or (isinstance(stop, int) and stop >= _NO_END)):
        length = whole
    return TensorType(replaced(x.dims, axis, length), x.dtype)


def _index(axis: int, start: int | None, stop: int | None, step: int) -> tuple[slice, ...]:
    return (*[slice(None)] * axis, slice(start, stop, step))


def _set_slice(x: Array, update: Array, **bounds: Any) -> Array:
    result = x.copy()
    result[_index(**bounds)] = update
    return result


def _concat_type(*parts: Value, axis: int) -> TensorType:
    shape, length = parts[0].dims, parts[0].dims[axis]
    for part in parts[1:]:
        require_equal(len(shape), part.rank, "the ranks of the parts differ")
        for a, b in zip(replaced(shape, axis), replaced(part.dims, axis), strict=True):
            require_equal(a, b, f"the parts differ outside axis {axis}")
        shape, length = tuple(map(most_specific, shape, part.dims)), length + part.dims[axis]
    return TensorType(replaced(shape, axis, length), promote(*(part.dtype for part in parts)))


def _pad_type(x: Value, pads: Sequence[tuple[Dim, Dim]], **_: Any) -> TensorType:
    require_equal(x.rank, len(pads), "there must be one pair of pads per axis")
    return TensorType(tuple(dim + (low + high) for dim, (low, high) in zip(x.dims, pads, strict=True)), x.dtype)


def _pad(x: Array, pads: Sequence[tuple[int, int]], mode: Any, value: float) -> Array:
    """`mode` is constant, reflect, edge, wrap or symmetric. A negative pad crops."""
    sizes = [length + low + high for length, (low, high) in zip(x.shape, pads, strict=True)]
    x = x[tuple(slice(max(-low, 0), min(high, 0) or None) for low, high in pads)]
    if not x.size:
        return np.full(sizes, value, x.dtype)
    widths = [(max(low, 0), max(high, 0)) for low, high in pads]
    return np.pad(x, widths, constant_values=value) if mode == "constant" else np.pad(x, widths, mode)


def _tile_type(x: Value, repeats: Shape) -> TensorType:
    require_equal(x.rank, len(repeats), "there must be one count per axis")
    return TensorType(tuple(dim * count for dim, count in zip(x.dims, repeats, strict=True)), x.dtype)


def _range_type(start: Any, stop: Any, step: Any, dtype: str) -> TensorType:
    if Symbol in (type(start), type(stop), type(step)):
        return TensorType((stop - start if step == 1 else UNKNOWN,), dtype)
    return TensorType((max(int(-((start - stop) // step)), 0),), dtype)


def _made_type(*_: Value, shape: Shape, dtype: str, **__: Any) -> TensorType:
    return TensorType(shape, dtype)


def _random(shape: tuple[int, ...], dtype: str, distribution: str, parameters: Sequence[float]) -> Any:
    """`distribution` names a method of NumPy's generator. It is seeded, so that two runs agree."""
    return getattr(np.random.default_rng(0), distribution)(*parameters, size=shape)


_SLICE = {"start": None, "stop": None, "step": 1}
define(
    Kind(
        "reshape",
        lambda x, shape: TensorType(shape, x.dtype),
        None,
        lambda x, shape: x.reshape([-1 if isinstance(dim, Symbol) else dim for dim in shape]),
        settle=_settle_reshape,
        view=True,
    ),
    Kind("transpose", _transpose_type, None, lambda x, perm: x.transpose(perm), settle=_settle_transpose, view=True),
    Kind(
        "expand",
        lambda x, shape: TensorType(shape, x.dtype),
        None,
        lambda x, shape: np.broadcast_to(x, shape),
        settle=lambda x, shape: {"shape": broadcast([x.dims, shape])},
        view=True,
    ),
    Kind("slice", _slice_type, None, lambda x, **bounds: x[_index(**bounds)], _SLICE, _settle_slice, view=True),
    Kind("set_slice", same_type, None, _set_slice, _SLICE, _settle_slice),
    Kind("concat", _concat_type, None, lambda *parts, axis: np.concatenate(parts, axis)),
    Kind("pad", _pad_type, None, _pad, {"mode": "constant", "value": 0.0}),
    Kind("tile", _tile_type, None, lambda x, repeats: np.tile(x, repeats)),
    Kind("trilu", same_type, None, lambda x, upper, k: (np.triu if upper else np.tril)(x, k), {"k": 0}),
    Kind(
        "shape",
        lambda x, dtype: TensorType((UNKNOWN if x.shape is None else x.rank,), dtype),
        None,
        lambda x, dtype: np.array(x.shape, dtype),
        {"dtype": "int64"},
    ),
    Kind("fill", _made_type, None, lambda shape, value, dtype: np.full(shape, value, numpy_dtype(dtype))),
    Kind("range", _range_type, None, lambda start, stop, step, dtype: np.arange(start, stop, step)),
    Kind("random", _made_type, None, _random, {"distribution": "uniform", "parameters": (0.0, 1.0)}, folds=False),
)
