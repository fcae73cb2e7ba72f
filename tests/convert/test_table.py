"""The op table hands a rule its arguments, and never lets an attribute go unread."""

import numpy as np
import pytest

import graphconv
from graphconv.convert import Exactness, GraphBuilder, OpTable, TensorType
from graphconv.errors import FaultWarning
from graphconv.ir import flatten
from graphconv.ops import node_cost

OPS = OpTable(without_effect=["in_place"])


@OPS.rule("Leaky")
def _leaky(emit, x, *, slope=0.5):
    return emit("leaky_relu", x, alpha=slope)


@OPS.rule("Scale")
def _scale(emit, x, *, attrs, version):
    attrs.allow(rounding="none")
    if version < 2:
        emit.approximate("the first version rounds its factor")
    return emit("mul", x, attrs["factor"])


OPS.add({"Typo": lambda emit, x: emit.reshape(x, x.shpe), "Masked": lambda emit, x: (x, emit.side_output(x.type))})


def graph_of(op, inputs=1, version=2, port=0, **attrs):
    builder = GraphBuilder("test")
    values = [builder.input("x", (2,), "float32")] * inputs
    lowering = OPS.lowering(op, values, attrs, version=version)
    builder.output(builder.op(op, values, lowering, attrs=attrs)[port])
    return builder.finish()


def output_of(graph):
    return graphconv.run(graph, np.array([-4, 2], "float32"))["output"][0].tolist()


def test_a_rule_gets_its_attributes_by_name_or_through_attrs():
    assert output_of(graph_of("Leaky")) == [-2, 2]
    assert output_of(graph_of("Leaky", slope=0.25, in_place=True)) == [-1, 2]
    assert output_of(graph_of("Scale", factor=3.0, rounding="none")) == [-12, 6]


@pytest.mark.parametrize(("op", "attrs"), [("Leaky", {"ceiling": 1}), ("Scale", {"factor": 1.0, "rounding": "up"})])
def test_an_unread_attribute_leaves_the_op_counted_but_not_trusted(op, attrs):
    graph = graph_of(op, **attrs)
    assert (graph.nodes[1].exactness, node_cost(graph.nodes[1]).flops) == (Exactness.COST_ONLY, 2)
    assert [step.kind for step in flatten(graph).steps] == ["opaque"]
    with pytest.raises(graphconv.GraphconvError, match=f"no NumPy rule for {op} with {list(attrs)[-1]}="):
        output_of(graph)


def test_an_approximate_op_runs_but_is_opaque_to_passes():
    graph = graph_of("Scale", version=1, factor=2.0)
    assert output_of(graph) == [-8, 4]
    assert [flatten(graph, approximate=flag).steps[0].kind for flag in (False, True)] == ["opaque", "mul"]


def test_a_side_output_harms_only_its_readers():
    assert output_of(graph_of("Masked")) == [-4, 2]
    with pytest.raises(graphconv.GraphconvError, match="side output of Masked"):
        output_of(graph_of("Masked", port=1))


@pytest.mark.parametrize(
    ("op", "inputs", "reason"),
    [("Scale", 1, "it lacks its attribute factor"), ("Leaky", 2, "does not cover 2 inputs"), ("Odd", 1, "no rule")],
)
def test_an_op_that_no_rule_covers_is_uncounted(op, inputs, reason):
    assert reason in graph_of(op, inputs).nodes[1].uncounted


def test_a_bug_in_a_rule_is_called_ours_and_costs_one_node():
    with pytest.warns(FaultWarning, match="shpe"):
        graph = graph_of("Typo")
    assert "a fault of ours" in str(graphconv.measure(graph).to_dict())


def test_an_op_cannot_have_two_rules():
    with pytest.raises(ValueError, match="Leaky has two rules"):
        OPS.add({"Leaky": _leaky})


def test_a_scope_keeps_its_class_under_its_final_name():
    builder = GraphBuilder("test")
    builder.scope_class(("a:b",), "Block")
    builder.op("Odd", [builder.input("x", (2,), "float32")], None, outputs=[TensorType()], scope=("a:b",))
    assert builder.finish().classes == {("a_b",): "Block"}
