"""Bounds on the elements of a tensor that hold whatever the net's inputs and weights are."""

import math
from typing import Protocol, TypeAlias

import numpy as np

from graphconv.ir import Step, Value
from graphconv.ir.dtypes import bits, is_float, is_integer
from graphconv.passes.constants import KEEP_ELEMENTS, literal_array, scalar

Range: TypeAlias = tuple[float, float]

ANY = (-math.inf, math.inf)
_FARTHEST = 12
_LARGEST_HALF = 65504
_FIXED: dict[str, Range] = {
    **dict.fromkeys(("sigmoid", "hardsigmoid", "softmax"), (0.0, 1.0)),
    **dict.fromkeys(("tanh", "sin", "cos", "erf", "softsign", "sign"), (-1.0, 1.0)),
    **dict.fromkeys(("exp", "sqrt", "softplus"), (0.0, math.inf)),
    **dict.fromkeys(("gelu", "silu", "mish", "hardswish"), (-0.375, math.inf)),
    **dict.fromkeys(("log_softmax", "log_sigmoid"), (-math.inf, 0.0)),
}


class Producers(Protocol):
    """An Index, or the Rewriter of a pass."""

    def producer(self, value: Value | None) -> Step | None: ...


def bounds(index: Producers, value: Value) -> Range:
    """The least and the greatest number in `value`, but for rounding and float overflow. It may also hold NaN."""
    found: dict[Value, Range] = {}

    def visit(each: Value, depth: int) -> Range:
        if each not in found:
            step = index.producer(each)
            if step is None or depth == _FARTHEST:
                own = _of_constant(each)
            elif step.kind == "softplus" and step.attrs["beta"] < 0:
                own = -math.inf, 0.0
            elif step.kind in _FIXED:
                own = _FIXED[step.kind]
            elif _is_square(step):
                own = 0.0, math.inf
            elif step.kind == "range" and step.attrs["start"] == 0 and step.attrs["step"] == 1:
                own = 0, type_range(each.dtype)[1]
            elif _follows_inputs(step):
                own = _of_step(step, [visit(operand, depth + 1) for operand in step.reads])
            else:
                own = ANY
            found[each] = _within_type(own, each.dtype)
        return found[each]

    return visit(value, 0)


def type_range(dtype: str | None) -> Range:
    width = bits(dtype)
    if dtype == "bool":
        return 0, 1
    if dtype is None or width is None or not is_integer(dtype):
        return ANY
    return (0, 2**width - 1) if dtype.startswith("u") else (-(2 ** (width - 1)), 2 ** (width - 1) - 1)


def _within_type(own: Range, dtype: str | None) -> Range:
    """An integer that leaves its type's range wraps around, and may then be anything."""
    low, high = type_range(dtype)
    if dtype == "float16":  # Masks that were made for float32 overflow it.
        return (low if own[0] < -_LARGEST_HALF else own[0]), (high if own[1] > _LARGEST_HALF else own[1])
    return own if low <= own[0] <= own[1] <= high else (low, high)


def _of_constant(value: Value) -> Range:
    if (number := scalar(value)) is not None:
        return number, number
    array = literal_array(value)
    if array is None or not array.size or array.dtype.kind not in "biuf":
        return ANY
    return np.min(array).item(), np.max(array).item()


def _is_square(step: Step) -> bool:
    if step.kind not in ("mul", "pow") or not is_float(step.outputs[0].dtype):
        return False
    first, second = step.reads
    return first is second if step.kind == "mul" else scalar(second) == 2


def _follows_inputs(step: Step) -> bool:
    if step.kind == "reduce":
        return step.attrs["mode"] in ("mean", "max", "min", "sum")
    if step.kind == "cast":
        return is_float(step.attrs["to"]) or not is_float(step.reads[0].dtype)
    arithmetic = ("add", "sub", "mul", "neg", "abs", "relu", "clip", "max", "min", "fill", "trilu")
    return step.kind in (*KEEP_ELEMENTS, *arithmetic, "gather", "max_pool", "concat", "where")


def _of_step(step: Step, ranges: list[Range]) -> Range:
    kind = step.kind
    if kind == "fill":
        number = step.attrs["value"]
        return (number, number) if isinstance(number, int | float) else ANY
    (low, high), (other_low, other_high) = ranges[0], ranges[-1]
    if kind == "reduce" and step.attrs["mode"] == "sum":
        return (0 if low >= 0 else -math.inf), (0 if high <= 0 else math.inf)
    if kind in ("relu", "clip"):
        floor, ceiling = clip_bounds(step)
        return min(max(low, floor), ceiling), min(max(high, floor), ceiling)
    if kind in ("concat", "where", "trilu"):
        choices = {"concat": ranges, "where": ranges[1:], "trilu": [ranges[0], (0, 0)]}[kind]
        return min(each[0] for each in choices), max(each[1] for each in choices)
    if kind == "mul":
        corners = [a * b if a and b else 0 for a in (low, high) for b in (other_low, other_high)]
        return min(corners), max(corners)
    if kind == "abs":
        wraps = is_integer(step.outputs[0].dtype) and low == type_range(step.outputs[0].dtype)[0] < 0
        return ANY if wraps else (max(low, -high, 0), max(-low, high))
    results = {
        "add": (low + other_low, high + other_high),
        "sub": (low - other_high, high - other_low),
        "neg": (-high, -low),
        "max": (max(low, other_low), max(high, other_high)),
        "min": (min(low, other_low), min(high, other_high)),
    }
    return results.get(kind, (low, high))


def clip_bounds(step: Step) -> Range:
    """The bounds of a `clip` or a `relu`, with an infinity for one that is absent."""
    low, high = (0, None) if step.kind == "relu" else (step.attrs["min"], step.attrs["max"])
    return low if isinstance(low, int | float) else -math.inf, high if isinstance(high, int | float) else math.inf


def keeps_values(source: str | None, target: str | None) -> bool:
    """Whether the type `target` holds every value of the type `source` exactly."""
    if source is None or target is None:
        return False
    if source == target:
        return True
    if is_float(source):
        return target in _WIDER_FLOATS.get(source, ())
    low, high = type_range(source)
    if is_float(target):
        return max(-low, high) <= 1 << _SIGNIFICANT_BITS.get(target, 0)
    return is_integer(target) and type_range(target)[0] <= low and high <= type_range(target)[1]


_SIGNIFICANT_BITS = {"bfloat16": 8, "float16": 11, "float32": 24, "float64": 53}
_WIDER_FLOATS = {"float16": ("float32", "float64"), "bfloat16": ("float32", "float64"), "float32": ("float64",)}
