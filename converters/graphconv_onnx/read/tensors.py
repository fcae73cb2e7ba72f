"""Stored tensors: described at once, and turned into arrays on demand."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from graphconv.convert import Array, GraphconvError, Value, bits, check_tensor, is_integer, numpy_dtype, shape_text
from graphconv.convert.readers.wire import BYTES, VARINT, fields
from graphconv_onnx.read.storage import Fetch

DTYPES = dict(
    enumerate(
        (
            *("float32", "uint8", "int8", "uint16", "int16", "int32", "int64", "string", "bool", "float16", "float64"),
            *("uint32", "uint64", "complex64", "complex128", "bfloat16", "float8_e4m3fn", "float8_e4m3fnuz"),
            *("float8_e5m2", "float8_e5m2fnuz", "uint4", "int4", "float4_e2m1fn", "float8_e8m0fnu", "uint2", "int2"),
            *("float6_e2m3fn", "float6_e3m2fn"),
        ),
        start=1,
    )
)
"""By their number in ONNX."""

STRING_FIELD = 6
_VARINT_FIELDS = (5, 7, 11)
DATA_FIELDS = frozenset((4, 9, 10, STRING_FIELD, *_VARINT_FIELDS))
"""Where a TensorProto may keep its elements."""

# dtype: (bits of the mantissa, bias of the exponent, the codes without the sign that are no number)
_SMALL_FLOATS: dict[str, tuple[int, int, dict[int, float]]] = {
    "float8_e4m3fn": (3, 7, {0x7F: math.nan}),
    "float8_e4m3fnuz": (3, 8, {}),
    "float8_e5m2": (2, 15, {0x7C: math.inf, **dict.fromkeys((0x7D, 0x7E, 0x7F), math.nan)}),
    "float8_e5m2fnuz": (2, 16, {}),
    "float6_e2m3fn": (3, 1, {}),
    "float6_e3m2fn": (2, 3, {}),
    "float4_e2m1fn": (1, 1, {}),
}


@dataclass(eq=False, slots=True)
class Tensor:
    """Its elements are in one of `message`, `external`, `sparse` and `computed`, or missing."""

    name: str
    dims: tuple[int, ...]
    dtype: str | None
    message: Fetch | None = None
    """Fetches the whole TensorProto."""
    external: Fetch | None = None
    """Fetches the raw elements from a side file."""
    location: str | None = None
    """The name of that side file, present or not."""
    sparse: tuple[Tensor, Tensor] | None = None
    """The elements that are not zero, and their places."""
    computed: Callable[[], Array] | None = None

    @property
    def size(self) -> int:
        return math.prod(self.dims)

    @property
    def nbytes(self) -> int:
        return (self.size * (bits(self.dtype) or 0) + 7) // 8

    @property
    def is_present(self) -> bool:
        if self.sparse:
            return all(part.is_present for part in self.sparse)
        return self.dtype is not None and bool(self.message or self.external or self.computed)

    def array(self) -> Array:
        if self.computed:
            return self.computed()
        check_tensor(Value(self.dims, numpy_dtype(self.dtype) or "int64"))
        try:
            if self.sparse:
                return self._dense(*(part.array() for part in self.sparse))
            if self.dtype == "string":
                texts = [bytes(chunk).decode(errors="replace") for _, chunk in self._chunks()]
                return np.array(texts, object).reshape(self.dims)
            return unpack(self.raw(), self.dtype or "", self.size).reshape(self.dims)
        except (ValueError, IndexError, TypeError) as error:
            raise GraphconvError(
                f"the stored elements of {self.name} do not make a {shape_text(self.dims)} {self.dtype} tensor; "
                "export the model again"
            ) from error

    def raw(self) -> bytes | memoryview:
        """The elements, packed and little-endian."""
        if self.external:
            return self.external()
        chunks = self._chunks()
        data = chunks[0][1] if len(chunks) == 1 else b"".join(chunk for _, chunk in chunks)
        if not chunks or chunks[0][0] not in _VARINT_FIELDS:
            return data
        width = bits(self.dtype) or 8
        if width == 6:  # each varint is one element, whereas for 2 and 4 bits it is a byte of several
            digits = np.unpackbits(_varints(data).astype(np.uint8)[:, None], axis=1, count=6, bitorder="little")
            return np.packbits(digits, bitorder="little").tobytes()
        return _varints(data).astype(f"<u{min(max(width // 8, 1), 8)}").tobytes()

    def _chunks(self) -> list[tuple[int, memoryview]]:
        message = self.message() if self.message else b""
        chunks = []
        start = 0
        for number, wire_type, value, end in fields(message, 0, len(message)):
            if number in DATA_FIELDS and (number != STRING_FIELD or wire_type == BYTES):
                first = start + 1 if wire_type == VARINT else value  # an unpacked number follows its one-byte key
                chunks.append((number, memoryview(message)[first:end]))
            start = end
        return chunks

    def _dense(self, values: Array, places: Array) -> Array:
        dense = np.zeros(self.size, values.dtype)
        dense[np.ravel_multi_index(tuple(places.T), self.dims) if places.ndim == 2 else places] = values
        return dense.reshape(self.dims)


def _varints(data: bytes | memoryview) -> Array:
    """Half-precision and quantised weights may be stored so, by the million."""
    octets = np.frombuffer(data, np.uint8)
    ends = np.flatnonzero(octets < 0x80)
    lengths = np.diff(ends, prepend=-1)
    values = np.zeros(len(ends), np.uint64)
    for back in range(min(lengths.max(initial=0), 10)):
        longer = lengths > back
        values[longer] = values[longer] << np.uint64(7) | octets[ends[longer] - back] & np.uint8(0x7F)
    return values


def unpack(data: bytes | memoryview, dtype: str, size: int) -> Array:
    """`size` elements from their packed bytes, in the NumPy type that holds `dtype`."""
    width = bits(dtype) or 8
    if len(data) != (size * width + 7) // 8:
        raise ValueError("the size is wrong")
    if dtype == numpy_dtype(dtype):
        return np.require(np.frombuffer(data, np.dtype(dtype).newbyteorder("<")), dtype, "A")
    if dtype == "bfloat16":
        return (np.frombuffer(data, "<u2").astype(np.uint32) << 16).view(np.float32)
    codes = np.frombuffer(data, np.uint8)
    if width == 6:
        digits = np.unpackbits(codes, count=size * width, bitorder="little").reshape(size, width)
        codes = np.packbits(digits, axis=1, bitorder="little").ravel()
    elif width < 8:
        codes = (codes[:, None] >> np.arange(0, 8, width, dtype=np.uint8) & 2**width - 1).ravel()[:size]
    return np.asarray(_numbers_by_code(dtype, width), numpy_dtype(dtype))[codes]


def _numbers_by_code(dtype: str, width: int) -> list[float]:
    """The number that each bit pattern of a type of at most 8 bits stands for."""
    half = 2 ** (width - 1)
    if is_integer(dtype):
        return [*range(half), *(range(half, 2 * half) if dtype.startswith("u") else range(-half, 0))]
    if dtype == "float8_e8m0fnu":
        return [*(2.0 ** (code - 127) for code in range(255)), math.nan]
    mantissa, bias, special = _SMALL_FLOATS[dtype]
    positive = []
    for code in range(half):
        exponent, fraction = divmod(code, 2**mantissa)
        leading = 1 if exponent else 0  # the numbers with the exponent 0 are subnormal
        positive.append(special.get(code, (leading + fraction / 2**mantissa) * 2.0 ** (max(exponent, 1) - bias)))
    return [*positive, math.nan if dtype.endswith("uz") else -0.0, *(-value for value in positive[1:])]
