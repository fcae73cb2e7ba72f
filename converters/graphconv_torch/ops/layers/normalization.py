"""Normalisations. The statistics that the native kernels also return are side outputs."""

from collections.abc import Sequence
from typing import Any

from graphconv.convert import Emitter, Value
from graphconv_torch.ops.reduction import reduced
from graphconv_torch.ops.table import rule

_MACHINE_EPSILON = {"float64": 2.0**-52}
_SINGLE_EPSILON = 2.0**-23


@rule(
    "batch_norm native_batch_norm _native_batch_norm_legit _native_batch_norm_legit_no_training "
    "_native_batch_norm_legit_functional _batch_norm_no_update _batch_norm_impl_index"
)
def _batch_norm(
    emit: Emitter,
    x: Value,
    weight: Value | None,
    bias: Value | None,
    *,
    eps: float,
    running_mean: Value | None = None,
    running_var: Value | None = None,
    training: bool = False,
) -> Value:
    return emit("batch_norm", x, weight, bias, running_mean, running_var, epsilon=eps, training=training)


@rule("_batch_norm_with_update")
def _batch_norm_in_training(emit: Emitter, x: Value, weight: Value | None, bias: Value | None, **rest: Any) -> Value:
    return _batch_norm(emit, x, weight, bias, training=True, **rest)


@rule("cudnn_batch_norm miopen_batch_norm")
def _gpu_batch_norm(
    emit: Emitter, x: Value, weight: Value, bias: Value | None, *, epsilon: float, **rest: Any
) -> Value:
    return _batch_norm(emit, x, weight, bias, eps=epsilon, **rest)


@rule("instance_norm")
def _instance_norm(
    emit: Emitter, x: Value, weight: Value | None, bias: Value | None, *, use_input_stats: bool, eps: float, **rest: Any
) -> Value:
    if use_input_stats:
        return emit("group_norm", x, weight, bias, groups=x.dims[1], epsilon=eps)
    return _batch_norm(emit, x, weight, bias, eps=eps, **rest)


@rule("layer_norm native_layer_norm")
def _layer_norm(
    emit: Emitter,
    x: Value,
    shape: Sequence[int],
    *,
    weight: Value | None = None,
    bias: Value | None = None,
    eps: float = 1e-5,
) -> Value:
    return emit("layer_norm", x, weight, bias, axes=list(range(-len(shape), 0)), epsilon=eps)


@rule("rms_norm _fused_rms_norm")
def _rms_norm(
    emit: Emitter, x: Value, shape: Sequence[int], *, weight: Value | None = None, eps: float | None = None
) -> Value:
    epsilon = _MACHINE_EPSILON.get(str(x.dtype), _SINGLE_EPSILON) if eps is None else eps
    return emit("rms_norm", x, weight, axes=list(range(-len(shape), 0)), epsilon=epsilon)


@rule("group_norm native_group_norm")
def _group_norm(
    emit: Emitter, x: Value, *, weight: Value | None = None, bias: Value | None = None, eps: float = 1e-5, **sizes: Any
) -> Value:
    return emit("group_norm", x, weight, bias, groups=sizes.get("group") or sizes["num_groups"], epsilon=eps)


@rule("_weight_norm _weight_norm_interface")
def _weight_norm(emit: Emitter, v: Value, g: Value, *, dim: int = 0) -> Value:
    """The norm is over every axis but `dim`, and over all where that is -1."""
    others = [axis for axis in range(v.rank) if axis != dim]
    return emit("mul", v, emit("div", g, reduced(emit, v, "l2", others, True) if others else emit("abs", v)))
