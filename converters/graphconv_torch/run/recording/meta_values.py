"""Values for a model on the meta device, where a mask or a position decides what runs.

Nothing is computed until an op fails for want of values. Then the calls so far that no weight reaches are repeated
on the CPU.
"""

from typing import Any

import torch

from graphconv.convert import GraphconvError, Role
from graphconv_torch.program import Call, Program, Slot, slots_in
from graphconv_torch.run.native import Executor, empty_on_meta
from graphconv_torch.tensors import to_tensor

_NOTE = "The inputs on the meta device have no values, so masks and indices are taken as all ones."


class MetaValues:
    def __init__(self, program: Program) -> None:
        self.values: dict[Slot, Any] = {}
        """Starts with the inputs and constants that have values."""
        self._program = program
        self._done = 0

    def results(self, call: Call) -> list[Any] | None:
        """What `call` gives: its values, or else their types. None if even those depend on a weight."""
        if call.op == "_grouped_mm":
            return _grouped_product(call.args["self"], call.args["mat2"])
        self.catch_up()
        return self._repeat(call) or self._with_known_masks(call)

    def catch_up(self) -> None:
        """Work out the values of all that was recorded since the last time."""
        for slot in self._program.inputs:
            if slot not in self.values and not str(slot.dtype).startswith(("float", "bfloat", "complex")):
                self.values[slot] = torch.ones(slot.shape, dtype=getattr(torch, str(slot.dtype)))  # type: ignore[arg-type]
                self._program.notes.append(_NOTE)
        for slot, stored in self._program.stored.items():
            if slot not in self.values and stored.role is Role.CONSTANT and stored.data:
                self.values[slot] = to_tensor(stored.data(), slot.dtype)
        for earlier in self._program.calls[self._done :]:
            self._repeat(earlier)
        self._done = len(self._program.calls)

    def _with_known_masks(self, call: Call) -> list[Any] | None:
        """The size of `x[mask]` depends on the values of the mask alone."""

        def source(slot: Slot) -> Any:
            return self.values[slot] if slot.dtype == "bool" and slot in self.values else empty_on_meta(slot)

        try:
            return next(Executor("meta").run([call], source)) if call.op == "index" else None
        except GraphconvError:
            return None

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


def _grouped_product(rows: Slot, experts: Slot) -> list[Any] | None:
    """A mixture of experts multiplies each row by one matrix. The meta kernel for that takes only bfloat16."""
    a, b = empty_on_meta(rows), empty_on_meta(experts)
    return [a.new_empty(len(a), b.shape[2])] if (a.ndim, b.ndim) == (2, 3) and a.shape[1] == b.shape[1] else None
