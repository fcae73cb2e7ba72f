"""Reads off Python's call stack where an op was called: in which submodule, and on which line of the user's code.

That takes no hook or wrapper on the modules, so other threads find them untouched.
"""

import sys
from collections.abc import Callable, Sequence
from enum import Enum, auto
from functools import cache
from types import FrameType
from typing import Any, NamedTuple

import torch
from torch.nn.utils.rnn import pad_packed_sequence

from graphconv.convert import Scope
from graphconv_torch.program import Location

_MODULE_CALLS = frozenset({"_call_impl", "forward"})
_LIBRARIES = frozenset({"torch", "torchao", "functorch", "graphconv", "graphconv_torch", "contextlib", "functools"})
_BOOKKEEPING = (
    "torch.distributed.fsdp.",
    "torch.distributed.device_mesh",
    "torch.distributed._mesh_layout",
    "torch.distributed.tensor._sharding_prop",
)


class _Code(Enum):
    USERS = auto()
    LIBRARY = auto()
    OPTIMIZER = auto()
    BOOKKEEPING = auto()


class Site(NamedTuple):
    scope: Scope | None = ()
    location: Location | None = None
    is_bookkeeping: bool = False
    """PyTorch runs the op to manage shards, or to work out shapes, rather than as a part of the net."""
    in_script: bool = False


class CallStack:
    def __init__(self, scope_of: Callable[[Sequence[Any]], Scope | None]) -> None:
        """`scope_of` takes running modules, the innermost first. It gives None if it has to see their callers too."""
        self.graph_site = Site()
        """Where the TorchScript or FX graph that is running has got to. Such a graph has no frames for its modules."""
        self._scope_of = scope_of

    def call(self, function: Callable[..., Any], args: Sequence[Any], kwargs: Any) -> Any:
        """The stack is read up to this frame."""
        return function(*args, **kwargs)

    def run_graph(self, function: Callable[..., Any], args: Sequence[Any], kwargs: Any) -> Any:
        """Below this frame, `graph_site` gives the scope."""
        return function(*args, **kwargs)

    def site(self) -> Site:
        """Where the op that is being dispatched was called."""
        found: Site | None = None
        location: Location | None = None
        running: list[Any] = []
        is_bookkeeping = False
        frame: FrameType | None = sys._getframe(1)
        while frame is not None and frame.f_code is not _CALL and not (found and location):
            code, origin = frame.f_code, _origin(frame.f_globals.get("__name__"))
            if location is None and origin is _Code.USERS and not code.co_filename.startswith("<eval_with_key"):
                location = code.co_filename, frame.f_lineno
            if found is None:
                is_bookkeeping = is_bookkeeping or (origin is _Code.BOOKKEEPING and location is None)
                if code is _RUN_GRAPH or code.co_name in _MODULE_CALLS or origin is _Code.OPTIMIZER:
                    found = self._site_of(frame, origin, running)
            frame = frame.f_back
        found = found or Site(self._scope_of([*running, None]))
        return Site(found.scope, location, is_bookkeeping, found.in_script)

    def _site_of(self, frame: FrameType, origin: _Code, running: list[Any]) -> Site | None:
        if frame.f_code is _RUN_GRAPH:
            return self.graph_site
        if origin is _Code.OPTIMIZER:
            return Site(("optimizer",))
        if frame.f_back and frame.f_back.f_code.co_name == "_call_impl":
            return None  # the next frame names the same module, and is cheaper to read
        module = _first_argument(frame)
        if not isinstance(module, torch.nn.Module):
            return None
        running.append(module)
        scope = self._scope_of(running)
        return None if scope is None else Site(scope)


_CALL, _RUN_GRAPH = CallStack.call.__code__, CallStack.run_graph.__code__


@cache
def _origin(module_name: Any) -> _Code:
    name = str(module_name)
    if name.startswith(_BOOKKEEPING):
        return _Code.BOOKKEEPING
    if name.startswith("torch.optim."):
        return _Code.OPTIMIZER
    return _Code.LIBRARY if name.partition(".")[0] in _LIBRARIES else _Code.USERS


def _first_argument(frame: FrameType) -> Any:
    if not frame.f_code.co_argcount:
        return None
    variables = frame.f_locals
    argument = variables.get(frame.f_code.co_varnames[0])
    # Before Python 3.13 this is a copy that the frame keeps, which would keep its activations alive. It is emptied
    # unless the code holds it too, from `locals()`. The three references are the frame's, ours and the argument.
    if type(variables) is dict and sys.getrefcount(variables) <= 3:
        variables.clear()
    return argument


class GradModeChange(NamedTuple):
    block: int
    """The id of the context manager, such as a `torch.no_grad()`."""
    is_exit: bool


def grad_mode_change() -> GradModeChange | None:
    """Which block is setting the gradient mode right now."""
    change = None
    frame: FrameType | None = sys._getframe(1)
    while frame is not None and _origin(frame.f_globals.get("__name__")) is not _Code.USERS:
        is_manager = frame.f_globals.get("__name__") == "torch.autograd.grad_mode"
        if is_manager:
            change = GradModeChange(id(_first_argument(frame)), frame.f_code.co_name == "__exit__")
        elif change:
            break
        frame = frame.f_back
    return change


def pads_to_longest() -> bool:
    """Whether `pad_packed_sequence` is running without a `total_length`."""
    frame: FrameType | None = sys._getframe(1)
    while frame is not None and frame.f_code is not pad_packed_sequence.__code__:
        frame = frame.f_back
    return frame is not None and frame.f_locals.get("total_length") is None
