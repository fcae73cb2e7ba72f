"""Modules, traced modules, traced functions, networks and VarNodes, straight from MegEngine."""

import sys
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import graphconv
from graphconv import GraphconvError
from graphconv.ir import flatten
from graphconv.loading import with_open_dims
from graphconv.ops import run_program
from graphconv_megengine.converter import MegEngineConverter
from tests.megengine_converter.native import F, M, Net, assert_agrees, mge, randomized, results, save, trace_module
from tests.support import TWIN_NAMES, TWINS, expected, require, twin_io

G = require("megengine.core.tensor.megbrain_graph")
Network = require("megengine.utils.network").Network
ROWS = np.random.default_rng(0).standard_normal((3, 5), np.float32)


@pytest.fixture(scope="module")
def twins():
    sys.path.insert(0, str(TWINS / "make"))
    script = require("megengine_nets")
    sys.path.pop(0)
    return {name: script.build(script.NETS[name], TWINS / name) for name in TWIN_NAMES}


def assert_is_twin(graph, twin):
    totals = graphconv.measure(graph).totals
    assert (totals.params, totals.macs) == (expected(twin)["params"], expected(twin)["macs"])
    assert_agrees(graph, *twin_io(twin), 1e-4)


@pytest.mark.parametrize("twin", TWIN_NAMES)
def test_a_module(twin, twins):
    inputs, outputs = twin_io(twin)
    graph = graphconv.trace(twins[twin], *map(mge.Tensor, inputs))
    assert_is_twin(graph, twin)
    assert (graph.mode, graph.notes) == ("eval", [])
    np.testing.assert_allclose(graphconv.run(graph)[graph.outputs[0].name][0], outputs[0], atol=1e-4)
    assert graphconv.run(graph, np.concatenate([inputs[0]] * 2))[graph.outputs[0].name][0].shape[0] == 2 * len(
        inputs[0]
    )


def test_a_traced_module_a_traced_function_and_a_network(twins):
    net, x = twins["resnet"], mge.Tensor(twin_io("resnet")[0][0])
    function = mge.jit.trace(lambda x: net(x), symbolic=True, capture_as_const=True)
    function(x)
    assert_is_twin(graphconv.trace(trace_module(net, x), x), "resnet")
    for thing in (trace_module(net, x), function, Network.load(str(TWINS / "resnet/megengine.mge"))):
        graph = graphconv.load(thing)
        assert_is_twin(graph, "resnet")
        assert "layer2/0/downsample/0/weight" in {node.name for node in graph.nodes}


@pytest.mark.parametrize(
    "variables",
    [
        lambda path: G.load_graph(path).output_vars_list,
        lambda path: [G.VarNode(var) for var in G.load_graph(path).output_vars_list],
        lambda path: Network.load(path).output_vars,
    ],
)
def test_variables(variables, tmp_path):
    leaves = variables(str(TWINS / "lenet/megengine.mge"))
    with graphconv.TBGraphWriter(str(tmp_path)) as writer:
        graph = writer.from_variable(leaves[0], output_name="logits")
    assert_is_twin(graph, "lenet")
    assert graph.outputs[0].name == "logits"


def test_training_leaves_the_module_as_it_was_and_unused_layers_count():
    net = Net(
        lambda net, x, scale=1: net.drop(net.bn(x)) * scale,
        bn=M.BatchNorm1d(5),
        drop=M.Dropout(0.5),
        spare=M.Linear(5, 2),
    )
    before, attributes = {name: x.copy() for name, x in net.state_dict().items()}, set(vars(net.bn))
    graph = graphconv.trace(net, ROWS)
    totals = graphconv.measure(graph).totals
    assert (graph.mode, totals.params, totals.unused_params, totals.buffers) == ("train", 22, 12, 10)
    np.testing.assert_equal(dict(net.state_dict()), before)
    assert set(vars(net.bn)) == attributes


@pytest.mark.parametrize("has_graphs", [False, True])
def test_a_block_that_is_called_in_several_ways(has_graphs, monkeypatch):
    """The module tracer makes a graph for each way, and then fails to sort them unless it is helped."""
    if has_graphs:
        monkeypatch.setattr(mge.traced_module.pytree.TreeDef, "__lt__", lambda a, b: id(a) < id(b), raising=False)

    class Block(M.Module):
        def __init__(self):
            super().__init__()
            self.fc = M.Linear(5, 5)

        def forward(self, x, gain=1, mask=None):
            return self.fc(x) * gain if mask is None else self.fc(x) + mask

    mask = np.tri(3, 5, dtype=np.float32)
    net = Net(lambda net, x: net.block(net.block(net.block(x), gain=3), mask=mge.Tensor(mask)), block=Block())
    graph = graphconv.trace(randomized(net, np.random.default_rng(0)), ROWS)
    assert_agrees(graph, [ROWS], results(net, [ROWS]))
    assert (graphconv.measure(graph).totals.params, not graph.notes) == (30, has_graphs)
    assert "block/fc/weight" in {node.name for node in graph.nodes}


def test_a_lone_layer_has_no_scope_around_it():
    layer = randomized(M.Linear(5, 2), np.random.default_rng(0))
    graph = graphconv.trace(layer, x=mge.Tensor(ROWS))
    assert {node.name for node in graph.nodes} - {graph.inputs[0].name} == {"weight", "bias", "Linear", "output"}
    assert_agrees(graph, [ROWS], results(layer, [ROWS]))


