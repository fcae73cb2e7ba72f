"""Goes through the pairs in data-flow order, and keeps the findings that are causes.

Each pair is judged as if its inputs agreed, so a fault has no downstream effects and hides no later one. A finding
that something nearby may make up for stays open for a while, and is dropped if a region around it agrees on probes.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from itertools import pairwise

import numpy as np

from graphconv.compare import evaluation
from graphconv.compare.constants import spacing
from graphconv.compare.findings import Finding, Hold
from graphconv.compare.form import LAYERS, Op, joined
from graphconv.compare.native import NativeValues, distance
from graphconv.compare.pairs import Context, PairCheck, Relation
from graphconv.compare.probing import region
from graphconv.compare.tensors import room_for
from graphconv.compare.wording import describe, uses_batch_statistics
from graphconv.errors import GraphconvError
from graphconv.ir.dtypes import is_float

_PATIENCE = 3
"""How many pairs a finding stays open for, unless the nets' values are seen to agree again further on."""
_LONGEST_REGION = 12
_MOST_FAILED_PROBES = 150
_NOISE_STEPS = 1000
_JUMP = 10
_MOST_MISSES = 2


@dataclass(eq=False)
class _Case:
    """A pair that has findings of its own, or that lies downstream of an open one."""

    op: Op
    findings: list[Finding]
    before: list["_Case"]
    idle: int = 0
    length: int = 1
    count: int = 0
    """Of the findings here and upstream, as far as 2."""
    structural: bool = False
    """Whether any of them is about more than a weight."""
    misses: int = 0
    """How many probes through it have failed though the nets' own values agree."""
    cleared: bool = False
    """It lies in a region that agreed."""


