"""Tracing functions, methods and training steps, and what a trace says of branches, classes and source lines."""

import copy
import functools
import importlib
import inspect

import numpy as np
import pytest

import graphconv
from tests.torch_converter.checks import Fn, assert_close, names, native_outputs, step_outputs, torch, totals

nn, F = torch.nn, torch.nn.functional


class Decoder(nn.Module):
    def __init__(self):
        super().__init__()
        self.embed, self.head = nn.Embedding(5, 4), nn.Linear(4, 5)

    def forward(self, ids):
        return self.head(self.embed(ids))

    @torch.no_grad()
    def generate(self, ids, steps=2):
        for _ in range(steps):
            ids = torch.cat([ids, self(ids)[-1:].argmax(-1)])
        return ids


class Pipeline:
    def __init__(self, net):
        self.net, self.spare, self.calls = net, nn.Linear(9, 9), 0

    def __call__(self, ids):
        self.calls += 1
        return self.net.generate(ids)


@pytest.mark.parametrize(
    ("wrap", "prefix"),
    [
        (lambda net: net.generate, ""),
        (lambda net: lambda ids: net.generate(ids), ""),
        (lambda net: functools.partial(Decoder.generate, net), ""),
        (Pipeline, "net/"),
    ],
)
def test_any_callable_that_reaches_a_module(wrap, prefix):
    net, ids = Decoder(), torch.tensor([1, 2, 3])
    function = wrap(net)
    graph = graphconv.trace(function, ids)
    assert totals(graph) == (20 + 25, (3 + 4) * 20)
    assert {"ids", f"{prefix}head/weight", f"{prefix}head/linear_1"} <= names(graph)
    assert_close(native_outputs(graph), [net.generate(ids)])
    assert getattr(function, "calls", 0) == 0


def test_a_function_without_weights():
    assert totals(graphconv.trace(torch.matmul, torch.ones(2, 3), torch.ones(3, 4))) == (0, 24)


def test_a_module_that_is_only_found_when_it_runs():
    nets = iter([nn.Sequential(nn.Linear(3, 2), nn.BatchNorm1d(2))])
    graph = graphconv.trace(lambda x: next(nets)(x), torch.randn(4, 3))
    assert totals(graph) == (12, 24)
    assert "0/weight" in names(graph)


def test_a_training_step():
    layers = (nn.Conv2d(2, 4, 3, 2), nn.BatchNorm2d(4), nn.ReLU(), nn.Conv2d(4, 4, 1), nn.MaxPool2d(2), nn.Flatten())
    net = nn.Sequential(*layers, nn.Linear(16, 3))
    optimiser = torch.optim.AdamW(net.parameters())
    schedule = torch.optim.lr_scheduler.StepLR(optimiser, 1)
    x, labels = torch.randn(5, 2, 10, 10), torch.tensor([0, 1, 2, 0, 1])

    def step(x, labels):
        optimiser.zero_grad()
        loss = F.cross_entropy(net(x), labels)
        loss.backward()
        optimiser.step()
        schedule.step()
        return loss

    def state():
        return repr(
            (net.state_dict(), optimiser.state_dict(), schedule.state_dict(), [p.grad for p in net.parameters()])
        )

    for _ in range(2):  # before the optimiser has a state, and after
        before = state()
        graph = graphconv.trace(step, x, labels)
        outputs = native_outputs(graph)
        assert state() == before
        with importlib.import_module("torch.utils.flop_counter").FlopCounterMode(display=False) as counter:
            assert_close(outputs, [step(x, labels)])
        assert totals(graph) == (sum(p.numel() for p in net.parameters()), counter.get_total_flops() // 2)
        assert {("0",), ("backward", "0"), ("optimizer",)} <= {node.scope for node in graph.nodes}


@pytest.mark.parametrize(
    "layer", [lambda: nn.Conv2d(4, 6, 3, 2, 1, groups=2), lambda: nn.ConvTranspose2d(4, 6, 3, 2, 1, 1, groups=2)]
)
def test_the_gradients_of_a_convolution(layer):
    def gradients(m, x):
        return torch.autograd.grad(m.conv(x.requires_grad_()).tanh().sum(), [x, *m.parameters()])

    net, x = Fn(gradients, conv=layer()), torch.randn(2, 4, 6, 6)
    graph = graphconv.trace(net, x)
    assert totals(graph)[1] == 3 * totals(graphconv.trace(copy.deepcopy(net.conv), x))[1]
    assert_close(step_outputs(graph, [x]), net(x.clone()))


def test_frozen_parameters_classes_and_source_lines():
    net = Decoder()
    net.embed.requires_grad_(False)
    for graph in (
        graphconv.trace(net, torch.tensor([1])),
        graphconv.load(torch.export.export(net, (torch.tensor([1]),))),
    ):
        nodes = {node.name: node for node in graph.nodes}
        assert [nodes[name].outputs[0].trainable for name in ("embed/weight", "head/weight")] == [False, True]
        assert graph.classes == {(): "Decoder", ("embed",): "Embedding", ("head",): "Linear"}
        assert nodes["head/linear"].location == (__file__, inspect.getsourcelines(Decoder.forward)[1] + 1)


def test_a_trace_says_where_it_branched_and_can_take_the_other_way():
    def forward(m, x):
        if m.small.weight.sum() < 1e9 and torch.zeros_like(x).sum() == 0 and x.sum() > 0:
            return m.small(x)[: int(x.argmax()) + 1]
        return m.large(x)

    net = Fn(forward, small=nn.Linear(2, 2), large=nn.Linear(2, 5))
    graph = graphconv.trace(net, torch.tensor([1.0, 2]))
    line = inspect.getsourcelines(forward)[1]
    assert [(each.value.source_name, each.seen.tolist(), each.location) for each in graph.source.branches] == [
        ("gt", True, (__file__, line + 1)),
        ("argmax", 1, (__file__, line + 2)),
    ]
    assert totals(graph) == (6 + 15, 4)
    other = graph.source.trace_again([-np.ones((3, 2), "f4")])
    assert totals(other) == (6 + 15, 3 * 10)
    assert_close(other.source.example(), [-np.ones((3, 2))])


def test_what_runs_without_gradients_is_marked():
    def forward(m, x):
        with torch.no_grad():
            target = m.teacher(x)
        return m.student(x) - target + x.exp().detach()

    net, x = Fn(forward, teacher=nn.Linear(2, 2), student=nn.Linear(2, 2)), torch.ones(1, 2)
    for graph in (graphconv.trace(net, x), graphconv.load(torch.export.export(net, (x,), strict=False))):
        marked = {node.name for node in graph.nodes if not node.outputs[0].trainable}
        assert marked - {"detach_1"} == {"teacher/linear", "detach"}  # torch 2.6 exports a detach as two
