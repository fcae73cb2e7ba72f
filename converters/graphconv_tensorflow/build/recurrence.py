"""Adds a recurrent layer: as one `recurrent` step where that kind has its cell, and else as a loop over the cell."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from graphconv.convert import (
    Emitter,
    GraphBuilder,
    Results,
    Scope,
    ShapeError,
    TensorType,
    UnknownError,
    Value,
    literal,
)
from graphconv_tensorflow.ops.common.recurrence import Recurrence

LOOP_COUNTERS = (TensorType((), "int64"), TensorType((), "bool"))
"""The first two inputs of a loop's body."""


def add_recurrence(
    builder: GraphBuilder,
    op: str,
    inputs: Sequence[Value | None],
    describe: Callable[[], Recurrence],
    *,
    scope: Scope | None,
    **node: Any,
) -> tuple[Value, ...]:
    """`inputs` are all that the layer reads, and `node` holds further keywords for `builder.op`."""
    try:
        layer = describe()
        x = layer.prepare(Emitter(), layer.x)
        state = _first_state(Emitter(), layer, x)
    except (UnknownError, ShapeError) as error:
        return builder.op(op, inputs, partial(_fail, error), scope=scope, **node)
    if layer.cell.fused:
        return builder.op(op, inputs, partial(_fused, layer), scope=scope, **node)
    (steps,) = builder.op("TimeMajor", [layer.x], lambda emit: layer.prepare(emit, layer.x), scope=scope, label="steps")
    weights = [value for value in inputs if value and value.is_weight]
    types = [each.type for each in state]
    if layer.mask is not None and not layer.zero_where_masked:
        types.append(types[0])  # a masked step repeats the output before it, which starts as zero
    with builder.region([*LOOP_COUNTERS, *types], repeats=x.dims[0]) as body:
        iteration, going, *before = body.inputs
        step = partial(_step, layer, steps, iteration, before)
        declared = [*types, types[0]]
        reads = [steps, layer.mask, *weights]
        after = builder.op(layer.cell.name, reads, step, outputs=declared, scope=scope, label="cell")

    def loop(emit: Emitter) -> Results:
        first = _first_state(emit, layer, steps)
        first += [emit("fill", shape=shape, value=0, dtype=dtype) for shape, dtype in types[len(first) :]]
        trips = steps.dims[0]
        region = body.program([going, *after])
        *last, outputs = emit.several("loop", literal(trips, "int64"), None, *first, regions=[region], trips=trips)
        return layer.finish(emit, emit.flip(outputs, [0]) if layer.reverse else outputs, last[: len(state)])

    if after[0].producer and not after[0].producer.runs:
        return builder.op(op, inputs, partial(_fail, UnknownError("its cell has no rule")), scope=scope, **node)
    return builder.op(op, [after[-1], *layer.initial], loop, scope=scope, **node)


def _fail(error: Exception, _emit: Emitter) -> Results:
    raise error


def _first_state(emit: Emitter, layer: Recurrence, x: Value) -> list[Value]:
    if not layer.initial:
        return [emit("fill", shape=(x.dims[1], *shape), value=0, dtype=x.dtype) for shape in layer.cell.state_shapes]
    if len(layer.initial) != len(layer.cell.state_shapes):
        raise UnknownError(f"it gets {len(layer.initial)} states, but its cell has {len(layer.cell.state_shapes)}")
    return [emit.cast(each, x.dtype) for each in layer.initial]


def _fused(layer: Recurrence, emit: Emitter) -> Results:
    fused, count = layer.cell.fused, len(layer.cell.state_shapes)
    if fused is None:
        raise UnknownError("the kind `recurrent` lacks its cell")
    x = layer.prepare(emit, layer.x)
    weights = [*fused.weights(emit), None][:4]
    h, c = [*(_first_state(emit, layer, x) if layer.initial else []), None, None][:2]
    mask = layer.mask and emit.transpose(emit.cast(emit.reshape(layer.mask, x.dims[1::-1]), "bool"), (1, 0))
    repeats = bool(mask) and not layer.zero_where_masked
    inputs = (x, *weights, h, c, None, mask)
    outputs, *last = emit.several("recurrent", *inputs, cell=fused.cell, reverse=layer.reverse, repeats_output=repeats)
    return layer.finish(emit, outputs, last[:count])


def _step(layer: Recurrence, steps: Value, iteration: Value, before: Sequence[Value], emit: Emitter) -> list[Value]:
    """The next state, and then the output to collect."""
    count = len(layer.cell.state_shapes)
    time = emit("sub", steps.dims[0] - 1, iteration) if layer.reverse else iteration
    after = list(layer.cell.step(emit, emit("gather", steps, time), before[:count]))
    if layer.mask is None:
        return [*after, after[0]]
    is_present = emit.cast(emit("gather", layer.mask, time, axis=1), "bool")

    def unless_masked(new: Value, old: Value | float) -> Value:
        return emit("where", emit.unsqueeze(is_present, range(is_present.rank, new.rank)), new, old)

    state = list(map(unless_masked, after, before))
    if layer.zero_where_masked:
        return [*state, unless_masked(after[0], 0.0)]
    output = unless_masked(after[0], before[count])
    return [*state, output, output]
