"""Small BERT, GPT-2 and ResNet, as the exporter and the quantisers write them, against onnxruntime."""

from collections import Counter
from functools import cache

import numpy as np
import pytest

import graphconv
from graphconv.ir import flatten
from graphconv.loading import with_open_dims
from graphconv.ops import run_program, verify
from graphconv.passes import canonical, readable, without_rounding
from tests.support import require
from tests.torch_converter.checks import Called

torch, transformers, ort = require("torch"), require("transformers"), require("onnxruntime")
pytestmark = pytest.mark.filterwarnings("ignore")


def inputs_of(name, batch, length):
    rng = np.random.default_rng(0)
    if name == "resnet":
        return [rng.normal(size=(batch, 3, 32, 32)).astype("float32")]
    return [rng.integers(50, size=(batch, length)), np.tri(batch, length, 2, dtype="int64")]


def build(name):
    torch.manual_seed(0)
    if name == "resnet":
        config = transformers.ResNetConfig(embedding_size=4, hidden_sizes=[8, 16], depths=[1, 1])
        return Called(transformers.ResNetModel(config), "pixel_values").eval()
    sizes = {"vocab_size": 50, "hidden_size": 16, "num_hidden_layers": 2, "num_attention_heads": 2}
    if name == "bert":
        model = transformers.BertModel(transformers.BertConfig(**sizes, intermediate_size=32))
    else:
        model = transformers.GPT2Model(transformers.GPT2Config(**sizes, attn_implementation="eager"))
    for parameter in model.parameters():
        parameter.data += 0.2 * torch.randn_like(parameter)
    return Called(model, "input_ids", "attention_mask", use_cache=False).eval()


@pytest.fixture(scope="module")
def exported(tmp_path_factory):
    @cache
    def export(name):
        net, path = build(name), tmp_path_factory.mktemp(name) / "model.onnx"
        axes = {0: "batch"} if name == "resnet" else {0: "batch", 1: "length"}
        inputs = tuple(map(torch.from_numpy, inputs_of(name, 2, 6)))
        options = {"input_names": list(net.names), "dynamic_axes": dict.fromkeys(net.names, axes)}
        torch.onnx.export(net, inputs, path, dynamo=False, opset_version=14, **options)
        return path

    return export


def native(path, arrays):
    session = ort.InferenceSession(path)
    return session.run(None, {port.name: x for port, x in zip(session.get_inputs(), arrays, strict=True)})[0]


def counts(program, *kinds):
    found = Counter(step.kind for step in program.steps)
    return {kind: found[kind] for kind in kinds or found}


@pytest.mark.parametrize(
    ("name", "layers"),
    [
        ("bert", {"linear": 12, "attention": 2, "layer_norm": 5, "gelu": 2, "matmul": 0, "shape": 0}),
        ("gpt2", {"linear": 8, "attention": 2, "layer_norm": 5, "gelu": 2, "matmul": 0, "shape": 0}),
        ("resnet", {"conv": 9, "relu": 7, "add": 2}),
    ],
)
def test_an_export_becomes_its_layers_again_at_any_size(exported, name, layers):
    program = flatten(with_open_dims(graphconv.load(exported(name))))
    assert counts(readable(program).program, *layers) == layers
    for pipeline in (readable, canonical):
        result = pipeline(program).program
        verify(result)
        for sizes in ((1, 4), (3, 7)):
            arrays = inputs_of(name, *sizes)
            np.testing.assert_allclose(run_program(result, arrays)[0], native(exported(name), arrays), atol=1e-4)


@pytest.mark.parametrize("name", ["bert", "resnet"])
def test_dynamic_quantisation_is_seen_as_the_float_net(exported, name, tmp_path):
    require("onnxruntime.quantization").quantize_dynamic(exported(name), tmp_path / "int8.onnx")
    program, roundings = without_rounding(flatten(graphconv.load(tmp_path / "int8.onnx", shapes=shapes_of(name))))
    floats = canonical(flatten(graphconv.load(exported(name), shapes=shapes_of(name)))).program
    result = canonical(program).program
    verify(result)
    assert counts(result) == counts(floats)
    assert {(each.low, each.high) for each in roundings} == {(None, None)}
    arrays = inputs_of(name, 2, 6)
    wanted = native(exported(name), arrays)
    np.testing.assert_allclose(run_program(result, arrays)[0], wanted, atol=0.1 * np.abs(wanted).max())


def shapes_of(name):
    return [x.shape for x in inputs_of(name, 2, 6)]


@pytest.mark.parametrize("form", ["QDQ", "QOperator"])
def test_static_quantisation_gives_the_range_of_each_rounding(exported, form, tmp_path):
    quantization = require("onnxruntime.quantization")
    batches = iter([{"pixel_values": inputs_of("resnet", 2, 0)[0]}])
    reader = type("Reader", (), {"get_next": lambda self: next(batches, None)})()
    quantization.shape_inference.quant_pre_process(
        exported("resnet"), tmp_path / "plain.onnx", skip_symbolic_shape=True
    )
    options = {"quant_format": quantization.QuantFormat[form], "activation_type": quantization.QuantType.QUInt8}
    quantization.quantize_static(tmp_path / "plain.onnx", tmp_path / "int8.onnx", reader, **options)
    program, roundings = without_rounding(flatten(graphconv.load(tmp_path / "int8.onnx")))
    result = canonical(program).program
    verify(result)
    assert counts(result, "quantize", "dequantize", "max_pool") == {"quantize": 0, "dequantize": 0, "max_pool": 1}
    # The quantiser drops each ReLU, since a range that starts at 0 does its work.
    assert sum(each.low == 0 for each in roundings) >= 7
    assert all(each.low < each.high for each in roundings)
