"""The real TensorBoard, in Chromium."""

import re
import time

import pytest

import graphconv
from graphconv.convert import GraphBuilder
from graphconv.tensorboard.logs import log_graph
from tests.browser import chromium_page, tensorboard_server
from tests.graphs import apply, chain
from tests.support import TWINS

pytestmark = pytest.mark.needs("playwright", "chromium")
NODES = "tf-graph-scene g.node[data-name]:not(.bridge)"


@pytest.fixture(scope="module")
def page():
    with chromium_page() as page:
        yield page


def open_graph(page, url):
    page.goto(f"{url}/#graphs")
    page.locator(NODES).first.wait_for(state="attached")


def drawn(page):
    return set(page.locator(NODES).evaluate_all("nodes => nodes.map(node => node.dataset.name)"))


def box(page, name):
    return page.locator(f'{NODES}[data-name="{name}"] > .nodeshape')


def fill(page, name):
    return box(page, name).locator(".nodecolortarget").first.evaluate("shape => shape.style.fill")


def test_scopes_open_and_the_colour_views_show_where_the_cost_is(page, tmp_path):
    graphconv.TBGraphWriter(tmp_path).from_megengine(TWINS / "resnet/megengine.mge")
    with tensorboard_server(tmp_path) as url:
        open_graph(page, url)
        assert {"conv1", "bn1", "layer1", "layer2", "fc"} <= drawn(page)
        box(page, "layer1").dblclick()
        box(page, "layer1/1").wait_for()

        page.locator("tf-graph-controls paper-dropdown-menu").nth(1).click()
        page.get_by_text("time = MACs").click()
        page.locator("#compute-time-radio-button:not([disabled])").wait_for()
        # By hand: conv1 has 602,112 of the 1,052,400 MACs, and layer2 has over half of the 8,658 parameters.
        for view, hot in (("compute-time", "conv1"), ("memory", "layer2")):
            page.locator(f"#{view}-radio-button").click()
            page.wait_for_timeout(1000)
            green = {name: int(re.findall(r"\d+", fill(page, name))[1]) for name in ("conv1", "layer2", "fc")}
            assert min(green, key=green.get) == hot

        page.goto(f"{url}/#text")
        page.get_by_text("1,052,400").first.wait_for()


def test_hostile_names_and_ops_keep_every_node_and_edge(page, tmp_path):
    builder = GraphBuilder("test")
    x = builder.input("constructor", (1,), "float32")
    for name, op in [
        ("/a", "ConstantPad2d"),
        ("^b", "NoOp"),
        ("c:1", "ScalarSummary"),
        ("<i>é", "Odd"),
        *[("relu", "Relu")] * 6,
    ]:
        x = apply(builder, "relu", x, scope=(), name=name, op=op)
    builder.output(x, "__proto__")
    graph = graphconv.TBGraphWriter(tmp_path).from_graph(builder.finish())
    with tensorboard_server(tmp_path) as url:
        open_graph(page, url)
        assert drawn(page) == {node.name for node in graph.nodes}
        assert page.locator("tf-graph-scene g.edge").count() == len(graph.nodes) - 1


@pytest.mark.parametrize("fast", [False, True])
def test_both_loaders_serve_the_last_graph(page, tmp_path, fast):
    for name in ("earlier", "later"):
        graphconv.TBGraphWriter(tmp_path).from_graph(chain(1, name=name))
    with tensorboard_server(tmp_path, fast) as url:
        for _ in range(600):  # the fast loader reads in the background
            served = page.request.get(f"{url}/data/plugin/graphs/graph?run=.").text()
            if "later" in served:
                break
            time.sleep(0.1)
        assert 'name: "later"' in served


def test_a_comparison_shows_its_flag_at_once_its_marks_by_device_and_its_verdict_as_text(page, tmp_path):
    comparison = graphconv.diff(TWINS / "resnet/megengine.mge", TWINS / "resnet/faults/bn_eps.nnp")
    log_graph(tmp_path, comparison.graphs[0], comparison=comparison)
    with tensorboard_server(tmp_path) as url:
        open_graph(page, url)
        assert "DIFFERS_1" in drawn(page)
        page.get_by_role("radio", name="Device").click()
        page.wait_for_timeout(1000)
        assert [name for name in ("conv1", "layer1", "layer2", "fc") if "url" in fill(page, name)] == ["layer2"]
        page.goto(f"{url}/#text")
        page.get_by_text("epsilon is 1e-05 in A").first.wait_for()
