"""Words for ops that one net has where the other has none, or has others."""

from collections.abc import Callable, Mapping, Sequence
from functools import reduce

import numpy as np

from graphconv.compare.check.evidence import Finding
from graphconv.compare.explain.words import a_or_an, describe, listed, shown, told_apart, uses, written_step
from graphconv.compare.numeric.sampling import agrees_with
from graphconv.compare.view.names import Names, part_of
from graphconv.compare.view.ops import Edge, Op, Region, is_elementwise
from graphconv.convert.scopes import common_scope
from graphconv.ir import Array
from graphconv.ops.kinds.layers.recurrent import RECURRENT_MASK

_QUICK_GELU_SLOPE = 1.702


class GapWords:
    def __init__(self, partner: Mapping[Op, Op], names: Sequence[Names]) -> None:
        self._partner, self._names = partner, names

    def title(self, side: int, op: Op) -> str:
        return self._names[side].located(op.nodes) + part_of(op)

    def words(self, finding: Finding) -> tuple[str, str, bool]:
        """The kind of difference, its words, and whether they need the layer's name before them."""
        edges, regions = finding.facts["edges"], finding.facts["regions"]
        ours, theirs = regions
        if not ours.ops and not theirs.ops:
            return "wiring", f"it reads {self.title(0, edges[0].op)} in A and {self.title(1, edges[1].op)} in B", True
        if ours.ops and theirs.ops:
            return *self._both(edges, regions), True
        side = 0 if ours.ops else 1
        kind, has, lacks = ("missing", "A", "B") if side == 0 else ("extra", "B", "A")
        gap, source = regions[side], edges[1 - side].op
        root, through = gap.ops[-1], self._partner.get(source)
        if through is not None and _is_skip(root, through, gap):
            scope = reduce(common_scope, (node.scope for node in root.nodes + through.nodes[:1]))
            return (
                kind,
                f"{lacks} lacks the skip connection around {'/'.join(scope) or self.title(side, through)}",
                False,
            )
        if [op.kind for op in gap.ops] == ["dropout"]:
            text = f"{has} applies dropout here and {lacks} does not: {has} is in training mode"
        elif any(edge.op.kind == "mask" for edge in root.edges):
            return kind, f"{has} masks the attention scores and {lacks} does not", True
        else:
            text = f"{has} has {self.summary(side, gap.ops)} here and {lacks} does not"
        if through not in gap.leaves:
            text += f"; {lacks} reads {self.title(1 - side, source)} instead"
        return kind, text, True

    def _both(self, edges: Sequence[Edge], regions: Sequence[Region]) -> tuple[str, str]:
        for side in (0, 1):
            if text := _unusual_norm(side, edges[side], regions[side], regions[1 - side]):
                return "attribute", text
        ours, theirs = ([describe(op) for op in each.ops] for each in regions)
        if ours != theirs and sorted(ours) == sorted(theirs):
            return "wiring", f"the order differs: A has {', then '.join(ours[:4])}; B has {', then '.join(theirs[:4])}"
        words = [
            "quick GELU" if _is_quick_gelu(edge, region) else self.summary(side, region.ops)
            for side, (edge, region) in enumerate(zip(edges, regions, strict=True))
        ]
        if words[0] == words[1]:
            return "operator", f"both nets use {words[0]} here, but with other settings or inputs"
        return "operator", uses(*words)

    def summary(self, side: int, ops: Sequence[Op]) -> str:
        if len(ops) == 1:
            return a_or_an(describe(ops[0]))
        layers = [name for op in ops if op.is_weighted and (name := self._names[side].layer(op.nodes))]
        kinds = dict.fromkeys(map(describe, ops))
        if len(set(layers)) > 1:
            return f"the layers {listed(dict.fromkeys(layers))}"
        return f"{len(ops):,} ops ({listed(kinds)})" if len(ops) > 3 else listed(map(a_or_an, kinds))


def probe_words(finding: Finding) -> str:
    """The number at which two elementwise regions were seen to differ, if that is not plain from their ops."""
    probe = finding.counterexample
    if probe is None or probe.at is None or probe.results is None:
        return ""
    ours, theirs = told_apart(*probe.results)
    return f" (at {shown(probe.at)}, A gives {ours} and B gives {theirs})"


def mask_against_lengths(finding: Finding) -> str | None:
    """Words for recurrent layers of which one takes a mask, and the other the length of each sequence."""
    layers, edges = finding.ops or (), finding.facts["edges"]
    masks = [op.inputs[RECURRENT_MASK:] if op.kind == "recurrent" else () for op in layers]
    if masks != [(edge,) for edge in edges]:
        return None
    has_lengths = [_takes_lengths(op) for op in layers]
    if sum(has_lengths) != 1:
        return None
    by_length, by_mask = "AB" if has_lengths[0] else "BA"
    return (
        f"{by_mask} skips the padding wherever it lies, and {by_length} reads each sequence from its start up to a "
        "length; they can agree only if all padding is at the end"
    )


def _takes_lengths(layer: Op) -> bool:
    step = written_step(layer, "recurrent", "packed_recurrent")
    return step is not None and (step.kind == "packed_recurrent" or step.reads[-1].rank == 1)


def _is_skip(root: Op, through: Op, gap: Region) -> bool:
    """Whether `root` adds something from further back to what both sides have."""
    sources = [edge.op for edge in root.edges]
    if root.kind != "add" or through not in sources or any(op.kind == "mask" for op in sources):
        return False
    return any(leaf.index < through.index and leaf.kind != "mask" for leaf in gap.leaves)


def _computes(edge: Edge, region: Region, formula: Callable[[Array], Array], scale: float) -> bool:
    if len(region.leaves) != 1 or not region.leaves[0].size or any(op.is_weighted for op in region.ops):
        return False
    return agrees_with(edge, region, np.random.default_rng(0).normal(0, scale, region.leaves[0].shape), formula)


def _is_quick_gelu(edge: Edge, region: Region) -> bool:
    may_be = len(region.ops) > 1 and all(is_elementwise(op.kind) for op in region.ops)
    return may_be and _computes(edge, region, lambda x: x / (1 + np.exp(-_QUICK_GELU_SLOPE * x)), 2.0)


def _unusual_norm(side: int, edge: Edge, by_hand: Region, other: Region) -> str | None:
    """Layer normalisations that are written by hand often divide by n - 1, or add epsilon outside the root."""
    if [op.kind for op in other.ops] != ["layer_norm"] or not other.ops[0].edges[0].is_plain:
        return None
    axes, epsilon = other.ops[0].attrs["axes"], other.ops[0].attrs["epsilon"]
    has, lacks = "AB"[side], "BA"[side]
    unbiased = f"{has} takes the unbiased variance, dividing by n - 1, and {lacks} the plain one"
    outside = f"{has} adds epsilon to the standard deviation and {lacks} to the variance"
    for words, ddof, is_outside in ((unbiased, 1, False), (outside, 0, True), (f"{unbiased}; {outside}", 1, True)):

        def formula(x: Array, ddof: int = ddof, is_outside: bool = is_outside) -> Array:
            variance = x.var(axes, ddof=ddof, keepdims=True)
            spread = np.sqrt(variance) + epsilon if is_outside else np.sqrt(variance + epsilon)
            return np.asarray((x - x.mean(axes, keepdims=True)) / spread)

        if _computes(edge, by_hand, formula, 0.01):
            return words
    return None
