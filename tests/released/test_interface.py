"""Every name, argument, flag and JSON key that the docs of release 0.1.0 name is still there."""

import csv
import importlib
import inspect
import io
import json
import os
import pickle
import shutil
from pathlib import Path

import numpy as np
import pytest

import graphconv
from graphconv.cli import main
from tests.support import TWINS, graphconv_command, twin_io

LENET, PORT = str(TWINS / "lenet/megengine.mge"), str(TWINS / "lenet/nnabla.nnp")
FAULTY, NO_WEIGHTS = str(TWINS / "lenet/faults/avg_for_max.nnp"), str(TWINS / "lenet/nnabla.nntxt")

_LOAD = "shapes=None, weights=None, network=None, trust=False"
_DIFF = f"inputs=None, static=False, ignore_weights=False, rtol=None, atol=None, map=(), allow=(), {_LOAD}"
SIGNATURES = {
    "graphconv:load": f"source, *, {_LOAD}",
    "graphconv:trace": "module, /, *args, **kwargs",
    "graphconv:measure": "graph, inputs=None, *, values=False",
    "graphconv:run": "graph, inputs=None",
    "graphconv:diff": f"a, b, *, {_DIFF}",
    "graphconv:testing.assert_same": "a, b, **options",
    "graphconv:to_node_defs": "graph",
    "graphconv:view": "graph, other=None, *, port=None, open_in_browser=True, reuse_server=True, **options",
    "graphconv:TBGraphWriter": "log_dir='log_out', comment=''",
    "graphconv:TBGraphWriter.from_module": "self, module, /, *args, **kwargs",
    "graphconv:TBGraphWriter.from_variable": "self, leaf, output_name='output', *, model=None",
    "graphconv:TBGraphWriter.from_onnx": "self, model_or_path, **options",
    "graphconv:TBGraphWriter.from_megengine": "self, path, **options",
    "graphconv:TBGraphWriter.from_graph_def": "self, graph_def, **options",
    "graphconv:TBGraphWriter.from_graph": "self, graph",
    "graphconv:explorer.ModelExplorerServer": "open_in_browser=True, port=None",
    "graphconv:explorer.SingletonModelExplorerServer": "open_in_browser=True, port=None",
    "graphconv_torch:visualize": "visualizable, reuse_server=True, no_open_in_browser=False, **kwargs",
    "graphconv_torch:visualize_graph": "graph_module, exported_program, reuse_server=True, no_open_in_browser=False",
    "graphconv_megengine:visualize": "model_path, log_path, input=None, inp_dict=None, cal_params=True, "
    "cal_flops=True, cal_activations=True, logging_to_stdout=True, bar_length_max=20",
    "graphconv.convert:Converter.recognises": "self, path, head",
    "graphconv.convert:Converter.read": "self, path, options",
    "graphconv.convert:Converter.from_object": "self, thing, options",
    "graphconv.convert:Converter.trace": "self, module, args, kwargs",
    "graphconv.convert:Converter.from_variables": "self, leaves, names, model",
    "graphconv.convert:GraphBuilder.input": "self, name, shape, dtype",
    "graphconv.convert:GraphBuilder.stored": "self, role, name, type, data, *, scope=None",
    "graphconv.convert:GraphBuilder.op": "self, op, inputs, meaning, *, outputs, attrs, scope, name",
    "graphconv.convert:GraphBuilder.output": "self, value, name='output'",
    "graphconv.convert:GraphBuilder.note": "self, text",
    "graphconv.convert:GraphBuilder.finish": "self",
    "graphconv.ops:items": "value",
}
FIGURES = {"params", "unused_params", "param_bytes", "buffers", "buffer_bytes", "macs", "flops", "activations"}
FIGURES |= {"activation_bytes", "bytes_read", "bytes_written"}


