"""No output costs the user a file, and no failure reads as a verdict."""

import json
import os
import shlex
import shutil
import signal
import stat
import subprocess
import sys
import zipfile

import numpy as np
import pytest

from graphconv import GraphconvError, files
from graphconv.cli import main
from tests.support import TWINS, expected, graphconv_command

LENET = TWINS / "lenet"
posix = pytest.mark.skipif(os.name != "posix", reason="needs links, modes, signals and a shell")


@pytest.fixture
def folder(tmp_path, monkeypatch):
    """The current folder, with models and their inputs."""
    names = {"a.mge": "megengine.mge", "b.nnp": "nnabla.nnp", "m.onnx": "legacy.onnx", "w.npz": "weights.npz"}
    names |= {"text_model": "nnabla.nntxt", "io.npz": "io.npz", "bad.nnp": "faults/avg_for_max.nnp"}
    for name, source in names.items():
        shutil.copyfile(LENET / source, tmp_path / name)
    (tmp_path / "m.onnx.data").write_bytes(np.arange(64, dtype=np.float32).tobytes())
    (tmp_path / "net.py").write_text("Net = None\n")
    (tmp_path / "config.json").write_text('{"model_type": "gpt2"}')
    monkeypatch.chdir(tmp_path)
    return tmp_path


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir() if path.is_file()}


@posix
@pytest.mark.parametrize(
    "command",
    [
        "m.onnx --json m.onnx",
        "--json a.mge b.nnp",
        "m.onnx --csv ./sub/../m.onnx",
        "m.onnx --html soft.html",
        "m.onnx --json hard.json",
        "m.onnx --out a.mge",
        "m.onnx --json w.npz",
        "m.onnx --input io.npz --json io.npz",
        "m.onnx --json m.onnx.data",
        "m.onnx --json text_model",
        "m.onnx --json net.py",
        "m.onnx --json config.json",
        "m.onnx --json new.json --html a.mge",
        "m.onnx --json new.json --csv ./new.json",
        "m.onnx --json s3://bucket/r.json",
        "m.onnx --log gs://bucket/runs",
        "compare a.mge b.nnp --json b.nnp",
        "compare a.mge b.nnp --html m.onnx",
    ],
)
def test_a_report_never_replaces_a_model_or_an_input(command, folder, capsys):
    (folder / "sub").mkdir()
    (folder / "soft.html").symlink_to("m.onnx")
    os.link(folder / "m.onnx", folder / "hard.json")
    before, names = contents(folder), set(folder.iterdir())
    assert main(command.split()) == 2
    assert "unexpected" not in capsys.readouterr().err
    assert (contents(folder), set(folder.iterdir())) == (before, names)


def test_even_force_spares_an_input(folder):
    with pytest.raises(GraphconvError, match="is an input"):
        files.write_files({"m.onnx": b""}, inputs=[folder / "m.onnx"], replace=files.Replace.ANYTHING)
    with pytest.raises(GraphconvError, match="is an input"):
        files.write_files({"w.npz": b""}, inputs=[folder], replace=files.Replace.ANYTHING)
    with pytest.raises(GraphconvError, match="--force"):
        files.write_files({"m.onnx": b""}, replace=files.Replace.NOTHING)
    files.write_files({"m.onnx": b"new"}, inputs=["a.mge"], replace=files.Replace.ANYTHING)
    assert (folder / "m.onnx").read_bytes() == b"new"


@posix
def test_a_report_replaces_an_earlier_one_and_keeps_its_mode_and_link(folder):
    (folder / "r.json").write_text("{}")
    (folder / "r.json").chmod(0o600)
    (folder / "latest.json").symlink_to("r.json")
    for _ in range(2):
        assert main(["a.mge", "--json", "latest.json", "--csv", "r.csv", "--html", "r.html", "--out", "o.csv"]) == 0
    assert json.loads((folder / "r.json").read_text())["schema"] == 1
    assert stat.S_IMODE((folder / "r.json").stat().st_mode) == 0o600


@posix
@pytest.mark.parametrize("name", ["SIGTERM", "SIGHUP"])
def test_termination_during_a_write_leaves_nothing(name, tmp_path):
    code = f"""import signal
from graphconv.files import write_files
signal.signal(signal.{name}, signal.SIG_DFL)
write_files({{"a": "whole", "b": lambda file: signal.raise_signal(signal.{name})}})"""
    assert subprocess.run([sys.executable, "-c", code], cwd=tmp_path, check=False).returncode == -getattr(signal, name)
    assert not list(tmp_path.iterdir())


