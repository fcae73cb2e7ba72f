"""Traces a module or function, and runs the traced graph by calling it again."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import torch

from graphconv.convert import (
    Array,
    Graph,
    GraphconvError,
    Node,
    OtherPathError,
    Role,
    TensorType,
    Timing,
    number,
    seeded_inputs,
)
from graphconv_torch.build.assembly import assemble
from graphconv_torch.internals import compiler_loaded
from graphconv_torch.program import Call, Program, slots_in, substituted
from graphconv_torch.read.live.discovery import reachable_from
from graphconv_torch.read.live.invocation import Invocation
from graphconv_torch.read.live.modules import state_keys
from graphconv_torch.read.live.session import ModuleError, Recording, record, time_bare_call
from graphconv_torch.run import native
from graphconv_torch.run.recording.python_calls import NeedsAutograd
from graphconv_torch.run.results import with_derived_nodes
from graphconv_torch.run.timing import Stopwatch, timing_of
from graphconv_torch.tensors import to_array, to_tensor_like

_OTHER_PATH = "the module takes another path on these inputs; trace it with them"
_ASKS_FOR_GRADIENTS = re.compile(r"require[s_ ]+grad|grad_fn")
"""How PyTorch refuses a hook or `retain_grad` on a tensor that autograd has not seen."""


def trace(invocation: Invocation) -> Graph:
    random_state = torch.get_rng_state()
    if reachable_from(invocation).trains:
        invocation = replace(invocation, autograd=True)
    invocation, recording = _first_recording(invocation)
    if recording.makes_weights and invocation.random_state is None:  # later calls must draw the same weights
        invocation = replace(invocation, random_state=random_state)
    program = recording.program
    if invocation.weights:
        for slot, stored in program.stored.items():
            if stored.name and stored.data is None and stored.role is not Role.CONSTANT:
                program.stored[slot] = stored._replace(data=partial(invocation.weights, stored.name))
    graph, nodes = assemble(program)
    graph.mode = _mode(invocation, recording)
    traced, source = _Traced(invocation, recording, nodes, graph), graph.source
    source.state_keys = None if recording.module is None else state_keys(recording.module)
    source.run, source.profile, source.example = traced.run, traced.profile, traced.example
    source.read_again = traced.read_again
    source.trace_again = source.read_as_run = traced.trace_again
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

    def __init__(self, invocation: Invocation, recording: Recording, nodes: Sequence[Node], graph: Graph) -> None:
        self._invocation = invocation
        self._recording = recording
        self._program = recording.program
        self._nodes = nodes
        self._graph = graph

    def example(self) -> list[Array]:
        """An input on the meta device gets seeded values, if the weights can be had."""
        tensors = [tensor for _, tensor in self._invocation.inputs()]
        if self._invocation.weights and any(tensor.is_meta for tensor in tensors):
            pairs = zip(tensors, seeded_inputs(self._graph), strict=True)
            return [seeded if tensor.is_meta else to_array(tensor) for tensor, seeded in pairs]
        return list(map(to_array, tensors))

    def run(self, graph: Graph, arrays: Sequence[Array]) -> Iterator[tuple[Node, list[Array]]]:
        if self._invocation.weights:
            return _on_the_same_path(graph, native.run(self._program, self._nodes, True, graph, arrays))
        results: dict[Call, list[Array]] = {}

        def keep(call: Call, tensors: Sequence[torch.Tensor]) -> None:
            results[call] = [to_array(tensor) for tensor in tensors]

        again = self._record_again(self._fed(arrays), listener=keep)
        if [call.op for call in again.calls] != [call.op for call in self._program.calls]:
            return native.run(self._program, self._nodes, True, graph, arrays)  # it has cached a constant since
        return with_derived_nodes(graph, arrays, self._nodes, (results.pop(call) for call in again.calls))

    def profile(self, graph: Graph, arrays: Sequence[Array]) -> Timing:
        if self._invocation.weights:
            return native.profile(self._program, self._nodes, True, graph, arrays)
        if any(stored.data is None and stored.role is Role.PARAMETER for stored in self._program.stored.values()):
            raise GraphconvError("a net whose weights have no values, as on the meta device, cannot be timed")
        fed, node_of = self._fed(arrays), dict(zip(self._program.calls, self._nodes, strict=True))

        def by_node(stopwatch: Stopwatch) -> dict[Node, float]:
            again = self._record_again(fed, stopwatch=stopwatch)
            seconds, pairs = stopwatch.seconds(), zip(self._program.calls, again.calls, strict=False)
            if [call.op for call in again.calls] != [call.op for call in self._program.calls]:
                pairs = zip(_data_calls(self._program), _data_calls(again), strict=True)
            return {node_of[call]: seconds.get(timed, 0.0) for call, timed in pairs}

        whole = partial(time_bare_call, fed) if self._recording.can_run_bare else None
        module = self._recording.module
        tensors = [*(tensor for _, tensor in fed.inputs()), *(module.parameters() if module else ())]
        return timing_of(by_node, whole, on_gpu=any(tensor.is_cuda for tensor in tensors))

    def _record_again(self, fed: Invocation, **observers: Any) -> Program:
        try:
            again = record(fed, **observers).program
        except NeedsAutograd:
            raise OtherPathError(_OTHER_PATH) from None
        if list(map(_settings, _data_calls(again))) != list(map(_settings, _data_calls(self._program))):
            raise OtherPathError(_OTHER_PATH)
        return again

    def trace_again(self, arrays: Sequence[Array]) -> Graph:
        return trace(self._fed(arrays))

    def read_again(self, types: Sequence[TensorType]) -> Graph:
        shapes = iter([number(dim) for dim in each.shape or ()] for each in types)
        return trace(self._invocation.changed(lambda old: _resized(old, next(shapes))))

    def _fed(self, arrays: Sequence[Array]) -> Invocation:
        rest = iter(arrays)
        return self._invocation.changed(lambda old: to_tensor_like(next(rest), old))


def _data_calls(program: Program) -> list[Call]:
    """The calls that the inputs reach."""
    reached, calls = set(program.inputs), []
    for call in program.calls:
        if not reached.isdisjoint(slots_in(call.args.values())):
            reached.update((*call.results, *(call.writes or {}).values()))
            calls.append(call)
    return calls


def _settings(call: Call) -> tuple[str, str]:
    """Its op, and its arguments that are no tensors. As text, a NaN equals itself."""
    return call.op, repr(substituted(list(call.args.values()), lambda _: None))


def _on_the_same_path(graph: Graph, run: Iterator[tuple[Node, list[Array]]]) -> Iterator[tuple[Node, list[Array]]]:
    """Stop a run of the recorded calls where the module's code would have read other values than in the trace."""
    seen = {branch.value: branch.seen for branch in graph.source.branches}
    for node, arrays in run:
        for value, array in zip(node.outputs, arrays, strict=False):
            if value in seen and not np.array_equal(array, seen[value]):
                raise OtherPathError(_OTHER_PATH)
        yield node, arrays


def _resized(tensor: torch.Tensor, shape: Sequence[int]) -> torch.Tensor:
    """Its own elements, over and over, since those are valid as indices and masks."""
    if tuple(shape) == tensor.shape:
        return tensor
    if tensor.is_meta:
        return tensor.new_empty(shape)
    return to_tensor_like(np.resize(to_array(tensor), shape), tensor)
