"""`megengine.functional.nn` and `.vision`, under MegEngine's signatures."""

import math
from collections.abc import Sequence
from typing import Any

from graphconv.convert import Emitter, OpTable, Rule, UnknownError, Value, axis_of, number
from graphconv_megengine.ops import WITHOUT_EFFECT, counted, layers, sampling, sequences, vision
from graphconv_megengine.ops.support import choose, vector
from graphconv_megengine.ops.traced import arithmetic, tensors, windows
from graphconv_megengine.ops.traced.arguments import axes, per_side, plain, sizes

_INTERPOLATIONS = {"nearest": "NEAREST", "bicubic": "CUBIC", "linear": "LINEAR", "bilinear": "LINEAR"}
_INTERPOLATIONS |= {"trilinear": "LINEAR"}


def _linear(emit: Emitter, x: Value, weight: Value, bias: Value | None = None, compute_mode: Any = None) -> Value:
    if bias is not None and bias.shape != weight.dims[:1]:
        return emit("add", emit("linear", x, weight), bias)
    return emit("linear", x, weight, bias)


def _pooling(default: str) -> Rule:
    def rule(
        emit: Emitter, x: Value, kernel_size: Any, stride: Any = None, padding: Any = 0, mode: str = default
    ) -> Value:
        strides = sizes(kernel_size if stride is None else stride)
        return layers.pool(emit, x, mode.upper(), kernel=sizes(kernel_size), strides=strides, pads=sizes(padding))

    return rule


def _batch_norm(
    emit: Emitter,
    x: Value,
    running_mean: Value | None = None,
    running_var: Value | None = None,
    weight: Value | None = None,
    bias: Value | None = None,
    training: bool = False,
    momentum: Any = None,
    eps: float = 1e-5,
    eps_mode: str = "additive",
    group: Any = None,
    *,
    inplace: bool = True,
) -> Value:
    """Also `sync_batch_norm`, which alone has an `eps_mode` and a `group`."""
    if str(eps_mode).lower() == "max":
        emit.approximate("it clamps the variance at epsilon, which is added to the variance here")
    return layers.batch_norm(emit, x, weight, bias, running_mean, running_var, epsilon=eps, training=training)


def _layer_norm(
    emit: Emitter,
    x: Value,
    normalized_shape: Any,
    affine: bool,
    weight: Value | None = None,
    bias: Value | None = None,
    eps: float = 1e-5,
) -> Value:
    scale_and_bias = (weight, bias) if affine else ()
    return emit("layer_norm", x, *scale_and_bias, axes=tuple(range(-len(sizes(normalized_shape)), 0)), epsilon=eps)


def _general_norm(emit: Emitter, x: Value, along: Any, affine: bool, weight: Value, bias: Value, eps: float) -> Value:
    chosen = sorted(axis_of(axis, x.rank) for axis in sizes(along))
    shape = [dim if axis in chosen else 1 for axis, dim in enumerate(x.dims)]
    scale_and_bias = [emit.reshape(each, shape) for each in (weight, bias)] if affine else []
    return emit("layer_norm", x, *scale_and_bias, axes=chosen, epsilon=eps)


def _group_norm(emit: Emitter, x: Value, groups: Any, affine: bool, weight: Value, bias: Value, eps: float) -> Value:
    scale_and_bias = [vector(emit, each) for each in (weight, bias)] if affine else []
    return emit("group_norm", x, *scale_and_bias, groups=groups, epsilon=eps)


def _softmax(kind: str) -> Rule:
    def rule(emit: Emitter, x: Value, axis: Any = None) -> Value:
        along = axes(axis) or (0 if x.rank in (0, 1, 3) else 1,)
        if len(along) == 1:
            return emit(kind, x, axis=along[0])
        logs = emit("sub", x, emit("reduce", x, mode="logsumexp", axes=along, keepdims=True))
        return emit("exp", logs) if kind == "softmax" else logs

    return rule


def _interpolate(
    emit: Emitter,
    x: Value,
    size: Any = None,
    scale_factor: Any = None,
    mode: str = "bilinear",
    align_corners: bool | None = None,
) -> Value:
    if size is None:
        factors = per_side(scale_factor, x.rank - 2)
        size = [math.floor(number(dim) * factor) for dim, factor in zip(x.dims[2:], factors, strict=True)]
    wanted = (*sizes(size), 1, 1)[: x.rank - 2]
    return sampling.resize(emit, x, wanted, choose(_INTERPOLATIONS, mode.lower()), bool(align_corners))


def _warp(
    emit: Emitter, x: Value, matrix: Value, size: Any, border: str, fill: float, format: str, imode: str
) -> Value:
    return sampling.warp(emit, x, matrix, sizes(size), format.upper(), imode.upper(), border.upper(), fill)


def _roi_align(
    emit: Emitter, x: Value, rois: Value, size: Any, mode: str, scale: float, points: Any, aligned: bool
) -> Value:
    offset = 0.5 if aligned else 0.0
    return sampling.roi_align(
        emit,
        x,
        rois,
        mode=mode.upper(),
        spatial_scale=scale,
        offset=offset,
        pooled=per_side(size),
        sample=per_side(points),
    )