@pytest.mark.parametrize("name", SIGNATURES)
def test_a_released_call_still_binds(name):
    module, _, path = name.partition(":")
    thing = importlib.import_module(module)
    for attribute in path.split("."):
        thing = getattr(thing, attribute)
    now = list(inspect.signature(thing).parameters.values())
    then = list(inspect.signature(eval(f"lambda {SIGNATURES[name]}: None")).parameters.values())
    by_name = {parameter.name: parameter for parameter in now}
    for place, old in enumerate(then):
        if old.kind in (old.VAR_POSITIONAL, old.VAR_KEYWORD, old.POSITIONAL_ONLY):
            assert old.kind in {parameter.kind for parameter in now}
            continue
        assert old.name in by_name
        assert old.kind is old.KEYWORD_ONLY or (now[place].name, now[place].kind) == (old.name, old.kind)
        assert old.default is old.empty or by_name[old.name].default == old.default
    added = [new for new in now[len(then) :] if new.kind not in (new.VAR_POSITIONAL, new.VAR_KEYWORD)]
    assert [new.name for new in added if new.default is new.empty] == []


def test_graph_report_and_run():
    graph = graphconv.load(PORT, shapes=(1, 1, 28, 28))
    assert isinstance(graph, graphconv.Graph)
    assert (graph.framework, len(graph.inputs), len(graph.outputs)) == ("nnabla", 1, 1)
    conv = next(node for node in graph.nodes if node.name == "conv1/Convolution")
    assert (conv.op, list(conv.attrs["stride"])) == ("Convolution", [1, 1])
    assert (conv.inputs[0].shape, conv.outputs[0].dtype) == ((1, 1, 28, 28), "float32")
    assert graphconv.run(graph)["conv1/Convolution"][0].shape == (1, 6, 28, 28)
    report = graphconv.measure(graph)
    assert "conv1" in report.table(depth=1, sort="params", top=5)
    assert "conv1" in str(report)
    assert "conv1" in report.to_html()
    assert "<iframe" in report._repr_html_()
    columns = {"name", "op", "output_shapes", "receptive_field", "stride", "uncounted", "macs_share", *FIGURES}
    assert set(next(csv.reader(io.StringIO(report.to_csv())))) >= columns
    with pytest.raises(graphconv.GraphconvError):
        graphconv.load("no such file")


def test_the_keys_of_a_run():
    data = graphconv.measure(graphconv.load(LENET), values=True).to_dict()
    assert data["schema"] == 1
    assert data["values"].items() >= {"inputs": "random", "first_nan": None, "first_inf": None}.items()
    assert data["nodes"][-1]["values"][0].keys() >= {"mean", "std", "min", "max", "nans", "infs"}


def test_the_keys_of_a_comparison():
    result = graphconv.diff(LENET, FAULTY)
    first, data = result.differences[0], result.to_dict()
    assert (result.verdict, data["verdict"], data["schema"]) == ("different", "different", 1)
    assert data["differences"][0].items() >= {"kind": first.kind, "a": first.a, "message": first.message}.items()
    assert data["differences"][0]["b"] == first.b
    assert data["pairs"][0].keys() >= {"a", "b", "max_abs_error"}
    assert data["parameters"][0].keys() >= {"a", "b", "transform", "numpy"}
    assert isinstance(data["notes"], list)
    assert "<iframe" in result._repr_html_()
    allowed = graphconv.diff(LENET, FAULTY, allow=[first.kind]).to_dict()["allowed"]
    assert allowed[0].keys() >= {"kind", "a", "b", "message"}
    assert graphconv.diff(LENET, NO_WEIGHTS).to_dict()["undecided"][0].keys() >= {"a", "b", "reason"}
    with pytest.raises(AssertionError):
        graphconv.testing.assert_same(LENET, FAULTY)


