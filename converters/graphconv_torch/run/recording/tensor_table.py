"""Knows the Slot of each live tensor of a trace, and the memory behind it. It keeps no activation alive."""

import weakref
from collections.abc import Callable, Hashable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import torch

from graphconv.convert import Role
from graphconv_torch.program import UNPACK, Call, Program, Slot, Stored
from graphconv_torch.tensors import has_plain_memory, leaf_parts, slot_of, stored, stored_bytes


@dataclass(eq=False, slots=True)
class Memory:
    """What a tensor shares with its views."""

    borrowed: bool
    """It was there before the call, so the trace must not write to it."""
    from_inputs: bool = False
    """Its values depend on those of the inputs."""
    allocated_by: Call | None = None
    """The call that made it without values, until an op fills it."""
    copy: Any = None
    """What the trace writes to and reads from instead, once an op has written to borrowed memory."""
    views: dict[Hashable, Slot] = field(default_factory=dict)


class Entry(NamedTuple):
    tensor: weakref.ref[torch.Tensor]
    slot: Slot
    memory: Memory


class TensorTable:
    def __init__(self, program: Program) -> None:
        self.memory_of: dict[Slot, Memory] = {}
        self.stored_tensors: list[torch.Tensor] = []
        self.found_parameters: list[torch.Tensor] = []
        """The parameters that no module listed when they were first read."""
        self.found_constants: dict[Slot, torch.Tensor] = {}
        """The other tensors that were read, though no op made them and no module holds them."""
        self.resolvers: list[Callable[[torch.Tensor], Call | None]] = []
        """Each may know the call that makes an unknown tensor."""
        self.add_call: Callable[[Call, list[torch.Tensor]], None] = lambda call, tensors: None
        self._program = program
        self._entries: dict[int, Entry] = {}
        self._memories: weakref.WeakKeyDictionary[Any, Memory] = weakref.WeakKeyDictionary()
        self._unpacking: dict[int, Call] = {}

    def known(self, tensor: torch.Tensor) -> Entry | None:
        entry = self._entries.get(id(tensor))
        return entry if entry and entry.tensor() is tensor else None

    def entry(self, tensor: torch.Tensor) -> Entry:
        return self.known(tensor) or self._find(tensor)

    def may_be_borrowed(self, tensor: torch.Tensor) -> bool:
        """False if the tensor's memory is known to have been made during the call."""
        entry = self.known(tensor)
        memory = entry.memory if entry else self._memory_behind(tensor)
        return memory is None or memory.borrowed

    def bind(self, tensor: torch.Tensor, borrowed: bool = False) -> Entry:
        """Give the tensor a new Slot. `borrowed` describes its memory, if that is not known yet."""
        slot = slot_of(tensor)
        if has_plain_memory(tensor):
            memory = self._memories.setdefault(tensor.untyped_storage(), Memory(borrowed))
            memory.views[_geometry(tensor)] = slot
        else:
            before = self.known(tensor)
            memory = before.memory if before else Memory(borrowed)
        self.memory_of[slot] = memory
        return self._enter(tensor, slot, memory)

    def bind_alias(self, tensor: torch.Tensor, other: Entry) -> Entry:
        """From now on `tensor` is another name of `other`."""
        return self._enter(tensor, other.slot, other.memory)

    def declare(self, role: Role, name: str, tensor: torch.Tensor) -> Entry:
        """Enter a parameter, a buffer or a constant. Tied weights keep their first name."""
        if entry := self.known(tensor):
            return entry
        self.stored_tensors.append(tensor)
        if parts := leaf_parts(tensor):
            return self.bind_alias(tensor, self._declare_wrapper(role, name, tensor, parts))
        entry = self.bind(tensor, borrowed=True)
        self._program.stored[entry.slot] = stored(role, name, tensor)
        return entry

    def protect(self, tensor: torch.Tensor) -> bool:
        """Before a write, copy the tensor's memory if it is the user's. Return whether it is."""
        memory = self.entry(tensor).memory
        if memory.borrowed and memory.copy is None and not tensor.is_meta:
            if has_plain_memory(tensor):
                memory.copy = tensor.untyped_storage().clone()
                self._memories[memory.copy] = memory
            else:
                memory.copy = tensor.clone()
        return memory.copy is not None

    def current(self, tensor: torch.Tensor) -> torch.Tensor:
        """What an op must be given for `tensor`: the same view of the trace's copy, if its memory has one."""
        copy = self.entry(tensor).memory.copy
        if copy is None:
            return tensor
        if isinstance(copy, torch.Tensor):
            return copy
        if tensor.untyped_storage() is copy:
            return tensor
        empty = torch.empty(0, dtype=tensor.dtype, device=tensor.device)
        view = empty.set_(copy, tensor.storage_offset(), tensor.shape, tensor.stride())
        return view.conj() if tensor.is_conj() else view

    def _memory_behind(self, tensor: torch.Tensor) -> Memory | None:
        return self._memories.get(tensor.untyped_storage()) if has_plain_memory(tensor) else None

    def _enter(self, tensor: torch.Tensor, slot: Slot, memory: Memory) -> Entry:
        entry = self._entries[id(tensor)] = Entry(weakref.ref(tensor), slot, memory)
        return entry

    def _declare_wrapper(self, role: Role, name: str, wrapper: torch.Tensor, parts: dict[str, torch.Tensor]) -> Entry:
        """A wrapper subclass computes with its parts. The largest is the weight, and the others are such as scales."""
        main = max(parts.values(), key=torch.Tensor.numel)
        if len(parts) == 1 or main.numel() == wrapper.numel():
            entry = self.declare(role, name, main)
            for part_name, part in parts.items():
                self.declare(Role.CONSTANT, f"{name}_{part_name.replace('.', '_')}" if name else "", part)
        else:  # several values are packed into each element
            entry = self.bind(wrapper, borrowed=True)
            self._program.stored[entry.slot] = Stored(role, name, None)
            for part_name, part in parts.items():
                self._unpacking[id(part)] = Call(UNPACK, "", {"self": entry.slot, "attr": part_name}, [], None)
        description = self._program.stored[entry.slot]
        self._program.stored[entry.slot] = description._replace(
            trainable=wrapper.requires_grad, nbytes=stored_bytes(wrapper)
        )
        return entry

    def _find(self, tensor: torch.Tensor) -> Entry:
        """Enter a tensor that no recorded op has returned."""
        for call in (self._unpacking.get(id(tensor)), *(resolve(tensor) for resolve in self.resolvers)):
            if call is not None:
                entry = self.bind(tensor, borrowed=True)
                call.results = [entry.slot]
                self.add_call(call, [tensor])
                return entry
        memory = self._memory_behind(tensor)
        is_parameter = isinstance(tensor, torch.nn.Parameter)
        # `as_subclass` and autograd's saved tensors wrap known memory anew, without an op.
        if memory and (slot := memory.views.get(_geometry(tensor))) and (memory.borrowed or not is_parameter):
            return self._enter(tensor, slot, memory)
        if is_parameter:
            self.found_parameters.append(tensor)
            return self.declare(Role.PARAMETER, "", tensor)
        entry = self.bind(tensor, borrowed=True)
        values = tensor.data if has_plain_memory(tensor) else tensor  # which does not keep the tensor itself alive
        self.found_constants[entry.slot] = values
        self._program.stored[entry.slot] = stored(Role.CONSTANT, "", values)
        return entry


def _geometry(tensor: torch.Tensor) -> Hashable:
    return tensor.storage_offset(), tensor.shape, tensor.stride(), tensor.dtype
