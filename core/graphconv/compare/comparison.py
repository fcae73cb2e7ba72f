"""The result of `diff`."""

import math
import sys
from dataclasses import dataclass
from typing import Any

from graphconv.compare.explain.partners import partners
from graphconv.compare.records import Findings, Undecided
from graphconv.compare.render import overview, page, terminal
from graphconv.display.page import framed
from graphconv.display.terminal import Screen, plain
from graphconv.ir import Graph

SCHEMA = 1


@dataclass(frozen=True, eq=False, repr=False)
class Comparison(Findings):
    """Whether two nets are the same. It prints as a report and renders in notebooks."""

    @classmethod
    def undecided_because(cls, graphs: tuple[Graph, Graph], reason: str) -> "Comparison":
        """The result for two nets that could not be compared at all."""
        a, b = ([node.name for node in graph.outputs[:1]] for graph in graphs)
        return cls(graphs, undecided=[Undecided(a, b, reason)])

    def __repr__(self) -> str:
        return plain(terminal.lines(self, Screen.of(sys.stdout)))

    def _repr_html_(self) -> str:
        return framed(self.to_html())

    def to_html(self) -> str:
        return page.render(self)

    @property
    def headline(self) -> str:
        """What the verdict rests on: `1 difference, 28 layers paired`."""
        return overview.headline(self)

    @property
    def titles(self) -> tuple[str, str]:
        return overview.titles(self)

    def marks(self) -> tuple[dict[str, str], dict[str, str]]:
        """For A and for B, the message about each node that differs, the first difference first."""
        return _by_node([(each.a, each.b, each.message) for each in self.differences])

    def doubts(self) -> tuple[dict[str, str], dict[str, str]]:
        """For A and for B, the reason for each node that could not be checked."""
        return _by_node([(each.a, each.b, each.reason) for each in self.undecided])

    def partners(self) -> dict[str, str]:
        """For each node of A that has one, the node of B that does the same job."""
        return partners(self)

    def to_dict(self) -> dict[str, Any]:
        found = self.counterexample
        return {
            "schema": SCHEMA,
            "verdict": self.verdict,
            "scope": self.scope,
            "differences": [vars(each).copy() for each in self.differences],
            "pairs": [
                {
                    "a": each.a,
                    "b": each.b,
                    "evidence": each.evidence,
                    "max_abs_error": _finite(each.max_abs_error),
                    "sqnr_db": each.sqnr_db,
                    "total_sqnr_db": each.total_sqnr_db,
                }
                for each in self.pairs
            ],
            "parameters": [{**vars(each), "transform": list(each.transform)} for each in self.parameters],
            "undecided": [vars(each).copy() for each in self.undecided],
            "allowed": [vars(each).copy() for each in self.allowed],
            "notes": self.notes,
            "counterexample": found
            and {
                "description": found.description,
                "output": found.output,
                "max_abs_error": _finite(found.max_abs_error),
            },
        }


def _by_node(entries: list[tuple[list[str], list[str], str]]) -> tuple[dict[str, str], dict[str, str]]:
    marks: tuple[dict[str, str], dict[str, str]] = ({}, {})
    for *sides, text in entries:
        for own, names in zip(marks, sides, strict=True):
            for name in names:
                own.setdefault(name, text)
    return marks


def _finite(error: float | None) -> float | None:
    """JSON has no infinity."""
    return error if error is None or math.isfinite(error) else sys.float_info.max
