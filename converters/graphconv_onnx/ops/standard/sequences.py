"""Lists of tensors, which exporters use for `split`, `unbind` and `stack`. They only move data.

A sequence is one value: the stack of its members if they are alike, and else all their elements in one vector.
The context remembers the members' types.
"""

from collections.abc import Callable

from graphconv.convert import FOLD_LIMIT, TensorType, UnknownError, Value, axis_of, items, literal, number, product
from graphconv_onnx.ops.call import Call, Results, rule


def _is_stack(types: list[TensorType]) -> bool:
    return len(set(types)) == 1


def _sequence(op: Call, members: Callable[[], list[Value]]) -> Value:
    """The value for a sequence. If its members are not known, it still costs nothing."""
    emit = op.emit
    try:
        found = members()
        op.require(len(found) <= FOLD_LIMIT, "it has too many members to follow")
        types = [TensorType(member.dims, member.dtype) for member in found]
    except UnknownError:
        return op.opaque(TensorType())[0]
    if not found:
        result = emit("fill", shape=(0,), value=0, dtype=op.dtype("dtype", "float32"))
    elif _is_stack(types):
        result = emit.stack(found, 0)
    else:
        result = emit("concat", *(emit.reshape(member, (member.size,)) for member in found), axis=0)
    op.context.sequences[result] = types
    return result


def _types(op: Call) -> list[TensorType]:
    op.require(op[0] in op.context.sequences, "the members of its sequence are not known before the net runs")
    return op.context.sequences[op[0]]


def _member(op: Call, index: int) -> Value:
    types = _types(op)
    if _is_stack(types):
        return op.emit.select(op[0], 0, index)
    *before, size = (product(each.shape or ()) for each in types[: index + 1])
    start = sum(before)
    return op.emit.reshape(op.emit.slice(op[0], 0, start, start + size), types[index].shape or ())


def _members(op: Call) -> list[Value]:
    return [_member(op, index) for index in range(len(_types(op)))]


def _position(op: Call, port: int, count: int, default: int) -> int:
    """One of `count` places, counted from the front."""
    position: int = (op.integers("position", port) or [default])[0]
    if position < 0:
        position += len(_types(op))
    op.require(0 <= position < count, "its position lies outside its sequence")
    return position


@rule("SequenceEmpty")
def _empty(op: Call) -> Value:
    return _sequence(op, list)


@rule("SequenceConstruct")
def _construct(op: Call) -> Value:
    return _sequence(op, lambda: op.given)


@rule("SplitToSequence")
def _split(op: Call) -> Value:
    def parts() -> list[Value]:
        emit, x, sizes, keepdims = op.emit, op[0], op.optional(1), op.get("keepdims", 1)
        op.require(x.rank > 0, "its input is a scalar")
        axis = axis_of(op.get("axis", 0), x.rank)
        if sizes is not None and sizes.rank:
            return emit.split(x, axis, items(sizes))
        size = 1 if sizes is None else number(items(sizes)[0])
        op.require(size > 0 and number(x.dims[axis]) <= size * FOLD_LIMIT, "it has too many members to follow")
        slices = [emit.slice(x, axis, start, start + size) for start in range(0, number(x.dims[axis]), size)]
        return slices if sizes is not None or keepdims else [emit.squeeze(part, [axis]) for part in slices]

    return _sequence(op, parts)


@rule("SequenceInsert")
def _insert(op: Call) -> Value:
    types = op.context.sequences.get(op[0], [])
    if op.optional(2) is None and set(types) == {op[1].type} and len(types) < FOLD_LIMIT:  # a stack grows at its end
        result = op.emit("concat", op[0], op.emit.unsqueeze(op[1], [0]), axis=0)
        op.context.sequences[result] = [*types, op[1].type]
        return result

    def members() -> list[Value]:
        found = _members(op)
        found.insert(_position(op, 2, len(found) + 1, len(found)), op[1])
        return found

    return _sequence(op, members)


@rule("SequenceErase")
def _erase(op: Call) -> Value:
    def members() -> list[Value]:
        found = _members(op)
        del found[_position(op, 1, len(found), -1)]
        return found

    return _sequence(op, members)


@rule("SequenceAt")
def _at(op: Call) -> Results:
    types = op.context.sequences.get(op[0], [])
    if types and op[1].const is not None:
        return _member(op, _position(op, 1, len(types), 0))
    if _is_stack(types):
        return op.emit("gather", op[0], op.emit.reshape(op[1], ()))
    return op.opaque(TensorType(None, op[0].dtype))


@rule("SequenceLength")
def _length(op: Call) -> Results:
    types = op.context.sequences.get(op[0])
    return op.opaque(TensorType((), "int64")) if types is None else literal(len(types), "int64")


@rule("ConcatFromSequence")
def _concat(op: Call) -> Results:
    if not op.context.sequences.get(op[0]):
        return op.opaque(TensorType())
    parts, axis = _members(op), op.need("axis")
    return op.emit.stack(parts, axis) if op.get("new_axis") else op.emit("concat", *parts, axis=axis)
