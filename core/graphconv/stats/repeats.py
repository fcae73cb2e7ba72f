"""Finds the runs of repeated blocks in the scope tree, such as the twelve layers of a transformer."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from functools import cached_property, lru_cache
from itertools import groupby
from typing import TypeAlias

from graphconv.ir import Node, Place, Role
from graphconv.stats.figures import FREE, Row, total
from graphconv.stats.tree import Branch

_Part: TypeAlias = Branch | Row
_DIGITS = "0123456789"
_NO_DIGITS = str.maketrans("", "", _DIGITS)


def _is_telling(part: _Part) -> bool:
    """Copies, and masks that a first block works out for all, do not tell blocks apart. Nor do shared weights."""
    figures = part.figures
    if isinstance(part, Row) and part.node.place is Place.SOURCE:
        return bool(figures.unused_params)
    if isinstance(part, Row) and all(x.dtype == "bool" or x.role is Role.CONSTANT for x in part.node.inputs):
        return False
    return bool(figures.flops or figures.params or figures.unknown)


@lru_cache(maxsize=1024)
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
            shapes = [value.shape for value in node.inputs + node.outputs if value.role is not Role.CONSTANT]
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
