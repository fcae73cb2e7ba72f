"""A comparison as one HTML page."""

from collections.abc import Iterable, Sequence

from graphconv.compare.records import Difference, Findings, Undecided
from graphconv.compare.render import overview
from graphconv.compare.render.overview import Row
from graphconv.compare.render.plot import TONES, plot
from graphconv.display.page import asset, escape, page

_MOST_ROWS = 3000
_MOST_NAMES = 8
_OPEN_RANKS = 15


def render(result: Findings) -> str:
    a, b = overview.titles(result)
    layers = overview.rows(result)
    shown = _thinned(layers)
    body = [
        f'<h1><span class="verdict {TONES[result.verdict]}">{result.verdict}</span> '
        f'{escape(a)} <span class="muted">against</span> {escape(b)}</h1>',
        _remarks([overview.headline(result)]),
        _listing("Differences", result.differences, "bad", overview.counterexample_words(result)),
        _listing("Could not be checked", result.undecided, "warn"),
        _listing("Allowed", result.allowed, "muted"),
        _section(
            "What the verdict covers", _remarks([*result.scope, *(f"Note: {note}." for note in result.notes)], "")
        ),
        _ranking(result),
        _errors(shown, len(layers)),
        _section("Totals", _table(("", f"A: {a}", f"B: {b}"), map(_cells, overview.totals(result)))),
        _section("Aligned layers", _layers(shown, len(layers))),
        _parameters(result),
    ]
    return page(f"{result.verdict}: {a} against {b}", "\n".join(body), css=asset(__file__, "page.css"))


def _section(title: str, content: str) -> str:
    return f"<section><h2>{title}</h2>{content}</section>" if content else ""


def _remarks(texts: Iterable[str], tone: str = "muted") -> str:
    return "".join(f'<p class="{tone}">{escape(text)}</p>' for text in texts if text)


def _name(text: str) -> str:
    """A name that wraps between its segments, and not within one."""
    return f"<code>{escape(text).replace('/', '/<wbr>').replace('.', '.<wbr>')}</code>"


def _cells(texts: Iterable[str]) -> str:
    return f"<tr>{''.join(f'<td>{escape(text)}</td>' for text in texts)}</tr>"


def _table(header: Sequence[str], lines: Iterable[str], style: str = "") -> str:
    heads = "".join(f"<th>{escape(text)}</th>" for text in header)
    return f'<table class="{style}"><thead><tr>{heads}</tr></thead><tbody>{"".join(lines)}</tbody></table>'


def _listing(title: str, items: Sequence[Difference | Undecided], tone: str, remark: str = "") -> str:
    entries = []
    for item in items:
        kind, text = (item.kind, item.message) if isinstance(item, Difference) else ("undecided", item.reason)
        places = ""
        for side, names in (("A", item.a), ("B", item.b)):
            more = f" and {len(names) - _MOST_NAMES:,} more" if len(names) > _MOST_NAMES else ""
            places += f'<p class="muted">{side}: {_name(", ".join(names[:_MOST_NAMES]))}{more}</p>'
        entries.append(f'<li><span class="kind {tone}">{kind}</span> <b>{escape(text)}</b>{places}</li>')
    return _section(title, f"<ol>{''.join(entries)}</ol>{_remarks([remark], '')}") if entries else ""


def _ranking(result: Findings) -> str:
    lines = [
        f'<tr><td>{_name(pair.layer_a)}</td><td class="optional">{escape(pair.what)}</td>'
        f"<td>{overview.decibels(pair.sqnr_db)}</td><td>{overview.decibels(pair.total_sqnr_db)}</td></tr>"
        for pair in result.ranking
    ]
    if not lines:
        return ""
    header = ("layer", "op", "own SQNR", "so far")
    caption = "The ratio of each layer's signal to the error that it adds by itself. Lower is worse."
    content = _remarks([caption]) + _table(header, lines[:_OPEN_RANKS], "ranking")
    if rest := lines[_OPEN_RANKS:]:
        content += f"<details><summary>{len(rest):,} more</summary>{_table(header, rest, 'ranking')}</details>"
    return _section("Layers that add the most error", content)


def _thinned(layers: Sequence[Row]) -> list[tuple[int, Row]]:
    """Each row with its place. Of a huge net only every so many are kept, and all that are marked."""
    step = len(layers) // _MOST_ROWS + 1
    return [(place, row) for place, row in enumerate(layers) if row.state or place % step == 0]


def _errors(shown: Sequence[tuple[int, Row]], count: int) -> str:
    if all(row.error is None for _, row in shown):
        return ""
    caption = "The largest difference between the two nets' values, layer by layer from the inputs to the outputs."
    return _section(
        "Error along depth", plot(shown, count, caption) + _remarks([f"{caption} A dashed line marks a finding."])
    )


def _layers(shown: Sequence[tuple[int, Row]], count: int) -> str:
    lines = (
        f'<tr id="layer{place}" class="{TONES[row.state]}"><td>{_name(row.a)}</td><td>{_name(row.b)}</td>'
        f"<td>{escape(row.what)}</td><td>{overview.error_text(row.error)}</td><td>{row.state or row.evidence}</td></tr>"
        for place, row in shown
    )
    note = f"{len(shown):,} of {count:,} are shown; the JSON has all." if len(shown) < count else ""
    return _remarks([note]) + _table(("A", "B", "op", "max error", "evidence"), lines, "layers") if shown else ""


def _parameters(result: Findings) -> str:
    lines = [
        f"<tr><td>{_name(x.a)}</td><td>{_name(x.b)}</td><td>{_name(x.numpy or ', '.join(x.transform))}</td></tr>"
        for x in result.parameters
    ]
    caption = _remarks(["How each weight of B should be made from A's tensor a, whatever B holds now."])
    table = _table(("A", "B", "from a to B's tensor"), lines, "parameters")
    return f"<section><details><summary>Parameter map</summary>{caption}{table}</details></section>" if lines else ""
