"""Tracing live modules: what it sees, and that it leaves no trace."""

import copy
import functools
import importlib
import random
import weakref

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import graphconv
from graphconv_torch.converter import TorchConverter
from tests.torch_converter.checks import Fn, ancestors, assert_close, names, native_outputs, step_outputs, torch, totals

nn = torch.nn


class Restless(nn.Module):
    """Changes all that a forward can."""

    def __init__(self):
        super().__init__()
        self.embed = nn.Embedding(5, 4, max_norm=0.1)
        self.norm, self.frozen = nn.BatchNorm1d(4), nn.BatchNorm1d(4).eval()
        self.drop = nn.Dropout()
        self.register_buffer("average", torch.zeros(4))
        self.register_buffer("queue", torch.zeros(2, 4))
        self.history, self.calls = [], 0

    def forward(self, ids):
        h = self.drop(self.frozen(self.norm(self.embed(ids))))
        self.average = self.average + h.mean(0)
        self.queue[1] = h[0]
        self.embed.weight.data.mul_(2)
        self.norm.bias.data = self.norm.bias.data + random.random() + np.random.random()
        self.history.append(h)
        self.calls += 1
        self.cache = h
        self.norm.register_forward_hook(print)
        ids.zero_()
        return h


def random_states():
    return (
        torch.get_rng_state().tolist(),
        random.getstate(),
        np.random.get_state()[1].tolist(),
        np.random.get_state()[2],
    )


@pytest.mark.parametrize("fails", [False, True])
def test_the_module_is_left_as_it_was(fails):
    inner, ids = Restless(), torch.tensor([1, 2, 3])
    net = Fn(lambda m, ids: m.inner(ids) @ torch.ones(3 if fails else 4), inner=inner)
    before, random_state = copy.deepcopy(net), random_states()
    if fails:
        with pytest.raises(
            graphconv.GraphconvError, match=r"the module raised RuntimeError at test_capture.py:\d+: .*input 3"
        ):
            graphconv.trace(net, ids)
    else:
        graph = graphconv.trace(net, ids)
        graphconv.run(graph)
        assert graph.mode == "train"
    assert_close([x.numpy() for x in net.state_dict().values()], list(before.state_dict().values()), 0)
    assert [(m.training, vars(m).keys()) for m in net.modules()] == [
        (m.training, vars(m).keys()) for m in before.modules()
    ]
    assert (inner.history, inner.calls, len(inner.norm._forward_hooks), ids.tolist()) == ([], 0, 0, [1, 2, 3])
    assert random_states() == random_state
    assert all(p.grad is None for p in net.parameters())
    assert torch.backends.mha.get_fastpath_enabled()


def test_a_pending_backward_pass_still_works():
    net, x = nn.Sequential(nn.Linear(2, 2), nn.BatchNorm1d(2)), torch.randn(3, 2)
    loss = net(x).sum()
    graphconv.trace(net, x)
    loss.backward()
    assert net[0].weight.grad is not None


def test_lazy_layers_stay_lazy():
    net = Fn(lambda m, x: m.used(x), used=nn.Sequential(nn.LazyLinear(4), nn.LazyBatchNorm1d()), idle=nn.LazyLinear(1))
    graph = graphconv.trace(net, torch.ones(2, 3))
    assert totals(graph) == (3 * 4 + 4 + 8, 2 * 3 * 4)
    assert graphconv.run(graph, np.ones((5, 3)))["output"][0].shape == (5, 4)
    assert net.used[0].has_uninitialized_params()


def test_no_activation_is_kept_alive():
    def forward(x):
        h = x + 1
        early, h = weakref.ref(h), h * 2
        alive.append(early() is not None)
        return h

    alive = []
    graphconv.trace(Fn(forward), torch.ones(2))
    assert alive == [False]


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
@pytest.mark.parametrize("prepare", [lambda net: net, torch.jit.script], ids=["eager", "scripted"])
def test_transformer_fast_path(prepare):
    layer = nn.TransformerEncoderLayer(8, 2, 16, batch_first=True)
    net, x = nn.TransformerEncoder(layer, 2).eval(), torch.randn(3, 5, 8)
    graph = graphconv.trace(prepare(net), x)
    assert totals(graph)[1] == 2 * 3 * (5 * (4 * 8 * 8 + 2 * 8 * 16) + 2 * 5 * 5 * 8)
    assert_close(step_outputs(graph, [x]), [net(x)])


