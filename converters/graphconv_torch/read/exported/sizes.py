"""Gives the open dimensions of an exported program numbers, and works out the formulas over them."""

import ast
import math
import operator
import re
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from graphconv.convert import MAX_ELEMENTS, UNKNOWN, GraphconvError, InputSpec, Shape, shape_text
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
_SYMBOL = re.compile(r"Symbol\('(\w+)'")
_SPECIALISED = 2
"""An export leaves out sizes 0 and 1 by itself, so a least size of 2 says nothing about the net."""


class Sizes:
    def __init__(self, ranges: Mapping[str, tuple[Any, Any]]) -> None:
        self.notes: list[str] = []
        self.open_batch = False
        self._ranges = ranges
        self._symbols: dict[str, int] = {}
        self._known: dict[str, Any] = {}

    def bind(self, inputs: Mapping[str, Sequence[Size]], specs: Sequence[InputSpec | None]) -> None:
        """By what the user gave. Otherwise a batch counts as 1, and another dimension as it was in the export."""
        for (name, shape), spec in zip(inputs.items(), specs, strict=True):
            if spec and len(spec.shape) != len(shape):
                raise GraphconvError(
                    f"the input {name} has {len(shape)} axes, so it cannot be {shape_text(spec.shape)}"
                )
            for axis, size in enumerate(shape if spec else ()):
                if spec and isinstance(size, Formula):
                    self._require(size, spec.shape[axis], f"axis {axis} of the input {name}")
        for name, shape in inputs.items():
            for axis, size in enumerate(shape):
                if isinstance(size, Formula) and _evaluated(size, self._symbols) is None:
                    self._assume(size, axis, name)

    def bind_numbers(self, inputs: Mapping[str, Any]) -> None:
        """An input that is an open number, rather than a tensor, counts as it was in the export."""
        for name, size in inputs.items():
            if isinstance(size, Formula) and size.hint is not None and _evaluated(size, self._symbols) is None:
                self._require(size, size.hint, f"the input {name}")
                self.notes.append(f"The input {name} is an open number and counts as {size.hint}, as exported.")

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
        return tuple(UNKNOWN if (dim := self.value(size)) is None else int(dim) for size in sizes)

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
        if symbol := _symbol(size, self._symbols):
            at_zero, at_one = (_evaluated(size, {**self._symbols, symbol: n}) or 0 for n in (0, 1))
            found = self._symbols[symbol] = (wanted - at_zero) // (at_one - at_zero or 1)
            least, most = self._ranges.get(symbol, (None, None))
            if (most is not None and found > most) or found < (least or 0) > _SPECIALISED:
                raise GraphconvError(f"{what} cannot be {wanted}: it was exported for {least} to {most or 'any size'}")
        if _evaluated(size, self._symbols) != wanted:
            raise GraphconvError(f"{what} cannot be {wanted}: the export ties it to another size or to a multiple")


def _symbol(size: Formula, bound: Mapping[str, int]) -> str:
    """The first symbol in a formula that has no number yet."""
    names = (match[1] for match in _SYMBOL.finditer(size.text))
    return next((name for name in names if name not in bound), "")


def _evaluated(size: Formula, symbols: Mapping[str, int]) -> Any:
    """The text is parsed, never run."""

    def value(node: Any) -> Any:
        if not isinstance(node, ast.Call):
            return ast.literal_eval(node)
        function = ast.unparse(node.func)
        if function == "Symbol":
            return symbols[value(node.args[0])]
        result = _FUNCTIONS[function](*(x if function == "Float" else +x for x in map(value, node.args)))
        if abs(result) > MAX_ELEMENTS:
            raise OverflowError
        return result

    try:
        return +value(ast.parse(size.text, mode="eval").body)
    except (SyntaxError, LookupError, ValueError, TypeError, ArithmeticError, MemoryError):
        return None
