"""Rolls the rows up into their scopes."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from graphconv.ir import Node, Place, Scope
from graphconv.stats.figures import FREE, Figures, Row, total


@dataclass(eq=False, slots=True)
class Branch:
    """A scope, with the sum of everything in it. The root's scope is `()`."""

    scope: Scope
    children: list[Branch | Row] = field(default_factory=list)
    figures: Figures = FREE
    last_op: Node | None = None
    """The last op in it that is no shape arithmetic."""

    @property
    def name(self) -> str:
        return "/".join(self.scope)

    @property
    def label(self) -> str:
        return self.scope[-1]

    @property
    def op(self) -> str:
        """The type of its one op, not counting the addition of a bias. Empty for a block of several."""
        parts = [child for child in self.children if child.figures != FREE and not _is_spare_buffer(child)]
        if len(parts) == 2 and parts[0].figures.macs and _adds_bias(parts[1]):
            parts.pop()
        return parts[0].op if len(parts) == 1 and isinstance(parts[0], Row) else ""

    def branches(self) -> Iterator[Branch]:
        """The scopes below it, each before its own."""
        for child in self.children:
            if isinstance(child, Branch):
                yield child
                yield from child.branches()


def grow(rows: Sequence[Row]) -> Branch:
    branches: dict[Scope, Branch] = {(): Branch(())}

    def branch(scope: Scope) -> Branch:
        if scope not in branches:
            parent = branch(scope[:-1])
            branches[scope] = Branch(scope)
            parent.children.append(branches[scope])
        return branches[scope]

    for row in rows:
        branch(row.node.scope).children.append(row)
    last_ops = {row.node.scope: (time, row.node) for time, row in enumerate(rows) if _computes(row.node)}
    for scope, (_, node) in sorted(last_ops.items(), key=lambda item: item[1][0]):
        for depth in range(len(scope) + 1):
            branches[scope[:depth]].last_op = node
    for each in reversed(branches.values()):
        each.figures = total(child.figures for child in each.children)
    return branches[()]


def _computes(node: Node) -> bool:
    return node.place is Place.OP and not node.is_constant


def _is_spare_buffer(part: Branch | Row) -> bool:
    """Such as a batch norm's count of batches, which no op reads."""
    return isinstance(part, Row) and part.node.place is Place.SOURCE and not part.figures.params


def _adds_bias(part: Branch | Row) -> bool:
    return isinstance(part, Row) and part.figures.params > 0 and [s.kind for s in part.node.steps[-1:]] == ["add"]
