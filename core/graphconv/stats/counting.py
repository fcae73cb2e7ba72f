"""Charges each node with its weights, its arithmetic and the memory that it moves."""

from collections.abc import Collection, Hashable, Sequence
from functools import lru_cache
from typing import Any

from graphconv.collector import collector_paused
from graphconv.ir import UNKNOWN, Dim, Graph, Node, Place, Role, Symbol, Value, known
from graphconv.ops import is_view, node_cost, owners
from graphconv.ops.shapes import open_reason
from graphconv.stats.figures import AMOUNTS, FREE, Figures, Row

_LOOKUPS = frozenset({"gather", "gather_elements", "gather_nd", "index"})
_MOST_INPUTS = 8


@collector_paused()
def count(graph: Graph, used: Collection[Value]) -> list[Row]:
    """One row per node, in graph order."""
    charged: dict[Node, list[Value]] = {}
    for weight, node in owners(graph).items():
        charged.setdefault(node, []).append(weight)
    rows = []
    counted: dict[Hashable, Row] = {}
    for node in graph.nodes:
        weights = charged.get(node, ())
        if node.place is Place.SOURCE and not weights:
            rows.append(Row(node, FREE))
        elif (key := _cost_key(node, weights)) is None:
            rows.append(_row(node, weights, used))
        else:
            like = counted.get(key) or counted.setdefault(key, _row(node, weights, used))
            rows.append(Row(node, like.figures, like.uncounted))
    return rows


def _cost_key(node: Node, weights: Sequence[Value]) -> Hashable:
    """Equal for nodes that cost the same, so that a repeated layer is counted once. None if it is not one step."""
    if len(node.steps) != 1 or len(node.outputs) != 1 or node.repeats != 1 or node.place is not Place.OP:
        return None
    step, inputs = node.steps[0], node.inputs
    if step.inputs != inputs or step.outputs != node.outputs or len(set(inputs)) < len(inputs):
        return None
    if len(inputs) > _MOST_INPUTS or any(weight not in inputs for weight in weights):
        return None
    types = [(x.shape, x.dtype, id(x.role), x.stored_bytes, x in weights) for x in inputs + node.outputs]
    return step.kind, id(step.attrs), *types  # equal steps share one object for their attributes


def used_values(graph: Graph) -> set[Value]:
    """The values whose elements some node reads. Asking a tensor for its shape reads none."""
    return {value for node in graph.nodes if node.repeats != 0 and not node.is_constant for value in node.inputs}


def computed(node: Node, used: Collection[Value]) -> Sequence[Value]:
    """The outputs that take memory of their own: no views, no constants and no unread scratch space."""
    if node.place is not Place.OP or node.repeats == 0 or is_view(node):
        return ()
    outputs = [value for value in node.outputs if value.role is not Role.CONSTANT]
    if len(node.outputs) == 1 or node.uncounted:
        return outputs
    made = {value for step in node.steps for value in step.outputs}
    return [value for value in outputs if value in made or value in used]


def _row(node: Node, weights: Sequence[Value], used: Collection[Value]) -> Row:
    made = computed(node, used)
    if node.outputs and not (weights or made or node.uncounted):
        return Row(node, FREE)
    macs, flops, reason = node_cost(node)
    elements, written = (amount * node.repeats for amount in _sizes(made))
    amounts = (
        *_weight_amounts(weights, used),
        UNKNOWN if macs is None else macs,
        UNKNOWN if flops is None else flops,
        elements,
        written,
        _bytes_read(node) * node.repeats if made else 0,
        written,
    )
    if Symbol not in map(type, amounts):
        return Row(node, _figures(amounts))
    unknown = frozenset(name for name, amount in zip(AMOUNTS, amounts, strict=True) if isinstance(amount, Symbol))
    figures = _figures(tuple(known(amount) or 0 for amount in amounts))._replace(unknown=unknown)
    return Row(node, figures, reason or _why_unknown(node, [*weights, *made, *node.inputs]))


@lru_cache(maxsize=4096)
def _figures(amounts: tuple[Any, ...]) -> Figures:
    """Equal layers share one object."""
    return Figures(*amounts) if any(amounts) else FREE


def _sizes(values: Sequence[Value]) -> tuple[Dim, Dim]:
    """Elements and bytes."""
    elements: Dim = 0
    nbytes: Dim = 0
    for value in values:
        elements += value.size
        nbytes += value.nbytes
    return elements, nbytes


def _weight_amounts(weights: Sequence[Value], used: Collection[Value]) -> tuple[Dim, ...]:
    if not weights:
        return (0, 0, 0, 0, 0)
    learnable = [weight for weight in weights if weight.role is Role.PARAMETER]
    params, param_bytes = _sizes(learnable)
    unused, _ = _sizes([weight for weight in learnable if weight not in used])
    return params, unused, param_bytes, *_sizes([weight for weight in weights if weight.role is Role.BUFFER])


def _bytes_read(node: Node) -> Dim:
    """Each input once, constants aside. A lookup reads only what it picks, not its whole table."""
    picked = {step.inputs[0]: step.outputs[0] for step in node.steps if step.kind in _LOOKUPS}
    return sum(picked.get(value, value).nbytes for value in set(node.inputs) if value.role is not Role.CONSTANT)


def _why_unknown(node: Node, values: Sequence[Value]) -> str:
    if isinstance(node.repeats, Symbol):
        return "how often it runs depends on the data"
    for value in values:
        if isinstance(size := value.size, Symbol):
            return open_reason(size)
    return "the size of its elements is not known"
