"""Views, copies, joins and pads. Where the result's shape says it all, the arguments that led to it are not read."""

from collections.abc import Sequence
from typing import Any

from graphconv.convert import Dim, Emitter, Rule, TensorType, Value, axis_of, maximum, minimum, number, product
from graphconv_torch.ops.table import OPS, add_with_type_only, dims, listed, rule

_PAD_MODES = {"constant": "constant", "reflect": "reflect", "replicate": "edge", "circular": "wrap"}


def _same(emit: Emitter, x: Value, **_: Any) -> Value:
    return x


def flat(emit: Emitter, x: Value) -> Value:
    return emit.reshape(x, [x.size])


def _reshape(emit: Emitter, x: Value, *, result: TensorType, **_: Any) -> Value:
    return emit.reshape(x, dims(result))


def expanded(emit: Emitter, x: Value, *, result: TensorType, **_: Any) -> Value:
    return x if x.shape == result.shape else emit("expand", x, shape=dims(result))


def _swap(emit: Emitter, x: Value, first: int = -2, second: int = -1) -> Value:
    if x.rank < 2:
        return x
    perm = list(range(x.rank))
    perm[first], perm[second] = perm[second], perm[first]
    return emit.transpose(x, perm)


def _split_along(axis: int | None) -> Rule:
    def lower(emit: Emitter, x: Value, *, dim: int = 0, results: Sequence[TensorType], **_: Any) -> list[Value]:
        along = dim if axis is None else min(axis, x.rank - 1)
        return emit.split(x, along, [dims(result)[along] for result in results])

    return lower


def _pad_with(mode: str) -> Rule:
    return lambda emit, x, pad, *, value=None: padded(emit, x, pad, mode=mode, value=value)


add_with_type_only("other", {"type_as to": _same, "view_as reshape_as": _reshape, "expand_as": expanded})
OPS.add(
    {
        "alias detach clone contiguous lift lift_fresh positive resolve_conj resolve_neg _to_copy _lazy_clone "
        "pin_memory _pin_memory requires_grad_ _autocast_to_full_precision _autocast_to_reduced_precision "
        "to_dense _to_dense to_mkldnn to_sparse _to_sparse to_sparse_csr _to_sparse_csr coalesce _coalesce _coalesced "
        "dim_order_ops._to_dim_order_copy dim_order_ops._clone_dim_order prims.convert_element_type": _same,
        "reshape _mkldnn_reshape _reshape_alias _unsafe_view flatten unflatten ravel squeeze unsqueeze": _reshape,
        "expand broadcast_to": expanded,
        "copy": lambda emit, _x, source, *, result: expanded(emit, source, result=result),
        "permute": lambda emit, x, order: emit.transpose(x, [axis_of(axis, x.rank) for axis in order]),
        "transpose swapaxes swapdims": lambda emit, x, first, second: _swap(emit, x, first, second),
        "t mT": lambda emit, x: _swap(emit, x),
        "numpy_T": lambda emit, x: emit.transpose(x, range(x.rank)[::-1]),
        "unbind": lambda emit, x, *, dim=0, results: [emit.select(x, dim, i) for i in range(len(results))],
        "split split_with_sizes chunk tensor_split unsafe_split unsafe_chunk unsafe_split_with_sizes": _split_along(
            None
        ),
        "vsplit": _split_along(0),
        "hsplit": _split_along(1),
        "dsplit": _split_along(2),
        "stack": lambda emit, parts, *, dim=0: emit.stack(parts, dim),
        "flip": lambda emit, x, axes: emit.flip(x, axes) if x.rank else x,
        "tril": lambda emit, x, *, diagonal=0: emit("trilu", x, upper=False, k=diagonal),
        "triu": lambda emit, x, *, diagonal=0: emit("trilu", x, upper=True, k=diagonal),
        "broadcast_tensors": lambda emit, parts, *, result: [expanded(emit, x, result=result) for x in parts],
        "constant_pad_nd": _pad_with("constant"),
        "reflection_pad1d reflection_pad2d reflection_pad3d": _pad_with("reflect"),
        "replication_pad1d replication_pad2d replication_pad3d": _pad_with("replicate"),
    }
)


