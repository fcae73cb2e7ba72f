"""The pairs of `fixtures/ports`: ports as engineers write them, faithful or with one hidden mistake."""

import runpy

import numpy as np
import pytest

import graphconv
from tests.compare.nets import messages
from tests.support import ROOT, require

torch = require("torch")
require("onnxruntime")

PORTS = runpy.run_path(str(ROOT / "fixtures/ports/ports.py"))
NAMES = [pytest.param(x, marks=pytest.mark.needs("onnxscript" if "dynamo" in x else "onnx")) for x in PORTS["PAIRS"]]
RANDOM = ("dropout_left_on",)


def read(side, inputs):
    return graphconv.trace(side, *inputs) if isinstance(side, torch.nn.Module) else graphconv.load(side)


@pytest.mark.parametrize("name", NAMES)
def test_each_pair_gets_its_verdict_and_each_mistake_a_place_and_a_counterexample(name, tmp_path):
    pair = PORTS["PAIRS"][name](tmp_path)
    saved = tmp_path / "input.npz"
    result = graphconv.diff(read(pair.a, pair.inputs), read(pair.b, pair.inputs), counterexample=saved)
    assert result.verdict == pair.verdict, messages(result)
    if pair.verdict == "same":
        assert not saved.exists()
        return
    told = " ".join(" ".join([each.message, *each.a, *each.b]) for each in result.differences)
    assert any(fragment in told for fragment in pair.where)
    assert len(result.differences) == 1
    if name not in RANDOM:
        with np.load(saved) as arrays:
            assert PORTS["gap"](pair, [torch.from_numpy(array) for array in arrays.values()]) > 2e-5
