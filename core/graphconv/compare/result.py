"""What a comparison gives."""

import math
import sys
from dataclasses import dataclass, field
from typing import Any, Literal

from graphconv.ir import Graph

SCHEMA = 1


@dataclass(frozen=True)
class Difference:
    kind: str
    """`attribute`, `operator`, `weight`, `wiring`, `shape`, `missing`, `extra` or `value`."""
    a: list[str]
    """The names of A's nodes or, where A has none, of the nearest."""
    b: list[str]
    message: str


@dataclass(frozen=True)
class Pair:
    """Nodes that play the same part in both nets."""

    a: list[str]
    b: list[str]
    max_abs_error: float | None
    """Between their values, with all that piled up before them. None if they have none to compare."""
    layer_a: str = field(default="", repr=False)
    layer_b: str = field(default="", repr=False)
    what: str = field(default="", repr=False)


@dataclass(frozen=True)
class Parameter:
    a: str
    b: str
    transform: tuple[str, ...]
    """The steps that turn A's tensor into B's."""
    numpy: str | None
    """Those steps as an expression in `a`, where they only rearrange it."""


@dataclass(frozen=True)
class Undecided:
    a: list[str]
    b: list[str]
    reason: str


@dataclass(frozen=True, eq=False, repr=False)
class Comparison:
    """Whether two nets are the same. It prints as a report and renders in notebooks."""

    graphs: tuple[Graph, Graph]
    differences: list[Difference]
    """Causes only, in data-flow order."""
    undecided: list[Undecided]
    pairs: list[Pair]
    parameters: list[Parameter]
    allowed: list[Difference]
    notes: list[str]

    @property
    def verdict(self) -> Literal["same", "different", "undecided"]:
        return "different" if self.differences else "undecided" if self.undecided else "same"

    def __repr__(self) -> str:
        from graphconv.compare.terminal import lines
        from graphconv.display.terminal import Screen, plain

        return plain(lines(self, Screen.of(sys.stdout)))

    def _repr_html_(self) -> str:
        from graphconv.display.page import framed

        return framed(self.to_html())

    def to_html(self) -> str:
        from graphconv.compare.page import render

        return render(self)

    def marks(self) -> tuple[dict[str, str], dict[str, str]]:
        """For A and for B, the message about each node that differs, the first difference first."""
        marks: tuple[dict[str, str], dict[str, str]] = ({}, {})
        for difference in self.differences:
            for side, names in zip(marks, (difference.a, difference.b), strict=True):
                for name in names:
                    side.setdefault(name, difference.message)
        return marks

    def to_dict(self) -> dict[str, Any]:
        return {
            "schema": SCHEMA,
            "verdict": self.verdict,
            "differences": [vars(each).copy() for each in self.differences],
            "pairs": [{"a": x.a, "b": x.b, "max_abs_error": _finite(x.max_abs_error)} for x in self.pairs],
            "parameters": [{**vars(each), "transform": list(each.transform)} for each in self.parameters],
            "undecided": [vars(each).copy() for each in self.undecided],
            "allowed": [vars(each).copy() for each in self.allowed],
            "notes": self.notes,
        }


def _finite(error: float | None) -> float | None:
    """JSON has no infinity."""
    return error if error is None or math.isfinite(error) else sys.float_info.max
