"""The walk-through in the docs prints what it says."""

import json
import re
import shlex

import pytest

from graphconv.cli import main
from tests.support import ROOT

PAGE = (ROOT / "docs/migration.md").read_text("utf-8")
CODES = {"same": 0, "different": 1, "undecided": 3}


def blocks(language):
    return re.findall(f"```{language}\n(.*?)```", PAGE, re.DOTALL)


@pytest.fixture(autouse=True)
def _in_a_clone(tmp_path, monkeypatch):
    (tmp_path / "fixtures").symlink_to(ROOT / "fixtures")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("COLUMNS", "80")


@pytest.mark.needs("torch")
def test_the_commands(tmp_path, capsys):
    for block in blocks("console"):
        command, shown = block.split("\n", 1)
        assert main(shlex.split(command)[2:]) == CODES[shown.splitlines()[-1].partition(":")[0]]
        assert capsys.readouterr().out.endswith(shown)
    assert json.loads(blocks("json")[0]) in json.loads((tmp_path / "map.json").read_text())["parameters"]
    assert "Error along depth" in (tmp_path / "report.html").read_text("utf-8")
    assert len(list(tmp_path.glob("runs/*/*tfevents*"))) == 2


def test_the_test():
    scope = {}
    exec(blocks("python")[0], scope)
    scope["test_the_port"]()
