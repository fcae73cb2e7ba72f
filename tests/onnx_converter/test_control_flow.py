"""Bodies of If, Loop and Scan, local functions, and sequences."""

import numpy as np
import pytest

import graphconv
from graphconv.loading import with_open_dims
from tests.onnx_converter.models import by_steps, floats, graph, helper, model, names, native, node, onnx, report

W, X = {"w": floats(4, 4)}, floats(3, 4)
PRODUCT = 3 * 4 * 4
COUNTERS = {"i": np.array(0), "go": np.array(True)}


def assert_runs(net, feed):
    """Both in onnxruntime and by its steps."""
    values = graphconv.run(graphconv.load(net), feed)
    by_numpy = by_steps(with_open_dims(graphconv.load(net)), list(feed.values()))
    for output, found, expected in zip(net.graph.output, by_numpy, native(net, feed), strict=True):
        np.testing.assert_allclose(values[output.name][0], expected, rtol=1e-5)
        np.testing.assert_allclose(found, expected, rtol=1e-4, atol=1e-5)
    return values


def branching(condition, inputs):
    once = graph([node("MatMul", "x w", "t")], outputs="t")
    twice = graph([node("MatMul", "x w", "t"), node("MatMul", "t w", "u")], outputs="u")
    nodes = [*condition, node("If", "c", "y", then_branch=once, else_branch=twice)]
    return model(nodes, inputs, stored={**W, "twelve": 12})


@pytest.mark.parametrize(("rows", "products", "ran"), [(3, 1, "If/then/MatMul"), (5, 2, "If/else/MatMul_1")])
def test_a_branch_that_shapes_decide_counts_alone(rows, products, ran):
    net = branching([node("Size", "x", "n"), node("Equal", "n twelve", "c")], {"x": ["rows", 4]})
    result = report(net, shapes=(rows, 4))
    assert (result["totals"]["macs"], result["uncounted"]) == (products * rows * 16, [])
    assert result["outputs"][0]["shape"] == [rows, 4]
    values = assert_runs(net, {"x": floats(rows, 4)})
    np.testing.assert_array_equal(values[ran][0], values["y"][0])


def test_a_branch_that_data_decides_is_uncounted():
    net = branching([], {"x": X, "c": np.array(True)})
    result = report(net)
    assert [each["name"] for each in result["uncounted"]] == ["If/then/MatMul", "If/else/MatMul", "If/else/MatMul_1"]
    assert result["outputs"][0]["shape"] == [3, 4]
    assert_runs(net, {"x": X, "c": np.array(False)})


def looping(inner, limit="five", condition=None):
    nodes = [*inner, *(condition or [node("Identity", "go", "again")]), node("Neg", "next", "item")]
    body = graph(nodes, {**COUNTERS, "state": None}, "again next item")
    return [node("Loop", f"{limit} true x", "y all", body=body)]


LIMITS = {"five": 5, "true": True, **W}


def test_a_loop_counts_its_trips():
    net = model(looping([node("MatMul", "state w", "next")]), {"x": X}, "y all", LIMITS)
    result = report(net)
    assert (result["totals"]["macs"], result["totals"]["params"], result["uncounted"]) == (5 * PRODUCT, 16, [])
    assert [each["shape"] for each in result["outputs"]] == [[3, 4], [5, 3, 4]]
    assert "Loop/body/MatMul" in names(net)
    assert_runs(net, {"x": X})


def test_nested_loops_multiply():
    inner = graph([node("MatMul", "s w", "n")], {"j": np.array(0), "on": np.array(True), "s": None}, "on n")
    net = model(looping([node("Loop", "five _ state", "next", body=inner)]), {"x": X}, stored=LIMITS)
    assert report(net)["totals"]["macs"] == 25 * PRODUCT


def test_a_loop_that_may_stop_early_is_uncounted():
    stop = [node("ReduceSum", "next", "sum", keepdims=0), node("IsNaN", "sum", "again")]
    result = report(model(looping([node("MatMul", "state w", "next")], condition=stop), {"x": X}, "all", LIMITS))
    assert "Loop/body/MatMul" in [each["name"] for each in result["uncounted"]]
    assert result["outputs"][0]["shape"] == [None, 3, 4]


