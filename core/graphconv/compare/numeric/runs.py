"""Runs both nets, each in its own way, on one input, and hands out the results of their ops."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np

from graphconv.compare.view.ops import Net, Op, may_be_equal, reshape_target
from graphconv.errors import GraphconvError
from graphconv.ir import Array, Value
from graphconv.loading import execute

_KEPT_BYTES = 2**25
"""Of each net's results. Beyond this they are dropped, and the net runs again if they are needed again."""


class Summary(NamedTuple):
    """Figures of a tensor that no rearrangement changes."""

    size: int
    deviation: float
    others: tuple[float, ...]

    def is_like(self, other: "Summary", tolerance: float) -> bool:
        pairs = zip((self.deviation, *self.others), (other.deviation, *other.others), strict=True)
        return self.size == other.size and all(abs(x - y) <= tolerance * max(abs(x), self.deviation) for x, y in pairs)


def summarise(array: Array) -> Summary:
    with np.errstate(all="ignore"):
        x = array.real.astype(np.float32).ravel()
        x = x if np.isfinite(x.sum()) else x[np.abs(x) < 1e30]
        if not x.size:
            return Summary(array.size, 0.0, (0.0,) * 4)
        others = (x.mean(dtype=np.float64), np.abs(x).mean(dtype=np.float64), x.min(), x.max())
        return Summary(array.size, float(x.std(dtype=np.float64)), tuple(map(float, others)))


class Runs:
    def __init__(self, nets: Sequence[Net], inputs: Sequence[Sequence[Array]], is_given: bool) -> None:
        self._nets, self.inputs = nets, inputs
        self.is_given = is_given
        """Whether the inputs are the user's, and not made up."""
        self.failures: dict[int, str] = {}
        """By side, why a net did not run to its end."""
        self._kept: dict[Op, Array] = {}
        self._whole: dict[int, list[Op]] = {}
        """By side, the ops in the order of the run, if all their results are kept."""

    @cached_property
    def summaries(self) -> dict[Op, Summary]:
        found = {}
        for side in (0, 1):
            order, room = [], _KEPT_BYTES
            for op, array in self._run(side):
                found[op] = summarise(array)
                order.append(op)
                room -= array.nbytes
                if room >= 0 or array.dtype.kind in "biu":
                    self._kept[op] = array
            if room >= 0:
                self._whole[side] = order
        return found

    def seen(self, op: Op) -> Array | None:
        """An op's result, if it is still at hand."""
        return self._kept.get(op) if op in self.summaries else None

    def results(self, side: int) -> Iterator[tuple[Op, Array]]:
        if side in self._whole:
            return ((op, self._kept[op]) for op in self._whole[side])
        return self._run(side)

    def _run(self, side: int) -> Iterator[tuple[Op, Array]]:
        net = self._nets[side]
        wanted: defaultdict[Value, list[Op]] = defaultdict(list)
        for op in net.ops:
            if op.native:
                wanted[op.native.value].append(op)
        try:
            for node, arrays in execute(net.graph, self.inputs[side]):
                for value, array in zip(node.outputs, arrays, strict=False):
                    for op in wanted.get(value, ()):
                        if (result := _as_result(op, array)) is not None:
                            yield op, result
        except GraphconvError as error:
            self.failures[side] = str(error)


def _as_result(op: Op, array: Array) -> Array | None:
    """An array of the native run, laid out as the op's result. None if the run did not give it."""
    assert op.native is not None
    value, restore, layout = op.native
    if array.dtype.kind not in "biufc" or (value.shape is not None and not may_be_equal(value.shape, array.shape)):
        return None
    array = restore(array) if restore else array
    if not layout.moves and may_be_equal(array.shape, op.shape):
        return array
    try:
        return layout.inverse.apply(array, reshape_target(op.shape))
    except ValueError:
        return None


class Cursor:
    """Runs one net only as far as the results that are asked for, and holds each only until it is dropped."""

    def __init__(self, net: Net, results: Iterator[tuple[Op, Array]], wanted: set[Op]) -> None:
        self._results, self._wanted = results, wanted
        self._places = {node: place for place, node in enumerate(net.graph.nodes)}
        self._reached = -1
        self.held: dict[Op, Array] = {}

    def _place(self, op: Op) -> int:
        producer = op.native.value.producer if op.native else None
        return self._places.get(producer, -2) if producer else -2

    def get(self, op: Op) -> Array | None:
        while op not in self.held and self._reached <= self._place(op):
            arrived, array = next(self._results, (None, None))
            if arrived is None or array is None:
                break
            self._reached = self._place(arrived) if arrived.kind != "input" else -1
            if arrived in self._wanted:
                self.held[arrived] = array
        return self.held.get(op)

    def finish(self) -> None:
        """Run to the end, since a failure there counts too."""
        for _ in self._results:
            pass
