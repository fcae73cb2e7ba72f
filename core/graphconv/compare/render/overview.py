"""What the terminal and the page both show: the verdict in words, the totals and the aligned layers."""

import math
from typing import NamedTuple

from graphconv.compare.records import Difference, Findings, Undecided
from graphconv.display.numbers import plural
from graphconv.display.titles import distinct_titles
from graphconv.ir import Node, shape_text
from graphconv.stats import measure

_TOTALS = {"params": "parameters", "macs": "MACs"}


class Row(NamedTuple):
    a: str
    b: str
    what: str = ""
    error: float | None = None
    evidence: str = ""
    state: str = ""
    """`differs`, `undecided`, `allowed` or empty."""


def titles(result: Findings) -> tuple[str, str]:
    """Two files of one name are told apart by their folders."""
    a, b = (graph.title or graph.framework for graph in result.graphs)
    ours, theirs = (graph.source.path for graph in result.graphs)
    if a == b and ours and theirs:
        a, b = distinct_titles(str(ours), str(theirs), a)
    return a, b


def headline(result: Findings) -> str:
    counts = ((result.differences, "difference"), (result.allowed, "allowed difference"), (result.undecided, "doubt"))
    parts = [plural(len(items), noun) for items, noun in counts if items]
    if result.pairs:
        parts.append(f"{plural(len(result.pairs), 'layer')} paired")
    return ", ".join(parts)


def counterexample_words(result: Findings) -> str:
    found = result.counterexample
    if found is None:
        return ""
    amount = (
        f"by up to {found.max_abs_error:.3g}"
        if math.isfinite(found.max_abs_error)
        else "in its shape or in being finite"
    )
    return f"On the counterexample ({found.description}), the output {found.output} differs {amount}."


def _shapes(nodes: list[Node]) -> str:
    return ", ".join(shape_text(node.outputs[0].shape) for node in nodes)


def totals(result: Findings) -> list[tuple[str, ...]]:
    """A label, then A's and B's figure."""
    table = [
        ("framework", *(graph.framework for graph in result.graphs)),
        ("inputs", *(_shapes(graph.inputs) for graph in result.graphs)),
        ("outputs", *(_shapes(graph.outputs) for graph in result.graphs)),
    ]
    figures = [measure(graph).totals for graph in result.graphs]
    for key, label in _TOTALS.items():
        table.append((label, *(f"{'≥ ' if key in each.unknown else ''}{getattr(each, key):,}" for each in figures)))
    return table


def rows(result: Findings) -> list[Row]:
    """The pairs in A's order and, among them, the findings that lie in no pair."""
    findings: list[tuple[str, Difference | Undecided]] = [
        *(("allowed", each) for each in result.allowed),
        *(("undecided", each) for each in result.undecided),
        *(("differs", each) for each in result.differences),
    ]
    paired_a, paired_b = {name for x in result.pairs for name in x.a}, {name for x in result.pairs for name in x.b}
    places = {node.name: place for place, node in enumerate(result.graphs[0].nodes)}
    found: list[tuple[float, Row]] = []
    marked: dict[str, str] = {}
    for state, each in findings:
        ours, theirs = [x for x in each.a if x not in paired_a], [x for x in each.b if x not in paired_b]
        if len(ours) == len(each.a) or len(theirs) == len(each.b):
            place = next((places[name] for name in reversed(each.a) if name in places), len(places))
            found.append((place + 0.5, Row(ours[-1] if ours else "-", theirs[-1] if theirs else "-", state=state)))
        else:
            marked.update(dict.fromkeys(each.a, state))
    for pair in result.pairs:
        state = next(filter(None, map(marked.get, pair.a)), "")
        row = Row(pair.layer_a, pair.layer_b, pair.what, pair.max_abs_error, pair.evidence, state)
        found.append((places.get(pair.a[0], 0), row))
    return [row for _, row in sorted(found, key=lambda entry: entry[0])]


def error_text(error: float | None) -> str:
    if error is None:
        return ""
    return "0" if error == 0 else f"{error:.1e}" if math.isfinite(error) else "NaN or inf"


def decibels(ratio: float | None) -> str:
    return "" if ratio is None else f"{ratio:.1f} dB"
