"""Makes sense of the pickled objects: arrays, dtypes, tensors, modules and argument trees."""

import math
from collections.abc import Callable, Iterator
from typing import Any

from graphconv.convert import MAX_NESTING, MAX_RANK, bits, check_limit
from graphconv.convert.readers.numpy_pickles import dtype_name, pickled_array
from graphconv.convert.readers.pickles import Global, Record
from graphconv_megengine.read.tensors import DType, Quantization, Tensor

_TYPE_NAMES = {"float": "float32", "int": "int32", "bool_": "bool", "float64": "float32", "int64": "int32"}
_FOUR_BITS = {"QuantizedS4": "int4", "Quantized4Asymm": "uint4"}
MOST_ARGUMENTS = 100_000


def is_a(thing: Any, *kinds: str) -> bool:
    return isinstance(thing, Record) and thing.kind in kinds


def is_tensor(thing: Any) -> bool:
    return is_a(thing, "Tensor", "Parameter", "_reconstruct", "_frombuffer") and len(thing.args) > 0


def is_module(thing: Any) -> bool:
    return isinstance(thing, Record) and "training" in members(thing)


def members(module: Record) -> dict[str, Any]:
    """A built-in layer is stored as its class name and its attributes.

    A recurrent layer copies the weights of its cells into one tensor, and from then on reads and trains that alone.
    """
    found: dict[str, Any] = module["state"] if module.kind == "_ModuleState" else module.attributes
    return {name: each for name, each in found.items() if name != "cells"} if "_flatten_weights" in found else found


def parameters(root: Record) -> Iterator[tuple[Record, tuple[str, ...]]]:
    """Each parameter that the module tree holds, with its path. Layers may sit in nested lists."""
    waiting: list[tuple[Any, tuple[str, ...]]] = [(root, ())]
    seen = set()
    while waiting:
        thing, path = waiting.pop()
        if id(thing) in seen or len(path) > MAX_NESTING:
            continue
        seen.add(id(thing))
        if is_a(thing, "Parameter"):
            yield thing, path
        elif is_module(thing) or isinstance(thing, list):
            parts = enumerate(thing) if isinstance(thing, list) else members(thing).items()
            waiting += reversed([(part, (*path, str(key))) for key, part in parts if isinstance(part, Record | list)])


def module_class(module: Record) -> Global:
    return Global(*map(text, module["module"])) if module.kind == "_ModuleState" else module.maker


def text(thing: Any) -> str:
    if not isinstance(thing, str):
        raise TypeError("a name is no text")
    return thing


def shape_of(dims: Any) -> tuple[int, ...]:
    check_limit(len(dims), MAX_RANK, "the rank of a tensor")
    if not all(type(dim) is int and 0 <= dim < 2**32 for dim in dims):
        raise TypeError("a shape is not made of sizes")
    return tuple(dims)


def dtype_of(thing: Any) -> DType | None:
    """From a NumPy dtype, a scalar type or a name. MegEngine has no 64-bit types, and keeps scales as metadata."""
    if isinstance(thing, Global | str):
        name = thing if isinstance(thing, str) else thing.name
        name = _TYPE_NAMES.get(name, name)
        return DType(name) if bits(name) else None
    if not is_a(thing, "dtype"):
        return None
    name = dtype_name(thing)
    details = thing.state[-1].get("mgb_dtype") if isinstance(thing.state[-1], dict) else None
    if details and "scale" in details:
        scaled = Quantization(float(details["scale"]), int(details.get("zero_point", 0)))
        return DType(_FOUR_BITS.get(text(details["name"]), name), scaled)
    return DType(_TYPE_NAMES.get(name, name))


def tensor_of(record: Record, name: str = "") -> Tensor:
    """From a MegEngine tensor or a NumPy array."""
    array = pickled_array(record.args[0] if record.kind in ("Tensor", "Parameter") else record)
    declared = dtype_of(array.dtype) or DType("float32")
    held = dtype_name(array.dtype) if declared.quantization else declared.name
    return Tensor(name, array.shape, declared, lambda: array.load().astype(held, copy=False))


def number_of(thing: Any) -> Any:
    """The value of a one-element tensor or a NumPy scalar. Anything else is left as it is."""
    if is_a(thing, "scalar") or is_tensor(thing):
        tensor = tensor_of(thing)
        return tensor.data().item() if tensor.data and math.prod(tensor.shape) == 1 else thing
    return thing


def setting(thing: Any, depth: int = 2) -> Any:
    """A plain attribute or argument as a Python value, with sequences as tuples; None for any other object."""
    if isinstance(thing, list | tuple):
        return tuple(setting(each, depth - 1) for each in thing) if depth and len(thing) <= MAX_RANK else None
    if isinstance(thing, Global):
        return ... if thing.name == "Ellipsis" else thing.name
    if is_a(thing, "dtype"):
        return (dtype := dtype_of(thing)) and dtype.name
    if is_a(thing, "scalar"):
        return number_of(thing)
    return thing if isinstance(thing, int | float | str) else None


def signature(tree: Record) -> str:
    """Equal for two calls whose arguments differ only in their tensors."""
    return repr(unflatten(tree, lambda leaf: (setting(leaf["type"]), setting(leaf["const_val"]))))


def unflatten(tree: Record, fill: Callable[[Record], Any]) -> Any:
    """Put the leaves back into the tuples, lists, dicts and slices that a call's arguments were."""
    visited = 0

    def visit(tree: Record, depth: int) -> Any:
        nonlocal visited
        visited += 1
        check_limit(depth, MAX_NESTING, "the nesting of a call's arguments")
        check_limit(visited, MOST_ARGUMENTS, "the number of a call's arguments")
        if tree.kind == "LeafDef":
            return fill(tree)
        children = [visit(child, depth + 1) for child in tree["children_defs"]]
        if tree["type"].name == "slice":
            return slice(*children)
        if tree["type"].name.lower().endswith("dict"):
            return dict(zip(map(text, tree["aux_data"]), children, strict=True))
        return children if tree["type"].name == "list" else tuple(children)

    return visit(tree, 0)
