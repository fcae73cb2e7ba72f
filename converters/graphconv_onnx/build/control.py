"""If, Loop and Scan. Their bodies join the graph as nested scopes, whose nodes know how often they run.

Each function returns False for an op that lacks the parts that its type needs.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, TypeAlias

from graphconv.ir import UNKNOWN, Dim, Symbol, TensorType, Value
from graphconv.ops import Emitter, axis_of, items, literal
from graphconv_onnx.read.model import Body, Op

if TYPE_CHECKING:
    from graphconv_onnx.build.translation import Walk

Inputs: TypeAlias = Sequence[Value | None]
_WIDENINGS = 4
"""How often a loop's state is widened before nothing is assumed of its shapes."""


def _type(value: Value) -> TensorType:
    return TensorType(value.shape, value.dtype)


def _either(a: TensorType, b: TensorType) -> TensorType:
    """What holds of a value that has one of two types."""
    if a.shape is None or b.shape is None or len(a.shape) != len(b.shape):
        return TensorType(None, a.dtype or b.dtype)
    return TensorType(
        tuple(x if x == y else UNKNOWN for x, y in zip(a.shape, b.shape, strict=True)), a.dtype or b.dtype
    )


def _scalar(value: Value | None) -> Dim | None:
    """The one element of a constant."""
    return items(value)[0] if value is not None and value.const is not None and value.const.size == 1 else None


def _leave(walk: Walk, op: Op, inputs: Sequence[Value], types: Callable[[], Sequence[TensorType]]) -> None:
    walk.add(op, inputs, lambda emit: emit.opaque(op.type, inputs, types()))


def _enter(walk: Walk, op: Op, body: Body, inputs: Inputs, types: Sequence[TensorType]) -> list[Value]:
    """Add a node that stands for the body's inputs, then the body."""
    given = [value for value in inputs if value is not None]

    def meaning(emit: Emitter) -> list[Value]:
        values = list(emit.opaque(f"{op.type} input", given, types))
        if op.type == "Loop":  # the body runs only while its condition holds
            values[1] = literal(True)
        return values

    if body.inputs:
        entry = Op(f"{op.type}Input", outputs=[info.name for info in body.inputs], scope=op.scope)
        walk.add(entry, given, meaning)
    return walk.body(body)


def _if(walk: Walk, op: Op, inputs: Inputs) -> bool:
    branches = [op.bodies.get(name) for name in ("then_branch", "else_branch")]
    bodies = [body for body in branches if body and not body.inputs and len(body.outputs) == len(op.outputs)]
    if len(bodies) != 2 or len(inputs) != 1 or inputs[0] is None:
        return False
    condition = _scalar(inputs[0])
    is_known = isinstance(condition, int)
    times: tuple[Dim, Dim] = (int(bool(condition)), int(not condition)) if is_known else (UNKNOWN, UNKNOWN)
    then, otherwise = (walk.repeated(count).body(body) for body, count in zip(bodies, times, strict=True))
    read = [inputs[0], *then, *otherwise]
    if is_known:
        walk.taken[op] = bodies[not condition]
        walk.add(op, read, lambda _: then if condition else otherwise)
    else:
        _leave(walk, op, read, lambda: [_either(_type(a), _type(b)) for a, b in zip(then, otherwise, strict=True)])
    return True


def _steady_state(
    walk: Walk, op: Op, body: Body, inputs: Inputs, state: list[TensorType]
) -> tuple[list[TensorType], list[Value]]:
    """The types that a loop's state has in every round, and the body's results for them.

    A state that grows makes the first round's cost no measure of the others. Within another loop's trial there is
    only one attempt, or the work would double with each level.
    """
    counters = [TensorType((), "int64"), TensorType((), "bool")]
    for _ in range(1 if walk.is_trial else _WIDENINGS):
        results = _enter(walk.trial(), op, body, inputs, counters + state)
        widened = [_either(before, _type(after)) for before, after in zip(state, results[1:], strict=False)]
        if widened == state:
            return state, results
        state = widened
    return [TensorType(None, each.dtype) for each in state], [Value(None, each.dtype) for each in results]


def _loop(walk: Walk, op: Op, inputs: Inputs) -> bool:
    body = op.bodies.get("body")
    first = [_type(value) for value in inputs[2:] if value is not None]
    if not body or not len(body.inputs) == len(inputs) == len(first) + 2 or len(body.outputs) <= len(first):
        return False
    state, results = _steady_state(walk, op, body, inputs, first)
    limit, starts = _scalar(inputs[0]), True if inputs[1] is None else _scalar(inputs[1])
    trips: Dim = UNKNOWN
    if starts is False:
        trips = 0
    elif starts is True and _scalar(results[0]) is True and isinstance(limit, int | Symbol):
        trips = max(limit, 0) if isinstance(limit, int) else limit
    if not walk.is_trial:
        counters = [TensorType((), "int64"), TensorType((), "bool")]
        results = _enter(walk.repeated(trips), op, body, inputs, counters + state)
    stacked = results[1 + len(state) :]
    _leave(walk, op, results, lambda: state + [_stacked(value, 0, trips) for value in stacked])
    return True


def _stacked(value: Value, axis: int, length: Dim) -> TensorType:
    if value.shape is None:
        return _type(value)
    at = axis_of(axis, value.rank + 1)
    return TensorType((*value.shape[:at], length, *value.shape[at:]), value.dtype)


def _scan(walk: Walk, op: Op, inputs: Inputs) -> bool:
    body, count = op.bodies.get("body"), op.attrs.get("num_scan_inputs")
    values = [value for value in inputs if value is not None]
    if not body or not isinstance(count, int) or not 0 < count <= len(values) == len(body.inputs):
        return False
    axes = op.attrs.get("scan_input_axes", (0,) * count)
    if walk.net.opsets[""] < 9 or type(axes) is not tuple or list(map(type, axes)) != [int] * count:
        return False  # the first Scan also ran over a batch
    state = [_type(value) for value in values[:-count]]
    trips: Dim = UNKNOWN
    slices = []
    for value, axis in zip(values[-count:], axes, strict=True):
        shape = list(value.shape or ())
        trips = shape.pop(axis_of(axis, len(shape))) if shape else trips
        slices.append(TensorType(tuple(shape) if value.shape else None, value.dtype))
    results = _enter(walk.repeated(trips), op, body, inputs, state + slices)
    stacked = results[len(state) :]
    targets = op.attrs.get("scan_output_axes", (0,) * len(stacked))
    _leave(walk, op, results, lambda: state + [_stacked(*each, trips) for each in zip(stacked, targets, strict=True)])
    return True


def foreign_body(walk: Walk, op: Op, body: Body, inputs: Inputs) -> list[Value]:
    """Add a body of an op that has no rule, such as a beam search's decoder. Nothing says how often it runs."""
    types = [walk.binding.hint(info.type) for info in body.inputs]
    return _enter(walk.repeated(UNKNOWN), Op("Body", scope=op.scope), body, inputs, types)


FLOWS: dict[str, Callable[[Walk, Op, Inputs], bool]] = {"If": _if, "Loop": _loop, "Scan": _scan}
