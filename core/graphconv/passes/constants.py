"""Weights, literals, and the tensors that are computed from them alone."""

import math
from dataclasses import replace
from functools import partial
from typing import cast as as_type

import numpy as np

from graphconv.ir import Array, Role, Step, Value, is_static
from graphconv.ir.dtypes import round_to
from graphconv.ops import Interpreter

SMALL = 1024
"""A literal of up to this many elements is computed at once. Anything else waits until it is read."""
LARGE = 2**22
"""No literal of more elements is made or read by a pass."""

KEEP_ELEMENTS = ("identity", "reshape", "transpose", "expand", "slice", "tile")
"""The kinds whose output holds nothing but elements of their one input."""


class Derived(Value):
    """A tensor that `step` computes from weights and constants. It is computed each time that it is read."""

    __slots__ = ("largest_source", "step", "uniform")

    step: Step
    largest_source: int
    """How many elements the largest stored tensor behind it has."""
    uniform: float | None
    """The number that fills it, where its steps show that there is one."""


def is_constant(value: Value) -> bool:
    """Whether it is a weight, or a constant that needs no step of the program."""
    if value.role is not Role.CONSTANT:
        return value.is_weight
    if value.const is not None:
        return value.const.dtype != object
    return value.data is not None or isinstance(value, Derived)


def count(value: Value) -> int:
    """The number of elements of a tensor whose dimensions are all numbers."""
    return as_type(int, value.size)


def scalar(value: Value | None) -> float | None:
    """The number that every element of a literal has. A weight has none, since training would change it."""
    if value is None or value.role is not Role.CONSTANT:
        return None
    array = value.const
    if array is None:
        return value.uniform if isinstance(value, Derived) else None
    if array.dtype.kind not in "biuf" or not array.size:
        return None
    first: float = array.item(0)
    return first if array.size == 1 or (array == first).all() else None


def literal_array(value: Value | None) -> Array | None:
    """The elements of a constant that is no weight, unless they are too many to read."""
    if value is None or value.is_weight or not is_constant(value) or not is_available(value):
        return None
    return value.array() if is_static(value.shape) and count(value) <= LARGE else None


def is_available(value: Value) -> bool:
    """False for a weight whose elements the file lacks."""
    return value.const is not None or value.data is not None


def derive(step: Step) -> tuple[Derived, ...]:
    """The outputs of a step that reads only constants, as constants."""
    inputs = [value for value in step.inputs if value is not None]
    roles = {value.role for value in inputs}
    role = next((each for each in (Role.PARAMETER, Role.BUFFER) if each in roles), Role.CONSTANT)
    trainable = any(value.role is Role.PARAMETER and value.trainable for value in inputs)
    outputs = tuple(Derived(output.shape, output.dtype, role, trainable=trainable) for output in step.outputs)
    own_step = replace(step, outputs=outputs)
    for output in outputs:
        output.step = own_step
        output.largest_source = largest_source(inputs)
        output.uniform = _uniform(step)
        if all(map(is_available, inputs)):
            is_plain = step.kind == "transpose" and not isinstance(inputs[0], Derived)
            output.data = partial(_transposed, own_step) if is_plain else partial(recompute, output, {})
        if role is Role.CONSTANT and count(output) <= SMALL and all(value.const is not None for value in inputs):
            output.const = recompute(output, {})
    return outputs


def _transposed(step: Step) -> Array:
    """Most derived weights are no more than this, which needs no interpreter."""
    return step.reads[0].array().transpose(step.attrs["perm"])


def largest_source(values: list[Value]) -> int:
    sizes = (value.largest_source if isinstance(value, Derived) else count(value) for value in values)
    return max(sizes, default=0)


def _uniform(step: Step) -> float | None:
    if step.kind == "fill" and isinstance(step.attrs["value"], int | float):
        with np.errstate(all="ignore"):
            return as_type(float, round_to(np.asarray(step.attrs["value"]), step.outputs[0].dtype).item())
    return scalar(step.inputs[0]) if step.kind in KEEP_ELEMENTS else None


def derivation(value: Value) -> list[Step]:
    """The steps that lead from stored tensors to `value`, in order. There are none for a stored one."""
    steps: dict[Step, None] = {}
    pending = [value.step] if isinstance(value, Derived) else []
    while pending:
        step = pending[-1]
        earlier = [each.step for each in step.inputs if isinstance(each, Derived) and each.const is None]
        missing = [each for each in earlier if each not in steps]
        if missing:
            pending += reversed(missing)
        else:
            steps[pending.pop()] = None
    return list(steps)


def sources(value: Value) -> list[Value]:
    """The stored weights that `value` is computed from, the largest first. A stored weight is its own source."""
    read = [value, *(each for step in derivation(value) for each in step.reads)]
    stored = [each for each in dict.fromkeys(read) if each.is_weight and not isinstance(each, Derived)]
    return sorted(stored, key=count, reverse=True)


def recompute(value: Value, given: dict[Value, Array]) -> Array:
    """The elements that `value` has if the stored tensors in `given` hold those arrays."""
    steps = derivation(value)
    last_reader = {each: step for step in steps for each in step.reads}
    arrays = dict(given)
    for step in steps:
        arrays.update((each, each.array()) for each in step.reads if each not in arrays)
        arrays.update(zip(step.outputs, Interpreter().step(step, arrays.__getitem__), strict=True))
        for each in step.reads:
            if last_reader[each] is step:
                arrays.pop(each, None)
    return arrays[value] if value in arrays else value.array()


def is_near(a: float, b: float, dtype: str | None) -> bool:
    """Whether two numbers are one, but for being written with fewer digits or stored in `dtype`."""
    tolerance = {"float16": 2.0**-10, "bfloat16": 2.0**-7}.get(dtype or "", 1e-6)
    return math.isclose(a, b, rel_tol=tolerance)
