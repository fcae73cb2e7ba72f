"""Inputs and outputs, the options, ops without a rule, and size."""

import json
import sys

import numpy as np
import pytest

import graphconv
from graphconv import GraphconvError, diff
from graphconv.compare.check.copies import is_copy
from graphconv.ir import TensorType, symbol
from graphconv.testing import assert_same
from tests.compare.nets import Net, messages, mlp, numbers

LAYERS = [f"fc{i}" for i in range(1, 12)]


def difference_of(names, order=1):
    net = Net(**dict.fromkeys(names, (2, 8)))
    first, second = (getattr(net, name) for name in names[::order])
    return net.giving(net("sub", net.dense(first, "fc"), second))


def test_inputs_without_telling_names_must_keep_their_order():
    a, b = difference_of(["left", "right"]), difference_of(["arg_0", "arg_1"], -1)
    (difference,) = diff(a, b).differences
    assert (difference.kind, difference.a) == ("wiring", ["left", "right"])
    assert "left is B's arg_1" in difference.message
    assert diff(a, b, map=["left=arg_1"]).verdict == diff(a, b, allow="another order").verdict == "same"


def test_inputs_with_equal_names_pair_by_them_unless_mapped():
    a, b = difference_of(["left", "right"]), difference_of(["left", "right"], -1)
    assert {each.kind for each in diff(a, b).differences} == {"wiring"}
    assert diff(a, b, map={"left": "right", "right": "left"}).verdict == "same"
    assert diff(a, b, map=["left=right"]).verdict == "same"


@pytest.mark.parametrize(
    ("pairs", "words"),
    [(["lift=left"], "did you mean left"), (["left"], "NAME_A=NAME_B"), (["left=output0"], "only one of them")],
)
def test_a_bad_map_is_explained(pairs, words):
    with pytest.raises(GraphconvError, match=words):
        diff(difference_of(["left", "right"]), difference_of(["left", "right"]), map=pairs)


def heads(**names):
    net = Net(x=(2, 8))
    return net.giving(**{output: net.dense(net.x, layer) for output, layer in names.items()})


def test_outputs_pair_by_their_names_or_else_must_keep_their_order():
    assert diff(heads(score="p", box="q"), heads(box="q", score="p")).verdict == "same"
    assert diff(heads(score="p", box="q"), heads(output0="p", output1="q")).verdict == "same"
    assert diff(heads(score="p", box="q"), heads(output0="q", output1="p")).verdict == "different"
    assert diff(heads(score="p", box="q"), heads(score="q", box="p")).verdict == "different"
    assert messages(diff(heads(score="p", box="q"), heads(score="p"))) == ["B lacks A's output box"]


def test_a_transposed_output_is_no_channel_layout():
    def net_with(perm):
        net = Net(x=(2, 3, 4, 4))
        return net.giving(net("transpose", net("tanh", net.x), perm=perm))

    verdicts = [diff(net_with((0, 1, 2, 3)), net_with(x)).verdict for x in ((0, 2, 3, 1), (0, 1, 3, 2), (1, 0, 2, 3))]
    assert verdicts == ["same", "different", "different"]


def test_after_one_fault_the_next_is_found():
    port = mlp([x for x in LAYERS if x != "fc3"], {"fc6": "tanh"}, fc9=numbers("fc9", 8, 8).T.copy())
    result = diff(mlp(LAYERS), port)
    assert [(each.kind, each.a[0]) for each in result.differences] == [
        ("missing", "fc3/linear"),
        ("operator", "relu_5_"),
        ("weight", "fc9/linear"),
    ]


def test_a_fault_does_not_spoil_the_bridge_just_after_it():
    def net_with(activation, fold):
        net = Net(x=(2, 8))
        x = net(activation, net.dense(net.x, "fc1"))
        y = net.dense(x, "fc2", numbers("fc2", 8, 8) * np.float32(-0.2 if fold else 1))
        return net.giving(net("add", x, y) if fold else net("sub", x, net("mul", y, 0.2)))

    assert messages(diff(net_with("relu", False), net_with("relu", True))) == []
    assert messages(diff(net_with("relu", False), net_with("tanh", True))) == [
        "relu (after fc1): A uses ReLU and B uses tanh"
    ]


