"""The only place that says `same`."""

from collections.abc import Callable, Sequence
from typing import Literal, NamedTuple, TypeAlias

from graphconv.compare.check.copies import is_copy
from graphconv.compare.check.evidence import Cause, Evidence, Finding, behind
from graphconv.compare.examination import Examination
from graphconv.compare.view.ops import Net, Nodes, Op
from graphconv.ir import Graph
from graphconv.passes.engine import joined

Verdict: TypeAlias = Literal["same", "different", "undecided"]
EXIT_CODES: dict[Verdict, int] = {"same": 0, "different": 1, "undecided": 3}


class Decision(NamedTuple):
    differences: list[Finding]
    doubts: list[Finding]
    allowed: list[Finding]


def decide(examination: Examination, is_allowed: Callable[[Finding], bool]) -> Decision:
    """Sort all that the outputs rest on and that is neither proved nor sampled. Only a difference can be allowed."""
    checks = behind(examination.roots)
    findings = list(examination.general)
    for check in checks:
        if check.evidence not in (Evidence.PROVED, Evidence.SAMPLED):
            findings += check.findings or [_unchecked(check.a.op.nodes, check.b.op.nodes)]

    answered_for = {op for check in checks for op in check.ops}
    ours, theirs = (_left_out(net, answered_for) for net in examination.nets)
    if ours or theirs:
        findings.append(_unchecked(ours, theirs))

    decision = Decision([], [], [])
    for finding in findings:
        if not finding.is_shown:
            decision.doubts.append(finding)
        elif is_allowed(finding):
            decision.allowed.append(finding)
        else:
            decision.differences.append(finding)
    return decision


def verdict_of(decisions: Sequence[Decision]) -> Verdict:
    if any(decision.differences for decision in decisions):
        return "different"
    if not decisions or any(decision.doubts for decision in decisions):
        return "undecided"
    return "same"


def verdict_of_copies(a: Graph, b: Graph) -> Verdict:
    """A net that is no copy of the other may still be the same, which only an examination can tell."""
    return "same" if is_copy(a, b) else "undecided"


def _unchecked(a: Nodes, b: Nodes) -> Finding:
    return Finding(Cause.UNCHECKED, a, b, is_shown=False)


def _left_out(net: Net, answered_for: set[Op]) -> Nodes:
    """The ops behind a paired output that no check answers for. An unpaired output is a finding of its own."""
    needed = answered_for.intersection(net.outputs)
    for op in reversed(net.ops):
        if op in needed:
            needed.update(edge.op for edge in op.edges)
    return joined(*(op.nodes for op in net.ops if op in needed and op not in answered_for and op.kind != "input"))
