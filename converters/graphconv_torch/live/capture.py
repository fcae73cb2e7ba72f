"""Traces a module, and runs the traced graph by calling the module again."""

import inspect
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import torch

from graphconv.errors import GraphconvError
from graphconv.ir import Array, Graph, Node, TensorType
from graphconv_torch.assembly import assemble
from graphconv_torch.internals import autograd_skipped
from graphconv_torch.live.modules import borrowed
from graphconv_torch.live.recorder import Recorder
from graphconv_torch.live.trees import Path, tensors_in, with_tensors
from graphconv_torch.program import Program
from graphconv_torch.results import with_derived_nodes
from graphconv_torch.tensors import dtype_name, to_array, to_tensor


@dataclass(frozen=True)
class Invocation:
    """A module with the arguments to call it with."""

    module: torch.nn.Module
    args: Sequence[Any]
    kwargs: Mapping[str, Any]

    def inputs(self) -> list[tuple[str, torch.Tensor]]:
        """Each tensor among the arguments, named after its parameter of `forward`, in the order of those."""
        names = parameter_names(self.module)
        given = {names[i] if i < len(names) else f"input{i or ''}": each for i, each in enumerate(self.args)}
        given |= {name: self.kwargs[name] for name in (*names, *self.kwargs) if name in self.kwargs}
        return [(".".join(path), tensor) for path, tensor in tensors_in(given)]

    def changed(self, change: Callable[[torch.Tensor], torch.Tensor]) -> "Invocation":
        """With each input changed, in the order of `inputs`."""
        order = dict.fromkeys(name for name in (*parameter_names(self.module), *self.kwargs) if name in self.kwargs)
        arguments = (tuple(self.args), {name: self.kwargs[name] for name in order})
        args, kwargs = with_tensors(arguments, lambda _, tensor: change(tensor))
        return replace(self, args=args, kwargs=kwargs)

    def with_arrays(self, arrays: Sequence[Array]) -> "Invocation":
        rest = iter(arrays)
        return self.changed(lambda old: to_tensor(next(rest), dtype_name(old.dtype), old.device))


def parameter_names(module: torch.nn.Module) -> list[str]:
    try:
        parameters = inspect.signature(module.forward).parameters.values()
    except (ValueError, TypeError, AttributeError):
        return []
    return [each.name for each in parameters if each.kind not in (each.VAR_POSITIONAL, each.VAR_KEYWORD)]


def trace(invocation: Invocation) -> Graph:
    program = _record(invocation, None)
    graph, nodes = assemble(program)
    ops = [call.op for call in program.calls]

    def runner(graph: Graph, arrays: Sequence[Array]) -> Iterator[tuple[Node, list[Array]]]:
        results: list[list[Array]] = []
        again = _record(invocation.with_arrays(arrays), lambda made: results.append([to_array(x).copy() for x in made]))
        if [call.op for call in again.calls] != ops:
            raise GraphconvError("the module takes another path on these inputs; trace it with them")
        results.reverse()
        return with_derived_nodes(graph, arrays, nodes, (results.pop() for _ in nodes))

    def reshaped(types: Sequence[TensorType]) -> Graph:
        rest = iter(types)
        return trace(invocation.changed(lambda old: old.new_ones(next(rest).shape)))

    graph.title, graph.mode = type(invocation.module).__name__, "train" if invocation.module.training else "eval"
    graph.runner, graph.reshaped = runner, reshaped
    graph.example = lambda: [to_array(tensor) for _, tensor in invocation.inputs()]
    return graph


def _record(invocation: Invocation, listener: Callable[[Sequence[torch.Tensor]], None] | None) -> Program:
    recorder = Recorder(listener)
    invocation = invocation.changed(lambda tensor: tensor.detach().clone())
    for name, tensor in invocation.inputs():
        recorder.add_input(name, tensor)
    with borrowed(invocation.module, recorder), autograd_skipped(), recorder:
        try:
            result = invocation.module(*invocation.args, **invocation.kwargs)
        except Exception as error:
            raise GraphconvError(f"the module raised {type(error).__name__}: {error}") from error
    recorder.program.outputs = [(_output_name(path), recorder.slot(tensor)) for path, tensor in tensors_in(result)]
    return recorder.program


def _output_name(path: Path) -> str:
    name = ".".join(path)
    return f"output{name}" if not name or name[0].isdigit() else name