@rule("slice")
def _slice(
    emit: Emitter, x: Value, *, dim: int = 0, start: Any = None, end: Any = None, step: int = 1, result: TensorType
) -> Value:
    if not isinstance(start, Value) and not isinstance(end, Value):
        return emit.slice(x, dim, start, end, step)
    length = emit.select(emit("shape", x), 0, dim)

    def position(bound: Any) -> Value:
        from_front = emit("where", emit("less", bound, 0), emit("add", bound, length), bound)
        return emit("min", emit("max", from_front, 0), length)

    first, stop = position(start or 0), length if end is None else position(end)
    count = emit("floor_div", emit("max", emit("add", emit("sub", stop, first), step - 1), 0), step)
    places = emit("count_to", count, shape=(dims(result)[dim],), dtype="int64")
    return emit("gather", x, emit("add", emit("mul", places, step), first), axis=dim)


@rule("select")
def _select(emit: Emitter, x: Value, *, dim: int, index: Any) -> Value:
    return emit("gather", x, index, axis=dim) if isinstance(index, Value) else emit.select(x, dim, index)


@rule("view")
def _view(emit: Emitter, x: Value, *, size: Any = None, result: TensorType) -> Value:
    """With a dtype for a size, it reads the same bits as another type."""
    if result.dtype != x.dtype:
        return emit.opaque("view", [x], [result])[0]
    return emit.reshape(x, dims(result))


@rule("movedim moveaxis")
def _movedim(emit: Emitter, x: Value, source: Any, destination: Any) -> Value:
    moved = {axis_of(b, x.rank): axis_of(a, x.rank) for a, b in zip(listed(source), listed(destination), strict=True)}
    rest = (axis for axis in range(x.rank) if axis not in moved.values())
    return emit.transpose(x, [moved[axis] if axis in moved else next(rest) for axis in range(x.rank)])


@rule("narrow")
def _narrow(emit: Emitter, x: Value, *, dim: int, start: Any, length: Any, result: TensorType) -> Value:
    if isinstance(length, Value):
        places = emit("count_to", length, shape=(dims(result)[dim],), dtype="int64")
        return emit("gather", x, emit("add", places, start), axis=dim)
    if isinstance(start, Value):
        return emit("gather", x, emit("add", count_to(emit, length), start), axis=dim)
    start = start + x.dims[dim] if isinstance(start, int) and start < 0 else start
    return emit.slice(x, dim, start, start + length)


@rule("cat concat concatenate")
def _cat(emit: Emitter, parts: Sequence[Value], *, dim: int = 0) -> Value:
    """An empty vector may stand among parts of any shape."""
    parts = [part for part in parts if part.shape != (0,)] or parts[:1]
    return parts[0] if len(parts) == 1 else emit("concat", *parts, axis=dim)


@rule("repeat tile")
def _repeat(emit: Emitter, x: Value, repeats: Sequence[int]) -> Value:
    x = emit.unsqueeze(x, range(len(repeats) - x.rank))
    return emit("tile", x, repeats=[*[1] * (x.rank - len(repeats)), *repeats])


@rule("roll")
def _roll(emit: Emitter, x: Value, *, shifts: Any, dims: Any = ()) -> Value:
    y = x if listed(dims) else flat(emit, x)
    for shift, axis in zip(listed(shifts), listed(dims) or [0], strict=True):
        if cut := -shift % (y.dims[axis] or 1):
            y = emit("concat", emit.slice(y, axis, cut, None), emit.slice(y, axis, 0, cut), axis=axis)
    return emit.reshape(y, x.dims)


