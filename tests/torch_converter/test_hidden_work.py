"""What a trace cannot see makes its totals lower bounds, and weights that a forward makes are counted."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import graphconv
from tests.torch_converter.checks import (
    Fn,
    assert_close,
    native_outputs,
    report,
    step_outputs,
    torch,
    totals,
    uncounted,
)

nn = torch.nn
TABLE = torch.arange(4.0)


def in_threads(m, x):
    with ThreadPoolExecutor(2) as pool:
        a, b = pool.map(lambda layer: layer(x), [m.a, m.b])
    return m.head(a + b)


def test_work_in_other_threads():
    branches = {name: nn.Sequential(nn.Linear(4, 6), nn.BatchNorm1d(6)) for name in "ab"}
    net, x = Fn(in_threads, **branches, head=nn.Linear(6, 2)), torch.randn(3, 4)
    graph = graphconv.trace(net, x)
    assert "another thread" in uncounted(graph)["graphconv.unseen"]
    assert (report(graph)["totals"]["macs"], report(graph)["totals"]["unused_params"]) == (3 * 12, 0)
    outputs = native_outputs(graph)
    assert net.a[1].running_mean.tolist() == [0] * 6
    assert_close(outputs, [net(x)])


def by_a_raw_kernel(x):
    result = torch.empty_like(x)
    with torch.utils._python_dispatch._disable_current_modes():
        torch.mul(x, 2, out=result)
    return result


@pytest.mark.parametrize(
    ("hidden", "reason"),
    [
        (lambda x: torch.from_numpy(x.numpy() @ np.ones((4, 4), "f4")), "NumPy"),
        (lambda x: torch.tensor([[2 * each for each in row] for row in x.tolist()]), "Python lists"),
        (lambda x: x * torch.tensor(np.linalg.norm(np.asarray(x))), "NumPy"),
        (by_a_raw_kernel, "no op filled"),
    ],
)
@pytest.mark.parametrize("after", [torch.relu, lambda y: y], ids=["read", "returned"])
def test_work_outside_pytorch(hidden, reason, after):
    graph = graphconv.trace(Fn(lambda x: after(hidden(x))), torch.randn(3, 4))
    assert reason in uncounted(graph)["graphconv.unseen"]


@pytest.mark.parametrize(
    "forward",
    [
        lambda x: x + TABLE,
        lambda x: x + torch.tensor([1.0, 2, 3, 4]) + torch.from_numpy(np.arange(4, dtype="f4")),
        lambda x: x[:, x[0].argsort().tolist()] + torch.tensor([1.0]),
        lambda x: torch.empty(3, 4).to(torch.float64).copy_(x) + torch.empty(2, 2).new_zeros(4),
        lambda x: x.as_subclass(torch.Tensor) * 2,
    ],
)
def test_constants_are_no_hidden_work(forward):
    x = torch.randn(3, 4)
    graph = graphconv.trace(Fn(forward), x)
    assert (uncounted(graph), graph.notes) == ({}, [])
    assert_close(step_outputs(graph, [x]), [forward(x)])


class WithLiteral(nn.Module):
    def forward(self, x):
        return x * torch.tensor([float(x.shape[0]), 2.0])


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_a_literal_in_a_script():
    graph = graphconv.trace(torch.jit.script(WithLiteral()), torch.ones(3, 2))
    assert_close(step_outputs(graph, [torch.ones(3, 2)]), [torch.tensor([[3.0, 2]] * 3)])


def build_a_layer(m, x):
    if not hasattr(m, "b"):
        m.b = nn.Sequential(nn.Linear(6, 2), nn.BatchNorm1d(2).eval())
    return m.b(m.a(x))


def build_a_parameter(m, x):
    if not hasattr(m, "w"):
        m.w = nn.Parameter(torch.randn(6, 2) * 0.1)
        nn.init.trunc_normal_(m.w.data[:3])
    return m.a(x) @ m.w


@pytest.mark.parametrize(
    ("forward", "params", "weights", "ops"),
    [
        (build_a_layer, 30 + 14 + 4, {"b/0/weight", "b/1/running_var"}, ["linear", "linear", "batch_norm"]),
        (build_a_parameter, 30 + 12, {"w"}, ["linear", "matmul"]),
        (lambda m, x: nn.Linear(6, 2)(m.a(x)), 30 + 14, set(), ["linear", "linear"]),
    ],
)
def test_weights_that_a_forward_makes(forward, params, weights, ops):
    net, x = Fn(forward, a=nn.Linear(4, 6)), torch.randn(3, 4)
    graph = graphconv.trace(net, x)
    assert totals(graph) == (params, 3 * (24 + 12))
    assert weights <= {node.name for node in graph.nodes if node.outputs[0].is_weight}
    assert [node.op for node in graph.nodes if node.inputs] == [*ops, "Output"]
    assert [name for name, _ in net.named_parameters()] == ["a.weight", "a.bias"]
    wanted = net(x)  # which draws the same weights, since the trace left the generator alone
    assert_close(native_outputs(graph) + step_outputs(graph, [x]), [wanted] * 2)
