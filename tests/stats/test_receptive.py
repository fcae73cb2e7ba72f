"""Receptive fields, against the textbook formula and against what a changed input element really reaches."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import graphconv
from graphconv import measure
from tests.graphs import apply, dense
from tests.stats.nets import conv, finish, start
from tests.support import TWINS, twin_module


def field(builder, y):
    report = measure(finish(builder, y))
    return report.fields.get(y.producer)


def test_alexnet():
    builder, x = start(1, 1, 227, 227)
    x = apply(builder, "max_pool", conv(builder, x, 11, 11, strides=4), kernel=3, strides=2)
    x = apply(builder, "max_pool", conv(builder, apply(builder, "relu", x), 5, 5, pads=2), kernel=3, strides=2)
    for _ in range(3):
        x = conv(builder, x, 3, 3, pads=1)
    assert field(builder, apply(builder, "max_pool", x, kernel=3, strides=2)) == ((195, 195), (32, 32))


def test_each_axis_has_its_own():
    builder, x = start(1, 2, 40, 40)
    x = conv(builder, conv(builder, x, 1, 5, strides=(2, 1)), 3, 3, dilations=(4, 1))
    assert field(builder, x) == ((1 + 8 * 2, 5 + 2), (2, 1))


def test_it_grows_on_past_a_map_of_one_position():
    builder, x = start(1, 2, 4, 4)
    x = conv(builder, apply(builder, "relu", conv(builder, x, 4, 4, strides=4)), 3, 3, pads=1)
    assert field(builder, x) == ((12, 12), (4, 4))


def test_it_ends_before_it_outgrows_any_tensor():
    builder, x = start(1, 1, 4)
    for _ in range(100):
        x = conv(builder, x, 3, pads=1, strides=2)
    assert field(builder, x) is None


@pytest.mark.parametrize(("kind", "attrs"), [("add", {}), ("concat", {"axis": 1})])
def test_the_widest_branch_wins(kind, attrs):
    builder, x = start(1, 2, 16, 16)
    y = apply(builder, kind, x, conv(builder, x, 1, 5, pads=(0, 2)), **attrs)
    assert field(builder, conv(builder, y, 3, 3)) == ((3, 7), (1, 1))


def test_channels_last():
    builder, x = start(1, 16, 20, 3)
    x = conv(builder, apply(builder, "transpose", x, perm=(0, 3, 1, 2)), 3, 5)
    x = dense(builder, apply(builder, "transpose", x, perm=(0, 2, 3, 1)), ("fc",), 7)
    assert field(builder, conv(builder, apply(builder, "transpose", x, perm=(0, 3, 1, 2)), 3, 3)) == ((5, 7), (1, 1))


def test_a_channel_gate_does_not_widen_it():
    builder, x = start(1, 2, 16, 16)
    x = conv(builder, x, 3, 3, pads=1)
    gate = conv(builder, apply(builder, "reduce", x, mode="mean", axes=(2, 3), keepdims=True), 1, 1)
    report = measure(finish(builder, conv(builder, apply(builder, "mul", gate, x), 3, 3, name="last")))
    assert report.fields[gate.producer].size == (18, 18)
    assert (report.widest.name, report.fields[report.widest].size) == ("last", (5, 5))


def test_a_normalisation_spelled_out_is_like_the_fused_one():
    builder, x = start(1, 4, 8, 8)
    groups = apply(builder, "reshape", conv(builder, x, 3, 3, pads=1), shape=(1, 2, -1))
    centred = apply(builder, "sub", groups, apply(builder, "reduce", groups, mode="mean", axes=(2,), keepdims=True))
    x = apply(builder, "reshape", centred, shape=(1, 4, 8, 8))
    assert field(builder, conv(builder, x, 3, 3)) == ((5, 5), (1, 1))


def rearranged(builder, x, split, perm, merged):
    x = apply(builder, "transpose", apply(builder, "reshape", x, shape=split), perm=perm)
    return apply(builder, "reshape", x, shape=merged)


def test_depth_to_space_halves_the_stride():
    builder, x = start(1, 4, 8, 8)
    x = rearranged(builder, conv(builder, x, 3, 3, pads=1), (1, 1, 2, 2, 8, 8), (0, 1, 4, 2, 5, 3), (1, 1, 16, 16))
    assert field(builder, conv(builder, x, 3, 3)) == ((4, 4), (0.5, 0.5))


def test_space_to_depth_doubles_it():
    builder, x = start(1, 1, 16, 16)
    x = rearranged(builder, x, (1, 1, 8, 2, 8, 2), (0, 1, 3, 5, 2, 4), (1, 4, 8, 8))
    assert field(builder, conv(builder, x, 3, 3)) == ((6, 6), (2, 2))


def test_the_path_ends_where_positions_are_mixed():
    builder, x = start(1, 2, 8, 8)
    x = dense(builder, apply(builder, "reshape", conv(builder, x, 3, 3), shape=(1, -1)), ("fc",), 32)
    assert field(builder, conv(builder, apply(builder, "reshape", x, shape=(1, 2, 4, 4)), 3, 3)) is None


LAYERS = st.tuples(
    st.sampled_from(["conv", "avg_pool", "pad"]), st.integers(1, 4), st.integers(1, 2), st.integers(1, 2)
)
UPSAMPLING = {
    "none": lambda builder, x: x,
    "transposed": lambda builder, x: conv(builder, x, 4, kind="conv_transpose", strides=2),
    "nearest": lambda builder, x: apply(builder, "resize", x, sizes=(*x.dims[:2], 2 * x.dims[2])),
    "linear": lambda builder, x: apply(builder, "resize", x, sizes=(*x.dims[:2], 2 * x.dims[2]), mode="linear"),
}


@given(st.lists(LAYERS, max_size=3), st.sampled_from(sorted(UPSAMPLING)))
def test_it_is_the_extent_that_reaches_an_element(layers, upsampling):
    """Sample i of the batch is zero but at position i, so the nonzero outputs tell what reaches them."""
    length = 200
    builder, x = start(length, 1, length)
    x = conv(builder, x, 2, strides=2)
    for kind, kernel, stride, dilation in layers:
        if kind == "pad":
            x = apply(builder, "pad", x, pads=((0, 0), (0, 0), (stride, dilation)))
        elif kind == "conv":
            x = conv(builder, x, kernel, strides=stride, dilations=dilation)
        else:
            x = apply(builder, kind, x, kernel=kernel, strides=stride)
    y = UPSAMPLING[upsampling](builder, x)
    graph = finish(builder, y)
    reached = graphconv.run(graph, np.eye(length, dtype="float32")[:, None])["output"][0][:, 0]
    middle = reached.shape[1] // 2
    first, later = (np.flatnonzero(reached[:, middle + offset]) for offset in (0, 2))
    assert measure(graph).fields[y.producer] == ((first[-1] - first[0] + 1,), ((later[0] - first[0]) / 2,))


# The fields of each twin's convolutions, from size += (span - 1) * stride along fixtures/twins/make/torch_nets.py.
TWIN_FIELDS = {
    "lenet": [(5, 1), (14, 2)],
    "resnet": [(7, 2), (19, 4), (27, 4), (35, 4), (43, 4), (51, 8), (67, 8), (43, 8), (83, 8), (99, 8)],
    "mobile": [(3, 2), (3, 2), (7, 2), (21, 16), (21, 16), (7, 2), (7, 2), (11, 2), (25, 16), (25, 16), (11, 2)],
    "unet": [(3, 1), (5, 2), (13, 2), (13, 1), (15, 1), (15, 1), (15, 1)],
}
FILES = ["megengine.mge", "megengine.optimized.mge", "nnabla.nnp"]
FILES += [pytest.param(name, marks=pytest.mark.needs("onnx")) for name in ("legacy.onnx", "dynamo.onnx", "ort.onnx")]
FILES += [pytest.param(None, marks=pytest.mark.needs("torch"), id="module")]


@pytest.mark.parametrize("file", FILES)
@pytest.mark.parametrize("twin", TWIN_FIELDS)
def test_twins_agree_in_every_framework(twin, file):
    if file:
        graph = graphconv.load(TWINS / twin / file)
    else:
        net, inputs = twin_module(twin)
        graph = graphconv.trace(net, *inputs)
    fields = measure(graph).fields
    convolutions = [node for node in graph.nodes if any(step.kind.startswith("conv") for step in node.steps)]
    expected = [((size, size), (stride, stride)) for size, stride in TWIN_FIELDS[twin]]
    assert sorted(fields[node] for node in convolutions) == sorted(expected)
