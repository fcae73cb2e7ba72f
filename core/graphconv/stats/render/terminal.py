"""The report as lines for a terminal."""

import heapq
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from graphconv.collector import collector_paused
from graphconv.display.numbers import share_text
from graphconv.display.terminal import Line, Screen, Span, bar
from graphconv.errors import GraphconvError
from graphconv.ir import Node
from graphconv.stats.budgets import BudgetCheck
from graphconv.stats.figures import FREE, TIME, Row, total
from graphconv.stats.measurements import Measurements
from graphconv.stats.render import wording
from graphconv.stats.render.outline import Item, Outline
from graphconv.stats.render.wording import HEADINGS, amount_text, dims_text, output_text
from graphconv.stats.tree import Branch

_STYLES = {"": "", "good": "green", "warn": "yellow", "bad": "bold red"}
_FEWEST_LINES, _MOST_LINES = 24, 48
_SPARE_LINES = 6
"""For headings, blank lines and the prompt."""
_MOST_OPS, _MOST_CAUSES, _MOST_VALUES = 5, 5, 24
_LONGEST_NAME, _BESIDE_NAMES = 60, 54
_NARROW, _WIDE = 70, 130
"""The screen widths below which bars may go, and from which they are longer."""
_LEFT_ALIGNED = ("name", "op", "output", "field", "first bar", "second bar")


@dataclass(frozen=True)
class View:
    depth: int | None = None
    sort: str | None = None
    top: int | None = None
    bar_length: int | None = None

    def __post_init__(self) -> None:
        if (self.depth or 0) < 0 or (self.top or 0) < 0:
            raise GraphconvError("depth and top cannot be negative")


@collector_paused()
def render(report: Measurements, screen: Screen, view: View, budgets: Sequence[BudgetCheck] = ()) -> list[Line]:
    """The totals come last, where they stay in sight however long the tree is."""
    sort = wording.figure_named(view.sort, report) if view.sort else None
    head = [*_heading(report, screen), []]
    tail = [*_values(report, screen, view), *_totals(report, screen, budgets)]
    types = _op_types(report, sort)
    if view.top is not None:
        figure = sort or (TIME if report.profile else report.totals.work)
        items = _costliest(report, view.top, figure, view.depth)
    elif view.depth is not None:
        items = Outline(report.folded, sort).to_depth(view.depth) if view.depth else []
    else:
        room = screen.height - len(head) - len(types) - len(tail) - _SPARE_LINES
        items = Outline(report.folded, sort).fitting(min(max(room, _FEWEST_LINES), _MOST_LINES))
    hints = []
    if any(item.is_run for item in items):
        hints.append("Figures under ×N are for all N.")
    if view.depth is None and any(item.is_cut for item in items):
        hints.append("--depth N, --top N and --html F show more.")
    table = _Table(report, screen, view, sort).lines(items, types)
    return [*head, *table, *tail, *screen.paragraph(" ".join(hints), "dim")]


def _heading(report: Measurements, screen: Screen) -> Iterator[Line]:
    graph = report.graph
    detail = screen.safe(f"  {wording.subtitle(report)}")
    yield [Span(screen.cut(graph.title or "net", max(screen.width - len(detail), 8)), "bold"), Span(detail, "dim")]
    yield from screen.paragraph(f"in   {wording.ports(graph.inputs)}", indent="     ")
    yield from screen.paragraph(f"out  {wording.ports(graph.outputs)}", indent="     ")


def _costliest(report: Measurements, top: int, figure: str, depth: int | None) -> list[Item]:
    """A flat list of layers, or of the scopes at `depth`."""
    parts: list[Branch | Row] = [row for row in report.rows if depth is None or len(row.node.scope) < depth]
    if depth is not None:
        parts += (branch for branch in report.tree.branches() if len(branch.scope) == depth)
    parts = [part for part in parts if part.figures is not FREE]
    chosen = dict.fromkeys(heapq.nlargest(top, parts, key=lambda part: part.figures.amount(figure)))
    items = [Item("", part.name, part.figures, part.last_op, part.op) for part in chosen]
    if rest := [part.figures for part in parts if part not in chosen]:
        items.append(Item("", f"… {len(rest):,} more", total(rest)))
    return items


def _op_types(report: Measurements, sort: str | None) -> list[Item]:
    def importance(item: Item) -> float:
        return item.figures.importance(report.totals, sort)

    types = [Item("", f"{op} ×{count:,}", figures) for op, (count, figures) in report.by_op.items()]
    types.sort(key=importance, reverse=True)
    shown = [item for item in types[:_MOST_OPS] if importance(item)]
    if len(types) < 2 or not shown:
        return []
    rest = types[len(shown) :]
    if len(rest) < 2:
        return types
    return [*shown, Item("", f"… {len(rest):,} more", total(item.figures for item in rest))]


