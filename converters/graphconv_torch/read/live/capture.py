"""Traces a module or function, and runs the traced graph by calling it again."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import torch

from graphconv.convert import Array, Graph, Node, OtherPathError, TensorType, number
from graphconv_torch.build.assembly import assemble
from graphconv_torch.internals import compiler_loaded
from graphconv_torch.program import Call, Program, slots_in, substituted
from graphconv_torch.read.live.discovery import reachable_from
from graphconv_torch.read.live.invocation import Invocation
from graphconv_torch.read.live.python_calls import NeedsAutograd
from graphconv_torch.read.live.recording import ModuleError, Recording, record
from graphconv_torch.run import native
from graphconv_torch.run.results import with_derived_nodes
from graphconv_torch.tensors import to_array, to_tensor_like

_ASKS_FOR_GRADIENTS = re.compile(r"require[s_ ]+grad|grad_fn")
"""How PyTorch refuses a hook or `retain_grad` on a tensor that autograd has not seen."""


def trace(invocation: Invocation) -> Graph:
    random_state = torch.get_rng_state()
    if reachable_from(invocation).trains:
        invocation = replace(invocation, autograd=True)
    invocation, recording = _first_recording(invocation)
    if recording.makes_weights and invocation.random_state is None:  # later calls must draw the same weights
        invocation = replace(invocation, random_state=random_state)
    graph, nodes = assemble(recording.program)
    traced = _Traced(invocation, recording.program, nodes)
    graph.mode = _mode(invocation, recording)
    graph.source.run, graph.source.example = traced.run, traced.example
    graph.source.read_again, graph.source.trace_again = traced.read_again, traced.trace_again
    graph.source.read_as_run = traced.trace_again
    return graph


def _first_recording(invocation: Invocation) -> tuple[Invocation, Recording]:
    """Record the call, once more if it turns out to need autograd or to compile a part of itself."""
    had_compiler = compiler_loaded()
    try:
        return invocation, record(invocation)
    except NeedsAutograd:
        pass
    except ModuleError as error:
        if compiler_loaded() != had_compiler:  # now that it is loaded, compiling can be stopped
            return _first_recording(invocation)
        if invocation.autograd or not _ASKS_FOR_GRADIENTS.search(str(error.__cause__)):
            raise
    return _first_recording(replace(invocation, autograd=True))


def _mode(invocation: Invocation, recording: Recording) -> str | None:
    module = recording.module
    if module is None:
        return recording.program.mode
    training = getattr(module, "training", False) if invocation.train is None else invocation.train
    if isinstance(module, torch.jit.ScriptModule | torch.fx.GraphModule):  # the flag of a graph may say nothing
        return recording.program.mode or (None if training else "eval")
    return "train" if training else "eval"


class _Traced:
    """The source of a traced graph."""

    def __init__(self, invocation: Invocation, program: Program, nodes: Sequence[Node]) -> None:
        self._invocation = invocation
        self._program = program
        self._nodes = nodes

    def example(self) -> list[Array]:
        return [to_array(tensor) for _, tensor in self._invocation.inputs()]

    def run(self, graph: Graph, arrays: Sequence[Array]) -> Iterator[tuple[Node, list[Array]]]:
        results: dict[Call, list[Array]] = {}

        def keep(call: Call, tensors: Sequence[torch.Tensor]) -> None:
            results[call] = [to_array(tensor) for tensor in tensors]

        try:
            again = record(self._fed(arrays), keep).program
        except NeedsAutograd:
            again = Program()
        if _data_path(again) != _data_path(self._program):
            raise OtherPathError("the module takes another path on these inputs; trace it with them")
        if [call.op for call in again.calls] != [call.op for call in self._program.calls]:
            return native.run(self._program, self._nodes, True, graph, arrays)  # it has cached a constant since
        return with_derived_nodes(graph, arrays, self._nodes, (results.pop(call) for call in again.calls))

    def trace_again(self, arrays: Sequence[Array]) -> Graph:
        return trace(self._fed(arrays))

    def read_again(self, types: Sequence[TensorType]) -> Graph:
        shapes = iter([number(dim) for dim in each.shape or ()] for each in types)
        return trace(self._invocation.changed(lambda old: _resized(old, next(shapes))))

    def _fed(self, arrays: Sequence[Array]) -> Invocation:
        rest = iter(arrays)
        return self._invocation.changed(lambda old: to_tensor_like(next(rest), old))


def _data_path(program: Program) -> list[Any]:
    """The calls that the inputs reach, each with its arguments that are no tensors."""
    reached, path = set(program.inputs), []
    for call in program.calls:
        if not reached.isdisjoint(slots_in(call.args.values())):
            reached.update((*call.results, *(call.writes or {}).values()))
            path.append((call.op, repr(substituted(list(call.args.values()), lambda _: None))))
    return path


def _resized(tensor: torch.Tensor, shape: Sequence[int]) -> torch.Tensor:
    """Its own elements, over and over, since those are valid as indices and masks."""
    if tuple(shape) == tensor.shape:
        return tensor
    if tensor.is_meta:
        return tensor.new_empty(shape)
    return to_tensor_like(np.resize(to_array(tensor), shape), tensor)
