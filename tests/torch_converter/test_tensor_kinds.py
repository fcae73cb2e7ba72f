"""Nets whose tensors are not plain: sharded, quantised by a subclass, jagged, sparse, or in oneDNN's layout."""

import importlib

import pytest

import graphconv
from tests.support import older_than
from tests.torch_converter.checks import (
    Fn,
    assert_close,
    names,
    native_outputs,
    report,
    step_outputs,
    torch,
    totals,
    uncounted,
)

nn = torch.nn
pytestmark = pytest.mark.filterwarnings("ignore")
PARAMS, MACS = (4 * 6 + 6) + (6 * 2 + 2), 3 * (4 * 6 + 6 * 2)


def mlp():
    torch.manual_seed(0)
    return nn.Sequential(nn.Linear(4, 6), nn.ReLU(), nn.Linear(6, 2))


@pytest.fixture(scope="module")
def mesh():
    """Two ranks that exist in this process alone."""
    if older_than("torch", 2, 9):
        pytest.skip("the fake ranks of older releases leave what they exchange unfilled")
    store = importlib.import_module("torch.testing._internal.distributed.fake_pg").FakeStore()
    torch.distributed.init_process_group("fake", rank=0, world_size=2, store=store)
    yield importlib.import_module("torch.distributed.device_mesh").init_device_mesh("cpu", (2,))
    torch.distributed.destroy_process_group()


def fsdp2(mesh, **options):
    fully_shard, net = importlib.import_module("torch.distributed.fsdp").fully_shard, mlp()
    fully_shard(net[0], mesh=mesh, **options)
    return fully_shard(net, mesh=mesh, **options)


def fsdp1(_mesh, **options):
    wrapper, net = importlib.import_module("torch.distributed.fsdp").FullyShardedDataParallel, mlp()
    net[0] = wrapper(net[0], device_id=torch.device("cpu"), **options)
    return wrapper(net, device_id=torch.device("cpu"), **options)


def tensor_parallel(mesh):
    parallel = importlib.import_module("torch.distributed.tensor.parallel")
    return parallel.parallelize_module(mlp(), mesh, {"0": parallel.ColwiseParallel(), "2": parallel.RowwiseParallel()})


SHARDED = {
    "fsdp2": fsdp2,
    "fsdp2 kept whole": lambda mesh: fsdp2(mesh, reshard_after_forward=False),
    "fsdp1": fsdp1,
    "fsdp1 with its parameters": lambda mesh: fsdp1(mesh, use_orig_params=True),
    "tensor parallel": tensor_parallel,
}


def train(net, x, steps, between=lambda: None):
    """The losses of some steps. `between` is called before each forward and each backward pass."""
    optimiser, losses = torch.optim.SGD(net.parameters(), 0.1), []
    for _ in range(steps):
        between()
        loss = net(x).square().sum()
        between()
        loss.backward()
        optimiser.step()
        optimiser.zero_grad()
        losses.append(loss.item())
    return losses


