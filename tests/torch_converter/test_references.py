"""Nets named as `file.py:Name` or `package.module:Name`, with their arguments, shapes and weights."""

import argparse
import importlib
import shutil
import zipfile

import numpy as np
import pytest

import graphconv
from graphconv import GraphconvError
from graphconv.convert import InputSpec, LoadOptions
from graphconv.convert.options import shape_specs
from graphconv.loading import load_with
from graphconv_torch.read.references import parse_class_args
from tests.support import TWINS
from tests.torch_converter.checks import assert_close, native_outputs, torch, totals

MODEL = """
import argparse
from torch import nn
from layers import WIDTH

argparse.ArgumentParser().parse_args()
print("importing")

class Net(nn.Module):
    def __init__(self, classes=2, bias=True):
        super().__init__()
        self.head, self.drop = nn.Linear(WIDTH, classes, bias), nn.Dropout()

    def forward(self, x):
        print("running")
        return self.drop(self.head(x))

class Text(nn.Module):
    def __init__(self):
        super().__init__()
        self.embed = nn.Embedding(9, 4)

    def forward(self, words, scale=None, *, hidden=None):
        h = self.embed(words)
        return h if hidden is None else h.masked_fill(hidden, 0)

def make(classes):
    return Net(classes)

def stops():
    raise SystemExit("no data set")

instance = Net(5)
number = 3
"""


def write_model(folder, width=3, text=MODEL):
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "layers.py").write_text(f"WIDTH = {width}")
    (folder / "model.py").write_text(text)
    return folder / "model.py"


@pytest.fixture
def model(tmp_path):
    return write_model(tmp_path / "my nét")


def load(reference, shapes=(1, 3), **options):
    return load_with(reference, LoadOptions(shape_specs(shapes), **options))


@pytest.mark.parametrize(
    ("name", "arguments", "params"),
    [("Net", None, 8), ("Net", "4 bias=False", 12), ("make", "3", 12), ("instance", None, 20)],
)
def test_a_class_a_factory_or_an_instance(model, capsys, name, arguments, params):
    graph = load(f"{model}:{name}", class_args=arguments)
    graphconv.run(graph)
    assert (totals(graph)[0], graph.mode) == (params, "eval")
    printed = capsys.readouterr()
    assert (printed.out, printed.err.split()) == ("", ["importing", "running", "running"])


def test_train_mode(model):
    graph = load(f"{model}:Net", train=True)
    assert graph.mode == "train"
    assert next(node for node in graph.nodes if node.op == "dropout").attrs["train"]


def test_two_files_have_their_own_neighbours(tmp_path):
    files = [write_model(tmp_path / str(width), width) for width in (3, 5)]
    assert [totals(load(f"{file}:Net", (1, width)))[1] for file, width in zip(files, (3, 5), strict=True)] == [6, 10]


@pytest.mark.parametrize("package", [True, False])
def test_relative_imports(tmp_path, package):
    file = write_model(tmp_path / "nets", text=MODEL.replace("from layers", "from .layers"))
    if package:
        (file.parent / "__init__.py").touch()
    assert totals(load(f"{file}:Net")) == (8, 6)


def test_a_module_of_a_package(model, monkeypatch):
    monkeypatch.chdir(model.parent)
    assert totals(load("model:Net")) == (8, 6)
    assert totals(load("torch.nn:Linear", class_args="3, 4")) == (16, 12)


@pytest.mark.parametrize(
    ("text", "args", "kwargs"),
    [
        ("10 resnet 0.5 None", [10, "resnet", 0.5, None], {}),
        ("[2, 2], (1,), 'a b', depth = 3 name=x=y", [[2, 2], (1,), "a b"], {"depth": 3, "name": "x=y"}),
        ("cfg={'a': [1, ')']} data/file.yaml", ["data/file.yaml"], {"cfg": {"a": [1, ")"]}}),
        ("print(1)", ["print(1)"], {}),
    ],
)
def test_class_args(text, args, kwargs):
    assert parse_class_args(text) == (args, kwargs)


def test_dtypes_are_found_and_shapes_bind_by_name(model):
    graph = load(f"{model}:Text", {"hidden": (2, 5, 4), "words": (2, 5)})
    assert [(node.name, node.outputs[0].dtype) for node in graph.inputs] == [("words", "int64"), ("hidden", "bool")]
    assert 1 < len(np.unique(graph.source.example()[0])) <= 9


def test_given_arrays_are_the_example(model):
    x = np.arange(3.0).reshape(1, 3)
    graph = load_with(f"{model}:Net", LoadOptions((InputSpec("arr_0", x.shape, "float64", x),)))
    assert_close(graph.source.example(), [x])


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("Missing", {}, "has no Missing; it defines: Net, Text, make"),
        ("number", {}, "gives a int"),
        ("make", {}, r"calling make raised TypeError.*--class_args"),
        ("stops", {}, r"SystemExit at model.py:\d+: no data set"),
        ("instance", {"class_args": "1"}, "takes no --class_args"),
        ("Net", {"shapes": None}, "give the shape of x with --shape"),
        ("Net", {"shapes": (1, 4)}, r"head raised RuntimeError.*1x4.*check --shape"),
        ("Net", {"shapes": (10**6, 10**6)}, "over the limit"),
        ("Net", {"shapes": {"y": (1, 3)}}, "no input named y"),
    ],
)
def test_mistakes_get_one_message(model, name, options, message):
    with pytest.raises(GraphconvError, match=message):
        load(f"{model}:{name}", **options)


