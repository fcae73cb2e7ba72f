"""Builds nets in MegEngine itself, saves them in each of its ways, and holds graphconv against its results."""

import numpy as np

import graphconv
from tests.export.runtimes import assert_exports_agree
from tests.support import require

mge = require("megengine")
F, M = mge.functional, mge.module
trace_module = require("megengine.traced_module").trace_module

DUMPS = {
    "v2": {"optimize_for_inference": False},
    "v1": {"optimize_for_inference": False, "dump_format": "FBS"},
    "unchanged": {"optimize_for_inference": False, "no_change_graph": True, "keep_var_name": 0},
    "optimized": {"enable_fuse_conv_bias_nonlinearity": True},
}
FORMS = (*DUMPS, "tm")


class Net(M.Module):
    """`body(net, *inputs)` is the forward pass, and the keywords are the net's attributes."""

    def __init__(self, body, **parts):
        super().__init__()
        self.body = [body]  # in a list, so that it is not taken for a layer
        for name, part in parts.items():
            setattr(self, name, part)

    def forward(self, *inputs):
        return self.body[0](self, *inputs)


def randomized(net, random):
    """The net in eval mode, with no two weights alike."""
    for name, tensor in net.named_tensors():
        if np.dtype(tensor.dtype) == np.float32 and "observer" not in name:
            low = 0.5 if name.endswith("running_var") else -1
            tensor[...] = random.uniform(low, 1, tensor.shape).astype(np.float32)
    net.eval()
    return net


def flat(result):
    parts = result if isinstance(result, tuple | list) else [result]
    return [y for part in parts if part is not None for y in (flat(part) if isinstance(part, tuple | list) else [part])]


def results(net, inputs):
    return [y.numpy() for y in flat(net(*map(mge.Tensor, inputs)))]


def loader_results(path, inputs):
    """What MegEngine computes from a dump."""
    inference = require("megengine.utils.comp_graph_tools").GraphInference(str(path))
    return list(inference.run(inp_dict={f"arg_{index}": x for index, x in enumerate(inputs)}).values())


def dump(net, inputs, path, **options):
    traced = mge.jit.trace(lambda *args: flat(net(*args)), symbolic=True, capture_as_const=True)
    traced(*map(mge.Tensor, inputs))
    with path.open("wb") as file:
        traced.dump(file, **options)
    return path


def save(net, inputs, folder, form):
    if form in DUMPS:
        return dump(net, inputs, folder / "net.mge", **DUMPS[form])
    mge.save(trace_module(net, *map(mge.Tensor, inputs)), str(folder / "net.tm"))
    return folder / "net.tm"


def assert_agrees(graph, inputs, wanted, tolerance=2e-4, *, also_exported=True):
    """Every value, every dtype, and every size that graphconv claims to know. A dump's scalars have one axis."""
    uncounted = [(node.name, node.uncounted) for node in graph.nodes if node.uncounted]
    assert not uncounted, uncounted
    values = graphconv.run(graph, inputs)
    for node, want in zip(graph.outputs, wanted, strict=True):
        (got,), (value,) = values[node.name], node.outputs
        assert got.shape in (want.shape, want.shape or (1,))
        assert all(claim == size for claim, size in zip(value.shape, got.shape, strict=True) if isinstance(claim, int))
        assert got.dtype == want.dtype
        np.testing.assert_allclose(got.reshape(want.shape).astype(float), want.astype(float), tolerance, tolerance)
    if also_exported:
        assert_exports_agree(graph, inputs, wanted, tolerance)
