"""Remembers Python state before a traced call, and puts it back afterwards.

Traces may overlap in several threads. So the first trace that needs a thing remembers it, and the last one restores it.
"""

import sys
import threading
from collections import OrderedDict, deque
from collections.abc import Callable, Hashable, Iterator
from dataclasses import dataclass
from enum import Enum
from functools import cache, partial
from types import SimpleNamespace
from typing import Any, TypeAlias

import torch

from graphconv_torch.internals import function_modes_off, set_version, version_of

Restore: TypeAlias = Callable[[], None]

_CONTAINERS = (dict, list, set, deque)
_TABLES = frozenset({dict, OrderedDict, set})
_SIMPLE = frozenset({bool, int, float, str, type(None)})
_MOST_DEPTH = 4
"""How far below an object its containers are followed. An optimiser's state lies three levels down."""


@dataclass
class _Shared:
    restore: Restore
    traces: int = 0


_lock = threading.RLock()
_shared: dict[Hashable, _Shared] = {}


class Snapshots:
    """What one trace has to put back."""

    def __init__(self) -> None:
        self._keys: dict[Hashable, None] = {}
        self._visited: set[int] = set()

    def keep(self, key: Hashable, remember: Callable[[], Restore]) -> None:
        """`remember` returns what restores the state. It is not called if another trace keeps `key` already."""
        with _lock:
            if key in self._keys:
                return
            if key not in _shared:
                _shared[key] = _Shared(remember())
            _shared[key].traces += 1
            self._keys[key] = None

    def keep_attributes(self, owner: Any) -> None:
        """Keep whatever code can set on `owner` or append to it: flags, caches, hooks and replaced buffers."""
        self.keep((id(owner), "attributes"), partial(self._remember_attributes, owner))

    def keep_tensor(self, tensor: torch.Tensor) -> None:
        """Keep what Python code can assign to a tensor: its `data`, `grad` and `requires_grad`."""
        self.keep((id(tensor), "tensor"), partial(_remember_tensor, tensor))

    def keep_version(self, tensor: torch.Tensor) -> None:
        """Autograd counts a write even if it goes to a copy, and would then refuse a pending backward pass."""
        self.keep((id(tensor), "version"), lambda: partial(set_version, tensor, version_of(tensor)))

    def restore(self) -> None:
        with _lock:
            while self._keys:
                key, _ = self._keys.popitem()
                _shared[key].traces -= 1
                if not _shared[key].traces:
                    _shared.pop(key).restore()

    def _remember_attributes(self, owner: Any) -> Restore:
        owner_class = type(owner)
        containers = list(self._containers(vars(owner) if hasattr(owner, "__dict__") else owner, 0))
        empty = [container for container in containers if not container]
        filled = [(container, _contents(container)) for container in containers if container]

        def restore() -> None:
            for container in filter(None, empty):
                container.clear()
            for container, contents in filled:
                _refill(container, contents)
            if type(owner) is not owner_class:  # a lazy layer changes its class when it is first called
                owner.__class__ = owner_class

        return restore

    def _containers(self, thing: Any, depth: int) -> Iterator[Any]:
        """The mutable containers in `thing`, and the attribute dicts of the plain objects in it."""
        cls: type = type(thing)
        if _is_plain_object(cls):
            thing = getattr(thing, "__dict__", None)
        if not isinstance(thing, (*_CONTAINERS, tuple)) or id(thing) in self._visited:
            return
        if not isinstance(thing, tuple):
            self._visited.add(id(thing))
            yield thing
        if thing and depth < _MOST_DEPTH:
            for member in list(thing.values() if isinstance(thing, dict) else thing):
                if type(member) in _TABLES and not member:  # each module has a dozen, for hooks that it lacks
                    yield member
                elif type(member) not in _SIMPLE:
                    yield from self._containers(member, depth + 1)


@cache
def _is_plain_object(cls: type) -> bool:
    """A cache or a config is part of a module's state. A lock, a logger or anything that is closed is not."""
    if issubclass(cls, (*_CONTAINERS, tuple, type, Enum)) or hasattr(cls, "close"):
        return False
    if issubclass(cls, torch.Tensor | torch.nn.Module | threading.Thread):
        return False
    package = str(cls.__module__).partition(".")[0]
    return cls is SimpleNamespace or (package not in sys.stdlib_module_names and package != "torch")


def _contents(container: Any) -> Any:
    return dict(container) if isinstance(container, dict) else list(container)


def _refill(container: Any, contents: Any) -> None:
    if isinstance(container, list):
        container[:] = contents
    elif isinstance(container, dict):  # key by key, so that another thread never finds a module without attributes
        for key in container.keys() - contents.keys():
            del container[key]
        for key, value in contents.items():
            if key not in container or container[key] is not value:
                container[key] = value
    else:
        container.clear()
        (container.update if isinstance(container, set) else container.extend)(contents)


def _remember_tensor(tensor: torch.Tensor) -> Restore:
    if not tensor.is_leaf:
        return lambda: None
    with function_modes_off():
        data = tensor.data if type(tensor).__torch_dispatch__ is torch.Tensor.__torch_dispatch__ else None
        grad, requires_grad = tensor.grad, tensor.requires_grad

    def restore() -> None:
        if tensor.grad is not grad:
            tensor.grad = None
        if data is not None:  # a wrapper subclass cannot take other data
            tensor.data = data
        if tensor.is_leaf and tensor.requires_grad != requires_grad:
            tensor.requires_grad = requires_grad
        if tensor.grad is not grad:
            tensor.grad = grad

    return restore
