"""The figures of one node, and of any set of nodes."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from graphconv.ir import Node

AMOUNTS: tuple[str, ...] = (
    "params",
    "unused_params",
    "param_bytes",
    "buffers",
    "buffer_bytes",
    "macs",
    "flops",
    "activations",
    "activation_bytes",
    "bytes_read",
    "bytes_written",
)
"""The figures that every report has."""
BACKWARD_AMOUNTS = ("backward_macs", "saved_activation_bytes")
TIME = "nanoseconds"


@dataclass(frozen=True)
class Amount:
    """A total that may be a lower bound."""

    number: int
    exact: bool = True

    def __add__(self, other: "Amount") -> "Amount":
        return Amount(self.number + other.number, self.exact and other.exact)


class Figures(NamedTuple):
    """Amounts that add up from nodes to scopes to the net. Those named in `unknown` are lower bounds."""

    params: int = 0
    unused_params: int = 0
    param_bytes: int = 0
    buffers: int = 0
    buffer_bytes: int = 0
    macs: int = 0
    flops: int = 0
    activations: int = 0
    activation_bytes: int = 0
    bytes_read: int = 0
    bytes_written: int = 0
    backward_macs: int = 0
    saved_activation_bytes: int = 0
    nanoseconds: int = 0
    unknown: frozenset[str] = frozenset()

    def amount(self, name: str) -> int:
        """One figure by its name."""
        return int(getattr(self, name))

    def bounded(self, name: str) -> Amount:
        return Amount(self.amount(name), name not in self.unknown)

    def share(self, name: str, whole: "Figures") -> float:
        return self.amount(name) / (whole.amount(name) or 1)

    def importance(self, whole: "Figures", name: str | None = None) -> float:
        """Its share of one figure, or else its largest share of the params, the work and the time."""
        if name:
            return self.share(name, whole)
        return max(self.share("params", whole), self.share(whole.work, whole), self.share(TIME, whole))

    @property
    def work(self) -> str:
        """The figure that tells best what is computed: MACs, if there are any."""
        if self.macs or not self.activations:
            return "macs"
        return "flops" if self.flops else "activations"

    def amounts(self, names: Sequence[str] = AMOUNTS) -> dict[str, int]:
        return {name: getattr(self, name) for name in names}

    def exact(self, names: Sequence[str] = AMOUNTS) -> dict[str, int | None]:
        """The figures by name, with None for each that is not fully known."""
        return {name: None if name in self.unknown else getattr(self, name) for name in names}


FREE = Figures()
"""The figures of whatever costs nothing. It is always this one object."""


def total(parts: Iterable[Figures]) -> Figures:
    counted = [part for part in parts if part is not FREE]
    if len(counted) < 2:
        return counted[0] if counted else FREE
    *columns, unknown = zip(*counted, strict=True)
    return Figures._make([*map(sum, columns), FREE.unknown.union(*unknown)])


@dataclass(eq=False, slots=True)
class Row:
    """One node with what is charged to it."""

    node: Node
    figures: Figures
    uncounted: str | None = None
    """Why some of its figures are unknown."""

    @property
    def label(self) -> str:
        return self.node.label

    @property
    def name(self) -> str:
        return self.node.name

    @property
    def op(self) -> str:
        return self.node.op

    @property
    def last_op(self) -> Node:
        return self.node
