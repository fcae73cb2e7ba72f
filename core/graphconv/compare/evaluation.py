"""Runs the ops of a form in NumPy, in float64, so that rounding hides nothing."""

from collections.abc import Callable, Iterable, Sequence
from functools import reduce
from typing import Any

import numpy as np

from graphconv.compare.constants import Constant
from graphconv.compare.form import Edge, Op, Stage
from graphconv.ir import Array
from graphconv.ir.dtypes import cast, is_float
from graphconv.ops import KINDS
from graphconv.ops.special import sigmoid

MASKED = -9e3
"""Before a softmax, -10000, -1e9 and minus infinity all mean "leave this out"."""
_QUICK_GELU_SLOPE = 1.702


def as_mask(x: Array) -> Array:
    return np.where(x <= MASKED, -np.inf, x)


def _layer_norm(x: Array, axes: tuple[int, ...], epsilon: float, unbiased: bool = False, outside: bool = False) -> Any:
    """Hand-written ones may divide by n - 1, or add epsilon `outside` the root."""
    variance = x.var(axes, ddof=int(unbiased), keepdims=True)
    return (x - x.mean(axes, keepdims=True)) / (np.sqrt(variance) + epsilon if outside else np.sqrt(variance + epsilon))


def _linear(x: Array, weight: Array, axis: int) -> Array:
    return np.moveaxis(run_kind("linear", [np.moveaxis(x, axis, -1), weight], {}), -1, axis)


_OWN_RULES: dict[str, Callable[..., Any]] = {
    "output": lambda x: x,
    "affine": lambda x: x,
    "rescale": lambda x, scale, shift: x * scale + shift,
    "quick_gelu": lambda x: x * sigmoid(_QUICK_GELU_SLOPE * x),
    "add": lambda *terms: reduce(np.add, terms),
    "matmul": lambda a, b, scale: a @ b * scale,
    "linear": _linear,
    "layer_norm": lambda x, *affine, **attrs: (
        run_kind("layer_norm", [x, *affine], attrs) if affine else _layer_norm(x, **attrs)
    ),
    "mask": as_mask,
}
"""The kinds that only a form has, or that have more attributes or inputs in a form."""


def is_known(op: Op) -> bool:
    """Whether the kind and the attributes say all that the op does."""
    return op.kind == "input" or op.kind in _OWN_RULES or KINDS[op.kind].run is not None


def is_runnable(op: Op) -> bool:
    """Whether NumPy gives what the net gives, which it cannot for what is random."""
    fixed = op.kind not in ("input", "random", "dropout")
    return fixed and is_known(op) and all(constant.available for constant in op.constants)


def run_kind(kind: str, arrays: Sequence[Array | None], attrs: dict[str, Any]) -> Array:
    """One output of a kind's own NumPy rule; the attribute `port` says which."""
    rule = KINDS[kind].run
    assert rule is not None
    result = rule(*arrays, **{key: value for key, value in attrs.items() if key != "port"})
    return np.asarray(result[attrs.get("port", 0)] if isinstance(result, tuple) else result)


def apply(kind: str, arrays: Sequence[Array | None], attrs: dict[str, Any]) -> Array:
    with np.errstate(all="ignore"):
        return np.asarray(_OWN_RULES[kind](*arrays, **attrs)) if kind in _OWN_RULES else run_kind(kind, arrays, attrs)


def folded(stages: Iterable[Stage]) -> tuple[Array, Array, Array]:
    """The one scale and the one shift that the stages amount to, and the size of the terms of that shift."""
    scale, shift, terms = np.ones(()), np.zeros(()), np.zeros(())
    with np.errstate(all="ignore"):
        for stage in stages:
            first, *rest = (constant.read().astype(np.float64) for constant in stage.constants)
            if stage.kind == "batch_norm":
                bias, mean, variance = rest
                factor = first / np.sqrt(variance + stage.epsilon)
                scale, shift = scale * factor, (shift - mean) * factor + bias
                terms = (terms + np.abs(mean)) * np.abs(factor) + np.abs(bias)
            elif stage.kind == "scale":
                scale, shift, terms = scale * first, shift * first, terms * np.abs(first)
            else:
                shift, terms = shift + first, terms + np.abs(first)
    return scale, shift, terms


def seen_through(edge: Edge, array: Array) -> Array:
    return array if edge.is_plain else edge.layout.apply(array, edge.shape)


def run(ops: Iterable[Op], values: dict[Op, Array]) -> dict[Op, Array]:
    """Add the output of each of `ops`, which come in data-flow order, to `values`."""
    for op in ops:
        arrays: list[Array | None] = []
        for each in op.inputs:
            if each is None:
                arrays.append(None)
                continue
            array = each.read() if isinstance(each, Constant) else seen_through(each, values[each.op])
            widen = array.dtype.kind == "f" or (is_float(op.dtype) and array.dtype.kind in "iu")
            arrays.append(array.astype(np.float64, copy=False) if widen else array)
        result = apply(op.kind, arrays, op.attrs)
        with np.errstate(all="ignore"):
            if op.stages:
                scale, shift, _ = folded(op.stages)
                result = result * scale + shift
            result = result if is_float(op.dtype) else cast(result, op.dtype)
        result = np.broadcast_to(result, op.shape) if op.kind == "mask" else result
        values[op] = result if -1 in op.shape else result.reshape(op.shape)
    return values
