"""Lays scenes out as files, and as the query that makes Model Explorer's page open them."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from graphconv.explorer.scene import Scene
from graphconv.files import write_text
from graphconv.ir import Graph
from graphconv.ir.names import Namespace

if TYPE_CHECKING:
    from graphconv.compare import Comparison


def single_scene(graph: Graph) -> Scene:
    return Scene(graph, graph.title or graph.framework)


def paired_scenes(a: Graph, b: Graph, comparison: "Comparison") -> list[Scene]:
    """B's nodes take the ids of their partners in A. That is the only link that a URL can ask for."""
    first = Scene(a, f"A: {a.title or a.framework}", marks=comparison.marks()[0])
    second = Scene(b, f"B: {b.title or b.framework}", marks=comparison.marks()[1])
    free_a, free_b = ({node.name for node in scene.rows} for scene in (first, second))
    taken = Namespace(free_a)
    ids = {}
    links = [(each.a, each.b) for each in comparison.differences] + [(each.a, each.b) for each in comparison.pairs]
    for names_a, names_b in links:
        shown_a, shown_b = [name for name in names_a if name in free_a], [name for name in names_b if name in free_b]
        for name_a, name_b in zip(reversed(shown_a), reversed(shown_b), strict=False):
            ids[name_b] = name_a
            free_a.discard(name_a)
            free_b.discard(name_b)
    second.ids = {node.name: ids.get(node.name) or taken.claim(node.name) for node in second.rows}
    return [first, second]


def write_page(scenes: Sequence[Scene], folder: Path) -> dict[str, Any]:
    """Write the scenes' files, and return the `data` of the page's URL."""
    data: dict[str, Any] = {"models": [], "nodeData": [], "nodeDataTargets": []}
    for index, scene in enumerate(scenes):
        path = folder / f"graph-{index}.json"
        write_text(path, json.dumps({"label": scene.label, "graphs": [scene.as_json()]}))
        data["models"].append({"url": str(path)})
        for name, overlay in scene.overlays():
            path = folder / f"{name.replace(' ', '_')}-{index}.json"
            write_text(path, json.dumps(overlay))
            data["nodeData"].append(str(path))
            data["nodeDataTargets"].append(scene.label)
    if len(scenes) > 1:
        data["sync"] = {"mode": "match_node_id"}
        data["uiState"] = {"paneStates": [_pane(scene, 1 / len(scenes)) for scene in scenes]}
    return data


def _pane(scene: Scene, width: float) -> dict[str, Any]:
    """A pane opens on its first difference."""
    return {
        "selectedCollectionLabel": scene.label,
        "selectedGraphId": scene.label,
        "widthFraction": width,
        "selectedNodeId": scene.id_of(next(iter(scene.marks), "")),
        "deepestExpandedGroupNodeIds": [],
    }
