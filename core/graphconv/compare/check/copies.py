"""Proves in one walk that a file is a copy of another under other names, which spares a large net all other work."""

from collections.abc import Sequence

import numpy as np

from graphconv.ir import Exactness, Graph, Node, Place, Role, Step, Value


def is_copy(a: Graph, b: Graph) -> bool:
    """Whether both have the same nodes in the same order, with the same steps, wiring and stored elements."""
    if a.framework != b.framework or len(a.nodes) != len(b.nodes):
        return False
    if a.source.trace_again or b.source.trace_again:  # a trace shows only one path through the code
        return False
    walk = _Walk()
    if not all(map(walk.same_nodes, a.nodes, b.nodes)):
        return False
    return walk.same_ports(a.inputs, b.inputs) and walk.same_ports(a.outputs, b.outputs)


class _Walk:
    def __init__(self) -> None:
        self._twins: dict[Value | None, Value | None] = {None: None}

    def same_nodes(self, a: Node, b: Node) -> bool:
        if (a.op, a.place, len(a.steps)) != (b.op, b.place, len(b.steps)) or repr(a.attrs) != repr(b.attrs):
            return False
        if a.exactness is not Exactness.EXACT or b.exactness is not Exactness.EXACT or a.nested or b.nested:
            return False
        if not self._same_inputs(a.inputs, b.inputs) or not self._same_outputs(a.outputs, b.outputs):
            return False
        if a.place is Place.SOURCE:
            return a.outputs[0].role is Role.INPUT or _same_elements(a.outputs[0], b.outputs[0])
        return all(map(self._same_steps, a.steps, b.steps))

    def same_ports(self, ours: Sequence[Node], theirs: Sequence[Node]) -> bool:
        """Callers go by the order and by the names, so a name that both nets have must be in one place."""
        places = {node.name: place for place, node in enumerate(theirs)}
        if any(places.get(node.name, place) != place for place, node in enumerate(ours)):
            return False
        return [self._twins[node.outputs[0]] for node in ours] == [node.outputs[0] for node in theirs]

    def _same_steps(self, a: Step, b: Step) -> bool:
        if a.kind != b.kind or a.attrs != b.attrs or a.regions or b.regions:
            return False
        return self._same_inputs(a.inputs, b.inputs) and self._same_outputs(a.outputs, b.outputs)

    def _same_inputs(self, ours: Sequence[Value | None], theirs: Sequence[Value | None]) -> bool:
        """An input that no node or step has made is a literal within its node."""
        if len(ours) != len(theirs):
            return False
        for a, b in zip(ours, theirs, strict=True):
            if a in self._twins:
                if self._twins[a] is not b:
                    return False
            elif a is None or b is None or a.type != b.type or not _same_elements(a, b):
                return False
        return True

    def _same_outputs(self, ours: Sequence[Value], theirs: Sequence[Value]) -> bool:
        if len(ours) != len(theirs):
            return False
        for a, b in zip(ours, theirs, strict=True):
            if a.shape != b.shape or a.dtype != b.dtype or a.role is not b.role:
                return False
            if self._twins.setdefault(a, b) is not b:
                return False
        return True


def _same_elements(a: Value, b: Value) -> bool:
    if (a.const is None and a.data is None) or (b.const is None and b.data is None):
        return False
    return bool(np.array_equal(a.array(), b.array()))
