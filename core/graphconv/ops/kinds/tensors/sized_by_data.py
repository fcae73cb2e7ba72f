"""Kinds whose last input gives the result's shape while the net runs. `shape` is what is known of it before."""

import numpy as np

from graphconv.ir import Array, Shape, TensorType, Value
from graphconv.ir.limits import check_tensor
from graphconv.ops.kind import Kind, Trait, define
from graphconv.ops.schema import (
    DTYPE,
    SHAPE,
)


def _type(x: Value, target: Value, shape: Shape) -> TensorType:
    return TensorType(shape, x.dtype)


def _checked(target: Array) -> tuple[int, ...]:
    sizes = tuple(map(int, target.flat))
    check_tensor(Value(sizes, "float32"))
    return sizes


def _reshape(x: Array, target: Array, shape: Shape) -> Array:
    return x.reshape(target.astype(np.intp).tolist())


_VIEW = Trait.VIEW | Trait.MOVES_DATA
define(
    Kind(
        "reshape_to",
        "`reshape`, to a shape that is a tensor.",
        inputs=["x", "target"],
        attributes={"shape": SHAPE},
        shape=_type,
        run=_reshape,
        traits=_VIEW,
    ),
    Kind(
        "expand_to",
        "`x`, broadcast to a shape that is a tensor.",
        inputs=["x", "target"],
        attributes={"shape": SHAPE},
        shape=_type,
        run=lambda x, target, shape: np.broadcast_to(x, _checked(target)),
        traits=_VIEW,
    ),
    Kind(
        "count_to",
        "0, 1, 2 and so on, as many as the input says.",
        inputs=["count"],
        attributes={"shape": SHAPE, "dtype": DTYPE},
        shape=lambda count, shape, dtype: TensorType(shape, dtype),
        run=lambda count, shape, dtype: np.arange(*_checked(count)),
    ),
)
