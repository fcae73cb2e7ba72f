"""Keras's normalisation layers."""

from collections.abc import Callable
from typing import Any

from graphconv.convert import Emitter, NativeAttributes, Value, axis_of, literal
from graphconv_tensorflow.ops.common.arguments import sized
from graphconv_tensorflow.ops.common.arithmetic import l2_normalise
from graphconv_tensorflow.ops.keras.table import LAYERS, Weights

_SMALLEST_DEVIATION = 1e-7


def axes_of(x: Value, axis: Any) -> list[int]:
    return sorted(axis_of(each, x.rank) for each in ([axis] if isinstance(axis, int) else axis))


def _spread(emit: Emitter, weight: Value | None, x: Value, axes: list[int]) -> Value | None:
    """A weight that has one entry for each place along `axes`, shaped to broadcast against `x`."""
    shape = [x.dims[axis] if axis in axes else 1 for axis in range(min(axes, default=x.rank), x.rank)]
    return weight and emit.reshape(weight, shape)


def _over_channels(emit: Emitter, x: Value, axis: Any, layer: Callable[[Value], Value]) -> Value:
    (channels,) = sized(axes_of(x, axis), 1, "list of axes")
    return emit.move_axis(layer(emit.move_axis(x, channels, 1)), 1, channels)


@LAYERS.rule("BatchNormalization", "SyncBatchNormalization", "BatchNormalizationV1", "BatchNormalizationV2")
def _batch_norm(
    emit: Emitter, x: Value, *, weights: Weights, training: bool, attrs: NativeAttributes, epsilon: float = 1e-3
) -> Value:
    attrs.ignore("scale")
    attrs.allow(renorm=False)
    vectors = [weights.get(name) for name in ("gamma", "beta", "moving_mean", "moving_variance")]

    def layer(x: Value) -> Value:
        return emit("batch_norm", x, *vectors, epsilon=epsilon, training=training)

    return _over_channels(emit, x, attrs.get("axis", -1), layer)


@LAYERS.rule("GroupNormalization")
def _group_norm(
    emit: Emitter,
    x: Value,
    *,
    weights: Weights,
    groups: int = 32,
    axis: int = -1,
    epsilon: float = 1e-3,
    scale: Any = None,
) -> Value:
    def layer(x: Value) -> Value:
        count = x.dims[1] if groups == -1 else groups
        return emit("group_norm", x, weights.get("gamma"), weights.get("beta"), groups=count, epsilon=epsilon)

    return _over_channels(emit, x, axis, layer)


@LAYERS.rule("LayerNormalization")
def _layer_norm(
    emit: Emitter,
    x: Value,
    *,
    weights: Weights,
    axis: Any = -1,
    epsilon: float = 1e-3,
    rms_scaling: bool = False,
    scale: Any = None,
) -> Value:
    axes = axes_of(x, axis)
    gamma, beta = (_spread(emit, weights.get(name), x, axes) for name in ("gamma", "beta"))
    if not rms_scaling:
        return emit("layer_norm", x, gamma, beta, axes=axes, epsilon=epsilon)
    variance = emit("reduce", x, mode="var", axes=axes, keepdims=True)  # despite its name, it takes the variance
    return emit("mul", emit("mul", x, emit("rsqrt", emit("add", variance, epsilon))), gamma)


@LAYERS.rule("RMSNormalization")
def _rms_norm(emit: Emitter, x: Value, *, weights: Weights, axis: Any = -1, epsilon: float = 1e-6) -> Value:
    return emit("rms_norm", x, weights["scale"], axes=axes_of(x, axis), epsilon=epsilon)


@LAYERS.rule("UnitNormalization")
def _unit_norm(emit: Emitter, x: Value, *, version: int, axis: Any = -1) -> Value:
    return l2_normalise(emit, x, axes_of(x, axis), smallest_square=1e-24 if version >= 3 else 1e-12)


@LAYERS.rule("Normalization")
def _standardise(
    emit: Emitter,
    x: Value,
    *,
    weights: Weights,
    axis: Any = (),
    invert: bool = False,
    mean: Any = None,
    variance: Any = None,
) -> Value:
    """Its statistics are weights if it has adapted to data, and else part of its configuration."""
    axes = axes_of(x, axis)
    statistics = [
        weights.get(name) or literal(given, x.dtype) for name, given in (("mean", mean), ("variance", variance))
    ]
    centre, spread = (each if each.size == 1 else _spread(emit, each, x, axes) for each in statistics)
    deviation = emit("max", emit("sqrt", spread), _SMALLEST_DEVIATION)
    if invert:
        return emit("add", emit("mul", x, deviation), centre)
    return emit("div", emit("sub", x, centre), deviation)
