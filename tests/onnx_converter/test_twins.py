"""The twin nets, from PyTorch's two exporters and from onnxruntime's optimiser."""

import numpy as np
import pytest

import graphconv
from graphconv.ops import interpret
from tests.support import TWIN_NAMES, TWINS, expected, twin_io

PRODUCERS = ("dynamo", "legacy", "ort")
every_file = pytest.mark.parametrize(("twin", "producer"), [(t, p) for t in TWIN_NAMES for p in PRODUCERS])


def load(twin, producer):
    return graphconv.load(TWINS / twin / f"{producer}.onnx", shapes=expected(twin)["inputs"])


@every_file
def test_counts(twin, producer):
    report = graphconv.measure(load(twin, producer)).to_dict()
    assert report["uncounted"] == []
    assert report["totals"]["macs"] == expected(twin)["macs"]
    assert [output["shape"] for output in report["outputs"]] == expected(twin)["outputs"]
    # Folding a batch norm into a convolution leaves one bias of its two vectors; the ResNet has 100 such channels.
    assert report["totals"]["params"] == expected(twin)["params"] - (100 if twin == "resnet" else 0)


@every_file
def test_steps_give_pytorchs_outputs(twin, producer):
    graph = load(twin, producer)
    inputs, outputs = twin_io(twin)
    values = dict(interpret(graph, inputs))
    for node, output in zip(graph.outputs, outputs, strict=True):
        np.testing.assert_allclose(values[node][0], output, atol=1e-4)


@every_file
@pytest.mark.needs("onnx", "onnxruntime")
def test_run_gives_every_value(twin, producer):
    graph = load(twin, producer)
    inputs, _ = twin_io(twin)
    values = graphconv.run(graph, inputs)
    for node, arrays in interpret(graph, inputs):
        assert values[node.name][0].shape == node.outputs[0].shape
        np.testing.assert_allclose(values[node.name][0], arrays[0], atol=1e-4, rtol=1e-4, err_msg=node.name)
