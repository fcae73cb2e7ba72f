"""Reads a run of reshapes and transposes as one rearrangement, and writes one in the fewest steps."""

import math
from collections.abc import Iterable
from typing import NamedTuple, TypeAlias

from graphconv.errors import UnknownError
from graphconv.ir import Dim, Shape, Step, Symbol, Value
from graphconv.passes.constants import Derived
from graphconv.passes.engine import Rewriter
from graphconv.passes.layout import KEPT, Layout, Sizes, chain, inverse, transposition, whole_axes

_LONGEST_RUN = 6
_PRIMES = tuple(2**exponent - 1 for exponent in (61, 89, 107, 127, 521, 607, 1279, 2203))

Move: TypeAlias = tuple[str, Sizes]
"""A `reshape` with its shape, or a `transpose` with its order of axes."""


class StandIns:
    """Numbers for open dimensions, so that layouts can be worked out with whole numbers alone.

    Each dimension gets a prime that is larger than any real size. It divides a size only where the dimension does.
    """

    def __init__(self, shapes: Iterable[Shape]) -> None:
        self._primes: dict[Symbol, int] = {}
        symbols = dict.fromkeys(dim for shape in shapes for dim in shape if isinstance(dim, Symbol))
        for dim in sorted(symbols, key=lambda dim: len(str(dim))):  # A factor is shorter than its multiples.
            self._number(dim)

    def numbers(self, shape: Shape) -> Sizes:
        return tuple(map(self._number, shape))

    def dims(self, sizes: Sizes) -> Shape:
        return tuple(map(self._dim, sizes))

    def _number(self, dim: Dim) -> int:
        number = 1
        for factor, prime in self._primes.items():
            while isinstance(dim, Symbol) and dim // factor * factor == dim:
                dim, number = dim // factor, number * prime
        if isinstance(dim, int):
            return number * dim
        if len(self._primes) == len(_PRIMES):
            raise UnknownError("there are too many open dimensions")
        self._primes[dim] = _PRIMES[len(self._primes)]
        return number * self._primes[dim]

    def _dim(self, size: int) -> Dim:
        dim: Dim = 1
        for factor, prime in self._primes.items():
            while size % prime == 0:
                dim, size = dim * factor, size // prime
        return dim * size


class View(NamedTuple):
    """A tensor that holds the elements of `source` in the order of `layout`."""

    source: Value
    layout: Layout
    steps: list[Step]
    """The reshapes and transposes that make it, in order."""
    stand_ins: StandIns
    """The numbers that `layout` has for open dimensions."""


def view_step(rw: Rewriter, value: Value) -> Step | None:
    """The reshape or transpose that makes `value`, be it in the program or behind a derived weight."""
    step = value.step if isinstance(value, Derived) else rw.made_by(value, "reshape", "transpose")
    return step if step is not None and step.kind in ("reshape", "transpose") else None


def plain_view(value: Value) -> View:
    """`value` as a view of itself."""
    return View(value, KEPT, [], StandIns([value.dims]))


def view_through(rw: Rewriter, last: Step) -> View:
    """The longest run of reshapes and transposes that ends with `last` and is one rearrangement."""
    run = [last]
    while len(run) < _LONGEST_RUN and (earlier := view_step(rw, run[-1].reads[0])):
        run.append(earlier)
    stand_ins = StandIns([last.outputs[0].dims, *(step.reads[0].dims for step in run)])
    total = math.prod(stand_ins.numbers(last.outputs[0].dims))
    view = View(last.outputs[0], KEPT, [], stand_ins)
    for step in run:
        source = step.reads[0]
        sizes = stand_ins.numbers(source.dims)
        layout = chain(transposition(sizes, step.attrs["perm"]) if step.kind == "transpose" else KEPT, view.layout)
        if layout is None or math.prod(sizes) != total:
            break
        view = View(source, layout, [step, *view.steps], stand_ins)
    return view


def fewest_moves(layout: Layout, source: Sizes, target: Sizes) -> list[Move]:
    """The reshapes and transposes that turn a tensor of shape `source` into one of `target`, laid out by `layout`."""
    if not layout.moves:
        before, perm = source, tuple(range(len(source)))
    elif (order := _axis_order(layout, source, target)) is not None:
        before, perm = source, order
    elif (order := _axis_order(layout.inverse, target, source)) is not None:
        before, perm = tuple(target[axis] for axis in order), inverse(order)
    else:
        before, perm = layout
    moves: list[Move] = []
    if before != source:
        moves.append(("reshape", before))
    if layout.moves:
        moves.append(("transpose", perm))
    if tuple(before[axis] for axis in perm) != target:
        moves.append(("reshape", target))
    return moves


def _axis_order(layout: Layout, source: Sizes, target: Sizes) -> Sizes | None:
    """The transposition of `source` that orders the elements as `layout` does, if no axis has to be split for it."""
    long_axes = whole_axes(layout, source, (math.prod(source),), [0])
    if long_axes is None:
        return None
    unit_axes = [axis for axis, size in enumerate(source) if size == 1]
    is_permutation = sorted(source) == sorted(target)
    longs, units = iter(long_axes), iter(unit_axes)
    return tuple(next(units if size == 1 else longs) for size in (target if is_permutation else source))


def emit_moves(rw: Rewriter, x: Value, moves: Iterable[Move], stand_ins: StandIns) -> Value:
    for kind, numbers in moves:
        x = rw.transpose(x, numbers) if kind == "transpose" else rw.reshape(x, stand_ins.dims(numbers))
    return x
