"""A `.pt2` needs no PyTorch, so these run in every environment."""

import numpy as np
import pytest

import graphconv
from tests.support import TWIN_NAMES, TWINS, expected, twin_io


@pytest.mark.parametrize("twin", TWIN_NAMES)
def test_a_pt2_counts_and_runs_on_its_sample_inputs(twin):
    graph = graphconv.load(TWINS / twin / "torch.pt2")
    report = graphconv.measure(graph).to_dict()
    assert (report["totals"]["macs"], report["uncounted"]) == (expected(twin)["macs"], [])
    values = graphconv.run(graph)
    for node, wanted in zip(graph.outputs, twin_io(twin)[1], strict=True):
        np.testing.assert_allclose(values[node.name][0], wanted, atol=1e-4)
