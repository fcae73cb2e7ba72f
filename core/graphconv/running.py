"""Runs a graph on given, remembered or seeded inputs."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from graphconv.convert.options import InputSpec, bind_inputs
from graphconv.errors import GraphconvError
from graphconv.ir import Array, Graph, Node, TensorType, shape_text
from graphconv.ir.dtypes import cast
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
    yield from (graph.runner or interpret)(graph, arrays)


def prepare(graph: Graph, inputs: Any = None) -> tuple[Graph, list[Array]]:
    """One array per input, in its dtype, and the graph as read for their shapes."""
    values = [node.outputs[0] for node in graph.inputs]
    if inputs is None:
        return graph, list(graph.example()) if graph.example else seeded_inputs(graph)
    bound = bind_inputs(array_specs(inputs), [value.name for value in values])
    arrays = []
    for value, spec in zip(values, bound, strict=True):
        if spec is None:
            raise GraphconvError(f"there is no array for the input {value.name} ({shape_text(value.shape)})")
        arrays.append(cast(spec.array, value.dtype))
    misfits = [(value, array) for value, array in zip(values, arrays, strict=True) if value.shape != array.shape]
    if misfits and graph.reshaped:
        graph = graph.reshaped([TensorType(a.shape, value.dtype) for value, a in zip(values, arrays, strict=True)])
    elif misfits:
        value, array = misfits[0]
        raise GraphconvError(f"the input {value.name} is {shape_text(value.shape)}, not {shape_text(array.shape)}")
    return graph, arrays


def array_specs(inputs: Any) -> tuple[InputSpec, ...]:
    """An array, a list of arrays or a mapping of them, as what was said of each input."""
    if isinstance(inputs, Mapping):
        named = list(inputs.items())
    else:
        named = [(None, each) for each in (inputs if isinstance(inputs, list | tuple) else [inputs])]
    arrays = [(name, np.asarray(each.detach().cpu() if hasattr(each, "detach") else each)) for name, each in named]
    return tuple(InputSpec(name, array.shape, array.dtype.name, array) for name, array in arrays)
