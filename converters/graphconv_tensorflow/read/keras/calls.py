"""Reads how the layers of a functional model are called. Keras 2 and Keras 3 each have a notation of their own."""

from typing import Any

import numpy as np

from graphconv.convert import UNKNOWN, Shape, TensorType, numpy_dtype
from graphconv_tensorflow.read.keras.model import Call, Ref

_CONSTANT = "_CONSTANT_VALUE"


def shape_of(sizes: Any) -> Shape | None:
    """A shape as Keras writes it, with None for an open size."""
    sizes = decode(sizes, {})
    if not isinstance(sizes, list) or not all(size is None or (type(size) is int and size >= 0) for size in sizes):
        return None
    return tuple(UNKNOWN if size is None else size for size in sizes)


def is_reference(thing: Any) -> bool:
    """Whether it starts with a layer's name, the number of a call and the number of an output."""
    return isinstance(thing, list) and [type(part) for part in thing[:3]] == [str, int, int]


def decode(thing: Any, types: dict[Ref, TensorType]) -> Any:
    """The Python value behind a piece of JSON. The types that it gives for tensors are added to `types`."""
    if isinstance(thing, list | tuple):
        return Ref(*thing) if is_reference(thing) and len(thing) == 3 else [decode(part, types) for part in thing]
    if not isinstance(thing, dict):
        return thing
    if thing.keys() == {"start", "stop", "step"}:
        return slice(*decode([thing["start"], thing["stop"], thing["step"]], types))
    kind = thing.get("class_name")
    if kind == "__keras_tensor__":
        config = thing["config"]
        if not is_reference(config["keras_history"]):
            raise TypeError(f"{config['keras_history']!r:.40} names no tensor")
        ref = Ref(*config["keras_history"])
        types[ref] = TensorType(shape_of(config.get("shape")), str(config.get("dtype")))
        return ref
    if kind in ("__tuple__", "TensorShape"):
        return decode(thing["items"] if "items" in thing else thing["config"]["value"], types)
    if kind in ("__numpy__", "__tensor__"):
        return np.array(thing["config"]["value"], numpy_dtype(thing["config"]["dtype"]) or object)
    if kind == "__slice__":
        return decode(thing["config"], types)
    return Ellipsis if kind == "__ellipsis__" else {key: decode(part, types) for key, part in thing.items()}


def read_call(node: Any, types: dict[Ref, TensorType]) -> Call:
    if isinstance(node, dict) and "args" in node:
        return Call(list(decode(node["args"], types)), dict(decode(node.get("kwargs", {}), types)))
    keywords: dict[str, Any] = {}
    first = _first_argument(node, keywords, types)
    return Call([first[0] if isinstance(first, list) and len(first) == 1 and node[0] != _CONSTANT else first], keywords)


def _first_argument(node: Any, keywords: dict[str, Any], types: dict[Ref, TensorType]) -> Any:
    """Keras 2 writes only the first argument, and repeats the keywords after each of its tensors."""
    if isinstance(node, dict):
        return {key: _first_argument(part, keywords, types) for key, part in node.items()}
    if node[:1] == [_CONSTANT] or is_reference(node):
        keywords.update(decode(node[3], types) if len(node) > 3 else {})
        return decode(node[2], types) if node[0] == _CONSTANT else Ref(*node[:3])
    if not isinstance(node, list):
        raise TypeError(f"{node!r:.40} is no call")
    return [_first_argument(part, keywords, types) for part in node]
