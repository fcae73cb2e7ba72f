"""Live MegEngine objects. Each is saved to memory and read like a file, so that there is one set of rules."""

import copy
import io
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

import megengine
import numpy as np
from megengine.core.tensor import megbrain_graph
from megengine.traced_module import TracedModule, tm_config, trace_module
from megengine.traced_module.module_tracer import module_tracer
from megengine.traced_module.pytree import tree_flatten
from megengine.utils.max_recursion_limit import max_recursion_limit
from megengine.utils.naming import AutoNaming
from megengine.utils.network import Network

from graphconv.convert import Graph, GraphconvError, InputSpec, LoadOptions, note_hidden_work
from graphconv_megengine.build import dump as dumps
from graphconv_megengine.build import traced as traces
from graphconv_megengine.read.dump import decode
from graphconv_megengine.read.tensors import DType, Tensor

_AS_IT_IS = {"keep_var_name": 2, "keep_opr_name": True, "no_change_graph": True}
_IN_USE = threading.RLock()


@contextmanager
def _exclusive_use() -> Iterator[None]:
    """MegEngine's tracers change global state, and MegEngine computes only in the thread that imported it.

    A trace from another thread would fail halfway, and spoil one that is under way.
    """
    with _IN_USE:
        try:
            megengine.Tensor(0.0)
        except RuntimeError as error:
            raise GraphconvError(
                "MegEngine does not work in this thread; trace the module in the thread that imported MegEngine"
            ) from error
        yield


def from_object(thing: Any, options: LoadOptions) -> Graph:
    if isinstance(thing, TracedModule):
        return traces.read(_pickled(thing), options)
    if isinstance(thing, Network | megengine.jit.trace):
        return dumps.build(decode(_dumped(thing)), options)
    if isinstance(thing, megengine.module.Module):
        raise GraphconvError(f"a {type(thing).__name__} holds no graph until it is called; use graphconv.trace(net, x)")
    return from_variables([thing], [""], options)


def from_variables(leaves: Sequence[Any], names: Sequence[str], options: LoadOptions, model: Any = None) -> Graph:
    if not all(type(leaf).__name__ == "VarNode" for leaf in leaves):
        raise GraphconvError(
            f"a MegEngine {type(leaves[0]).__name__} does not remember how it was computed; "
            "pass a VarNode, or give the module to from_module or graphconv.trace"
        )
    variables = [getattr(leaf, "var", leaf) for leaf in leaves]  # a Network wraps its vars
    dump = decode(_saved(lambda file: file.write(megbrain_graph.dump_graph(variables, **_AS_IT_IS)[0])))
    dump.outputs = [(name or own, var) for name, (own, var) in zip(names, dump.outputs, strict=True)]
    graph = dumps.build(dump, options)
    if model is not None:
        _record_classes(graph, model)
    return graph


