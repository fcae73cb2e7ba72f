"""Slicing, looking up and assigning."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple, TypeAlias

from graphconv.convert import Dim, Emitter, Rule, Symbol, Value, axis_of, is_unknown
from graphconv_megengine.ops.support import choose, require, scalar

Index: TypeAlias = slice | Dim | Value


class Subscript(NamedTuple):
    """What is asked of each axis: a slice, a position that drops the axis, or a tensor of positions."""

    slices: dict[int, slice]
    positions: dict[int, Dim]
    tensors: dict[int, Value]

    def add(self, axis: int, index: Index) -> None:
        if isinstance(index, slice):
            self.slices[axis] = index
        elif isinstance(index, Value):
            self.tensors[axis] = index
        else:
            self.positions[axis] = index


def bound(value: Any) -> Any:
    """A number or a symbol where it is known before the net runs, and else the tensor that holds it."""
    if not isinstance(value, Value) or value.const is None:
        return value
    position = scalar(value)
    if isinstance(position, Symbol):
        return value if is_unknown(position) else position
    return int(position)


def _slice(emit: Emitter, x: Value, axis: int, part: slice) -> Value:
    if not isinstance(part.start, Value) and not isinstance(part.stop, Value):
        return emit.slice(x, axis, part.start, part.stop, part.step or 1)
    require(part.step or 1, 1)
    length = emit.select(emit("shape", x, dtype="int32"), 0, axis)
    places = emit("count_to", length, shape=[x.dims[axis]], dtype="int32")
    wanted = emit("greater_equal", places, 0)
    for limit, kind in ((part.start, "greater_equal"), (part.stop, "less")):
        if limit is not None:
            limit = emit("where", emit("less", limit, 0), emit("add", limit, length), limit)
            wanted = emit("and", wanted, emit(kind, places, limit))
    return emit("gather", x, emit("compress", places, wanted), axis=axis)


def _subscript(emit: Emitter, x: Value, operands: Iterator[Value], items: Sequence[Any], vectors: bool) -> Subscript:
    """Each flag that is set in an item takes the next operand."""
    result = Subscript({}, {}, {})
    for axis, *flags in items:
        *bounds, index = (next(operands, None) if flag else None for flag in flags)
        if index is None:
            result.add(axis_of(axis, x.rank), slice(*map(bound, bounds)))
        elif vectors:
            result.add(axis_of(axis, x.rank), index)
        else:
            result.add(axis_of(axis, x.rank), emit.reshape(index, []) if bound(index) is index else bound(index))
    return result


def read(emit: Emitter, x: Value, subscript: Subscript) -> Value:
    for axis, part in subscript.slices.items():
        x = _slice(emit, x, axis, part)
    for axis, position in subscript.positions.items():
        x = emit.slice(x, axis, position, position + 1 or None)
    kept = [axis for axis in range(x.rank) if axis not in subscript.positions]
    x = emit.squeeze(x, list(subscript.positions))
    if len(subscript.tensors) == 1:
        ((axis, index),) = subscript.tensors.items()
        return emit("gather", x, index, axis=kept.index(axis))
    return emit("index", x, *map(subscript.tensors.get, kept)) if subscript.tensors else x


def write(emit: Emitter, x: Value, subscript: Subscript, update: Value, reduction: str = "none") -> Value:
    """Goes down through the slices, changes the innermost part, and puts each part back."""
    bounds = {axis: (part.start, part.stop, part.step or 1) for axis, part in subscript.slices.items()}
    bounds |= {axis: (position, position + 1 or None, 1) for axis, position in subscript.positions.items()}
    parts = [x]
    for axis, (start, stop, step) in bounds.items():
        parts.append(emit.slice(parts[-1], axis, start, stop, step))
    inner = parts.pop()
    kept = [axis for axis in range(x.rank) if axis not in subscript.positions]
    old = emit.squeeze(inner, list(subscript.positions))
    update = emit.cast(emit.reshape(update, []) if update.size == 1 else update, x.dtype)
    if subscript.tensors:
        new = emit("index_put", old, update, *map(subscript.tensors.get, kept), reduction=reduction)
    else:
        new = emit("expand", update, shape=old.dims) if reduction == "none" else emit(reduction, old, update)
    new = emit.reshape(new, inner.dims)
    for axis, (start, stop, step) in reversed(bounds.items()):
        new = emit("set_slice", parts.pop(), new, axis=axis, start=start, stop=stop, step=step)
    return new


def _reader(vectors: bool) -> Rule:
    def rule(emit: Emitter, x: Value, *operands: Value, items: Sequence[Any]) -> Value:
        y = read(emit, x, _subscript(emit, x, iter(operands), items, vectors))
        return y if y.rank else emit.reshape(y, [1])

    return rule


def _writer(vectors: bool, reduction: str) -> Rule:
    def rule(emit: Emitter, x: Value, update: Value, *operands: Value, items: Sequence[Any]) -> Value:
        return write(emit, x, _subscript(emit, x, iter(operands), items, vectors), update, reduction)

    return rule


def _mesh(emit: Emitter, x: Value, *operands: Value, items: Sequence[Any]) -> Value:
    """Each tensor of positions picks along its own axis."""
    subscript = _subscript(emit, x, iter(operands), items, vectors=True)
    x = read(emit, x, subscript._replace(tensors={}))
    for axis, index in subscript.tensors.items():
        x = emit("gather", x, index, axis=axis)
    return x


def pick_one(emit: Emitter, x: Value, index: Value, *, axis: int) -> Value:
    index = emit.reshape(index, [1 if at == axis_of(axis, x.rank) else dim for at, dim in enumerate(x.dims)])
    return emit("gather_elements", x, index, axis=axis)


def _set_one(emit: Emitter, x: Value, index: Value, update: Value, *, axis: int) -> Value:
    return emit("scatter_elements", x, emit.reshape(index, update.dims), update, axis=axis)


def take_where(emit: Emitter, x: Value, mask: Value) -> tuple[Value, Value]:
    """The elements where the mask is true, and their flat positions."""
    mask = emit.reshape(mask, [-1])
    positions = emit.cast(emit.squeeze(emit("nonzero", mask), [0]), "int32")
    return emit("compress", emit.reshape(x, [-1]), mask), positions


def _conditional_take(emit: Emitter, x: Value, mask: Value, *, mode: str, val: float, eps: float) -> Sequence[Value]:
    if mode in ("EQ", "NEQ"):
        distance = emit("abs", emit("sub", emit.cast(mask, "float32"), val))
        is_set = mask.dtype == "bool" and (mode, val) in (("EQ", 1), ("NEQ", 0))
        return take_where(emit, x, mask if is_set else emit("less" if mode == "EQ" else "greater_equal", distance, eps))
    kind = choose({"LT": "less", "LEQ": "less_equal", "GT": "greater", "GEQ": "greater_equal"}, mode)
    return take_where(emit, x, emit(kind, mask, val))


def _masked_fill(emit: Emitter, x: Value, mask: Value, *, value: float) -> Value:
    """The mask covers the leading axes."""
    return emit("where", emit.unsqueeze(mask, range(mask.rank, x.rank)), value, x)


RULES: dict[str, Rule] = {
    "Subtensor": _reader(vectors=False),
    "SetSubtensor": _writer(False, "none"),
    "IncrSubtensor": _writer(False, "add"),
    "IndexingMultiAxisVec": _reader(vectors=True),
    "IndexingSetMultiAxisVec": _writer(True, "none"),
    "IndexingIncrMultiAxisVec": _writer(True, "add"),
    "MeshIndexing": _mesh,
    "IndexingOneHot": pick_one,
    "IndexingSetOneHot": _set_one,
    "CondTake": _conditional_take,
    "NonZero": lambda emit, x: emit.cast(emit("nonzero", x), "int32"),
    "MaskedFill": _masked_fill,
}
