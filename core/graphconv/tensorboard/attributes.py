"""Python values as a NodeDef's attributes."""

from functools import lru_cache
from typing import Any

from tensorboard.compat.proto import types_pb2
from tensorboard.compat.proto.attr_value_pb2 import AttrValue

from graphconv.ir import Shape, Symbol

_MOST_BYTES = 1000
"""TensorBoard can be asked to drop a value of more than 1024 bytes."""
_MOST_ITEMS = 64
_TYPE_NAMES = {"float16": "HALF", "float32": "FLOAT", "float64": "DOUBLE"}


def _is_int64(value: Any) -> bool:
    return type(value) is int and -(2**63) <= value < 2**63


def _is_float32(value: Any) -> bool:
    """The page cannot parse an infinity or a NaN, so those go as text."""
    return type(value) is float and abs(value) < 3e38


def set_attribute(attribute: Any, value: Any) -> None:
    if hasattr(value, "tolist"):
        value = value.tolist() if value.size <= _MOST_ITEMS else f"{value.size} values"
    short_list = isinstance(value, list | tuple) and 0 < len(value) <= _MOST_ITEMS
    if isinstance(value, bool):
        attribute.b = value
    elif _is_int64(value):
        attribute.i = value
    elif _is_float32(value):
        attribute.f = value
    elif short_list and all(map(_is_int64, value)):
        attribute.list.i.extend(value)
    elif short_list and all(map(_is_float32, value)):
        attribute.list.f.extend(value)
    else:
        text = value if isinstance(value, bytes) else str(value).encode("utf-8", "replace")
        attribute.s = text if len(text) <= _MOST_BYTES else text[: _MOST_BYTES - 3] + b"..."


@lru_cache(maxsize=256)
def dtype_attribute(dtype: str) -> Any:
    name = f"DT_{_TYPE_NAMES.get(dtype, dtype.upper())}"
    return AttrValue(type=getattr(types_pb2, name)) if hasattr(types_pb2, name) else AttrValue(s=dtype.encode())


@lru_cache(maxsize=4096)
def shapes_attribute(shapes: tuple[Shape | None, ...]) -> Any:
    """What labels the edges: one shape per output."""
    attribute = AttrValue()
    for shape in shapes:
        proto = attribute.list.shape.add(unknown_rank=shape is None)
        for dim in shape or ():
            proto.dim.add(size=-1 if isinstance(dim, Symbol) else dim)
    return attribute
