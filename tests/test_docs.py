"""The docs' commands, example and generated tables are true."""

import json
import os
import re
import runpy
import shlex
import subprocess
import sys
from pathlib import Path

import pytest

from graphconv.cli import main
from tests.support import ROOT, graphconv_command

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


def test_the_readmes_first_command(tmp_path):
    arguments = shlex.split(re.search(r"\.venv/bin/graphconv (.*)", PAGES[0].read_text("utf-8"))[1])
    result = graphconv_command(ROOT / arguments[0], *arguments[1:], cwd=tmp_path)
    assert result.returncode == 0
    assert "tensorboard --logdir runs" in result.stderr
    assert "layer2" in result.stdout
    assert list(tmp_path.glob("runs/*/*tfevents*"))


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\((?!https?:|#)([^)#]+)", page.read_text("utf-8"))
    assert [target for target in targets if not (page.parent / target).exists()] == []


@pytest.fixture
def clone(tmp_path, monkeypatch):
    """A folder to work in that has the fixtures where the docs say."""
    (tmp_path / "fixtures").symlink_to(ROOT / "fixtures")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))


@pytest.mark.usefixtures("clone")
@pytest.mark.needs("torch")
def test_what_the_readme_shows_is_what_its_commands_give(capsys):
    readme = PAGES[0].read_text("utf-8")
    sessions = re.findall(r"^```console\n\$ graphconv (.*?)\n(.*?)```", readme, re.MULTILINE | re.DOTALL)
    assert len(sessions) == 3
    for command, shown in sessions:
        main(shlex.split(command))
        assert set(shown.splitlines()) - {"…"} <= set(capsys.readouterr().out.splitlines())
    assert re.search(r"^```py\n(.*?)```", readme, re.MULTILINE | re.DOTALL)[1] in Path("resnet.py").read_text("utf-8")


def examples(pattern, needs):
    """What `pattern` finds in the pages, each marked with the packages whose sign it shows."""
    return [
        pytest.param(text, id=page.name, marks=pytest.mark.needs(*(p for sign, p in needs.items() if sign in text)))
        for page in PAGES
        for text in re.findall(pattern, page.read_text("utf-8"), re.MULTILINE | re.DOTALL)
    ]


@pytest.mark.usefixtures("clone")
@pytest.mark.parametrize(
    "command",
    examples(
        r"^(?:\$ )?graphconv ((?!view|compare|export|transfer)[^\n]*(?:fixtures/|torch\.nn)[^\n]*)",
        {"torch": "torch", ".tflite": "ai_edge_litert"},
    ),
)
def test_each_report_command(command, capsys):
    assert main(shlex.split(command, comments=True)) == 0
    assert "MACs" in capsys.readouterr().out


@pytest.mark.usefixtures("clone")
@pytest.mark.parametrize(
    "code",
    examples(
        r"^```python\n(?=[^`]*(?:fixtures/|^import (?:torch|nnabla|megengine)))(.*?)```",
        {f"import {name}": name for name in ("torch", "onnx", "nnabla", "megengine")},
    ),
)
def test_each_whole_python_example(code):
    exec(code, {})


@pytest.mark.parametrize("script", ["docs/make_op_tables.py", "docs/make_kind_table.py"])
def test_the_generated_pages_are_current(script):
    maker = runpy.run_path(str(ROOT / script))
    assert maker["PAGE"].read_text("utf-8") == maker["page"](), f"run `python {script}`"


@pytest.mark.needs("hatchling", "pip")
def test_the_example_converter_installs_and_counts(tmp_path):
    example = ROOT / "docs/example-converter"
    install = ["install", "--quiet", "--no-index", "--no-build-isolation", "--target", tmp_path, example]
    subprocess.run([sys.executable, "-m", "pip", *install], check=True)
    search_path = os.pathsep.join([str(tmp_path), os.environ.get("PYTHONPATH", "")])
    for framework in ([], ["layers"]):
        arguments = [*framework, example / "net.layers", "--shape", "3,4", "--json", "-"]
        report = json.loads(graphconv_command(*arguments, env={**os.environ, "PYTHONPATH": search_path}).stdout)
        assert (report["totals"]["params"], report["totals"]["macs"]) == (4 * 8 + 8 * 2, 3 * (4 * 8 + 8 * 2))
