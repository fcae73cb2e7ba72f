"""Exports a net, and runs the result in its real runtime as a user would, without graphconv."""

import runpy
import tempfile
import warnings
from pathlib import Path

import numpy as np
import pytest

import graphconv
from tests.support import missing

NOT_IN_ONNX, NOT_IN_PYTORCH = {"erfinv", "inverse", "roi_pool"}, {"roi_pool"}
"""The differential tests use these kinds in ways that a target cannot express."""
TARGETS = [
    pytest.param(".onnx", marks=pytest.mark.needs("onnx", "onnxruntime")),
    pytest.param(".py", marks=pytest.mark.needs("torch", "safetensors")),
]


def onnx_session(model, *, fused=True):
    """`model` is a path or the bytes of a file. Fused integer kernels round otherwise, and saturate on AVX2."""
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    options.log_severity_level = 4
    if not fused:
        onnxruntime.InferenceSession(model, options)  # it must load with the optimiser too
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    return onnxruntime.InferenceSession(model, options)


def torch_net(path):
    """The module that `path` defines, in eval mode and with its weights."""
    from safetensors.torch import load_file

    net = runpy.run_path(str(path))["Net"]()
    net.load_state_dict(load_file(path.with_suffix(".safetensors")))
    return net.eval()


def runner(path, *, fused=True):
    """A function from a list of arrays to the list of arrays that the exported net gives for them."""
    if path.suffix == ".onnx":
        session = onnx_session(path, fused=fused)
        names = [each.name for each in session.get_inputs()]
        return lambda inputs: session.run(None, dict(zip(names, inputs, strict=True)))
    import torch

    net = torch_net(path)

    def run(inputs):
        outputs = net(*map(torch.tensor, inputs))
        return [output.detach().numpy() for output in (outputs if isinstance(outputs, tuple) else [outputs])]

    return run


def exported(model, path, *, fused=True, **options):
    """Export without the check, and give the function that runs the result."""
    graphconv.export(model, path, check=False, **options)
    return runner(path, fused=fused)


def assert_outputs(actual, native, tolerance=1e-4):
    """The tolerance is a share of the largest magnitude. A MegEngine dump gives its scalars one axis."""
    assert len(actual) == len(native)
    for got, wanted in zip(actual, native, strict=True):
        assert got.shape in (wanted.shape, wanted.shape or (1,))
        size = np.abs(wanted.astype(float)).max(initial=1, where=np.isfinite(wanted))
        np.testing.assert_allclose(got.reshape(wanted.shape).astype(float), wanted, rtol=0, atol=tolerance * size)


def assert_exports_agree(graph, inputs, native, tolerance=1e-4):
    """For the converters' differential tests. Where PyTorch is absent, its source is still written and compiled."""
    kinds = {step.kind for node in graph.nodes for step in node.steps}
    with tempfile.TemporaryDirectory() as folder, warnings.catch_warnings():
        warnings.filterwarnings("ignore", "As in the source")
        if kinds.isdisjoint(NOT_IN_PYTORCH):
            source = Path(folder, "net.py")
            graphconv.export(graph, source, check=False)
            compile(source.read_text("utf-8"), source, "exec")
            if not missing("torch"):
                assert_outputs(runner(source)(inputs), native, tolerance)
        if kinds.isdisjoint(NOT_IN_ONNX) and not missing("onnxruntime"):
            assert_outputs(exported(graph, Path(folder, "net.onnx"), fused=False)(inputs), native, tolerance)
