"""Variable trees, beyond the twins."""

import pytest

import graphconv
from graphconv.loading import from_variables
from tests.support import expected, twin_module
from tests.torch_converter.checks import Fn, assert_close, names, native_outputs, torch, totals, uncounted
from tests.torch_converter.op_samples import parse

nn = torch.nn


def tree(y, model=None):
    return from_variables([y], ["y"], model)


def test_a_tensor_without_grad_fn_gets_advice():
    with pytest.raises(graphconv.GraphconvError, match=r"no grad_fn.*no_grad.*from_module"):
        tree(torch.ones(2))


@pytest.mark.parametrize("twin", ["resnet", "encoder"])
def test_after_a_backward_pass(twin):
    net, inputs = twin_module(twin)
    y = net.train()(*inputs)
    y.sum().backward()
    graph = tree(y, net)
    assert totals(graph) == (expected(twin)["params"], expected(twin)["macs"])
    assert [list(node.outputs[0].shape) for node in graph.inputs] == expected(twin)["inputs"]


def test_frozen_and_unused_weights_count_given_the_model():
    net = Fn(
        lambda m, x: m.frozen(m.first(x)), first=nn.Linear(2, 3), frozen=nn.Linear(3, 4, False), idle=nn.Linear(1, 1)
    )
    net.frozen.requires_grad_(False)
    y = net(torch.ones(5, 2))
    graph = tree(y, net)
    assert totals(graph) == (9 + 12 + 2, 5 * (6 + 12))
    assert {"first/linear", "frozen/linear"} <= names(graph)
    assert_close(native_outputs(graph), [y])


@pytest.mark.parametrize(
    "layer", [lambda: nn.LSTM(4, 4, 2, bidirectional=True), lambda: nn.GRU(4, 4), lambda: nn.RNN(4, 4, bias=False)]
)
def test_recurrent_layers(layer):
    net = layer()
    matrices = sum(p.numel() for p in net.parameters() if p.ndim == 2)
    assert totals(tree(net(torch.ones(3, 2, 4))[0], net))[1] == 3 * 2 * matrices


def test_a_transformer_layer():
    net = nn.TransformerEncoderLayer(8, 2, 16, dropout=0, layer_norm_eps=0.1)
    y = net(torch.randn(5, 3, 8, requires_grad=True))
    graph = tree(y, net)
    assert totals(graph)[1] == 3 * (5 * (4 * 8 * 8 + 2 * 8 * 16) + 2 * 5 * 5 * 8)
    assert_close(native_outputs(graph), [y])


@pytest.mark.parametrize(
    "text",
    [
        "torch.cat([x2_3, x2_1], -1).softmax(-1).log1p().mean(-1, keepdim=True)[1:, 0]",
        "torch.stack(x2_4.chunk(2, 1)).amax(0).permute(1, 0).flip(0) * 3 / 2",
        "F.interpolate(F.adaptive_avg_pool2d(x1_2_5_5, 3), scale_factor=2, mode='bilinear').double().pow(2)",
        "F.group_norm(F.elu(x2_4_3), 2).max(1)[0].clamp(-1, 1).gather(1, i2_2)[i3.clamp(max=1)].sum()",
        "F.smooth_l1_loss(F.grid_sample(x1_1_3_3, x1_2_3_2, align_corners=True).topk(2)[0], x1_1_2_2)",
        "torch.where(b3, x2_3, x3).expand(2, 2, 3).unsqueeze(0).squeeze(0).var(1)",
    ],
)
def test_forward_ops_and_their_arguments_are_recovered(text):
    function, inputs = parse(text)
    y = function(*(x.requires_grad_(x.is_floating_point()) for x in inputs))
    graph = tree(y)
    assert totals(graph) == (0, 0)
    assert_close(native_outputs(graph), [y])


def test_operands_that_autograd_drops():
    x = torch.ones(2, 3, requires_grad=True)
    h = torch.cat([(1 - x).masked_fill(x > 0, 2) + torch.ones(3), x[0] + torch.ones(1, 3), torch.ones(1, 3)])
    h[0] = 0
    graph = tree(torch.nn.functional.cross_entropy(h, torch.tensor([0, 1, 2, 0])))
    assert totals(graph) == (0, 0)
    with pytest.raises(graphconv.GraphconvError, match="no values"):
        graphconv.run(graph)


def test_a_custom_function_is_uncounted():
    class Mystery(torch.autograd.Function):
        @staticmethod
        def forward(ctx, x):
            return x @ x

    assert list(uncounted(tree(Mystery.apply(torch.ones(2, 2, requires_grad=True))))) == ["function.Mystery"]


def test_a_long_chain_needs_no_recursion():
    y = torch.ones(1, requires_grad=True)
    for _ in range(3000):
        y = y.relu()
    assert len(tree(y).nodes) == 3002


def on_meta(*shape):
    return nn.Parameter(torch.empty(shape, device="meta"))


def test_the_kernels_of_a_gpu():
    statistics = [torch.empty(4, device="meta") for _ in range(2)]
    x = torch.empty(2, 4, 8, 8, device="meta", requires_grad=True)
    y = torch.ops.aten.cudnn_batch_norm(x, on_meta(4), on_meta(4), *statistics, True, 0.1, 1e-5)[0]
    assert totals(tree(y)) == (8, 0)
    x, hidden, cell = (torch.empty(shape, device="meta") for shape in ((5, 2, 4), (1, 2, 8), (1, 2, 8)))
    weights = [on_meta(32, 4), on_meta(32, 8), on_meta(32), on_meta(32)]
    y = torch.ops.aten._cudnn_rnn(x, weights, 4, None, hidden, cell, 2, 8, 0, 1, False, 0.0, True, False, [], None)[0]
    assert totals(tree(y)) == (32 * 14, 5 * 2 * 32 * 12)
