"""Tries to prove two paired ops equal, given that their inputs are: by kind, attributes, wiring, axes and weights.

Each of these is either shown to agree or gives a finding, so a pair without findings is proved.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

from graphconv.compare.check.attributes import check_attributes
from graphconv.compare.check.context import Context, WeightPair, guess
from graphconv.compare.check.evidence import Cause, Finding, Offset, Relation
from graphconv.compare.check.tensors import tolerance_for
from graphconv.compare.check.weights import WeightCheck
from graphconv.compare.check.wiring import Wiring
from graphconv.compare.view import axes
from graphconv.compare.view.constants import Constant
from graphconv.compare.view.ops import AFFINE, LAYERS, Edge, Input, Op, Stage, is_elementwise, may_be_equal
from graphconv.compare.view.stages import per_channel
from graphconv.ir import is_static
from graphconv.passes.engine import joined
from graphconv.passes.layout import KEPT, Layout, squeezed


class Link(NamedTuple):
    """Two computed inputs that go together, and their places among the inputs."""

    i: int
    j: int
    a: Edge
    b: Edge
    relation: Relation


class _Stored(NamedTuple):
    i: int
    j: int
    a: Constant
    b: Constant


class Proof:
    def __init__(self, context: Context, a: Op, b: Op, wiring: Wiring, links: Sequence[Link]) -> None:
        self._context, self._a, self._b, self._wiring, self._links = context, a, b, wiring, links
        self._is_adrift = any(link.relation.layout is None for link in links)
        """Whether an earlier difference has left the inputs with other sizes."""
        self._is_guess = any(link.relation.is_guess for link in links)
        self._stored: list[_Stored] = []
        self._layouts: dict[int, Layout | None] = {}
        """By a constant's place in A, how B's must be rearranged, given how the other inputs are."""
        self.findings: list[Finding] = []

    def run(self) -> Relation:
        """Fills `findings`, and gives how the results relate."""
        a, b = self._a, self._b
        self._check_wiring()
        self.findings += check_attributes(a, b, self._context, self._is_adrift)
        is_one_kind = not any(finding.cause is Cause.KIND for finding in self.findings)
        relation = self._follow_axes() or guess(a.out, b.out)
        if is_one_kind or a.kind in LAYERS:
            self._check_constants(relation)
        if not is_one_kind and (a.is_weighted or b.is_weighted):
            self._report(Cause.UNCHECKED, is_shown=False)
        # Without sizes, the passes may have left one thing in two spellings.
        if not (a.has_all_sizes and b.has_all_sizes):
            for finding in self.findings:
                is_setting = finding.cause is Cause.ATTRIBUTE and finding.facts["key"] not in ("axis", "axes")
                finding.is_shown &= is_setting or finding.cause is Cause.WEIGHT
        return relation

    def _report(self, cause: Cause, is_shown: bool = True, **facts: Any) -> Finding:
        self.findings.append(Finding(cause, self._a.nodes, self._b.nodes, (self._a, self._b), facts, is_shown))
        return self.findings[-1]

    def _check_wiring(self) -> None:
        ours, theirs = self._wiring.inputs
        for i, j in self._wiring.slots:
            x: Input = None if i is None else ours[i]
            y: Input = None if j is None else theirs[j]
            if isinstance(x, Constant) and isinstance(y, Constant) and i is not None and j is not None:
                self._stored.append(_Stored(i, j, x, y))
            elif type(x) is not type(y):
                self._report(Cause.OPERAND, inputs=(x, y), slot=j if i is None else i)
        if self._wiring.is_reordered:
            self._report(Cause.INPUT_ORDER, inputs=self._wiring.inputs)

    def _follow_axes(self) -> Relation | None:
        """How the results relate, given how the inputs do. None if the ops then do different things."""
        a, b, links = self._a, self._b, self._links
        if self._is_adrift:
            if not self._is_spelled_alike():
                self._report(Cause.UNCHECKED, is_shown=False)
            return None
        if self._is_laid_out_alike():
            return Relation(KEPT, self._is_guess and a.kind not in ("conv", "conv_transpose"))
        carried = max((link.relation for link in links), key=lambda x: any(x.since), default=Relation(KEPT))
        is_whole = {(link.a.shape, link.b.shape) for link in links} == {(a.shape, b.shape)} and is_static(a.shape)
        if is_elementwise(a.kind) and is_whole and len({link.relation.layout for link in links}) == 1:
            return carried._replace(is_guess=self._is_guess)
        ours, theirs = axes.label(a, self._wiring.inputs[0]), axes.label(b, self._wiring.inputs[1])
        found = None
        if ours and theirs:
            found = axes.correspond([(ours[x.i], theirs[x.j], x.relation.layout or KEPT) for x in links])
        if ours and theirs and found is not None:
            self._layouts = {x.i: axes.carry(found, ours[x.i], theirs[x.j]) for x in self._stored}
            layout = axes.carry(found, ours[-1], theirs[-1])
            if layout is not None:
                since = carried.since if any(carried.since) else (a.nodes, b.nodes)
                return Relation(layout, self._is_guess, since if layout.moves else ((), ()))
        inputs_fit = found is not None or self._inputs_are_alike()
        has_reason = any(each.cause in (Cause.KIND, Cause.OPERAND) for each in self.findings)
        if self._is_guess or has_reason or not links:
            self._report(Cause.UNCHECKED, is_shown=False)
        elif inputs_fit and (found is not None or axes.acting_axes(a) == axes.acting_axes(b)):
            self._report(Cause.SHAPE, is_shown=a.size != b.size)
        else:
            is_telling = ours is not None and a.kind not in ("slice", "concat", "pad")  # these commute
            finding = self._report(Cause.ARRANGEMENT, is_telling, links=links, since=carried.since)
            finding.a, finding.b = joined(carried.since[0], a.nodes), joined(carried.since[1], b.nodes)
        return None

    def _inputs_are_alike(self) -> bool:
        return all(link.relation.layout == KEPT and _have_one_shape(link.a, link.b) for link in self._links)

    def _is_laid_out_alike(self) -> bool:
        a, b = self._a, self._b
        in_order = a.kind != "matmul" or all(x.i == x.j for x in self._links)
        constants_fit = all(x.a.shape == x.b.shape for x in self._stored)
        if not (in_order and constants_fit and self._inputs_are_alike() and may_be_equal(a.shape, b.shape)):
            return False
        return not is_static(a.shape + b.shape) or axes.acting_axes(a) == axes.acting_axes(b)

    def _is_spelled_alike(self) -> bool:
        """Whether the ops would do the same to any input, whatever its size."""
        edges = [(link.a, link.b) for link in self._links]
        in_order = all(link.i == link.j for link in self._links) or is_elementwise(self._a.kind)
        return in_order and self._a.attrs == self._b.attrs and all(x.is_plain and y.is_plain for x, y in edges)

    def _check_constants(self, relation: Relation) -> None:
        a, b = self._a, self._b
        if not (self._stored or a.stages or b.stages):
            return
        operands = [(each.a, self._in_layout_of_a(each, relation)) for each in self._stored]
        laid_out = [(ours, theirs) for ours, theirs in operands if theirs is not None]
        stages = self._stages_in_layout_of_a(relation.layout)
        if len(laid_out) < len(operands) or stages is None:
            self._report(Cause.UNCHECKED, is_shown=False)
            return
        pair = WeightPair(a, b, laid_out, (a.stages, stages))
        self._context.weights.append(pair)
        findings = WeightCheck(pair, self._context.options).run()
        if a.kind in LAYERS and laid_out and findings and self._fit_as_stored(laid_out[0][1]):
            findings = [each for each in findings if each.facts.get("part") != "weight"]
            finding = self._report(Cause.WEIGHT_ORDER, link=self._links[0])
            since = self._links[0].relation.since
            finding.a, finding.b = joined(a.nodes, since[0]), joined(b.nodes, since[1])
        self.findings += findings

    def _fit_as_stored(self, laid_out: Constant) -> bool:
        """Whether the layer's weight had to be rearranged to suit its input, and fitted before that."""
        _, _, ours, theirs = self._stored[0]
        if laid_out.layout == theirs.layout or ours.shape != theirs.shape or not self._links:
            return False
        if self._context.options.ignore_weights or not (ours.is_readable and theirs.is_readable):
            return False
        tolerance = tolerance_for(self._context.options, ours, theirs)
        return tolerance.fits(ours.read(), theirs.read()) and not tolerance.fits(ours.read(), laid_out.read())

    def _stages_in_layout_of_a(self, layout: Layout | None) -> tuple[Stage, ...] | None:
        a, b = self._a, self._b
        if a.kind not in AFFINE:
            return tuple(x.mapped(lambda each: per_channel(each, len(a.shape), a.channel_axis)) for x in b.stages)
        if layout is not None:
            return tuple(stage.mapped(lambda each: self._broadcast(each, layout)) for stage in b.stages)
        shapes = {each.shape for each in a.constants + b.constants if each.size > 1}
        return b.stages if len(shapes) < 2 else None

    def _broadcast(self, theirs: Constant, layout: Layout) -> Constant:
        """A constant that broadcasts against B's result, as one that does against A's."""
        a, b = self._a.shape, self._b.shape
        return theirs.pulled_back(layout, a, b) or theirs.expanded(b).viewed(layout.inverse, a)

    def _in_layout_of_a(self, stored: _Stored, relation: Relation) -> Constant | None:
        a, b = self._a, self._b
        slot, _, ours, theirs = stored
        if is_elementwise(a.kind) and relation.layout is not None and is_static(a.shape + b.shape):
            return self._broadcast(theirs, relation.layout)
        layout = None if self._is_guess and ours.shape == theirs.shape else self._layouts.get(slot)
        if layout is not None:
            return theirs.viewed(layout.inverse, ours.shape)
        if squeezed(ours.shape) == squeezed(theirs.shape):
            if slot in self._layouts and not self._is_guess:
                self._report(Cause.ARRANGEMENT, is_shown=False, links=self._links, since=((), ()))
            return theirs.viewed(KEPT, ours.shape)
        follows_inputs = self._is_adrift and (a.kind not in LAYERS or _same_but_for_inputs(a, ours, theirs))
        if not follows_inputs:
            self._report(Cause.WEIGHT_SHAPE, constants=(ours, theirs), slot=slot).offset = Offset.ANY
        return None


def _have_one_shape(a: Edge, b: Edge) -> bool:
    """One size that data decides follows from the others. More must have come down unchanged on both sides."""
    if is_static(a.shape + b.shape):
        return a.shape == b.shape
    is_determined = all(len(x.shape) > 1 and sum(not isinstance(dim, int) for dim in x.shape) <= 1 for x in (a, b))
    is_flat = len(a.shape) == len(b.shape) == 1 and a.op.value.shape is not None and b.op.value.shape is not None
    return may_be_equal(a.shape, b.shape) and (is_determined or is_flat or (a.is_plain and b.is_plain))


def _same_but_for_inputs(layer: Op, ours: Constant, theirs: Constant) -> bool:
    outputs = 1 if layer.kind == "conv_transpose" else 0
    is_grouped = layer.attrs.get("groups", 1) > 1
    same_outputs = ours.shape[outputs : outputs + 1] == theirs.shape[outputs : outputs + 1]
    return ours.shape[2:] == theirs.shape[2:] and (is_grouped or same_outputs)
