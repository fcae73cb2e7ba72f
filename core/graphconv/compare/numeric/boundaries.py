"""The places at which an op changes its behaviour, and whether the probes have been there.

Random probes never meet a tie or a clamp at 10,000. So two regions only count as sampled if the probes met each
boundary in them, or if the other region has the same boundary. A comparison must have given both answers in any case.
"""

from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from graphconv.compare.numeric.evaluation import ROUNDINGS
from graphconv.compare.view.constants import Constant
from graphconv.compare.view.ops import Edge, Op, has_trait
from graphconv.compare.view.stages import folded
from graphconv.ir import Array, all_steps
from graphconv.ir.dtypes import bits, is_float, is_integer
from graphconv.ops import Trait

_NO_BOUND = 1e38
_NARROWEST_INDEX = 32


def _ordering(a: Array, b: Any, **_: Any) -> list[Array]:
    return [a < b, a == b, a > b]


def _clip(x: Array, min: float | None, max: float | None) -> list[Array]:
    below = [] if min is None or min < -_NO_BOUND else [x < min]
    return below + ([] if max is None or max > _NO_BOUND else [x > max])


def _ties(x: Array, axis: int, **_: Any) -> list[Array]:
    return [np.diff(np.sort(x, axis), axis=axis) == 0] if x.shape[axis] > 1 else []


def _division(a: Array, b: Array) -> list[Array]:
    return [(a * 1.0 * b < 0) & (a % b != 0), a % b == 0]


_CASES: dict[str, Callable[..., list[Array]]] = {
    **dict.fromkeys(("less", "less_equal", "greater", "greater_equal"), _ordering),
    **dict.fromkeys(("equal", "not_equal"), lambda a, b: [a == b, a != b]),
    **dict.fromkeys(("max", "min"), lambda a, b: [a < b, a > b]),
    **dict.fromkeys(("floor", "ceil", "trunc"), lambda x: [x < 0, x % 1 == 0]),
    **dict.fromkeys(("floor_div", "trunc_div", "mod", "fmod"), _division),
    **dict.fromkeys(("arg_reduce", "top_k"), _ties),
    "round": lambda x: [x % 2 == 0.5, x % 2 == 1.5],
    "sign": lambda x: _ordering(x, 0),
    "abs": lambda x: [] if x.dtype.kind == "c" else [x < 0],
    "clip": _clip,
    "threshold": lambda x, threshold, **_: _ordering(x, np.float32(threshold)),
    "shrink": lambda x, lambd, **_: _ordering(np.abs(x), np.float32(lambd)),
    "isnan": lambda x: [np.isnan(x)],
    "isinf": lambda x: [np.isinf(x)],
    "if": lambda condition, *_: [condition, ~condition],
}
"""For each kind that has boundaries, the conditions that some element of some probe must meet."""


def has_boundaries(op: Op) -> bool:
    return op.kind in _CASES or op.kind in ROUNDINGS or op.kind == "cast"


def looks_for_nan(op: Op) -> bool:
    """`x != x` is one way to."""
    with_itself = len(op.edges) == 2 and op.edges[0].key == op.edges[1].key
    return op.kind in ("isnan", "isinf") or (with_itself and has_trait(op.kind, Trait.COMPARISON))


def lossy_casts(ops: Iterable[Op]) -> Counter[str | None]:
    """The float types that the ops round to. That changes the numbers by more than probes need to show."""
    return Counter(
        op.dtype
        for op in ops
        if op.kind == "cast" and op.edges and is_float(op.dtype) and is_float(op.edges[0].op.dtype)
    )


def numbers_in(op: Op) -> Iterator[float]:
    """The plain numbers among an op's attributes and constants."""
    yield from (value for value in op.attrs.values() if isinstance(value, float))
    if op.kind == "clip":
        yield from (value for value in op.attrs.values() if isinstance(value, int))
    if op.kind == "rescale":
        scale, shift, _ = folded(op.stages)
        yield from (float(scale.flat[0]), float(shift.flat[0]))
    for constant in op.inputs:
        if isinstance(constant, Constant) and constant.number is not None:
            yield constant.number
        elif isinstance(constant, Constant) and has_boundaries(op):
            yield from np.unique(constant.read().real)[:16].tolist()


def _signature(kind: str, attrs: Mapping[str, Any], numbers: Iterable[float] = ()) -> Hashable:
    telling = {key: value for key, value in attrs.items() if key not in ("axis", "keepdims", "k")}
    texts = (f"{value:.5g}" if type(value) in (int, float) else value for value in (*telling.values(), *numbers))
    return kind, *texts


