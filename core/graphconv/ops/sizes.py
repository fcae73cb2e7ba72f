"""The numbers that a program's open and unknown sizes have in one run."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from graphconv.errors import GraphconvError
from graphconv.ir import UNKNOWN, Array, Dim, Symbol, Value, is_static, is_unknown, shape_text, substitute, variables
from graphconv.ir.dtypes import cast


class Sizes:
    """Learns each size from the first array that has it, and puts the numbers into attributes and constants."""

    def __init__(self) -> None:
        self.numbers: dict[Symbol, int] = {}

    def learn(self, value: Value, array: Array) -> None:
        """`array` holds the elements of `value`. An unknown size may be another one each time that a loop gives it."""
        if value.shape is None or is_static(value.shape):
            return
        if len(value.shape) == array.ndim:
            for dim, size in sorted(zip(value.shape, array.shape, strict=True), key=_variables_first):
                self._learn_dim(dim, size)
        expected = self.resolve(value.shape)
        if is_static(expected) and expected != array.shape:
            raise GraphconvError(
                f"{value.name or 'a tensor'} is {shape_text(array.shape)}, "
                f"but the graph has it as {shape_text(value.shape)}, which is {shape_text(expected)} here"
            )

    def _learn_dim(self, dim: Dim, size: int) -> None:
        if not isinstance(dim, Symbol) or dim is UNKNOWN:
            return
        if is_unknown(dim) and variables(dim) == [dim]:
            self.numbers[dim] = size
            return
        rest = substitute(dim, self.numbers)
        if len(unbound := variables(rest)) == 1 and (solution := _solve(rest, unbound[0], size)) is not None:
            self.numbers[unbound[0]] = solution

    def resolve(self, attribute: Any) -> Any:
        """An attribute or a shape with numbers for the symbols that have one."""
        if isinstance(attribute, Symbol):
            return substitute(attribute, self.numbers)
        return tuple(map(self.resolve, attribute)) if type(attribute) is tuple else attribute

    def constant(self, value: Value) -> Array:
        """The elements of a weight or a constant."""
        array = value.array()
        if value.const is None or array.dtype != object or not any(isinstance(x, Symbol) for x in array.flat):
            return array
        elements: Sequence[Any] = self.resolve(tuple(array.flat))
        if any(isinstance(element, Symbol) for element in elements):
            raise GraphconvError("it needs a size that no earlier step has given")
        return cast(np.array(elements).reshape(array.shape), value.dtype)


def _variables_first(pair: tuple[Dim, int]) -> int:
    return len(variables(pair[0]))


def _solve(dim: Dim, variable: Symbol, size: int) -> int | None:
    """The value of `variable` for which `dim` is `size`, if `dim` is a multiple of it plus a number."""
    offset = substitute(dim, {variable: 0})
    slope = (dim - offset) // variable
    if isinstance(offset, int) and isinstance(slope, int) and slope and (size - offset) % slope == 0:
        return (size - offset) // slope
    return None
