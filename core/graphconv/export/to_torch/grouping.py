"""Gathers the steps of each scope into calls of a module, and puts them into an order in which they can run.

A file may list the steps of several scopes in turns, and a module may be called more than once. The steps of a scope
can be one call only if no path leaves them and comes back. Where one does, they stay in the scope above.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TypeAlias

from graphconv.export.lowering import size_givers
from graphconv.export.to_torch.scopes import weights_of
from graphconv.ir import Program, Scope, Step, Value, sizes_read


@dataclass(eq=False)
class Group:
    """One call of a module."""

    scope: Scope
    steps: list[Step]
    items: "list[Item]" = field(default_factory=list)
    """Its own steps, and the groups within it."""
    reads: list[Value] = field(default_factory=list)
    outputs: list[Value] = field(default_factory=list)
    """What it makes for steps outside it."""


Item: TypeAlias = Step | Group


class Grouping:
    def __init__(self, program: Program, scopes: Mapping[Step, Scope], root_scope: Scope = ()) -> None:
        self.scopes: dict[Step, Scope] = {}
        self.kinds_in: dict[Scope, set[str]] = {}
        """The kinds of the steps that lie directly in each scope. One with scopes within it also has the kind ''."""
        self._reads: dict[Step, list[Value]] = {}
        self._readers: dict[Value, list[Step | None]] = {value: [None] for value in program.outputs}
        givers = size_givers(program)
        for step in program.steps:
            sized_by = [givers[size] for size in sizes_read(step) if size in givers]
            self._reads[step] = list(dict.fromkeys(x for x in (*step.reads, *sized_by) if x not in step.outputs))
            for value in self._reads[step]:
                self._readers.setdefault(value, []).append(step)
            self.scopes[step] = scope = scopes[step]
            self.kinds_in.setdefault(scope, set()).add(step.kind)
            for depth in range(len(scope)):
                self.kinds_in.setdefault(scope[:depth], set()).add("")
        self.root = self._group(root_scope, program.steps)

    def reads(self, item: Item) -> list[Value]:
        """The values that an item needs, among them those that give it a size."""
        return item.reads if isinstance(item, Group) else self._reads.get(item) or item.reads

    def _group(self, scope: Scope, steps: list[Step]) -> Group:
        made = {value for step in steps for value in step.outputs}
        reads = dict.fromkeys(value for step in steps for value in self._reads[step] if value not in made)
        inside = set(steps)
        outputs = [x for step in steps for x in step.outputs if not inside.issuperset(self._readers.get(x, ()))]
        return Group(scope, steps, self._items(scope, steps), list(reads), outputs)

    def _items(self, scope: Scope, steps: list[Step]) -> list[Item]:
        order = _Order(steps, self)
        self._gather_children(order, scope, steps)
        return order.items()

    def _gather_children(self, order: "_Order", scope: Scope, steps: list[Step]) -> None:
        by_child: dict[Scope, list[Step]] = {}
        for step in steps:
            own = self.scopes[step]
            if len(own) > len(scope) and own[: len(scope)] == scope:
                by_child.setdefault(own[: len(scope) + 1], []).append(step)
        for child, members in by_child.items():
            for call in _calls([step for step in members if step in order]):
                call = self._without_common_work(call, child)
                if gathered := order.gather(call):
                    order.put(self._group(child, gathered))
                else:  # a scope that cannot be one call may still hold scopes that can
                    self._gather_children(order, child, call)

    def _without_common_work(self, steps: list[Step], scope: Scope) -> list[Step]:
        """Leave out what a block works out from its inputs alone for other blocks too, such as an attention mask.

        An exporter merges such duplicates, and the one that it keeps would make the first block unlike the rest.
        """
        if not any(map(weights_of, steps)):
            return steps
        inside = set(steps)
        own: set[Value] = set()
        for step in steps:
            if weights_of(step) or not own.isdisjoint(step.reads):
                own.update(step.outputs)
        for step in reversed(steps):
            readers = [reader for value in step.outputs for reader in self._readers.get(value, ())]
            if own.isdisjoint(step.outputs) and not inside.issuperset(readers):
                inside.remove(step)
                self.scopes[step] = scope[:-1]
        return [step for step in steps if step in inside]


def _calls(steps: list[Step]) -> Iterator[list[Step]]:
    """The steps in equal parts that do the same with the same weights, if they repeat."""
    marks = [(step.kind, tuple(weights_of(step)), step.nodes[0].scope if step.nodes else ()) for step in steps]
    for length in range(1, len(steps) + 1):
        if len(steps) % length == 0 and marks[length:] == marks[: len(marks) - length]:
            yield from (steps[start : start + length] for start in range(0, len(steps), length))
            return


class _Order:
    """The items of one scope in data-flow order, while steps are gathered into groups."""

    def __init__(self, steps: Sequence[Step], grouping: Grouping) -> None:
        self._slots: list[Item | None] = list(steps)
        self._places: dict[Item, int] = {step: place for place, step in enumerate(steps)}
        self._reads = grouping.reads
        self._free_place = 0

    def __contains__(self, step: Step) -> bool:
        return step in self._places

    def items(self) -> list[Item]:
        return [item for item in self._slots if item is not None]

    def gather(self, steps: list[Step]) -> list[Step] | None:
        """Take out the steps, and the plain ones between them that they feed and need. Then `put` their group."""
        steps = [step for step in steps if step in self]
        if not steps:
            return None
        places = [self._places[step] for step in steps]
        start, end = min(places), max(places) + 1
        span = [item for item in self._slots[start:end] if item is not None]
        members = set[Item](steps)
        later, earlier = self._reached(span, members), self._reaching(span, members)
        between = (later & earlier) - members
        if any(isinstance(item, Group) or weights_of(item) for item in between):
            return None
        members |= between
        first = [item for item in span if item not in later]
        last = [item for item in span if item in later and item not in members]
        gap: list[Item | None] = [None] * (end - start - len(first) - len(last))
        self._slots[start:end] = [*first, *gap, *last]
        self._places.update((item, place) for place, item in enumerate(self._slots[start:end], start) if item)
        for item in members:
            del self._places[item]
        self._free_place = start + len(first)
        return [item for item in span if item in members and isinstance(item, Step)]

    def put(self, group: Group) -> None:
        self._slots[self._free_place] = group
        self._places[group] = self._free_place

    def _reached(self, span: list[Item], members: set[Item]) -> set[Item]:
        """The members, and the items that depend on them."""
        found, values = set(), set[Value]()
        for item in span:
            if item in members or not values.isdisjoint(self._reads(item)):
                found.add(item)
                values.update(item.outputs)
        return found

    def _reaching(self, span: list[Item], members: set[Item]) -> set[Item]:
        """The members, and the items that they depend on."""
        found, values = set(), set[Value]()
        for item in reversed(span):
            if item in members or not values.isdisjoint(item.outputs):
                found.add(item)
                values.update(self._reads(item))
        return found
