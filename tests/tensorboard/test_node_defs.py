import numpy as np
from tensorboard.compat.proto import types_pb2

import graphconv
from graphconv.convert import GraphBuilder
from graphconv.ir import TensorType, symbol
from graphconv.ops import items
from tests.graphs import apply, weight


def drawn(builder):
    return {node.name: node for node in graphconv.to_node_defs(builder.finish())}


def dims(node):
    return [
        None if shape.unknown_rank else [d.size for d in shape.dim] for shape in node.attr["_output_shapes"].list.shape
    ]


def test_a_layer_has_its_shape_dtype_attributes_and_costs():
    builder = GraphBuilder("test")
    x = builder.input("x", (2, 3, 8, 8), "float16")
    builder.output(apply(builder, "conv", x, weight(builder, ("c",), (4, 3, 3, 3)), strides=[2, 2], groups=1))
    nodes = drawn(builder)
    conv = nodes["c/conv"]
    assert (list(conv.input), dims(conv)) == (["x", "c/weight"], [[2, 4, 3, 3]])
    assert (conv.attr["params"].i, conv.attr["macs"].i) == (4 * 27, 2 * 4 * 9 * 27)
    assert (list(conv.attr["strides"].list.i), conv.attr["groups"].i) == ([2, 2], 1)
    assert (nodes["x"].attr["dtype"].type, nodes["c/weight"].op) == (types_pb2.DT_HALF, "Const")


def test_an_unknown_op_is_drawn_with_no_figures():
    builder = GraphBuilder("test")
    x = builder.input("x", (symbol("batch"), 3), "int64")
    attrs = {"macs": 7, "limit": float("inf"), "table": np.zeros(1000), "long": "y" * 5000}
    _, second = builder.op("ConstantOfShape", [x], None, outputs=[TensorType(), TensorType((), "bool")], attrs=attrs)
    builder.output(second)
    nodes = drawn(builder)
    node = nodes["ConstantOfShape"]
    assert (node.op, node.attr["native_op"].s, dims(node)) == ("constantOfShape", b"ConstantOfShape", [None, []])
    assert "macs" not in node.attr
    assert b"no rule" in node.attr["uncounted"].s
    assert (node.attr["macs (native)"].i, node.attr["limit"].s, node.attr["table"].s) == (7, b"inf", b"1000 values")
    assert len(node.attr["long"].s) < 1024
    assert (dims(nodes["x"]), nodes["x"].attr["output_shapes"].s) == ([[-1, 3]], b"batchx3")
    assert list(nodes["output"].input) == ["ConstantOfShape:1"]


def test_shape_plumbing_shrinks_to_a_dot_and_an_unused_parameter_does_not():
    builder = GraphBuilder("test")
    x = builder.input("x", (2, 3), "float32")
    weight(builder, ("spare",), (5,))
    target = apply(builder, "slice", apply(builder, "shape", x), axis=0, step=-1)
    builder.output(*builder.op("Reshape", [x, target], lambda emit: emit.reshape(x, items(target))))
    nodes = drawn(builder)
    assert [(nodes[name].op, list(nodes[name].input)) for name in ("shape", "slice")] == [("Const", [])] * 2
    assert list(nodes["slice"].attr["value"].list.i) == [3, 2]
    assert list(nodes["Reshape"].input) == ["x", "slice"]
    assert (nodes["spare/weight"].op, nodes["spare/weight"].attr["params"].i) == ("Parameter", 5)
