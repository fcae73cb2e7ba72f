"""Expressions of open dimensions, such as `12*seq` or `(h+1)//2`.

A Symbol takes part in arithmetic as a whole number does, so each shape and cost rule is written once, as a plain
formula. It is kept as a polynomial in one normal form, so `2*(n+1)` equals `n+n+2`. What a polynomial cannot hold,
a floor division, a minimum or a maximum, is one factor of it.
"""

from __future__ import annotations

import itertools
import math
from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from typing import TypeAlias

# No real size comes near these bounds, but a file that squares a shape again and again could pass them.
_LONGEST_EXPRESSION = 600
_LARGEST_COEFFICIENT = 2**96
_MOST_CASES = 3
"""How many nested minima and maxima are taken apart to prove an inequality."""


@dataclass(frozen=True, order=True, slots=True)
class _Factor:
    """A variable, or a function of two dimensions."""

    key: str
    """Tells factors apart, and orders them."""
    name: str = field(compare=False)
    """The name of the variable, which is empty for an unknown size, or of the function."""
    operands: tuple[Dim, ...] = field(default=(), compare=False)


_Monomial: TypeAlias = tuple[_Factor, ...]
_Terms: TypeAlias = Mapping[_Monomial, int]


class Symbol:
    """A dimension that has no number yet: a sum of products of factors, each with a whole coefficient."""

    __slots__ = ("_key", "_terms")

    def __init__(self, terms: _Terms) -> None:
        self._terms = dict(sorted(terms.items(), key=lambda term: _degree(term[0]), reverse=True))
        self._key = " + ".join(
            " * ".join([str(coefficient), *(factor.key for factor in monomial)])
            for monomial, coefficient in self._terms.items()
        )

    @property
    def names(self) -> tuple[str, ...]:
        """The named dimensions that decide it. There are none if an unknown size has a part in it."""
        names = tuple(factor.name for factor in _variables(self))
        return names if all(names) else ()

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Symbol) and self._key == other._key and self is not UNKNOWN

    def __hash__(self) -> int:
        return hash(self._key)

    def __deepcopy__(self, memo: object) -> Symbol:
        return self

    def __repr__(self) -> str:
        if not self.names:
            return "?"
        return "".join(_term_text(*term) for term in self._terms.items()).removeprefix("+")

    def __add__(self, other: Dim) -> Dim:
        if not _is_dim(other):
            return NotImplemented
        return _polynomial([*self._terms.items(), *_terms(other).items()], self, other)

    def __mul__(self, other: Dim) -> Dim:
        if not _is_dim(other):
            return NotImplemented
        if other == 0:
            return 0
        pairs = itertools.product(self._terms.items(), _terms(other).items())
        return _polynomial([(tuple(sorted(a + b)), m * n) for (a, m), (b, n) in pairs], self, other)

    __radd__ = __add__
    __rmul__ = __mul__

    def __neg__(self) -> Dim:
        return self * -1

    def __sub__(self, other: Dim) -> Dim:
        return self + -other

    def __rsub__(self, other: Dim) -> Dim:
        return -self + other

    def __floordiv__(self, other: Dim) -> Dim:
        return _floor_divide(self, other) if _is_dim(other) else NotImplemented

    def __rfloordiv__(self, other: Dim) -> Dim:
        return _floor_divide(other, self) if _is_dim(other) else NotImplemented

    def __mod__(self, other: Dim) -> Dim:
        return self - self // other * other

    def __rmod__(self, other: Dim) -> Dim:
        return other - other // self * self


Dim: TypeAlias = int | Symbol


def _degree(monomial: _Monomial) -> tuple[int, _Monomial]:
    return len(monomial), monomial[::-1]


UNKNOWN = Symbol({(_Factor("?", ""),): 1})
"""What a rule writes for a size that it cannot tell. Like NaN, it spreads through arithmetic and equals nothing.

It never stands in the shape of a graph's value: `unknown()` takes its place there.
"""

_SERIAL_NUMBERS = itertools.count()


def symbol(name: str) -> Symbol:
    """The dimension that a file calls `name`."""
    return Symbol({(_Factor(repr(name), name),): 1}) if name else UNKNOWN


def unknown() -> Symbol:
    """A new size that is known only once the net runs. It equals itself, and no other size."""
    return Symbol({(_Factor(f"?{next(_SERIAL_NUMBERS)}", ""),): 1})


