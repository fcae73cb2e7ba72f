"""Pairs ops by data flow, shapes and weights, with names as a hint.

Pairs spread from what is certain to its neighbours, the likeliest first. A fault stops that on one side only, since
it also spreads from the other.
"""

import heapq
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from itertools import accumulate, count, product

from graphconv.compare.match.signatures import Signatures
from graphconv.compare.view.ops import Op

_WIDE = 8
"""How many neighbours of an op are looked at one by one. Beyond that, they pair in order."""
_REACH = 5
"""How many unpaired ops a pair may lie behind."""
_LEAST_SCORE = 1.5
_SHARED_NAMES = 0.9


def unique_pairs(a: Iterable[Op], b: Iterable[Op], key: Callable[[Op], Hashable]) -> list[tuple[Op, Op]]:
    """The ops that alone on their side have some key other than None."""
    groups: defaultdict[Hashable, tuple[list[Op], list[Op]]] = defaultdict(lambda: ([], []))
    for side, ops in enumerate((a, b)):
        for op in ops:
            groups[key(op)][side].append(op)
    groups.pop(None, None)
    return [(left[0], right[0]) for left, right in groups.values() if len(left) == len(right) == 1]


class Alignment:
    def __init__(self, a: Signatures, b: Signatures) -> None:
        self._a, self._b = a, b
        self.partner: dict[Op, Op] = {}
        """In both directions."""
        self._queue: list[tuple[tuple[bool, float], int, int, Op, Op]] = []
        self._ticket = count()
        self._fresh: list[tuple[Op, Op]] = []
        self._twins = unique_pairs(a.net.ops, b.net.ops, lambda op: self._side(op).fingerprint[op])
        """The layers that have the same weights."""
        self._has_twin = {op for pair in self._twins for op in pair}
        self._named = unique_pairs(a.net.ops, b.net.ops, self._name_and_family)
        self._has_namesake = {op for x, y in self._named if a.own[x] == b.own[y] for op in (x, y)}
        """The ops that the other net has under the same name and with the same settings."""

    def start(self, certain: Iterable[tuple[Op, Op]], possible: Iterable[tuple[Op, Op]]) -> None:
        joined = [pair for pair in (*certain, *self._anchors(), *self._by_shared_names()) if self._link(*pair)]
        for pair in joined:
            self._offer_neighbours(*pair)
        for pair in (*possible, *self._twins, *self._named):
            self._offer(*pair)
        self.spread()

    def join(self, a: Op, b: Op) -> None:
        if self._link(a, b):
            self._offer_neighbours(a, b)

    def spread(self) -> None:
        while self._queue or self._fresh:
            has_clean_pair = bool(self._queue) and not self._queue[0][0][0]
            if self._fresh and not has_clean_pair:
                self._look_further()
                continue
            promised, _, _, a, b = heapq.heappop(self._queue)
            rank = self._rank(a, b)
            if rank is not None and rank > promised:
                self._offer(a, b)
            elif rank is not None:
                self.join(a, b)
        self._part_crossed()

    def _link(self, a: Op, b: Op) -> bool:
        if a in self.partner or b in self.partner:
            return False
        self.partner[a], self.partner[b] = b, a
        self._fresh.append((a, b))
        return True

    def _offer_neighbours(self, a: Op, b: Op) -> None:
        for near in (self._readers, self._sources):
            if left := self._unpaired(near(a)):
                for pair in self._combinations(left, self._unpaired(near(b))):
                    self._offer(*pair)

    def _name_and_family(self, op: Op) -> Hashable:
        side = self._side(op)
        return side.name[op] and (side.name[op], side.family[op])

    def _anchors(self) -> list[tuple[Op, Op]]:
        """Layers with the same weights in like places. Those that are out of order may have been swapped."""
        ours, theirs = self._a, self._b
        alike = [(a, b) for a, b in self._twins if (ours.own[a], ours.next[a]) == (theirs.own[b], theirs.next[b])]
        alike.sort(key=lambda pair: (ours.depth[pair[0]], theirs.depth[pair[1]]))
        depths = [theirs.depth[b] for _, b in alike]
        highest, lowest = accumulate(depths, max), list(accumulate(reversed(depths), min))[::-1]
        return [pair for pair, high, low in zip(alike, highest, lowest, strict=True) if high == low]

    def _by_shared_names(self) -> list[tuple[Op, Op]]:
        """With no weights to go by, names decide if nearly all of one net's recur in the other, as in a deeper one."""
        fewest = min(sum(name is not None for name in side.name.values()) for side in (self._a, self._b))
        alike = [(a, b) for a, b in self._named if a in self._has_namesake]
        return alike if not self._twins and len(alike) >= _SHARED_NAMES * fewest else []

    def _readers(self, op: Op) -> list[Op]:
        return self._side(op).net.readers[op]

    def _sources(self, op: Op) -> list[Op]:
        return [edge.op for edge in op.edges]

    def _side(self, op: Op) -> Signatures:
        return self._a if op in self._a.own else self._b

    def _unpaired(self, ops: Iterable[Op]) -> list[Op]:
        return list(dict.fromkeys(op for op in ops if op not in self.partner))

    def _combinations(self, left: Sequence[Op], right: Sequence[Op]) -> Iterator[tuple[Op, Op]]:
        if len(left) * len(right) <= _WIDE * _WIDE:
            yield from product(left, right)
            return
        for key in (lambda side, op: (side.own[op], side.ahead[op]), lambda side, op: side.family[op]):
            groups: defaultdict[Hashable, list[Op]] = defaultdict(list)
            for op in reversed(right):
                groups[key(self._b, op)].append(op)
            yield from ((op, groups[key(self._a, op)].pop()) for op in left if groups[key(self._a, op)])

    def _offer(self, a: Op, b: Op) -> None:
        if (rank := self._rank(a, b)) is not None:
            heapq.heappush(self._queue, (rank, a.index + b.index, next(self._ticket), a, b))

    def _agreement(self, left: Sequence[Op], right: Sequence[Op]) -> tuple[float, float]:
        """The shares of two ops' neighbours that are paired with each other, and with strangers."""
        total = len(left) + len(right)
        partners = [self.partner.get(op) for op in (*left, *right)]
        agreed = sum(op in right or op in left for op in partners)
        return (agreed / total, (total - agreed - partners.count(None)) / total) if total else (0, 0)

    def _rank(self, a: Op, b: Op) -> tuple[bool, float] | None:
        """Whether the pair is less than clean, then how unlikely it is. None if nothing speaks for it."""
        ours, theirs = self._a, self._b
        if a in self.partner or b in self.partner or ours.family[a] != theirs.family[b]:
            return None
        if a.kind in ("input", "output") and a.size != b.size:
            return None
        alike = ours.own[a] == theirs.own[b]
        named = ours.name[a] is not None and ours.name[a] == theirs.name[b]
        twins = ours.fingerprint[a] is not None and ours.fingerprint[a] == theirs.fingerprint[b]
        has_other_twin = not twins and (a in self._has_twin or b in self._has_twin)
        before, strangers_before = self._agreement(*([edge.op for edge in op.edges[:_WIDE]] for op in (a, b)))
        after, strangers_after = self._agreement(*(self._readers(op)[:_WIDE] for op in (a, b)))
        if not (alike or named or twins or before or after):
            return None
        if not (alike or twins) and (a in self._has_namesake or b in self._has_namesake) and a.size != b.size:
            return None
        strangers = strangers_before + strangers_after
        score = (
            3 * (before + after + twins)
            + 2 * (alike + named - strangers)
            + 1.25 * ((ours.next[a] == theirs.next[b]) + (ours.near[a] == theirs.near[b]))
            + (ours.ahead[a] == theirs.ahead[b])
            + (ours.behind[a] == theirs.behind[b])
            + 0.5 * ((a.kind == b.kind) + (a.size == b.size))
            - has_other_twin
        )
        in_like_place = ours.next[a] == theirs.next[b] or ours.behind[a] == theirs.behind[b]
        clean = alike and in_like_place and 1 in (before, after) and not (strangers or has_other_twin)
        return (not clean, -score) if score > _LEAST_SCORE else None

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
            if not ring:
                break
            found += ring[: _WIDE - len(found)]
        return found

    def _part_crossed(self) -> None:
        """Two ops in the other order are one difference, or none, so they must be checked as a whole."""
        for a in self._a.net.ops:
            for edge in a.edges:
                b, other = self.partner.get(a), self.partner.get(edge.op)
                if b is not None and other is not None and any(x.op is b for x in other.edges[:_WIDE]):
                    for op in (a, b, edge.op, other):
                        self.partner.pop(op, None)
