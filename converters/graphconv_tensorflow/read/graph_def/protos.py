"""TensorFlow's messages as Python values. Their classes come from TensorBoard, so TensorFlow need not be installed."""

import math
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any, NamedTuple, TypeVar

import numpy as np
from google.protobuf.message import DecodeError
from tensorboard.compat.proto import attr_value_pb2, graph_pb2, node_def_pb2, tensor_pb2, types_pb2

from graphconv.convert import UNKNOWN, Array, GraphconvError, Shape, TensorType, Value, check_tensor, numpy_dtype
from graphconv.convert.readers import wire
from graphconv.convert.readers.content import damaged, elements

_Message = TypeVar("_Message")
_SMALL_NODE_BYTES = 4096
_RENAMED_DTYPES = {"float": "float32", "double": "float64", "half": "float16"}
_DTYPES = {
    number: _RENAMED_DTYPES.get(name, name)
    for native, number in types_pb2.DataType.items()
    if (name := native.lower().removeprefix("dt_").removesuffix("_ref").removeprefix("q")) != "invalid"
}
_VALUE_FIELDS = {
    "float32": "float_val",
    "float64": "double_val",
    "float16": "half_val",
    "bfloat16": "half_val",
    "int64": "int64_val",
    "uint32": "uint32_val",
    "uint64": "uint64_val",
    "bool": "bool_val",
    "complex64": "scomplex_val",
    "complex128": "dcomplex_val",
}


def field_number(message: Any, name: str) -> int:
    return int(message.DESCRIPTOR.fields_by_name[name].number)


_MAP_VALUE = 2
_PATH_TO_CONTENT = (
    field_number(node_def_pb2.NodeDef, "attr"),
    _MAP_VALUE,
    field_number(attr_value_pb2.AttrValue, "tensor"),
    field_number(tensor_pb2.TensorProto, "tensor_content"),
)


class GraphProto(NamedTuple):
    """A GraphDef whose large tensors have not been read."""

    nodes: Sequence[Any]
    functions: Sequence[Any]
    producer: int
    """The version of the format in which it was written."""
    contents: dict[str, memoryview]
    """The bytes of the large constants, by the names of their nodes, which lack them."""


def parse(message: Any, content: bytes | memoryview) -> Any:
    try:
        return message.FromString(bytes(content))
    except (DecodeError, UnicodeDecodeError) as error:
        raise damaged(f"a {message.DESCRIPTOR.name} in it cannot be decoded") from error


def split_off(content: memoryview, number: int) -> tuple[list[memoryview], bytes]:
    """The payloads of one field of a message, and the message without them."""
    payloads, rest, start = [], [], 0
    for found, wire_type, at, end in wire.fields(content, 0, len(content)):
        if found == number and wire_type == wire.BYTES:
            payloads.append(content[at:end])
        else:
            rest.append(content[start:end])
        start = end
    return payloads, b"".join(rest)


def decode_graph(content: memoryview) -> GraphProto:
    payloads, rest = split_off(content, field_number(graph_pb2.GraphDef, "node"))
    nodes, contents = [], {}
    for payload in payloads:
        cut: list[memoryview] = []
        is_small = len(payload) <= _SMALL_NODE_BYTES
        nodes.append(parse(node_def_pb2.NodeDef, payload if is_small else _without(payload, _PATH_TO_CONTENT, cut)))
        if cut:
            contents[nodes[-1].name] = cut[-1]
    return whole_graph(parse(graph_pb2.GraphDef, rest))._replace(nodes=nodes, contents=contents)


def whole_graph(graph_def: Any) -> GraphProto:
    return GraphProto(graph_def.node, graph_def.library.function, graph_def.versions.producer, {})


