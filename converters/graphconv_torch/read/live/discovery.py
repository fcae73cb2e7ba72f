"""Finds the modules and the optimisers that a callable can reach, before it is called."""

import inspect
import sys
from collections import deque
from collections.abc import Iterator, Mapping
from functools import partial
from types import CodeType, ModuleType
from typing import Any, NamedTuple

import torch

from graphconv_torch.read.live.invocation import Invocation

_TRAINING_STATE = (torch.optim.Optimizer, torch.optim.lr_scheduler.LRScheduler, torch.amp.GradScaler)
_MOST_DEPTH = 5
_MOST_MEMBERS = 256
"""A longer container holds data, and is not searched."""


class Reachable(NamedTuple):
    modules: list[tuple[str, torch.nn.Module]]
    """Each with the name of the variable that holds it. The one that is called, or whose method is, has none."""
    stateful: list[Any]
    """The other objects that the call may change: its arguments, a method's object, optimisers and schedulers."""
    trains: bool
    """The callable's own code calls `backward`."""


def reachable_from(invocation: Invocation) -> Reachable:
    function, arguments = invocation.function, invocation.arguments()
    owner = function.__self__ if inspect.ismethod(function) else function
    modules: list[tuple[str, torch.nn.Module]] = []
    stateful = [each for each in (owner, *arguments.values()) if _has_own_state(each)]
    pending = deque([("", function, 0), *((name, each, 1) for name, each in arguments.items())])
    seen: dict[int, Any] = {}
    while pending:
        name, thing, depth = pending.popleft()
        if id(thing) in seen or depth > _MOST_DEPTH:
            continue
        seen[id(thing)] = thing
        if isinstance(thing, torch.nn.Module):
            modules.append((name, thing))
        elif isinstance(thing, _TRAINING_STATE):
            stateful.append(thing)
        else:
            pending += ((member_name, member, depth + 1) for member_name, member in _members(name, thing))
    code = getattr(function, "__code__", None)
    return Reachable(modules, stateful, code is not None and "backward" in code.co_names)


def _has_own_state(thing: Any) -> bool:
    if isinstance(thing, torch.Tensor | torch.nn.Module) or inspect.isroutine(thing):
        return False
    return isinstance(thing, dict | list) or (_is_users(thing) and hasattr(thing, "__dict__"))


def _is_users(thing: Any) -> bool:
    """Whether it is an instance of a class from outside PyTorch and the standard library."""
    package = str(type(thing).__module__).partition(".")[0]
    return package != "torch" and package not in sys.stdlib_module_names and not isinstance(thing, type | ModuleType)


def _members(name: str, thing: Any) -> Iterator[tuple[str, Any]]:
    if inspect.ismethod(thing):
        yield name, thing.__self__
        if not isinstance(thing.__self__, torch.nn.Module):
            yield name, thing.__func__
    elif inspect.isfunction(thing):
        yield from _variables(thing)
    elif isinstance(thing, partial):
        yield from [(name, thing.func), *(("model", each) for each in thing.args), *thing.keywords.items()]
    elif isinstance(thing, dict | list | tuple) and len(thing) <= _MOST_MEMBERS:
        for key, member in thing.items() if isinstance(thing, dict) else enumerate(thing):
            yield f"{name}.{key}", member
    elif _is_users(thing) and not isinstance(thing, torch.Tensor):
        yield from list(getattr(thing, "__dict__", {}).items())


def _variables(function: Any) -> Iterator[tuple[str, Any]]:
    """What a function finds in its closure, its defaults and its globals. Functions of other files are left out."""
    code = function.__code__
    for name, cell in zip(code.co_freevars, function.__closure__ or (), strict=True):
        try:
            yield name, cell.cell_contents
        except ValueError:  # the variable has no value yet
            continue
    yield from zip(code.co_varnames[: code.co_argcount][::-1], (function.__defaults__ or ())[::-1], strict=False)
    namespace: Mapping[str, Any] = function.__globals__
    for name in _names_in(code):
        found = namespace.get(name)
        if found is not None and (not inspect.isfunction(found) or found.__globals__ is namespace):
            yield name, found


def _names_in(code: CodeType) -> Iterator[str]:
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _names_in(constant)
