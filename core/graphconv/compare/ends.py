"""Pairs the inputs and the outputs of two nets, and whatever the user has paired by name."""

import re
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from difflib import get_close_matches
from itertools import islice, product

from graphconv.compare.alignment import Alignment, unique_pairs
from graphconv.compare.form import Form, Op
from graphconv.compare.layout import KEPT, Layout, Sizes, channel_moves, squeezed, transposition
from graphconv.errors import GraphconvError

_POSITIONAL = re.compile(r"(args?|in(puts?)?|out(puts?)?)[_.]?\d*", re.IGNORECASE)
_MOST_GUESSES = 400


def align(a: Form, b: Form, with_weights: bool, names: Mapping[str, str]) -> Alignment:
    """Names and shapes settle what they can. Among ends of one shape the data flow decides, and last their order."""
    alignment = Alignment(a, b, with_weights)
    certain = [pair for left, right in names.items() for pair in _mapped(a, b, left, right)]
    possible: list[tuple[Op, Op]] = []
    sides = ((a.inputs, b.inputs), (a.outputs, b.outputs))
    for left, right in sides:
        for key in (_name_and_size, lambda op: (op.size, *sorted(squeezed(op.shape)))):
            taken = {op for pair in certain for op in pair}
            left, right = ([op for op in ops if op not in taken] for ops in (left, right))
            certain += unique_pairs(left, right, key)
        certain += [(left[0], right[0])] if len(left) == len(right) == 1 else []
        possible += islice(product(left, right), _MOST_GUESSES)
    alignment.start(certain, possible)
    for left, right in sides:
        for pair in _leftovers(left, right, alignment.partner):
            alignment.join(*pair)
    alignment.spread()
    return alignment


def _name_and_size(op: Op) -> Hashable:
    """A name that only gives a position says nothing, since the order is free."""
    name = op.nodes[0].name
    return None if _POSITIONAL.fullmatch(name) else (name, op.size)


def _leftovers(left: Sequence[Op], right: Sequence[Op], partner: Mapping[Op, Op]) -> Iterator[tuple[Op, Op]]:
    keys: list[Callable[[Op], Hashable]] = [lambda op: op.size, lambda op: op.nodes[0].name]
    if len(left) == len(right):
        keys.append(lambda op: None)
    for key in keys:
        waiting: dict[Hashable, list[Op]] = {}
        for op in reversed(right):
            if op not in partner:
                waiting.setdefault(key(op), []).append(op)
        yield from ((op, waiting[key(op)].pop()) for op in left if op not in partner and waiting.get(key(op)))


def _mapped(a: Form, b: Form, left: str, right: str) -> list[tuple[Op, Op]]:
    ours, theirs = _named(a, left, "A"), _named(b, right, "B")
    for end in ("input", "output"):
        if (ours[0].kind == end) != (theirs[0].kind == end):
            raise GraphconvError(f"cannot map {left} to {right}: only one of them is an {end}")
    if len(ours) == len(theirs):
        return list(zip(ours, theirs, strict=True))
    return [
        (next((op for op in ours if op.is_weighted), ours[0]), next((x for x in theirs if x.is_weighted), theirs[0]))
    ]


def _named(form: Form, name: str, side: str) -> list[Op]:
    """The ops of the node or the scope with this name, which may be written with dots."""
    for spelling in (name, name.replace(".", "/")):
        found = [
            op
            for op in form.ops
            if any(
                f"{node.name}/".startswith(f"{spelling}/") or (op.kind in ("input", "output") and _is(op, spelling))
                for node in op.all_nodes
            )
        ]
        if found:
            return found
    ends = [op.nodes[0].name for op in (*form.inputs, *form.outputs)]
    close = get_close_matches(name, [node.name for op in form.ops[:5000] for node in op.nodes], 3)
    hint = f"did you mean {' or '.join(close)}?" if close else f"its inputs and outputs are: {', '.join(ends[:12])}"
    raise GraphconvError(f"{side} has no input, output or layer named {name} to map; {hint}")


def _is(end: Op, name: str) -> bool:
    return end.nodes[0].outputs[0].name == name


def other_orders(rank: int) -> list[Sizes]:
    """The orders of axes that frameworks differ by: channels last, channels first, and last time before batch."""
    return [*channel_moves(rank), (1, 0, *range(2, rank))] if rank > 1 else []


def likely_layout(a: Sizes, b: Sizes) -> Layout | None:
    """How B's tensor most likely holds A's elements, going by the shapes alone."""
    if squeezed(a) == squeezed(b):
        return KEPT
    for perm in other_orders(len(a)):
        if squeezed(tuple(a[axis] for axis in perm)) == squeezed(b):
            return transposition(a, perm)
    return None
