"""The most memory that inputs and activations take at once."""

import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from itertools import accumulate
from typing import NamedTuple

from graphconv.ir import Graph, Node, Place, Value, known
from graphconv.ops import is_view
from graphconv.stats.counting import computed
from graphconv.stats.figures import Amount, Row

_CACHE_NAME = re.compile(r"past_key|past_value|kv_cache|(key|value|[kv])_cache|cache_[kv]|^past[_.]?\d")


class Peak(NamedTuple):
    nbytes: int
    node: Node
    """The first node at which it is reached."""
    exact: bool
    """False where some size is unknown, which makes it a lower bound."""


@dataclass(slots=True)
class _Tensor:
    nbytes: int | None
    born: int
    last_use: int
    """Both are places in the graph's order."""


def peak(graph: Graph, rows: Sequence[Row], used: Collection[Value]) -> Peak:
    """Nodes run in graph order. A tensor is freed after the last use of itself or of any view of it."""
    last_input = len(graph.inputs) - 1
    tensors: dict[Value, _Tensor] = {}  # a view has the tensor of what it shows
    made: list[_Tensor] = []
    for time, row in enumerate(rows):
        node = row.node
        if node.repeats == 0 or node.is_constant or (node.place is Place.SOURCE and time > last_input):
            continue
        for value in node.inputs:
            if value in tensors:
                tensors[value].last_use = time
        if time <= last_input:  # the inputs arrive together
            sizes = {value: known(value.nbytes) for value in node.outputs}
        elif row.figures.activation_bytes and len(node.outputs) == 1 and node.repeats == 1:
            sizes = {node.outputs[0]: row.figures.activation_bytes}
        else:
            sizes = {value: known(value.nbytes) for value in computed(node, used)}
            if is_view(node):
                _alias(node, tensors)
        for value, nbytes in sizes.items():
            tensors[value] = _Tensor(nbytes, max(time, last_input), max(time, last_input))
            made.append(tensors[value])
    changes = [0] * (len(rows) + 1)
    for tensor in made:
        changes[tensor.born] += tensor.nbytes or 0
        changes[tensor.last_use + 1] -= tensor.nbytes or 0
    alive = list(accumulate(changes))
    most = max(alive)
    return Peak(most, graph.nodes[alive.index(most)], exact=all(tensor.nbytes is not None for tensor in made))


def cache_bytes(graph: Graph) -> Amount | None:
    """The size of a decoder's cached keys and values: the inputs with the names that exporters give them."""
    sizes = [known(node.outputs[0].nbytes) for node in graph.inputs if _CACHE_NAME.search(node.name)]
    return Amount(sum(size or 0 for size in sizes), None not in sizes) if sizes else None


def _alias(node: Node, tensors: dict[Value, _Tensor]) -> None:
    for step in node.steps:
        if (shown := step.inputs[0]) is not None and shown in tensors:
            tensors[step.outputs[0]] = tensors[shown]
