"""The cost of a backward pass: its MACs, and the activations that the forward pass must keep for it.

A value needs a gradient if it lies on a path from a trainable weight to an output. The net's inputs need none.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple, TypeAlias

from graphconv.errors import UnknownError
from graphconv.ir import UNKNOWN, Dim, Graph, Node, Role, Step, Value, known
from graphconv.ir.dtypes import is_float
from graphconv.ops import Trait, has_trait
from graphconv.stats.backward_rules import StepBackward, step_backward
from graphconv.stats.figures import BACKWARD_AMOUNTS, Amount, Row

_STOPS_GRADIENT = frozenset({"detach", "detach_", "detach_copy", "StopGradient", "StopGrad", "Unlink"})
"""Native ops that pass their input on, but no gradient back. Their steps cannot tell them from an identity."""


_Vertex: TypeAlias = Value | Node | Step


class Backward(NamedTuple):
    trainable_params: Amount
    """The parameters that get a gradient."""
    gradient_bytes: Amount


class _Storage(NamedTuple):
    """The tensor whose memory a value uses."""

    value: Value
    copies: Dim
    """A loop makes it once per trip."""


def count_backward(graph: Graph, rows: Sequence[Row]) -> Backward:
    """Add the backward figures to each row. A tensor that several nodes keep is charged to the first."""
    weights = [value for node in graph.nodes for value in node.outputs if _is_trainable(value)]
    needed = _needing_gradient(graph, weights)
    storages = _storages(graph)
    kept: set[Value] = set()
    for row in rows:
        node = row.node
        if node.repeats == 0 or needed.isdisjoint(node.inputs) or needed.isdisjoint(node.outputs):
            continue
        macs, saved = _node_backward(node, needed, storages, kept)
        amounts = dict(zip(BACKWARD_AMOUNTS, (known(macs), known(saved)), strict=True))
        unknown = row.figures.unknown | {name for name, amount in amounts.items() if amount is None}
        if any(amount != 0 for amount in amounts.values()):
            row.figures = row.figures._replace(
                backward_macs=known(macs) or 0, saved_activation_bytes=known(saved) or 0, unknown=unknown
            )
        if None in amounts.values() and not row.uncounted:
            row.uncounted = f"there is no backward rule for {node.op}"
    trained = [weight for weight in weights if weight in needed]
    return Backward(_sum(weight.size for weight in trained), _sum(weight.nbytes for weight in trained))


def _sum(sizes: Iterable[Dim]) -> Amount:
    numbers = [known(size) for size in sizes]
    return Amount(sum(number or 0 for number in numbers), None not in numbers)


def _is_trainable(value: Value) -> bool:
    return value.role is Role.PARAMETER and _can_have_gradient(value)


def _can_have_gradient(value: Value) -> bool:
    is_continuous = value.dtype is None or is_float(value.dtype) or value.dtype.startswith("complex")
    return is_continuous and value.trainable and value.role is not Role.CONSTANT


def _needing_gradient(graph: Graph, weights: Iterable[Value]) -> set[Value]:
    forwards: defaultdict[_Vertex, list[_Vertex]] = defaultdict(list)
    backwards: defaultdict[_Vertex, list[_Vertex]] = defaultdict(list)
    for node in graph.nodes:
        if node.repeats != 0 and not node.is_constant and node.op not in _STOPS_GRADIENT:
            for source, target in _links(node):
                if all(not isinstance(end, Value) or _can_have_gradient(end) for end in (source, target)):
                    forwards[source].append(target)
                    backwards[target].append(source)
    outputs = [value for node in graph.outputs for value in node.outputs]
    on_path = _reached(weights, forwards) & _reached(outputs, backwards)
    return {each for each in on_path if isinstance(each, Value)}


def _links(node: Node) -> Iterator[tuple[_Vertex, _Vertex]]:
    """The data flow within a node, as links from values to a step and from the step to values."""
    made = {value for step in node.steps for value in step.outputs}
    # What no step makes, such as the result of an op without a rule, may depend on each of the node's inputs.
    yield from ((value, node) for value in node.inputs)
    yield from ((node, value) for value in node.outputs if value not in made)
    for step in node.steps:
        if step.regions:
            yield from _region_links(step)
        else:
            yield from ((value, step) for value in step.inputs if value is not None)
            yield from ((step, value) for value in step.outputs)


def _region_links(step: Step) -> Iterator[tuple[Value, Value]]:
    """The nodes of a region are in the graph. These links join them to the `if` or `loop` around them."""
    for region in step.regions:
        results = region.outputs
        if step.kind == "loop":  # past the iteration's number and the condition
            results, state = results[1:], region.inputs[2:]
            yield from ((first, taken) for first, taken in zip(step.inputs[2:], state, strict=True) if first)
            yield from zip(results, state, strict=False)
        yield from zip(results, step.outputs, strict=False)


def _reached(starts: Iterable[Value], links: Mapping[_Vertex, Sequence[_Vertex]]) -> set[_Vertex]:
    reached: set[_Vertex] = set(starts)
    waiting = list(reached)
    while waiting:
        for neighbour in links.get(waiting.pop(), ()):
            if neighbour not in reached:
                reached.add(neighbour)
                waiting.append(neighbour)
    return reached


def _storages(graph: Graph) -> dict[Value, _Storage]:
    """The storage of each input and activation. Weights and constants have none here, nor have their views."""
    storages: dict[Value, _Storage] = {}
    for node in graph.nodes:
        views = set()
        for step in node.steps:
            viewed = step.inputs[0] if has_trait(step, Trait.VIEW) else None
            if viewed is None:
                made = (value for value in step.outputs if value.role is not Role.CONSTANT)
                storages.update((value, _Storage(value, node.repeats)) for value in made)
            else:
                views.add(step.outputs[0])
                if viewed in storages:
                    storages[step.outputs[0]] = storages[viewed]
        for value in node.outputs:
            if value.role in (Role.INPUT, Role.ACTIVATION) and value not in views:
                storages.setdefault(value, _Storage(value, node.repeats))
    return storages


def _node_backward(
    node: Node, needed: set[Value], storages: Mapping[Value, _Storage], kept: set[Value]
) -> tuple[Dim, Dim]:
    """A node's backward MACs, and the bytes that it keeps beyond those in `kept`, to which it adds its own."""
    if node.uncounted:
        return UNKNOWN, UNKNOWN
    macs: Dim = 0
    saved: Dim = 0
    for step in node.steps:
        if needed.isdisjoint(step.outputs):
            continue
        try:
            backward = step_backward(step, [value in needed for value in step.inputs])
        except UnknownError:
            backward = StepBackward(UNKNOWN, [], UNKNOWN)
        macs += backward.macs * node.repeats
        saved += backward.own_bytes * node.repeats
        for storage in (storages[value] for value in backward.keeps if value is not None and value in storages):
            if storage.value not in kept:
                kept.add(storage.value)
                saved += storage.value.nbytes * storage.copies
    return macs, saved
