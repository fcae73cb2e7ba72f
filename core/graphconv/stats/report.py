"""The report of one net."""

from __future__ import annotations

import sys
from functools import cached_property
from typing import TYPE_CHECKING, Any

from graphconv.errors import GraphconvError
from graphconv.ir import Graph, Node, Place
from graphconv.stats.counting import count
from graphconv.stats.figures import FREE, Figures, Row, total
from graphconv.stats.memory import Peak, peak
from graphconv.stats.receptive import Field, receptive_fields, widest
from graphconv.stats.tree import Branch, grow

if TYPE_CHECKING:
    from graphconv.stats.values import Values


def measure(graph: Graph, inputs: Any = None, *, values: bool = False) -> Report:
    """Count what a net costs, per node, per scope and in all.

    With `inputs` (as for `graphconv.run`) or `values=True`, the net also runs, and the report describes the
    elements of each weight and activation.
    """
    if not isinstance(graph, Graph):
        raise GraphconvError(f"measure takes a Graph, not a {type(graph).__name__}: get one from load or trace")
    if inputs is None and not values:
        report: Report = graph.derived.get(Report) or graph.derived.setdefault(Report, Report(graph))
        return report
    from graphconv.stats.values import observe

    return Report(*observe(graph, inputs))


class Report:
    """What a net costs. It prints as a table and renders in a notebook; `to_dict` gives every figure."""

    def __init__(self, graph: Graph, values: Values | None = None) -> None:
        self.graph = graph
        self.values = values
        """Statistics of each weight and activation, if the net was run."""
        self.rows: list[Row] = count(graph)
        """One per node, in graph order. Their figures add up to the totals."""
        self.totals: Figures = total(row.figures for row in self.rows)

    @cached_property
    def uncounted(self) -> list[Row]:
        return [row for row in self.rows if row.uncounted]

    @cached_property
    def peak(self) -> Peak:
        return peak(self.graph)

    @cached_property
    def fields(self) -> dict[Node, Field]:
        """The receptive field of each node on a convolutional path."""
        return receptive_fields(self.graph)

    @cached_property
    def widest(self) -> Node | None:
        """The convolution with the largest receptive field."""
        return widest(self.fields)

    @cached_property
    def by_op(self) -> dict[str, tuple[int, Figures]]:
        """How many nodes each op type has, and their figures; the costliest first."""
        groups: dict[str, list[Figures]] = {}
        for row in self.rows:
            if row.figures != FREE or (row.node.place is Place.OP and not row.node.is_constant):
                groups.setdefault(row.node.op, []).append(row.figures)
        summed = ((op, (len(group), total(group))) for op, group in groups.items())
        return dict(sorted(summed, key=lambda item: (item[1][1].flops, item[1][1].bytes_read), reverse=True))

    @cached_property
    def tree(self) -> Branch:
        """The scopes, with the rows as leaves."""
        return grow(self.rows)

    def to_dict(self) -> dict[str, Any]:
        """Every figure, as plain values that JSON can hold."""
        from graphconv.stats.data import as_dict

        return as_dict(self)

    def to_csv(self) -> str:
        """One row per op, and per weight that no op is charged with."""
        from graphconv.stats.spreadsheet import layers_csv

        return layers_csv(self)

    def to_html(self) -> str:
        """One page that works offline."""
        from graphconv.stats.webpage import webpage

        return webpage(self)

    def table(self, *, depth: int | None = None, sort: str | None = None, top: int | None = None) -> str:
        """What the command line prints, with the meaning of `--depth`, `--sort` and `--top`."""
        from graphconv.display.terminal import Screen, plain
        from graphconv.stats.terminal import View, render

        return plain(render(self, Screen.of(sys.stdout), View(depth, sort, top)))

    def __str__(self) -> str:
        return self.table()

    __repr__ = __str__

    def _repr_html_(self) -> str:
        from graphconv.display.page import framed

        return framed(self.to_html(), height=900)
