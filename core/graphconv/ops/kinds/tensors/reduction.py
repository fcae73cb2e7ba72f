"""Kinds that work along axes: reductions, scans, sorting and softmax."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from graphconv.ir import Array, Dim, TensorType, Value
from graphconv.ir.dtypes import limits_of
from graphconv.ops.kind import Cost, Kind, define, per_input, same_type
from graphconv.ops.schema import (
    AXES,
    AXIS,
    DIM,
    FLAG,
    one_of,
)
from graphconv.ops.shapes import replaced
from graphconv.ops.special import softmax

SOFTMAX_FLOPS = 5
"""Per element: the maximum, its subtraction, the exponential, the sum and the division."""


def _extreme(reduce: Callable[..., Any], is_max: bool) -> Callable[..., Any]:
    """A maximum or minimum that starts from the far end of the dtype, which is its result for no elements."""

    def run(x: Array, axis: Any, keepdims: bool) -> Any:
        lowest, highest = limits_of(x.dtype)
        return reduce(x, axis=axis, keepdims=keepdims, initial=lowest if is_max else highest)

    return run


def _logsumexp(x: Array, axis: Any, keepdims: bool) -> Any:
    x = x.astype(np.result_type(x, np.float32), copy=False)
    top = np.nan_to_num(x.max(axis, keepdims=True, initial=-np.inf), posinf=0, neginf=0)
    result = np.log(np.exp(x - top).sum(axis, keepdims=True)) + top
    return result if keepdims else result.squeeze(axis)


def _log_softmax(x: Array, axis: int) -> Any:
    shifted = x - x.max(axis, keepdims=True, initial=-np.inf)
    return shifted - _logsumexp(shifted, axis, keepdims=True)


class _Mode(NamedTuple):
    run: Callable[..., Any]
    flops: int = 1
    """Per element of the input."""


_MODES = {
    **{mode: _Mode(getattr(np, mode)) for mode in ("sum", "mean", "prod", "any", "all")},
    "max": _Mode(_extreme(np.max, is_max=True)),
    "min": _Mode(_extreme(np.min, is_max=False)),
    "sum_square": _Mode(lambda x, **along: np.sum(x * x, **along), flops=2),
    "l1": _Mode(lambda x, **along: np.sum(np.abs(x), **along), flops=2),
    "l2": _Mode(lambda x, **along: np.sqrt(np.sum(x * x, **along)), flops=2),
    "logsumexp": _Mode(_logsumexp, flops=4),
    "var": _Mode(np.var, flops=4),
}


def _normalise_reduce(x: Value, mode: str, axes: Sequence[int] | None, keepdims: bool) -> dict[str, Any]:
    axes = range(x.rank) if axes is None or not x.rank else sorted(set(axes))
    return {"mode": mode, "axes": tuple(axes), "keepdims": bool(keepdims)}


def _reduce_type(x: Value, mode: str, axes: Sequence[int], keepdims: bool) -> TensorType:
    shape = tuple(1 if axis in axes else dim for axis, dim in enumerate(x.dims) if keepdims or axis not in axes)
    if mode in ("any", "all"):
        return TensorType(shape, "bool")
    return TensorType(shape, "int64" if x.dtype == "bool" else x.dtype)


def _arg_type(x: Value, axis: int, keepdims: bool, **_: Any) -> TensorType:
    return TensorType(_reduce_type(x, "max", (axis,), keepdims).shape, "int64")


def _arg_reduce(x: Array, mode: str, axis: int, keepdims: bool, last: bool) -> Any:
    find = np.argmax if mode == "max" else np.argmin
    if last:
        return x.shape[axis] - 1 - find(np.flip(x, axis), axis, keepdims=keepdims)
    return find(x, axis, keepdims=keepdims)


def _scan(x: Array, mode: str, axis: int, exclusive: bool, reverse: bool) -> Array:
    accumulate, neutral = (np.cumsum, 0) if mode == "sum" else (np.cumprod, 1)
    x = np.moveaxis(np.flip(x, axis) if reverse else x, axis, 0)
    if exclusive:
        x = np.concatenate([np.full_like(x[:1], neutral), x[:-1]])
    result = np.moveaxis(accumulate(x, 0), 0, axis)
    return np.flip(result, axis) if reverse else result


def _top_k_type(x: Value, k: Dim, axis: int, largest: bool) -> list[TensorType]:
    shape = replaced(x.dims, axis, k)
    return [TensorType(shape, x.dtype), TensorType(shape, "int64")]


def _top_k(x: Array, k: Dim, axis: int, largest: bool) -> tuple[Array, Array]:
    length = x.shape[axis]
    if largest:  # sorting the mirror image, and mirroring the result, keeps equal elements in their order
        order = length - 1 - np.flip(np.argsort(np.flip(x, axis), axis, kind="stable"), axis)
    else:
        order = np.argsort(x, axis, kind="stable")
    order = order.take(np.arange(min(k, length) if isinstance(k, int) else length), axis)
    return np.take_along_axis(x, order, axis), order


define(
    Kind(
        "reduce",
        "A sum, a mean or the like over some axes, or over all if `axes` is None. `var` is that of the population.",
        inputs=["x"],
        attributes={"mode": one_of(*_MODES), "axes": AXES.defaulting_to(None), "keepdims": FLAG.defaulting_to(False)},
        normalise=_normalise_reduce,
        shape=_reduce_type,
        cost=lambda _out, x, mode, **_: Cost(0, x.size * _MODES[mode].flops),
        run=lambda x, mode, axes, keepdims: _MODES[mode].run(x, axis=axes, keepdims=keepdims),
    ),
    Kind(
        "arg_reduce",
        "The index of the largest or smallest element. Of several, it is the first, or with `last` the last.",
        inputs=["x"],
        attributes={
            "mode": one_of("max", "min"),
            "axis": AXIS,
            "keepdims": FLAG.defaulting_to(False),
            "last": FLAG.defaulting_to(False),
        },
        shape=_arg_type,
        cost=per_input(1),
        run=_arg_reduce,
    ),
    Kind(
        "scan",
        "The running sum or product along an axis. With `exclusive`, each leaves its own element out.",
        inputs=["x"],
        attributes={
            "mode": one_of("sum", "prod").defaulting_to("sum"),
            "axis": AXIS,
            "exclusive": FLAG.defaulting_to(False),
            "reverse": FLAG.defaulting_to(False),
        },
        shape=same_type,
        cost=per_input(1),
        run=_scan,
    ),
    Kind(
        "top_k",
        "The `k` largest or smallest elements in order, and their indices. Of two equal ones, the earlier comes first. "
        "A sort is a top k of all.",
        inputs=["x"],
        attributes={"k": DIM, "axis": AXIS.defaulting_to(-1), "largest": FLAG.defaulting_to(True)},
        shape=_top_k_type,
        cost=per_input(1),
        run=_top_k,
    ),
    Kind(
        "softmax",
        "`exp(x)`, scaled to sum to 1 along an axis.",
        inputs=["x"],
        attributes={"axis": AXIS},
        shape=same_type,
        cost=per_input(SOFTMAX_FLOPS),
        run=softmax,
    ),
    Kind(
        "log_softmax",
        "The logarithm of `softmax`.",
        inputs=["x"],
        attributes={"axis": AXIS},
        shape=same_type,
        cost=per_input(SOFTMAX_FLOPS),
        run=_log_softmax,
    ),
)
