"""Normalisations. Each takes its input, then an optional scale and an optional bias."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from graphconv.errors import ShapeError
from graphconv.ir import Array, TensorType, Value
from graphconv.ops.kind import Cost, Kind, Trait, define, same_type
from graphconv.ops.schema import (
    AXES,
    DIM,
    FLAG,
    INTEGER,
    NUMBER,
)
from graphconv.ops.shapes import broadcast, require_equal

_STANDARDISE_FLOPS = 5
"""Per element: the mean, its subtraction, the square, the variance and the division."""


def _affine_cost(flops: int) -> Callable[..., Cost]:
    def cost(out: Value, _x: Value, scale: Value | None = None, bias: Value | None = None, **_: Any) -> Cost:
        affine_flops = sum(value is not None for value in (scale, bias))
        return Cost(0, out.size * (flops + affine_flops))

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
    if x.shape is not None and x.rank < 2:
        raise ShapeError(f"a tensor of rank {x.rank} has no channels to normalise")
    for vector in vectors:
        if vector is not None and x.shape is not None:
            require_equal(x.dims[1], vector.size, "the input's channels do not fit the normalisation")
    return same_type(x)


def _layer_type(x: Value, *affine: Value | None, **_: Any) -> TensorType:
    return TensorType(broadcast([x.dims, *(value.dims for value in affine if value is not None)]), x.dtype)


def _batch_norm(x: Array, *vectors: Array | None, epsilon: float, training: bool) -> Array:
    scale, bias, mean, variance = _per_channel(x, vectors, 4)
    if training:
        return _affine(_standardise(x, (0, *range(2, x.ndim)), epsilon), scale, bias)
    factor = _affine(1 / np.sqrt(variance + epsilon), scale, None)
    return _affine(x - mean, factor, bias)


def _batch_norm_cost(out: Value, *_: Value | None, epsilon: float, training: bool) -> Cost:
    """With stored statistics it is one scale and one shift."""
    return Cost(0, out.size * (2 + _STANDARDISE_FLOPS if training else 2))


def _layer_norm(x: Array, scale: Array | None = None, bias: Array | None = None, *, axes: Any, epsilon: float) -> Array:
    return _affine(_standardise(x, axes, epsilon), scale, bias)


def _rms_norm(x: Array, scale: Array | None = None, bias: Array | None = None, *, axes: Any, epsilon: float) -> Array:
    return _affine(x / np.sqrt((x * x).mean(axes, keepdims=True) + epsilon), scale, bias)


def _group_norm(x: Array, *vectors: Array | None, groups: int, epsilon: float) -> Array:
    y = _standardise(x.reshape(len(x), groups, math.prod(x.shape[1:]) // groups), (2,), epsilon).reshape(x.shape)
    return _affine(y, *_per_channel(x, vectors, 2))


def _lrn(x: Array, size: int, alpha: float, beta: float, bias: float) -> Any:
    before, after = (min(reach, x.shape[1]) for reach in ((size - 1) // 2, size // 2))
    squares = np.pad(x * x, [(0, 0), (before, after), *[(0, 0)] * (x.ndim - 2)])
    total = sum(squares[:, start : start + x.shape[1]] for start in range(before + after + 1))
    return x / (bias + alpha / size * total) ** beta


_AFFINE = ["x", "scale?", "bias?"]
_EPSILON = NUMBER.defaulting_to(1e-5)
define(
    Kind(
        "batch_norm",
        "Standardises each channel of axis 1, by the stored statistics or, while training, by those of the batch.",
        inputs=[*_AFFINE, "mean?", "variance?"],
        attributes={"epsilon": _EPSILON, "training": FLAG.defaulting_to(False)},
        shape=_channel_type,
        cost=_batch_norm_cost,
        run=_batch_norm,
        traits=Trait.NORMALISATION,
    ),
    Kind(
        "layer_norm",
        "Standardises over some axes. The scale and the bias broadcast against `x`.",
        inputs=_AFFINE,
        attributes={"axes": AXES, "epsilon": _EPSILON},
        shape=_layer_type,
        cost=_affine_cost(_STANDARDISE_FLOPS),
        run=_layer_norm,
        traits=Trait.NORMALISATION,
    ),
    Kind(
        "rms_norm",
        "Divides by the root mean square over some axes. The scale and the bias broadcast against `x`.",
        inputs=_AFFINE,
        attributes={"axes": AXES, "epsilon": _EPSILON},
        shape=_layer_type,
        cost=_affine_cost(3),
        run=_rms_norm,
        traits=Trait.NORMALISATION,
    ),
    Kind(
        "group_norm",
        "Standardises each group of channels in each sample. Instance normalisation has one group per channel.",
        inputs=_AFFINE,
        attributes={"groups": DIM, "epsilon": _EPSILON},
        shape=_channel_type,
        cost=_affine_cost(_STANDARDISE_FLOPS),
        run=_group_norm,
        traits=Trait.NORMALISATION,
    ),
    Kind(
        "lrn",
        "Local response normalisation over `size` neighbouring channels, as ONNX defines it.",
        inputs=["x"],
        attributes={
            "size": INTEGER,
            "alpha": NUMBER.defaulting_to(1e-4),
            "beta": NUMBER.defaulting_to(0.75),
            "bias": NUMBER.defaulting_to(1.0),
        },
        shape=same_type,
        cost=lambda out, _x, size, **_: Cost(0, out.size * (size + 4)),
        run=_lrn,
        traits=Trait.NORMALISATION,
    ),
)