_SORTS = ["params", "macs", "flops", "activations", "param_bytes", "activation_bytes", "bytes_read", "bytes_written"]
_SECTIONS = "--cal_params --cal_flops --cal_activations --logging_to_stdout"
_ANALYSER = pytest.mark.needs("torch")
COMMANDS = [
    ("a.mge --shape 1x1x28x28:float32 --trust --debug --depth 1 --top 3 --values", 0, []),
    ("megengine a.mge --input x.npy --json r.json --csv r.csv --html r.html", 0, ["r.json", "r.csv", "r.html"]),
    ("nnabla b.nnp --log runs", 0, ["runs/b.nnp/*tfevents*"]),
    ("b.nnp --log runs --run named", 0, ["runs/named/*tfevents*"]),
    *((f"a.mge --sort {figure}", 0, []) for figure in [*_SORTS, "buffers"]),
    (f"megengine a.mge --log_path d --load_input_data x.pkl --bar_length_max 9 {_SECTIONS}", 0, ["d/*tfevents*"]),
    ("megengine a.mge --all", 0, ["log/*tfevents*"]),
    ("compare a.mge b.nnp --input x.npy --rtol 1e-4 --atol 1e-5 --json c.json --html c.html", 0, ["c.json", "c.html"]),
    ("compare a.mge b.nnp --static --ignore-weights --shape-a 1,1,28,28 --shape-b 1,1,28,28 --map fc1=fc1", 0, []),
    ("compare a.mge faulty.nnp --log runs", 1, ["runs/a.mge/*tfevents*", "runs/faulty.nnp/*tfevents*"]),
    ("compare a.mge faulty.nnp --allow operator", 0, []),
    ("compare a.mge b.nntxt", 3, []),
    ("b.nnp --network absent", 2, []),
    pytest.param("torch --path nets.py --name LeNet --shape 1,1,28,28 --out o.csv", 0, ["o.csv"], marks=_ANALYSER),
    pytest.param("torch nets.py LeNet 1,1,28,28 --train", 0, ["pytorch_analyse.csv"], marks=_ANALYSER),
    pytest.param("torch.nn:Linear --class_args 3,4 --shape 1,3", 0, [], marks=_ANALYSER),
    pytest.param("compare nets.py:LeNet b.nnp --weights-a w.npz", 0, [], marks=_ANALYSER),
]


@pytest.mark.parametrize(("command", "code", "written"), COMMANDS)
def test_a_released_command(command, code, written, tmp_path, monkeypatch):
    files = {"a.mge": LENET, "b.nnp": PORT, "faulty.nnp": FAULTY, "b.nntxt": NO_WEIGHTS}
    files |= {"nets.py": TWINS / "make/torch_nets.py", "w.npz": TWINS / "lenet/weights.npz"}
    for name, source in files.items():
        shutil.copy(source, tmp_path / name)
    image = twin_io("lenet")[0][0]
    np.save(tmp_path / "x.npy", image)
    (tmp_path / "x.pkl").write_bytes(pickle.dumps(image))
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    assert main(command.split()) == code
    assert [pattern for pattern in written if not list(tmp_path.glob(pattern))] == []


def test_the_flags_of_view(capsys):
    with pytest.raises(SystemExit):
        main(["view", "--help"])
    flags = {"--port", "--no-browser", "--static", "--ignore-weights", "--shape", "--weights", "--input", "--trust"}
    assert set(capsys.readouterr().out.split()) >= flags


def test_the_released_example_converter(tmp_path):
    example = Path(__file__).with_name("example-converter")
    shutil.copy(example / "graphconv_layers.py", tmp_path)
    metadata = tmp_path / "graphconv_layers-1.0.dist-info"
    metadata.mkdir()
    (metadata / "METADATA").write_text("Metadata-Version: 2.1\nName: graphconv-layers\nVersion: 1.0\n")
    (metadata / "entry_points.txt").write_text("[graphconv.converters]\nlayers = graphconv_layers:LayersConverter\n")
    environment = {**os.environ, "PYTHONPATH": os.pathsep.join([str(tmp_path), os.environ.get("PYTHONPATH", "")])}
    arguments = ["layers", example / "net.layers", "--shape", "3,4", "--json", "-", "--log", tmp_path / "runs"]
    report = json.loads(graphconv_command(*arguments, env=environment).stdout)
    assert (report["totals"]["params"], report["totals"]["macs"]) == (4 * 8 + 8 * 2, 3 * (4 * 8 + 8 * 2))
    assert [node["name"] for node in report["nodes"]][:4] == ["x", "hidden/weight", "hidden/dense", "hidden/relu"]
