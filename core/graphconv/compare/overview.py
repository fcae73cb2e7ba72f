"""What the terminal and the page both show: the verdict in words, the totals and the aligned layers."""

from typing import NamedTuple

from graphconv.compare.result import Comparison, Difference, Undecided
from graphconv.display.numbers import plural
from graphconv.ir import Graph, shape_text
from graphconv.stats import measure

_TOTALS = {"params": "parameters", "macs": "MACs"}


class Row(NamedTuple):
    a: str
    b: str
    what: str
    error: float | None
    state: str
    """`differs`, `undecided`, `allowed` or empty."""


def headline(result: Comparison) -> str:
    """What the verdict rests on."""
    counts = ((result.differences, "difference"), (result.allowed, "allowed difference"), (result.undecided, "doubt"))
    parts = [plural(len(items), noun) for items, noun in counts if items]
    return ", ".join(parts + [f"{plural(len(result.pairs), 'layer')} paired"] * bool(result.pairs))


def _ends(graph: Graph, which: str) -> str:
    return ", ".join(shape_text(node.outputs[0].shape) for node in getattr(graph, which))


def totals(result: Comparison) -> list[tuple[str, ...]]:
    """A label, then A's and B's figure."""
    figures = [measure(graph).totals for graph in result.graphs]
    return [
        ("framework", *(graph.framework for graph in result.graphs)),
        *((which, *(_ends(graph, which) for graph in result.graphs)) for which in ("inputs", "outputs")),
        *(
            (label, *(f"{'≥ ' * (key in each.unknown)}{getattr(each, key):,}" for each in figures))
            for key, label in _TOTALS.items()
        ),
    ]


def rows(result: Comparison) -> list[Row]:
    """The pairs in A's order and, among them, the findings that lie in no pair."""
    findings: list[tuple[str, Difference | Undecided]] = [
        *(("allowed", each) for each in result.allowed),
        *(("undecided", each) for each in result.undecided),
        *(("differs", each) for each in result.differences),
    ]
    paired_a, paired_b = ({name for pair in result.pairs for name in (pair.a, pair.b)[side]} for side in (0, 1))
    places = {node.name: place for place, node in enumerate(result.graphs[0].nodes)}
    found = []
    marked: dict[str, str] = {}
    for state, each in findings:
        ours, theirs = [x for x in each.a if x not in paired_a], [x for x in each.b if x not in paired_b]
        if (len(ours) == len(each.a) or len(theirs) == len(each.b)) and result.pairs:
            found.append((places[each.a[-1]] + 0.5, Row(["-", *ours][-1], ["-", *theirs][-1], "", None, state)))
        else:
            marked.update(dict.fromkeys(each.a, state))
    for pair in result.pairs:
        state = next(filter(None, map(marked.get, pair.a)), "")
        found.append((places[pair.a[0]], Row(pair.layer_a, pair.layer_b, pair.what, pair.max_abs_error, state)))
    return [row for _, row in sorted(found, key=lambda entry: entry[0])]


def error_text(error: float | None) -> str:
    return "" if error is None else f"{error:.1e}" if error else "0"
