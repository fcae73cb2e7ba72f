"""The naming rules, over random graphs with hostile names."""

from hypothesis import given, settings
from hypothesis import strategies as st

import graphconv
from graphconv.convert import GraphBuilder
from graphconv.ir import TensorType
from tests.graphs import apply, chain, weight
from tests.tensorboard.rules import check_drawable, children

HOSTILE = [
    "",
    " ",
    "a",
    "a_1",
    "a_1_",
    "a/b",
    "/",
    "a:1",
    "a_",
    "^a",
    "a\n",
    '"',
    "\\",
    "é",
    "\ud800",
    "\x1b[2J",
    "(a)",
]
HOSTILE += ["constructor", "__proto__", "__root__", "__function_library__f", "output", "1-50", *"012345"]
HOSTILE += ["Const", "ConstantPad2d", "NoOp", "ScalarSummary"]
words = st.sampled_from(HOSTILE) | st.text(max_size=3)
scopes = st.none() | st.lists(words, max_size=3).map(tuple)
layers = st.tuples(
    words, st.none() | words, scopes, st.lists(st.integers(0), min_size=1, max_size=3), st.integers(1, 7)
)


def build(inputs, weights, ops, outputs):
    builder = GraphBuilder("test")
    values = [builder.input(name, (2,), "float32") for name in inputs]
    values += [weight(builder, scope, (2,), label) for scope, label in weights]
    for op, name, scope, picks, copies in ops:
        for _ in range(copies):
            reads = [values[pick % len(values)] for pick in picks]
            values += builder.op(op, reads, None, outputs=[TensorType()] * len(picks), scope=scope, name=name)
    for name in outputs:
        builder.output(values[-1], name)
    return builder.finish()


@settings(max_examples=200)
@given(
    st.lists(words, min_size=1, max_size=3),
    st.lists(st.tuples(scopes, words), max_size=4),
    st.lists(layers, max_size=12),
    st.lists(words, max_size=3),
)
def test_any_names_draw_whole_and_the_same_each_time(inputs, weights, ops, outputs):
    graph = build(inputs, weights, ops, outputs)
    node_defs = graphconv.to_node_defs(graph)
    check_drawable(node_defs)
    assert len(node_defs) == len(inputs) + len(weights) + sum(op[4] for op in ops) + len(outputs)
    assert sum(len(node.input) for node in node_defs) == sum(len(op[3]) * op[4] for op in ops) + len(outputs)
    assert all(node.name.isprintable() for node in graph.nodes)
    assert all("/" not in node.name for node in (*graph.inputs, *graph.outputs))
    assert [node.name for node in build(inputs, weights, ops, outputs).nodes] == [node.name for node in graph.nodes]


def test_repeats_are_numbered_until_they_would_be_stacked():
    assert [node.name for node in chain(3).nodes] == ["x", "relu", "relu_1", "relu_2", "output"]
    assert [node.name for node in chain(6).nodes][1:4] == ["relu", "relu_1_", "relu_2_"]


def test_a_scope_keeps_its_name_and_an_authors_name_beats_an_ops():
    builder = GraphBuilder("test")
    x = apply(builder, "relu", builder.input("mask", (1,), "float32"), scope=("mask",))
    x = apply(builder, "tanh", apply(builder, "relu", x, scope=()), scope=(), name="relu")
    builder.output(x, "y")
    assert [node.name for node in builder.finish().nodes] == ["mask_1", "mask/relu", "relu_1", "relu", "y"]


def test_scopes_that_clean_to_one_name_stay_apart():
    builder = GraphBuilder("test")
    x = builder.input("x", (1,), "float32")
    builder.output(apply(builder, "tanh", apply(builder, "relu", x, scope=("a:b",)), scope=("a_b",)))
    assert [node.name for node in builder.finish().nodes][1:3] == ["a_b/relu", "a_b_1/tanh"]


def test_a_huge_scope_is_split_in_the_picture_alone():
    graph = chain(3000, scope=("body",))
    node_defs = graphconv.to_node_defs(graph)
    check_drawable(node_defs)
    assert max(children(node_defs).values()) == 50
    assert (node_defs[1].name, node_defs[-2].name) == ("body/1-2500/1-50/relu", "body/2501-3000/2951-3000/relu_2999_")
    assert [scope["name"] for scope in graphconv.measure(graph).to_dict()["scopes"]] == ["body"]


def test_inputs_and_outputs_stay_at_the_top_of_a_split_net():
    names = [node.name for node in graphconv.to_node_defs(chain(200))]
    assert (names[0], names[1], names[-1]) == ("x", "1-50/relu", "output")
