"""Holds two paired ops against each other: their wiring, attributes, axes and weights."""

from collections.abc import Sequence

from graphconv.compare import axes
from graphconv.compare.attributes import check_attributes
from graphconv.compare.context import Context, Relation, guess
from graphconv.compare.ends import likely_layout, other_orders
from graphconv.compare.findings import Finding, Hold
from graphconv.compare.form import LAYERS, Edge, Op, is_elementwise, joined
from graphconv.compare.layout import KEPT, Layout, squeezed, transposition
from graphconv.compare.operands import Operands
from graphconv.compare.wiring import Link, Stored, Wiring
from graphconv.compare.wording import arranged, describe, listed, sizes


class PairCheck:
    """Gives the findings, and how the two outputs relate if the inputs agree."""

    def __init__(self, context: Context, a: Op, b: Op) -> None:
        self.context, self.a, self.b = context, a, b
        self.wiring = Wiring(context, a, b)
        self.findings = self.wiring.findings
        self._operands = Operands(self.wiring)
        self.relation = {"input": self._input, "output": self._output}.get(a.kind, self._op)()
        for finding in self.findings if -1 in a.shape + b.shape else ():  # without shapes, few rewrites apply
            finding.sure &= finding.kind == "weight" or finding.hold is not Hold.SOFT

    def _sizes(self, what: str) -> str:
        return f"{what} is {sizes(self.a.shape)} in A and {sizes(self.b.shape)} in B"

    def _input(self) -> Relation:
        layout = likely_layout(self.a.shape, self.b.shape)
        if layout is None:
            self.wiring.report("shape", self._sizes("this input"), Hold.FIRM)
        return Relation(layout)

    def _output(self) -> Relation:
        a, b = self.a, self.b
        if not self.wiring.links:
            self._operands.check(Relation(likely_layout(a.shape, b.shape)), alike=True)
            return guess(a.out, b.out)
        relation = self.wiring.links[0].relation
        if -1 in a.shape + b.shape or relation.layout is None or relation.guessed:
            return relation
        if a.shape == b.shape and relation.layout.moves and relation.layout not in self._accepted():
            self._misarranged(relation)
        elif a.shape != b.shape and relation.layout not in self._accepted():
            self.wiring.report("shape", self._sizes("this output"), Hold.FIRM)
        return relation

    def _accepted(self) -> list[Layout]:
        """An output may have other axes of size 1, and its channels elsewhere. It may follow the inputs' order too."""
        a, b = self.a.shape, self.b.shape
        inputs = [(x.shape, self.context.relations.get(x)) for x in self.context.alignment.forms[0].inputs]
        moved = [(shape, x.layout) for shape, x in inputs if x and x.layout and x.layout.moves]
        *channel_moves, swap = other_orders(len(a)) or [()]
        swapped = any(layout == transposition(shape, other_orders(len(shape))[-1]) for shape, layout in moved)
        orders = [tuple(range(len(a))), *channel_moves * (a != b or bool(moved)), *[swap] * swapped]
        return [transposition(a, perm) for perm in orders if squeezed(tuple(a[axis] for axis in perm)) == squeezed(b)]

    def _op(self) -> Relation:
        a, b, wiring = self.a, self.b, self.wiring
        unlike = check_attributes(a, b, self.context.options.tolerance, wiring.adrift)
        if unlike and unlike.topic == "padding" and self.findings and self.findings[-1].topic == "padding":
            self._padded_apart(self.findings[-1])
        elif unlike:
            self.findings[:] = [x for x in self.findings if a.kind != "opaque" or x.a != a.nodes] + [unlike]
        followed = None if wiring.adrift else self._follow(report=not unlike or a.kind == b.kind != "opaque")
        relation = followed or guess(a.out, b.out)
        if unlike and a.kind == "matmul" and any("heads" in finding.text for finding in self.findings):
            self.findings.remove(unlike)  # the scale follows from the size of a head
        self._operands.check(relation, alike=not unlike)
        by_values = a.kind in ("nonzero", "compress", "index") and bool(self.context.prober.faulty)
        if not (followed or wiring.adrift or wiring.guessed or self.findings or by_values):
            wiring.report("shape", self._sizes("the result")).sure = relation.layout is None
        return relation

    def _padded_apart(self, finding: Finding) -> None:
        """One side pads in an op of its own, with something else than the window would."""
        side = int(finding.kind == "extra")
        usual = "minus infinity" if self.a.kind == "max_pool" else "zeros"
        pad = (self.a, self.b)[side].edges[0].op
        finding.kind, finding.topic = "attribute", ""
        finding.a, finding.b = (joined(op.nodes, pad.nodes * (i == side)) for i, op in enumerate((self.a, self.b)))
        finding.text = f"{'AB'[side]} has {describe(pad)}, where {'BA'[side]} pads with {usual}"

    def _is_laid_out_alike(self) -> bool:
        a, b = self.a, self.b
        ours, theirs = ([each and each.shape for each in inputs] for inputs in self.wiring.inputs)
        plain = all(link.i == link.j and link.relation.layout == KEPT for link in self.wiring.links)
        alike = (a.kind, a.shape, ours) == (b.kind, b.shape, theirs)
        return plain and alike and axes.acting_axes(a) == axes.acting_axes(b)

    def _follow(self, report: bool) -> Relation | None:
        """How the outputs relate, given how the inputs do. None if the ops then do different things."""
        a, b, links = self.a, self.b, self.wiring.links
        guessed = self.wiring.guessed and (a.kind not in ("conv", "conv_transpose") or a.shape != b.shape)
        if self._is_laid_out_alike():
            return Relation(KEPT, guessed)
        carried = max((link.relation for link in links), key=lambda x: any(x.since), default=Relation(KEPT))
        layouts = {link.relation.layout for link in links}
        shapes = {(link.a.shape, link.b.shape) for link in links}
        if is_elementwise(a.kind) and shapes == {(a.shape, b.shape)} and len(layouts) == 1:
            return carried._replace(guessed=guessed)
        every: list[Link | Stored] = [*links, *self.wiring.stored]
        ours, theirs = axes.label(a, self.wiring.inputs[0]), axes.label(b, self.wiring.inputs[1])
        if ours and theirs:
            found = axes.correspond([(ours[x.i], theirs[x.j], x.relation.layout or KEPT) for x in links])
            if found is not None:
                self._operands.layouts = {x.i: axes.carry(found, ours[x.i], theirs[x.j]) for x in self.wiring.stored}
                layout = axes.carry(found, ours[-1], theirs[-1])
                since = carried.since if any(carried.since) else (a.nodes, b.nodes)
                return None if layout is None else Relation(layout, guessed, since if layout.moves else ((), ()))
        elif layouts <= {KEPT} and all(x.a.shape == x.b.shape or -1 in x.a.shape + x.b.shape for x in every):
            return Relation(KEPT, guessed) if a.size == b.size or -1 in a.shape + b.shape else None
        told = self.wiring.guessed or any(finding.kind == "wiring" for finding in self.findings)
        if report and links and not told:
            self._misarranged(carried)
        return None

    def _misarranged(self, relation: Relation) -> None:
        a, b, links = self.a, self.b, self.wiring.links
        _, _, ours, theirs, _ = next((x for x in links if x.a[1:3] != x.b[1:3]), links[0])
        sure = a.kind not in ("slice", "concat", "pad") or len(ours.shape) == len(theirs.shape)
        sure &= axes.label(a, self.wiring.inputs[0]) is not None or a.kind == "output"
        along = axes.acting_axes(a), axes.acting_axes(b)
        groups = [op.step.attrs.get("groups") if op.step and op.kind not in LAYERS else None for op in (a, b)]
        if any(groups) and ours.shape[::2] != theirs.shape[::2] and len(ours.shape) == len(theirs.shape) == 3:
            groups = [ours.shape[1], theirs.shape[1]]
        if None not in groups and groups[0] != groups[1]:
            self.wiring.report("attribute", f"the number of groups is {groups[0]} in A and {groups[1]} in B")
        elif relation.layout == KEPT and a.kind not in LAYERS and along[0] != along[1]:
            words = [_axes(x, edge, ours.shape != theirs.shape) for x, edge in zip(along, (ours, theirs), strict=True)]
            text = f"the {describe(a).removeprefix('the ')} runs over {words[0]} in A and over {words[1]} in B"
            self.wiring.report("attribute", text).sure = sure and a.kind != "slice"  # slices commute
        else:
            text = arranged(a, ours, theirs)
            if ours[1:3] == theirs[1:3] and any(relation.since):
                places = [listed(node.name for node in nodes) for nodes in relation.since]
                text = f"the elements come in another order: A has {places[0]} where B has {places[1]}"
            if a.kind == "matmul" and (heads := _head_counts(ours, theirs)):
                text = f"A splits the attention into {heads[0]} heads and B into {heads[1]}"
            nodes = joined(relation.since[0], a.nodes), joined(relation.since[1], b.nodes)
            at = None if a.kind in (*LAYERS, "matmul") or not any(relation.since) else relation.since
            self.findings.append(Finding("wiring", *nodes, text, sure=sure, at=at))


def _head_counts(a: Edge, b: Edge) -> tuple[int, int] | None:
    """If the two cut the last axis of one tensor into pieces of other sizes."""
    width, sizes = a.op.shape[-1], (a.shape[-1], b.shape[-1])
    split = width == b.op.shape[-1] and sizes[0] != sizes[1] and not any(width % size for size in sizes)
    return (width // sizes[0], width // sizes[1]) if split else None


def _axes(along: Sequence[int], edge: Edge, with_shape: bool) -> str:
    text = f"axis {along[0]}" if len(along) == 1 else f"axes {listed(map(str, along))}"
    return text + f" of {sizes(edge.shape)}" * with_shape
