"""Hugging Face folders and hub names."""

import json

import numpy as np
import pytest

import graphconv
from graphconv import GraphconvError
from tests.export.runtimes import TARGETS
from tests.support import require
from tests.torch_converter.checks import assert_close, native_outputs, report, step_outputs, torch, totals

transformers = require("transformers")
SMALL = {"hidden_size": 16, "intermediate_size": 32, "num_hidden_layers": 2, "num_attention_heads": 4}


def without_rotary_angles(macs, wanted, angles):
    """Some releases compute the angles by a matrix product."""
    return macs - wanted in (0, angles)


def test_llama_7b_from_its_config_alone(tmp_path):
    transformers.LlamaConfig().save_pretrained(tmp_path)
    per_token = 32 * (4 * 4096**2 + 3 * 4096 * 11008) + 4096 * 32000
    params, macs = totals(graphconv.load(tmp_path, shapes=(1, 512)))
    assert params == 6_738_415_616
    assert without_rotary_angles(macs, 512 * per_token + 32 * 2 * 512**2 * 4096, 64 * 512)
    step = graphconv.load(tmp_path, cache=1000)
    assert without_rotary_angles(totals(step)[1], per_token + 32 * 2 * 1001 * 4096, 64)
    cache = [node.outputs[0] for node in step.inputs if node.name.startswith("past_key_values")]
    assert sum(value.size for value in cache) == 32 * 2 * 1000 * 4096
    with pytest.raises(GraphconvError, match=r"no values|meta"):
        graphconv.run(step)


CONFIGS = {
    "LlamaForCausalLM": lambda: transformers.LlamaConfig(vocab_size=50, num_key_value_heads=2, **SMALL),
    "BertForMaskedLM": lambda: transformers.BertConfig(vocab_size=50, **SMALL),
    "ViTForImageClassification": lambda: transformers.ViTConfig(image_size=32, **SMALL),
    "T5ForConditionalGeneration": lambda: transformers.T5Config(
        vocab_size=50, d_model=16, d_kv=4, d_ff=32, num_layers=1, num_heads=4
    ),
}


def saved(name, folder):
    model = getattr(transformers, name)(CONFIGS[name]()).eval()
    model.save_pretrained(folder)
    return model


@pytest.mark.parametrize("name", CONFIGS)
def test_a_folder_runs_with_its_weights(name, tmp_path):
    model, graph = saved(name, tmp_path), graphconv.load(tmp_path)
    arrays = graph.source.example()
    inputs = {node.name: torch.from_numpy(array) for node, array in zip(graph.inputs, arrays, strict=True)}
    assert totals(graph) == totals(graphconv.trace(model, **inputs))
    assert_close([native_outputs(graph)[0], step_outputs(graph, arrays)[0]], [model(**inputs).logits] * 2)


def test_a_decoding_step_gives_the_last_row_of_the_whole_pass(tmp_path):
    model, ids = saved("LlamaForCausalLM", tmp_path), torch.tensor([[3, 1, 4, 1, 5]])
    cache = model(ids[:, :4], use_cache=True).past_key_values
    arrays = [ids[:, 4:], *(x for layer in cache.layers for x in (layer.keys, layer.values))]
    assert_close(native_outputs(graphconv.load(tmp_path, cache=4), arrays)[:1], [model(ids).logits[:, 4:]])


def test_a_decoding_step_leaves_the_encoder_out(tmp_path):
    saved("T5ForConditionalGeneration", tmp_path)
    projections, attention = 6 * 16 * 16 + 2 * 16 * 32, 2 * 16 * (8 + 20)
    assert totals(graphconv.load(tmp_path, shapes=(1, 20), cache=7))[1] == projections + attention + 16 * 50


def test_a_mask_that_was_not_traced_is_not_ignored(tmp_path):
    model = saved("BertForMaskedLM", tmp_path)
    graph = graphconv.load(tmp_path, shapes={"input_ids": (1, 4), "attention_mask": (1, 4)})
    inputs = [np.array([[3, 1, 4, 1]]), np.array([[1, 1, 0, 0]])]
    wanted = model(*map(torch.from_numpy, inputs)).logits
    assert_close(native_outputs(graph.source.trace_again(inputs)), [wanted])


def test_a_mixture_of_experts_counts_those_that_a_token_reaches(tmp_path):
    sizes = {"vocab_size": 50, "num_key_value_heads": 4, "num_local_experts": 6, "num_experts_per_tok": 2}
    transformers.MixtralConfig(**sizes, **SMALL).save_pretrained(tmp_path)
    expert, router = 3 * 16 * 32, 16 * 6
    per_token = 2 * (4 * 16 * 16 + router + 2 * expert) + 16 * 50
    params, macs = totals(graphconv.load(tmp_path, shapes=(1, 8)))
    assert params == 2 * (4 * 16 * 16 + router + 6 * expert + 2 * 16) + 2 * 16 * 50 + 16
    assert without_rotary_angles(macs, 8 * per_token + 2 * 2 * 8 * 8 * 16, 2 * 8)


AWKWARD_ON_META = {
    "a parameter that is made on the CPU": lambda: transformers.Wav2Vec2Model(transformers.Wav2Vec2Config(**SMALL)),
    "a list as an index": lambda: transformers.DebertaV2Model(transformers.DebertaV2Config(vocab_size=50, **SMALL)),
    "a mask as an index": lambda: transformers.BartForSequenceClassification(
        transformers.BartConfig(vocab_size=50, d_model=16, encoder_layers=1, decoder_layers=1)
    ),
}


