"""What the nets' own values say: the error of each pair, and whether the values bear the structure out.

Both nets run side by side, and a result is dropped once the pairs that read it have been measured.
"""

import math
from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from graphconv.compare.check.context import Context
from graphconv.compare.check.evidence import Cause, Check, Evidence, Finding, Measurement, Offset
from graphconv.compare.numeric.evaluation import Evaluator, is_discrete, is_runnable
from graphconv.compare.numeric.runs import Cursor, Runs
from graphconv.compare.view.ops import Op, has_trait, region
from graphconv.errors import GraphconvError
from graphconv.ir import Array
from graphconv.ops import Trait

_NOISE_STEPS = 1000
_JUMP = 10
"""How many times the error that reaches an op may grow in it, before the op is suspected."""
_MOST_REPLAYED = 24
MOST_DB = 300.0
"""The ratio of signal to noise that stands for no noise at all."""


class Distance(NamedTuple):
    largest: float
    share: float
    """The largest difference as a share of the largest value."""
    sqnr_db: float


def distance(a: Array, b: Array) -> Distance:
    """Like infinities and NaNs do not differ."""
    kind = np.result_type(a, b, np.float32)
    a, gaps = a.astype(kind, copy=False).ravel(), np.abs(np.subtract(a, b, dtype=kind)).ravel()
    largest = float(gaps.max()) if gaps.size else 0.0
    if not math.isfinite(largest):
        b = b.ravel()
        gaps = np.nan_to_num(np.where((a == b) | (np.isnan(a) & np.isnan(b)), 0, gaps), nan=np.inf, posinf=np.inf)
        largest = float(gaps.max())
    if not largest:
        return Distance(0.0, 0.0, MOST_DB)
    sizes = np.abs(a)
    scale = float(sizes.max())
    if not scale < 1e30:  # the huge numbers of a mask do not count
        sizes = sizes[sizes < 1e30]
        scale = float(sizes.max(initial=0))
    if not scale or math.isinf(largest):
        return Distance(largest, math.inf, -MOST_DB)
    sizes, gaps = sizes / scale, gaps / largest
    power = 10 * math.log10(float(sizes.dot(sizes)) / float(gaps.dot(gaps))) + 20 * math.log10(scale / largest)
    return Distance(largest, largest / scale, min(max(power, -MOST_DB), MOST_DB))


