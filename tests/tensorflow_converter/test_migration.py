"""From Keras to PyTorch: each port of a twin is the same as its module, and can fill that module with its weights."""

import numpy as np
import pytest

import graphconv
from tests.support import TWINS, require, twin_io, twin_module
from tests.tensorflow_converter.checks import assert_close, sentences
from tests.tensorflow_converter.test_twins import GRAPHS, KERAS, files

torch = require("torch")
pytestmark = pytest.mark.needs("ai_edge_litert", "tensorflow")

FLOAT = files(*KERAS, *GRAPHS, "float32.tflite", "saved_model")


def compared(twin, name, **options):
    module, inputs = twin_module(twin)
    return graphconv.diff(graphconv.trace(module, *inputs), TWINS / twin / "tensorflow" / name, **options)


@pytest.mark.parametrize(("twin", "name"), FLOAT)
def test_each_port_is_the_same_as_its_module(twin, name):
    comparison = compared(twin, name)
    assert comparison.verdict == "same", sentences(comparison)


@pytest.mark.parametrize(("twin", "name"), files("float16.tflite"))
def test_a_float16_port_is_the_same_at_that_precision(twin, name):
    """The converter also rounds the encoder's epsilon and the scale of its attention."""
    comparison = compared(twin, name)
    assert comparison.verdict == "same", sentences(comparison)


def test_a_float16_port_does_not_excuse_another_epsilon():
    module, inputs = twin_module("encoder")
    module.blocks[1].norm2.eps = 1.1e-5
    comparison = graphconv.diff(graphconv.trace(module, *inputs), TWINS / "encoder/tensorflow/float16.tflite")
    assert [each.message.split(" is ")[0] for each in comparison.differences] == ["blocks/1/norm2: epsilon"]


@pytest.mark.parametrize(("twin", "name"), files("int8.tflite"))
def test_an_int8_port_is_the_same_but_for_its_rounding(twin, name):
    comparison = compared(twin, name, allow=["quantised"])
    assert (comparison.verdict, len(comparison.allowed)) == ("same", 1), sentences(comparison)


TOLERANCES = {"float16.tflite": 5e-3, "int8.tflite": 5e-2}


@pytest.mark.parametrize(("twin", "name"), [*FLOAT, *files(*TOLERANCES)])
@pytest.mark.filterwarnings("ignore:.*identity")
def test_transfer_fills_the_module(twin, name):
    module, inputs = twin_module(twin)
    with torch.no_grad():
        for tensor in module.state_dict().values():
            tensor.copy_(torch.rand(tensor.shape, generator=torch.manual_seed(0)))
    arrays = graphconv.transfer(TWINS / twin / "tensorflow" / name, graphconv.trace(module, *inputs))
    module.load_state_dict({key: torch.from_numpy(np.array(array)) for key, array in arrays.items()}, strict=False)
    outputs = module(*inputs)
    outputs = [y.detach().numpy() for y in (outputs if isinstance(outputs, tuple) else [outputs])]
    assert_close(outputs, twin_io(twin)[1], TOLERANCES.get(name, 2e-5))
