"""Writes protobuf fields as bytes. Joining remembered bytes is several times faster than filling in messages."""

from graphconv.convert.readers.wire import encode_varint

_VARINT, _LENGTH_DELIMITED = 0, 2


def nested(number: int, content: bytes) -> bytes:
    """A field that holds a message or a string. Its number is below 16."""
    key = number << 3 | _LENGTH_DELIMITED
    if len(content) < 128:
        return bytes((key, len(content))) + content
    return bytes((key,)) + encode_varint(len(content)) + content


def integer(number: int, value: int) -> bytes:
    return bytes((number << 3 | _VARINT,)) + encode_varint(value)
