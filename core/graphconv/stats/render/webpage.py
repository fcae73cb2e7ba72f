"""The report as one HTML page. What is long is drawn by its scripts, as far as it is in view."""

from collections.abc import Iterator, Sequence
from typing import Any

from graphconv.collector import collector_paused
from graphconv.display.page import asset, escape, page
from graphconv.ir import Node, Role, Value
from graphconv.stats.budgets import BudgetCheck
from graphconv.stats.figures import BACKWARD_AMOUNTS, TIME, Figures, Row
from graphconv.stats.measurements import Measurements
from graphconv.stats.render import wording
from graphconv.stats.render.json_data import plain_attribute
from graphconv.stats.render.wording import HEADINGS, dims_text, output_text
from graphconv.stats.repeats import Entry, with_count
from graphconv.stats.tree import Branch

_FIGURES = ("params", "macs", "flops", "activation_bytes", "bytes_read", *BACKWARD_AMOUNTS, TIME)
_SCRIPTS = ("webpage_parts.js", "webpage_chart.js", "webpage_table.js")
_MOST_CAUSES = 20
_MOST_INPUTS = 24


@collector_paused()
def webpage(report: Measurements, budgets: Sequence[BudgetCheck] = ()) -> str:
    title = report.graph.title or "net"
    body = f"""<h1>{escape(title)}</h1>
<p class="muted">{escape(wording.subtitle(report))}</p>
<p class="muted">in <code>{escape(wording.ports(report.graph.inputs))}</code>
 → out <code>{escape(wording.ports(report.graph.outputs))}</code></p>
<div class="cards">{"".join(_cards(report))}</div>
{"".join(_remarks(report, budgets))}
<section>
<div class="tools"><h2>Where the cost is</h2><div id="metrics" role="group" aria-label="Figure"></div>
<label id="folding"><input type="checkbox" id="fold" autocomplete="off"> fold repeated blocks</label></div>
<nav id="trail" aria-label="Zoom"></nav><div id="chart"></div><p id="readout" class="muted"></p>
</section>
<section>
<div class="tools"><h2>Layers</h2><input id="search" type="search" placeholder="Search names and op types"
 aria-label="Search names and op types" autocomplete="off"><span id="found" class="muted" role="status"></span>
<label><input type="checkbox" id="flat" autocomplete="off"> rank across scopes</label>
<label id="showing"><input type="checkbox" id="values" autocomplete="off"> show values</label></div>
<p id="hint" class="muted"></p>
<div class="scroller"><table id="layers"><thead></thead><tbody></tbody></table></div>
</section>
<section><h2>Op types</h2>
<div class="scroller"><table id="ops"><thead></thead><tbody></tbody></table></div></section>"""
    script = "\n".join(asset(__file__, name) for name in _SCRIPTS)
    data = _Packer(report).data(title)
    return page(f"{title} · graphconv", body, css=asset(__file__, "webpage.css"), script=script, data=data)


def _cards(report: Measurements) -> Iterator[str]:
    for label, exact, short, remark in wording.totals(report):
        lines = (escape(text) for text in (exact, *remark.split(", ")) if text not in ("", short))
        details = "".join(f'<div class="muted" title="{line}">{line}</div>' for line in lines)
        yield f'<div class="card"><span class="muted">{label}</span><b>{short}</b>{details}</div>'


def _remarks(report: Measurements, budgets: Sequence[BudgetCheck]) -> Iterator[str]:
    if remarks := list(wording.remarks(report, _MOST_CAUSES, budgets)):
        yield '<section id="remarks">'
        for text, tone, is_detail in remarks:
            yield f'<p class="{tone}{" detail" if is_detail else ""}">{escape(text)}</p>'
        yield "</section>"


