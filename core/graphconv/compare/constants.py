"""Weights, literals and whatever is computed from them alone. They are worked out when read."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cache, lru_cache
from typing import Any

import numpy as np

from graphconv.compare.layout import KEPT, Layout, Sizes, chain, transposition, whole_axes
from graphconv.ir import Array, Value, known
from graphconv.ir.dtypes import is_float

_SPACING = {"float16": 2.0**-10, "bfloat16": 2.0**-7}
_KEPT_SIZE = 8192
"""Vectors are read several times over, and opening them costs more than keeping them."""
FLOAT32_SPACING = 2.0**-23


def spacing(dtype: str | None) -> float:
    """The relative distance between neighbouring numbers. Float64 counts as float32, which it may have come from."""
    return _SPACING.get(dtype or "", 2.0**-2 if (dtype or "").startswith(("float8", "float4")) else FLOAT32_SPACING)


def sizes_of(value: Value) -> Sizes:
    return tuple(known(dim) or 0 for dim in value.dims)


@dataclass(eq=False, slots=True)
class Constant:
    shape: Sizes
    compute: Callable[..., Any]
    """Takes the arrays of the parents."""
    parents: tuple[Constant, ...] = ()
    available: bool = True
    """False when the file lacks the elements."""
    spacing: float = FLOAT32_SPACING
    """Of the coarsest float type that it has been through."""
    quantum: Constant | None = None
    """The scale that it was quantised with."""
    number: float | None = None
    """The value of a literal whose elements are all alike."""
    weight: Value | None = None
    """The stored weight that it mainly comes from."""
    layout: Layout | None = KEPT
    """How that weight's elements are arranged here, if they are all still here."""
    history: tuple[str, ...] = ()
    """What else was done to that weight."""

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    def read(self) -> Array:
        arrays: dict[Constant, Array] = {}
        pending = [self]
        while pending:
            constant = pending[-1]
            if missing := [parent for parent in constant.parents if parent not in arrays]:
                pending += missing
            elif pending.pop() not in arrays:
                with np.errstate(all="ignore"):
                    array = np.asarray(constant.compute(*(arrays[parent] for parent in constant.parents)))
                arrays[constant] = array.astype(np.float32) if array.dtype == np.float16 else array
        return arrays[self].reshape(self.shape)

    def viewed(self, layout: Layout, shape: Sizes) -> Constant:
        if not layout.moves and shape == self.shape:
            return self
        moved = chain(self.layout, layout)
        return replace(self, shape=shape, compute=lambda x: layout.apply(x, shape), parents=(self,), layout=moved)

    def padded_to(self, rank: int) -> Constant:
        """With the leading axes that broadcasting would add."""
        return self.viewed(KEPT, (1,) * (rank - len(self.shape)) + self.shape)

    def pulled_back(self, layout: Layout, source: Sizes, target: Sizes) -> Constant | None:
        """It broadcasts against a view of a tensor: give what broadcasts alike against the tensor itself."""
        own = self.padded_to(len(target)).shape
        axes = whole_axes(layout, source, target, [axis for axis, size in enumerate(own) if size > 1])
        if axes is None and self.size > 1:
            return None
        axes = axes or []
        order = tuple(sorted(range(len(axes)), key=axes.__getitem__))
        shape = tuple(size if axis in axes else 1 for axis, size in enumerate(source))
        return self.viewed(transposition(tuple(source[axis] for axis in axes), order), shape)


def stored(value: Value) -> Constant:
    """A weight or a literal of the graph."""
    constant = Constant(sizes_of(value), value.array, spacing=spacing(value.dtype))
    if constant.size <= _KEPT_SIZE:
        constant.compute = cache(value.array)
    constant.available = value.const is not None or value.data is not None
    if value.is_weight:
        constant.weight = value
    elif value.const is not None and value.const.size and (value.const == value.const.flat[0]).all():
        constant.number = float(value.const.flat[0].real) if value.const.dtype.kind in "biuf" else None
        if constant.number is not None and constant.number * 16 % 1 == 0:  # exact in any float type
            constant.spacing = FLOAT32_SPACING
    return constant


@lru_cache(maxsize=256)
def literal(number: float) -> Constant:
    return Constant((), lambda: np.float64(number), number=number)


def derived(
    name: str, compute: Callable[..., Any], parents: Sequence[Constant], shape: Sizes, dtype: str | None = None
) -> Constant:
    """The result of `compute`, which the parameter map calls `name`."""
    result = Constant(shape, compute, tuple(parents), all(parent.available for parent in parents))
    result.spacing = max([spacing(dtype), *(parent.spacing for parent in parents)])
    main = max((parent for parent in parents if parent.weight), key=lambda parent: parent.size, default=None)
    if main is not None:
        result.weight, result.quantum = main.weight, parents[1] if name == "dequantize" else main.quantum
        result.layout = main.layout if main.shape == shape else None
        silent = name in main.history or (name == "cast" and not is_float(dtype))
        lost = ("transpose",) * bool(result.layout is None and main.layout and main.layout.moves)
        result.history = (*main.history, *lost, *[name] * (not silent))
    if name in ("cast", "expand", "slice", "tile") and (name != "cast" or is_float(dtype)):
        result.number = parents[0].number
    return result
