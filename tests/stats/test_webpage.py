"""The HTML report, in a browser."""

import numpy as np
import pytest

from graphconv import measure
from graphconv.ir import Timing
from graphconv.stats import Report
from tests.browser import chromium_page
from tests.graphs import apply, chain, dense
from tests.stats.nets import conv, finish, mystery, stack, start

pytestmark = pytest.mark.needs("playwright", "chromium")


@pytest.fixture(scope="module")
def browser_page():
    with chromium_page() as page:
        yield page


@pytest.fixture
def visit(browser_page, tmp_path):
    """Opens a report. The page must raise no error and ask for nothing but itself."""
    page, path = browser_page.context.browser.new_page(), tmp_path / "report.html"
    errors, requests = [], []
    page.on("pageerror", lambda error: errors.append(error))
    page.on("console", lambda message: errors.append(message.text))
    page.on("request", lambda request: requests.append(request.url))

    def open_report(report, text=None):
        path.write_text(text or report.to_html(), encoding="utf-8")
        page.goto(path.as_uri())
        return page

    yield open_report
    page.close()
    assert errors == []
    assert requests == [path.as_uri()]


def rows(page):
    return page.locator("#layers tbody td:first-child").all_inner_texts()


def share_of_chart(page, label):
    block = page.locator("#chart button", has=page.get_by_text(label, exact=True))
    return block.bounding_box()["width"] / page.locator("#chart").bounding_box()["width"]


def test_totals_and_chart(visit):
    page = visit(measure(stack()))
    assert "24,768" in page.locator(".card", has_text="params").inner_text()
    assert share_of_chart(page, "up") == pytest.approx(12 * 1024 / 24_768, abs=0.002)
    page.click("#metrics >> text=act. bytes")
    assert share_of_chart(page, "up") == pytest.approx(12 * 64 / (16 + 12 * 160 + 4), abs=0.002)


def test_zoom_in_and_out(visit):
    page = visit(measure(stack(4)))
    page.uncheck("#fold")
    page.locator("#chart button", has=page.get_by_text("2", exact=True)).click()
    assert page.locator("#trail button").all_inner_texts() == ["net", "body", "2"]
    assert share_of_chart(page, "up") == pytest.approx(0.5, abs=0.002)
    page.click("#trail >> text=body")
    assert share_of_chart(page, "2") == pytest.approx(0.25, abs=0.002)


def test_open_sort_and_search(visit):
    page = visit(measure(stack()))
    assert "down" in rows(page)
    page.click("#layers >> text=body/0..11 ×12")
    assert rows(page) == ["stem", "body/0..11 ×12", "head"]
    for expected in (["body/0..11 ×12", "stem", "head"], ["head", "stem", "body/0..11 ×12"]):
        page.click("#layers th >> text=params")
        assert rows(page) == expected
    page.fill("#search", "body.11 LINEAR")
    assert rows(page) == ["body/11/up/linear", "body/11/down/linear"]


def test_markup_stays_text(visit):
    name = "<img src=x onerror=alert(1)>"
    graph = stack(1, head=name)
    graph.title = graph.nodes[-2].op = f"</script></title><!--{name}"
    graph.notes.append(name)
    page = visit(measure(graph))
    assert name in rows(page)
    assert page.inner_text("h1") == graph.title
    assert page.locator("img").count() == 0


def test_what_is_uncounted_is_said(visit):
    builder, x = start(1, 4)
    page = visit(measure(finish(builder, mystery(builder, x))))
    assert "there is no rule for Mystery" in page.inner_text("#remarks")
    assert page.locator(".card", has_text="MACs").locator("b").inner_text() == "?"


def test_values(visit):
    builder, x = start(4)
    page = visit(measure(finish(builder, apply(builder, "sqrt", x)), np.float32([-1, 1, 9, -4])))
    assert "the first NaN is made by sqrt" in page.inner_text("#remarks")
    cells = page.locator("#layers tr", has_text="sqrt").locator("td").all_inner_texts()
    assert cells[-6:] == ["2", "1", "1", "3", "2", ""]
    page.uncheck("#values")
    assert "MACs" in page.locator("#layers th").all_inner_texts()


