"""Watches for what code does to tensors without an op: reading their values, assigning to them, and `backward`.

While this mode is active, PyTorch's transformer layers also keep off their fused paths, and only in this thread.
"""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import torch
from torch.nn.parameter import is_lazy
from torch.overrides import TorchFunctionMode

from graphconv_torch.internals import is_transformed, modes_off
from graphconv_torch.run.recording.call_stack import grad_mode_change, pads_to_longest
from graphconv_torch.run.recording.recorder import Recorder
from graphconv_torch.tensors import flat_tensors, parts_of

_SHARE_MEMORY = frozenset({"numpy", "__array__", "__dlpack__"})
_ASSIGNABLE = frozenset({"data", "grad", "requires_grad"})


class NeedsAutograd(BaseException):
    """The code takes gradients, so it has to be called again with autograd on. Its own handlers let this pass."""


class PythonCalls(TorchFunctionMode):
    def __init__(self, recorder: Recorder) -> None:
        super().__init__()
        self._recorder = recorder
        self._grad_modes: dict[int, bool] = {}
        handlers: dict[tuple[str, ...], Callable[..., Any]] = {
            (*_SHARE_MEMORY, "tolist"): self._read,
            ("backward", "grad"): self._differentiate,
            ("__set__", "requires_grad_"): self._assign,
            ("tensor", "as_tensor"): self._make_literal,
            ("__getitem__", "__setitem__"): _index,
            ("_pad_packed_sequence",): _pad_packed,
            ("_set_grad_enabled",): self._set_grad_mode,
        }
        self._handlers = {name: handler for names, handler in handlers.items() for name in names}

    def __torch_function__(
        self, func: Any, types: Any, args: Sequence[Any] = (), kwargs: Mapping[str, Any] | None = None
    ) -> Any:
        if args and is_lazy(args[0]):  # it has no shape yet
            with modes_off():
                return func(*args, **(kwargs or {}))
        handler = self._handlers.get(getattr(func, "__name__", ""))
        return handler(func, *args, **(kwargs or {})) if handler else func(*args, **(kwargs or {}))

    def _read(self, func: Any, tensor: torch.Tensor, /, *args: Any, **kwargs: Any) -> Any:
        recorder = self._recorder
        if parts_of(tensor) or recorder.locate().is_bookkeeping:
            return func(tensor, *args, **kwargs)
        with modes_off():
            recorder.add_branch(tensor)
            if func.__name__ in _SHARE_MEMORY:
                recorder.protect(tensor)
            # A list of whole numbers holds sizes or indices, which steer the code. Real numbers are computed with.
            if func.__name__ in _SHARE_MEMORY or tensor.is_floating_point():
                recorder.hidden.hand_out(tensor)
            return func(recorder.values_of(tensor), *args, **kwargs)

    def _make_literal(self, func: Any, /, *args: Any, **kwargs: Any) -> Any:
        """A literal on the meta device has no values, so the same one is made on the CPU."""
        tensor = func(*args, **kwargs)
        with modes_off():
            if tensor.is_meta and args and not flat_tensors(args):
                self._recorder.add_meta_literal(tensor, torch.as_tensor(args[0], dtype=tensor.dtype, device="cpu"))
        return tensor

    def _set_grad_mode(self, func: Any, enabled: bool) -> Any:
        """Gradients are off throughout a trace, so only the blocks that the code enters tell what it intends."""
        if change := grad_mode_change():
            self._grad_modes.pop(change.block, None)
            if not change.is_exit:
                self._grad_modes[change.block] = enabled
            self._recorder.stops_gradients = not next(reversed(self._grad_modes.values()), True)
        return func(enabled)

    def _differentiate(self, func: Any, /, *args: Any, **kwargs: Any) -> Any:
        if not self._recorder.with_autograd:
            raise NeedsAutograd
        with modes_off():
            for tensor in self._recorder.table.stored_tensors:
                if tensor.requires_grad:
                    self._recorder.snapshots.keep_tensor(tensor)
        return func(*args, **kwargs)

    def _assign(self, func: Any, tensor: torch.Tensor, /, *args: Any, **kwargs: Any) -> Any:
        attribute = func.__self__.__name__ if func.__name__ == "__set__" else "requires_grad"
        table = self._recorder.table
        if is_transformed(tensor) and not self._recorder.with_autograd:
            raise NeedsAutograd
        if attribute not in _ASSIGNABLE or is_transformed(tensor) or self._recorder.locate().is_bookkeeping:
            return func(tensor, *args, **kwargs)
        with modes_off():
            if table.may_be_borrowed(tensor):
                self._recorder.keep_tensor(tensor)
            result = func(tensor, *args, **kwargs)
            if attribute == "data" and table.known(tensor) and not parts_of(tensor):
                table.bind_alias(tensor, table.entry(args[0]))
        return result


def _index(func: Any, tensor: torch.Tensor, index: Any, /, *values: Any) -> Any:
    """PyTorch would put the list of `x[:, [0, 2]]` on the device of `x`, and the meta device would lose its numbers."""
    if tensor.is_meta:
        index = tuple(map(_on_cpu, index)) if isinstance(index, tuple) else _on_cpu(index)
    return func(tensor, index, *values)


def _pad_packed(func: Any, /, *args: Any) -> Any:
    """PyTorch passes the longest length as a number, which would hold for this batch alone. -1 holds for all."""
    return func(*args[:-1], -1) if pads_to_longest() else func(*args)


def _on_cpu(index: Any) -> Any:
    is_numbers = isinstance(index, list) and {type(each) for each in index} == {int}
    return torch.tensor(index, device="cpu") if is_numbers else index
