"""A net of ops, as TensorFlow's graphs and TFLite's files both hold one. Each tensor has a key that is unique in it."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from graphconv.convert import Array, LoadOptions, Origin, Role, Scope, TensorType


@dataclass(eq=False, slots=True)
class Tensor:
    """A stored tensor."""

    name: str
    type: TensorType
    data: Callable[[], Array] | None
    """None if the file lacks the values."""
    origin: Origin = Origin.STATE
    role: Role | None = None
    """None if only its use can tell."""
    trainable: bool = True
    stored_bytes: int | None = None
    variable: Hashable = None
    """Identifies the live variable behind it, which several layers or traces may reach."""


class Quantisation(NamedTuple):
    """The integers of a tensor stand for `(integer - zero) * scale`, with one pair for all or one along `axis`."""

    scales: tuple[float, ...]
    zeros: tuple[int, ...]
    axis: int = 0


@dataclass(eq=False, slots=True)
class Body:
    """A branch, or the condition or the body of a loop. It may read the tensors around it."""

    inputs: list[str]
    outputs: list[str]
    ops: list[Op] = field(default_factory=list)


@dataclass(eq=False, slots=True)
class Op:
    """An `If` has the input (condition) and the bodies (then, else). A `While` has its state, and (condition, body)."""

    type: str
    inputs: list[str]
    """An omitted input has the empty key."""
    outputs: list[str]
    attrs: dict[str, Any] = field(default_factory=dict)
    scope: Scope | None = None
    label: str = ""
    bodies: tuple[Body, ...] = ()
    captures: list[str] = field(default_factory=list)
    """The outer tensors that its bodies read."""

    @property
    def reads(self) -> list[str]:
        return [key for key in (*self.inputs, *self.captures) if key]

    @property
    def name(self) -> str:
        return "/".join((*(self.scope or ()), self.label or self.type))


@dataclass(eq=False)
class Net:
    is_tflite: bool = False
    inputs: dict[str, str] = field(default_factory=dict)
    """The name of each input, by its key."""
    outputs: list[tuple[str, str]] = field(default_factory=list)
    """The name and the key of each output."""
    ops: list[Op] = field(default_factory=list)
    stored: dict[str, Tensor] = field(default_factory=dict)
    types: dict[str, TensorType] = field(default_factory=dict)
    """What the file declares of inputs and of results."""
    quantisation: dict[str, Quantisation] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)

    @property
    def main(self) -> Body:
        return Body(list(self.inputs), [key for _, key in self.outputs], self.ops)


def chosen_signature(names: Sequence[str], options: LoadOptions) -> str:
    """The signature that the user asked for, or else the one that TensorFlow serves by default."""
    return options.choose_network(names, "serving_default" if "serving_default" in names else None)
