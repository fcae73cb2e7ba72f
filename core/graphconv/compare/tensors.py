"""Holds one stored tensor against another, and says in what way they differ."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from graphconv.compare.constants import Constant
from graphconv.compare.findings import Tolerance
from graphconv.compare.wording import shown
from graphconv.ir import Array

ROUNDING_STEPS = 32
"""Of float32, for a weight that has been through some arithmetic, such as folding."""
_SMALLEST_HALF = 2.0**-24
_FEW = 64
_GROSS = 1e-2


class Room(NamedTuple):
    """How far two elements may lie apart."""

    rtol: float
    atol: Array | float

    def misses(self, a: Array, b: Array) -> Array:
        with np.errstate(all="ignore"):
            far = ~(np.abs(a - b) - np.abs(a) * np.float32(self.rtol) <= self.atol)
            return np.asarray(far & (a != b) & ~(np.isnan(a) & np.isnan(b)) if far.any() else far)

    def fits(self, a: Array, b: Array) -> bool:
        return np.array_equal(a, b) or not self.misses(a, b).any()


def room_for(tolerance: Tolerance, *constants: Constant) -> Room:
    spacing = max(constant.spacing for constant in constants)
    quanta = [float(np.abs(x.quantum.read()).max()) for x in constants if x.quantum and x.quantum.available]
    floor = (_SMALLEST_HALF if spacing > 1e-6 else 1e-30) + 0.51 * sum(quanta) * (len(quanta) < len(constants))
    return Room(tolerance.relative(spacing, ROUNDING_STEPS), floor if tolerance.atol is None else tolerance.atol)


def numbers(constant: Constant) -> Array:
    array = constant.read()
    return array if array.dtype.kind in "fc" else array.astype(np.float64)


def is_gross(a: Array, b: Array) -> bool:
    """Whether they are so far apart that no probe of a region that uses them can miss it."""
    with np.errstate(all="ignore"):
        return bool(np.abs(a - b).mean() > _GROSS * np.abs(a).mean())


def _rearrangements(a: Array) -> Iterator[tuple[str, Array]]:
    """What porters do to a weight by mistake."""
    if a.ndim < 2 or a.size in a.shape:
        return
    yield "transposed", a.swapaxes(0, 1).reshape(a.shape)
    yield "reshaped where it should be transposed", a.reshape(a.shape[1], a.shape[0], *a.shape[2:]).swapaxes(0, 1)
    yield "with its inputs in reverse order" + " (as for BGR against RGB)" * (a.shape[1] == 3), a[:, ::-1]
    if a.ndim > 2:
        yield "with its kernel flipped", np.flip(a, tuple(range(2, a.ndim)))
        yield "in channels-last order", np.moveaxis(a, 1, -1).reshape(a.shape)
    if a.ndim > 3:
        yield "with its kernel's height and width swapped", a.swapaxes(-1, -2).reshape(a.shape)
        yield "in height, width, in, out order", np.moveaxis(a, (0, 1), (-1, -2)).reshape(a.shape)


def row_ratios(a: Array, b: Array) -> Array:
    """The factor that best turns each row of `a` into that of `b`."""
    a, b = (x.reshape(len(x), -1).astype(np.float64) for x in (a, b))
    with np.errstate(all="ignore"):
        return np.asarray(np.nan_to_num((a * b).sum(1) / (a * a).sum(1)))


def _kinship(what: str, a: Array, b: Array, room: Room) -> tuple[str, str] | None:
    """Each guess is tried on a few elements first, since most are wrong."""

    def gives(changed: Array) -> bool:
        return room.fits(changed.flat[:_FEW], b.flat[:_FEW]) and room.fits(changed, b)

    few = min(len(a), 2)
    if np.ndim(room.atol):
        room = room._replace(atol=float(np.max(room.atol)))
    for words, changed in _rearrangements(a):
        if gives(changed):
            return f"B's {what} is A's, {words}", ""
    if b.flat[0] == np.float16(a.flat[0]) and gives(a.astype(np.float16).astype(a.dtype)):
        return f"B's {what} is A's, rounded to float16", ""
    top = np.abs(a.flat[:_FEW]).argmax()
    factor = (b.flat[top] / a.flat[top]).item()
    if factor and room.fits(a.flat[:_FEW] * factor, b.flat[:_FEW]) and gives(a * factor):
        return f"B's {what} is A's times {shown(factor)}", "factor"
    if a.size > 2 * len(a) > 2 and all(
        room.fits(x * row_ratios(x, y).reshape(-1, *[1] * (a.ndim - 1)), y) for x, y in ((a[:few], b[:few]), (a, b))
    ):
        return f"the {what}s agree but for a factor on each channel, as from another scale or variance", "channels"
    if a.max() == b.max() and a.min() == b.min() and np.array_equal(np.sort(a, None), np.sort(b, None)):
        return f"B's {what} has A's elements in another order", "order"
    return None


def how_it_differs(what: str, a: Array, b: Array, room: Room) -> tuple[str, str]:
    """Words for two tensors of one shape that do not fit, and the finding's topic."""
    a, b = np.broadcast_arrays(a, b)
    if a.size == 1:
        return f"the {what} is {shown(a.item())} in A and {shown(b.item())} in B", "factor"
    with np.errstate(all="ignore"):
        misses = room.misses(a, b)
        wrong, largest = int(misses.sum()), np.abs(a - b).max(initial=0, where=misses)
        if wrong > 1 and np.isfinite(largest) and (found := _kinship(what, a, b, room)):
            return found
    for side, x in (("A", a), ("B", b)):
        if np.isnan(x).any():
            return f"{side}'s {what} holds NaN", ""
        if wrong > 1 and x.flat[0] in (0, 1) and (x == x.flat[0]).all():
            return f"{side}'s {what} is all {shown(x.flat[0].item())}, as if it had never been loaded", "other weights"
    if wrong == 1:
        at = np.argwhere(misses.squeeze())[0].tolist()
        ours, theirs = (shown(x[misses].item()) for x in (a, b))
        return f"one element of the {what} differs: {at} is {ours} in A and {theirs} in B", ""
    share = f"{wrong:,} of its {a.size:,} elements" if wrong < a.size else f"all its {a.size:,} elements"
    return f"the {what} differs in {share}, by up to {largest:.3g}", "other weights" if 2 * wrong > a.size else ""
