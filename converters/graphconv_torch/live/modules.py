"""Borrows a module for one call: tells the recorder which submodule is running, and hands it back as it was."""

import inspect
import random
import threading
from collections import OrderedDict
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from typing import Any

import numpy as np
import torch
from torch import fx

from graphconv.ir import Role, Scope
from graphconv_torch.exported.fx import node_scope
from graphconv_torch.internals import compiler_loaded, hooked_call, own_tensors
from graphconv_torch.live.recorder import Recorder
from graphconv_torch.live.scripts import scoped_script
from graphconv_torch.program import scope_of

_CONTAINERS = frozenset({dict, OrderedDict, list, set})
_PLAIN = _CONTAINERS | {bool, int, float, str, tuple, type(None)}
_PLAIN_TENSORS = (torch.nn.Parameter, torch.Tensor)


@contextmanager
def borrowed(module: torch.nn.Module, recorder: Recorder, train: bool | None) -> Iterator[None]:
    members = dict(module.named_modules())
    tensors = [tensor for path, member in members.items() for tensor in _declared(member, path, recorder)]
    with ExitStack() as stack:
        stack.enter_context(_attributes_kept(list(members.values())))
        stack.enter_context(_tensors_kept([x for x in tensors if type(x) in _PLAIN_TENSORS and x.is_leaf]))
        stack.enter_context(_random_state_kept())
        stack.enter_context(_plain_execution())
        stack.callback(recorder.undo_writes)
        if train is not None:
            with suppress(NotImplementedError):  # an exported module has its mode built in
                module.train(train)
        for path, member in members.items():
            if not isinstance(members.get(path.rpartition(".")[0]) if path else None, torch.jit.ScriptModule):
                _watch(member, path, members, recorder)
        yield


def _declared(member: torch.nn.Module, path: str, recorder: Recorder) -> Iterator[torch.Tensor]:
    """Tell the recorder of the module's own tensors, and yield each."""
    prefix = f"{path}.".replace("_orig_mod.", "").lstrip(".")
    parameters, buffers = own_tensors(member)
    for role, table in ((Role.PARAMETER, parameters), (Role.BUFFER, buffers), (Role.CONSTANT, vars(member))):
        for name, thing in table.items():
            if type(thing) in _PLAIN:
                continue
            if isinstance(thing, torch.Tensor):
                recorder.add_stored(role, prefix + name, thing)
                yield thing
            elif isinstance(thing, torch.ScriptObject) and not isinstance(member, torch.jit.ScriptModule):
                recorder.add_packed(scope_of(path), thing, name)


def _watch(member: torch.nn.Module, path: str, members: dict[str, torch.nn.Module], recorder: Recorder) -> None:
    """Wrap the module's `forward`. Unlike a hook, that also notices when it is called directly."""
    if not hasattr(member, "forward"):
        return
    scope, forward = scope_of(path), member.forward
    if isinstance(member, torch.jit.ScriptModule):
        forward = scoped_script(member, scope, recorder)
    elif isinstance(member, fx.GraphModule):
        while path and isinstance(members[path.rpartition(".")[0]], fx.GraphModule):
            path = path.rpartition(".")[0]  # a branch's nodes have their paths from the whole graph's root
        forward = _interpreted(member, scope_of(path), recorder)
    vars(member)["forward"] = _scoped(member.forward, forward, scope, recorder)
    if name := hooked_call(member):  # pruning and spectral normalisation make the weight in a hook
        vars(member)[name] = _scoped(getattr(member, name), getattr(member, name), scope, recorder)


def _scoped(original: Callable[..., Any], forward: Callable[..., Any], scope: Scope, recorder: Recorder) -> Any:
    """Calls `forward` within the scope. Other threads, and whatever inspects it, find `original`."""
    thread = threading.get_ident()

    def scoped(*args: Any, **kwargs: Any) -> Any:
        if threading.get_ident() != thread:
            return original(*args, **kwargs)
        outer, recorder.scope = recorder.scope, scope
        try:
            return forward(*args, **kwargs)
        finally:
            recorder.scope = outer

    vars(scoped)["__wrapped__"] = original
    return scoped


def _interpreted(module: fx.GraphModule, root: Scope, recorder: Recorder) -> Callable[..., Any]:
    """A traced graph has lost its inner modules, but each node knows which one it came from."""
    signature = inspect.signature(module.forward)

    class Interpreter(fx.Interpreter):
        def run_node(self, node: fx.Node) -> Any:
            recorder.scope = root + (node_scope(node) or ())
            return super().run_node(node)

    def forward(*args: Any, **kwargs: Any) -> Any:
        bound = signature.bind(*args, **kwargs)
        bound.apply_defaults()
        return Interpreter(module).run(*bound.args, *bound.kwargs.values())

    return forward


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
            if type(container) is list:
                container[:] = contents
            else:
                _drop_new(container, contents)
                container.update(contents)


def _drop_new(container: Any, contents: Any) -> None:
    """One by one, so that another thread never finds the module without its attributes."""
    for key in [key for key in container if key not in contents]:
        (container.remove if type(container) is set else container.pop)(key)


@contextmanager
def _tensors_kept(tensors: Sequence[torch.Tensor]) -> Iterator[None]:
    """Assigning to `data` is no op that the recorder sees, and neither is setting a gradient."""
    kept = [(each, each.data, each.grad) for each in tensors]
    try:
        for tensor, _, grad in kept:
            if grad is not None:
                tensor.grad = None
        yield
    finally:
        for tensor, data, grad in kept:
            tensor.data, tensor.grad = data, grad


@contextmanager
def _random_state_kept() -> Iterator[None]:
    """Asking a GPU for its state would start it, so only those that are running are asked."""
    python_state, numpy_state = random.getstate(), np.random.get_state()
    try:
        with torch.random.fork_rng(range(torch.cuda.device_count()) if torch.cuda.is_initialized() else ()):
            yield
    finally:
        random.setstate(python_state)
        np.random.set_state(numpy_state)


@contextmanager
def _plain_execution() -> Iterator[None]:
    """Fused transformer layers and compiled code would hide the ops and the submodules."""
    fast_path = torch.backends.mha.get_fastpath_enabled()
    torch.backends.mha.set_fastpath_enabled(False)
    try:
        with ExitStack() as stack:
            if compiler_loaded():
                stack.enter_context(torch.compiler.set_stance("force_eager"))
            yield
    finally:
        torch.backends.mha.set_fastpath_enabled(fast_path)
