"""Normalisations of activations and of weights. nnabla passes beta before gamma, both in the rank of the input."""

from collections.abc import Sequence
from itertools import dropwhile
from typing import Any

from graphconv.convert import (
    MAX_NESTING,
    Emitter,
    NativeAttributes,
    Rule,
    UnknownError,
    Value,
    apply_rule,
    axis_of,
    check_limit,
    number,
    product,
)
from graphconv_nnabla.ops import arithmetic
from graphconv_nnabla.ops.support import Ints, along, choose, norm, other_axes, vector
from graphconv_nnabla.read.signatures import SIGNATURES

_NONLINEARITIES = {
    **dict.fromkeys(("", "identity"), "Identity"),
    **{name.lower(): name for name in ("ReLU", "ReLU6", "Sigmoid", "Tanh", "ELU")},
    "leaky_relu": "LeakyReLU",
}


def activated(emit: Emitter, y: Value, residual: Sequence[Value], nonlinearity: str, args: Sequence[float] = ()) -> Any:
    """The end of a fused function: add the residual if there is one, then activate."""
    y = emit("add", y, *residual) if residual else y
    name = choose(_NONLINEARITIES, nonlinearity)
    settings = dict(zip(SIGNATURES.get(name, ()), args, strict=False))
    return apply_rule(arithmetic.RULES[name], emit, [y], NativeAttributes(settings))


def _scale_and_bias(given: Sequence[Value], no_scale: bool, no_bias: bool) -> tuple[Value | None, Value | None]:
    return None if no_scale else given[-1], None if no_bias else given[0]


def batch_norm(
    emit: Emitter,
    x: Value,
    *vectors: Value,
    axes: Ints,
    eps: float,
    batch_stat: bool,
    no_scale: bool = False,
    no_bias: bool = False,
) -> Value:
    if len(axes) != 1 or len(vectors) != 4 - [no_scale, no_bias].count(True):
        raise UnknownError(f"there is no rule for a batch norm of {len(vectors)} vectors along {len(axes)} axes")
    (axis,) = axes
    ordered = (*_scale_and_bias(vectors[:-2], no_scale, no_bias), *vectors[-2:])
    flat = [vector(emit, each) for each in ordered]
    y = emit("batch_norm", emit.move_axis(x, axis, 1), *flat, epsilon=eps, training=batch_stat)
    return emit.move_axis(y, 1, axis)


def _sync_batch_norm(emit: Emitter, x: Value, *vectors: Value, group: str, **args: Any) -> Value:
    if args["batch_stat"]:
        emit.approximate("it shares its statistics with other processes, and has only this batch here")
    return batch_norm(emit, x, *vectors, **args)


def _fused_batch_norm(emit: Emitter, x: Value, *rest: Value, nonlinearity: str, **args: Any) -> Any:
    return activated(emit, batch_norm(emit, x, *rest[:4], **args), rest[4:], nonlinearity)


def _standardise(
    emit: Emitter, x: Value, *given: Value, axes: Ints, eps: float, no_scale: bool, no_bias: bool
) -> Value:
    """`axes` are the ones that are kept apart: each of their elements has its own mean and variance."""
    affine = (
        each and emit.reshape(each, tuple(dropwhile(lambda dim: dim == 1, each.dims)))
        for each in _scale_and_bias(given, no_scale, no_bias)
    )
    return emit("layer_norm", x, *affine, axes=other_axes(x, axes), epsilon=eps)


def _group_norm(
    emit: Emitter,
    x: Value,
    *given: Value,
    num_groups: int,
    channel_axis: int,
    batch_axis: Ints,
    eps: float,
    no_scale: bool,
    no_bias: bool,
) -> Value:
    leading = [axis_of(axis, x.rank) for axis in (*batch_axis, channel_axis)]
    order = leading + other_axes(x, leading)
    moved = emit.transpose(x, order)
    images = emit.reshape(moved, (product(moved.dims[: len(batch_axis)]), *moved.dims[len(batch_axis) :]))
    affine = (vector(emit, each) for each in _scale_and_bias(given, no_scale, no_bias))
    y = emit("group_norm", images, *affine, groups=num_groups, epsilon=eps)
    return emit.transpose(emit.reshape(y, moved.dims), [order.index(axis) for axis in range(x.rank)])


def _instance_norm(emit: Emitter, x: Value, *given: Value, channel_axis: int, batch_axis: Ints, **args: Any) -> Value:
    channels = number(x.dims[channel_axis])
    if any(each.size != channels for each in given):  # a scale for each sample, as in AdaIN
        return _standardise(emit, x, *given, axes=[*batch_axis, channel_axis], **args)
    return _group_norm(emit, x, *given, num_groups=channels, channel_axis=channel_axis, batch_axis=batch_axis, **args)


def _unit(emit: Emitter, x: Value, axes: Ints, eps: float) -> Value:
    squares = emit("reduce", x, mode="sum_square", axes=axes, keepdims=True)
    return emit("mul", x, emit("rsqrt", emit("add", squares, eps)))


def _weight_norm(emit: Emitter, weight: Value, scale: Value, *, dim: int, eps: float) -> Value:
    return emit("mul", _unit(emit, weight, other_axes(weight, [dim]), eps), along(emit, scale, dim, weight.rank))


def _spectral_norm(
    emit: Emitter, weight: Value, u: Value, *, dim: int, itr: int, eps: float, test: bool, output_u: bool
) -> list[Value]:
    """Power iteration. It prepares a weight and is no layer, so its products count as flops but not as MACs."""
    check_limit(itr, MAX_NESTING, "the number of power iterations")
    rest = other_axes(weight, [dim])

    def times(factor: Value, axes: Ints) -> Value:
        return emit("reduce", emit("mul", weight, factor), mode="sum", axes=axes, keepdims=True)

    left = along(emit, u, dim, weight.rank)
    for _ in range(max(itr, 1)):
        projected = times(_unit(emit, times(left, [dim]), rest, eps), rest)
        left = _unit(emit, projected, [dim], eps)
    normalised = emit("div", weight, emit("reduce", emit("mul", left, projected), mode="sum"))
    return [normalised, u] if output_u else [normalised]


def _mean_subtraction(
    emit: Emitter, x: Value, mean: Value, count: Value | None = None, *, base_axis: int, update_running_mean: bool
) -> Value:
    if update_running_mean and count is not None:
        of_batch = emit("reduce", x, mode="mean", axes=list(range(axis_of(base_axis, x.rank))))
        mean = emit("add", mean, emit("div", emit("sub", of_batch, mean), emit("add", emit.reshape(count, ()), 1.0)))
    return emit("sub", x, mean)


RULES: dict[str, Rule] = {
    "BatchNormalization": batch_norm,
    "SyncBatchNormalization": _sync_batch_norm,
    "FusedBatchNormalization": _fused_batch_norm,
    "TensorNormalization": _standardise,
    "LayerNormalization": lambda emit, *inputs, batch_axis, **args: _standardise(
        emit, *inputs, axes=batch_axis, **args
    ),
    "GroupNormalization": _group_norm,
    "InstanceNormalization": _instance_norm,
    # nnabla takes an epsilon here and does not use it.
    "NormNormalization": lambda emit, x, *, p, axes, eps: emit("div", x, norm(emit, x, p=p, axes=axes, keep_dims=True)),
    "WeightNormalization": _weight_norm,
    "WeightStandardization": lambda emit, weight, *, channel_axis, eps: emit(
        "layer_norm", weight, axes=other_axes(weight, [channel_axis]), epsilon=eps
    ),
    "SpectralNorm": _spectral_norm,
    "MeanSubtraction": _mean_subtraction,
}
