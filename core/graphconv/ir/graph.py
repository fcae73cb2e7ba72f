"""The graph that every converter builds and everything else reads.

It has two levels. A Node is an op as its author knows it, and is what gets drawn and reported.
Its Steps say what it means in canonical kinds, and are what gets counted, run and compared.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from enum import Enum
from typing import Any, NamedTuple, TypeAlias

from graphconv.errors import GraphconvError, UnknownError
from graphconv.ir.dims import UNKNOWN, Dim, Shape, product, shape_text
from graphconv.ir.dtypes import Array, bits

Scope: TypeAlias = tuple[str, ...]


class Role(Enum):
    INPUT = "input"
    PARAMETER = "parameter"
    BUFFER = "buffer"
    CONSTANT = "constant"
    """A literal, or anything computed from literals and shapes alone."""
    ACTIVATION = "activation"


class Place(Enum):
    """Where a node stands in the data flow."""

    SOURCE = "source"
    """An input, a parameter, a buffer or a literal: the role of its one value says which."""
    OP = "op"
    OUTPUT = "output"


class TensorType(NamedTuple):
    shape: Shape | None = None
    """None when not even the rank is known."""
    dtype: str | None = None


@dataclass(eq=False, slots=True, repr=False)
class Value:
    """A tensor that flows along an edge, or between the steps of one node."""

    shape: Shape | None
    dtype: str | None
    role: Role = Role.ACTIVATION
    name: str = ""
    """What the framework calls it, if anything: `layer1.0.conv1.weight`."""
    data: Callable[[], Array] | None = None
    """Fetches the stored elements of a weight or a constant. None when the file lacks them."""
    const: Array | None = None
    """The elements of a small constant. Folded shapes with open dimensions are object arrays that hold Symbols."""
    producer: Node | None = None
    """None for a value that lives inside one node."""
    port: int = 0

    def __repr__(self) -> str:
        return f"<{self.role.value} {self.name or self.source_name} {shape_text(self.shape)} {self.dtype}>"

    @property
    def dims(self) -> Shape:
        """The shape, for a rule that cannot do without it."""
        if self.shape is None:
            raise UnknownError("the shape of an input is unknown")
        return self.shape

    @property
    def rank(self) -> int:
        return len(self.dims)

    @property
    def size(self) -> Dim:
        return UNKNOWN if self.shape is None else product(self.shape)

    @property
    def nbytes(self) -> Dim:
        width = bits(self.dtype)
        return UNKNOWN if width is None else (self.size * width + 7) // 8

    @property
    def is_weight(self) -> bool:
        return self.role is Role.PARAMETER or self.role is Role.BUFFER

    @property
    def source_name(self) -> str:
        """The name of the node that makes it."""
        return self.producer.name if self.producer else ""

    def array(self) -> Array:
        """The stored elements, read now and not kept."""
        if self.const is not None:
            return self.const
        if self.data is None:
            raise GraphconvError(
                f"there are no values for {self.name or self.source_name}: supply the weights with --weights"
            )
        return self.data()


@dataclass(eq=False, slots=True)
class Step:
    """One canonical op. An omitted optional input is None, or missing from the end."""

    kind: str
    inputs: tuple[Value | None, ...]
    outputs: tuple[Value, ...]
    attrs: dict[str, Any]


@dataclass(eq=False, slots=True, repr=False)
class Node:
    op: str
    """The native op type."""
    inputs: tuple[Value, ...]
    outputs: tuple[Value, ...]
    attrs: dict[str, Any]
    """The native attributes, as plain Python values."""
    scope: Scope
    label: str
    """The last segment of the name."""
    place: Place = Place.OP
    steps: tuple[Step, ...] = ()
    uncounted: str | None = None
    """Why the op has no meaning in steps."""
    repeats: Dim = 1
    """How often it runs: a loop's trip count, 0 in a branch that is not taken."""
    is_constant: bool = False
    """It is a literal or shape plumbing: no weight and no input's values reach it."""
    name: str = ""
    """Unique in the graph: the scope and the label, joined by `/`."""

    def __repr__(self) -> str:
        return f"<{self.op} {self.name or self.label}>"


Runner: TypeAlias = Callable[["Graph", Sequence[Array]], Iterator[tuple[Node, list[Array]]]]
"""Takes one array per input, and yields each op and output node with its values, in graph order."""


@dataclass(eq=False, repr=False)
class Graph:
    """A net. Its nodes are in data-flow order: inputs first, and each weight just before its first user."""

    framework: str
    nodes: list[Node]
    inputs: list[Node]
    outputs: list[Node]
    title: str = ""
    """The name of its file or class."""
    mode: str | None = None
    """`eval` or `train`, where the framework has modes."""
    notes: list[str] = field(default_factory=list)
    """What a reader of the figures must know, such as an assumed batch size."""
    open_batch: bool = False
    """The file leaves the batch size open, and the inputs' shapes hold an assumed one."""
    shapes_given: bool = False
    """The user chose the inputs' shapes."""
    runner: Runner | None = None
    """Runs the net natively. Without one, the kinds' NumPy rules do."""
    example: Callable[[], Sequence[Array]] | None = None
    """The inputs that the net was traced with, one array per input."""
    reshaped: Callable[[Sequence[TensorType]], Graph] | None = None
    """Reads the same net again for other inputs, one type per input."""
    derived: dict[type, Any] = field(default_factory=dict, init=False)
    """What was worked out from the nodes, which never change, by its class."""

    def __repr__(self) -> str:
        return f"<Graph {self.title or 'of a net'} from {self.framework}: {len(self.nodes)} nodes>"
