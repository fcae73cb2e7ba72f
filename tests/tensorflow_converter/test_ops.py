"""TensorFlow's ops against TensorFlow, and TFLite's against LiteRT."""

from functools import cache

import pytest

import graphconv
from tests.support import require
from tests.tensorflow_converter.checks import assert_agrees, assert_close, numpy_outputs, run_litert

tf = require("tensorflow")
from tests.tensorflow_converter import native, op_cases  # noqa: E402
from tests.tensorflow_converter.op_cases import INPUTS, SPECS  # noqa: E402


@cache
def concrete(case):
    return tf.function(case, autograph=False).get_concrete_function(*SPECS)


def names(cases):
    return [case.__name__ for case in cases]


@pytest.mark.parametrize("case", op_cases.ALL, ids=names(op_cases.ALL))
def test_a_function_gives_what_tensorflow_gives(case):
    assert_agrees(graphconv.load(concrete(case)), INPUTS, concrete(case)(*INPUTS))


@pytest.mark.parametrize("case", op_cases.CONVERTIBLE, ids=names(op_cases.CONVERTIBLE))
def test_a_tflite_file_gives_what_litert_gives(case, tmp_path):
    path = native.to_tflite(concrete(case), tmp_path / "net.tflite")
    assert_agrees(graphconv.load(path), INPUTS, run_litert(path, INPUTS))


def inputs_of(graph):
    return [INPUTS["abc".index(node.name)] for node in graph.inputs]


def in_order(graph):
    """The outputs of a frozen function, which are named Identity, Identity_1 and so on."""
    outputs = dict(zip((node.name for node in graph.outputs), numpy_outputs(graph, inputs_of(graph)), strict=True))
    return [outputs[name] for name in sorted(outputs, key=lambda name: (len(name), name))]


def test_frozen_loops_and_branches(tmp_path):
    function = concrete(op_cases.control_flow)
    assert_close(in_order(graphconv.load(native.freeze(function, tmp_path / "net.pb"))), function(*INPUTS))


@pytest.mark.parametrize("case", [op_cases.control_flow, op_cases.tensorflow_only], ids=["control_flow", "others"])
def test_the_loops_and_branches_of_tf1(case):
    tf.compat.v1.disable_control_flow_v2()
    try:
        with tf.Graph().as_default() as graph, tf.compat.v1.Session() as session:
            inputs = [tf.compat.v1.placeholder(spec.dtype, spec.shape, spec.name) for spec in SPECS]
            outputs = [tf.identity(y, f"y{place}") for place, y in enumerate(case(*inputs))]
            expected = session.run(outputs, dict(zip(inputs, INPUTS, strict=True)))
            graph_def = tf.compat.v1.graph_util.extract_sub_graph(graph.as_graph_def(), [y.op.name for y in outputs])
    finally:
        tf.compat.v1.enable_control_flow_v2()
    assert "Enter" in {node.op for node in graph_def.node}
    graph = graphconv.load(graph_def)
    assert_agrees(graph, inputs_of(graph), expected)


def test_a_loop_counts_once_for_each_trip(tmp_path):
    kernel = op_cases.weight(6, 6)

    def three_rounds(x):
        return tf.while_loop(lambda i, _: i < 7, lambda i, h: (i + 2, h @ kernel), (1, x))[1]

    function = tf.function(three_rounds, autograph=False).get_concrete_function(SPECS[0])
    for source in (
        function,
        native.freeze(function, tmp_path / "a.pb"),
        native.to_tflite(function, tmp_path / "a.tflite"),
    ):
        report = graphconv.measure(graphconv.load(source)).to_dict()
        assert (report["totals"]["macs"], report["totals"]["params"], report["uncounted"]) == (3 * 4 * 6 * 6, 36, [])


def test_a_dilated_convolution_is_one_op():
    function = tf.function(lambda image: tf.nn.atrous_conv2d(image, op_cases.weight(3, 3, 4, 2), 2, "SAME"))
    graph = graphconv.trace(function, INPUTS[1])
    assert graphconv.measure(graph).to_dict()["totals"]["macs"] == 2 * 7 * 8 * 2 * 3 * 3 * 4
    assert [step.attrs["dilations"] for node in graph.nodes for step in node.steps if step.kind == "conv"] == [(2, 2)]


def test_a_tensorflow_op_within_a_tflite_file(tmp_path):
    function = tf.function(lambda x: tf.math.erf(tf.roll(x, 1, 0))).get_concrete_function(SPECS[0])
    path = native.to_tflite(function, tmp_path / "a.tflite", supported_ops=[tf.lite.OpsSet.SELECT_TF_OPS])
    assert_agrees(graphconv.load(path), INPUTS[:1], [function(INPUTS[0])])
