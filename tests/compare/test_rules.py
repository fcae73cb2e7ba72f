"""Each rule gives the form that it is meant to, and that form computes what the net does."""

import random

import numpy as np
import pytest

import graphconv
from graphconv.compare import evaluation
from graphconv.compare.rules import canonical
from tests.compare import mutants
from tests.compare.nets import Net, numbers

KERNEL, VECTOR, MATRIX = numbers("k", 4, 4, 3, 3), numbers("v", 4), numbers("m", 6, 6)
PAD = ((0, 0), (0, 0), (0, 1), (0, 1))


def mean(net, x, mode="mean"):
    return net("reduce", x, mode=mode, axes=[3], keepdims=True)


def standardised(net, x):
    return net("div", x, net("sqrt", net("add", mean(net, net("mul", x, x)), 1e-3)))


def softmax(net, x):
    powers = net("exp", net("sub", x, mean(net, x, "max")))
    return net("div", powers, mean(net, powers, "sum"))


def bias_after_the_sum(net, x):
    return net("add", net("add", net("tanh", x), net("conv", x, KERNEL, pads=1)), VECTOR.reshape(4, 1, 1))


def packed(net, x):
    y = net("reshape", net("linear", x, numbers("p", 12, 6), numbers("b", 12)), shape=(2, 4, 6, 3, 2, 2))
    return net("mul", *(net("slice", y, axis=4, start=i, stop=i + 1) for i in (0, 1)))


RULES = {
    "views vanish": (lambda n, x: n("transpose", n("tanh", n("reshape", x, shape=(8, 36))), perm=(1, 0)), "tanh"),
    "equal ops merge": (lambda n, x: n("sub", n("tanh", x), n("tanh", x)), "tanh sub"),
    "numbers merge": (lambda n, x: n("div", n("add", n("neg", x), 1.0), 4.0), "rescale"),
    "numbers cancel": (lambda n, x: n("div", n("mul", n("tanh", x), 3.0), 3.0), "tanh"),
    "bounds merge": (lambda n, x: n("min", n("relu", x), 6.0), "clip"),
    "SiLU": (lambda n, x: n("mul", n("sigmoid", x), x), "silu"),
    "twice GELU": (lambda n, x: n("mul", x, n("add", n("erf", n("mul", x, 0.5**0.5)), 1.0)), "gelu rescale"),
    "nearly GELU": (lambda n, x: n("mul", x, n("add", n("erf", n("mul", x, 0.7)), 1.0)), "rescale erf rescale mul"),
    "hard sigmoid": (lambda n, x: n("div", n("clip", n("add", x, 3.0), min=0, max=6), 6.0), "hardsigmoid"),
    "RMS norm": (standardised, "rms_norm"),
    "layer norm": (lambda n, x: standardised(n, n("sub", x, mean(n, x))), "layer_norm"),
    "group norm": (lambda n, x: n("group_norm", x, VECTOR, VECTOR, groups=2), "layer_norm affine"),
    "softmax": (softmax, "softmax"),
    "log softmax": (lambda n, x: n("log", n("softmax", x, axis=1)), "log_softmax"),
    "mean of a mean": (
        lambda n, x: n("reduce", n("reduce", x, mode="mean", axes=[3]), mode="mean", axes=[2]),
        "reduce",
    ),
    "global pooling": (lambda n, x: n("avg_pool", x, kernel=6), "reduce"),
    "adaptive pooling": (lambda n, x: n("adaptive_pool", x, mode="max", sizes=(3, 2)), "max_pool"),
    "padding": (lambda n, x: n("conv", n("pad", x, pads=PAD), KERNEL, strides=2), "conv"),
    "counted padding": (lambda n, x: n("avg_pool", n("pad", x, pads=PAD), kernel=3, strides=2), "avg_pool"),
    "zeros are no minimum": (lambda n, x: n("max_pool", n("pad", x, pads=PAD), kernel=3, strides=2), "pad max_pool"),
    "batch norm": (lambda n, x: n("batch_norm", n("conv", x, KERNEL, VECTOR), *[VECTOR] * 3, VECTOR**2), "conv"),
    "1x1": (lambda n, x: n("conv", x, KERNEL[..., :1, :1]), "linear"),
    "matmul and add": (lambda n, x: n("add", n("matmul", x, MATRIX), MATRIX[0]), "linear"),
    "einsum": (lambda n, x: n("einsum", x, n("tanh", x), equation="bcij,bdij->bdc"), "tanh matmul"),
    "bias after the sum": (bias_after_the_sum, "tanh conv add"),
    "packed layers": (packed, "linear linear mul"),
    "attention": (lambda n, x: n("attention", x, x, x, causal=True), "matmul affine softmax matmul"),
}


def assert_computes_the_same(graph):
    form = canonical(graph)
    x = numbers("x", *form.inputs[0].shape) * 4
    got = evaluation.run(form.ops[1:], {form.inputs[0]: x})[form.outputs[0]]
    (expected,) = graphconv.run(graph, x)[graph.outputs[0].name]
    np.testing.assert_allclose(got, expected, rtol=1e-3, atol=1e-3 * np.abs(expected).max())


@pytest.mark.parametrize("name", RULES)
def test_rule(name):
    spell, kinds = RULES[name]
    net = Net(x=(2, 4, 6, 6))
    graph = net.giving(spell(net, net.x))
    assert [op.kind for op in canonical(graph).ops] == ["input", *kinds.split(), "output"]
    assert_computes_the_same(graph)


@pytest.mark.parametrize("port", [False, True])
def test_rewriting_keeps_what_a_random_net_computes(port):
    for seed in range(40):
        assert_computes_the_same(mutants.build(mutants.random_net(random.Random(seed)), port))
