"""Looks whether later ops make up for a check that failed, as a halved weight does for a doubled input.

A failed check stays open for a few pairs. If the region from before it to one of those agrees on probes, that region
answers for all ops in it, and the later pair no longer needs the failed check. Nothing is erased: if any other path
from an output still leads to the failed check, it counts.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from graphconv.compare.check.context import Context
from graphconv.compare.check.evidence import Cause, Check, Evidence, Finding, Offset, Relation
from graphconv.compare.check.ports import accepted_layouts
from graphconv.compare.check.regions import Sample, Sampler
from graphconv.compare.numeric.evaluation import is_discrete
from graphconv.compare.view.ops import Op, is_elementwise
from graphconv.passes.engine import joined

_PATIENCE = 3
"""For how many pairs a failed check stays open, unless the nets' own values agree again further on."""
_LONGEST = 12
_MOST_MISSES = 2
_MOST_STARTS = 3
_MOST_WATCHED = 12
_SCALING = ("number", "factor", "channels")


@dataclass
class _Trail:
    """How far an open check lies behind the failed ones."""

    turn: int
    since_last: int
    since_first: int
    misses: float
    """How often probes through it have failed though the nets' own values agree."""
    is_doubtful: bool = False
    """The nets' own values agreed again, but probes could not be run."""


