"""The dispatch mode that writes a Program as a module runs. It keeps no activation alive."""

import weakref
from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeAlias

import torch

from graphconv.ir import Role, Scope
from graphconv_torch.internals import OpMode, Schema, has_schema, plain_kernel, schema_of
from graphconv_torch.live.packed import unpacked
from graphconv_torch.live.shadows import Shadows
from graphconv_torch.program import Call, Program, Slot, scope_of, slots_in
from graphconv_torch.tensors import plain, slot_of, stored

Listener: TypeAlias = Callable[[Sequence[torch.Tensor]], None]
"""Gets the results of each call that is recorded."""

SCOPE_MARKER = "graphconv.enter"
"""The op by which a script says which submodule it is in."""

_AS_THEY_ARE = frozenset({int, float, bool, str, type(None)})
_LISTING = ("where", "nonzero_numpy")
"""They return a list of tensors, even of one."""
_QUIETLY_WRITTEN = ("running_mean", "running_var")
"""Batch normalisation updates these, though its schema does not say so."""


class Recorder(OpMode):
    def __init__(self, listener: Listener | None = None) -> None:
        super().__init__()
        self.program = Program()
        self.scope: Scope | None = ()
        self.failure: tuple[Scope | None, Exception] | None = None
        """Where and how the latest op failed. TorchScript passes on neither."""
        self._shadows = Shadows(self.program)
        self._listener = listener
        self._packed: dict[int, dict[str, Any]] = {}
        self._slots: dict[int, tuple[weakref.ref[torch.Tensor], Slot]] = {}
        self._borrowed: set[Slot] = set()
        """What shares memory with a tensor that was there before the call."""
        self._overwritten: dict[int, tuple[torch.Tensor, torch.Tensor, torch.Tensor]] = {}

    def add_input(self, name: str, tensor: torch.Tensor, values: torch.Tensor | None = None) -> None:
        """`values` are those of a tensor that was moved to the meta device."""
        slot = self._bind(tensor)
        self.program.inputs[slot] = name
        if values is not None:
            self._shadows.values[slot] = values.clone()

    def add_stored(self, role: Role, name: str, tensor: torch.Tensor) -> Slot:
        """Tied weights keep their first name."""
        slot = self._known(tensor)
        if slot is None:
            slot = self._bind(tensor)
            self.program.stored[slot] = stored(role, name, tensor)
            self._borrowed.add(slot)
        return slot

    def add_packed(self, scope: Scope, packed: torch.ScriptObject, attribute: str = "") -> dict[str, Any]:
        """Return the arguments that a quantised module's packed weights stand for."""
        if hash(packed) not in self._packed:
            self._packed[hash(packed)] = {
                name: self.add_stored(Role.PARAMETER, ".".join((*scope, name)), each) if torch.is_tensor(each) else each
                for name, each in unpacked(packed, attribute).items()
            }
        return self._packed[hash(packed)]

    def slot(self, tensor: torch.Tensor) -> Slot:
        """A tensor that no op has made is a literal, or a parameter that its module does not list."""
        return self._known(tensor) or self.add_stored(
            Role.PARAMETER if isinstance(tensor, torch.nn.Parameter) else Role.CONSTANT, "", tensor
        )

    def undo_writes(self) -> None:
        """Through `data`, so that a backward pass that is still to come sees no change."""
        while self._overwritten:
            tensor, memory, contents = self._overwritten.popitem()[1]
            tensor.data = memory.copy_(contents)

    def __torch_dispatch__(
        self, func: Any, types: Any, args: Sequence[Any] = (), kwargs: Mapping[str, Any] | None = None
    ) -> Any:
        kwargs = kwargs or {}
        if not has_schema(func):
            return self._higher_order(func, args, kwargs)
        schema = schema_of(func)
        if schema.op == SCOPE_MARKER:
            self.scope = scope_of(args[0])
            return None
        given = dict(zip(schema.names, args, strict=False), **kwargs)
        recorded = {name: self._argument(each) for name, each in given.items() if name not in schema.outs}
        if schema.op.startswith("quantized") and not schema.op.endswith("_cell_dynamic"):
            recorded = self._with_packed_opened(given, recorded)
        written = _tensors([given.get(name) for name in schema.written]) if schema.written else []
        if written or given.get("training") or given.get("use_input_stats"):
            self._remember([*written, *_tensors([given.get(name) for name in _QUIETLY_WRITTEN])])
        try:
            result = func(*args, **kwargs)
        except Exception as error:
            result = self._despite(error, Call(schema.op, schema.overload, recorded, [], self.scope), given)
        self.failure = None
        if args and result is args[0] and not written and not schema.op.endswith("_"):
            if "dropout" not in schema.op:  # such as a cast to the type that it has
                return result
            result = result.detach()
            schema = schema._replace(may_view=True)
        tensors = [result] if isinstance(result, torch.Tensor) else _tensors([result])
        tensors += [each for each in written if not any(each is other for other in tensors)]
        if tensors:
            self._record(schema, recorded, args[0] if args else None, tensors, written)
        return result

    def _higher_order(self, operator: Any, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
        """A branch or a loop shows the ops that it ran. Any other is one call."""
        if kernel := plain_kernel(operator):
            with self:
                return kernel(*args, **kwargs)
        inputs = [self.slot(tensor) for tensor in _tensors(args)]
        result = operator(*args, **kwargs)
        self._record(Schema(operator.name(), ""), {"inputs": inputs}, None, _tensors([result]), [])
        return result

    def _despite(self, error: Exception, call: Call, given: Mapping[str, Any]) -> Any:
        """The result of an op that failed, if all it lacked was the values of meta tensors."""
        on_meta = any(tensor.is_meta for tensor in _tensors(list(given.values())))
        results = self._shadows.results(call) if on_meta else None
        if not results:
            self.failure = self.scope, error
            raise error
        device = given.get("device") or "meta"
        results = [each.to(device) if torch.is_tensor(each) else each for each in results]
        return results[0] if len(results) == 1 and call.op not in _LISTING else tuple(results)

    def _record(
        self, schema: Schema, args: dict[str, Any], first: Any, tensors: list[torch.Tensor], written: list[torch.Tensor]
    ) -> None:
        call = Call(schema.op, schema.overload, args, [], self.scope)
        if schema.may_view and isinstance(first, torch.Tensor) and _share_memory(first, tensors[0]):
            call.views = self.slot(first)
        targets = {id(tensor): self.slot(tensor) for tensor in written}
        call.results = [self._bind(tensor) for tensor in tensors]
        if targets:
            call.writes = {s: targets[id(t)] for s, t in zip(call.results, tensors, strict=True) if id(t) in targets}
            self._borrowed.update(slot for slot, target in call.writes.items() if target in self._borrowed)
        elif call.views in self._borrowed:
            self._borrowed.update(call.results)
        self.program.calls.append(call)
        if self._listener:
            self._listener(tensors)

    def _argument(self, argument: Any) -> Any:
        if type(argument) in _AS_THEY_ARE:
            return argument
        if isinstance(argument, torch.Tensor):
            return self.slot(argument)
        if isinstance(argument, list | tuple):
            return [self._argument(each) for each in argument]
        if isinstance(argument, torch.ScriptObject):
            return list(self.add_packed(self.scope or (), argument).values())
        return plain(argument)

    def _with_packed_opened(self, given: Mapping[str, Any], recorded: Mapping[str, Any]) -> dict[str, Any]:
        """A layer's packed weight becomes its weight, bias and settings, and a recurrent net's one flat list."""
        opened: dict[str, Any] = {}
        for name, each in recorded.items():
            if isinstance(given[name], torch.ScriptObject):
                opened |= self.add_packed(self.scope or (), given[name])
            else:
                opened[name] = list(slots_in(each)) if name == "params" else each
        return opened

    def _remember(self, tensors: Sequence[torch.Tensor]) -> None:
        for tensor in tensors:
            if self.slot(tensor) in self._borrowed and not tensor.is_meta and id(tensor) not in self._overwritten:
                self._overwritten[id(tensor)] = tensor, tensor.data, tensor.clone()

    def _known(self, tensor: torch.Tensor) -> Slot | None:
        entry = self._slots.get(id(tensor))
        return entry[1] if entry and entry[0]() is tensor else None

    def _bind(self, tensor: torch.Tensor) -> Slot:
        slot = slot_of(tensor)
        self._slots[id(tensor)] = weakref.ref(tensor), slot
        return slot


def _tensors(things: Sequence[Any]) -> list[torch.Tensor]:
    found = []
    for thing in things:
        if isinstance(thing, torch.Tensor):
            found.append(thing)
        elif isinstance(thing, list | tuple):
            found += _tensors(thing)
    return found


def _share_memory(a: torch.Tensor, b: torch.Tensor) -> bool:
    return a.layout == b.layout == torch.strided and a.untyped_storage() is b.untyped_storage()