@dataclass
class Judge:
    context: Context
    native: NativeValues
    findings: dict[Op, list[Finding]] = field(default_factory=dict)
    errors: dict[Op, float] = field(default_factory=dict)
    _open: dict[Op, _Case] = field(default_factory=dict)
    _drift: dict[Op, float] = field(default_factory=dict)
    _verdicts: list[list[_Case]] = field(default_factory=list)
    _failed_probes: int = 0

    def run(self) -> list[Finding]:
        for a, b in self.context.alignment.pairs:
            self._pair(a, b)
        self._verdicts.append([case for case in self._open.values() if not case.cleared])
        for cases in self._verdicts:
            standing = [case for case in cases if case.findings and not case.cleared]
            for case in standing or cases:
                self.findings.setdefault(case.op, []).extend(case.findings)
        self._allow_for_merged_biases()
        self._explain_training_mode()
        return [*self._unpaired_ends(), *(x for op in sorted(self.findings, key=_place) for x in self.findings[op])]

    @cached_property
    def _partner(self) -> dict[Op, Op]:
        return self.context.alignment.partner

    def _of_a(self, op: Op) -> Op | None:
        return op if op in self.context.alignment.a.own else self._partner.get(op)

    def _relate(self, a: Op, relation: Relation) -> None:
        self.context.relations[a], self.context.prober.layouts[a] = relation, relation.layout

    def _pair(self, a: Op, b: Op) -> None:
        check = PairCheck(self.context, a, b)
        self._relate(a, check.relation)
        sources = [op for op in dict.fromkeys(map(self._of_a, check.sources)) if op]
        before = [self._open[op] for op in sources if op in self._open]
        drift = max((self._drift.get(op, 0.0) for op in sources), default=0.0)
        findings = check.findings
        for finding in findings if a in self._masking else ():
            if finding.kind != "weight":
                finding.hold, finding.sure = Hold.SOFT, False
        if findings and a not in self._masking and self._agrees_alone(a, b, findings):
            findings = []
        if findings or before:
            self._weigh(a, b, findings, drift)
            self._continue(_case(a, findings, before), b)
        error = self.native.error(a, b, self.context.relations[a].layout)
        self._drift[a] = error[1] if error else np.inf if findings else drift
        if error:
            self.errors[a] = error[0]
        if not findings and not before and (finding := self._check_values(a, b, drift, error)):
            self.findings[a] = [finding]

    def _noise(self, a: Op, b: Op) -> float:
        """The share of its largest value by which an op's result may be off through rounding alone."""
        return self.context.options.tolerance.relative(4 * max(spacing(a.dtype), spacing(b.dtype)), _NOISE_STEPS)

    def _probe(self, a: Op, b: Op, through_open: bool) -> bool | None:
        def inside(op: Op) -> bool:
            return op is a or op is b or (through_open and self._of_a(op) in self._open)

        if self._failed_probes > _MOST_FAILED_PROBES or a.kind in ("input", "output"):
            return None
        outcome = self.context.prober.probe(a.out, b.out, inside)
        if outcome and outcome.layout is not None:
            self._relate(a, Relation(outcome.layout, since=(a.nodes, b.nodes) if outcome.layout.moves else ((), ())))
        self._failed_probes += outcome is not None and outcome.layout is None
        return outcome and outcome.layout is not None

    def _agrees_alone(self, a: Op, b: Op, findings: list[Finding]) -> bool:
        if any(x.hold is Hold.FIRM for x in findings) or all(x.kind == "weight" for x in findings):
            return False
        agrees = self._probe(a, b, through_open=False)
        for finding in findings if agrees is not None else ():
            finding.sure = True
        return bool(agrees)

    def _weigh(self, a: Op, b: Op, findings: list[Finding], drift: float) -> None:
        """What no probe could settle is settled if the nets' own values part just here."""
        doubts = [finding for finding in findings if not finding.sure and finding.topic != "no weights"]
        if doubts and drift <= _JUMP * self._noise(a, b) and self.native.alike(a, b) is False:
            for finding in doubts:
                finding.sure = True

    def _continue(self, case: _Case, b: Op) -> None:
        """Keep the case open, clear it with all that led to it, or find against them."""
        a = case.op
        self._open[a] = case
        if a.kind == "mask":
            self._settle_mask(case, b)
            return
        if a.kind != "output" and all(finding.hold is Hold.SOFT for finding in case.findings):
            if a in self._masking or (case.before and self._is_worth_probing(case, b) and self._clears(case, b)):
                return
            patient = case.idle < _PATIENCE and case.length < _LONGEST_REGION
            if patient or (case.misses < _MOST_MISSES and self._hope.get(a)):
                return
        self._confirm(self._upstream(case))

    def _confirm(self, cases: list[_Case]) -> None:
        for case in cases:
            del self._open[case.op]
            if case.findings:
                self.context.prober.faulty.update((case.op, self._partner[case.op]))
        findings = [finding for case in sorted(cases, key=lambda case: case.op.index) for finding in case.findings]
        _spread_doubt(findings, self.context.options.static)
        _join_moved(findings)
        self._verdicts.append(cases)

    def _clears(self, case: _Case, b: Op) -> bool:
        agrees = self._probe(case.op, b, through_open=True)
        if agrees:
            for each in self._upstream(case):
                each.cleared = True
            del self._open[case.op]
        case.misses += not agrees
        return bool(agrees)

    @cached_property
    def _masking(self) -> set[Op]:
        """The ops that only serve to make an attention mask. Every exporter spells them otherwise."""
        alignment, found = self.context.alignment, set()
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
        if key not in self.context.bridged:
            self.context.bridged[key] = self.context.prober.probe(a.out, b.out, self._masking.__contains__)
        outcome = self.context.bridged[key]
        cases = self._upstream(case)
        if outcome is None:
            self._confirm(cases)
            return
        for each in cases:
            each.cleared = True
        del self._open[a]
        if outcome.layout is not None:
            self._relate(a, Relation(outcome.layout))
        else:
            text = "the attention masks do not leave out the same places"
            self.findings[a] = [Finding("operator", a.nodes, b.nodes, text, topic="mask")]

    def _is_worth_probing(self, case: _Case, b: Op) -> bool:
        if not (case.structural or case.count > 1) or not is_float(case.op.dtype):
            return False
        alike = self.native.alike(case.op, b)
        after_a_fault = bool(self._verdicts or self.findings)
        return bool(alike) or ((alike is None or after_a_fault) and case.structural and case.length < _LONGEST_REGION)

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
        for op in reversed(self.context.alignment.forms[0].ops) if self.native.arrays else ():
            readers = self.context.alignment.a.readers[op]
            hope[op] = bool(readers) and all(settled[reader] for reader, _ in readers)
            settled[op] = hope[op] or (op in self._partner and bool(self.native.alike(op, self._partner[op])))
        return hope

    def _check_values(self, a: Op, b: Op, drift: float, error: tuple[float, float] | None) -> Finding | None:
        """The structure agrees. The nets' own values must bear that out, and must vouch for an op with no rule."""
        noise = self._noise(a, b)
        atol = self.context.options.tolerance.atol or 0.0
        jumps = error is not None and error[1] > max(noise, _JUMP * drift) and error[0] > atol
        if a.kind in ("random", "dropout") or (not jumps and evaluation.is_known(a)):
            return None
        if error and jumps:
            if evaluation.is_known(a) and max(self._own_error(a), self._own_error(b)) <= _JUMP * noise:
                return None
            text = f"the inputs agree, but the results of {describe(a)} differ by up to {error[0]:.3g}"
            return Finding("value", a.nodes, b.nodes, text, Hold.FIRM)
        if error and drift <= _JUMP * noise:
            return None
        why = "its inputs already differ" if error else "it was not run"
        return Finding("value", a.nodes, b.nodes, f"there is no rule for {describe(a)}, and {why}", Hold.FIRM, False)

    def _own_error(self, op: Op) -> float:
        """How far the framework's result lies from what the op's rule makes of the framework's inputs."""
        arrays = self.native.arrays
        found = region(op, lambda each: each is not op and each in arrays, _LONGEST_REGION)
        if found is None or any(each.kind in ("random", "dropout") for each in found.ops):
            return 0.0
        try:
            result = evaluation.run(found.ops, {leaf: arrays[leaf] for leaf in found.leaves})[op]
        except (GraphconvError, KeyError, ValueError, IndexError, TypeError):
            return np.inf
        return distance(result, arrays[op])[1] if result.shape == arrays[op].shape else np.inf

    def _allow_for_merged_biases(self) -> None:
        """Layers that are only ever added up may share out their biases in any way."""
        readers = self.context.alignment.a.readers
        biased = {op for op, found in self.findings.items() if any(x.topic == "bias" for x in found)}
        for total in {readers[op][0][0] for op in biased if readers[op]}:
            terms = (x.op for x in total.edges if x.op.kind in LAYERS and x.is_plain)
            layers = [op for op in terms if op in self._partner and len(readers[op]) == 1]
            if total.kind == "add" and len(layers) > 1 and self._biases_add_up(layers):
                for op in layers:
                    self.findings[op] = [finding for finding in self.findings.get(op, ()) if finding.topic != "bias"]

    def _biases_add_up(self, layers: list[Op]) -> bool:
        sides = [layers, [self._partner[op] for op in layers]]
        constants = [x for ops in sides for op in ops for stage in op.stages for x in stage.constants]
        if (
            any(len(self.context.alignment.b.readers[op]) > 1 for op in sides[1])
            or len({op.shape for op in layers}) > 1
        ):
            return False
        if self.context.options.ignore_weights or not all(constant.available for constant in constants):
            return all(any(op.stages for op in ops) for ops in sides)
        parts = [[evaluation.folded(op.stages) for op in ops] for ops in sides]
        ours, theirs = (np.ravel(sum(shift for _, shift, _ in side)) for side in parts)
        terms = np.ravel(sum(size for _, _, size in parts[0]))
        room = room_for(self.context.options.tolerance, *constants)
        fits = len({ours.size, theirs.size, terms.size} - {1}) < 2
        return fits and room._replace(atol=room.rtol * terms + room.atol).fits(ours, theirs)

    def _explain_training_mode(self) -> None:
        """Batch statistics on one side show as a normalisation too many, and as a layer that lacks one."""
        alignment = self.context.alignment
        for side, form in enumerate(alignment.forms):
            for norm in filter(uses_batch_statistics, form.ops):
                source = self._of_a(norm.edges[0].op) if norm.edges else None
                involved = [x for found in self.findings.values() for x in found if norm.nodes[0] in (x.a, x.b)[side]]
                if not involved or (norm in self._partner and uses_batch_statistics(self._partner[norm])):
                    continue
                first = involved[0]
                if source and source.kind in LAYERS:
                    involved += [x for x in self.findings.get(source, ()) if _may_be_a_norm(x)]
                other = joined(*((x.b, x.a)[side] for x in involved[::-1]))
                first.a, first.b = (other, norm.nodes) if side else (norm.nodes, other)
                first.kind, first.sure, first.topic, first.titled = "attribute", True, "training", True
                first.text = (
                    f"{'AB'[side]}'s batch normalisation is in training mode: it uses the batch's own statistics, "
                    f"where {'BA'[side]} uses stored ones"
                )
                for finding in involved[1:]:
                    finding.topic = "explained"

    def _unpaired_ends(self) -> Iterator[Finding]:
        alignment = self.context.alignment
        for side, (form, other) in enumerate((alignment.forms, alignment.forms[::-1])):
            readers = (alignment.a, alignment.b)[side].readers
            for op in (*form.inputs, *form.outputs):
                if op not in self._partner and (op.kind == "output" or readers[op]):
                    ends = other.inputs if op.kind == "input" else other.outputs
                    nodes = (op.nodes, ends[0].nodes if ends else tuple(other.graph.nodes[:1]))
                    text = f"{'BA'[side]} lacks {'AB'[side]}'s {op.kind} {op.nodes[0].name}"
                    yield Finding(("missing", "extra")[side], nodes[side], nodes[1 - side], text, titled=False)


