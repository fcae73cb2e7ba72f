"""Turns a derived weight back into steps where storing it would change how the net trains, or would waste space."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from graphconv.ir import Array, Program, Role, Step, Value, all_steps
from graphconv.ops import evaluate, number
from graphconv.passes.constants import SMALL, Derived, count, derivation, largest_source, literal_array, sources
from graphconv.passes.ranges import keeps_values

_REARRANGING = ("identity", "reshape", "transpose", "slice", "concat", "gather")


def with_trainable_weights(program: Program) -> Program:
    """`program`, in which a derived parameter is left only where it holds stored elements that no other tensor has."""
    program = _with_steps(program, _unfit_to_store(_constants(program)))
    return _with_steps(program, _tied(_constants(program)))


def _constants(program: Program) -> list[Value]:
    read = dict.fromkeys([*(value for step in all_steps(program) for value in step.reads), *program.outputs])
    return [value for value in read if value.is_weight or isinstance(value, Derived)]


def _unfit_to_store(constants: list[Value]) -> set[Value]:
    """Dequantised weights, arithmetic on parameters, and constants much larger than what they come from."""
    unfit: set[Value] = set()
    for value in constants:
        for step in derivation(value):
            output = step.outputs[0]
            if output.role is Role.PARAMETER:
                fits = _only_moves_parameters(step) and unfit.isdisjoint(step.reads)
            else:
                fits = count(output) <= max(SMALL, 4 * largest_source([output]))
            is_quantised = step.kind in ("quantize", "dequantize")
            if not fits or is_quantised or (output.is_weight and not unfit.isdisjoint(step.reads)):
                unfit.update(step.outputs)
    return unfit


def _only_moves_parameters(step: Step) -> bool:
    if step.kind == "cast":
        return keeps_values(step.reads[0].dtype, step.attrs["to"])
    if step.kind == "gather":
        return literal_array(step.reads[1]) is not None
    return step.kind in _REARRANGING and all(value.role is Role.PARAMETER for value in step.reads)


def _tied(constants: list[Value]) -> set[Value]:
    """The derived parameters that share elements of a stored one, or that leave some of them unused."""
    holders: dict[Value, list[Value]] = defaultdict(list)
    for value in constants:
        for source in sources(value):
            if source.role is Role.PARAMETER:
                holders[source].append(value)
    tied: set[Value] = set()
    for source, values in holders.items():
        steps = [step for value in values for step in derivation(value)]
        is_whole = len(values) == 1 and not any(step.kind in ("slice", "concat", "gather") for step in steps)
        if not is_whole and not _is_partition(source, values):
            tied.update(step.outputs[0] for step in steps)
    return tied


def _is_partition(source: Value, values: list[Value]) -> bool:
    """Whether each element of `source` occurs just once in `values`. It follows places, and reads no weight."""
    if sum(map(count, values)) < count(source):
        return False
    if sum(count(value) for value in values if sources(value) == [source]) > count(source):
        return False
    places = np.concatenate([_places(source, value).ravel() for value in values])
    return bool((np.bincount(places, minlength=count(source) + 1)[1:] == 1).all())


def _places(source: Value, value: Value) -> Array:
    """For each element of `value`, its place in `source` counted from 1, or 0 if it comes from elsewhere."""
    arrays = {each: np.broadcast_to(np.int64(0), [*map(number, each.dims)]) for each in sources(value)}
    arrays[source] = np.arange(1, count(source) + 1).reshape(arrays[source].shape)
    for step in derivation(value):
        inputs = [arrays[each] if each in arrays else each.array() for each in step.reads]
        arrays[step.outputs[0]] = inputs[0] if step.kind == "cast" else evaluate(step, inputs)[0]
    return arrays[value]


def _with_steps(program: Program, unfit: set[Value]) -> Program:
    """Put the steps behind each unfit value just before its first reader."""
    if not unfit:
        return program
    computed: dict[Value, Value] = {}
    steps: list[Step] = []

    def compute(values: Iterable[Value]) -> None:
        for value in values:
            if value in unfit and value not in computed:
                steps.extend(_unfolded(value, unfit, computed))

    for step in program.steps:
        compute(step.reads)
        steps.append(_reading(step, computed))
    compute(program.outputs)
    return Program(program.inputs, steps, tuple(computed.get(value, value) for value in program.outputs))


def _unfolded(value: Value, unfit: set[Value], computed: dict[Value, Value]) -> list[Step]:
    """The steps that compute `value` from tensors which are fit to be stored, or are computed already."""
    needed, backwards = {value}, []
    for step in reversed(derivation(value)):
        if not needed.isdisjoint(step.outputs) and step.outputs[0] in unfit and step.outputs[0] not in computed:
            needed.update(step.reads)
            backwards.append(step)
    steps = []
    for step in reversed(backwards):
        computed.update((output, Value(*output.type)) for output in step.outputs)
        steps.append(replace(_reading(step, computed), outputs=tuple(computed[output] for output in step.outputs)))
    return steps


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
