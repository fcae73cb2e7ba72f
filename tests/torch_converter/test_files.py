"""Exported programs, TorchScript and pickled modules, good and bad."""

import importlib
import json
import random
import subprocess
import sys
import zipfile

import numpy as np
import pytest

import graphconv
from graphconv import GraphconvError
from tests.support import TWINS, expected, older_than, twin_module
from tests.torch_converter.checks import Fn, assert_close, names, native_outputs, step_outputs, torch, totals, uncounted

nn, Dim = torch.nn, torch.export.Dim
LENET = TWINS / "lenet/torch.pt2"
pytestmark = pytest.mark.filterwarnings("ignore::FutureWarning", "ignore::DeprecationWarning")


@pytest.fixture(params=["file", "object"])
def export(request, tmp_path):
    """Exports a module, and returns what `load` takes."""

    def exported(net, *inputs, **options):
        program = torch.export.export(net, inputs, strict=False, **options)
        if request.param == "object":
            return program
        with (tmp_path / "my nét").open("wb") as file:
            torch.export.save(program, file)
        return tmp_path / "my nét"

    return exported


def rewritten(source, target, change):
    with zipfile.ZipFile(source) as old, zipfile.ZipFile(target, "w") as new:
        for name in old.namelist():
            new.writestr(name, change(name, old.read(name)))
    return target


def test_a_pt2_is_counted_without_importing_torch():
    code = "import sys, graphconv as g; print(g.measure(g.load(sys.argv[1])).totals.macs, 'torch' in sys.modules)"
    printed = subprocess.run([sys.executable, "-c", code, LENET], capture_output=True, text=True, check=True).stdout
    assert printed.split() == [str(expected("lenet")["macs"]), "False"]


