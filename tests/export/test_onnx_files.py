"""The ONNX file as a whole: its opset, names, sizes, weights and quantised layers."""

import importlib

import numpy as np
import pytest

import graphconv
from graphconv.cli import main
from tests.export.runtimes import TARGETS, assert_outputs, exported, runner
from tests.support import TWIN_NAMES, TWINS, expected, require, twin_io

onnx = require("onnx")
require("onnxruntime")


def written(source, folder, **options):
    graphconv.export(TWINS / source, folder / "net.onnx", check=False, **options)
    onnx.checker.check_model(folder / "net.onnx", full_check=True)
    return onnx.load(folder / "net.onnx", load_external_data=False)


@pytest.mark.parametrize("opset", [11, 13, 17, 21])
def test_a_chosen_opset(opset, tmp_path):
    out = tmp_path / "net.onnx"
    assert main(["export", str(TWINS / "encoder/megengine.mge"), str(out), "--opset", str(opset)]) == 0
    assert [(each.domain, each.version) for each in onnx.load(out).opset_import] == [("", opset)]
    inputs, outputs = twin_io("encoder")
    assert_outputs(runner(out)(inputs), outputs)


def test_scopes_are_in_the_names_and_the_batch_is_open(tmp_path):
    graph = written("resnet/nnabla.nnp", tmp_path).graph
    assert "/layer2/0/downsample/0/Conv" in [node.name for node in graph.node]
    for value in (*graph.input, *graph.output):
        assert value.type.tensor_type.shape.dim[0].dim_param


@pytest.mark.parametrize("twin", TWIN_NAMES)
def test_the_file_has_the_parameters_of_the_net_and_no_others(twin, tmp_path):
    written(f"{twin}/megengine.mge", tmp_path)
    assert graphconv.measure(graphconv.load(tmp_path / "net.onnx")).totals.params == expected(twin)["params"]


def test_weights_that_protobuf_cannot_hold_go_into_a_file_of_their_own(tmp_path, monkeypatch):
    monkeypatch.setattr(importlib.import_module("graphconv.export.to_onnx.model"), "LARGEST_FILE", 20_000)
    model = written("lenet/nnabla.nnp", tmp_path)
    assert (tmp_path / "net.onnx").stat().st_size < 20_000
    assert {each.external_data[0].value for each in model.graph.initializer if each.external_data} == {"net.onnx.data"}
    inputs, outputs = twin_io("lenet")
    assert_outputs(runner(tmp_path / "net.onnx")(inputs), outputs)

    (tmp_path / "net.onnx").unlink()
    with pytest.raises(graphconv.GraphconvError, match=r"net\.onnx\.data: it exists"):
        written("lenet/nnabla.nnp", tmp_path)


@pytest.mark.parametrize(
    "source",
    [
        "extras/megengine/int8.mge",
        pytest.param("lenet/tensorflow/int8.tflite", marks=pytest.mark.needs("ai_edge_litert")),
    ],
)
def test_quantised_layers_are_qdq(source, tmp_path):
    graph = written(source, tmp_path).graph
    makers = {name: node for node in graph.node for name in node.output}
    types = {each.name: each.data_type for each in graph.initializer}
    weights = [makers[node.input[1]] for node in graph.node if node.op_type == "Conv"]
    assert [(node.op_type, types[node.input[0]]) for node in weights] == [
        ("DequantizeLinear", onnx.TensorProto.INT8)
    ] * 2
    assert "QuantizeLinear" in {node.op_type for node in graph.node}


@pytest.mark.parametrize("suffix", TARGETS)
def test_a_dynamically_quantised_net_keeps_its_layers(suffix, tmp_path):
    source, out = tmp_path / "int8.onnx", tmp_path / f"net{suffix}"
    quantization = require("onnxruntime.quantization")
    # With int8 weights, onnxruntime's kernels saturate on processors that have only AVX2.
    options = {"op_types_to_quantize": ["MatMul"], "weight_type": quantization.QuantType.QUInt8}
    quantization.quantize_dynamic(TWINS / "encoder/legacy.onnx", source, **options)
    assert graphconv.export(source, out).verdict == "same"
    inputs, _ = twin_io("encoder")
    assert_outputs(runner(out, fused=False)(inputs), runner(source, fused=False)(inputs), 1e-2)
    assert (b"nn.Linear(16, 32)" if suffix == ".py" else b"DequantizeLinear") in out.read_bytes()


def test_open_image_sizes_stay_open(tmp_path):
    model = onnx.load(TWINS / "unet/legacy.onnx")
    for value in (*model.graph.input, *model.graph.output):
        for dim, name in zip(value.type.tensor_type.shape.dim[2:], ("height", "width"), strict=True):
            dim.dim_param = name
    onnx.save(model, tmp_path / "open.onnx")
    run, x = exported(tmp_path / "open.onnx", tmp_path / "net.onnx"), np.ones((3, 2, 6, 20), np.float32)
    assert_outputs(run([x]), runner(tmp_path / "open.onnx")([x]))
