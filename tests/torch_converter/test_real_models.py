"""Models from transformers, against formulas."""

import pytest

import graphconv
from tests.support import require
from tests.torch_converter.checks import torch, totals

pytestmark = pytest.mark.needs("transformers")


def encoder(layers, length, width, hidden):
    return layers * (length * (4 * width**2 + 2 * width * hidden) + 2 * length**2 * width)


def cross_attention(layers, length, memory, width):
    return layers * (2 * (length + memory) * width**2 + 2 * length * memory * width)


def ids(length):
    return torch.ones(1, length, dtype=torch.int64)


IMAGE = {"pixel_values": torch.ones(1, 3, 224, 224)}
MODELS = {
    "microsoft/resnet-50": ("ResNetForImageClassification", IMAGE, 4_089_184_256),
    "google-bert/bert-base-uncased": ("BertModel", {"input_ids": ids(128)}, encoder(12, 128, 768, 3072) + 768**2),
    "distilbert/distilgpt2": (
        "GPT2LMHeadModel",
        {"input_ids": ids(128)},
        encoder(6, 128, 768, 3072) + 128 * 768 * 50257,
    ),
    "google/vit-base-patch16-224": (
        "ViTForImageClassification",
        IMAGE,
        encoder(12, 197, 768, 3072) + 196 * 768**2 + 768 * 1000,
    ),
    "google-t5/t5-small": (
        "T5ForConditionalGeneration",
        {"input_ids": ids(128), "decoder_input_ids": ids(128)},
        2 * encoder(6, 128, 512, 2048) + cross_attention(6, 128, 128, 512) + 128 * 512 * 32128,
    ),
    "openai/whisper-tiny": (
        "WhisperModel",
        {"input_features": torch.ones(1, 80, 3000), "decoder_input_ids": ids(4)},
        3 * 384 * (3000 * 80 + 1500 * 384)
        + encoder(4, 1500, 384, 1536)
        + encoder(4, 4, 384, 1536)
        + cross_attention(4, 4, 1500, 384),
    ),
}


@pytest.mark.hub
@pytest.mark.parametrize("name", MODELS)
def test_pretrained_model(name):
    kind, inputs, macs = MODELS[name]
    net = getattr(require("transformers"), kind).from_pretrained(name)
    assert totals(graphconv.trace(net, **inputs)) == (sum(p.numel() for p in net.parameters()), macs)
