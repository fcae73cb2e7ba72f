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
        parts = [child for child in self.children if child.figures is not FREE and not _is_spare_buffer(child)]
        if len(parts) == 2 and _multiplies(parts[0].figures) and _adds_bias(parts[1]):
            parts.pop()
        return parts[0].op if len(parts) == 1 and isinstance(parts[0], Row) else ""

    def branches(self) -> Iterator[Branch]:
        """Yield the scopes below this one, each before the scopes that it holds."""
        for child in self.children:
            if isinstance(child, Branch):
                yield child
                yield from child.branches()


def grow(rows: Sequence[Row]) -> Branch:
    """The tree of scopes. A scope stands where its work starts, since exporters hoist views of weights to the front."""
    branches: dict[Scope, Branch] = {(): Branch(())}

    def branch(scope: Scope) -> Branch:
        if scope not in branches:
            parent = branch(scope[:-1])
            branches[scope] = Branch(scope)
            parent.children.append(branches[scope])
        return branches[scope]

    times: dict[Branch | Row, int] = {}
    working: set[Branch | Row] = set()
    ends: dict[Branch, int] = {}
    for time, row in enumerate(rows):
        parent = branches.get(row.node.scope) or branch(row.node.scope)
        parent.children.append(row)
        times[row] = time
        if row.node.place is Place.OP and row.figures is not FREE:
            working.add(row)
        if _computes(row.node):
            ends[parent] = time
    for each in reversed(branches.values()):  # each scope before the one around it
        each.children.sort(key=times.__getitem__)
        each.figures = total([child.figures for child in each.children])
        first_working = next(filter(working.__contains__, each.children), None)
        times[each] = times[first_working or each.children[0]]
        if first_working:
            working.add(each)
        if each in ends:
            each.last_op = rows[ends[each]].node
            around = branches[each.scope[:-1]]
            ends[around] = max(ends.get(around, 0), ends[each])
    return branches[()]


def _computes(node: Node) -> bool:
    return node.place is Place.OP and not node.is_constant


def _is_spare_buffer(part: Branch | Row) -> bool:
    """Whether it is a buffer that no op reads, such as a batch norm's count of batches."""
    return isinstance(part, Row) and part.node.place is Place.SOURCE and not part.figures.params


def _multiplies(figures: Figures) -> bool:
    return bool(figures.macs) or "macs" in figures.unknown


def _adds_bias(part: Branch | Row) -> bool:
    """A bias is broadcast, unlike a skip connection."""
    if isinstance(part, Branch) or [step.kind for step in part.node.steps[-1:]] != ["add"]:
        return False
    return bool(part.figures.params) or len({value.shape for value in part.node.inputs}) > 1
