"""`--picture`: its boxes and edges, read back from the files."""

import re
from xml.etree import ElementTree

import pytest

from graphconv import load, measure
from graphconv.cli import main
from graphconv.stats.picture import notebook_view
from tests.graphs import dense
from tests.stats.nets import finish, stack, start
from tests.support import TWINS


def edges(graph, **options):
    """The Mermaid picture's edges, as (title, title): label."""
    text = measure(graph).to_picture("mmd", **options).decode()
    titles = dict(re.findall(r'(n\d+)\(\[?"(?:<b>)?([^<"]*)', text))
    return {(titles[a], titles[b]): label for a, label, b in re.findall(r'(n\d+) -->(?:\|"(.*)"\|)? (n\d+)', text)}


def svg_texts(svg):
    return [element.text for element in ElementTree.fromstring(svg).iter("{http://www.w3.org/2000/svg}text")]


def test_depth_folds_scopes_and_edges_have_shapes():
    expected = {("x", "stem"): "2×8", ("stem", "body"): "2×16", ("body", "head"): "2×16", ("head", "output"): "2×4"}
    assert edges(stack(), depth=1) == expected
    assert set(edges(stack(), depth=0)) == {("x", "net"), ("net", "output")}


def test_repeated_blocks_are_drawn_once_and_without_a_loop():
    within = {("up", "relu"), ("relu", "down"), ("down", "add")}
    around = {("x", "stem"), ("stem", "up"), ("stem", "add"), ("add", "head"), ("head", "output")}
    assert set(edges(stack())) == within | around


@pytest.mark.parametrize("file", ["megengine.mge", "nnabla.nnp", "legacy.onnx"])
def test_the_unet_keeps_its_skip_connection(file):
    found = edges(load(TWINS / "unet" / file))
    assert len({source for source, target in found if target.lower().startswith("concat")}) == 2
    assert len({target for _, target in found} - {source for source, _ in found}) == 2


def test_the_costliest_box_is_the_darkest():
    text = measure(load(TWINS / "unet/legacy.onnx")).to_picture("dot").decode()
    fills = dict(re.findall(r'<b>(\w+)</b>.*fillcolor="#(\w+)"', text))
    assert min(fills, key=fills.get) == "dec"  # 93,312 of the 161K MACs


def test_a_long_flat_net_fits_a_page():
    builder, x = start(1, 4)
    for index in range(900):
        x = dense(builder, x, (f"fc{index}",), 4 + index % 3)
    assert len(edges(finish(builder, x))) < 30


def test_text_from_the_model_stays_text():
    name = '<b>"a&b\\N]</td>'
    graph = stack(1, head="head")
    graph.title = graph.nodes[-2].op = name
    assert name in svg_texts(measure(graph).to_picture("svg"))
    assert "</td>" not in measure(graph).to_picture("mmd").decode()


def test_the_command_writes_each_format_and_refuses_others(tmp_path, capsys):
    model = str(TWINS / "lenet/nnabla.nnp")
    for suffix, start_of_file in {"svg": b"<svg", "PNG": b"\x89PNG", "dot": b"digraph", "mmd": b"flowchart"}.items():
        for _ in range(2):
            assert main([model, "--picture", str(tmp_path / f"net.{suffix}")]) == 0
        assert (tmp_path / f"net.{suffix}").read_bytes().startswith(start_of_file)
    assert main([model, "--picture", str(tmp_path / "net.jpg")]) == 2
    assert ".svg, .png, .dot or .mmd" in capsys.readouterr().err


def test_a_notebook_shows_the_picture():
    assert "stem" in svg_texts(notebook_view(stack())["image/svg+xml"])


def test_a_report_saves_its_picture_in_the_format_of_the_suffix(tmp_path):
    report = measure(stack())
    for name, start_of_file in (("net.png", b"\x89PNG"), ("net.dot", b"digraph")):
        report.save_picture(tmp_path / name, depth=1)
        assert (tmp_path / name).read_bytes().startswith(start_of_file)
