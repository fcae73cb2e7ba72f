"""The commands, the code and the table on the pages about export are true."""

import re
import shlex

import pytest

from graphconv.cli import main
from graphconv.export.to_torch.writers import NO_WRITER
from tests.support import ROOT


@pytest.fixture(autouse=True)
def _in_a_clone(tmp_path, monkeypatch):
    (tmp_path / "fixtures").symlink_to(ROOT / "fixtures")
    monkeypatch.chdir(tmp_path)


def text_of(page):
    return (ROOT / "docs" / page).read_text("utf-8")


@pytest.mark.needs("torch", "onnxruntime")
def test_the_commands(capsys):
    for command, shown in re.findall(r"```console\n\$ graphconv (.*)\n([^`]*)```", text_of("export.md")):
        assert main(shlex.split(command)) == 0
        assert capsys.readouterr().out.endswith(shown)


@pytest.mark.parametrize("page", ["export.md", "migration.md"])
def test_the_class_that_a_page_shows_is_what_its_first_command_writes(page, tmp_path):
    source, out = re.search(r"\$ graphconv export (\S+) (\S+)", text_of(page)).groups()
    assert main(["export", source, out, "--no-check"]) == 0
    assert re.search(r"```py\w*\n(class [^`]*)```", text_of(page))[1] in (tmp_path / out).read_text()


@pytest.mark.needs("onnx")
def test_the_kinds_without_a_writer():
    from graphconv.export.to_onnx import model

    for target, kinds in (("PyTorch", NO_WRITER), ("ONNX", model.NO_WRITER)):
        assert set(re.findall(r"`(\w+)`", re.search(rf"^\| {target} \|.*", text_of("export.md"), re.M)[0])) == kinds
