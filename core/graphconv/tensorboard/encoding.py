"""Writes protobuf fields as bytes. Joining remembered bytes is several times faster than filling in messages."""

from functools import lru_cache

from graphconv.convert.readers.wire import BYTES, VARINT, encode_key, encode_varint


def nested(number: int, content: bytes) -> bytes:
    """A field that holds a message or a string."""
    return _header(number, len(content)) + content


@lru_cache(maxsize=4096)
def _header(number: int, length: int) -> bytes:
    return encode_key(number, BYTES) + encode_varint(length)


@lru_cache(maxsize=4096)
def integer(number: int, value: int) -> bytes:
    return encode_key(number, VARINT) + encode_varint(value)
