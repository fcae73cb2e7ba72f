"""Runs TorchScript so that its submodules can be told apart.

The interpreter calls no Python, and its own inlining forgets the names of module lists. So the methods of the
submodules are inlined into a copy of the graph here, each between two calls of an op that names the scope.
"""

from collections.abc import Callable, Iterator
from functools import cache
from typing import Any

import torch

from graphconv.ir import Scope
from graphconv_torch.internals import script_function, script_method
from graphconv_torch.live.recorder import SCOPE_MARKER, Recorder


@cache
def _marker_library() -> torch.library.Library:
    """The op exists as long as its library does."""
    namespace, name = SCOPE_MARKER.split(".")
    library = torch.library.Library(namespace, "FRAGMENT")
    library.define(f"{name}(str path) -> ()", alias_analysis="CONSERVATIVE")
    library.impl(name, lambda path: None, "CompositeExplicitAutograd")
    return library


def script_arguments(module: torch.jit.ScriptModule) -> list[Any]:
    """The parameters of `forward`, as its schema has them."""
    return list(script_method(module, "forward").schema.arguments[1:])


def scoped_script(module: torch.jit.ScriptModule, scope: Scope, recorder: Recorder) -> Callable[..., Any]:
    _marker_library()
    forward, parameters = module.forward, script_arguments(module)
    try:
        function = script_function(_marked(module, "forward", scope), module)
    except (AttributeError, RuntimeError):
        function = None

    def call(*args: Any, **kwargs: Any) -> Any:
        rest = parameters[len(args) :]
        complete = all(each.name in kwargs or each.has_default_value() for each in rest)
        with torch.jit.optimized_execution(False):  # type: ignore[attr-defined]
            if function is None or not complete or kwargs.keys() - {each.name for each in rest}:
                recorder.scope = None
                return forward(*args, **kwargs)
            return function(*args, *(kwargs.get(each.name, each.default_value) for each in rest))

    return call


def _marked(module: Any, method: str, scope: Scope) -> Any:
    graph = script_method(module, method).graph.copy()
    owners = {next(graph.inputs()).unique(): (module, scope)}
    for node in list(_nodes(graph)):
        owner = (
            owners.get(next(node.inputs()).unique()) if node.kind() in ("prim::GetAttr", "prim::CallMethod") else None
        )
        if owner is None:
            continue
        parent, path = owner
        if node.kind() == "prim::GetAttr":
            if isinstance(child := dict(parent.named_children()).get(node.s("name")), torch.jit.ScriptModule):
                owners[node.output().unique()] = child, (*path, node.s("name"))
            continue
        graph.setInsertPoint(node)
        _mark(graph, path)
        (result,) = graph.insertGraph(_marked(parent, node.s("name"), path), list(node.inputs()))
        _mark(graph, scope)
        node.output().replaceAllUsesWith(result)
        graph.setInsertPoint(graph.block())
        node.destroy()
    return graph


def _mark(graph: Any, scope: Scope) -> None:
    path = graph.insertConstant(".".join(scope))
    graph.insertNode(graph.create(SCOPE_MARKER.replace(".", "::"), [path], 0))


def _nodes(block: Any) -> Iterator[Any]:
    for node in block.nodes():
        yield node
        for inner in node.blocks():
            yield from _nodes(inner)
