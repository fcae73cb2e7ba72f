"""Holds two paired ops against each other: wiring, attributes, axes and weights."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import numpy as np

from graphconv.compare import axes, constants
from graphconv.compare.alignment import Alignment
from graphconv.compare.attributes import check_attributes
from graphconv.compare.constants import Constant
from graphconv.compare.ends import likely_layout
from graphconv.compare.findings import Finding, Hold, Options
from graphconv.compare.form import COMMUTATIVE, LAYERS, Edge, Input, Nodes, Op, is_elementwise, joined
from graphconv.compare.gaps import Gaps
from graphconv.compare.layout import KEPT, Layout, chain, channel_moves, squeezed, transposition
from graphconv.compare.parameters import ParameterMap
from graphconv.compare.probing import Outcome, Prober
from graphconv.compare.rules.layers import channel_axis
from graphconv.compare.signatures import fingerprint
from graphconv.compare.weights import WeightCheck
from graphconv.compare.wording import Names, describe, listed, shown, sizes

_RECURRENT_INPUTS = ("input", "input weight", "state weight", "bias", "state bias", "first h", "first c", "projection")


class Relation(NamedTuple):
    """How a tensor of B holds the elements of one of A."""

    layout: Layout | None
    """None where their sizes differ."""
    guessed: bool = False
    """After a difference it goes by the shapes, so a misfit further on may be that difference's effect."""
    since: tuple[Nodes, Nodes] = ((), ())
    """The rearrangements that set the two apart."""


@dataclass
class Context:
    """What the checks of all pairs share."""

    alignment: Alignment
    prober: Prober
    options: Options
    names: tuple[Names, Names]
    relations: dict[Op, Relation] = field(default_factory=dict)
    parameters: ParameterMap = field(default_factory=ParameterMap)
    bridged: dict[tuple[object, ...], Outcome | None] = field(default_factory=dict)
    input_orders: set[tuple[int, ...]] = field(default_factory=set)
    weights_agreed: int = 0

    @cached_property
    def gaps(self) -> Gaps:
        return Gaps(self.alignment.partner, self.names)

    @cached_property
    def _owners(self) -> dict[object, Op]:
        return {key: op for op, key in self.alignment.a.prints.items() if key is not None}

    def whose(self, weight: Constant, other_than: Op) -> str | None:
        owner = self._owners.get(fingerprint(weight, True))
        return self.names[0].title(owner.nodes) if owner and owner is not other_than else None


def guess(a: Edge, b: Edge) -> Relation:
    if -1 in a.shape + b.shape:
        return Relation(KEPT, True)
    return Relation(likely_layout(a.shape, b.shape) or (KEPT if a.op.size == b.op.size else None), True)


