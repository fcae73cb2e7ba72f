"""The author's hierarchy comes back from the names of parameters and functions."""

import pytest

import graphconv
from tests.nnabla_converter.nets import EXTRAS, function, load_text, network, ops, parameter, variable
from tests.support import TWINS


@pytest.mark.parametrize("file", ["nnabla.nnp", "graphdef.nnp"])
def test_the_resnet_groups_as_its_pytorch_module_does(file):
    graph = graphconv.load(TWINS / "resnet" / file)
    blocks = ["layer1/0", "layer1/1", "layer2/0", "layer2/1"]
    layers = [f"{block}/{layer}" for block in blocks for layer in ("conv1", "bn1", "conv2", "bn2")]
    layers += ["conv1", "bn1", "fc", "layer2/0/downsample/0", "layer2/0/downsample/1"]
    assert {"/".join(node.scope) for node in graph.nodes} == {"", *blocks, *layers}
    assert ["/".join(node.scope) for node in ops(graph) if node.op == "Add2"] == blocks


def test_modules_are_scopes_and_the_root_is_none():
    names = [node.name for node in ops(graphconv.load(EXTRAS / "module.nnp"))]
    assert names[:3] == ["stem/conv/Convolution", "stem/bn/BatchNormalization", "stem/ReLU"]
    assert names[-2:] == ["twice/ReLU_1", "affine/Affine"]


@pytest.mark.parametrize(
    ("weight", "name", "expected"),
    [
        ("head/fc/affine/W", None, "head/fc/Affine"),
        ("affine/W", None, "affine/Affine"),
        ("head/custom/W", None, "head/custom/Affine"),
        ("Hidden/affine/W", "Hidden", "Hidden/Affine"),
        ("Shared/affine/W", "Second", "Shared/Second"),
        ("層/affine/W", None, "層/Affine"),
        (r"\345\261\244/affine/W", None, "層/Affine"),
        (r"a\033[2Jb/affine/W", None, "a_[2Jb/Affine"),
    ],
)
def test_a_layer_lies_in_the_scope_of_its_weights(tmp_path, weight, name, expected):
    layer = function("Affine", f"x {weight}", "y", "base_axis: 1", name)
    assert ops(load_text(tmp_path, network(variable("x", 1, 2), parameter(weight, 2, 2), layer)))[0].name == expected


def affine(scope, source, result):
    weight = f"{scope}/affine/W"
    return parameter(weight, 2, 2) + function("Affine", f"{source} {weight}", result, "base_axis: 1")


def scopes_by_op(folder, *parts):
    graph = load_text(folder, network(variable("x", 2, 2), *parts))
    return {node.op: "/".join(node.scope) for node in ops(graph)}


def test_what_lies_between_two_layers_of_a_block_stays_in_it(tmp_path):
    first = affine("block/mix", "x", "a"), function("Transpose", "a", "b", "axes: 1 axes: 0")
    second = function("Add2", "x b", "c"), affine("block/fc", "c", "d"), function("Mul2", "c d", "e")
    found = scopes_by_op(tmp_path, *first, *second, affine("head", "e", "y"))
    assert (found["Transpose"], found["Add2"]) == ("block", "block")


def test_a_concatenation_ends_its_block(tmp_path):
    branches = affine("mix/left", "x", "a"), affine("mix/right", "x", "b")
    join = function("Concatenate", "a b", "c", "axis: 0")
    assert scopes_by_op(tmp_path, *branches, join, affine("head", "c", "y"))["Concatenate"] == "mix"


def test_a_class_token_does_not_pull_ops_into_a_later_layer(tmp_path):
    token = parameter("token", 1, 2), function("Broadcast", "token", "a", "shape { dim: 2 dim: 2 }")
    join = function("Concatenate", "x a", "b", "axis: 0")
    found = scopes_by_op(tmp_path, *token, join, affine("head", "b", "y"))
    assert (found["Broadcast"], found["Concatenate"]) == ("", "")


def test_a_console_function_keeps_its_name_beside_the_output():
    assert [node.name for node in graphconv.load(EXTRAS / "repeat.nntxt").nodes[-2:]] == ["RepeatEnd", "y"]


def test_a_long_chain_with_one_name_needs_no_recursion(tmp_path):
    chain = [function("ReLU", f"v{index}", f"v{index + 1}", name="same") for index in reversed(range(3000))]
    graph = load_text(tmp_path, network(variable("v0", 2), *chain))
    assert len({node.name for node in ops(graph)}) == 3000
    assert graph.outputs[0].name == "v3000"
