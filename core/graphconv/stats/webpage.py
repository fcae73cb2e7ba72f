"""The report as one HTML page. What is long is drawn by its script, as far as it is in view."""

from collections.abc import Iterator
from typing import Any

from graphconv.collector import collector_paused
from graphconv.display.numbers import share_text
from graphconv.display.page import asset, escape, page
from graphconv.stats import wording
from graphconv.stats.figures import Row
from graphconv.stats.outline import Entry, folded
from graphconv.stats.report import Report
from graphconv.stats.tree import Branch
from graphconv.stats.wording import HEADINGS, amount_text, dims_text, output_text

_FIGURES = ("params", "macs", "flops", "activation_bytes", "bytes_read")
_MOST_CAUSES = 20


@collector_paused()
def webpage(report: Report) -> str:
    title = report.graph.title or "net"
    runs = folded(report.tree)
    data = {
        "title": title,
        "figures": [{"heading": HEADINGS[name], "bytes": "bytes" in name} for name in _FIGURES],
        "tree": _whole(report.tree, report),
        "folded": _folded(runs, report) if _has_runs(runs) else None,
        "hasFields": bool(report.fields),
        "hasValues": report.values is not None,
    }
    body = f"""<h1>{escape(title)}</h1>
<p class="muted">{escape(wording.subtitle(report))}</p>
<p class="muted">in <code>{escape(wording.ports(report.graph.inputs))}</code>
 → out <code>{escape(wording.ports(report.graph.outputs))}</code></p>
<div class="cards">{"".join(_cards(report))}</div>
{"".join(_remarks(report))}
<section>
<div class="tools"><h2>Where the cost is</h2><div id="metrics" role="group" aria-label="Figure"></div>
<label id="folding"><input type="checkbox" id="fold" checked> fold repeated blocks</label></div>
<nav id="trail" aria-label="Zoom"></nav><div id="chart"></div><p id="readout" class="muted"></p>
</section>
<section>
<div class="tools"><h2>Layers</h2><input id="search" type="search" placeholder="Search names and op types"
 aria-label="Search names and op types"><span id="found" class="muted" role="status"></span>
<label id="showing"><input type="checkbox" id="values"> show values</label></div>
<table id="layers"><thead></thead><tbody></tbody></table>
</section>
<section><h2>Op types</h2>{_op_types(report)}</section>"""
    css, script = asset(__file__, "webpage.css"), asset(__file__, "webpage.js")
    return page(f"{title} · graphconv", body, css=css, script=script, data=data)


def _cards(report: Report) -> Iterator[str]:
    for label, exact, short, remark in wording.totals(report):
        lines = (escape(text) for text in (exact, *remark.split(", ")) if text not in ("", short))
        details = "".join(f'<div class="muted" title="{line}">{line}</div>' for line in lines)
        yield f'<div class="card"><span class="muted">{label}</span><b>{short}</b>{details}</div>'


def _remarks(report: Report) -> Iterator[str]:
    remarks = [(text, "warn") for text in wording.uncounted(report, _MOST_CAUSES)]
    remarks += filter(None, [wording.findings(report)])
    remarks += [(f"Note: {note}", "") for note in report.graph.notes]
    if remarks:
        yield '<section id="remarks">'
        yield from (f'<p class="{style}">{escape(text)}</p>' for text, style in remarks)
        yield "</section>"


def _op_types(report: Report) -> str:
    headings = "".join(f'<th class="number">{HEADINGS[name]}</th>' for name in _FIGURES)
    rows = []
    for op, (count, figures) in report.by_op.items():
        cells = []
        for name in _FIGURES:
            part, whole = figures.amount(name), report.totals.amount(name)
            cells.append(
                f'<td class="number gauge" style="--share:{figures.share(name, report.totals):.4f}" title="{part:,}">'
                f"{amount_text(figures, name)}<small>{escape(share_text(part, whole))}</small></td>"
            )
        rows.append(f'<tr><td>{escape(op)}</td><td class="number">{count:,}</td>{"".join(cells)}</tr>')
    head = f'<thead><tr><th>op</th><th class="number">count</th>{headings}</tr></thead>'
    return f'<table id="ops">{head}<tbody>{"".join(rows)}</tbody></table>'


def _described(part: Branch | Row | Entry, label: str, report: Report) -> dict[str, Any]:
    """Short keys, and none for what is empty, keep the page of a huge net small."""
    figures, node = part.figures, part.last_op
    field = report.fields.get(node) if node else None
    alone = not isinstance(part, Entry) or len(part.parts) == 1
    stats = report.values.of(node) if report.values and node and alone else None
    amounts = [figures.amount(name) for name in _FIGURES]
    described = {
        "n": label,
        "o": part.op,
        "s": output_text(node),
        "f": amounts * any(amounts),
        "u": [index for index, name in enumerate(_FIGURES) if name in figures.unknown],
        "r": field and f"{dims_text(field.size)} / {dims_text(field.stride)}",
        "v": stats,
        "w": part.uncounted if isinstance(part, Row) else None,
    }
    return {key: value for key, value in described.items() if value}


def _whole(part: Branch | Row, report: Report) -> dict[str, Any]:
    described = _described(part, part.label if part.name else "", report)
    if isinstance(part, Branch):
        shown = (c for c in part.children if isinstance(c, Branch) or c.uncounted or not c.node.is_constant)
        described["c"] = [_whole(child, report) for child in shown]
    return described


def _folded(entry: Entry, report: Report) -> dict[str, Any]:
    if len(entry.parts) == 1 and not entry.has_parts:
        return _whole(entry.parts[0], report)
    described = _described(entry, entry.label + f" ×{entry.count}" * (entry.count > 1), report)
    return {**described, "c": [_folded(child, report) for child in entry.children]}


def _has_runs(entry: Entry) -> bool:
    return entry.count > 1 or any(map(_has_runs, entry.children))
