"""Pairs the ops of two forms by data flow, shapes and weights, with names as a hint.

Pairs spread from what is certain to its neighbours, the likeliest first. A fault stops that on one side only, since
it also spreads from the other. Alignment proves nothing: the judge holds each pair against the other afterwards.
"""

import heapq
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from itertools import accumulate, count, product

from graphconv.compare.form import Form, Op
from graphconv.compare.signatures import Signatures

_WIDE = 8
"""How many neighbours of an op are looked at one by one. Beyond that, they pair in order."""
_REACH = 5
"""How many unpaired ops a pair may lie behind."""


def unique_pairs(a: Iterable[Op], b: Iterable[Op], *keys: Callable[[Op], Hashable]) -> list[tuple[Op, Op]]:
    """The ops that alone on their side have some key. There is one key function for both sides, or one each."""
    groups: defaultdict[Hashable, tuple[list[Op], list[Op]]] = defaultdict(lambda: ([], []))
    for side, ops in enumerate((a, b)):
        for op in ops:
            groups[keys[side % len(keys)](op)][side].append(op)
    groups.pop(None, None)
    return [(left[0], right[0]) for left, right in groups.values() if len(left) == len(right) == 1]


class Alignment:
    def __init__(self, a: Form, b: Form, with_weights: bool) -> None:
        self.forms = (a, b)
        self.a, self.b = Signatures(a, with_weights), Signatures(b, with_weights)
        self.partner: dict[Op, Op] = {}
        """In both directions."""
        self._queue: list[tuple[tuple[int, float], int, int, Op, Op]] = []
        self._ticket = count()
        self._fresh: list[tuple[Op, Op]] = []
        self._twins = unique_pairs(a.ops, b.ops, self.a.prints.get, self.b.prints.get)
        self._has_twin = {op for pair in self._twins for op in pair}

    @property
    def pairs(self) -> list[tuple[Op, Op]]:
        return [(op, self.partner[op]) for op in self.forms[0].ops if op in self.partner]

    def start(self, certain: Iterable[tuple[Op, Op]], possible: Iterable[tuple[Op, Op]]) -> None:
        for pair in (*certain, *self._anchors()):
            self.join(*pair)
        ours, theirs = self.forms
        named = unique_pairs(ours.ops, theirs.ops, *(_with_family(side.name, side) for side in (self.a, self.b)))
        for pair in (*possible, *self._twins, *named):
            self._offer(*pair)
        self.spread()

    def join(self, a: Op, b: Op) -> None:
        if a not in self.partner and b not in self.partner:
            self.partner[a], self.partner[b] = b, a
            self._fresh.append((a, b))
            for near in (self._readers, self._sources):
                for pair in self._combinations(self._unpaired(near(a)), self._unpaired(near(b))):
                    self._offer(*pair)

    def spread(self) -> None:
        while self._queue or self._fresh:
            if self._fresh and (not self._queue or self._queue[0][0][0]):  # no clean pair is left
                self._look_further()
                continue
            promised, _, _, a, b = heapq.heappop(self._queue)
            if a in self.partner or b in self.partner or (rank := self._rank(a, b)) is None:
                continue
            if rank > promised:
                self._offer(a, b)
            else:
                self.join(a, b)
        self._part_crossed()

    def _anchors(self) -> list[tuple[Op, Op]]:
        """Layers with the same weights in like places. Those that are out of order may have been swapped."""
        alike = [(a, b) for a, b in self._twins if (self.a.own[a], self.a.next[a]) == (self.b.own[b], self.b.next[b])]
        alike.sort(key=lambda pair: (self.a.depth[pair[0]], self.b.depth[pair[1]]))
        depths = [self.b.depth[b] for _, b in alike]
        highest, lowest = accumulate(depths, max), list(accumulate(reversed(depths), min))[::-1]
        return [pair for pair, high, low in zip(alike, highest, lowest, strict=True) if high == low]

    def _readers(self, op: Op) -> list[Op]:
        return [reader for reader, _ in self._side(op).readers[op]]

    def _sources(self, op: Op) -> list[Op]:
        return [edge.op for edge in op.edges]

    def _side(self, op: Op) -> Signatures:
        return self.a if op in self.a.own else self.b

    def _unpaired(self, ops: Iterable[Op]) -> list[Op]:
        return [op for op in dict.fromkeys(ops) if op not in self.partner]

    def _combinations(self, left: Sequence[Op], right: Sequence[Op]) -> Iterator[tuple[Op, Op]]:
        if len(left) * len(right) <= _WIDE * _WIDE:
            yield from product(left, right)
            return
        for key in (lambda side, op: (side.own[op], side.ahead[op]), lambda side, op: side.family[op]):
            groups: defaultdict[Hashable, list[Op]] = defaultdict(list)
            for op in reversed(right):
                groups[key(self.b, op)].append(op)
            yield from ((op, groups[key(self.a, op)].pop()) for op in left if groups[key(self.a, op)])

    def _offer(self, a: Op, b: Op) -> None:
        if (rank := self._rank(a, b)) is not None:
            heapq.heappush(self._queue, (rank, a.index + b.index, next(self._ticket), a, b))

    def _agreement(self, left: Sequence[Op], right: Sequence[Op]) -> tuple[float, float]:
        """The shares of two ops' neighbours that are paired with each other, and with strangers."""
        total = len(left) + len(right)
        partners = [self.partner.get(op) for op in (*left, *right)]
        agreed = sum(op in right or op in left for op in partners)
        return (agreed / total, (total - agreed - partners.count(None)) / total) if total else (0, 0)

    def _rank(self, a: Op, b: Op) -> tuple[int, float] | None:
        """Whether the pair is less than clean, then how unlikely it is. None if nothing speaks for it."""
        ours, theirs = self.a, self.b
        if ours.family[a] != theirs.family[b] or (a.kind in ("input", "output") and a.size != b.size):
            return None
        alike = ours.own[a] == theirs.own[b]
        named = ours.name[a] is not None and ours.name[a] == theirs.name[b]
        twins = ours.prints[a] is not None and ours.prints[a] == theirs.prints[b]
        taken = not twins and (a in self._has_twin or b in self._has_twin)
        before, astray = self._agreement(*([x.op for x in op.inputs[:_WIDE] if isinstance(x, tuple)] for op in (a, b)))
        after, adrift = self._agreement(*([x for x, _ in self._side(op).readers[op][:_WIDE]] for op in (a, b)))
        if not (alike or named or twins or before or after):
            return None
        score = (
            3 * (before + after + twins)
            + 2 * (alike + named - astray - adrift)
            + 1.25 * ((ours.next[a] == theirs.next[b]) + (ours.near[a] == theirs.near[b]))
            + (ours.ahead[a] == theirs.ahead[b])
            + (ours.behind[a] == theirs.behind[b])
            + 0.5 * ((a.kind == b.kind) + (a.size == b.size))
            - taken
        )
        sound = ours.next[a] == theirs.next[b] or ours.behind[a] == theirs.behind[b]
        clean = alike and sound and 1 in (before, after) and not (astray or adrift or taken)
        return (not clean, -score) if score > 1.5 else None

    def _look_further(self) -> None:
        """Offer the ops that lie a few unpaired ones away from a pair, on either side of it."""
        fresh, self._fresh = self._fresh, []
        for pair, near in product(fresh, (self._readers, self._sources)):
            if left := self._within_reach(pair[0], near):
                for a, b in product(left, self._within_reach(pair[1], near)):
                    self._offer(a, b)

    def _within_reach(self, start: Op, near: Callable[[Op], list[Op]]) -> list[Op]:
        found: list[Op] = []
        ring = [start]
        for _ in range(_REACH):
            ring = [op for op in self._unpaired(x for op in ring for x in near(op)[:_WIDE]) if op not in found]
            found += ring[: _WIDE - len(found)]
        return found

    def _part_crossed(self) -> None:
        """Two ops in the other order are one difference, or none, so the judge must see them as a whole."""
        for a, b in self.pairs:
            for edge in a.edges if a in self.partner else ():
                other = self.partner.get(edge.op)
                if other is not None and other.inputs and any(x.op is b for x in other.edges[:_WIDE]):
                    for op in (a, b, edge.op, other):
                        self.partner.pop(op, None)


def _with_family(names: Mapping[Op, str | None], side: Signatures) -> Callable[[Op], Hashable]:
    return lambda op: names[op] and (names[op], side.family[op])
