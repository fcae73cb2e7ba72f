"""Normalisations. Each takes its input, then an optional scale and an optional bias."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from graphconv.ir import Array, TensorType, Value
from graphconv.ops.kind import Cost, Kind, broadcast, define, require_equal, same_type

_STANDARDISE_FLOPS = 5
"""Per element: the mean, its subtraction, the square, the variance and the division."""


def _affine_cost(flops: int) -> Callable[..., Cost]:
    def cost(out: Value, _x: Value, scale: Value | None = None, bias: Value | None = None, **_: Any) -> Cost:
        return Cost(0, out.size * (flops + (scale is not None) + (bias is not None)))

    return cost


def _affine(y: Array, scale: Array | None, bias: Array | None) -> Array:
    y = y if scale is None else y * scale
    return y if bias is None else y + bias


def _standardise(x: Array, axes: Sequence[int], epsilon: float) -> Array:
    centred = x - x.mean(tuple(axes), keepdims=True)
    return np.asarray(centred / np.sqrt((centred * centred).mean(tuple(axes), keepdims=True) + epsilon))


def _per_channel(x: Array, vectors: Sequence[Array | None], count: int) -> list[Any]:
    shaped = [None if vector is None else vector.reshape(-1, *[1] * (x.ndim - 2)) for vector in vectors]
    return shaped + [None] * (count - len(shaped))


def _channel_type(x: Value, *vectors: Value | None, **_: Any) -> TensorType:
    """Channels are axis 1, and every other input is a vector over them."""
    for vector in vectors:
        if vector is not None and x.shape is not None:
            require_equal(x.dims[1], vector.size, "the input's channels do not fit the normalisation")
    return same_type(x)


def _layer_type(x: Value, *affine: Value | None, **_: Any) -> TensorType:
    """The scale and the bias broadcast against the input."""
    return TensorType(broadcast([x.dims, *(value.dims for value in affine if value is not None)]), x.dtype)


def _batch_norm(x: Array, *vectors: Array | None, epsilon: float, training: bool) -> Array:
    """After the bias come the mean and the variance, which go unused while training."""
    scale, bias, mean, variance = _per_channel(x, vectors, 4)
    if training:
        return _affine(_standardise(x, (0, *range(2, x.ndim)), epsilon), scale, bias)
    return _affine(x - mean, _affine(1 / np.sqrt(variance + epsilon), scale, None), bias)


def _batch_norm_cost(out: Value, *_: Value | None, epsilon: float, training: bool) -> Cost:
    """With stored statistics it is one scale and one shift."""
    return Cost(0, out.size * (2 + _STANDARDISE_FLOPS * training))


def _layer_norm(x: Array, scale: Array | None = None, bias: Array | None = None, *, axes: Any, epsilon: float) -> Array:
    return _affine(_standardise(x, axes, epsilon), scale, bias)


def _rms_norm(x: Array, scale: Array | None = None, bias: Array | None = None, *, axes: Any, epsilon: float) -> Array:
    return _affine(x / np.sqrt((x * x).mean(axes, keepdims=True) + epsilon), scale, bias)


def _group_norm(x: Array, *vectors: Array | None, groups: int, epsilon: float) -> Array:
    """Instance normalisation has one group per channel."""
    y = _standardise(x.reshape(len(x), groups, -1), (2,), epsilon).reshape(x.shape)
    return _affine(y, *_per_channel(x, vectors, 2))


def _lrn(x: Array, size: int, alpha: float, beta: float, bias: float) -> Any:
    before, after = (min(reach, x.shape[1]) for reach in ((size - 1) // 2, size // 2))
    squares = np.pad(x * x, [(0, 0), (before, after), *[(0, 0)] * (x.ndim - 2)])
    total = sum(squares[:, start : start + x.shape[1]] for start in range(before + after + 1))
    return x / (bias + alpha / size * total) ** beta


_EPSILON = {"epsilon": 1e-5}
define(
    Kind("batch_norm", _channel_type, _batch_norm_cost, _batch_norm, {**_EPSILON, "training": False}),
    Kind("layer_norm", _layer_type, _affine_cost(_STANDARDISE_FLOPS), _layer_norm, _EPSILON),
    Kind("rms_norm", _layer_type, _affine_cost(3), _rms_norm, _EPSILON),
    Kind("group_norm", _channel_type, _affine_cost(_STANDARDISE_FLOPS), _group_norm, _EPSILON),
    Kind(
        "lrn",
        same_type,
        lambda out, _x, size, **_: Cost(0, out.size * (size + 4)),
        _lrn,
        {"alpha": 1e-4, "beta": 0.75, "bias": 1.0},
    ),
)
