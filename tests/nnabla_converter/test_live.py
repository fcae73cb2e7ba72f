"""Live variables, modules and nnabla's own graph definitions."""

import runpy
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

import graphconv
from graphconv import TBGraphWriter
from graphconv_nnabla.converter import NnablaConverter
from tests.nnabla_converter.nets import EXTRAS, ops, results, shapes
from tests.support import TWIN_NAMES, TWINS, expected, require, twin_io

nn = require("nnabla")
F = require("nnabla.functions")
PF = require("nnabla.parametric_functions")
NnpLoader = require("nnabla.utils.nnp_graph").NnpLoader


@pytest.fixture(autouse=True)
def _no_parameters():
    nn.clear_parameters()


class Unit(nn.Module):
    def call(self, x):
        return F.relu(PF.batch_normalization(PF.convolution(x, 3, (3, 3), pad=(1, 1)), batch_stat=self.training))


class Block(nn.Module):
    def __init__(self):
        self.first = Unit()

    def call(self, x):
        return x + self.first(F.tanh(x))


class Model(nn.Module):
    def __init__(self):
        self.block = Block()
        self.spare = Unit()

    def call(self, image, scale=None):
        h = self.block(F.sigmoid(image)) * nn.Variable.from_numpy_array(np.full((1, 3, 1, 1), 7.0))
        return {"logits": PF.affine(h if scale is None else h * scale, 5, name="fc")}


def image():
    return nn.Variable.from_numpy_array(np.random.default_rng(0).standard_normal((2, 3, 4, 4)))


def names(graph):
    return [node.name for node in graph.nodes]


@pytest.mark.parametrize("twin", TWIN_NAMES)
def test_a_live_twin_is_its_file(twin, tmp_path):
    ports = runpy.run_path(str(TWINS / "make/nnabla_nets.py"))
    (inputs, outputs), (builder, _, labels, *_) = twin_io(twin), ports["NETS"][twin]
    _, leaves = ports["build"](builder, inputs, dict(np.load(TWINS / twin / "weights.npz")))
    with TBGraphWriter(tmp_path) as writer:
        graph = writer.from_variable(leaves, labels)
    totals = graphconv.measure(graph).totals

    assert (totals.params, totals.macs) == (expected(twin)["params"], expected(twin)["macs"])
    assert sorted(names(graph)[1:]) == sorted(names(graphconv.load(TWINS / twin / "nnabla.nnp"))[1:])
    for ours, theirs in zip(results(graph, inputs), outputs, strict=True):
        np.testing.assert_allclose(ours, theirs, atol=1e-4)


def test_code_for_nnablas_writer_needs_only_another_import(tmp_path):
    x = nn.Variable((2, 3, 4, 4))
    with nn.parameter_scope("c1"):
        h = F.relu(PF.batch_normalization(PF.convolution(x, 8, (3, 3), pad=(1, 1))))
    with nn.parameter_scope("f1"):
        y = PF.affine(h, 10)
    with TBGraphWriter(log_dir=str(tmp_path), comment="", flush_secs=1) as tb:
        tb.from_variable(y, output_name="y")
        for step in range(5):
            tb.add_scalar("curves/sin", np.sin(step), step)
            tb.add_histogram("spread", np.arange(9.0) + step, step)

    run = EventAccumulator(str(tmp_path), {"histograms": 0}).Reload()
    drawn = {node.name: node for node in run.Graph().node}
    assert [event.value for event in run.Scalars("curves/sin")] == pytest.approx(np.sin(range(5)))
    assert [event.histogram_value.max for event in run.Histograms("spread")] == [8, 9, 10, 11, 12]
    assert len(drawn) == len(run.Graph().node)
    assert {"c1/conv/Convolution", "c1/bn/gamma", "c1/ReLU", "f1/Affine", "y"} <= set(drawn)


def test_a_chain_of_20000_functions_needs_no_recursion(tmp_path):
    y = nn.Variable((1, 2))
    for _ in range(20_000):
        y = F.relu(y)
    with TBGraphWriter(tmp_path) as writer:
        assert len(ops(writer.from_variable(y))) == 20_000


def test_a_file_whose_base_axes_the_default_save_overwrote_is_restored(tmp_path):
    ports = runpy.run_path(str(TWINS / "make/nnabla_nets.py"))
    inputs, (output,) = twin_io("encoder")
    (x,), (y,) = ports["build"](ports["encoder"], inputs, dict(np.load(TWINS / "encoder/weights.npz")))
    ports["save"](str(tmp_path / "net.nnp"), ports["contents"]("net", {"x": x}, {"y": y}))
    graph = graphconv.load(tmp_path / "net.nnp")
    assert graphconv.measure(graph).totals.macs == expected("encoder")["macs"]
    np.testing.assert_allclose(results(graph, inputs)[0], output, atol=1e-4)


