"""Branches and loops. They cost nothing themselves, since the nodes of their regions are counted."""

import itertools
from collections.abc import Callable, Sequence
from typing import TypeAlias

import numpy as np

from graphconv.ir import UNKNOWN, Array, Dim, Program, TensorType, Value, is_unknown, known
from graphconv.ir.dims import common_shape
from graphconv.ir.dtypes import numpy_dtype
from graphconv.ops.kind import Kind, Trait, define
from graphconv.ops.schema import DIM
from graphconv.ops.shapes import require_equal


class Region:
    """A region as a NumPy rule gets it: calling it with arrays runs its steps."""

    def __init__(self, program: Program, run: Callable[[Sequence[Array]], list[Array]]) -> None:
        self.program = program
        self._run = run

    def __call__(self, *arrays: Array) -> list[Array]:
        return self._run(arrays)


_Programs: TypeAlias = Sequence[Program]


def _if_types(condition: Value, *, regions: _Programs) -> list[TensorType]:
    then, otherwise = (region.outputs for region in regions)
    require_equal(len(then), len(otherwise), "the branches differ in their number of outputs")
    pairs = zip(then, otherwise, strict=True)
    return [TensorType(common_shape(a.shape, b.shape), a.dtype or b.dtype) for a, b in pairs]


def _if(condition: Array, *, regions: Sequence[Region]) -> tuple[Array, ...]:
    then, otherwise = regions
    return tuple(then() if condition.item() else otherwise())


def _loop_types(*inputs: Value | None, trips: Dim, regions: _Programs) -> list[TensorType]:
    (body,) = regions
    state = body.inputs[2:]
    require_equal(len(inputs[2:]), len(state), "the loop's state does not fit its body")
    stacked = [_after_loop(value, trips) for value in body.outputs[1 + len(state) :]]
    return [*map(_after_loop, state), *stacked]


def _after_loop(value: Value, *leading: Dim) -> TensorType:
    """A size that is unknown within the body may be another one after it."""
    if value.shape is None:
        return value.type
    return TensorType((*leading, *(UNKNOWN if is_unknown(dim) else dim for dim in value.shape)), value.dtype)


def _loop(
    limit: Array | None = None, condition: Array | None = None, *first: Array, trips: Dim, regions: Sequence[Region]
) -> tuple[Array, ...]:
    (body,) = regions
    state = list(first)
    collected_values = body.program.outputs[1 + len(state) :]
    collected: list[list[Array]] = [[] for _ in collected_values]
    going = np.array(True) if condition is None else condition
    for iteration in itertools.count() if limit is None else range(int(limit.item())):
        if not going.item():
            break
        going, *results = body(np.array(iteration, np.int64), going, *state)
        state = results[: len(state)]
        for arrays, array in zip(collected, results[len(state) :], strict=True):
            arrays.append(array)
    return (*state, *map(_stacked, collected, collected_values))


def _stacked(arrays: list[Array], value: Value) -> Array:
    if arrays:
        return np.stack(arrays)
    return np.empty((0, *(known(dim) or 0 for dim in value.shape or ())), numpy_dtype(value.dtype))


define(
    Kind(
        "if",
        "The outputs of one of two regions, which take no inputs.",
        inputs=["condition"],
        regions=["then", "else"],
        shape=_if_types,
        run=_if,
        traits=Trait.CONTROL,
    ),
    Kind(
        "loop",
        "Runs its body up to `limit` times, while the condition holds. The body takes the iteration's number, the "
        "condition and the state. It gives the next condition, the next state, and values to collect. The outputs are "
        "the last state, then the collected values, stacked. `trips` is the number of iterations, if that is known.",
        inputs=["limit?", "condition?", "*state?"],
        attributes={"trips": DIM.defaulting_to(UNKNOWN)},
        regions=["body"],
        shape=_loop_types,
        run=_loop,
        traits=Trait.CONTROL,
    ),
)
