"""Element types, named as NumPy names them. None stands for an unknown type."""

from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

Array: TypeAlias = NDArray[Any]


class _Dtype(NamedTuple):
    family: str
    bits: int
    held_as: str
    """The NumPy type that holds its values."""


_FAMILIES = ("bool", "integer", "float", "complex")
"""In the order in which one wins over another in arithmetic."""

_DTYPES = {
    "bool": _Dtype("bool", 8, "bool"),
    **{f"int{bits}": _Dtype("integer", bits, f"int{max(bits, 8)}") for bits in (2, 4, 8, 16, 32, 64)},
    **{f"uint{bits}": _Dtype("integer", bits, f"uint{max(bits, 8)}") for bits in (2, 4, 8, 16, 32, 64)},
    **{f"float{bits}": _Dtype("float", bits, f"float{bits}") for bits in (16, 32, 64)},
    "bfloat16": _Dtype("float", 16, "float32"),
    **{
        f"float8_{form}": _Dtype("float", 8, "float32")
        for form in ("e4m3fn", "e4m3fnuz", "e5m2", "e5m2fnuz", "e8m0fnu")
    },
    **{f"float6_{form}": _Dtype("float", 6, "float32") for form in ("e2m3fn", "e3m2fn")},
    "float4_e2m1fn": _Dtype("float", 4, "float32"),
    "complex32": _Dtype("complex", 32, "complex64"),
    "complex64": _Dtype("complex", 64, "complex64"),
    "complex128": _Dtype("complex", 128, "complex128"),
}
_REAL_PARTS: dict[str | None, str] = {"complex32": "float16", "complex64": "float32", "complex128": "float64"}


def bits(dtype: str | None) -> int | None:
    """The size of one element; None for strings and unknown types."""
    return _DTYPES[dtype].bits if dtype in _DTYPES else None


def numpy_dtype(dtype: str | None) -> str | None:
    """The NumPy type that holds such values: bfloat16 is held as float32, int4 as int8."""
    return _DTYPES[dtype].held_as if dtype in _DTYPES else None


def is_float(dtype: str | None) -> bool:
    return dtype is not None and dtype.startswith(("float", "bfloat"))


def is_integer(dtype: str | None) -> bool:
    return dtype is not None and dtype.startswith(("int", "uint"))


def is_complex(dtype: str | None) -> bool:
    return dtype in _REAL_PARTS


def real_dtype(dtype: str | None) -> str | None:
    """The type of a complex number's parts. Any other type is its own."""
    return _REAL_PARTS.get(dtype, dtype)


def complex_dtype(dtype: str | None) -> str:
    """The complex type that holds numbers of `dtype`."""
    return "complex128" if dtype in ("float64", "complex128") else "complex64"


def promote(*dtypes: str | None) -> str | None:
    """The type of a result: complex over float over integer over bool, then the widest."""
    return max(filter(None, dtypes), key=_precedence, default=None)


def _precedence(dtype: str) -> tuple[int, int]:
    return (_FAMILIES.index(_DTYPES[dtype].family), _DTYPES[dtype].bits) if dtype in _DTYPES else (0, 0)


def limits_of(dtype: np.dtype[Any]) -> tuple[Any, Any]:
    """The lowest and the highest value that an array of this type can hold."""
    if dtype.kind == "b":
        return False, True
    return (np.iinfo(dtype).min, np.iinfo(dtype).max) if dtype.kind in "iu" else (-np.inf, np.inf)


def cast(array: Any, dtype: str | None) -> Array:
    """`array` in the NumPy type that holds `dtype`, without a copy where it already is."""
    return np.asarray(array, dtype=numpy_dtype(dtype))


def round_to(array: Array, dtype: str | None, *, saturate: bool = False) -> Array:
    """Like `cast`, but a type that NumPy lacks, such as bfloat16, loses the precision that it really does.

    With `saturate`, a number beyond the range of such a float becomes its largest one.
    """
    if array.dtype.kind == "c" and dtype in _DTYPES and dtype != "bool" and not is_complex(dtype):
        array = array.real
    if dtype not in _DTYPES or numpy_dtype(dtype) == dtype or is_complex(dtype):
        return cast(array, dtype)
    import ml_dtypes

    narrow_type = getattr(ml_dtypes, dtype)
    if saturate and is_float(dtype):
        largest = float(ml_dtypes.finfo(narrow_type).max)
        array = np.clip(array, -largest, largest)
    return cast(cast(array, dtype).astype(narrow_type), dtype)
