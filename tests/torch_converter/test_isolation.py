"""A trace leaves the module and the process as they were, whatever other threads do."""

import io
import random
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import graphconv
from tests.torch_converter.checks import Fn, names, torch, totals

nn = torch.nn
WAIT = 30


class Cache:
    def __init__(self):
        self.rows = []


def _set_data(layer, x):
    layer.weight.data = layer.weight.data * 2


def _build_layer(layer, x):
    layer.built = nn.Linear(4, 4)
    return layer.built(x)


def _take_gradients(layer, x):
    with torch.enable_grad():
        (x.detach() * layer.weight).sum().backward()


def _write_through_numpy(layer, x):
    layer.state.numpy()[:] += 1


def _fail(layer, x):
    raise ValueError("on purpose")


ACTS = {
    "write a weight": lambda layer, x: layer.weight.data.mul_(2),
    "write a view": lambda layer, x: layer.state[1:].add_(x[0, 1:].detach()),
    "write as out": lambda layer, x: torch.add(layer.state, 1, out=layer.state),
    "write the input": lambda layer, x: x.detach().zero_(),
    "write through NumPy": _write_through_numpy,
    "change a layout": lambda layer, x: layer.state.unsqueeze_(0),
    "set data": _set_data,
    "freeze": lambda layer, x: layer.weight.requires_grad_(False),
    "replace a buffer": lambda layer, x: setattr(layer, "state", torch.ones(4)),
    "add a buffer": lambda layer, x: layer.register_buffer("extra", x.detach()),
    "build a layer": _build_layer,
    "append": lambda layer, x: (layer.log["calls"].append(x), layer.cache.rows.append(x)),
    "add a hook": lambda layer, x: layer.register_forward_hook(lambda *_: None),
    "flip the mode": lambda layer, x: layer.train(not layer.training),
    "draw": lambda layer, x: (torch.rand(2), torch.randn_like(x), random.random(), np.random.rand()),
    "draw with a generator": lambda layer, x: torch.rand(2, generator=layer.generator),
    "seed": lambda layer, x: torch.manual_seed(7),
    "turn gradients on": lambda layer, x: torch.set_grad_enabled(True),
    "take gradients": _take_gradients,
    "fail": _fail,
}
LAYERS = {
    "linear": lambda: nn.Linear(4, 4),
    "lazy": lambda: nn.Sequential(nn.LazyLinear(4), nn.LazyBatchNorm1d()),
    "batch norm": lambda: nn.BatchNorm1d(4),
    "dropout": nn.Dropout,
    "rrelu": nn.RReLU,
    "spectral norm": lambda: nn.utils.parametrizations.spectral_norm(nn.Linear(4, 4)),
    "transformer": lambda: nn.TransformerEncoderLayer(4, 2, 8),
}


class Actor(nn.Module):
    def __init__(self, act):
        super().__init__()
        self.act, self.weight = act, nn.Parameter(torch.ones(4))
        self.register_buffer("state", torch.zeros(4))
        self.log, self.cache, self.generator = {"calls": []}, Cache(), torch.Generator()

    def forward(self, x):
        ACTS[self.act](self, x)
        return x * self.weight


def described(thing):
    """Everything about a module or its attribute that a forward could change, in a form that can be compared."""
    if isinstance(thing, torch.Tensor):
        if nn.parameter.is_lazy(thing):
            return id(thing), type(thing)
        place = (thing.data_ptr(), thing.shape, thing._version, thing.requires_grad)
        return id(thing), place, thing.tolist(), described(thing.grad)
    if isinstance(thing, nn.Module | Cache):
        return id(thing), type(thing), described(vars(thing))
    if isinstance(thing, dict):
        return {key: described(each) for key, each in thing.items()}
    if isinstance(thing, torch.Generator):
        return thing.get_state().tolist()
    return [described(each) for each in thing] if isinstance(thing, list | set) else thing


