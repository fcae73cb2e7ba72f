"""The graph that every converter builds and everything else reads.

It has two levels. A Node is an op as its author knows it, and is what gets drawn and reported.
Its Steps say what it computes in canonical kinds, and are what gets counted, run, compared and exported.
"""

from __future__ import annotations

import importlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from enum import Enum
from pathlib import Path
from typing import Any, NamedTuple, TypeAlias

from graphconv.errors import GraphconvError, UnknownError
from graphconv.ir.attributes import Attributes
from graphconv.ir.dims import Shape, product, shape_text
from graphconv.ir.dtypes import Array, bits
from graphconv.ir.symbols import UNKNOWN, Dim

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


class Exactness(Enum):
    """How far a node's steps can be trusted. Only exact ones are exported or proved equal."""

    EXACT = "exact"
    APPROXIMATE = "approximate"
    """The steps run, and give values near the native ones."""
    COST_ONLY = "cost only"
    """The steps give the op's shapes and cost, but not its values."""
    UNKNOWN = "unknown"
    """There are no steps, so the op is uncounted."""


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
    """Its place among the outputs of its producer."""
    trainable: bool = True
    """False for a parameter that is frozen."""
    stored_bytes: int | None = None
    """What a sparse or packed weight really takes up, if its shape and dtype do not say."""

    def __repr__(self) -> str:
        return f"<{self.role.value} {self.name or self.source_name} {shape_text(self.shape)} {self.dtype}>"

    @property
    def type(self) -> TensorType:
        return TensorType(self.shape, self.dtype)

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
        if self.stored_bytes is not None:
            return self.stored_bytes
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


@dataclass(eq=False, slots=True, repr=False)
class Step:
    """One canonical op. An omitted optional input is None, or missing from the end."""

    kind: str
    inputs: tuple[Value | None, ...]
    outputs: tuple[Value, ...]
    attrs: Attributes
    regions: tuple[Program, ...] = ()
    """The branches of an `if`, or the body of a `loop`."""
    nodes: tuple[Node, ...] = ()
    """The nodes that it came from. There are several once a pass has fused them."""

    def __repr__(self) -> str:
        attrs = [f"{name}={value!r}" for name, value in self.attrs.items()]
        return f"<{self.kind}({', '.join([*map(repr, self.inputs), *attrs])})>"

    @property
    def reads(self) -> list[Value]:
        """Its inputs, and the outer values that its regions read."""
        values = [value for value in self.inputs if value is not None]
        for region in self.regions:
            values += region.captures()
        return values


@dataclass(eq=False, slots=True)
class Program:
    """Steps in data-flow order: those of a whole net, or of a region, which may read the values around it."""

    inputs: tuple[Value, ...]
    steps: list[Step]
    outputs: tuple[Value, ...]

    def captures(self) -> list[Value]:
        """The values that it reads, but neither takes nor makes: weights, constants and a region's outer values."""
        own = {*self.inputs, *(value for step in self.steps for value in step.outputs)}
        read = [*(value for step in self.steps for value in step.reads), *self.outputs]
        return [value for value in dict.fromkeys(read) if value not in own]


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
    """Why the op has no steps."""
    repeats: Dim = 1
    """How often it runs: a loop's trip count, 0 in a branch that is not taken."""
    is_constant: bool = False
    """It is a literal or shape plumbing: no weight and no input's values reach it."""
    name: str = ""
    """Unique in the graph: the scope and the label, joined by `/`."""
    exactness: Exactness = Exactness.EXACT
    inexact: str | None = None
    """Why its steps are not exact."""
    nested: bool = False
    """It lies in a region, and so runs as a part of the `if` or `loop` step that holds the region."""
    location: tuple[str, int] | None = None
    """The file and line of the code that called it, where a live module gives them."""

    def __repr__(self) -> str:
        return f"<{self.op} {self.name or self.label}>"

    @property
    def runs(self) -> bool:
        """Whether its steps give its values, exactly or nearly."""
        return self.exactness is Exactness.EXACT or self.exactness is Exactness.APPROXIMATE


class Branch(NamedTuple):
    """While a module was traced, its Python code read the elements of a tensor, as `if x.any():` does.

    The graph holds only for inputs on which the tensor has the same elements.
    """

    value: Value
    seen: Array
    location: tuple[str, int] | None = None


Runner: TypeAlias = Callable[["Graph", Sequence[Array]], Iterator[tuple[Node, list[Array]]]]
"""Takes one array per input, and yields each op and output node with its values, in graph order."""


class Timing(NamedTuple):
    """How long one run of a net takes, after a warm-up and as the median of several runs."""

    seconds: Mapping[Node, float]
    """By node. The time of an op that the runtime fused is shared among the nodes that it came from."""
    whole: float
    """The seconds of a run that is not profiled."""
    runtime: str
    """What ran it, as in `onnxruntime 1.20 on the CPU`."""


@dataclass(eq=False, slots=True)
class Source:
    """What the file or object behind a graph can still do. Each part is None where it cannot."""

    run: Runner | None = None
    """Runs the net in its own framework. Without this, the kinds' NumPy rules run it."""
    example: Callable[[], Sequence[Array]] | None = None
    """Gives the inputs that the net was traced with, one array per input."""
    read_again: Callable[[Sequence[TensorType]], Graph] | None = None
    """Reads the same net for other inputs, one type per input."""
    read_open: Callable[[], Graph] | None = None
    """Reads the same net with its batch size and other open dimensions left as symbols."""
    read_as_run: Callable[[Sequence[Array]], Graph] | None = None
    """Gives the graph of a run on these inputs: its sizes, branches and trip counts are those that the data chose."""
    trace_again: Callable[[Sequence[Array]], Graph] | None = None
    """Traces the same live module on other arrays, one per input."""
    profile: Callable[[Graph, Sequence[Array]], Timing] | None = None
    """Times each node in the net's own runtime. Without this, the kinds' NumPy rules are timed."""
    branches: Sequence[Branch] = ()
    """Where the traced module's code looked at the data, in order."""
    state_keys: Mapping[str, str] | None = None
    """For a live module, the name of the weight behind each key of its state dict. Tied weights have several keys."""
    path: Path | None = None
    """The file that the net was read from."""
    files: tuple[Path, ...] = ()
    """Every file that the graph reads: the model, its weights and its side files."""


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
    classes: dict[Scope, str] = field(default_factory=dict)
    """The class of the module behind each scope, where the framework records it."""
    source: Source = field(default_factory=Source)

    def __repr__(self) -> str:
        return f"<Graph {self.title or 'of a net'} from {self.framework}: {len(self.nodes)} nodes>"

    def _repr_mimebundle_(self, **_: Any) -> dict[str, str]:
        """A notebook shows the net's picture. That is drawn in a higher layer, so it is imported by name."""
        view: dict[str, str] = importlib.import_module("graphconv.stats.picture").notebook_view(self)
        return {**view, "text/plain": repr(self)}

    @property
    def runner(self) -> Runner | None:
        """The released name of `source.run`, which converters of other authors set."""
        return self.source.run

    @runner.setter
    def runner(self, run: Runner | None) -> None:
        self.source.run = run