class _Packer:
    """Packs the tree for the page's script. Short keys, and none for what is empty, keep a huge net's page small."""

    def __init__(self, report: Measurements) -> None:
        self._report = report
        self._figures = [name for name in _FIGURES if name in report.amounts]
        self._facts: dict[tuple[tuple[str, str], ...], int] = {}

    def data(self, title: str) -> dict[str, Any]:
        report = self._report
        runs = report.folded
        data = {
            "title": title,
            "figures": [{"heading": HEADINGS[name], "unit": _unit(name)} for name in self._figures],
            "tree": self._whole(report.tree),
            "folded": self._folded(runs) if _has_runs(runs) else None,
            "ops": [{"n": op, "k": count, **self._amounts(figures)} for op, (count, figures) in report.by_op.items()],
            "hasFields": bool(report.fields),
            "hasValues": report.values is not None,
            "hasTimes": report.profile is not None,
        }
        return {**data, "facts": list(self._facts)}

    def _whole(self, part: Branch | Row) -> dict[str, Any]:
        packed = self._part(part, part.label if part.name else "")
        if isinstance(part, Branch):
            shown = (c for c in part.children if isinstance(c, Branch) or c.uncounted or not c.node.is_constant)
            packed["c"] = [self._whole(child) for child in shown]
        return packed

    def _folded(self, entry: Entry) -> dict[str, Any]:
        if len(entry.parts) == 1 and not entry.has_parts:
            return self._whole(entry.parts[0])
        packed = self._part(entry, with_count(entry.label, entry.count))
        if len(entry.parts) > 1:
            packed["k"] = len(entry.parts)
        return {**packed, "c": [self._folded(child) for child in entry.children]}

    def _part(self, part: Branch | Row | Entry, label: str) -> dict[str, Any]:
        report, node = self._report, part.last_op
        last = part.parts[-1] if isinstance(part, Entry) else part
        is_single = not isinstance(part, Entry) or len(part.parts) == 1
        packed: dict[str, Any] = {"n": label, "o": part.op, "s": output_text(node)}
        if node and (field := report.fields.get(node)):
            packed["r"] = f"{dims_text(field.size)} / {dims_text(field.stride)}"
        if report.values and node and is_single:
            packed["v"] = report.values.of(node)
        if isinstance(last, Row):
            packed["w"] = last.uncounted
            packed["i"] = _input_texts(last.node)
            packed["a"] = self._facts.setdefault(_weights_and_attributes(last.node), len(self._facts)) + 1
        return {key: value for key, value in packed.items() if value} | self._amounts(part.figures)

    def _amounts(self, figures: Figures) -> dict[str, Any]:
        packed: dict[str, Any] = {}
        if any(amounts := [figures.amount(name) for name in self._figures]):
            packed["f"] = amounts
        if figures.unknown:
            packed["u"] = [index for index, name in enumerate(self._figures) if name in figures.unknown]
        if figures.nanoseconds:
            packed["t"] = wording.rate_texts(figures)
        return packed


def _unit(figure: str) -> str:
    if figure == TIME:
        return "time"
    return "bytes" if "bytes" in figure else "count"


def _type_text(value: Value) -> str:
    return f"{dims_text(value.shape)} {value.dtype or ''}".strip()


def _input_texts(node: Node) -> list[str]:
    flowing = [value for value in node.inputs if value.role in (Role.INPUT, Role.ACTIVATION)]
    texts = [f"{value.source_name}: {_type_text(value)}" for value in flowing[:_MOST_INPUTS]]
    if len(flowing) > _MOST_INPUTS:
        texts.append(f"and {len(flowing) - _MOST_INPUTS:,} more")
    return texts


def _weights_and_attributes(node: Node) -> tuple[tuple[str, str], ...]:
    """Headings and texts. They leave the scope out of a weight's name, so that equal layers share them."""
    facts = []
    for value in node.inputs[:_MOST_INPUTS]:
        if value.is_weight and value.producer:
            name = value.producer.label if value.producer.scope == node.scope else value.producer.name
            facts.append(("weights", f"{name}: {_type_text(value)}"))
        elif value.role is Role.CONSTANT:
            text = _type_text(value) if value.const is None else str(plain_attribute(value.const))
            facts.append(("constants", text))
    facts += [("attributes", f"{key} = {plain_attribute(value)}") for key, value in node.attrs.items()]
    facts += [("outputs", _type_text(value)) for value in node.outputs[:_MOST_INPUTS]]
    return tuple(facts)


def _has_runs(entry: Entry) -> bool:
    return entry.count > 1 or any(map(_has_runs, entry.children))
