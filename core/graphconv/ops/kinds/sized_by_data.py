"""Kinds whose last input spells the result's shape while the net runs. `shape` is what is known of it before."""

import numpy as np

from graphconv.ir import Array, Shape, TensorType, Value
from graphconv.ir.limits import check_tensor
from graphconv.ops.kind import Kind, define


def _type(x: Value, target: Value, shape: Shape) -> TensorType:
    return TensorType(shape, x.dtype)


def _checked(target: Array) -> tuple[int, ...]:
    sizes = tuple(map(int, target.flat))
    check_tensor(Value(sizes, "float32"))
    return sizes


def _reshape(x: Array, target: Array, shape: Shape) -> Array:
    return x.reshape(target.astype(np.intp).tolist())


define(
    Kind("reshape_to", _type, None, _reshape, view=True),
    Kind("expand_to", _type, None, lambda x, target, shape: np.broadcast_to(x, _checked(target)), view=True),
    # 0, 1, 2 and so on, as many as the input says.
    Kind(
        "count_to",
        lambda count, shape, dtype: TensorType(shape, dtype),
        None,
        lambda count, shape, dtype: np.arange(*_checked(count)),
    ),
)