def is_unknown(dim: Dim) -> bool:
    """Whether the named dimensions alone do not decide `dim`."""
    return isinstance(dim, Symbol) and not dim.names


def variables(dim: Dim) -> list[Symbol]:
    """The named and unknown sizes that `dim` is an expression of."""
    return [Symbol({(factor,): 1}) for factor in _variables(dim)]


def is_variable(dim: Dim) -> bool:
    """Whether `dim` is one named or unknown size, rather than a number or an expression."""
    return isinstance(dim, Symbol) and variables(dim) == [dim]


def substitute(dim: Dim, sizes: Mapping[Symbol, Dim]) -> Dim:
    """`dim` with each of the variables in `sizes` replaced. It is a number once all of them are."""
    if not isinstance(dim, Symbol) or dim is UNKNOWN:
        return dim

    def value_of(factor: _Factor) -> Dim:
        if factor.operands:
            return _FUNCTIONS[factor.name](*(substitute(each, sizes) for each in factor.operands))
        variable = Symbol({(factor,): 1})
        return sizes.get(variable, variable)

    return sum(math.prod(map(value_of, monomial)) * coefficient for monomial, coefficient in dim._terms.items())


def outermost_operation(dim: Symbol) -> tuple[str, Dim, Dim] | None:
    """An expression as its operator (`+`, `-`, `*`, `//`, `min` or `max`) and two operands. None for a variable."""
    *_, (monomial, coefficient) = dim._terms.items()
    if len(dim._terms) > 1:
        last = _polynomial([(monomial, coefficient)])
        return ("+", dim - last, last) if coefficient > 0 else ("-", dim - last, -last)
    if coefficient != 1:
        return "*", coefficient, Symbol({monomial: 1})
    if len(monomial) > 1:
        return "*", Symbol({monomial[:-1]: 1}), Symbol({monomial[-1:]: 1})
    (factor,) = monomial
    return (factor.name, factor.operands[0], factor.operands[1]) if factor.operands else None


def at_least(a: Dim, b: Dim) -> bool:
    """Whether `a >= b` is certain. A named dimension counts as 1 or more, and an unknown one as 0 or more."""
    return _is_never_negative(a - b, _MOST_CASES)


def minimum(a: Dim, b: Dim) -> Dim:
    if at_least(b, a):
        return a
    return b if at_least(a, b) else _function("min", *sorted((a, b), key=_key))


def maximum(a: Dim, b: Dim) -> Dim:
    if at_least(a, b):
        return a
    return b if at_least(b, a) else _function("max", *sorted((a, b), key=_key))


def _is_dim(thing: object) -> bool:
    return isinstance(thing, Symbol) or hasattr(thing, "__index__")


def _terms(dim: Dim) -> _Terms:
    return dim._terms if isinstance(dim, Symbol) else {(): int(dim)}


def _key(dim: Dim) -> str:
    return dim._key if isinstance(dim, Symbol) else str(dim)


def _variables(dim: Dim) -> list[_Factor]:
    found: dict[_Factor, None] = {}
    for factor in itertools.chain.from_iterable(_terms(dim)):
        inner = [variable for operand in factor.operands for variable in _variables(operand)]
        found.update(dict.fromkeys(inner or [factor]))
    return sorted(found)


def _polynomial(terms: Iterable[tuple[_Monomial, int]], *operands: Dim) -> Dim:
    """The sum of `terms`, which were computed from `operands`."""
    if any(operand is UNKNOWN for operand in operands):
        return UNKNOWN
    sums: Counter[_Monomial] = Counter()
    for monomial, coefficient in terms:
        sums[monomial] += coefficient
    kept = {monomial: coefficient for monomial, coefficient in sums.items() if coefficient}
    if not any(kept):
        return sums[()]
    if max(map(abs, kept.values())) >= _LARGEST_COEFFICIENT:
        return UNKNOWN
    result = Symbol(kept)
    return result if len(result._key) <= _LONGEST_EXPRESSION else UNKNOWN


def _function(name: str, a: Dim, b: Dim) -> Dim:
    factor = _Factor(f"{name}({_key(a)}, {_key(b)})", name, (a, b))
    return _polynomial([((factor,), 1)], a, b)