class Offsets:
    def __init__(self, context: Context, sampler: Sampler, is_body: bool) -> None:
        self._context, self._sampler, self._is_body = context, sampler, is_body
        self._open: dict[Check, _Trail] = {}
        self._turn = 0
        self._has_faults = False

    def accept(self, check: Check, sample: Sample) -> None:
        """The regions of `sample` have agreed, so they are the evidence of `check`."""
        layout = sample.outcome.layout
        since = (check.a.op.nodes, check.b.op.nodes) if layout and layout.moves else ((), ())
        check.ops = [op for each in sample.regions for op in each.ops]
        check.needs, check.relation = self._sampler.needs(sample.regions), Relation(layout, since=since)
        check.conclude([], Evidence.SAMPLED)
        if sample.agrees:
            self._sampler.pass_over(check.ops)

    def follow(self, check: Check) -> None:
        """Called with each check in turn."""
        if check.holds and not self._open:
            return
        before = [self._open[need] for need in check.needs if need in self._open]
        if check.holds and not before:
            return
        self._turn += 1
        trail = self._open[check] = _Trail(
            self._turn,
            since_last=0 if check.findings else 1 + min(each.since_last for each in before),
            since_first=1 + max((each.since_first for each in before), default=0),
            misses=max((each.misses for each in before), default=0),
        )
        if check.a.op.kind == "mask":
            self._settle_mask(check)
        elif self._context.serves_a_mask(check):
            return
        elif any(finding.offset is Offset.NOTHING and finding.is_shown for finding in check.findings):
            self._close(check)
        elif not (before and self._try_regions(check)):
            is_patient = trail.since_last < _PATIENCE and trail.since_first < _LONGEST
            if check.a.op.kind == "output" or not (is_patient or self._may_agree_again(check)):
                self._close(check)

    def close_all(self) -> None:
        while self._open:
            self._close(next(reversed(self._open)))

    def _upstream(self, last: Check) -> list[Check]:
        """The open checks that lead to `last`, in their order."""
        found, pending = {last}, [last]
        while pending:
            fresh = {need for need in pending.pop().needs if need in self._open} - found
            found |= fresh
            pending += fresh
        return sorted(found, key=lambda check: self._open[check].turn)

    def _may_agree_again(self, check: Check) -> bool:
        return self._open[check].misses < _MOST_MISSES and check.a.op in self._converging

    @cached_property
    def _converging(self) -> set[Op]:
        """The ops of A after which the nets' own values agree again, on every way on."""
        context, found = self._context, set[Op]()
        settled = set[Op]()
        for op in reversed(context.nets[0].ops if context.runs else []):
            readers = context.nets[0].readers[op]
            if readers and settled.issuperset(readers):
                found.add(op)
            if op in found or (op in context.partner and context.are_alike(op, context.partner[op])):
                settled.add(op)
        return found

    def _try_regions(self, last: Check) -> bool:
        """Sample all that led to `last`, or else all but its first failures, which may be faults of their own."""
        trail, are_alike = self._open[last], self._context.are_alike(last.a.op, last.b.op)
        if self._context.options.static or (not are_alike and trail.since_first >= _LONGEST):
            return False
        checks = self._upstream(last)
        starts = [place for place, check in enumerate(checks) if check.findings][:_MOST_STARTS]
        if are_alike is False and not self._has_faults:
            starts = starts[1:]
        for start in starts:
            part = checks[start:]
            failed = [check for check in part if check.findings]
            if not _may_cancel(failed, part, bool(are_alike)):
                continue
            inside = {op for check in part for op in check.ops}
            watched = [op for check in failed[:_MOST_WATCHED] if check is not last and (op := _own_root(check))]
            sample = self._sampler.sample(last.a, last.b, inside, watched, may_widen=bool(are_alike))
            if sample and sample.agrees and self.has_accepted_layout(last, sample):
                self.accept(last, sample)
                if not any(need in self._open for need in last.needs):
                    del self._open[last]
                    return True
                break
            if are_alike and start == starts[0]:
                if sample and not sample.agrees and not sample.outcome.is_gross and len(failed) > 1:
                    self._blame_region(last, sample)
                    return True
                trail.misses += 1 if sample and not sample.outcome.is_gross else 1 / _PATIENCE
                trail.is_doubtful = sample is None and not self._is_lone_fault(failed)
        return False

    def _is_lone_fault(self, failed: Sequence[Check]) -> bool:
        return len(failed) == 1 and failed[0].evidence is Evidence.REFUTED

    def has_accepted_layout(self, check: Check, sample: Sample) -> bool:
        """Within the nets, any rearrangement is followed on. At an output, only a few are no difference."""
        if check.a.op.kind != "output" or check.a.op not in check.ops:
            return True
        return sample.outcome.layout in accepted_layouts(self._context, check.a.op, check.b.op, self._is_body)

    def _blame_region(self, check: Check, sample: Sample, cause: Cause = Cause.REGION) -> None:
        """The regions are other spellings of nearly the same, so what differs within them says little."""
        relation = check.relation
        self.accept(check, sample)
        a, b = (joined(*(op.all_nodes for op in each.ops)) for each in sample.regions)
        facts = {"regions": sample.regions, "edges": (check.a, check.b)}
        finding = Finding(
            cause, a, b, (check.a.op, check.b.op), facts, True, Offset.NOTHING, sample.outcome.counterexample
        )
        check.relation = relation
        check.conclude([finding])
        self._close(check)

    def _settle_mask(self, check: Check) -> None:
        """Whatever differs in how two masks are made, all that counts is which places they leave out."""
        failed = [each for each in self._upstream(check) if each.findings and self._context.serves_a_mask(each)]
        has_weights = any(x.ops and x.ops[0].is_weighted for each in failed for x in each.findings)
        if not failed or has_weights:
            return
        sample = self._sampler.sample(check.a, check.b)
        if sample is None:
            self._open[check].is_doubtful = True
            self._close(check)
        elif sample.agrees:
            self.accept(check, sample)
            if not any(need in self._open for need in check.needs):
                del self._open[check]
        else:
            self._blame_region(check, sample, Cause.MASK)

    def _close(self, last: Check) -> None:
        """Nothing has made up for the failed checks before `last`. Decide which of them have shown a difference."""
        checks = self._upstream(last)
        trails = [self._open.pop(check) for check in checks]
        failed = [check for check in checks if check.findings]
        findings = [each for check in failed for each in check.findings if each.cause is not Cause.UNCHECKED]
        if not findings:
            return
        if self._values_part_within(failed[0], last):
            for finding in findings:
                finding.is_shown |= finding.cause not in (Cause.NO_WEIGHTS, Cause.NO_RULE)
        elif any(trail.is_doubtful for trail in trails):
            for finding in findings:
                finding.is_shown &= finding.offset is not Offset.ANY
        elif _may_be_one_spelling(failed, self._context):
            for finding in findings:
                finding.is_shown &= finding.offset is not Offset.ANY or finding.cause in (
                    Cause.SHAPE,
                    Cause.WEIGHT_SHAPE,
                )
        for check in failed:
            check.conclude(check.findings)
        if any(check.evidence is Evidence.REFUTED for check in failed):
            self._has_faults = True
            self._sampler.limit_work()

    def _values_part_within(self, first: Check, last: Check) -> bool:
        """Whether the nets' own values agree before the checks and never again, which settles what probes cannot."""
        context = self._context
        if context.runs is None or last.a.op in self._converging:
            return False
        before = [context.are_alike(x.a.op, x.b.op) for x in first.needs]
        return context.are_alike(last.a.op, last.b.op) is False and False not in before and None not in before


