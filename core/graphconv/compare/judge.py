"""Goes through the pairs in data-flow order, and keeps the findings that are causes.

Each pair is judged as if its inputs agreed, so a fault has no downstream effects and hides no later one. A finding
that something nearby may make up for stays open for a while, and is dropped if a region around it agrees on probes.
"""

import math
from collections.abc import Container
from functools import cached_property

from graphconv.compare import causes, witness
from graphconv.compare.context import Context, Relation
from graphconv.compare.ends import likely_layout
from graphconv.compare.findings import Finding, Hold
from graphconv.compare.form import LAYERS, Op, is_elementwise
from graphconv.compare.layout import KEPT
from graphconv.compare.pairs import PairCheck
from graphconv.compare.probing import Outcome, region
from graphconv.compare.signatures import family

_PATIENCE = 3
"""How many pairs a finding stays open for, unless the nets' values are seen to agree again further on."""
_LONGEST_REGION = 12
_WIDEST = 40
_MOST_MISSES = 2
_MOST_STARTS = 3


class _Case:
    """A pair that has findings of its own, or that lies downstream of an open one."""

    def __init__(self, op: Op, findings: list[Finding], before: list["_Case"]) -> None:
        self.op, self.findings, self.before = op, findings, before
        self.idle: int = 0 if findings else 1 + min(case.idle for case in before)
        self.length: int = 1 + max((case.length for case in before), default=0)
        self.misses: int = max((case.misses for case in before), default=0)
        """How many probes through it have failed though the nets' own values agree."""
        self.cleared = False
        """Whether it lies in a region that agreed."""