def process_state():
    generators = torch.get_rng_state().tolist(), random.getstate(), repr(np.random.get_state())
    modes = torch._C._len_torch_dispatch_stack(), torch._C._len_torch_function_stack()
    keys = str(torch._C._dispatch_tls_local_exclude_set()), str(torch._C._dispatch_tls_local_include_set())
    return generators, modes, keys, torch.is_grad_enabled(), torch.backends.mha.get_fastpath_enabled()


@given(st.lists(st.sampled_from([*ACTS, *LAYERS]), min_size=1, max_size=6), st.booleans(), st.booleans())
def test_random_modules_and_the_process_are_left_as_they_were(parts, training, has_gradients):
    net = nn.Sequential(*(LAYERS[part]() if part in LAYERS else Actor(part) for part in parts)).train(training)
    for parameter in net.parameters():
        if has_gradients and not nn.parameter.is_lazy(parameter):
            parameter.grad = torch.ones_like(parameter)
    x = torch.randn(3, 4)
    before = described(net), described(x), process_state()
    try:
        graphconv.run(graphconv.trace(net, x))
    except graphconv.GraphconvError as error:
        failure = str(error)
    else:
        failure = None
    assert (described(net), described(x), process_state()) == before
    assert "on purpose" in failure if "fail" in parts else failure is None


class Paused(nn.Module):
    """Counts its calls, and then does what its thread has been told to."""

    def __init__(self, layer):
        super().__init__()
        self.layer, self.calls, self.pause = layer, 0, threading.local()

    def forward(self, x):
        self.calls += 1
        getattr(self.pause, "action", lambda: None)()
        return self.layer(x)


def trace_paused(net, x, arrived, resume):
    net.pause.action = lambda: (arrived.set(), resume.wait(WAIT))
    return graphconv.trace(net, x)


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
@pytest.mark.parametrize("prepare", [lambda layer: layer, torch.jit.script], ids=["eager", "scripted"])
def test_two_traces_that_overlap(prepare):
    net, x = Paused(prepare(nn.TransformerEncoderLayer(8, 2, 16, batch_first=True))).eval(), torch.randn(1, 5, 8)
    alone, before = graphconv.trace(net, x), described(net)
    first_in, second_in, first_done = (threading.Event() for _ in range(3))
    with ThreadPoolExecutor(2) as pool:
        first = pool.submit(trace_paused, net, x, first_in, second_in)
        first_in.wait(WAIT)
        second = pool.submit(trace_paused, net, x, second_in, first_done)
        graphs = [first.result(), first_done.set() or second.result()]
    assert [(names(graph), totals(graph)) for graph in graphs] == [(names(alone), totals(alone))] * 2
    assert described(net) == before
    assert torch.backends.mha.get_fastpath_enabled()


def test_another_thread_trains_the_net_meanwhile():
    layer = nn.Sequential(nn.Linear(4, 4), nn.BatchNorm1d(4), nn.Dropout())
    net, x = Paused(layer), torch.randn(3, 4)
    arrived, resume = threading.Event(), threading.Event()

    def draw():
        return torch.rand(1).item(), random.random(), np.random.rand()

    with ThreadPoolExecutor(1) as pool:
        tracing = pool.submit(trace_paused, net, x, arrived, resume)
        arrived.wait(WAIT)
        net(x).square().sum().backward()
        torch.optim.SGD(net.parameters(), 0.1).step()
        layer[2].eval()
        torch.save(layer, io.BytesIO())
        trained, numbers = described(layer), draw()
        resume.set()
        assert totals(tracing.result()) == (28, 3 * 16)
    assert described(layer) == trained
    assert all(a != b for a, b in zip(numbers, draw(), strict=True))


def test_the_trace_sees_its_own_writes():
    def forward(m, x):
        early = m.weight[:2]
        m.weight.add_(1)
        return x[:2] * early * m.weight.tolist()[0]

    net = Fn(forward, weight=nn.Parameter(torch.ones(3), requires_grad=False))
    assert graphconv.run(graphconv.trace(net, torch.ones(3)))["output"][0].tolist() == [4, 4]
    assert net.weight.tolist() == [1, 1, 1]
