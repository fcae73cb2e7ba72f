"""What Model Explorer is given."""

import pytest

import graphconv
from graphconv.convert import GraphBuilder
from graphconv.explorer.page import paired_scenes, single_scene
from tests.graphs import apply, dense, weight
from tests.support import TWIN_NAMES, TWINS, expected


def check_edges(scene):
    nodes = scene.as_json()["nodes"]
    ids = {node["id"] for node in nodes}
    assert len(ids) == len(nodes)
    assert {edge["sourceNodeId"] for node in nodes for edge in node["incomingEdges"]} <= ids
    return {node["id"]: node for node in nodes}


def overlays(scene):
    return {name: data[scene.graph_id]["results"] for name, data in scene.overlays()}


@pytest.mark.parametrize("twin", TWIN_NAMES)
def test_overlays_add_up_to_the_totals(twin):
    scene = single_scene(graphconv.measure(graphconv.load(TWINS / twin / "megengine.mge")))
    check_edges(scene)
    for name in ("MACs", "params"):
        assert sum(entry["value"] for entry in overlays(scene)[name].values()) == expected(twin)[name.lower()]


def test_weights_are_attributes_and_an_unknown_cost_has_no_entry():
    builder = GraphBuilder("test")
    weight(builder, ("spare",), (5,))
    x = dense(builder, builder.input("x", (2, 4), "float32"), ("a;b", "fc"), 3)
    builder.output(*builder.op("Odd", [apply(builder, "relu", x)], None, attrs={"op": 1}, scope=()))
    scene = single_scene(graphconv.measure(builder.finish()))
    nodes = check_edges(scene)
    assert set(nodes) == {"x", "a;b/fc/linear", "a;b/relu", "Odd", "output", "spare/weight"}
    linear = nodes["a;b/fc/linear"]
    assert (linear["label"], linear["namespace"]) == ("fc: linear", "a,b/fc")
    assert {"key": "input 1", "value": "parameter weight: 3x4 float32"} in linear["attrs"]
    assert linear["outputsMetadata"][0]["attrs"][0] == {"key": "shape", "value": "2x3"}
    assert "Odd" not in overlays(scene)["MACs"]
    assert scene.as_json()["groupNodeAttributes"][""]["MACs"] == "at least 24"


def test_partners_share_an_id_and_only_the_fault_is_marked():
    a, b = (graphconv.load(TWINS / "resnet" / name) for name in ("megengine.mge", "faults/bn_eps.nnp"))
    scenes = paired_scenes(graphconv.diff(a, b))
    left, right = map(check_edges, scenes)
    assert right["layer1/1/conv2/Convolution"]["namespace"] == "layer1/1/conv2"
    assert right["layer2/1/bn2/BatchNorm"]["label"] == "bn2: BatchNormalization"
    for nodes in (left, right):
        marked = [node["namespace"] for node in nodes.values() if "style" in node]
        assert "layer2/0/bn1" in marked
        assert set(marked) <= {"layer2/0/bn1", "layer2/0/conv1"}


def test_a_doubt_is_marked_and_the_verdict_is_in_view():
    def net(op):
        builder = GraphBuilder("test")
        x = dense(builder, builder.input("x", (2, 4), "float32"), ("fc",))
        builder.output(*builder.op(op, [x], None, outputs=[x.type], scope=("block",)))
        return builder.finish()

    for scene, op in zip(paired_scenes(graphconv.diff(net("Odd"), net("Rare"))), ("Odd", "Rare"), strict=True):
        shown = scene.as_json()
        assert [node["label"] for node in shown["nodes"] if "style" in node] == [f"block: {op}"]
        assert all("textColor" in group for group in shown["groupNodeConfigs"])
        assert list(overlays(scene))[-1] == "differences"
        assert scene.graph_id.startswith("undecided")
        assert shown["groupNodeAttributes"][""]["verdict"].startswith("undecided")


@pytest.mark.parametrize(
    ("twin", "other", "partners"),
    [
        ("resnet", "faults/no_skip.mge", {"layer1/1/bn2": "BatchNorm", "layer1/1/conv2": "Convolution"}),
        ("lenet", "nnabla.nnp", {"conv1": "Convolution", "fc1": "MatrixMul"}),
    ],
)
def test_like_goes_with_like(twin, other, partners):
    scene_a, scene_b = paired_scenes(graphconv.diff(TWINS / twin / "megengine.mge", TWINS / twin / other))
    in_a = {node.name: node for node in scene_a.rows}
    found = {
        "/".join(node.scope): in_a[scene_b.id_of(node.name)]
        for node in scene_b.rows
        if scene_b.id_of(node.name) in in_a
    }
    assert {scope: ("/".join(found[scope].scope), found[scope].op) for scope in partners} == {
        scope: (scope, op) for scope, op in partners.items()
    }
