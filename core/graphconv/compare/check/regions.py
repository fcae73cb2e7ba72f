"""Chooses the two regions that lead up to a pair of tensors, and has them sampled."""

from collections.abc import Callable, Collection, Hashable, Sequence
from typing import NamedTuple

from graphconv.compare.check.context import Context
from graphconv.compare.check.evidence import Check
from graphconv.compare.numeric.boundaries import numbers_in
from graphconv.compare.numeric.evaluation import is_runnable
from graphconv.compare.numeric.probes import Domain, Leaf, boundary_numbers
from graphconv.compare.numeric.sampling import Outcome, Sampling, Shared
from graphconv.compare.view.families import family
from graphconv.compare.view.ops import Edge, Op, Region, has_trait, place_of, region
from graphconv.ir import Array, is_static
from graphconv.ir.dtypes import bits, is_complex, is_float, is_integer
from graphconv.ops import Trait

MOST_OPS = 20_000
_MOST_ELEMENTS = 2**28
_FARTHEST = 6
_WIDEST = 40
_EFFORT, _OVERHEAD = 4, 2000


class Sample(NamedTuple):
    outcome: Outcome
    regions: tuple[Region, Region]

    @property
    def agrees(self) -> bool:
        return self.outcome.layout is not None


class Sampler:
    def __init__(self, context: Context) -> None:
        self._context, self._checks = context, context.checks
        self._remembered: dict[Hashable, Outcome | None] = {}
        self._allowance: int | None = None
        """Once the nets are known to differ, finding the next fault is only worth so much work."""
        self._made_up_for: set[Op] = set()

    def pass_over(self, ops: Sequence[Op]) -> None:
        """A larger region has agreed around these ops. Those whose own check failed are no place to start probes."""
        self._made_up_for.update(op for op in ops if op in self._checks and not self._checks[op].holds)

    def limit_work(self) -> None:
        if self._allowance is None:
            self._allowance = _EFFORT * _work([op for net in self._context.nets for op in net.ops]) + 2**24

    def sample(
        self, a: Edge, b: Edge, inside: Collection[Op] = (), watched: Sequence[Op] = (), may_widen: bool = False
    ) -> Sample | None:
        """Run both sides from the checked pairs before them, but for those `inside`. None if probes cannot tell.

        Probes can break what a region relies on, such as that probabilities sum to 1. So with `may_widen`, regions
        that differ are tried again from further back.
        """
        is_mask = a.op.kind == "mask"
        if self._context.options.static and not is_mask:
            return None
        ours, theirs = self._context.nets

        def is_inside(op: Op) -> bool:
            return op in inside or (is_mask and (op in ours.masking or op in theirs.masking))

        regions = self._regions(a.op, b.op, is_inside)
        found = regions and self._run(a, b, regions, watched)
        if regions is None or (found and found.agrees) or not (may_widen or self._has_masks(regions)):
            return found
        plain = self._plain_steps_before([op for each in regions for op in each.leaves])
        wider = self._regions(a.op, b.op, lambda op: is_inside(op) or op in plain) if plain else None
        if wider and self._rest_on_what_holds(wider, regions):
            again = self._run(a, b, wider, watched)
            return again if again and again.agrees else found
        return found

    def _plain_steps_before(self, leaves: Sequence[Op]) -> set[Op]:
        """The equal ops that end in `leaves`. Past a layer or a normalisation, probes would no longer be wide."""
        found, ring = set[Op](), [self._checks[op] for op in leaves]
        for _ in range(_FARTHEST):
            ring = [check for check in ring if check.holds and all(map(_is_plain, check.ops))][:_WIDEST]
            found.update(op for check in ring for op in check.ops)
            ring = [need for check in ring for need in check.needs]
        return found

    def _rest_on_what_holds(self, wider: Sequence[Region], regions: Sequence[Region]) -> bool:
        known = {op for each in regions for op in each.leaves}
        return all(op in known or (op in self._checks and self._checks[op].holds) for x in wider for op in x.leaves)

    def _regions(self, a: Op, b: Op, is_inside: Callable[[Op], bool]) -> tuple[Region, Region] | None:
        """Probes are independent of each other, so the regions grow until both read the same leaves."""
        joining: set[Op] = set()

        def is_leaf(op: Op) -> bool:
            return op in self._checks and op not in joining and op not in self._made_up_for and not is_inside(op)

        first = None
        for _ in range(2 * _FARTHEST):
            ours, theirs = region(a, is_leaf, MOST_OPS), region(b, is_leaf, MOST_OPS)
            if ours is None or theirs is None or not all(op in self._checks for op in ours.leaves + theirs.leaves):
                return first
            if first and not self._rest_on_what_holds((ours, theirs), first):
                return first
            first = first or (ours, theirs)
            one_sided = set(ours.leaves) ^ {self._context.partner[op] for op in theirs.leaves}
            ops = {*ours.ops, *theirs.ops}
            overlapping = [
                op for op in ours.leaves if self._checks[op].holds and ops.intersection(self._checks[op].ops)
            ]
            if not one_sided and not overlapping:
                return ours, theirs
            last = self._checks[max(overlapping or {*one_sided, *ours.leaves}, key=place_of)]
            if last.a.op.kind == "input" or not last.holds:
                return first
            joining.update(last.ops)
        return first

    def _run(self, a: Edge, b: Edge, regions: tuple[Region, Region], watched: Sequence[Op]) -> Sample | None:
        options, ops = self._context.options, regions[0].ops + regions[1].ops
        if not all(is_runnable(op) and not (options.ignore_weights and op.is_weighted) for op in ops):
            return None
        leaves = sorted({self._context.of_a(op) for each in regions for op in each.leaves}, key=place_of)
        shared = [each for each in map(self._shared, leaves) if each]
        if len(shared) < len(leaves) or sum(op.size or 0 for op in (*leaves, *ops)) > _MOST_ELEMENTS:
            return None
        key = None if watched else _structure((a, b), regions, shared)
        if key in self._remembered:
            outcome = self._remembered[key]
        elif self._may_spend(_work(ops)):
            outcome = Sampling(self._context.nets, (a, b), regions, shared, options).run(watched)
            if key is not None and not (outcome and outcome.counterexample and leaves[0].kind == "input"):
                self._remembered[key] = outcome
        else:
            return None
        if not (outcome and outcome.layout is not None) and self._has_masks(regions):
            masks = [op for op in leaves if self._is_mask(op, ops)]
            binary = [x._replace(leaf=x.leaf._replace(domain=Domain.BINARY)) if x.a in masks else x for x in shared]
            again = Sampling(self._context.nets, (a, b), regions, binary, options).run(
                watched, needs_coverage=a.op.kind != "mask" and len(masks) < len(leaves)
            )
            if again and again.layout is not None:
                self._context.assumed_binary.update(masks)
            outcome = again or outcome
        return outcome and Sample(outcome, regions)

    def _may_spend(self, work: int) -> bool:
        if self._allowance is not None:
            self._allowance -= work
        return self._allowance is None or self._allowance >= 0

    def _shared(self, a: Op) -> Shared | None:
        context = self._context
        b, layout = context.partner[a], self._checks[a].relation.layout
        seen = [context.runs.seen(op) if context.runs else None for op in (a, b)]
        shape_a, shape_b = (
            op.shape if is_static(op.shape) or x is None else x.shape for op, x in zip((a, b), seen, strict=True)
        )
        if layout is None or not is_static(shape_a + shape_b) or 0 in shape_a + shape_b:
            return None
        dtype = min(a.dtype, b.dtype, key=lambda each: (is_float(each), each != "bool", bits(each) or 0))
        if dtype == "bool" or is_integer(dtype):
            domain = Domain.BINARY if dtype == "bool" else Domain.INTEGER
        elif is_float(dtype) or is_complex(dtype):
            domain = Domain.COMPLEX if is_complex(dtype) else Domain.REAL
        else:
            return None
        lows, highs = zip(context.nets[0].bounds(a), context.nets[1].bounds(b), strict=True)
        return Shared(a, b, layout, shape_b, Leaf(shape_a, domain, dtype, (min(lows), max(highs)), seen[0]))

    def _has_masks(self, regions: Sequence[Region]) -> bool:
        ops = [op for each in regions for op in each.ops]
        return any(self._is_mask(self._context.of_a(op), ops) for each in regions for op in each.leaves)

    def _is_mask(self, op: Op, ops: Sequence[Op]) -> bool:
        """Whether a tensor of numbers is meant to hold only 0 and 1: an input by its name, its example or its use."""
        context = self._context
        for _ in range(_FARTHEST):
            if len(op.inputs) == 1 and op.edges and op.kind in ("cast", "expand", "slice", "identity", "tile"):
                op = op.edges[0].op
        if op.kind != "input" or op.dtype == "bool" or op not in context.partner:
            return False
        runs = context.runs
        example = runs.inputs[0][context.nets[0].inputs.index(op)] if runs and runs.is_given else None
        if example is not None and not ((example == 0) | (example == 1)).all():
            return False
        comparisons = [each for each in ops if has_trait(each.kind, Trait.COMPARISON)]
        if any(1 < abs(number) < 1e4 for number in boundary_numbers(comparisons)):
            return False
        is_named = any("mask" in each.nodes[0].name.lower() for each in (op, context.partner[op]))
        return (
            is_named
            or (example is not None and _looks_like_a_mask(example))
            or any(each.kind == "mask" for each in ops)
        )

    def needs(self, regions: Sequence[Region]) -> list[Check]:
        return list(dict.fromkeys(self._checks[op] for each in regions for op in each.leaves if op in self._checks))


