"""What the terminal and the page both show: the verdict in words, the totals and the aligned layers."""

from typing import NamedTuple

from graphconv.compare.result import Comparison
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
    return ", ".join([*parts, f"{plural(len(result.pairs), 'layer')} paired"])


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
    """The pairs in A's order and, among them, the differences that lie in no pair."""
    states = {"allowed": result.allowed, "undecided": result.undecided, "differs": result.differences}
    marked = {name: state for state, items in states.items() for each in items for name in each.a}
    places = {node.name: place for place, node in enumerate(result.graphs[0].nodes)}
    found = []
    for pair in result.pairs:
        state = next(filter(None, map(marked.get, pair.a)), "")
        found.append((places[pair.a[0]], Row(pair.layer_a, pair.layer_b, pair.what, pair.max_abs_error, state)))
    paired = [{name for pair in result.pairs for name in getattr(pair, side)} for side in "ab"]
    for state, items in states.items():
        for each in items:
            ours, theirs = (
                [x for x in names if x not in own] for names, own in zip((each.a, each.b), paired, strict=True)
            )
            if not paired[0].intersection(each.a) or (theirs and not paired[1].intersection(each.b)):
                row = Row(*(names[-1] if names else "-" for names in (ours, theirs)), "", None, state)  # type: ignore[call-arg]
                found.append((places[each.a[-1]], row))
    return [row for _, row in sorted(found, key=lambda entry: entry[0])]


def error_text(error: float | None) -> str:
    return "" if error is None else f"{error:.1e}" if error else "0"
