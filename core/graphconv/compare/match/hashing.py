"""The fast way to pairs: ops that are built alike, from inputs that are, have one hash and pair at once."""

from collections import defaultdict
from collections.abc import Hashable, Iterator, Mapping

from graphconv.compare.view.constants import Constant
from graphconv.compare.view.ops import Edge, Input, Net, Op

_SAMPLE = 8


def pairs_by_hash(a: Net, b: Net, partner: Mapping[Op, Op], with_weights: bool) -> Iterator[tuple[Op, Op]]:
    """Starts from the inputs that are paired, and gives the ops that alone in their nets have some hash.

    Without their weights, parallel layers such as Q, K and V all look alike, and are left to the aligner.
    """
    groups: defaultdict[int, tuple[list[Op], list[Op]]] = defaultdict(lambda: ([], []))
    for side, net in enumerate((a, b)):
        hashes = {op: id(partner.get(op, op) if side else op) for op in net.inputs}
        for op in net.ops:
            if op.kind not in ("input", "output"):
                inputs = tuple(_key(each, hashes, with_weights) for each in op.inputs)
                stages = tuple(_key(stage.constants[0], hashes, with_weights) for stage in op.stages)
                attrs = op.nodes[0].op if op.kind == "opaque" else frozenset(op.attrs.items())
                hashes[op] = hash((op.kind, attrs, op.port, inputs, stages))
                groups[hashes[op]][side].append(op)
    for ours, theirs in groups.values():
        if len(ours) == len(theirs) == 1:
            yield ours[0], theirs[0]


def _key(each: Input, hashes: Mapping[Op, int], with_weights: bool) -> Hashable:
    if isinstance(each, Edge):
        return hashes[each.op], each.layout, each.shape
    if not isinstance(each, Constant):
        return None
    if each.number is not None or not each.is_readable or (each.weight and not with_weights):
        return each.shape, each.number
    return each.shape, each.read().flat[:_SAMPLE].tobytes()