def _looks_like_a_mask(binary: Array) -> bool:
    """It holds both 0 and 1, or it is a matrix of integer ones, as for a batch without padding."""
    is_unpadded = binary.ndim > 1 and binary.dtype.kind in "iu" and binary.all()
    return binary.size > 3 and bool(is_unpadded or binary.min() < binary.max())


def _is_plain(op: Op) -> bool:
    return bool(op.edges) and not op.is_weighted and family(op) != "norm"


def _work(ops: Sequence[Op]) -> int:
    return sum((op.size or 0) + sum(constant.size for constant in op.constants) + _OVERHEAD for op in ops)


def _structure(roots: Sequence[Edge], regions: Sequence[Region], shared: Sequence[Shared]) -> Hashable:
    """All that decides the outcome for regions without tensors for constants, so that equal ones are sampled once."""
    ops = [op for each in regions for op in each.ops]
    if any(op.captured or (op.step and op.step.regions) for op in ops):
        return None
    if any(constant.number is None for op in ops for constant in op.constants):
        return None
    places = {op: place for place, op in enumerate([*(op for each in shared for op in (each.a, each.b)), *ops])}

    def spelled(each: object) -> Hashable:
        return (places[each.op], each.layout, each.shape) if isinstance(each, Edge) else getattr(each, "shape", None)

    steps = [(op.kind, op.dtype, op.port, *op.attrs.items(), *numbers_in(op), *map(spelled, op.inputs)) for op in ops]
    stages = [(stage.kind, *(x.number for x in stage.constants)) for op in ops for stage in op.stages]
    leaves = [(each.layout, each.a.dtype, each.b.dtype, *each.leaf[:4]) for each in shared]
    return *map(spelled, roots), *steps, *stages, *leaves
