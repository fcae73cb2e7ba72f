"""Kinds that rearrange tensors. They cost nothing."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from graphconv.errors import ShapeError
from graphconv.ir import UNKNOWN, Array, Dim, Shape, Symbol, TensorType, Value, conflict, most_specific, product
from graphconv.ir.dims import shape_text
from graphconv.ir.dtypes import promote
from graphconv.ops.kind import Kind, Trait, define, same_type
from graphconv.ops.schema import (
    AXIS,
    DIM,
    ELEMENT,
    FLAG,
    INTEGERS,
    PADS,
    SHAPE,
    one_of,
)
from graphconv.ops.shapes import axis_of, broadcast, replaced, require_equal


def _normalise_reshape(x: Value, shape: Shape) -> dict[str, Any]:
    resolved = shape
    if -1 in shape:
        at = shape.index(-1)
        rest = product(replaced(shape, at))
        resolved = replaced(shape, at, 0 if rest == 0 else x.size // rest)
    if conflict(x.size, product(resolved)) or any(isinstance(dim, int) and dim < 0 for dim in resolved):
        raise ShapeError(f"cannot reshape {shape_text(x.shape)} to {list(shape)}")
    return {"shape": resolved}


def _normalise_transpose(x: Value, perm: Sequence[int]) -> dict[str, Any]:
    normalised = tuple(axis_of(axis, len(perm)) for axis in perm)
    if sorted(normalised) != list(range(len(perm) if x.shape is None else x.rank)):
        raise ShapeError(f"{list(perm)} is no order for the axes of {shape_text(x.shape)}")
    return {"perm": normalised}


def _transpose_type(x: Value, perm: Sequence[int]) -> TensorType:
    return TensorType(tuple(UNKNOWN if x.shape is None else x.shape[axis] for axis in perm), x.dtype)


def _concat_type(*parts: Value, axis: int) -> TensorType:
    if not parts[0].rank:
        raise ShapeError("scalars cannot be concatenated")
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
    sizes = [length + low + high for length, (low, high) in zip(x.shape, pads, strict=True)]
    x = x[tuple(slice(max(-low, 0), min(high, 0) or None) for low, high in pads)]
    if not x.size:
        return np.full(sizes, value, x.dtype)
    widths = [(max(low, 0), max(high, 0)) for low, high in pads]
    return np.pad(x, widths, constant_values=value) if mode == "constant" else np.pad(x, widths, mode)


def _tile_type(x: Value, repeats: Shape) -> TensorType:
    require_equal(x.rank, len(repeats), "there must be one count per axis")
    return TensorType(tuple(dim * count for dim, count in zip(x.dims, repeats, strict=True)), x.dtype)


def _reshape(x: Array, shape: Shape) -> Array:
    return x.reshape([-1 if isinstance(dim, Symbol) else dim for dim in shape])


def _given_shape(x: Value, shape: Shape) -> TensorType:
    return TensorType(shape, x.dtype)


def _triangle(x: Array, upper: bool, k: int) -> Array:
    return np.triu(x, k) if upper else np.tril(x, k)


_VIEW = Trait.VIEW | Trait.MOVES_DATA
define(
    Kind(
        "reshape",
        "The same elements in another shape. A -1 takes what is left.",
        inputs=["x"],
        attributes={"shape": SHAPE},
        normalise=_normalise_reshape,
        shape=_given_shape,
        run=_reshape,
        traits=_VIEW,
    ),
    Kind(
        "transpose",
        "The axes in the order `perm`.",
        inputs=["x"],
        attributes={"perm": INTEGERS},
        normalise=_normalise_transpose,
        shape=_transpose_type,
        run=lambda x, perm: x.transpose(perm),
        traits=_VIEW,
    ),
    Kind(
        "expand",
        "`x`, broadcast against a shape.",
        inputs=["x"],
        attributes={"shape": SHAPE},
        normalise=lambda x, shape: {"shape": broadcast([x.dims, shape])},
        shape=_given_shape,
        run=lambda x, shape: np.broadcast_to(x, shape),
        traits=_VIEW,
    ),
    Kind(
        "concat",
        "The parts, joined along an axis.",
        inputs=["*parts"],
        attributes={"axis": AXIS},
        shape=_concat_type,
        run=lambda *parts, axis: np.concatenate(parts, axis),
        traits=Trait.MOVES_DATA,
    ),
    Kind(
        "pad",
        "`x`, padded as by `numpy.pad`. A negative pad crops.",
        inputs=["x"],
        attributes={
            "pads": PADS,
            "mode": one_of("constant", "reflect", "edge", "wrap", "symmetric").defaulting_to("constant"),
            "value": ELEMENT.defaulting_to(0.0),
        },
        shape=_pad_type,
        run=_pad,
        traits=Trait.MOVES_DATA,
    ),
    Kind(
        "tile",
        "`x`, repeated along each axis.",
        inputs=["x"],
        attributes={"repeats": SHAPE},
        shape=_tile_type,
        run=lambda x, repeats: np.tile(x, repeats),
        traits=Trait.MOVES_DATA,
    ),
    Kind(
        "trilu",
        "The upper or lower triangle of each matrix, from the diagonal `k`. The rest becomes 0.",
        inputs=["x"],
        attributes={"upper": FLAG, "k": DIM.defaulting_to(0)},
        shape=same_type,
        run=_triangle,
        traits=Trait.MOVES_DATA,
    ),
)