def _looked_up_table(op: Op) -> Constant | None:
    table, indices = op.inputs if op.kind == "gather" else (None, None)
    return table if isinstance(table, Constant) and isinstance(indices, Edge) else None


class Coverage:
    """Watches the runs of one region."""

    def __init__(self, ops: Sequence[Op], bounds: Callable[[Op], tuple[float, float]]) -> None:
        self._ops, self._bounds = ops, bounds
        self._unmet: dict[Op, set[int]] = {}
        self._rows: defaultdict[Op, set[int]] = defaultdict(set)
        self._answers: defaultdict[Op, set[bool]] = defaultdict(set)
        """Whether each comparison has given true, and false."""

    def watch(self, op: Op, arrays: Sequence[Any], result: Array) -> Array:
        if has_trait(op.kind, Trait.COMPARISON) and result.size:
            self._answers[op].update((bool(result.any()), bool(result.all())))
        if table := _looked_up_table(op):
            self._rows[op].update((arrays[1].astype(np.int64) % table.shape[op.attrs["axis"]]).flat)
        elif has_boundaries(op) and self._unmet.get(op, True):
            cases = self._cases(op, arrays, result)
            unmet = {number for number, case in enumerate(cases) if not np.any(case)}
            if op not in self._unmet:
                self._unmet[op] = unmet - self._impossible(op, arrays)
            self._unmet[op] &= unmet
        return result

    def _impossible(self, op: Op, arrays: Sequence[Any]) -> set[int]:
        """The cases that the range of the op's one input rules out, as for the absolute value of a sigmoid."""
        is_simple = op.kind in ("abs", "sign", "clip", "floor", "ceil") or has_trait(op.kind, Trait.COMPARISON)
        if not is_simple or len(op.edges) != 1 or any(each.number is None for each in op.constants):
            return set()
        source = op.edges[0].op
        near = [np.float32(number) + step for number in (0.0, *numbers_in(op)) for step in (-1, 0, 1)]
        tried = np.clip([-np.inf, np.inf, *near], *self._bounds(source))
        tried = tried if is_float(source.dtype) else np.rint(tried)
        operands = [tried if isinstance(each, Edge) else x.flat[0] for each, x in zip(op.inputs, arrays, strict=True)]
        return {number for number, case in enumerate(self._cases(op, operands, tried)) if not np.any(case)}

    def _cases(self, op: Op, arrays: Sequence[Any], result: Array) -> list[Array]:
        if op.kind == "cast":
            is_wide_enough = arrays[0].dtype.kind in "iu" and (bits(op.dtype) or 0) >= _NARROWEST_INDEX
            return [result != arrays[0]] if is_integer(op.dtype) and not is_wide_enough else []
        return _CASES[op.kind](*arrays, **op.attrs) if op.kind in _CASES and not looks_for_nan(op) else [result]

    def has_unseen_side(self) -> bool:
        """Whether a comparison has only ever given one answer, so that what follows the other was never run."""
        return any(len(answers) < 2 and self._unmet.get(op) for op, answers in self._answers.items())

    def signatures(self) -> tuple[Counter[Hashable], Counter[Hashable]]:
        """Those of all the region's boundaries, and of the ones that the probes have not met."""
        every: Counter[Hashable] = Counter()
        unmet: Counter[Hashable] = Counter()
        for op in self._ops:
            bodies = op.step.regions if op.step else ()
            inner = [_signature(x.kind, x.attrs) for body in bodies for x in all_steps(body) if x.kind in _CASES]
            every.update(inner)
            unmet.update(inner)
            if table := _looked_up_table(op):
                signature: Hashable = hash(table.read().tobytes())
                is_met = len(self._rows[op]) == table.shape[op.attrs["axis"]]
            elif has_boundaries(op):
                constants = (each.number for each in op.constants if each.number is not None)
                signature, is_met = _signature(op.kind, op.attrs, constants), not self._unmet.get(op, True)
            else:
                continue
            every[signature] += 1
            unmet[signature] += not is_met
        return every, unmet


def all_met(a: Coverage, b: Coverage) -> bool:
    if a.has_unseen_side() or b.has_unseen_side():
        return False
    (every_a, unmet_a), (every_b, unmet_b) = a.signatures(), b.signatures()
    return not (unmet_a - every_b) and not (unmet_b - every_a)