def test_scopes_of_direct_calls_and_borrowed_weights():
    net = Fn(lambda m, x: m.blocks[0].forward(m.attend(x, x, x)[0]), attend=nn.MultiheadAttention(4, 2))
    net.blocks = nn.ModuleList([nn.Linear(4, 4)])
    assert {"blocks/0/linear", "attend/out_proj/linear"} <= names(graphconv.trace(net, torch.ones(3, 4)))


def test_what_a_hook_computes_lies_in_its_module():
    graph = graphconv.trace(nn.Sequential(nn.utils.spectral_norm(nn.Linear(3, 2))), torch.ones(1, 3))
    assert {node.scope for node in graph.nodes if node.inputs and node.op != "Output"} == {("0",)}


def test_a_residual_does_not_pass_through_an_idle_dropout():
    graph = graphconv.trace(Fn(lambda m, x: (m.drop(x), x + 1), drop=nn.Dropout()).eval(), torch.ones(2))
    assert ancestors(graph.outputs[1]) == {"add", "input"}


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16, torch.float64])
def test_other_precisions(dtype):
    net, x = nn.Linear(3, 2).to(dtype), torch.ones(1, 3, dtype=dtype)
    graph = graphconv.trace(net, x)
    assert graphconv.measure(graph).to_dict()["totals"]["param_bytes"] == 8 * dtype.itemsize
    assert_close(native_outputs(graph), [net(x).double()])


@pytest.mark.parametrize(("mask", "rows"), [(torch.tensor([1, 0, 1]), 2), (torch.ones(3, dtype=int, device="meta"), 3)])
def test_a_mask_may_decide_on_the_meta_device(mask, rows):
    net = Fn(lambda m, x, mask: m.head(x[: int(mask.sum())]) if mask.any() else x, head=nn.Linear(4, 2, device="meta"))
    graph = graphconv.trace(net, torch.empty(3, 4, device="meta"), mask)
    assert totals(graph) == (10, rows * 8)
    assert bool(graph.notes) == mask.is_meta


def test_repeated_ops_on_the_meta_device_give_what_they_give_on_the_cpu():
    def forward(x):
        results = []
        for _ in range(2):
            results += [x * 1, x * 1.0, (x > 0) + True, x.T * 1, x.sum(0), x.sum(1), x.type_as(x), x.sum(0, True)]
            results.append(results[-5].T.view(-1))  # which needs the strides of a transposed product
        return results

    x = torch.ones(2, 3, dtype=torch.int64)
    graph = graphconv.trace(forward, x.to("meta"))
    wanted = [(tuple(each.shape), str(each.dtype).removeprefix("torch.")) for each in forward(x)]
    assert [node.outputs[0].type for node in graph.outputs] == wanted


def test_a_weight_may_not_decide_on_the_meta_device():
    net = Fn(lambda m, x: x if m.head(x).sum() > 0 else -x, head=nn.Linear(4, 2, device="meta"))
    with pytest.raises(graphconv.GraphconvError, match="meta"):
        graphconv.trace(net, torch.ones(3, 4))


def test_a_forward_that_takes_gradients():
    def forces(m, x):
        return torch.autograd.grad(m.energy(x.requires_grad_()).tanh().sum(), x)[0]

    graph = graphconv.trace(Fn(forces, energy=nn.Linear(3, 2)), torch.ones(4, 3))
    assert totals(graph) == (8, 2 * 4 * 3 * 2)


def test_a_forward_that_takes_gradients_with_torch_func():
    def forces(m, x):
        return torch.func.vmap(torch.func.grad(lambda row: m.energy(row).tanh().sum()))(x)

    net, x = Fn(forces, energy=nn.Linear(3, 2)), torch.randn(4, 3)
    graph = graphconv.trace(net, x)
    assert totals(graph) == (8, 2 * 4 * 3 * 2)
    assert_close(native_outputs(graph), [net(x)])


def test_cond_checkpointing_and_compiled_modules():
    def forward(m, x):
        h = torch.utils.checkpoint.checkpoint(m.first, x, use_reentrant=False)
        return torch.cond(x.sum() > 0, m.taken, torch.neg, (h,))

    importlib.import_module("torch.utils.checkpoint")
    net = Fn(forward, first=torch.compile(nn.Linear(3, 3), backend="eager"), taken=nn.Linear(3, 3))
    graph = graphconv.trace(net, torch.ones(2, 3))
    assert totals(graph) == (24, 2 * 2 * 9)
    assert {"first/linear", "taken/linear"} <= names(graph)


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_flex_attention():
    flex = importlib.import_module("torch.nn.attention.flex_attention").flex_attention
    graph = graphconv.trace(Fn(lambda q: flex(q, q, q)), torch.ones(1, 2, 16, 16))
    assert totals(graph) == (0, 2 * 16 * 16 * (16 + 16))


