"""Tells whether two regions compute the same, by running both on the same probes.

The tolerance follows the conditioning of the regions. Where results differ by more than rounding, both run again with
jitter on every operand, and a difference only counts if it is larger than what that jitter causes.
"""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from itertools import islice, permutations
from typing import NamedTuple

import numpy as np

from graphconv.compare.numeric.boundaries import Coverage, all_met, lossy_casts
from graphconv.compare.numeric.evaluation import Evaluator, Values, is_discrete
from graphconv.compare.numeric.probes import Domain, Leaf, Probe, Prober
from graphconv.compare.options import Options
from graphconv.compare.view.constants import FLOAT32_SPACING
from graphconv.compare.view.ops import Edge, Net, Op, Region
from graphconv.errors import GraphconvError
from graphconv.ir import Array
from graphconv.ir.dtypes import cast, is_float
from graphconv.passes.layout import KEPT, Layout, Sizes, squeezed, transposition

ROUNDING_STEPS = 80
QUANTISED_SPACING = 2.0**-6
GROSS = 1e-2
_HUGE = 1e18
"""Beyond this, a mere product may overflow in one spelling and not in another."""
_UNDERFLOWING = 80.0
"""Beyond this, a probability may round to 0, and its logarithm be minus infinity, in one spelling alone."""
_ROUGH_INTEGERS = 2.0**22
"""Beyond this, one rounding of float32 can give another whole number."""
_FEWEST_PROBES = 4
_JITTERED_RUNS = 3
_MOST_ORDERS = 720
_REFUSALS = (GraphconvError, ValueError, IndexError, TypeError, ArithmeticError, MemoryError)


class Shared(NamedTuple):
    """A tensor that both regions read."""

    a: Op
    b: Op
    layout: Layout
    shape_b: Sizes
    leaf: Leaf


class Counterexample(NamedTuple):
    inputs: dict[Op, Array]
    """By the ops of A that the regions read."""
    at: float | None = None
    """For elementwise regions of one input, the number at which they differ."""
    results: tuple[complex, complex] | None = None


class Outcome(NamedTuple):
    layout: Layout | None
    """How B's result is a rearrangement of A's. None if the two differ."""
    is_gross: bool = False
    """They differ so much on ordinary numbers that no larger region can hide it."""
    counterexample: Counterexample | None = None
    is_slight: bool = False
    """They differ by so little that the ops after them could drown it."""


class _Side:
    def __init__(self, root: Edge, region: Region, net: Net) -> None:
        self.root, self.ops = root, region.ops
        self.evaluator, self.coverage = Evaluator(region.ops), Coverage(region.ops, net.bounds)

    def result(self, values: Values) -> Array:
        array = self.root.seen(values[self.root.op])
        return np.asarray(array, np.result_type(array, np.float64))