def test_a_state_that_grows_is_not_counted_by_its_first_round():
    grow = [node("MatMul", "state w", "t"), node("Concat", "t x", "next", axis=0)]
    result = report(model(looping(grow), {"x": X}, stored=LIMITS))
    assert "Loop/body/MatMul" in [each["name"] for each in result["uncounted"]]
    assert result["outputs"][0]["shape"] == [None, 4]


@pytest.mark.parametrize("directions", [{}, {"scan_input_directions": [1]}, {"scan_output_directions": [1]}])
def test_a_scan_runs_once_per_slice(directions):
    nodes = [node("MatMul", "row w", "item"), node("Add", "sum item", "next")]
    body = graph(nodes, {"sum": None, "row": None}, "next item")
    scan = node(
        "Scan",
        "x rows",
        "y all",
        body=body,
        num_scan_inputs=1,
        scan_input_axes=[1],
        scan_output_axes=[-1],
        **directions,
    )
    feed = {"x": X, "rows": floats(3, 6, 4)}
    net = model([scan], feed, "y all", W)
    result = report(net)
    assert (result["totals"]["macs"], result["outputs"][1]["shape"]) == (6 * PRODUCT, [3, 4, 6])
    assert_runs(net, feed)


def test_each_call_of_a_function_is_a_scope():
    leaky = node("LeakyRelu", "t", "out")
    leaky.attribute.append(onnx.AttributeProto(name="alpha", ref_attr_name="slope", type=onnx.AttributeProto.FLOAT))
    opsets = [helper.make_opsetid("", 18), helper.make_opsetid("local", 1)]
    default = [helper.make_attribute("slope", 0.5)]
    layer = [node("Gemm", "in w b", "t"), leaky]
    block = [node("local.Layer", "in w", "t", "first", slope=0.25), node("local.Layer", "t w", "out")]
    functions = [
        helper.make_function("local", "Layer", ["in", "w", "b"], ["out"], layer, opsets, attribute_protos=default),
        helper.make_function("local", "Block", ["in", "w"], ["out"], block, opsets),
    ]
    nodes = [node("local.Block", "x w", "t"), node("local.Block", "t w", "y")]
    net = model(nodes, {"x": X}, stored=W, functions=functions)
    assert {"Block/first/Gemm", "Block/Layer/LeakyRelu", "Block_1/first/Gemm"} <= set(names(net))
    assert report(net)["totals"]["macs"] == 4 * PRODUCT
    assert graphconv.load(net).classes["Block_1", "first"] == "Layer"
    expected = X
    for slope in (0.25, 0.5) * 2:
        expected = np.maximum(expected @ W["w"], slope * expected @ W["w"])
    np.testing.assert_allclose(graphconv.run(graphconv.load(net), X)["y"][0], expected, rtol=1e-4)


def test_shapes_pass_through_sequences():
    nodes = [
        node("SplitToSequence", "x", "rows", keepdims=0),
        node("SequenceAt", "rows one", "row"),
        node("MatMul", "row w", "t"),
        node("SequenceInsert", "rows t", "more"),
        node("SequenceErase", "more one", "fewer"),
        node("SequenceLength", "fewer", "n"),
        node("ConcatFromSequence", "more", "y", axis=1, new_axis=1),
    ]
    net = model(nodes, {"x": X}, "y n", {**W, "one": 1})
    result = report(net)
    assert (result["totals"]["macs"], result["uncounted"], result["outputs"][0]["shape"]) == (16, [], [4, 4])
    assert_runs(net, {"x": X})


def test_members_of_unlike_shapes_and_optional_values_run():
    nodes = [
        node("SequenceEmpty", "", "none"),
        node("SequenceInsert", "none x", "single"),
        node("SequenceConstruct", "x w", "pair"),
        node("SequenceAt", "pair one", "second"),
        node("ConcatFromSequence", "pair", "y", axis=0),
        node("ConcatFromSequence", "single", "z", axis=0),
        node("Optional", "x", "maybe"),
        node("OptionalGetElement", "maybe", "held"),
        node("OptionalHasElement", "maybe", "has"),
    ]
    assert_runs(model(nodes, {"x": X}, "y z second held has", {**W, "one": 1}), {"x": X})