class _Table:
    """The list of layers and the list of op types, which share their columns.

    Two figures have a share and a bar. Further columns are shown as far as the screen has room.
    """

    def __init__(self, report: Measurements, screen: Screen, view: View, sort: str | None) -> None:
        self._report, self._screen, self._view = report, screen, view
        work = report.totals.work
        first, second = (work, TIME) if report.profile else ("params", work)
        if sort not in (None, first):
            second = sort
        self._gauged = {"first": first, "second": second}
        self._bars = ["first bar", "second bar"] if sort == first else ["second bar", "first bar"]
        backward = ["backward_macs", "saved_activation_bytes"] if report.backward else []
        extras = [*backward, "params", "activation_bytes", work]
        self._extras = [name for name in extras if name not in (first, second)]
        self._bar_length = 10 if screen.width < _WIDE else 16
        if view.bar_length is not None:
            self._bar_length = max(min(view.bar_length, screen.width // 4), 0)

    def lines(self, layers: Sequence[Item], types: Sequence[Item]) -> list[Line]:
        rows: list[dict[str, Span]] = []
        for items, title in ((layers, "layer"), (types, "op type")):
            if items:
                body = [self._cells(item) for item in items]
                rows += [self._headings(title, body), *body, dict.fromkeys(body[0], Span(""))]
        if not rows:
            return []
        columns = list(rows[0])
        return self._screen.table(
            [list(row.values()) for row in rows],
            "".join("<" if column in _LEFT_ALIGNED else ">" for column in columns),
            yielding=[columns.index("name"), columns.index("output")],
            optional=[columns.index(column) for column in self._optional_columns(layers)],
        )

    def _cells(self, item: Item) -> dict[str, Span]:
        figures, totals = item.figures, self._report.totals
        field = self._report.fields.get(item.node) if item.node else None
        cells = {
            "name": Span(self._screen.cut(item.guides + item.label, _LONGEST_NAME), "bold" if item.is_open else ""),
            "op": Span(item.op, "dim"),
            "output": Span(output_text(item.node), "dim"),
            "field": Span(dims_text(field.size) if field else "", "dim"),
        }
        for column, name in self._gauged.items():
            part, whole = figures.amount(name), totals.amount(name)
            colour = "magenta" if column == "first" else "cyan"
            cells[column] = Span(amount_text(figures, name), "yellow" if name in figures.unknown else "")
            cells[f"{column} share"] = Span(share_text(part, whole), "dim")
            cells[f"{column} bar"] = Span(
                bar(part, whole, self._bar_length), f"dim {colour}" if item.is_open else colour
            )
        cells["FLOP/s"], cells["bytes/s"] = map(Span, wording.rate_texts(figures))
        return cells | {name: Span(amount_text(figures, name)) for name in self._extras}

    def _headings(self, title: str, body: Sequence[dict[str, Span]]) -> dict[str, Span]:
        """A column that is blank throughout has no heading."""
        texts = {"name": title, **HEADINGS}
        for column, name in self._gauged.items():
            of_known = "of known" if name in self._report.totals.unknown else ""
            texts |= {column: HEADINGS[name], f"{column} share": "", f"{column} bar": of_known}
        return {
            column: Span(texts.get(column, column) if any(row[column].text for row in body) else "", "dim underline")
            for column in body[0]
        }

    def _optional_columns(self, layers: Sequence[Item]) -> list[str]:
        """The columns that may be left out, the most wanted first. What a flag asked for comes before all."""
        main_bar, other_bar = self._bars
        asked_for = [name for name in self._extras if name in ("backward_macs", "saved_activation_bytes")]
        others = [name for name in self._extras if name not in asked_for]
        has_asked = bool(asked_for or self._report.profile)
        optional = [*asked_for, "FLOP/s", "bytes/s", main_bar, "output", other_bar, *others, "field", "op"]
        if self._screen.width >= _NARROW and not has_asked:
            optional.remove(main_bar)
        lengths = sorted(len(item.guides + item.label) for item in layers)
        most_names_fit = lengths and lengths[len(lengths) * 9 // 10] <= self._screen.width - _BESIDE_NAMES
        if most_names_fit and self._view.top is None and not has_asked:
            optional.remove("output")  # a few long names give way to the shapes
        return optional


def _values(report: Measurements, screen: Screen, view: View) -> list[Line]:
    """Every tensor where `--depth` lifts the limit. Else those up to the first NaN, or those of the widest range."""
    if not (values := report.values):
        return []
    found = {row.node: stats for row in report.rows if _has_own_values(row) and (stats := values.of(row.node))}

    def magnitude(node: Node) -> tuple[int, float]:
        stats = found[node]
        return stats.infs, max(stats.max or 0, -(stats.min or 0))

    nodes = list(found)
    most = view.top or (_MOST_VALUES if view.depth is None else len(nodes))
    heading = "values"
    if len(nodes) > most and values.first_nan in found:
        heading = "values up to the first NaN"
        nodes = nodes[: nodes.index(values.first_nan) + 1][-most:]
    elif len(nodes) > most:
        heading = f"values: the {most} largest"
        largest = set(heapq.nlargest(most, nodes, magnitude))
        nodes = [node for node in nodes if node in largest]
    rows = [[Span(text, "dim underline") for text in (heading, "mean", "std", "min", "max", "NaN", "Inf")]]
    for node in nodes:
        *moments, nans, infs = found[node]
        reals = (Span("" if real is None else f"{real:.3g}") for real in moments)
        counts = (Span(f"{count:,}" if count else "", "bold red") for count in (nans, infs))
        rows.append([Span(node.name), *reals, *counts])
    return [*screen.table(rows, "<>>>>>>"), []]


def _has_own_values(row: Row) -> bool:
    return not row.node.is_constant and (row.figures is not FREE or not row.node.inputs)


def _totals(report: Measurements, screen: Screen, budgets: Sequence[BudgetCheck]) -> Iterator[Line]:
    rows = [
        [Span(label), Span(exact, "bold"), Span("" if short == exact else short), Span(remark, "dim")]
        for label, exact, short, remark in wording.totals(report)
    ]
    yield from screen.table(rows, "<>><", yielding=[3])
    for text, tone, is_detail in wording.remarks(report, _MOST_CAUSES, budgets):
        indent = "  " if is_detail else ""
        yield from screen.paragraph(indent + text, _STYLES[tone], f"{indent}  ")