class Sequences(nn.Module):
    def __init__(self):
        super().__init__()
        self.head = nn.Linear(4, 2)

    def forward(self, x):
        return {"scores": self.head(x[:, ::2].reshape(x.shape[0] * ((x.shape[1] + 1) // 2), 4))}


def test_dynamic_shapes(export):
    net = Sequences()
    source = export(net, torch.ones(3, 9, 4), dynamic_shapes=({0: Dim("batch", max=50), 1: Dim.AUTO},))
    graph = graphconv.load(source)
    assert (totals(graph), graph.open_batch, graph.outputs[0].name) == ((10, 1 * 5 * 8), True, "scores")
    assert "counts as 9" in " ".join(graph.notes)
    assert totals(graphconv.load(source, shapes={"x": (7, 12, 4)})) == (10, 7 * 6 * 8)
    x = torch.randn(2, 5, 4)
    assert_close(native_outputs(graph, x), [net(x)["scores"]])
    with pytest.raises(GraphconvError, match="cannot be 51"):
        graphconv.load(source, shapes=(51, 9, 4))


def test_a_static_program_takes_another_shape_where_its_ops_allow():
    assert totals(graphconv.load(LENET, shapes=(6, 1, 28, 28)))[1] == 3 * expected("lenet")["macs"]
    with pytest.raises(GraphconvError, match=r"exported for 2x1x28x28.*fc1"):
        graphconv.load(LENET, shapes=(2, 1, 64, 64))


def test_tied_weights_buffers_constants_and_no_grad_blocks(export):
    def forward(m, ids):
        with torch.no_grad():
            shift = m.table * 2 + torch.tensor([1.0, 2, 3, 4])
        return m.head(m.embed(ids) + shift).masked_fill(ids[..., None] == 0, float("-inf")).to(torch.bfloat16).float()

    net = Fn(forward, embed=nn.Embedding(5, 4), head=nn.Linear(4, 5, False))
    net.head.weight = net.embed.weight
    net.register_buffer("table", torch.ones(4, dtype=torch.bfloat16), persistent=False)
    ids = torch.tensor([[0, 3]])
    graph = graphconv.load(export(net, ids))
    assert totals(graph) == (20, 2 * 20)
    assert_close(native_outputs(graph), [net(ids)])


def test_both_branches_of_a_cond_are_drawn_and_neither_is_counted(export):
    net = Fn(lambda m, x: torch.cond(x.sum() > 0, lambda x: m.head(x), lambda x: x.cos(), (x,)), head=nn.Linear(3, 3))
    graph = graphconv.load(export(net, torch.ones(2, 3)))
    assert uncounted(graph) == dict.fromkeys(("linear", "cos"), "how often it runs depends on the data")
    for x in (torch.ones(2, 3), -torch.ones(2, 3)):
        assert_close(native_outputs(graph, x) + step_outputs(graph, [x]), [net(x)] * 2)


def test_a_mapped_body_counts_once_per_row():
    mapped = importlib.import_module("functorch.experimental.control_flow").map
    net = Fn(lambda x, w: mapped(lambda row, w: row @ w, x, w))
    program = torch.export.export(net, (torch.ones(5, 2, 3), torch.ones(3, 4)), strict=False)
    assert totals(graphconv.load(program)) == (0, 5 * 2 * 3 * 4)


def test_sizes_that_depend_on_the_data(export):
    net = Fn(lambda m, x: m.head(x[x[:, 0] > 0]) * (x.sum().item() + 1), head=nn.Linear(2, 2))
    x = torch.tensor([[1.0, 2], [-1, 2]])
    graph = graphconv.load(export(net, x))
    assert "not known before the net runs" in uncounted(graph)["linear"]
    assert_close(native_outputs(graph, x), [net(x)])


def test_random_ops_draw_as_the_module_does_and_leave_the_state_alone(export):
    net, x = Fn(lambda x: torch.rand_like(x) - torch.rand_like(x)), torch.ones(4)
    assert_close(native_outputs(graphconv.load(export(net, x)), x), [net(x)])


def test_graph_modules_need_no_inputs():
    net, inputs = twin_module("lenet")
    program = torch.export.export(net, tuple(inputs))
    propagated = torch.fx.symbolic_trace(net)
    importlib.import_module("torch.fx.passes.shape_prop").ShapeProp(propagated).propagate(*inputs)
    for module in (program.module(), propagated):
        graph = graphconv.load(module)
        assert totals(graph) == (expected("lenet")["params"], expected("lenet")["macs"])
        assert "conv1/conv2d" in names(graph)


def test_an_exported_module_with_keyword_inputs():
    program = torch.export.export(nn.Bilinear(2, 3, 4), (torch.ones(1, 2),), {"input2": torch.ones(1, 3)})
    assert totals(graphconv.load(program.module())) == (28, 4 * 2 * 3 + 4 * 3)


def test_other_weights_for_a_pt2(tmp_path):
    net, inputs = twin_module("lenet")
    nn.init.normal_(net.fc3.weight)
    torch.save(net.state_dict(), tmp_path / "new.pt")
    assert_close(native_outputs(graphconv.load(LENET, weights=tmp_path / "new.pt"), inputs), [net(*inputs)])


def test_pickled_weights_are_counted_but_only_read_with_trust(tmp_path):
    net, inputs = twin_module("lenet")
    torch.save(net.conv1.weight, tmp_path / "weight")

    def pickled(name, data):
        if name.endswith("model_weights_config.json"):
            return data.replace(b'"use_pickle": false', b'"use_pickle": true', 1)
        return (tmp_path / "weight").read_bytes() if name.endswith("weight_0") else data

    path = rewritten(LENET, tmp_path / "pickled.pt2", pickled)
    graph = graphconv.load(path)
    assert totals(graph)[0] == expected("lenet")["params"]
    with pytest.raises(GraphconvError, match="--trust"):
        graphconv.run(graph)
    assert_close(native_outputs(graphconv.load(path, trust=True)), [net(*inputs)])


def test_an_unknown_op_of_a_file_only_runs_with_trust(tmp_path):
    path = rewritten(LENET, tmp_path / "odd.pt2", lambda _, data: data.replace(b"aten.relu.", b"aten.from_file."))
    graph = graphconv.load(path)
    assert "from_file" in uncounted(graph)
    with pytest.raises(GraphconvError, match="--trust"):
        graphconv.run(graph)


def test_a_damaged_pt2_is_refused_or_read(tmp_path):
    with zipfile.ZipFile(LENET) as file:
        text = file.read("torch/models/model.json")
    choose, refused = random.Random(0), 0
    for _ in range(150):
        holder = document = json.loads(text)
        key = "graph_module"
        while isinstance(holder[key], dict | list) and holder[key] and choose.random() < 0.9:
            holder = holder[key]
            key = choose.choice(list(holder) if isinstance(holder, dict) else range(len(holder)))
        holder[key] = choose.choice([None, -1, 2**70, "x", [], {}, 1.5, [[]], {"as_tensor": {"name": "relu"}}])
        damaged = json.dumps(document).encode()
        path = rewritten(LENET, tmp_path / "bad", lambda _, data, damaged=damaged: damaged if data == text else data)
        try:
            graphconv.measure(graphconv.load(path)).to_dict()
        except GraphconvError:
            refused += 1
    assert 0 < refused < 150


@pytest.mark.parametrize("file", ["torch.pt2", "torch.pt"])
def test_a_truncated_file(tmp_path, file):
    (tmp_path / file).write_bytes((TWINS / "lenet" / file).read_bytes()[:9000])
    with pytest.raises(GraphconvError, match="cut short"):
        graphconv.load(tmp_path / file, trust=True)


def test_a_script_needs_trust_and_knows_its_traced_shapes():
    with pytest.raises(GraphconvError, match=r"TorchScript.*--trust"):
        graphconv.load(TWINS / "encoder/torch.pt")
    assert totals(graphconv.load(TWINS / "encoder/torch.pt", trust=True))[1] == expected("encoder")["macs"]


def test_a_script_says_which_layer_refuses_a_shape():
    with pytest.raises(GraphconvError, match=r"conv1 raised .*channels"):
        graphconv.load(TWINS / "lenet/torch.pt", shapes=(1, 3, 28, 28), trust=True)


class Looping(nn.Module):
    def __init__(self):
        super().__init__()
        self.down, self.up = (nn.ModuleList([nn.Linear(2, 2)]) for _ in range(2))

    def forward(self, x, times: int = 3):
        for _ in range(times):
            x = self.down[0](x).relu()
        return self.up[0](x) if x.sum() >= 0 else x


def test_a_scripted_module_keeps_its_lists_and_its_control_flow(tmp_path):
    torch.jit.script(Looping()).save(tmp_path / "net.pt")
    graph = graphconv.load(tmp_path / "net.pt", shapes=(1, 2), trust=True)
    assert totals(graph) == (12, 4 * 4)
    assert {"down/0/linear_2", "relu", "up/0/linear"} <= names(graph)
    with pytest.raises(GraphconvError, match="give the shape of x"):
        graphconv.load(tmp_path / "net.pt", trust=True)


def test_a_frozen_script_still_has_parameters():
    net, inputs = twin_module("lenet")
    graph = graphconv.trace(torch.jit.freeze(torch.jit.trace(net, inputs)), *inputs)
    assert totals(graph) == (expected("lenet")["params"], expected("lenet")["macs"])


@pytest.mark.parametrize("zipped", [True, False])
def test_checkpoints_and_pickled_modules(tmp_path, zipped):
    net = nn.Sequential(nn.Linear(3, 2))
    torch.save(net.state_dict(), tmp_path / "weights.pth", _use_new_zipfile_serialization=zipped)
    torch.save({"epoch": 3, "model": net}, tmp_path / "module.pth", _use_new_zipfile_serialization=zipped)
    with pytest.raises(GraphconvError, match=r"no graph.*--weights"):
        graphconv.load(tmp_path / "weights.pth")
    with pytest.raises(GraphconvError, match=r"pickled module.*--trust"):
        graphconv.load(tmp_path / "module.pth", shapes=(1, 3))
    graph = graphconv.load(tmp_path / "module.pth", shapes=(1, 3), trust=True)
    assert_close(native_outputs(graph, np.ones((1, 3))), [net(torch.ones(1, 3))])


@pytest.mark.skipif(older_than("torch", 2, 8), reason="older releases cannot leave a number open")
def test_an_open_number_among_the_inputs(export):
    class Head(nn.Linear):
        def forward(self, x, rows):
            return super().forward(x[:rows])

    x = torch.randn(5, 8)
    graph = graphconv.load(export(net := Head(8, 4), x, 3, dynamic_shapes=(None, Dim.DYNAMIC)))
    assert totals(graph) == (36, 3 * 32)
    assert "rows is an open number and counts as 3" in graph.notes[0]
    assert_close(native_outputs(graph, x), [net(x, 3)])
