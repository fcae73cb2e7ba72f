"""The report as lines for a terminal."""

import heapq
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from graphconv.collector import collector_paused
from graphconv.display.numbers import share_text
from graphconv.display.terminal import Line, Screen, Span, bar
from graphconv.errors import GraphconvError
from graphconv.ir import Node
from graphconv.stats import wording
from graphconv.stats.figures import FREE, Row, total
from graphconv.stats.outline import Item, Outline
from graphconv.stats.report import Report
from graphconv.stats.tree import Branch
from graphconv.stats.wording import HEADINGS, amount_text, dims_text, output_text

_STYLES = {"good": "green", "warn": "yellow", "bad": "bold red"}
_FEWEST_LINES, _MOST_LINES = 24, 48
_MOST_OPS, _MOST_CAUSES, _MOST_VALUES = 5, 5, 24
_LONGEST_NAME, _BESIDE_NAMES = 60, 54
_NARROW, _WIDE = 70, 130
"""The screen widths below which bars may go, and from which they are longer."""


@dataclass(frozen=True)
class View:
    depth: int | None = None
    sort: str | None = None
    top: int | None = None
    bar_length: int | None = None

    def __post_init__(self) -> None:
        if self.sort is not None and self.sort not in HEADINGS:
            raise GraphconvError(f"cannot sort by {self.sort!r}: choose from {', '.join(HEADINGS)}")
        if (self.depth or 0) < 0 or (self.top or 0) < 0:
            raise GraphconvError("depth and top cannot be negative")


@collector_paused()
def render(report: Report, screen: Screen, view: View) -> list[Line]:
    """The totals come last, where they stay in sight however long the tree is."""
    head = [*_heading(report, screen), []]
    tail = [*_values(report, screen, view), *_totals(report, screen)]
    types = _op_types(report, view)
    if view.top is not None:
        items = _costliest(report, view.top, view.sort or report.totals.work, view.depth)
    elif view.depth is not None:
        items = Outline(report.tree, view.sort).to_depth(view.depth) if view.depth else []
    else:
        room = screen.height - len(head) - len(types) - len(tail) - 6
        items = Outline(report.tree, view.sort).fitting(min(max(room, _FEWEST_LINES), _MOST_LINES))
    hints = ["Figures under ×N are for all N."] * any(item.is_run for item in items)
    if view.depth is None and any(item.is_cut for item in items):
        hints.append("--depth N, --top N and --html F show more.")
    tail += screen.paragraph(" ".join(hints), "dim")
    return [*head, *_table(items, types, report, screen, view), *tail]


def _heading(report: Report, screen: Screen) -> Iterator[Line]:
    graph = report.graph
    detail = screen.safe(f"  {wording.subtitle(report)}")
    yield [Span(screen.cut(graph.title or "net", max(screen.width - len(detail), 8)), "bold"), Span(detail, "dim")]
    yield from screen.paragraph(f"in   {wording.ports(graph.inputs)}", indent="     ")
    yield from screen.paragraph(f"out  {wording.ports(graph.outputs)}", indent="     ")


def _costliest(report: Report, top: int, figure: str, depth: int | None) -> list[Item]:
    """A flat list of layers, or of the scopes at `depth`."""
    parts: list[Branch | Row] = [row for row in report.rows if depth is None or len(row.node.scope) < depth]
    if depth is not None:
        parts += (branch for branch in report.tree.branches() if len(branch.scope) == depth)
    parts = [part for part in parts if part.figures != FREE]
    chosen = dict.fromkeys(heapq.nlargest(top, parts, key=lambda part: part.figures.amount(figure)))
    items = [Item("", part.name, part.figures, part.last_op, part.op) for part in chosen]
    rest = [part.figures for part in parts if part not in chosen]
    return items + [Item("", f"… {len(rest):,} more", total(rest))] * bool(rest)


def _op_types(report: Report, view: View) -> list[Item]:
    types = [Item("", f"{op} ×{count:,}", figures) for op, (count, figures) in report.by_op.items()]
    types.sort(key=lambda item: -item.figures.weight(report.totals, view.sort))
    most = sum(bool(item.figures.weight(report.totals, view.sort)) for item in types[:_MOST_OPS])
    if len(types) > most + 1:
        rest = types[most:]
        types[most:] = [Item("", f"… {len(rest):,} more", total(item.figures for item in rest))]
    return types if len(types) > 1 and most else []


