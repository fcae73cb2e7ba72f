"""Exported programs as whole programs: branches and loops run, and open dimensions stay open."""

import importlib

import numpy as np
import pytest

import graphconv
from graphconv.ir import flatten, symbol
from graphconv.loading import as_run, with_open_dims
from graphconv.ops import run_program
from tests.support import older_than
from tests.torch_converter.checks import Fn, assert_close, names, native_outputs, step_outputs, torch, totals, uncounted

nn, Dim = torch.nn, torch.export.Dim
higher_order = importlib.import_module("torch._higher_order_ops")
pytestmark = pytest.mark.filterwarnings("ignore::FutureWarning", "ignore::DeprecationWarning", "ignore::UserWarning")
needs_loops = pytest.mark.skipif(older_than("torch", 2, 9), reason="older releases cannot save these loops")


def both_forms(tmp_path, net, *inputs, **options):
    program = torch.export.export(net, inputs, strict=False, **options)
    torch.export.save(program, tmp_path / "net.pt2")
    return graphconv.load(program), graphconv.load(tmp_path / "net.pt2")


def assert_runs(graph, inputs, wanted):
    assert_close(native_outputs(graph, inputs) + step_outputs(graph, inputs), [*wanted, *wanted])


@pytest.mark.skipif(older_than("torch", 2, 7), reason="torch 2.6 exports this branch wrongly")
def test_only_the_branch_that_is_taken_runs(tmp_path):
    def forward(m, x, ids):
        return torch.cond(ids.max() < 3, lambda x, ids: m.head(x)[ids], lambda x, ids: x[:2].cos(), (x, ids))

    net, x = Fn(forward, head=nn.Linear(4, 4)), torch.randn(3, 4)
    valid, too_large = torch.tensor([2, 0]), torch.tensor([9, 0])
    for graph in both_forms(tmp_path, net, x, valid):
        assert uncounted(graph)["linear"] == "how often it runs depends on the data"
        for ids, macs in ((valid, 3 * 16), (too_large, 0)):
            assert_runs(graph, [x, ids], [net(x, ids)])
            assert totals(as_run(graph, [x.numpy(), ids.numpy()])) == (20, macs)


@needs_loops
def test_a_while_loop(tmp_path):
    def forward(m, x, limit):
        return higher_order.while_loop(lambda i, h: i < limit, lambda i, h: (i + 1, m.step(h).tanh()), (limit * 0, x))

    net, x = Fn(forward, step=nn.Linear(4, 4)), torch.randn(2, 4)
    for graph in both_forms(tmp_path, net, x, torch.tensor(3)):
        assert {"test_0/lt", "while_loop"} <= names(graph)
        for trips in (0, 3):
            wanted = x
            for _ in range(trips):
                wanted = net.step(wanted).tanh()
            inputs = [x.numpy(), np.array(trips)]
            assert_runs(graph, inputs, [np.array(trips), wanted])
            assert totals(as_run(graph, inputs)) == (20, trips * 2 * 16)


@needs_loops
def test_a_scan_and_a_map(tmp_path):
    def forward(m, rows, h):
        def step(h, row):
            h = (h + m.step(row)).tanh()
            return h, h * 2

        last, all_states = higher_order.scan(step, h, rows)
        return last, higher_order.map(lambda row, last: row @ last, all_states, last.t())

    net, rows, h = Fn(forward, step=nn.Linear(3, 4)), torch.randn(5, 2, 3), torch.randn(2, 4)
    states = [h]
    for row in rows:
        states.append((states[-1] + net.step(row)).tanh())
    for graph in (*both_forms(tmp_path, net, rows, h), graphconv.trace(net, rows, h)):
        assert totals(graph) == (16, 5 * (2 * 12 + 2 * 4 * 2))
        assert_runs(graph, [rows, h], [states[-1], 2 * torch.stack(states[1:]) @ states[-1].t()])


def test_bounds_that_the_data_decides(tmp_path):
    def forward(x, ids):
        count = ids[0].item()
        torch._check(count >= 0)
        torch._check(count <= 5)
        return x[:count].sum(0), torch.arange(count).sum()

    x = torch.randn(5, 2)
    for graph in both_forms(tmp_path, Fn(forward), x, torch.tensor([2])):
        assert_runs(graph, [x, torch.tensor([4])], forward(x, torch.tensor([4])))


class Speech(nn.Module):
    def __init__(self):
        super().__init__()
        self.conv, self.positions = nn.Conv1d(3, 8, 3, 2, 1), nn.Embedding(50, 8)
        self.layer = nn.TransformerEncoderLayer(8, 2, 16, dropout=0, batch_first=True)

    def forward(self, x):
        h = self.conv(x).transpose(1, 2)
        h = self.layer(h + self.positions(torch.arange(h.shape[1])))
        h = torch.cat([h[:, 1:], h.var(1, keepdim=True)], 1)
        return h.flatten(0, 1) / x.shape[2], nn.functional.pad(h, (0, 0, 1, 0))[:, -1]


def test_one_graph_for_every_size(tmp_path):
    net = Speech().eval()
    for graph in both_forms(tmp_path, net, torch.randn(2, 3, 9), dynamic_shapes=({0: Dim.AUTO, 2: Dim.AUTO},)):
        opened = with_open_dims(graph)
        assert opened.inputs[0].outputs[0].shape == (symbol("batch"), 3, symbol("x_2"))
        for x in (torch.randn(1, 3, 6), torch.randn(5, 3, 21)):
            assert_close(run_program(flatten(opened), [x.numpy()]), net(x))
