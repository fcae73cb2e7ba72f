"""Pairs the inputs, the outputs and whatever the user has named, and then all other ops."""

import re
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from difflib import get_close_matches
from itertools import islice, product

from graphconv.compare.match.alignment import Alignment, unique_pairs
from graphconv.compare.match.hashing import pairs_by_hash
from graphconv.compare.match.signatures import Signatures
from graphconv.compare.view.names import Names
from graphconv.compare.view.ops import Edge, Net, Op
from graphconv.errors import GraphconvError

_POSITIONAL = re.compile(r"(args?|in(puts?)?|out(puts?)?)[_.]?\d*", re.IGNORECASE)
_MOST_GUESSES = 400
_MOST_SEARCHED = 5000


@dataclass
class Matching:
    partner: dict[Op, Op]
    """In both directions."""
    named: set[Op]
    """The inputs and outputs, of both nets, that a caller can tell by name or that the user has paired."""


def match(
    a: Net, b: Net, with_weights: bool, names: Mapping[str, str], known: Iterable[tuple[Op, Op]] = ()
) -> Matching:
    """Names and shapes decide what they can. Among inputs or outputs of one shape the data flow does, then order.

    `names` are the user's pairs, and `known` others to start from.
    """
    partner: dict[Op, Op] = {}
    _join(partner, (pair for left, right in names.items() for pair in _mapped(a, b, left, right)))
    _join(partner, known)
    sides = ((a.inputs, b.inputs), (a.outputs, b.outputs))
    for left, right in sides:
        _join(partner, unique_pairs(_free(left, partner), _free(right, partner), _name_and_size))
    named = set(partner)
    for left, right in sides:
        _join(partner, unique_pairs(_free(left, partner), _free(right, partner), _sizes))
        if len(_free(left, partner)) == len(_free(right, partner)) == 1:
            _join(partner, zip(_free(left, partner), _free(right, partner), strict=True))
    found = list(pairs_by_hash(a, b, partner, with_weights=False))
    is_all = len(found) == len(a.ops) - len(a.inputs) - len(a.outputs) == len(b.ops) - len(b.inputs) - len(b.outputs)
    _join(partner, found if is_all or not with_weights else pairs_by_hash(a, b, partner, with_weights))
    _join(partner, unique_pairs(a.outputs, b.outputs, lambda op: _source(op, a, partner)))
    if len(partner) == len(a.ops) + len(b.ops):
        return Matching(partner, named)

    alignment = Alignment(*(Signatures(net, Names(net.graph), with_weights) for net in (a, b)))
    guesses = (islice(product(_free(left, partner), _free(right, partner)), _MOST_GUESSES) for left, right in sides)
    alignment.start([(op, partner[op]) for op in a.ops if op in partner], [pair for each in guesses for pair in each])
    for left, right in sides:
        for pair in _leftovers(left, right, alignment.partner):
            alignment.join(*pair)
    alignment.spread()
    return Matching(alignment.partner, named)


def _join(partner: dict[Op, Op], pairs: Iterable[tuple[Op, Op]]) -> None:
    for a, b in list(pairs):
        if a not in partner and b not in partner:
            partner[a], partner[b] = b, a


def _free(ops: Sequence[Op], partner: Mapping[Op, Op]) -> list[Op]:
    return [op for op in ops if op not in partner]


def _name_and_size(op: Op) -> Hashable:
    """A name that only gives a position is none."""
    name = op.nodes[0].name
    return None if _POSITIONAL.fullmatch(name) else (name, op.size)


def _sizes(op: Op) -> Hashable:
    return op.size and (op.size, *sorted(size for size in op.shape if size != 1))


def _source(output: Op, a: Net, partner: Mapping[Op, Op]) -> Op | None:
    """The op of A that an output of either net comes from, if that is paired."""
    (source,) = output.inputs
    if not isinstance(source, Edge) or source.op not in partner:
        return None
    return source.op if source.op in a.readers else partner[source.op]


def _leftovers(left: Sequence[Op], right: Sequence[Op], partner: Mapping[Op, Op]) -> Iterator[tuple[Op, Op]]:
    keys: list[Callable[[Op], Hashable]] = [lambda op: op.size, lambda op: op.nodes[0].name]
    if len(left) == len(right):
        keys.append(lambda op: None)
    for key in keys:
        waiting: dict[Hashable, list[Op]] = {}
        for op in reversed(_free(right, partner)):
            waiting.setdefault(key(op), []).append(op)
        yield from ((op, waiting[key(op)].pop()) for op in left if op not in partner and waiting.get(key(op)))


def _mapped(a: Net, b: Net, left: str, right: str) -> list[tuple[Op, Op]]:
    ours, theirs = _named(a, left, "A"), _named(b, right, "B")
    for kind in ("input", "output"):
        if (ours[0].kind == kind) != (theirs[0].kind == kind):
            raise GraphconvError(f"cannot map {left} to {right}: only one of them is an {kind}")
    if len(ours) == len(theirs):
        return list(zip(ours, theirs, strict=True))
    main_a, main_b = (next((op for op in ops if op.is_weighted), ops[0]) for ops in (ours, theirs))
    return [(main_a, main_b)]


def _named(net: Net, name: str, side: str) -> list[Op]:
    """The ops of the node or the scope with this name, which may be written with dots."""
    interface = (*net.inputs, *net.outputs)
    for spelling in (name, name.replace(".", "/")):
        found = [op for op in net.ops if any(f"{node.name}/".startswith(f"{spelling}/") for node in op.all_nodes)]
        found = found or [op for op in interface if op.nodes[0].outputs[0].name == spelling]
        if found:
            return found
    close = get_close_matches(name, [node.name for op in net.ops[:_MOST_SEARCHED] for node in op.nodes], 3)
    listing = ", ".join(op.nodes[0].name for op in interface[:12])
    hint = f"did you mean {' or '.join(close)}?" if close else f"its inputs and outputs are: {listing}"
    raise GraphconvError(f"{side} has no input, output or layer named {name} to map; {hint}")
