"""Backward MACs and saved activations, against hand formulas and PyTorch's own counters."""

import pytest

import graphconv
from graphconv.ops import KINDS
from graphconv.stats import backward_rules
from tests.graphs import apply, dense, weight
from tests.stats.nets import finish, mystery, start
from tests.support import TWIN_NAMES, TWINS, expected, require, twin_module

# Each product costs twice its forward MACs, but the first convolution once, since the input needs no gradient.
FIRST_LAYER_MACS = {
    "lenet": 2 * 6 * 28 * 28 * 25,
    "resnet": 2 * 8 * 16 * 16 * 3 * 49,
    "mobile": 2 * 8 * 8 * 8 * 3 * 9,
    "unet": 6 * 12 * 12 * 2 * 9,
    "encoder": 0,  # its first layer is an embedding, which has none
}
FILES = ["megengine.mge", "megengine.optimized.mge", "nnabla.nnp", "legacy.onnx", "dynamo.onnx", "ort.onnx"]


def backward(graph):
    return graphconv.measure(graph, backward=True).to_dict()


@pytest.mark.parametrize("file", [*FILES, pytest.param("torch.pt2", marks=pytest.mark.needs("torch"))])
@pytest.mark.parametrize("twin", TWIN_NAMES)
def test_twins_in_every_framework(twin, file):
    shapes = expected(twin)["inputs"] if file in ("legacy.onnx", "ort.onnx") else None
    data = backward(graphconv.load(TWINS / twin / file, shapes=shapes))
    assert data["totals"]["backward_macs"] == 2 * expected(twin)["macs"] - FIRST_LAYER_MACS[twin]
    assert data["uncounted"] == []


@pytest.mark.parametrize(
    ("frozen", "macs", "saved_floats", "trainable"),
    [
        ((), 24 + 2 * 40 + 2 * 60, 6 + 8 + 10, 12 + 20 + 30),
        ((0,), 40 + 2 * 60, 8 + 10, 20 + 30),
        ((1,), 24 + 40 + 2 * 60, 6 + 10, 12 + 30),
        ((1, 2), 24 + 40 + 60, 6, 12),
        ((0, 1, 2), 0, 0, 0),
    ],
)
def test_frozen_weights_and_the_memory_sums(frozen, macs, saved_floats, trainable):
    builder, x = start(2, 3)
    for index, features in enumerate((4, 5, 6)):
        w = weight(builder, (str(index),), (features, x.dims[-1]))
        w.trainable = index not in frozen
        x = apply(builder, "linear", x, w)
    data = backward(finish(builder, x))
    assert (data["totals"]["backward_macs"], data["totals"]["saved_activation_bytes"]) == (macs, 4 * saved_floats)
    assert data["memory"]["inference_bytes"] == 4 * (62 + 10 + 12)
    assert data["memory"]["training_bytes"] == 4 * (62 + 3 * trainable + saved_floats)


def test_a_layer_that_reaches_no_output_gets_no_gradient():
    builder, x = start(2, 3)
    dense(builder, x, ("spare",), 7)
    data = backward(finish(builder, dense(builder, x, ("fc",), 4)))
    assert (data["totals"]["backward_macs"], data["memory"]["gradient_bytes"]) == (24, 4 * 12)


def test_an_op_without_a_rule_passes_the_gradient_on_and_makes_a_lower_bound():
    builder, x = start(2, 3)
    graph = finish(builder, mystery(builder, dense(builder, x, ("fc",), 4), shape=(2, 4)))
    report = graphconv.measure(graph, backward=True)
    assert next(line for line in str(report).splitlines() if line.startswith("backward MACs")).split()[2] == "≥24"


