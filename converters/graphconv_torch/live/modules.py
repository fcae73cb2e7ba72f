"""Borrows a module for one call: tells the recorder which submodule is running, and hands it back as it was."""

import sys
import threading
from collections import OrderedDict
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import update_wrapper
from typing import Any

import torch

from graphconv.ir import Role, Scope
from graphconv_torch.live.recorder import Recorder
from graphconv_torch.program import scope_of

_CONTAINERS = frozenset({dict, OrderedDict, list, set})


@contextmanager
def borrowed(module: torch.nn.Module, recorder: Recorder) -> Iterator[None]:
    members = [(scope_of(path), member) for path, member in module.named_modules()]
    for scope, member in members:
        _declare_tensors(member, scope, recorder)
    with ExitStack() as stack:
        stack.enter_context(_attributes_kept([member for _, member in members]))
        stack.enter_context(_random_state_kept())
        stack.enter_context(_plain_execution())
        stack.callback(recorder.undo_writes)
        for scope, member in members:
            if hasattr(member, "forward"):
                vars(member)["forward"] = _scoped(member.forward, scope, recorder)
        yield


def _declare_tensors(member: torch.nn.Module, scope: Scope, recorder: Recorder) -> None:
    prefix = "".join(f"{part}." for part in scope)
    for role, tensors in (
        (Role.PARAMETER, member._parameters),
        (Role.BUFFER, member._buffers),
        (Role.CONSTANT, vars(member)),
    ):
        for name, tensor in tensors.items():
            if type(tensor) not in _CONTAINERS and isinstance(tensor, torch.Tensor):
                recorder.add_stored(role, prefix + name, tensor)


def _scoped(forward: Callable[..., Any], scope: Scope, recorder: Recorder) -> Callable[..., Any]:
    """Unlike a hook, this also notices a direct call of `forward`."""
    thread = threading.get_ident()

    def scoped(*args: Any, **kwargs: Any) -> Any:
        if threading.get_ident() != thread:
            return forward(*args, **kwargs)
        outer, recorder.scope = recorder.scope, scope
        result = forward(*args, **kwargs)
        recorder.scope = outer
        return result

    return update_wrapper(scoped, forward)


@contextmanager
def _attributes_kept(members: Sequence[torch.nn.Module]) -> Iterator[None]:
    """Whatever a forward sets or appends to is put back: flags, caches, hooks and replaced buffers."""
    containers = [each for m in members for each in (vars(m), *vars(m).values()) if type(each) in _CONTAINERS]
    empty = [each for each in containers if not each]
    filled = [(each, each.copy()) for each in containers if each]
    try:
        yield
    finally:
        for container in filter(None, empty):
            container.clear()
        for container, contents in filled:
            container.clear()
            (container.extend if type(container) is list else container.update)(contents)


def _random_state_kept() -> Any:
    """Asking a GPU for its state would start it, so only those that are running are asked."""
    return torch.random.fork_rng(range(torch.cuda.device_count()) if torch.cuda.is_initialized() else ())


@contextmanager
def _plain_execution() -> Iterator[None]:
    """Fused transformer layers and compiled code would hide the ops and the submodules."""
    fast_path = torch.backends.mha.get_fastpath_enabled()
    torch.backends.mha.set_fastpath_enabled(False)
    try:
        with ExitStack() as stack:
            if "torch._dynamo" in sys.modules:
                stack.enter_context(torch.compiler.set_stance("force_eager"))
            yield
    finally:
        torch.backends.mha.set_fastpath_enabled(fast_path)
