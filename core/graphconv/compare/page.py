"""A comparison as one HTML page, with a plot of the error along the depth of the net."""

import math
from collections.abc import Iterable, Sequence

from graphconv.compare.overview import Row, error_text, headline, rows, totals
from graphconv.compare.result import Comparison, Difference, Undecided
from graphconv.display.page import asset, escape, page

_TONES = {"same": "good", "different": "bad", "differs": "bad", "undecided": "warn", "allowed": "muted", "": ""}
_MOST_ROWS = 3000
_WIDTH, _HEIGHT, _LEFT, _MARGIN = 1200, 260, 56, 14
_LOWEST_DECADE, _HIGHEST_DECADE = -12, 12


def render(result: Comparison) -> str:
    titles = [graph.title or graph.framework for graph in result.graphs]
    layers = rows(result)
    body = [
        f'<h1><span class="verdict {_TONES[result.verdict]}">{result.verdict}</span> '
        f'{escape(titles[0])} <span class="muted">against</span> {escape(titles[1])}</h1>',
        *(f'<p class="muted">{escape(text)}</p>' for text in (headline(result), *result.notes)),
        _listing("Differences", result.differences, "bad"),
        _listing("Could not be checked", result.undecided, "warn"),
        _listing("Allowed", result.allowed, "muted"),
        _plot(layers),
        _section("Totals", _table(("", f"A: {titles[0]}", f"B: {titles[1]}"), map(_cells, totals(result)))),
        _section("Aligned layers", _layers(layers)),
        _parameters(result),
    ]
    return page(f"{result.verdict}: {' against '.join(titles)}", "\n".join(body), css=asset(__file__, "page.css"))


def _section(title: str, content: str) -> str:
    return f"<section><h2>{title}</h2>{content}</section>"


def _cells(texts: Iterable[str]) -> str:
    return f"<tr>{''.join(f'<td>{escape(text)}</td>' for text in texts)}</tr>"


def _table(header: Sequence[str], lines: Iterable[str]) -> str:
    heads = "".join(f"<th>{escape(text)}</th>" for text in header)
    return f"<table><thead><tr>{heads}</tr></thead><tbody>{''.join(lines)}</tbody></table>"


def _listing(title: str, items: Sequence[Difference | Undecided], tone: str) -> str:
    entries = []
    for item in items:
        kind, text = (item.kind, item.message) if isinstance(item, Difference) else ("undecided", item.reason)
        places = "".join(
            f'<p class="muted">{side}: <code>{escape(", ".join(names))}</code></p>'
            for side, names in (("A", item.a), ("B", item.b))
        )
        entries.append(f'<li><span class="kind {tone}">{kind}</span> <b>{escape(text)}</b>{places}</li>')
    return _section(title, f"<ol>{''.join(entries)}</ol>") if entries else ""


def _thinned(layers: Sequence[Row]) -> list[tuple[int, Row]]:
    """Each row with its place. Of a huge net only every so many are kept, and all that are marked."""
    step = len(layers) // _MOST_ROWS + 1
    return [(place, row) for place, row in enumerate(layers) if row.state or place % step == 0]


def _layers(layers: Sequence[Row]) -> str:
    shown = _thinned(layers)
    lines = (
        f'<tr id="layer{place}" class="{_TONES[row.state]}"><td><code>{escape(row.a)}</code></td>'
        f"<td><code>{escape(row.b)}</code></td><td>{escape(row.what)}</td>"
        f"<td>{error_text(row.error)}</td><td>{row.state}</td></tr>"
        for place, row in shown
    )
    note = f'<p class="muted">{len(shown):,} of {len(layers):,} are shown; the JSON has all.</p>'
    return note * (len(shown) < len(layers)) + _table(("A", "B", "op", "max error", ""), lines)


def _parameters(result: Comparison) -> str:
    lines = [_cells((x.a, x.b, x.numpy or ", ".join(x.transform))) for x in result.parameters[:_MOST_ROWS]]
    table = _table(("A", "B", "from A's tensor a to B's"), lines)
    return f"<section><details><summary>Parameter map</summary>{table}</details></section>" if lines else ""


def _decade(error: float) -> float:
    return min(max(math.log10(error), _LOWEST_DECADE), _HIGHEST_DECADE)


def _plot(layers: Sequence[Row]) -> str:
    """A log scale, with exact agreement on its floor. Each point leads to its row."""
    shown = _thinned(layers)
    if all(row.error is None for row in layers):
        return ""
    decades = [_decade(row.error) for row in layers if row.error] or [-7.0]
    low, high = math.floor(min(decades)) - 1, math.floor(max(decades)) + 1

    def x(place: int) -> str:
        return f"{_LEFT + _MARGIN + place * (_WIDTH - _LEFT - 2 * _MARGIN) / max(len(layers) - 1, 1):.1f}"

    def y(decade: float) -> str:
        return f"{_HEIGHT - _MARGIN - (decade - low) * (_HEIGHT - 2 * _MARGIN) / (high - low):.1f}"

    parts = [
        f'<line class="grid" x1="{_LEFT}" x2="{_WIDTH}" y1="{y(decade)}" y2="{y(decade)}"/>'
        f'<text x="{_LEFT - 8}" y="{y(decade)}">{f"1e{decade}" if decade > low else "0"}</text>'
        for decade in range(low, high + 1, (high - low) // 10 + 1)
    ]
    parts += (
        f'<line class="mark {_TONES[row.state]}" x1="{x(place)}" x2="{x(place)}" y1="0" y2="{y(low)}"/>'
        for place, row in shown
        if row.state
    )
    points = [
        (place, row, y(_decade(row.error) if row.error else low)) for place, row in shown if row.error is not None
    ]
    parts.append(f'<polyline points="{" ".join(f"{x(place)},{height}" for place, _, height in points)}"/>')
    parts += (
        f'<a href="#layer{place}"><circle class="{_TONES[row.state]}" cx="{x(place)}" cy="{height}" r="3.5">'
        f"<title>{escape(row.a)}: {error_text(row.error)}</title></circle></a>"
        for place, row, height in points
    )
    caption = "The largest difference between the two nets' values, layer by layer from the inputs to the outputs."
    plot = f'<svg viewBox="0 0 {_WIDTH} {_HEIGHT}" role="img" aria-label="{caption}">{"".join(parts)}</svg>'
    return _section("Error along depth", f'{plot}<p class="muted">{caption} A dashed line marks a finding.</p>')