def _without(content: memoryview, path: Sequence[int], cut: list[memoryview]) -> bytes:
    """A message without the field at the end of a path of field numbers. Its payloads are added to `cut`."""
    payloads, rest = split_off(content, path[0])
    if len(path) == 1:
        cut += payloads
        return rest
    key = wire.encode_key(path[0], wire.BYTES)
    shortened = [_without(payload, path[1:], cut) for payload in payloads]
    return rest + b"".join(key + wire.encode_varint(len(each)) + each for each in shortened)


def dtype_of(number: int) -> str | None:
    return _DTYPES.get(number)


def shape_of(shape: Any) -> Shape | None:
    return None if shape.unknown_rank else tuple(dim.size if dim.size >= 0 else UNKNOWN for dim in shape.dim)


def text(value: str | bytes) -> str:
    return value if isinstance(value, str) else value.decode("utf-8", "replace")


def _short(number: float) -> float:
    """The shortest decimal for a float32, which is what its author typed."""
    return float(str(np.float32(number)))


_DECODERS: dict[str, Callable[[Any], Any]] = {
    "s": text,
    "i": int,
    "f": _short,
    "b": bool,
    "type": dtype_of,
    "shape": shape_of,
    "func": lambda function: function.name,
}


def attributes(node: Any) -> Iterator[tuple[str, Any]]:
    """A node's attributes, but for tensors and for TensorFlow's private ones."""
    for name, attribute in sorted(node.attr.items()):
        kind = attribute.WhichOneof("value")
        if text(name).startswith("_"):
            continue
        if kind == "list":
            fields = ((field.name, values) for field, values in attribute.list.ListFields())
            yield name, tuple(_DECODERS[key](value) for key, values in fields if key in _DECODERS for value in values)
        elif kind in _DECODERS:
            yield name, _DECODERS[kind](getattr(attribute, kind))


def stored_tensor(tensor: Any, content: memoryview | None, name: str) -> tuple[TensorType, Callable[[], Array] | None]:
    """The type of a TensorProto, and what reads its values. Strings have none."""
    shape, dtype = tuple(dim.size for dim in tensor.tensor_shape.dim), dtype_of(tensor.dtype)
    if min(shape, default=0) < 0:
        raise damaged(f"the constant {name} has a negative size")
    if numpy_dtype(dtype) is None:
        return TensorType(shape, dtype), None
    return TensorType(shape, dtype), partial(_values, tensor, content, shape, str(dtype), name)


def _values(tensor: Any, content: memoryview | None, shape: tuple[int, ...], dtype: str, name: str) -> Array:
    check_tensor(Value(shape, dtype))
    size = math.prod(shape)
    content = content or memoryview(tensor.tensor_content)
    flat = from_bytes(content, dtype) if content else _listed(tensor, dtype)
    if flat.size > size or (content and flat.size != size):
        raise damaged(f"the constant {name} has {flat.size:,} values for {size:,} elements")
    if flat.size < size:  # the last value stands for all that follow, and none for zeros
        flat = np.pad(flat, (0, size - flat.size), "edge" if flat.size else "constant")
    return flat.reshape(shape)


def from_bytes(content: memoryview, dtype: str) -> Array:
    """The numbers of any dtype that takes whole bytes, in the NumPy type that holds them."""
    if dtype == numpy_dtype(dtype):
        return elements(content, dtype)
    import ml_dtypes

    if not hasattr(ml_dtypes, dtype):
        raise GraphconvError(f"values of the type {dtype} cannot be read")
    narrow = np.dtype(getattr(ml_dtypes, dtype))
    return np.array(elements(content, f"<u{narrow.itemsize}").view(narrow), numpy_dtype(dtype))


def _listed(tensor: Any, dtype: str) -> Array:
    field = _VALUE_FIELDS.get(dtype, "int_val")
    numbers = np.array(getattr(tensor, field))
    if field == "half_val":  # it holds the bits
        return from_bytes(memoryview(numbers.astype("<u2").tobytes()), dtype)
    if field.endswith("complex_val"):
        numbers = numbers[: numbers.size - 1 : 2] + 1j * numbers[1::2]
    return numbers.astype(numpy_dtype(dtype))
