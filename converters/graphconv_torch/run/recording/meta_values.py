"""Values for a model on the meta device, where a mask or a position decides what runs.

Nothing is computed until an op fails for want of values. Then the calls so far that no weight reaches are repeated
on the CPU.
"""

from typing import Any

import torch

from graphconv.convert import GraphconvError
from graphconv_torch.program import Call, Program, Slot, slots_in
from graphconv_torch.run.native import Executor

_NOTE = "The inputs on the meta device have no values, so masks and indices are taken as all ones."


class MetaValues:
    def __init__(self, program: Program) -> None:
        self.values: dict[Slot, Any] = {}
        """Starts with the inputs and constants that have values."""
        self._program = program
        self._done = 0

    def results(self, call: Call) -> list[Any] | None:
        """What `call` gives on the CPU; None if that depends on a weight."""
        self.catch_up()
        return self._repeat(call)

    def catch_up(self) -> None:
        """Work out the values of all that was recorded since the last time."""
        for slot in self._program.inputs:
            if slot not in self.values and not str(slot.dtype).startswith(("float", "bfloat", "complex")):
                self.values[slot] = torch.ones(slot.shape, dtype=getattr(torch, str(slot.dtype)))  # type: ignore[arg-type]
                self._program.notes.append(_NOTE)
        for earlier in self._program.calls[self._done :]:
            self._repeat(earlier)
        self._done = len(self._program.calls)

    def _repeat(self, call: Call) -> list[Any] | None:
        try:
            if all(slot in self.values for slot in slots_in(call.args.values())):
                (results,) = Executor().run([call], self.values.__getitem__)
                self.values.update(zip(call.results, results, strict=False))
                return results
        except GraphconvError:
            pass
        for target in (call.writes or {}).values():
            if target in self.values:  # unknown values were written to its memory
                memory = self.values[target].untyped_storage()
                self.values = {slot: x for slot, x in self.values.items() if x.untyped_storage() is not memory}
        return None
