"""Finds a scope for the nodes whose format records none, so that groups follow the data flow and do not tangle."""

from collections import Counter, defaultdict
from collections.abc import Collection, Mapping, Sequence
from functools import reduce

from graphconv.ir import Node, Place, Role, Scope, Value
from graphconv.ops import Trait, has_trait


def common_scope(a: Scope, b: Scope) -> Scope:
    """The innermost scope that holds both."""
    if a == b:
        return a
    depth = 0
    while depth < min(len(a), len(b)) and a[depth] == b[depth]:
        depth += 1
    return a[:depth]


def infer_scopes(nodes: Sequence[Node], unscoped: Collection[Node]) -> None:
    """Set the scope of each of `unscoped`.

    An op that computes with a weight joins that weight's scope. Any other op lies between its neighbours, and
    a weight or a constant joins its first reader.
    """
    if not any(node.scope for node in nodes):  # there is no scope to join
        return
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
    sources_of = {node: _sources(node) for node in nodes if node.inputs and not node.is_constant}
    next_placed = _next_placed_nodes(sources_of, between, position)
    reader_counts = Counter(source for sources in sources_of.values() for source in set(sources))
    preparing: set[Node] = set()
    for node in filter(between.__contains__, nodes):
        sources = [source for source in sources_of.get(node, ()) if source not in preparing]
        if not sources:
            preparing.add(node)
            continue
        latest = max(sources, key=position.__getitem__)
        node.scope = common_scope(latest.scope, next_placed.get(node, latest).scope)
        if _is_activation_or_merge(node):
            # Branches end here, and their blocks count. The source of a skip connection has other readers too.
            branch_ends = [source for source in sources if source is latest or reader_counts[source] == 1]
            blocks = [end.scope[:-1] if end in layers else end.scope for end in branch_ends]
            node.scope = max(node.scope, reduce(common_scope, blocks), key=len)
    return preparing


def _next_placed_nodes(
    sources_of: Mapping[Node, list[Node]], unplaced: set[Node], position: Mapping[Node, int]
) -> dict[Node, Node]:
    """For each unplaced node, the first node that its data reaches and that has a scope."""
    found: dict[Node, Node] = {}
    for node, sources in reversed(list(sources_of.items())):
        placed = found.get(node) if node in unplaced else node
        if placed is None:
            continue
        for source in sources:
            if source not in found or position[placed] < position[found[source]]:
                found[source] = placed
    return found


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
    shared = {scope: group for scope, group in members.items() if scope and _is_shared_op(scope, group)}
    parents = {scope[:depth] for scope in members for depth in range(len(scope))} if shared else set()
    for scope, group in shared.items():
        if scope in parents:
            continue
        for node in group:
            node.scope = scope[:-1]
            if not node.is_constant:
                node.label = scope[-1]


def _is_shared_op(scope: Scope, group: Sequence[Node]) -> bool:
    """Whether the scope holds several calls of one op, which read no weights and do not feed each other."""
    calls = [node for node in group if not node.is_constant]
    if len(calls) < 2 or len({node.op for node in calls}) > 1:
        return False
    inputs = [value for node in calls for value in node.inputs if value.role is not Role.CONSTANT]
    feed_each_other = any(value.producer and value.producer.scope == scope for value in inputs)
    return bool(inputs) and not feed_each_other and not any(value.is_weight for value in inputs)
