"""A report as plain data, for JSON."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

from graphconv.collector import collector_paused
from graphconv.ir import Node, Shape, known
from graphconv.stats.budgets import BudgetCheck
from graphconv.stats.figures import TIME, Figures, Row
from graphconv.stats.measurements import Measurements

_MOST_ITEMS = 256
"""A longer attribute, such as a table or an embedded tensor, is given by its size."""


@collector_paused()
def as_dict(report: Measurements, budgets: Sequence[BudgetCheck] = ()) -> dict[str, Any]:
    graph = report.graph

    def sums(figures: Figures) -> dict[str, Any]:
        return public_figures(figures.amounts(report.amounts))

    data = {
        "schema": 1,
        "framework": graph.framework,
        "title": graph.title,
        "mode": graph.mode,
        "notes": list(graph.notes),
        "inputs": [_port(node) for node in graph.inputs],
        "outputs": [_port(node) for node in graph.outputs],
        "totals": {**sums(report.totals), "peak_activation_bytes": report.peak.nbytes},
        "peak_at": report.peak.node.name,
        "memory": {key: amount.number for key, amount in report.memory.items()},
    }
    if values := report.values:
        nan, inf = (node.name if node else None for node in (values.first_nan, values.first_inf))
        data["values"] = {"inputs": values.origin, "first_nan": nan, "first_inf": inf}
    if report.profile:
        data["profile"] = {"runtime": report.profile.runtime, "unprofiled_seconds": report.profile.whole}
    if budgets:
        data["budgets"] = [_budget(check) for check in budgets]
    return {
        **data,
        "uncounted": [{"name": row.node.name, "op": row.node.op, "reason": row.uncounted} for row in report.uncounted],
        "nodes": [_node(row, report) for row in report.rows],
        "scopes": [{"name": branch.name, **sums(branch.figures)} for branch in report.tree.branches()],
        "ops": [{"op": op, "count": count, **sums(figures)} for op, (count, figures) in report.by_op.items()],
    }


def public_figures(figures: dict[str, Any]) -> dict[str, Any]:
    """Time is added up in whole nanoseconds, and reported in seconds."""
    if TIME in figures:
        figures["seconds"] = figures.pop(TIME) / 1e9
    return figures


def plain_attribute(value: Any) -> Any:
    """A native attribute as numbers, text, lists and dicts. NaN and the infinities become text."""
    if value is None or isinstance(value, bool | int | str):
        return value
    if isinstance(value, float):
        return float(value) if math.isfinite(value) else str(value)
    if isinstance(value, bytes):
        return value.decode("utf-8", "backslashreplace") if len(value) <= _MOST_ITEMS else f"{len(value)} bytes"
    if hasattr(value, "tolist") and isinstance(size := getattr(value, "size", None), int):  # from NumPy
        return plain_attribute(value.tolist()) if size <= _MOST_ITEMS else f"{size} values"
    if isinstance(value, Mapping):
        return {str(key): plain_attribute(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [plain_attribute(item) for item in value] if len(value) <= _MOST_ITEMS else f"{len(value)} values"
    return str(value)


def _dims(shape: Shape | None) -> list[int | None] | None:
    return None if shape is None else [known(dim) for dim in shape]


def _port(node: Node) -> dict[str, Any]:
    return {"name": node.name, "shape": _dims(node.outputs[0].shape), "dtype": node.outputs[0].dtype}


def _node(row: Row, report: Measurements) -> dict[str, Any]:
    node = row.node
    entry: dict[str, Any] = {
        "name": node.name,
        "op": node.op,
        "inputs": [value.source_name for value in node.inputs],
        "output_shapes": [_dims(value.shape) for value in node.outputs],
        "attrs": {str(key): plain_attribute(value) for key, value in node.attrs.items()},
        **public_figures(row.figures.exact(report.amounts)),
    }
    if field := report.fields.get(node):
        entry.update(receptive_field=list(field.size), stride=list(field.stride))
    if report.values:
        found = map(report.values.stats.get, node.outputs)
        entry["values"] = [stats._asdict() if stats else None for stats in found]
    return entry


def _budget(check: BudgetCheck) -> dict[str, Any]:
    limit, amount = check.budget.limit, check.amount.number
    is_time = check.budget.figure == TIME
    return {
        "figure": check.budget.key,
        "limit": limit / 1e9 if is_time else limit,
        "value": amount / 1e9 if is_time else amount,
        "verdict": check.verdict,
        "largest": [row.name for row in check.largest],
    }
