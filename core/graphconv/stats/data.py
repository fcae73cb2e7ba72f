"""A report as plain data, for JSON."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from graphconv.collector import collector_paused
from graphconv.ir import Node, Shape, known
from graphconv.stats.figures import Row

if TYPE_CHECKING:
    from graphconv.stats.report import Report


@collector_paused()
def as_dict(report: Report) -> dict[str, Any]:
    graph = report.graph
    return {
        "schema": 1,
        "framework": graph.framework,
        "title": graph.title,
        "mode": graph.mode,
        "notes": list(graph.notes),
        "inputs": [_port(node) for node in graph.inputs],
        "outputs": [_port(node) for node in graph.outputs],
        "totals": {**report.totals.amounts(), "peak_activation_bytes": report.peak.nbytes},
        "peak_at": report.peak.node.name,
        **_run(report),
        "uncounted": [{"name": row.node.name, "op": row.node.op, "reason": row.uncounted} for row in report.uncounted],
        "nodes": [_node(row, report) for row in report.rows],
        "scopes": [{"name": branch.name, **branch.figures.amounts()} for branch in report.tree.branches()],
        "ops": [{"op": op, "count": count, **figures.amounts()} for op, (count, figures) in report.by_op.items()],
    }


def _dims(shape: Shape | None) -> list[int | None] | None:
    return None if shape is None else [known(dim) for dim in shape]


def _port(node: Node) -> dict[str, Any]:
    return {"name": node.name, "shape": _dims(node.outputs[0].shape), "dtype": node.outputs[0].dtype}


def _node(row: Row, report: Report) -> dict[str, Any]:
    node = row.node
    entry: dict[str, Any] = {
        "name": node.name,
        "op": node.op,
        "inputs": [value.source_name for value in node.inputs],
        "output_shapes": [_dims(value.shape) for value in node.outputs],
        **row.figures.exact(),
    }
    if field := report.fields.get(node):
        entry.update(receptive_field=list(field.size), stride=list(field.stride))
    if report.values:
        found = map(report.values.stats.get, node.outputs)
        entry["values"] = [stats._asdict() if stats else None for stats in found]
    return entry


def _run(report: Report) -> dict[str, Any]:
    if not (values := report.values):
        return {}
    nan, inf = (node.name if node else None for node in (values.first_nan, values.first_inf))
    return {"values": {"inputs": values.origin, "first_nan": nan, "first_inf": inf}}
