"""Splits the scopes that are too large to draw. The groups that this invents exist in the picture alone."""

from collections import defaultdict

from graphconv.ir import Graph, Node, Place, Role, Scope
from graphconv.ir.names import Namespace

_MOST_CHILDREN = 100
"""TensorBoard takes half a minute to lay out 500 children, and does not finish 2,000."""
_GROUP_SIZE = 50


def drawn_as_constant(graph: Graph) -> set[Node]:
    """The weights, literals and shape plumbing, which TensorBoard shows only as a dot on the ops that read them.

    A parameter that nothing reads would vanish that way, so it stays a full node.
    """
    read = {value for node in graph.nodes if not node.is_constant for value in node.inputs}
    return {
        node
        for node in graph.nodes
        if node.is_constant
        or (node.place is Place.SOURCE and node.outputs[0].role is Role.BUFFER)
        or (node.place is Place.SOURCE and node.outputs[0].role is Role.PARAMETER and node.outputs[0] in read)
    }


def drawn_names(graph: Graph, dots: set[Node]) -> dict[Node, str]:
    """Each node's name in the picture. `dots` take no room there."""
    # For each scope, its children in data-flow order, and whether each takes room.
    children: defaultdict[Scope, dict[str, bool]] = defaultdict(dict)
    ports = {node.label for node in (*graph.inputs, *graph.outputs)}
    for node in graph.nodes:
        scope, child, visible = node.scope, node.label, node not in dots
        while children[scope].get(child) not in (True, visible):
            children[scope][child] = visible
            if not scope:
                break
            scope, child = scope[:-1], scope[-1]
    groups = {
        scope: _split(members, set() if scope else ports)
        for scope, members in children.items()
        if sum(members.values()) > _MOST_CHILDREN
    }
    if not groups:
        return {node: node.name for node in graph.nodes}
    prefixes: dict[Scope, str] = {(): ""}

    def drawn_name(scope: Scope, label: str) -> str:
        group = groups[scope].get(label, "") if scope in groups else ""
        return prefixes[scope] + group + label

    for scope in sorted(filter(None, children), key=len):
        prefixes[scope] = drawn_name(scope[:-1], scope[-1]) + "/"
    return {node: drawn_name(node.scope, node.label) for node in graph.nodes}


def _split(members: dict[str, bool], ports: set[str]) -> dict[str, str]:
    """The path of groups, such as `1-2500/51-100/`, for each member. Inputs and outputs stay out while few."""
    movable = {name: visible for name, visible in members.items() if name not in ports or len(ports) > _GROUP_SIZE}
    count = sum(movable.values())
    sizes = [_GROUP_SIZE]
    while count > sizes[0] * _GROUP_SIZE:
        sizes.insert(0, sizes[0] * _GROUP_SIZE)
    namespace = Namespace(members)
    paths = []
    labels: dict[tuple[int, int], str] = {}
    for start in range(0, count, _GROUP_SIZE):
        spans = [(size, start // size * size) for size in sizes]
        for size, first in spans:
            if (size, first) not in labels:
                labels[size, first] = namespace.claim(f"{first + 1}-{min(first + size, count)}")
        paths.append("".join(f"{labels[span]}/" for span in spans))
    result, seen = {}, 0
    for name, visible in movable.items():
        result[name] = paths[min(seen, count - 1) // _GROUP_SIZE]
        if visible:
            seen += 1
    return result
