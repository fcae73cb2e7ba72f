"""A damaged file gets one deliberate error, and a file from a stranger runs no code."""

import contextlib
import io
import json
import random
import shutil
import zipfile

import h5py
import pytest

import graphconv
from tests.support import TWINS, graphconv_command
from tests.tensorflow_converter.checks import totals, uncounted

LENET, ENCODER = TWINS / "lenet/tensorflow", TWINS / "encoder/tensorflow"
TFLITE = pytest.param("int8.tflite", marks=pytest.mark.needs("ai_edge_litert"))
FILES = ["keras2.h5", "keras3.keras", "tf1.pb", "tf2.pbtxt", "saved_model/saved_model.pb", TFLITE]
X = 'node { name: "x" op: "Placeholder" attr { key: "dtype" value { type: DT_FLOAT } } }\n'


def written(path, content):
    path.write_bytes(content)
    return path


def edited(file, change):
    """The bytes of a `.keras` file after `change` has edited its configuration."""
    result = io.BytesIO()
    with zipfile.ZipFile(file) as source, zipfile.ZipFile(result, "w") as target:
        config = json.loads(source.read("config.json"))
        change(config)
        for name in source.namelist():
            target.writestr(name, json.dumps(config) if name == "config.json" else source.read(name))
    return result.getvalue()


def node(name, op, *inputs):
    return f'node {{ name: "{name}" op: "{op}" {" ".join(f"input: {each!r}" for each in inputs)} }}\n'


@pytest.mark.parametrize("name", FILES)
def test_a_truncated_file_is_refused(name, tmp_path):
    content = (LENET / name).read_bytes()
    with pytest.raises(graphconv.GraphconvError, match=r"cut short|damaged|truncated"):
        graphconv.load(written(tmp_path / "model", content[: len(content) // 2]))


def test_the_command_prints_one_line_and_exits_with_2(tmp_path):
    result = graphconv_command(written(tmp_path / "model.keras", (LENET / "keras3.keras").read_bytes()[:999]))
    assert (result.returncode, result.stdout, result.stderr.count("\n")) == (2, "", 1)
    assert "model.keras" in result.stderr


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (X + node("a", "Add", "x", "b") + node("b", "Relu", "a") + node("y", "Relu", "b"), "cycle through"),
        (X + node("y", "Add", "x", "ghost"), "ghost"),
        (X + X, "two nodes have one name"),
        (X + node("y", "StatefulPartitionedCall", "x"), "which the file lacks"),
        (X + node("y", "Merge", "x", "x"), "no loop or branch"),
        (X, "computes nothing"),
    ],
)
def test_a_bad_graph_is_refused_with_its_cause(text, message, tmp_path):
    with pytest.raises(graphconv.GraphconvError, match=message):
        graphconv.load(written(tmp_path / "net.pbtxt", text.encode()))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda model: model["config"].pop("input_layers"), "does not describe a Keras model"),
        (lambda model: model["config"]["layers"].pop(0), "lacks its input layer"),
        (lambda model: model["config"]["layers"].pop(2), "blocks.0"),
        (lambda model: model.update(class_name="Net", module=None, config={}), "wired in Python code"),
    ],
)
def test_a_bad_configuration_is_refused_with_its_cause(change, message, tmp_path):
    with pytest.raises(graphconv.GraphconvError, match=message):
        graphconv.load(written(tmp_path / "net.keras", edited(ENCODER / "keras3.keras", change)))


def test_a_model_and_its_weights_may_be_two_files(tmp_path):
    with h5py.File(LENET / "keras2.h5") as file:
        config = json.loads(file.attrs["model_config"]) | {"keras_version": "2.4.0", "backend": "tensorflow"}
    model = written(tmp_path / "net.json", json.dumps(config).encode())
    with zipfile.ZipFile(LENET / "keras3.keras") as archive:
        weights = archive.extract("model.weights.h5", tmp_path)
    with pytest.raises(graphconv.GraphconvError, match="--weights"):
        graphconv.load(weights)
    assert any("--weights" in note for note in graphconv.load(model).notes)
    for file in (weights, LENET / "keras2.h5"):
        assert graphconv.diff(graphconv.load(model, weights=file), LENET / "tf1.pb").verdict == "same"


def test_a_saved_model_without_its_variables_is_counted_but_not_run(tmp_path):
    shutil.copy(LENET / "saved_model/saved_model.pb", tmp_path)
    graph = graphconv.load(tmp_path)
    assert totals(graph)["params"] == json.loads((TWINS / "lenet/expected.json").read_text())["params"]
    assert any("variables.index is missing" in note for note in graph.notes)
    with pytest.raises(graphconv.GraphconvError):
        graphconv.run(graph)


def test_a_class_that_a_file_names_is_not_imported(tmp_path, monkeypatch):
    (tmp_path / "strangers.py").write_text(f"open({str(tmp_path / 'ran')!r}, 'w')")
    monkeypatch.syspath_prepend(tmp_path)

    def rename(model):
        model["config"]["layers"][-1].update(module="strangers", registered_name="strangers>Dense")

    graph = graphconv.load(written(tmp_path / "net.keras", edited(LENET / "keras3.keras", rename)))
    assert uncounted(graph) == ["Dense"]
    assert not (tmp_path / "ran").exists()


def count_readable(tmp_path, contents):
    """Each file is drawn and counted, or else refused. Any other error or warning of a fault fails the test."""
    readable = 0
    for index, content in enumerate(contents):
        with contextlib.suppress(graphconv.GraphconvError):
            graph = graphconv.load(written(tmp_path / str(index), content))
            graphconv.measure(graph).to_dict()
            graphconv.to_node_defs(graph)
            readable += 1
    return readable


@pytest.mark.parametrize("name", FILES)
def test_files_with_changed_bytes(name, tmp_path):
    """The changes lie near either end, where a file has more structure than weights."""
    content, draw, count = (LENET / name).read_bytes(), random.Random(0), 10 if name.endswith("txt") else 40

    def changed():
        result = bytearray(content)
        for _ in range(draw.choice([1, 3, 12])):
            result[draw.randrange(-6000, 6000)] = draw.choice([0, 1, 127, 255, draw.randrange(256)])
        return result

    assert count_readable(tmp_path, (changed() for _ in range(count))) < count


def places(thing):
    """Each dict or list within a configuration, with each of its keys that a reader looks at."""
    for key in thing if isinstance(thing, dict) else range(len(thing)):
        if not str(key).endswith(("initializer", "regularizer", "constraint")):
            yield thing, key
            if isinstance(thing[key], dict | list):
                yield from places(thing[key])


@pytest.mark.parametrize("file", ["encoder/tensorflow/keras3.keras", "mobile/tensorflow/keras2.keras"])
def test_configurations_with_changed_values(file, tmp_path):
    draw = random.Random(0)

    def change(model):
        for holder, key in draw.sample(list(places(model)), 3):
            holder[key] = draw.choice([None, -1, 0, 2**40, 1.5, "x", [], {}, [1, 2, 3], [[0]], True])

    assert 0 < count_readable(tmp_path, (edited(TWINS / file, change) for _ in range(50))) < 50