def test_a_loop_counts_each_trip():
    builder, x = start(2, 4)
    w = weight(builder, ("cell",), (4, 4))
    types = [graphconv.ir.TensorType((), "int64"), graphconv.ir.TensorType((), "bool"), x.type]
    with builder.region(types, repeats=5) as body:
        _, going, state = builder.op("LoopInput", [x], lambda emit: body.inputs)
        state = apply(builder, "tanh", apply(builder, "linear", state, w))

    def loop(emit):
        return emit.several("loop", 5, None, x, regions=[body.program([going, state])], trips=5)

    data = backward(finish(builder, *builder.op("Loop", [x, state], loop)))
    assert data["totals"]["backward_macs"] == 5 * 2 * 32


def autograd(net, inputs):
    """PyTorch's backward MACs, and the bytes besides the weights that its saved-tensor hooks see."""
    torch = require("torch")
    from torch.utils.flop_counter import FlopCounterMode

    weights = {tensor.untyped_storage().data_ptr() for tensor in (*net.parameters(), *net.buffers())}
    saved = {}

    def keep(tensor):
        saved[tensor.untyped_storage().data_ptr()] = tensor.untyped_storage().nbytes()
        return tensor

    with torch.autograd.graph.saved_tensors_hooks(keep, lambda tensor: tensor):
        result = net(*inputs)
    with FlopCounterMode(display=False) as counter:
        sum(each.sum() for each in (result if isinstance(result, tuple) else [result])).backward()
    return counter.get_total_flops() // 2, sum(size for address, size in saved.items() if address not in weights)


@pytest.mark.needs("torch")
@pytest.mark.parametrize("twin", TWIN_NAMES)
def test_against_autograd(twin):
    net, inputs = twin_module(twin)
    totals = backward(graphconv.trace(net.train(), *inputs))["totals"]
    macs, saved = autograd(net, inputs)
    assert totals["saved_activation_bytes"] == pytest.approx(saved, rel=0.1)
    if twin not in ("mobile", "unet"):  # PyTorch's counter ignores the groups of a weight's gradient
        assert totals["backward_macs"] == macs


@pytest.mark.needs("torch")
def test_einsum_attention_and_lstm_against_their_spelled_out_forms():
    torch = require("torch")

    class Net(torch.nn.Module):
        def __init__(self, forward):
            super().__init__()
            self.a, self.b = torch.nn.Parameter(torch.ones(4, 5)), torch.nn.Parameter(torch.ones(5, 6))
            self.lstm, self.cell = torch.nn.LSTM(4, 5), torch.nn.LSTMCell(4, 5)
            self.formula = forward

        def forward(self, x):
            return self.formula(self, x)

    def unrolled(net, x):
        state = None
        for row in x:
            state = net.cell(row, state)
        return state[0]

    attend = torch.nn.functional.scaled_dot_product_attention
    for fused, spelled in [
        (lambda n, x: torch.einsum("tbi,ij,jk->tbk", x, n.a, n.b), lambda n, x: x @ n.a @ n.b),
        (lambda n, x: attend(x, x, x @ n.a), lambda n, x: (x @ x.mT).softmax(-1) @ (x @ n.a)),
        (lambda n, x: attend(x @ n.a @ n.a.T, x, x), lambda n, x: (x @ n.a @ n.a.T @ x.mT).softmax(-1) @ x),
        (lambda n, x: n.lstm(x)[0], unrolled),
    ]:
        x = torch.ones(3, 2, 4)
        assert backward(graphconv.trace(Net(fused), x))["totals"]["backward_macs"] == autograd(Net(spelled), [x])[0]


def test_each_rule_is_for_a_kind_that_exists():
    assert backward_rules._BY_KIND.keys() <= KINDS.keys()


@pytest.mark.needs("torch", "transformers")
@pytest.mark.parametrize("training", [True, False])
def test_bert_keeps_what_autograd_keeps(training):
    torch, transformers = require("torch"), require("transformers")
    config = transformers.BertConfig(num_hidden_layers=1, vocab_size=100, return_dict=False)
    net, ids = transformers.BertModel(config).train(training), torch.zeros(1, 128, dtype=torch.long)
    saved = backward(graphconv.trace(net, ids))["totals"]["saved_activation_bytes"]
    assert saved == pytest.approx(autograd(net, [ids])[1], rel=0.05)
