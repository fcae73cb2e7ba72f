"""Slices, lookups, scatters and box suppression."""

from functools import partial
from typing import Any

import numpy as np

from graphconv.convert import Emitter, UnknownError, Value, is_float, number, numpy_dtype
from graphconv_tensorflow.ops.common import slicing
from graphconv_tensorflow.ops.common.arguments import dims, integer, integers, scalar, sized, with_rank
from graphconv_tensorflow.ops.graph.table import OPS

OPS.add(
    {
        "Gather": lambda emit, x, indices: slicing.gather(emit, x, indices),
        "GatherNd": lambda emit, x, indices: emit("gather_nd", x, indices),
        "Where": lambda emit, x: emit.transpose(emit("nonzero", x), (1, 0)),
    }
)


@OPS.rule("StridedSlice")
def _strided_slice(
    emit: Emitter,
    x: Value,
    begin: Value,
    end: Value,
    strides: Value,
    *,
    begin_mask: int = 0,
    end_mask: int = 0,
    ellipsis_mask: int = 0,
    new_axis_mask: int = 0,
    shrink_axis_mask: int = 0,
) -> Value:
    """Each mask has one bit for each entry of the subscript that the author wrote."""
    steps = integers(strides)
    starts, stops = slicing.entries(emit, begin, len(steps)), slicing.entries(emit, end, len(steps))
    key: list[Any] = []
    for place, (start, stop, step) in enumerate(zip(starts, stops, steps, strict=True)):
        bit = 1 << place
        if ellipsis_mask & bit:
            key.append(Ellipsis)
        elif new_axis_mask & bit:
            key.append(None)
        elif shrink_axis_mask & bit:
            key.append(start)
        else:
            key.append(slice(None if begin_mask & bit else start, None if end_mask & bit else stop, step))
    return slicing.subscript(emit, x, key)


@OPS.rule("Slice")
def _slice(emit: Emitter, x: Value, begin: Value, size: Value) -> Value:
    """A size of -1 reaches the end of the axis."""
    starts, counts = slicing.entries(emit, begin, x.rank), slicing.entries(emit, size, x.rank)
    for axis, (start, count) in enumerate(zip(starts, counts, strict=True)):
        length = x.dims[axis]
        if isinstance(count, Value):
            count = emit("where", emit("less", count, 0), emit("sub", length, start), count)
        elif count == -1:
            count = emit("sub", length, start) if isinstance(start, Value) else length - start
        if count != length:
            x = slicing.take_run(emit, x, axis, start, count)
    return x


@OPS.rule("GatherV2")
def _gather(emit: Emitter, x: Value, indices: Value, axis: Value, *, batch_dims: int = 0) -> Value:
    return slicing.gather(emit, x, indices, integer(axis), batch_dims)


@OPS.rule("ResourceGather")
def _gather_rows(emit: Emitter, x: Value, indices: Value, *, batch_dims: int = 0, dtype: str | None = None) -> Value:
    return slicing.gather(emit, x, indices, batch_dims, batch_dims)


@OPS.rule("OneHot")
def _one_hot(emit: Emitter, indices: Value, depth: Value, on: Value, off: Value, *, axis: int = -1) -> Value:
    return slicing.one_hot(emit, indices, scalar(depth), on, off, axis)


@OPS.rule("ScatterNd")
def _scatter_into_zeros(emit: Emitter, indices: Value, updates: Value, shape: Value) -> Value:
    zeros = emit("fill", shape=dims(shape), value=0, dtype=updates.dtype)
    return emit("scatter_nd", zeros, indices, updates, reduction="add")


def _scatter(reduction: str, emit: Emitter, x: Value, indices: Value, updates: Value) -> Value:
    return emit("scatter_nd", x, indices, updates, reduction=reduction)


