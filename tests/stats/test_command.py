"""`graphconv MODEL` and its files."""

import csv
import json
import os
import pickle
import sys
import tempfile
import time

import numpy as np
import pytest

from graphconv.cli.main import main
from graphconv.display.progress import progress
from tests.support import TWINS, expected, graphconv_command, twin_io

LENET = TWINS / "lenet/megengine.mge"
NET = """
import torch
from torch import nn

print("importing")


class Net(nn.Module):
    def __init__(self, classes=10):
        super().__init__()
        self.features = nn.Sequential(nn.Conv2d(4, 6, 3, padding=1, groups=2), nn.BatchNorm2d(6), nn.ReLU())
        self.pool = nn.MaxPool2d(2)
        self.average = nn.AvgPool2d(2)
        self.fc = nn.Linear(24, classes)

    def forward(self, x):
        return self.fc(self.average(self.pool(self.features(x))).flatten(1))
"""


@pytest.fixture
def command(capsys, tmp_path, monkeypatch):
    """Runs in a folder of its own, and returns stdout, or stderr where the exit code is to be 2."""
    monkeypatch.chdir(tmp_path)

    def run(*words, code=0):
        assert main(list(map(str, words))) == code
        return capsys.readouterr()[code // 2]

    return run


def read_csv(path):
    with path.open(newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file))


def test_all_files_at_once(command, tmp_path):
    text = command(LENET, "--json", "a.json", "--csv", "a.csv", "--html", "new/a.html", "--log", "logs")
    macs = expected("lenet")["macs"]
    assert f"{macs:,}" in text
    assert json.loads((tmp_path / "a.json").read_text())["totals"]["macs"] == macs
    assert sum(int(row["macs"]) for row in read_csv(tmp_path / "a.csv")) == macs
    assert f"{macs:,}" in (tmp_path / "new/a.html").read_text(encoding="utf-8")
    assert len(list(tmp_path.glob("logs/megengine.mge/*tfevents*"))) == 1


def test_input_runs_the_net(command, tmp_path):
    (x,), (y,) = twin_io("lenet")
    np.save(tmp_path / "x.npy", x)
    data = json.loads(command(LENET, "--input", "x.npy", "--json", "-"))
    assert data["nodes"][-1]["values"][0]["mean"] == pytest.approx(y.mean(), abs=1e-5)


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        (["--values"], "give a MODEL"),
        ([LENET, LENET], "graphconv compare"),
        ([LENET, "--json", "-", "--csv", "-"], "a file of its own"),
        ([LENET, "--run", "a"], "--log"),
        ([LENET, "--json", "."], "it is a folder"),
        (["torch", "--path", "net.py"], "--name"),
        (["megengine", LENET, "--load_input_data", LENET], "--input"),
    ],
)
def test_mistakes(command, words, cause):
    assert cause in command(*words, code=2)


def test_a_pipe_without_utf8_gets_plain_ascii():
    environment = {**os.environ, "PYTHONIOENCODING": "ascii", "COLUMNS": "", "FORCE_COLOR": ""}
    done = graphconv_command(TWINS / "resnet/megengine.mge", env=environment)
    assert (done.returncode, done.stderr) == (0, "")
    assert " x2 " in done.stdout
    assert "###" in done.stdout
    assert all(line.isascii() and line.isprintable() and len(line) <= 80 for line in done.stdout.splitlines())


def test_a_terminal_gets_colour(command, monkeypatch):
    monkeypatch.setattr(sys.stdout, "isatty", lambda: True)
    monkeypatch.setenv("TERM", "xterm")
    assert "\x1b[1m" in command(LENET)


def test_long_work_shows_its_progress_on_a_terminal(capsys, monkeypatch):
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    monkeypatch.setenv("TERM", "xterm")
    seen, give_up = "", time.monotonic() + 60
    with progress("Working", 4) as advance:
        advance()
        while "Working 25%" not in seen:
            assert time.monotonic() < give_up
            time.sleep(0.05)
            seen = capsys.readouterr().err


@pytest.mark.parametrize("wrap", [lambda x: x, lambda x: {"data": x}])
def test_network_visualize_flags(command, tmp_path, wrap):
    (tmp_path / "x.pkl").write_bytes(pickle.dumps(wrap(twin_io("lenet")[0][0])))
    flags = ["--cal_params", "--cal_flops", "--cal_activations", "--logging_to_stdout", "--bar_length_max", 2]
    text = command("megengine", LENET, *flags, "--load_input_data", "x.pkl", "--all")
    assert "the given inputs" in text
    assert "██" in text
    assert "███" not in text
    assert len(list(tmp_path.glob("log/*tfevents*"))) == 1


def test_pickled_input_runs_no_code(command, tmp_path):
    class Maker:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "made"),)

    (tmp_path / "x.pkl").write_bytes(pickle.dumps(Maker()))
    assert "mkdir" in command("megengine", LENET, "--load_input_data", "x.pkl", code=2)
    assert not (tmp_path / "made").exists()


@pytest.mark.needs("torch")
def test_pytorch_analyser_flags(command, tmp_path):
    (tmp_path / "net.py").write_text(NET)
    command("torch", "--path", "net.py", "--name", "Net", "--shape", "1,4,8,8", "--class_args", "5", "--out", "a.csv")
    rows = read_csv(tmp_path / "a.csv")
    assert ",".join(rows[0]) == "name,layer_info,input,out,dot,add,compare,ops,weight_size,activation_size"
    assert [[row["name"], *map(int, list(row.values())[4:])] for row in rows] == [
        ["features.0", 384 * 18, 384 * 18, 0, 2 * 384 * 18, 6 * 18, 384],
        ["features.1", 384, 384, 0, 768, 0, 384],
        ["features.2", 0, 0, 384, 384, 0, 384],
        ["pool", 0, 0, 96 * 3, 96 * 3, 0, 96],
        ["average", 24, 96, 0, 120, 0, 24],
        ["fc", 120, 120, 0, 240, 120, 5],
    ]
    assert list(rows[0].values())[1:4] == [
        "kernel=3x3,stride=1x1,pad=1x1,num_out=6,group_size=2",
        "[1, 4, 8, 8]",
        "[1, 6, 8, 8]",
    ]
    assert rows[3]["layer_info"] == "kernel=2x2,stride=2x2,pad=0x0,type=max"


@pytest.mark.needs("torch")
def test_pytorch_analyser_by_position_and_what_a_model_prints_stays_out_of_json(command, tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    (tmp_path / "other.py").write_text(NET)
    data = json.loads(command("torch", "other.py", "Net", "2,4,8,8", "--json", "-"))
    assert data["outputs"][0]["shape"] == [2, 10]
    assert read_csv(tmp_path / "pytorch_analyse.csv")[-1]["dot"] == "480"