class ValueCheck:
    def __init__(self, context: Context, runs: Runs, spacing: float, precise_side: int | None) -> None:
        """`spacing` is that of the coarser net. If one is more precise, it shows the error that each layer adds."""
        self._context, self._runs, self._precise_side = context, runs, precise_side
        self._noise = context.options.relative(4 * spacing, _NOISE_STEPS)
        self._drift: dict[Check, float] = {}
        self._first_jump: dict[Check, Check] = {}
        self._after_fault: set[Check] = set()
        self._cursors: list[Cursor] = []
        self._clips: dict[Check, tuple[float | None, float | None]] = {}
        """The pairs whose quantised side also does the work of the other side's next ReLU."""

    def run(self, checks: Sequence[Check]) -> None:
        """`checks` are those that count for the verdict."""
        nets = self._context.nets
        own = [check for check in checks if check.a.op in nets[0].readers]
        for check in checks:  # those within a body are not measured, but their faults count
            is_faulty = not check.holds or not self._after_fault.isdisjoint(check.needs)
            if is_faulty and check.a.op not in nets[0].readers:
                self._after_fault.add(check)
        own.sort(key=lambda check: check.a.op.index)
        for check in own:
            if [finding.cause for finding in check.findings] == [Cause.ROUNDING]:
                self._clips[check.needs[0]] = check.ops[0].attrs["min"], check.ops[0].attrs["max"]
        last_use = {op: turn for turn, check in enumerate(own) for op in _read_by(check)}
        dropped: defaultdict[int, list[Op]] = defaultdict(list)
        for op, turn in last_use.items():
            dropped[turn].append(op)
        self._cursors = [Cursor(nets[side], self._runs.results(side), set(last_use)) for side in (0, 1)]
        with np.errstate(all="ignore"):
            for turn, check in enumerate(own):
                self._measure(check)
                for op in dropped.pop(turn, ()):
                    for cursor in self._cursors:
                        cursor.held.pop(op, None)
            for cursor in self._cursors:
                cursor.finish()

    def _arrays(self, check: Check) -> tuple[Array, Array] | None:
        """Both tensors, in B's layout."""
        layout = check.relation.layout
        if layout is None or (check.relation.is_guess and layout.moves):
            return None
        a, b = self._cursors[0].get(check.a.op), self._cursors[1].get(check.b.op)
        if a is None or b is None or a.size != b.size:
            return None
        b = check.b.seen(b)
        return self._clipped(check, layout.apply(check.a.seen(a), b.shape)), self._clipped(check, b)

    def _clipped(self, check: Check, array: Array) -> Array:
        return np.clip(array, *self._clips[check]) if check in self._clips else array

    def _measure(self, check: Check) -> None:
        drift = max((self._drift.get(need, 0.0) for need in check.needs), default=0.0)
        jump = next((self._first_jump[need] for need in check.needs if need in self._first_jump), None)
        if not self._after_fault.isdisjoint(check.needs) or has_trait(check.a.op.kind, Trait.RANDOM):
            self._after_fault.add(check)
        arrays = self._arrays(check)
        if arrays is None:
            self._drift[check] = drift if check.holds else math.inf
        else:
            error = distance(*arrays)
            self._drift[check] = share = self._share(check, error)
            has_jumped = share > max(self._noise, _JUMP * drift) and not has_trait(check.a.op.kind, Trait.RANDOM)
            added = (
                self._replayed(check, self._precise_side or 0, other_inputs=True)
                if self._isolates(check, drift)
                else None
            )
            check.measurement = Measurement(error.largest, error.sqnr_db, (added or error).sqnr_db)
            if [finding.cause for finding in check.findings] == [Cause.NO_RULE]:
                self._vouch(check, has_jumped, drift)
            elif has_jumped and check.holds and self._misses_own_rule(check):
                self._refute(check, Cause.VALUE)
            elif has_jumped and check.holds:
                jump = jump or check
            if check.a.op.kind == "output" and check.holds and check not in self._after_fault:
                self._guard_output(check, share, jump)
        if jump:
            self._first_jump[check] = jump
        if not check.holds:
            self._after_fault.add(check)

    def _isolates(self, check: Check, drift: float) -> bool:
        """Whether it is worth running the op again to tell its own error from that of its inputs."""
        return drift > 0 and (self._precise_side is not None or drift > self._noise)

    def _share(self, check: Check, error: Distance) -> float:
        """A saturated sigmoid is off by a share of its range, however small its values are."""
        if error.largest <= (self._context.options.atol or 0):
            return 0.0
        if error.share <= self._noise or not all(
            map(math.isfinite, bounds := self._context.nets[0].bounds(check.a.op))
        ):
            return error.share
        return min(error.share, error.largest / (min(bounds[1] - bounds[0], 1.0) or 1.0))

    def _refute(self, check: Check, cause: Cause, is_shown: bool = True, largest: float | None = None) -> None:
        assert check.measurement is not None
        a, b, facts = check.a.op, check.b.op, {"largest": largest or check.measurement.largest}
        check.conclude([Finding(cause, a.nodes, b.nodes, (a, b), facts, is_shown, Offset.NOTHING)])

    def _vouch(self, check: Check, has_jumped: bool, drift: float) -> None:
        """The same op of the same framework, without a rule, is sampled if its inputs and its results agree."""
        if has_jumped:
            self._refute(check, Cause.VALUE)
        elif drift <= _JUMP * self._noise:
            check.conclude([], Evidence.SAMPLED)

    def _misses_own_rule(self, check: Check) -> bool:
        """Whether either net's result is not what its steps give on its inputs. If not, rounding was magnified."""
        if is_discrete(check.a.op) or _masked_softmax(check.a.op):
            return False
        errors = (self._replayed(check, side, other_inputs=False) for side in (0, 1))
        return any(error and self._share(check, error) > _JUMP * self._noise for error in errors)

    def _replayed(self, check: Check, side: int, other_inputs: bool) -> Distance | None:
        """Run one side's ops on the values of the pairs before them, and hold the result against a net's own."""
        edge, context = (check.a, check.b)[side], self._context
        source = 1 - side if other_inputs else side
        held = self._cursors[source].held
        arrays = self._arrays(check)
        if arrays is None or check.relation.layout is None:
            return None

        def is_leaf(op: Op) -> bool:
            if op is edge.op or op not in context.checks or context.checks[op].measurement is None:
                return False
            return (context.partner[op] if other_inputs else op) in held

        def leaf_array(op: Op) -> Array:
            if not other_inputs:
                return held[op]
            layout = context.checks[op].relation.layout
            assert layout is not None
            shape = self._cursors[side].held[op].shape
            return (layout if side else layout.inverse).apply(held[context.partner[op]], shape)

        found = region(edge.op, is_leaf, _MOST_REPLAYED)
        if found is None or not all(map(is_runnable, found.ops)) or not all(map(is_leaf, found.leaves)):
            return None
        try:
            result = edge.seen(
                Evaluator(found.ops, wide=False).run({op: leaf_array(op) for op in found.leaves})[edge.op]
            )
            result = result if side else check.relation.layout.apply(result, arrays[1].shape)
            return distance(self._clipped(check, result), arrays[source])
        except (GraphconvError, ValueError, KeyError):
            return None

    def _guard_output(self, check: Check, share: float, jump: Check | None) -> None:
        """Nets whose outputs are far apart are never the same, even if no layer was found at fault."""
        assert check.measurement is not None
        if jump and _masked_softmax(jump.a.op) and share > self._noise:
            self._refute(jump, Cause.MASKED_ROWS, largest=check.measurement.largest)
        elif share > _JUMP**2 * self._noise and not (self._precise_side is not None and is_discrete(check.a.op)):
            self._refute(check, Cause.DRIFT, is_shown=False)
            check.findings[0].facts["since"] = jump and jump.a.op


def _read_by(check: Check) -> list[Op]:
    """The ops whose results measuring a check may need: its own, and those of the nearest measurable pairs before."""
    found, ring = [], [check]
    for _ in range(4):
        found += [edge.op for each in ring for edge in (each.a, each.b)]
        unmeasurable = [x for x in ring if x is check or not (x.a.op.native and x.b.op.native)]
        ring = [need for each in unmeasurable for need in each.needs]
    return found


def _masked_softmax(op: Op) -> bool:
    """Whether the op is the softmax of masked scores, or reads one. Frameworks differ on rows that are masked whole."""
    candidates = [op, *(edge.op for edge in op.edges)]
    scores = [each.edges[0].op for each in candidates if each.kind == "softmax" and each.edges]
    sources = [*scores, *(edge.op for each in scores for edge in each.edges)]
    return any(each.kind == "mask" or any(stage.is_mask for stage in each.stages) for each in sources)
