"""Rearrangements and reductions."""

from collections.abc import Sequence
from typing import Any

from graphconv.export.decompositions.table import DECOMPOSITIONS
from graphconv.export.table import require
from graphconv.ir import Dim, Value, at_least, maximum
from graphconv.ops import Emitter, replaced


def padded_along(emit: Emitter, x: Value, axis: int, widths: tuple[Dim, Dim], value: float = 0) -> Value:
    return emit("pad", x, pads=[widths if each == axis else (0, 0) for each in range(x.rank)], value=value)


def counting(emit: Emitter, stop: Dim, start: Dim = 0) -> Value:
    return emit("range", start=start, stop=stop, step=1, dtype="int64")


@DECOMPOSITIONS.rule("pad")
def _pad(emit: Emitter, x: Value, pads: Sequence[tuple[Dim, Dim]], mode: str, value: Any) -> Value:
    """What crops becomes a slice. Any other padding becomes a lookup, or a concatenation with a constant."""
    if any(at_least(-1, pad) for pair in pads for pad in pair):
        for axis, (low, high) in enumerate(pads):
            if not (at_least(low, 0) and at_least(high, 0)):
                x = emit.slice(x, axis, maximum(-low, 0), x.dims[axis] - maximum(-high, 0))
        pads = [(maximum(low, 0), maximum(high, 0)) for low, high in pads]
        return emit("pad", x, pads=pads, mode=mode, value=value) if any(pair != (0, 0) for pair in pads) else x
    for axis, (low, high) in enumerate(pads):
        if (low, high) == (0, 0):
            continue
        if mode == "constant":
            before, after = (
                [emit("fill", shape=replaced(x.dims, axis, size), value=value, dtype=x.dtype)] if size != 0 else []
                for size in (low, high)
            )
            x = emit("concat", *before, x, *after, axis=axis)
        else:
            length = x.dims[axis]
            x = emit("gather", x, _within(emit, counting(emit, length + high, -low), length, mode), axis=axis)
    return x


def _within(emit: Emitter, places: Value, length: Dim, mode: str) -> Value:
    """For places before and after an axis, the places on it that a padding mode copies."""
    if mode == "edge" or length == 1:
        return emit("min", emit("max", places, 0), length - 1)
    if mode == "wrap":
        return emit("mod", places, length)
    period, mirror = (2 * length - 2, 2 * length - 2) if mode == "reflect" else (2 * length, 2 * length - 1)
    places = emit("mod", places, period)
    return emit("min", places, emit("sub", mirror, places))


@DECOMPOSITIONS.rule("slice")
def _slice(emit: Emitter, x: Value, axis: int, start: Dim | None, stop: Dim | None, step: int) -> Value:
    """A slice that runs backwards is one that runs forwards over the flipped axis."""
    require(step < 0 and (start is not None or stop is not None or step != -1), "only a backward slice has parts")
    first, last = (None if bound is None else -1 - bound for bound in (start, stop))
    return emit.slice(emit.flip(x, [axis]), axis, first, last, -step)


@DECOMPOSITIONS.rule("set_slice")
def _set_slice(emit: Emitter, x: Value, update: Value, axis: int, start: Any, stop: Any, step: int) -> Value:
    if step == 1 and at_least(start, 0) and at_least(stop, start):
        shape = replaced(x.dims, axis, stop - start)
        update = emit.reshape(update, update.dims[max(update.rank - x.rank, 0) :])
        update = update if update.shape == shape else emit("expand", update, shape=shape)
        parts = (emit.slice(x, axis, 0, start), update, emit.slice(x, axis, stop, None))
        return emit("concat", *(part for part in parts if part is update or part.dims[axis] != 0), axis=axis)
    places = emit.slice(counting(emit, x.dims[axis]), 0, start, stop, step)
    return emit("index_put", x, update, *[None] * axis, places)


@DECOMPOSITIONS.rule("trilu")
def _trilu(emit: Emitter, x: Value, upper: bool, k: Dim) -> Value:
    diagonals = emit("sub", counting(emit, x.dims[-1]), emit.unsqueeze(counting(emit, x.dims[-2]), [1]))
    return emit("where", emit("greater_equal" if upper else "less_equal", diagonals, k), x, 0)


@DECOMPOSITIONS.rule("reduce")
def _reduce(emit: Emitter, x: Value, mode: str, axes: Sequence[int], keepdims: bool) -> Value:
    if not axes:
        return emit("reduce", emit.unsqueeze(x, [0]), mode=mode, axes=(0,))

    def over_axes(y: Value, plain_mode: str) -> Value:
        return emit("reduce", y, mode=plain_mode, axes=axes, keepdims=keepdims)

    def variance() -> Value:
        centred = emit("sub", x, emit("reduce", x, mode="mean", axes=axes, keepdims=True))
        return over_axes(emit("mul", centred, centred), "mean")

    ways = {
        "any": lambda: emit("greater", over_axes(emit.cast(x, "int32"), "sum"), 0),
        "all": lambda: emit("not", over_axes(emit("not", x), "any")),
        "sum_square": lambda: over_axes(emit("mul", x, x), "sum"),
        "l1": lambda: over_axes(emit("abs", x), "sum"),
        "l2": lambda: emit("sqrt", over_axes(emit("mul", x, x), "sum")),
        "var": variance,
    }
    if mode in ways:
        return ways[mode]()
    if mode == "mean":
        require(x.dtype != "float64", "a mean has no parts")
        return over_axes(emit.cast(x, "float64"), mode)
    require(len(axes) > 1, "a reduction over one axis has no parts")
    for axis in reversed(axes):
        x = emit("reduce", x, mode=mode, axes=(axis,), keepdims=keepdims)
    return x


@DECOMPOSITIONS.rule("arg_reduce")
def _arg_reduce(emit: Emitter, x: Value, axis: int, last: bool, **how: Any) -> Value:
    require(last, "only the last of several indices can be found another way")
    return emit("sub", x.dims[axis] - 1, emit("arg_reduce", emit.flip(x, [axis]), axis=axis, **how))


@DECOMPOSITIONS.rule("scan")
def _scan(emit: Emitter, x: Value, mode: str, axis: int, exclusive: bool, reverse: bool) -> Value:
    length = x.dims[axis]
    if reverse:
        return emit.flip(emit("scan", emit.flip(x, [axis]), mode=mode, axis=axis, exclusive=exclusive), [axis])
    neutral = 0 if mode == "sum" else 1
    if exclusive:
        shifted = padded_along(emit, x, axis, (1, 0), neutral)
        return emit("scan", emit.slice(shifted, axis, 0, length), mode=mode, axis=axis)
    # Each result reduces its own copy of the axis, in which the later elements are neutral.
    places = counting(emit, length)
    is_earlier = emit("greater_equal", emit.unsqueeze(places, [1]), places)
    copies = emit("where", is_earlier, emit.unsqueeze(emit.move_axis(x, axis, -1), [-2]), neutral)
    return emit.move_axis(emit("reduce", copies, mode=mode, axes=(-1,)), -1, axis)
