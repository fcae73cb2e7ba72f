"""Keras's attention layers."""

import math
from collections.abc import Sequence
from typing import Any

from graphconv.convert import Emitter, NativeAttributes, UnknownError, Value, axis_of, number
from graphconv_tensorflow.ops.common.arithmetic import combine
from graphconv_tensorflow.ops.common.slicing import repeat
from graphconv_tensorflow.ops.keras.core import project
from graphconv_tensorflow.ops.keras.table import LAYERS, Weights

_VERY_LOW = -1e9
_SHOWN_BY_WEIGHTS = """num_heads key_dim value_dim output_shape head_dim num_query_heads num_key_value_heads query_shape
key_shape value_shape flash_attention"""


def _causal_mask(emit: Emitter, q: Value, k: Value) -> Value:
    return emit("trilu", emit("fill", shape=(q.dims[-2], k.dims[-2]), value=True, dtype="bool"), upper=False)


def _weigh(emit: Emitter, scores: Value, mask: Value | None, version: int) -> Value:
    """A row that is wholly masked gives zeros in Keras 3, and equal weights in Keras 2."""
    if mask is None:
        return emit("softmax", scores, axis=-1)
    weights = emit("softmax", emit("where", mask, scores, _VERY_LOW), axis=-1)
    return emit("where", mask, weights, 0.0) if version >= 3 else weights


def _joint_mask(emit: Emitter, masks: Sequence[Value | None], attention_mask: Value | None) -> list[Value]:
    """The masks of the queries, the values and the keys, and the given one, each as [batch, 1, queries, keys]."""
    flat = [emit.unsqueeze(mask, [-2 if place else -1]) for place, mask in enumerate(masks) if mask is not None]
    given = flat if attention_mask is None else [*flat, attention_mask]
    return [emit.cast(emit.unsqueeze(mask, [-3]) if mask.rank < 4 else mask, "bool") for mask in given]


@LAYERS.rule("MultiHeadAttention", "GroupedQueryAttention", "GroupQueryAttention")
def _multi_head(
    emit: Emitter,
    query: Value,
    value: Value,
    key: Value | None = None,
    *,
    weights: Weights,
    masks: Sequence[Value | None],
    version: int,
    training: bool,
    attrs: NativeAttributes,
) -> list[Value]:
    if training and attrs.get("dropout"):
        emit.cost_only("it is called with training=True, and then draws random numbers")
    attrs.ignore(*_SHOWN_BY_WEIGHTS.split())
    attrs.allow(use_gate=False, softmax_robust_masking=False)
    given = attrs.get("attention_axes", range(1, query.rank - 1))
    axes = [axis_of(axis, query.rank + 1) for axis in ([given] if isinstance(given, int) else given)]
    others = [axis for axis in range(query.rank - 1) if axis not in axes]
    order = (*others, *axes, query.rank - 1)
    if others[0] != 0 or len(order) != query.rank:
        raise UnknownError("it attends along its batch or its features")
    if len(others) > 1 and (any(masks) or attrs.get("attention_mask")):
        raise UnknownError("it has a mask, and attends along only some of its axes")

    def heads(x: Value, name: str) -> Value:
        """The axes along which it does not attend join the batch."""
        x = emit.flatten(emit.flatten(emit.transpose(x, order), len(others), -2), 0, len(others) - 1)
        return emit.move_axis(project(emit, x, weights[f"{name}/kernel"], weights.get(f"{name}/bias")), 2, 1)

    q, k, v = heads(query, "query"), heads(key or value, "key"), heads(value, "value")
    parts, is_causal = _joint_mask(emit, masks, attrs.get("attention_mask")), bool(attrs.get("use_causal_mask"))
    gives_scores = attrs.get("return_attention_scores")
    if parts or gives_scores:
        parts += [_causal_mask(emit, q, k)] if is_causal else []
        mask = combine(emit, "and", parts) if parts else None
        # Without dropout, Keras 3 takes a fused path, on which a wholly masked row has equal weights.
        is_fused = not gives_scores and not attrs.get("dropout") and query.rank == 3
        mixed, scores = _spelled_out(emit, q, k, v, mask, 2 if is_fused else version)
    else:
        mixed, scores = emit("attention", q, k, v, causal=is_causal), q
    y = project(emit, emit.move_axis(mixed, 1, 2), weights["output/kernel"], weights.get("output/bias"), axes=2)
    batch, queries = ([query.dims[axis] for axis in group] for group in (others, axes))
    y = emit.unflatten(emit.unflatten(y, 1, queries), 0, batch)
    y = emit.transpose(y, [*map(order.index, range(query.rank)), *range(query.rank, y.rank)])
    if not gives_scores:
        return [y]
    return [y, emit.reshape(scores, (*batch, q.dims[1], *queries, *(value.dims[axis] for axis in axes)))]