class Sampling:
    def __init__(
        self,
        nets: Sequence[Net],
        roots: Sequence[Edge],
        regions: Sequence[Region],
        shared: Sequence[Shared],
        options: Options,
    ) -> None:
        self._a, self._b = map(_Side, roots, regions, nets)
        self._shared, self._options = shared, options
        ops = regions[0].ops + regions[1].ops
        self._prober = Prober([each.leaf for each in shared], ops, roots[0].op.size or 1)
        origins = [constant.origin for op in ops for constant in op.constants]
        spacing = max((QUANTISED_SPACING if x.quanta else x.spacing for x in origins), default=FLOAT32_SPACING)
        self._rtol = options.relative(spacing, ROUNDING_STEPS)
        self._jitter = max(self._rtol / 8, 2 * spacing)
        self._random = np.random.default_rng(1)

    def run(self, watched: Sequence[Op] = (), needs_coverage: bool = True) -> Outcome | None:
        """None if the probes cannot tell. To agree, the result must also be seen to depend on each of `watched`."""
        layouts: list[Layout] | None = None
        unseen, count, varied = list(watched), 0, False
        for probe in self._prober.probes():
            leaves = self._leaves(probe)
            try:
                values = [side.evaluator.run(own, side.coverage.watch) for side, own in self._sides(leaves)]
                a, b = self._a.result(values[0]), self._b.result(values[1])
            except _REFUSALS:  # the probe lies outside some op's domain
                continue
            if a.size != b.size:
                return Outcome(None, is_gross=True)
            layouts = layouts or list(_orders(a.shape, b.shape))
            with np.errstate(all="ignore"):
                allowed = self._tolerance(a)
                fitting = self._fitting(layouts, a, b, allowed, probe)
                if not fitting:
                    allowed = allowed + 2 * self._noise(0, leaves[0], values[0], probe)
                    fitting = self._fitting(layouts, a, b, allowed, probe, self._noise(1, leaves[1], values[1], probe))
                if not fitting:
                    return self._refuted(layouts, a, b, allowed, probe)
                if probe.is_ordinary:
                    unseen = [op for op in unseen if not self._depends_on(op, leaves, (a, b))]
            layouts, count = fitting, count + 1
            varied = varied or bool(np.isfinite(a).any())
        if lossy_casts(self._a.ops) != lossy_casts(self._b.ops):
            return Outcome(None)
        if layouts is None or count < _FEWEST_PROBES or not varied or unseen:
            return None
        return Outcome(layouts[0]) if not needs_coverage or all_met(self._a.coverage, self._b.coverage) else None

    def _sides(self, leaves: Sequence[Values]) -> Iterable[tuple[_Side, Values]]:
        return zip((self._a, self._b), leaves, strict=True)

    def _leaves(self, probe: Probe) -> tuple[Values, Values]:
        pairs = list(zip(self._shared, probe.arrays, strict=True))
        ours = {each.a: _typed(array, each.a) for each, array in pairs}
        return ours, {each.b: _typed(each.layout.apply(array, each.shape_b), each.b) for each, array in pairs}

    def _tolerance(self, a: Array) -> Array:
        """A sum over many elements is off by a share of a typical one, however small it comes out."""
        floor = self._options.atol or 0.0
        if self._a.root.op.kind != "mask" and is_discrete(self._a.root.op) and is_discrete(self._b.root.op):
            is_rounded = any(each.leaf.domain is Domain.REAL for each in self._shared)
            return np.asarray(floor + self._rtol * np.where(is_rounded & (np.abs(a) > _ROUGH_INTEGERS), np.abs(a), 0))
        size = np.abs(a) + (0 if self._prober.is_elementwise else _typical(a))
        return np.asarray(self._rtol * size + floor + 1e-37)

    def _noise(self, which: int, leaves: Values, values: Values, probe: Probe) -> Array:
        """How far jitter moves each element of one side's result. On a boundary, it may not change a decision."""
        side = (self._a, self._b)[which]
        exact = side.result(values)

        def jitter(array: Array) -> Array:
            return np.asarray(array * (1 + self._jitter * self._random.standard_normal(array.shape)))

        def keep_decisions(op: Op, arrays: object, result: Array) -> Array:
            return values[op] if is_discrete(op) else result

        noise = np.zeros(exact.shape)
        for _ in range(_JITTERED_RUNS):
            try:
                moved = np.abs(side.result(side.evaluator.run(leaves, keep_decisions, jitter)) - exact)
            except _REFUSALS:
                continue
            noise = np.maximum(noise, np.nan_to_num(moved, nan=0, posinf=0))
        return noise if self._prober.is_elementwise or probe.is_ordinary else noise + noise.max(initial=0) / 4

    def _misses(self, a: Array, b: Array, allowed: Array, probe: Probe) -> Array:
        """Infinities and NaN on one side count, unless the probe or the other side's result is huge itself."""
        finite = np.isfinite(a), np.isfinite(b)
        far = finite[0] & finite[1] & (np.abs(a - b) > allowed)
        if self._prober.minds_nan or self._a.root.op.kind == "mask":
            return np.asarray(far | (~(finite[0] & finite[1]) & (a != b) & ~(np.isnan(a) & np.isnan(b))))
        largest = max((np.abs(x).max(initial=0) for x in probe.arrays if x.dtype.kind == "f"), default=0)
        if largest > _HUGE:
            return np.asarray(far)
        lone = (finite[0] != finite[1]) & (np.fmin(np.abs(a), np.abs(b)) < _HUGE)
        if largest > _UNDERFLOWING:
            lone &= (a != -np.inf) & (b != -np.inf)
        return np.asarray(far | lone)

    def _fitting(
        self, layouts: Sequence[Layout], a: Array, b: Array, allowed: Array, probe: Probe, noise_b: Array | None = None
    ) -> list[Layout]:
        def fits(layout: Layout, part: slice) -> bool:
            x, room = (z.reshape(layout.shape).transpose(layout.perm) if layout.moves else z for z in (a, allowed))
            more = 0 if noise_b is None else 2 * noise_b.flat[part]
            return not self._misses(x.flat[part], b.flat[part], room.flat[part] + more, probe).any()

        few = slice(0, None, a.size // 61 + 1)
        return [layout for layout in layouts if (len(layouts) == 1 or fits(layout, few)) and fits(layout, slice(None))]

    def _refuted(self, layouts: Sequence[Layout], a: Array, b: Array, allowed: Array, probe: Probe) -> Outcome:
        loose = GROSS * (np.abs(a) + _typical(a))
        share = min(self._misses(x.apply(a, b.shape), b, x.apply(loose, b.shape), probe).mean() for x in layouts[:24])
        is_gross = probe.is_ordinary and share > (0.25 if is_discrete(self._a.root.op) else 0.05)
        example = Counterexample(dict(zip((each.a for each in self._shared), probe.arrays, strict=True)))
        is_plain = (
            not any(edge.layout.moves for op in self._a.ops for edge in op.edges) and not self._a.root.layout.moves
        )
        if self._prober.is_elementwise and is_plain and [array.size for array in probe.arrays] == [a.size]:
            theirs = layouts[0].inverse.apply(b, a.shape)
            places = np.flatnonzero(self._misses(a, theirs, allowed, probe))
            if places.size:
                place = places[np.argmin(np.abs(np.abs(probe.arrays[0].flat[places]) - 1))]
                at, *results = (array.flat[place].item() for array in (probe.arrays[0].real, a, theirs))
                example = example._replace(at=float(at), results=(results[0], results[1]))
        return Outcome(None, bool(is_gross), example, is_slight=not share and not is_discrete(self._a.root.op))

    def _depends_on(self, watched: Op, leaves: Sequence[Values], results: Sequence[Array]) -> bool:
        """Whether a wrong value at this op would have shown in the result, or is drowned on the way there."""
        which = 0 if watched in self._a.ops else 1
        side, exact = (self._a, self._b)[which], results[which]

        def disturb(op: Op, arrays: object, result: Array) -> Array:
            if op is not watched:
                return result
            return np.asarray(result + 0.1 * _typical(result) * self._random.standard_normal(result.shape))

        try:
            moved = side.result(side.evaluator.run(leaves[which], disturb))
        except _REFUSALS:
            return True
        return moved.shape != exact.shape or bool((np.abs(moved - exact) > 30 * self._tolerance(exact)).any())


def _typed(array: Array, op: Op) -> Array:
    return array.astype(np.float64, copy=False) if is_float(op.dtype) else cast(array, op.dtype)


def _typical(x: Array) -> float:
    """The size of an ordinary element. The huge numbers of a mask do not count."""
    sizes = np.abs(x[np.abs(x) < 1e30])
    return float(sizes.mean()) if sizes.size else 0.0


def _orders(a: Sizes, b: Sizes) -> Iterator[Layout]:
    """The rearrangements to try: none, then each order of either side's axes."""
    ours, theirs = squeezed(a), squeezed(b)
    found = [KEPT]
    found += (transposition(ours, perm) for perm in islice(permutations(range(len(ours))), _MOST_ORDERS))
    found += (transposition(theirs, perm).inverse for perm in islice(permutations(range(len(theirs))), _MOST_ORDERS))
    return iter(dict.fromkeys(found))


def agrees_with(edge: Edge, region: Region, x: Array, formula: Callable[[Array], Array]) -> bool:
    """Whether a region of one input computes `formula` on `x`."""
    leaves: Mapping[Op, Array] = dict.fromkeys(region.leaves, x)
    try:
        result = edge.seen(Evaluator(region.ops).run(leaves)[edge.op])
        return bool(np.allclose(result.ravel(), formula(x).ravel(), 1e-6, 1e-6))
    except _REFUSALS:
        return False
