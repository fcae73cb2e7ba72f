"""Turns findings into the answer: each cause once, a common cause as one, and without what the user allows."""

import fnmatch
import re
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from itertools import pairwise

from graphconv.compare.context import Context
from graphconv.compare.findings import Finding
from graphconv.compare.form import Nodes, joined
from graphconv.compare.result import Difference, Undecided
from graphconv.compare.wording import listed, sizes
from graphconv.display.numbers import plural
from graphconv.ir import Graph

_WEIGHT_OPTIONS = "give the right ones with --weights, or compare the architectures alone with --ignore-weights"
_RELATED = 0.3


def _names(nodes: Nodes) -> list[str]:
    return [node.name for node in nodes]


def _message(finding: Finding, context: Context) -> str:
    if not finding.titled:
        return finding.text
    if finding.at:
        names, nodes = next(side for side in zip(context.names, finding.at, strict=True) if side[1])
        return f"{names.located(nodes)}: {finding.text}"
    sides = list(zip(context.names, (finding.a, finding.b), strict=True))
    lead = {"missing": 0, "extra": 1}.get(finding.kind) if finding.lead is None else finding.lead
    if lead is None:
        names, nodes = min(sides, key=lambda side: (side[0].layer(side[1]) is None, not side[1][-1].scope))
    else:
        names, nodes = sides[lead]
    return f"{names.located(nodes)}: {finding.text}"


def _told_together(findings: list[Finding], group: list[Finding], text: str) -> list[Finding]:
    """`findings`, with one in the place of those in `group`."""
    if not group:
        return findings
    a, b = (tuple(dict.fromkeys(node for x in group for node in (x.a, x.b)[side])) for side in (0, 1))
    whole, members = Finding(group[0].kind, a, b, text, sure=group[0].sure, titled=False), set(group)
    return [whole if x is group[0] else x for x in findings if x is group[0] or x not in members]


def is_unrelated(context: Context) -> bool:
    """Whether few of the nets' layers, or else of their ops, have a partner of their own kind and size."""
    alignment = context.alignment
    ops = [op for form in alignment.forms for op in form.ops if op.kind not in ("input", "output")]
    layers = [op for op in ops if op.is_weighted]
    counted = layers if len(layers) > 4 else ops
    own = alignment.a.own | alignment.b.own
    alike = sum(op in alignment.partner and own[op] == own[alignment.partner[op]] for op in counted)
    paired = sum(op in alignment.partner for op in ops)
    return len(ops) >= 8 and paired < 0.85 * len(ops) and alike < _RELATED * len(counted)


def quantised_on_the_fly(context: Context) -> list[Finding]:
    """One net alone works out its scales as it runs, and computes in integers. No layer of it is like the other's."""
    forms = context.alignment.forms
    found = [[op for op in form.ops if op.kind == "quantize" and len(op.edges) > 1] for form in forms]
    if bool(found[0]) == bool(found[1]):
        return []
    side = int(bool(found[1]))
    nodes = [tuple(form.graph.outputs[:1]) for form in forms]
    nodes[side] = joined(*(op.nodes for op in found[side]))
    has, lacks = "AB"[side], "BA"[side]
    text = f"{has} is quantised as it runs and {lacks} is not: it rounds in {plural(len(found[side]), 'place')}"
    doubt = f"the layers were not compared: compare {lacks} with the net that {has} was quantised from"
    return [
        Finding(("missing", "extra")[side], nodes[0], nodes[1], text, titled=False),
        Finding("value", nodes[0], nodes[1], doubt, sure=False, titled=False),
    ]


def ends_fit(context: Context) -> bool:
    """Whether the nets take and give tensors of the same sizes."""
    a, b = ([*form.inputs, *form.outputs] for form in context.alignment.forms)
    return sorted(op.size for op in a) == sorted(op.size for op in b) or any(-1 in op.shape for op in a + b)


def unrelated(context: Context) -> Finding:
    def sketch(side: int) -> str:
        form = context.alignment.forms[side]
        ends = [listed(sizes(op.shape) for op in ops) for ops in (form.inputs, form.outputs)]
        return f"turns {ends[0]} into {ends[1]} with {plural(sum(op.is_weighted for op in form.ops), 'layer')}"

    a, b = (tuple(form.graph.outputs[:1] or form.graph.nodes[:1]) for form in context.alignment.forms)
    text = f"these are unrelated nets, with few layers in common: A {sketch(0)}, and B {sketch(1)}"
    return Finding("operator", a, b, text, titled=False)


