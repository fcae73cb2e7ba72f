"""What `graphconv export` says, what it exits with, and which files it leaves."""

import ast
import shutil
import subprocess
import sys

import numpy as np
import pytest

import graphconv
from graphconv.cli import main
from graphconv.export import checking
from tests.export.runtimes import TARGETS, assert_outputs, exported
from tests.nnabla_converter.nets import function, network, parameter, stored, variable
from tests.support import TWINS

LENET = TWINS / "lenet/megengine.mge"


def export(*arguments):
    return main(["export", *map(str, arguments)])


def names_in(folder):
    return sorted(path.name for path in folder.iterdir())


@pytest.mark.parametrize("suffix", TARGETS)
def test_the_verdict_is_printed_and_is_the_exit_code(suffix, tmp_path, capsys):
    assert export(LENET, tmp_path / f"net{suffix}") == 0
    assert "same" in capsys.readouterr().out
    assert names_in(tmp_path) == (["net.onnx"] if suffix == ".onnx" else ["net.py", "net.safetensors"])


@pytest.mark.parametrize("suffix", TARGETS)
def test_the_check_finds_a_result_that_is_wrong(suffix, tmp_path, capsys, monkeypatch):
    check = checking.check_export
    other = graphconv.load(TWINS / "lenet/faults/avg_for_max.mge")
    monkeypatch.setattr(checking, "check_export", lambda _, *written: check(other, *written))
    assert export(LENET, tmp_path / f"net{suffix}") == 1
    assert "pooling" in capsys.readouterr().out


@pytest.mark.parametrize("suffix", TARGETS)
@pytest.mark.parametrize(
    "file", ["extras/megengine/int8.mge", "encoder/tensorflow/tf1.pb", "resnet/tensorflow/tf2.pb", "mobile/ort.onnx"]
)
def test_the_check_sees_through_what_the_export_rewrites(file, suffix, tmp_path):
    assert graphconv.export(TWINS / file, tmp_path / f"net{suffix}").verdict == "same"


def test_without_any_framework_the_source_is_written_and_left_unchecked(tmp_path):
    absent = ("torch", "safetensors", "megengine", "nnabla", "onnx")
    code = f"""
import sys
sys.modules.update(dict.fromkeys({absent}))
from graphconv.cli import main
arguments = ["export", {str(LENET)!r}, "net.py", "--force"]
sys.exit(10 * main(arguments) + main([*arguments, "--no-check"]))
"""
    result = subprocess.run([sys.executable, "-c", code], cwd=tmp_path, capture_output=True, text=True, check=False)
    assert result.returncode == 30, result.stderr
    assert "graphconv[torch]" in result.stdout
    assert names_in(tmp_path) == ["net.py", "net.safetensors"]


@pytest.mark.parametrize("existing", ["net.py", "net.safetensors"])
def test_a_file_is_replaced_only_with_force(existing, tmp_path, capsys):
    (tmp_path / existing).write_text("mine")
    assert export(LENET, tmp_path / "net.py", "--no-check") == 2
    assert "--force" in capsys.readouterr().err
    with pytest.raises(graphconv.GraphconvError, match="force=True"):
        graphconv.export(LENET, tmp_path / "net.py", check=False)
    assert (names_in(tmp_path), (tmp_path / existing).read_text()) == ([existing], "mine")
    assert export(LENET, tmp_path / "net.py", "--no-check", "--force") == 0
    assert (tmp_path / existing).read_bytes() != b"mine"


@pytest.mark.needs("onnx")
def test_not_even_force_replaces_the_source(tmp_path, capsys):
    source = tmp_path / "net.onnx"
    shutil.copy(TWINS / "lenet/legacy.onnx", source)
    (tmp_path / "link.onnx").symlink_to(source)
    assert export(source, tmp_path / "link.onnx", "--force") == 2
    assert "input" in capsys.readouterr().err
    with pytest.raises(graphconv.GraphconvError, match="input"):
        graphconv.export(graphconv.load(source), source, force=True)
    assert source.read_bytes() == (TWINS / "lenet/legacy.onnx").read_bytes()


def test_a_failure_while_the_weights_are_written_leaves_the_earlier_files(tmp_path):
    graph = graphconv.load(LENET)
    graph.source.read_again = graph.source.read_open = None

    def unreadable():
        raise OSError("the disk is gone")

    weight = next(node.outputs[0] for node in graph.nodes if node.outputs[0].name == "fc2.weight")
    weight.const, weight.data = None, unreadable
    (tmp_path / "net.py").write_text("mine")
    with pytest.raises(graphconv.GraphconvError, match="the disk is gone"):
        graphconv.export(graph, tmp_path / "net.py", force=True)
    assert (names_in(tmp_path), (tmp_path / "net.py").read_text()) == (["net.py"], "mine")


