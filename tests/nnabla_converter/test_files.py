"""Files are read, counted and run without nnabla."""

import codecs
import json
import subprocess
import sys

import numpy as np
import pytest

import graphconv
from graphconv.convert import LoadOptions
from graphconv.loading import load_with
from tests.nnabla_converter.nets import (
    EXTRAS,
    function,
    load_text,
    members,
    network,
    ops,
    parameter,
    results,
    shapes,
    stored,
    variable,
    zipped,
)
from tests.support import TWIN_NAMES, TWINS, expected, twin_io, wild

TRUTH = json.loads((EXTRAS / "truth.json").read_text())
LENET = TWINS / "lenet"


def functions(graph):
    return sorted((node.op, [list(value.shape) for value in node.outputs]) for node in ops(graph))


def assert_is_lenet(graph):
    inputs, (output,) = twin_io("lenet")
    np.testing.assert_allclose(results(graph, inputs)[0], output, atol=1e-4)


@pytest.mark.parametrize("file", ["nnabla.nnp", "graphdef.nnp"])
@pytest.mark.parametrize("twin", TWIN_NAMES)
def test_twin_has_pytorchs_figures_and_values(twin, file):
    graph = graphconv.load(TWINS / twin / file)
    report, figures = graphconv.measure(graph).to_dict(), expected(twin)
    truth = json.loads((TWINS / twin / "nnabla.truth.json").read_text())[file]
    inputs, outputs = twin_io(twin)

    assert (report["totals"]["params"], report["totals"]["macs"]) == (figures["params"], figures["macs"])
    assert report["uncounted"] == []
    assert (shapes(graph.inputs), shapes(graph.outputs)) == (figures["inputs"], figures["outputs"])
    assert functions(graph) == sorted((type, sizes) for type, _, sizes in truth["functions"])
    for ours, theirs in zip(results(graph, inputs), outputs, strict=True):
        np.testing.assert_allclose(ours, theirs, atol=1e-4)


@pytest.mark.parametrize(("file", "name"), [(file, name) for file in TRUTH for name in TRUTH[file]])
def test_extra_agrees_with_nnablas_loader(file, name):
    graph, truth = graphconv.load(EXTRAS / file, network=name), TRUTH[file][name]
    report = graphconv.measure(graph)

    assert report.uncounted == []
    assert report.totals.params + report.totals.buffers == truth["parameter_elements"]
    assert shapes(graph.inputs) == list(truth["inputs"].values())
    assert functions(graph) == sorted((type, sizes) for type, _, sizes in truth["functions"])
    if file not in ("repeat.nntxt", "recurrent.nntxt"):
        assert all(list(array.shape) in truth["outputs"].values() for array in results(graph))


@pytest.mark.parametrize(
    ("file", "shape", "output", "count", "elements"),
    [
        ("lenet_mnist.nnp", (1, 1, 28, 28), (1, 10), 10, 20192),
        ("console_cloud_2018.nnp", (1, 1, 28, 28), (1, 1), 5, 19801),
        ("minomako.nnp", (1, 1), (1, 1), 5, 397),
        ("titanic.nnp", (1, 7), (1, 2), 6, 142),
    ],
)
def test_third_party_file(file, shape, output, count, elements):
    graph = graphconv.load(wild(f"nnabla/{file}"), shapes=shape)
    report = graphconv.measure(graph)
    assert (len(ops(graph)), report.totals.params + report.totals.buffers, report.uncounted) == (count, elements, [])
    assert results(graph)[0].shape == output


def test_drawing_and_counting_import_no_framework_and_touch_no_weights(tmp_path):
    path = zipped(tmp_path / "net.nnp", members(LENET / "nnabla.nnp") | {"parameter.h5": b"not HDF5"})
    script = (
        "import graphconv, sys; graph = graphconv.load(sys.argv[1]); graphconv.to_node_defs(graph); "
        "print(graphconv.measure(graph).totals.params, {'nnabla', 'h5py'} & set(sys.modules))"
    )
    printed = subprocess.check_output([sys.executable, "-c", script, path], text=True)
    assert printed.strip() == f"{expected('lenet')['params']} set()"


def test_the_executors_network_is_chosen_and_the_others_are_listed():
    graph = graphconv.load(EXTRAS / "multi_network.nnp")
    assert ops(graph)[-1].op == "Softmax"
    assert "runtime" in graph.notes[0]
    assert "training, validation" in graph.notes[0]
    with pytest.raises(graphconv.GraphconvError, match=r"no network test.*training, validation, runtime"):
        graphconv.load(EXTRAS / "multi_network.nnp", network="test")


