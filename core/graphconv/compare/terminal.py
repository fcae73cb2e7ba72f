"""A comparison as lines for the terminal. The answer comes last, where the eye lands."""

from collections.abc import Iterator, Sequence

from graphconv.compare.overview import Row, error_text, headline, rows, totals
from graphconv.compare.result import Comparison, Difference, Undecided
from graphconv.display.numbers import plural
from graphconv.display.terminal import Line, Screen, Span

_STYLES = {"same": "bold green", "different": "bold red", "undecided": "bold yellow"}
_ROW_STYLES = {"differs": "red", "undecided": "yellow", "allowed": "cyan", "": ""}
_MOST_ROWS = 40
_MOST_LISTED = 12
_MOST_NAMES = 3
_EDGE_ROWS = 3


def lines(result: Comparison, screen: Screen) -> list[Line]:
    header = [
        Span(""),
        *(Span(f"{side}: {graph.title}", "bold") for side, graph in zip("AB", result.graphs, strict=True)),
    ]
    figures = [[Span(label, "dim"), *map(Span, texts)] for label, *texts in totals(result)]
    blocks = [screen.table([header, *figures], "<<<", (1, 2))]
    if result.pairs:
        blocks.append(_layers(rows(result), screen))
    blocks.append([line for note in result.notes for line in screen.paragraph(f"Note: {note}.", "dim", "  ")])
    blocks.append(_listing("Allowed", result.allowed, "cyan", screen))
    blocks.append(_listing("Could not be checked", result.undecided, "yellow", screen))
    blocks.append(_listing("Differences", result.differences, "red", screen))
    blocks.append([[Span(result.verdict, _STYLES[result.verdict]), Span(f": {headline(result)}")]])
    return [line for block in blocks if block for line in (*block, [])][:-1]


def _shown(all_rows: Sequence[Row]) -> Iterator[Row | int]:
    """Every row of a short net. Of a long one its ends and what lies around the first faults, and counts between."""
    marked = [place for place, row in enumerate(all_rows) if row.state][: _MOST_ROWS // 4]
    near = {place + offset for place in marked for offset in (-1, 0, 1)}
    skipped = 0
    for place, row in enumerate(all_rows):
        if len(all_rows) > _MOST_ROWS and place not in near and _EDGE_ROWS <= place < len(all_rows) - _EDGE_ROWS:
            skipped += 1
            continue
        if skipped:
            yield skipped
        yield row
        skipped = 0


def _layers(all_rows: Sequence[Row], screen: Screen) -> list[Line]:
    measured = any(row.error is not None for row in all_rows)
    marked = any(row.state for row in all_rows)
    table = [[Span(text, "bold") for text in ("A", "B", "op", "max error" * measured, " " * marked)]]
    for row in _shown(all_rows):
        if isinstance(row, int):
            table.append([Span(text, "dim") for text in (f"… {row:,} more", "", "", "", "")])
        else:
            style = _ROW_STYLES[row.state]
            table.append([Span(text, style) for text in (row.a, row.b, row.what, error_text(row.error), row.state)])
    return screen.table(table, "<<<><", (0, 1), (2,))


def _listing(title: str, items: Sequence[Difference | Undecided], style: str, screen: Screen) -> list[Line]:
    found: list[Line] = [[Span(title, f"bold {style}")]] if items else []
    for number, item in enumerate(items[:_MOST_LISTED], 1):
        text = item.message if isinstance(item, Difference) else item.reason
        indent = " " * len(f"{number}. ")
        found += screen.paragraph(f"{number}. {text}", "", indent)
        for side, names in (("A", item.a), ("B", item.b)):
            more = f" and {len(names) - _MOST_NAMES:,} more" * (len(names) > _MOST_NAMES)
            found.append(
                [Span(screen.cut(f"{indent}{side}: {', '.join(names[:_MOST_NAMES])}{more}", screen.width), "dim")]
            )
    if len(items) > _MOST_LISTED:
        found += screen.paragraph(
            f"… and {plural(len(items) - _MOST_LISTED, 'other')}: --json and --html list all", "dim"
        )
    return found
