"""Calls a module or function once, gives the Program of that call, and leaves everything as it was."""

import sys
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, nullcontext, redirect_stdout, suppress
from typing import NamedTuple

import torch

from graphconv.convert import GraphconvError, shape_text
from graphconv_torch.internals import autograd_skipped, compiler_loaded
from graphconv_torch.program import Program, output_name
from graphconv_torch.read.live.discovery import reachable_from
from graphconv_torch.read.live.frozen import restore_roles
from graphconv_torch.read.live.graph_modules import GraphModules
from graphconv_torch.read.live.invocation import Invocation
from graphconv_torch.read.live.modules import Modules
from graphconv_torch.read.live.new_weights import adopt_new_weights
from graphconv_torch.read.live.process import OtherThreads, random_state_kept, stop_compiling
from graphconv_torch.read.references import failure
from graphconv_torch.run.generators import OwnGenerators
from graphconv_torch.run.recording.call_stack import CallStack
from graphconv_torch.run.recording.python_calls import PythonCalls
from graphconv_torch.run.recording.recorder import Listener, Recorder
from graphconv_torch.run.recording.snapshots import Snapshots
from graphconv_torch.run.timing import Stopwatch
from graphconv_torch.tensors import parts_of
from graphconv_torch.trees import tensors_in


class ModuleError(GraphconvError):
    """The module itself raised. The error that it raised is the cause of this one."""


class Recording(NamedTuple):
    program: Program
    module: torch.nn.Module | None
    """The module whose scope is the top level, if there is one."""
    makes_weights: bool
    can_run_bare: bool
    """Calling it without a trace changes nothing but attributes."""


def record(invocation: Invocation, listener: Listener | None = None, stopwatch: Stopwatch | None = None) -> Recording:
    return _Session(invocation, listener, stopwatch).record()


def time_bare_call(invocation: Invocation, stopwatch: Stopwatch) -> None:
    """Time a call as the user would make it. Only for one whose recording says that it can run bare."""
    _Session(invocation, None, None).time_bare_call(stopwatch)