def _spelled_out(emit: Emitter, q: Value, k: Value, v: Value, mask: Value | None, version: int) -> tuple[Value, Value]:
    if q.dims[1] != k.dims[1]:
        k, v = (repeat(emit, each, 1, number(q.dims[1] // k.dims[1])) for each in (k, v))
    scores = emit("matmul", emit("mul", q, 1 / math.sqrt(number(q.dims[-1]) or 1)), emit.move_axis(k, -1, -2))
    weights = _weigh(emit, scores, mask, version)
    return emit("matmul", weights, v), weights


def _additive_scores(emit: Emitter, q: Value, k: Value, inner_scale: Value | None) -> Value:
    pairs = emit("add", emit.unsqueeze(q, [-2]), emit.unsqueeze(k, [-3]))
    return emit("tanh", emit("mul", pairs, inner_scale) if inner_scale else pairs)


def _attend(
    emit: Emitter, scores: Value, value: Value, masks: Sequence[Value | None], version: int, attrs: NativeAttributes
) -> list[Value]:
    attrs.ignore("use_scale", "score_mode")
    query_mask, value_mask = (mask and emit.cast(mask, "bool") for mask in masks[:2])
    parts = [emit.unsqueeze(value_mask, [-2])] if value_mask else []
    if any([attrs.get("use_causal_mask"), attrs.get("causal")]):
        parts.append(_causal_mask(emit, scores, value))
    weights = _weigh(emit, scores, combine(emit, "and", parts) if parts else None, version)
    y = emit("matmul", weights, value)
    y = emit("where", emit.unsqueeze(query_mask, [-1]), y, 0.0) if query_mask else y
    return [y, weights] if attrs.get("return_attention_scores") else [y]


@LAYERS.rule("Attention")
def _luong(
    emit: Emitter,
    q: Value,
    v: Value,
    k: Value | None = None,
    *,
    weights: Weights,
    masks: Any,
    version: int,
    attrs: NativeAttributes,
) -> list[Value]:
    if "concat_score_weight" in weights:
        scores = emit("reduce", _additive_scores(emit, q, k or v, weights.get("scale")), mode="sum", axes=(-1,))
        scale = weights.get("concat_score_weight")
    else:
        scores, scale = emit("matmul", q, emit.move_axis(k or v, -1, -2)), weights.get("scale")
    return _attend(emit, emit("mul", scores, scale) if scale else scores, v, masks, version, attrs)


@LAYERS.rule("AdditiveAttention")
def _bahdanau(
    emit: Emitter,
    q: Value,
    v: Value,
    k: Value | None = None,
    *,
    weights: Weights,
    masks: Any,
    version: int,
    attrs: NativeAttributes,
) -> list[Value]:
    terms = _additive_scores(emit, q, k or v, None)
    terms = emit("mul", terms, weights["scale"]) if "scale" in weights else terms
    return _attend(emit, emit("reduce", terms, mode="sum", axes=(-1,)), v, masks, version, attrs)
