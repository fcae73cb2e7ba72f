"""The real Model Explorer, in Chromium. Its nodes are painted with WebGL, so the side panel is what can be read."""

import pytest

import graphconv
from graphconv.explorer import ModelExplorerServer
from tests.browser import chromium_page
from tests.support import TWINS, expected, twin_module

pytestmark = pytest.mark.needs("model_explorer", "playwright", "chromium")


@pytest.fixture(scope="module")
def browser_page():
    with chromium_page() as page:
        yield page


@pytest.fixture
def page(browser_page):
    yield browser_page
    browser_page.goto("about:blank")


@pytest.fixture
def server():
    with ModelExplorerServer(open_in_browser=False, port=0) as server:
        yield server


def wait_for_sums(page, twin):
    """The page has added up the overlays over the nodes that it drew."""
    totals = expected(twin)
    page.locator("tr", has_text="Sum").filter(has_text=str(totals["macs"])).filter(
        has_text=str(totals["params"])
    ).wait_for()


@pytest.mark.needs("torch")
def test_one_tab_switches_to_a_twin_from_each_framework(page, server):
    net, inputs = twin_module("mobile")
    graphconv.view(graphconv.trace(net, *inputs))
    page.goto(server.url)  # a tab that comes late still gets the net
    wait_for_sums(page, "mobile")
    for twin, file in [("resnet", "megengine.mge"), ("encoder", "nnabla.nnp"), ("lenet", "dynamo.onnx")]:
        while not page.evaluate("performance.now() > 3000"):  # the tab's event stream is open by then
            page.wait_for_timeout(100)
        graphconv.view(TWINS / twin / file)
        wait_for_sums(page, twin)


def test_a_faulty_pair_opens_side_by_side_on_the_fault(page, server):
    page.goto(graphconv.view(TWINS / "resnet/megengine.mge", TWINS / "resnet/faults/bn_eps.nnp"))
    page.get_by_text("different from A: 1 difference").first.wait_for()
    page.locator("info-panel", has_text="epsilon").nth(1).wait_for()
    for panel in page.locator("info-panel").all():
        assert "layer2/0/bn1" in panel.inner_text()


@pytest.mark.parametrize("file", ["megengine.mge", "nnabla.nnp"])
def test_the_adapter_opens_a_file_from_the_pages_own_form(page, server, file):
    page.goto(server.url)
    page.locator("input[type=file]").first.set_input_files(TWINS / "unet" / file)
    page.get_by_text("View selected models").click()
    page.locator("info-panel", has_text=f"{expected('unet')['macs']:,}").wait_for()
