"""Runs the ops of a region through the core's interpreter, in float64, so that rounding hides nothing."""

from collections.abc import Callable, Mapping, Sequence
from functools import reduce
from typing import TypeAlias

import numpy as np

from graphconv.compare.view.constants import Constant
from graphconv.compare.view.ops import AFFINE, Op, has_trait
from graphconv.compare.view.stages import as_mask, folded
from graphconv.ir import Array, Step, Value, all_steps
from graphconv.ir.dtypes import cast, is_complex, is_float, is_integer
from graphconv.ops import Interpreter, Trait

Values: TypeAlias = dict[Op, Array]
Watcher: TypeAlias = Callable[[Op, Sequence[Array | None], Array], Array]
"""Gets an op, its inputs and its result, and gives the result to go on with."""

ROUNDINGS = ("floor", "ceil", "round", "trunc", "floor_div", "trunc_div", "mod", "fmod", "quantize")
_JUMPING = (*ROUNDINGS, "sign", "threshold", "shrink")
_MOST_TRIPS = 4096


def is_runnable(op: Op) -> bool:
    """Whether NumPy gives what the net gives, and in bounded time."""
    if op.kind == "input" or not all(constant.is_readable for constant in op.constants):
        return False
    if op.step is None:
        return True
    inner = (step for body in op.step.regions for step in all_steps(body))
    return all(map(_can_run, (op.step, *inner)))


def _can_run(step: Step) -> bool:
    """On a probe, a loop that only its condition ends might never end."""
    if step.kind != "loop":
        return not has_trait(step.kind, Trait.RANDOM | Trait.OPAQUE)
    limit = step.inputs[0] if step.inputs else None
    return limit is not None and limit.const is not None and bool(limit.const.size) and limit.const.max() <= _MOST_TRIPS


def is_discrete(op: Op) -> bool:
    """Whether its result jumps as its inputs change."""
    return op.kind in _JUMPING or is_integer(op.dtype) or op.dtype == "bool"


class Evaluator:
    """Runs some ops again and again. It reads their constants once."""

    def __init__(self, ops: Sequence[Op], wide: bool = True) -> None:
        self._ops, self._wide = ops, wide
        self._constants: dict[tuple[Op, int], Array] = {}
        self._stages = {op: folded(op.stages) for op in ops if op.stages}

    def run(
        self, leaves: Mapping[Op, Array], watch: Watcher | None = None, jitter: Callable[[Array], Array] | None = None
    ) -> Values:
        """`jitter` is applied to each operand of floats, to see how much the region magnifies rounding."""
        values, interpreter = dict(leaves), Interpreter(wide=self._wide)
        with np.errstate(all="ignore"):
            for op in self._ops:
                arrays = [self._operand(op, slot, values, jitter) for slot in range(len(op.inputs))]
                result = _result(op, arrays, interpreter)
                if op.stages:
                    scale, shift, terms = self._stages[op]
                    result = result * scale + shift
                    result = result if jitter is None else result + (jitter(np.ones_like(result)) - 1) * terms
                values[op] = result if watch is None else watch(op, arrays, result)
        return values

    def _operand(self, op: Op, slot: int, values: Values, jitter: Callable[[Array], Array] | None) -> Array | None:
        each = op.inputs[slot]
        if isinstance(each, Constant):
            if (op, slot) not in self._constants:
                self._constants[op, slot] = self._converted(op, slot, each.read())
            return self._constants[op, slot]
        if each is None:
            return None
        array = self._converted(op, slot, each.seen(values[each.op]))
        return jitter(array) if jitter and array.dtype.kind in "fc" and not is_discrete(op) else array

    def _converted(self, op: Op, slot: int, array: Array) -> Array:
        """An edge passes through casts that keep its numbers, so an operand may not have the type that its op takes."""
        declared = op.step.inputs[slot] if op.step and slot < len(op.step.inputs) else None
        dtype = declared.dtype if declared else op.dtype
        if op.captured and declared is None:
            dtype = op.captured[slot - len(op.inputs)].dtype
        if not is_float(dtype):
            return array if is_complex(dtype) else cast(array, dtype)
        if is_discrete(op) and dtype != "float64":
            array = array.astype(np.float32)  # a tie in the net is one in float32
        return array.astype(np.float64 if self._wide else np.float32, copy=False)


def _result(op: Op, arrays: Sequence[Array | None], interpreter: Interpreter) -> Array:
    given = [array for array in arrays if array is not None]
    if op.kind == "mask":
        return np.broadcast_to(as_mask(given[0]), op.shape)
    if op.kind == "add" and is_float(op.dtype):
        return np.asarray(reduce(np.add, given))
    if op.step is None or op.kind in AFFINE:
        return given[0]
    if op.kind in ("threshold", "shrink"):  # NumPy holds float32 against their bounds as the nets do
        return Interpreter().evaluate(op.step, [given[0].astype(np.float32)])[0].astype(np.float64)
    values = (*op.step.inputs[: len(arrays) - len(op.captured)], *op.captured)
    known: dict[Value | None, Array | None] = dict(zip(values, arrays, strict=False))

    def fetch(value: Value) -> Array:
        array = known.get(value)
        return interpreter.stored(value) if array is None else array

    return interpreter.step(op.step, fetch)[op.port]
