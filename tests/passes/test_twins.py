"""Every faithful form of a twin reaches one program, which gives PyTorch's outputs."""

from functools import cache

import numpy as np
import pytest

import graphconv
from graphconv.ir import flatten
from graphconv.ops import Trait, has_trait, run_program, verify
from graphconv.passes import FOLDING, canonical, readable
from tests.support import TWIN_NAMES, TWINS, missing, twin_io, twin_module

NEEDS = {".onnx": "onnx", ".pt2": "torch", ".pt": "torch", ".mge": "numpy", ".tm": "numpy", ".nnp": "numpy"}


@cache
def forms(twin):
    files = (path for path in sorted((TWINS / twin).iterdir()) if path.suffix in NEEDS)
    graphs = {path.name: graphconv.load(path, trust=True) for path in files if not missing(NEEDS[path.suffix])}
    if not missing("torch"):
        net, inputs = twin_module(twin)
        graphs["live"] = graphconv.trace(net, *inputs)
    return {name: flatten(graph) for name, graph in graphs.items()}


def fingerprint(program, numbers):
    """A number for each output's whole computation. It leaves out views, and the order of independent steps."""
    found = dict.fromkeys(program.inputs, -1)
    for step in program.steps:
        operands = [found.get(value, -1 - value.size) for value in step.reads]
        if step.kind in ("reshape", "transpose"):
            found[step.outputs[0]] = operands[0]
            continue
        if has_trait(step, Trait.COMMUTATIVE):
            operands.sort()
        attrs = [(key, np.float32(x) if isinstance(x, float) else x) for key, x in sorted(step.attrs.items())]
        found[step.outputs[0]] = numbers.setdefault((step.kind, *operands, *attrs, step.outputs[0].size), len(numbers))
    return [found[value] for value in program.outputs]


@pytest.mark.parametrize("pipeline", [canonical, readable])
@pytest.mark.parametrize("twin", TWIN_NAMES)
def test_the_outputs_are_pytorchs(twin, pipeline):
    inputs, outputs = twin_io(twin)
    for name, program in forms(twin).items():
        result = pipeline(program)
        verify(result.program)
        assert result.inexact == []
        arrays = [x.astype(value.dtype) for x, value in zip(inputs, program.inputs, strict=True)]
        if program.inputs[0].shape == arrays[0].shape:
            for got, wanted in zip(run_program(result.program, arrays), outputs, strict=True):
                np.testing.assert_allclose(got, wanted, atol=1e-4, err_msg=name)


@pytest.mark.parametrize("twin", TWIN_NAMES)
def test_all_forms_reach_one_program(twin):
    numbers, batch = {}, twin_io(twin)[0][0].shape[0]
    programs = {name: program for name, program in forms(twin).items() if program.inputs[0].dims[0] == batch}
    if twin == "resnet":  # This optimiser has added the biases of two layers that are summed, and kept one.
        del programs["megengine.optimized.mge"]
    prints = {name: fingerprint(canonical(each, also=FOLDING).program, numbers) for name, each in programs.items()}
    assert len(prints) >= 4
    assert prints == dict.fromkeys(prints, prints["megengine.mge"])


def test_the_encoder_reads_as_it_was_written():
    block = "layer_norm linear linear linear attention linear add layer_norm linear gelu linear add"
    for name, program in forms("encoder").items():
        steps = readable(program).program.steps
        layers = [step.kind for step in steps if step.kind not in ("reshape", "transpose", "cast")]
        assert " ".join(layers) == f"gather {block} {block} reduce linear", name
        assert len(steps) - len(layers) <= 17, name
