"""Writes weights as bytes, one tensor at a time."""

import json
import zipfile
from collections.abc import Mapping
from typing import Any, BinaryIO

import numpy as np

from graphconv.errors import GraphconvError
from graphconv.ir import Value, shape_text
from graphconv.ir.dtypes import bits, cast, is_integer, numpy_dtype
from graphconv.ops import number

SAFETENSORS_DTYPES = {
    "bool": "BOOL",
    **{f"int{width}": f"I{width}" for width in (8, 16, 32, 64)},
    **{f"uint{width}": f"U{width}" for width in (8, 16, 32, 64)},
    **{f"float{width}": f"F{width}" for width in (16, 32, 64)},
    "bfloat16": "BF16",
    "float8_e4m3fn": "F8_E4M3",
    "float8_e5m2": "F8_E5M2",
    "complex64": "C64",
}


def byte_size(value: Value) -> int:
    width = bits(value.dtype)
    if width is None:
        raise GraphconvError(
            f"cannot write {value.name or 'a constant'}, which holds {value.dtype or 'an unknown type'}"
        )
    return (number(value.size) * width + 7) // 8


def raw_bytes(value: Value) -> Any:
    """A buffer with the elements in C order, little-endian. Those of fewer than 8 bits are packed, the first lowest."""
    array = cast(value.array(), value.dtype)
    if array.size != value.size:
        raise GraphconvError(f"{value.name} has {array.size} elements, which do not fill {shape_text(value.shape)}")
    if numpy_dtype(value.dtype) != value.dtype and not is_integer(value.dtype):
        import ml_dtypes

        array = array.astype(getattr(ml_dtypes, value.dtype or ""))
    else:
        array = array.astype(array.dtype.newbyteorder("<"), copy=False)
    octets = np.ascontiguousarray(array).reshape(-1).view(np.uint8)
    width = bits(value.dtype) or 8
    if width < 8:
        octets = np.packbits(np.unpackbits(octets[:, None], axis=1, count=width, bitorder="little"), bitorder="little")
    return octets.data


def write_safetensors(weights: Mapping[str, Value], file: BinaryIO) -> None:
    """The library's own writer wants all tensors in memory at once, and is no part of the base install."""
    # The widest types come first, so that each tensor is aligned.
    in_order = sorted(weights.items(), key=lambda item: -(bits(item[1].dtype) or 0))
    header: dict[str, Any] = {"__metadata__": {"format": "pt"}}
    end = 0
    for name, value in in_order:
        if value.dtype not in SAFETENSORS_DTYPES:
            raise GraphconvError(f"a safetensors file cannot hold {name}, which is of {value.dtype}")
        start, end = end, end + byte_size(value)
        header[name] = {"dtype": SAFETENSORS_DTYPES[value.dtype], "shape": value.dims, "data_offsets": (start, end)}
    text = json.dumps(header, separators=(",", ":")).encode()
    text += b" " * (-len(text) % 8)
    file.write(len(text).to_bytes(8, "little") + text)
    for _, value in in_order:
        file.write(raw_bytes(value))


def write_npz(weights: Mapping[str, Value], file: BinaryIO) -> None:
    """`numpy.savez` takes the names as keywords, so it cannot write a weight that is called `file`."""
    with zipfile.ZipFile(file, "w") as archive:
        for name, value in weights.items():
            with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                np.save(member, cast(value.array(), value.dtype), allow_pickle=False)