class _Session:
    def __init__(self, invocation: Invocation, listener: Listener | None, stopwatch: Stopwatch | None) -> None:
        self._invocation = invocation
        self._listener = listener
        self._stack = CallStack(lambda running: self._modules.scope_of(running))
        self._snapshots = Snapshots()
        self._recorder = Recorder(self._stack, self._snapshots, OwnGenerators(invocation.random_state), listener)
        self._recorder.with_autograd, self._recorder.stopwatch = invocation.autograd, stopwatch
        self._graph_modules = GraphModules(self._stack, self._recorder)
        self._modules: Modules = Modules(self._recorder, self._graph_modules.prepare)

    def record(self) -> Recording:
        recorder, program = self._recorder, self._recorder.program
        with self._isolated():
            if compiler_loaded():
                self._snapshots.keep("compiler", stop_compiling)
            roots = self._add_roots()
            self._call(self._with_own_inputs(list(roots.values())))
            makes_weights = adopt_new_weights(program, recorder.table, self._modules.new_weights())
        self._modules.drop_idle_roots()
        if hidden := recorder.hidden.finish():
            self._modules.restore_training_buffers()
        if self._listener:
            for call, tensor in hidden.items():
                self._listener(call, [tensor])
        if recorder.hidden.read_in_scripts and self._modules.has_frozen_script():
            constants = recorder.hidden.read_in_scripts & recorder.table.found_constants.keys() & program.stored.keys()
            restore_roles(program, constants)
        self._add_notes()
        is_harmless = not (recorder.has_side_effects or self._invocation.autograd)
        return Recording(program, roots.get(""), makes_weights, is_harmless and not hidden)

    def time_bare_call(self, stopwatch: Stopwatch) -> None:
        with self._isolated(), redirect_stdout(sys.stderr) if self._invocation.quiet else nullcontext():
            self._add_roots()
            fed = self._with_own_inputs([])
            with torch.no_grad(), stopwatch.timing(None):
                fed.function(*fed.args, **fed.kwargs)

    @contextmanager
    def _isolated(self) -> Iterator[None]:
        others = OtherThreads()
        with random_state_kept(others):
            try:
                yield
            finally:
                flags = self._modules.training_flags()
                self._snapshots.restore()
                if self._invocation.train is None and others.have_run():  # one of them may have called `eval()`
                    for module, flag in flags:
                        vars(module)["training"] = flag

    def _add_roots(self) -> dict[str, torch.nn.Module]:
        reachable = reachable_from(self._invocation)
        for thing in reachable.stateful:
            self._snapshots.keep_attributes(thing)
        roots = dict(_outermost(reachable.modules))
        if len(roots) == 1:
            roots = {"": next(iter(roots.values()))}
        for name, root in roots.items():
            self._modules.add_root(name, root)
        if self._invocation.train is not None and "" in roots:
            with suppress(NotImplementedError):  # an exported module has its mode built in
                roots[""].train(self._invocation.train)
        return roots

    def _with_own_inputs(self, roots: Sequence[torch.nn.Module]) -> Invocation:
        """The call on copies of the inputs. Wrapper subclasses stay, since their parts may have an identity."""
        invocation = self._invocation
        device = "meta" if roots and all(map(_is_on_meta, roots)) else None

        def copied(tensor: torch.Tensor) -> torch.Tensor:
            if parts_of(tensor):
                return tensor
            copy = tensor.detach().clone() if device is None else tensor.detach().to(device, copy=True)
            return copy.requires_grad_() if invocation.autograd and tensor.requires_grad else copy

        fed = invocation.changed(copied, open_wrappers=False)
        for (name, tensor), (_, given) in zip(fed.inputs(), invocation.inputs(), strict=True):
            self._recorder.add_input(name, tensor, given)
        return fed

    def _call(self, invocation: Invocation) -> None:
        recorder = self._recorder
        try:
            with ExitStack() as stack:
                stack.enter_context(redirect_stdout(sys.stderr) if invocation.quiet else nullcontext())
                stack.enter_context(torch.enable_grad() if invocation.autograd else autograd_skipped())
                stack.enter_context(self._graph_modules.in_this_thread())
                stack.enter_context(PythonCalls(recorder))
                stack.enter_context(recorder)
                result = self._stack.call(invocation.function, invocation.args, invocation.kwargs)
        except GraphconvError:
            raise
        except (Exception, SystemExit) as error:
            raise ModuleError(self._describe(error)) from error
        outputs = tensors_in(result)
        recorder.program.outputs = [(output_name(path), recorder.table.entry(x).slot) for path, x in outputs]

    def _describe(self, error: BaseException) -> str:
        scope, cause = self._recorder.failure or ((), error)
        where = ".".join(scope or ()) or f"the {self._noun()}"
        inputs = list(self._recorder.program.inputs.items())[:4]
        shapes = ", ".join(f"{name} {shape_text(slot.shape)}" for slot, name in inputs)
        return f"{where} raised {failure(cause)} (given {shapes or 'no tensor'})"

    def _noun(self) -> str:
        return "module" if isinstance(self._invocation.function, torch.nn.Module) else "function"

    def _add_notes(self) -> None:
        program = self._recorder.program
        program.notes += self._invocation.notes
        if not program.outputs:
            program.notes.append(f"The {self._noun()} returned no tensor, so the graph has no output.")
        program.notes += self._modules.sharding_notes()


def _outermost(modules: Sequence[tuple[str, torch.nn.Module]]) -> list[tuple[str, torch.nn.Module]]:
    """Leave out those that lie inside another, unless it is the one that is called."""
    if len(modules) == 1:
        return list(modules)
    inner = {id(member) for _, module in modules for member in module.modules() if member is not module}
    return [(name, module) for name, module in modules if id(module) not in inner or not name]


def _is_on_meta(module: torch.nn.Module) -> bool:
    """Offloading leaves weights on the meta device too, and a hook that fetches them."""
    first = next(module.parameters(), None)
    return first is not None and all(x.is_meta for x in module.parameters()) and not hasattr(module, "_hf_hook")
