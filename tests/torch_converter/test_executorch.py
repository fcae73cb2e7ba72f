"""ExecuTorch's stages, and its two entry points for viewing."""

import importlib
import json
from pathlib import Path

import pytest

import graphconv
from graphconv_torch import visualize, visualize_graph
from tests.explorer.pages import page_data
from tests.support import expected, require, twin_io, twin_module
from tests.torch_converter.checks import assert_close, native_outputs, torch, totals

require("executorch")
exir = importlib.import_module("executorch.exir")
pytestmark = pytest.mark.filterwarnings("ignore")


def exported(twin):
    net, inputs = twin_module(twin)
    return torch.export.export(net, tuple(inputs))


def assert_is_twin(stage, twin):
    graph = graphconv.load(stage)
    assert totals(graph)[1] == expected(twin)["macs"]
    assert_close(native_outputs(graph, twin_io(twin)[0]), twin_io(twin)[1])
    return graph


@pytest.mark.parametrize("twin", ["resnet", "encoder"])
def test_edge_and_out_variant_ops(twin):
    edge = exir.to_edge(exported(twin))
    assert totals(assert_is_twin(edge, twin))[0] == expected(twin)["params"]
    final = assert_is_twin(edge.to_executorch(), twin)
    assert not [node for node in final.nodes if "alloc" in node.op]


@pytest.mark.parametrize(("twin", "layer"), [("resnet", ("layer1", "0", "conv1")), ("encoder", ("blocks", "0", "up"))])
def test_a_delegated_partition_is_a_scope(twin, layer):
    xnnpack = importlib.import_module("executorch.backends.xnnpack.partition.xnnpack_partitioner")
    lowered = exir.to_edge_transform_and_lower(exported(twin), partitioner=[xnnpack.XnnpackPartitioner()])
    for stage in (lambda: lowered, lowered.to_executorch):
        graph = assert_is_twin(stage(), twin)
        assert totals(graph)[0] == expected(twin)["params"]
        assert {node.scope[0].rpartition("_")[0] for node in graph.nodes if node.scope[1:] == layer} == {
            "XnnpackBackend"
        }


def test_one_of_several_methods():
    edge = exir.to_edge({"forward": exported("lenet"), "segment": exported("unet")})
    assert totals(graphconv.load(edge, network="segment"))[1] == expected("unet")["macs"]
    with pytest.raises(graphconv.GraphconvError, match="forward, segment"):
        graphconv.load(edge, network="other")


def shown_labels(url):
    (model,) = page_data(url)["models"]
    return {node["label"] for node in json.loads(Path(model["url"]).read_text())["graphs"][0]["nodes"]}


@pytest.mark.needs("model_explorer")
def test_visualize_a_program_and_a_graph_after_a_pass():
    library = torch.library.Library("graphconv_passes", "FRAGMENT")
    library.define("fancy(Tensor x) -> Tensor")
    edge = exir.to_edge(exported("lenet"))
    with importlib.import_module("graphconv.explorer").ModelExplorerServer(open_in_browser=False, port=0):
        assert {"addmm", "relu"} <= shown_labels(visualize(edge, no_open_in_browser=True))
        module = edge.exported_program().graph_module
        for node in module.graph.nodes:
            if "relu" in node.name:
                node.target = torch.ops.graphconv_passes.fancy.default
        labels = shown_labels(visualize_graph(module, edge, no_open_in_browser=True))
    assert "fancy" in labels
    assert "relu" not in labels


def test_visualize_listens_on_this_machine_alone():
    with pytest.raises(graphconv.GraphconvError, match="no login"):
        visualize(None, host="no host at all")
