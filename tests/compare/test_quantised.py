"""Copies that the quantisers of PyTorch, torchao and onnxruntime have made, against the float net."""

import copy
from types import SimpleNamespace

import pytest

import graphconv
from tests.compare.nets import messages
from tests.support import require

torch = require("torch")
nn = torch.nn
X = torch.randn(2, 5, 16, generator=torch.Generator().manual_seed(0))


class Tagger(nn.Module):
    def __init__(self, slope=0.1):
        super().__init__()
        torch.manual_seed(0)
        self.first, self.act = nn.Linear(16, 32), nn.LeakyReLU(slope)
        self.lstm, self.last = nn.LSTM(32, 32, batch_first=True), nn.Linear(32, 8)
        self.register_buffer("positions", torch.randn(5, 16))

    def forward(self, x):
        return self.last(self.lstm(self.act(self.first(x + self.positions)))[0])


def by_pytorch(net, folder):
    return graphconv.trace(torch.ao.quantization.quantize_dynamic(net, {nn.Linear, nn.LSTM}), X)


def by_torchao(config):
    def quantised(net, folder):
        torchao, net = require("torchao.quantization"), copy.deepcopy(net)
        torchao.quantize_(net, getattr(torchao, config)())
        return graphconv.trace(net, X)

    return quantised


def by_onnxruntime(is_static):
    def quantised(net, folder):
        quantization, paths = require("onnxruntime.quantization"), (folder / "float.onnx", folder / "int8.onnx")
        torch.onnx.export(net, (X,), paths[0], dynamo=False, input_names=["x"])
        batches = [None, {"x": X.numpy()}]
        if is_static:
            quantization.quantize_static(*paths, SimpleNamespace(get_next=batches.pop))
        else:
            quantization.quantize_dynamic(*paths)
        return graphconv.load(paths[1])

    return quantised


QUANTISERS = {
    "PyTorch, dynamic": by_pytorch,
    "torchao, weights": by_torchao("Int8WeightOnlyConfig"),
    "torchao, dynamic": by_torchao("Int8DynamicActivationInt8WeightConfig"),
    "onnxruntime, static": by_onnxruntime(is_static=True),
    "onnxruntime, dynamic": by_onnxruntime(is_static=False),
}


@pytest.mark.parametrize("name", QUANTISERS)
def test_the_rounding_is_told_once_and_ranked_and_hides_no_mistake(name, tmp_path):
    net = Tagger().eval()
    a, b = graphconv.trace(net, X), QUANTISERS[name](net, tmp_path)
    result = graphconv.diff(a, b)
    (message,) = messages(result)
    assert message.startswith("B is quantised and A is not")
    assert {"first", "last"} <= {pair.layer_a for pair in result.ranking}
    assert graphconv.diff(a, b, allow="quantised").verdict == "same"
    (message,) = messages(graphconv.diff(graphconv.trace(Tagger(0.11).eval(), X), b, allow="quantised"))
    assert "slope is 0.11 in A and 0.1 in B" in message


def test_the_two_biases_of_a_recurrent_layer_may_nearly_cancel_in_half_precision():
    net = Tagger().eval()
    half = graphconv.trace(copy.deepcopy(net).bfloat16(), X.bfloat16())
    assert messages(graphconv.diff(graphconv.trace(net, X), half)) == []