class PairCheck:
    def __init__(self, context: Context, a: Op, b: Op) -> None:
        self.context, self.a, self.b = context, a, b
        self.partner = context.alignment.partner
        self.findings: list[Finding] = []
        self.sources: list[Op] = []
        """The paired ops, of either side, that the two are computed from."""
        self._inputs = (self._terms(a), self._terms(b))
        self._slots = self._pair_slots()
        self._relations = {slot: self._relate(*slot) for slot in self._slots if self._are(Edge, *slot)}
        self._adrift = any(relation.layout is None for relation in self._relations.values())
        self._guessed = any(relation.guessed for relation in self._relations.values())
        self._labels = axes.label(a, self._inputs[0]), axes.label(b, self._inputs[1])
        self._found: axes.Correspondence | None = None
        self.relation = self._end() if a.kind in ("input", "output") else self._op()

    def _report(self, kind: str, text: str, hold: Hold = Hold.SOFT) -> Finding:
        self.findings.append(Finding(kind, self.a.nodes, self.b.nodes, text, hold))
        return self.findings[-1]

    def _are(self, cls: type, i: int, j: int) -> bool:
        return isinstance(self._inputs[0][i], cls) and isinstance(self._inputs[1][j], cls)

    def _terms(self, op: Op) -> list[Input]:
        """The inputs. One side may keep a part of a sum apart, for another reader."""
        terms: list[Input] = []
        for each in op.inputs:
            nested = op.kind == "add" and isinstance(each, Edge) and each.op.kind == "add" and each.is_plain
            if nested and isinstance(each, Edge) and each.op not in self.partner and self.a.kind == self.b.kind:
                other = self.b if op is self.a else self.a
                terms += each.op.inputs if len(other.inputs) > len(op.inputs) else [each]
            else:
                terms.append(each)
        return terms

    def _pair_slots(self) -> list[tuple[int, int]]:
        ours, theirs = self._inputs
        kinds = {self.a.kind, self.b.kind}
        if len(ours) == len(theirs) and (len(ours) == 1 or not kinds & COMMUTATIVE) and not self._is_shuffled():
            return [(slot, slot) for slot in range(len(ours))]
        slots: dict[int, int] = {}
        left = list(range(len(theirs)))
        for key_a, key_b in (
            (lambda x: isinstance(x, Edge) and self.partner.get(x.op), lambda x: isinstance(x, Edge) and x.op),
            (lambda x: (type(x), x and squeezed(x.shape)),) * 2,
            (type, type),
        ):
            waiting: dict[object, list[int]] = {}
            for j in reversed(left):
                waiting.setdefault(key_b(theirs[j]), []).append(j)
            for i, each in enumerate(ours):
                if i not in slots and (key := key_a(each)) and waiting.get(key):
                    slots[i] = waiting[key].pop()
            left = sorted(set(left) - set(slots.values()))
        for side, unpaired in enumerate(([i for i in range(len(ours)) if i not in slots], left)):
            for slot in unpaired:
                self._leftover(side, slot)
        if not kinds & COMMUTATIVE and (order := [slots[i] for i in sorted(slots)]) != sorted(order):
            self._report_order()
        return sorted(slots.items())

    def _is_shuffled(self) -> bool:
        """Whether some input of the one is paired with another input of the other."""
        ours, theirs = ([x.op if isinstance(x, Edge) else None for x in inputs] for inputs in self._inputs)
        present = set(theirs) - {None}
        return any(
            x and self.partner.get(x) is not y and self.partner.get(x) in present and y in self.partner
            for x, y in zip(ours, theirs, strict=True)
        ) and all(self.partner.get(x) in present for x in ours if x in self.partner)

    def _report_order(self) -> None:
        orders = [
            listed((names.title(x.op.nodes) for x in inputs if isinstance(x, Edge)), "then")
            for names, inputs in zip(self.context.names, self._inputs, strict=True)
        ]
        text = f"the inputs of the {describe(self.a)} are in another order: {orders[0]} in A, but {orders[1]} in B"
        self._report("wiring", text).topic = "order"

    def _leftover(self, side: int, slot: int) -> None:
        term = self._inputs[side][slot]
        if isinstance(term, Edge):
            self.sources += self.context.gaps.unpaired(term.op).leaves
            self.findings.append(self.context.gaps.leftover(side, term, (self.a, self.b)))
        elif term is not None:
            self._report(
                ("missing", "extra")[side], f"{'AB'[side]} has a {self._what(slot)} here and {'BA'[side]} has none"
            )

    def _what(self, slot: int) -> str:
        if self.a.kind == "recurrent":
            return _RECURRENT_INPUTS[slot]
        named = {"gather": ("table", "index"), "prelu": ("input", "slope"), "pow": ("base", "exponent")}
        if self.a.kind in named:
            return named[self.a.kind][min(slot, 1)]
        return "weight" if self.a.is_weighted else "constant"

    def _relate(self, i: int, j: int) -> Relation:
        a, b = self._inputs[0][i], self._inputs[1][j]
        assert isinstance(a, Edge)
        assert isinstance(b, Edge)
        if self.partner.get(a.op) is b.op:
            self.sources.append(a.op)
            return self._through(a, b, self.context.relations[a.op])
        gaps = self.context.gaps
        leaves = gaps.unpaired(a.op).leaves
        self.sources += leaves + gaps.unpaired(b.op).leaves
        if gaps.is_reordering(a.op, b.op) and self.context.relations[leaves[0]].layout == KEPT:
            return self._through(a, b, Relation(KEPT))
        key = (*a[:3], *b[:3])
        if key not in self.context.bridged:
            self.context.bridged[key] = self.context.prober.probe(a, b, lambda op: False)
        outcome = self.context.bridged[key]
        if outcome and outcome.layout is not None:
            return Relation(outcome.layout, since=(a.op.nodes, b.op.nodes))
        finding = gaps.between(a, b, (self.a, self.b))
        finding.sure |= outcome is not None
        self.findings.append(finding)
        known = self.context.relations.get(leaves[0]) if len(leaves) == 1 else None
        if known and known.layout and (a.op.shape, b.op.shape) == (leaves[0].shape, self.partner[leaves[0]].shape):
            return self._through(a, b, known)._replace(guessed=True)
        return self._through(a, b, guess(a.op.out, b.op.out))

    def _through(self, a: Edge, b: Edge, source: Relation) -> Relation:
        if source.layout is None or (a.layout == b.layout and not source.layout.moves):
            return source
        layout = chain(a.layout.inverse, source.layout, b.layout)
        if layout is None:
            finding = Finding("wiring", a.via or self.a.nodes, b.via or self.b.nodes, self._arranged(a, b), sure=False)
            self.findings += [finding] * (not source.guessed)
            return guess(a, b)
        moved = (a.layout.moves or b.layout.moves) and not any(source.since)
        return Relation(
            layout, source.guessed, ((a.via, b.via) if moved else source.since) if layout.moves else ((), ())
        )

    def _arranged(self, a: Edge, b: Edge) -> str:
        def words(edge: Edge) -> str:
            if not edge.layout.moves:
                return f"{sizes(edge.op.shape)} as it is" + f", reshaped to {sizes(edge.shape)}" * (not edge.is_plain)
            order = f"{sizes(edge.layout.shape)} transposed by {shown(edge.layout.perm)}"
            return order + f" and reshaped to {sizes(edge.shape)}" * (edge.shape != edge.layout.inverse.shape)

        return f"the input of the {describe(self.a)} is arranged differently: A takes {words(a)}, and B {words(b)}"

    def _end(self) -> Relation:
        a, b = self.a, self.b
        relation = next(iter(self._relations.values()), None)
        layout = likely_layout(a.shape, b.shape)
        if a.kind == "input":
            swapped = (1, 0, *range(2, len(a.shape)))
            self.context.input_orders.update(
                [swapped] if a.shape[1:] and layout == transposition(a.shape, swapped) else []
            )
            if layout is None:
                self._report("shape", f"this input is {sizes(a.shape)} in A and {sizes(b.shape)} in B", Hold.FIRM)
            return Relation(layout)
        if relation is None:
            self._constants(Relation(layout))
            return Relation(layout)
        if -1 in a.shape + b.shape or relation.layout is None:
            return relation
        rank = len(a.shape)
        swapped = [(1, 0, *range(2, rank))] if rank > 2 and self.context.input_orders else []
        accepted = [
            transposition(a.shape, perm)
            for perm in (tuple(range(rank)), *channel_moves(rank), *swapped)
            if squeezed(tuple(a.shape[axis] for axis in perm)) == squeezed(b.shape)
        ]
        if relation.layout in accepted[: 1 if a.shape == b.shape and not self._inputs_moved() else None]:
            return relation
        if not relation.guessed:
            text = f"this output is {sizes(a.shape)} in A and {sizes(b.shape)} in B"
            if a.shape == b.shape:
                self._misarranged(relation)
            else:
                self._report("shape", text, Hold.FIRM)
        return relation

    def _inputs_moved(self) -> bool:
        relations = (self.context.relations.get(op) for op in self.context.alignment.forms[0].inputs)
        return any(relation and relation.layout and relation.layout.moves for relation in relations)

    def _op(self) -> Relation:
        a, b = self.a, self.b
        unlike = check_attributes(a, b, self.context.options.tolerance, self._adrift)
        if unlike and unlike.topic == "padding" and self.findings and self.findings[-1].topic == "padding":
            return self._padded_apart(self.findings[-1])
        self.findings += [unlike] if unlike else []
        relation = self._follow(report=not unlike or a.kind == b.kind != "opaque")
        self._constants(relation, not unlike)
        if relation.guessed and relation.layout is not None and not (self._guessed or self._adrift or self.findings):
            self._report("wiring", f"the results are {sizes(a.shape)} in A and {sizes(b.shape)} in B").sure = False
        if relation.layout is None and not self._adrift and not self.findings:
            self._report("shape", f"the result is {sizes(a.shape)} in A and {sizes(b.shape)} in B")
        return relation

    def _padded_apart(self, finding: Finding) -> Relation:
        """One side pads in an op of its own, with something else than the window would."""
        side = int(finding.kind == "extra")
        usual = "minus infinity" if self.a.kind == "max_pool" else "zeros"
        pad = describe((self.a, self.b)[side].edges[0].op)
        finding.kind, finding.topic = "attribute", ""
        finding.a, finding.b = (
            joined(op.nodes, own if i == side else ())
            for i, (op, own) in enumerate(((self.a, finding.a), (self.b, finding.b)))
        )
        finding.text = f"{'AB'[side]} has {pad}, where {'BA'[side]} pads with {usual}"
        relation = guess(self.a.out, self.b.out)
        self._constants(relation)
        return relation

    def _follow(self, report: bool) -> Relation:
        """How the outputs relate, given how the inputs do."""
        a, b = self.a, self.b
        fallback = guess(a.out, b.out)
        ours, theirs = self._labels
        known = [(i, j, x) for (i, j), x in self._relations.items()]
        if self._adrift:
            return fallback
        carried = max((x for _, _, x in known), key=lambda x: any(x.since), default=Relation(KEPT))
        shapes = [(self._inputs[0][i].shape, self._inputs[1][j].shape) for i, j, _ in known]  # type: ignore[union-attr]
        if is_elementwise(a.kind) and set(shapes) == {(a.shape, b.shape)} and len({x.layout for *_, x in known}) == 1:
            return carried._replace(guessed=self._guessed)
        if ours and theirs:
            self._found = axes.correspond([(ours[i], theirs[j], x.layout or KEPT) for i, j, x in known])
            if self._found is not None:
                layout = axes.carry(self._found, ours[-1], theirs[-1])
                if layout is None:
                    return fallback
                since = carried.since if any(carried.since) else (a.nodes, b.nodes)
                return Relation(layout, self._guessed and a.kind not in LAYERS, since if layout.moves else ((), ()))
        elif all(x.layout == KEPT for *_, x in known) and all(
            squeezed(x) == squeezed(y) or -1 in x + y for x, y in shapes
        ):
            return Relation(KEPT, self._guessed) if a.size == b.size or -1 in a.shape + b.shape else fallback
        if report and not self._guessed and not any(finding.kind == "wiring" for finding in self.findings):
            self._misarranged(carried)
        return fallback

    def _misarranged(self, relation: Relation) -> None:
        a, b = self.a, self.b
        edges = [(self._inputs[0][i], self._inputs[1][j]) for i, j in self._relations]
        ours, theirs = next(((x, y) for x, y in edges if x[1:3] != y[1:3]), edges[0])  # type: ignore[index]
        assert isinstance(ours, Edge)
        assert isinstance(theirs, Edge)
        sure = a.kind not in ("slice", "concat", "pad") or len(ours.shape) == len(theirs.shape)
        along = axes.acting_axes(a), axes.acting_axes(b)
        if relation.layout == KEPT and a.kind not in LAYERS and (along[0] != along[1] or self._groups()):
            self._report("attribute", self._groups() or self._other_axes(ours, theirs, *along)).sure = sure
            return
        text = self._arranged(ours, theirs)
        if ours[1:3] == theirs[1:3] and any(relation.since):
            places = [listed(node.name for node in nodes) for nodes in relation.since]
            text = f"the elements reach the {describe(a)} in another order: A has {places[0]} where B has {places[1]}"
        nodes = (joined(since, op.nodes) for since, op in zip(relation.since, (a, b), strict=True))
        self.findings.append(Finding("wiring", *nodes, text, sure=sure))  # type: ignore[call-arg, misc]

    def _groups(self) -> str:
        counts = [op.step.attrs.get("groups") if op.step else None for op in (self.a, self.b)]
        differ = None not in counts and counts[0] != counts[1]
        return f"the number of groups is {counts[0]} in A and {counts[1]} in B" * differ

    def _other_axes(self, a: Edge, b: Edge, ours: Sequence[int], theirs: Sequence[int]) -> str:
        def words(along: Sequence[int], edge: Edge) -> str:
            text = f"axis {along[0]}" if len(along) == 1 else f"axes {listed(map(str, along))}"
            return text + f" of {sizes(edge.shape)}" * (a.shape != b.shape)

        what = describe(self.a).removeprefix("the ")
        return f"the {what} runs over {words(ours, a)} in A and over {words(theirs, b)} in B"

    def _constants(self, relation: Relation, alike: bool = True) -> None:
        a, b, context = self.a, self.b, self.context
        mixed = [(i, j) for i, j in self._slots if type(self._inputs[0][i]) is not type(self._inputs[1][j])]
        for i, j in mixed:
            self._mixed(i, j)
        if not (a.constants or b.constants) or (a.kind != b.kind and a.kind not in LAYERS):
            return
        check = WeightCheck(a, b, context.options, context.parameters, lambda weight: context.whose(weight, a))
        pairs = [(i, self._constant_pair(i, j, relation, alike)) for i, j in self._slots if self._are(Constant, i, j)]
        if a.kind in LAYERS and pairs and pairs[0][0] == 1:
            if (weights := pairs[0][1]) is not None:
                shape = tuple(-1 if axis == channel_axis(a) else 1 for axis in range(len(a.shape)))
                check.layer(weights, [stage.mapped(lambda x: _reshaped(x, shape)) for stage in b.stages])
                self._explain_flattening(check.findings, weights)
        elif a.kind == "affine":
            self._affine(check, relation)
        else:
            for slot, pair in pairs:
                if pair is not None:
                    check.constant(self._what(slot), *pair)
        self.findings += check.causes()
        context.weights_agreed += check.agreed

    def _mixed(self, i: int, j: int) -> None:
        def words(side: int, each: Input) -> str:
            if isinstance(each, Edge):
                self.sources += self.context.gaps.unpaired(each.op).leaves
                return self.context.names[side].title(each.op.nodes)
            return "none" if each is None else "a stored tensor"

        ours, theirs = self._inputs[0][i], self._inputs[1][j]
        kind = "missing" if theirs is None else "extra" if ours is None else "wiring"
        self._report(kind, f"as its {self._what(i)}, A has {words(0, ours)} and B has {words(1, theirs)}")

    def _affine(self, check: WeightCheck, relation: Relation) -> None:
        a, b = self.a, self.b
        if relation.layout is not None:
            check.layer(
                None, [stage.mapped(lambda x: self._broadcast(x, relation.layout or KEPT)) for stage in b.stages]
            )
        elif len(shapes := {x.shape for x in a.constants}) == 1 == len({x.size for x in a.constants + b.constants}):
            check.layer(None, [stage.mapped(lambda x: x.viewed(KEPT, *shapes)) for stage in b.stages])

    def _broadcast(self, theirs: Constant, layout: Layout) -> Constant:
        """A constant that broadcasts against B's output, as one that does against A's."""
        a, b = self.a.shape, self.b.shape
        if -1 in a + b:
            return theirs
        if (pulled := theirs.pulled_back(layout, a, b)) is not None:
            return pulled
        return constants.derived("expand", lambda x: np.broadcast_to(x, b), [theirs], b).viewed(layout.inverse, a)

    def _constant_pair(self, i: int, j: int, relation: Relation, alike: bool) -> tuple[Constant, Constant] | None:
        """A's constant, and B's in the layout of A's."""
        ours, theirs = self._inputs[0][i], self._inputs[1][j]
        assert isinstance(ours, Constant)
        assert isinstance(theirs, Constant)
        if is_elementwise(self.a.kind) and relation.layout is not None:
            return ours, self._broadcast(theirs, relation.layout)
        labels_a, labels_b = self._labels
        layout = axes.carry(self._found, labels_a[i], labels_b[j]) if self._found and labels_a and labels_b else None
        if layout is not None or squeezed(ours.shape) == squeezed(theirs.shape):
            return ours, theirs.viewed((layout or KEPT).inverse, ours.shape)
        follows = self._adrift and (self.a.kind not in LAYERS or self._same_but_for_inputs(ours, theirs))
        if not follows and alike:
            stored = [
                constants.sizes_of(x.weight) if x.weight and x.weight.size == x.size else x.shape
                for x in (ours, theirs)
            ]
            shapes = (ours.shape, theirs.shape) if len(ours.shape) == len(theirs.shape) else stored
            self._report("shape", f"the {self._what(i)} is {sizes(shapes[0])} in A and {sizes(shapes[1])} in B")
        return None

    def _same_but_for_inputs(self, ours: Constant, theirs: Constant) -> bool:
        axis = int(self.a.kind != "conv_transpose")
        depthwise = self.a.attrs.get("groups", 1) > 1
        return ours.shape[2:] == theirs.shape[2:] and (depthwise or ours.shape[1 - axis] == theirs.shape[1 - axis])

    def _explain_flattening(self, findings: list[Finding], weights: tuple[Constant, Constant]) -> None:
        """The weight would be right if the layer's input came in A's order."""
        relation = self._relations.get((0, 0))
        theirs = self.b.inputs[1]
        wrong = next((finding for finding in findings if finding.kind == "weight" and finding.text), None)
        if not (wrong and relation and isinstance(theirs, Constant)) or theirs.shape != weights[0].shape:
            return
        ours_print = fingerprint(weights[0], True) or weights[0].read().tobytes()
        if weights[1] is theirs or ours_print != (fingerprint(theirs, True) or theirs.read().tobytes()):
            return
        a, b = self.a.edges[0], self.b.edges[0]
        wrong.kind, wrong.topic = "wiring", ""
        wrong.a, wrong.b = joined(relation.since[0], wrong.a), joined(relation.since[1], wrong.b)
        wrong.text = f"{self._arranged(a, b)}, yet their weights are in the same order"
        last = [_flattens_channels_last(edge) for edge in (a, b)]
        if self.a.kind == "linear" and last[0] != last[1]:
            orders = ["channels-last" if each else "channels-first" for each in last]
            wrong.text = (
                f"A flattens its input {orders[0]} and B {orders[1]}, yet their weights are in the same order: "
                "transpose before flattening, or reorder the weight's columns"
            )


def _flattens_channels_last(edge: Edge) -> bool:
    shape = edge.op.shape
    return len(shape) > 2 and edge.layout.moves and edge.layout == transposition(shape, channel_moves(len(shape))[0])


def _reshaped(constant: Constant, shape: tuple[int, ...]) -> Constant:
    return constant.viewed(KEPT, tuple(constant.size if size < 0 else size for size in shape))
