"""What the checks of two nets, or of two bodies within them, share."""

from dataclasses import dataclass, field
from typing import NamedTuple

from graphconv.compare.check.evidence import Check, Relation
from graphconv.compare.numeric.runs import Runs
from graphconv.compare.options import Options
from graphconv.compare.view.axes import likely_layout
from graphconv.compare.view.constants import Constant
from graphconv.compare.view.ops import Edge, Net, Op, Stage, may_be_equal
from graphconv.compare.view.preparing import Liberties
from graphconv.ir import Dim, Symbol
from graphconv.passes.layout import KEPT, Layout, Sizes


class WeightPair(NamedTuple):
    """The constants of two paired ops. Those of B are laid out as A's are."""

    a: Op
    b: Op
    operands: list[tuple[Constant, Constant]]
    """For a layer, its weight."""
    stages: tuple[tuple[Stage, ...], tuple[Stage, ...]]
    """The bias, scales and batch normalisation that follow the op in A, and in B."""


@dataclass
class Context:
    nets: tuple[Net, Net]
    partner: dict[Op, Op]
    """In both directions."""
    options: Options
    runs: Runs | None = None
    """None where the nets are not run."""
    is_one_net: bool = False
    """Both sides come from one file or object, so an op without a rule is still itself."""
    likeness: float = 2e-3
    """How far the summaries of two results may lie apart, if the results are the same but for rounding."""
    liberties: Liberties = field(default_factory=Liberties)
    checks: dict[Op, Check] = field(default_factory=dict)
    """For each pair that has been checked, by both its ops."""
    sizes: dict[Symbol, Dim] = field(default_factory=dict)
    """For each size that data decides, what the other net has in its place."""
    moved_inputs: set[tuple[Sizes, Layout]] = field(default_factory=set)
    """The shapes of A's inputs that B takes in another order of axes, and those orders."""
    weights: list[WeightPair] = field(default_factory=list)
    assumed_binary: set[Op] = field(default_factory=set)
    """The inputs of A for which some regions only agree as long as they hold 0 and 1."""

    def side_of(self, op: Op) -> int:
        return 0 if op in self.nets[0].readers else 1

    def of_a(self, op: Op) -> Op:
        """For a paired op, itself if it is A's, or else its partner."""
        return op if self.side_of(op) == 0 else self.partner[op]

    def serves_a_mask(self, check: Check) -> bool:
        ours, theirs = self.nets
        return bool(check.ops) and all(op in ours.masking or op in theirs.masking for op in check.ops)

    def are_alike(self, a: Op, b: Op) -> bool | None:
        """Whether two ops gave the same elements in the run, in any order. None where that is not known."""
        if a.size != b.size and None not in (a.size, b.size):
            return False
        summaries = self.runs.summaries if self.runs else {}
        if a not in summaries or b not in summaries:
            return None
        return summaries[a].is_like(summaries[b], self.likeness)


def guess(a: Edge, b: Edge) -> Relation:
    """The relation with which to go on after a difference."""
    if may_be_equal(a.shape, b.shape):
        return Relation(KEPT)
    if a.op.size is None or b.op.size is None:
        return Relation(None, True)
    return Relation(likely_layout(a.shape, b.shape) or (KEPT if a.op.size == b.op.size else None), True)
