import json
import os

import pytest
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

import graphconv
from graphconv.cli import main
from tests.browser import chromium_page
from tests.compare.nets import mlp
from tests.support import TWINS, graphconv_command

GOOD, PORT, BAD = (TWINS / "resnet" / name for name in ("nnabla.nnp", "megengine.mge", "faults/bn_eps.mge"))


def compare(*arguments):
    return main(["compare", *map(str, arguments)])


@pytest.mark.parametrize(
    ("arguments", "code", "last_line"),
    [
        ((GOOD, PORT), 0, "same: 28 layers paired"),
        ((GOOD, BAD, "--static"), 1, "different: 1 difference"),
        ((GOOD, BAD, "--allow", "layer2.0.bn1"), 0, "same: 1 allowed difference"),
        ((TWINS / "lenet/nnabla.nntxt", TWINS / "lenet/megengine.mge"), 3, "undecided: 1 doubt"),
        ((TWINS / "lenet/nnabla.nntxt", TWINS / "lenet/megengine.mge", "--ignore-weights"), 0, "same"),
    ],
)
def test_the_exit_code_and_the_last_line_give_the_verdict(arguments, code, last_line, capsys):
    assert compare(*arguments) == code
    assert capsys.readouterr().out.splitlines()[-1].startswith(last_line)


def test_an_error_is_one_line(capsys):
    assert compare(GOOD, PORT, "--map", "x=nothing") == 2
    assert capsys.readouterr().err.startswith("graphconv: error: B has no input, output or layer named nothing")


def test_the_terminal_shows_totals_and_layers_side_by_side_on_any_screen():
    done = graphconv_command("compare", GOOD, BAD, env={**os.environ, "PYTHONIOENCODING": "ascii", "COLUMNS": "70"})
    rows = [line.split() for line in done.stdout.splitlines()]
    assert ["MACs", "1,052,400", "1,052,400"] in rows
    assert [row[:3] for row in rows if row[-1:] == ["differs"]] == [["layer2/0/conv1", "+", "bn1"]]
    assert (done.returncode, done.stderr) == (1, "")
    assert max(map(len, done.stdout.splitlines())) <= 70


def test_json_alone_goes_to_stdout_and_both_graphs_to_the_log(tmp_path, capsys):
    assert compare(GOOD, BAD, "--json", "-", "--log", tmp_path) == 1
    (difference,) = json.loads(capsys.readouterr().out)["differences"]
    for path, names in ((GOOD, difference["a"]), (BAD, difference["b"])):
        nodes = EventAccumulator(str(tmp_path / path.name)).Reload().Graph().node
        assert [node.name for node in nodes if "epsilon is 1e-05" in str(node)] == names


def test_names_stay_text():
    name = "<img src=x>\x1b[2J"
    result = graphconv.diff(mlp([name, "fc"]), mlp([name, "fc"], {name: "tanh"}))
    assert "<img src=x>" in str(result)
    assert "\x1b" not in str(result)
    assert "<img" not in result.to_html()


@pytest.mark.needs("playwright", "chromium")
def test_the_page_plots_the_error_and_leads_to_the_layer(tmp_path):
    assert compare(GOOD, BAD, "--html", tmp_path / "page.html") == 1
    with chromium_page() as page:
        page.goto((tmp_path / "page.html").as_uri())
        assert "epsilon is 1e-05 in A and 0.001 in B" in page.inner_text("ol")
        heights = [float(point.get_attribute("cy")) for point in page.query_selector_all("circle")]
        fault = float(page.get_attribute("circle.bad", "cy"))
        assert fault < min(heights[: heights.index(fault)]) - 50
        page.click("circle.bad")
        assert "layer2/0/conv1" in page.inner_text("tr:target")
