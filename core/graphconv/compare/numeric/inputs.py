"""Inputs for the whole nets: the same numbers for both, and variations that go where the example did not."""

import math
from collections.abc import Collection, Iterator, Mapping, Sequence
from itertools import combinations, islice
from typing import NamedTuple

import numpy as np

from graphconv.compare.view.axes import likely_layout
from graphconv.compare.view.ops import Net, Op
from graphconv.ir import Array, Node
from graphconv.ir.dtypes import cast
from graphconv.ops.seeded import seeded_inputs

_MOST_NUMBERS = 6
_SEEDS = 4
_FAR_FACTORS = (1e6, 1e3, 1e-6)


def inputs_for_both(nets: Sequence[Net], partner: Mapping[Op, Op], given: Mapping[Node, Array]) -> list[list[Array]]:
    """The net that was given inputs leads, or else the one that was traced, or else A. The other gets its numbers."""
    graphs = [net.graph for net in nets]
    order = sorted((0, 1), key=lambda i: (given.keys().isdisjoint(graphs[i].inputs), graphs[i].source.example is None))
    found: dict[Op, Array] = {}
    for net in (nets[side] for side in order):
        for op in net.inputs:
            other = found.get(partner[op]) if op in partner else None
            array = given.get(op.nodes[0]) if other is None else carried(other, op)
            if array is not None:
                found[op] = array
        if not all(op in found for op in net.inputs):
            example = net.graph.source.example
            found = dict(zip(net.inputs, example() if example else seeded_inputs(net.graph), strict=True)) | found
    return [[found[op] for op in net.inputs] for net in nets]


def carried(array: Array, op: Op) -> Array | None:
    """The other net's array as the input `op` takes it. None if it does not fit."""
    layout = likely_layout(array.shape, op.shape)
    with np.errstate(all="ignore"):
        return None if layout is None else cast(layout.apply(array, op.shape), op.dtype).copy()


class Variation(NamedTuple):
    words: str
    """How it differs from the example, to follow "for"."""
    arrays: list[Array]
    is_extreme: bool = False
    """It holds zeros alone, huge numbers, infinities or NaN, on which a loop might never end."""
    is_far: bool = False
    """Its numbers are so large or small that the nets' own results say little."""


def is_binary(array: Array) -> bool:
    return array.size > 1 and array.dtype.kind in "biuf" and bool(((array == 0) | (array == 1)).all())


def variations(
    net: Net, arrays: Sequence[Array], places: Collection[int], numbers: Sequence[float]
) -> Iterator[Variation]:
    """The inputs at `places` change, one at a time and then all at once. `numbers` are bounds to be met."""
    bounds = [number for number in dict.fromkeys(numbers) if math.isfinite(number)][:_MOST_NUMBERS]
    yield from _alike(net, arrays, places)
    for place in sorted(places, key=lambda place: not is_binary(arrays[place])):
        yield from (_changed(net, arrays, place, *each) for each in _ordinary(arrays[place], bounds))
    keeps = [place not in places or is_binary(array) for place, array in enumerate(arrays)]
    for seed in range(1, _SEEDS + 1):
        choices = zip(arrays, seeded_inputs(net.graph, seed), keeps, strict=True)
        yield Variation("other random inputs", [old if keep else new for old, new, keep in choices])


def extreme_variations(net: Net, arrays: Sequence[Array], places: Collection[int]) -> Iterator[Variation]:
    for place in places:
        yield from (_changed(net, arrays, place, *each)._replace(is_extreme=True) for each in _extreme(arrays[place]))


def _changed(net: Net, arrays: Sequence[Array], place: int, words: str, numbers: Array) -> Variation:
    with np.errstate(all="ignore"):
        array = np.array(np.broadcast_to(numbers, arrays[place].shape)).astype(arrays[place].dtype)
    return Variation(f"{net.inputs[place].nodes[0].name} {words}", [*arrays[:place], array, *arrays[place + 1 :]])


def _alike(net: Net, arrays: Sequence[Array], places: Collection[int]) -> Iterator[Variation]:
    """Code may take a short cut where two inputs are equal, which no random numbers are."""
    for i, j in islice(combinations(places, 2), _MOST_NUMBERS):
        if (arrays[i].shape, arrays[i].dtype) == (arrays[j].shape, arrays[j].dtype) and arrays[i].dtype.kind == "f":
            names = (net.inputs[place].nodes[0].name for place in (j, i))
            yield Variation(" equal to ".join(names), [*arrays[:j], arrays[i].copy(), *arrays[j + 1 :]])


def far_variations(net: Net, arrays: Sequence[Array], places: Collection[int]) -> Iterator[Variation]:
    for place in places:
        for factor in _FAR_FACTORS if arrays[place].dtype.kind == "f" else ():
            scaled = arrays[place].astype(np.float64) * factor
            yield _changed(net, arrays, place, f"times {factor:g}", scaled)._replace(is_far=True)


def _ordinary(x: Array, bounds: Sequence[float]) -> Iterator[tuple[str, Array]]:
    if not x.size or x.dtype.kind not in "biuf":
        return
    if is_binary(x) and x.all():
        yield "with zeros at its end", x * (np.arange(x.shape[-1]) < max(2 * x.shape[-1] // 3, 1))
    elif is_binary(x):
        yield "of all ones", np.ones_like(x)
    if x.dtype.kind == "b":
        yield "negated", ~x
        return
    is_float = x.dtype.kind == "f"
    if is_binary(x) and not is_float and all(abs(bound) <= 1 for bound in bounds):
        return
    yield "255 times as large", x * 255.0
    if is_float:
        yield "100 times as small", x / 100
    yield "negated", -1.0 * x
    every_other = np.arange(x.size).reshape(x.shape) % 2 == 0
    largest = float(np.abs(x).max()) or 1.0
    for bound in bounds:
        yield f"holding {bound:.6g}", np.where(every_other, bound, x)
        if bound:
            yield f"reaching just beyond {bound:.6g}", x * (1.05 * abs(bound) / largest)
            yield f"reaching well beyond {bound:.6g}", x * (30 * abs(bound) / largest)
            yield f"filled with {bound:.6g}", np.array(bound)
    if is_float:
        yield "without its signs", np.abs(x)
        yield "rounded to halves", np.round(2 * x) / 2


def _extreme(x: Array) -> Iterator[tuple[str, Array]]:
    if x.size and x.dtype.kind in "biuf":
        yield "of all zeros", np.zeros_like(x)
    if x.size and x.dtype.kind == "f":
        first = np.arange(x.size).reshape(x.shape) == 0
        yield "a million times as large", x * 1e6
        yield "a million times as small", x * 1e-6
        yield "holding an infinity", np.where(first, np.inf, x)
        yield "holding NaN", np.where(first, np.nan, x)