def test_a_module_that_the_module_tracer_refuses_is_traced_as_operators():
    net = Net(lambda net, x: net.parts[1](net.parts[0](x)), parts=[M.Linear(5, 2), F.relu])
    graph = graphconv.trace(randomized(net, np.random.default_rng(0)), ROWS)
    assert_agrees(graph, [ROWS], results(net, [ROWS]))
    assert "parts/0/MatrixMul" in {node.name for node in graph.nodes}
    assert "traced as operators" in graph.notes[0]


def test_a_module_that_raises_is_named_and_leaves_no_scope_behind():
    scopes = list(mge.utils.naming.AutoNaming.scopes)
    with pytest.raises(GraphconvError, match="calling the Net failed: ZeroDivisionError"):
        graphconv.trace(Net(lambda net, x: net.inner(x), inner=Net(lambda net, x: 1 / 0)), ROWS)
    assert mge.utils.naming.AutoNaming.scopes in (scopes, [])


def test_what_holds_no_graph_is_refused_with_the_way_out():
    with pytest.raises(GraphconvError, match=r"use graphconv\.trace"):
        graphconv.load(M.ReLU())
    with pytest.raises(GraphconvError, match="pass a VarNode"):
        graphconv.load(mge.Tensor(ROWS) + 1)


def test_a_trace_from_another_thread_is_refused_and_spoils_none_that_is_under_way():
    with ThreadPoolExecutor(1) as pool:
        other = []
        net = Net(lambda net, x: other.append(pool.submit(graphconv.trace, M.ReLU(), ROWS)) or time.sleep(0.1) or x * 2)
        graph = graphconv.trace(net, ROWS)
        with pytest.raises(GraphconvError, match="thread that imported MegEngine"):
            other[0].result()
    assert_agrees(graph, [ROWS], [ROWS * 2])


@pytest.mark.parametrize("as_operators", [False, True])
def test_a_module_that_assigns_to_its_input_leaves_the_callers_tensor_alone(as_operators):
    def body(net, x):
        x[0] = 7
        return net.parts[0](x)

    x = mge.Tensor(ROWS)
    graph = graphconv.trace(Net(body, parts=[M.Linear(5, 2), F.relu if as_operators else M.ReLU()]), x)
    np.testing.assert_equal(x.numpy(), ROWS)
    assert graph.classes["parts", "0"] == "Linear"


def test_scopes_know_their_classes(twins):
    wanted = {tuple(path.split(".")): type(module).__name__ for path, module in twins["resnet"].named_modules() if path}
    live = graphconv.trace(twins["resnet"], twin_io("resnet")[0][0]).classes
    saved = graphconv.load(TWINS / "resnet/megengine.tm").classes
    for scope in [("layer1", "0", "conv1"), ("bn1",)]:
        assert live[scope] == saved[scope] == wanted[scope]
    assert live["layer1", "0"] == wanted["layer1", "0"]


def test_megengine_loads_the_state_dict_that_we_write(tmp_path):
    source, target = (M.Sequential(M.Linear(5, 4), M.BatchNorm1d(4)) for _ in range(2))
    arrays = randomized(source, np.random.default_rng(0)).state_dict()
    arrays["0.weight"] = np.asfortranarray(arrays["0.weight"], np.float64)
    MegEngineConverter().write_weights(tmp_path / "weights.pkl", arrays)
    target.load_state_dict(mge.load(str(tmp_path / "weights.pkl")))
    target.eval()
    np.testing.assert_equal(results(target, [ROWS]), results(source, [ROWS]))


def test_a_detour_through_numpy_is_noted():
    net = Net(lambda net, x: net.b(mge.Tensor(np.tanh(net.a(x).numpy()))), a=M.Linear(5, 5), b=M.Linear(5, 2))
    assert "totals are lower bounds" in graphconv.trace(net, ROWS).notes[-1]
    masked = Net(lambda net, x: net.a(x) * mge.Tensor(ROWS), a=M.Linear(5, 5))
    assert graphconv.trace(masked, ROWS).notes == []


@pytest.mark.parametrize(
    ("make", "reason"),
    [
        (lambda: M.LSTM(5, 4, num_layers=2, dropout=0.5), "drops values at random"),
        (lambda: Net(lambda net, x: F.topk(x[0], 2, no_sort=True)), "unsorted top-k"),
    ],
)
def test_a_rule_that_is_knowingly_inexact_says_so(make, reason):
    (node,) = [node for node in graphconv.trace(make(), ROWS[None]).nodes if node.inexact]
    assert node.exactness.value == "approximate"
    assert reason in node.inexact


def test_a_transposed_convolution_with_output_padding_takes_any_batch(tmp_path):
    random = np.random.default_rng(0)
    net = randomized(M.Sequential(M.ConvTranspose2d(2, 3, 3, 2, output_padding=1)), random)
    x = random.standard_normal((5, 2, 4, 4), np.float32)
    opened = with_open_dims(graphconv.load(save(net, [x[:2]], tmp_path, "v2")))
    np.testing.assert_allclose(run_program(flatten(opened), [x])[0], results(net, [x])[0], atol=1e-5)
