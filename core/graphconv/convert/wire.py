"""The former name of `graphconv.convert.readers.wire`."""

from graphconv.convert.readers.wire import BYTES, FIXED32, FIXED64, VARINT, Buffer, fields, packed_ints, signed, varint

__all__ = ["BYTES", "FIXED32", "FIXED64", "VARINT", "Buffer", "fields", "packed_ints", "signed", "varint"]
