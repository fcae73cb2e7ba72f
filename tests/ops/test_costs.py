"""Each kind's shape and cost, by hand. Their values are held against the frameworks in the converters' tests."""

import math

import numpy as np
import pytest

from graphconv.convert import GraphBuilder
from graphconv.errors import ShapeError
from graphconv.ops import evaluate, node_cost
from graphconv.ops.special import erf, erfinv

IMAGE = (2, 4, 7, 7)
# kind, input shapes, attributes, output shape, MACs, other flops
CASES = [
    ("conv", [IMAGE, (6, 2, 3, 3), (6,)], {"groups": 2, "strides": 2, "pads": 1}, (2, 6, 4, 4), 192 * 18, 192),
    ("conv", [(1, 2, 10), (3, 2, 3)], {"dilations": 2, "pads": "same_upper"}, (1, 3, 10), 30 * 6, 0),
    ("conv_transpose", [IMAGE, (4, 3, 2, 2)], {"strides": 2, "output_padding": 1}, (2, 3, 15, 15), 392 * 12, 0),
    ("linear", [(2, 5, 4), (3, 4), (3,)], {}, (2, 5, 3), 120, 30),
    ("matmul", [(3, 4), (7, 4, 5)], {}, (7, 3, 5), 420, 0),
    ("matmul", [(3, 4), (4,)], {}, (3,), 12, 0),
    ("einsum", [(2, 3, 4), (4, 5)], {"equation": "...j,jk"}, (2, 3, 5), 120, 0),
    ("einsum", [(2, 3), (3, 4), (4, 5)], {"equation": "ij,jk,kl->il"}, (2, 5), 24 + 40, 0),
    ("einsum", [(2, 3), (2, 3)], {"equation": "ij,ij->ij"}, (2, 3), 0, 6),
    ("attention", [(2, 6, 5, 4), (2, 2, 7, 4), (2, 2, 7, 3)], {}, (2, 6, 5, 3), 420 * 7, 420 * 6),
    ("recurrent", [(5, 2, 3), (16, 3), (16, 4)], {"cell": "lstm"}, (5, 2, 4), 10 * 16 * 7, 10 * 4 * 13),
    ("max_pool", [IMAGE], {"kernel": 2, "strides": 2, "ceil_mode": True}, (2, 4, 4, 4), 0, 128 * 4),
    ("avg_pool", [(1, 1, 5)], {"kernel": 2, "strides": 2, "pads": 1, "ceil_mode": True}, (1, 1, 3), 0, 6),
    ("adaptive_pool", [IMAGE], {"mode": "mean", "sizes": (1, 1)}, (2, 4, 1, 1), 0, 392),
    ("batch_norm", [IMAGE, *[(4,)] * 4], {}, IMAGE, 0, 392 * 2),
    ("layer_norm", [(2, 8), (8,), (8,)], {"axes": [-1]}, (2, 8), 0, 16 * 7),
    ("softmax", [(2, 8)], {"axis": -1}, (2, 8), 0, 80),
    ("reduce", [IMAGE], {"mode": "mean", "axes": [-1, 2]}, (2, 4), 0, 392),
    ("resize", [(1, 1, 2, 2)], {"sizes": (1, 1, 4, 4), "mode": "linear"}, (1, 1, 4, 4), 0, 16 * 8),
    ("add", [(3, 1), (4,)], {}, (3, 4), 0, 12),
    ("concat", [(2, 3), (2, 5)], {"axis": -1}, (2, 8), 0, 0),
    ("slice", [(10,)], {"axis": 0, "start": -2, "stop": -100, "step": -3}, (3,), 0, 0),
    ("pad", [(2, 5)], {"pads": [(1, 0), (-1, 2)]}, (3, 6), 0, 0),
    ("pad", [(3,)], {"pads": [(-4, 2)]}, (1,), 0, 0),
    ("pad", [(3,)], {"pads": [(2**40, -(2**40))]}, (3,), 0, 0),
    ("lrn", [(1, 2, 1)], {"size": 2**40}, (1, 2, 1), 0, 2 * (2**40 + 4)),
    ("gather", [(9, 4), (2, 3)], {}, (2, 3, 4), 0, 0),
]


def node_of(kind, shapes, attrs):
    builder = GraphBuilder("test")
    inputs = [builder.input("x", shape, "float32") for shape in shapes]
    return builder.op(kind, inputs, lambda emit: emit(kind, *inputs, **attrs))[0].producer


@pytest.mark.parametrize(("kind", "shapes", "attrs", "shape", "macs", "other"), CASES)
def test_shape_and_cost(kind, shapes, attrs, shape, macs, other):
    node = node_of(kind, shapes, attrs)
    assert node.outputs[0].shape == shape
    assert node_cost(node) == (macs, 2 * macs + other, None)
    assert evaluate(node.steps[0], [np.ones(each, "float32") for each in shapes])[0].shape == shape


@pytest.mark.parametrize(
    ("kind", "shapes", "attrs"),
    [
        ("conv", [IMAGE, (6, 3, 3, 3)], {}),
        ("conv", [IMAGE, (6, 4, 9, 9)], {}),
        ("matmul", [(3, 4), (5, 6)], {}),
        ("add", [(3,), (4,)], {}),
        ("reshape", [(3, 4)], {"shape": (5, -1)}),
        ("concat", [(2, 3), (3, 3)], {"axis": 1}),
        ("softmax", [(2, 3)], {"axis": 2}),
    ],
)
def test_contradictions_are_errors(kind, shapes, attrs):
    with pytest.raises(ShapeError, match=kind):
        node_of(kind, shapes, attrs)


def test_erf_and_its_inverse():
    x = np.concatenate([np.linspace(-7, 7, 5001), [1e-30, np.inf, -np.inf, np.nan]])
    np.testing.assert_allclose(erf(x), [math.erf(each) for each in x], rtol=0, atol=1e-11)
    y = np.linspace(-0.9999, 0.9999, 101)
    np.testing.assert_allclose([math.erf(each) for each in erfinv(y)], y, atol=1e-10)
