"""The tables that the modules of this package fill, and what their rules share."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from graphconv.export.table import KindTable, require
from graphconv.export.to_torch.syntax.code import Call, Node, Setting, Text, call, shortest, text
from graphconv.export.values import is_stored, single_number
from graphconv.ir import Dim, Role, Symbol, Value
from graphconv.ir.dtypes import is_float, is_integer, numpy_dtype
from graphconv.ops import number

WRITERS = KindTable()
LAYER_FORMS = KindTable()
"""For kinds without weights, the Layer that stands for a step where its author had a module. A rule may give None."""

_FLOATS = ("float16", "bfloat16", "float32", "float64", "complex64", "complex128", "float8_e4m3fn", "float8_e5m2")


class _Device:
    """Stands for the device of the module's input."""


DEVICE = _Device()


@dataclass(frozen=True)
class Helper:
    """A function that the generated file defines."""

    name: str
    source: str


class Slot(NamedTuple):
    """One entry of a state dict."""

    value: Value
    shape: tuple[Dim, ...]
    is_parameter: bool


@dataclass(eq=False)
class Layer:
    """One of PyTorch's own modules."""

    constructor: Call
    stem: str
    """What to call it if its author gave it no name."""
    slots: dict[str, Slot] = field(default_factory=dict)


def layer(class_name: str, stem: str, *args: Node, **keywords: Node) -> Layer:
    return Layer(call(f"nn.{class_name}", *args, **keywords), stem)


def with_weights(made: Layer, shape: Sequence[Dim] | None = None, **weights: Value | None) -> Layer:
    """Give a layer its parameters, in their own shapes or all in `shape`."""
    for name, value in weights.items():
        if value is not None:
            made.slots[name] = Slot(value, tuple(shape or value.dims), is_parameter=True)
    return made


def fit_a_layer(*weights: Value | None) -> bool:
    """Whether these are stored floats, and one at least is a parameter."""
    given = [value for value in weights if value is not None]
    are_stored = all(is_stored(value) and is_float(value.dtype) for value in given)
    return are_stored and any(value.role is Role.PARAMETER for value in given)


class Local(Value):
    """A Python variable that is no tensor of the program, such as a loop's list. Its name is an identifier."""

    __slots__ = ()


class Filler(Value):
    """A weight that PyTorch's layer has and the source's lacks."""

    __slots__ = ()


def filled(shape: Sequence[Dim], element: float, dtype: str | None, role: Role) -> Value:
    sizes = tuple(map(number, shape))
    return Filler(sizes, dtype, role, data=lambda: np.full(sizes, element, numpy_dtype(dtype)))


def held_dtype(dtype: str | None) -> str | None:
    """The dtype in which PyTorch holds such numbers. It has no integers of fewer than 8 bits."""
    return numpy_dtype(dtype) if is_integer(dtype) else dtype


def torch_dtype(dtype: str | None) -> Text:
    require(is_integer(dtype) or dtype in ("bool", *_FLOATS), f"PyTorch has no tensors of {dtype or 'unknown type'}")
    return text(f"torch.{held_dtype(dtype)}")


def dtype_unless(dtype: str | None, default: str = "float32") -> Text | None:
    """The value of a `dtype=` keyword, or None where the default serves."""
    return None if dtype == default else torch_dtype(dtype)


def require_floats(x: Value) -> None:
    require(is_float(x.dtype), f"PyTorch has this op for floats, not for {x.dtype}")


def dim_of(x: Value, axis: int) -> int:
    """The last axis reads best as -1."""
    return -1 if axis == x.rank - 1 and axis > 1 else axis


def setting(value: Any, name: str, *default: Any) -> Node:
    """A Setting, unless the value is an open size."""
    return value if isinstance(value, Symbol) else Setting(value, name, *default)


def per_axis(values: Sequence[Any], name: str, *default: Any) -> Node:
    """A setting of a window, as one number if it is the same for all axes."""
    return setting(values[0] if len(set(values)) == 1 else tuple(values), name, *default)


def as_number(value: Value, name: str, rank: int) -> Node | None:
    """A literal of one element as a Python number, unless it would give the result more axes than `rank`."""
    element = single_number(value)
    if element is None or value.rank > rank:
        return None
    return setting(element if value.dtype == "float64" else shortest(element), name)


def operand(value: Value, name: str, *beside: Value) -> Node:
    """A literal as a Python number where a tensor stands beside it, and else the value itself."""
    ranks = [each.rank if each.shape is not None else 0 for each in beside if single_number(each) is None]
    found = as_number(value, name, max(ranks)) if ranks else None
    return value if found is None else found
