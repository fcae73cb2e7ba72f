"""`megengine.functional.tensor` and the tensor methods that rearrange, under MegEngine's signatures."""

from collections.abc import Sequence
from itertools import pairwise
from typing import Any

from graphconv.convert import (
    UNKNOWN,
    Emitter,
    Rule,
    UnknownError,
    Value,
    axis_of,
    broadcast,
    is_unknown,
    known,
    literal,
    number,
    product,
    replaced,
)
from graphconv_megengine.ops import indexing, shapes
from graphconv_megengine.ops.support import unchanged
from graphconv_megengine.ops.traced.arguments import axes, plain, sizes, tensors

_MOST_PARTS = 2**16


def _axes_taken(part: Any) -> int:
    if isinstance(part, Value) and part.dtype == "bool":
        return part.rank
    return 0 if part is None or part is ... else 1


def _subscript(emit: Emitter, x: Value, index: Any) -> tuple[Value, indexing.Subscript]:
    """`x` with the axes that None adds and with those under a mask merged, and what is asked of each axis."""
    parts = [literal(part) if isinstance(part, list) else part for part in (index if type(index) is tuple else [index])]
    skipped, axis = x.rank - sum(map(_axes_taken, parts)), 0
    subscript = indexing.Subscript({}, {}, {})
    for part in parts:
        if part is None:
            x = emit.unsqueeze(x, [axis])
        elif isinstance(part, slice):
            if part != slice(None):
                subscript.add(axis, slice(*map(indexing.bound, (part.start, part.stop, part.step))))
        elif isinstance(part, Value) and part.dtype == "bool":
            x = emit.flatten(x, axis, axis + part.rank - 1)
            subscript.add(axis, emit.squeeze(emit("nonzero", emit.reshape(part, [-1])), [0]))
        elif part is not ...:
            subscript.add(axis, part if isinstance(part, Value) and part.rank else indexing.bound(part))
        axis += skipped if part is ... else 1
    if subscript.tensors:  # as in NumPy, plain positions then count as tensors, which decides the order of the axes
        subscript.tensors.update((axis, literal(position)) for axis, position in subscript.positions.items())
        subscript.positions.clear()
    return x, subscript


def get_item(emit: Emitter, x: Value, index: Any) -> Value:
    return indexing.read(emit, *_subscript(emit, x, index))


def _set_item(emit: Emitter, x: Value, index: Any, update: Any) -> Value:
    update = update if isinstance(update, Value) else literal(update, x.dtype)
    return emit.reshape(indexing.write(emit, *_subscript(emit, x, index), update), x.dims)


def _transpose(emit: Emitter, x: Value, *pattern: Any) -> Value:
    order = [-1 if axis == "x" else axis for axis in sizes(pattern) if axis is not None]
    return shapes.dimshuffle(emit, x, pattern=order or range(x.rank)[::-1])


def _swap_axes(emit: Emitter, x: Value, axis1: int, axis2: int) -> Value:
    order = list(range(x.rank))
    order[axis1], order[axis2] = order[axis2], order[axis1]
    return emit.transpose(x, order)


def _to_shape(kind: str, emit: Emitter, x: Value, shape: Sequence[Any]) -> Value:
    """Sizes that depend on the data are joined into a tensor, to be read while the net runs."""
    dims = sizes(shape)
    if not any(map(is_unknown, dims)):
        return emit(kind, x, shape=[1 if kind == "expand" and dim in (None, -1) else dim for dim in dims])
    parts = shape[0] if isinstance(shape[0], list | tuple) else shape
    return emit(f"{kind}_to", x, concat(emit, parts), shape=[UNKNOWN if dim == -1 else dim for dim in dims])


def _squeeze(emit: Emitter, x: Value, axis: Any = None) -> Value:
    return emit.squeeze(x, [at for at, dim in enumerate(x.dims) if dim == 1] if axis is None else sizes(axis))


