"""Tells whether two regions compute the same, by running both on the same probes.

Probes range from tiny to huge, since a wrong epsilon only shows on the one and a missing bound only on the other.
"""

from collections.abc import Callable, Iterable, Iterator, Mapping
from itertools import islice, permutations
from typing import NamedTuple, TypeAlias

import numpy as np

from graphconv.compare import evaluation
from graphconv.compare.constants import FLOAT32_SPACING
from graphconv.compare.findings import Options
from graphconv.compare.form import Edge, Op, is_elementwise
from graphconv.compare.layout import KEPT, Layout, Sizes, squeezed, transposition
from graphconv.compare.native import NativeValues, is_mask
from graphconv.compare.ranges import bounds
from graphconv.errors import GraphconvError
from graphconv.ir import Array
from graphconv.ir.dtypes import cast, is_float, is_integer

Spread: TypeAlias = float | tuple[float, ...] | None
"""The standard deviation of a probe, or the numbers that it is drawn from. None stands for the values of the run."""

_SCALES = (1.0, 12.0, 1e-2, 1e-5, 400.0)
_POSITIVE = tuple(np.geomspace(0.01, 8, 97).tolist())
"""A maximum or a minimum can hide one sign behind the other."""
_HUGE = 1e6
"""For elementwise regions alone: through a softmax or a sum, rounding would drown it."""
_WIDE = (*(scale for scale in _SCALES if scale > 1), _HUGE)
_TIES = (0.0, 0.5, 1.0, -1.0, 2.0, -2.0)
_SUBTLE = 1e-2
_ROUNDING_STEPS = 80
_FEWEST_ELEMENTS = 256
"""Small regions are probed again and again, until they have given about this many numbers at each scale."""
_MOST_OPS = 20_000
_MOST_ELEMENTS = 2**28
_MOST_ORDERS = 720
_NEARBY = 6
_EFFORT, _OVERHEAD = 4, 2000


class Region(NamedTuple):
    ops: list[Op]
    """In data-flow order."""
    leaves: list[Op]


class Outcome(NamedTuple):
    layout: Layout | None
    """How B's result is a rearrangement of A's. None if it is not."""
    subtle: bool = False
    """They differ by so little that the layers after them could wash it out."""

    @property
    def agrees(self) -> bool:
        return self.layout is not None


def region(root: Op, is_leaf: Callable[[Op], bool], most: int = _MOST_OPS) -> Region | None:
    """The ops that `root` is computed from, back to the leaves. None if they are more than `most`."""
    ops, leaves = [], []
    seen, pending = {root}, [root]
    while pending:
        op = pending.pop()
        if is_leaf(op) or op.kind == "input":
            leaves.append(op)
            continue
        ops.append(op)
        fresh = [edge.op for edge in op.edges if edge.op not in seen]
        seen.update(fresh)
        pending += dict.fromkeys(fresh)
        if len(ops) > most:
            return None
    return Region(sorted(ops, key=_place), sorted(leaves, key=_place))


def _work(ops: Iterable[Op]) -> int:
    return sum(abs(op.size) + sum(constant.size for constant in op.constants) + _OVERHEAD for op in ops)


def _place(op: Op) -> int:
    return op.index


