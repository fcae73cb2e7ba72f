"""Works out small constants while a graph is built, which is what resolves shape arithmetic."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from graphconv.errors import GraphconvError
from graphconv.ir import (
    Array,
    Dim,
    Role,
    Step,
    Symbol,
    Value,
    at_least,
    is_static,
    is_unknown,
    maximum,
    minimum,
    product,
)
from graphconv.ir.attributes import symbols_in
from graphconv.ir.dtypes import cast, is_integer
from graphconv.ops.kind import KINDS, Trait
from graphconv.ops.shapes import number

FOLD_LIMIT = 1024
"""The most elements of a constant that are read or computed while a graph is built."""


class _UndecidedError(Exception):
    """The result depends on what the open dimensions turn out to be."""


def _less(a: Dim, b: Dim) -> bool:
    if not (at_least(b, a + 1) or at_least(a, b)):
        raise _UndecidedError
    return at_least(b, a + 1)


def _equal(a: Dim, b: Dim) -> bool:
    """A dimension is never negative, and exporters test for -1. It may well be 0, as an empty cache is."""
    if a != b and not (at_least(a, b + 2) or at_least(b, a + 2) or -1 in (a, b)):
        raise _UndecidedError
    return a == b


def _trunc_div(a: Dim, b: Dim) -> Dim:
    """Sizes are not negative where nets divide them, unless the expression itself says so."""
    is_negative = at_least(-1, a) != at_least(-1, b)
    return -(-a // b) if is_negative else a // b


def _cast(x: Array, to: str) -> Array:
    if not is_integer(to):
        raise _UndecidedError
    return x


def _on_each(function: Callable[[Dim, Dim], Any], a: Array, b: Array) -> Any:
    return np.frompyfunc(function, 2, 1)(a, b)


def _reduce(x: Array, mode: str, **along: Any) -> Any:
    if mode not in ("sum", "prod"):
        raise _UndecidedError
    return getattr(np, mode)(x, axis=along["axes"], keepdims=along["keepdims"])


_ON_PAIRS_OF_DIMS: dict[str, Callable[[Dim, Dim], Any]] = {
    "add": lambda a, b: a + b,
    "sub": lambda a, b: a - b,
    "mul": lambda a, b: a * b,
    "floor_div": lambda a, b: a // b,
    "trunc_div": _trunc_div,
    "mod": lambda a, b: a % b,
    "min": minimum,
    "max": maximum,
    "equal": _equal,
    "not_equal": lambda a, b: not _equal(a, b),
    "less": _less,
    "greater": lambda a, b: _less(b, a),
    "less_equal": lambda a, b: not _less(b, a),
    "greater_equal": lambda a, b: not _less(a, b),
}
_ON_SYMBOLS: dict[str, Callable[..., Any]] = {
    **{kind: partial(_on_each, function) for kind, function in _ON_PAIRS_OF_DIMS.items()},
    "neg": np.negative,
    "where": np.where,
    "cast": _cast,
    "reduce": _reduce,
}
"""The rules for whole numbers among which there are symbols. Kinds that only move data need none."""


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
    for value in step.inputs:
        if value is not None and value.const is None and value.role is not Role.CONSTANT:
            return
    if not KINDS[step.kind].folds:
        return
    inputs = [value for value in step.inputs if value is not None]
    if all(x.role is Role.CONSTANT for x in inputs) and not any(map(is_unknown, symbols_in(step.attrs))):
        for output in step.outputs:
            output.role = Role.CONSTANT
    if all(x.const is not None for x in inputs) and all(map(is_small, step.outputs)):
        for output, array in zip(step.outputs, _compute(step), strict=False):
            _store(output, np.asarray(array))


def _compute(step: Step) -> tuple[Any, ...]:
    arrays = [None if value is None else value.const for value in step.inputs]
    rule = _rule_for(step, has_symbols=any(array is not None and array.dtype == object for array in arrays))
    if rule is None:
        return ()
    try:
        with np.errstate(all="ignore"):
            result = rule(*arrays, **step.attrs)
    # NumPy refuses constants that make no sense, such as an index out of range. Whoever needs the value says so.
    except (_UndecidedError, GraphconvError, TypeError, ValueError, IndexError, ArithmeticError):
        return ()
    return result if isinstance(result, tuple) else (result,)


def _rule_for(step: Step, has_symbols: bool) -> Callable[..., Any] | None:
    kind = KINDS[step.kind]
    if step.kind == "fill" and isinstance(step.attrs["value"], Symbol):
        return lambda shape, value, dtype: np.full(shape, value, object)
    if symbols_in(step.attrs):
        return None
    if not has_symbols or Trait.MOVES_DATA in kind.traits:
        return kind.run
    is_whole = all(value is None or is_integer(value.dtype) or value.dtype == "bool" for value in step.inputs)
    return _ON_SYMBOLS.get(step.kind) if is_whole else None


def _store(value: Value, array: Array) -> None:
    elements = array.ravel().tolist() if array.dtype == object else []
    symbols = [element for element in elements if isinstance(element, Symbol)]
    if any(isinstance(element, int) and not -(2**63) <= element < 2**63 for element in elements):
        return
    with np.errstate(all="ignore"):
        value.const = array if symbols else cast(array, value.dtype)
    if not any(map(is_unknown, symbols)):
        value.role = Role.CONSTANT
