"""Goes through the pairs in data-flow order, and gives each a check with its evidence.

Each pair is checked as if its inputs agreed, so a fault has no downstream effects and hides no later one. A pair is
proved if it can be, and else sampled. `Offsets` then looks whether later ops make up for a pair that failed.
"""

from dataclasses import replace

from graphconv.compare.check.context import Context, guess
from graphconv.compare.check.evidence import Cause, Check, Evidence, Finding, Offset, Relation
from graphconv.compare.check.gaps import Gaps
from graphconv.compare.check.offsets import Offsets
from graphconv.compare.check.ports import check_input, check_output
from graphconv.compare.check.proof import Link, Proof
from graphconv.compare.check.regions import Sampler
from graphconv.compare.check.weights import biases_add_up
from graphconv.compare.check.wiring import Wiring, wiring_of
from graphconv.compare.match import match
from graphconv.compare.view.building import region_net
from graphconv.compare.view.families import family
from graphconv.compare.view.ops import AFFINE, LAYERS, Edge, Op, may_be_equal
from graphconv.ir import Step, Symbol, is_static
from graphconv.ir.symbols import is_variable
from graphconv.passes.layout import KEPT, chain


class Checker:
    def __init__(self, context: Context, is_body: bool = False) -> None:
        self._context, self._checks, self._is_body = context, context.checks, is_body
        self._sampler = Sampler(context)
        self._gaps = Gaps(context)
        self._offsets = Offsets(context, self._sampler, is_body)
        self._bridges: dict[object, Check] = {}
        self._bodies: dict[tuple[Step, Step], list[Check] | None] = {}

    def run(self) -> list[Check]:
        """The checks of the paired outputs, on which all others hang."""
        ours, partner = self._context.nets[0], self._context.partner
        for a in ours.ops:
            if a in partner:
                self._checks[a] = self._checks[partner[a]] = self._pair(a, partner[a])
        self._gaps.add_late_needs()
        self._offsets.close_all()
        return [self._checks[op] for op in ours.outputs if op in partner]

    def _pair(self, a: Op, b: Op) -> Check:
        check = Check(a.out, b.out, [a, b])
        if a.kind == "input":
            check.relation, findings = check_input(a, b)
            check.conclude(findings, Evidence.PROVED)
            if check.relation.layout and check.relation.layout.moves:
                self._context.moved_inputs.add((a.shape, check.relation.layout))
            return check
        if a.kind != b.kind and family(a) != family(b) and not (a.kind in AFFINE and b.kind in AFFINE):
            return self._bridge(a.out, b.out, roots=(a, b))
        wiring = wiring_of(a, b, self._context.partner)
        check.ops += wiring.parts
        links, findings = self._links(check, wiring, (a, b))
        if a.kind == "output":
            check.relation, own = check_output(self._context, a, b, links, self._is_body)
        else:
            proof = Proof(self._context, a, b, wiring, links)
            check.relation, own = proof.run(), proof.findings
            own += self._check_bodies(check, a, b, links)
        check.conclude(findings + own, Evidence.PROVED)
        if check.findings:
            self._sample_alone(check, a, b)
        elif a.kind == "add":
            self._share_out_biases(check, links)
        if not is_static(a.shape + b.shape) and check.holds and len(a.shape) == len(b.shape):
            self._learn_sizes(a, b)
        self._offsets.follow(check)
        return check

    def _links(self, check: Check, wiring: Wiring, readers: tuple[Op, Op]) -> tuple[list[Link], list[Finding]]:
        """How each pair of computed inputs relates. Fills in what the check needs."""
        links, findings = [], []
        for i, j in wiring.slots:
            a = None if i is None else wiring.inputs[0][i]
            b = None if j is None else wiring.inputs[1][j]
            if not isinstance(a, Edge) or not isinstance(b, Edge) or i is None or j is None:
                self._gaps.answer_for(check, [each.op for each in (a, b) if isinstance(each, Edge)])
                continue
            if self._context.partner.get(a.op) is b.op:
                source = self._checks[a.op]
                relation = _seen_through(a, b, source.relation)
                if relation is None:
                    relation = guess(a, b)
                    cause = Cause.UNCHECKED if source.relation.is_guess else Cause.ARRANGEMENT
                    facts = {"links": [Link(i, j, a, b, relation)], "since": (a.via, b.via)}
                    findings.append(Finding(cause, readers[0].nodes, readers[1].nodes, readers, facts, is_shown=False))
            else:
                source = self._bridge(a, b, readers=readers)
                relation = source.relation
            check.needs.append(source)
            links.append(Link(i, j, a, b, relation))
        return links, findings

    def _bridge(self, a: Edge, b: Edge, readers: tuple[Op, Op] | None = None, roots: tuple[Op, ...] = ()) -> Check:
        """The check of two tensors that come from ops which are no pair, or are paired by their values alone."""
        key = (a.key, b.key)
        if key in self._bridges:
            return self._bridges[key]
        check = self._bridges[key] = Check(a, b, [])
        regions = self._gaps.answer_for(check, [a.op, b.op], roots)
        known = self._gaps.relation_before(a, b, regions)
        check.relation = (known and _seen_through(a, b, known)) or guess(a, b)
        if known == Relation(KEPT) and self._gaps.have_changed_places(regions):
            check.conclude([], Evidence.PROVED)
        else:
            check.conclude([self._gaps.finding(a, b, regions, readers or (a.op, b.op))])
            self._sample_alone(check, *roots)
        self._offsets.follow(check)
        return check

    def _sample_alone(self, check: Check, *ops: Op) -> None:
        """Probes refute, or show that two spellings agree. They never excuse a constant or a weight that differs."""
        findings = check.findings
        if check.a.op.kind == "mask" or self._context.serves_a_mask(check):
            return  # a mask is sampled as a whole
        if any(each.offset is Offset.NOTHING or each.cause is Cause.NO_RULE for each in findings):
            return
        if all(each.cause is Cause.UNCHECKED or _is_about_weights(each) for each in findings):
            return
        may_widen = self._context.are_alike(check.a.op, check.b.op) is not False
        sample = self._sampler.sample(check.a, check.b, ops, may_widen=may_widen)
        if sample is None:
            return
        if sample.agrees and self._offsets.has_accepted_layout(check, sample):
            self._offsets.accept(check, sample)
            return
        for finding in findings:
            finding.is_shown |= finding.cause is not Cause.UNCHECKED
            finding.counterexample = sample.outcome.counterexample
            if not sample.outcome.is_gross:
                finding.offset = Offset.NOTHING if sample.outcome.is_slight else Offset.ELEMENTWISE
            elif finding.cause is Cause.WEIGHT and check.a.op.kind == "where":  # its condition may be rarely true
                finding.offset = Offset.ELEMENTWISE
        check.conclude(findings)

    def _learn_sizes(self, a: Op, b: Op) -> None:
        for x, y in zip(a.shape, b.shape, strict=True):
            for own, other in ((x, y), (y, x)):
                if isinstance(own, Symbol) and is_variable(own) and own != other:
                    self._context.sizes.setdefault(own, other)

    def _share_out_biases(self, check: Check, links: list[Link]) -> None:
        """Optimisers move biases between layers that are only ever added up. Then only their sum counts."""
        if all(need.holds for need in check.needs):
            return
        ours, theirs = self._context.nets
        private = [
            (link, need)
            for link, need in zip(links, check.needs, strict=False)
            if need.ops == [link.a.op, link.b.op]
            and link.a.op.kind in LAYERS
            and len(ours.readers[link.a.op]) == len(theirs.readers[link.b.op]) == 1
            and all(_is_about_a_bias(each, self._context.options.ignore_weights) for each in need.findings)
        ]
        views = {(link.a.layout, link.a.shape, link.a.op.shape, link.a.op.kind) for link, _ in private}
        layers = [link.a.op for link, _ in private], [link.b.op for link, _ in private]
        is_shared_out = len(private) > 1 and len(views) == 1 and any(need.findings for _, need in private)
        if is_shared_out and biases_add_up(*layers, self._context.options):
            for _, need in private:
                check.ops += need.ops
                check.needs = [*(each for each in check.needs if each is not need), *need.needs]

    def _check_bodies(self, check: Check, a: Op, b: Op, links: list[Link]) -> list[Finding]:
        """Two branches or loops are equal if their bodies are, input by input and output by output."""
        if not (a.step and b.step and a.step.regions and a.kind == b.kind):
            return []
        if (a.step, b.step) not in self._bodies:
            self._bodies[a.step, b.step] = self._nested_checks(a, b, links)
        nested = self._bodies[a.step, b.step]
        check.needs += nested or []
        return [] if nested is not None else [Finding(Cause.KIND, a.nodes, b.nodes, (a, b), is_shown=False)]

    def _nested_checks(self, a: Op, b: Op, links: list[Link]) -> list[Check] | None:
        assert a.step is not None
        assert b.step is not None
        context, roots = self._context, []
        starts = len(a.step.inputs), len(b.step.inputs)
        captures = [(x.i - starts[0], x.j - starts[1]) for x in links if x.i >= starts[0] and x.j >= starts[1]]
        if not len(captures) == len(a.captured) == len(b.captured):
            return None
        for body_a, body_b in zip(a.step.regions, b.step.regions, strict=True):
            own = len(body_a.inputs)
            if own != len(body_b.inputs) or len(body_a.outputs) != len(body_b.outputs):
                return None
            ours, theirs = region_net(context.nets[0], a, body_a), region_net(context.nets[1], b, body_b)
            known = [
                *zip(ours.inputs[:own], theirs.inputs, strict=False),
                *zip(ours.outputs, theirs.outputs, strict=True),
            ]
            known += [(ours.inputs[own + i], theirs.inputs[own + j]) for i, j in captures]
            if not all(may_be_equal(x.shape, y.shape) for x, y in known):
                return None
            partner = match(ours, theirs, not context.options.ignore_weights, {}, known).partner
            nested = replace(context, nets=(ours, theirs), partner=partner, runs=None, checks={}, moved_inputs=set())
            roots += Checker(nested, is_body=True).run()
        return roots


def _seen_through(a: Edge, b: Edge, source: Relation) -> Relation | None:
    """From how two ops' results relate to how their readers see them. None if that is no single layout."""
    if source.layout is None or (a.layout == b.layout and not source.layout.moves):
        return source
    layout = chain(a.layout.inverse, source.layout, b.layout)
    if layout is None:
        return None
    since = source.since if any(source.since) else (a.via, b.via)
    return Relation(layout, source.is_guess, since if layout.moves else ((), ()))


def _is_about_weights(finding: Finding) -> bool:
    is_weighted = finding.ops is not None and any(op.is_weighted for op in finding.ops)
    return is_weighted and finding.cause in (Cause.WEIGHT, Cause.WEIGHT_ORDER, Cause.STAGE)


def _is_about_a_bias(finding: Finding, ignore_weights: bool) -> bool:
    if finding.cause is Cause.STAGE:
        return bool(finding.facts["stage"].kind == "shift" or ignore_weights)
    stage = finding.facts.get("stage")
    return finding.facts.get("part") == "bias" and (stage is None or stage.kind == "shift")
