"""Remembers what ops give on the meta device.

PyTorch works those results out in Python, which is slow, and a language model repeats the same few ops in every layer.
"""

from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import Any

import torch

from graphconv_torch.internals import Schema
from graphconv_torch.tensors import flat_tensors, has_plain_memory

_SETTINGS = (bool, int, float, str, type(None), torch.dtype, torch.device, torch.layout, torch.memory_format)


class _UnlikeError(Exception):
    """An argument is more than its type says, so no other call is known to be alike."""


class MetaResults:
    def __init__(self) -> None:
        self._layouts: dict[Hashable, tuple[Sequence[int], Sequence[int], torch.dtype]] = {}

    def call(self, run: Callable[[], Any], schema: Schema, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
        """`run()`, or a new tensor like the one that it gave for such arguments before."""
        is_pytorchs_own = "." not in schema.op
        if schema.written or schema.may_view or not is_pytorchs_own:
            return run()
        try:
            key = (schema.op, schema.overload, _key(args), *kwargs, _key(list(kwargs.values())))
        except _UnlikeError:
            return run()
        if key in self._layouts:
            shape, strides, dtype = self._layouts[key]
            return torch.empty_strided(shape, strides, dtype=dtype, device="meta")
        result = run()
        if _is_plain_meta(result) and _has_own_memory(result, flat_tensors([*args, *kwargs.values()])):
            self._layouts[key] = result.shape, result.stride(), result.dtype
        return result


def _key(argument: Any) -> Hashable:
    if isinstance(argument, _SETTINGS):
        return type(argument).__name__, argument  # 1, 1.0 and True give other dtypes
    if isinstance(argument, list | tuple):
        return tuple(map(_key, argument))
    if _is_plain_meta(argument):
        return argument.shape, argument.stride(), argument.dtype
    raise _UnlikeError


def _is_plain_meta(thing: Any) -> bool:
    return isinstance(thing, torch.Tensor) and thing.is_meta and has_plain_memory(thing)


def _has_own_memory(result: torch.Tensor, arguments: Sequence[torch.Tensor]) -> bool:
    """Some ops, such as `dropout` and `type_as`, may return an argument without saying so in their schema."""
    return all(result.untyped_storage() is not each.untyped_storage() for each in arguments)
