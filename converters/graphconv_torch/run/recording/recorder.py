"""The dispatch mode that writes a Program as a module runs.

The user's tensors are never written to. The first write to one copies its memory, and later ops get the copy.
"""

from collections.abc import Callable, Mapping, Sequence
from contextlib import nullcontext
from functools import partial
from typing import Any, TypeAlias

import numpy as np
import torch

from graphconv.convert import Role, Scope
from graphconv_torch import internals
from graphconv_torch.internals import OpMode, Schema, has_schema, schema_of
from graphconv_torch.ops import type_only_argument
from graphconv_torch.program import Call, DataRead, Program, scope_of, slots_in
from graphconv_torch.run.generators import OwnGenerators
from graphconv_torch.run.recording.call_stack import CallStack, Site
from graphconv_torch.run.recording.hidden_work import HiddenWork
from graphconv_torch.run.recording.meta_results import MetaResults
from graphconv_torch.run.recording.meta_values import MetaValues
from graphconv_torch.run.recording.packed import holds_weights, unpacked
from graphconv_torch.run.recording.snapshots import Snapshots
from graphconv_torch.run.recording.tensor_table import TensorTable
from graphconv_torch.run.timing import Stopwatch
from graphconv_torch.tensors import (
    flat_tensors,
    has_plain_memory,
    has_values,
    leaf_parts,
    parts_of,
    plain,
    stored,
    to_array,
)

Listener: TypeAlias = Callable[[Call, Sequence[torch.Tensor]], None]
"""Gets each call that is recorded, with its results."""

SCOPE_MARKER = "graphconv.enter"
"""The op by which a script says which submodule it is in."""

_NOT_TIMED = nullcontext()
_AS_THEY_ARE = frozenset({int, float, bool, str, type(None)})
_RETURN_LISTS = ("where", "nonzero_numpy")
_READ_VALUES = frozenset({"item", "_local_scalar_dense", "is_nonzero", "equal", "allclose"})
"""The ops that hand a tensor's values to Python."""
_QUIETLY_WRITTEN = ("running_mean", "running_var", "running_min", "running_max", "noise")
"""Ops update these while training, though their schemas do not always say so."""