@pytest.mark.parametrize(
    ("arguments", "advice"),
    [
        ([LENET, "net.txt"], ".onnx"),
        ([LENET, "net.py", "--opset", "17"], "only an ONNX file"),
        pytest.param([LENET, "net.onnx", "--opset", "7"], "from 11 to", marks=pytest.mark.needs("onnx")),
        ([TWINS / "lenet/nnabla.nntxt", "net.py"], "--weights"),
    ],
)
def test_a_request_that_cannot_be_met_is_explained(arguments, advice, tmp_path, capsys, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert export(*arguments) == 2
    assert advice in capsys.readouterr().err
    assert names_in(tmp_path) == []


@pytest.mark.parametrize("suffix", [".py", pytest.param(".onnx", marks=pytest.mark.needs("onnx"))])
def test_every_node_that_cannot_be_written_is_listed(suffix, tmp_path, capsys):
    chain = [("Mystery", "first"), ("ReLU", "fine"), ("Mystery", "second"), ("Riddle", "third")]
    tensors = [variable(f"t{place}", 2, 3) for place in range(len(chain) + 1)]
    functions = [function(op, f"t{place}", f"t{place + 1}", name=name) for place, (op, name) in enumerate(chain)]
    (tmp_path / "net.nntxt").write_text(network(*tensors, *functions))
    assert export(tmp_path / "net.nntxt", tmp_path / f"out{suffix}") == 2
    error = capsys.readouterr().err
    assert [name for _, name in chain if name in error] == ["first", "second", "third"]
    assert names_in(tmp_path) == ["net.nntxt"]


def test_layers_that_are_named_after_their_block_share_a_class(tmp_path):
    layers = [f"block_{number}_{layer}" for number in (1, 2) for layer in ("expand", "project")]
    parts, weights = [variable("t0", 2, 3)], ""
    for place, layer in enumerate(layers):
        parts += [variable(f"t{place + 1}", 2, 3), parameter(f"{layer}/affine/W", 3, 3)]
        parts.append(function("Affine", f"t{place} {layer}/affine/W", f"t{place + 1}", "base_axis: 1", f"f{place}"))
        weights += stored(f"{layer}/affine/W", np.eye(3))
    (tmp_path / "net.nntxt").write_text(network(*parts) + weights)
    assert export(tmp_path / "net.nntxt", tmp_path / "net.py", "--no-check") == 0
    source = (tmp_path / "net.py").read_text()
    assert [source.count(line) for line in ("self.expand = nn.Linear(", "self.block_2 = Block()")] == [1, 1]


AWKWARD_NAMES = (
    *("class", "forward", "training", "_modules", "__init__", "nn", "self", "1st", "層", "a-b", "a_b", "ﬁ", "fi"),
    *("x);print(1);(", "{0.__class__}", r"a\\\"\"\"b", r"two\nlines", "#", "'", "9" * 30, "long" * 50),
)


@pytest.mark.parametrize("suffix", TARGETS)
def test_names_from_a_model_stay_names(suffix, tmp_path):
    random = np.random.default_rng(0)
    x = expected = random.standard_normal((2, 3), np.float32)
    parts, weights = [variable("t0", 2, 3)], ""
    for place, name in enumerate(AWKWARD_NAMES):
        for layer in ("0", name.replace(" ", "")):
            step, key = len(parts) // 3, f"{name}/{layer}/affine/W"
            matrix = np.linalg.qr(random.standard_normal((3, 3)))[0].astype(np.float32)
            parts += [variable(f"t{step + 1}", 2, 3), parameter(key, 3, 3)]
            parts.append(function("Affine", f"t{step} {key}", f"t{step + 1}", "base_axis: 1", f"f{place}_{step}"))
            weights, expected = weights + stored(key, matrix), expected @ matrix
    source = tmp_path / 'a"""\nimport os #.nntxt'
    source.write_text(network(*parts) + weights, "utf-8")
    out = tmp_path / f"net{suffix}"
    assert_outputs(exported(source, out)([x]), [expected])
    if suffix == ".py":
        nodes = list(ast.walk(ast.parse(out.read_text("utf-8"))))
        assert [ast.unparse(node) for node in nodes if isinstance(node, ast.Import | ast.ImportFrom)] == [
            "from torch import nn"
        ]
        assert "print" not in {node.id for node in nodes if isinstance(node, ast.Name)}


@pytest.mark.needs("torch")
def test_a_class_without_weights_gets_a_reminder(tmp_path, capsys):
    net = [f"{TWINS}/make/torch_nets.py:LeNet", "--shape", "1,1,28,28", "--no-check"]
    assert export(*net, tmp_path / "random.py") == 0
    assert "Without --weights" in capsys.readouterr().err
    assert export(*net, tmp_path / "trained.py", "--weights", TWINS / "lenet/weights.npz") == 0
    assert export(LENET, tmp_path / "file.py", "--no-check") == 0
    assert "Without --weights" not in capsys.readouterr().err


def test_swapped_names_are_not_answered_with_force(tmp_path, capsys):
    (tmp_path / "mine.py").write_text("")
    assert export(tmp_path / "absent.mge", tmp_path / "mine.py") == 2
    assert "absent.mge: there is no such file" in capsys.readouterr().err


def test_the_file_says_which_sizes_it_takes(tmp_path):
    assert export(TWINS / "lenet/legacy.onnx", tmp_path / "net.py", "--no-check") == 0
    assert "(?, 1, 28, 28) float32" in ast.get_docstring(ast.parse((tmp_path / "net.py").read_text()))