def _correlation(emit: Emitter, a: Value, b: Value, *settings: Any) -> Value:
    names = ("kernel_size", "max_displacement", "stride1", "stride2", "pad_size", "is_multiply")
    return vision.correlation(emit, a, b, **dict(zip(names, settings, strict=True)))


def _svd(emit: Emitter, x: Value, full_matrices: bool = False, compute_uv: bool = True) -> Sequence[Value]:
    return counted.svd(emit, x, full_matrices=full_matrices, compute_uv=compute_uv)


def _nms(emit: Emitter, boxes: Value, scores: Value, iou_thresh: float, max_output: Any = None) -> Value:
    order = emit.several("top_k", scores, k=scores.dims[0])[1]
    kept = emit("nms", emit("gather", boxes, order), threshold=iou_thresh)
    return emit.slice(emit("compress", order, kept), 0, None, plain(max_output))


def _position_sensitive(
    emit: Emitter,
    x: Value,
    rois: Value,
    shifts: Value,
    _no_trans: Any,
    _part: Any,
    height: int,
    width: int,
    samples: int,
    *_: Any,
) -> Sequence[Value]:
    return sampling.position_sensitive(emit, x, rois, shifts, pooled=(height, width), sample_per_part=samples)


def _attention(
    emit: Emitter,
    q: Value,
    k: Value,
    v: Value,
    width: int,
    heads: int,
    attn_drop: float,
    out_drop: float,
    weights: Value,
    *rest: Any,
) -> Sequence[Value]:
    projections, biases = rest[:4], rest[4:8]
    bias_k, _, zero_key, padding, mask, need_weights, average, _, cudnn_mask, residual, training = rest[8:]
    if bias_k or zero_key or cudnn_mask or residual:
        raise UnknownError(sequences.UNUSUAL_ATTENTION)
    if training and (attn_drop or out_drop):
        emit.approximate(sequences.WITHOUT_DROPOUT)
    masks = [each for each in (mask, padding and emit.unsqueeze(padding, [1, 2])) if each]
    masks = [emit("where", each, -math.inf, 0.0) if each.dtype == "bool" else each for each in masks]
    proj_size = {name: width if size is None else size for name, size in zip("qkvo", projections, strict=True)}
    scale = (width // heads if proj_size["q"] else width) ** -0.5
    bias = dict(zip("qkvo", biases, strict=True))
    y, shares = sequences.attend(emit, (q, k, v), weights, masks, heads, scale, proj_size, bias)
    if not need_weights:
        return [y]
    return y, emit("reduce", shares, mode="mean", axes=[1]) if average else emit.flatten(shares, 0, 1)


_RULES: dict[str, Rule] = {
    **dict.fromkeys(("batch_norm", "sync_batch_norm"), _batch_norm),
    "linear": _linear,
    "max_pool2d": _pooling("max"),
    "avg_pool2d": _pooling("average_count_exclude_padding"),
    "adaptive_max_pool2d": lambda emit, x, oshp: layers.adaptive_pool(emit, x, "MAX", per_side(oshp)),
    "adaptive_avg_pool2d": lambda emit, x, oshp: layers.adaptive_pool(emit, x, "AVERAGE", per_side(oshp)),
    "layer_norm": _layer_norm,
    "general_norm": _general_norm,
    "group_norm": _group_norm,
    "instance_norm": lambda emit, x, *rest: _group_norm(emit, x, x.dims[1], *rest),
    "local_response_norm": lambda emit, x, n, k, alpha, beta: layers.local_response(
        emit, x, n=n, k=k, alpha=alpha, beta=beta
    ),
    "softmax": _softmax("softmax"),
    "logsoftmax": _softmax("log_softmax"),
    "dropout": lambda emit, x, drop_prob, training=True: (
        emit("dropout", x, ratio=drop_prob) if training and drop_prob else x
    ),
    "multi_head_attention": _attention,
    "interpolate": _interpolate,
    "warp_affine": _warp,
    "warp_perspective": lambda emit, x, matrix, size, samples, *rest: _warp(
        emit, x if samples is None else tensors.get_item(emit, x, samples), matrix, size, *rest
    ),
    "remap": lambda emit, x, places, border, fill, imode: sampling.remap(
        emit, x, places, format="NCHW", border_mode=border.upper(), border_val=fill, imode=imode.upper()
    ),
    "roi_align": _roi_align,
    "roi_pooling": lambda emit, x, rois, size, mode, scale: sampling.roi_pool(
        emit, x, rois, per_side(size), mode.upper(), scale
    ),
    "correlation": _correlation,
    "nms": _nms,
    "cvt_color": lambda emit, x, mode: vision.convert_color(emit, x, mode=mode.upper()),
}

FUNCTIONS = OpTable(without_effect=WITHOUT_EFFECT)
for _rules in (arithmetic.RULES, tensors.RULES, windows.RULES, _RULES):
    FUNCTIONS.add(_rules)
FUNCTIONS.add({"svd": _svd, "deformable_psroi_pooling": _position_sensitive}, runs=False)
