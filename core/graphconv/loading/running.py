"""Runs a graph on given, remembered or seeded inputs."""

from collections.abc import Iterator, Sequence
from typing import Any

from graphconv.convert.options import array_specs, bind_inputs
from graphconv.errors import GraphconvError
from graphconv.ir import Array, Graph, Node, TensorType, Value, conflict, shape_text
from graphconv.ir.dtypes import cast
from graphconv.loading.shapes import input_values
from graphconv.ops import interpret
from graphconv.ops.seeded import seeded_inputs


def run(graph: Graph, inputs: Any = None) -> dict[str, list[Array]]:
    """Run the net, and return the output arrays of each input, op and output node by its name.

    `inputs` is an array, a list of arrays or a dict of them by input name. Without it the net gets the inputs
    that it was traced with, or else seeded random ones.
    """
    graph, arrays = prepare(graph, inputs)
    return {node.name: values for node, values in execute(graph, arrays)}


def execute(graph: Graph, arrays: Sequence[Array]) -> Iterator[tuple[Node, list[Array]]]:
    """Yield each input, op and output node with its values, in graph order. `arrays` come from `prepare`."""
    yield from ((node, [array]) for node, array in zip(graph.inputs, arrays, strict=True))
    yield from (graph.source.run or interpret)(graph, arrays)


def prepare(graph: Graph, inputs: Any = None) -> tuple[Graph, list[Array]]:
    """One array per input, in its dtype, and the graph as read for their shapes."""
    if inputs is None:
        return graph, list(graph.source.example()) if graph.source.example else seeded_inputs(graph)
    values = input_values(graph)
    arrays = []
    for value, spec in zip(values, bind_inputs(array_specs(inputs), [value.name for value in values]), strict=True):
        if spec is None:
            raise GraphconvError(f"there is no array for the input {value.name} ({shape_text(value.shape)})")
        arrays.append(cast(spec.array, value.dtype))
    pairs = list(zip(values, arrays, strict=True))
    if graph.source.read_again and any(value.shape != array.shape for value, array in pairs):
        return graph.source.read_again([TensorType(array.shape, value.dtype) for value, array in pairs]), arrays
    for value, array in pairs:
        if not _fits(value, array):
            raise GraphconvError(f"the input {value.name} is {shape_text(value.shape)}, not {shape_text(array.shape)}")
    return graph, arrays


def _fits(value: Value, array: Array) -> bool:
    if value.shape is None:
        return True
    return len(value.shape) == array.ndim and not any(map(conflict, value.shape, array.shape))
