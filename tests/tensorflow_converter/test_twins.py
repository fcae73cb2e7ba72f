"""The Keras ports of the twins, in every format, against what PyTorch gave."""

import json

import numpy as np
import pytest

import graphconv
from graphconv.cli import main
from graphconv.ir import flatten
from graphconv.loading import with_open_dims
from graphconv.ops import run_program
from tests.support import TWIN_NAMES, TWINS, expected, twin_io
from tests.tensorflow_converter.checks import assert_close, channels_last, numpy_outputs, totals

KERAS = ("keras2.h5", "keras2.keras", "keras3.h5", "keras3.keras")
GRAPHS = ("tf1.pb", "tf2.pb", "tf2.pbtxt")
TFLITE = ("float32.tflite", "float16.tflite", "int8.tflite")
TOLERANCES = {"float16.tflite": 5e-3, "int8.tflite": 0.15}


def files(*names, needs=()):
    return [pytest.param(twin, name, marks=pytest.mark.needs(*needs)) for twin in TWIN_NAMES for name in names]


READABLE = files(*KERAS, *GRAPHS) + files(*TFLITE, needs=["ai_edge_litert"])


def port(twin, name):
    return graphconv.load(TWINS / twin / "tensorflow" / name, shapes=channels_last(twin_io(twin)[0][0]).shape)


@pytest.mark.parametrize(("twin", "name"), READABLE + files("saved_model"))
def test_macs(twin, name):
    assert totals(port(twin, name))["macs"] == expected(twin)["macs"]


@pytest.mark.parametrize(("twin", "name"), files(*KERAS, *GRAPHS, "saved_model"))
def test_params(twin, name):
    assert totals(port(twin, name))["params"] == expected(twin)["params"]


@pytest.mark.parametrize(("twin", "name"), READABLE + files("saved_model", needs=["tensorflow"]))
def test_outputs(twin, name):
    inputs, outputs = ([channels_last(array) for array in arrays] for arrays in twin_io(twin))
    ours = sorted(numpy_outputs(port(twin, name), inputs), key=np.size)  # TFLite has an order of its own
    assert_close(ours, outputs, TOLERANCES.get(name, 2e-5))


@pytest.mark.parametrize(
    ("twin", "name"), files("keras3.keras", "tf2.pb") + files("float32.tflite", needs=["ai_edge_litert"])
)
def test_an_open_batch_stays_open(twin, name):
    graph = graphconv.load(TWINS / twin / "tensorflow" / name)
    inputs, outputs = ([np.concatenate([channels_last(array)] * 3) for array in arrays] for arrays in twin_io(twin))
    assert graph.open_batch
    assert_close(sorted(run_program(flatten(with_open_dims(graph)), inputs), key=np.size), outputs)


@pytest.mark.parametrize(
    "name", [*KERAS, *GRAPHS, "saved_model", pytest.param("float32.tflite", marks=pytest.mark.needs("ai_edge_litert"))]
)
def test_layers_are_in_their_authors_scopes(name):
    graph = port("resnet", name)
    scopes = [node.scope[-2:] for node in graph.nodes if any(step.kind == "conv" for step in node.steps)]
    assert ("layer2.0", "downsample.0") in scopes
    assert ("layer1.1", "conv2") in scopes
    assert len(set(scopes)) == 10


@pytest.mark.parametrize(
    "name", ["keras3.keras", "tf1.pb", pytest.param("float32.tflite", marks=pytest.mark.needs("ai_edge_litert"))]
)
def test_a_report_with_inputs_times_and_the_backward_pass(name, tmp_path, capsys):
    """Each product has a gradient for its weight and, but for the first, one for its input."""
    np.save(tmp_path / "x.npy", np.zeros((3, 28, 28, 1), np.float32))
    options = ["--input", str(tmp_path / "x.npy"), "--profile", "--backward", "--json", "-"]
    assert main([str(TWINS / "lenet/tensorflow" / name), *options]) == 0
    found = json.loads(capsys.readouterr().out)["totals"]
    macs = 3 * expected("lenet")["macs"] // len(twin_io("lenet")[0][0])
    assert (found["macs"], found["backward_macs"]) == (macs, 2 * macs - 3 * 28 * 28 * 6 * 5 * 5)
    assert found["seconds"] > 0


def test_a_graph_that_graphconv_drew_is_not_tensorflows(tmp_path):
    with graphconv.TBGraphWriter(str(tmp_path)) as writer:
        writer.from_graph(TWINS / "lenet/legacy.onnx")
    with pytest.raises(graphconv.GraphconvError, match="no graph of TensorFlow's"):
        graphconv.load(next(tmp_path.rglob("*tfevents*")))
