"""The docs' commands, example and generated tables are true."""

import json
import os
import re
import runpy
import shlex
import subprocess
import sys

import pytest

from tests.support import ROOT, graphconv_command

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


def test_the_readmes_first_command(tmp_path):
    arguments = shlex.split(re.search(r"\.venv/bin/graphconv (.*)", PAGES[0].read_text("utf-8"))[1])
    result = graphconv_command(ROOT / arguments[0], *arguments[1:], cwd=tmp_path)
    assert (result.returncode, result.stderr) == (0, "")
    assert "layer2" in result.stdout
    assert list(tmp_path.glob("runs/*/*tfevents*"))


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\((?!https?:|#)([^)#]+)", page.read_text("utf-8"))
    assert [target for target in targets if not (page.parent / target).exists()] == []


def test_the_op_tables_are_current():
    maker = runpy.run_path(str(ROOT / "docs/make_op_tables.py"))
    assert maker["PAGE"].read_text("utf-8") == maker["page"](), "run `python docs/make_op_tables.py`"


@pytest.mark.needs("hatchling", "pip")
def test_the_example_converter_installs_and_counts(tmp_path):
    example = ROOT / "docs/example-converter"
    install = ["install", "--quiet", "--no-index", "--no-build-isolation", "--target", tmp_path, example]
    subprocess.run([sys.executable, "-m", "pip", *install], check=True)
    for framework in ([], ["layers"]):
        arguments = [*framework, example / "net.layers", "--shape", "3,4", "--json", "-"]
        report = json.loads(graphconv_command(*arguments, env={**os.environ, "PYTHONPATH": str(tmp_path)}).stdout)
        assert (report["totals"]["params"], report["totals"]["macs"]) == (4 * 8 + 8 * 2, 3 * (4 * 8 + 8 * 2))