@pytest.mark.parametrize("registered", [True, False])
@pytest.mark.parametrize("frozen", [True, False])
def test_tied_frozen_and_unregistered_parameters_count_once(registered, frozen):
    y = nn.Variable((1, 4))
    for _ in range(3):
        y = PF.affine(y, 4, fix_parameters=frozen, name="fc")
    y = PF.batch_normalization(y, fix_parameters=frozen)
    if not registered:
        nn.clear_parameters()
    graph = graphconv.load(y)
    totals = graphconv.measure(graph).totals
    assert (totals.params, totals.buffers, len(graph.inputs)) == (20 + 8, 8, 1)


def test_inputs_keep_their_names_types_and_values():
    ids = nn.Variable.from_numpy_array(np.array([[2, 0]], np.int64)).apply(name="ids")
    y = PF.embed(ids, 3, 2)
    graph = graphconv.load(y)
    assert (graph.inputs[0].name, graph.inputs[0].outputs[0].dtype) == ("ids", "int64")
    np.testing.assert_array_equal(results(graph)[0], nn.get_parameters()["embed/W"].d[[[2, 0]]])
    assert results(graph, np.zeros((5, 7)))[0].shape == (5, 7, 2)


def test_a_python_function_is_drawn_and_uncounted():
    class Custom(nn.function.PythonFunction):
        name = "Custom"

        def min_outputs(self):
            return 1

        def setup_impl(self, inputs, outputs):
            outputs[0].reset_shape((2, 6), True)

    report = graphconv.measure(graphconv.load(PF.affine(Custom()(nn.Variable((2, 3))), 4))).to_dict()
    assert ([entry["op"] for entry in report["uncounted"]], report["totals"]["macs"]) == (["Custom"], 48)


def test_a_module_gives_scopes_inputs_and_constants():
    model, x = Model(), image()
    model.training = False
    model.spare(x)
    graph = graphconv.trace(model, x, scale=np.full((2, 1, 1, 1), 0.5))
    y = model(x, nn.Variable.from_numpy_array(np.full((2, 1, 1, 1), 0.5)))["logits"]
    y.forward()
    totals = graphconv.measure(graph).totals

    assert [node.name for node in (*graph.inputs, *graph.outputs)] == ["image", "scale", "logits"]
    assert [node.name for node in ops(graph)] == [
        *("Sigmoid", "block/Tanh", "block/first/conv/Convolution", "block/first/bn/BatchNormalization"),
        *("block/first/ReLU", "block/Add2", "Mul2", "Mul2_1", "fc/Affine"),
    ]
    assert (totals.params, totals.unused_params, graph.mode) == (2 * 90 + 245, 90, "eval")
    np.testing.assert_allclose(results(graph)[0], y.d, atol=1e-4)


def test_tracing_leaves_a_module_as_it_was():
    model = Model()
    model(image())
    before = {name: each.d.copy() for name, each in model.get_parameters().items()}
    with nn.auto_forward():
        assert graphconv.trace(model, image()).mode == "train"
    assert "call" not in vars(model.block)
    for name, parameter in model.get_parameters().items():
        np.testing.assert_array_equal(parameter.d, before[name])


def test_a_module_lends_its_names_to_a_variable(tmp_path):
    model = Block()
    with TBGraphWriter(tmp_path) as writer:
        assert "first/conv/W" in names(writer.from_variable(model(image()), model=model))


def test_a_module_that_raises_is_named():
    with pytest.raises(graphconv.GraphconvError, match=r"Block raised TypeError.*argument"):
        graphconv.trace(Block())
    with pytest.raises(graphconv.GraphconvError, match=r"graphconv\.trace"):
        graphconv.load(Block())


@pytest.mark.parametrize(
    "file", ["multi_network.nnp", "lstm_gru.nnp", "variable_batch.nnp", "module.nnp", "repeat.nntxt", "recurrent.nntxt"]
)
def test_a_loaded_graph_definition_is_its_file(file):
    from_file = graphconv.load(EXTRAS / file)
    for thing in (nn.graph_def.load(str(EXTRAS / file)), NnpLoader(str(EXTRAS / file))):
        graph = graphconv.load(thing)
        assert (names(graph), shapes(graph.nodes)) == (names(from_file), shapes(from_file.nodes))
        assert [node.attrs for node in ops(graph)] == [node.attrs for node in ops(from_file)]
        if file.endswith(".nnp"):
            np.testing.assert_array_equal(results(graph)[0], results(from_file)[0])