def as_run(net, *arrays):
    return graphconv.measure(graphconv.load(net).source.read_as_run(arrays)).to_dict()


@pytest.mark.parametrize(("condition", "products"), [(True, 1), (False, 2)])
def test_a_run_decides_a_branch(condition, products):
    result = as_run(branching([], {"x": X, "c": np.array(True)}), X, np.array(condition))
    assert (result["totals"]["macs"], result["uncounted"]) == (products * PRODUCT, [])


def test_a_run_decides_the_trips_and_the_branches_within_them():
    """The loop stops after its trip 3, and takes the dearer branch on the trips 2 and 3."""
    cheap = graph([node("Relu", "state", "t")], outputs="t")
    dear = graph([node("MatMul", "state w", "u")], outputs="u")
    inner = [node("Less", "i two", "early"), node("If", "early", "next", then_branch=cheap, else_branch=dear)]
    loop = looping(inner, condition=[node("Less", "i last", "again")])
    net = model(loop, {"x": X, "last": np.array(3)}, "y all", {**LIMITS, "two": 2})
    result = as_run(net, X, np.array(3))
    assert (result["totals"]["macs"], result["uncounted"]) == (2 * PRODUCT, [])
    assert result["outputs"][1]["shape"] == [4, 3, 4]
    assert_runs(net, {"x": X, "last": np.array(3)})


def test_a_run_counts_each_trip_of_a_growing_state():
    grow = [node("MatMul", "state w", "t"), node("Concat", "t x", "next", axis=0), node("ReduceSum", "t", "sum")]
    body = graph(grow, {**COUNTERS, "state": None}, "go next sum")
    net = model([node("Loop", "five true x", "y sums", body=body)], {"x": X}, "y sums", LIMITS)
    result = as_run(net, X)
    assert (result["totals"]["macs"], result["uncounted"]) == ((1 + 2 + 3 + 4 + 5) * PRODUCT, [])
    assert_runs(net, {"x": X})
    unrolled = graphconv.load(net).source.read_as_run([X])
    np.testing.assert_allclose(by_steps(unrolled, [X])[1], graphconv.run(unrolled, X)["sums"][0], rtol=1e-4)


def test_a_run_follows_a_list_that_grows_in_a_loop():
    append = [node("MatMul", "x w", "t"), node("SequenceInsert", "rows t", "more")]
    body = graph(append, COUNTERS, "go more")
    body.input.append(helper.make_tensor_sequence_value_info("rows", onnx.TensorProto.FLOAT, None))
    nodes = [node("SequenceEmpty", "", "none"), node("Loop", "five true none", "all", body=body)]
    nodes += [node("ConcatFromSequence", "all", "joined", axis=0), node("MatMul", "joined w", "y")]
    result = as_run(model(nodes, {"x": X}, stored=LIMITS), X)
    assert (result["totals"]["macs"], result["uncounted"]) == (10 * PRODUCT, [])


def test_a_run_decides_a_size():
    nodes = [node("Compress", "x keep", "t", axis=0), node("MatMul", "t w", "y")]
    keep = np.array([True, False, True])
    result = as_run(model(nodes, {"x": X, "keep": keep}, stored=W), X, keep)
    assert (result["totals"]["macs"], result["uncounted"]) == (2 * 16, [])


def test_the_body_of_an_unknown_op_is_drawn_and_uncounted():
    body = graph([node("MatMul", "token w", "t")], {"token": [1, 4]}, "t")
    result = report(model([node("ms.BeamSearch", "x", "y", decoder=body)], {"x": X}, stored=W))
    assert {each["name"] for each in result["uncounted"]} >= {"BeamSearch/decoder/MatMul", "BeamSearch/BeamSearch"}
