"""Decodes a binary `.protobuf` into the Messages that its text form gives. Weights are stepped over."""

import struct
from collections.abc import Mapping
from functools import partial
from typing import Any, TypeAlias

import numpy as np

from graphconv.convert import wire
from graphconv.errors import GraphconvError
from graphconv.ir import Array
from graphconv_nnabla.files.text import Message
from graphconv_nnabla.signatures import SIGNATURES, Arg

_Fields: TypeAlias = Mapping[int, tuple[str, Any]]
"""The name of each field that is read, with its Arg, its own fields, or one of these two:"""
_FUNCTION, _DATA = object(), object()

_DIMS: _Fields = {1: ("dim", Arg.INTS)}
_NAMED: _Fields = {1: ("name", Arg.TEXT), 2: ("type", Arg.TEXT), 3: ("repeat_id", Arg.TEXT)}
_WIRED: _Fields = {**_NAMED, 20: ("input", Arg.TEXT), 30: ("output", Arg.TEXT)}
_NETWORK: _Fields = {
    1: ("name", Arg.TEXT),
    10: ("batch_size", Arg.INT),
    11: ("repeat_info", {1: ("id", Arg.TEXT), 2: ("times", Arg.INT)}),
    100: ("variable", {**_NAMED, 20: ("shape", _DIMS)}),
    200: ("function", _FUNCTION),
}
_PORT: _Fields = {1: ("variable_name", Arg.TEXT), 3: ("data_name", Arg.TEXT)}
_EXECUTOR: _Fields = {
    10: ("network_name", Arg.TEXT),
    50: ("data_variable", _PORT),
    60: ("generator_variable", {1: ("variable_name", Arg.TEXT), 2: ("type", Arg.TEXT), 3: ("multiplier", Arg.REAL)}),
    80: ("output_variable", _PORT),
}
_FILE: _Fields = {
    100: ("network", _NETWORK),
    200: ("parameter", {1: ("variable_name", Arg.TEXT), 20: ("shape", _DIMS), 100: ("data", _DATA)}),
    600: ("executor", _EXECUTOR),
}

_FIRST_ARGUMENT_BLOCK = 100
_REORDERED_AFTER = {"AveragePooling": 1010, "Interpolate": 1136, "RandomShift": 1161}
"""Releases up to 2020 number these functions' arguments otherwise. The number of the block gives such a file away."""


def parse(data: wire.Buffer) -> Message:
    return _message(data, 0, len(data), _FILE)


def parse_executor(data: bytes) -> Message:
    return _message(data, 0, len(data), _EXECUTOR)


def _message(data: wire.Buffer, at: int, end: int, known: _Fields) -> Message:
    message: Message = {}
    for number, wire_type, value, after in wire.fields(data, at, end):
        if number in known:
            name, type = known[number]
            message.setdefault(name, []).extend(_values(data, type, wire_type, value, after))
    return message


def _values(data: wire.Buffer, type: Any, wire_type: int, value: int, end: int) -> list[Any]:
    if wire_type == wire.VARINT:
        return [wire.signed(value)]
    if type is _DATA:
        return [partial(_floats, data, value, end)]
    if wire_type != wire.BYTES:
        return list(struct.unpack_from("<f" if wire_type == wire.FIXED32 else "<d", data, value))
    if type is _FUNCTION:
        return [_function(data, value, end)]
    if type is Arg.INTS:
        return wire.packed_ints(data, value, end)
    if type is Arg.REALS:
        return list(map(float, _floats(data, value, end)))
    if type is Arg.SHAPE or isinstance(type, Mapping):
        return [_message(data, value, end, _DIMS if type is Arg.SHAPE else type)]
    return [data[value:end].decode("utf-8", "replace")]


def _floats(data: wire.Buffer, at: int, end: int) -> Array:
    return np.frombuffer(data, "<f4", (end - at) // 4, at)


def _function(data: wire.Buffer, at: int, end: int) -> Message:
    """The number of the argument block differs from release to release, so the function's type decides its fields."""
    function = _message(data, at, end, _WIRED)
    type = str(next(iter(function.get("type", ())), ""))
    for number, wire_type, value, after in wire.fields(data, at, end):
        if number >= _FIRST_ARGUMENT_BLOCK and wire_type == wire.BYTES:
            if number <= _REORDERED_AFTER.get(type, 0):
                raise GraphconvError(
                    f"only the old release of nnabla that wrote this file can decode its {type}; "
                    "load it there and save it as .nnp"
                )
            fields = dict(enumerate(SIGNATURES.get(type, {}).items(), 1))
            function["binary_param"] = [_message(data, value, after, fields)]
    return function