@pytest.mark.parametrize("why", AWKWARD_ON_META)
def test_a_config_alone_counts_as_the_model_on_the_cpu(why, tmp_path):
    model = AWKWARD_ON_META[why]().eval()
    model.config.architectures = [type(model).__name__]
    model.config.save_pretrained(tmp_path)
    graph = graphconv.load(tmp_path)
    inputs = {x.name: torch.from_numpy(array) for x, array in zip(graph.inputs, graph.source.example(), strict=True)}
    assert totals(graph) == totals(graphconv.trace(model, **inputs))
    assert totals(graph)[0] == sum(each.numel() for each in model.parameters())


def test_a_model_whose_weights_decide_its_path_loads_them(tmp_path):
    sizes = {"vocab_size": 50, "d_model": 16, "d_ff": 32, "num_layers": 2, "num_decoder_layers": 2, "num_experts": 3}
    config = transformers.SwitchTransformersConfig(**sizes, num_sparse_encoder_layers=1, num_sparse_decoder_layers=1)
    config.save_pretrained(tmp_path)
    with pytest.raises(GraphconvError, match="depends on the values of its weights; put them"):
        graphconv.load(tmp_path)
    model = transformers.SwitchTransformersForConditionalGeneration(config)
    model.save_pretrained(tmp_path)
    graph = graphconv.load(tmp_path)
    assert totals(graph)[0] == sum(each.numel() for each in model.parameters())
    assert "The weights were loaded" in graph.notes[-1]
    lacking = "encoder.final_layer_norm.weight"
    model.save_pretrained(tmp_path, state_dict={key: x for key, x in model.state_dict().items() if key != lacking})
    with pytest.raises(GraphconvError, match=f"lack {lacking}"):
        graphconv.load(tmp_path)


TINY = {"vocab_size": 50, "num_hidden_layers": 1, "num_attention_heads": 2, "hidden_size": 16}
HARD_TO_CHECK = {
    "RobertaModel": {"intermediate_size": 24},  # it gathers by computed positions
    "T5EncoderModel": {"d_ff": 24, "d_kv": 8},  # its attention adds a learnt bias
    "XLNetModel": {"d_inner": 24, "d_head": 8},  # it multiplies a weight with a constant
    "MixtralModel": {"intermediate_size": 24, "num_key_value_heads": 1, "num_local_experts": 3},  # it sorts and counts
}


@pytest.mark.parametrize("suffix", TARGETS)
@pytest.mark.parametrize("name", HARD_TO_CHECK)
def test_an_export_is_checked_as_the_same(name, suffix, tmp_path):
    torch.manual_seed(0)
    cls = getattr(transformers, name)
    cls(cls.config_class(**TINY, **HARD_TO_CHECK[name])).save_pretrained(tmp_path / "model")
    comparison = graphconv.export(tmp_path / "model", tmp_path / f"net{suffix}", shapes=(2, 6))
    assert comparison.verdict == "same", comparison


def test_the_class_can_be_named(tmp_path):
    saved("BertForMaskedLM", tmp_path)
    graph = graphconv.load(tmp_path / "config.json", network="BertModel")
    assert graph.classes[()] == "BertModel"
    with pytest.raises(GraphconvError, match=r"lack pooler\.dense"):
        graphconv.run(graph)


@pytest.mark.parametrize(
    ("config", "options", "message"),
    [
        ({"model_type": "mine", "auto_map": {"AutoConfig": "mine.Config"}}, {}, "its own code; pass --trust"),
        ({"model_type": "mine"}, {}, "knows no model of type mine"),
        ({"model_type": "vit", **SMALL}, {"cache": 4}, "leave --cache out"),
        ({"model_type": "vit", **SMALL}, {"network": "pipeline"}, "no model class pipeline"),
        ({"model_type": "vit", **SMALL}, {"shapes": (1, 3, 5, 5)}, "check --shape"),
    ],
)
def test_what_cannot_be_built_says_why(tmp_path, config, options, message):
    (tmp_path / "config.json").write_text(json.dumps(config))
    with pytest.raises(GraphconvError, match=message):
        graphconv.load(tmp_path, **options)


OWN_CODE = """
import torch, transformers

class Config(transformers.PretrainedConfig):
    model_type = "mine"

class Model(transformers.PreTrainedModel):
    config_class = Config

    def __init__(self, config):
        super().__init__(config)
        self.embed = torch.nn.Embedding(config.vocab_size, 3)

    def forward(self, input_ids):
        return self.embed(input_ids)
"""


def test_a_model_with_its_own_code(tmp_path, monkeypatch):
    monkeypatch.setattr("transformers.dynamic_module_utils.HF_MODULES_CACHE", str(tmp_path / "modules"))
    classes = {"AutoConfig": "mine.Config", "AutoModel": "mine.Model"}
    (tmp_path / "config.json").write_text(json.dumps({"model_type": "mine", "vocab_size": 7, "auto_map": classes}))
    (tmp_path / "mine.py").write_text(OWN_CODE)
    assert totals(graphconv.load(tmp_path, trust=True)) == (21, 0)


@pytest.mark.hub
@pytest.mark.parametrize(
    ("name", "params"),
    [
        ("openai-community/gpt2", 124_439_808),
        ("google-t5/t5-small", 60_506_624),
        ("google/vit-base-patch16-224", 86_567_656),
        ("openai/whisper-tiny", 37_760_640),
        ("HuggingFaceTB/SmolLM2-135M-Instruct", 134_515_008),
    ],
)
def test_a_model_by_its_name_on_the_hub(name, params):
    figures = report(graphconv.load(f"hf://{name}"))
    assert (figures["totals"]["params"], figures["uncounted"]) == (params, [])
