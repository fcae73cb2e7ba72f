"""Works out how often a `While` runs, from its counters.

The body and the condition are built once with a symbol for each whole number in the state. The folded results then
show by how much a counter grows, and what it is compared with.
"""

from collections.abc import Mapping, Sequence

import numpy as np

from graphconv.convert import (
    UNKNOWN,
    Dim,
    Step,
    Symbol,
    TensorType,
    Value,
    at_least,
    is_integer,
    items,
    literal,
    maximum,
    minimum,
    substitute,
    symbol,
    variables,
)

_COMPARISONS = {"less": (1, 0), "less_equal": (1, 1), "greater": (-1, 0), "greater_equal": (-1, 1)}
"""`a` compares with `b` while `sign * (b - a) + slack` is above zero."""


def _whole_number(value: Value | None) -> Dim | None:
    if value is None or value.const is None or value.const.size != 1 or not is_integer(value.dtype):
        return None
    number: Dim = items(value)[0]
    return number


class Counters:
    def __init__(self, first: Sequence[Value]) -> None:
        self._symbols: dict[int, Symbol] = {}
        self._starts: dict[Symbol, Dim] = {}
        for place, value in enumerate(first):
            start = _whole_number(value)
            if start is not None and at_least(start, 0):  # a symbol stands for a size, which is never negative
                self._symbols[place] = symbol(f"state {place} of loop {id(self)}")
                self._starts[self._symbols[place]] = start

    def stand_ins(self, types: Sequence[TensorType]) -> list[Value]:
        """A state of these types, in which each whole number is a symbol."""
        return [
            literal(np.full(shape, self._symbols[place], object), dtype)
            if place in self._symbols and shape in ((), (1,))
            else Value(shape, dtype)
            for place, (shape, dtype) in enumerate(types)
        ]

    def trips(self, after: Sequence[Value], condition: Value, steps: Sequence[Step]) -> Dim:
        """`after` is what the body made of the stand-ins, and `steps` are those that made `condition` of them."""
        growth: dict[Symbol, int] = {}
        for place, counter in self._symbols.items():
            result = _whole_number(after[place])
            if result is not None and isinstance(step := result - counter, int) and step >= 0:
                growth[counter] = step
        makers = {value: step for step in steps for value in step.outputs}
        limits, waiting = [], [condition]
        while waiting:
            step_made = makers.get(waiting.pop())
            if step_made is None:
                return UNKNOWN
            if step_made.kind in ("and", "identity", "reshape"):
                waiting += filter(None, step_made.inputs)
            else:
                limits.append(self._limit(step_made, growth))
        if any(limit is UNKNOWN for limit in limits):
            return UNKNOWN
        trips = limits[0]
        for limit in limits[1:]:
            trips = minimum(trips, limit)
        return trips

    def _limit(self, comparison: Step, growth: Mapping[Symbol, int]) -> Dim:
        """After how many rounds one comparison fails."""
        if comparison.kind not in _COMPARISONS:
            return UNKNOWN
        a, b = map(_whole_number, comparison.inputs)
        if a is None or b is None:
            return UNKNOWN
        sign, slack = _COMPARISONS[comparison.kind]
        gap = sign * (b - a) + slack
        if any(each in self._starts and each not in growth for each in variables(gap)):
            return UNKNOWN
        shrinkage = gap - substitute(gap, {counter: counter + step for counter, step in growth.items()})
        if not isinstance(shrinkage, int) or shrinkage < 1:
            return UNKNOWN
        return maximum((substitute(gap, self._starts) + shrinkage - 1) // shrinkage, 0)
