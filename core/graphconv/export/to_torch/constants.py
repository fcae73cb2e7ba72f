"""Writes a constant into the source where it is small or follows a rule, so that the state dict need not hold it."""

from typing import NamedTuple

import numpy as np

from graphconv.export.to_torch.syntax.code import Node, Setting, call, method, shortest
from graphconv.export.to_torch.writers.table import dtype_unless, torch_dtype
from graphconv.ir import Value
from graphconv.ir.dtypes import is_complex, is_float
from graphconv.ops import number

_MOST_LISTED_ELEMENTS = 8
_MOST_INSPECTED_ELEMENTS = 2**24


class Formula(NamedTuple):
    code: Node
    name: str
    """What to call the constant."""


def formula_for(value: Value) -> Formula | None:
    """None for a weight, and for a constant that only its elements describe."""
    if value.is_weight or is_complex(value.dtype) or not 0 < number(value.size) <= _MOST_INSPECTED_ELEMENTS:
        return None
    array = value.array()
    sizes = tuple(Setting(size, "size") for size in array.shape)
    default = "float32" if is_float(value.dtype) else "bool" if value.dtype == "bool" else "int64"

    def plain(elements: object) -> object:
        return elements if value.dtype == "float64" else shortest(elements)

    if array.size <= _MOST_LISTED_ELEMENTS:
        is_one_row = array.ndim > 1 and array.size in array.shape
        listed = Setting(plain((array.ravel() if is_one_row else array).tolist()), "values")
        made = call("torch.tensor", listed, dtype=dtype_unless(value.dtype, default))
        return Formula(method(made, "reshape", *sizes) if is_one_row else made, "constant")
    if (array == array.flat[0]).all():
        element = Setting(plain(array.flat[0].item()), "value")
        return Formula(call("torch.full", sizes, element, dtype=torch_dtype(value.dtype)), "constant")
    if np.array_equal(array.ravel(), np.arange(array.size)):
        counted = call("torch.arange", Setting(array.size, "size"), dtype=dtype_unless(value.dtype, "int64"))
        return Formula(counted if array.ndim == 1 else method(counted, "reshape", *sizes), "positions")
    if array.ndim > 1 and (array == np.tri(*array.shape[-2:], dtype=np.bool_)).all():
        return Formula(method(call("torch.ones", *sizes, dtype=dtype_unless(value.dtype)), "tril"), "causal_mask")
    return None
