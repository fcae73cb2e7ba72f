"""Joins steps that PyTorch says in one call: `x[:, 0, 1:]`, `x.chunk(3)`, `torch.stack` and the like.

The joined steps have kinds that start with `torch.`. They exist only between here and the writers.
"""

from collections.abc import Callable
from dataclasses import replace
from itertools import pairwise
from typing import Any

from graphconv.export.lowering import size_givers, without_dead_steps
from graphconv.export.to_torch.recurrent_stacks import with_recurrent_stacks
from graphconv.export.values import is_stored
from graphconv.ir import Attributes, Index, Program, Step, Value, is_unknown
from graphconv.ops import literal, replaced

_BOUNDS = ("start", "stop")
_MOST_PARTS = 8
_SHUFFLE = (0, 1, 4, 2, 5, 3)
_LEVELS = {"int8": (-128, 127), "uint8": (0, 255), "int16": (-32768, 32767), "uint16": (0, 65535)}


def with_idioms(program: Program) -> Program:
    steps = [replace(step, regions=tuple(map(with_idioms, step.regions))) for step in program.steps]
    program = with_recurrent_stacks(replace(program, steps=steps))
    program = replace(program, steps=[new for step in program.steps for new in _as_pool_and_flatten(step) or [step]])
    joins = _as_split, _as_subscript, _as_stack, _as_pixel_shuffle, _as_normalize, _as_fake_quantize, _as_used_loop
    for join in joins:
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

    def is_read(self, value: Value) -> bool:
        return bool(self.index.users(value)) or value in self._outputs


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


def _as_pixel_shuffle(step: Step, context: _Context) -> Step | None:
    move = context.private_maker(step.reads[0], "transpose") if step.kind == "reshape" else None
    split = move and move.attrs["perm"] == _SHUFFLE and context.private_maker(move.reads[0], "reshape")
    if not split:
        return None
    batch, channels, factor, other_factor, height, width = split.outputs[0].dims
    shapes = (batch, channels * factor * factor, height, width), (batch, channels, height * factor, width * factor)
    if not isinstance(factor, int) or factor != other_factor or (split.reads[0].shape, step.outputs[0].shape) != shapes:
        return None
    return replace(step, kind="torch.pixel_shuffle", inputs=split.inputs, attrs=Attributes(factor=factor))


def _as_normalize(step: Step, context: _Context) -> Step | None:
    """`x / norm(x).clamp(min=epsilon)`"""
    clip = context.private_maker(step.reads[1], "clip") if step.kind == "div" else None
    norm = clip and clip.attrs["max"] is None and context.private_maker(clip.reads[0], "reduce")
    if not clip or not norm or norm.reads[0] is not step.reads[0] or not isinstance(clip.attrs["min"], float):
        return None
    if norm.attrs["mode"] != "l2" or len(norm.attrs["axes"]) != 1 or not norm.attrs["keepdims"]:
        return None
    attrs = Attributes(axis=norm.attrs["axes"][0], epsilon=clip.attrs["min"])
    return replace(step, kind="torch.normalize", inputs=norm.inputs, attrs=attrs)


def _as_fake_quantize(step: Step, context: _Context) -> Step | None:
    """A `quantize` that is undone at once. PyTorch's own function for the pair lets gradients through."""
    quantize = context.made.get(step.reads[0]) if step.kind == "dequantize" else None
    if quantize is None or quantize.kind != "quantize":
        return None
    x, settings = quantize.reads[0], _scale_and_zero(step)
    if settings is None or settings != _scale_and_zero(quantize) or x.type != step.outputs[0].type:
        return None
    if x.dtype != "float32" or quantize.attrs["to"] not in _LEVELS:
        return None
    attrs = Attributes(limits=_LEVELS[quantize.attrs["to"]], rounding=quantize.attrs["rounding"])
    if isinstance(settings[0], Value):
        return replace(step, kind="torch.fake_quantize", inputs=(x, *settings), attrs=attrs, nodes=quantize.nodes)
    inputs = x, literal(settings[0], "float32"), literal(settings[1], "int32")
    return replace(step, kind="torch.fake_quantize", inputs=inputs, attrs=attrs, nodes=quantize.nodes)


def _scale_and_zero(step: Step) -> list[Any] | None:
    """Two numbers, or the two scalars that a dynamically quantised net computes. None for anything else."""
    settings = step.reads[1:]
    if any(value.size != 1 for value in settings):
        return None
    if all(map(is_stored, settings)):
        return [*(value.array().item() for value in settings), 0][:2]
    return settings if len(settings) == 2 and not any(map(is_stored, settings)) else None


def _as_used_loop(step: Step, context: _Context) -> Step | None:
    """A loop without the lists that nothing reads."""
    if step.kind != "loop":
        return None
    (body,) = step.regions
    carried = len(body.inputs) - 2
    kept = [place for place, value in enumerate(step.outputs) if place < carried or context.is_read(value)]
    if not kept or size_givers(Program((), [step], ())):
        return None
    body = without_dead_steps(replace(body, outputs=(body.outputs[0], *(body.outputs[1 + place] for place in kept))))
    return replace(step, outputs=tuple(step.outputs[place] for place in kept), regions=(body,))


def _as_pool_and_flatten(step: Step) -> list[Step] | None:
    """The passes make one reduction of these two. Where its author had a module for the pooling, it is two again."""
    if step.kind != "reduce" or step.attrs["mode"] not in ("mean", "max") or step.attrs["keepdims"]:
        return None
    (x,) = step.reads
    if x.rank < 4 or step.attrs["axes"] != tuple(range(2, x.rank)) or len({node.scope for node in step.nodes}) < 2:
        return None
    pooled = Value((*x.dims[:2], *[1] * (x.rank - 2)), step.outputs[0].dtype)
    pool = replace(step, outputs=(pooled,), attrs=Attributes(step.attrs, keepdims=True))
    return [pool, Step("reshape", (pooled,), step.outputs, Attributes(shape=x.dims[:2]), nodes=step.nodes[-1:])]
