"""The scope tree as a reader wants it: repeated blocks folded, and no more lines than fit."""

from __future__ import annotations

import heapq
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from itertools import count, islice
from typing import NamedTuple, TypeAlias

from graphconv.ir import Node
from graphconv.ir.limits import MAX_NESTING
from graphconv.stats.figures import Figures, total
from graphconv.stats.repeats import Entry, with_count

_Choice: TypeAlias = Callable[[Entry], list[Entry]]
"""The parts that a scope shows; none if it stays closed."""
_ANY_DEPTH = MAX_NESTING + 1
_SAMPLE = 12
"""How many parts a scope shows when none of them stands out."""
_NEGLIGIBLE, _NOTABLE, _DOMINANT = 0.005, 0.12, 0.25
"""Shares of the net. A scope is opened if it is notable, and even in part if it is dominant."""


class Item(NamedTuple):
    """One line of the outline."""

    guides: str
    label: str
    figures: Figures
    node: Node | None = None
    """The op whose result leaves it."""
    op: str = ""
    """The type of a layer; empty for a block of several."""
    is_open: bool = False
    """Whether the lines below it are its parts."""
    is_cut: bool = False
    """Whether it has parts that are not shown."""
    is_run: bool = False


class Outline:
    """With `sort`, the name of a figure, the largest siblings come first."""

    def __init__(self, root: Entry, sort: str | None = None) -> None:
        self._root = root
        self._sort = sort
        self._shares: dict[Figures, float] = {}

    def to_depth(self, depth: int) -> list[Item]:
        return list(self._items(self._root, depth, None, lambda entry: entry.children))

    def fitting(self, height: int) -> list[Item]:
        """Each scope with a share if that fits `height` lines. Otherwise they are opened in the order of their cost."""
        whole = self._items(self._root, _ANY_DEPTH, None, self._all_if_it_matters)
        if len(items := list(islice(whole, height + 1))) <= height:
            return items
        chosen: defaultdict[Entry, list[Entry]] = defaultdict(list)
        ties = count()
        queue = [(-1.0, next(ties), self._root)]  # the largest share comes first
        room = height
        while queue:
            share, _, entry = heapq.heappop(queue)
            parts = chosen[entry] = self._worth_showing(entry, room, dominant=-share >= _DOMINANT)
            room -= len(parts)
            if parts and self._rest(entry, parts):
                room -= 1
            for part in parts:
                if (share := self._share(part)) >= _NOTABLE and (inner := _joined(part, _ANY_DEPTH)[0]).has_parts:
                    heapq.heappush(queue, (-share, next(ties), inner))
        return list(self._items(self._root, _ANY_DEPTH, None, chosen.__getitem__))

    def _all_if_it_matters(self, entry: Entry) -> list[Entry]:
        return entry.children if entry is self._root or self._share(entry) or entry.figures.unknown else []

    def _share(self, entry: Entry) -> float:
        if entry.figures not in self._shares:
            self._shares[entry.figures] = entry.figures.importance(self._root.figures, self._sort)
        return self._shares[entry.figures]

    def _worth_showing(self, entry: Entry, room: int, dominant: bool) -> list[Entry]:
        children = entry.children
        parts = [child for child in children if self._share(child) >= _NEGLIGIBLE]
        parts = parts or heapq.nlargest(_SAMPLE, children, key=self._share)
        if entry is self._root and len(children) <= room // 2:
            return children
        if entry is not self._root and len(parts) == 1 and parts[0].count == 1 and not parts[0].has_parts:
            return []
        rest = self._rest(entry, parts)
        if len(rest) == 1:
            parts, rest = children, []
        lines = len(parts) + 1 if rest else len(parts)
        if lines <= room:
            return parts
        return heapq.nlargest(room - 1, parts, key=self._share) if dominant and room > 3 else []

    def _rest(self, parent: Entry, shown: Sequence[Entry]) -> list[Entry]:
        """What is left out, unless a line for it would be blank."""
        kept = set(shown)
        rest = [entry for entry in parent.children if entry not in kept]
        return rest if any(self._share(entry) or entry.figures.unknown for entry in rest) else []

    def _items(self, parent: Entry, depth: int, indent: str | None, choose: _Choice) -> Iterator[Item]:
        kept = set(choose(parent))
        shown = [entry for entry in parent.children if entry in kept]
        rest = self._rest(parent, shown)
        if sort := self._sort:
            shown.sort(key=lambda entry: -entry.figures.amount(sort))
        for first in shown:
            entry, labels = _joined(first, depth)
            guide, below = ("└ ", "  ") if first is shown[-1] and not rest else ("├ ", "│ ")
            is_open = entry.has_parts and depth > len(labels) and bool(choose(entry))
            yield Item(
                "" if indent is None else indent + guide,
                with_count("/".join(labels), entry.count),
                entry.figures,
                entry.last_op,
                entry.op,
                is_open,
                entry.has_parts and not is_open,
                entry.count > 1,
            )
            if is_open:
                yield from self._items(entry, depth - len(labels), "" if indent is None else indent + below, choose)
        if rest:
            label = f"… {sum(entry.count for entry in rest):,} more"
            yield Item("" if indent is None else f"{indent}└ ", label, total(e.figures for e in rest), is_cut=True)


def _joined(entry: Entry, depth: int) -> tuple[Entry, list[str]]:
    """A scope that holds nothing but another shares its line: `encoder/layer/0..11`."""
    labels = [entry.label]
    while len(labels) < depth and entry.count == 1 and len(entry.children) == 1 and entry.children[0].children:
        entry = entry.children[0]
        labels.append(entry.label)
    return entry, labels
