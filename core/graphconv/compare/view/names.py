"""What the author of a net would call the layer that some nodes belong to."""

from collections import Counter
from functools import cached_property

from graphconv.compare.view.constants import Constant
from graphconv.compare.view.ops import LAYERS, Nodes, Op
from graphconv.ir import Graph, Node, Place, Role, Scope

_FARTHEST = 4


class Names:
    def __init__(self, graph: Graph) -> None:
        self.graph = graph

    @cached_property
    def _layers(self) -> dict[Scope, str]:
        """The scopes that hold one layer and nothing else."""
        nodes = [node for node in self.graph.nodes if not node.is_constant]
        counts = Counter(node.scope for node in nodes if node.place is Place.OP)
        weights = Counter(node.scope for node in nodes if node.place is Place.SOURCE)
        parents = {scope[:depth] for scope in counts for depth in range(len(scope))} | {()}
        products = Counter(node.scope for node in nodes for step in node.steps if step.kind in (*LAYERS, "matmul"))
        alone = (scope for scope, count in counts.items() if count == 1 or (weights[scope] and products[scope] < 2))
        return {scope: "/".join(scope) for scope in alone if scope not in parents}

    def layer(self, nodes: Nodes) -> str | None:
        """The name of the layer, if the author made one of them."""
        return next((self._layers[node.scope] for node in nodes if node.scope in self._layers), None)

    def title(self, op: Op) -> str:
        """`conv1`, or `conv1 + bn1` for an op that spans two layers."""
        layers = list(dict.fromkeys(node.scope for node in op.all_nodes if node.scope in self._layers))
        if not layers:
            return op.nodes[-1].name + part_of(op)
        first, *rest = layers
        others = [scope[-1] if scope[:-1] == first[:-1] else self._layers[scope] for scope in rest[:2]]
        return " + ".join([self._layers[first] + part_of(op), *others])

    def located(self, nodes: Nodes) -> str:
        """The layer's name. An op that has no name of its own is told by the layer before it."""
        if name := self.layer(nodes):
            return name
        node: Node | None = nodes[0]
        for _ in range(_FARTHEST):
            sources = [x.producer for x in node.inputs if x.role is Role.ACTIVATION] if node else []
            node = sources[0] if len(sources) == 1 else None
            if node and nodes[-1].place is Place.OP and (before := self.layer((node,))):
                return f"{nodes[-1].name} (after {before})"
        return nodes[-1].name


def part_of(op: Op) -> str:
    """Which channels of a packed layer an op is, as in `[16:32]`. Empty for any other op."""
    weight = op.inputs[1] if op.kind in LAYERS else None
    if not isinstance(weight, Constant):
        return ""
    cuts = [step.attrs for step in weight.origin.steps if step.kind == "slice"]
    return f"[{cuts[-1]['start']}:{cuts[-1]['stop']}]" if cuts else ""
