"""Any object with `variables`, `parameters`, `inputs` and `functions` is a graph. No framework is needed."""

from types import SimpleNamespace

import numpy as np
import pytest

import graphconv
from tests.nnabla_converter.nets import results, shapes


def described(**sizes):
    return {name.replace("_", "/"): SimpleNamespace(shape=shape) for name, shape in sizes.items()}


def graph_def():
    return SimpleNamespace(
        inputs=described(x=(2, 3, 8, 8)),
        variables=described(c=(2, 4, 3, 3), r=(2, 4, 3, 3), a=(2, 5), y=(2, 5)),
        parameters=described(c1_conv_W=(4, 3, 3, 3), fc_affine_W=(36, 5), fc_affine_b=(5,)),
        functions={
            "Convolution": {"type": "Convolution", "inputs": ["x", "c1/conv/W"], "outputs": ["c"]},
            "ReLU": {"type": "ReLU", "inputs": ["c"], "outputs": ["r"]},
            "Affine": {"type": "Affine", "inputs": ["r", "fc/affine/W", "fc/affine/b"], "outputs": ["a"]},
            "Softmax": {"type": "Softmax", "inputs": ["a"], "outputs": ["y"]},
        },
    )


def test_without_arguments_layers_count_by_their_shapes_and_nothing_is_guessed(tmp_path):
    with graphconv.TBGraphWriter(log_dir=tmp_path) as writer:
        graph = writer.from_graph_def(graph_def())
    report = graphconv.measure(graph).to_dict()
    assert report["totals"]["params"] == 108 + 180 + 5
    assert report["totals"]["macs"] == 2 * 4 * 9 * 27 + 2 * 36 * 5
    assert [(entry["op"], entry["reason"][-4:]) for entry in report["uncounted"]] == [("Softmax", "axis")]
    assert (shapes(graph.inputs), shapes(graph.outputs)) == ([[2, 3, 8, 8]], [[2, 5]])


def test_with_arguments_and_values_it_runs():
    weight = SimpleNamespace(shape=(2, 1), d=np.array([[10], [1]]))
    functions = {"f": {"type": "Affine", "inputs": ["x", "W"], "outputs": ["y"], "args": {"base_axis": 1}}}
    thing = SimpleNamespace(inputs=["x"], variables=described(x=(1, 2)), parameters={"W": weight}, functions=functions)
    assert results(graphconv.load(thing), np.array([[4, 2]]))[0].tolist() == [[42]]


def test_a_malformed_one_is_refused():
    thing = graph_def()
    del thing.functions["ReLU"]["outputs"]
    with pytest.raises(graphconv.GraphconvError, match="type, inputs and outputs"):
        graphconv.load(thing)
