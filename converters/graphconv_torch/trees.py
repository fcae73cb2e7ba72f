"""Finds the tensors in what a module takes and returns: containers, dataclasses and objects such as caches."""

import copy
from collections.abc import Callable, Mapping, MutableMapping
from dataclasses import fields, is_dataclass
from enum import Enum
from types import ModuleType
from typing import Any, TypeAlias

import torch

from graphconv_torch.tensors import parts_of

Path: TypeAlias = tuple[str, ...]

_MOST_NESTING = 16
_NO_DATA = (
    *(type, ModuleType, Enum, torch.nn.Module),
    *(torch.optim.Optimizer, torch.optim.lr_scheduler.LRScheduler, torch.amp.GradScaler),
)


def tensors_in(tree: Any) -> list[tuple[Path, torch.Tensor]]:
    found: list[tuple[Path, torch.Tensor]] = []

    def note(path: Path, tensor: torch.Tensor) -> torch.Tensor:
        found.append((path, tensor))
        return tensor

    with_tensors(tree, note)
    return found


def with_tensors(tree: Any, change: Callable[[Path, torch.Tensor], torch.Tensor], open_wrappers: bool = True) -> Any:
    """`tree` with each tensor changed. Only what holds a changed tensor is copied.

    With `open_wrappers`, a tensor subclass that wraps other tensors counts as a container of those.
    """
    above: set[int] = set()

    def visit(thing: Any, path: Path) -> Any:
        if isinstance(thing, torch.Tensor) and not (open_wrappers and parts_of(thing)):
            return change(path, thing)
        if len(path) > _MOST_NESTING or id(thing) in above:
            return thing
        above.add(id(thing))
        children = _children(thing)
        changed = {}
        for key, old in children.items():
            new = visit(old, path + _segment(thing, key, len(children)))
            if new is not old:
                changed[key] = new
        if isinstance(thing, Mapping | list | tuple | torch.Tensor):  # other objects may refer to each other
            above.remove(id(thing))
        return _rebuilt(thing, changed) if changed else thing

    return visit(tree, ())


def _segment(tree: Any, key: Any, count: int) -> Path:
    """What a child adds to the path."""
    if isinstance(tree, torch.Tensor):
        return (key.lstrip("_"),) if count > 1 else ()
    return (tree._fields[key],) if isinstance(tree, tuple) and hasattr(tree, "_fields") else (str(key),)


def _children(tree: Any) -> Mapping[Any, Any]:
    if isinstance(tree, torch.Tensor):  # an empty part only holds a cached size
        return {name: part for name, part in parts_of(tree).items() if part.numel()}
    if isinstance(tree, Mapping):
        return tree
    if isinstance(tree, list | tuple):
        return dict(enumerate(tree))
    if isinstance(tree, _NO_DATA):
        return {}
    if is_dataclass(tree):
        return {field.name: getattr(tree, field.name, None) for field in fields(tree)}
    return getattr(tree, "__dict__", {})


def _rebuilt(tree: Any, changed: Mapping[Any, Any]) -> Any:
    if hasattr(tree, "__tensor_unflatten__"):
        names, context = tree.__tensor_flatten__()
        inner = {name: changed.get(name, getattr(tree, name)) for name in names}
        return type(tree).__tensor_unflatten__(inner, context, tree.size(), tree.stride())
    if isinstance(tree, tuple):
        parts = [changed.get(index, part) for index, part in enumerate(tree)]
        return type(tree)(*parts) if hasattr(tree, "_fields") else type(tree)(parts)
    if isinstance(tree, Mapping) and not isinstance(tree, MutableMapping):
        return {**tree, **changed}
    twin = copy.copy(tree)
    for key, value in changed.items():
        if isinstance(twin, MutableMapping | list):
            twin[key] = value
        else:
            object.__setattr__(twin, key, value)
    return twin
