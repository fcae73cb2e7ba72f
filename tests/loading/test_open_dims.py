"""One graph, read once, runs at every size that its source takes."""

import numpy as np
import pytest

import graphconv
from graphconv.ir import flatten, symbol
from graphconv.loading import with_open_dims
from graphconv.ops import run_program, verify
from tests.support import TWIN_NAMES, TWINS, twin_io, twin_module


def assert_runs_at_any_batch(graph, twin):
    """Samples do not meet in these nets, so any choice of PyTorch's samples must give the same choice of outputs."""
    opened = with_open_dims(graph)
    verify(opened)
    inputs, outputs = twin_io(twin)
    for batch in (1, 7):
        samples = np.arange(batch) % len(inputs[0])
        results = run_program(flatten(opened), [array[samples] for array in inputs])
        for result, expected in zip(results, outputs, strict=True):
            np.testing.assert_allclose(result, expected[samples], atol=1e-4, rtol=1e-4)


BUILT_IN_BATCH = ["lenet/dynamo.onnx", "encoder/nnabla.nnp"]
"""Each holds a reshape to its batch size of 2."""
FILES = [f"{twin}/{file}" for twin in TWIN_NAMES for file in ("legacy.onnx", "nnabla.nnp", "megengine.mge")]


@pytest.mark.parametrize("file", [file for file in FILES if file not in BUILT_IN_BATCH])
def test_a_file(file):
    assert_runs_at_any_batch(graphconv.load(TWINS / file), twin=file.partition("/")[0])


@pytest.mark.needs("torch")
@pytest.mark.parametrize("twin", TWIN_NAMES)
def test_a_traced_module(twin):
    net, inputs = twin_module(twin)
    assert_runs_at_any_batch(graphconv.trace(net, *inputs), twin)


@pytest.mark.parametrize("file", BUILT_IN_BATCH)
def test_a_batch_size_that_is_built_into_the_net_stays(file):
    graph = graphconv.load(TWINS / file)
    assert with_open_dims(graph) is graph


def test_a_fixed_batch_size_stays_on_request():
    graph = graphconv.load(TWINS / "lenet/megengine.mge")
    assert with_open_dims(graph, fixed_batch_too=False) is graph
    assert with_open_dims(graph).inputs[0].outputs[0].shape == (symbol("batch"), 1, 28, 28)


@pytest.mark.needs("torch")
@pytest.mark.parametrize("forward", [lambda x: x / len(x), lambda x: sum(x.unbind()), lambda x: x[:4]])
def test_a_trace_that_is_no_straight_line_in_the_batch_size_stays(forward):
    import torch

    graph = graphconv.trace(type("Net", (torch.nn.Module,), {"forward": staticmethod(forward)})(), torch.ones(2, 3))
    assert with_open_dims(graph) is graph


def test_shapes_apply_to_a_loaded_graph():
    graph = graphconv.load(graphconv.load(TWINS / "lenet/megengine.mge"), shapes=(5, 1, 28, 28))
    assert graph.outputs[0].outputs[0].shape == (5, 10)
    with pytest.raises(graphconv.GraphconvError, match="already loaded; leave --network out"):
        graphconv.load(graph, network="other")
