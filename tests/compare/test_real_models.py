"""Published models against their ONNX exports, as they are and with a fault planted in their last block."""

import pytest

import graphconv
from tests.compare.nets import messages
from tests.support import require
from tests.torch_converter.checks import Called

torch, transformers = require("torch"), require("transformers")
pytestmark = [pytest.mark.hub, pytest.mark.needs("onnx", "onnxruntime", "onnxscript")]


class Bert(transformers.BertModel):
    def forward(self, ids, mask):
        return tuple(super().forward(input_ids=ids, attention_mask=mask).values())


def exported(net, inputs, dynamo, folder):
    torch.onnx.export(net, inputs, folder / "net.onnx", dynamo=dynamo)
    return graphconv.load(folder / "net.onnx")


@pytest.mark.parametrize("dynamo", [True, False])
def test_resnet_50(dynamo, tmp_path):
    net = transformers.ResNetForImageClassification.from_pretrained("microsoft/resnet-50").eval()
    x = torch.randn(1, 3, 224, 224, generator=torch.Generator().manual_seed(0))
    export = exported(net, (x,), dynamo, tmp_path)
    assert messages(graphconv.diff(graphconv.trace(net, x), export)) == []
    net.resnet.encoder.stages[3].layers[2].layer[1].normalization.eps = 1e-3
    (message,) = messages(graphconv.diff(graphconv.trace(net, x), export))
    assert message.startswith("resnet/encoder/stages/3/layers/2/layer/1/normalization: epsilon is 0.001 in A and 1e-05")


def test_bert(tmp_path):
    net = Bert.from_pretrained("google-bert/bert-base-uncased").eval()
    ids = torch.randint(30_000, (1, 128), generator=torch.Generator().manual_seed(0))
    padded = (torch.arange(128) < 100).long()[None]
    export = exported(net, (ids, padded), False, tmp_path)
    for mask in (padded, torch.ones_like(padded)):
        assert messages(graphconv.diff(graphconv.trace(net, ids, mask), export)) == []
    net.encoder.layer[11].output.LayerNorm.eps = 1e-5
    net.encoder.layer[10].intermediate.intermediate_act_fn = torch.nn.GELU("tanh")
    first, second = messages(graphconv.diff(graphconv.trace(net, ids, padded), export))
    assert first.startswith("encoder/layer/10/intermediate")
    assert "A uses the tanh form of GELU and B uses exact GELU" in first
    assert second.startswith("encoder/layer/11/output/LayerNorm: epsilon is 1e-05 in A and 1e-12 in B")


IDS = torch.arange(1000, 1016)[None]


def test_a_dropped_mask_shows_though_the_example_has_no_padding():
    bert = transformers.AutoModel.from_pretrained("google-bert/bert-base-uncased")
    nets = Called(bert, "input_ids", "attention_mask"), Called(bert, "input_ids")
    (difference,) = graphconv.diff(*(graphconv.trace(x.eval(), IDS, torch.ones_like(IDS)) for x in nets)).differences
    assert "A masks the attention scores and B does not" in difference.message


def test_gpt_2(tmp_path):
    model = transformers.AutoModelForCausalLM.from_pretrained("openai-community/gpt2")
    net, inputs = Called(model, "input_ids", "attention_mask", use_cache=False).eval(), (IDS, torch.ones_like(IDS))
    assert messages(graphconv.diff(graphconv.trace(net, *inputs), exported(net, inputs, False, tmp_path))) == []


def test_whisper(tmp_path):
    model = transformers.WhisperForConditionalGeneration.from_pretrained("openai/whisper-tiny")
    net = Called(model, "input_features", "decoder_input_ids", use_cache=False).eval()
    inputs = torch.randn(1, 80, 3000, generator=torch.Generator().manual_seed(0)), IDS[:, :4]
    assert messages(graphconv.diff(graphconv.trace(net, *inputs), exported(net, inputs, True, tmp_path))) == []


def test_an_int8_copy_gets_a_ranking():
    from huggingface_hub import hf_hub_download

    files = (hf_hub_download("Xenova/all-MiniLM-L6-v2", f"onnx/{name}.onnx") for name in ("model", "model_quantized"))
    result = graphconv.diff(*files, allow="quantised")
    assert result.verdict == "same"
    assert sum(pair.what == "linear layer" for pair in result.ranking) == 6 * 6  # blocks, and layers in each


def test_an_export_from_other_hands():
    from huggingface_hub import hf_hub_download

    net = transformers.AutoModel.from_pretrained("sentence-transformers/all-MiniLM-L6-v2", add_pooling_layer=False)
    ids = torch.arange(1000, 1032).reshape(2, 16)
    graph = graphconv.trace(net.eval(), input_ids=ids, attention_mask=(ids < 1028).long(), token_type_ids=ids % 2)
    assert messages(graphconv.diff(graph, hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx"))) == []
