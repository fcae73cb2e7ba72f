"""What an ONNX file says, before any op is lowered."""

from __future__ import annotations

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from graphconv.convert import Scope, TensorType
from graphconv_onnx.read.tensors import Tensor


class Info(NamedTuple):
    """A value's name and its declared type."""

    name: str
    type: TensorType = TensorType()
    encoded: bytes | None = None
    """The type as stored, where it is not a tensor's."""


class Reference(NamedTuple):
    """In a function's body, an attribute that takes its value from the call."""

    name: str


class Encoded(NamedTuple):
    """An attribute that no rule reads, such as a type, as stored."""

    message: bytes


class EmptyList(tuple[()]):
    """A list attribute with no items. It keeps the number of its type, which onnxruntime checks."""

    attribute_type: int


@dataclass(eq=False, slots=True)
class Op:
    """An omitted input or output is an empty name."""

    type: str = ""
    inputs: list[str] = field(default_factory=list)
    outputs: list[str] = field(default_factory=list)
    attrs: dict[str, Any] = field(default_factory=dict)
    name: str = ""
    domain: str = ""
    overload: str = ""
    modules: str = ""
    """The dynamo exporter's record of the modules that it was called in."""
    classes: str = ""
    """Its record of their classes."""
    bodies: dict[str, Body] = field(default_factory=dict)
    """Its subgraphs, which linking moves here from the attributes."""
    parent: Op | None = None
    """The op whose body, or the call whose function, holds it."""
    part: str = ""
    """Which of the parent's bodies holds it."""
    scope: Scope | None = None
    label: str = ""
    """The last segment of its name, where that says more than its type."""

    @property
    def key(self) -> str:
        """The type with its domain, since `Attention` and others mean one thing in each."""
        return f"{self.domain}.{self.type}" if self.domain else self.type

    @property
    def reads(self) -> list[str]:
        """Its inputs, and the outer values that its bodies read."""
        names = [name for name in self.inputs if name]
        for body in self.bodies.values():
            names += body.captured
        return names

    def __str__(self) -> str:
        return self.name or f"a nameless {self.type}"


@dataclass(eq=False, slots=True)
class Body:
    """The main graph, a subgraph or the content of a function."""

    ops: list[Op] = field(default_factory=list)
    inputs: list[Info] = field(default_factory=list)
    outputs: list[Info] = field(default_factory=list)
    tensors: list[Tensor] = field(default_factory=list)
    hints: list[Info] = field(default_factory=list)
    captured: list[str] = field(default_factory=list)
    """The outer values that it reads; known once it is linked."""
    signature: str = ""
    """The dynamo exporter's list of the parameters and buffers."""


@dataclass(eq=False, slots=True)
class Function:
    body: Body
    defaults: dict[str, Any]


@dataclass(eq=False, slots=True)
class Model:
    graph: Body
    ir_version: int
    opsets: dict[str, int]
    functions: dict[tuple[str, str, str], Function]
    """By domain, name and overload."""
    notes: list[str] = field(default_factory=list)
    side_files: tuple[Path, ...] = ()
