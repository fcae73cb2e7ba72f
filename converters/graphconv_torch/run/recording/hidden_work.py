"""Finds the work that a trace cannot see, by the tensors that come from nowhere during the call.

Each such tensor becomes the result of a call that is uncounted, so that the totals are lower bounds.
"""

import torch

from graphconv.convert import Role
from graphconv_torch.internals import is_last_user_of_memory
from graphconv_torch.program import UNSEEN, Call, Program, Slot, slots_in
from graphconv_torch.run.recording.tensor_table import Memory, TensorTable
from graphconv_torch.tensors import has_plain_memory

_ALLOCATIONS = frozenset({"empty", "empty_like", "empty_strided", "empty_permuted", "new_empty", "new_empty_strided"})
_COPIES = frozenset({"to", "_to_copy", "clone", "contiguous", "reshape", "type_as", "pin_memory"})

_FROM_NOWHERE = "it was made out of the trace's sight, as in another thread or by a kernel that is called directly"
_FROM_PYTHON = "it came back from NumPy or from Python lists, where a trace sees no work"
_UNFILLED = "no op filled its memory, so a kernel that is called directly may have"
_LEFT_NOTE = "The code hands tensors to NumPy or to Python lists. What it computes there is not counted."


class HiddenWork:
    def __init__(self, program: Program, table: TensorTable) -> None:
        self.read_in_scripts: set[Slot] = set()
        self._script_allocations: dict[Call, torch.Tensor] = {}
        self._program = program
        self._table = table
        self._handed_out: list[Slot] = []
        """What left PyTorch since something last came back."""
        self._has_handed_out = False
        self._literals: dict[Slot, Call | None] = {}
        """The tensors that were built from Python data, each with its hidden call if the data may be computed."""

    def hand_out(self, tensor: torch.Tensor) -> None:
        """Record that the values of a tensor leave PyTorch."""
        _, slot, memory = self._table.entry(tensor)
        description = self._program.stored.get(slot)
        if memory.from_inputs or (description and description.role is Role.PARAMETER):
            self._handed_out.append(slot)
            self._has_handed_out = True

    def passed_through(self, call: Call) -> None:
        """Look at a call that returned its argument. `lift_fresh` announces a tensor made of Python data."""
        if call.op != "lift_fresh":
            return
        slot = call.args["self"]
        self._literals[slot] = None
        if slot in self._table.found_constants and (self._handed_out or (self._has_handed_out and slot.shape)):
            self._literals[slot] = _unseen(slot, _FROM_PYTHON, self._handed_out, call)
            self._table.memory_of[slot].from_inputs = True
            self._handed_out = []

    def follow(self, call: Call, read: list[Memory], script_result: torch.Tensor | None) -> None:
        """Keep track of the memory that is allocated but not filled yet. A call in a script comes with its result."""
        made = [self._table.memory_of[slot] for slot in call.results]
        if call.op in _ALLOCATIONS:
            if 0 not in (call.results[0].shape or ()):
                made[0].allocated_by = call
                if script_result is not None:
                    self._script_allocations[call] = script_result
        elif call.op in _COPIES and read and read[0].allocated_by:
            made[0].allocated_by = read[0].allocated_by
        elif not call.views:
            for memory in made:
                memory.allocated_by = None
            self.require_filled(read, made)

    def require_filled(self, read: list[Memory], made: list[Memory]) -> None:
        for memory in read:
            allocation, memory.allocated_by = memory.allocated_by, None
            if allocation in self._script_allocations:  # TorchScript's `torch.tensor` stores its numbers without an op
                literal = self._table.declare(Role.CONSTANT, "", self._script_allocations.pop(allocation).clone())
                allocation.op, allocation.overload, allocation.args = "clone", "default", {"self": literal.slot}
            elif allocation and allocation.op in _ALLOCATIONS:
                allocation.op, allocation.overload = UNSEEN, ""
                allocation.args = {"inputs": list(slots_in(allocation.args.values())), "reason": _UNFILLED}
                for each in (memory, *made):
                    each.from_inputs = True

    def finish(self) -> dict[Call, torch.Tensor]:
        """Add the hidden calls to the program, and return each with its result.

        A tensor that was there before the call outlives it. So this is called once the call's results are dropped.
        """
        program = self._program
        self.require_filled([self._table.memory_of[slot] for _, slot in program.outputs], [])
        hidden: dict[Slot, Call] = {}
        for slot, values in self._table.found_constants.items():
            if call := self._literals.get(slot):
                hidden[slot] = call
            elif slot in self.read_in_scripts and slot.shape == ():  # TorchScript makes tensors of numbers by itself
                continue
            elif slot not in self._literals and _was_temporary(values):
                hidden[slot] = _unseen(slot, _FROM_NOWHERE, [], None)
        if self._handed_out:
            program.notes.append(_LEFT_NOTE)
        results = {call: self._table.found_constants[slot] for slot, call in hidden.items()}
        if hidden:
            self._insert(hidden)
        self._connect_unread()
        return results

    def _insert(self, hidden: dict[Slot, Call]) -> None:
        """Put each hidden call in front of the first call that reads its result."""
        calls: list[Call] = []
        for slot in hidden:
            del self._program.stored[slot]
        for call in self._program.calls:
            for slot in (*slots_in(call.args.values()), *(call.writes or {}).values()):
                if made := hidden.pop(slot, None):
                    made.scope, made.location = call.scope, made.location or call.location
                    calls.append(made)
            calls.append(call)
        self._program.calls = [*calls, *hidden.values()]

    def _connect_unread(self) -> None:
        """Hidden work may have read the inputs and parameters that nothing else did, so they are not called unused."""
        program = self._program
        first = next((call for call in program.calls if call.op == UNSEEN), None)
        if first is not None and first.args["reason"] != _FROM_PYTHON:
            read = {slot for call in program.calls for slot in slots_in(call.args.values())}
            parameters = [slot for slot, each in program.stored.items() if each.role is Role.PARAMETER]
            first.args["inputs"] += [slot for slot in (*program.inputs, *parameters) if slot not in read]


def _unseen(result: Slot, reason: str, inputs: list[Slot], beside: Call | None) -> Call:
    location = beside.location if beside else None
    return Call(UNSEEN, "", {"inputs": list(dict.fromkeys(inputs)), "reason": reason}, [result], (), location=location)


def _was_temporary(values: torch.Tensor) -> bool:
    return has_plain_memory(values) and not values.is_meta and values.numel() > 0 and is_last_user_of_memory(values)
