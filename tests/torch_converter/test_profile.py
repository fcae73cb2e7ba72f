"""Timing each node in PyTorch. How well the times add up is a matter for the benchmarks."""

import time

import pytest

import graphconv
from graphconv.loading import prepare, profile
from tests.support import TWINS
from tests.torch_converter.checks import Fn, torch

nn = torch.nn


@pytest.fixture(autouse=True)
def _few_runs(monkeypatch):
    monkeypatch.setattr("graphconv.convert.timing._SECONDS_TO_SPEND", 0)


def test_the_time_goes_to_the_node_that_took_it():
    library = torch.library.Library("graphconv_timed", "FRAGMENT")
    library.define("slow(Tensor x) -> Tensor")
    library.impl("slow", lambda x: time.sleep(0.05) or x + 1, "CPU")
    net = Fn(lambda m, x: m.head(torch.ops.graphconv_timed.slow(x)), head=nn.Linear(3, 2))
    timing = profile(*prepare(graphconv.trace(net, torch.ones(1, 3))))
    seconds = {node.name: each for node, each in timing.seconds.items()}
    assert 0 < seconds["head/linear"] < 0.05 <= min(seconds["slow"], timing.whole)
    assert timing.runtime.startswith("PyTorch")


def test_timing_a_net_in_training_leaves_it_alone():
    net = nn.Sequential(nn.BatchNorm1d(3), nn.Dropout())
    graph, state = graphconv.trace(net, torch.randn(4, 3)), torch.get_rng_state()
    assert profile(*prepare(graph)).whole > 0
    assert (net[0].num_batches_tracked, net[0].running_mean.tolist()) == (0, [0, 0, 0])
    assert torch.equal(torch.get_rng_state(), state)


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
@pytest.mark.parametrize("file", ["torch.pt2", "torch.pt"])
def test_every_layer_of_a_file_is_timed(file):
    graph = graphconv.load(TWINS / "lenet" / file, trust=True)
    timing = profile(*prepare(graph))
    assert timing.runtime.startswith("PyTorch")
    assert all(timing.seconds[node] > 0 for node in graph.nodes if node.inputs and node not in graph.outputs)
