"""Finds the tensors in what a module takes and returns: containers, dataclasses and objects such as caches."""

import copy
from collections.abc import Callable, Mapping, MutableMapping
from dataclasses import fields, is_dataclass
from enum import Enum
from types import ModuleType
from typing import Any, TypeAlias

import torch

Path: TypeAlias = tuple[str, ...]

_MOST_NESTING = 16


def tensors_in(tree: Any) -> list[tuple[Path, torch.Tensor]]:
    found: list[tuple[Path, torch.Tensor]] = []

    def note(path: Path, tensor: torch.Tensor) -> torch.Tensor:
        found.append((path, tensor))
        return tensor

    with_tensors(tree, note)
    return found


def with_tensors(tree: Any, change: Callable[[Path, torch.Tensor], torch.Tensor]) -> Any:
    """`tree` with each tensor changed. Only what holds a changed tensor is copied."""
    return _visit(tree, change, (), set())


def _visit(tree: Any, change: Callable[[Path, torch.Tensor], torch.Tensor], path: Path, above: set[int]) -> Any:
    if isinstance(tree, torch.Tensor):
        return change(path, tree)
    if len(path) > _MOST_NESTING or id(tree) in above:
        return tree
    above.add(id(tree))
    labels = getattr(tree, "_fields", None) if isinstance(tree, tuple) else None
    changed = {
        key: new
        for key, old in _children(tree).items()
        if (new := _visit(old, change, (*path, str(labels[key] if labels else key)), above)) is not old
    }
    if isinstance(tree, Mapping | list | tuple):  # other objects are met once, since they may refer to each other
        above.remove(id(tree))
    return _rebuilt(tree, changed) if changed else tree


def _children(tree: Any) -> Mapping[Any, Any]:
    if isinstance(tree, Mapping):
        return tree
    if isinstance(tree, list | tuple):
        return dict(enumerate(tree))
    if isinstance(tree, type | torch.nn.Module | ModuleType | Enum):
        return {}
    if is_dataclass(tree):
        return {field.name: getattr(tree, field.name, None) for field in fields(tree)}
    return getattr(tree, "__dict__", {})


def _rebuilt(tree: Any, changed: Mapping[Any, Any]) -> Any:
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
