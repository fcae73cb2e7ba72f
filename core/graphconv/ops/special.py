"""Special functions that NumPy lacks."""

import math
from functools import cache

import numpy as np

from graphconv.ir import Array

_KNOTS_PER_UNIT = 2048
_ERF_IS_ONE_FROM = 6


@cache
def _erf_table() -> tuple[Array, Array]:
    knots = np.arange(_ERF_IS_ONE_FROM * _KNOTS_PER_UNIT + 1) / _KNOTS_PER_UNIT
    return np.array([math.erf(knot) for knot in knots]), 2 / math.sqrt(math.pi) * np.exp(-knots * knots)


def erf(x: Array) -> Array:
    """The error function to 1e-11: a second-order step from the nearest tabulated point."""
    values, slopes = _erf_table()
    magnitude = np.minimum(np.abs(x, dtype=np.result_type(x, np.float32)), _ERF_IS_ONE_FROM)
    nearest = np.rint(np.nan_to_num(magnitude) * _KNOTS_PER_UNIT)
    index, knot = nearest.astype(np.intp), nearest / _KNOTS_PER_UNIT
    offset = magnitude - knot
    return np.asarray(np.copysign(values[index] + slopes[index] * offset * (1 - knot * offset), x), magnitude.dtype)


def erfinv(y: Array) -> Array:
    """The inverse of erf: read off its table, then sharpened by Newton's method."""
    values, _ = _erf_table()
    x = np.interp(np.abs(y), values, np.arange(len(values)) / _KNOTS_PER_UNIT)
    x -= (erf(x) - np.abs(y)) * math.sqrt(math.pi) / 2 * np.exp(x * x)
    return np.asarray(np.copysign(np.where(np.abs(y) < 1, x, np.where(np.abs(y) == 1, np.inf, np.nan)), y))


def sigmoid(x: Array) -> Array:
    return np.asarray(1 / (1 + np.exp(-x)))


def softplus(x: Array, beta: float = 1.0) -> Array:
    return np.asarray(np.logaddexp(0, beta * x) / beta)


def softmax(x: Array, axis: int) -> Array:
    powers = np.exp(x - x.max(axis, keepdims=True, initial=-np.inf))
    return np.asarray(powers / powers.sum(axis, keepdims=True))
