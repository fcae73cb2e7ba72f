import copy
import json
import re
from functools import cache
from itertools import combinations

import numpy as np
import pytest

import graphconv
from graphconv.compare.view.constants import weight_name
from tests.compare.nets import messages
from tests.support import TWIN_NAMES, TWINS, missing, twin_module, wild

FAULTS = json.loads((TWINS / "faults.json").read_text())
FAULTY = sorted(TWINS.glob("*/faults/*"))
EXTRAS = TWINS / "extras/megengine"
NEEDS = {".onnx": "onnx", ".pt2": "torch", ".pt": "torch", ".mge": "numpy", ".tm": "numpy", ".nnp": "numpy"}
WORDS = {
    "fc2_transposed": "fc2: B.*transposed",
    "avg_for_max": "A uses max pooling and B uses average pooling",
    "bn_eps": "layer2/0/bn1: epsilon is 1e-05 in A and 0.001 in B",
    "no_skip": "B lacks the skip connection around layer1/1",
    "weights_swapped": "layer1/0/conv1: B's weight is the one that A has in layer1/0/conv2",
    "pool_excludes_pad": "counts the padding in A and leaves it out in B",
    "relu_for_relu6": "A uses ReLU6 and B uses ReLU",
    "concat_order": "the inputs of the concatenation are in another order",
    "slope": "slope is 0.2 in A and 0.1 in B",
    "no_scale": "A scales this product by 0.353553 and B does not",
    "softmax_axis": "the softmax runs over axis 3 in A and over axis 2 in B",
    "gelu_tanh": "A uses exact GELU and B uses the tanh form of GELU",
}


@cache
def faithful(twin):
    """The twin's files and its live module, as far as their frameworks are installed."""
    files = (path for path in sorted((TWINS / twin).iterdir()) if path.suffix in NEEDS)
    graphs = {path.name: graphconv.load(path, trust=True) for path in files if not missing(NEEDS[path.suffix])}
    if not missing("torch"):
        net, inputs = twin_module(twin)
        graphs["live"] = graphconv.trace(net, *inputs)
    return graphs


@pytest.mark.parametrize("twin", TWIN_NAMES)
def test_faithful_files_are_the_same(twin):
    """Each is held against the next and the third after it, which mixes all frameworks on both sides."""
    graphs = list(faithful(twin).items())
    for (first, a), (second, b) in zip(graphs * 2, graphs[1:] + graphs[:1] + graphs[3:] + graphs[:3], strict=True):
        result = graphconv.diff(a, b)
        assert messages(result) == [], (first, second)
        assert result.pairs[-1].max_abs_error < 1e-4, (first, second)


@pytest.mark.parametrize("option", ["static", "ignore_weights"])
@pytest.mark.parametrize("twin", TWIN_NAMES)
def test_the_structure_alone_shows_it(twin, option):
    for name, graph in faithful(twin).items():
        result = graphconv.diff(graph, faithful(twin)["nnabla.nnp"], **{option: True})
        assert messages(result) == [], name
        assert {pair.max_abs_error for pair in result.pairs} == {None}


@pytest.mark.parametrize("static", [False, True])
@pytest.mark.parametrize("path", FAULTY, ids=lambda path: path.name)
def test_a_fault_is_named_and_nothing_else(path, static):
    twin = path.parts[-3]
    other = "nnabla.nnp" if path.suffix == ".mge" else "megengine.mge"
    port = graphconv.load(path)
    for name in {"live", "dynamo.onnx", other} & set(faithful(twin)):
        result = graphconv.diff(faithful(twin)[name], port, static=static)
        assert (result.verdict, result.undecided) == ("different", []), name
        assert re.search(WORDS[path.stem], result.differences[0].message), name
        assert len(result.differences) == 1 + (path.stem in ("weights_swapped", "gelu_tanh")), name
        for each in result.differences:
            assert re.search(FAULTS[twin][path.stem]["at"], " ".join([each.message, *each.a, *each.b])), name