def _floor_divide(dividend: Dim, divisor: Dim) -> Dim:
    if dividend is UNKNOWN or divisor is UNKNOWN or divisor == 0:
        return UNKNOWN
    if not isinstance(divisor, Symbol):
        return _divide_by_number(dividend, int(divisor)) if divisor > 0 else _floor_divide(-dividend, -divisor)
    common = math.gcd(*divisor._terms.values())
    quotient = _exact_quotient(dividend, divisor // common if common > 1 else divisor)
    return _function("//", dividend, divisor) if quotient is None else quotient // common


def _divide_by_number(dividend: Dim, divisor: int) -> Dim:
    """Take the whole multiples out of the division, so that `(2*n+5)//2` is `n+2`."""
    whole = _polynomial((monomial, count // divisor) for monomial, count in _terms(dividend).items())
    rest = dividend - whole * divisor
    if not isinstance(rest, Symbol):
        return whole
    common = math.gcd(divisor, *(count for monomial, count in rest._terms.items() if monomial))
    if common > 1:
        reduced = _polynomial((monomial, count // common) for monomial, count in rest._terms.items())
        return whole + reduced // (divisor // common)
    for monomial, count in rest._terms.items():
        if count == 1 and len(monomial) == 1 and monomial[0].name == "//" and monomial[0].operands:
            inner, inner_divisor = monomial[0].operands
            if isinstance(inner_divisor, int):  # (a//m + b)//n is (a + b*m)//(m*n)
                others = rest - Symbol({monomial: 1})
                return whole + (inner + others * inner_divisor) // (inner_divisor * divisor)
    return whole + _function("//", rest, divisor)


def _exact_quotient(dividend: Dim, divisor: Dim) -> Dim | None:
    """Long division. None if it leaves a remainder."""
    leading, leading_count = next(iter(_terms(divisor).items()))
    quotient: Dim = 0
    while dividend != 0:
        monomial, count = next(iter(_terms(dividend).items()))
        if dividend is UNKNOWN or count % leading_count or Counter(leading) - Counter(monomial):
            return None
        factors = tuple(sorted((Counter(monomial) - Counter(leading)).elements()))
        term = _polynomial([(factors, count // leading_count)])
        quotient += term
        dividend -= term * divisor
    return quotient


def _is_never_negative(dim: Dim, cases_left: int) -> bool:
    least = _lower_bound(dim)
    if least is not None and least >= 0:
        return True
    for monomial, count in _terms(dim).items():
        if cases_left and len(monomial) == 1 and monomial[0].operands and monomial[0].name != "//":
            others = dim - Symbol({monomial: count})
            cases = (_is_never_negative(others + each * count, cases_left - 1) for each in monomial[0].operands)
            takes_the_larger = (monomial[0].name == "max") == (count > 0)
            return any(cases) if takes_the_larger else all(cases)
    return False


def _lower_bound(dim: Dim) -> int | None:
    """A number that `dim` never falls below, or None if there is no plain one."""
    if dim is UNKNOWN:
        return None
    total = 0
    for monomial, count in _terms(dim).items():
        bounds = [bound for bound in map(_factor_bound, monomial) if bound is not None and bound >= 0]
        if monomial and (count < 0 or len(bounds) < len(monomial)):
            return None
        total += count * math.prod(bounds)
    return total


def _factor_bound(factor: _Factor) -> int | None:
    if not factor.operands:
        return 1 if factor.name else 0
    bounds = [bound for bound in map(_lower_bound, factor.operands) if bound is not None]
    if factor.name == "max":
        return max(bounds, default=None)
    if len(bounds) < 2 or min(bounds) < 0:
        return None
    if factor.name == "min":
        return min(bounds)
    return 0 if isinstance(factor.operands[1], Symbol) else bounds[0] // bounds[1]


def _term_text(monomial: _Monomial, coefficient: int) -> str:
    is_alone = len(monomial) == 1 and coefficient == 1
    parts = [_factor_text(factor, is_alone) for factor in monomial]
    if abs(coefficient) != 1 or not parts:
        parts.insert(0, str(abs(coefficient)))
    return ("+" if coefficient > 0 else "-") + "*".join(parts)


def _factor_text(factor: _Factor, is_alone: bool) -> str:
    if not factor.operands:
        return factor.name
    if factor.name != "//":
        return f"{factor.name}({factor.operands[0]},{factor.operands[1]})"
    text = "//".join(
        str(each) if isinstance(each, int) or is_variable(each) else f"({each})" for each in factor.operands
    )
    return text if is_alone else f"({text})"


_FUNCTIONS: dict[str, Callable[..., Dim]] = {"//": _floor_divide, "min": minimum, "max": maximum}
