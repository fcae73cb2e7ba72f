"""Rolls the rows up into their scopes."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from graphconv.ir import Scope
from graphconv.stats.figures import FREE, Figures, Row, total


@dataclass(eq=False, slots=True)
class Branch:
    """A scope, with the sum of everything in it. The root's scope is `()`."""

    scope: Scope
    children: list[Branch | Row] = field(default_factory=list)
    figures: Figures = FREE

    @property
    def name(self) -> str:
        return "/".join(self.scope)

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
    for each in reversed(branches.values()):
        each.figures = total(child.figures for child in each.children)
    return branches[()]