@pytest.mark.parametrize("file", ["variable_batch.nnp", "with_parameters.nntxt", "with_parameters.protobuf"])
def test_an_open_batch_follows_the_caller(file):
    assert graphconv.load(EXTRAS / file).open_batch
    graph = graphconv.load(EXTRAS / file, shapes=(7, 2, 6, 6))
    assert not graph.open_batch
    assert graphconv.measure(graph).totals.macs == 7 * (4 * 4 * 4 * 2 * 9 + 64 * 3)
    x = np.random.default_rng(0).standard_normal((7, 2, 6, 6))
    one = results(graph, x[2:3])[0]
    np.testing.assert_allclose(results(graph, x)[0][2:3], one, atol=1e-6)


def test_a_shape_overrides_the_stored_one_where_the_net_allows_it():
    unet = graphconv.load(TWINS / "unet/graphdef.nnp", shapes={"@unet/Convolution_in": (1, 2, 20, 28)})
    assert shapes(unet.outputs) == [[1, 1, 20, 28], [1, 2, 20, 28]]
    with pytest.raises(graphconv.GraphconvError, match=r"fc1/Affine.*features do not fit"):
        graphconv.load(LENET / "nnabla.nnp", shapes=(1, 1, 64, 64))
    with pytest.raises(graphconv.GraphconvError, match="give a shape of rank 4"):
        graphconv.load(LENET / "nnabla.nnp", shapes=(1, 784))


@pytest.mark.parametrize("source", ["nnabla.nnp", "graphdef.nnp"])
@pytest.mark.parametrize("loose", [False, True])
def test_weights_come_from_another_file(tmp_path, source, loose):
    weights = LENET / source
    if loose:
        weights = tmp_path / "weights"
        weights.write_bytes(next(data for name, data in members(LENET / source).items() if "parameter" in name))
    assert_is_lenet(graphconv.load(LENET / "nnabla.nntxt", weights=weights))


def test_given_weights_replace_the_files_own():
    assert_is_lenet(graphconv.load(LENET / "faults/fc2_transposed.nnp", weights=LENET / "nnabla.nnp"))


def test_weights_that_do_not_belong_are_refused():
    with pytest.raises(graphconv.GraphconvError, match=r"conv1/conv/W as 8x3x7x7.*needs 6x1x5x5"):
        graphconv.load(LENET / "nnabla.nntxt", weights=TWINS / "resnet/nnabla.nnp")
    with pytest.raises(graphconv.GraphconvError, match="none of the network's parameters"):
        graphconv.load(LENET / "nnabla.nntxt", weights=TWINS / "unet/nnabla.nnp")
    with pytest.raises(graphconv.GraphconvError, match=r"weights\.npz: this is no file of nnabla's"):
        graphconv.load(LENET / "nnabla.nntxt", weights=LENET / "weights.npz")
    with pytest.raises(graphconv.GraphconvError, match="--weights"):
        results(graphconv.load(LENET / "nnabla.nntxt"))


@pytest.mark.parametrize(
    "respell",
    [
        lambda text: text.replace(b"\n", b"\r\n"),
        lambda text: codecs.BOM_UTF8 + text,
        lambda text: b"# trained on MNIST {\n\n" + text.replace(b"\n", b"  # a } remark\n") + b"# end",
        lambda text: text.replace(b"\n", b" "),
        lambda text: text.replace(b" {", b": {").replace(b'"', b"'"),
        lambda text: text.replace(b"{", b"<").replace(b"}", b">;"),
        lambda text: text.replace(b"dim: 5\n      dim: 5", b"dim: [5, 5]"),
    ],
)
def test_any_spelling_of_the_text_reads_alike(tmp_path, respell):
    original = (LENET / "nnabla.nntxt").read_bytes()
    path = tmp_path / "mein Netz ü"
    path.write_bytes(respell(original))
    assert path.read_bytes() != original
    assert_is_lenet(graphconv.load(path, weights=LENET / "nnabla.nnp"))


def test_members_are_found_by_extension_wherever_they_lie(tmp_path):
    original = members(LENET / "nnabla.nnp")
    graph, executor, rest = original["network.nntxt"].partition(b"executor {")
    contents = {"a/NET.PROTOTXT": graph, "run.nntxt": executor + rest, "../../w.H5": original["parameter.h5"]}
    folder = tmp_path / "a/b"
    folder.mkdir(parents=True)
    assert_is_lenet(graphconv.load(zipped(folder / "model.zip", contents | {"__MACOSX/._x.nntxt": b"\0\5"})))
    assert [path.name for path in tmp_path.rglob("*") if path.is_file()] == ["model.zip"]


def test_an_archive_may_hold_a_binary_graph(tmp_path):
    loose = EXTRAS / "with_parameters.protobuf"
    archive = zipped(tmp_path / "net.nnp", {"all.protobuf": loose.read_bytes()})
    np.testing.assert_array_equal(*(results(graphconv.load(each))[0] for each in (archive, loose)))


