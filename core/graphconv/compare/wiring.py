"""Which input of an op goes with which of its partner, and whether the two come from the same place."""

from collections.abc import Callable, Hashable
from typing import NamedTuple

from graphconv.compare.constants import Constant
from graphconv.compare.context import Context, Relation, guess
from graphconv.compare.findings import Finding, Hold
from graphconv.compare.form import COMMUTATIVE, Edge, Input, Op
from graphconv.compare.layout import KEPT, chain, squeezed
from graphconv.compare.parameters import weight_name
from graphconv.compare.wording import a_or_an, arranged, describe, input_name, listed


class Link(NamedTuple):
    """Two inputs that go together, and their places among the inputs."""

    i: int
    j: int
    a: Edge
    b: Edge
    relation: Relation


class Stored(NamedTuple):
    i: int
    j: int
    a: Constant
    b: Constant


class Wiring:
    def __init__(self, context: Context, a: Op, b: Op) -> None:
        self.context, self.a, self.b = context, a, b
        self.findings: list[Finding] = []
        self.sources: list[Op] = []
        """The paired ops, of either side, that the two are computed from."""
        self.inputs = (self._terms(a, b), self._terms(b, a))
        self.links: list[Link] = []
        self.stored: list[Stored] = []
        for i, j in self._slots():
            ours, theirs = self.inputs[0][i], self.inputs[1][j]
            if isinstance(ours, Edge) and isinstance(theirs, Edge):
                self.links.append(Link(i, j, ours, theirs, self._relate(ours, theirs)))
            elif isinstance(ours, Constant) and isinstance(theirs, Constant):
                self.stored.append(Stored(i, j, ours, theirs))
            elif ours or theirs:
                kind = "missing" if theirs is None else "extra" if ours is None else "wiring"
                words = self._words(0, ours), self._words(1, theirs)
                self.report(kind, f"as its {input_name(a, i)}, A has {words[0]} and B has {words[1]}")
        self.adrift = any(link.relation.layout is None for link in self.links)
        """Whether an earlier difference has left the inputs with other sizes."""
        self.guessed = any(link.relation.guessed for link in self.links)

    def report(self, kind: str, text: str, hold: Hold = Hold.SOFT) -> Finding:
        self.findings.append(Finding(kind, self.a.nodes, self.b.nodes, text, hold))
        return self.findings[-1]

    def _words(self, side: int, each: Input) -> str:
        if not isinstance(each, Edge):
            return "none" if each is None else weight_name(each.weight) if each.weight else "a constant"
        self.sources += self.context.gaps.unpaired(each.op).leaves
        return self.context.names[side].located(each.op.nodes) + each.op.part

    def _terms(self, op: Op, other: Op) -> list[Input]:
        """The inputs. One side may keep a part of a sum apart, for another reader."""
        if op.kind != "add" or other.kind != "add" or len(other.inputs) <= len(op.inputs):
            return list(op.inputs)
        terms: list[Input] = []
        for x in op.inputs:
            inner = x.op if isinstance(x, Edge) and x.is_plain and x.op not in self.context.partner else None
            terms += inner.inputs if inner and inner.kind == "add" else [x]
        return terms

    def _partner_of(self, each: Input) -> Op | None:
        return self.context.partner.get(each.op) if isinstance(each, Edge) else None

    def _slots(self) -> list[tuple[int, int]]:
        """Inputs go together by place, unless their order is free or has plainly changed."""
        ours, theirs = self.inputs
        in_any_order = self.a.kind in COMMUTATIVE or self.b.kind in COMMUTATIVE
        if len(ours) == len(theirs) and (len(ours) == 1 or not (in_any_order or self._is_shuffled())):
            return [(slot, slot) for slot in range(len(ours))]
        slots: dict[int, int] = {}
        for keys in ((self._partner_of, _op_of), (_type_and_shape, _type_and_shape), (type, type)):
            self._match(slots, *keys)
        for side, taken in enumerate((set(slots), set(slots.values()))):
            for slot in sorted(set(range(len(self.inputs[side]))) - taken):
                self._leftover(side, slot)
        if not in_any_order and (order := [slots[i] for i in sorted(slots)]) != sorted(order):
            self._report_order()
        return sorted(slots.items())

    def _match(self, slots: dict[int, int], ours: Callable[..., Hashable], theirs: Callable[..., Hashable]) -> None:
        waiting: dict[Hashable, list[int]] = {}
        for j in sorted(set(range(len(self.inputs[1]))) - set(slots.values()), reverse=True):
            waiting.setdefault(theirs(self.inputs[1][j]), []).append(j)
        for i, each in enumerate(self.inputs[0]):
            if i not in slots and (key := ours(each)) and waiting.get(key):
                slots[i] = waiting[key].pop()

    def _is_shuffled(self) -> bool:
        """Whether the two have the same paired inputs, in other places."""
        ours = list(map(self._partner_of, self.inputs[0]))
        theirs = [_op_of(each) if self._partner_of(each) else None for each in self.inputs[1]]
        return ours != theirs and set(ours) == set(theirs)

    def _report_order(self) -> None:
        orders = [listed((self._words(side, x) for x in self.inputs[side]), "then") for side in (0, 1)]
        text = f"the inputs of the {describe(self.a)} are in another order: A has {orders[0]}; B has {orders[1]}"
        self.report("wiring", text).topic = "order"

    def _leftover(self, side: int, slot: int) -> None:
        term = self.inputs[side][slot]
        if isinstance(term, Edge):
            self.sources += self.context.gaps.unpaired(term.op).leaves
            self.findings.append(self.context.gaps.leftover(side, term, (self.a, self.b)))
        elif term is not None:
            what = a_or_an(input_name((self.a, self.b)[side], slot))
            self.report(("missing", "extra")[side], f"{'AB'[side]} has {what} here and {'BA'[side]} has none")

    def _relate(self, a: Edge, b: Edge) -> Relation:
        context = self.context
        if context.partner.get(a.op) is b.op:
            self.sources.append(a.op)
            return self._through(a, b, context.relations[a.op])
        leaves = context.gaps.unpaired(a.op).leaves
        self.sources += leaves + context.gaps.unpaired(b.op).leaves
        known = context.relations.get(leaves[0]) if len(leaves) == 1 else None
        if known and known.layout == KEPT and context.gaps.is_reordering(a.op, b.op):
            return self._through(a, b, known)
        outcome = context.prober.bridge(a, b)
        if outcome and outcome.layout is not None:
            return Relation(outcome.layout, since=(a.op.nodes, b.op.nodes) if outcome.layout.moves else ((), ()))
        self.findings.append(context.gaps.between(a, b, (self.a, self.b)))
        finding = self.findings[-1]
        finding.text += ", which give other results" * bool(outcome and not finding.sure and finding.kind == "operator")
        finding.sure |= outcome is not None
        if known and known.layout and (a.op.shape, b.op.shape) == (leaves[0].shape, context.partner[leaves[0]].shape):
            return self._through(a, b, known)
        return self._through(a, b, guess(a.op.out, b.op.out))

    def _through(self, a: Edge, b: Edge, source: Relation) -> Relation:
        """From how two ops' outputs relate to how their readers see them."""
        if source.layout is None or (a.layout == b.layout and not source.layout.moves):
            return source
        layout = chain(a.layout.inverse, source.layout, b.layout)
        if layout is None:
            nodes = a.via or self.a.nodes, b.via or self.b.nodes
            self.findings += [Finding("wiring", *nodes, arranged(self.a, a, b), sure=False)] * (not source.guessed)
            return guess(a, b)
        if not layout.moves:
            return Relation(layout, source.guessed)
        return Relation(layout, source.guessed, source.since if any(source.since) else (a.via, b.via))


def _op_of(each: Input) -> Op | None:
    return each.op if isinstance(each, Edge) else None


def _type_and_shape(each: Input) -> Hashable:
    return isinstance(each, Edge), None if each is None else squeezed(each.shape)
