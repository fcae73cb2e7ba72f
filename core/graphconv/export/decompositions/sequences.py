"""Kinds that become a loop: recurrent layers that a target lacks, and the suppression of overlapping boxes."""

from graphconv.export.decompositions.table import DECOMPOSITIONS
from graphconv.export.decompositions.tensors import counting
from graphconv.ir import Program, Value
from graphconv.ops import Emitter, literal
from graphconv.ops.kinds.layers.recurrent import all_optional

_GATES = {"lstm": 4, "gru": 3, "gru_reset_first": 3, "tanh": 1, "relu": 1}


@DECOMPOSITIONS.rule("recurrent")
def _recurrent(
    emit: Emitter, x: Value, w: Value, r: Value, *optional: Value | None, cell: str, reverse: bool, repeats_output: bool
) -> list[Value]:
    """A loop over the steps. Where only the mask was in the way, its body is the target's own cell."""
    w_bias, r_bias, first_h, first_c, projection, mask = all_optional(optional)
    length, batch, _ = x.dims
    first_h = first_h or emit("fill", shape=(batch, r.dims[1]), value=0, dtype=x.dtype)
    first_c = first_c or emit("fill", shape=(batch, r.dims[0] // _GATES[cell]), value=0, dtype=x.dtype)
    firsts = [first_h, first_c] if cell == "lstm" else [first_h]
    x = emit.flip(x, [0]) if reverse else x

    body = Emitter()
    time, going = Value((), "int64"), Value((), "bool")
    state = [Value(first.shape, x.dtype) for first in firsts]
    if mask and cell != "gru_reset_first" and not projection:
        one_step = body.unsqueeze(body("gather", x, time), [0])
        after = list(body.several("recurrent", one_step, w, r, w_bias, r_bias, *state, cell=cell)[1 : 1 + len(state)])
    else:
        after = _cell(body, body("gather", emit("linear", x, w, w_bias), time), state, r, r_bias, cell)
        after[0] = body("linear", after[0], projection) if projection else after[0]
    if mask:
        if mask.rank == 1:  # it holds lengths
            mask = emit("less", emit.unsqueeze(counting(emit, length), [1]), mask)
        mask = emit.unsqueeze(emit.flip(mask, [0]) if reverse else mask, [2])
        is_read = body("gather", mask, time)
        after = [body("where", is_read, new, old) for new, old in zip(after, state, strict=True)]
    region = Program((time, going, *state), body.steps, (going, *after, after[0]))

    *last, every_h = emit.several("loop", literal(length, "int64"), None, *firsts, trips=length, regions=[region])
    if mask and not repeats_output:
        every_h = emit("where", mask, every_h, 0.0)
    elif mask and optional[2]:  # before the first step that is read, the output is zero and not the first state
        has_begun = emit("not_equal", emit("scan", emit.cast(mask, "int64"), axis=0), 0)
        every_h = emit("where", has_begun, every_h, 0.0)
    return [emit.flip(every_h, [0]) if reverse else every_h, last[0], last[1] if cell == "lstm" else first_c]


def _cell(emit: Emitter, from_x: Value, state: list[Value], r: Value, r_bias: Value | None, cell: str) -> list[Value]:
    def gates(y: Value) -> list[Value]:
        return emit.split(y, 1, [y.dims[1] // _GATES[cell]] * _GATES[cell])

    h = state[0]
    from_h = emit("linear", h, r, r_bias)
    if cell in ("tanh", "relu"):
        return [emit(cell, emit("add", from_x, from_h))]
    if cell == "lstm":
        i, f, g, o = gates(emit("add", from_x, from_h))
        c = emit("add", emit("mul", emit("sigmoid", f), state[1]), emit("mul", emit("sigmoid", i), emit("tanh", g)))
        return [emit("mul", emit("sigmoid", o), emit("tanh", c)), c]
    (xr, xz, xn), (hr, hz, hn) = gates(from_x), gates(from_h)
    reset, keep = emit("sigmoid", emit("add", xr, hr)), emit("sigmoid", emit("add", xz, hz))
    hn = emit("mul", reset, hn) if cell == "gru" else gates(emit("linear", emit("mul", reset, h), r, r_bias))[2]
    new = emit("tanh", emit("add", xn, hn))
    return [emit("add", emit("mul", emit("sub", 1, keep), new), emit("mul", keep, h))]


@DECOMPOSITIONS.rule("nms")
def _nms(emit: Emitter, boxes: Value, threshold: float) -> Value:
    count = boxes.dims[-2]
    places = counting(emit, count)
    is_later = emit("less", emit.unsqueeze(places, [1]), places)
    suppresses = emit("and", _overlap_too_much(emit, boxes, threshold), is_later)

    body = Emitter()
    index, going, kept = Value((), "int64"), Value((), "bool"), Value(boxes.dims[:-1], "bool")
    is_kept = body.unsqueeze(body("gather", kept, index, axis=-1), [-1])
    dropped = body("and", is_kept, body("gather", suppresses, index, axis=-2))
    still_kept = body("and", kept, body("not", dropped))
    region = Program((index, going, kept), body.steps, (going, still_kept))

    everything = emit("fill", shape=kept.shape, value=True, dtype="bool")
    return emit("loop", literal(count, "int64"), None, everything, trips=count, regions=[region])


def _overlap_too_much(emit: Emitter, boxes: Value, threshold: float) -> Value:
    """For each pair of boxes, whether their intersection over union passes the threshold."""

    def of_pairs(kind: str, x: Value, axis: int) -> Value:
        return emit(kind, emit.unsqueeze(x, [axis]), emit.unsqueeze(x, [axis - 1]))

    low, high = emit.split(boxes, -1, [2, 2])
    areas = emit("reduce", emit("sub", high, low), mode="prod", axes=(-1,))
    sides = emit("relu", emit("sub", of_pairs("min", high, -2), of_pairs("max", low, -2)))
    shared = emit("reduce", sides, mode="prod", axes=(-1,))
    return emit("greater", shared, emit("mul", emit("sub", of_pairs("add", areas, -1), shared), threshold))
