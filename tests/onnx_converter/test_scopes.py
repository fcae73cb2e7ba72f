"""The author's hierarchy, from each exporter's way of naming."""

import numpy as np
import pytest

import graphconv
from graphconv.ir import Place
from tests.onnx_converter.models import floats, model, names, node
from tests.support import TWIN_NAMES, TWINS, twin_module


def chain(*layers):
    """The names given to a chain of layers. Each is a node's name, or that and its weight's."""
    nodes, stored = [], {}
    for index, layer in enumerate(layers):
        name, weight = (layer, "") if isinstance(layer, str) else layer
        nodes.append(node("Conv" if weight else "Relu", f"t{index} {weight}", f"t{index + 1}", name))
        stored |= {weight: floats(2, 2, 1)} if weight else {}
    return names(model(nodes, {"t0": [1, 2, 3]}, f"t{len(layers)}", stored))[1:-1]


@pytest.mark.needs("torch")
@pytest.mark.parametrize("twin", TWIN_NAMES)
@pytest.mark.parametrize("producer", ["dynamo", "legacy", "ort"])
def test_scopes_are_the_modules_paths(twin, producer):
    modules = dict(twin_module(twin)[0].named_modules())
    nodes = graphconv.load(TWINS / twin / f"{producer}.onnx").nodes
    assert {".".join(each.scope) for each in nodes} <= set(modules)
    layers = {
        path for path, module in modules.items() if hasattr(module, "weight") and "Batch" not in str(type(module))
    }
    for place in (Place.OP, Place.SOURCE):
        assert layers <= {".".join(each.scope) for each in nodes if each.place is place and not each.is_constant}


def test_an_op_that_an_export_pass_made_lies_between_its_neighbours():
    stacks = (["", "a", "a.b", "relu"], ["_empty_nn_module_stack_from_metadata_hook", "neg"], ["", "a", "a.c", "abs"])
    nodes = [node(op, f"t{index}", f"t{index + 1}") for index, op in enumerate(("Relu", "Transpose", "Abs"))]
    for each, stack in zip(nodes, stacks, strict=True):
        each.metadata_props.add(key="pkg.torch.onnx.name_scopes", value=repr(stack))
    assert names(model(nodes, {"t0": [2, 3]}, "t3"))[1:-1] == ["a/b/Relu", "a/Transpose", "a/c/Abs"]


def test_a_split_without_a_module_lies_where_its_parts_are_used():
    nodes = [node("Split", "x", "a b", axis=1, num_outputs=2), node("Relu", "b", "c"), node("Add", "a c", "y")]
    for each, stack in zip(nodes[1:], (["", "unit", "unit.act", "relu"], ["", "unit", "add"]), strict=True):
        each.metadata_props.add(key="pkg.torch.onnx.name_scopes", value=repr(stack))
    assert names(model(nodes, {"x": [2, 4]}, "y"))[1:-1] == ["unit/Split", "unit/act/Relu", "unit/Add"]


def test_a_tied_table_lies_with_its_lookup():
    nodes = [node("Gather", "head.weight x", "t", "/embed/Gather"), node("Relu", "t", "y", "/head/Relu")]
    tied = model(nodes, {"x": np.zeros(3, "int64")}, "y", {"head.weight": floats(5, 2)})
    assert names(tied)[1:-1] == ["embed/weight", "embed/Gather", "head/Relu"]


def test_containers_are_not_repeated():
    found = chain("/features/features.1/features.1.0/Relu", "/blocks.0/act/Relu")
    assert found == ["features/1/0/Relu", "blocks/0/act/Relu"]


def test_a_second_call_joins_the_first_but_a_numbered_sibling_does_not():
    found = chain(
        ("/fc/Conv", "fc.weight"),
        ("/fc_1/Conv", "fc.weight"),
        ("/fc_2/Conv", "onnx::Conv_9"),
        "/ln_1/Relu",
        "/a.0_1/Relu",
    )
    assert found == ["fc/weight", "fc/Conv", "fc/Conv_1", "fc_2/weight", "fc_2/Conv", "ln_1/Relu", "a/0/Relu"]


def test_weights_restore_a_module_that_was_never_called():
    found = chain(("/cls/fc/Conv", "heads.cls.fc.weight"), "/cls/act/Relu")
    assert found == ["heads/cls/fc/weight", "heads/cls/fc/Conv", "heads/cls/act/Relu"]


def test_plain_paths_lose_their_wrapper():
    found = chain(("net/block1/conv/Conv2D", "net/block1/conv/Conv2D/ReadVariableOp:0"), "net/head/act")
    assert found == ["block1/conv/weight", "block1/conv/Conv2D", "head/act"]
    assert chain("block.0.act", "block.1.act") == ["0/act", "1/act"]


def test_weights_scope_a_net_with_flat_names():
    found = chain(("Conv_0", "block.conv1.weight"), "Relu_1", ("Conv_2", "block.conv2.weight"))
    assert found == [
        "block/conv1/weight",
        "block/conv1/Conv_0",
        "block/Relu_1",
        "block/conv2/weight",
        "block/conv2/Conv_2",
    ]


def test_missing_and_equal_names_become_unique():
    assert chain("", "", "act", "act", "node_relu_7") == ["Relu", "Relu_1", "act", "act_1", "Relu_2"]


def test_the_dynamo_exporter_records_each_scopes_class():
    classes = graphconv.load(TWINS / "resnet/dynamo.onnx").classes
    found = [classes[scope] for scope in [(), ("layer1",), ("layer1", "0"), ("fc",)]]
    assert found == ["ResNet", "Sequential", "BasicBlock", "Linear"]