def test_running_on_inputs_that_take_another_path():
    graph = graphconv.trace(Fn(lambda x: x.exp() if x.sum() > 0 else x.abs()), torch.ones(2))
    assert_close(native_outputs(graph, np.zeros(2) + 2), [np.exp([2.0, 2.0])])
    with pytest.raises(graphconv.GraphconvError, match="another path"):
        graphconv.run(graph, -np.ones(2))


def test_running_a_module_that_caches_a_constant():
    table = functools.cache(lambda: torch.arange(3.0) * 2)
    graph = graphconv.trace(Fn(lambda x: x + table()), torch.ones(3))
    assert_close(native_outputs(graph, np.zeros(3)), [np.array([0.0, 2.0, 4.0])])


def test_run_gives_each_value_before_it_is_overwritten():
    values = graphconv.run(graphconv.trace(Fn(lambda x: x.neg().relu_()), torch.ones(2)))
    assert (values["neg"][0].tolist(), values["relu"][0].tolist()) == ([-1, -1], [0, 0])


VIEWS = [
    lambda x: x.transpose(0, -1),
    lambda x: x[..., ::2],
    lambda x: x[-1:],
    lambda x: x.unsqueeze(0)[0],
    lambda x: x.reshape(-1),
    lambda x: x.chunk(2)[0],
    lambda x: x.detach(),
    lambda x: x.contiguous(),
]
EDITS = st.lists(st.tuples(st.integers(0, 9), st.none() | st.sampled_from(VIEWS)), min_size=1, max_size=8)


def edited(edits):
    """Takes views of earlier tensors and writes to them, and returns them all."""

    def forward(x):
        tensors = [x * 1]
        for number, (which, view) in enumerate(edits, 2):
            chosen = tensors[which % len(tensors)]
            tensors += [view(chosen)] if view else []
            if not view:
                chosen.mul_(number)
        return [each + 0 for each in tensors]

    return Fn(forward)


@given(EDITS)
def test_writes_reach_every_view_of_their_memory(edits):
    net, x = edited(edits), torch.arange(1.0, 13).reshape(3, 4)
    graph = graphconv.trace(net, x)
    assert_close(step_outputs(graph, [x]), net(x))
    assert_close(native_outputs(graph), net(x))


@settings(max_examples=20)
@given(EDITS)
def test_writes_reach_every_view_in_an_exported_program(edits):
    net, x = edited(edits), torch.arange(1.0, 13).reshape(3, 4)
    graph = graphconv.load(torch.export.export(net, (x,), strict=False))
    assert_close(step_outputs(graph, [x]), net(x))
    assert_close(native_outputs(graph), net(x))


def test_a_write_to_an_irregular_view_reaches_its_base():
    net, x = Fn(lambda x: ((y := x * 2).as_strided([2], [4]).zero_(), y + 1)[1]), torch.ones(3, 3)
    graph = graphconv.trace(net, x)
    assert "zero" in ancestors(graph.outputs[0])
    with pytest.raises(graphconv.GraphconvError, match="cannot run write"):
        graphconv.run(graph)


def test_the_keys_of_the_state_dict_lead_to_the_weights(tmp_path):
    net = Fn(lambda m, x: m.b(m.a(x)), a=nn.Linear(2, 2), b=nn.Linear(2, 2, bias=False))
    net.b.weight = net.a.weight
    net.register_buffer("unsaved", torch.ones(1), persistent=False)
    graph = graphconv.trace(net, torch.ones(2))
    assert graph.source.state_keys == {"a.weight": "a.weight", "a.bias": "a.bias", "b.weight": "a.weight"}
    weights = {node.outputs[0].name: node.outputs[0] for node in graph.nodes}
    arrays = {key: weights[name].array() for key, name in graph.source.state_keys.items()}
    TorchConverter().write_weights(tmp_path / "net.pt", arrays)
    net.load_state_dict(torch.load(tmp_path / "net.pt"), strict=True)
