"""Turns the decisions into the records of a Comparison."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from graphconv.compare.beyond.branches import Paths
from graphconv.compare.check.evidence import Cause, Check, Evidence, Finding, behind
from graphconv.compare.check.values import MOST_DB
from graphconv.compare.examination import Examination
from graphconv.compare.explain.grouping import are_unrelated, grouped
from graphconv.compare.explain.parameters import parameter_map
from graphconv.compare.explain.scope import notes_on_ports, scope
from graphconv.compare.explain.statements import Explainer, Statement, source_line
from graphconv.compare.explain.words import bare, listed, sizes
from graphconv.compare.records import Difference, Pair, Parameter, Undecided
from graphconv.compare.verdict import Decision
from graphconv.compare.view.constants import FLOAT32_SPACING, weight_name
from graphconv.compare.view.ops import Op
from graphconv.display.numbers import plural
from graphconv.ir import Graph, Place

_RESPELLINGS = (
    Cause.GAP,
    Cause.KIND,
    Cause.ATTRIBUTE,
    Cause.ARRANGEMENT,
    Cause.WEIGHT,
    Cause.STAGE,
    Cause.OPERAND,
    Cause.DTYPE,
    Cause.SHAPE,
    Cause.WEIGHT_SHAPE,
)


class Case(NamedTuple):
    examination: Examination
    explainer: Explainer
    decision: Decision


def report(cases: Sequence[Case], paths: Paths | None, notes: Sequence[str]) -> dict[str, Any]:
    """The fields of the Comparison, but for its graphs and its verdict."""
    first = cases[0].examination
    differences = _statements(cases, [case.decision.differences for case in cases], are_differences=True)
    doubts = [_telling_doubts(case.decision, bool(differences)) for case in cases]
    if len(differences) == 1 and are_unrelated(cases[0].explainer):
        doubts = [[] for _ in cases]
    allowed = _statements(cases, [case.decision.allowed for case in cases], are_differences=False)
    pairs = _pairs(cases[0])
    measured = [pair for pair in pairs if pair.sqnr_db is not None and pair.sqnr_db < MOST_DB and pair.what != "output"]
    runs, has_failed = first.context.runs, any(each.cause is Cause.RUN_FAILED for each in doubts[0])
    failures = (
        [f"{'AB'[side]} could not be run to its end ({why})" for side, why in runs.failures.items()] if runs else []
    )
    is_quantised = any(each.cause is Cause.ROUNDING for each in cases[0].decision.differences)
    hints = ["--allow quantised accepts the rounding, and gives a verdict on the rest"] if is_quantised else []
    return {
        "differences": [Difference(each.kind, *_record(each)) for each in differences],
        "undecided": [Undecided(*_record(each)) for each in _statements(cases, doubts, are_differences=False)],
        "allowed": [Difference(each.kind, *_record(each)) for each in allowed],
        "pairs": pairs,
        "parameters": parameter_map(first.context.weights),
        "notes": [*notes, *([] if has_failed else failures), *notes_on_ports(first), *hints],
        "scope": list(scope([case.examination for case in cases], paths)),
        "ranking": sorted(measured, key=lambda pair: pair.sqnr_db or 0) if first.spacing > FLOAT32_SPACING else [],
    }


def report_on_copies(graphs: Sequence[Graph], notes: Sequence[str]) -> dict[str, Any]:
    """The same for two nets whose nodes go together one by one."""
    pairs, parameters = [], []
    for a, b in zip(graphs[0].nodes, graphs[1].nodes, strict=True):
        if a.place is Place.SOURCE and a.outputs[0].is_weight:
            parameters.append(Parameter(weight_name(a.outputs[0]), weight_name(b.outputs[0]), (), "a"))
        elif not a.is_constant:
            pairs.append(Pair([a.name], [b.name], None, Evidence.PROVED.value, None, None, a.name, b.name, a.op))
    sentence = "B is a copy of A, op for op and weight for weight, so neither net was run."
    return {"pairs": pairs, "parameters": parameters, "notes": list(notes), "scope": [sentence]}


def _telling_doubts(decision: Decision, has_differences: bool) -> list[Finding]:
    """What could not be checked because of another finding is no news, until that finding is allowed."""
    told = [each.facts["suspects"][0] for each in decision.differences if each.cause is Cause.OUTPUTS]
    own = [each for each in decision.doubts if each.cause is not Cause.UNCHECKED and each not in told]
    return own if own or has_differences else decision.doubts


def _statements(cases: Sequence[Case], findings: Sequence[Sequence[Finding]], are_differences: bool) -> list[Statement]:
    """A finding that an earlier examination has too is told once."""
    told, seen = [], set[object]()
    for case, own in zip(cases, findings, strict=True):
        examination = case.examination
        fresh = sorted((each for each in own if each.key not in seen), key=_place)
        seen.update(each.key for each in own)
        for statement in grouped([case.explainer.statement(each) for each in fresh], case.explainer, are_differences):
            first, text = statement.findings[0], statement.text
            if first.cause is Cause.ROUNDING and len(statement.findings) == sum(x.cause is first.cause for x in fresh):
                places = plural(sum(each.ops is None for each in statement.findings), "place")
                text += f": it rounds {'in' if examination.prepared.roundings else 'its weights in'} {places}"
            if not first.is_shown and first.cause in _RESPELLINGS:
                is_static = examination.request.options.static
                text += "; that may be the same in other words, which "
                text += "only a run without --static can tell" if is_static else "probes could not settle"
            if examination.when == "at other sizes":
                text += f" (for inputs of {listed(sizes(op.shape) for op in examination.nets[0].inputs)})"
            elif examination.when and first.cause is not Cause.OUTPUTS:
                text += f" ({examination.when})"
            told.append(replace(statement, text=text))
    return told


def _place(finding: Finding) -> float:
    """In A's data flow. A gap lies just before the op that reads it."""
    if finding.ops is None:
        return -1 if finding.is_shown else float("inf")
    return finding.ops[0].index - (0.5 if finding.cause is Cause.GAP else 0)


def _record(statement: Statement) -> tuple[list[str], list[str], str]:
    """The nodes' names, and the message with the lines of source code behind it."""
    finding = statement.findings[0]
    lines = {
        side: source_line(location)
        for side, nodes in zip("AB", (finding.a, finding.b), strict=True)
        if statement.title and (location := next((node.location for node in reversed(nodes) if node.location), None))
    }
    where = f" [{', '.join(f'{side}: {line}' for side, line in lines.items())}]" if lines else ""
    return [node.name for node in statement.a], [node.name for node in statement.b], statement.message + where


def _pairs(case: Case) -> list[Pair]:
    examination, (names_a, names_b) = case.examination, case.explainer.names
    context, counting = examination.context, behind(examination.roots)
    counts = set(counting)
    within: dict[Op, Check] = {op: check for check in counting if len(check.ops) > 2 for op in check.ops}
    pairs = []
    for a in examination.nets[0].ops:
        if a not in context.partner:
            continue
        b, check = context.partner[a], context.checks[a]
        evidence = check.evidence if check in counts or a not in within else within[a].evidence
        if a.kind == "input" and check.holds:
            evidence = Evidence.PROVED
        largest, total, own = check.measurement or (None, None, None)
        ours, theirs = ([node.name for node in op.all_nodes] for op in (a, b))
        pairs.append(
            Pair(ours, theirs, largest, evidence.value, own, total, names_a.title(a), names_b.title(b), bare(a))
        )
    return pairs