@pytest.mark.parametrize("kind", SHARDED)
def test_a_sharded_net_trains_on_as_if_it_had_not_been_traced(mesh, kind):
    net, x, graphs = SHARDED[kind](mesh), torch.ones(3, 4), []

    def trace_well_and_badly():
        graphs.append(graphconv.trace(net, x))
        with pytest.raises(graphconv.GraphconvError):
            graphconv.trace(net, torch.ones(3, 5))

    assert train(net, x, 2, trace_well_and_badly) == train(SHARDED[kind](mesh), x, 2)
    for graph in graphs:
        if kind == "tensor parallel":
            assert totals(graph) == ((4 * 3 + 3) + (3 * 2 + 2), MACS // 2)
            assert f"one rank. The whole net has {PARAMS} parameters" in graph.notes[0]
            assert "2/all_reduce" in names(graph)
        else:
            assert totals(graph) == (PARAMS, MACS)
            assert {"0/all_gather", "0/weight", "2/linear"} <= names(graph)
        assert report(graph)["totals"]["unused_params"] == 0
    assert_close(native_outputs(graphs[-1]), [net(x) + 0])


@pytest.mark.parametrize("kind", SHARDED)
def test_a_training_step_of_a_sharded_net_is_undone(mesh, kind):
    net, x = SHARDED[kind](mesh), torch.ones(3, 4)
    optimiser = torch.optim.SGD(net.parameters(), 0.1)

    def step(x):
        net(x).sum().backward()
        optimiser.step()

    macs = 3 * MACS - 3 * 4 * 6  # the input needs no gradient
    assert report(graphconv.trace(step, x))["totals"]["macs"] == (macs // 2 if kind == "tensor parallel" else macs)
    assert train(net, x, 2) == train(SHARDED[kind](mesh), x, 2)


def test_collectives_are_drawn_and_free(mesh):
    def forward(m, x):
        parts = [torch.empty_like(x) for _ in range(2)]
        torch.distributed.all_gather(parts, x)
        torch.distributed.all_reduce(m.total)
        return m.head(torch.cat(parts))

    net = Fn(forward, head=nn.Linear(4, 2))
    net.register_buffer("total", torch.ones(2))
    graph = graphconv.trace(net, torch.ones(3, 4))
    assert totals(graph) == (10, 6 * 8)
    assert report(graph)["totals"]["flops"] == 2 * 6 * 8 + 6 * 2
    assert {"allgather", "allreduce"} <= names(graph)
    assert "one rank" in graph.notes[0]


@pytest.mark.needs("torchao")
@pytest.mark.parametrize("form", ["live", "program", "file"])
def test_torchao_weights_are_used_at_the_bytes_that_they_hold(form, tmp_path):
    ao = importlib.import_module("torchao.quantization")
    net, x = nn.Sequential(nn.Linear(32, 64), nn.ReLU(), nn.Linear(64, 32)), torch.randn(3, 32)
    ao.quantize_(net, ao.Int8WeightOnlyConfig())
    if form == "live":
        graph = graphconv.trace(net, x)
    else:
        program = torch.export.export(net, (x,))
        torch.export.save(program, tmp_path / "net.pt2")
        graph = graphconv.load(program if form == "program" else tmp_path / "net.pt2")
    assert totals(graph) == (4096 + 96, 3 * 4096)
    figures = report(graph)["totals"]
    # Each of the 96 rows has a float32 bias, a float32 scale and an int8 zero point.
    assert (figures["unused_params"], figures["param_bytes"]) == (0, 4096 + 96 * (4 + 4 + 1))
    assert_close(native_outputs(graph, x) + step_outputs(graph, [x]), [net(x)] * 2)


class Nibbles(torch.Tensor):
    """Two 4-bit values in each byte, and only `linear` to compute with them."""

    def __new__(cls, packed):
        return torch.Tensor._make_wrapper_subclass(cls, (len(packed), packed.shape[1] * 2))

    def __init__(self, packed):
        self.packed, self.scale = packed, torch.tensor(0.5)

    @classmethod
    def __torch_function__(cls, func, types, args=(), kwargs=None):
        if func is not nn.functional.linear:
            return torch._C._disabled_torch_function_impl(func, types, args, kwargs or {})
        x, weight, bias = args
        return func(x, torch.cat([weight.packed // 16, weight.packed % 16], 1) * weight.scale, bias)

    @classmethod
    def __torch_dispatch__(cls, func, types, args=(), kwargs=None):
        return cls(args[0].packed)


def test_a_packed_weight_counts_the_parameters_that_it_stands_for():
    net, x = nn.Linear(8, 3, bias=False), torch.randn(2, 8)
    net.weight = nn.Parameter(Nibbles(torch.arange(12, dtype=torch.uint8).reshape(3, 4) * 20), requires_grad=False)
    graph = graphconv.trace(net, x)
    assert totals(graph) == (24, 2 * 24)
    assert (report(graph)["totals"]["unused_params"], report(graph)["totals"]["param_bytes"]) == (0, 12 + 4)
    assert_close(native_outputs(graph), [net(x)])


def test_a_subclass_that_only_tags_its_tensors():
    class Tagged(torch.Tensor):
        pass

    net, x = mlp(), torch.randn(3, 4).as_subclass(Tagged)
    graph = graphconv.trace(net, x)
    assert totals(graph) == (PARAMS, MACS)
    assert_close(native_outputs(graph) + step_outputs(graph, [x]), [net(x)] * 2)


def test_fake_tensors():
    with importlib.import_module("torch._subclasses").FakeTensorMode():
        net, x = mlp(), torch.ones(3, 4)
    assert totals(graphconv.trace(net, x)) == (PARAMS, MACS)


@pytest.mark.skipif(older_than("torch", 2, 7), reason="a layer norm of a jagged tensor cannot be traced there")
def test_a_jagged_batch_counts_its_rows():
    net = Fn(lambda m, x: m.norm(m.body(x)) + 1, body=mlp(), norm=nn.LayerNorm(2))
    x = torch.nested.nested_tensor([torch.randn(2, 4), torch.randn(3, 4)], layout=torch.jagged)
    graph = graphconv.trace(net, x)
    assert totals(graph) == (PARAMS + 4, MACS // 3 * 5)
    assert_close(native_outputs(graph)[:1], [net(x).values()])
    assert graphconv.diff(graph, graphconv.trace(net, x)).verdict == "same"


def test_a_strided_nested_batch_is_a_lower_bound():
    graph = graphconv.trace(mlp(), torch.nested.nested_tensor([torch.randn(2, 4), torch.randn(3, 4)]))
    assert "linear" in uncounted(graph)


@pytest.mark.parametrize("layout", [torch.sparse_coo, torch.sparse_csr, torch.sparse_csc])
@pytest.mark.parametrize("multiply", [torch.matmul, torch.sparse.mm, lambda a, h: torch.addmm(h, a, h)])
def test_a_sparse_product_counts_its_stored_entries(layout, multiply):
    net = Fn(lambda m, x, adjacency: multiply(adjacency, m.a(x)), a=nn.Linear(4, 6))
    x, adjacency = torch.randn(100, 4), torch.eye(100).to_sparse(layout=layout)
    graph = graphconv.trace(net, x, adjacency)
    assert totals(graph) == (30, 100 * 4 * 6 + 100 * 6)
    assert_close(native_outputs(graph), [net(x, adjacency)])


def test_a_sparse_weight_is_left_as_it_was():
    def forward(m, x):
        m.weight.mul_(2)
        return m.weight.t() @ x

    net = Fn(forward, weight=nn.Parameter(torch.eye(5).to_sparse(), requires_grad=False))
    graph = graphconv.trace(net, torch.ones(5, 3))
    assert totals(graph) == (25, 5 * 3)
    assert report(graph)["totals"]["param_bytes"] == 5 * (4 + 2 * 8)
    assert torch.equal(net.weight.to_dense(), torch.eye(5))
    assert_close(native_outputs(graph), [torch.full((5, 3), 2.0)])


class Mobile(nn.Module):
    def __init__(self):
        super().__init__()
        layers = (nn.Conv2d(2, 4, 3), nn.BatchNorm2d(4), nn.Hardswish(), nn.Conv2d(4, 4, 1, groups=2), nn.ReLU6())
        self.body, self.gate, self.head = nn.Sequential(*layers), nn.Conv2d(4, 4, 1), nn.Linear(4, 3)

    def forward(self, x):
        h = self.body(x)
        return self.head((h * nn.functional.hardsigmoid(self.gate(h.mean([2, 3], keepdim=True))) + h) * 2.0)


@pytest.mark.parametrize("freeze", [torch.jit.freeze, torch.jit.optimize_for_inference])
def test_a_frozen_script_inside_a_module(freeze):
    inner, x = Mobile().eval(), torch.randn(1, 2, 6, 6)
    graph = graphconv.trace(Fn(lambda m, x: m.inner(x), inner=freeze(torch.jit.script(inner))), x)
    # The batch norm is folded into the first convolution.
    assert totals(graph) == (76 + 12 + 20 + 15, 64 * 18 + 64 * 2 + 16 + 16 * 12)
    assert_close(native_outputs(graph) + step_outputs(graph, [x]), [inner(x)] * 2)


def test_modules_in_onednn_layout():
    net, x = nn.Sequential(nn.Conv2d(2, 3, 3), nn.ReLU(), nn.MaxPool2d(2), nn.Linear(2, 5)), torch.randn(1, 2, 6, 6)
    wanted = net.eval()(x)
    graph = graphconv.trace(importlib.import_module("torch.utils.mkldnn").to_mkldnn(net), x.to_mkldnn())
    assert totals(graph) == (57 + 15, 48 * 18 + 6 * 10)
    assert_close(native_outputs(graph) + step_outputs(graph, [x]), [wanted] * 2)
