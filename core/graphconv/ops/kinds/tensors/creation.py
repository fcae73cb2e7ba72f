"""Kinds that make a tensor from their attributes, or from a shape. They cost nothing."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from graphconv.errors import ShapeError
from graphconv.ir import UNKNOWN, Array, Dim, Shape, Symbol, TensorType, Value, maximum
from graphconv.ir.dtypes import numpy_dtype
from graphconv.ops.kind import Kind, Trait, define
from graphconv.ops.schema import DTYPE, ELEMENT, NUMBERS, SHAPE, TEXT


def _given_type(shape: Shape, dtype: str | None, **_: Any) -> TensorType:
    return TensorType(shape, dtype)


def _shape_type(x: Value, dtype: str) -> TensorType:
    return TensorType((UNKNOWN if x.shape is None else x.rank,), dtype)


def _range_length(start: Any, stop: Any, step: Any) -> Dim:
    bounds = (start, stop, step)
    if step == 0 or not all(isinstance(bound, Symbol) or math.isfinite(bound) for bound in bounds):
        raise ShapeError(f"there is no range from {start} to {stop} in steps of {step}")
    if Symbol not in map(type, bounds):
        return max(math.ceil((stop - start) / step) if float in map(type, bounds) else -((start - stop) // step), 0)
    if any(isinstance(bound, float) and not bound.is_integer() for bound in bounds):
        return UNKNOWN
    start, stop, step = (int(bound) if isinstance(bound, float) else bound for bound in bounds)
    return maximum(-((start - stop) // step), 0)


def _random(shape: tuple[int, ...], dtype: str, distribution: str, parameters: Sequence[float]) -> Any:
    return getattr(np.random.default_rng(0), distribution)(*parameters, size=shape)


def _fill(shape: tuple[int, ...], value: float, dtype: str | None) -> Array:
    return np.full(shape, value, numpy_dtype(dtype))


define(
    Kind(
        "shape",
        "The shape of its input, as a vector.",
        inputs=["x"],
        attributes={"dtype": DTYPE.defaulting_to("int64")},
        shape=_shape_type,
        run=lambda x, dtype: np.array(x.shape, dtype),
    ),
    Kind(
        "fill",
        "A tensor that holds one value throughout.",
        inputs=[],
        attributes={"shape": SHAPE, "value": ELEMENT, "dtype": DTYPE},
        shape=_given_type,
        run=_fill,
    ),
    Kind(
        "range",
        "The numbers from `start` up to, but without, `stop`.",
        inputs=[],
        attributes={"start": ELEMENT, "stop": ELEMENT, "step": ELEMENT, "dtype": DTYPE},
        shape=lambda start, stop, step, dtype: TensorType((_range_length(start, stop, step),), dtype),
        run=lambda start, stop, step, dtype: np.arange(start, stop, step),
    ),
    Kind(
        "random",
        "Random numbers. `distribution` names a method of NumPy's generator, which is seeded so that two runs agree.",
        inputs=[],
        attributes={
            "shape": SHAPE,
            "dtype": DTYPE,
            "distribution": TEXT.defaulting_to("uniform"),
            "parameters": NUMBERS.defaulting_to((0.0, 1.0)),
        },
        shape=_given_type,
        run=_random,
        traits=Trait.RANDOM,
    ),
)