class Prober:
    def __init__(self, partner: Mapping[Op, Op], native: NativeValues, options: Options, ops: list[Op]) -> None:
        self._partner, self._native, self._options = partner, native, options
        self.layouts: dict[Op, Layout | None] = {}
        """For each op of A that has been judged, how its partner's output is a rearrangement of its own."""
        self.faulty: set[Op] = set()
        """The ops of both sides that are known to differ."""
        self.suspect: set[Op] = set()
        """Those, and the ops that may yet be."""
        self._allowance = _EFFORT * _work(ops) + _MOST_ELEMENTS // 16
        """Once the nets are known to differ, finding the next fault is only worth so much work."""
        self._bridges: dict[object, Outcome | None] = {}

    def bridge(self, a: Edge, b: Edge) -> Outcome | None:
        """Probe the unpaired ops that lead to two edges."""
        key = (*a[:3], *b[:3])
        if key not in self._bridges:
            self._bridges[key] = self.probe(a, b, lambda op: False)
        return self._bridges[key]

    def probe(self, a: Edge, b: Edge, inside: Callable[[Op], bool]) -> Outcome | None:
        """Run both sides from the judged pairs before them, but for those `inside`. None if that cannot be done."""
        regions = None if self._options.static and a.op.kind != "mask" else self._regions(a.op, b.op, inside)
        if regions is None or not all(map(self._can_run, regions[0].ops + regions[1].ops)):
            return None
        ours, theirs = regions
        leaves = sorted({*ours.leaves, *(self._partner.get(op, op) for op in theirs.leaves)}, key=_place)
        if any(self.layouts.get(op) is None or min(op.shape, default=1) < 1 for op in leaves):
            return None
        elements = sum(op.size for op in (*leaves, *ours.ops, *theirs.ops))
        self._allowance -= _work(ours.ops + theirs.ops) * bool(self.faulty)
        if elements > _MOST_ELEMENTS or self._allowance < 0:
            return None
        try:
            return self._compare(a, b, regions, leaves)
        except (GraphconvError, ValueError, IndexError, TypeError, ArithmeticError):  # a probe outside an op's domain
            return None

    def _can_run(self, op: Op) -> bool:
        return evaluation.is_runnable(op) and not (self._options.ignore_weights and op.is_weighted)

    def _regions(self, a: Op, b: Op, inside: Callable[[Op], bool]) -> tuple[Region, Region] | None:
        """Probes are independent of each other, so a leaf that follows from other leaves joins the regions."""
        joining: set[Op] = set()

        def is_leaf(op: Op) -> bool:
            judged = op in self.layouts or self._partner.get(op) in self.layouts
            return judged and op not in joining and not inside(op)

        regions = None
        for _ in range(_NEARBY):
            ours, theirs = region(a, is_leaf), region(b, is_leaf)
            if ours is None or theirs is None:
                return None
            regions = ours, theirs
            leaves = {x for op in ours.leaves + theirs.leaves for x in (op, self._partner.get(op, op))}
            derived = [op for op in leaves if self._follows(op, leaves)] if len(leaves) <= 4 * _NEARBY else []
            if not derived:
                break
            for op in derived:
                joining.update(x for own in self._between(op, leaves) for x in (own, self._partner.get(own, own)))
        return regions

    def _between(self, op: Op, leaves: set[Op]) -> list[Op]:
        found = region(op, lambda each: each is not op and each in leaves, _NEARBY)
        return found.ops if found and leaves.issuperset(found.leaves) else []

    def _follows(self, op: Op, leaves: set[Op]) -> bool:
        between = self._between(op, leaves)
        return bool(between) and all(self._can_run(x) and x not in self.suspect for x in between)

    def _compare(self, a: Edge, b: Edge, regions: tuple[Region, Region], leaves: list[Op]) -> Outcome | None:
        ops = regions[0].ops + regions[1].ops
        spacing = max([FLOAT32_SPACING, *(op.spacing for op in ops), *(x.spacing for op in ops for x in op.constants)])
        rtol = self._options.tolerance.relative(spacing, _ROUNDING_STEPS)
        random = np.random.default_rng(0)
        layouts = list(_orders(a.shape, b.shape))
        floor, informative = self._options.tolerance.atol, False
        rounds = min(-(-_FEWEST_ELEMENTS // max(abs(a.op.size), 1)), 1 + 200 // (len(ops) + 1))
        for spread in (*_spreads(regions) * rounds, *[None] * all(op in self._native.arrays for op in leaves)):
            probes = {op: self._draw(op, spread, random) for op in leaves}
            ours = _result(a, regions[0], probes)
            theirs = _result(b, regions[1], {self._partner[op]: self._carried(op, x) for op, x in probes.items()})
            if ours.size != theirs.size:
                return Outcome(None)
            with np.errstate(all="ignore"):
                typical = _typical(ours)
                floor = rtol / 8 * typical if floor is None else floor
                allowed = rtol * (np.abs(ours) + typical) + floor
                fitting = _fitting(layouts, ours, theirs, allowed, spread == 1)
                if not fitting and spread in (None, *_WIDE):  # these may blow up the rounding of the weights
                    nudged = {op: _nudged(x, spacing, random) for op, x in probes.items()}
                    allowed = allowed + 30 * _largest(_result(a, regions[0], nudged) - ours)
                    fitting = _fitting(layouts, ours, theirs, allowed, False)
                if not fitting:
                    loose = _SUBTLE * (np.abs(ours) + typical) + floor
                    return Outcome(None, bool(_fitting(layouts, ours, theirs, loose, spread == 1)))
            telling = np.isfinite(ours).any() if is_float(a.op.dtype) else (ours != ours.flat[0]).any() or rounds > 1
            layouts, informative = fitting, informative or bool(telling)
        return Outcome(layouts[0]) if informative else None

    def _carried(self, op: Op, probe: Array) -> Array:
        other = self._partner[op]
        array = (self.layouts[op] or KEPT).apply(probe, other.shape)
        return array.astype(np.float64) if is_float(other.dtype) else cast(array, other.dtype)

    def _draw(self, op: Op, spread: Spread, random: np.random.Generator) -> Array:
        seen = self._native.arrays.get(op)
        if spread is None:
            return self._native.arrays[op]
        if seen is not None and is_integer(op.dtype) and op.kind != "input" and not is_mask(op, seen):
            return seen  # computed indices keep to rules that random ones would break
        if is_mask(op, seen):
            mask = random.random(op.shape or 1) < 0.7
            mask[..., 0] |= mask.shape[-1] > 1  # spellings of attention differ on rows that are masked whole
            return cast(mask.reshape(op.shape), "float64" if is_float(op.dtype) else op.dtype)
        if seen is not None and not (is_float(op.dtype) and is_float(self._partner[op].dtype)):
            return cast(random.integers(min(int(seen.min()), 0), int(seen.max()) + 1, op.shape), op.dtype)
        drawn = random.choice(spread, op.shape) if isinstance(spread, tuple) else random.normal(0, spread, op.shape)
        return np.asarray(np.clip(drawn, *bounds(op)))


def _spreads(regions: tuple[Region, Region]) -> list[Spread]:
    """Where both sides compare numbers, or look for infinities, the exact cases matter too."""
    spreads: list[Spread] = [*_SCALES, _POSITIVE]
    if all(is_elementwise(op.kind) or op.kind == "output" for side in regions for op in side.ops):
        spreads.append(_HUGE)
    if all(any(op.dtype == "bool" for op in side.ops) for side in regions):
        unbounded = any(op.kind in ("isinf", "isnan") for side in regions for op in side.ops)
        spreads.append((*_TIES, np.inf, -np.inf, np.nan) if unbounded else _TIES)
    return spreads


def _result(root: Edge, ops: Region, probes: Mapping[Op, Array]) -> Array:
    result = evaluation.seen_through(root, evaluation.run(ops.ops, dict(probes))[root.op])
    return result.astype(np.result_type(result, np.float64), copy=False)


def _nudged(probe: Array, spacing: float, random: np.random.Generator) -> Array:
    return probe * (1 + spacing * random.standard_normal(probe.shape)) if probe.dtype.kind == "f" else probe


def _typical(x: Array) -> float:
    """The size of an ordinary element. The huge numbers of a mask do not count."""
    sizes = np.abs(x[np.abs(x) < 1e30])
    return float(sizes.mean()) if sizes.size else 0.0


def _largest(x: Array) -> float:
    return float(np.abs(x[np.isfinite(x)]).max(initial=0))


def _orders(a: Sizes, b: Sizes) -> Iterator[Layout]:
    """The rearrangements to try: none, then each order of either side's axes."""
    found = [KEPT]
    for shape, backwards in ((squeezed(a), False), (squeezed(b), True)) if -1 not in a + b else ():
        for perm in islice(permutations(range(len(shape))), _MOST_ORDERS):
            found.append(transposition(shape, perm).inverse if backwards else transposition(shape, perm))
    return iter(dict.fromkeys(found))


def _fitting(layouts: Iterable[Layout], a: Array, b: Array, allowed: Array, strict: bool) -> list[Layout]:
    """Unless `strict`, elements that overflowed on either side are passed over."""

    def agree(x: Array, y: Array, room: Array) -> bool:
        with np.errstate(all="ignore"):
            finite = np.isfinite(x) & np.isfinite(y)
            alike = (x == y) | (np.isnan(x) & np.isnan(y)) | (not strict)
            return bool(np.where(finite, np.abs(x - y) <= room, alike).all())

    def fits(layout: Layout, part: slice) -> bool:
        x, room = (z.reshape(layout.shape).transpose(layout.perm) if layout.moves else z for z in (a, allowed))
        return agree(x.flat[part], b.flat[part], room.flat[part])

    allowed = np.asarray(allowed)
    return [
        layout for layout in layouts if fits(layout, slice(0, None, a.size // 61 + 1)) and fits(layout, slice(None))
    ]
