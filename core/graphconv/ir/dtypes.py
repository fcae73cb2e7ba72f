"""Element types, named as NumPy names them. None stands for an unknown type."""

from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Array: TypeAlias = NDArray[Any]

# name: (bits per element, the NumPy type that holds its values)
_DTYPES: dict[str, tuple[int, str]] = {
    "bool": (8, "bool"),
    **{f"{kind}{bits}": (bits, f"{kind}{max(bits, 8)}") for kind in ("int", "uint") for bits in (2, 4, 8, 16, 32, 64)},
    **{f"float{bits}": (bits, f"float{bits}") for bits in (16, 32, 64)},
    "bfloat16": (16, "float32"),
    **{f"float8_{form}": (8, "float32") for form in ("e4m3fn", "e4m3fnuz", "e5m2", "e5m2fnuz", "e8m0fnu")},
    "float4_e2m1fn": (4, "float32"),
    "complex32": (32, "complex64"),
    "complex64": (64, "complex64"),
    "complex128": (128, "complex128"),
}
_RANKS = {"bool": 0, "int": 1, "uin": 1, "flo": 2, "bfl": 2, "com": 3}


def bits(dtype: str | None) -> int | None:
    """The size of one element; None for strings and unknown types."""
    return _DTYPES[dtype][0] if dtype in _DTYPES else None


def numpy_dtype(dtype: str | None) -> str | None:
    """The NumPy type that holds such values: bfloat16 is held as float32, int4 as int8."""
    return _DTYPES[dtype][1] if dtype in _DTYPES else None


def is_float(dtype: str | None) -> bool:
    return dtype is not None and dtype.startswith(("float", "bfloat"))


def is_integer(dtype: str | None) -> bool:
    return dtype is not None and dtype.startswith(("int", "uint"))


def promote(*dtypes: str | None) -> str | None:
    """The type of a result: complex over float over integer over bool, then the widest."""
    return max((d for d in dtypes if d), key=lambda d: (_RANKS.get(d[:3], 0), bits(d) or 0), default=None)


def cast(array: Any, dtype: str | None) -> Array:
    """`array` in the NumPy type that holds `dtype`, without a copy where it already is."""
    return np.asarray(array, dtype=numpy_dtype(dtype))