@rule("meshgrid")
def _meshgrid(emit: Emitter, vectors: Sequence[Value], *, indexing: str = "ij", result: TensorType) -> list[Value]:
    axes = list(range(len(vectors)))
    if indexing == "xy":
        axes[:2] = axes[:2][::-1]
    lines = (emit.reshape(x, [x.size, *[1] * (len(axes) - 1 - axis)]) for x, axis in zip(vectors, axes, strict=True))
    return [expanded(emit, line, result=result) for line in lines]


@rule("pad")
def padded(emit: Emitter, x: Value, pad: Sequence[Dim], *, mode: str = "constant", value: Any = None) -> Value:
    """PyTorch lists the last axis first."""
    pairs = list(zip(pad[::2], pad[1::2], strict=True))[::-1]
    pads = [(0, 0)] * (x.rank - len(pairs)) + pairs
    if mode in ("reflect", "replicate") and any(isinstance(width, int) and width < 0 for width in pad):
        # These modes pad with elements of the whole input, and only then crop it.
        x = emit("pad", x, pads=[(maximum(low, 0), maximum(high, 0)) for low, high in pads], mode=_PAD_MODES[mode])
        return emit("pad", x, pads=[(minimum(low, 0), minimum(high, 0)) for low, high in pads])
    return emit("pad", x, pads=pads, mode=_PAD_MODES[mode], value=value or 0.0)


def _shuffle(emit: Emitter, x: Value, blocks: Sequence[Dim], perm: Sequence[int], result: TensorType) -> Value:
    return emit.reshape(emit.transpose(emit.reshape(x, blocks), perm), dims(result))


@rule("pixel_shuffle")
def _pixel_shuffle(emit: Emitter, x: Value, factor: int, *, result: TensorType) -> Value:
    blocks = [product(x.dims[:-3]), dims(result)[-3], factor, factor, *x.dims[-2:]]
    return _shuffle(emit, x, blocks, (0, 1, 4, 2, 5, 3), result)


@rule("pixel_unshuffle")
def _pixel_unshuffle(emit: Emitter, x: Value, factor: int, *, result: TensorType) -> Value:
    height, width = dims(result)[-2:]
    blocks = [product(x.dims[:-3]), x.dims[-3], height, factor, width, factor]
    return _shuffle(emit, x, blocks, (0, 1, 3, 5, 2, 4), result)


@rule("channel_shuffle native_channel_shuffle")
def _channel_shuffle(emit: Emitter, x: Value, groups: int, *, result: TensorType) -> Value:
    blocks = [x.dims[0], groups, x.dims[1] // groups, *x.dims[2:]]
    return _shuffle(emit, x, blocks, (0, 2, 1, *range(3, len(blocks))), result)


def count_to(emit: Emitter, count: Dim, step: int = 1, start: int = 0) -> Value:
    """`count` whole numbers, `step` apart."""
    if step == 0:
        return emit("fill", shape=(count,), value=start, dtype="int64")
    return emit("range", start=start, stop=count * step + start, step=step, dtype="int64")


def window_indices(emit: Emitter, count: Dim, step: int, size: Dim) -> Value:
    """The places of `count` windows that start `step` apart, with one row for each window."""
    return emit("add", emit.unsqueeze(count_to(emit, count, step), [1]), count_to(emit, size))


@rule("unfold")
def _unfold(emit: Emitter, x: Value, *, dimension: int, size: int, step: int, result: TensorType) -> Value:
    axis = axis_of(dimension, x.rank)
    windows = emit("gather", x, window_indices(emit, dims(result)[axis], step, size), axis=axis)
    return emit.move_axis(windows, axis + 1, -1)


@rule("diagonal")
def _diagonal(emit: Emitter, x: Value, *, offset: int = 0, dim1: int = 0, dim2: int = 1, result: TensorType) -> Value:
    x = _movedim(emit, x, [dim1, dim2], [-2, -1])
    columns = number(x.dims[-1])
    start = max(offset, 0) + max(-offset, 0) * columns
    return emit.slice(emit.flatten(x, -2), -1, start, start + dims(result)[-1] * (columns + 1), columns + 1)
