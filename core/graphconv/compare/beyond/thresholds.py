"""Finds the size of input at which Python code takes another way, as `if x.max().item() > 100:` does.

A trace holds the number that the code read, but not the 100. So the input is scaled until a trace changes. If only
one net's trace has changed just beyond that point, the nets have other thresholds. The same search finds a narrow
band, as in `if 50 < x.max() < 51:`.
"""

import math
from collections.abc import Hashable, Iterator, Sequence

import numpy as np

from graphconv.compare.beyond.conditions import traced_on
from graphconv.compare.examination import Examination
from graphconv.compare.numeric.inputs import Variation, is_binary
from graphconv.errors import GraphconvError
from graphconv.ir import Array, Graph
from graphconv.passes import scalar

_FARTHEST = math.log(1e12)
_MARGIN = 1e-4
"""Of the logarithm of the factor. Closer to a threshold than this, rounding alone could set the nets apart."""
_MOST_NODES = 2000
"""The search takes up to 40 traces of each net, which is too slow for larger ones."""


def beyond_thresholds(first: Examination, places: Sequence[int]) -> Iterator[Variation]:
    """For each input at `places`, a multiple just beyond the nearest threshold above the example, and below it."""
    if any(len(graph.nodes) > _MOST_NODES for graph in first.graphs):
        return
    for place in places:
        array = first.inputs[0][place]
        if array.dtype.kind in "iuf" and not is_binary(array):
            yield from _Search(first, place).variations()


class _Search:
    """Bisects the logarithm of the factor on one input."""

    def __init__(self, first: Examination, place: int) -> None:
        self._first, self._place = first, place
        # Code that computes with the number that it read has other constants for every input.
        self._minds_numbers = self._path(0, True) == self._path(10 * _MARGIN, True)

    def variations(self) -> Iterator[Variation]:
        home = self._path(0, self._minds_numbers)
        for end in (_FARTHEST, -_FARTHEST):
            if self._path(end, self._minds_numbers) == home:
                continue
            inside, outside = 0.0, end
            while abs(outside - inside) > _MARGIN:
                middle = (inside + outside) / 2
                is_inside = self._path(middle, self._minds_numbers) == home
                inside, outside = (middle, outside) if is_inside else (inside, middle)
            beyond = outside + math.copysign(_MARGIN, end)
            name = self._first.graphs[0].inputs[self._place].name
            yield Variation(f"{name} times {math.exp(beyond):.5g}", self._scaled(beyond), is_far=True)

    def _scaled(self, logarithm: float) -> list[Array]:
        arrays = list(self._first.inputs[0])
        array = arrays[self._place]
        scaled = array.astype(np.float64) * math.exp(logarithm)
        if array.dtype.kind != "f":
            scaled = np.rint(scaled).clip(np.iinfo(array.dtype).min, np.iinfo(array.dtype).max)
        with np.errstate(all="ignore"):
            arrays[self._place] = np.asarray(scaled).astype(array.dtype)
        return arrays

    def _path(self, logarithm: float, with_numbers: bool) -> Hashable:
        """What both nets do on that multiple of the input. None if one of them does not take it."""
        inputs = self._first.for_both(self._scaled(logarithm))
        try:
            return tuple(_outline(graph, with_numbers) for graph in map(traced_on, self._first.graphs, inputs))
        except GraphconvError:
            return None


def _outline(graph: Graph, with_numbers: bool) -> Hashable:
    steps = [step for node in graph.nodes for step in node.steps]
    numbers = [(step.attrs, *map(scalar, step.inputs)) for step in steps] if with_numbers else []
    return tuple(step.kind for step in steps), repr(numbers)
