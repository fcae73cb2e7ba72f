"""Which input of an op goes with which input of its partner."""

from collections.abc import Hashable, Mapping, Sequence
from typing import NamedTuple

from graphconv.compare.view.ops import Edge, Input, Op, has_trait
from graphconv.ops import Trait
from graphconv.passes.layout import squeezed


class Wiring(NamedTuple):
    inputs: tuple[Sequence[Input], Sequence[Input]]
    slots: list[tuple[int | None, int | None]]
    """The places of the inputs that go together. None where an input has no counterpart."""
    is_reordered: bool
    """The ops take the same inputs in another order, and their order matters."""
    parts: list[Op]
    """Sums within the two ops' sums that one side keeps apart, for another reader."""


def wiring_of(a: Op, b: Op, partner: Mapping[Op, Op]) -> Wiring:
    """Inputs go together by place, unless their order is free or has plainly changed."""
    if len(a.inputs) == len(b.inputs) and all(
        _go_together(x, y, partner) for x, y in zip(a.inputs, b.inputs, strict=True)
    ):
        return Wiring((a.inputs, b.inputs), [(place, place) for place in range(len(a.inputs))], False, [])
    parts: list[Op] = []
    ours, theirs = _terms(a, b, partner, parts), _terms(b, a, partner, parts)
    wanted = [partner.get(each.op) if isinstance(each, Edge) else None for each in ours]
    offered = [each.op if isinstance(each, Edge) and each.op in partner else None for each in theirs]
    is_free = has_trait(a.kind, Trait.COMMUTATIVE) or has_trait(b.kind, Trait.COMMUTATIVE) or a.kind == "matmul"
    is_shuffled = wanted != offered and set(wanted) == set(offered)
    fixed = len(ours) - len(a.captured)
    if not (is_free or is_shuffled or a.captured or b.captured) and (len(ours) == len(theirs) or a.kind != "concat"):
        places = range(max(len(ours), len(theirs)))
        by_place = [(i if i < len(ours) else None, i if i < len(theirs) else None) for i in places]
        return Wiring((ours, theirs), by_place, False, parts)
    found: dict[int, int] = {}
    if has_trait(a.kind, Trait.CONTROL):
        found = {place: place for place in range(min(fixed, len(theirs) - len(b.captured)))}
    _assign(found, wanted, offered)
    _assign(found, [*map(_type_and_shape, ours)], [*map(_type_and_shape, theirs)])
    _assign(found, [type(each).__name__ for each in ours], [type(each).__name__ for each in theirs])
    order = [found[i] for i in sorted(found) if i < fixed]
    slots: list[tuple[int | None, int | None]] = [(i, found.get(i)) for i in range(len(ours))]
    slots += [(None, j) for j in sorted(set(range(len(theirs))) - set(found.values()))]
    return Wiring((ours, theirs), slots, not is_free and order != sorted(order), parts)


def _go_together(a: Input, b: Input, partner: Mapping[Op, Op]) -> bool:
    if isinstance(a, Edge):
        return isinstance(b, Edge) and partner.get(a.op) is b.op and a.layout == b.layout
    return a is not None and b is not None and not isinstance(b, Edge) and a.shape == b.shape


def _terms(op: Op, other: Op, partner: Mapping[Op, Op], parts: list[Op]) -> list[Input]:
    if op.kind != "add" or other.kind != "add" or len(other.inputs) <= len(op.inputs):
        return list(op.inputs)
    terms: list[Input] = []
    for term in op.inputs:
        if isinstance(term, Edge) and term.is_plain and term.op.kind == "add" and term.op not in partner:
            parts.append(term.op)
            terms += term.op.inputs
        else:
            terms.append(term)
    return terms


def _assign(found: dict[int, int], ours: Sequence[Hashable], theirs: Sequence[Hashable]) -> None:
    """Pair the places that are still free and have one key, in order."""
    taken = set(found.values())
    waiting: dict[Hashable, list[int]] = {}
    for j in reversed(range(len(theirs))):
        if j not in taken:
            waiting.setdefault(theirs[j], []).append(j)
    for i, key in enumerate(ours):
        if i not in found and key is not None and waiting.get(key):
            found[i] = waiting[key].pop()


def _type_and_shape(each: Input) -> Hashable:
    return isinstance(each, Edge), None if each is None else squeezed(each.shape)
