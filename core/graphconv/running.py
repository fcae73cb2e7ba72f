"""Runs a graph on given, remembered or seeded inputs."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from graphconv.convert.options import InputSpec, bind_inputs
from graphconv.errors import GraphconvError
from graphconv.ir import Array, Graph, Node, Place, TensorType, Value, is_static, known, shape_text
from graphconv.ir.dtypes import cast, is_float
from graphconv.ir.limits import check_tensor
from graphconv.ops import KINDS, interpret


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


def seeded_inputs(graph: Graph, seed: int = 0) -> list[Array]:
    """Standard normal floats, and indices within the tables that they look up. Masks are all ones."""
    random = np.random.default_rng(seed)
    limits = _index_limits(graph)
    arrays = []
    for node in graph.inputs:
        value = node.outputs[0]
        if not is_static(value.shape):
            raise GraphconvError(f"the input {value.name} is {shape_text(value.shape)}: give --shape or --input")
        check_tensor(value)
        shape = [known(dim) or 0 for dim in value.dims]
        if value in limits:
            arrays.append(cast(random.integers(limits[value], size=shape), value.dtype))
        elif value.dtype is None or is_float(value.dtype):
            arrays.append(cast(random.standard_normal(shape, np.float32), value.dtype))
        elif value.dtype in ("uint8", "int8") and len(shape) > 2:  # an image
            arrays.append(random.integers(256, size=shape).astype(value.dtype))
        else:
            arrays.append(cast(np.ones(shape), value.dtype))
    return arrays


def _index_limits(graph: Graph) -> dict[Value, int]:
    """For each input that serves as indices, the length of the shortest axis that it indexes."""
    origin = {node.outputs[0]: node.outputs[0] for node in graph.inputs}
    limits: dict[Value, int] = {}
    for step in (step for node in graph.nodes if node.place is Place.OP for step in node.steps):
        first, second, *_ = (*step.inputs, None, None)
        if first is None:
            continue
        if first in origin and (KINDS[step.kind].view or step.kind == "cast"):
            origin[step.outputs[0]] = origin[first]
        elif step.kind == "one_hot" and first in origin:
            limits.setdefault(origin[first], known(step.attrs["depth"]) or 1)
        elif step.kind in ("gather", "gather_elements", "index") and second and second in origin and first.shape:
            length = known(first.shape[step.attrs.get("axis", 0)]) or 1
            limits[origin[second]] = min(length, limits.get(origin[second], length))
    return limits
