"""Ops that look elements up or put them in place."""

from graphconv.convert import UNKNOWN, Dim, Emitter, TensorType, Value, axis_of, literal, replaced
from graphconv_onnx.ops.call import CONTRIB, Call, Results, rule

_OVERLAP_FLOPS = 12
"""For the intersection over union of two boxes."""


def positions(emit: Emitter, count: Dim, dtype: str | None = "int64") -> Value:
    return emit("range", start=0, stop=count, step=1, dtype=dtype)


@rule("Gather")
def _gather(op: Call) -> Value:
    op.require(op[0].rank > 0, "its input is a scalar")
    return op.emit("gather", op[0], op[1], axis=op.get("axis", 0))


@rule("GatherElements")
def _gather_elements(op: Call) -> Value:
    return op.emit("gather_elements", op[0], op[1], axis=op.get("axis", 0))


@rule("GatherND", f"{CONTRIB}GatherND")
def _gather_nd(op: Call) -> Value:
    op.require(op[1].rank > 0, "its indices are a scalar")
    return op.emit("gather_nd", op[0], op[1], batch_dims=op.get("batch_dims", 0))


def _reduction(op: Call) -> str:
    reduction: str = op.get("reduction", "none")
    if reduction in ("none", "add", "mul", "max", "min"):
        return reduction
    op.cost_only(f"the reduction {reduction}")
    return "add"


@rule("Scatter", "ScatterElements")
def _scatter_elements(op: Call) -> Value:
    return op.emit("scatter_elements", op[0], op[1], op[2], axis=op.get("axis", 0), reduction=_reduction(op))


@rule("ScatterND")
def _scatter_nd(op: Call) -> Value:
    return op.emit("scatter_nd", op[0], op[1], op[2], reduction=_reduction(op))


@rule("TensorScatter")
def _tensor_scatter(op: Call) -> Value:
    """Writes each sample's update into its cache, from that sample's own position on."""
    emit, cache, update = op.emit, op[0], op[1]
    axis = axis_of(op.get("axis", -2), cache.rank)
    op.require(axis > 0 and update.rank == cache.rank, "its update does not fit its cache")
    places = emit.unsqueeze(positions(emit, update.dims[axis]), [0])
    if (starts := op.optional(2)) is not None:
        places = emit("add", places, emit.reshape(starts, (-1, 1)))
    if op.choice("mode", "linear", "circular") == "circular":
        places = emit("mod", places, emit.select(emit("shape", cache), 0, axis))
    places = emit.unsqueeze(places, [other for other in range(1, cache.rank) if other != axis])
    return emit("scatter_elements", cache, emit("expand", places, shape=update.dims), update, axis=axis)


@rule("ReverseSequence")
def _reverse_sequence(op: Call) -> Value:
    emit, x = op.emit, op[0]
    time_axis, batch_axis = op.get("time_axis", 0), op.get("batch_axis", 1)
    op.require(x.rank >= 2 and {time_axis, batch_axis} == {0, 1}, "time and batch must be its first two axes")
    times = emit.unsqueeze(positions(emit, x.dims[time_axis]), [batch_axis])
    lengths = emit.unsqueeze(op.ranked(1, 1), [time_axis])
    sources = emit("where", emit("less", times, lengths), emit("sub", emit("sub", lengths, 1), times), times)
    sources = emit("expand", emit.unsqueeze(sources, range(2, x.rank)), shape=x.dims)
    return emit("gather_elements", x, sources, axis=time_axis)


@rule("OneHot")
def _one_hot(op: Call) -> Value:
    """The third input holds the values for off and for on."""
    emit, indices, values = op.emit, op.emit.cast(op[0], "int64"), op.ranked(2, 1)
    count = emit.reshape(emit.cast(op[1], "int64"), ())
    (depth,) = op.sizes_in(count)
    indices = emit("where", emit("less", indices, 0), emit("add", indices, count), indices)
    if depth is UNKNOWN:
        hot = emit("equal", emit.unsqueeze(indices, [-1]), emit("range_by", literal(0), count, literal(1)))
    else:
        hot = emit("one_hot", indices, depth=depth, dtype="bool")
    hot = emit.move_axis(hot, -1, op.get("axis", -1))
    return emit("where", hot, emit.select(values, 0, 1), emit.select(values, 0, 0))


@rule("NonZero")
def _non_zero(op: Call) -> Value:
    return op.emit("nonzero", op[0])


@rule("Compress")
def _compress(op: Call) -> Value:
    emit, x, axis = op.emit, op[0], op.get("axis")
    kept = emit.select(emit("nonzero", op.ranked(1, 1)), 0, 0)
    if axis is None or not x.rank:
        return emit("gather", emit.reshape(x, (x.size,)), kept)
    return emit("gather", x, kept, axis=axis)


@rule("Unique", runs=False)
def _unique(op: Call) -> Results:
    """Gives the values, where each first occurs, which of them each element is, and how often each occurs."""
    x, axis = op[0], op.get("axis")
    shape = (UNKNOWN,) if axis is None else replaced(x.dims, axis_of(axis, x.rank), UNKNOWN)
    per_value = TensorType((UNKNOWN,), "int64")
    per_element = TensorType((x.size if axis is None or not x.rank else x.dims[axis],), "int64")
    return op.opaque(TensorType(shape, x.dtype), per_value, per_element, per_value, flops=x.size)


@rule("NonMaxSuppression", runs=False)
def _non_max_suppression(op: Call) -> Results:
    """Each box that it keeps is compared with the others at most once. The scores decide how many it keeps."""
    boxes, kept = op[0], op.expected_size(axis=0)
    count = boxes.shape[1] if boxes.shape and len(boxes.shape) == 3 else UNKNOWN
    return op.opaque(TensorType((kept, 3), "int64"), flops=kept * count * _OVERLAP_FLOPS)
