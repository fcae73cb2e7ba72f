"""onnxruntime's attention ops. Some share a name with one of ONNX's, but not its inputs."""

from graphconv.convert import UNKNOWN, Dim, Value, at_least, items, literal, maximum, number
from graphconv_onnx.ops.call import CONTRIB, Call, Results, rule
from graphconv_onnx.ops.standard.attention import (
    Visibility,
    additive,
    after_past,
    attend,
    both_masks,
    merge_heads,
    rotary_embedding,
    rotated,
    split_heads,
    visible_keys,
)
from graphconv_onnx.ops.standard.indexing import positions


def _padding_mask(op: Call, mask: Value | None, k: Value) -> Value | None:
    """onnxruntime takes a flag per key, a flag per query and key, or each sample's end and then perhaps its start."""
    emit, blocked, batch = op.emit, op.get("mask_filter_value", -10000.0), k.dims[0]
    if mask is None:
        return None
    if mask.rank in (2, 3):
        kept = emit("greater", emit.unsqueeze(mask, (1, 2) if mask.rank == 2 else (1,)), 0)
    elif mask.rank == 1 and mask.dims[0] in (batch, 2 * batch):
        places, bounds = positions(emit, k.dims[2], mask.dtype), emit.unsqueeze(mask, (1, 2, 3))
        if mask.dims[0] == batch:
            kept = emit("less", places, bounds)
        else:
            ends, starts = emit.split(bounds, 0, [batch, batch])
            kept = emit("and", emit("less", places, ends), emit("greater_equal", places, starts))
    else:
        op.cost_only("a mask of this shape")
        return None
    return additive(emit, kept, k, blocked)


def _attend(op: Call, q: Value, k: Value, v: Value, padding: Value | None, bias: Value | None, past: Dim) -> Value:
    emit, queries, keys = op.emit, q.dims[2], k.dims[2]
    mask = both_masks(emit, _padding_mask(op, padding, k), bias, q)
    visibility = Visibility(past, ahead=0) if op.get("unidirectional") else Visibility()
    if visibility.ahead == 0 and not at_least(past + queries, keys):
        # onnxruntime never masks the last query, which shows only if there are more keys than positions.
        causal = visible_keys(emit, queries - 1, keys, visibility)
        mask = both_masks(emit, mask, emit("pad", causal, pads=[(0, 1), (0, 0)], value=True), q)
        visibility = Visibility()
    return merge_heads(emit, attend(op, q, k, v, mask, visibility))