def _split(emit: Emitter, x: Value, nsplits_or_sections: Any, axis: int = 0) -> Sequence[Value]:
    length = x.dims[axis_of(axis, x.rank)]
    if isinstance(nsplits_or_sections, list | tuple):
        return [emit.slice(x, axis, start, stop) for start, stop in pairwise([0, *sizes(nsplits_or_sections), length])]
    count = plain(nsplits_or_sections)
    if number(count) > min(known(length) or _MOST_PARTS, _MOST_PARTS):
        raise UnknownError("it makes more parts than there are elements")
    return emit.split(x, axis, [(length + count - 1 - part) // count for part in range(count)])


def _repeat(emit: Emitter, x: Value, repeats: Any, axis: int | None = None) -> Value:
    x, axis = (emit.reshape(x, [-1]), 0) if axis is None else (x, axis % x.rank)
    spread = emit("expand", emit.unsqueeze(x, [axis + 1]), shape=replaced(x.dims, axis, x.dims[axis], plain(repeats)))
    return emit.flatten(spread, axis, axis + 1)


def _tile(emit: Emitter, x: Value, reps: Any) -> Value:
    return emit("tile", emit.unsqueeze(x, range(len(sizes(reps)) - x.rank)), repeats=sizes(reps))


def _roll(emit: Emitter, x: Value, shift: Any, axis: Any = None) -> Value:
    y = emit.reshape(x, [-1]) if axis is None else x
    for amount, at in zip(sizes(shift), axes(axis) or (0,), strict=True):
        cut = -amount % y.dims[at]
        y = emit("concat", emit.slice(y, at, cut, None), emit.slice(y, at, 0, cut), axis=at)
    return emit.reshape(y, x.dims)


def _full(emit: Emitter, shape: Any, value: Any, dtype: str | None = None, device: Any = None) -> Value:
    """A whole number stays one until it is cast to the traced type, since float32 could not hold every int32."""
    value = plain(value)
    return emit("fill", shape=sizes(shape), value=value, dtype="int32" if dtype == "int32" else "float32")


def _arange(
    emit: Emitter, start: Any = 0, stop: Any = None, step: Any = 1, dtype: Any = None, device: Any = None
) -> Value:
    start, stop, step = map(plain, (0, start, step) if stop is None else (start, stop, step))
    return emit("range", start=start, stop=stop, step=step, dtype="float32")


def _linspace(emit: Emitter, start: Any, stop: Any, num: Any, dtype: Any = None, device: Any = None) -> Value:
    first, last, count = tensors(emit, start, stop, num, floats=True)
    return shapes.linspace(emit, first, last, count)


def _meshgrid(emit: Emitter, *vectors: Value, indexing: str = "xy") -> Sequence[Value]:
    places = list(range(len(vectors)))
    if indexing == "xy":
        places[:2] = reversed(places[:2])
    lines = [emit.unsqueeze(x, [at for at in places if at != own]) for x, own in zip(vectors, places, strict=True)]
    return [emit("expand", line, shape=broadcast([each.dims for each in lines])) for line in lines]


def _one_hot(emit: Emitter, x: Value, num_classes: Any) -> Value:
    return emit("one_hot", x, depth=plain(num_classes), dtype=x.dtype)


def _pick(emit: Emitter, x: Value, index: Value, axis: int = 1, keepdims: bool = False) -> Value:
    picked = indexing.pick_one(emit, x, index, axis=axis)
    return picked if keepdims else emit.squeeze(picked, [axis])


def _pixel_shuffle(emit: Emitter, x: Value, upscale_factor: int) -> Value:
    *batch, channels, height, width = x.dims
    channels //= upscale_factor**2
    blocks = emit.reshape(x, [product(batch), channels, upscale_factor, upscale_factor, height, width])
    shape = [*batch, channels, height * upscale_factor, width * upscale_factor]
    return emit.reshape(emit.transpose(blocks, [0, 1, 4, 2, 5, 3]), shape)


def pad(emit: Emitter, x: Value, pad_width: Any, mode: str = "constant", constant_value: float = 0.0) -> Value:
    pads = [*map(sizes, pad_width), *[(0, 0)] * (x.rank - len(pad_width))]
    return emit("pad", x, pads=pads, mode={**shapes.PAD_MODES, "EDGE": "edge"}[mode.upper()], value=constant_value)


def concat(emit: Emitter, inps: Sequence[Value], axis: int = 0, device: Any = None) -> Value:
    """Sizes picked from a shape have no axis, and join all the same."""
    return emit("concat", *(x if x.rank else emit.reshape(x, [1]) for x in tensors(emit, *inps)), axis=axis)


# The type of each result is stored with it, so a rule need not mind a `dtype` argument.
RULES: dict[str, Rule] = {
    **dict.fromkeys(("astype", "detach", "copy", "to"), unchanged),
    **dict.fromkeys(("broadcast_to", "_broadcast"), lambda emit, x, *shape: _to_shape("expand", emit, x, shape)),
    "__new__": lambda emit, _cls, x, *_: x if isinstance(x, Value) else concat(emit, x),
    "__getitem__": get_item,
    "__setitem__": _set_item,
    "reshape": lambda emit, x, *shape: _to_shape("reshape", emit, x, shape),
    "flatten": lambda emit, x, start_axis=0, end_axis=-1: (
        emit.flatten(x, start_axis, end_axis) if x.rank else emit.reshape(x, [1])
    ),
    "transpose": _transpose,
    "swapaxes": _swap_axes,
    "expand_dims": lambda emit, x, axis: emit.unsqueeze(x, sizes(axis)),
    "squeeze": _squeeze,
    "concat": concat,
    "stack": lambda emit, inps, axis=0, device=None: emit.stack(tensors(emit, *inps), axis),
    "split": _split,
    "repeat": _repeat,
    "tile": _tile,
    "roll": _roll,
    "pad": pad,
    "pixel_shuffle": _pixel_shuffle,
    "gather": lambda emit, x, axis, index: emit("gather_elements", x, index, axis=axis),
    "scatter": lambda emit, x, axis, index, source: emit("scatter_elements", x, index, source, axis=axis),
    "where": lambda emit, mask, x, y: emit("where", mask, *tensors(emit, x, y)),
    "cond_take": lambda emit, mask, x: indexing.take_where(emit, x, mask),
    "one_hot": _one_hot,
    "indexing_one_hot": _pick,
    "embedding": lambda emit, x, weight, *_: emit("gather", weight, x),
    "diag": lambda emit, x, k=0: shapes.diagonal(emit, x, k=k),
    "eye": lambda emit, N, M=None, *_: shapes.eye(emit, sizes([N] if M is None else [N, M]), 0, "float32"),
    "full": _full,
    "ones": lambda emit, shape, *_: _full(emit, shape, 1),
    "zeros": lambda emit, shape, *_: _full(emit, shape, 0),
    "full_like": lambda emit, x, value: _full(emit, x.dims, value),
    "ones_like": lambda emit, x: _full(emit, x.dims, 1),
    "zeros_like": lambda emit, x: _full(emit, x.dims, 0),
    "arange": _arange,
    "linspace": _linspace,
    "meshgrid": _meshgrid,
}
