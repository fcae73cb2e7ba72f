"""Draws the probes for a pair of regions: random ones from tiny to huge, and ones that lie on each boundary."""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from enum import Enum, auto
from functools import partial
from itertools import islice, permutations
from typing import NamedTuple

import numpy as np

from graphconv.compare.numeric.boundaries import has_boundaries, looks_for_nan, numbers_in
from graphconv.compare.view.ops import Edge, Op, is_elementwise
from graphconv.ir import Array, known
from graphconv.ir.dtypes import bits, is_integer

_SCALES = (1.0, 12.0, 1e-2, 1e-5, 400.0)
_TIES = (0.0, 0.5, 1.0, -1.0, 2.0, -2.0)
_HALVES = (-0.5, 1.5, -1.5, 2.5, -2.5, 3.0, -3.0, 0.25, 7.0, -7.0)
_EXTREMES = (1e-30, 1e-12, 65504.0, 1e6, 1e19, float(np.finfo(np.float32).max), math.inf)
_INDEXING = ("gather", "gather_elements", "gather_nd", "index", "index_put", "scatter_elements", "scatter_nd")
_FEWEST_ELEMENTS = 256
"""Small regions are probed again and again, until they have given about this many numbers at each scale."""
_MOST_CONSTANTS = 24
_MOST_ROUNDS = 128
_MOST_ROW_ROUNDS = 2048


class Domain(Enum):
    BINARY = auto()
    INTEGER = auto()
    REAL = auto()
    COMPLEX = auto()


class Leaf(NamedTuple):
    """An input of the regions."""

    shape: tuple[int, ...]
    domain: Domain
    dtype: str | None
    bounds: tuple[float, float]
    seen: Array | None
    """Its values in the run of the whole net."""


class Probe(NamedTuple):
    arrays: list[Array]
    """One for each leaf."""
    is_ordinary: bool = False
    """Its numbers are about 1 in size."""
    is_boundary: bool = False


def neighbours(number: float) -> list[float]:
    """A number as float32 holds it, and numbers just beside it and well beyond it."""
    with np.errstate(over="ignore"):
        exact = float(np.float32(number))
    step = abs(exact) * 1e-4 or 1e-20
    return [exact, exact - step, exact + step, exact - 1, exact + 1, exact / 2, exact * 2]


def boundary_numbers(ops: Iterable[Op]) -> list[float]:
    """The constants of the ops that have boundaries."""
    numbers = dict.fromkeys(x for op in ops if has_boundaries(op) for x in numbers_in(op) if math.isfinite(x))
    return list(islice(numbers, _MOST_CONSTANTS))


