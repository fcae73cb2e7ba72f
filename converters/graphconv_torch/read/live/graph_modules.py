"""Runs TorchScript and FX graphs so that their submodules can be told apart, though no Python frame shows them.

The TorchScript interpreter calls no Python, and its own inlining forgets the names of module lists. So the methods of
the submodules are inlined into a copy of the graph here, each between two calls of an op that names the scope.
"""

import inspect
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache, partial, wraps
from typing import Any

import torch
from torch import fx

from graphconv.convert import Scope
from graphconv_torch.internals import script_function, script_method, script_parameters
from graphconv_torch.program import scope_of
from graphconv_torch.read.exported.fx import node_modules
from graphconv_torch.read.live.frozen import replace_mkldnn_ops, script_nodes
from graphconv_torch.run.recording.call_stack import CallStack, Site
from graphconv_torch.run.recording.recorder import SCOPE_MARKER, Recorder

_thread = threading.local()


class GraphModules:
    """Gives each graph module another `forward` for the length of a trace. Other threads still get the original."""

    def __init__(self, stack: CallStack, recorder: Recorder) -> None:
        self._stack = stack
        self._recorder = recorder
        self._forwards: dict[int, Callable[..., Any]] = {}

    @contextmanager
    def in_this_thread(self) -> Iterator[None]:
        outer, _thread.forwards = getattr(_thread, "forwards", {}), self._forwards
        try:
            yield
        finally:
            _thread.forwards = outer

    def prepare(self, members: dict[str, torch.nn.Module]) -> None:
        for path, member in members.items():
            parent = members.get(path.rpartition(".")[0]) if path else None
            if isinstance(parent, torch.jit.ScriptModule):
                continue
            if isinstance(member, torch.jit.ScriptModule) and hasattr(member, "forward"):
                forward = self._scripted(member, scope_of(path))
            elif isinstance(member, fx.GraphModule):
                while path and isinstance(members.get(path.rpartition(".")[0]), fx.GraphModule):
                    path = path.rpartition(".")[0]  # a branch's nodes have their paths from the whole graph's root
                forward = self._interpreted(member, scope_of(path))
            else:
                continue
            self._forwards[id(member)] = partial(self._run, forward)
            self._recorder.snapshots.keep((id(member), "forward"), partial(_divert_forward, member))

    def _run(self, forward: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        return self._stack.run_graph(forward, args, kwargs)

    def _interpreted(self, module: fx.GraphModule, root: Scope) -> Callable[..., Any]:
        """An FX graph has lost its inner modules, but each node knows which one it came from."""
        signature, stack, classes = inspect.signature(module.forward), self._stack, self._recorder.program.classes

        class Interpreter(fx.Interpreter):
            def run_node(self, node: fx.Node) -> Any:
                modules = [(root + (scope or ()), name) for scope, name in node_modules(node)]
                classes.update(modules)
                stack.graph_site = Site(modules[-1][0] if modules else root)
                return super().run_node(node)

        def forward(*args: Any, **kwargs: Any) -> Any:
            bound = signature.bind(*args, **kwargs)
            bound.apply_defaults()
            return Interpreter(module).run(*bound.args, *bound.kwargs.values())

        return forward

    def _scripted(self, module: torch.jit.ScriptModule, scope: Scope) -> Callable[..., Any]:
        _marker_library()
        original, parameters = partial(script_method(module, "forward")), script_parameters(module)
        try:
            function = script_function(_marked(module, "forward", scope), module)
        except (AttributeError, RuntimeError):
            function = None

        def forward(*args: Any, **kwargs: Any) -> Any:
            rest = parameters[len(args) :]
            complete = all(each.name in kwargs or each.has_default_value() for each in rest)
            with torch.jit.optimized_execution(False):  # type: ignore[attr-defined]
                if function is None or not complete or kwargs.keys() - {each.name for each in rest}:
                    self._stack.graph_site = Site(None, in_script=True)
                    return original(*args, **kwargs)
                self._stack.graph_site = Site(scope, in_script=True)
                return function(*args, *(kwargs.get(each.name, each.default_value) for each in rest))

        return forward


def _divert_forward(module: torch.nn.Module) -> Callable[[], None]:
    """Restoring the module's attributes undoes this."""
    original = module.forward

    @wraps(original, updated=())
    def forward(*args: Any, **kwargs: Any) -> Any:
        return getattr(_thread, "forwards", {}).get(id(module), original)(*args, **kwargs)

    vars(module)["forward"] = forward
    return lambda: None


@cache
def _marker_library() -> torch.library.Library:
    """The op exists as long as its library does."""
    namespace, name = SCOPE_MARKER.split(".")
    library = torch.library.Library(namespace, "FRAGMENT")
    library.define(f"{name}(str path) -> ()", alias_analysis="CONSERVATIVE")
    library.impl(name, lambda path: None, "CompositeExplicitAutograd")
    return library


def _marked(module: Any, method: str, scope: Scope) -> Any:
    graph = script_method(module, method).graph.copy()
    replace_mkldnn_ops(graph)
    owners = {next(graph.inputs()).unique(): (module, scope)}
    for node in list(script_nodes(graph)):
        if node.kind() not in ("prim::GetAttr", "prim::CallMethod") or next(node.inputs()).unique() not in owners:
            continue
        parent, path = owners[next(node.inputs()).unique()]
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