class Recorder(OpMode):
    def __init__(
        self,
        stack: CallStack | None = None,
        snapshots: Snapshots | None = None,
        generators: OwnGenerators | None = None,
        listener: Listener | None = None,
    ) -> None:
        super().__init__()
        self.program = Program()
        self.table = TensorTable(self.program)
        self.table.add_call = self._add_found_call
        self.hidden = HiddenWork(self.program, self.table)
        self.snapshots = snapshots or Snapshots()
        self.site = Site()
        """Where the latest op was called."""
        self.failure: tuple[Scope | None, Exception] | None = None
        """Where and how the latest op failed. TorchScript passes on neither."""
        self.with_autograd = False
        self.stops_gradients = False
        """The traced code itself has turned gradients off."""
        self.stopwatch: Stopwatch | None = None
        self._stack = stack
        self._generators = generators or OwnGenerators()
        self._listener = listener
        self._meta_values = MetaValues(self.program)
        self._meta_results = MetaResults()
        self._packed: dict[int, dict[str, Any]] = {}
        self._kept_alive: list[torch.ScriptObject] = []  # the hash of a script object is its address
        self._forward_scopes: dict[int, Scope | None] = {}
        self._latest_from_inputs: Call | None = None
        self._has_copies = False
        self._changes_tensors = False

    @property
    def has_side_effects(self) -> bool:
        """Whether the call would have written to the user's tensors, or drawn random numbers."""
        return self._has_copies or self._generators.has_drawn or self._changes_tensors

    def add_input(self, name: str, tensor: torch.Tensor, given: torch.Tensor | None = None) -> None:
        """`given` is the user's tensor, of which `tensor` is a copy, perhaps on the meta device."""
        _, slot, memory = self.table.bind(tensor, borrowed=tensor is given)
        memory.from_inputs = True
        self.program.inputs[slot] = name
        if given is not None and tensor.is_meta and not given.is_meta:
            self._meta_values.values[slot] = given.clone()

    def add_meta_literal(self, tensor: torch.Tensor, values: torch.Tensor) -> None:
        slot = self.table.entry(tensor).slot
        if slot in self.program.stored:
            self.program.stored[slot] = stored(Role.CONSTANT, "", values)
            self._meta_values.values[slot] = values.clone()

    def add_packed(self, scope: Scope, packed: torch.ScriptObject, attribute: str = "") -> dict[str, Any]:
        """Return the arguments that a quantised module's packed weights stand for."""
        if not holds_weights(packed):
            return {}
        if hash(packed) not in self._packed:
            self._kept_alive.append(packed)
            arguments = self._packed[hash(packed)] = unpacked(packed, attribute)
            for name, each in arguments.items():
                if isinstance(each, torch.Tensor):
                    arguments[name] = self.table.declare(Role.PARAMETER, ".".join((*scope, name)), each).slot
        return self._packed[hash(packed)]

    def add_branch(self, tensor: torch.Tensor) -> None:
        """Record that Python code reads the tensor's values, and so may take a path that depends on them."""
        _, slot, memory = self.table.entry(tensor)
        if memory.from_inputs:
            values = self.values_of(tensor)
            taken = to_array(values) if has_values(values) else np.empty(0)
            read = DataRead(slot, taken, self._latest_from_inputs, self.site.scope, self.site.location)
            self.program.reads.append(read)

    def values_of(self, tensor: torch.Tensor) -> torch.Tensor:
        """A tensor with the values that `tensor` has at this point of the call, as far as they are known."""
        if tensor.is_meta:
            self._meta_values.catch_up()
            return self._meta_values.values.get(self.table.entry(tensor).slot, tensor)  # type: ignore[no-any-return]
        return self.table.current(tensor)

    def protect(self, tensor: torch.Tensor) -> None:
        """Have writes to the tensor go to a copy, if it is the user's."""
        if self.table.protect(tensor):
            self._has_copies = True
            self.snapshots.keep_version(tensor)

    def keep_tensor(self, tensor: torch.Tensor) -> None:
        """Have one of the user's tensors restored after the call, which is about to assign to it or reshape it."""
        self._changes_tensors = True
        self.snapshots.keep_tensor(tensor)
        self.snapshots.keep_version(tensor)

    def locate(self) -> Site:
        """Find out where the current op was called. A backward op lies in `backward`, under its forward op's scope."""
        self.site = self._stack.site() if self._stack else Site()
        if self.with_autograd:
            number, is_backward = internals.autograd_position()
            if is_backward:
                self.site = self.site._replace(scope=("backward", *(self._forward_scopes.get(number) or ())))
            else:
                self._forward_scopes.setdefault(number, self.site.scope)
        return self.site

    def __torch_dispatch__(
        self, func: Any, types: Any, args: Sequence[Any] = (), kwargs: Mapping[str, Any] | None = None
    ) -> Any:
        kwargs = kwargs or {}
        if not has_schema(func):
            return self._higher_order(func, args, kwargs)
        schema = schema_of(func)
        if schema.op == SCOPE_MARKER and self._stack:
            self._stack.graph_site = Site(scope_of(args[0]), in_script=True)
            return None
        if types and (wrappers := [x for x in flat_tensors([*args, *kwargs.values()]) if parts_of(x)]):
            return self._open_wrappers(func, wrappers, args, kwargs)
        if self.locate().is_bookkeeping and not self._casts_data(schema, args):
            return func(*args, **kwargs)
        with internals.as_outside_a_mode():
            return self._run_and_record(func, schema, args, kwargs)

    def _open_wrappers(self, func: Any, wrappers: Sequence[torch.Tensor], args: Sequence[Any], kwargs: Any) -> Any:
        """Leave the op to the tensor subclass, and record the ops that it then runs on its plain parts."""
        kernel = internals.composite_kernel(func)
        if kernel is None or any(tensor.is_nested for tensor in wrappers):
            return NotImplemented
        with self:  # autograd would have broken the op up before the subclass saw it
            return kernel(*args, **kwargs)

    def _casts_data(self, schema: Schema, args: Sequence[Any]) -> bool:
        """FSDP's mixed precision casts the inputs and outputs of a module, which is a part of the net."""
        entry = self.table.known(args[0]) if schema.op in ("to", "_to_copy") else None
        return entry is not None and entry.memory.from_inputs and entry.slot not in self.program.stored

    def _run_and_record(self, func: Any, schema: Schema, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
        given = dict(zip(schema.names, args, strict=False), **kwargs)
        recorded = {name: self._argument(each) for name, each in given.items() if name not in schema.outs}
        if schema.op.startswith("quantized") and not schema.op.endswith("_cell_dynamic"):
            recorded = self._with_packed_opened(given, recorded)
        call = Call(schema.op, schema.overload, recorded, [], self.site.scope, location=self.site.location)
        call.stops_gradients = self.stops_gradients
        written = flat_tensors([given.get(name) for name in schema.written]) if schema.written else []
        self._prepare_writes(schema, given, written)
        try:
            with self.stopwatch.timing(call) if self.stopwatch else _NOT_TIMED:
                result = self._run(func, schema, args, kwargs)
        except Exception as error:
            result = self._result_on_meta(error, call, given)
        self.failure = None
        if schema.op in _READ_VALUES:
            for tensor in flat_tensors(args):
                self.add_branch(tensor)
        if self.with_autograd and schema.op == "detach":  # autograd detaches whatever it saves
            self.table.bind_alias(result, self.table.entry(args[0]))
            return result
        if args and result is args[0] and not written and not schema.op.endswith("_"):
            if "dropout" not in schema.op:  # such as a cast to the type that it has
                self.hidden.passed_through(call)
                return result
            result = result.detach()
            schema = schema._replace(may_view=True)
        tensors = self._new_tensors(result)
        tensors += [each for each in written if not any(each is other for other in tensors)]
        if tensors:
            viewed = args[0] if schema.may_view and args and isinstance(args[0], torch.Tensor) else None
            self._record(call, tensors, viewed, written)
        return result

    def _new_tensors(self, result: Any) -> list[torch.Tensor]:
        """An op that wraps its result in a subclass has made only those parts of it that were not there before."""
        tensors = []
        for tensor in flat_tensors([result]):
            parts = leaf_parts(tensor).values()
            tensors += [part for part in parts if not self.table.known(part)] if parts else [tensor]
        return tensors

    def _prepare_writes(self, schema: Schema, given: Mapping[str, Any], written: Sequence[torch.Tensor]) -> None:
        if given.get("training") or given.get("use_input_stats") or "observer_on" in given:
            written = [*written, *flat_tensors([given.get(name) for name in _QUIETLY_WRITTEN])]
        for tensor in written:
            self.protect(tensor)
        if schema.changes_layout and self.table.entry(given["self"]).memory.borrowed:
            self.keep_tensor(given["self"])

    def _run(self, func: Any, schema: Schema, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
        """Run the op on the trace's copies, but hand back the user's own tensors where it returns its arguments."""
        if args and isinstance(args[0], torch.Tensor) and args[0].is_meta and not self._has_copies:
            return self._meta_results.call(partial(self._generators.call, func, args, kwargs), schema, args, kwargs)
        if not self._has_copies or schema.changes_layout:
            return self._generators.call(func, args, kwargs)
        originals: dict[int, torch.Tensor] = {}

        def to_copy(tensor: torch.Tensor) -> torch.Tensor:
            copy = self.table.current(tensor)
            originals[id(copy)] = tensor
            return copy

        args, kwargs = _mapped(args, to_copy), {name: _mapped(each, to_copy) for name, each in kwargs.items()}
        result = self._generators.call(func, args, kwargs)
        return _mapped(result, lambda tensor: originals.get(id(tensor), tensor))

    def _higher_order(self, operator: Any, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
        """A branch or a loop shows the ops that it ran. Any other is one call."""
        if kernel := internals.plain_kernel(operator):
            with self:
                return kernel(*args, **kwargs)
        site = self.locate()
        inputs = [self._argument(tensor) for tensor in flat_tensors(args)]
        result = operator(*args, **kwargs)
        call = Call(operator.name(), "", {"inputs": inputs}, [], site.scope, location=site.location)
        self._record(call, flat_tensors([result]), None, [])
        return result

    def _result_on_meta(self, error: Exception, call: Call, given: Mapping[str, Any]) -> Any:
        """The result of an op that failed, if all it lacked was the values of meta tensors."""
        on_meta = any(tensor.is_meta for tensor in flat_tensors(list(given.values())))
        results = self._meta_values.results(call) if on_meta else None
        if not results:
            self.failure = call.scope, error
            raise error
        device = given.get("device") or "meta"
        results = [each.to(device) if torch.is_tensor(each) else each for each in results]
        return results[0] if len(results) == 1 and call.op not in _RETURN_LISTS else tuple(results)

    def _record(
        self, call: Call, tensors: list[torch.Tensor], viewed: torch.Tensor | None, written: list[torch.Tensor]
    ) -> None:
        table = self.table
        unread = type_only_argument(call.op)
        read = [table.memory_of[slot] for slot in slots_in(x for name, x in call.args.items() if name != unread)]
        targets = {id(tensor): table.entry(tensor).slot for tensor in written}
        base = None if viewed is None else table.entry(viewed)
        # The values of a sparse tensor are a view of it, though only they have a storage to show it.
        borrowed = base is not None and base.memory.borrowed and not has_plain_memory(viewed)
        entries = [table.bind(tensor, borrowed) for tensor in tensors]
        call.results = [entry.slot for entry in entries]
        if base is not None and base.memory is entries[0].memory:
            call.views = base.slot
        if targets:
            pairs = zip(call.results, tensors, strict=True)
            call.writes = {slot: targets[id(tensor)] for slot, tensor in pairs if id(tensor) in targets}
        if any(memory.from_inputs for memory in read):
            self._latest_from_inputs = call
            for entry in entries:
                entry.memory.from_inputs = True
        self.hidden.follow(call, read, tensors[0] if self.site.in_script else None)
        self._add_call(call, tensors)

    def _add_found_call(self, call: Call, tensors: list[torch.Tensor]) -> None:
        call.scope = self.site.scope if call.scope is None else call.scope
        self._add_call(call, tensors)

    def _add_call(self, call: Call, tensors: list[torch.Tensor]) -> None:
        self.program.calls.append(call)
        if self._listener:
            self._listener(call, [self.table.current(tensor) for tensor in tensors])

    def _argument(self, argument: Any) -> Any:
        if type(argument) in _AS_THEY_ARE:
            return argument
        if isinstance(argument, torch.Tensor):
            slot = self.table.entry(argument).slot
            if self.site.in_script:
                self.hidden.read_in_scripts.add(slot)
            return slot
        if isinstance(argument, list | tuple):
            return [self._argument(each) for each in argument]
        if isinstance(argument, torch.ScriptObject):
            return list(self.add_packed(self.site.scope or (), argument).values()) or None
        return plain(argument)

    def _with_packed_opened(self, given: Mapping[str, Any], recorded: Mapping[str, Any]) -> dict[str, Any]:
        """A layer's packed weight becomes its weight, bias and settings, and a recurrent net's one flat list."""
        opened: dict[str, Any] = {}
        for name, each in recorded.items():
            if isinstance(given[name], torch.ScriptObject):
                opened |= self.add_packed(self.site.scope or (), given[name])
            else:
                opened[name] = list(slots_in(each)) if name == "params" else each
        return opened


def _mapped(thing: Any, change: Callable[[torch.Tensor], torch.Tensor]) -> Any:
    if isinstance(thing, torch.Tensor):
        return change(thing)
    return type(thing)(_mapped(each, change) for each in thing) if type(thing) in (list, tuple) else thing