def _table(layers: Sequence[Item], types: Sequence[Item], report: Report, screen: Screen, view: View) -> list[Line]:
    """Both lists share their columns. A wider screen has room for more of them."""
    main = report.totals.work
    gauged = ("params", main if view.sort in (None, "params") else view.sort or main)
    extra = "activation_bytes" if "activation_bytes" not in gauged else main
    length = 10 if screen.width < _WIDE else 16
    length = length if view.bar_length is None else max(min(view.bar_length, screen.width // 4), 0)

    def row(item: Item) -> list[Span]:
        field = report.fields.get(item.node) if item.node else None
        cells = [
            Span(screen.cut(item.guides + item.label, _LONGEST_NAME), "bold" * item.is_open),
            *(Span(text, "dim") for text in (item.op, output_text(item.node), dims_text(field.size) if field else "")),
        ]
        for name in gauged:
            part, whole = item.figures.amount(name), report.totals.amount(name)
            cells += [
                Span(amount_text(item.figures, name), "yellow" * (name in item.figures.unknown)),
                Span(share_text(part, whole), "dim"),
                Span(bar(part, whole, length), "dim " * item.is_open + ("magenta" if name == "params" else "cyan")),
            ]
        return [*cells, Span(amount_text(item.figures, extra))]

    bounded = report.totals.unknown
    gauges = [text for name in gauged for text in (HEADINGS[name], "", "of known" * (name in bounded))]
    gauges.append(HEADINGS[extra])
    rows: list[list[Span]] = []
    for items, headings in ((layers, ["layer", "op", "output", "field"]), (types, ["op type", "", "", ""])):
        if items:
            body = [row(item) for item in items]
            used = [any(cell.text for cell in column) for column in zip(*body, strict=True)]
            heading = [Span(text * on, "dim underline") for text, on in zip(headings + gauges, used, strict=True)]
            rows += [heading, *body, [Span("")] * len(heading)]
    op, output, field, params_bar, other_bar, last = 1, 2, 3, 6, 9, 10
    main_bar, second_bar = (params_bar, other_bar) if view.sort == "params" else (other_bar, params_bar)
    optional = [main_bar] * (screen.width < _NARROW) + [output, second_bar, last, field, op]
    names = sorted(len(item.guides + item.label) for item in layers)
    if names and view.top is None and names[len(names) * 9 // 10] <= screen.width - _BESIDE_NAMES:
        optional.remove(output)  # a few long names give way to the shapes
    return screen.table(rows, "<<<<>><>><>", yielding=[0, output], optional=optional) if rows else []


def _values(report: Report, screen: Screen, view: View) -> list[Line]:
    """Every tensor where `--depth` lifts the limit. Else those up to the first NaN, or those of the widest range."""
    if not (values := report.values):
        return []
    found = {row.node: stats for row in report.rows if _has_own_values(row) and (stats := values.of(row.node))}
    nodes: list[Node] = list(found)
    most = view.top or (_MOST_VALUES if view.depth is None else len(nodes))
    heading = "values"
    if len(nodes) > most and values.first_nan in found:
        heading, nodes = "values up to the first NaN", nodes[: nodes.index(values.first_nan) + 1][-most:]
    elif len(nodes) > most:
        largest = heapq.nlargest(most, nodes, lambda n: (found[n].infs, max(found[n].max or 0, -(found[n].min or 0))))
        heading, nodes = f"values: the {most} largest", list(filter(set(largest).__contains__, nodes))
    rows = [[Span(text, "dim underline") for text in (heading, "mean", "std", "min", "max", "NaN", "Inf")]]
    for node in nodes:
        *moments, nans, infs = found[node]
        reals = (Span("" if real is None else f"{real:.3g}") for real in moments)
        counts = (Span(f"{count:,}" if count else "", "bold red") for count in (nans, infs))
        rows.append([Span(node.name), *reals, *counts])
    return [*screen.table(rows, "<>>>>>>"), []]


def _has_own_values(row: Row) -> bool:
    return not row.node.is_constant and (row.figures != FREE or not row.node.inputs)


def _totals(report: Report, screen: Screen) -> Iterator[Line]:
    rows = [
        [Span(label), Span(exact, "bold"), Span(short * (short != exact)), Span(remark, "dim")]
        for label, exact, short, remark in wording.totals(report)
    ]
    yield from screen.table(rows, "<>><", yielding=[3])
    for index, text in enumerate(wording.uncounted(report, _MOST_CAUSES)):
        yield from screen.paragraph(f"  {text}" if index else text, "yellow", "    ")
    if found := wording.findings(report):
        yield from screen.paragraph(found[0], _STYLES[found[1]], "  ")
    for note in report.graph.notes:
        yield from screen.paragraph(f"Note: {note}", indent="  ")
