"""Watches a call of an `nnabla.Module`, and undoes what the watching and the call did to the module."""

import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Any

import numpy as np

from graphconv.convert import Scope


def class_names(root: Any) -> dict[Scope, str]:
    return {scope: type(module).__name__ for module, scope in _modules(root)}


@contextmanager
def calls_watched(root: Any, visit: Callable[[Any, Scope], None]) -> Iterator[None]:
    """Whenever control passes between modules, `visit` gets what is passed and the scope of the one that had control.

    Calls from other threads pass unseen.
    """
    callers: list[Scope] = [()]
    thread = threading.get_ident()

    def watching(call: Callable[..., Any], scope: Scope, /, *args: Any, **kwargs: Any) -> Any:
        if threading.get_ident() != thread:
            return call(*args, **kwargs)
        visit((args, kwargs), callers[-1])
        callers.append(scope)
        try:
            result = call(*args, **kwargs)
        finally:
            callers.pop()
        visit(result, scope)
        return result

    with ExitStack() as undo:
        for module, scope in _modules(root)[1:]:
            attributes = vars(module)
            if "call" in attributes:  # the author gave this one module a `call` of its own
                undo.callback(attributes.update, call=attributes["call"])
            else:
                undo.callback(attributes.pop, "call")
            attributes["call"] = partial(watching, module.call, scope)
        yield


@contextmanager
def state_kept(root: Any) -> Iterator[None]:
    """Keep the running statistics, which move if the call also runs the net, as it does under `auto_forward`.

    A first call creates the module's parameters. They stay, since nnabla has no other way to make them, unless the
    call raises: parameters that were made for a wrong input would make the next call fail too.
    """
    statistics = [each.data for each in root.get_parameters().values() if not each.need_grad]
    before = [(data, data.get_data("r").copy()) for data in statistics]
    scopes = [(scope, dict(scope)) for module, _ in _modules(root) for scope in _nested(module.parameter_scope)]
    try:
        yield
    except BaseException:
        for scope, content in scopes:
            scope.clear()
            scope.update(content)
        raise
    finally:
        for data, values in before:
            if not np.array_equal(data.get_data("r"), values):
                data.data = values


def _modules(root: Any) -> list[tuple[Any, Scope]]:
    """Each module with its path, the root first. A shared module has the shortest of its paths."""
    found: list[tuple[Any, Scope]] = [(root, ())]
    seen = {id(root)}
    for module, scope in found:
        for name, child in module.submodules.items():
            if id(child) not in seen:
                seen.add(id(child))
                found.append((child, (*scope, name)))
    return found


def _nested(scope: dict[str, Any]) -> list[dict[str, Any]]:
    """A parameter scope and all scopes within it."""
    found = [scope]
    for each in found:
        found += [member for member in each.values() if isinstance(member, dict)]
    return found
