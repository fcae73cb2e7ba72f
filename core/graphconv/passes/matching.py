"""Small patterns that several passes look for. Each accepts all the usual spellings."""

import math
from typing import NamedTuple

from graphconv.ir import Dim, Step, Value, product
from graphconv.ir.dtypes import is_float
from graphconv.ops import KINDS, Trait
from graphconv.passes.constants import KEEP_ELEMENTS, is_constant, is_near, scalar
from graphconv.passes.engine import Rewriter

EXPONENTS = {"sqrt": 0.5, "rsqrt": -0.5, "reciprocal": -1.0}
_FARTHEST = 6
"""How many steps a pattern looks back through."""


def any_kind(kind: str) -> bool:
    return True


def is_elementwise(kind: str) -> bool:
    return Trait.ELEMENTWISE in KINDS[kind].traits


def both_orders(step: Step) -> list[tuple[Value, Value]]:
    first, second = step.reads
    return [(first, second), (second, first)]


def with_constant(step: Step) -> tuple[Value, Value] | None:
    """The two inputs of a binary step, where the first has the output's type and the second is a constant."""
    for x, constant in both_orders(step):
        if is_constant(constant) and not is_constant(x) and x.type == step.outputs[0].type:
            return x, constant
    return None


def with_number(step: Step) -> tuple[Value, float] | None:
    """The same for a float tensor and a finite number."""
    found = with_constant(step)
    number = None if found is None else scalar(found[1])
    if found is None or number is None or not math.isfinite(number) or not is_float(found[0].dtype):
        return None
    return found[0], float(number)


def scaling(step: Step) -> tuple[Value, float] | None:
    """`x` and `factor`, if the step is `x * factor`, `x / number` or `-x`."""
    if step.kind == "neg":
        return (step.reads[0], -1.0) if is_float(step.outputs[0].dtype) else None
    found = with_number(step) if step.kind in ("mul", "div") else None
    if found is None or found[1] == 0:
        return None
    x, number = found
    if step.kind == "mul":
        return x, number
    return (x, 1 / number) if x is step.inputs[0] else None


def unscaled(rw: Rewriter, value: Value) -> tuple[Value, float]:
    """`x` and `factor` such that `value` is `x * factor`. They may be `value` itself and 1."""
    total = 1.0
    for _ in range(_FARTHEST):
        step = rw.made_by(value, "mul", "div", "neg")
        found = step and scaling(step)
        if not found:
            break
        value, total = found[0], total * found[1]
    return value, total


def unshifted(rw: Rewriter, value: Value) -> tuple[Value, float]:
    """`x` and `shift` such that `value` is `x + shift`. They may be `value` itself and 0."""
    step = rw.made_by(value, "add", "sub")
    found = step and with_number(step)
    if not step or not found or (step.kind == "sub" and found[0] is not step.inputs[0]):
        return value, 0.0
    return found[0], found[1] if step.kind == "add" else -found[1]


def power(rw: Rewriter, value: Value) -> tuple[Value, float]:
    """`base` and `exponent` such that `value` is `base ** exponent`. They may be `value` itself and 1."""
    step = rw.made_by(value, "pow", "mul", "div", *EXPONENTS)
    found = step and raising(step)
    if not found:
        return value, 1.0
    inner = rw.made_by(found[0], "pow", *EXPONENTS) if found[1] == -1 else None
    root = inner and raising(inner)
    return (root[0], -root[1]) if root else found


def raising(step: Step) -> tuple[Value, float] | None:
    """`base` and `exponent`, if the step raises a float tensor to a fixed power."""
    first, last = step.reads[0], step.reads[-1]
    exponent: float | None
    if step.kind == "div":
        base, exponent = last, -1.0 if scalar(first) == 1 else None
    elif step.kind == "mul":
        base, exponent = first, 2.0 if first is last else None
    else:
        base, exponent = first, scalar(last) if step.kind == "pow" else EXPONENTS.get(step.kind)
    if exponent is None or base.type != step.outputs[0].type or not is_float(base.dtype):
        return None
    return base, float(exponent)


def filler(rw: Rewriter, value: Value | None) -> float | None:
    """The number that fills `value`, also where open dimensions keep it from being a constant."""
    for _ in range(_FARTHEST):
        step = rw.made_by(value, "fill", *KEEP_ELEMENTS)
        if step is None:
            break
        if step.kind == "fill":
            number = step.attrs["value"]
            return number if isinstance(number, int | float) else None
        value = step.inputs[0]
    return scalar(value)


def averages(factor: float, terms: Dim, dtype: str | None) -> bool:
    """Whether `factor` turns a sum of so many terms into their mean. Dividing by one fewer is never near enough."""
    return isinstance(terms, int) and is_near(factor * terms, 1, dtype) and round(1 / factor) == terms


class Reduction(NamedTuple):
    source: Value
    axes: tuple[int, ...]
    """Those of size 1 are left out."""
    mode: str
    factor: float
    """The number by which the result is multiplied. A sum counts as a multiple of the mean, where it can."""


def reduction(rw: Rewriter, value: Value) -> Reduction | None:
    """What `value` is a reduction of, if it is shaped to broadcast against that."""
    inner, factor = unscaled(rw, value)
    shape = inner.dims
    if view := rw.made_by(inner, "reshape"):
        inner, more = unscaled(rw, view.reads[0])
        factor *= more
    step = rw.made_by(inner, "reduce")
    if step is None:
        return None
    source, mode, axes = step.reads[0], step.attrs["mode"], step.attrs["axes"]
    kept = tuple(1 if axis in axes else dim for axis, dim in enumerate(source.dims))
    if (1,) * (len(kept) - len(shape)) + shape != kept or not is_float(source.dtype):
        return None
    length = product(source.dims[axis] for axis in axes)
    if mode == "sum" and averages(factor, length, source.dtype):
        mode, factor = "mean", 1.0
    return Reduction(source, tuple(axis for axis in axes if source.dims[axis] != 1), mode, factor)


def plain_reduction(rw: Rewriter, value: Value, mode: str) -> Reduction | None:
    """The same, for a reduction of one mode with no factor."""
    found = reduction(rw, value)
    return found if found and found.mode == mode and found.factor == 1 else None


def minus_own(rw: Rewriter, value: Value, mode: str) -> Reduction | None:
    """Match `x - mean(x)` or `x - max(x)`."""
    step = rw.made_by(value, "sub")
    found = step and plain_reduction(rw, step.reads[1], mode)
    return found if step and found and found.source is step.reads[0] else None
