"""Traces a module, and runs the traced graph by calling the module again."""

import copy
import inspect
import math
import re
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import nullcontext, redirect_stdout
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import torch
from torch.nn.modules.lazy import LazyModuleMixin
from torch.nn.parameter import UninitializedBuffer, is_lazy

from graphconv.errors import GraphconvError
from graphconv.ir import Array, Graph, Node, Role, TensorType, shape_text
from graphconv.ops import number
from graphconv_torch import native
from graphconv_torch.assembly import assemble
from graphconv_torch.internals import autograd_skipped, compiler_loaded
from graphconv_torch.live.modules import borrowed
from graphconv_torch.live.recorder import Listener, Recorder
from graphconv_torch.live.scripts import script_arguments
from graphconv_torch.live.trees import tensors_in, with_tensors
from graphconv_torch.program import Program, Slot, output_name, slots_in, substituted
from graphconv_torch.references import failure
from graphconv_torch.results import with_derived_nodes
from graphconv_torch.tensors import dtype_name, to_array, to_tensor

_NEEDS_AUTOGRAD = re.compile(r"require[s_ ]+grad|grad_fn")


class ModuleError(GraphconvError):
    """The module itself raised."""


class Signature(NamedTuple):
    names: list[str]
    positional: list[str]
    required: list[str]
    takes_more: bool = False
    takes_keywords: bool = False


def signature_of(module: torch.nn.Module) -> Signature:
    while isinstance(module, torch.nn.DataParallel) or "_orig_mod" in dict(module.named_children()):
        module = next(module.children())
    if isinstance(module, torch.jit.ScriptModule):
        arguments = script_arguments(module)
        names = [each.name for each in arguments]
        return Signature(names, names, [each.name for each in arguments if not each.has_default_value()])
    try:
        parameters = inspect.signature(module.forward).parameters.values()
    except ValueError:  # a built-in function
        return Signature([], [], [], takes_more=True)
    kinds = {each.kind for each in parameters}
    named = [each for each in parameters if each.kind not in (each.VAR_POSITIONAL, each.VAR_KEYWORD)]
    return Signature(
        [each.name for each in named],
        [each.name for each in named if each.kind is not each.KEYWORD_ONLY],
        [each.name for each in named if each.default is each.empty],
        inspect.Parameter.VAR_POSITIONAL in kinds,
        inspect.Parameter.VAR_KEYWORD in kinds,
    )


@dataclass(frozen=True)
class Invocation:
    """A module with the arguments to call it with."""

    module: torch.nn.Module
    args: Sequence[Any] = ()
    kwargs: Mapping[str, Any] = field(default_factory=dict)
    train: bool | None = None
    """The mode to call it in; None for the one that it is in."""
    quiet: bool = False
    """What it prints goes to stderr."""
    autograd: bool = False
    """It takes gradients itself, so the ops are seen as autograd breaks them up."""
    notes: Sequence[str] = ()

    def inputs(self) -> list[tuple[str, torch.Tensor]]:
        """Each tensor among the arguments, named after its parameter of `forward`, in the order of those."""
        names = signature_of(self.module).positional
        given = {names[i] if i < len(names) else f"input{i or ''}": each for i, each in enumerate(self.args)}
        return [(".".join(path), x) for part in (given, self._keywords()) for path, x in tensors_in(part)]

    def changed(self, change: Callable[[torch.Tensor], torch.Tensor]) -> "Invocation":
        """With each input changed, in the order of `inputs`."""
        args, kwargs = (with_tensors(part, lambda _, x: change(x)) for part in (tuple(self.args), self._keywords()))
        return replace(self, args=args, kwargs=kwargs)

    def _keywords(self) -> dict[str, Any]:
        order = (*signature_of(self.module).names, *self.kwargs)
        return {name: self.kwargs[name] for name in order if name in self.kwargs}


def trace(invocation: Invocation) -> Graph:
    invocation = _initialised(invocation)
    had_compiler = compiler_loaded()
    try:
        program = _record(invocation)
    except ModuleError as error:
        if compiler_loaded() != had_compiler:  # the module compiles a part of itself, and now that can be stopped
            return trace(invocation)
        if invocation.autograd or not _NEEDS_AUTOGRAD.search(str(error)):
            raise
        return trace(replace(invocation, autograd=True))
    module, scripted = invocation.module, isinstance(invocation.module, torch.jit.ScriptModule)
    if scripted and next(module.parameters(), None) is None:
        _thaw(program)
    graph, nodes = assemble(program)
    ops = [call.op for call in program.calls]

    def runner(graph: Graph, arrays: Sequence[Array]) -> Iterator[tuple[Node, list[Array]]]:
        rest = iter(arrays)
        fed = invocation.changed(lambda old: to_tensor(next(rest), dtype_name(old.dtype), old.device))
        results: list[list[Array]] = []
        again = _record(fed, lambda made: results.append([to_array(x).copy() for x in made]))
        if [call.op for call in again.calls] != ops:
            if _data_path(again) != _data_path(program):
                raise GraphconvError("the module takes another path on these inputs; trace it with them")
            return native.run(program, nodes, True, graph, arrays)  # it has cached a constant since
        results.reverse()
        return with_derived_nodes(graph, arrays, nodes, (results.pop() for _ in nodes))

    def reshaped(types: Sequence[TensorType]) -> Graph:
        rest = iter(types)
        return trace(invocation.changed(lambda old: _resized(old, [number(dim) for dim in next(rest).shape or ()])))

    training = getattr(module, "training", False) if invocation.train is None else invocation.train
    graph.mode = "train" if training else "eval"
    if scripted or isinstance(module, torch.fx.GraphModule):  # the flag of a recorded graph may say nothing
        graph.mode = program.mode or (None if training else "eval")
    graph.runner, graph.reshaped = runner, reshaped
    graph.example = lambda: [to_array(tensor) for _, tensor in invocation.inputs()]
    return graph


