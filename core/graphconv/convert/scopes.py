"""Finds a scope for the nodes whose format records none, so that groups follow the data flow and do not tangle."""

from collections import Counter, defaultdict
from collections.abc import Collection, Sequence
from functools import reduce

from graphconv.ir import Node, Place, Role, Scope, Value
from graphconv.ops import Trait, has_trait


def common_scope(a: Scope, b: Scope) -> Scope:
    """The innermost scope that holds both."""
    if a == b:
        return a
    return a[: next((i for i, (x, y) in enumerate(zip(a, b, strict=False)) if x != y), min(len(a), len(b)))]


def infer_scopes(nodes: Sequence[Node], unscoped: Collection[Node]) -> None:
    """Set the scope of each of `unscoped`.

    An op that computes with a weight joins that weight's scope. Any other op lies between its neighbours, and
    a weight or a constant joins its first reader.
    """
    open_ops = {node for node in unscoped if node.place is Place.OP and not node.is_constant}
    layers = _join_weights(nodes, unscoped, open_ops)
    open_ops -= _join_neighbours(nodes, open_ops - layers, layers)
    for node in reversed(nodes):
        for value in node.inputs:
            source = value.producer
            if source is not None and source in unscoped and source not in open_ops:
                source.scope = node.scope


def _join_weights(nodes: Sequence[Node], unscoped: Collection[Node], open_ops: set[Node]) -> set[Node]:
    """Return the ops that share a scope with their weights."""
    homes: dict[Value, Scope] = {}  # of the weights, and of what is made from weights alone
    first_op: dict[Value, str] = {}
    layers: set[Node] = set()
    for node in nodes:
        if node.place is Place.SOURCE and node.outputs[0].is_weight and node not in unscoped:
            homes[node.outputs[0]] = node.scope
        weights = [value for value in node.inputs if value in homes]
        if node.place is not Place.OP or node.is_constant or not weights:
            continue
        # A table that both an embedding and a head read belongs to the first of them.
        own = [value for value in weights if first_op.setdefault(value, node.op) == node.op]
        if own and node in open_ops:
            node.scope = homes[own[-1]]
        if any(homes[value] == node.scope for value in own):
            layers.add(node)
            if all(value in homes or value.role is Role.CONSTANT for value in node.inputs):
                homes.update(dict.fromkeys(node.outputs, node.scope))
    return layers


def _join_neighbours(nodes: Sequence[Node], between: set[Node], layers: set[Node]) -> set[Node]:
    """An activation or a merge stays in the block of the layer before it; other ops go where both sides meet.

    Return the ops that only prepare a weight, which are left to join their reader.
    """
    position = {node: index for index, node in enumerate(nodes)}
    ahead: dict[Node, Node] = {}  # the first placed node that its data reaches
    for node in reversed(nodes):
        placed = ahead.get(node) if node in between else node
        if placed is not None and not node.is_constant:
            for source in _sources(node):
                ahead[source] = min(ahead.get(source, placed), placed, key=position.__getitem__)
    readers = Counter(source for node in nodes if not node.is_constant for source in set(_sources(node)))
    preparing: set[Node] = set()
    for node in filter(between.__contains__, nodes):
        sources = [source for source in _sources(node) if source not in preparing]
        if not sources:
            preparing.add(node)
            continue
        before = max(sources, key=position.__getitem__)
        shared = common_scope(before.scope, ahead.get(node, before).scope)
        # Branches end here, and their blocks count. A skip connection's source has other readers too.
        ends = [source for source in sources if source is before or readers[source] == 1]
        block = reduce(common_scope, (end.scope[:-1] if end in layers else end.scope for end in ends))
        node.scope = max(shared, block, key=len) if _is_activation_or_merge(node) else shared
    return preparing


def _sources(node: Node) -> list[Node]:
    """The inputs and ops whose data the node reads."""
    return [value.producer for value in node.inputs if value.producer and value.role in (Role.INPUT, Role.ACTIVATION)]


def _is_activation_or_merge(node: Node) -> bool:
    return bool(node.steps) and all(has_trait(step, Trait.ELEMENTWISE) or step.kind == "concat" for step in node.steps)


def dissolve_reused(nodes: Sequence[Node]) -> None:
    """Put each call of a weightless one-op module, such as a shared ReLU, into the scope that called it.

    As one group, its calls would tie everything between them into a loop. The ops take the module's name.
    """
    members: defaultdict[Scope, list[Node]] = defaultdict(list)
    for node in nodes:
        members[node.scope].append(node)
    parents = {scope[:depth] for scope in members for depth in range(len(scope))}
    for scope, group in members.items():
        calls = [node for node in group if not node.is_constant]
        if not scope or scope in parents or len(calls) < 2 or any(node.op != calls[0].op for node in calls):
            continue
        inputs = [value for node in calls for value in node.inputs if value.role is not Role.CONSTANT]
        if inputs and not any(
            value.is_weight or (value.producer and value.producer.scope == scope) for value in inputs
        ):
            for node in group:
                node.scope, node.label = scope[:-1], node.label if node.is_constant else scope[-1]
