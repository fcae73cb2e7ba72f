"""The most memory that inputs and activations take at once."""

import re
from collections.abc import Collection
from itertools import accumulate
from typing import NamedTuple

from graphconv.ir import Graph, Node, Symbol, Value, known
from graphconv.ops import is_view
from graphconv.stats.counting import computed
from graphconv.stats.figures import Amount

_CACHE_NAME = re.compile(r"past_key|past_value|kv_cache|(key|value|[kv])_cache|cache_[kv]|^past[_.]?\d")


class Peak(NamedTuple):
    nbytes: int
    node: Node
    """The first node at which it is reached."""
    exact: bool
    """False where some size is unknown, which makes it a lower bound."""


def peak(graph: Graph, used: Collection[Value]) -> Peak:
    """Nodes run in graph order. A tensor is freed after the last use of itself or of any view of it."""
    born: dict[Value, int] = {}
    last_use: dict[Value, int] = {}
    storage: dict[Value, Value] = {}
    for time, node in enumerate(graph.nodes):
        if node.repeats == 0 or node.is_constant:
            continue
        for value in node.inputs:
            if value in storage:
                last_use[storage[value]] = time
        if is_view(node):
            _alias(node, storage)
        is_input = time < len(graph.inputs)
        made = node.outputs if is_input else computed(node, used)
        for value in made:
            storage[value] = value
            born[value] = last_use[value] = max(time, len(graph.inputs) - 1)  # the inputs arrive together
    changes = [0] * (len(graph.nodes) + 1)
    exact = True
    for value, time in born.items():
        if isinstance(nbytes := value.nbytes, Symbol):
            exact = False
        else:
            changes[time] += nbytes
            changes[last_use[value] + 1] -= nbytes
    alive = list(accumulate(changes))
    most = max(alive)
    return Peak(most, graph.nodes[alive.index(most)], exact)


def cache_bytes(graph: Graph) -> Amount | None:
    """The size of a decoder's cached keys and values: the inputs with the names that exporters give them."""
    sizes = [known(node.outputs[0].nbytes) for node in graph.inputs if _CACHE_NAME.search(node.name)]
    return Amount(sum(size or 0 for size in sizes), None not in sizes) if sizes else None


def _alias(node: Node, storage: dict[Value, Value]) -> None:
    for step in node.steps:
        if step.inputs[0] in storage:
            storage[step.outputs[0]] = storage[step.inputs[0]]