def test_a_huge_net_draws_only_what_is_in_view(visit):
    page = visit(measure(chain(20_000)))
    page.uncheck("#fold")
    assert page.locator("*").count() < 5000
    page.locator("#chart button").last.click()
    page.fill("#search", "relu_19999")
    assert len(rows(page)) == 1


def test_in_a_notebook_cell(visit):
    page = visit(None, measure(stack())._repr_html_())
    assert "up" in page.frame_locator("iframe").locator("#chart").inner_text()


def test_rows_under_a_run_say_that_they_are_sums_and_a_flat_ranking_does_not_sum(visit):
    page = visit(measure(stack(2)))
    assert page.locator("#layers td[title$='/up']").get_attribute("data-note") == "sum of 2"
    page.check("#flat")
    assert rows(page)[:6] == ["body/0/up", "body/0/down", "body/1/up", "body/1/down", "stem", "head"]


def test_a_click_shows_inputs_weights_and_attributes(visit):
    builder, x = start(1, 2, 8, 8)
    page = visit(measure(finish(builder, conv(builder, x, 3, 3, scope=("stem",), strides=2))))
    page.click("#layers >> text=stem")
    details = page.inner_text(".details")
    assert all(fact in details for fact in ("x: 1×2×8×8 float32", "weight: 2×2×3×3", "strides = 2", "1×2×3×3"))


def test_a_leaf_of_the_chart_leads_to_its_row(visit):
    page = visit(measure(stack(40)))
    page.uncheck("#fold")
    page.fill("#search", "stem")
    page.locator("#chart button[title^='body/39/down']").click()
    assert page.locator("#layers .selected td").first.get_attribute("title") == "body/39/down"
    assert 0 < page.locator("#layers .selected").bounding_box()["y"] < page.viewport_size["height"]


def test_op_types_sort(visit):
    page = visit(measure(stack()))
    page.click("#ops th >> text=op")
    assert page.locator("#ops tbody td:first-child").all_inner_texts() == ["add", "linear", "relu"]
    page.click("#ops th >> text=count")
    assert page.locator("#ops tbody td:first-child").first.inner_text() == "linear"


def test_after_back_the_table_is_what_the_controls_say(browser_page, tmp_path):
    page, path = browser_page, tmp_path / "report.html"
    path.write_text(measure(stack()).to_html(), encoding="utf-8")
    page.goto(path.as_uri())
    page.uncheck("#fold")
    page.fill("#search", "head")
    page.goto("about:blank")
    page.go_back()
    page.wait_for_timeout(200)
    assert ("stem" in rows(page)) == (page.input_value("#search") == "")
    assert ("×12" in page.inner_text("#chart")) == page.is_checked("#fold")


@pytest.mark.parametrize("width", [390, 640])
def test_names_stay_in_view_in_a_narrow_window(visit, width):
    page = visit(measure(stack(), backward=True))
    page.set_viewport_size({"width": width, "height": 800})
    assert page.evaluate("document.documentElement.scrollWidth") <= width
    page.locator("#layers th").last.scroll_into_view_if_needed()
    name, figure = (page.locator("#layers tbody tr").first.locator("td").nth(i).bounding_box() for i in (0, -1))
    assert name["x"] >= 0
    assert name["width"] >= 120
    assert name["x"] + name["width"] <= figure["x"] <= width - figure["width"]


def test_a_profile_opens_on_time_and_shows_the_rates(visit):
    builder, x = start(100, 50)
    graph = finish(builder, dense(builder, x, ("fc",)))
    page = visit(Report(graph, profile=Timing({graph.nodes[-2]: 0.002}, 0.002, "a test")))
    assert page.inner_text("#metrics [aria-pressed=true]") == "time"
    cells = page.locator("#layers tbody tr", has_text="fc").locator("td").all_inner_texts()
    assert cells[-3:-1] == ["2.00 ms", "250M"]  # 2 * 100 * 50 * 50 FLOPs in 2 ms
