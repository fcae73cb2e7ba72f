"""Published models, against hand formulas."""

import numpy as np
import pytest

import graphconv
from graphconv.ir import Place

pytestmark = [pytest.mark.hub, pytest.mark.needs("onnx", "onnxruntime", "huggingface_hub")]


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


def test_piper_counts_all_that_comes_before_the_durations():
    path = download("rhasspy/piper-voices", "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx")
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
