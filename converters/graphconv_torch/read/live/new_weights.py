"""Weights that come into being during the call: those of lazy layers, and of layers that a forward builds.

They count as the net's weights, with the values that they have after the call. Their initialisation is left out.
"""

from collections.abc import Sequence

import torch

from graphconv.convert import Role
from graphconv_torch.program import Call, Program, Slot, slots_in, substituted
from graphconv_torch.run.recording.tensor_table import Memory, TensorTable
from graphconv_torch.tensors import stored

_NOTE = "Some weights are only made when the net is called. They are counted, and their initialisation is not."


def adopt_new_weights(program: Program, table: TensorTable, named: Sequence[tuple[Role, str, torch.Tensor]]) -> bool:
    """`named` are the parameters and buffers that the modules have gained. Return whether there are new weights."""
    weights: dict[Slot, tuple[Role, str, torch.Tensor]] = {}
    unnamed = [x for x in table.found_parameters if not table.entry(x).memory.borrowed]
    for role, name, tensor in (*((Role.PARAMETER, "", tensor) for tensor in unnamed), *named):
        _, slot, memory = table.declare(role, name, tensor)
        is_computed_state = role is Role.BUFFER and memory.from_inputs
        if not is_computed_state and not program.stored.get(slot, stored(role, "", tensor)).name:
            weights[slot] = role, name, tensor
    if not any(role is Role.PARAMETER for role, _, _ in weights.values()):
        return False
    first_slots = _drop_writes(program, table, {table.memory_of[slot] for slot in weights})
    for slot, description in weights.items():
        slot = first_slots.get(slot, slot)
        program.stored[slot] = stored(*description)
        table.found_constants.pop(slot, None)
    _drop_unread(program, table)
    program.notes.append(_NOTE)
    return True


def _drop_writes(program: Program, table: TensorTable, memories: set[Memory]) -> dict[Slot, Slot]:
    """Drop the calls that fill `memories`. Return, for each of their results, the Slot that it had before them."""
    before: dict[Slot, Slot] = {}
    kept = []

    def first(slot: Slot) -> Slot:
        return before.get(slot, slot)

    for call in program.calls:
        call.args = {name: substituted(each, first) for name, each in call.args.items()}
        call.views = call.views and first(call.views)
        if call.writes and all(table.memory_of[slot] in memories for slot in call.writes):
            before |= {slot: first(target) for slot, target in call.writes.items()}
        else:
            kept.append(call)
    program.calls = kept
    program.outputs = [(name, first(slot)) for name, slot in program.outputs]
    return before


def _drop_unread(program: Program, table: TensorTable) -> None:
    """Drop the calls that neither depend on the inputs nor lead to one that does, or to an output."""
    needed = {slot for _, slot in program.outputs}
    needed_memories = {table.memory_of[slot] for slot in needed}
    kept: list[Call] = []
    for call in reversed(program.calls):
        memories = {table.memory_of[slot] for slot in call.results}
        is_read = not needed.isdisjoint(call.results) or (call.writes and not needed_memories.isdisjoint(memories))
        is_replaced = any(slot in program.stored for slot in call.results)
        if not is_replaced and (is_read or any(memory.from_inputs for memory in memories)):
            kept.append(call)
            read = [*slots_in(call.args.values()), *(call.writes or {}).values()]
            needed.update(read)
            needed_memories.update(table.memory_of[slot] for slot in read)
    program.calls = kept[::-1]
