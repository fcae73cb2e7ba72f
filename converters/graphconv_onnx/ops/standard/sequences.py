"""Lists of tensors, which exporters use for `split`, `unbind` and `stack`. They only move data."""

from collections.abc import Callable
from functools import reduce

from graphconv.errors import UnknownError
from graphconv.ir import TensorType, Value
from graphconv.ops import Emitter, axis_of, items, literal, number
from graphconv.ops.folding import FOLD_LIMIT
from graphconv_onnx.ops.call import RULES, Call, Results, rule


def _sequence(op: Call, members: Callable[[], list[Value]]) -> Value:
    """A sequence is shown as a stack if its members are alike, and else by its size. Their types are remembered."""
    try:
        found = members()
    except UnknownError:
        found = None
    if found is None or len(found) > FOLD_LIMIT:
        return op.opaque(TensorType())[0]
    types = [TensorType(member.shape, member.dtype) for member in found]
    shape, dtype = types[0] if types else (None, op.dtype("dtype", "float32"))
    is_stack = shape is not None and len(set(types)) == 1
    shape = (len(types), *found[0].dims) if is_stack else (sum(member.size for member in found),)
    (result,) = op.opaque(TensorType(shape, dtype))
    op.context.sequences[result] = types
    return result


def _members(op: Call) -> list[Value]:
    if op[0] not in op.context.sequences:
        raise UnknownError("the members of its sequence are not known before the net runs")
    return [Value(*member) for member in op.context.sequences[op[0]]]


def _parts(op: Call) -> list[Value]:
    x, split, scratch = op[0], op.optional(1), Emitter()
    axis = axis_of(op.get("axis", 0), x.rank)
    if split is not None and split.rank:
        return scratch.split(x, axis, items(split))
    size = 1 if split is None else number(items(split)[0])
    starts = range(0, number(x.dims[axis]), size)[: FOLD_LIMIT + 1]
    parts = [scratch.slice(x, axis, start, start + size) for start in starts]
    return parts if split is not None or op.get("keepdims", 1) else [scratch.squeeze(part, [axis]) for part in parts]


def _inserted(op: Call) -> list[Value]:
    members = _members(op)
    members.insert(op.scalar("position", 2, len(members)), op[1])
    return members


def _erased(op: Call) -> list[Value]:
    members = _members(op)
    del members[op.scalar("position", 1, -1)]
    return members


@rule("SequenceAt")
def _at(op: Call) -> Results:
    members = op.context.sequences.get(op[0])
    if members and op[1].const is not None:
        return op.opaque(members[number(items(op[1])[0])])
    return op.opaque(reduce(lambda a, b: a if a == b else TensorType(None, a.dtype), members or [TensorType()]))


@rule("SequenceLength")
def _length(op: Call) -> Results:
    members = op.context.sequences.get(op[0])
    return op.opaque(TensorType((), "int64")) if members is None else literal(len(members), "int64")


@rule("ConcatFromSequence")
def _concat(op: Call) -> Results:
    if op[0] not in op.context.sequences:
        return op.opaque(TensorType())
    parts, axis, scratch = _members(op), op.need("axis"), Emitter()
    whole = scratch.stack(parts, axis) if op.get("new_axis") else scratch("concat", *parts, axis=axis)
    return op.opaque(TensorType(whole.shape, whole.dtype))


RULES.update(
    {
        "SequenceEmpty": lambda op: _sequence(op, list),
        "SequenceConstruct": lambda op: _sequence(op, lambda: op.given),
        "SplitToSequence": lambda op: _sequence(op, lambda: _parts(op)),
        "SequenceInsert": lambda op: _sequence(op, lambda: _inserted(op)),
        "SequenceErase": lambda op: _sequence(op, lambda: _erased(op)),
    }
)