class Judge:
    def __init__(self, context: Context) -> None:
        self._context, self._partner, self._native = context, context.partner, context.native
        self.errors: dict[Op, float] = {}
        """The largest difference between the values of each op of A and its partner's."""
        self._findings: causes.Findings = {}
        self._open: dict[Op, _Case] = {}
        self._drift: dict[Op, float] = {}
        self._confirmed: list[list[_Case]] = []
        self._masks: dict[object, Outcome | None] = {}

    def run(self) -> list[Finding]:
        for a, b in self._context.alignment.pairs:
            self._pair(a, b)
        self._confirmed.append([case for case in self._open.values() if not case.cleared])
        findings = self._findings
        for cases in self._confirmed:
            for case in [case for case in cases if case.findings and not case.cleared] or cases:
                findings.setdefault(case.op, []).extend(case.findings)
        causes.allow_for_merged_biases(findings, self._context)
        causes.explain_training_mode(findings, self._context)
        in_order = (finding for op in sorted(findings, key=lambda op: op.index) for finding in findings[op])
        return [*causes.unpaired_ends(self._context), *in_order] or list(witness.check_outputs(self._context))

    def _pair(self, a: Op, b: Op) -> None:
        context = self._context
        check = PairCheck(context, a, b)
        context.relate(a, check.relation)
        sources = [op for op in dict.fromkeys(map(context.of_a, check.wiring.sources)) if op]
        before = [self._open[op] for op in sources if op in self._open]
        drift = max((self._drift.get(op, 0.0) for op in sources), default=0.0)
        findings = check.findings
        if findings and a in self._masking:
            for finding in (finding for finding in findings if finding.kind != "weight"):
                finding.hold, finding.sure = Hold.SOFT, False
        elif findings and self._agrees_alone(a, b, findings):
            findings = []
        if findings or before:
            self._continue(_Case(a, findings, before), b)
        error = self._native.error(a, b, context.relations[a].layout)
        self._drift[a] = error[1] if error else math.inf if findings else drift
        if error:
            self.errors[a] = error[0]
        if not findings and not before and (doubt := witness.check_values(context, a, b, drift, error)):
            self._findings[a] = [doubt]

    def _probe(self, a: Op, b: Op, through: Container[Op] = ()) -> Outcome | None:
        """Run the two from the pairs before them, but for those of A's ops in `through`."""

        def inside(op: Op) -> bool:
            return op is a or op is b or self._context.of_a(op) in through

        if a.kind == "input":
            return None
        outcome = self._context.prober.probe(a.out, b.out, inside)
        if outcome and a.kind == "output" and outcome.layout not in (None, likely_layout(a.shape, b.shape)):
            outcome = Outcome(None)
        if outcome and outcome.layout is not None:
            since = (a.nodes, b.nodes) if outcome.layout.moves else ((), ())
            self._context.relate(a, Relation(outcome.layout, since=since))
        return outcome

    def _agrees_alone(self, a: Op, b: Op, findings: list[Finding]) -> bool:
        """Weights that differ are never set aside so: a probe could miss the elements at fault."""
        if any(x.hold is Hold.FIRM for x in findings) or all(x.is_about_weights for x in findings):
            return False
        outcome = self._probe(a, b)
        if outcome is None or outcome.agrees:
            return outcome is not None
        for finding in findings:
            finding.sure, finding.hold = True, Hold.LOCAL if outcome.subtle else finding.hold
        return all(finding.hold is Hold.SOFT for finding in findings) and self._agrees_on_valid_inputs(a, b)

    def _agrees_on_valid_inputs(self, a: Op, b: Op) -> bool:
        """Probes can break what a region may rely on, such as that probabilities sum to 1, so start further back.

        Not so for elementwise regions, or past a normalisation: the probes would no longer be wide.
        """
        unpaired = (op for edge in a.edges + b.edges for op in self._context.gaps.unpaired(edge.op).ops)
        if all(is_elementwise(op.kind) for op in unpaired) or not self._native.alike(a, b):
            return False
        faulty = self._context.prober.faulty
        wider = region(a, lambda op: op is not a and (op.is_weighted or family(op) == "norm" or op in faulty), _WIDEST)
        outcome = wider and self._probe(a, b, set(wider.ops))
        return bool(outcome and outcome.agrees)

    def _continue(self, case: _Case, b: Op) -> None:
        """Keep the case open, clear it with all that led to it, or find against them."""
        a = case.op
        self._open[a] = case
        self._context.prober.suspect.update((a, b) if case.findings else ())
        if a.kind == "mask":
            self._settle_mask(case, b)
            return
        if all(finding.hold is Hold.SOFT for finding in case.findings):
            if a in self._masking or (case.before and self._clears(case, b)):
                return
            patient = case.idle < _PATIENCE and case.length < _LONGEST_REGION
            if a.kind != "output" and (patient or (case.misses < _MOST_MISSES and self._hope.get(a))):
                return
        self._confirm(case)

    def _clears(self, case: _Case, b: Op) -> bool:
        """Probe all that led to it, or else all but its first findings, which may be a fault of their own."""
        alike = self._native.alike(case.op, b)
        if not alike and case.length >= _LONGEST_REGION:
            return False
        cases = sorted(self._upstream(case), key=lambda each: each.op.index)
        starts = [place for place, each in enumerate(cases) if each.findings][:_MOST_STARTS]
        after_a_fault = alike is None or bool(self._confirmed or self._findings)
        for place in starts if alike or after_a_fault else starts[1:]:
            part = cases[place if place > starts[0] else 0 :]
            if self._may_cancel(part, sure=bool(alike)) and self._agree_as_a_whole(part, b):
                for each in part:
                    each.cleared = True
                if len(part) == len(cases):
                    del self._open[case.op]
                    return True
                case.findings = []
                break
        return False

    def _may_cancel(self, cases: list[_Case], sure: bool) -> bool:
        """A lone weight cannot. Nor can unrelated ones, unless the nets' own values are `sure` to agree again."""
        found = [case.findings for case in cases if case.findings]
        weights = [all(x.is_about_weights for x in findings) for findings in found]
        related = sure or all(x.topic != "other weights" for findings in found for x in findings)
        return not all(weights) or (len(found) > 1 and related)

    def _agree_as_a_whole(self, cases: list[_Case], b: Op) -> bool:
        last = cases[-1]
        findings = {case.op: case.findings for case in cases if case.findings}
        if last.op.kind == "add":
            causes.allow_for_merged_biases(findings, self._context)
        outcome = self._probe(last.op, b, {case.op for case in cases}) if any(findings.values()) else Outcome(KEPT)
        if outcome and outcome.agrees:
            return True
        if self._native.alike(last.op, b):
            last.misses += _MOST_MISSES if outcome and outcome.subtle else 1
        last.idle += _PATIENCE if outcome and outcome.subtle else 0
        return False

    def _clear(self, case: _Case) -> None:
        """What led to it stays open, since other pairs may read that too."""
        for each in self._upstream(case):
            each.cleared = True
        del self._open[case.op]

    def _confirm(self, last: _Case) -> None:
        cases = sorted(self._upstream(last), key=lambda case: case.op.index)
        for case in cases:
            del self._open[case.op]
            if case.findings:
                self._context.prober.faulty.update((case.op, self._partner[case.op]))
        findings = [finding for case in cases for finding in case.findings]
        causes.join_moved(findings, self._context)
        if self._values_part_within(cases):
            for finding in findings:
                finding.sure |= finding.topic != "no weights"
        else:
            for case in cases if self._context.options.static else ():
                causes.doubt_neighbours(case.findings, [x for each in case.before for x in each.findings])
            causes.spread_doubt(findings, self._context.options.static)
        self._confirmed.append(cases)

    def _values_part_within(self, cases: list[_Case]) -> bool:
        """Whether the nets' own values agree before the cases and never again, which settles what probes cannot."""
        first, last = cases[0].op, cases[-1].op
        if self._native.alike(last, self._partner[last]) is not False or self._hope.get(last):
            return False
        leaves = (leaf for edge in first.edges for leaf in self._context.gaps.unpaired(edge.op).leaves)
        drift = max((self._drift.get(leaf, 0.0) for leaf in leaves), default=0.0)
        return witness.inputs_agree(self._context, first, self._partner[first], drift)

    def _upstream(self, case: _Case) -> list[_Case]:
        found, pending = {case: None}, [case]
        while pending:
            fresh = [each for each in pending.pop().before if each not in found and each.op in self._open]
            found.update(dict.fromkeys(fresh))
            pending += fresh
        return list(found)

    @cached_property
    def _hope(self) -> dict[Op, bool]:
        """Whether the nets' values agree again on every way on from each op of A."""
        hope: dict[Op, bool] = {}
        settled: dict[Op, bool] = {}
        for op in reversed(self._context.alignment.forms[0].ops) if self._native.arrays else ():
            readers = self._context.alignment.a.readers[op]
            hope[op] = bool(readers) and all(settled[reader] for reader, _ in readers)
            settled[op] = hope[op] or (op in self._partner and bool(self._native.alike(op, self._partner[op])))
        return hope

    @cached_property
    def _masking(self) -> set[Op]:
        """The ops that only serve to make an attention mask. Every exporter spells them otherwise."""
        alignment = self._context.alignment
        found: set[Op] = set()
        for form, side in zip(alignment.forms, (alignment.a, alignment.b), strict=True):
            for op in reversed(form.ops):
                serves = side.readers[op] and all(reader in found for reader, _ in side.readers[op])
                if op.kind == "mask" or (serves and op.kind not in ("input", "matmul", *LAYERS)):
                    found.add(op)
        return found

    def _settle_mask(self, case: _Case, b: Op) -> None:
        """Whatever differs in how two masks are made, all that counts is which places they leave out."""
        a = case.op
        key = (a.shape, *a.edges[0][:3], *b.edges[0][:3])
        if key not in self._masks:
            self._masks[key] = self._context.prober.probe(a.out, b.out, self._masking.__contains__)
        if (outcome := self._masks[key]) is None:
            self._confirm(case)
            return
        self._clear(case)
        if outcome.layout is not None:
            self._context.relate(a, Relation(outcome.layout))
        else:
            text = "the attention masks do not leave out the same places"
            self._findings[a] = [Finding("operator", a.nodes, b.nodes, text, topic="mask")]