def _spread_doubt(findings: list[Finding], static: bool) -> None:
    """What lies next to an unsettled spelling may be part of it. Without probes, so may two changes that could cancel."""
    factors = {finding.kind for finding in findings if finding.topic == "factor"}
    orders = [finding for finding in findings if finding.topic == "order"]
    cancelling = static and (len(factors) > 1 or len({finding.a for finding in orders}) > 1)
    if cancelling or any(not finding.sure and finding.topic != "no weights" for finding in findings):
        for finding in findings:
            finding.sure &= finding.hold is Hold.FIRM or (finding.hold is Hold.LOCAL and finding.kind != "operator")


def _join_moved(findings: list[Finding]) -> None:
    """What is missing here and extra just after has moved."""
    for first, second in pairwise(findings):
        if first.subject and first.subject == second.subject and {first.kind, second.kind} == {"missing", "extra"}:
            early, late = "AB" if first.kind == "missing" else "BA"
            first.a, first.b = (first.a, second.b) if early == "A" else (second.a, first.b)
            first.kind, second.topic = "wiring", "explained"
            first.text = f"the order differs: {early} has its {first.subject} here, and {late} has it further on"


def _may_be_a_norm(finding: Finding) -> bool:
    return finding.kind in ("missing", "extra") or finding.topic in ("bias", "channels")


def _case(op: Op, findings: list[Finding], before: list[_Case]) -> _Case:
    return _Case(
        op,
        findings,
        before,
        idle=0 if findings else 1 + min(case.idle for case in before),
        length=1 + max((case.length for case in before), default=0),
        misses=max((case.misses for case in before), default=0),
        count=min(2, bool(findings) + sum(case.count for case in before)),
        structural=any(x.kind != "weight" for x in findings) or any(case.structural for case in before),
    )


def _place(op: Op) -> int:
    return op.index
