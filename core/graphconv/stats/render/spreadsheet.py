"""A report as CSV: raw numbers, and a blank where one is unknown."""

import csv
import io
from collections.abc import Iterable, Sequence

from graphconv.collector import collector_paused
from graphconv.ir import Place, shape_text
from graphconv.ir.names import printable
from graphconv.stats.figures import FREE, Row
from graphconv.stats.measurements import Measurements
from graphconv.stats.render.json_data import public_figures
from graphconv.stats.values import ValueStats

_SHARES = ("params", "macs", "flops", "activations")


def csv_text(headings: Sequence[str], rows: Iterable[Iterable[object]]) -> str:
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows([headings, *(map(_inert, row) for row in rows)])
    return text.getvalue()


def _inert(cell: object) -> object:
    """A spreadsheet takes some first characters for the start of a formula, unless an apostrophe comes before."""
    if not isinstance(cell, str):
        return cell
    is_formula = cell.lstrip().startswith(("=", "+", "-", "@"))
    return f"'{printable(cell)}" if is_formula else printable(cell)


@collector_paused()
def layers_csv(report: Measurements) -> str:
    """After a run, the inputs and all weights have rows too, for their statistics."""
    figure_names = public_figures(report.totals.exact(report.amounts))
    headings = ["name", "op", "output_shapes", *figure_names, *(f"{name}_share" for name in _SHARES)]
    headings += ["receptive_field", "stride", "uncounted", *(ValueStats._fields if report.values else ())]
    listed = (Place.OP, Place.SOURCE) if report.values else (Place.OP,)
    rows = (
        row for row in report.rows if row.figures is not FREE or (row.node.place in listed and not row.node.is_constant)
    )
    return csv_text(headings, (_cells(row, report) for row in rows))


def _cells(row: Row, report: Measurements) -> list[object]:
    node, figures = row.node, public_figures(row.figures.exact(report.amounts))
    shares = (
        None if (amount := figures[name]) is None else amount / (report.totals.amount(name) or 1) for name in _SHARES
    )
    field = ("x".join(map(str, per_axis)) for per_axis in report.fields.get(node, ((), ())))
    stats = (report.values.of(node) or [None] * len(ValueStats._fields)) if report.values else ()
    shapes = " ".join(shape_text(value.shape) for value in node.outputs)
    return [node.name, node.op, shapes, *figures.values(), *shares, *field, row.uncounted, *stats]
