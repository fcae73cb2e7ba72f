import numpy as np
import pytest

import graphconv
from graphconv.convert import GraphBuilder, in_data_flow_order
from graphconv.ir import Role, TensorType, is_unknown, symbol
from graphconv.ops import items, literal, node_cost, node_params
from tests.graphs import apply, chain, dense, weight


@pytest.fixture
def builder():
    return GraphBuilder("test")


def names(builder):
    return [node.name for node in builder.finish().nodes if node.inputs]


def test_shape_arithmetic_folds_around_an_open_dimension(builder):
    x = builder.input("x", (2, symbol("seq"), 12), "float32")

    def split_heads(emit):
        front = emit.slice(emit("shape", x), 0, 0, 2)
        heads = emit("trunc_div", emit.slice(emit("shape", x), 0, 2, 3), 4)
        return emit("concat", front, heads, literal([-1], "int64"), axis=0)

    (target,) = builder.op("Plumbing", [x], split_heads)
    (y,) = builder.op("Reshape", [x, target], lambda emit: emit.reshape(x, items(target)))
    assert (target.role, y.shape) == (Role.CONSTANT, (2, symbol("seq"), 3, 4))
    cost = node_cost(dense(builder, y, ("fc",)).producer)
    assert (cost.macs, "seq is open" in cost.reason) == (None, True)


def test_folding_gives_up_on_numbers_that_explode(builder):
    value = apply(builder, "shape", builder.input("x", (symbol("seq"), 3), "float32"))
    for _ in range(60):
        value = apply(builder, "mul", value, value)
    assert (value.shape, value.const) == ((2,), None)


def test_a_shape_that_depends_on_data_is_no_constant(builder):
    found = apply(builder, "nonzero", builder.input("x", (5,), "float32"))
    assert (found.shape[0], is_unknown(found.shape[1])) == (1, True)
    assert apply(builder, "shape", found).role is Role.ACTIVATION


def test_a_product_of_constants_still_counts(builder):
    ones = builder.stored(Role.CONSTANT, "c", TensorType((3, 3), "float32"), lambda: np.ones((3, 3), "float32"))
    assert node_cost(apply(builder, "matmul", ones, ones).producer).macs == 27


def test_an_unknown_op_passes_its_declared_shape_on(builder):
    (y,) = builder.op("Odd", [builder.input("x", (2,), "float32")], None, outputs=[TensorType((2, 3), "float32")])
    assert node_cost(y.producer) == (None, None, "there is no rule for Odd")
    assert node_cost(dense(builder, y, ("fc",), 5).producer).macs == 30


def test_a_contradiction_names_the_node_unless_the_framework_has_the_last_word():
    def misfit(builder):
        x = builder.input("x", (2, 4), "float32")
        return apply(builder, "linear", x, weight(builder, ("fc",), (3, 5)), scope=("fc",))

    with pytest.raises(graphconv.GraphconvError, match=r"fc/linear .*4 against 5"):
        misfit(GraphBuilder("test"))
    assert node_cost(misfit(GraphBuilder("test", exact=True)).producer).macs is None


@pytest.mark.parametrize("shape", [(-2, 3), (2**40, 2**40), (1,) * 40])
def test_impossible_shapes_are_refused(builder, shape):
    with pytest.raises(graphconv.GraphconvError, match=r"no tensor can|over the limit"):
        builder.input("x", shape, "float32")


def test_a_tied_weight_is_charged_once_and_to_its_own_scope(builder):
    table = weight(builder, ("embed",), (7, 4))
    x = apply(builder, "gather", table, builder.input("ids", (2,), "int64"))
    builder.output(apply(builder, "linear", x, table))
    graph = builder.finish()
    assert {node.name: count for node, count in node_params(graph).items()} == {"embed/gather": 28}
    assert graph.outputs[0].inputs[0].source_name == "linear"


def test_ops_without_a_scope_stay_in_their_block(builder):
    x = apply(builder, "relu", dense(builder, builder.input("x", (2, 4), "float32"), ("stem",)))
    for block in "01":
        inner = apply(builder, "relu", dense(builder, x, ("body", block, "a")))
        x = apply(builder, "tanh", apply(builder, "add", x, dense(builder, inner, ("body", block, "b"))))
    builder.output(dense(builder, apply(builder, "reduce", x, mode="mean", axes=[0]), ("head",)))
    blocks = [f"body/{block}/{name}" for block in "01" for name in ("a/linear", "relu", "b/linear", "add", "tanh")]
    assert names(builder) == ["stem/linear", "relu", *blocks, "reduce", "head/linear", "output"]


def test_two_branches_merge_in_the_block_that_holds_both(builder):
    x = builder.input("x", (2, 4), "float32")
    main, side = dense(builder, x, ("block", "fc")), dense(builder, x, ("block", "shortcut", "0"))
    builder.output(apply(builder, "relu", apply(builder, "add", main, side)))
    assert names(builder)[2:4] == ["block/add", "block/relu"]


def test_each_call_of_a_shared_activation_sits_in_the_caller(builder):
    x = builder.input("x", (2, 4), "float32")
    for layer in "ab":
        x = apply(builder, "relu", dense(builder, x, ("block", layer)), scope=("block", "act"))
    builder.output(apply(builder, "relu", x, scope=("once",)))
    assert names(builder) == ["block/a/linear", "block/act", "block/b/linear", "block/act_1", "once/relu", "output"]


def test_depth_needs_no_recursion():
    assert graphconv.run(chain(5000), np.array([[-1, 0, 1, 2]]))["output"][0].tolist() == [[0, 0, 1, 2]]


def order(ops):
    return in_data_flow_order(list(ops), ops.__getitem__, lambda op: [op], {"x"}, str)


def test_ordering_moves_only_what_it_must():
    assert order({"a": "x", "c": "ab", "b": "a", "d": "x"}) == list("abcd")


@pytest.mark.parametrize(
    ("ops", "message"), [({"a": "xc", "b": "a", "c": "b"}, "cycle through a, c, b"), ({"a": "q"}, "a reads 'q'")]
)
def test_cycles_and_dangling_references_are_named(ops, message):
    with pytest.raises(graphconv.GraphconvError, match=message):
        order(ops)