@pytest.mark.parametrize("file", ["repeat.nntxt", "recurrent.nntxt", "variable_batch.nnp"])
def test_a_built_network_has_nnablas_values(file):
    loader = NnpLoader(str(EXTRAS / file))
    network = loader.get_network(loader.get_network_names()[0], batch_size=3)
    ((name, x),), (y,) = network.inputs.items(), network.outputs.values()
    x.d = np.random.default_rng(0).standard_normal(x.shape)
    y.forward()
    graph = graphconv.load(network)
    assert shapes(graph.inputs) == [list(x.shape)]
    np.testing.assert_allclose(results(graph, {name: x.d})[0], y.d, atol=1e-5)


def test_a_recorded_graph_definition_is_read_and_not_changed(tmp_path):
    model, x = Unit(), image()
    with nn.graph_def.graph() as recorded:
        model(nn.ProtoVariable(x.shape))
    y = model(x)
    y.forward()
    with TBGraphWriter(tmp_path) as writer:
        for thing in (recorded, recorded.default_graph()):
            np.testing.assert_allclose(results(writer.from_graph_def(thing), x.d)[0], y.d, atol=1e-4)
    assert {each.shape[0] for each in recorded.default_graph().variables.values()} == {2}


def test_a_first_call_that_raises_leaves_no_parameters_and_no_wrappers():
    model = Model()
    with pytest.raises(graphconv.GraphconvError, match="Model raised"):
        graphconv.trace(model, image(), scale=np.ones((5, 5)))
    assert (dict(model.get_parameters()), "call" in vars(model.block)) == ({}, False)


def test_traces_from_several_threads_give_one_graph_and_leave_nothing_behind():
    class Slow(Block):
        def call(self, x):
            time.sleep(0.01)
            return self.first(F.tanh(x))

    model = Model()
    model.block = Slow()
    wanted = names(graphconv.trace(model, image()))
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(lambda _: names(graphconv.trace(model, image())), range(4))) == [wanted] * 4
    assert "call" not in vars(model.block)
    assert not nn.get_parameters()


def test_scopes_know_their_classes_and_parameters_whether_they_are_frozen():
    graph = graphconv.trace(Model(), image())
    assert (graph.classes[("block",)], graph.classes["block", "first"]) == ("Block", "Unit")
    y = PF.affine(PF.affine(nn.Variable((1, 2)), 2, with_bias=False, fix_parameters=True, name="a"), 2, name="b")
    frozen = [node.name for node in graphconv.load(y).nodes if not node.outputs[0].trainable]
    assert frozen == ["a/W"]


def test_stored_indices_and_what_standardises_the_input_are_no_parameters():
    def stored(name, values):
        return nn.parameter.get_parameter_or_create(name, values.shape, values, need_grad=False)

    x = (nn.Variable((1, 4)) - stored("centre", np.ones((1, 4)))) / stored("spread", np.ones((1, 4)))
    y = F.gather(PF.affine(x, 3) * stored("gain", np.ones((1, 3))), stored("order", np.array([2, 0])), axis=1)
    totals = graphconv.measure(graphconv.load(y)).totals
    assert (totals.params, totals.buffers) == (12 + 3 + 3, 4 + 4 + 2)


@pytest.mark.parametrize("suffix", [".h5", ".protobuf"])
def test_nnabla_loads_the_weights_that_we_write(suffix, tmp_path):
    random = np.random.default_rng(0)
    arrays = {"z/conv/W": random.random((200, 3, 1, 1)).T, "层/bn/mean": np.ones((1, 3), "f2"), "slope": np.array(0.5)}
    NnablaConverter().write_weights(tmp_path / f"weights{suffix}", arrays)
    nn.load_parameters(str(tmp_path / f"weights{suffix}"))
    loaded = nn.get_parameters(grad_only=False)
    assert [(name, each.need_grad) for name, each in loaded.items()] == list(
        zip(arrays, [True, False, True], strict=True)
    )
    for name, array in arrays.items():
        np.testing.assert_array_equal(loaded[name].d.astype("f4"), array.astype("f4"), strict=True)


def test_a_detour_through_numpy_is_noted():
    class Detour(nn.Module):
        def call(self, x):
            return F.relu(nn.Variable.from_numpy_array(np.tanh(x.d)))

    assert "totals are lower bounds" in graphconv.trace(Detour(), image()).notes[-1]
    assert graphconv.trace(Block(), image()).notes == []
