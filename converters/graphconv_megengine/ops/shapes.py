"""Operators that rearrange tensors or make new ones."""

from collections.abc import Sequence

from graphconv.convert import UNKNOWN, Dim, Emitter, Rule, Value, axis_of, is_unknown, minimum, replaced
from graphconv_megengine.ops.layouts import from_plain, input_and_output_formats, to_plain
from graphconv_megengine.ops.support import choose, require, scalar, shape_from, unchanged

_NO_AXIS = 7
PAD_MODES = {"CONSTANT": "constant", "REFLECT": "reflect", "REPLICATE": "edge"}


def _shape_of(emit: Emitter, x: Value, *others: Value, axis: int) -> Value:
    """Of several inputs, it is the shape that they broadcast to."""
    for other in others:
        x = emit("expand", x, shape=other.dims)
    shape = emit("shape", x, dtype="int32")
    return shape if axis == _NO_AXIS else emit.slice(shape, 0, axis, axis + 1 or None)


def _reshape(emit: Emitter, x: Value, target: Value, *, axis: int) -> Value:
    shape = shape_from(target)
    shape = shape if axis == _NO_AXIS else replaced(shape, axis_of(axis, len(shape)), -1)
    if any(map(is_unknown, shape)):
        return emit("reshape_to", x, target, shape=[UNKNOWN if dim == -1 else dim for dim in shape])
    return emit("reshape", x, shape=shape)


def dimshuffle(emit: Emitter, x: Value, *, pattern: Sequence[int]) -> Value:
    """A -1 adds an axis, and an axis that goes unnamed is dropped."""
    kept = [axis for axis in pattern if axis >= 0]
    shape = [x.dims[axis_of(axis, x.rank)] if axis >= 0 else 1 for axis in pattern]
    return emit.reshape(emit.transpose(x, kept + [axis for axis in range(x.rank) if axis not in kept]), shape)


def _add_remove_axes(emit: Emitter, x: Value, *, desc: Sequence[tuple[bool, int]]) -> Value:
    shape = list(x.dims)
    for removes, axis in desc:
        if not removes:
            shape.insert(axis % (len(shape) + 1), 1)
        elif len(shape) > 1:
            del shape[axis_of(axis, len(shape))]
    return emit.reshape(x, shape)


def _broadcast(emit: Emitter, x: Value, target: Value) -> Value:
    shape = shape_from(target)
    x = emit.reshape(x, [1]) if x.size == 1 and x.rank > len(shape) else x
    if any(map(is_unknown, shape)):
        return emit("expand_to", x, target, shape=shape)
    return emit("expand", x, shape=shape)


def _padding(
    emit: Emitter,
    x: Value,
    *,
    padding_mode: str,
    padding_val: float,
    front_offset: Sequence[int],
    back_offset: Sequence[int],
) -> Value:
    pads = list(zip(front_offset, back_offset, strict=True))[: x.rank]
    return emit("pad", x, pads=pads, mode=choose(PAD_MODES, padding_mode), value=padding_val)


def _relayout(emit: Emitter, x: Value, *, mode: str, oc: int, group: int) -> Value:
    """Channels are padded with zeros to fill their last block, and `oc` says how many there were before."""
    source, target = input_and_output_formats(mode)
    require(group, 1)
    plain = to_plain(emit, x, source)
    block = {"NCHW4": 4, "NHWCD4": 4, "NHWCD4I": 4, "NCHW88": 8, "NCHW64": 64}.get(target, 1)
    if isinstance(channels := plain.dims[1], int) and channels % block:
        plain = emit("pad", plain, pads=[(0, 0), (0, -channels % block), (0, 0), (0, 0)])
    return from_plain(emit, emit.slice(plain, 1, 0, oc) if oc else plain, target)


def linspace(emit: Emitter, start: Value, stop: Value, count: Value, *, endpoint: bool = True) -> Value:
    (length,) = shape_from(count)
    if is_unknown(length):
        steps = emit("count_to", count, shape=[length], dtype="float32")
    else:
        steps = emit("range", start=0, stop=length, step=1, dtype="float32")
    intervals = emit("max", emit("sub", emit.cast(count, "float32"), int(endpoint)), 1)
    step = emit("div", emit.cast(emit("sub", stop, start), "float32"), intervals)
    return emit("add", emit("mul", steps, step), start)


def eye(emit: Emitter, shape: Sequence[Dim], k: int, dtype: str) -> Value:
    ones = emit("fill", shape=(shape[0], shape[-1]), value=1, dtype=dtype)
    return emit("trilu", emit("trilu", ones, upper=True, k=k), upper=False, k=k)


def diagonal(emit: Emitter, x: Value, *, k: int) -> Value:
    """A matrix gives its diagonal, and a vector the matrix with that diagonal."""
    if x.rank == 1:
        size = x.dims[0] + abs(k)
        row = emit("pad", x, pads=[(max(k, 0), max(-k, 0))])
        return emit("where", eye(emit, [size], k, "bool"), row, 0)
    corner = emit.slice(x, 1, k, None) if k >= 0 else emit.slice(x, 0, -k, None)
    rows, columns = corner.dims
    side = minimum(rows, columns)
    return emit("slice", emit.flatten(corner), axis=0, stop=side * (columns + 1), step=columns + 1)


def _random(emit: Emitter, shape: Value, dtype: str, distribution: str, *parameters: float) -> Value:
    return emit("random", shape=shape_from(shape), dtype=dtype, distribution=distribution, parameters=parameters)


RULES: dict[str, Rule] = {
    **dict.fromkeys(("Copy", "Identity", "MarkDynamicVar", "MarkNoBroadcastElemwise", "AssertEqual"), unchanged),
    **dict.fromkeys(("PersistentOutputStorage", "Sleep", "VirtualDep"), unchanged),
    "Alloc": lambda emit, shape: emit("fill", shape=shape_from(shape), value=0, dtype="float32"),
    "GetVarShape": _shape_of,
    "Reshape": _reshape,
    "Dimshuffle": dimshuffle,
    "AxisAddRemove": _add_remove_axes,
    "Broadcast": _broadcast,
    "Concat": lambda emit, *parts, axis: emit("concat", *parts, axis=axis),
    "Split": lambda emit, x, *sizes, axis: emit.split(x, axis, [scalar(size) for size in sizes]),
    "Padding": _padding,
    "RelayoutFormat": _relayout,
    "Linspace": linspace,
    "Eye": lambda emit, shape, *, k, dtype: eye(emit, shape_from(shape), k, dtype),
    "Diag": diagonal,
    "UniformRNG": lambda emit, shape, *, dtype: _random(emit, shape, dtype, "uniform", 0.0, 1.0),
    "GaussianRNG": lambda emit, shape, *, dtype, mean, std: _random(emit, shape, dtype, "normal", mean, std),
}