def test_absent_arguments_are_zero_and_are_drawn(tmp_path):
    x = np.arange(6.0).reshape(2, 3)
    graph = load_text(tmp_path, network(variable("x", 2, 3), function("Softmax", "x", "y")))
    assert ops(graph)[0].attrs == {"axis": 0}
    np.testing.assert_allclose(results(graph, x)[0], np.exp(x) / np.exp(x).sum(0), rtol=1e-6)


def test_what_is_unknown_is_drawn_and_uncounted_and_the_rest_counts(tmp_path):
    text = network(
        *(variable(name, -1, 4) for name in ("x", "h")),
        parameter("fc/affine/W", 4, 5),
        function("Novel", "x", "h", "size { dim: 2 dim: 3 } mode: 'fast'"),
        function("Affine", "h fc/affine/W", "a", "base_axis: 1"),
        function("ReLU", "a", "y", "ceiling: 6"),
        batch_size=3,
    )
    graph = load_text(tmp_path, text)
    report = graphconv.measure(graph).to_dict()
    assert ops(graph)[0].attrs == {"size": [2, 3], "mode": "fast"}
    assert [entry["op"] for entry in report["uncounted"]] == ["Novel"]
    assert (ops(graph)[2].exactness.value, ops(graph)[2].inexact[-7:]) == ("cost only", "ceiling")
    assert report["totals"]["macs"] == 3 * 4 * 5


@pytest.mark.parametrize(
    ("type", "weight", "output"), [("Affine", (20, 6), [1, 2, 3, 6]), ("Convolution", (6, 3, 1, 1), [1, 2, 6, 4, 5])]
)
def test_the_weight_tells_a_base_axis_that_saving_overwrote(tmp_path, type, weight, output):
    text = network(variable("x", -1, 2, 3, 4, 5), parameter("W", *weight), function(type, "x W", "y", "base_axis: 1"))
    graph = load_text(tmp_path, text)
    assert shapes(graph.outputs) == [output]
    assert any("variable_batch_size=False" in note for note in graph.notes)


def test_an_axis_that_saving_folded_away_is_refused_with_the_way_out(tmp_path):
    text = network(variable("x", 10, 6), parameter("W", 30, 3), function("Affine", "x W", "y", "base_axis: 1"))
    with pytest.raises(graphconv.GraphconvError, match=r"6 against 30.*variable_batch_size=False"):
        load_text(tmp_path, text)


def test_inputs_that_serve_as_indices_are_integers():
    assert graphconv.load(TWINS / "encoder/nnabla.nnp").inputs[0].outputs[0].dtype == "int32"
    training = graphconv.load(EXTRAS / "multi_network.nnp", network="training")
    assert [node.outputs[0].dtype for node in training.inputs] == ["float32", "int32"]


def test_indices_are_floats_to_arithmetic(tmp_path):
    text = network(
        variable("ids", 3),
        parameter("W", 4, 1),
        function("Embed", "ids W", "rows"),
        function("Div2", "ids ids", "ones"),
        function("MulScalar", "ids", "halves", "val: 0.5"),
    )
    graph = load_text(tmp_path, text + stored("W", np.float32([[5], [6], [7], [8]])))
    assert [each.tolist() for each in results(graph, [[1, 2, 3]])] == [[[6], [7], [8]], [1, 1, 1], [0.5, 1, 1.5]]


def test_a_lost_constant_is_an_input_and_the_report_says_so():
    graph = graphconv.load(EXTRAS / "lost_constant.nnp")
    assert [node.name for node in graph.inputs] == ["x", "Mul2_in"]
    assert any("does not feed Mul2_in" in note for note in graph.notes)


def test_a_stored_mask_is_a_buffer_and_a_stored_gain_a_parameter(tmp_path):
    stored = parameter("attention/mask", 3, 3), parameter("attention/gain", 1, 3)
    layers = function("Add2", "x attention/mask", "h"), function("Mul2", "h attention/gain", "y")
    totals = graphconv.measure(load_text(tmp_path, network(variable("x", 3, 3), *stored, *layers))).totals
    assert (totals.params, totals.buffers) == (3, 9)


def test_without_an_executor_the_unread_state_of_a_recurrent_layer_is_no_output(tmp_path):
    leaves = variable("x", 5, 2, 3), variable("h", 1, 1, 2, 4), parameter("gru/weight_l0", 1, 3, 4, 7)
    gru = function("GRU", "x h gru/weight_l0", "all last", "num_layers: 1")
    assert shapes(load_text(tmp_path, network(*leaves, gru)).outputs) == [[5, 2, 4], [1, 1, 2, 4]]
    assert shapes(load_text(tmp_path, network(*leaves, gru, function("ReLU", "all", "y"))).outputs) == [[5, 2, 4]]