class Prober:
    def __init__(self, leaves: Sequence[Leaf], ops: Sequence[Op], result_size: int) -> None:
        self._leaves, self._ops = leaves, ops
        self._random = np.random.default_rng(0)
        self.is_elementwise = all(is_elementwise(op.kind) or op.kind == "output" for op in ops)
        self.minds_nan = any(map(looks_for_nan, ops))
        self._bounds = boundary_numbers(ops)
        self._repeats = min(math.ceil(_FEWEST_ELEMENTS / max(result_size, 1)), 1 + 200 // (len(ops) + 1))
        self._keeps_first = any(op.kind in ("mask", "softmax") for op in ops)
        self._rows = _table_rows(ops)
        self._is_indexing = any(op.kind in (*_INDEXING, "one_hot") and _has_computed_indices(op) for op in ops)

    def probes(self) -> Iterator[Probe]:
        for scale in self._scales():
            for _ in range(self._repeats):
                yield Probe(self._each(partial(self._normal, scale=scale)), scale == 1)
        yield Probe(self._each(lambda leaf: np.abs(self._normal(leaf, 1.0))))  # a maximum can hide one sign
        if all(leaf.seen is not None and leaf.domain is not Domain.BINARY for leaf in self._leaves):
            yield Probe([leaf.seen for leaf in self._leaves if leaf.seen is not None])
        if self.is_elementwise or any(map(has_boundaries, self._ops)):
            yield from (Probe(arrays, is_boundary=True) for arrays in self._on_boundaries())
        for special in (math.nan, math.inf, -math.inf) if self.minds_nan else ():
            yield Probe(self._each(partial(self._sprinkled, special=special)))
        yield from map(Probe, self._over_all_rows())

    def _scales(self) -> list[float]:
        """A wrong epsilon only shows on tiny numbers, and a missing bound only on huge ones."""
        small = [x for op in self._ops for x in numbers_in(op) if 0 < x < 1e-7]
        far = [3 * abs(x) for x in self._bounds if 400 < abs(x) < 1e30]
        extra = [*far, *small, *map(math.sqrt, small), *([1e6] if self.is_elementwise else [])]
        return [*_SCALES, *islice(dict.fromkeys(extra), 8)]

    def _normal(self, leaf: Leaf, scale: float) -> Array:
        if leaf.domain is Domain.INTEGER:
            return self._random.normal(0, max(8 * scale, 2), leaf.shape)
        drawn = self._random.normal(0, scale, leaf.shape)
        return drawn + 1j * self._random.normal(0, scale, leaf.shape) if leaf.domain is Domain.COMPLEX else drawn

    def _sprinkled(self, leaf: Leaf, special: float) -> Array:
        """Among ordinary numbers, so that no huge one drowns what a guard puts in its place."""
        return np.where(self._random.random(leaf.shape) < 0.2, special, self._normal(leaf, 1.0))

    def _on_boundaries(self) -> Iterator[list[Array]]:
        pool = self._pool()
        smallest = max(min((math.prod(leaf.shape) for leaf in self._leaves), default=1), 1)
        tries = len(pool) * (1 if len(self._leaves) == 1 else 16)
        for turn in range(min(math.ceil(tries / smallest), _MOST_ROUNDS)):
            yield self._each(partial(self._from_pool, pool=pool, turn=turn))
        for _ in range(max(self._repeats, 2)):
            yield self._each(lambda leaf: self._random.choice(_TIES, leaf.shape))
        if not self.is_elementwise:  # a reduction sees a boundary only if all its elements lie there
            for number in dict.fromkeys([0.0, *(x for bound in self._bounds[:6] for x in neighbours(bound)[:3])]):
                yield [self._within_domain(leaf, np.full(leaf.shape, number), mixed=False) for leaf in self._leaves]

    def _pool(self) -> Array:
        """Each constant and its neighbours, also as they are before a scale or a shift, and the usual suspects."""
        plain = list(islice(dict.fromkeys(x for op in self._ops for x in numbers_in(op) if x), _MOST_CONSTANTS))
        moved = [y for x, other in permutations([0.0, *self._bounds, *plain][:8], 2) for y in _undone(x, other)]
        constants = [*self._bounds, *(plain if self.is_elementwise else [])]
        near = [sign * x for number in constants for x in neighbours(number) for sign in (1, -1)]
        pool = [*_TIES, *_HALVES, *near, *moved, *self._integer_limits()]
        if self.is_elementwise or self.minds_nan:
            pool += [sign * x for x in _EXTREMES for sign in (1, -1)]
        else:
            pool = [x for x in pool if abs(x) < 1e30]
        return np.unique([*(x for x in pool if not math.isnan(x)), *([math.nan] if self.minds_nan else [])])

    def _integer_limits(self) -> list[float]:
        """Where integers overflow. Among 32 bits or more, that only tells if the regions mix types."""
        dtypes = [op.dtype for op in self._ops] + [leaf.dtype for leaf in self._leaves]
        widths = {bits(dtype) or 64 for dtype in dtypes if is_integer(dtype)}
        telling = [width for width in widths if width < 32 or (width < 64 and len(widths) > 1)]
        edges = [2.0**power for width in telling for power in (width - 1, width)]
        return [sign * edge + offset for edge in edges for sign in (1, -1) for offset in (-1, 0, 1)]

    def _from_pool(self, leaf: Leaf, pool: Array, turn: int) -> Array:
        if leaf is not self._leaves[0] or not self.is_elementwise:
            return self._random.choice(pool, leaf.shape)
        size = math.prod(leaf.shape)
        return self._random.permutation(pool[(turn * size + np.arange(size)) % len(pool)]).reshape(leaf.shape)

    def _over_all_rows(self) -> Iterator[list[Array]]:
        """One wrong row of an embedding table shows only if it is looked up."""
        sizes = [math.prod(leaf.shape) for leaf in self._leaves if leaf.domain is Domain.INTEGER]
        turns = math.ceil(self._rows / max(min(sizes), 1)) if sizes and self._rows else 0
        for turn in range(turns if turns <= _MOST_ROW_ROUNDS else 0):
            arrays = self._each(lambda leaf: self._normal(leaf, 1.0))
            for place, leaf in enumerate(self._leaves):
                if leaf.domain is Domain.INTEGER:
                    size = arrays[place].size
                    arrays[place] = ((turn * size + np.arange(size)) % self._rows).reshape(leaf.shape)
            yield arrays

    def _each(self, draw: Callable[[Leaf], Array]) -> list[Array]:
        """One array for each leaf, held within what that leaf can be."""
        return [self._within_domain(leaf, np.asarray(draw(leaf)), mixed=True) for leaf in self._leaves]

    def _within_domain(self, leaf: Leaf, drawn: Array, mixed: bool) -> Array:
        if leaf.domain is Domain.BINARY:
            mask = np.asarray(self._random.random(leaf.shape) < 0.7 if mixed else drawn > 0)
            if self._keeps_first and mask.ndim and mask.shape[-1] > 1:
                mask[..., 0] = True  # spellings of attention differ on rows that are masked whole
            return mask
        if leaf.domain is Domain.COMPLEX:
            return drawn.astype(np.complex128)
        drawn = np.clip(drawn, *leaf.bounds)
        if leaf.domain is Domain.REAL:
            with np.errstate(over="ignore"):
                return np.asarray(drawn.astype(np.float32), np.float64)
        width, is_signed = min(bits(leaf.dtype) or 64, 48), not (leaf.dtype or "").startswith("u")
        lowest = -(2.0 ** (width - 1)) if is_signed else 0.0
        if width == 48:
            lowest = max(lowest, -(2.0**33))
        highest = 2.0**33 if width == 48 else lowest + 2.0**width - 1
        whole = np.rint(np.clip(np.where(np.abs(drawn) < 1e18, drawn, 0), lowest, highest)).astype(np.int64)
        if not self._is_indexing:
            return np.asarray(whole)
        seen_limit = int(leaf.seen.max(initial=0)) + 1 if leaf.seen is not None else 2
        return np.asarray(whole % (self._rows or seen_limit))


def _undone(result: float, operand: float) -> list[float]:
    """The numbers that give `result` when `operand` is added to them, or is their factor."""
    return [result - operand, *([result / operand] if operand else [])]


def _has_computed_indices(op: Op) -> bool:
    indices = op.inputs if op.kind == "one_hot" else op.inputs[1:]
    return any(isinstance(each, Edge) and is_integer(each.op.dtype) for each in indices)


def _table_rows(ops: Iterable[Op]) -> int:
    """The length of the shortest axis that the ops look up computed indices in, or 0."""
    lengths = []
    for op in ops:
        if op.kind == "one_hot":
            lengths.append(known(op.attrs["depth"]))
        elif op.kind == "gather" and _has_computed_indices(op) and (table := op.inputs[0]):
            lengths.append(known(table.shape[op.attrs["axis"]]) if len(table.shape) > op.attrs["axis"] else None)
    return min(filter(None, lengths), default=0)
