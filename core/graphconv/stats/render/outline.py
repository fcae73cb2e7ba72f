"""The scope tree as a reader wants it: repeated blocks folded, and no more lines than fit."""

from __future__ import annotations

import heapq
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterator, Sequence
from functools import cached_property
from itertools import count, groupby, islice
from typing import NamedTuple, TypeAlias

from graphconv.ir import Node, Place, Role
from graphconv.ir.limits import MAX_NESTING
from graphconv.stats.figures import FREE, Figures, Row, total
from graphconv.stats.tree import Branch

_Part: TypeAlias = Branch | Row
_Choice: TypeAlias = Callable[["Entry"], list["Entry"]]
"""The parts that a scope shows; none if it stays closed."""
_ANY_DEPTH = MAX_NESTING + 1
_SAMPLE = 12
"""How many parts a scope shows when none of them stands out."""
_DIGITS = "0123456789"
_NO_DIGITS = str.maketrans("", "", _DIGITS)
_NEGLIGIBLE, _NOTABLE, _DOMINANT = 0.005, 0.12, 0.25
"""Shares of the net. A scope is opened if it is notable, and even in part if it is dominant."""


def _is_telling(part: _Part) -> bool:
    """Copies, and masks that a first block works out for all, do not tell blocks apart. Nor do shared weights."""
    figures = part.figures
    if isinstance(part, Row) and part.node.place is Place.SOURCE:
        return bool(figures.unused_params)
    if isinstance(part, Row) and all(x.dtype == "bool" or x.role is Role.CONSTANT for x in part.node.inputs):
        return False
    return bool(figures.flops or figures.params or figures.unknown)


def _stem(label: str) -> str:
    return label.translate(_NO_DIGITS).rstrip("_")


class _Likeness:
    """Gives equal keys to blocks that do the same arithmetic on the same shapes, in the same order."""

    def __init__(self) -> None:
        self._numbers: dict[Hashable, int] = {}
        self._known: dict[Branch, int] = {}

    def key(self, part: _Part) -> Hashable:
        if isinstance(part, Row):
            node = part.node
            shapes = (value.shape for value in (*node.inputs, *node.outputs) if value.role is not Role.CONSTANT)
            return node.op, part.figures.flops, *shapes
        if part not in self._known:
            telling = list(filter(_is_telling, part.children)) or _costly(part)
            key = tuple((isinstance(child, Branch) and _stem(child.label), self.key(child)) for child in telling)
            self._known[part] = self._numbers.setdefault(key, len(self._numbers))
        return self._known[part]


def _costly(part: _Part) -> list[_Part]:
    """Inputs, views, shape arithmetic and weights that are charged elsewhere are not worth a line."""
    return [child for child in part.children if child.figures is not FREE] if isinstance(part, Branch) else []


class Entry:
    """A scope or a node, or several alike that are shown as one. Its figures are those of them all."""

    def __init__(self, label: str, parts: Sequence[_Part], count: int, likeness: _Likeness) -> None:
        self.label = label
        self.parts = parts
        self.count = count
        """The length of the run of siblings that it stands for."""
        self.figures = total(part.figures for part in parts)
        self._likeness = likeness

    @cached_property
    def children(self) -> list[Entry]:
        namesakes: dict[str, list[_Part]] = {}
        for part in self.parts:
            for child in _costly(part):
                namesakes.setdefault(child.label, []).append(child)

        def kin(label: str) -> Hashable:
            return _stem(label), self._likeness.key(namesakes[label][0])

        runs = (list(labels) for _, labels in groupby(namesakes, kin))
        return [
            Entry(_run_label(run), [part for label in run for part in namesakes[label]], len(run), self._likeness)
            for run in runs
        ]

    @property
    def has_parts(self) -> bool:
        """False for a node, and for a scope that is one layer."""
        return bool(self.children) and not self.op

    @property
    def op(self) -> str:
        return self.parts[0].op

    @property
    def last_op(self) -> Node | None:
        return self.parts[-1].last_op


def folded(tree: Branch) -> Entry:
    return Entry("", [tree], 1, _Likeness())


def with_count(label: str, count: int) -> str:
    """`block3..7 ×5`"""
    return f"{label} ×{count}" if count > 1 else label


def _run_label(labels: Sequence[str]) -> str:
    """`block3..7`"""
    first, last = labels[0], labels[-1]
    if len(labels) == 1:
        return first
    stem = first.rstrip(_DIGITS)
    shares_stem = stem != first and last.rstrip(_DIGITS) == stem
    return f"{first}..{last.removeprefix(stem) if shares_stem else last}"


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

    def __init__(self, tree: Branch, sort: str | None = None) -> None:
        self._root = folded(tree)
        self._sort = sort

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
        return entry.figures.importance(self._root.figures, self._sort)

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
