"""The figures of one node, and of any set of nodes."""

from collections.abc import Iterable
from dataclasses import dataclass
from itertools import chain
from typing import Any, NamedTuple

from graphconv.ir import Node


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
    unknown: frozenset[str] = frozenset()

    def amount(self, name: str) -> int:
        """One figure by its name."""
        return int(getattr(self, name))

    def share(self, name: str, whole: "Figures") -> float:
        return self.amount(name) / (whole.amount(name) or 1)

    def weight(self, whole: "Figures", name: str | None = None) -> float:
        """How much it matters: its share of one figure, or else its larger share of the params and the work."""
        return self.share(name, whole) if name else max(self.share("params", whole), self.share(whole.work, whole))

    @property
    def work(self) -> str:
        """The figure that tells best what is computed: MACs, if there are any."""
        return "macs" if self.macs or not self.activations else "flops" if self.flops else "activations"

    def amounts(self) -> dict[str, int]:
        return dict(zip(AMOUNTS, self[:-1], strict=True))

    def exact(self) -> dict[str, int | None]:
        """The figures by name, with None for each that is not fully known."""
        return {**self.amounts(), **dict.fromkeys(self.unknown)}


AMOUNTS = Figures._fields[:-1]
FREE = Figures()


def total(parts: Iterable[Figures]) -> Figures:
    counted = [part for part in parts if part is not FREE]
    if len(counted) < 2:
        return counted[0] if counted else FREE
    flat: list[Any] = list(chain.from_iterable(counted))
    width = len(FREE)
    unknown = FREE.unknown.union(*flat[width - 1 :: width])
    return Figures._make([*[sum(flat[column::width]) for column in range(width - 1)], unknown])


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
