"""The canonical form of a net, and the small engine that rewrites it.

A form has no identities, no shape arithmetic and no work on weights. Reshapes and transposes are no ops in it:
each belongs to the edge that it lies on.
"""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from graphconv.compare.constants import FLOAT32_SPACING, Constant
from graphconv.compare.layout import KEPT, Layout, Sizes, chain, transposition
from graphconv.ir import Graph, Node, Step, Value
from graphconv.ops import KINDS

Nodes: TypeAlias = tuple[Node, ...]

LAYERS = ("linear", "conv", "conv_transpose")
"""The kinds that take up the scales and shifts after them."""
COMMUTATIVE = frozenset(("add", "mul", "max", "min", "equal", "not_equal", "and", "or", "xor", "matmul"))
_OWN_ELEMENTWISE = frozenset(("rescale", "affine", "quick_gelu", "mask"))
_MOST_NODES = 64


def is_elementwise(kind: str) -> bool:
    return kind in _OWN_ELEMENTWISE or (kind in KINDS and KINDS[kind].elementwise)


def joined(*groups: Iterable[Node]) -> Nodes:
    """The nodes of all groups, once each. An endless chain keeps its ends, so that joining stays linear."""
    nodes = tuple(dict.fromkeys(node for group in groups for node in group))
    return nodes if len(nodes) <= _MOST_NODES else nodes[: _MOST_NODES // 2] + nodes[-_MOST_NODES // 2 :]


class Stage(NamedTuple):
    """A scale, a shift or a batch normalisation with stored statistics."""

    kind: str
    constants: tuple[Constant, ...]
    """They have the rank of the op's output. A batch normalisation has scale, bias, mean and variance."""
    nodes: Nodes
    epsilon: float = 0.0
    is_mask: bool = False

    def mapped(self, change: Callable[[Constant], Constant]) -> Stage:
        return self._replace(constants=tuple(map(change, self.constants)))


@dataclass(eq=False, slots=True, repr=False)
class Op:
    """One canonical op with one output."""

    kind: str
    inputs: tuple[Input, ...]
    attrs: dict[str, Any]
    shape: Sizes
    """A size that is not known before the net runs is -1."""
    dtype: str | None
    nodes: Nodes
    """The native nodes that it stands for, without those of its stages."""
    stages: tuple[Stage, ...] = ()
    step: Step | None = None
    """How the net spelled it, for messages."""
    spacing: float = FLOAT32_SPACING
    """Of the literals that went into its attributes."""
    native: tuple[Value, Layout] | None = None
    """A value of the graph that holds the same elements, and their order there."""
    part: str = ""
    """Which channels of a packed layer it is: `[16:32]`."""
    index: int = 0

    def __repr__(self) -> str:
        return f"<{self.kind} {self.nodes[0].name} {self.shape}>"

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def edges(self) -> list[Edge]:
        return [each for each in self.inputs if type(each) is Edge]

    @property
    def constants(self) -> list[Constant]:
        own = [each for each in self.inputs if type(each) is Constant]
        return own + [constant for stage in self.stages for constant in stage.constants]

    @property
    def is_weighted(self) -> bool:
        return self.kind in LAYERS or any(constant.weight for constant in self.constants)

    @property
    def all_nodes(self) -> Nodes:
        return joined(self.nodes, *(stage.nodes for stage in self.stages)) if self.stages else self.nodes

    @property
    def out(self) -> Edge:
        return Edge(self, KEPT, self.shape)


class Edge(NamedTuple):
    """The output of an op, as its reader sees it."""

    op: Op
    layout: Layout
    shape: Sizes
    via: Nodes = ()
    """The native nodes that rearranged it."""

    @property
    def is_plain(self) -> bool:
        return not self.layout.perm and self.shape == self.op.shape

    def same_as(self, other: Input) -> bool:
        return isinstance(other, Edge) and self[:3] == other[:3]

    def onto(self, source: Edge) -> Edge | None:
        """The same view of `source`, which stands in for the op."""
        layout = chain(source.layout, self.layout)
        via = joined(source.via, self.via) if source.via else self.via
        return None if layout is None else Edge(source.op, layout, self.shape, via)


Input: TypeAlias = Edge | Constant | None


class Form:
    """Ops in data-flow order. Adding an op that is already there gives the one that is there."""

    def __init__(self, graph: Graph) -> None:
        self.graph = graph
        self.ops: list[Op] = []
        self.inputs: list[Op] = []
        self.outputs: list[Op] = []
        self.uses: Counter[Op] = Counter()
        """During a rewrite, how many ops read each op."""
        self._known: dict[tuple[Any, ...], Op] = {}

    @property
    def is_readable(self) -> bool:
        """Whether the file holds the elements of every weight."""
        return all(constant.available for op in self.ops for constant in op.constants)

    def add(self, op: Op) -> Edge:
        if op.kind in ("input", "output"):
            (self.inputs if op.kind == "input" else self.outputs).append(op)
        elif op.kind not in ("opaque", "random", "dropout", "mask"):
            inputs = tuple(each[:3] if type(each) is Edge else each for each in op.inputs)
            stages = tuple((stage.kind, stage.constants, stage.epsilon) for stage in op.stages)
            found = self._known.setdefault((op.kind, inputs, tuple(op.attrs.items()), stages, op.shape), op)
            if found is not op:
                found.nodes = joined(found.nodes, op.nodes)
                return found.out
        op.index = len(self.ops)
        self.ops.append(op)
        return op.out

    def make(self, like: Op, kind: str, inputs: Sequence[Input], *parts: Op, **attrs: Any) -> Edge:
        """Add an op with the type of `like`, which stands for it and for `parts`."""
        nodes = joined(*(part.nodes for part in sorted((*parts, like), key=lambda part: part.index)))
        spacing = max(part.spacing for part in (*parts, like))
        return self.add(Op(kind, tuple(inputs), attrs, like.shape, like.dtype, nodes, spacing=spacing))

    def changed(self, op: Op, **changes: Any) -> Edge:
        """Add a variant of `op` that computes other values."""
        return self.add(replace(op, native=None, **changes))

    def view(self, edge: Edge, layout: Layout, shape: Sizes, via: Nodes = ()) -> Edge:
        """`edge` rearranged. Where two rearrangements do not merge, an op stands between them."""
        both = chain(edge.layout, layout)
        if both is None:
            nodes = edge.via or edge.op.nodes
            edge, both = self.add(Op("identity", (edge,), {}, edge.shape, edge.op.dtype, nodes)), layout
        return Edge(edge.op, both, shape, joined(edge.via, via) if via else edge.via)

    def transposed(self, edge: Edge, perm: Sizes) -> Edge:
        return self.view(edge, transposition(edge.shape, perm), tuple(edge.shape[axis] for axis in perm))

    def pruned(self) -> Form:
        """Drop what no output needs."""
        live = {*self.inputs, *self.outputs}
        for op in reversed(self.ops):
            if op in live:
                live.update(edge.op for edge in op.edges)
        self.ops = [op for op in self.ops if op in live]
        for index, op in enumerate(self.ops):
            op.index = index
        self._known.clear()
        return self

    def readers(self) -> dict[Op, list[tuple[Op, int]]]:
        """For each op, the ops that read it and at which input."""
        found: dict[Op, list[tuple[Op, int]]] = {op: [] for op in self.ops}
        for op in self.ops:
            for slot, each in enumerate(op.inputs):
                if type(each) is Edge:
                    found[each.op].append((op, slot))
        return found


def place(form: Form, op: Op) -> Edge:
    """Add an op. An elementwise one works in the layout of its source, and the rearrangement moves on past it."""
    settled = all(type(x) is not Edge or (x.is_plain and x.op.kind != "expand") for x in op.inputs)
    if settled or not is_elementwise(op.kind) or min(op.shape, default=1) < 1:
        return form.add(op)
    op.inputs = _without_expands(op)
    edges = op.edges
    first = edges[0] if edges else None
    if first is None or first.is_plain or any(edge[1:3] != (first.layout, op.shape) for edge in edges):
        return form.add(op)
    source = first.op.shape
    pulled = {constant: constant.pulled_back(first.layout, source, op.shape) for constant in op.constants}
    moved = {constant: result for constant, result in pulled.items() if result is not None}
    if len(moved) < len(pulled):
        return form.add(op)
    inputs = tuple(Edge(x.op, KEPT, source) if isinstance(x, Edge) else x and moved[x] for x in op.inputs)
    stages = tuple(stage.mapped(moved.__getitem__) for stage in op.stages)
    inner = form.changed(op, inputs=inputs, stages=stages, shape=source)
    return Edge(inner.op, first.layout, op.shape, joined(*(edge.via for edge in edges)))


def _without_expands(op: Op) -> tuple[Input, ...]:
    """Broadcasting does what an explicit expansion does."""
    if not any(edge.op.kind == "expand" for edge in op.edges):
        return op.inputs
    inputs = tuple(
        x.op.inputs[0] if isinstance(x, Edge) and x.op.kind == "expand" and x.is_plain else x for x in op.inputs
    )
    return inputs if np.broadcast_shapes(*(x.shape for x in inputs if x)) == op.shape else op.inputs


Rule: TypeAlias = Callable[[Form, Op], Edge | None]
"""Gives what stands in for an op, whose inputs are already rewritten, or None for "not mine"."""


def rewrite(old: Form, rules: Mapping[str, Sequence[Rule]]) -> Form:
    """One pass in data-flow order. Each op meets the rules for its kind, and the first that answers wins."""
    if rules.keys().isdisjoint(op.kind for op in old.ops):
        return old
    form = Form(old.graph)
    uses = Counter(edge.op for op in old.ops for edge in op.edges)
    replaced: dict[Op, Edge] = {}
    for op in old.ops:
        if replaced and any(edge.op in replaced for edge in op.edges):
            op.inputs = tuple(_redirected(form, each, replaced) for each in op.inputs)
        op.index = len(form.ops)
        for rule in (*rules.get(op.kind, ()), place):
            if result := rule(form, op):
                break
        assert result is not None
        form.uses[result.op] += uses[op]
        if result.op is not op:
            replaced[op] = result
            if op.native and not result.op.native and (layout := chain(result.layout, op.native[1])) is not None:
                result.op.native = (op.native[0], layout)
    return form.pruned()


def _redirected(form: Form, each: Input, replaced: Mapping[Op, Edge]) -> Input:
    if not isinstance(each, Edge) or each.op not in replaced:
        return each
    return form.view(replaced[each.op], each.layout, each.shape, each.via)


def under(edge: Input, *kinds: str) -> Edge | None:
    """If an elementwise op of one of `kinds` made `edge`, the same view of that op's first input."""
    if not isinstance(edge, Edge) or edge.op.kind not in kinds:
        return None
    first = edge.op.edges[0]
    return edge.onto(first) if first.shape == edge.op.shape else None
