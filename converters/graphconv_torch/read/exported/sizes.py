"""Gives the open dimensions of an exported program numbers, and works out the formulas over them."""

import ast
import math
import operator
import re
from collections.abc import Callable, Mapping, Sequence
from functools import reduce
from typing import Any

from graphconv.convert import (
    MAX_ELEMENTS,
    UNKNOWN,
    Dim,
    GraphconvError,
    InputSpec,
    Shape,
    Symbol,
    maximum,
    minimum,
    number,
    product,
    shape_text,
    symbol,
)
from graphconv_torch.read.exported.listing import Formula, Size

_FUNCTIONS: dict[str, Callable[..., Any]] = {
    **dict.fromkeys(("Integer", "TruncToInt"), int),
    **dict.fromkeys(("Float", "ToFloat"), float),
    **dict.fromkeys(("FloorDiv", "CleanDiv"), operator.floordiv),
    **dict.fromkeys(("Rational", "IntTrueDiv", "FloatTrueDiv"), operator.truediv),
    **dict.fromkeys(("Mod", "PythonMod"), operator.mod),
    **dict.fromkeys(("floor", "FloorToInt"), math.floor),
    **dict.fromkeys(("ceiling", "CeilToInt"), math.ceil),
    **dict.fromkeys(("Pow", "PowByNatural", "FloatPow"), math.pow),
    "Add": lambda *terms: sum(terms),
    "Mul": lambda *factors: math.prod(factors),
    "CeilDiv": lambda a, b: -(-a // b),
    "Max": max,
    "Min": min,
    "Abs": abs,
    "RoundToInt": round,
    "OpaqueUnaryFn_sqrt": math.sqrt,
    "Identity": lambda x: x,
    "Equality": operator.eq,
    "Unequality": operator.ne,
    "GreaterThan": operator.ge,
    "LessThan": operator.le,
    "StrictGreaterThan": operator.gt,
    "StrictLessThan": operator.lt,
}
_POWERS = range(9)


def _power(base: Dim, exponent: int) -> Dim:
    return product([base] * _POWERS.index(exponent))


_ON_SYMBOLS: dict[str, Callable[..., Any]] = {
    **{name: _FUNCTIONS[name] for name in ("Add", "Mul", "FloorDiv", "CleanDiv", "CeilDiv", "Mod", "PythonMod")},
    "Identity": _FUNCTIONS["Identity"],
    "Pow": _power,
    "PowByNatural": _power,
    "Max": lambda *sizes: reduce(maximum, sizes),
    "Min": lambda *sizes: reduce(minimum, sizes),
}
"""The functions that also work on open dimensions. The program works the others out while it runs."""
_SYMBOL = re.compile(r"Symbol\('(\w+)'")
_SPECIALISED = 2
"""An export leaves out sizes 0 and 1 by itself, so a least size of 2 says nothing about the net."""


class Sizes:
    def __init__(self, ranges: Mapping[str, tuple[Any, Any]]) -> None:
        self.notes: list[str] = []
        self.open_batch = False
        self._ranges = ranges
        self._symbols: dict[str, Dim] = {}
        self._names: dict[str, str] = {}
        """What each symbol of the export is called if it is kept open."""
        self._known: dict[str, Any] = {}

    def bind(
        self, inputs: Mapping[str, Sequence[Size]], specs: Sequence[InputSpec | None], numbers: Mapping[str, Any]
    ) -> None:
        """By what the user gave. Otherwise a batch counts as 1, and another dimension as it was in the export."""
        for (name, shape), spec in zip(inputs.items(), specs, strict=True):
            if spec and len(spec.shape) != len(shape):
                raise GraphconvError(
                    f"the input {name} has {len(shape)} axes, so it cannot be {shape_text(spec.shape)}"
                )
            for axis, size in enumerate(shape):
                if isinstance(size, Formula) and (name_in_export := _symbol(size, self._names)):
                    is_batch = axis == 0 and len(shape) > 1 and "batch" not in self._names.values()
                    self._names[name_in_export] = "batch" if is_batch else f"{name}_{axis}"
                if spec and isinstance(size, Formula):
                    self._require(size, number(spec.shape[axis]), f"axis {axis} of the input {name}")
        for name, shape in inputs.items():
            for axis, size in enumerate(shape):
                if isinstance(size, Formula) and _evaluated(size, self._symbols) is None:
                    self._assume(size, axis, name)
        for name, size in numbers.items():  # the inputs that are open numbers, not tensors
            if isinstance(size, Formula) and size.hint is not None and _evaluated(size, self._symbols) is None:
                self._require(size, size.hint, f"the input {name}")
                self.notes.append(f"The input {name} is an open number and counts as {size.hint}, as exported.")

    def kept_open(self) -> "Sizes":
        """The same sizes, with a symbol for each open dimension of the inputs."""
        opened = Sizes(self._ranges)
        opened._symbols = self._symbols | {key: symbol(name) for key, name in self._names.items()}
        return opened

    def value(self, size: Any) -> Any:
        """None where it depends on the data."""
        if not isinstance(size, Formula):
            return size
        if size.text not in self._known:
            self._known[size.text] = _evaluated(size, self._symbols)
        return self._known[size.text]

    def shape(self, sizes: Sequence[Size] | None) -> Shape | None:
        if sizes is None:
            return None
        return tuple(_as_dim(self.value(size)) for size in sizes)

    def _assume(self, size: Formula, axis: int, name: str) -> None:
        least = self._ranges.get(_symbol(size, self._symbols), (None, None))[0] or 0
        if axis == 0 and size.text.startswith("Symbol") and least <= _SPECIALISED:
            self.open_batch = True
            self._require(size, 1, f"the batch of the input {name}")
            self.notes.append("The batch size is open and counts as 1; --shape sets it.")
        elif size.hint is not None:
            self._require(size, size.hint, f"axis {axis} of the input {name}")
            self.notes.append(f"Axis {axis} of {name} is open and counts as {size.hint}, as exported; --shape sets it.")

    def _require(self, size: Formula, wanted: int, what: str) -> None:
        """An input's dimension is a symbol, or a linear function of one."""
        if free := _symbol(size, self._symbols):
            at_zero, at_one = (_evaluated(size, {**self._symbols, free: n}) or 0 for n in (0, 1))
            found = self._symbols[free] = (wanted - at_zero) // (at_one - at_zero or 1)
            least, most = self._ranges.get(free, (None, None))
            is_too_small = least is not None and least > _SPECIALISED and found < least
            if is_too_small or (most is not None and found > most):
                raise GraphconvError(f"{what} cannot be {wanted}: it was exported for {least} to {most or 'any size'}")
        if _evaluated(size, self._symbols) != wanted:
            raise GraphconvError(f"{what} cannot be {wanted}: the export ties it to another size or to a multiple")


def _as_dim(value: Any) -> Dim:
    if value is None:
        return UNKNOWN
    return value if isinstance(value, Symbol) else int(value)


def _symbol(size: Formula, bound: Mapping[str, Any]) -> str:
    """The first symbol in a formula that has no number yet."""
    names = (match[1] for match in _SYMBOL.finditer(size.text))
    return next((name for name in names if name not in bound), "")


def _evaluated(size: Formula, symbols: Mapping[str, Dim]) -> Any:
    """The text is parsed, never run."""

    def value(node: Any) -> Any:
        if not isinstance(node, ast.Call):
            return ast.literal_eval(node)
        function = ast.unparse(node.func)
        if function == "Symbol":
            return symbols[value(node.args[0])]
        args = [value(arg) for arg in node.args]
        if any(isinstance(arg, Symbol) for arg in args):
            return _ON_SYMBOLS[function](*map(_whole, args))
        result = _FUNCTIONS[function](*(args if function == "Float" else map(_numeric, args)))
        if abs(result) > MAX_ELEMENTS:
            raise OverflowError
        return result

    try:
        return _numeric(value(ast.parse(size.text, mode="eval").body))
    except (SyntaxError, LookupError, ValueError, TypeError, ArithmeticError, MemoryError):
        return None


def _numeric(value: Any) -> Any:
    if not isinstance(value, int | float | Symbol):
        raise TypeError("a formula holds something that is no number")
    return value


def _whole(value: Any) -> Dim:
    return value if isinstance(value, Symbol) else operator.index(value)
