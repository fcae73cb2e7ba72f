"""Turns a derived weight back into steps where storing it would change how the net trains, or would waste space."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from graphconv.ir import Array, Program, Role, Step, Value, all_steps
from graphconv.ops import KINDS, number
from graphconv.passes.constants import SMALL, Derived, count, derivation, literal_array, sources

_REARRANGING = ("identity", "reshape", "transpose", "slice", "concat", "gather")


def with_trainable_weights(program: Program) -> Program:
    """`program`, in which a derived parameter is left only where its elements are stored ones that no other has."""
    read = dict.fromkeys([*(value for step in all_steps(program) for value in step.reads), *program.outputs])
    constants = [value for value in read if value.is_weight or isinstance(value, Derived)]
    unfit = {value for value in constants if isinstance(value, Derived) and not _can_be_stored(value)}
    unfit |= _tied(constants, unfit)
    return _with_steps(program, unfit) if unfit else program


def _can_be_stored(value: Derived) -> bool:
    steps = derivation(value)
    if any(step.kind in ("quantize", "dequantize") for step in steps):
        return False
    if value.role is Role.PARAMETER:
        return all(step.kind in _REARRANGING and _moves_only_parameters(step) for step in steps)
    return count(value) <= max(SMALL, 4 * value.largest_source)


def _moves_only_parameters(step: Step) -> bool:
    if step.kind == "gather":
        indices = literal_array(step.reads[1])
        return indices is not None and indices.size == step.reads[0].dims[step.attrs["axis"]]
    return all(value.role is Role.PARAMETER for value in step.reads)


def _tied(constants: Iterable[Value], unfit: set[Value]) -> set[Value]:
    """The derived parameters that share an element of a stored one with another tensor, or hold one twice."""
    holders: dict[Value, list[Value]] = defaultdict(list)
    for value in constants:
        for source in sources(value):
            if source.role is Role.PARAMETER:
                holders[source].append(value)
    tied: set[Value] = set()
    for source, values in holders.items():
        if len(values) == 1 and not any(step.kind in ("concat", "gather") for step in derivation(values[0])):
            continue
        if source in values or unfit.intersection(values) or _overlap(source, values):
            tied.update(value for value in values if isinstance(value, Derived))
    return tied


def _overlap(source: Value, values: list[Value]) -> bool:
    """Whether an element of `source` occurs twice in `values`. It follows the elements' places, and reads no weight."""
    if sum(count(value) for value in values if sources(value) == [source]) > count(source):
        return True
    places = np.concatenate([_places(source, value).ravel() for value in values])
    return bool(np.bincount(places)[1:].max(initial=0) > 1)


def _places(source: Value, value: Value) -> Array:
    """For each element of `value`, its place in `source` counted from 1, or 0 if it comes from elsewhere."""
    arrays = {each: np.broadcast_to(np.int64(0), [*map(number, each.dims)]) for each in sources(value)}
    arrays[source] = np.arange(1, count(source) + 1).reshape(arrays[source].shape)
    for step in derivation(value):
        run = KINDS[step.kind].run
        assert run is not None
        arrays[step.outputs[0]] = run(*(arrays[x] if x in arrays else x.array() for x in step.reads), **step.attrs)
    return arrays[value]


def _with_steps(program: Program, unfit: set[Value]) -> Program:
    """Put the steps behind each unfit value just before its first reader."""
    computed: dict[Value, Value] = {}
    steps: list[Step] = []

    def compute(values: Iterable[Value]) -> None:
        for value in values:
            if value in unfit and value not in computed:
                steps.extend(_unfolded(derivation(value), computed))

    for step in program.steps:
        compute(step.reads)
        steps.append(_reading(step, computed))
    compute(program.outputs)
    return Program(program.inputs, steps, tuple(computed.get(value, value) for value in program.outputs))


def _unfolded(steps: list[Step], computed: dict[Value, Value]) -> list[Step]:
    result = []
    for step in steps:
        if step.outputs[0] not in computed:
            reading = _reading(step, computed)
            computed.update((output, Value(*output.type)) for output in step.outputs)
            result.append(replace(reading, outputs=tuple(computed[output] for output in step.outputs)))
    return result


def _reading(step: Step, computed: dict[Value, Value]) -> Step:
    """`step`, reading the computed values in the place of the derived ones."""
    if computed.keys().isdisjoint(step.reads):
        return step
    regions = tuple(
        Program(
            region.inputs,
            [_reading(inner, computed) for inner in region.steps],
            tuple(computed.get(value, value) for value in region.outputs),
        )
        for region in step.regions
    )
    return replace(step, inputs=tuple(value and computed.get(value, value) for value in step.inputs), regions=regions)
