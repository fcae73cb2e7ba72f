"""Every file of every twin draws whole, in groups that follow the data flow."""

from graphlib import TopologicalSorter

import pytest

import graphconv
from tests.support import TWINS, twin_module
from tests.tensorboard.rules import check_drawable

FILES = sorted(path for suffix in ("mge", "tm", "nnp", "nntxt", "onnx", "pt2") for path in TWINS.glob(f"*/*.{suffix}"))
BLOCKS = ("layer1/0", "layer1/1", "layer2/0", "layer2/1")


@pytest.mark.parametrize("path", FILES, ids=lambda path: f"{path.parent.name}/{path.name}")
def test_no_two_groups_feed_each_other(path):
    node_defs = graphconv.to_node_defs(graphconv.load(path))
    check_drawable(node_defs)
    dots = {node.name for node in node_defs if node.op == "Const"}
    boxes = TopologicalSorter()
    for node in node_defs:
        for source in {edge.partition(":")[0] for edge in node.input} - dots:
            ends = node.name.split("/"), source.split("/")
            depth = next(depth for depth, (a, b) in enumerate(zip(*ends, strict=False), 1) if a != b)
            boxes.add(*(tuple(end[:depth]) for end in ends))
    assert len(list(boxes.static_order())) > 3  # raises on a cycle


@pytest.mark.parametrize(
    "source", ["megengine.mge", "megengine.tm", "nnabla.nnp", "graphdef.nnp", "dynamo.onnx", "legacy.onnx", "live"]
)
def test_the_resnet_groups_into_the_same_blocks_from_every_framework(source):
    if source == "live":
        net, inputs = twin_module("resnet")
        graph = graphconv.trace(net, *inputs)
    else:
        graph = graphconv.load(TWINS / "resnet" / source)
    kinds = {block: [] for block in BLOCKS}
    for node in graph.nodes:
        kinds.get("/".join(node.scope[:2]), []).extend(step.kind for step in node.steps)
    counts = [[kinds[block].count(kind) for kind in ("conv", "relu", "add")] for block in BLOCKS]
    assert counts == [[2, 2, 1], [2, 2, 1], [3, 2, 1], [2, 2, 1]]
