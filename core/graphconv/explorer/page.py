"""Lays scenes out as files, and as the query that makes Model Explorer's page open them."""

import json
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

from graphconv.display.numbers import plural
from graphconv.explorer.scene import Scene
from graphconv.ir.names import Namespace
from graphconv.stats import Report, measure

if TYPE_CHECKING:
    from graphconv.compare import Comparison

_VERDICTS = {"same": "same as", "different": "different from", "undecided": "undecided against"}


def single_scene(report: Report) -> Scene:
    title = report.graph.title or report.graph.framework
    return Scene(report, label=title, graph_id=title)


def paired_scenes(comparison: "Comparison") -> list[Scene]:
    """B's nodes take the ids of their partners in A. That is the only link that a URL can ask for."""
    first, second = (_side_scene(comparison, side) for side in (0, 1))
    shown_a = {node.name for node in first.rows}
    partners = {name_b: name_a for name_a, name_b in comparison.partners().items() if name_a in shown_a}
    taken = Namespace(shown_a)
    second.ids = {node.name: partners.get(node.name) or taken.claim(node.name) for node in second.rows}
    return [first, second]


def _side_scene(comparison: "Comparison", side: int) -> Scene:
    graph = comparison.graphs[side]
    findings = {f"difference {number}": each.message for number, each in enumerate(comparison.differences, 1)}
    findings |= {f"doubt {number}": each.reason for number, each in enumerate(comparison.undecided, 1)}
    counts = {"difference": len(comparison.differences), "doubt": len(comparison.undecided)}
    found = ", ".join(plural(count, noun) for noun, count in counts.items() if count)
    verdict = f"{_VERDICTS[comparison.verdict]} {'BA'[side]}"
    if found:
        verdict += f": {found}"
    return Scene(
        measure(graph),
        label=f"{'AB'[side]}: {comparison.titles[side]}",
        graph_id=verdict,
        marks=comparison.marks()[side],
        doubts=comparison.doubts()[side],
        verdict={"verdict": verdict, **findings},
    )


def page_data(scenes: Sequence[Scene], store: Callable[[str, str], str]) -> dict[str, Any]:
    """The `data` of the page's URL. `store(name, text)` puts a file where the server reads it, and gives its path."""
    data: dict[str, Any] = {"models": [], "nodeData": [], "nodeDataTargets": []}
    for index, scene in enumerate(scenes):
        collection = {"label": scene.label, "graphs": [scene.as_json()]}
        data["models"].append({"url": store(f"graph-{index}.json", json.dumps(collection))})
        for name, overlay in scene.overlays():
            data["nodeData"].append(store(f"{name.replace(' ', '_')}-{index}.json", json.dumps(overlay)))
            data["nodeDataTargets"].append(scene.label)
    if len(scenes) > 1:
        data["sync"] = {"mode": "match_node_id"}
        data["uiState"] = {"paneStates": [_pane(scene, 1 / len(scenes)) for scene in scenes]}
    return data


def _pane(scene: Scene, width: float) -> dict[str, Any]:
    """A pane opens on its first difference, or else on its first doubt."""
    return {
        "selectedCollectionLabel": scene.label,
        "selectedGraphId": scene.graph_id,
        "widthFraction": width,
        "selectedNodeId": scene.id_of(next(iter(scene.marks or scene.doubts), "")),
        "deepestExpandedGroupNodeIds": [],
    }
