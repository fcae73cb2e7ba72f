"""What one node costs: counted, free, or unknown with a reason. Never a silent zero."""

from collections.abc import Iterable
from typing import NamedTuple

from graphconv.errors import UnknownError
from graphconv.ir import UNKNOWN, Dim, Graph, Node, Place, Role, Step, Symbol, Value, known
from graphconv.ops.kind import KINDS, Cost, Trait, has_trait
from graphconv.ops.shapes import open_reason

_PREPARES_A_WEIGHT = Trait.VIEW | Trait.CONVERTS


class NodeCost(NamedTuple):
    macs: int | None
    flops: int | None
    reason: str | None = None
    """Why a figure is None."""


def node_cost(node: Node) -> NodeCost:
    if node.repeats == 0:
        return NodeCost(0, 0)
    if node.uncounted:
        return NodeCost(None, None, node.uncounted)
    try:
        once = steps_cost(node.steps)
    except UnknownError as error:
        return NodeCost(None, None, str(error))
    macs, flops = once.macs * node.repeats, (2 * once.macs + once.other) * node.repeats
    return NodeCost(known(macs), known(flops), _reason(node) if isinstance(flops, Symbol) else None)


def steps_cost(steps: Iterable[Step]) -> Cost:
    """The cost of running each step once. Arithmetic on constants alone is free."""
    macs: Dim = 0
    other: Dim = 0
    for step in steps:
        rule = KINDS[step.kind].cost
        first_output = step.outputs[0] if step.outputs else None
        if rule is not None and (first_output is None or first_output.role is not Role.CONSTANT):
            cost = rule(first_output, *step.inputs, **step.attrs)
            macs += cost.macs
            other += cost.other
    return Cost(macs, other)


def _reason(node: Node) -> str:
    if isinstance(node.repeats, Symbol):
        return "how often it runs depends on the data"
    dims = (dim for value in (*node.inputs, *node.outputs) for dim in value.shape or ())
    return open_reason(next((dim for dim in dims if isinstance(dim, Symbol) and dim.names), UNKNOWN))


def is_view(node: Node) -> bool:
    """Whether the node only shows its input's memory another way."""
    return _all_steps_have(node, Trait.VIEW)


def _all_steps_have(node: Node, traits: Trait) -> bool:
    if len(node.steps) == 1:
        return has_trait(node.steps[0], traits)
    return bool(node.steps) and all(has_trait(step, traits) for step in node.steps)


def owners(graph: Graph) -> dict[Value, Node]:
    """The one node that each weight is charged to, so that tied weights count once.

    That is the first op in the weight's own scope that computes with it, and else the weight's own node.
    An op that only transposes, casts or dequantises a weight passes it on to the op that reads the result.
    """
    charged: dict[Value, Node] = {}
    stands_for: dict[Value, Value] = {}
    for node in graph.nodes:
        if node.place is Place.SOURCE and node.outputs[0].is_weight:
            charged[node.outputs[0]] = node
            stands_for[node.outputs[0]] = node.outputs[0]
        if node.place is not Place.OP or stands_for.keys().isdisjoint(node.inputs):
            continue
        if node.inputs[0] in stands_for and _all_steps_have(node, _PREPARES_A_WEIGHT):
            stands_for.update(dict.fromkeys(node.outputs, stands_for[node.inputs[0]]))
        elif not node.is_constant:
            for weight in filter(None, map(stands_for.get, node.inputs)):
                if charged[weight] is weight.producer and charged[weight].scope == node.scope:
                    charged[weight] = node
    return charged


def node_params(graph: Graph) -> dict[Node, int]:
    """The learnable elements charged to each node that has any."""
    params: dict[Node, int] = {}
    for weight, node in owners(graph).items():
        if weight.role is Role.PARAMETER:
            params[node] = params.get(node, 0) + (known(weight.size) or 0)
    return params