def projected_attention(
    op: Call, x: Value, weight: Value, padding: Value | None, past: Value | None, bias: Value | None
) -> Results:
    """The weight is [in, query + key + value], and the past holds keys and values along its first axis."""
    emit = op.emit
    op.allow(do_rotary=0, past_present_share_buffer=0, rotary_embedding_dim=0)
    op.require(x.rank == 3 and weight.rank == 2, "its input or its weight has the wrong rank")
    sizes = op.get("qkv_hidden_sizes") or [weight.dims[1] // 3] * 3
    op.require(len(sizes) == 3 and (past is None or past.rank == 5), "its sizes or its past do not fit")
    projected = emit("linear", x, emit.transpose(weight, (1, 0)), op.optional(2))
    q, k, v = (split_heads(emit, part, op.count("num_heads")) for part in emit.split(projected, 2, sizes))
    if past is not None:
        k, v = after_past(emit, emit.select(past, 0, 0), k), after_past(emit, emit.select(past, 0, 1), v)
    result = _attend(op, q, k, v, padding, bias, past.dims[3] if past else 0)
    return result, emit.stack((k, v), 0) if op.wants(1) else None


@rule(f"{CONTRIB}Attention")
def _attention(op: Call) -> Results:
    return projected_attention(op, op[0], op[1], op.optional(3), op.optional(4), op.optional(5))


def _queries_keys_values(op: Call) -> list[Value]:
    """They come apart, with heads or without, or packed along the last axis but one."""
    emit, count, bias = op.emit, op.count("num_heads"), op.optional(3)
    parts = []
    for x in filter(None, map(op.optional, range(3))):
        if x.rank == 5:
            parts += [emit.flatten(emit.select(x, 3, index), 2) for index in range(min(number(x.dims[3]), 3))]
        else:
            parts.append(x)
    op.require(len(parts) == 3 and all(x.rank in (3, 4) for x in parts), "it needs queries, keys and values")
    if bias is not None:
        sizes = [x.dims[2] if x.rank == 3 else x.dims[1] * x.dims[3] for x in parts]
        biases = emit.split(bias, 0, sizes)
        parts = [emit("add", x, term) if x.rank == 3 else x for x, term in zip(parts, biases, strict=True)]
    return [split_heads(emit, x, count) if x.rank == 3 else x for x in parts]


@rule(f"{CONTRIB}MultiHeadAttention")
def _multi_head_attention(op: Call) -> Results:
    (q, k, v), past = _queries_keys_values(op), op.optional(6)
    if op.optional(8) is None:
        k, v = after_past(op.emit, past, k), after_past(op.emit, op.optional(7), v)
    else:
        op.cost_only("a cache of fixed size")
        k, v = op.ranked(6, 4), op.ranked(7, 4)
    result = _attend(op, q, k, v, op.optional(4), op.optional(5), past.dims[2] if past else 0)
    return result, k, v, op.side_output(3, (*q.dims[:3], k.dims[2]), q.dtype)


@rule(f"{CONTRIB}GroupQueryAttention")
def _group_query_attention(op: Call) -> Results:
    """Each sample has its own length, and the cache may be a buffer that is longer than any of them."""
    emit, packed = op.emit, op.ranked(0, 3)
    counts = [op.count("num_heads"), op.count("kv_num_heads"), op.count("kv_num_heads")]
    op.allow(causal=1, sliding_window_cache=0, k_quant_type="NONE", v_quant_type="NONE", kv_cache_bit_width=0)
    op.ignore("qk_output", "qk_norm_epsilon", "q_norm_epsilon", "k_norm_epsilon")  # each comes with an input or output
    if op.optional(1) is None:
        parts = emit.split(packed, 2, [packed.dims[2] // sum(counts) * count for count in counts])
    else:
        parts = [packed, op.ranked(1, 3), op.ranked(2, 3)]
    q, k, v = (split_heads(emit, part, count) for part, count in zip(parts, counts, strict=True))
    past = 0 if op.optional(3) is None else op.ranked(3, 4).dims[2]
    total, offset = _longest_sequence(op, past, q.dims[2]), _first_positions(op, q)
    q, k = _with_rotation(op, [q, k], offset)
    k, v = (_updated_cache(op, op.optional(port), new, offset, maximum(total, past)) for port, new in ((3, k), (4, v)))
    seen = [x if x.dims[2] == total else emit.slice(x, 2, 0, total) for x in (k, v)]
    reach = op.get("local_window_size", -1)
    sink = op.optional(11) or (literal([0], q.dtype) if op.get("smooth_softmax", 0) > 0 else None)
    visibility = Visibility(offset, behind=reach - 1 if reach > 0 else None, ahead=0)
    result = attend(op, q, seen[0], seen[1], op.optional(10), visibility, sink)
    return merge_heads(emit, result), k, v, op.side_output(3, (*q.dims[:3], total), q.dtype)


def _longest_sequence(op: Call, past: Dim, new: Dim) -> Dim:
    """Decoders compute it from the shape of their mask. If it is data instead, the whole cache counts as in use."""
    total = op.size("total_sequence_length", 6)
    if total is not UNKNOWN:
        return total
    op.cost_only("a total length that the data decides")
    cached = op.expected_size(axis=2, port=1)
    return past + new if cached is UNKNOWN else cached


def _first_positions(op: Call, q: Value) -> Dim | Value:
    """Where each sample's new tokens start. The input holds the position of its last one."""
    emit, last, new = op.emit, op[5], q.dims[2]
    if last.const is not None and len(set(items(last))) == 1:
        return maximum(items(last)[0] + 1 - new, 0)
    lengths = emit("add", emit.reshape(emit.cast(last, "int64"), (-1,)), 1)
    return emit("max", emit("sub", lengths, emit.select(emit("shape", q), 0, 2)), 0)


def _with_rotation(op: Call, tensors: list[Value], offset: Dim | Value) -> list[Value]:
    emit, new, is_interleaved = op.emit, tensors[0].dims[2], op.get("rotary_interleaved")
    cos, sin, places = (op.optional(port) for port in (7, 8, 9))
    if not op.get("do_rotary"):
        return tensors
    op.require(cos is not None and sin is not None, "it lacks its rotary tables")
    if places is None and isinstance(offset, Value):
        places = emit("add", emit.unsqueeze(offset, [1]), positions(emit, new))
    elif places is None:
        places = emit.unsqueeze(emit("add", positions(emit, new), offset), [0])
    cos, sin = emit("gather", cos, places), emit("gather", sin, places)
    return [rotated(emit, x, cos, sin, is_interleaved) for x in tensors]


def _updated_cache(op: Call, past: Value | None, new: Value, offset: Dim | Value, length: Dim) -> Value:
    """The past up to each sample's offset, then the new entries, then zeros up to `length`."""
    emit, (batch, heads, count, size) = op.emit, new.dims
    op.require(past is None or past.rank == 4, "its past has the wrong rank")
    if past is None or not isinstance(offset, Value):
        if past is not None and past.dims[2] != offset:
            past = emit.slice(past, 2, 0, offset)  # type: ignore[arg-type]
        cache = after_past(emit, past, new)
        unused = length - cache.dims[2]
        return cache if unused == 0 else emit("pad", cache, pads=[(0, 0), (0, 0), (0, unused), (0, 0)])
    starts = emit.unsqueeze(offset, (1, 2, 3))
    cache = emit("pad", past, pads=[(0, 0), (0, 0), (0, length - past.dims[2]), (0, 0)])
    cache = emit("where", emit("less", emit.unsqueeze(positions(emit, length), [1]), starts), cache, 0)
    places = emit("add", starts, emit.unsqueeze(positions(emit, count), [1]))
    return emit("scatter_elements", cache, emit("expand", places, shape=(batch, heads, count, size)), new, axis=2)


@rule(f"{CONTRIB}RotaryEmbedding")
def _rotary_embedding(op: Call) -> Value:
    emit, x, places, cos, sin = op.emit, op.ranked(0, 3, 4), op[1], op.ranked(2, 2), op.ranked(3, 2)
    op.allow(scale=1.0, is_packed_batching=0)
    op.require(cos.dims[1] != 0, "its rotary tables are empty")
    if places.rank < 2:  # only the first position is given
        places = emit.unsqueeze(emit("add", positions(emit, x.dims[-2], places.dtype), places), [0])
    heads = op.get("num_heads") or x.dims[-1] // (2 * cos.dims[1])
    return rotary_embedding(op, emit("gather", cos, places), emit("gather", sin, places), heads)