def _consolidated(findings: list[Finding], context: Context) -> list[Finding]:
    about: defaultdict[str, list[Finding]] = defaultdict(list)
    for finding in findings:
        about[finding.topic].append(finding)
    lacking = [side for side, form in zip("AB", context.alignment.forms, strict=True) if not form.is_readable]
    text = f"{listed(lacking)} {'has' if len(lacking) == 1 else 'have'} no values for the weights: {_WEIGHT_OPTIONS}"
    findings = _told_together(findings, about["no weights"], text)
    for group in (about["mask"], about["training"]):
        if len(group) > 1:
            text = f"{_message(group[0], context)} (here and in {plural(len(group) - 1, 'later layer')})"
            findings = _told_together(findings, group, text)
    strange = {x.a for topic in ("other weights", "factor", "channels") for x in about[topic] if x.kind == "weight"}
    if not context.weights_agreed and len(strange) > 1:
        text = f"no weight of A matches its counterpart in B: {_WEIGHT_OPTIONS}"
        findings = _told_together(findings, [x for x in findings if x.kind == "weight" and x.sure], text)
    for kind, (has, lacks) in (("missing", ("A", "B")), ("extra", ("B", "A"))):
        group = [finding for finding in about["quantisation"] if finding.kind == kind]
        places = plural(len({(finding.a, finding.b) for finding in group}), "place")
        findings = _told_together(findings, group, f"{has} is quantised and {lacks} is not: it rounds in {places}")
    return [finding for finding in findings if finding.topic != "explained"]


def summarise(findings: list[Finding], context: Context) -> tuple[list[Difference], list[Undecided]]:
    differences: dict[object, Difference] = {}
    undecided: dict[object, Undecided] = {}
    for finding in _consolidated(findings, context):
        a, b, message = _names(finding.a), _names(finding.b), _message(finding, context)
        if finding.sure:
            differences.setdefault((message, a[0], b[0]), Difference(finding.kind, a, b, message))
        else:
            doubt = "" if finding.kind in ("value", "weight") and not finding.topic else _doubt(context)
            undecided.setdefault((message, a[0], b[0]), Undecided(a, b, message + doubt))
    return list(differences.values()), list(undecided.values())


def notes_on_ends(context: Context) -> Iterator[str]:
    """Where the caller of B must do otherwise than the caller of A."""
    a, b = context.alignment.forms
    for ours, theirs in ((a.inputs, b.inputs), (a.outputs, b.outputs)):
        places = {op: place for place, op in enumerate(theirs)}
        pairs = [(op, context.alignment.partner[op]) for op in ours if op in context.alignment.partner]
        if any(places[x[1]] > places[y[1]] for x, y in pairwise(pairs)):
            named = listed(f"{x.nodes[0].name} is B's {y.nodes[0].name}" for x, y in pairs)
            yield f"the {ours[0].kind}s come in another order: A's {named}"
        for x, y in pairs:
            if x.shape != y.shape and x.size == y.size:
                yield f"the {x.kind} {x.nodes[0].name} is {sizes(x.shape)} in A and {sizes(y.shape)} in B"


def _doubt(context: Context) -> str:
    if context.options.static:
        return "; that may be the same in other words, which only a run without --static can tell"
    return "; that may be the same in other words, but it cannot be run on probes"


def allowance(pattern: str, graphs: Sequence[Graph]) -> Callable[[Difference], bool]:
    """A pattern that names layers allows what lies in them. Any other is a kind, or words of the message."""
    spellings = [re.escape(pattern), *(fnmatch.translate(x)[:-2] for x in (pattern, pattern.replace(".", "/")))]
    with suppress(re.error):
        spellings.append(re.compile(f"(?:{pattern})").pattern)
    either = "|".join(spellings)
    for start in ("^", "(?:^|/)"):
        place = re.compile(f"{start}(?:{either})(?:/|$)")
        if any(place.search(node.name) for graph in graphs for node in graph.nodes):
            return lambda x: any(map(place.search, (*x.a, *x.b)))
    words = re.compile(f"(?<![^\\W_])(?:{either})(?![^\\W_])", re.IGNORECASE)
    return lambda x: pattern == x.kind or any(map(words.search, (x.message, *x.a, *x.b)))
