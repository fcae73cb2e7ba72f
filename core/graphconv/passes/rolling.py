"""Sees a cell that Python code applies step by step, as in a loop over `nn.LSTMCell`, as one recurrent layer."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

from graphconv.ir import Attributes, Index, Program, Step, Value
from graphconv.ir.programs import in_data_flow_order
from graphconv.ops import Emitter
from graphconv.ops.kinds.layers.recurrent import RECURRENT_MASK
from graphconv.passes.constants import scalar
from graphconv.passes.engine import joined

_H, _C, _PROJECTION = 5, 6, 7
"""Places among the inputs of `recurrent`."""


class _Turn(NamedTuple):
    """One turn of the loop."""

    cell: Step
    before: list[Value | None]
    """The h, and for an LSTM the c, that it starts from. None stands for zeros."""
    after: list[Value]
    """The same for the next turn. A masked c that nothing reads is left out."""
    mask: Value | None
    """[batch, 1]. Where it is false, the state stays as it was."""
    steps: list[Step]
    """The cell, and the steps that apply the mask."""


def with_rolled_cells(program: Program) -> Program:
    """A loop stays as it is if its inputs depend on its own outputs, as a decoder's do, and so do those after it."""
    if sum(map(_is_cell, program.steps)) < 2:
        return program
    loops = [(turns, _as_layer(turns)) for turns in _loops(program)]
    placed = set(_with_layers(program, loops))
    return replace(program, steps=_with_layers(program, [loop for loop in loops if placed.issuperset(loop[1])]))


def _with_layers(program: Program, loops: Sequence[tuple[list[_Turn], list[Step]]]) -> list[Step]:
    """The steps with each loop's layer in its place. A layer that would wait for its own outputs is left out."""
    replacements: dict[Step, list[Step]] = {step: [] for turns, _ in loops for turn in turns for step in turn.steps}
    replacements.update((turns[0].cell, layer) for turns, layer in loops)
    return in_data_flow_order([new for step in program.steps for new in replacements.get(step, [step])])


def _is_cell(step: Step) -> bool:
    return step.kind == "recurrent" and step.outputs[0].dims[0] == 1 and len(step.inputs) <= RECURRENT_MASK


def _inputs(cell: Step) -> list[Value | None]:
    return [*cell.inputs, *[None] * (RECURRENT_MASK - len(cell.inputs))]


def _turn(cell: Step, index: Index) -> _Turn:
    count = 2 if cell.attrs["cell"] == "lstm" else 1
    before, new = _inputs(cell)[_H : _H + count], list(cell.outputs[1 : 1 + count])
    used = [pair for pair in zip(new, before, strict=True) if pair[0] is new[0] or index.users(pair[0])]
    choices = [found for pair in used if (found := _masking(index, *pair))]
    if len(choices) < len(used) or len({choice.reads[0] for choice in choices}) > 1:
        return _Turn(cell, before, new, None, [cell])
    return _Turn(cell, before, [choice.outputs[0] for choice in choices], choices[0].reads[0], [cell, *choices])


def _masking(index: Index, new: Value, old: Value | None) -> Step | None:
    """The `where(mask, new, old)` that alone reads the new state, and keeps or replaces whole rows of it."""
    readers = index.users(new)
    if len(readers) != 1 or readers[0].kind != "where" or readers[0].outputs[0].type != new.type:
        return None
    mask, chosen, otherwise = readers[0].reads
    is_old = otherwise is old if old else scalar(otherwise) == 0
    return readers[0] if chosen is new and is_old and mask.type == ((new.dims[0], 1), "bool") else None


def _layer_of(turn: _Turn) -> tuple[object, ...]:
    """What all turns of one loop share."""
    inputs = _inputs(turn.cell)
    return turn.cell.attrs["cell"], turn.mask is None, *inputs[1:_H], inputs[_PROJECTION]


def _loops(program: Program) -> Iterator[list[_Turn]]:
    """The runs of turns of which other steps read nothing but what a layer gives: every h, and the last c."""
    index, outputs = Index(program), set(program.outputs)
    by_last_state: dict[tuple[object, ...], list[_Turn]] = {}
    for turn in (_turn(step, index) for step in program.steps if _is_cell(step)):
        turns = by_last_state.pop((*_layer_of(turn), *turn.before), [])
        turns.append(turn)
        by_last_state[(*_layer_of(turn), *turn.after)] = turns
    for turns in by_last_state.values():
        inside = {step for turn in turns for step in turn.steps}
        results = {value for step in inside for value in step.outputs}
        read = {value for value in results if value in outputs or not inside.issuperset(index.users(value))}
        if len(turns) > 1 and read <= {*turns[-1].after, *(turn.after[0] for turn in turns)}:
            yield turns


def _as_layer(turns: Sequence[_Turn]) -> list[Step]:
    emit, first = Emitter(), turns[0]
    x = emit("concat", *(turn.cell.reads[0] for turn in turns), axis=0)
    rows = [emit.reshape(turn.mask, (1, turn.mask.dims[0])) for turn in turns if turn.mask]
    mask = emit("concat", *rows, axis=0) if rows else None
    how = {"cell": first.cell.attrs["cell"], "repeats_output": bool(rows)}
    every, *last = emit.several("recurrent", x, *_inputs(first.cell)[1:], mask, **how)
    if mask and first.before[0]:  # until its first step, a layer gives zeros and the loop its first state
        has_begun = emit("not_equal", emit("scan", emit.cast(mask, "int64"), axis=0), 0)
        every = emit("where", emit.unsqueeze(has_begun, [2]), every, first.before[0])
    results = [(emit.select(every, 0, time), turn.after[0]) for time, turn in enumerate(turns[:-1])]
    results += zip(last, turns[-1].after, strict=False)
    steps = [*emit.steps, *(Step("identity", (new,), (old,), Attributes()) for new, old in results)]
    nodes = joined(*(turn.cell.nodes for turn in turns))
    return [replace(step, nodes=nodes) for step in steps]
