"""Ops and the edges between them.

An op is one step, or a few that belong together: a layer with its bias and batch normalisation, or the additions of
one sum. Reshapes and transposes are no ops. Each belongs to the edge that it lies on.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cache, cached_property
from typing import Any, NamedTuple, TypeAlias

from graphconv import passes
from graphconv.compare.view.constants import Constant
from graphconv.ir import UNKNOWN, Array, Graph, Index, Node, Program, Step, Value, conflict, is_static
from graphconv.ops import KINDS, Trait
from graphconv.passes.engine import joined
from graphconv.passes.layout import KEPT, Layout

Nodes: TypeAlias = tuple[Node, ...]
Dims: TypeAlias = tuple[Any, ...]
"""Numbers, but for the sizes that data decides, which are symbols."""

ANY_SHAPE: Dims = (UNKNOWN,)
"""The shape of a tensor whose rank is unknown."""
LAYERS = ("linear", "conv", "conv_transpose")
AFFINE = ("affine", "rescale")
"""Ops that consist of stages alone: with tensors for constants, and with plain numbers."""
_OWN_TRAITS = {**dict.fromkeys((*AFFINE, "mask"), Trait.ELEMENTWISE), "input": Trait.NONE, "output": Trait.NONE}


@cache
def has_trait(kind: str, trait: Trait) -> bool:
    traits = _OWN_TRAITS[kind] if kind in _OWN_TRAITS else KINDS[kind].traits
    return bool(traits.value & trait.value)


@cache
def is_elementwise(kind: str) -> bool:
    return has_trait(kind, Trait.ELEMENTWISE)


def may_be_equal(a: Dims, b: Dims) -> bool:
    """Whether two shapes agree as far as they are known."""
    return a == b or ANY_SHAPE in (a, b) or (len(a) == len(b) and not any(map(conflict, a, b)))


class Stage(NamedTuple):
    """A `scale`, a `shift`, or a `batch_norm` with stored statistics."""

    kind: str
    constants: tuple[Constant, ...]
    """They have the rank of the op's output. A batch normalisation has scale, bias, mean and variance."""
    nodes: Nodes
    epsilon: float = 0.0
    is_mask: bool = False

    def mapped(self, change: Callable[[Constant], Constant]) -> Stage:
        return self._replace(constants=tuple(map(change, self.constants)))


class Native(NamedTuple):
    """Which array of a native run holds an op's result."""

    value: Value
    restore: Callable[[Array], Array] | None
    """Undoes what the passes have moved."""
    layout: Layout
    """How the restored array is a rearrangement of the result."""


@dataclass(eq=False, slots=True, repr=False)
class Op:
    kind: str
    """That of its step, or `input`, `output`, `mask` or one of AFFINE."""
    inputs: tuple[Input, ...]
    """Those of its step, then the outer values that the step's regions read."""
    attrs: Mapping[str, Any]
    shape: Dims
    value: Value
    """The value of the program that holds its result."""
    nodes: Nodes
    """The native nodes that it stands for, without those of its stages."""
    step: Step | None = None
    port: int = 0
    """Which output of the step it is."""
    stages: tuple[Stage, ...] = ()
    captured: tuple[Value, ...] = ()
    """The values of the program behind its last inputs, for a step with regions."""
    native: Native | None = None
    index: int = 0
    edges: list[Edge] = field(default_factory=list)
    """Those of its inputs that come from other ops."""

    def __repr__(self) -> str:
        return f"<{self.kind} {self.nodes[0].name} {self.shape}>"

    @property
    def dtype(self) -> str | None:
        return self.value.dtype

    @property
    def size(self) -> int | None:
        return math.prod(self.shape) if is_static(self.shape) else None

    @property
    def has_all_sizes(self) -> bool:
        """Whether the shapes of its result and of its computed inputs are numbers."""
        return is_static(self.shape) and all(is_static(edge.shape) for edge in self.edges)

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
    def channel_axis(self) -> int:
        """For one of the LAYERS."""
        return len(self.shape) - 1 if self.kind == "linear" else 1

    @property
    def out(self) -> Edge:
        return Edge(self, KEPT, self.shape)


class Edge(NamedTuple):
    """The result of an op, as its reader sees it."""

    op: Op
    layout: Layout
    shape: Dims
    via: Nodes = ()
    """The native nodes that rearranged it."""

    @property
    def is_plain(self) -> bool:
        return not self.layout.moves and self.shape == self.op.shape

    @property
    def key(self) -> tuple[Op, Layout, Dims]:
        return self.op, self.layout, self.shape

    def seen(self, result: Array) -> Array:
        """The op's result, as the reader gets it."""
        if self.is_plain:
            return result
        target = reshape_target(self.shape)
        if result.shape[1:] == self.op.shape[1:] and target[:1] == [*self.op.shape[:1]] != [*result.shape[:1]]:
            target[0] = len(result)  # a trace holds the number of rows that its example happened to select
        return self.layout.apply(result, target)


def reshape_target(shape: Dims) -> list[int]:
    return [dim if isinstance(dim, int) else -1 for dim in shape]


Input: TypeAlias = Edge | Constant | None


@dataclass(eq=False)
class Net:
    """The ops of a whole net, or of a region of it, in data-flow order."""

    graph: Graph
    program: Program
    ops: list[Op]
    inputs: list[Op]
    outputs: list[Op]
    precision: str
    """The float type that the nets compute in."""
    rounded: dict[Node, tuple[float, float]] = field(default_factory=dict)
    """For a quantised net, the range that the result of a node is rounded into."""

    @cached_property
    def readers(self) -> dict[Op, list[Op]]:
        found: dict[Op, list[Op]] = {op: [] for op in self.ops}
        for op in self.ops:
            for edge in op.edges:
                found[edge.op].append(op)
        return found

    @cached_property
    def is_readable(self) -> bool:
        """Whether the file holds the elements of every weight."""
        return all(constant.is_readable for op in self.ops for constant in op.constants if constant.weight)

    @cached_property
    def masking(self) -> set[Op]:
        """The ops that only serve to make an attention mask. Every exporter spells them otherwise."""
        found = {op for op in self.ops if op.kind == "mask"}
        for op in reversed(self.ops if found else []):
            readers = self.readers[op]
            if readers and found.issuperset(readers) and op.kind not in ("input", "matmul", *LAYERS):
                found.add(op)
        return found

    @cached_property
    def _index(self) -> Index:
        return Index(self.program)

    def bounds(self, op: Op) -> tuple[float, float]:
        """The lowest and the highest value that an op can give, whatever the inputs."""
        return (-math.inf, math.inf) if op.kind == "mask" else passes.bounds(self._index, op.value)


class Region(NamedTuple):
    ops: list[Op]
    """In data-flow order."""
    leaves: list[Op]
    """The ops before it, whose results it reads."""


def region(root: Op, is_leaf: Callable[[Op], bool], most: int) -> Region | None:
    """The ops that `root` is computed from, back to the leaves. None if they are more than `most`."""
    ops, leaves = [], []
    seen, pending = {root}, [root]
    while pending:
        op = pending.pop()
        if op.kind == "input" or is_leaf(op):
            leaves.append(op)
            continue
        ops.append(op)
        fresh = dict.fromkeys(edge.op for edge in op.edges if edge.op not in seen)
        seen.update(fresh)
        pending += fresh
        if len(ops) > most:
            return None
    return Region(sorted(ops, key=place_of), sorted(leaves, key=place_of))


def place_of(op: Op) -> int:
    return op.index
