"""Checks the inputs and outputs of two nets: that each has a partner, its shape, and their order."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from graphconv.compare.check.context import Context, WeightPair, guess
from graphconv.compare.check.evidence import Cause, Finding, Offset, Relation
from graphconv.compare.check.proof import Link
from graphconv.compare.check.weights import WeightCheck
from graphconv.compare.view.axes import likely_layout, other_orders
from graphconv.compare.view.constants import Constant
from graphconv.compare.view.ops import Op, may_be_equal
from graphconv.ir import is_static
from graphconv.passes.engine import joined
from graphconv.passes.layout import KEPT, Layout, squeezed, transposition


def check_input(a: Op, b: Op) -> tuple[Relation, list[Finding]]:
    layout = likely_layout(a.shape, b.shape)
    findings = [Finding(Cause.SHAPE, a.nodes, b.nodes, (a, b), offset=Offset.NOTHING)] if layout is None else []
    return Relation(layout), findings


def check_output(
    context: Context, a: Op, b: Op, links: Sequence[Link], exactly: bool
) -> tuple[Relation, list[Finding]]:
    """The output of a body must be laid out `exactly` alike. That of a net may have its channels elsewhere."""

    def failing(cause: Cause, is_shown: bool = True, **facts: object) -> tuple[Relation, list[Finding]]:
        return guess(a.out, b.out), [Finding(cause, a.nodes, b.nodes, (a, b), facts, is_shown)]

    (ours,), (theirs,) = a.inputs, b.inputs
    if isinstance(ours, Constant) and isinstance(theirs, Constant):
        layout = likely_layout(ours.shape, theirs.shape)
        if layout is None:
            return failing(Cause.SHAPE)
        pair = WeightPair(a, b, [(ours, theirs.viewed(layout.inverse, ours.shape))], ((), ()))
        return Relation(layout), WeightCheck(pair, context.options).run()
    if not links:
        return failing(Cause.OPERAND, is_shown=False, inputs=(ours, theirs), slot=0)
    relation = links[0].relation
    if relation.layout is None or relation.is_guess:
        is_untouched = not links[0].a.layout.moves and not links[0].b.layout.moves
        return (relation, []) if is_untouched else failing(Cause.UNCHECKED, is_shown=False)
    if not is_static(a.shape + b.shape):
        fits = relation.layout == KEPT and may_be_equal(a.shape, b.shape)
        return (relation, []) if fits else failing(Cause.SHAPE, is_shown=False)
    if relation.layout in accepted_layouts(context, a, b, exactly):
        return relation, []
    if a.shape != b.shape:
        return failing(Cause.SHAPE)
    nodes = joined(relation.since[0], a.nodes), joined(relation.since[1], b.nodes)
    return relation, [Finding(Cause.ARRANGEMENT, *nodes, (a, b), {"links": links, "since": relation.since})]


def accepted_layouts(context: Context, a: Op, b: Op, exactly: bool) -> list[Layout]:
    """An output may have other axes of size 1, and its channels elsewhere. It may follow the inputs' order too."""
    if not is_static(a.shape + b.shape) or exactly:
        return [KEPT] if may_be_equal(a.shape, b.shape) else []
    orders = [tuple(range(len(a.shape)))]
    *channel_moves, time_first = other_orders(len(a.shape)) or orders
    if a.shape != b.shape or context.moved_inputs:
        orders += channel_moves
    if any(layout == transposition(shape, other_orders(len(shape))[-1]) for shape, layout in context.moved_inputs):
        orders.append(time_first)
    fitting = (perm for perm in orders if squeezed(tuple(a.shape[axis] for axis in perm)) == squeezed(b.shape))
    return [transposition(a.shape, perm) for perm in fitting]


def unpaired_ports(context: Context) -> Iterator[Finding]:
    """An input that nothing reads may be left out."""
    for side, net in enumerate(context.nets):
        for op in (*net.inputs, *net.outputs):
            if op not in context.partner and (op.kind == "output" or net.readers[op]):
                a, b = ((), op.nodes) if side else (op.nodes, ())
                yield Finding(Cause.PORT_MISSING, a, b, facts={"side": side, "op": op})


def reordered_ports(context: Context, named: set[Op]) -> Iterator[Finding]:
    """Callers can only tell inputs or outputs of one shape and dtype by their order, unless they have names."""
    ours, theirs = context.nets
    for ports, others in ((ours.inputs, theirs.inputs), (ours.outputs, theirs.outputs)):
        places = {op: place for place, op in enumerate(others)}
        groups: defaultdict[object, list[Op]] = defaultdict(list)
        for op in ports:
            if op in context.partner and op not in named:
                groups[op.shape if is_static(op.shape) else None, op.dtype].append(op)
        for group in groups.values():
            partners = [context.partner[op] for op in group]
            in_order = sorted(partners, key=places.__getitem__)
            moved = [(a, b, c) for a, b, c in zip(group, partners, in_order, strict=True) if b is not c]
            if moved:
                a, b = (tuple(each[side].nodes[0] for each in moved) for side in (0, 1))
                yield Finding(Cause.PORT_ORDER, a, b, facts={"moved": moved})
