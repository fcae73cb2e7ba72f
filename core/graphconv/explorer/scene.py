"""A Graph as Model Explorer's JSON, with overlays. Writing it needs none of Model Explorer."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

from graphconv.ir import Node, Place, Role, Scope, Value, shape_text
from graphconv.ir.names import printable
from graphconv.stats import Figures, Report, Row
from graphconv.stats.figures import TIME, total

_FIGURES = {"macs": "MACs", "flops": "FLOPs", "params": "params", "activation_bytes": "activation bytes"}
_OVERLAYS = {
    "activation_bytes": "activation bytes",
    "params": "params",
    "macs": "MACs",
    "saved_activation_bytes": "saved activation bytes",
    "backward_macs": "backward MACs",
    TIME: "microseconds",
}
# Costs are blue, since red and amber stand for what a comparison found.
_GRADIENT = [{"stop": 0, "bgColor": "#f4f8fd"}, {"stop": 0.5, "bgColor": "#9ec3ea"}, {"stop": 1, "bgColor": "#1f5fb0"}]
# Each style sets its text colour, which would otherwise turn white in dark mode.
_DIFFERS = {"backgroundColor": "#f4a3a3", "borderColor": "#c5221f", "textColor": "#1f1f1f"}
_DOUBTFUL = {"backgroundColor": "#fcd575", "borderColor": "#b06000", "textColor": "#1f1f1f"}
_HOLDS_DIFFERENCE = {**_DIFFERS, "backgroundColor": "#fde7e7"}
_HOLDS_DOUBT = {**_DOUBTFUL, "backgroundColor": "#fef3d6"}
_LONGEST_VALUE = 300


@dataclass
class Scene:
    """One net as one pane shows it."""

    report: Report
    label: str
    graph_id: str
    """The pane's heading shows the label and this id, so a comparison puts its verdict here."""
    ids: Mapping[str, str] = field(default_factory=dict)
    """Node names to ids, where they differ. Two panes move together between nodes of one id."""
    marks: Mapping[str, str] = field(default_factory=dict)
    """Node names to what differs there."""
    doubts: Mapping[str, str] = field(default_factory=dict)
    """Node names to what could not be checked there."""
    verdict: Mapping[str, str] = field(default_factory=dict)
    """A comparison's verdict and findings, for the side panel."""

    def __post_init__(self) -> None:
        self._styles = {**dict.fromkeys(self.doubts, _DOUBTFUL), **dict.fromkeys(self.marks, _DIFFERS)}
        self.rows = {row.node: row for row in self.report.rows if self._is_shown(row)}
        self._members: dict[Scope, list[Figures]] = {}
        for node, row in self.rows.items():
            for depth in range(len(node.scope) + 1):
                self._members.setdefault(node.scope[:depth], []).append(row.figures)

    def _is_shown(self, row: Row) -> bool:
        """Weights and constants are attributes of the ops that read them, unless their cost is no op's."""
        node = row.node
        if node.is_constant or (node.place is Place.SOURCE and node.outputs[0].role is not Role.INPUT):
            return bool(row.figures.params) or node.name in self._styles
        return True

    def id_of(self, name: str) -> str:
        return self.ids.get(name, name)

    def as_json(self) -> dict[str, Any]:
        marked = dict.fromkeys(self._scopes_around(self.doubts), _HOLDS_DOUBT)
        marked |= dict.fromkeys(self._scopes_around(self.marks), _HOLDS_DIFFERENCE)
        return {
            "id": self.graph_id,
            "nodes": [self._node(row) for row in self.rows.values()],
            "groupNodeAttributes": self._group_attributes(),
            "groupNodeConfigs": [
                {"namespaceRegex": f"^{re.escape(_namespace(scope))}$", **style} for scope, style in marked.items()
            ],
            "nodeLabelsToHide": [],
        }

    def _scopes_around(self, names: Mapping[str, str]) -> Iterator[Scope]:
        for node in self.rows:
            if node.name in names:
                yield from (node.scope[:depth] for depth in range(1, len(node.scope) + 1))

    def overlays(self) -> Iterator[tuple[str, dict[str, Any]]]:
        """Each overlay's name and node data; the page opens on the last. An unknown figure has no entry."""
        for figure, name in _OVERLAYS.items():
            if figure not in self.report.amounts:
                continue
            results = {
                self.id_of(node.name): {"value": _overlay_value(row.figures, figure)}
                for node, row in self.rows.items()
                if figure not in row.figures.unknown
            }
            yield name, {self.graph_id: {"name": name, "results": results, "gradient": _GRADIENT}}
        if self._styles:
            found = {
                self.id_of(name): {
                    "value": "differs" if name in self.marks else "doubt",
                    "bgColor": style["backgroundColor"],
                }
                for name, style in self._styles.items()
            }
            yield "differences", {self.graph_id: {"name": "differences", "results": found}}

    def _label(self, node: Node) -> str:
        """The page dissolves a scope that holds one op, so that op's label has to say the scope."""
        depth = len(node.scope)
        while depth and len(self._members[node.scope[:depth]]) == 1:
            depth -= 1
        return f"{'/'.join(node.scope[depth:])}: {node.label}" if node.scope[depth:] else node.label

    def _node(self, row: Row) -> dict[str, Any]:
        node = row.node
        edges = [
            {
                "sourceNodeId": self.id_of(value.source_name),
                "sourceNodeOutputId": str(value.port),
                "targetNodeInputId": str(port),
            }
            for port, value in enumerate(node.inputs)
            if value.producer in self.rows
        ]
        return {
            "id": self.id_of(node.name),
            "label": self._label(node),
            "namespace": _namespace(node.scope),
            "attrs": _pairs(self._attributes(row)),
            "incomingEdges": edges,
            "outputsMetadata": [
                {"id": str(port), "attrs": _pairs({"shape": shape_text(value.shape), "dtype": value.dtype or "?"})}
                for port, value in enumerate(node.outputs)
            ],
            **({"style": self._styles[node.name]} if node.name in self._styles else {}),
        }

    def _attributes(self, row: Row) -> dict[str, Any]:
        node = row.node
        ours = {"difference": self.marks.get(node.name), "doubt": self.doubts.get(node.name)}
        ours |= {"op": node.op, "uncounted": row.uncounted}
        hidden = {f"input {port}": _describe(x) for port, x in enumerate(node.inputs) if x.producer not in self.rows}
        figures = _figures(row.figures) if node.place is Place.OP or row.figures.params else {}
        ours = {**{key: value for key, value in ours.items() if value}, **figures, **hidden}
        return {**ours, **{f"{key} (native)" if key in ours else key: value for key, value in node.attrs.items()}}

    def _group_attributes(self) -> dict[str, dict[str, str]]:
        groups = {_namespace(scope): _figures(total(figures)) for scope, figures in self._members.items()}
        graph = self.report.graph
        notes = {f"note {number}": note for number, note in enumerate(graph.notes, 1)}
        return {**groups, "": {**self.verdict, "framework": graph.framework, **_figures(self.report.totals), **notes}}


def _namespace(scope: Scope) -> str:
    """Model Explorer discards all that precedes a `;`."""
    return "/".join(scope).replace(";", ",")


def _overlay_value(figures: Figures, figure: str) -> float:
    return round(figures.nanoseconds / 1000, 1) if figure == TIME else figures.amount(figure)


def _figures(figures: Figures) -> dict[str, str]:
    return {
        name: f"{'at least ' if figure in figures.unknown else ''}{figures.amount(figure):,}"
        for figure, name in _FIGURES.items()
    }


def _describe(value: Value) -> str:
    if value.const is not None:
        return str(value.const.tolist())
    return f"{value.role.value} {value.name or value.source_name}: {shape_text(value.shape)} {value.dtype}"


def _pairs(attributes: Mapping[str, Any]) -> list[dict[str, str]]:
    return [{"key": key, "value": printable(str(value)[:_LONGEST_VALUE])} for key, value in attributes.items()]
