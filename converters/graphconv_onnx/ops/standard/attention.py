"""ONNX's attention and rotary embedding, and what onnxruntime's versions of them share with these."""

import math
from typing import NamedTuple

from graphconv.convert import Dim, Emitter, Value, number
from graphconv_onnx.ops.call import Call, Results, rule
from graphconv_onnx.ops.standard.indexing import positions


class Visibility(NamedTuple):
    """Which keys a query sees, by their positions. None is no limit."""

    offset: Dim | Value = 0
    """The position of the first query among the keys: one for all, or a vector with one for each sample."""
    behind: int | None = None
    ahead: int | None = None
    """How many keys after its own position a query sees. Causal attention has 0."""
    lengths: Value | None = None
    """For each sample, how many of the keys are no padding."""


def split_heads(emit: Emitter, x: Value, count: Dim) -> Value:
    """[batch, length, heads * size] to [batch, heads, length, size]."""
    return emit.move_axis(emit.unflatten(x, 2, (count, x.dims[2] // count)), 2, 1)


def merge_heads(emit: Emitter, x: Value) -> Value:
    return emit.flatten(emit.move_axis(x, 1, 2), 2)


def after_past(emit: Emitter, past: Value | None, x: Value) -> Value:
    return x if past is None else emit("concat", past, x, axis=2)


def additive(emit: Emitter, mask: Value, like: Value, blocked: float = -math.inf) -> Value:
    return emit.cast(emit("where", mask, 0.0, blocked), like.dtype) if mask.dtype == "bool" else mask


def both_masks(emit: Emitter, first: Value | None, second: Value | None, like: Value) -> Value | None:
    if first is None or second is None:
        return first or second
    if first.dtype == second.dtype == "bool":
        return emit("and", first, second)
    return emit("add", additive(emit, first, like), additive(emit, second, like))


def visible_keys(emit: Emitter, queries: Dim, keys: Dim, visibility: Visibility) -> Value | None:
    """A boolean mask that broadcasts against [batch, heads, queries, keys]. None if every key is seen."""
    offset, behind, ahead, lengths = visibility
    mask = None
    if isinstance(offset, Value):
        own = emit("add", emit.reshape(offset, (-1, 1, 1, 1)), emit.unsqueeze(positions(emit, queries), [1]))
        distances = emit("sub", positions(emit, keys), own)
        if ahead is not None:
            mask = emit("less_equal", distances, ahead)
        if behind is not None:
            mask = both_masks(emit, mask, emit("greater_equal", distances, -behind), offset)
    elif ahead is not None or behind is not None:
        mask = emit("fill", shape=(queries, keys), value=True, dtype="bool")
        if ahead is not None:
            mask = emit("trilu", mask, upper=False, k=offset + ahead)
        if behind is not None:
            mask = emit("trilu", mask, upper=True, k=offset - behind)
    if lengths is not None:
        unpadded = emit("less", positions(emit, keys), emit.reshape(lengths, (-1, 1, 1, 1)))
        mask = both_masks(emit, mask, unpadded, lengths)
    return mask


def attend(
    op: Call,
    q: Value,
    k: Value,
    v: Value,
    mask: Value | None,
    visibility: Visibility,
    sink: Value | None = None,
    stages: list[Value] | None = None,
) -> Value:
    """All are [batch, heads, length, size]. A `sink` is a score per head that takes its share of each softmax.

    A list given as `stages` receives the scores after the product, the soft cap, the mask and the softmax.
    """
    emit, scale, softcap = op.emit, op.get_number("scale", 0.0) or None, op.get("softcap", 0.0)
    op.require(q.rank == k.rank == v.rank == 4, "its queries, keys or values have the wrong rank")
    is_plain = not softcap and sink is None and stages is None
    if is_plain and visibility == Visibility(ahead=0):
        return emit("attention", q, k, v, mask, scale=scale, causal=True)
    mask = both_masks(emit, mask, visible_keys(emit, q.dims[2], k.dims[2], visibility), q)
    if is_plain:
        return emit("attention", q, k, v, mask, scale=scale)
    k, v = (_shared_heads(emit, x, q.dims[1]) for x in (k, v))
    scores = emit("matmul", q, emit.move_axis(k, 2, 3))
    scores = emit("mul", scores, scale or 1 / math.sqrt(number(q.dims[3]) or 1))
    capped = emit("mul", emit("tanh", emit("div", scores, softcap)), softcap) if softcap else scores
    masked = capped if mask is None else emit("add", capped, additive(emit, mask, q))
    probabilities = _probabilities(emit, masked, sink)
    if stages is not None:
        stages += [scores, capped, masked, probabilities]
    return emit("matmul", probabilities, v)


def _shared_heads(emit: Emitter, x: Value, heads: Dim) -> Value:
    """Keys or values with each head repeated for the queries that share it."""
    batch, own, length, size = x.dims
    if own == heads:
        return x
    return emit.flatten(emit("expand", emit.unsqueeze(x, [2]), shape=(batch, own, heads // own, length, size)), 1, 2)


def _probabilities(emit: Emitter, scores: Value, sink: Value | None) -> Value:
    """A query that sees no key gets zeros."""
    if sink is None:
        is_blind = emit("equal", emit("reduce", scores, mode="max", axes=[3], keepdims=True), -math.inf)
        return emit("where", is_blind, 0, emit("softmax", scores, axis=3))
    column = emit("expand", emit.reshape(sink, (-1, 1, 1)), shape=(*scores.dims[:3], 1))
    return emit.slice(emit("softmax", emit("concat", scores, column, axis=3), axis=3), 3, 0, scores.dims[3])


def _reach(op: Call, name: str) -> int | None:
    size: int = op.get(name, -1)
    return size if size >= 0 else None


@rule("Attention")
def _attention(op: Call) -> Results:
    emit, mask, past, lengths = op.emit, op.optional(3), op.optional(4), op.optional(6)
    q, k, v = (op.ranked(port, 3, 4) for port in range(3))
    op.ignore("q_num_heads", "kv_num_heads", "softmax_precision")
    if q.rank == 3:
        q = split_heads(emit, q, op.count("q_num_heads"))
    k, v = (split_heads(emit, x, op.count("kv_num_heads")) if x.rank == 3 else x for x in (k, v))
    k, v = after_past(emit, past, k), after_past(emit, op.optional(5), v)
    if mask is not None and mask.rank and mask.dims[-1] != k.dims[2]:
        pads = [(0, 0)] * (mask.rank - 1) + [(0, k.dims[2] - mask.dims[-1])]
        mask = emit("pad", mask, pads=pads, value=False if mask.dtype == "bool" else -math.inf)
    offset: Dim | Value = 0
    if past is not None:
        offset = past.dims[2]
    elif lengths is not None:
        offset = emit("sub", lengths, emit.select(emit("shape", q), 0, 2))
    behind, ahead = _reach(op, "left_window_size"), _reach(op, "right_window_size")
    visibility = Visibility(offset, behind, 0 if op.get("is_causal") else ahead, lengths)
    stages: list[Value] | None = [] if op.is_used(3) else None
    result = attend(op, q, k, v, mask, visibility, stages=stages)
    stage = op.choice("qk_matmul_output_mode", 0, 1, 2, 3)
    scores = stages[stage] if stages else op.side_output(3, (*q.dims[:3], k.dims[2]), q.dtype)
    return merge_heads(emit, result) if op[0].rank == 3 else result, k, v, scores


@rule("ai.onnx.preview.FlexAttention")
def _flex_attention(op: Call) -> Value:
    """This is the form without subgraphs that change the scores."""
    op.ignore("softmax_precision")
    return attend(op, op[0], op[1], op[2], None, Visibility())


def rotated(emit: Emitter, x: Value, cos: Value, sin: Value, is_interleaved: bool) -> Value:
    """`x` is [batch, heads, length, size], and the angles are [batch, length, half of what is rotated]."""
    half = number(cos.dims[-1])
    cos, sin = emit.unsqueeze(cos, [1]), emit.unsqueeze(sin, [1])
    if is_interleaved:
        a, b = emit.slice(x, -1, 0, 2 * half, 2), emit.slice(x, -1, 1, 2 * half, 2)
    else:
        a, b = emit.split(x, -1, [half, half])
    parts = [
        emit("sub", emit("mul", a, cos), emit("mul", b, sin)),
        emit("add", emit("mul", a, sin), emit("mul", b, cos)),
    ]
    if is_interleaved:
        parts = [emit.flatten(emit.stack(parts, -1), -2)]
    if x.dims[-1] != 2 * half:
        parts.append(emit.slice(x, -1, 2 * half, None))
    return emit("concat", *parts, axis=-1)


def rotary_embedding(op: Call, cos: Value, sin: Value, heads: Dim) -> Value:
    emit, x = op.emit, op.ranked(0, 3, 4)
    op.require(cos.rank == sin.rank == 3 and (x.rank == 4 or heads != 0), "its heads or its angles are missing")
    if half := op.get("rotary_embedding_dim", 0) // 2:
        cos, sin = emit.slice(cos, -1, 0, half), emit.slice(sin, -1, 0, half)
    if x.rank == 4:
        return rotated(emit, x, cos, sin, op.get("interleaved"))
    return merge_heads(emit, rotated(emit, split_heads(emit, x, heads), cos, sin, op.get("interleaved")))


@rule("RotaryEmbedding")
def _rotary_embedding(op: Call) -> Value:
    cos, sin, places = op[1], op[2], op.optional(3)
    if places is not None:
        cos, sin = op.emit("gather", cos, places), op.emit("gather", sin, places)
    return rotary_embedding(op, cos, sin, op.get("num_heads", 0))