@OPS.rule("SparseToDense")
def _sparse_to_dense(emit: Emitter, indices: Value, shape: Value, values: Value, default: Value) -> Value:
    indices = indices if indices.rank == 2 else emit.reshape(indices, (indices.size, 1))
    dense = emit("expand", default, shape=dims(shape))
    return emit("scatter_nd", dense, indices, emit("expand", values, shape=indices.dims[:1]))


def _segments(reduction: str, emit: Emitter, x: Value, ids: Value, count: Value) -> Value:
    """A negative id drops its row, which is so collected in a spare segment at the end."""
    dtype = numpy_dtype(x.dtype) or "float32"
    limits: Any = np.finfo(dtype) if is_float(dtype) else np.iinfo(dtype)
    start = np.array({"add": 0, "mul": 1, "max": limits.min, "min": limits.max}[reduction]).item()
    segments = emit("fill", shape=(scalar(count) + 1, *x.dims[ids.rank :]), value=start, dtype=x.dtype)
    places = emit.unsqueeze(emit("where", emit("less", ids, 0), scalar(count), ids), [-1])
    return emit.slice(emit("scatter_nd", segments, places, x, reduction=reduction), 0, 0, -1)


for _name, _reduction in {"Update": "none", "Add": "add", "Max": "max", "Min": "min"}.items():
    OPS.add({f"TensorScatter{_name}": partial(_scatter, _reduction)})
for _name, _reduction in {"Sum": "add", "Prod": "mul", "Max": "max", "Min": "min"}.items():
    OPS.add({f"UnsortedSegment{_name}": partial(_segments, _reduction)})


@OPS.rule("NonMaxSuppressionV2", "NonMaxSuppressionV3")
def _suppress(
    emit: Emitter, boxes: Value, scores: Value, limit: Value, overlap: Value, lowest_score: Value | None = None
) -> Value:
    """The indices of the boxes that are kept, best first. A box is given by any two opposite corners."""
    ranked, order = emit.several("top_k", with_rank(scores, 1), k=scores.dims[0])
    first, second = emit.split(emit("gather", boxes, order), 1, (2, 2))
    corners = emit("concat", emit("min", first, second), emit("max", first, second), axis=1)
    kept = emit("nms", corners, threshold=scalar(overlap))
    if lowest_score is not None:
        kept = emit("and", kept, emit("greater", ranked, lowest_score))
    kept = emit("and", kept, emit("less_equal", emit("scan", emit.cast(kept, "int32"), axis=0), limit))
    return emit.cast(emit("compress", order, kept), "int32")


@OPS.rule("NonMaxSuppressionV4")
def _suppress_and_count(
    emit: Emitter, boxes: Value, scores: Value, limit: Value, *thresholds: Value, pad_to_max_output_size: bool = False
) -> list[Value]:
    if len(thresholds) != 2:
        raise UnknownError("it lacks a threshold")
    indices = _suppress(emit, boxes, scores, limit, *thresholds)
    count = emit.reshape(emit("shape", indices, dtype="int32"), ())
    if pad_to_max_output_size:
        length = number(scalar(limit))
        padded = emit("pad", indices, pads=[(0, length)])
        indices = emit("gather", padded, emit("range", start=0, stop=length, step=1, dtype="int64"))
    return [indices, count]


@OPS.rule("NonMaxSuppressionV5")
def _suppress_with_scores(
    emit: Emitter, boxes: Value, scores: Value, *settings: Value, pad_to_max_output_size: bool = False
) -> list[Value]:
    *limits, sigma = sized(settings, 4, "list of limits")
    if scalar(sigma):
        emit.cost_only("there is no NumPy rule for soft suppression")
    indices, count = _suppress_and_count(emit, boxes, scores, *limits, pad_to_max_output_size=pad_to_max_output_size)
    kept = emit("gather", scores, indices)
    if pad_to_max_output_size:
        is_valid = emit("less", emit("range", start=0, stop=indices.size, step=1, dtype="int32"), count)
        kept = emit("where", is_valid, kept, 0.0)
    return [indices, kept, count]
