"""Functions of one variable in a normal form, so that two spellings of a formula can be held against each other.

A formula is multiplied out into a sum of products. What cannot be multiplied out, such as `erf(x / 2)`, is one factor.
"""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any, TypeAlias

from graphconv.passes.constants import is_near

Factor: TypeAlias = tuple[str, tuple[Any, ...]]
"""The name of a function, and the terms of each of its arguments."""
Term: TypeAlias = tuple[tuple[Factor, ...], float]
"""The factors of a product, and its coefficient."""

_MOST_TERMS = 8
_MOST_FACTORS = 6


class NoFormula(Exception):
    """The formula is too long to be a known function, or its terms cancel, which floats do not do faithfully."""


class Formula:
    def __init__(self, terms: Iterable[Term]) -> None:
        sums: dict[tuple[Factor, ...], float] = {}
        for factors, coefficient in terms:
            earlier = sums.get(factors, 0.0)
            if earlier * coefficient < 0 or len(factors) > _MOST_FACTORS:
                raise NoFormula
            sums[factors] = earlier + coefficient
        if len(sums) > _MOST_TERMS:
            raise NoFormula
        self.terms = tuple(sorted(sums.items()))

    def __add__(self, other: Formula | float) -> Formula:
        return Formula(self.terms + formula(other).terms)

    def __mul__(self, other: Formula | float) -> Formula:
        if not self.terms or not formula(other).terms:  # Zero times infinity is not zero.
            raise NoFormula
        return Formula((tuple(sorted(a + b)), m * n) for a, m in self.terms for b, n in formula(other).terms)

    __radd__ = __add__
    __rmul__ = __mul__

    def __neg__(self) -> Formula:
        return self * -1.0

    def __sub__(self, other: Formula | float) -> Formula:
        negated = Formula((factors, -coefficient) for factors, coefficient in formula(other).terms)
        return self + negated

    def __truediv__(self, other: Formula | float) -> Formula:
        number = formula(other).number
        return self * (1 / number if number else call("reciprocal", other))

    def __pow__(self, other: Formula | float) -> Formula:
        exponent = formula(other).number
        if exponent == 2:
            return self * self
        if exponent == 3:
            return self * self * self
        return call("reciprocal", self) if exponent == -1 else call("pow", self, other)

    @property
    def number(self) -> float | None:
        """Its value, if it does not depend on the variable."""
        is_constant = len(self.terms) == 1 and not self.terms[0][0]
        return self.terms[0][1] if is_constant else None

    def equals(self, other: Formula, dtype: str | None) -> bool:
        """Whether both have the same terms, with coefficients that agree as far as `dtype` can tell."""
        return _agree(self.terms, other.terms, dtype)


def formula(value: Formula | float) -> Formula:
    if isinstance(value, Formula):
        return value
    return Formula([((), float(value))] if value else [])


def call(name: str, *arguments: Formula | float) -> Formula:
    """A function that the normal form does not look into."""
    terms = [formula(argument).terms for argument in arguments]
    if name in ("max", "min"):
        terms.sort()
    return Formula([(((name, tuple(terms)),), 1.0)])


X = call("x")


def _agree(a: Any, b: Any, dtype: str | None) -> bool:
    if isinstance(a, tuple):
        return len(a) == len(b) and all(_agree(x, y, dtype) for x, y in zip(a, b, strict=True))
    return is_near(a, b, dtype) if isinstance(a, float) else bool(a == b)