@pytest.mark.skipif(not os.path.exists("/dev/full"), reason="needs /dev/full")  # noqa: PTH110
@pytest.mark.parametrize(
    ("command", "code"),
    [
        ("compare a.mge a.mge >/dev/full 2>&1", 2),
        ("compare a.mge bad.nnp --json - >/dev/full", 2),
        ("compare a.mge a.mge >&-", 2),
        ("--help >/dev/full", 2),
        ("compare a.mge a.mge 2>&-", 0),
        ("compare a.mge bad.nnp --log runs 2>/dev/full", 1),
        ("a.mge --log runs <&- 2>&-", 0),
        ("absent.mge 2>&-", 2),
    ],
)
@pytest.mark.usefixtures("folder")
def test_full_and_closed_streams(command, code):
    line = f"{shlex.quote(sys.executable)} -m graphconv {command}"
    result = subprocess.run(line, shell=True, capture_output=True, text=True, check=False)
    assert (result.returncode, "Traceback" in result.stderr) == (code, False)


@pytest.mark.parametrize("failure", [SystemExit(0), SystemExit(1), BrokenPipeError(), GeneratorExit()])
@pytest.mark.usefixtures("folder")
def test_whatever_a_models_code_raises_is_an_error(failure, monkeypatch):
    def fail(*_, **__):
        raise failure

    monkeypatch.setattr("graphconv.cli.compare.load_two", fail)
    assert main(["compare", "a.mge", "b.nnp"]) == 2


@pytest.mark.parametrize(
    ("typed", "batch"),
    [
        ("--shape -1,1,28,28", 1),
        ("--shape None,1,28,28", 1),
        ("--shape ?x1x28x28", 1),
        ("--shape 3, 1, 28, 28", 3),
        ("--shape=3, 1, 28, 28:float32", 3),
        ("--shape [-1, 1, 28, 28]", 1),
        ("--shape 3 1 28 28", 3),
        ("--shape 3 x 1 x 28 x 28", 3),
    ],
)
@pytest.mark.usefixtures("folder")
def test_shapes_as_people_type_them(typed, batch, capsys):
    assert main([*typed.split(), "b.nnp", "--json", "-"]) == 0
    assert json.loads(capsys.readouterr().out)["inputs"][0]["shape"] == [batch, 1, 28, 28]


@pytest.mark.usefixtures("folder")
def test_an_open_size_besides_the_batch_is_named(capsys):
    assert main(["b.nnp", "--shape", "1,1,-1,28"]) == 2
    assert "leaves a size open" in capsys.readouterr().err


def test_a_model_on_stdin(folder):
    with (folder / "a.mge").open("rb") as model:
        report = json.loads(graphconv_command("-", "--json", "-", stdin=model).stdout)
    assert (report["title"], report["totals"]["macs"]) == ("stdin", expected("lenet")["macs"])
    assert "stdin: the file is empty" in graphconv_command("-", input="").stderr


def test_log_says_where_the_run_is_and_when_it_is_replaced(folder, capsys):
    assert main(["m.onnx", "--log", "."]) == 0
    first = capsys.readouterr().err
    assert main(["m.onnx", "--log", "."]) == 0
    assert list(folder.glob("m.onnx-run/*tfevents*"))
    assert "m.onnx-run" in first
    assert "tensorboard --logdir ." in first
    assert ("earlier graph" in first, "earlier graph" in capsys.readouterr().err) == (False, True)


def test_two_files_of_one_name_are_told_apart(folder, capsys):
    for name in ("old", "new"):
        (folder / name).mkdir()
        shutil.copy("a.mge", name)
    assert main(["compare", "old/a.mge", "new/a.mge"]) == 0
    assert f"old{os.sep}a.mge" in capsys.readouterr().out


@pytest.mark.usefixtures("folder")
def test_out_says_that_it_writes_a_csv(capsys):
    assert main(["a.mge", "--out", "lenet.onnx"]) == 0
    assert "--out always writes a CSV" in capsys.readouterr().err


def test_an_intact_file_is_not_called_damaged(folder, capsys):
    with zipfile.ZipFile("bundle.zip", "w") as archive:
        archive.write("m.onnx")
    np.savez("empty.npz")
    assert main(["a.mge", "--log", "runs", "--json", "r.json"]) == 0
    (events,) = folder.glob("runs/*/*tfevents*")
    capsys.readouterr()
    for arguments, what in [
        (["bundle.zip"], "zip archive"),
        ([str(events)], "TensorBoard event file"),
        (["r.json"], "a report"),
        (["a.mge", "--input", "empty.npz"], "is empty"),
        (["a.mge", "--input", "b.nnp"], "other things than NumPy arrays"),
    ]:
        assert main(arguments) == 2
        message = capsys.readouterr().err
        assert what in message
        assert not any(word in message for word in ("cut short", "damaged", "whole"))