def test_a_file_without_weights_is_undecided_until_they_are_ignored():
    pair = TWINS / "lenet/megengine.mge", TWINS / "lenet/nnabla.nntxt"
    result = graphconv.diff(*pair)
    assert result.verdict == "undecided"
    assert [re.findall("^B has no values|--[a-z-]+", text) for text in messages(result)] == [
        ["B has no values", "--weights", "--ignore-weights"]
    ]
    assert graphconv.diff(*pair, ignore_weights=True).verdict == "same"
    assert graphconv.diff(TWINS / "lenet/faults/avg_for_max.mge", pair[1]).verdict == "different"


@pytest.mark.parametrize(
    ("name", "twin"), [("no_names", "resnet"), ("nchw44", "resnet"), ("nchw88", "mobile"), ("float16", "unet")]
)
def test_packed_nameless_and_half_dumps_are_the_same(name, twin):
    assert messages(graphconv.diff(TWINS / twin / "nnabla.nnp", EXTRAS / f"{name}.mge")) == []


@pytest.mark.parametrize(("first", "second"), list(combinations(TWIN_NAMES, 2)))
def test_unrelated_nets_get_one_line(first, second):
    (message,) = messages(graphconv.diff(faithful(first)["megengine.mge"], faithful(second)["nnabla.nnp"]))
    assert message.startswith("these are unrelated nets")


@pytest.mark.parametrize("twin", TWIN_NAMES)
def test_the_parameter_map_turns_each_weight_into_the_other(twin):
    graphs = faithful(twin)["megengine.mge"], faithful(twin)["nnabla.nnp"]
    a, b = ({weight_name(x): x for node in graph.nodes for x in node.outputs if x.is_weight} for graph in graphs)
    parameters = graphconv.diff(*graphs).parameters
    assert {each.b for each in parameters} == set(b)
    for each in parameters:
        made = eval(each.numpy, {"a": a[each.a].array()})
        assert np.array_equal(made, b[each.b].array())
        assert ("transpose" in each.transform) == each.b.endswith("affine/W")


@pytest.mark.needs("torch")
@pytest.mark.parametrize("twin", TWIN_NAMES)
def test_fresh_weights_are_told_once(twin):
    net, inputs = twin_module(twin)
    fresh, port = graphconv.trace(type(net)().eval(), *inputs), faithful(twin)["megengine.optimized.mge"]
    (message,) = messages(graphconv.diff(fresh, port))
    assert re.match("no weight .* --weights.* --ignore-weights", message)
    assert messages(graphconv.diff(fresh, port, ignore_weights=True)) == []


@pytest.mark.needs("torch")
@pytest.mark.parametrize("cast", ["half", "bfloat16", "double"])
def test_tolerances_follow_the_dtype_but_hide_no_wrong_gelu(cast):
    net, inputs = twin_module("encoder")
    graph = graphconv.trace(getattr(copy.deepcopy(net), cast)(), *inputs)
    assert messages(graphconv.diff(graph, faithful("encoder")["nnabla.nnp"])) == []
    assert len(graphconv.diff(graph, TWINS / "encoder/faults/gelu_tanh.nnp").differences) == 2


@pytest.mark.needs("torch")
def test_training_mode_is_told_once():
    net, inputs = twin_module("resnet")
    (message,) = messages(
        graphconv.diff(graphconv.trace(net.train(), *inputs), TWINS / "resnet/megengine.optimized.mge")
    )
    assert message.startswith("bn1: A's batch normalisation is in training mode")


@pytest.mark.needs("onnx")
def test_real_pairs_from_neural_network_console():
    assert graphconv.diff(wild("nnabla/titanic.nnp"), wild("nnabla/titanic.onnx")).verdict == "same"
    pair = wild("nnabla/minomako.nnp"), wild("nnabla/minomako.onnx")
    assert [each.kind for each in graphconv.diff(*pair).differences] == ["weight"]
    assert graphconv.diff(*pair, ignore_weights=True).verdict == "same"
