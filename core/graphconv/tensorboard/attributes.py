"""Python values as a NodeDef's attributes.

Each comes as a serialised NodeDef that holds it alone. Joined, they parse as one NodeDef with them all. Nets repeat
themselves, so remembering these bytes is several times faster than filling in each node.
"""

from functools import lru_cache
from typing import Any

from tensorboard.compat.proto import types_pb2
from tensorboard.compat.proto.attr_value_pb2 import AttrValue
from tensorboard.compat.proto.node_def_pb2 import NodeDef

from graphconv.ir import Shape, Symbol, is_static, shape_text

_MOST_BYTES = 1000
"""TensorBoard can be asked to drop a value of more than 1024 bytes."""
_MOST_ITEMS = 64
_TYPE_NAMES = {"float16": "HALF", "float32": "FLOAT", "float64": "DOUBLE"}
_SCALARS = (bool, int, float, str, bytes)


def attribute(key: str, value: Any) -> bytes:
    if type(value) in _SCALARS:
        return _scalar(key, value)
    if hasattr(value, "tolist"):
        return attribute(key, value.tolist() if value.size <= _MOST_ITEMS else f"{value.size} values")
    if isinstance(value, list | tuple) and 0 < len(value) <= _MOST_ITEMS:
        for field, fits in (("i", _is_int64), ("f", _is_float32)):
            if all(map(fits, value)):
                return _numbers(key, field, tuple(value))
    return _scalar(key, str(value))


@lru_cache(maxsize=4096)
def output_types(*types: tuple[Shape | None, str | None]) -> bytes:
    """The shapes, which label the edges, and the dtype. What those cannot say is added as text."""
    shapes = AttrValue()
    for shape, _ in types:
        proto = shapes.list.shape.add(unknown_rank=shape is None)
        for dim in shape or ():
            proto.dim.add(size=-1 if isinstance(dim, Symbol) else dim)
    encoded = _encoded("_output_shapes", shapes)
    if not all(shape is None or is_static(shape) for shape, _ in types):
        encoded += _scalar("output_shapes", ", ".join(shape_text(shape) for shape, _ in types))
    if len({dtype for _, dtype in types}) > 1:
        encoded += _scalar("output_dtypes", ", ".join(dtype or "?" for _, dtype in types))
    return encoded + (_dtype(types[0][1]) if types and types[0][1] else b"")


def _dtype(dtype: str) -> bytes:
    code = getattr(types_pb2, f"DT_{_TYPE_NAMES.get(dtype, dtype.upper())}", None)
    return _scalar("dtype", dtype) if code is None else _encoded("dtype", AttrValue(type=code))


def _is_int64(value: Any) -> bool:
    return type(value) is int and -(2**63) <= value < 2**63


def _is_float32(value: Any) -> bool:
    """The page cannot parse an infinity or a NaN, so those go as text."""
    return type(value) is float and abs(value) < 3e38


@lru_cache(maxsize=4096, typed=True)
def _scalar(key: str, value: Any) -> bytes:
    for field, fits in (("b", isinstance(value, bool)), ("i", _is_int64(value)), ("f", _is_float32(value))):
        if fits:
            return _encoded(key, AttrValue(**{field: value}))
    text = value if isinstance(value, bytes) else str(value).encode("utf-8", "replace")
    return _encoded(key, AttrValue(s=text if len(text) <= _MOST_BYTES else text[: _MOST_BYTES - 3] + b"..."))


@lru_cache(maxsize=4096)
def _numbers(key: str, field: str, values: tuple[float, ...]) -> bytes:
    return _encoded(key, AttrValue(list={field: values}))


def _encoded(key: str, value: Any) -> bytes:
    return bytes(NodeDef(attr={key: value}).SerializeToString())
