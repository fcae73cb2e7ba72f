"""Joins steps that PyTorch says in one call: `x[:, 0, 1:]`, `x.chunk(3)` and `torch.stack`.

The joined steps have kinds that start with `torch.`. They exist only between here and the writers.
"""

from collections.abc import Callable
from dataclasses import replace
from itertools import pairwise
from typing import Any

from graphconv.export.lowering import without_dead_steps
from graphconv.export.to_torch.recurrent_stacks import with_recurrent_stacks
from graphconv.ir import Attributes, Index, Program, Step, Value, is_unknown
from graphconv.ops import replaced


def with_idioms(program: Program) -> Program:
    steps = [replace(step, regions=tuple(map(with_idioms, step.regions))) for step in program.steps]
    program = with_recurrent_stacks(replace(program, steps=steps))
    for join in (_as_split, _as_subscript, _as_stack):
        program = _joined(program, join)
    return program


def _joined(program: Program, join: Callable[[Step, "_Context"], Step | None]) -> Program:
    context = _Context(program)
    steps = []
    for step in program.steps:
        if step.outputs and step.outputs[0] not in context.made:
            steps.append(join(step, context) or step)
            context.made.update(dict.fromkeys(steps[-1].outputs, steps[-1]))
    return without_dead_steps(replace(program, steps=steps))


class _Context:
    def __init__(self, program: Program) -> None:
        self.index = Index(program)
        self.made: dict[Value, Step] = {}
        """The new step that gives each value so far."""
        self._outputs = set(program.outputs)

    def private_maker(self, value: Value, kind: str) -> Step | None:
        """The step of that kind which gives `value` for one reader alone."""
        step = self.made.get(value)
        is_private = len(self.index.users(value)) == 1 and value not in self._outputs
        return step if step and step.kind == kind and is_private else None


def _as_split(step: Step, context: _Context) -> Step | None:
    """Slices that cut one tensor into adjacent parts."""
    if step.kind != "slice" or not isinstance(step.attrs["start"], int):
        return None
    x, axis = step.reads[0], step.attrs["axis"]
    readers = context.index.users(x)
    if step is not next(each for each in readers if each.kind == "slice") or not isinstance(x.dims[axis], int):
        return None
    parts = [each for each in readers if each.kind == "slice" and (each.attrs["axis"], each.attrs["step"]) == (axis, 1)]
    if (
        len(parts) < 2
        or step not in parts
        or not all(type(each.attrs[key]) is int for each in parts for key in _BOUNDS)
    ):
        return None
    parts.sort(key=lambda each: each.attrs["start"])
    are_adjacent = all(a.attrs["stop"] == b.attrs["start"] for a, b in pairwise(parts))
    is_whole = parts[0].attrs["start"] == 0 and parts[-1].attrs["stop"] == x.dims[axis]
    if not are_adjacent or not is_whole or len(parts) == x.dims[axis] or len(parts) > _MOST_PARTS:
        return None
    return Step("torch.split", (x,), tuple(each.outputs[0] for each in parts), Attributes(axis=axis), nodes=step.nodes)


_BOUNDS = ("start", "stop")
_MOST_PARTS = 8


def _as_subscript(step: Step, context: _Context) -> Step | None:
    """Slices of several axes, and a slice of one element whose axis is then dropped."""
    if step.kind not in ("slice", "reshape") or step.attrs.get("step", 1) < 0:
        return None
    earlier = context.private_maker(step.reads[0], "torch.subscript")
    entries: dict[int, Any] = dict(earlier.attrs["entries"]) if earlier else {}
    if not all(isinstance(entry, tuple) for entry in entries.values()) or step.attrs.get("axis") in entries:
        earlier, entries = None, {}
    if step.kind == "slice":
        entries[step.attrs["axis"]] = tuple(step.attrs[name] for name in ("start", "stop", "step"))
    else:
        sliced = step.reads[0].shape or ()
        dropped = [axis for axis in entries if sliced[axis] == 1]
        kept = tuple(dim for axis, dim in enumerate(sliced) if axis not in dropped)
        if not dropped or kept != step.attrs["shape"] or any(is_unknown(entries[axis][0]) for axis in dropped):
            return None
        entries |= {axis: entries[axis][0] for axis in dropped}
    inputs = (earlier or step).inputs
    return replace(step, kind="torch.subscript", inputs=inputs, attrs=Attributes(entries=tuple(entries.items())))


def _as_stack(step: Step, context: _Context) -> Step | None:
    """A concatenation along an axis that each part was just given."""
    if step.kind != "concat" or len(step.inputs) < 2:
        return None
    axis, parts = step.attrs["axis"], []
    for part in step.reads:
        maker = context.private_maker(part, "reshape")
        if maker is None or part.dims[axis] != 1 or maker.reads[0].shape != replaced(part.dims, axis):
            return None
        parts.append(maker.reads[0])
    return replace(step, kind="torch.stack", inputs=tuple(parts))