def test_a_wider_layer_is_one_difference():
    wide = mlp(fc2=numbers("w", 12, 8), fc3=numbers("w", 8, 12))
    assert messages(diff(mlp(), wide)) == ["fc2: the weight is 8x8 in A and 12x8 in B"]


@pytest.mark.parametrize(
    ("pattern", "left"),
    [("fc1", 2), ("fc1*", 1), ("fc(1|10)", 1), ("weight", 1), ("transposed", 1), ("tanh", 2), ("fc", 3), ("(", 3)],
)
def test_allow_takes_layers_kinds_and_words(pattern, left):
    port = mlp(LAYERS, {"fc5": "tanh"}, **{name: numbers(name, 8, 8).T.copy() for name in ("fc1", "fc10")})
    result = diff(mlp(LAYERS), port, allow=pattern)
    assert (len(result.differences), len(result.allowed)) == (left, 3 - left)
    assert bool(result.notes) == (left == 3)
    assert diff(mlp(LAYERS), port, allow=["weight", "operator"]).verdict == "same"


def test_tolerances_can_be_widened():
    nudged = mlp(fc2=numbers("fc2", 8, 8) * np.float32(1.0001))
    assert [diff(mlp(), nudged, **x).verdict for x in ({}, {"rtol": 1e-3}, {"atol": 1e-3})] == [
        "different",
        "same",
        "same",
    ]
    with pytest.raises(GraphconvError, match="rtol"):
        diff(mlp(), nudged, rtol=-1)


def test_both_nets_run_on_the_given_input():
    a, b = mlp(["fc"]), mlp(["fc"], {"fc": "abs"})
    x = np.ones((2, 8), "float32")
    expected = np.maximum(-x @ numbers("fc", 8, 8).T, 0).max()
    assert diff(a, b, inputs=x).pairs[-1].max_abs_error == diff(a, b, input={"x": x}).pairs[-1].max_abs_error
    assert diff(a, b, inputs=x).pairs[-1].max_abs_error == pytest.approx(expected)
    with pytest.raises(GraphconvError, match="is 2x8, not 3"):
        diff(a, b, inputs=np.ones(3))


def test_open_shapes_ask_for_numbers():
    net = Net(x=(symbol("n"), 8))
    graph = net.giving(net.x)
    with pytest.raises(GraphconvError, match="give --shape"):
        diff(graph, graph)


def with_custom_op(function, op="Custom", has_rule=False):
    """Its runner computes `function` there, whatever the op claims to be."""
    net = Net(x=(2, 8))
    meaning = (lambda emit: emit("tanh", net.x)) if has_rule else None
    graph = net.giving(*net.builder.op(op, [net.x], meaning, outputs=[TensorType((2, 8), "float32")]))
    if function:
        graph.runner = lambda graph, inputs: ((node, [function(inputs[0])]) for node in graph.nodes[1:])
    return graph


@pytest.mark.parametrize(
    ("a", "b", "verdict"),
    [
        ((None,), (None,), "undecided"),
        ((np.sin,), (np.sin,), "same"),
        ((np.sin,), (np.cos,), "different"),
        ((np.sin,), (np.sin, "Other"), "undecided"),
        ((np.sin,), (np.cos, "Other"), "different"),
        ((np.tanh, "Tanh", True), (np.tanh,), "undecided"),
        ((np.tanh, "Tanh", True), (np.sin,), "different"),
        ((np.tanh, "Tanh", True), (np.sin, "Tanh", True), "different"),
    ],
)
def test_only_values_vouch_for_an_op_without_a_rule(a, b, verdict):
    result = diff(with_custom_op(*a), with_custom_op(*b))
    assert result.verdict == verdict
    assert all(each.a == [a[1] if a[1:] else "Custom"] for each in (*result.differences, *result.undecided))


def test_an_op_without_a_rule_is_undecided_without_a_run():
    assert diff(with_custom_op(np.sin), with_custom_op(np.sin), static=True).verdict == "undecided"


def test_quantisation_is_told_once():
    net, scale = Net(x=(2, 8)), np.array(0.05, "float32")
    x = net.x
    for name in ("fc1", "fc2", "fc3"):
        levels = np.rint(numbers(name, 8, 8) / scale).astype("int8")
        x = net("linear", x, net("dequantize", levels, scale), scope=(name,))
        x = net("dequantize", net("quantize", x, scale, to="uint8"), scale)
    port = net.giving(x)
    assert messages(diff(mlp(), port)) == ["B is quantised and A is not: it rounds in 3 places"]
    assert diff(mlp(), port, allow="quantised").verdict == "same"


