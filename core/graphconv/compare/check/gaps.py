"""The unpaired ops between one pair and the next, and what their structure alone shows."""

from collections.abc import Collection, Sequence

from graphconv.compare.check.context import Context
from graphconv.compare.check.evidence import Cause, Check, Finding, Offset, Relation
from graphconv.compare.view.families import family
from graphconv.compare.view.ops import LAYERS, Edge, Op, Region, has_trait, is_elementwise, region
from graphconv.ops import Trait
from graphconv.passes.engine import joined

_FEWEST_OPS, _MOST_OPS = 50, 500_000
_RISING = ("clip", "sigmoid", "tanh", "softplus")
_HARD_TO_TELL = Trait.MOVES_DATA | Trait.VIEW | Trait.OPAQUE | Trait.CONVERTS | Trait.CONTROL


class Gaps:
    def __init__(self, context: Context) -> None:
        self._context = context
        self._late: list[tuple[Check, Op]] = []
        self._budget = _MOST_OPS
        """Gaps overlap, so walking them all could take quadratic time."""

    def answer_for(self, check: Check, ends: Sequence[Op], roots: Collection[Op] = ()) -> list[Region]:
        """Give `check` the unpaired ops that lead up to each of `ends`, and make it need the pairs before those."""
        context, regions = self._context, []
        for end in ends:
            most = max(self._budget, _FEWEST_OPS)
            found = region(end, lambda op: op in context.partner and op not in roots, most) or Region([end], [])
            self._budget -= len(found.ops) if found.leaves else most
            regions.append(found)
            check.ops += found.ops
            check.needs += (context.checks[op] for op in found.leaves if op in context.checks)
            self._late += ((check, op) for op in found.leaves if op not in context.checks)
        return regions

    def add_late_needs(self) -> None:
        """An op of B may read one whose partner comes later in A."""
        for check, op in self._late:
            if not check.holds and op in self._context.checks:
                check.needs.append(self._context.checks[op])

    def relation_before(self, a: Edge, b: Edge, regions: Sequence[Region]) -> Relation | None:
        """The relation of the one pair that both sides start from, if they keep its shapes."""
        leaves, checks = regions[0].leaves, self._context.checks
        if len(leaves) != 1 or leaves[0] not in checks or checks[leaves[0]].relation.layout is None:
            return None
        (leaf,), other = leaves, self._context.partner[leaves[0]]
        keeps_shapes = (a.op.shape, b.op.shape) == (leaf.shape, other.shape)
        return checks[leaf].relation if keeps_shapes or self.have_changed_places(regions) else None

    def have_changed_places(self, regions: Sequence[Region]) -> bool:
        """Whether a max pooling and a rising activation come in the other order, which changes nothing."""
        ours, theirs = regions
        if (
            len(ours.ops) != 2
            or len(theirs.ops) != 2
            or [self._context.partner.get(x) for x in ours.leaves] != theirs.leaves
        ):
            return False
        pairs = zip(ours.ops, theirs.ops[::-1], strict=True)
        is_plain = all(
            edge.is_plain and edge.op.shape == edge.shape for op in ours.ops + theirs.ops for edge in op.edges
        )
        are_alike = all((x.kind, x.attrs, x.port) == (y.kind, y.attrs, 0) for x, y in pairs)
        kinds = {op.kind for op in ours.ops}
        same_shapes = ours.ops[-1].shape == theirs.ops[-1].shape
        return is_plain and are_alike and same_shapes and "max_pool" in kinds and not kinds.isdisjoint(_RISING)

    def finding(self, a: Edge, b: Edge, regions: Sequence[Region], readers: tuple[Op, Op]) -> Finding:
        nodes_a, nodes_b = (joined(*(op.all_nodes for op in each.ops)) for each in regions)
        if not nodes_a and not nodes_b:
            nodes_a, nodes_b = readers[0].nodes, readers[1].nodes
        finding = Finding(Cause.GAP, nodes_a, nodes_b, readers, {"edges": (a, b), "regions": tuple(regions)})
        for side, edge in enumerate((a, b)):
            if not regions[side].ops and self._rounding_clips(side, edge.op, regions[1 - side]):
                return Finding(Cause.ROUNDING, nodes_a, nodes_b, readers, {"side": side}, offset=Offset.NOTHING)
        finding.is_shown = _plainly_differ(*(each.ops for each in regions))
        if any(has_trait(op.kind, Trait.RANDOM) for each in regions for op in each.ops):
            finding.is_shown = not all(any(has_trait(op.kind, Trait.RANDOM) for op in each.ops) for each in regions)
        return finding

    def _rounding_clips(self, side: int, rounded: Op, other: Region) -> bool:
        """Quantisers drop a ReLU whose bounds the range of the integers already sets."""
        ranges = self._context.nets[side].rounded
        found = next((ranges[node] for node in reversed(rounded.all_nodes) if node in ranges), None)
        if (
            found is None
            or [op.kind for op in other.ops] != ["clip"]
            or other.leaves != [self._context.partner[rounded]]
        ):
            return False
        low, high = other.ops[0].attrs["min"], other.ops[0].attrs["max"]
        slack = (found[1] - found[0]) / 100
        return (low is None or found[0] >= low - slack) and (high is None or found[1] <= high + slack)


def _plainly_differ(ours: Sequence[Op], theirs: Sequence[Op]) -> bool:
    """Whether the regions cannot be two spellings of one thing, going by their ops alone."""
    ops = [*ours, *theirs]
    if not all(op.has_all_sizes and op.kind != "opaque" for op in ops):
        return False
    if not ours or not theirs:
        is_whole_layer = any(op.is_weighted or family(op) in ("norm", "softmax") for op in ops)
        is_one_op = len(ops) == 1 and ops[0].kind not in ("identity", "reshape", "transpose", "expand", "abs")
        return is_whole_layer or is_one_op or not ops
    if any(has_trait(op.kind, _HARD_TO_TELL) or op.kind == "recurrent" for op in ops):
        return False
    weighted = [sum(op.is_weighted for op in side) for side in (ours, theirs)]
    one_for_one = len(ops) == 2 and not any(op.kind in LAYERS for op in ops)
    lopsided = any(
        any(op.kind in LAYERS for op in one) and all(is_elementwise(op.kind) for op in other)
        for one, other in ((ours, theirs), (theirs, ours))
    )
    return one_for_one or lopsided or (weighted[0] != weighted[1] and min(weighted) > 0)