def _own_root(check: Check) -> Op | None:
    """An op of floats whose result a failed check is about."""
    roots = (edge.op for edge in (check.a, check.b) if edge.op in check.ops)
    return next((op for op in roots if not is_discrete(op)), None)


def _may_cancel(failed: Sequence[Check], part: Sequence[Check], are_alike: bool) -> bool:
    """A lone weight cannot be made up for. Nor can unrelated ones, unless the nets' own values do agree again."""
    findings = [finding for check in failed for finding in check.findings]
    if any(finding.offset is Offset.NOTHING or finding.cause is Cause.NO_RULE for finding in findings):
        return False
    if any(finding.offset is Offset.ELEMENTWISE for finding in findings):
        return all(is_elementwise(op.kind) for check in part for op in check.ops)
    if not all(finding.cause in (Cause.WEIGHT, Cause.WEIGHT_ORDER, Cause.STAGE) for finding in findings):
        return True
    mistakes = {finding.facts["mismatch"].how for finding in findings if finding.cause is Cause.WEIGHT}
    is_weighted = any(op.is_weighted for check in failed for op in check.ops)
    return not is_weighted or (len(failed) > 1 and (are_alike or not mistakes <= {"most", "unloaded"} or not mistakes))


def _may_be_one_spelling(failed: Sequence[Check], context: Context) -> bool:
    """What lies next to an unsettled spelling may be part of it. Unprobed, so may two changes that could cancel."""
    findings = [finding for check in failed for finding in check.findings]
    if any(not x.is_shown and x.cause not in (Cause.NO_WEIGHTS, Cause.NO_RULE, Cause.UNCHECKED) for x in findings):
        return True
    if not context.options.static:
        return False
    effects = [{_effect(finding) for finding in check.findings} - {None} for check in failed]
    repeated = any(one & other for place, one in enumerate(effects) for other in effects[place + 1 : place + _LONGEST])
    about_ops = {
        check for check in failed if any(x.cause in (Cause.GAP, Cause.KIND, Cause.ATTRIBUTE) for x in check.findings)
    }
    return repeated or any(need in about_ops for check in about_ops for need in check.needs)


def _effect(finding: Finding) -> str | None:
    """What a difference does to the numbers, where another of its sort could undo that."""
    if finding.cause is Cause.WEIGHT:
        how = finding.facts["mismatch"].how
        if how in ("order", "gates"):
            return "order"
        return "linear" if how in _SCALING or finding.facts["part"] == "bias" else None
    if finding.cause is Cause.GAP:
        ops = [op for each in finding.facts["regions"] for op in each.ops]
        return "linear" if ops and all(op.kind in ("affine", "rescale") for op in ops) else None
    return {Cause.STAGE: "linear", Cause.INPUT_ORDER: "order"}.get(finding.cause)