def test_quantisation_on_the_fly_is_a_difference_that_can_be_allowed():
    net = Net(x=(2, 8))
    scale = net("div", net("reduce", net("abs", net.x), mode="max"), 127.0)
    port = net.giving(net("relu", net.dense(net("dequantize", net("quantize", net.x, scale, to="int8"), scale), "fc")))
    assert messages(diff(mlp(["fc"]), port)) == ["B is quantised and A is not: it rounds in 1 place"]
    assert diff(mlp(["fc"]), port, allow="quantised").verdict == "same"
    assert diff(mlp(["fc"], {"fc": "tanh"}), port, allow="quantised").verdict == "different"


def test_the_json_has_the_documented_keys_and_no_nan():
    data = json.loads(json.dumps(diff(mlp(), mlp(fc2=np.full((8, 8), np.nan, "float32"))).to_dict(), allow_nan=False))
    assert (data["schema"], data["verdict"], data["undecided"]) == (1, "different", [])
    assert data["differences"] == [
        {"kind": "weight", "a": ["fc2/linear"], "b": ["fc2/linear"], "message": "fc2: B's weight holds NaN"}
    ]
    assert data["pairs"][1].items() >= {"a": ["fc1/linear"], "b": ["fc1/linear"], "max_abs_error": 0}.items()
    assert [pair["evidence"] for pair in data["pairs"][1:4]] == ["proved", "proved", "refuted"]
    assert data["scope"] == ["The nets were compared for inputs of the shape 2x8."]
    assert data["parameters"][0] == {"a": "fc1/w", "b": "fc1/w", "transform": [], "numpy": "a"}


def test_assert_same():
    assert assert_same(mlp(), mlp()).verdict == "same"
    with pytest.raises(AssertionError, match=r"different: .*A uses ReLU and B uses tanh"):
        assert_same(mlp(), mlp(activations={"fc2": "tanh"}))
    with pytest.raises(AssertionError, match="undecided: Custom"):
        assert_same(with_custom_op(None), with_custom_op(None))


def large(shape, count, last="relu"):
    """All its ops have one name."""
    net = Net(x=(1, 4))
    x = net.x
    branches = []
    for index in range(count):
        y = net(last if index % 25 == 0 else "relu", net("linear", x, numbers(str(index), 4, 4)))
        branches.append(y)
        x = net("add", x, y) if shape == "deep" else x
    return net.giving(*{"deep": [x], "wide": [net("concat", *branches, axis=1)], "heads": branches}[shape])


def long_chain(prefix, outputs=("y", "z"), slope=0.1, factor=2.0, seed="w", skip=False):
    net = Net(x=(1, 4))
    x = net.x
    for _ in range(2000):
        x = net("tanh", x, scope=(prefix,))
    y = net("leaky_relu", net("linear", x, numbers(seed, 4, 4), scope=(prefix,)), alpha=slope)
    return net.giving(**dict(zip(outputs, (y, net("mul", x if skip else y, factor)), strict=True)))


def test_a_large_copy_is_proved_without_a_run():
    result = diff(long_chain("a"), long_chain("b"))
    assert (result.verdict, {pair.evidence for pair in result.pairs}) == ("same", {"proved"})
    assert [(each.a, each.b, each.numpy) for each in result.parameters] == [("a/w", "b/w", "a")]
    assert "B is a copy of A" in str(result)


@pytest.mark.parametrize(
    "change", [{"outputs": "zy"}, {"slope": 0.2}, {"factor": 3.0}, {"seed": "v"}, {"skip": True}], ids=str
)
def test_any_change_makes_it_no_copy(change):
    assert not is_copy(long_chain("a"), long_chain("b", **change))


@pytest.mark.parametrize("shape", ["deep", "wide", "heads"])
def test_the_work_grows_with_the_size_and_no_faster(shape):
    def calls(count):
        a, b, seen = large(shape, count), large(shape, count, "tanh"), []
        sys.setprofile(lambda *_: seen.append(None))
        try:
            result = graphconv.diff(a, b, static=True)
        finally:
            sys.setprofile(None)
        assert sum(len(each.b) for each in result.differences) == count // 25
        return len(seen)

    calls(25)
    assert calls(400) < 5 * calls(100)
