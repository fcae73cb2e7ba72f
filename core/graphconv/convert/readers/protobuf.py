"""Decodes the fields of a binary protobuf message that a reader asks for, and steps over the rest.

    SHAPE = {1: ("dim", integers)}
    TENSOR = {1: ("name", string), 2: ("shape", SHAPE), 3: ("data", floats)}
    tensor = decode(mapped(path), TENSOR)
    tensor.text("name"), tensor.child("shape").integers("dim"), tensor.floats("data")

`protobuf_text.parse` gives the same `Message` for the text format, so one reader serves both.
"""

from __future__ import annotations

import struct
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any, TypeAlias, TypeVar

import numpy as np

from graphconv.convert.readers import wire
from graphconv.convert.readers.content import elements
from graphconv.errors import GraphconvError
from graphconv.ir import Array

_T = TypeVar("_T")
_FLAGS = {"true": True, "t": True, "1": True, "false": False, "f": False, "0": False}

Decoder: TypeAlias = Callable[[memoryview], Sequence[Any]]
"""Gives the values in the payload of a length-delimited field: `string`, `integers`, `floats`, or your own."""
Schema: TypeAlias = Mapping[int, tuple[str, "Decoder | Schema"]]
"""For each field number, the field's name and how to decode it. A nested message has a Schema of its own."""


class Message(dict[str, list[Any]]):
    """The values of each field, by the field's name. The methods check and convert their types.

    As in proto3, an absent field is 0, false or empty, and the last of several values counts where one is expected.
    """

    def child(self, name: str) -> Message:
        return self._last(name, _message, Message())

    def children(self, name: str) -> list[Message]:
        return self._all(name, _message)

    def text(self, name: str) -> str:
        return self._last(name, _text, "")

    def texts(self, name: str) -> list[str]:
        return self._all(name, _text)

    def raw(self, name: str) -> memoryview:
        """A `bytes` field. That of a binary file has not been read yet: pass it to `content.elements`."""
        return self._last(name, memoryview, memoryview(b""))

    def integer(self, name: str) -> int:
        return self._last(name, _integer, 0)

    def integers(self, name: str) -> list[int]:
        return self._all(name, _integer)

    def flag(self, name: str) -> bool:
        return self._last(name, lambda value: _FLAGS[str(value).lower()], False)

    def enum(self, name: str, names: Mapping[int, str]) -> str:
        """The name of an enum's value. A text file spells it out, and a binary one has its number in `names`."""
        word = self._last(name, str, "0")
        return names.get(int(word), word) if word.lstrip("-").isdecimal() else word

    def real(self, name: str) -> float:
        values = self.floats(name)
        return float(values[-1]) if values.size else 0.0

    def floats(self, name: str) -> Array:
        """A repeated `float` or `double` field as an array. Only this call reads its numbers."""
        runs = self._all(name, _run_of_floats)
        return runs[0] if len(runs) == 1 else np.concatenate([np.empty(0, np.float32), *runs])

    def _all(self, name: str, convert: Callable[[Any], _T]) -> list[_T]:
        try:
            return list(map(convert, self.get(name, ())))
        except (TypeError, ValueError, KeyError, OverflowError) as error:
            raise GraphconvError(f"the field {name} cannot be {self[name]!s:.80}") from error

    def _last(self, name: str, convert: Callable[[Any], _T], absent: _T) -> _T:
        return self._all(name, convert)[-1] if self.get(name) else absent


def decode(content: memoryview, schema: Schema) -> Message:
    """The fields of `schema` that the message in `content` has. A schema must not contain itself."""
    message = Message()
    for number, wire_type, value, end in wire.fields(content, 0, len(content)):
        if number not in schema:
            continue
        name, decoder = schema[number]
        values = message.setdefault(name, [])
        if wire_type == wire.VARINT:
            values.append(wire.signed(value))
        elif wire_type != wire.BYTES:
            values += struct.unpack_from("<f" if wire_type == wire.FIXED32 else "<d", content, value)
        elif callable(decoder):
            values += decoder(content[value:end])
        else:
            values.append(decode(content[value:end], decoder))
    return message


def string(payload: memoryview) -> list[memoryview]:
    """Decodes a `string` or `bytes` field."""
    return [payload]


def integers(payload: memoryview) -> list[int]:
    """Decodes an integer, `bool` or enum field, single or repeated."""
    return wire.packed_ints(payload, 0, len(payload))


def floats(payload: memoryview) -> list[Callable[[], Array]]:
    """Decodes a `float` field, single or repeated."""
    return [partial(elements, payload, "<f4")]


def doubles(payload: memoryview) -> list[Callable[[], Array]]:
    """Decodes a `double` field, single or repeated."""
    return [partial(elements, payload, "<f8")]


def _message(value: Any) -> Message:
    if not isinstance(value, Message):
        raise TypeError
    return value


def _text(value: Any) -> str:
    return value if isinstance(value, str) else str(value, "utf-8", "replace")


def _integer(value: Any) -> int:
    number = int(value, 0) if isinstance(value, str) else int(value)
    if number.bit_length() > 64:
        raise OverflowError
    return number


def _run_of_floats(value: Any) -> Array:
    """From a function that reads a run of numbers, from one number, or from a word such as `1e-5`, `2.5f` or `inf`."""
    if callable(value):
        return np.asarray(value())
    if isinstance(value, str) and not value.lower().endswith("inf"):
        value = value.rstrip("fF")
    return np.array([float(value)])