def _data_path(program: Program) -> list[Any]:
    """The calls that the inputs reach, each with its arguments that are no tensors."""
    reached, path = set(program.inputs), []
    for call in program.calls:
        if not reached.isdisjoint(slots_in(call.args.values())):
            reached.update((*call.results, *(call.writes or {}).values()))
            path.append((call.op, substituted(list(call.args.values()), lambda _: None)))
    return path


def _resized(tensor: torch.Tensor, shape: Sequence[int]) -> torch.Tensor:
    """Its own elements, over and over, since those are valid as indices and masks."""
    size = math.prod(shape)
    return tensor.detach().flatten().repeat(size // max(tensor.numel(), 1) + 1)[:size].reshape(shape)


def _initialised(invocation: Invocation) -> Invocation:
    """Lazy layers take their shapes in their first call, for good. So that happens to a copy."""
    module = invocation.module
    if not any(isinstance(each, LazyModuleMixin) and each.has_uninitialized_params() for each in module.modules()):
        return invocation
    shared: dict[int, Any] = {id(x): x for x in module.parameters() if not is_lazy(x)}
    shared |= {id(x): UninitializedBuffer().to(x.device, x.dtype) for x in module.buffers() if is_lazy(x)}
    twin = copy.deepcopy(module, shared)
    training = {each: each.training for each in twin.modules()}
    fed = replace(invocation, module=twin.eval()).changed(lambda tensor: tensor.detach().clone())
    with torch.random.fork_rng(()), torch.no_grad():
        _call(fed)
    for each, flag in training.items():
        each.training = flag
        for name, tensor in (*each.named_parameters(recurse=False), *each.named_buffers(recurse=False)):
            if is_lazy(tensor):  # its layer was not called
                setattr(each, name, None)
    return replace(invocation, module=twin)


def _record(invocation: Invocation, listener: Listener | None = None) -> Program:
    recorder = Recorder(listener)
    device = "meta" if _is_on_meta(invocation.module) else None
    fed = invocation.changed(
        lambda x: x.detach().to(device, copy=True).requires_grad_(invocation.autograd and x.requires_grad)
    )
    for (name, tensor), (_, given) in zip(fed.inputs(), invocation.inputs(), strict=True):
        recorder.add_input(name, tensor, given if device and not given.is_meta else None)
    gradients = torch.enable_grad() if fed.autograd else autograd_skipped()
    with borrowed(fed.module, recorder, fed.train), gradients, recorder:
        result = _call(fed, recorder)
    program = recorder.program
    program.outputs = [(output_name(path), recorder.slot(tensor)) for path, tensor in tensors_in(result)]
    program.notes += invocation.notes
    if not program.outputs:
        program.notes.append("The module returned no tensor, so the graph has no output.")
    return program


def _is_on_meta(module: torch.nn.Module) -> bool:
    """Offloading leaves weights on the meta device too, and a hook that fetches them."""
    first = next(module.parameters(), None)
    return first is not None and all(x.is_meta for x in module.parameters()) and not hasattr(module, "_hf_hook")


def _call(invocation: Invocation, recorder: Recorder | None = None) -> Any:
    try:
        with redirect_stdout(sys.stderr) if invocation.quiet else nullcontext():
            return invocation.module(*invocation.args, **invocation.kwargs)
    except GraphconvError:
        raise
    except (Exception, SystemExit) as error:
        scope, cause = (recorder and recorder.failure) or ((), error)
        where = ".".join(scope or ()) or "the module"
        shapes = ", ".join(f"{name} {shape_text(tuple(x.shape))}" for name, x in invocation.inputs()[:4])
        raise ModuleError(f"{where} raised {failure(cause)} (given {shapes or 'no tensor'})") from error


def _thaw(program: Program) -> None:
    """Freezing a script turns its weights into constants. Those that layers compute with still count as parameters."""
    for call in program.calls:
        for name, slot in call.args.items():
            if name.startswith(("weight", "bias")) and type(slot) is Slot and slot in program.stored:
                program.stored[slot] = program.stored[slot]._replace(role=Role.PARAMETER)
