"""Says what is wrong where the inputs of two paired ops come from ops that are no pair."""

from collections.abc import Mapping, Sequence

import numpy as np

from graphconv.compare.constants import Constant
from graphconv.compare.findings import Finding, Hold
from graphconv.compare.form import LAYERS, Edge, Nodes, Op, is_elementwise, joined
from graphconv.compare.probing import Region, region
from graphconv.compare.ranges import ANY, bounds
from graphconv.compare.signatures import family
from graphconv.compare.wording import Names, a_or_an, describe, listed, shared_scope

_FEWEST_OPS, _MOST_OPS = 50, 500_000
_RISING = ("clip", "sigmoid", "tanh", "softplus")
_MOVING = ("slice", "concat", "pad", "expand", "tile", "gather", "identity", "cast", "reshape", "transpose", "opaque")
_ROUNDING = {"quantize", "dequantize"}
_NAMED = 64
_TOPICS = {"rescale": "factor", "affine": "factor", "pad": "padding"}
_WHOLE_LAYERS = ("norm", "softmax")
_SIDES = "AB"
_KINDS = ("missing", "extra")


class Gaps:
    def __init__(self, partner: Mapping[Op, Op], names: Sequence[Names]) -> None:
        self._partner, self._names = partner, names
        self._regions: dict[Op, Region] = {}
        self._budget = _MOST_OPS
        """Regions overlap, so walking them all could take quadratic time."""

    def unpaired(self, root: Op) -> Region:
        """The unpaired ops that lead up to `root`, and the paired ones before them."""
        if root not in self._regions:
            found = region(root, self._partner.__contains__, max(self._budget, _FEWEST_OPS)) or Region([root], [])
            self._budget -= len(found.ops) if found.leaves else max(self._budget, 0)
            self._regions[root] = found
        return self._regions[root]

    def is_reordering(self, a: Op, b: Op) -> bool:
        """Whether a max pooling and a rising activation have changed places, which changes nothing."""
        ours, theirs = self.unpaired(a), self.unpaired(b)
        if len(ours.ops) != 2 or len(theirs.ops) != 2 or self._partner.get(ours.leaves[0]) is not theirs.leaves[0]:
            return False
        pairs = list(zip(ours.ops, theirs.ops[::-1], strict=True))
        plain = all(edge.is_plain for op in ours.ops + theirs.ops for edge in op.edges)
        kinds = {op.kind for op in ours.ops}
        alike = all((x.kind, x.attrs) == (y.kind, y.attrs) for x, y in pairs)
        return plain and alike and "max_pool" in kinds and bool(kinds.intersection(_RISING))

    def between(self, a: Edge, b: Edge, readers: tuple[Op, Op]) -> Finding:
        regions = (self.unpaired(a.op), self.unpaired(b.op))
        ours, theirs = regions
        if not ours.ops and not theirs.ops:
            sources = self._title(0, a.op), self._title(1, b.op)
            text = f"it reads {sources[0]} in A and {sources[1]} in B"
            return Finding("wiring", readers[0].nodes, readers[1].nodes, text)
        for side, (rounded, plain) in enumerate((regions, regions[::-1])):
            if self._is_quantisation(rounded, plain):
                nodes = _nodes(rounded.ops), _nodes(plain.ops) or (b, a)[side].op.all_nodes[-1:]
                return _turned(Finding(_KINDS[side], *nodes, "", Hold.FIRM, topic="quantisation"), side)
        if ours.ops and theirs.ops:
            return self._both(ours.ops, theirs.ops)
        side = int(not ours.ops)
        finding = self._one_sided(side, regions[side], (b, a)[side].op, readers[1 - side])
        return _turned(finding, side)

    def _is_quantisation(self, rounded: Region, plain: Region) -> bool:
        """Quantisers drop a ReLU whose bound the range of the integers already sets."""
        if not rounded.ops or any(op.kind not in _ROUNDING for op in rounded.ops):
            return False
        alike = [self._partner.get(op) for op in rounded.leaves] == plain.leaves
        return alike and all(op.kind == "clip" and _rounds_from_zero(rounded.ops[0]) for op in plain.ops)

    def leftover(self, side: int, term: Edge, readers: tuple[Op, Op]) -> Finding:
        """One op has an input more than its partner."""
        own, other, has, lacks = readers[side], readers[1 - side], _SIDES[side], _SIDES[1 - side]
        ops = self.unpaired(term.op).ops[-_NAMED:]
        text = f"{has} also takes {self._title(side, term.op)} into this {describe(own)}, and {lacks} does not"
        return _turned(Finding(_KINDS[side], joined(own.nodes, _nodes(ops)), other.nodes, text), side)

    def _title(self, side: int, op: Op) -> str:
        return self._names[side].located(op.nodes) + op.part

    def _one_sided(self, side: int, gap: Region, source: Op, reader: Op) -> Finding:
        """As if A were the side with the ops. `source` and `reader` are the other side's, around the place."""
        has, lacks, root = _SIDES[side], _SIDES[1 - side], gap.ops[-1]
        nearest = reader.nodes if source.kind == "input" else source.all_nodes[-1:]
        finding = Finding(_KINDS[side], _nodes(gap.ops), nearest, "")
        through = self._partner.get(source)
        if self._is_skip(root, through, gap):
            assert through is not None
            place = shared_scope(root.nodes + through.nodes[:1]) or self._title(side, through)
            finding.text, finding.titled = f"{lacks} lacks the skip connection around {place}", False
            return finding
        if len(gap.ops) == 1 and root.kind == "dropout":
            finding.text = f"{has} applies dropout here and {lacks} does not: {has} is in training mode"
        elif any(edge.op.kind == "mask" for edge in root.edges):
            finding.a, finding.text = root.nodes, f"{has} masks the attention scores and {lacks} does not"
        else:
            finding.text, finding.shorter = (
                f"{has} has {self._summary(side, ops)} here and {lacks} does not" if ops else ""
                for ops in (gap.ops, gap.ops[: -1 if root.kind == "affine" else None])
            )
            finding.stages = root.stages
        if through not in gap.leaves:
            finding.text += f"; {lacks} reads {self._title(1 - side, source)} instead"
        idle = root.kind in ("abs", "clip") and bool(gap.leaves) and bounds(gap.leaves[0]) != ANY
        finding.sure = len(gap.ops) == 1 and root.kind not in ("identity", "cast", "opaque", "expand") and not idle
        finding.sure |= any(op.is_weighted or family(op) in _WHOLE_LAYERS for op in gap.ops) and all(
            op.kind != "opaque" for op in gap.ops
        )
        if len(gap.ops) == 1:
            finding.topic = _TOPICS.get(root.kind, "")
            finding.subject = describe(root)
        return finding

    def _is_skip(self, root: Op, through: Op | None, gap: Region) -> bool:
        """Whether `root` adds something from further back to what both sides have."""
        sources = [edge.op for edge in root.edges]
        if root.kind != "add" or through not in sources or any(op.kind == "mask" for op in sources):
            return False
        return any(leaf.index < through.index and leaf.kind != "mask" for leaf in gap.leaves)

    def _both(self, ours: list[Op], theirs: list[Op]) -> Finding:
        words = [self._summary(side, ops) for side, ops in enumerate((ours, theirs))]
        finding = Finding("operator", _nodes(ours), _nodes(theirs), f"A uses {words[0]} and B uses {words[1]}")
        kinds = [sorted(map(describe, ops)) for ops in (ours, theirs)]
        plain = all(op.kind not in _MOVING and op.kind != "recurrent" for op in ours + theirs)
        if kinds[0] == kinds[1] and len(ours) > 1 and list(map(describe, ours)) != list(map(describe, theirs)):
            orders = [", then ".join(map(describe, ops[:4])) for ops in (ours, theirs)]
            finding.kind, finding.text = "wiring", f"the order differs: A has {orders[0]}; B has {orders[1]}"
        weighted = [sum(op.is_weighted for op in ops) for ops in (ours, theirs)]
        simple = len(ours) == len(theirs) == 1 and family(ours[0]) != "layer" != family(theirs[0])
        mixing = sorted((ours, theirs), key=lambda ops: all(is_elementwise(op.kind) for op in ops))
        lopsided = any(op.kind in LAYERS for op in mixing[0]) and all(is_elementwise(op.kind) for op in mixing[1])
        finding.sure = plain and (simple or lopsided or (weighted[0] != weighted[1] and min(weighted) > 0))
        return finding

    def _summary(self, side: int, ops: Sequence[Op]) -> str:
        if len(ops) == 1:
            return a_or_an(describe(ops[0]))
        layers = [name for op in ops if op.is_weighted and (name := self._names[side].layer(op.nodes))]
        kinds = listed(dict.fromkeys(map(describe, ops)))
        if len(layers) > 1:
            return f"the layers {listed(dict.fromkeys(layers))}"
        return f"{len(ops):,} ops ({kinds})" if len(ops) > 3 else kinds


def _rounds_from_zero(op: Op) -> bool:
    zero = op.inputs[2] if len(op.inputs) > 2 else None
    lowest = -128 if op.dtype == "int8" else 0
    return bool(((zero.read() if isinstance(zero, Constant) and zero.available else np.zeros(())) == lowest).all())


def _nodes(ops: Sequence[Op]) -> Nodes:
    return joined(*(op.all_nodes for op in ops))


def _turned(finding: Finding, side: int) -> Finding:
    if side:
        finding.a, finding.b = finding.b, finding.a
    return finding
