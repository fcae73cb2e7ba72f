"""From Keras to PyTorch: a right port is `same`, and `compare` names each of the usual mistakes."""

import pytest

import graphconv
from tests.support import TWINS, require, twin_module
from tests.tensorflow_converter.test_twins import GRAPHS, KERAS, TFLITE, files

torch = require("torch")
nn, functional = torch.nn, torch.nn.functional

PORTS = files(*KERAS, *GRAPHS) + files(*TFLITE, needs=["ai_edge_litert"]) + files("saved_model", needs=["tensorflow"])


def sentences(comparison):
    return [each.message for each in comparison.differences] + [each.reason for each in comparison.undecided]


@pytest.mark.parametrize(("twin", "name"), PORTS)
def test_each_port_is_the_same_as_its_module(twin, name):
    module, inputs = twin_module(twin)
    comparison = graphconv.diff(graphconv.trace(module, *inputs), TWINS / twin / "tensorflow" / name)
    assert comparison.verdict == "same", sentences(comparison)
