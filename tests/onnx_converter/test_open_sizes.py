"""One graph for all sizes: open dimensions stay expressions, and sizes that the data decides still run in NumPy."""

import numpy as np
import pytest

import graphconv
from graphconv.ir import is_unknown
from graphconv.loading import with_open_dims
from tests.onnx_converter.models import by_steps, floats, info, ints, is_exact, model, native, node, onnx
from tests.support import TWINS


def assert_agrees(loaded, net, *arrays):
    assert is_exact(loaded)
    feed = dict(zip((each.name for each in loaded.inputs), arrays, strict=True))
    for found, expected in zip(by_steps(loaded, arrays), native(net, feed), strict=True):
        assert found.shape == expected.shape
        np.testing.assert_allclose(found, expected, atol=1e-4)


@pytest.mark.parametrize("producer", ["legacy", "ort"])
def test_the_encoder_is_read_once_and_runs_at_any_batch(producer):
    path = TWINS / "encoder" / f"{producer}.onnx"
    loaded = with_open_dims(graphconv.load(path))
    for batch in (1, 5):
        assert_agrees(loaded, onnx.load(path), ints(0, 9, batch, 7, dtype="int32"))


def test_expressions_pass_through_windows_slices_ranges_and_concatenation():
    nodes = [
        node("Conv", "x kernel", "a", strides=[2, 2], auto_pad="SAME_UPPER"),
        node("MaxPool", "a", "b", kernel_shape=[3, 3], strides=[2, 2], ceil_mode=1),
        node("Resize", "b _ scales", "c", mode="linear"),
        node("Slice", "c one end three", "d"),
        node("Concat", "c d", "e", axis=3),
        node("Reshape", "e rows", "f"),
        node("Shape", "f", "shape"),
        node("Gather", "shape two", "length"),
        node("Range", "zero length step", "places"),
        node("Cast", "places", "real", to=onnx.TensorProto.FLOAT),
        node("Add", "f real", "y"),
    ]
    stored = {"kernel": floats(4, 3, 3, 3), "scales": np.float32([1, 1, 2, 1.5]), "rows": [0, 4, -1]}
    stored |= {"one": [1], "end": [2**63 - 1], "three": [3], "two": 2, "zero": 0, "step": 1}
    net = model(nodes, {"x": ["n", 3, "h", "w"]}, stored=stored, hints=[info("a", [1, 4, 8, 8])])
    loaded = with_open_dims(graphconv.load(net))
    assert not any(is_unknown(dim) for each in loaded.nodes for dim in each.outputs[0].shape)
    for shape in ((1, 3, 16, 16), (2, 3, 21, 30)):
        assert_agrees(loaded, net, floats(*shape))


X = floats(3, 1, 5)


@pytest.mark.parametrize(
    ("op", "inputs", "sizes", "attrs"),
    [
        ("Reshape", "x n", [0, -1], {}),
        ("Expand", "x n", [2, 1, 4, 1], {}),
        ("Expand", "x n", [4, 1], {}),
        ("Tile", "x n", [2, 3, 1], {}),
        ("Slice", "x n end last", [-4], {}),
        ("Slice", "x n end last last", [-9], {}),
        ("Pad", "x n", [0, 0, 2, 0, 0, -1], {"mode": "edge"}),
        ("Pad", "x n _ last", [2, 1], {}),
        ("ConstantOfShape", "n", [2, 3], {}),
        ("Range", "low n stride", np.float32(7), {}),
        ("ms.Range", "low n stride", np.float32(7), {}),
        ("Trilu", "x n", 2, {}),
        ("Resize", "x _ _ n", [3, 1, 8], {"mode": "linear"}),
        ("Resize", "x _ n", np.float32([1.7]), {"axes": [2]}),
    ],
)
def test_a_size_from_the_data_runs_and_flows_on(op, inputs, sizes, attrs):
    nodes = [node(op, inputs, "t", **attrs), node("Flatten", "t", "y"), node("Shape", "y", "shape")]
    n = np.asarray(sizes)
    stored = {"end": [2**63 - 1], "last": [-1], "low": np.float32(2), "stride": np.float32(1.5)}
    net = model(nodes, {"x": X, "n": n}, "y shape", stored)
    assert_agrees(graphconv.load(net), net, X, n)


def test_the_fixed_sizes_beside_one_from_the_data_stay_known():
    nodes = [node("Concat", "n five", "shape", axis=0), node("Reshape", "x shape", "y")]
    loaded = graphconv.load(model(nodes, {"x": X, "n": np.array([3])}, stored={"five": [5]}))
    assert loaded.outputs[0].outputs[0].shape[1] == 5


def test_a_decoder_with_a_cache_runs_at_any_length():
    nodes = [
        node("ReduceSum", "mask one", "used", keepdims=0),
        node("Sub", "used one", "last"),
        node("Cast", "last", "last32", to=onnx.TensorProto.INT32),
        node("Shape", "mask", "total", start=1),
        node("Cast", "total", "total32", to=onnx.TensorProto.INT32),
        node("ms.GroupQueryAttention", "x _ _ past past last32 total32", "y keys values", num_heads=2, kv_num_heads=1),
    ]
    net = model(nodes, {"x": [1, "new", 64], "past": [1, 1, "old", 16]}, "y keys values", {"one": [1]})
    net.graph.input.append(info("mask", [1, "total"], "int64"))
    loaded = with_open_dims(graphconv.load(net))
    for new, old in ((4, 0), (1, 4)):
        assert_agrees(loaded, net, floats(1, new, 64), floats(1, 1, old, 16), np.ones((1, new + old), "int64"))
