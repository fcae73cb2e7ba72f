"""Folds a net into boxes, one for each scope at the chosen depth, and finds the edges between them."""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from graphconv.ir import Graph, Node, Place, Role, Value
from graphconv.ir.limits import MAX_NESTING
from graphconv.stats.figures import FREE, Figures, Row, total
from graphconv.stats.repeats import Entry, with_count
from graphconv.stats.tree import Branch

_BOXES_ON_A_PAGE = 26
_MOST_SIBLINGS = 80
"""A scope with more parts than this has its neighbouring parts gathered into a page of boxes."""


@dataclass(eq=False)
class Box:
    """A closed scope, a layer or a node; or several alike."""

    label: str
    parts: Sequence[Branch | Row]
    figures: Figures = FREE
    is_gathered: bool = False
    """Its parts are mere neighbours, and not alike."""


@dataclass(eq=False)
class Frame:
    """An open scope. Repeated blocks are drawn once, in one frame."""

    label: str
    scopes: Sequence[Branch | Row]
    members: list[Box | Frame] = field(default_factory=list)

    def boxes(self) -> Iterator[Box]:
        for member in self.members:
            yield from [member] if isinstance(member, Box) else member.boxes()

    def frames(self) -> Iterator[Frame]:
        """Yield the frames within this one, each before the frames that it holds."""
        for member in self.members:
            if isinstance(member, Frame):
                yield member
                yield from member.frames()


class Edge(NamedTuple):
    source: Box
    target: Box
    value: Value


def fold(graph: Graph, root: Entry, depth: int | None) -> Frame:
    """The whole net as a frame. Without `depth`, it is the deepest folding that fits a page."""
    flowing = _reached_by_inputs(graph)
    if depth == 0:
        return Frame("", [], [Box(graph.title or "net", root.parts, root.figures)])
    if depth is not None:
        return _frame(root, "", depth, flowing)
    best = _frame(root, "", 1, flowing)
    deepest = max(len(node.scope) for node in graph.nodes) + 1
    for levels in range(2, min(deepest, MAX_NESTING) + 1):
        deeper = _frame(root, "", levels, flowing)
        if len(list(deeper.boxes())) > _BOXES_ON_A_PAGE:
            break
        best = deeper
    return best


def _reached_by_inputs(graph: Graph) -> set[Node]:
    """The ops that the inputs' values flow through. The others only prepare weights or constants."""
    reached = set(graph.inputs)
    for node in graph.nodes:
        if not node.is_constant and any(value.producer in reached for value in node.inputs):
            reached.add(node)
    return reached


def _frame(entry: Entry, label: str, depth: int, flowing: set[Node]) -> Frame:
    children = [child for child in entry.children if _is_drawn(child, flowing)]
    frame = Frame(label, entry.parts)
    if len(children) > _MOST_SIBLINGS:
        frame.members += _gathered(children)
        return frame
    for child in children:
        labels = [child.label]
        while len(labels) < depth and child.count == 1 and len(child.children) == 1 and child.children[0].children:
            child = child.children[0]  # a scope that holds nothing but another shares its box
            labels.append(child.label)
        name = with_count("/".join(labels), child.count)
        if child.has_parts and depth > len(labels):
            frame.members.append(_frame(child, name, depth - len(labels), flowing))
        else:
            frame.members.append(Box(name, child.parts, child.figures))
    frame.members = [member for member in frame.members if isinstance(member, Box) or member.members]
    return frame


def _is_drawn(entry: Entry, flowing: set[Node]) -> bool:
    """Buffers, unused weights and what is computed from constants get no box. A learned table does."""
    figures = entry.figures
    if figures.params > figures.unused_params or figures.macs:
        return True
    return any(node in flowing for node in nodes_of(entry.parts))


def _gathered(entries: Sequence[Entry]) -> Iterator[Box]:
    size = math.ceil(len(entries) / _BOXES_ON_A_PAGE)
    for start in range(0, len(entries), size):
        group = entries[start : start + size]
        label = f"{group[0].label} … {group[-1].label}" if len(group) > 1 else group[0].label
        parts = [part for entry in group for part in entry.parts]
        yield Box(label, parts, total(entry.figures for entry in group), is_gathered=True)


def nodes_of(parts: Iterable[Branch | Row]) -> Iterator[Node]:
    for part in parts:
        if isinstance(part, Row):
            yield part.node
        else:
            yield from nodes_of(part.children)


def edges_between(graph: Graph, root: Frame, ports: dict[Node, Box]) -> list[Edge]:
    """An edge for each pair of boxes that data flows between. It passes through the nodes that have no box."""
    boxes = {node: box for box in root.boxes() for node in nodes_of(box.parts)} | ports
    repetitions = _repetitions(root)
    origins: dict[Node, dict[Box, Node]] = {}  # for each node: the boxes that it stands for, each by one of its nodes
    edges: dict[tuple[Box, Box], Edge] = {}
    for node in graph.nodes:
        if node.is_constant:
            continue
        box = boxes.get(node)
        if box is None:
            found = (origins.get(value.producer, {}) for value in node.inputs if value.producer)
            origins[node] = {source: maker for each in found for source, maker in each.items()}
            continue
        if _is_charged_elsewhere(node, box):
            continue
        origins[node] = {box: node}
        for value in node.inputs:
            for source, maker in origins.get(value.producer or node, {}).items():
                if source is not box and _in_one_repetition(repetitions.get(maker, {}), repetitions.get(node, {})):
                    edges.setdefault((source, box), Edge(source, box, value))
    return list(edges.values())


def _is_charged_elsewhere(node: Node, box: Box) -> bool:
    """A weight within a layer's box leads nowhere: an edge from it would say that one layer feeds another."""
    is_weight = node.place is Place.SOURCE and node.outputs[0].role is not Role.INPUT
    return is_weight and box.figures.activations > 0


def _repetitions(root: Frame) -> dict[Node, dict[Frame, int]]:
    """For each node in a frame of repeated blocks: which of the blocks it is in."""
    repetitions: dict[Node, dict[Frame, int]] = {}
    for frame in root.frames():
        if len(frame.scopes) > 1:
            for index, scope in enumerate(frame.scopes):
                for node in nodes_of([scope]):
                    repetitions.setdefault(node, {})[frame] = index
    return repetitions


def _in_one_repetition(a: dict[Frame, int], b: dict[Frame, int]) -> bool:
    """An edge from one block to the next would be drawn as a loop within their one frame."""
    return all(b.get(frame, index) == index for frame, index in a.items())
