"""Damaged and hostile files get one error that names the cause."""

import contextlib
import random

import pytest

import graphconv
from graphconv import GraphconvError
from tests.onnx_converter.models import floats, graph, helper, model, node, onnx, report
from tests.support import TWINS

X = {"x": [2, 4]}


def calling(depth, calls, last):
    """Functions that each call the next one `calls` times."""
    opsets = [helper.make_opsetid("", 18)]
    functions = []
    for level in range(depth):
        callee = f"local.F{level + 1}" if level + 1 < depth else last
        body = [node(callee, f"t{index}", f"t{index + 1}") for index in range(calls)]
        functions.append(helper.make_function("local", f"F{level}", ["t0"], [f"t{calls}"], body, opsets))
    return model([node("local.F0", "x", "y")], X, functions=functions)


def with_tensor(**fields):
    net = model([node("Reshape", "x shape", "y")], X)
    net.graph.initializer.add(name="shape", data_type=onnx.TensorProto.INT64, **fields)
    return net


@pytest.mark.parametrize(
    ("net", "message"),
    [
        (model([node("Add", "x z", "y", "a"), node("Relu", "y", "z", "b")], X), "cycle through a, b"),
        (model([node("Add", "x ghost", "y", "a")], X), "a reads 'ghost', which nothing"),
        (model([node("If", "x", "y", then_branch=graph([], outputs="ghost"))], X), "'ghost', which nothing"),
        (model([node("Relu", "x", "y"), node("Neg", "x", "y")], X), "'y' is made twice"),
        (model([node("Constant", "", "y")]), "holds no value"),
        (model([], outputs=""), "no graph"),
        (calling(2, 1, "local.F0"), "may call itself"),
        (calling(40, 2, "Relu"), "number of nodes"),
        (with_tensor(dims=[-2]), r"the shape \[-2\]"),
        (with_tensor(dims=[1] * 99), "rank"),
        (with_tensor(dims=[2**40, 2**40]), "no tensor can have"),
        (with_tensor(dims=[2], raw_data=b"abc"), "elements of shape do not make"),
        (model([node("Reshape", "x shape", "y", "view")], X, stored={"shape": [3, 3]}), "view.*cannot reshape"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_the_cause_is_named(net, message, tmp_path):
    (tmp_path / "bad.onnx").write_bytes(net.SerializeToString())
    with pytest.raises(GraphconvError, match=rf"bad\.onnx: .*{message}"):
        graphconv.load(tmp_path / "bad.onnx")


def test_deep_nesting_is_refused(tmp_path):
    def field(key, payload):
        size = len(payload)
        return bytes([key, size & 127 | 128, size >> 7 & 127 | 128, size >> 14]) + payload

    body = b""
    for _ in range(2000):
        body = field(0x0A, field(0x2A, field(0x32, body)))
    (tmp_path / "deep").write_bytes(b"\x08\x08" + field(0x3A, body))
    with pytest.raises(GraphconvError, match="nesting"):
        graphconv.load(tmp_path / "deep")


@pytest.mark.parametrize("share", [0.001, 0.3, 0.9, 0.9999])
def test_a_truncated_file_is_refused(share, tmp_path):
    data = (TWINS / "lenet/legacy.onnx").read_bytes()
    (tmp_path / "cut.onnx").write_bytes(data[: int(len(data) * share)])
    with pytest.raises(GraphconvError, match="cut short"):
        graphconv.load(tmp_path / "cut.onnx")


@pytest.mark.parametrize(
    "bad",
    [
        node("LRN", "x", "y", size="3"),
        node("Softmax", "x", "y", axis=0.5),
        node("Upsample", "x", "y", scales=[1.0, 2.0], mode="wavy"),
        node("Gemm", "x", "y"),
        node("Tile", "x s", "y"),
    ],
)
def test_a_malformed_op_is_uncounted(bad):
    result = report(model([bad], X, stored={"s": floats(2)}))
    assert [each["op"] for each in result["uncounted"]] == [bad.op_type]


def test_a_huge_tensor_is_counted_but_not_computed():
    loaded = graphconv.load(model([node("Expand", "x s", "y")], X, stored={"s": [2**40, 2, 4]}))
    assert loaded.outputs[0].outputs[0].shape == (2**40, 2, 4)
    with pytest.raises(GraphconvError, match="over the limit"):
        graphconv.run(loaded)


def test_folding_constants_stays_small():
    squares = [node("Shape", "x", "t0"), *(node("Mul", f"t{i} t{i}", f"t{i + 1}") for i in range(60))]
    pool = [node("ConstantOfShape", "s", "c"), node("MaxPool", "c", "y", kernel_shape=[2**40], pads=[2**40, 0])]
    result = report(model(squares + pool, {"x": ["seq", 3]}, "t60 y", {"s": [1, 1, 1]}))
    assert [each["shape"] for each in result["outputs"]] == [[2], [1, 1, 2]]


def test_a_part_of_a_model_and_an_option_that_has_no_meaning_are_refused():
    net = model([node("Relu", "x", "y")], X)
    with pytest.raises(GraphconvError, match=r"pass the onnx\.ModelProto"):
        graphconv.load(net.graph)
    with pytest.raises(GraphconvError, match="--network"):
        graphconv.load(net, network="main")


@pytest.mark.parametrize("name", ["encoder/ort.onnx", "unet/legacy.onnx", "mobile/dynamo.onnx"])
def test_mutations_load_or_are_refused(name, tmp_path):
    """The weights are moved out first, so that nearly every mutation hits the structure."""
    path = tmp_path / "net.onnx"
    net = onnx.load(TWINS / name)
    for each in net.graph.node:
        del each.metadata_props[:]
    onnx.save(net, path, save_as_external_data=True, location="net.data", size_threshold=128)
    data, chance, loads = path.read_bytes(), random.Random(name), 0
    for _ in range(100):
        mutant = bytearray(data)
        mutant[chance.randrange(len(mutant))] ^= 1 << chance.randrange(8)
        path.write_bytes(mutant)
        with contextlib.suppress(GraphconvError):
            loaded = graphconv.load(path)
            graphconv.measure(loaded).to_dict()
            graphconv.to_node_defs(loaded)
            loads += 1
    assert 0 < loads < 100
