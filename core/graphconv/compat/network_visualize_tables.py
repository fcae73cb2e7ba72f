"""A report as the three tables of MegEngine's `network_visualize`, with its column names and units."""

from collections.abc import Sequence
from itertools import accumulate
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from graphconv.ir import Node, Place, Role, Value, known
from graphconv.ir.dtypes import bits, numpy_dtype
from graphconv.ir.names import printable
from graphconv.ops import Trait, has_trait
from graphconv.stats import Report, Row
from graphconv.stats.values import ValueStats, describe

Cells: TypeAlias = dict[str, Any]

_NOT_PRINTED = ("ratio", "flops_num")


class Table(NamedTuple):
    rows: Sequence[Cells]
    amount: int
    """Bytes, or operations."""
    elements: int = 0


EMPTY = Table((), 0)


def parameters(report: Report, bar_length: int) -> Table:
    values = [value for node in report.graph.nodes for value in node.outputs if value.role is Role.PARAMETER]
    rows = [
        {"name": _name(value.producer), **_tensor(value, _weight_stats(report, value)), "param_dim": known(value.size)}
        for value in values
    ]
    sizes = [known(value.nbytes) or 0 for value in values]
    return _sized(rows, sizes, bar_length, "param_dim", report.totals.params)


def activations(report: Report, bar_length: int) -> Table:
    made = [row for row in report.rows if row.figures.activations]
    rows = [
        {
            "name": _name(row.node),
            "class_name": printable(row.op),
            **_tensor(row.node.outputs[0], report.values.of(row.node) if report.values else None),
            "act_dim": row.figures.activations,
        }
        for row in made
    ]
    sizes = [row.figures.activation_bytes for row in made]
    return _sized(rows, sizes, bar_length, "act_dim", report.totals.activations)


def operations(report: Report, bar_length: int) -> Table:
    counts = {row.node: count for row in report.rows if (count := _operations(row))}
    all_shares = _shares(list(counts.values()), bar_length, "flops", "bar")
    rows = []
    for (node, count), shares in zip(counts.items(), all_shares, strict=True):
        field = report.fields.get(node)
        rows.append(
            {
                "name": _name(node),
                "class_name": printable(node.op),
                "input_shapes": [x.shape for x in node.inputs],
                "output_shapes": [y.shape for y in node.outputs],
                "receptive_field": field and field.size,
                "stride": field and field.stride,
                "flops_num": count,
                **shares,
            }
        )
    total = sum(counts.values())
    return Table([*rows, {"name": "total", "flops": _amount(total, "OPs")}], total)


def text(report: Report, params: Table, flops: Table, acts: Table) -> str:
    summary: Cells = {"#ops": sum(node.place is Place.OP and not node.is_constant for node in report.graph.nodes)}
    if params.rows:
        summary |= {"#params": len(params.rows) - 1, "total_param_dims": _amount(params.elements, "")}
        summary |= {"total_param_size": _amount(params.amount, "B")}
    if flops.rows:
        summary |= {"total_flops": _amount(flops.amount, "OPs")}
    if acts.rows:
        summary |= {"total_act_dims": _amount(acts.elements, ""), "total_act_size": _amount(acts.amount, "B")}
    if flops.rows and params.amount:
        summary |= {"flops/param_size": f"{flops.amount / params.amount:.3f}"}
    sections = {
        "param stats": params.rows,
        "flops stats": flops.rows,
        "activations stats": acts.rows,
        "summary": [{"item": item, "value": value} for item, value in summary.items()],
        "not counted": [{"name": _name(row.node), "reason": row.uncounted} for row in report.uncounted],
    }
    return "\n\n".join([*(f"{title}:\n{_grid(rows)}" for title, rows in sections.items() if rows), *report.graph.notes])


def _operations(row: Row) -> int:
    """One per multiply-accumulate, and one per result of an elementwise operator or a fused bias."""
    is_elementwise = row.figures.flops and all(has_trait(step, Trait.ELEMENTWISE) for step in row.node.steps)
    return row.figures.macs + (row.figures.activations if is_elementwise or row.op == "ConvBiasForward" else 0)


def _name(node: Node | None) -> str:
    return node.name.replace("/", ".") if node else ""


def _weight_stats(report: Report, value: Value) -> ValueStats | None:
    if report.values:
        return report.values.stats.get(value)
    return describe(value.array()) if value.data else None


def _tensor(value: Value, stats: ValueStats | None) -> Cells:
    moments = {"mean": f"{stats.mean:.3g}", "std": f"{stats.std:.3g}"} if stats and stats.mean is not None else {}
    return {"dtype": np.dtype(numpy_dtype(value.dtype)), "shape": value.shape, **moments, "nbits": bits(value.dtype)}


def _sized(rows: Sequence[Cells], sizes: Sequence[int], bar_length: int, counted: str, elements: int) -> Table:
    rows = [row | shares for row, shares in zip(rows, _shares(sizes, bar_length, "size", "size_bar"), strict=True)]
    return Table([*rows, {"name": "total", counted: elements, "size": _amount(sum(sizes), "B")}], sum(sizes), elements)


def _shares(amounts: Sequence[int], bar_length: int, column: str, bar_column: str) -> list[Cells]:
    unit = "B" if column == "size" else "OPs"
    total = sum(amounts) or 1
    largest = max(amounts, default=0) or 1
    return [
        {
            column: _amount(amount, unit),
            f"{column}_cum": _amount(so_far, unit),
            "ratio": amount / total,
            "percentage": f"{amount / total:.2%}",
            bar_column: "#" * (amount * bar_length // largest),
        }
        for amount, so_far in zip(amounts, accumulate(amounts), strict=True)
    ]


def _amount(number: int, unit: str) -> str:
    base, mark = (1024, "i") if unit == "B" else (1000, "")
    power = sum(number >= base**step for step in range(1, 7))
    return f"{number / base**power:.3f} {' KMGTPE'[power] + mark if power else ''}{unit}"


def _grid(rows: Sequence[Cells]) -> str:
    columns = [column for column in max(rows, key=len) if column not in _NOT_PRINTED]
    lines = [columns, *([printable(str("" if row.get(key) is None else row[key])) for key in columns] for row in rows)]
    widths = [max(map(len, cells)) for cells in zip(*lines, strict=True)]
    return "\n".join("  ".join(map(str.ljust, line, widths)).rstrip() for line in lines)
