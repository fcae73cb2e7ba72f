"""Published models, against hand formulas."""

import json
from math import prod
from pathlib import Path

import numpy as np
import pytest

import graphconv
from graphconv.ir import Place
from graphconv.loading import with_open_dims
from graphconv.ops import interpret

pytestmark = [pytest.mark.hub, pytest.mark.needs("onnx", "onnxruntime", "huggingface_hub")]

PIPER = "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx"
SIDES = ("input", "output")
# From the shapes of the first input, the first output and two weights.
PRODUCTS = {
    "Conv": lambda x, y, w, _: prod(y) * prod(w[1:]),
    "ConvTranspose": lambda x, y, w, _: prod(x) * prod(w[1:]),
    "MatMul": lambda x, y, *_: prod(y) * x[-1],
    "Gemm": lambda x, y, *_: prod(y) * x[-1],
    "LSTM": lambda x, y, w, r: prod(x[:2]) * (prod(w) + prod(r)),
}


def download(repository, name):
    from huggingface_hub import hf_hub_download

    return hf_hub_download(repository, name)


def encoder_macs(layers, tokens, width, inner):
    return layers * (tokens * (4 * width**2 + 2 * width * inner) + 2 * tokens**2 * width)


@pytest.mark.parametrize("name", ["model.onnx", "model_quantized.onnx"])
def test_minilm(name):
    graph = graphconv.load(download("Xenova/all-MiniLM-L6-v2", f"onnx/{name}"), shapes={"input_ids": (1, 128)})
    report = graphconv.measure(graph).to_dict()
    assert (report["totals"]["macs"], report["uncounted"]) == (encoder_macs(6, 128, 384, 1536), [])
    layer = 4 * 385 * 384 + 385 * 1536 + 1537 * 384 + 4 * 384
    assert report["totals"]["params"] == (30522 + 512 + 2 + 2) * 384 + 6 * layer
    assert graphconv.run(graph)["last_hidden_state"][0].shape == (1, 128, 384)


def test_minilm_is_read_once_and_runs_in_numpy_at_two_lengths():
    graph = with_open_dims(graphconv.load(download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx")))
    for length in (5, 11):
        ids = np.arange(2 * length).reshape(2, length)
        arrays = [ids + 1000, (ids % length < length - 1).astype(ids.dtype), ids * 0]
        (output,) = graph.outputs
        expected = dict(graph.source.run(graph, arrays))[output][0]
        np.testing.assert_allclose(dict(interpret(graph, arrays))[output][0], expected, atol=1e-4)


def profiled_macs(path, arrays, folder):
    """The MACs of a run, by hand formulas over the shapes in onnxruntime's own profile."""
    import onnxruntime as ort

    options = ort.SessionOptions()
    options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.enable_profiling, options.profile_file_prefix = True, str(folder / "profile")
    session = ort.InferenceSession(path, options)
    session.run(None, {each.name: array for each, array in zip(session.get_inputs(), arrays, strict=True)})
    weights = layer_weights(path)
    total = 0
    for event in json.loads(Path(session.end_profiling()).read_text()):
        name, details = event["name"].removesuffix("_kernel_time"), event.get("args", {})
        if event["name"].endswith("_kernel_time") and details["op_name"] in PRODUCTS:
            inputs, outputs = ([next(iter(x.values())) for x in details[f"{side}_type_shape"]] for side in SIDES)
            total += PRODUCTS[details["op_name"]](inputs[0], outputs[0], *weights[name])
    return total


def layer_weights(path):
    """The shapes of each node's second and third input, which the profile leaves out once they are packed."""
    import onnx

    graph = onnx.load(path).graph
    shapes = {tensor.name: tuple(tensor.dims) for tensor in graph.initializer}
    return {node.name: [shapes.get(name) for name in [*node.input, "", "", ""][1:3]] for node in graph.node}


@pytest.mark.parametrize(
    ("repository", "name", "arrays"),
    [
        ("rhasspy/piper-voices", PIPER, [np.arange(20)[None], np.array([20]), np.float32([0, 1, 0])]),
        (
            "onnx-community/Kokoro-82M-v1.0-ONNX",
            "onnx/model.onnx",
            [np.arange(1, 5)[None], np.zeros((1, 256), "float32"), np.float32([2])],
        ),
    ],
    ids=["piper", "kokoro"],
)
def test_a_speech_model_is_counted_by_its_run(repository, name, arrays, tmp_path):
    path = download(repository, name)
    graph = graphconv.load(path, shapes=[array.shape for array in arrays]).source.read_as_run(arrays)
    report = graphconv.measure(graph).to_dict()
    assert (report["totals"]["macs"], report["uncounted"]) == (profiled_macs(path, arrays, tmp_path), [])


def test_piper_counts_all_that_comes_before_the_durations():
    path = download("rhasspy/piper-voices", PIPER)
    graph = graphconv.load(path, shapes=(1, 20))
    uncounted = {entry["name"].split("/")[0] for entry in graphconv.measure(graph).to_dict()["uncounted"]}
    assert "dec" in uncounted
    assert "enc_p" not in uncounted
    values = graphconv.run(graph, [np.arange(20)[None], np.array([20]), np.float32([0.667, 1, 0.8])])
    for node in graph.nodes:
        for value, array in zip(node.outputs, values[node.name] if node.place is Place.OP else (), strict=False):
            assert all(dim == size for dim, size in zip(value.shape, array.shape, strict=True) if isinstance(dim, int))


@pytest.mark.needs("torch", "transformers", "onnxscript")
@pytest.mark.parametrize("dynamo", [True, False])
@pytest.mark.parametrize("name", ["microsoft/resnet-50", "google-bert/bert-base-uncased"])
def test_exports_count_by_formula_and_keep_the_modules_paths(name, dynamo, tmp_path):
    import torch
    import transformers

    class Bert(transformers.BertModel):
        def forward(self, ids, mask):
            return tuple(super().forward(input_ids=ids, attention_mask=mask).values())

    if "bert" in name:
        net, inputs = Bert.from_pretrained(name), tuple(torch.ones(1, 128, dtype=torch.int64) for _ in range(2))
        macs = encoder_macs(12, 128, 768, 3072) + 768**2
    else:
        net, inputs = transformers.ResNetForImageClassification.from_pretrained(name), (torch.ones(1, 3, 224, 224),)
        macs = 4_089_184_256
    torch.onnx.export(net.eval(), inputs, tmp_path / "net.onnx", dynamo=dynamo)
    graph = graphconv.load(tmp_path / "net.onnx")
    report = graphconv.measure(graph).to_dict()
    assert (report["totals"]["macs"], report["uncounted"]) == (macs, [])
    assert {".".join(node.scope) for node in graph.nodes} <= set(dict(net.named_modules()))
