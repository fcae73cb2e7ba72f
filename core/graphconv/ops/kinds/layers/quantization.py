"""Linear quantisation. The scale and the optional zero point broadcast against the input."""

from collections.abc import Callable
from typing import Any

import numpy as np

from graphconv.ir import Array, TensorType
from graphconv.ir.dtypes import bits, is_integer, round_to
from graphconv.ops.kind import Kind, Trait, define, per_output
from graphconv.ops.schema import (
    DTYPE,
    one_of,
)

_ROUNDINGS: dict[str, Callable[[Array], Any]] = {
    "even": np.rint,
    "away": lambda x: np.copysign(np.floor(np.abs(x) + 0.5), x),
}
_EXACT_IN_FLOAT32 = 2**24


def _quantize(x: Array, scale: Array, zero: Array | None = None, *, to: str, rounding: str) -> Any:
    if not is_integer(to):
        return round_to(x / scale, to, saturate=True)
    levels = 2 ** (bits(to) or 0)
    lowest = 0 if to.startswith("u") else -levels // 2
    rounded = _ROUNDINGS[rounding](x / scale)
    if levels > _EXACT_IN_FLOAT32:  # the highest level would round up, and then wrap around
        rounded = rounded.astype(np.float64)
    return np.clip(rounded + (0 if zero is None else zero), lowest, lowest + levels - 1)


def _dequantize(x: Array, scale: Array, zero: Array | None = None) -> Any:
    return (x.astype(np.result_type(scale, np.float32)) - (0 if zero is None else zero)) * scale


define(
    Kind(
        "quantize",
        "`round(x / scale) + zero`, kept within the dtype `to`. `rounding` says where halves go: "
        "to the even neighbour, or away from zero.",
        inputs=["x", "scale", "zero?"],
        attributes={"to": DTYPE, "rounding": one_of(*_ROUNDINGS).defaulting_to("even")},
        shape=lambda x, *_, to, rounding: TensorType(x.shape, to),
        cost=per_output(2),
        run=_quantize,
        traits=Trait.ELEMENTWISE,
    ),
    Kind(
        "dequantize",
        "`(x - zero) * scale`",
        inputs=["x", "scale", "zero?"],
        shape=lambda x, scale, *_: TensorType(x.shape, scale.dtype),
        cost=per_output(2),
        run=_dequantize,
        traits=Trait.ELEMENTWISE | Trait.CONVERTS,
    ),
)
