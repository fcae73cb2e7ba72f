"""Weights and literals as an op sees them, and where each comes from. Their elements are read only on demand."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from graphconv import passes
from graphconv.ir import Array, Role, Step, Symbol, Value, known
from graphconv.passes.layout import KEPT, Layout, Sizes, chain, transposition, whole_axes

FLOAT32_SPACING = 2.0**-23
_SPACINGS = {"float16": 2.0**-10, "bfloat16": 2.0**-7}
VIEWS = ("identity", "reshape", "transpose")


def spacing(dtype: str | None) -> float:
    """The relative distance between neighbouring numbers. Float64 counts as float32, which it may have come from."""
    if dtype is not None and dtype.startswith(("float8", "float6", "float4")):
        return 2.0**-2
    return _SPACINGS.get(dtype or "", FLOAT32_SPACING)


def sizes_of(value: Value) -> Sizes:
    return tuple(known(dim) or 0 for dim in value.shape or ())


def weight_name(weight: Value) -> str:
    return weight.name or weight.source_name


def layout_of(step: Step) -> Layout:
    """How one of the VIEWS rearranges its input."""
    source = step.inputs[0]
    return transposition(sizes_of(source), step.attrs["perm"]) if step.kind == "transpose" and source else KEPT


class Origin(NamedTuple):
    weight: Value | None = None
    """The stored weight that a constant mainly comes from."""
    steps: tuple[Step, ...] = ()
    """What was done to that weight, in order."""
    spacing: float = FLOAT32_SPACING
    """Of the coarsest float type that it is stored or used in. A rounding on the way between the two is an op."""
    quanta: tuple[Value, ...] = ()
    """The scale of each time that it was quantised."""


@dataclass(eq=False, slots=True)
class Constant:
    value: Value
    """The constant of the program: a stored one, or one that the passes have derived."""
    shape: Sizes
    origin: Origin
    number: float | None = None
    """The value of a literal whose elements are all alike."""
    layout: Layout | None = KEPT
    """How the elements of `value` are arranged here. None if that is no single layout."""
    changes: tuple[Callable[[Array], Array], ...] = ()
    """What turns the array of `value` into this one."""
    is_as_stored: bool = True
    """False if that changes the elements too, as for the divisor of a division, which is held as a factor."""

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def weight(self) -> Value | None:
        return self.origin.weight

    @property
    def is_readable(self) -> bool:
        """False when the file lacks the elements."""
        const = self.value.const
        if const is not None and const.dtype == object:
            return not any(isinstance(each, Symbol) for each in const.flat)
        return const is not None or self.value.data is not None

    def read(self) -> Array:
        array = self.value.array()
        if array.dtype == np.float16:
            array = array.astype(np.float32)
        for change in self.changes:
            array = change(array)
        return array.reshape(self.shape)

    def mapped(self, function: Callable[[Array], Array]) -> Constant:
        """With `function` applied to each element."""
        number = None if self.number is None else float(function(np.array(self.number, np.float64)))
        return replace(self, number=number, changes=(*self.changes, function), is_as_stored=False)

    def viewed(self, layout: Layout, shape: Sizes) -> Constant:
        if not layout.moves and shape == self.shape:
            return self
        changes = (*self.changes, lambda array: layout.apply(array, shape))
        return replace(self, shape=shape, layout=chain(self.layout, layout), changes=changes)

    def padded_to(self, rank: int) -> Constant:
        """With the leading axes that broadcasting would add."""
        return self.viewed(KEPT, (1,) * (rank - len(self.shape)) + self.shape)

    def expanded(self, shape: Sizes) -> Constant:
        own = self.shape
        changes = (*self.changes, lambda array: np.broadcast_to(array.reshape(own), shape))
        return replace(self, shape=shape, layout=None, changes=changes)

    def pulled_back(self, layout: Layout, source: Sizes, target: Sizes) -> Constant | None:
        """Given that it broadcasts against a view of a tensor, what broadcasts alike against the tensor itself."""
        padded = self.padded_to(len(target))
        if not layout.moves and source == target:
            return padded
        if self.size == 1:
            return self.viewed(KEPT, (1,) * len(source))
        axes = whole_axes(layout, source, target, [axis for axis, size in enumerate(padded.shape) if size > 1])
        if axes is None:
            return None
        order = tuple(sorted(range(len(axes)), key=axes.__getitem__))
        shape = tuple(size if axis in axes else 1 for axis, size in enumerate(source))
        return self.viewed(transposition(tuple(source[axis] for axis in axes), order), shape)


def constant_of(value: Value) -> Constant:
    number = None if value.is_weight else passes.scalar(value)
    origin = _origin(value)
    if number is not None and number * 16 % 1 == 0 and abs(number) <= 16:  # any float type holds it exactly
        origin = origin._replace(spacing=FLOAT32_SPACING)
    return Constant(value, sizes_of(value), origin, number)


def literal(number: float) -> Constant:
    return Constant(Value((), "float64", Role.CONSTANT, const=np.array(float(number))), (), Origin(), number)


def _folded_steps(value: Value) -> Sequence[Step]:
    """The steps of the node that gave a small constant while the graph was built."""
    return value.producer.steps if value.producer else ()


def _quanta(steps: Sequence[Step]) -> tuple[Value, ...]:
    return tuple(step.reads[1] for step in steps if step.kind == "dequantize")


def _origin(value: Value) -> Origin:
    if not isinstance(value, passes.Derived):
        return Origin(value if value.is_weight else None, (), spacing(value.dtype), _quanta(_folded_steps(value)))
    every = passes.derivation(value)
    made = {each for step in every for each in step.outputs}
    stored = [each for step in every for each in step.reads if each not in made]
    coarsest = max(spacing(each.dtype) for each in (value, *stored))
    quanta = _quanta([*every, *(step for each in stored for step in _folded_steps(each))])
    steps = []
    while isinstance(value, passes.Derived) and value.step.reads:
        steps.append(value.step)
        value = max(value.step.reads, key=lambda each: (each.is_weight, known(each.size) or 0))
    return Origin(value if value.is_weight else None, tuple(reversed(steps)), coarsest, quanta)
