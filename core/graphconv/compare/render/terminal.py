"""A comparison as lines for the terminal. The answer comes last, where the eye lands."""

from collections.abc import Iterator, Sequence

from graphconv.compare.records import Difference, Findings, Pair, Undecided
from graphconv.compare.render import overview
from graphconv.compare.render.overview import Row
from graphconv.display.numbers import plural
from graphconv.display.terminal import Line, Screen, Span

_STYLES = {"same": "bold green", "different": "bold red", "undecided": "bold yellow"}
_ROW_STYLES = {"differs": "red", "undecided": "yellow", "allowed": "cyan", "": ""}
_MOST_ROWS = 40
_MOST_LISTED = 12
_MOST_RANKED = 10
_MOST_NAMES = 3
_EDGE_ROWS = 3


def lines(result: Findings, screen: Screen) -> list[Line]:
    header = [
        Span(""),
        *(Span(f"{side}: {title}", "bold") for side, title in zip("AB", overview.titles(result), strict=True)),
    ]
    figures = [[Span(label, "dim"), *map(Span, texts)] for label, *texts in overview.totals(result)]
    remarks = [*result.scope, *(f"Note: {note}." for note in result.notes)]
    has_two_nets = result.pairs or result.graphs[0] is not result.graphs[1]  # an unchecked export has one
    blocks = [
        screen.table([header, *figures], "<<<", (1, 2)) if has_two_nets else [],
        _layers(overview.rows(result), screen) if result.pairs else [],
        _ranking(result.ranking, screen),
        [line for remark in remarks for line in screen.paragraph(remark, "dim", "  ")],
        _listing("Allowed", result.allowed, "cyan", screen),
        _listing("Could not be checked", result.undecided, "yellow", screen),
        _listing("Differences", result.differences, "red", screen),
        screen.paragraph(overview.counterexample_words(result)),
        [[Span(result.verdict, _STYLES[result.verdict]), Span(f": {overview.headline(result)}")]],
    ]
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
    error_title = "max error" if any(row.error is not None for row in all_rows) else ""
    table = [[Span(text, "bold") for text in ("A", "B", "op", error_title, "")]]
    for row in _shown(all_rows):
        if isinstance(row, int):
            table.append([Span(text, "dim") for text in (f"… {row:,} more", "", "", "", "")])
            continue
        state = row.state or ("sampled" if row.evidence == "sampled" else "")
        texts = row.a, row.b, row.what, overview.error_text(row.error), state
        table.append([Span(text, _ROW_STYLES[row.state]) for text in texts])
    return screen.table(table, "<<<><", (0, 1), (2,))


def _ranking(pairs: Sequence[Pair], screen: Screen) -> list[Line]:
    if not pairs:
        return []
    table = [[Span(text, "bold") for text in ("layer", "op", "own SQNR", "so far")]]
    for pair in pairs[:_MOST_RANKED]:
        texts = pair.layer_a, pair.what, overview.decibels(pair.sqnr_db), overview.decibels(pair.total_sqnr_db)
        table.append(list(map(Span, texts)))
    title = screen.paragraph("Layers that add the most error (a lower SQNR is worse)", "bold")
    return [*title, *screen.table(table, "<<>>", (0,), (1,))]


def _listing(title: str, items: Sequence[Difference | Undecided], style: str, screen: Screen) -> list[Line]:
    found: list[Line] = [[Span(title, f"bold {style}")]] if items else []
    for number, item in enumerate(items[:_MOST_LISTED], 1):
        text = item.message if isinstance(item, Difference) else item.reason
        indent = " " * len(f"{number}. ")
        found += screen.paragraph(f"{number}. {text}", "", indent)
        for side, names in (("A", item.a), ("B", item.b)):
            more = f" and {len(names) - _MOST_NAMES:,} more" if len(names) > _MOST_NAMES else ""
            nodes = f"{indent}{side}: {', '.join(names[:_MOST_NAMES])}{more}"
            found.append([Span(screen.cut(nodes, screen.width), "dim")])
    if len(items) > _MOST_LISTED:
        others = plural(len(items) - _MOST_LISTED, "other")
        found += screen.paragraph(f"… and {others}: --json and --html list all", "dim")
    return found
