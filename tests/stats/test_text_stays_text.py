"""Names from a model do nothing in a spreadsheet, in TensorBoard's Text tab or in a notebook."""

import csv
import html
import io
import re

import pytest
from tensorboard.plugin_util import markdown_to_safe_html

from graphconv import measure
from graphconv.compat.analyser import analyser_csv
from graphconv.stats.render.markdown import summary
from tests.stats.nets import stack


@pytest.mark.parametrize("write", [lambda report: report.to_csv(), analyser_csv])
@pytest.mark.parametrize("name", ["=1+1", "+x", "-x", "@SUM(A1)", "=a,b"])
def test_a_formula_in_a_csv(name, write):
    *_, last = csv.DictReader(io.StringIO(write(measure(stack(1, head=name)))))
    assert last["name"].startswith(f"'{name}")


def test_negative_numbers_in_a_csv_stay_numbers():
    first, *_ = csv.DictReader(io.StringIO(measure(stack(1), values=True).to_csv()))
    assert float(first["min"]) < 0


@pytest.mark.parametrize("name", ["<img src=x>", "![a](b)", "**a** | `b` | _c_", "# 1. &lt;"])
def test_markup_in_the_text_tab(name):
    graph = stack(1, head=name)
    graph.title = name
    graph.notes.append(name)
    rendered = markdown_to_safe_html(summary(measure(graph)))
    assert set(re.findall(r"<(\w+)", rendered)) == {"h3", "p", "ul", "li", "table", "thead", "tbody", "tr", "th", "td"}
    assert html.unescape(rendered).count(name) == 3
    assert "<td>2,240</td>" in rendered


def test_a_notebook_gets_the_page_in_a_frame():
    report = measure(stack(1, head="<b>"))
    frame = re.fullmatch(r'<iframe sandbox="allow-scripts" [^<>]* srcdoc="([^"<>]*)"></iframe>', report._repr_html_())
    assert html.unescape(frame[1]) == report.to_html()
