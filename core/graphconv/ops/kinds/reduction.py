"""Kinds that work along axes: reductions, scans, sorting and softmax."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from graphconv.ir import Array, Dim, TensorType, Value
from graphconv.ops.kind import Cost, Kind, define, per_input, replaced, same_type
from graphconv.ops.special import softmax

SOFTMAX_FLOPS = 5
"""Per element: the maximum, its subtraction, the exponential, the sum and the division."""


def _logsumexp(x: Array, axis: Any, keepdims: bool) -> Any:
    top = np.nan_to_num(x.max(axis, keepdims=True), posinf=0, neginf=0)
    result = np.log(np.exp(x - top).sum(axis, keepdims=True)) + top
    return result if keepdims else result.squeeze(axis)


# mode: (rule, flops per input element)
_MODES: dict[str, tuple[Callable[..., Any], int]] = {
    **{mode: (getattr(np, mode), 1) for mode in ("sum", "mean", "prod", "any", "all")},
    "max": (lambda x, **along: np.max(x, **along) if x.size else np.sum(x, **along) - np.inf, 1),
    "min": (lambda x, **along: np.min(x, **along) if x.size else np.sum(x, **along) + np.inf, 1),
    "sum_square": (lambda x, **along: np.sum(x * x, **along), 2),
    "l1": (lambda x, **along: np.sum(np.abs(x), **along), 2),
    "l2": (lambda x, **along: np.sqrt(np.sum(x * x, **along)), 2),
    "logsumexp": (_logsumexp, 4),
    "var": (np.var, 4),  # of the population
}


def _settle_reduce(x: Value, mode: str, axes: Sequence[int] | None, keepdims: bool) -> dict[str, Any]:
    """No axes (None) means all of them."""
    axes = range(x.rank) if axes is None or not x.rank else sorted(set(axes))
    return {"mode": mode, "axes": tuple(axes), "keepdims": bool(keepdims)}


def _reduce_type(x: Value, mode: str, axes: Sequence[int], keepdims: bool) -> TensorType:
    shape = tuple(1 if axis in axes else dim for axis, dim in enumerate(x.dims) if keepdims or axis not in axes)
    return TensorType(shape, "bool" if mode in ("any", "all") else "int64" if x.dtype == "bool" else x.dtype)


def _arg_type(x: Value, axis: int, keepdims: bool, **_: Any) -> TensorType:
    return TensorType(_reduce_type(x, "max", (axis,), keepdims).shape, "int64")


def _arg_reduce(x: Array, mode: str, axis: int, keepdims: bool, last: bool) -> Any:
    """`last` picks the last of several equal extremes."""
    found = (np.argmax if mode == "max" else np.argmin)(np.flip(x, axis) if last else x, axis, keepdims=keepdims)
    return x.shape[axis] - 1 - found if last else found


def _scan(x: Array, mode: str, axis: int, exclusive: bool, reverse: bool) -> Array:
    x = np.moveaxis(x, axis, 0)[:: -1 if reverse else 1]
    if exclusive:
        x = np.concatenate([np.full_like(x[:1], mode == "prod"), x[:-1]])
    result = (np.cumsum if mode == "sum" else np.cumprod)(x, 0)
    return np.moveaxis(result[:: -1 if reverse else 1], 0, axis)


def _top_k_type(x: Value, k: Dim, axis: int, largest: bool) -> list[TensorType]:
    shape = replaced(x.dims, axis, k)
    return [TensorType(shape, x.dtype), TensorType(shape, "int64")]


def _top_k(x: Array, k: Dim, axis: int, largest: bool) -> tuple[Array, Array]:
    """Values and indices, in order; the earlier of two equal elements comes first. A sort is a top k of all."""
    count = k if isinstance(k, int) else x.shape[axis]
    order = np.argsort(-x.astype(np.float64) if largest else x, axis, kind="stable").take(
        np.arange(min(count, x.shape[axis])), axis
    )
    return np.take_along_axis(x, order, axis), order


define(
    Kind(
        "reduce",
        _reduce_type,
        lambda _out, x, mode, **_: Cost(0, x.size * _MODES[mode][1]),
        lambda x, mode, axes, keepdims: _MODES[mode][0](x, axis=axes, keepdims=keepdims),
        {"axes": None, "keepdims": False},
        _settle_reduce,
    ),
    Kind("arg_reduce", _arg_type, per_input(1), _arg_reduce, {"keepdims": False, "last": False}),
    Kind("scan", same_type, per_input(1), _scan, {"mode": "sum", "exclusive": False, "reverse": False}),
    Kind("top_k", _top_k_type, per_input(1), _top_k, {"axis": -1, "largest": True}),
    Kind("softmax", same_type, per_input(SOFTMAX_FLOPS), softmax),
    Kind("log_softmax", same_type, per_input(SOFTMAX_FLOPS), lambda x, axis: x - _logsumexp(x, axis, True)),
)
