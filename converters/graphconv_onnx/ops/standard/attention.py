"""Attention and rotary embeddings: ONNX's own, and onnxruntime's, which share their names but not their inputs."""

import math

from graphconv.ir import Dim, Value
from graphconv.ops import Emitter, number
from graphconv_onnx.ops.call import CONTRIB, Call, Results, rule
from graphconv_onnx.ops.standard.elementwise import plus


def _heads(emit: Emitter, x: Value, count: Dim) -> Value:
    """[batch, length, heads * size] to [batch, heads, length, size]."""
    return emit.move_axis(emit.unflatten(x, 2, (count, x.dims[2] // count)), 2, 1)


def _merged(emit: Emitter, x: Value) -> Value:
    return emit.flatten(emit.move_axis(x, 1, 2), 2)


def _after(emit: Emitter, past: Value | None, x: Value) -> Value:
    return x if past is None else emit("concat", past, x, axis=2)


def _additive(emit: Emitter, mask: Value, like: Value, blocked: float = -math.inf) -> Value:
    return emit.cast(emit("where", mask, 0.0, blocked), like.dtype) if mask.dtype == "bool" else mask


def _attend(op: Call, q: Value, k: Value, v: Value, mask: Value | None, is_causal: bool, past: Dim) -> Value:
    """With a past, the causal mask starts that far to the right."""
    emit = op.emit
    if is_causal and past != 0:
        everything = emit("fill", shape=(q.dims[2], k.dims[2]), value=True, dtype="bool")
        causal = emit("trilu", everything, upper=False, k=past)
        mask = causal if mask is None else emit("add", _additive(emit, mask, q), _additive(emit, causal, q))
        is_causal = False
    return emit("attention", q, k, v, mask, scale=op.get("scale") or None, causal=is_causal)


@rule("Attention")
def _attention(op: Call) -> Results:
    emit, q, k, v, mask, past = op.emit, op[0], op[1], op[2], op.optional(3), op.optional(4)
    op.ignore("q_num_heads", "kv_num_heads", "qk_matmul_output_mode", "softmax_precision")
    op.allow(softcap=0.0, left_window_size=-1, right_window_size=-1)
    if q.rank == 3:
        q, k, v = _heads(emit, q, op.need("q_num_heads")), *(_heads(emit, x, op.need("kv_num_heads")) for x in (k, v))
    k, v = _after(emit, past, k), _after(emit, op.optional(5), v)
    if op.optional(6) is not None:
        op.approximate("a length per sequence")
    if mask is not None and mask.dims[-1] != k.dims[2]:
        pads = [(0, 0)] * (mask.rank - 1) + [(0, k.dims[2] - mask.dims[-1])]
        mask = emit("pad", mask, pads=pads, value=False if mask.dtype == "bool" else -math.inf)
    result = _attend(op, q, k, v, mask, bool(op.get("is_causal")), past.dims[2] if past else 0)
    scores = op.side_output(3, (*q.dims[:3], k.dims[2]), q.dtype)
    return _merged(emit, result) if op[0].rank == 3 else result, k, v, scores


def _padding_mask(op: Call, mask: Value | None, k: Value) -> Value | None:
    """onnxruntime takes a length per sequence, a flag per key, or a flag per query and key."""
    emit, blocked = op.emit, op.get("mask_filter_value", -10000.0)
    if mask is None:
        return None
    if mask.rank == 1 and mask.dims[0] == k.dims[0]:
        places = emit("range", start=0, stop=k.dims[2], step=1, dtype=mask.dtype)
        kept = emit("less", places, emit.unsqueeze(mask, (1, 2, 3)))
    elif mask.rank in (2, 3):
        kept = emit("greater", emit.unsqueeze(mask, (1, 2) if mask.rank == 2 else (1,)), 0)
    else:
        op.approximate("a mask of starts and ends")
        return None
    return _additive(emit, kept, k, blocked)


def _fused(op: Call, q: Value, k: Value, v: Value, padding: Value | None, bias: Value | None, past: Dim) -> Value:
    mask = _padding_mask(op, padding, k)
    mask = bias if mask is None else plus(op.emit, mask, bias)
    return _merged(op.emit, _attend(op, q, k, v, mask, bool(op.get("unidirectional")), past))


def projected_attention(
    op: Call, x: Value, weight: Value, padding: Value | None, past: Value | None, bias: Value | None
) -> Results:
    """The weight is [in, query + key + value], and the past holds keys and values along its first axis."""
    emit = op.emit
    op.allow(do_rotary=0, past_present_share_buffer=0, rotary_embedding_dim=0)
    projected = emit("linear", x, emit.transpose(weight, (1, 0)), op.optional(2))
    parts = emit.split(projected, 2, op.get("qkv_hidden_sizes") or [weight.dims[1] // 3] * 3)
    q, k, v = (_heads(emit, part, op.need("num_heads")) for part in parts)
    k, v = (_after(emit, past and emit.select(past, 0, index), each) for index, each in enumerate((k, v)))
    result = _fused(op, q, k, v, padding, bias, past.dims[3] if past else 0)
    return result, emit.stack((k, v), 0) if op.wants(1) else None


@rule(f"{CONTRIB}Attention")
def _contrib_attention(op: Call) -> Results:
    return projected_attention(op, op[0], op[1], op.optional(3), op.optional(4), op.optional(5))


def _queries_keys_values(op: Call) -> list[Value]:
    """They come apart, with heads or without, or packed along the last axis but one."""
    emit, count, bias = op.emit, op.need("num_heads"), op.optional(3)
    parts = []
    for x in filter(None, op.inputs[:3]):
        if x.rank == 5:
            parts += [emit.flatten(emit.select(x, 3, index), 2) for index in range(min(number(x.dims[3]), 3))]
        else:
            parts.append(x)
    if bias is not None:
        sizes = [x.dims[2] if x.rank == 3 else x.dims[1] * x.dims[3] for x in parts]
        biases = emit.split(bias, 0, sizes)
        parts = [emit("add", x, term) if x.rank == 3 else x for x, term in zip(parts, biases, strict=True)]
    return [_heads(emit, x, count) if x.rank == 3 else x for x in parts]


@rule(f"{CONTRIB}MultiHeadAttention")
def _multi_head_attention(op: Call) -> Results:
    (q, k, v), past = _queries_keys_values(op), op.optional(6)
    if op.optional(8) is None:
        k, v = _after(op.emit, past, k), _after(op.emit, op.optional(7), v)
    else:
        op.approximate("a cache of fixed size")
        k, v = op[6], op[7]
    result = _fused(op, q, k, v, op.optional(4), op.optional(5), past.dims[2] if past else 0)
    return result, k, v, op.side_output(3, (*q.dims[:3], k.dims[2]), q.dtype)


@rule(f"{CONTRIB}GroupQueryAttention")
def _group_query_attention(op: Call) -> Results:
    """Counted for a full past: how much of it is in use is an input."""
    emit, counts = op.emit, [op.need("num_heads"), *[op.need("kv_num_heads")] * 2]
    if op.optional(1) is None:
        parts = emit.split(op[0], 2, [op[0].dims[2] // sum(counts) * count for count in counts])
    else:
        parts = [op[0], op[1], op[2]]
    q, k, v = (_heads(emit, *pair) for pair in zip(parts, counts, strict=True))
    k, v = _after(emit, op.optional(3), k), _after(emit, op.optional(4), v)
    op.approximate("a length per sequence")
    return _merged(emit, _attend(op, q, k, v, op.optional(10), True, 0)), k, v


def _rotated(op: Call, cos: Value, sin: Value, count: Dim) -> Value:
    """The angles are [batch, length, half of what is rotated]."""
    emit = op.emit
    x = _heads(emit, op[0], count) if op[0].rank == 3 else op[0]
    half = op.get("rotary_embedding_dim", 0) // 2 or number(cos.dims[-1])
    cos, sin = (emit.unsqueeze(emit.slice(angles, -1, 0, half), [1]) for angles in (cos, sin))
    is_interleaved = op.get("interleaved")
    bounds = ((0, 2 * half, 2), (1, 2 * half, 2)) if is_interleaved else ((0, half, 1), (half, 2 * half, 1))
    a, b = (emit.slice(x, -1, *each) for each in bounds)
    parts = [
        emit("sub", emit("mul", a, cos), emit("mul", b, sin)),
        emit("add", emit("mul", a, sin), emit("mul", b, cos)),
    ]
    if is_interleaved:
        parts = [emit.flatten(emit.stack(parts, -1), -2)]
    if x.dims[-1] != 2 * half:
        parts.append(emit.slice(x, -1, 2 * half, None))
    result = emit("concat", *parts, axis=-1)
    return _merged(emit, result) if op[0].rank == 3 else result


@rule("RotaryEmbedding")
def _rotary(op: Call) -> Value:
    places = op.optional(3)
    cos, sin = (table if places is None else op.emit("gather", table, places) for table in (op[1], op[2]))
    return _rotated(op, cos, sin, op.get("num_heads", 0))


@rule(f"{CONTRIB}RotaryEmbedding")
def _contrib_rotary(op: Call) -> Value:
    emit, x, places = op.emit, op[0], op[1]
    op.allow(scale=1.0, is_packed_batching=0)
    if places.rank < 2:  # only the first position
        steps = emit("range", start=0, stop=x.dims[-2], step=1, dtype=places.dtype)
        places = emit.unsqueeze(emit("add", steps, places), [0])
    count = op.get("num_heads") or x.dims[-1] // (2 * op[2].dims[-1])
    return _rotated(op, emit("gather", op[2], places), emit("gather", op[3], places), count)
