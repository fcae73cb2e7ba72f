"""What holds for every command: start-up, exit codes, one message per error, and whole files."""

import io
import json
import os
import pickle
import shutil
import subprocess
import sys
import zipfile

import numpy as np
import pytest

import graphconv
from graphconv import files
from graphconv.cli import main
from tests.support import TWINS, expected, graphconv_command

MGE, NNP, ONNX = (TWINS / "lenet" / name for name in ("megengine.mge", "nnabla.nnp", "legacy.onnx"))


def error_of(capsys, *arguments):
    assert main(list(map(str, arguments))) == 2
    out, err = capsys.readouterr()
    assert (out, err.count("\n"), "unexpected" in err) == ("", 1, False)
    return err


def zipped(name, content):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        archive.writestr(name, content)
    return buffer.getvalue()


def imported_by(code):
    result = subprocess.run([sys.executable, "-X", "importtime", *code], capture_output=True, text=True, check=True)
    return {line.rpartition("|")[2].strip().split(".")[0] for line in result.stderr.splitlines()}


@pytest.mark.parametrize("arguments", [[], ["--help"], ["compare", "--help"], ["view", "--help"], ["torch", "--help"]])
def test_help_imports_nothing_heavy(arguments):
    assert not imported_by(["-m", "graphconv", *arguments]) & {"numpy", "rich", "google", "tensorboard", "torch"}


@pytest.mark.parametrize("model", [MGE, NNP, ONNX])
def test_drawing_a_file_imports_no_framework(model, tmp_path):
    imported = imported_by(["-m", "graphconv", model, "--log", tmp_path])
    assert not imported & {"torch", "onnx", "onnxruntime", "megengine", "nnabla", "tensorboardX"}
    assert [run.name for run in tmp_path.iterdir()] == [model.name]


@pytest.mark.parametrize("model", [MGE, NNP, ONNX, TWINS / "lenet/nnabla.nntxt", TWINS / "lenet/megengine.tm"])
@pytest.mark.parametrize("name", ["no extension", "модель é.ONNX"])
def test_content_decides_whatever_the_name(model, name, tmp_path, capsys):
    assert main([str(shutil.copy(model, tmp_path / name)), "--shape", "2x1x28x28", "--json", "-"]) == 0
    assert json.loads(capsys.readouterr().out)["totals"]["macs"] == expected("lenet")["macs"]


BAD_FILES = {
    "empty": (b"", "is empty"),
    "lfs": (b"version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 9\n", "git lfs pull"),
    "page": (b"<!DOCTYPE html>\n<html>", "web page"),
    "noise": (bytes(range(255, 0, -1)), "is no model of"),
    "prose": (b"Just some notes.\n", "is no model of"),
    "safetensors": (b'\x10\0\0\0\0\0\0\0{"w":{"a":1}}   ', "--weights"),
    "npz": ((TWINS / "lenet/weights.npz").read_bytes(), "--weights"),
    "pickled weights": (pickle.dumps({"w": np.ones(3)}), "weights"),
    "zip": (zipped("notes.txt", "hello"), "zip archive"),
    "gzip": (b"\x1f\x8b\x08\x00", "unpack it"),
    "tflite": (b"\x1c\0\0\0TFL3", "TensorFlow Lite"),
    **{
        f"half a {path.name}": (path.read_bytes()[: path.stat().st_size // 2], "cut short") for path in (MGE, NNP, ONNX)
    },
}


@pytest.mark.parametrize("case", BAD_FILES)
def test_a_bad_file_gets_one_message_with_its_name_and_cause(case, tmp_path, capsys):
    content, cause = BAD_FILES[case]
    (tmp_path / "model.bin").write_bytes(content)
    message = error_of(capsys, tmp_path / "model.bin", "--log", tmp_path / "runs", "--json", tmp_path / "out.json")
    assert "model.bin" in message
    assert cause in message
    assert [path.name for path in tmp_path.iterdir()] == ["model.bin"]


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ([TWINS], "this is a folder"),
        (["absent\x1b[2J.onnx"], "absent?[2J.onnx: there is no such file"),
        (["onnx", MGE], "for megengine, not for onnx"),
        ([ONNX, "--shape", "1,3,28,28"], "3"),
        ([MGE, "--shape", "one,two"], "cannot read the shape"),
        ([NNP, "--shape", "image=1,1,28,28"], "no input named image"),
        ([NNP, "--weights", "absent.h5"], "no weights file absent.h5"),
        ([NNP, "--input", MGE], "is no .npy or .npz"),
        ([NNP, "--input", "absent.npy"], "cannot read absent.npy"),
        (["compare", MGE, "absent.nnp"], "absent.nnp: there is no such file"),
    ],
)
def test_bad_arguments(arguments, cause, capsys):
    assert cause in error_of(capsys, *arguments)


def test_debug_adds_the_traceback(capsys):
    assert main(["absent.onnx", "--debug"]) == 2
    assert "Traceback" in capsys.readouterr().err


def test_an_unforeseen_failure_does_not_read_as_different(monkeypatch, capsys):
    monkeypatch.setattr("graphconv.loading.load_with", lambda *_: 1 / 0)
    assert main([str(MGE)]) == 2
    assert "unexpected ZeroDivisionError" in capsys.readouterr().err


@pytest.mark.parametrize("arguments", [[MGE], [MGE, "--json", "-"]])
def test_a_closed_pipe_is_no_error(arguments):
    reader, writer = os.pipe()
    os.close(reader)
    command = [sys.executable, "-m", "graphconv", *arguments]
    result = subprocess.run(command, stdout=writer, stderr=subprocess.PIPE, check=False)
    os.close(writer)
    assert (result.returncode, result.stderr) == (0, b"")


def test_a_closed_pipe_does_not_turn_different_into_same():
    reader, writer = os.pipe()
    os.close(reader)
    command = [sys.executable, "-m", "graphconv", "compare", MGE, TWINS / "lenet/faults/avg_for_max.nnp"]
    result = subprocess.run(command, stdout=writer, stderr=subprocess.PIPE, check=False)
    os.close(writer)
    assert (result.returncode, result.stderr) == (1, b"")


@pytest.mark.parametrize("failure", [OSError(28, "No space left on device"), KeyboardInterrupt()])
def test_a_failed_write_keeps_the_earlier_report(failure, tmp_path):
    def half_write(file):
        file.write(b"half")
        raise failure

    files.write_text(tmp_path / "report.json", "earlier")
    with pytest.raises((graphconv.GraphconvError, KeyboardInterrupt)):
        files.write_files({tmp_path / "report.json": "later", tmp_path / "report.csv": half_write})
    assert [(path.name, path.read_text()) for path in tmp_path.iterdir()] == [("report.json", "earlier")]


def test_a_missing_extra_is_named(tmp_path):
    (tmp_path / "sitecustomize.py").write_text("import sys\nsys.modules.update(torch=None, model_explorer=None)")
    environment = {**os.environ, "PYTHONPATH": os.pathsep.join([str(tmp_path), os.environ.get("PYTHONPATH", "")])}
    for arguments, extra in [
        (["view", MGE], "explorer"),
        ([f"{TWINS}/make/torch_nets.py:LeNet", "--shape=1,1"], "torch"),
    ]:
        result = graphconv_command(*arguments, env=environment)
        assert (result.returncode, result.stderr.count("\n")) == (2, 1)
        assert f"graphconv[{extra}]" in result.stderr


def test_a_verb_that_is_no_command_gets_the_right_one(capsys):
    assert f"there is no command measure; `graphconv {ONNX}`" in error_of(capsys, "measure", ONNX)
