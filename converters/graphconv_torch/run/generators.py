"""Random ops draw from copies of PyTorch's generators, so that neither a trace nor a run moves the real ones."""

from collections.abc import Mapping, Sequence
from functools import cache
from typing import Any

import torch

from graphconv_torch.internals import (
    OpMode,
    composite_kernel,
    generator_address,
    has_schema,
    schema_of,
    typed_arguments,
)


class OwnGenerators(OpMode):
    """The ops draw the numbers that they would have drawn anyway. With `cpu_state`, they start from that instead."""

    def __init__(self, cpu_state: torch.Tensor | None = None) -> None:
        super().__init__()
        self._cpu_state = cpu_state
        self._copies: dict[Any, tuple[torch.Tensor, torch.Generator]] = {}

    def __torch_dispatch__(
        self, func: Any, types: Any, args: Sequence[Any] = (), kwargs: Mapping[str, Any] | None = None
    ) -> Any:
        return self.call(func, args, kwargs or {})

    @property
    def has_drawn(self) -> bool:
        return bool(self._copies)

    def call(self, op: Any, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
        if not has_schema(op) or not schema_of(op).random:
            return op(*args, **kwargs)
        names = schema_of(op).names
        given = dict(zip(names, args, strict=False), **kwargs)
        tensor_devices = (each.device for each in args if isinstance(each, torch.Tensor))
        device = torch.device(given.get("device") or next(tensor_devices, "cpu"))
        if device.type == "meta" or _has_dropout_off(names, given):
            return op(*args, **kwargs)
        generator = self._copy_of(given.get("generator"), device)
        if "generator" in names[: len(args)]:
            return op(*(generator if name == "generator" else given[name] for name in names[: len(args)]), **kwargs)
        if overload := _overload_with_generator(op):
            return overload(*args, **{**kwargs, "generator": generator})
        if kernel := composite_kernel(op):
            with self:
                return kernel(*args, **kwargs)
        return _with_global_state_of(generator, op, args, kwargs)

    def _copy_of(self, original: torch.Generator | None, device: torch.device) -> torch.Generator:
        """The copy starts afresh whenever the original has changed, as it does when the code seeds it."""
        key: object
        if original is not None:
            key, state = generator_address(original), original.get_state()
        elif device.type == "cpu" and self._cpu_state is not None:
            key, state = device, self._cpu_state
        else:
            key, state = device, _global_state(device)
        if key not in self._copies or not torch.equal(self._copies[key][0], state):
            self._copies[key] = state, torch.Generator(device).set_state(state)
        return self._copies[key][1]


def _has_dropout_off(names: Sequence[str], given: Mapping[str, Any]) -> bool:
    if given.get("train") is False:
        return True
    return any(name in names and not given.get(name) for name in ("dropout", "dropout_p"))


@cache
def _overload_with_generator(op: Any) -> Any:
    """`op` itself, or its sibling that differs only in taking a generator. None if there is neither."""
    wanted = [argument for argument in typed_arguments(op) if argument[0] != "generator"]
    for name in op.overloadpacket.overloads():
        sibling = getattr(op.overloadpacket, name)
        others = [argument for argument in typed_arguments(sibling) if argument[0] != "generator"]
        if others == wanted and "generator" in schema_of(sibling).names:
            return sibling
    return None


def _global_state(device: torch.device) -> torch.Tensor:
    return torch.get_rng_state() if device.type == "cpu" else torch.get_device_module(device).get_rng_state(device)


def _set_global_state(device: torch.device, state: torch.Tensor) -> None:
    if device.type == "cpu":
        torch.set_rng_state(state)
    else:
        torch.get_device_module(device).set_rng_state(state, device)


def _with_global_state_of(generator: torch.Generator, op: Any, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
    """A fused kernel takes no generator, so the global one stands in for as long as the kernel runs."""
    device = generator.device
    before = _global_state(device)
    _set_global_state(device, generator.get_state())
    try:
        return op(*args, **kwargs)
    finally:
        generator.set_state(_global_state(device))
        _set_global_state(device, before)
