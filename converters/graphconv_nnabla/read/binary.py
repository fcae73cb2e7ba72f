"""Decodes a binary `.protobuf` into the Messages that its text form gives. Weights are stepped over."""

from graphconv.convert import GraphconvError
from graphconv.convert.readers import wire
from graphconv.convert.readers.protobuf import Decoder, Message, Schema, decode, floats, integers, string
from graphconv_nnabla.read.signatures import SIGNATURES, Arg

_DIMS: Schema = {1: ("dim", integers)}
_NAMED: Schema = {1: ("name", string), 2: ("type", string), 3: ("repeat_id", string)}
_FUNCTION: Schema = {**_NAMED, 20: ("input", string), 30: ("output", string)}
_NETWORK: Schema = {
    1: ("name", string),
    10: ("batch_size", integers),
    11: ("repeat_info", {1: ("id", string), 2: ("times", integers)}),
    100: ("variable", {**_NAMED, 20: ("shape", _DIMS)}),
    200: ("function", lambda content: _function(content)),
}
_PORT: Schema = {1: ("variable_name", string), 3: ("data_name", string)}
_EXECUTOR: Schema = {
    10: ("network_name", string),
    50: ("data_variable", _PORT),
    60: ("generator_variable", {1: ("variable_name", string), 2: ("type", string), 3: ("multiplier", floats)}),
    80: ("output_variable", _PORT),
}
_FILE: Schema = {
    100: ("network", _NETWORK),
    200: ("parameter", {1: ("variable_name", string), 20: ("shape", _DIMS), 100: ("data", floats)}),
    600: ("executor", _EXECUTOR),
}
_DECODERS: dict[Arg, Decoder | Schema] = {
    **dict.fromkeys((Arg.INT, Arg.INTS, Arg.FLAG), integers),
    **dict.fromkeys((Arg.REAL, Arg.REALS), floats),
    Arg.TEXT: string,
    Arg.SHAPE: _DIMS,
}

_FIRST_ARGUMENT_BLOCK = 100
_REORDERED_AFTER = {"AveragePooling": 1010, "Interpolate": 1136, "RandomShift": 1161}
"""Releases up to 2020 number these functions' arguments otherwise. The number of the block gives such a file away."""


def parse(content: memoryview) -> Message:
    return decode(content, _FILE)


def parse_executor(content: bytes) -> Message:
    return decode(memoryview(content), _EXECUTOR)


def _function(content: memoryview) -> list[Message]:
    """The number of the argument block differs from release to release, so the function's type decides its fields."""
    function = decode(content, _FUNCTION)
    type = function.text("type")
    for number, wire_type, start, end in wire.fields(content, 0, len(content)):
        if number >= _FIRST_ARGUMENT_BLOCK and wire_type == wire.BYTES:
            if number <= _REORDERED_AFTER.get(type, 0):
                raise GraphconvError(
                    f"only the old release of nnabla that wrote this file can decode its {type}; "
                    "load it there and save it as .nnp"
                )
            arguments = enumerate(SIGNATURES.get(type, {}).items(), 1)
            schema = {position: (name, _DECODERS[kind]) for position, (name, kind) in arguments}
            function["binary_param"] = [decode(content[start:end], schema)]
    return [function]
