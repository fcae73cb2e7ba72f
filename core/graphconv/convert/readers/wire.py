"""Walks protobuf's wire format by offsets, so that a reader can step over weights without touching them.

This is the fast, low level. `protobuf.decode` is shorter to use, and gives the same messages as the text format.
"""

from collections.abc import Iterator
from mmap import mmap
from typing import TypeAlias

from graphconv.errors import GraphconvError

Buffer: TypeAlias = bytes | mmap | memoryview

VARINT, FIXED64, BYTES, FIXED32 = 0, 1, 2, 5
_FIXED_SIZES = {FIXED64: 8, FIXED32: 4}


def _damaged(at: int) -> GraphconvError:
    return GraphconvError(f"the file is cut short or corrupt near byte {at:,}; save or download it again")


def varint(data: Buffer, at: int, end: int) -> tuple[int, int]:
    """The unsigned number at `at`, and the offset after it."""
    value = 0
    for index in range(at, min(end, at + 10)):
        byte = data[index]
        value |= (byte & 0x7F) << 7 * (index - at)
        if byte < 0x80:
            return value & (2**64 - 1), index + 1
    raise _damaged(at)


def signed(value: int) -> int:
    """The value of an int32 or int64 field, given its varint."""
    return value - 2**64 if value >= 2**63 else value


def packed_ints(data: Buffer, at: int, end: int) -> list[int]:
    """The signed numbers of a packed repeated field."""
    values = []
    while at < end:
        value, at = varint(data, at, end)
        values.append(signed(value))
    return values


def fields(data: Buffer, at: int, end: int) -> Iterator[tuple[int, int, int, int]]:
    """Yield `(number, wire type, value, end)` for each field of the message in `data[at:end]`.

    The value of a VARINT is its number. For any other type it is the offset of the payload, `data[value:end]`.
    """
    while at < end:
        key = data[at]
        key, at = (key, at + 1) if key < 0x80 else varint(data, at, end)
        wire_type = key & 7
        if wire_type in _FIXED_SIZES:
            value, at = at, at + _FIXED_SIZES[wire_type]
        elif wire_type in (VARINT, BYTES) and at < end:
            value = data[at]
            value, at = (value, at + 1) if value < 0x80 else varint(data, at, end)
            if wire_type == BYTES:
                value, at = at, at + value
        else:
            raise _damaged(at)
        if at > end or key < 8:
            raise _damaged(min(at, end))
        yield key >> 3, wire_type, value, at


def encode_varint(value: int) -> bytes:
    """The bytes of a number, for a converter that writes a few fields. A negative one takes ten."""
    value &= 2**64 - 1
    encoded = []
    while value >= 0x80:
        encoded.append(value & 0x7F | 0x80)
        value >>= 7
    encoded.append(value)
    return bytes(encoded)


def encode_key(number: int, wire_type: int) -> bytes:
    """The bytes with which a field begins."""
    return encode_varint(number << 3 | wire_type)
