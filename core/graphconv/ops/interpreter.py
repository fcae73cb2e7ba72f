"""Runs a graph through the kinds' NumPy rules."""

from collections.abc import Iterator, Sequence

import numpy as np

from graphconv.errors import GraphconvError
from graphconv.ir import Array, Graph, Node, Place, Role, Step, Value
from graphconv.ir.dtypes import cast
from graphconv.ir.limits import check_tensor
from graphconv.ops.kind import KINDS


def evaluate(step: Step, arrays: Sequence[Array | None]) -> list[Array]:
    """The outputs of one step, in the precision of `arrays`, and in float32 at least."""
    kind = KINDS[step.kind]
    if kind.run is None:
        raise GraphconvError(f"there is no NumPy rule for {step.attrs.get('what', step.kind)}")
    for output in step.outputs:
        check_tensor(output)
    if kind.cost is not None:
        arrays = [x.astype(np.float32) if x is not None and x.dtype == np.float16 else x for x in arrays]
    with np.errstate(all="ignore"):
        result = kind.run(*arrays, **step.attrs)
    return [np.asarray(array) for array in (result if isinstance(result, tuple) else (result,))]


def interpret(graph: Graph, inputs: Sequence[Array]) -> Iterator[tuple[Node, list[Array]]]:
    """Yield each op and output node with its values. A value is dropped after its last use."""
    live = {node.outputs[0]: array for node, array in zip(graph.inputs, inputs, strict=True)}
    last_reader = {value: node for node in graph.nodes for value in node.inputs}
    for node in graph.nodes:
        if node.place is Place.SOURCE:
            continue
        try:
            results = _run_node(node, live)
        except (GraphconvError, ValueError, IndexError, TypeError, KeyError, ArithmeticError, MemoryError) as error:
            raise GraphconvError(f"cannot run {node.name} ({node.op}): {error}") from error
        for value in node.inputs:
            if last_reader[value] is node:
                live.pop(value, None)
        live.update((value, results[value]) for value in node.outputs if value in last_reader and value in results)
        yield node, [results.get(value, _NOT_COMPUTED) for value in node.outputs]


_NOT_COMPUTED = np.empty(0, np.float32)
"""Stands for a side output that no step makes, such as a normalisation's scratch space."""


def _run_node(node: Node, live: dict[Value, Array]) -> dict[Value, Array]:
    if node.uncounted:
        raise GraphconvError(node.uncounted)
    local: dict[Value, Array] = {}

    def fetch(value: Value) -> Array:
        found = local.get(value, live.get(value))
        if found is None and value.role is Role.ACTIVATION:
            raise GraphconvError(f"it reads a side output of {value.source_name}, which has no NumPy rule")
        return value.array() if found is None else found

    for step in node.steps:
        results = evaluate(step, [None if value is None else fetch(value) for value in step.inputs])
        with np.errstate(all="ignore"):
            local.update((value, cast(array, value.dtype)) for value, array in zip(step.outputs, results, strict=True))
    return local