@_exclusive_use()
def trace(module: Any, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Graph:
    if not isinstance(module, megengine.module.Module):
        raise GraphconvError(f"a {type(module).__name__} is no module; try graphconv.load")
    args, kwargs = [_as_tensor(arg) for arg in args], {name: _as_tensor(arg) for name, arg in kwargs.items()}
    try:
        with _scopes_kept():
            read = _by_module(module, args, kwargs)
    except Exception:  # the module tracer refuses much that MegEngine runs, such as a list of modules and numbers
        with _scopes_kept():
            read = _by_operator(module, args, kwargs)
    with _explained("cannot tell the module's inputs"):
        given = [leaf.numpy() for leaf in tree_flatten((args, kwargs))[0] if isinstance(leaf, megengine.Tensor)]

    def for_inputs(specs: Sequence[InputSpec]) -> Graph:
        graph = read(LoadOptions(tuple(specs)))
        graph.mode, graph.title = "train" if module.training else "eval", type(module).__name__
        _record_classes(graph, module)
        note_hidden_work(graph)
        graph.source.read_again = lambda types: for_inputs([InputSpec(None, each.shape or ()) for each in types])
        return graph

    graph = for_inputs(())
    if [x.shape for x in given] == [node.outputs[0].shape for node in graph.inputs]:
        graph.source.example = lambda: given
    return graph


def _by_module(module: Any, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Callable[[LoadOptions], Graph]:
    """A trace keeps only what was called, so the other parameters are added by hand."""
    twin = _copied(module)
    with _unchecked():
        is_layer = module_tracer.is_builtin(twin)  # the tracer does not look inside a built-in layer
        traced = trace_module(_Wrapper(twin), args, kwargs) if is_layer else trace_module(twin, *args, **kwargs)
    used = set(traced.parameters())
    unused = [
        Tensor(name, tuple(weight.shape), DType(np.dtype(weight.dtype).name), weight.numpy)
        for name, weight in twin.named_parameters()
        if weight not in used
    ]
    content = _pickled(traced)
    return lambda options: traces.read(content, options, unused)


def _by_operator(module: Any, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Callable[[LoadOptions], Graph]:
    twin = _copied(module)
    for path, tensor in twin.named_tensors():  # a copied tensor has lost its name
        tensor.name = path
    with _explained(f"calling the {type(module).__name__} failed"):
        traced = megengine.jit.trace(lambda *a, **k: twin(*a, **k), symbolic=True, capture_as_const=True)
        traced(*copy.deepcopy(args), **copy.deepcopy(kwargs))  # the module may assign to its inputs
    content = _dumped(traced)

    def read(options: LoadOptions) -> Graph:
        graph = dumps.build(decode(content), options)
        graph.notes.append("The module could only be traced as operators, so unused parameters are not counted.")
        return graph

    return read


def _record_classes(graph: Graph, root: Any) -> None:
    """A saved trace knows the classes of built-in layers alone, and a dump knows none."""
    if not isinstance(root, megengine.module.Module):
        raise GraphconvError(f"a {type(root).__name__} is no MegEngine module; leave out model=")
    scopes = {node.scope[:depth] for node in graph.nodes for depth in range(len(node.scope) + 1)}
    for path, module in root.named_modules():
        scope = tuple(path.split(".")) if path else ()
        if scope in scopes and not isinstance(module, TracedModule):
            graph.classes[scope] = type(module).__name__


class _Wrapper(megengine.module.Module):  # type: ignore[misc]
    def __init__(self, layer: Any) -> None:
        super().__init__()
        setattr(self, traces.WRAPPED, layer)

    def forward(self, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
        return getattr(self, traces.WRAPPED)(*args, **kwargs)


def _as_tensor(argument: Any) -> Any:
    return megengine.Tensor(argument) if isinstance(argument, np.ndarray) else argument


def _copied(module: Any) -> Any:
    """A call updates running statistics and tracing marks the layers, so a copy is called."""
    with max_recursion_limit(), _explained(f"cannot copy the {type(module).__name__}"):
        return copy.deepcopy(module)


def _pickled(traced: Any) -> memoryview:
    return _saved(lambda file: megengine.save(traced, file))


def _dumped(thing: Any) -> memoryview:
    return _saved(lambda file: thing.dump(file, optimize_for_inference=False, **_AS_IT_IS))


def _saved(write: Callable[[io.BytesIO], object]) -> memoryview:
    file = io.BytesIO()
    with _explained("MegEngine cannot save it"):
        write(file)
    return file.getbuffer()


@contextmanager
def _explained(what: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        cause = next(iter(str(error).strip().splitlines()), "")
        raise GraphconvError(f"{what}: {type(error).__name__}: {cause}") from error


@contextmanager
def _scopes_kept() -> Iterator[None]:
    """A module that raises stays on MegEngine's stack of names, and would prefix every later one."""
    depth = len(AutoNaming.scopes)
    try:
        yield
    finally:
        while len(AutoNaming.scopes) > depth:
            AutoNaming.pop_scope()


@contextmanager
def _unchecked() -> Iterator[None]:
    """The tracer runs its result to compare it, which takes time and fails on dropout. It has no switch back on."""
    checked = tm_config._enable_default_checker
    tm_config.disable_default_checker()
    try:
        yield
    finally:
        tm_config._enable_default_checker = checked