def test_a_file_that_is_absent_broken_or_names_no_net(model):
    with pytest.raises(GraphconvError, match="there is no file"):
        load(f"{model.parent}/other.py:Net")
    with pytest.raises(GraphconvError, match=r"as in model\.py:Net"):
        load(model)
    model.write_text("def (")
    with pytest.raises(GraphconvError, match="SyntaxError"):
        load(f"{model}:Net")


def save_npz(state, path):
    with path.open("wb") as file:
        np.savez(file, **state)


SAVERS = {
    "state dict": torch.save,
    "old format": lambda state, path: torch.save(state, path, _use_new_zipfile_serialization=False),
    "checkpoint": lambda state, path: torch.save(
        {
            "args": argparse.Namespace(rate=0.1),
            "best": np.float64(0.9),
            "optimizer": {"state": {0: {"step": torch.ones(())}}},
            "model_state": {f"module.{name}": tensor for name, tensor in state.items()},
        },
        path,
    ),
    "safetensors": lambda state, path: importlib.import_module("safetensors.torch").save_file(state, path),
    "npz": save_npz,
}


@pytest.mark.parametrize("saver", SAVERS)
def test_weights_as_people_save_them(model, tmp_path, saver):
    SAVERS[saver]({"head.weight": torch.ones(2, 3), "head.bias": torch.tensor([0.0, 1])}, tmp_path / "weights")
    graph = load(f"{model}:Net", weights=tmp_path / "weights")
    assert_close(native_outputs(graph, np.ones((1, 3))), [np.array([[3.0, 4]])])


class Touches:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return type(self.path).touch, (self.path,)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (lambda _: {"head.weight": torch.ones(2, 3)}, r"lacks head\.bias"),
        (lambda _: {"head.weight": torch.ones(2, 4), "head.bias": torch.ones(2)}, r"size mismatch for head\.weight"),
        (lambda marker: {"head.weight": Touches(marker)}, "--trust"),
    ],
)
def test_weights_that_are_refused(model, tmp_path, content, message):
    torch.save(content(tmp_path / "ran"), tmp_path / "weights.pt")
    with pytest.raises(GraphconvError, match=message):
        load(f"{model}:Net", weights=tmp_path / "weights.pt")
    assert not (tmp_path / "ran").exists()


def zipped(*members):
    def write(path):
        with zipfile.ZipFile(path, "w") as archive:
            for member in members:
                archive.writestr(member, "text")

    return write


def cut_short(path):
    torch.save({"head.weight": torch.ones(2, 3)}, path)
    path.write_bytes(path.read_bytes()[:-30])


@pytest.mark.parametrize(
    ("write", "message"),
    [
        (lambda path: save_npz({}, path), "is empty"),
        (lambda path: path.touch(), "is empty"),
        (lambda path: shutil.copy(TWINS / "lenet/nnabla.nnp", path), "an nnabla model, not a state dict"),
        (lambda path: shutil.copy(TWINS / "lenet/torch.pt2", path), "an exported PyTorch program"),
        (lambda path: shutil.copy(TWINS / "lenet/legacy.onnx", path), "no state dict"),
        (lambda path: shutil.copy(TWINS / "lenet/torch.pt", path), "TorchScript"),
        (zipped("model.pt", "README"), "holds model.pt, README"),
        (cut_short, "cut short"),
    ],
)
def test_a_file_that_is_no_state_dict_is_called_what_it_is(model, tmp_path, write, message):
    write(tmp_path / "weights")
    with pytest.raises(GraphconvError, match=message) as refusal:
        load(f"{model}:Net", weights=tmp_path / "weights")
    assert ("damaged" in str(refusal.value)) == (write is cut_short)
    assert ("--trust" in str(refusal.value)) == (message == "TorchScript")


@pytest.mark.parametrize(
    ("name", "arguments", "example"),
    [
        ("Embedding", "9 4", "1,128:int64"),
        ("Conv1d", "6 4 3 groups=2", "1,6,1024"),
        ("ConvTranspose2d", "5 4 1", "1,5,224,224"),
        ("Linear", "7 2", "1,7"),
        ("GRU", "7 2", "1,128,7"),
    ],
)
def test_the_example_for_a_missing_shape_fits_the_net(name, arguments, example):
    with pytest.raises(GraphconvError, match=f"as in --shape {example}$"):
        load(f"torch.nn:{name}", None, class_args=arguments)
    assert load(f"torch.nn:{name}", example, class_args=arguments).outputs
