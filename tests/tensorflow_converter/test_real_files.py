"""Third-party files, against the figures and the outputs of their own runtimes."""

import json
import runpy

import numpy as np
import pytest

import graphconv
from tests.support import wild
from tests.tensorflow_converter.checks import assert_close, numpy_outputs, shapes, totals

TFLITE = ("resnet8_float.tflite", "kws_int8.tflite", "face_detection_short_range.tflite", "mnist_lstm.tflite")
OTHERS = ("espcn_x2.pb", "resnet8.h5", "keypoint.hdf5", "traffic_lstm.h5", "air_quality.keras")
RUNNING = [*(pytest.param(name, marks=pytest.mark.needs("ai_edge_litert")) for name in TFLITE), *OTHERS]


def truth(name):
    return json.loads(wild("tensorflow/truth.json").read_text())[name]


def load(name):
    return graphconv.load(wild(f"tensorflow/{name}"), shapes=(1, 24, 32, 1) if name == "espcn_x2.pb" else None)


def native_run(name):
    with np.load(wild(f"tensorflow/{name}.io.npz")) as data:
        return [[data[key] for key in sorted(data) if key.startswith(side)] for side in ("input", "output")]


@pytest.mark.parametrize("name", [*RUNNING, "kws_ds_cnn.pb"])
def test_shapes_and_counts(name):
    graph, expected = load(name), truth(name)
    found = graphconv.measure(graph).to_dict()["totals"] if name == "kws_ds_cnn.pb" else totals(graph)
    assert (shapes(graph.inputs), shapes(graph.outputs)) == (expected["inputs"], expected["outputs"])
    assert found["macs"] == expected["macs"]
    assert expected["params"] in (None, found["params"] + found["buffers"])


def assert_native(name, outputs):
    expected = native_run(name)[1]
    if name == "kws_int8.tflite":
        assert outputs[0].dtype == np.int8
        assert np.abs(outputs[0].astype(int) - expected[0]).max() <= 2
    else:
        assert_close(outputs, expected)


@pytest.mark.parametrize("name", RUNNING)
def test_outputs(name):
    graph, (inputs, _) = load(name), native_run(name)
    values = graphconv.run(graph, inputs)
    assert_native(name, [values[node.name][0] for node in graph.outputs])
    assert_native(name, numpy_outputs(graph, inputs))


def test_an_input_of_unknown_rank_asks_for_a_shape():
    assert any("--shape" in note for note in graphconv.load(wild("tensorflow/espcn_x2.pb")).notes)


@pytest.mark.needs("ai_edge_litert")
def test_a_tflite_op_is_in_the_scope_of_its_own_layer():
    """The names of these ops also hold those of other layers."""
    graph = load("kws_int8.tflite")
    layers = [node.scope[-1] for node in graph.nodes if node.op == "CONV_2D"]
    assert layers == ["conv2d", "conv2d_1", "conv2d_2", "conv2d_3", "conv2d_4"]


@pytest.mark.parametrize("name", RUNNING)
@pytest.mark.needs("ai_edge_litert", "onnx", "onnxruntime")
def test_the_onnx_export_gives_the_native_outputs(name, tmp_path):
    import onnxruntime

    assert graphconv.export(load(name), tmp_path / "net.onnx").verdict == "same"
    options = onnxruntime.SessionOptions()
    options.add_session_config_entry("session.x64quantprecision", "1")  # its int8 products overflow without VNNI
    session, (inputs, _) = onnxruntime.InferenceSession(tmp_path / "net.onnx", options), native_run(name)
    assert_native(name, session.run(None, {session.get_inputs()[0].name: inputs[0]}))


@pytest.mark.parametrize("name", RUNNING)
@pytest.mark.needs("ai_edge_litert", "torch", "safetensors")
def test_the_pytorch_export_gives_the_native_outputs(name, tmp_path):
    import torch
    from safetensors.torch import load_file

    verdict = graphconv.export(load(name), tmp_path / "net.py").verdict
    assert verdict == "same"
    net = runpy.run_path(str(tmp_path / "net.py"))["Net"]().eval()
    net.load_state_dict(load_file(tmp_path / "net.safetensors"))
    outputs = net(*map(torch.from_numpy, native_run(name)[0]))
    assert_native(name, [y.detach().numpy() for y in (outputs if isinstance(outputs, tuple) else [outputs])])
