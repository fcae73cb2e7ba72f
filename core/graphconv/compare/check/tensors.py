"""Holds one stored tensor against another, and finds out in what way they differ."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from graphconv.compare.numeric.sampling import GROSS
from graphconv.compare.options import Options
from graphconv.compare.view.constants import FLOAT32_SPACING, Constant
from graphconv.ir import Array

_ROUNDING_STEPS = 32
"""Of float32, for a weight that has been through some arithmetic, such as folding."""
_SMALLEST_HALF = 2.0**-24
_FEW = 64
_CHUNK = 2**20
_GATE_ORDERS = {3: ((1, 0, 2),), 4: ((0, 2, 1, 3), (0, 3, 1, 2), (0, 2, 3, 1), (0, 1, 3, 2))}


class Tolerance(NamedTuple):
    rtol: float
    atol: Array | float

    def misses(self, a: Array, b: Array) -> Array:
        if a.dtype.kind in "biu" and b.dtype.kind in "biu":
            return np.asarray(a != b)
        with np.errstate(all="ignore"):
            far = ~(np.abs(np.subtract(a, b)) - np.abs(a) * np.float32(self.rtol) <= self.atol)
            return np.asarray(far & (a != b) & ~(np.isnan(a) & np.isnan(b)) if far.any() else far)

    def fits(self, a: Array, b: Array) -> bool:
        if a.dtype.kind not in "biufc" or b.dtype.kind not in "biufc":
            return bool(np.array_equal(a, b))
        if a.size > _CHUNK and len(a) > 1 and a.shape == b.shape and not np.ndim(self.atol):
            rows = max(_CHUNK * len(a) // a.size, 1)  # so that no temporary is as large as the weight
            return all(self.fits(a[row : row + rows], b[row : row + rows]) for row in range(0, len(a), rows))
        return bool((a == b).all()) or not self.misses(a, b).any()


def tolerance_for(options: Options, *constants: Constant) -> Tolerance:
    """A quantised weight may be off by half a step from one that is not."""
    spacing = max(constant.origin.spacing for constant in constants)
    scales = [scale for constant in constants for scale in constant.origin.quanta]
    floor = _SMALLEST_HALF if spacing > FLOAT32_SPACING else 1e-37
    if not all(constant.origin.quanta for constant in constants):
        floor += 0.51 * sum(float(np.abs(scale.array()).max()) for scale in scales)
    return Tolerance(options.relative(spacing, _ROUNDING_STEPS), floor if options.atol is None else options.atol)


class Mismatch(NamedTuple):
    how: str
    """The mistake that turns A's tensor into B's, such as `transposed`, or else `few` or `most`."""
    figures: tuple[Any, ...] = ()
    is_gross: bool = False
    """They are so far apart that no probe of a region that uses them can miss it."""


def mismatch(a: Array, b: Array, tolerance: Tolerance) -> Mismatch:
    """For two tensors that do not fit."""
    if a.dtype.kind not in "biufc" or b.dtype.kind not in "biufc":
        return Mismatch("text")
    a, b = np.broadcast_arrays(*(x if x.dtype.kind in "fc" else x.astype(np.float64) for x in (a, b)))
    with np.errstate(all="ignore"):
        how, *figures = _classify(a, b, tolerance)
        gap = np.abs(a - b).mean()
        return Mismatch(how, tuple(figures), bool(gap > GROSS * np.abs(a).mean() or np.isinf(gap)))


def _classify(a: Array, b: Array, tolerance: Tolerance) -> tuple[Any, ...]:
    if a.size == 1:
        return "number", a.item(), b.item()
    misses = tolerance.misses(a, b)
    wrong, largest = int(misses.sum()), float(np.abs(a - b).max(initial=0, where=misses))
    for side, x in enumerate((a, b)):
        if np.isnan(x).any():
            return "nan", side
        if wrong > 1 and x.flat[0] in (0, 1) and (x == x.flat[0]).all():
            return "unloaded", side, x.flat[0].item()
    if wrong == 1:
        return "element", np.argwhere(misses.squeeze())[0].tolist(), a[misses].item(), b[misses].item()
    rows = np.flatnonzero(misses.reshape(len(a), -1).any(1))
    if len(rows) == 1 and len(a) > 2:
        return "row", int(rows[0]), len(a), largest, [not x[rows[0]].any() for x in (a, b)]
    if np.isfinite(largest) and (found := _known_mistake(a, b, Tolerance(tolerance.rtol, np.max(tolerance.atol)))):
        return found
    return "most" if 2 * wrong > a.size else "few", wrong, a.size, largest


def _rearrangements(a: Array) -> Iterator[tuple[str, Array]]:
    """What porters do to a weight by mistake."""
    for gates, orders in _GATE_ORDERS.items():
        if len(a) % gates == 0 and len(a) > gates:
            yield from (("gates", np.concatenate([np.split(a, gates)[x] for x in order])) for order in orders)
    if a.ndim < 2 or a.size in a.shape:
        return
    yield "transposed", a.swapaxes(0, 1).reshape(a.shape)
    yield "reshaped", a.reshape(a.shape[1], a.shape[0], *a.shape[2:]).swapaxes(0, 1)
    yield "bgr" if a.shape[1] == 3 else "reversed", a[:, ::-1]
    if a.ndim > 2:
        yield "flipped", np.flip(a, tuple(range(2, a.ndim)))
        yield "channels last", np.moveaxis(a, 1, -1).reshape(a.shape)
    if a.ndim > 3:
        yield "height for width", a.swapaxes(-1, -2).reshape(a.shape)
        yield "hwio", np.moveaxis(a, (0, 1), (-1, -2)).reshape(a.shape)


def row_ratios(a: Array, b: Array) -> Array:
    """The factor that best turns each row of `a` into that of `b`."""
    a, b = (x.reshape(len(x), -1).astype(np.float64) for x in (a, b))
    with np.errstate(all="ignore"):
        return np.asarray(np.nan_to_num((a * b).sum(1) / (a * a).sum(1)))


def _known_mistake(a: Array, b: Array, tolerance: Tolerance) -> tuple[Any, ...] | None:
    """Each guess is tried on a few elements first, since most are wrong."""

    def gives(changed: Array) -> bool:
        return tolerance.fits(changed.flat[:_FEW], b.flat[:_FEW]) and tolerance.fits(changed, b)

    def differ_by_rows(x: Array, y: Array) -> bool:
        return tolerance.fits(x * row_ratios(x, y).reshape(-1, *[1] * (x.ndim - 1)), y)

    for how, changed in _rearrangements(a):
        if gives(changed):
            return (how,)
    if a.dtype.kind == "c":
        return None
    if b.flat[0] == np.float16(a.flat[0]) and gives(a.astype(np.float16).astype(a.dtype)):
        return ("rounded",)
    top = np.abs(a.flat[:_FEW]).argmax()
    factor = (b.flat[top] / a.flat[top]).item()
    if factor and tolerance.fits(a.flat[:_FEW] * factor, b.flat[:_FEW]) and gives(a * factor):
        return "factor", factor
    if a.size > 2 * len(a) > 2 and differ_by_rows(a[:2], b[:2]) and differ_by_rows(a, b):
        return ("channels",)
    if a.max() == b.max() and a.min() == b.min() and np.array_equal(np.sort(a, None), np.sort(b, None)):
        return ("order",)
    return None
