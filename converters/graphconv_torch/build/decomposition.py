"""Asks PyTorch what an op without a rule consists of. No kernel runs: the tensors are on the meta device."""

from collections.abc import Iterator
from typing import Any

import torch

from graphconv.convert import GraphconvError, is_static
from graphconv_torch.internals import autograd_skipped, decomposers
from graphconv_torch.program import Call, Program, Slot, slots_in
from graphconv_torch.run.native import empty_on_meta, native_arguments, operator_of
from graphconv_torch.run.recording.recorder import Recorder
from graphconv_torch.trees import tensors_in

_REFUSALS = (RuntimeError, AssertionError, TypeError, ValueError, IndexError, GraphconvError)
"""How a decomposition says that it needs values, or has nothing to offer for these arguments."""


def decompositions(call: Call) -> Iterator[Program]:
    """Each has one input per tensor argument, in their order, and the call's results as its outputs."""
    if not all(is_static(slot.shape) for slot in slots_in(call.args.values())):
        return
    for decomposer in decomposers(_overload(call)):
        try:
            program = _recorded(call, decomposer)
        except _REFUSALS:
            continue
        if [slot.shape for _, slot in program.outputs] == [slot.shape for slot in call.results]:
            yield program


def is_pointwise(call: Call) -> bool:
    return torch.Tag.pointwise in getattr(_overload(call), "tags", ())


def _overload(call: Call) -> Any:
    try:
        return operator_of(call)
    except GraphconvError:
        return None


def _recorded(call: Call, decomposer: Any) -> Program:
    recorder = Recorder()

    def stand_in(slot: Slot) -> torch.Tensor:
        tensor = empty_on_meta(slot)
        recorder.add_input("", tensor)
        return tensor

    args, kwargs = native_arguments(call, stand_in, "meta")
    with autograd_skipped(), recorder:
        result = decomposer(*args, **kwargs)
    recorder.program.outputs = [("", recorder.table.entry(tensor).slot) for _, tensor in tensors_in(result)]
    return recorder.program
