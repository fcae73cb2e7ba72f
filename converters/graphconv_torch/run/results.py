"""Completes a native run: PyTorch gives the values of its own calls, and the rest follows from those."""

from collections.abc import Iterable, Iterator, Sequence

from graphconv.convert import Array, Graph, GraphconvError, Node, Place, Value, evaluate


def with_derived_nodes(
    graph: Graph, inputs: Sequence[Array], nodes: Sequence[Node], results: Iterable[list[Array]]
) -> Iterator[tuple[Node, list[Array]]]:
    """`results` are those of `nodes`. Outputs, and the nodes that carry writes between views, run by their steps."""
    native, pending = set(nodes), iter(results)
    last_reader = {
        value: node for node in graph.nodes if node not in native and not node.nested for value in node.inputs
    }
    live = {node.outputs[0]: array for node, array in zip(graph.inputs, inputs, strict=True)}
    for node in graph.nodes:
        if node.place is Place.SOURCE or node.nested:
            continue
        arrays = next(pending) if node in native else _derived(node, live)
        live.update((value, array) for value, array in zip(node.outputs, arrays, strict=False) if value in last_reader)
        for value in node.inputs:
            if last_reader.get(value) is node:
                live.pop(value, None)
        yield node, arrays


def _derived(node: Node, live: dict[Value, Array]) -> list[Array]:
    local = {value: live[value] for value in node.inputs if value in live}
    for step in node.steps:
        if step.kind == "opaque":
            raise GraphconvError(f"cannot run {node.name}: it follows a write through a view such as as_strided")
        arrays = [local[value] if value in local else value.array() for value in step.inputs if value]
        local.update(zip(step.outputs, evaluate(step, arrays), strict=True))
    return [local[value] for value in node.outputs]