def test_the_executor_fills_constants_and_leaves_noise_to_the_caller(tmp_path):
    executor = """executor { network_name: "net" output_variable { variable_name: "y" }
        generator_variable { variable_name: "k" type: "Constant" multiplier: 2.5 }
        generator_variable { variable_name: "z" type: "Normal" multiplier: 1 } }"""
    graph = load_text(tmp_path, network(variable("k", 2), variable("z", 2), function("Mul2", "k z", "y")) + executor)
    assert results(graph, {"z": [2, 4]})[0].tolist() == [5, 10]


def test_channels_last_computes_what_channels_first_does(tmp_path):
    random = np.random.default_rng(0)
    x, down, up = (random.standard_normal(shape) for shape in [(2, 3, 6, 8), (4, 3, 3, 1), (4, 5, 2, 3)])

    def output(last):
        def laid(array):
            return np.moveaxis(array, 1, -1) if last else array

        layout = f"channel_last: {last}"
        text = network(
            variable("x", *laid(x).shape),
            parameter("down", *laid(down).shape),
            parameter("up", *laid(up).shape),
            function("Convolution", "x down", "a", f"base_axis: 1 {layout}"),
            function("MaxPooling", "a", "b", f"kernel {{ dim: 2 dim: 4 }} {layout}"),
            function("Unpooling", "b", "c", f"kernel {{ dim: 1 dim: 2 }} {layout}"),
            function("Interpolate", "c", "d", f"output_size: [3, 7] mode: 'linear' {layout}"),
            function("Deconvolution", "d up", "y", f"base_axis: 1 {layout}"),
        )
        return results(load_text(tmp_path, text + stored("down", laid(down)) + stored("up", laid(up))), laid(x))[0]

    assert output(False).shape == (2, 5, 4, 9)
    np.testing.assert_allclose(np.moveaxis(output(True), -1, 1), output(False), atol=1e-4)


@pytest.mark.parametrize(
    ("type", "args", "inputs", "output", "macs", "flops"),
    [
        ("FFT", "signal_ndim: 1", [(3, 8, 2)], (3, 8, 2), 0, 3 * 5 * 8 * 3),
        ("BatchDet", "", [(2, 3, 3)], (2,), 0, 2 * 2 * 27 // 3),
        ("AdaptiveSeparableConvolution", "", [(1, 2, 6, 5), (1, 3, 4, 4), (1, 2, 4, 4)], (1, 2, 4, 4), 192, 384),
        ("DepthwiseDeconvolution", "base_axis: 1 divisor: 2", [(1, 4, 5), (4, 3)], (1, 2, 7), 60, 120),
        ("BinaryConnectAffine", "base_axis: 1", [(2, 3), (3, 4), (3, 4)], (2, 4), 24, 48 + 12),
        ("GRU", "num_layers: 1", [(5, 2, 3), (1, 1, 2, 4), (1, 3, 4, 7)], (5, 2, 4), 840, 1680 + 10 * 4 * 11),
    ],
)
def test_cost_by_formula(tmp_path, type, args, inputs, output, macs, flops):
    names = [f"x{index}" for index in range(len(inputs))]
    declared = [variable(name, *shape) for name, shape in zip([*names, "y"], [*inputs, output], strict=True)]
    graph = load_text(tmp_path, network(*declared, function(type, " ".join(names), "y", args)))
    totals = graphconv.measure(graph).totals
    assert (totals.macs, totals.flops, shapes(graph.outputs)) == (macs, flops, [list(output)])


@pytest.mark.parametrize(("type", "transform"), [("FFT", np.fft.fft2), ("IFFT", np.fft.ifft2)])
@pytest.mark.parametrize("norm", ["backward", "ortho"])
def test_fourier_transforms_are_numpys(type, transform, norm, tmp_path):
    """nnabla runs these on a GPU alone."""
    arguments = f"signal_ndim: 2 normalized: {norm == 'ortho'}"
    graph = load_text(tmp_path, network(variable("x", 3, 4, 6, 2), function(type, "x", "y", arguments)))
    x = np.random.default_rng(0).standard_normal((3, 4, 6, 2), np.float32)
    wanted = transform(x[..., 0] + 1j * x[..., 1], norm=norm)
    np.testing.assert_allclose(results(graph, x)[0], np.stack([wanted.real, wanted.imag], -1), atol=1e-5)


@pytest.mark.parametrize("file", ["nnabla.nnp", "megengine.mge", "megengine.tm"])
@pytest.mark.parametrize("option", ["train", "class_args"])
def test_an_option_for_classes_is_refused(file, option):
    with pytest.raises(graphconv.GraphconvError, match=f"leave --{option} out"):
        load_with(TWINS / "lenet" / file, LoadOptions(**{option: "1"}))
