"""`measure`, and the report that it gives."""

import sys
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from graphconv import loading
from graphconv.display.progress import progress
from graphconv.errors import GraphconvError
from graphconv.files import PathLike, write_files
from graphconv.ir import Graph
from graphconv.stats.budgets import BudgetCheck, check_budget, parse_budgets
from graphconv.stats.measurements import Measurements
from graphconv.stats.values import observe, run_graph


class Report(Measurements):
    """What a net costs. It prints as a table and renders in a notebook; `to_dict` gives every figure."""

    budgets: Sequence[BudgetCheck] = ()
    """How the net fares against each budget that `measure` was given."""

    def to_dict(self) -> dict[str, Any]:
        """Every figure, as plain values that JSON can hold."""
        from graphconv.stats.render.json_data import as_dict

        return as_dict(self, self.budgets)

    def to_csv(self) -> str:
        """One row per op, and per weight that no op is charged with."""
        from graphconv.stats.render.spreadsheet import layers_csv

        return layers_csv(self)

    def to_html(self) -> str:
        """One page that works offline."""
        from graphconv.stats.render.webpage import webpage

        return webpage(self, self.budgets)

    def to_picture(self, format: str = "svg", *, depth: int | None = None, colour: str | None = None) -> bytes:
        """A drawing of the net as `svg`, `png`, `dot` or `mmd`, with `depth` levels of scopes open.

        `colour` names the figure that colours the boxes, as `sort` does for `table`.
        """
        from graphconv.stats.picture import draw

        return draw(self, format, depth, colour)

    def save_picture(self, path: PathLike, *, depth: int | None = None, colour: str | None = None) -> None:
        """Write `to_picture` to a file, in the format that its suffix names."""
        write_files({path: self.to_picture(Path(path).suffix.lstrip("."), depth=depth, colour=colour)})

    def table(self, *, depth: int | None = None, sort: str | None = None, top: int | None = None) -> str:
        """What the command line prints, with the meaning of `--depth`, `--sort` and `--top`."""
        from graphconv.display.terminal import Screen, plain
        from graphconv.stats.render.terminal import View, render

        return plain(render(self, Screen.of(sys.stdout), View(depth, sort, top), self.budgets))

    def __str__(self) -> str:
        return self.table()

    __repr__ = __str__

    def _repr_html_(self) -> str:
        from graphconv.display.page import framed

        return framed(self.to_html(), height=900)


def measure(
    graph: Graph,
    inputs: Any = None,
    *,
    values: bool = False,
    profile: bool = False,
    backward: bool = False,
    budgets: Mapping[str, float | str] | None = None,
) -> Report:
    """Count what a net costs, per node, per scope and in all.

    With `inputs` (as for `graphconv.run`) or `values=True`, the net also runs. The report then describes the
    elements of each weight and activation, and counts the sizes, branches and loops that the data chose.
    `profile` times each node, and `backward` adds the cost of training. `budgets` maps keys of the totals to their
    limits, as in `{"macs": "4.1G"}`; `report.budgets` says which hold.
    """
    if not isinstance(graph, Graph):
        raise GraphconvError(f"measure takes a Graph, not a {type(graph).__name__}: get one from load or trace")
    limits = parse_budgets(budgets or {})
    backward = backward or any(limit.needs == "backward" for limit in limits)
    profile = profile or any(limit.needs == "profile" for limit in limits)
    observed = timed = None
    if inputs is not None or values or profile:
        origin = "given" if inputs is not None else "traced" if graph.source.example else "random"
        graph, arrays = run_graph(graph, inputs)
        if inputs is not None or values:
            observed = observe(graph, arrays, origin)
        if profile:
            with progress("Timing the net"):
                timed = loading.profile(graph, arrays)
    report = Report(graph, observed, timed, backward)
    report.budgets = [check_budget(limit, report) for limit in limits]
    return report
