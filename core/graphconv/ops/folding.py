"""Works out small constants while a graph is built, which is what resolves shape arithmetic."""

from collections.abc import Callable
from typing import Any

import numpy as np

from graphconv.ir import Array, Role, Step, Symbol, Value, is_static, is_unknown, product
from graphconv.ir.dtypes import cast, is_integer
from graphconv.ops.kind import KINDS, number

FOLD_LIMIT = 1024
"""The most elements of a constant that are read or computed while a graph is built."""


def _equal(a: Array, b: Array) -> Array:
    """An open dimension is never negative, and exporters test for -1."""
    if not any(x.dtype != object and (x < 0).all() for x in (a, b)):
        raise TypeError("open dimensions cannot be compared")
    return np.asarray(a == b)


def _cast(x: Array, to: str) -> Array:
    if not is_integer(to):
        raise TypeError("an open dimension is a whole number")
    return x


_ON_SYMBOLS: dict[str, Callable[..., Any] | None] = {
    **dict.fromkeys(("identity", "reshape", "expand", "slice", "concat", "gather", "where", "transpose")),
    **dict.fromkeys(("add", "sub", "mul", "neg", "floor_div", "reduce")),
    "trunc_div": np.floor_divide,
    "equal": _equal,
    "cast": _cast,
}
"""The kinds that also work on shapes with open dimensions; None where the usual rule does."""


def is_small(value: Value) -> bool:
    """An empty axis counts as 1, since reducing over it brings the others back."""
    return is_static(value.shape) and number(product(dim or 1 for dim in value.dims)) <= FOLD_LIMIT


def fold(step: Step) -> None:
    """Mark the outputs as constants if no input's or weight's values reach them, and compute the small ones."""
    if step.kind == "shape":
        source = step.inputs[0]
        if source is not None and source.shape is not None:
            _store(step.outputs[0], np.array(source.shape, object))
        return
    inputs = []
    for value in filter(None, step.inputs):
        if value.const is None and value.role is not Role.CONSTANT:
            return
        inputs.append(value)
    if not KINDS[step.kind].folds:
        return
    if all(x.role is Role.CONSTANT for x in inputs):
        for output in step.outputs:
            output.role = Role.CONSTANT
    if all(x.const is not None for x in inputs) and all(map(is_small, step.outputs)):
        for output, array in zip(step.outputs, _compute(step), strict=False):
            _store(output, np.asarray(array))


def _compute(step: Step) -> tuple[Any, ...]:
    arrays = [None if value is None else value.const for value in step.inputs]
    rule = KINDS[step.kind].run
    if any(array is not None and array.dtype == object for array in arrays):
        rule = (_ON_SYMBOLS[step.kind] or rule) if step.kind in _ON_SYMBOLS else None
    if rule is None:
        return ()
    try:
        with np.errstate(all="ignore"):
            result = rule(*arrays, **step.attrs)
    except (TypeError, ValueError, IndexError, ArithmeticError):  # the value stays unknown, and its readers say so
        return ()
    return result if isinstance(result, tuple) else (result,)


def _store(value: Value, array: Array) -> None:
    items = array.ravel().tolist() if array.dtype == object else []
    symbols = [item for item in items if isinstance(item, Symbol)]
    if any(isinstance(item, int) and not -(2**63) <= item < 2**63 for item in items):
        return
    with np.errstate(all="ignore"):
        value.const = array if symbols else cast(array, value.dtype)
    if not any(map(is_unknown, symbols)):
        value.role = Role.CONSTANT
