"""Runs a graph with onnxruntime, and yields every value that it can see."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from graphconv.convert import Array, Graph, Node, Place, Value, check_tensor
from graphconv_onnx.read import nchwc
from graphconv_onnx.read.linking import Net
from graphconv_onnx.read.model import Body, Op
from graphconv_onnx.run.session import Session, local_block_size

_NOT_COMPUTED = np.empty(0, np.float32)


@dataclass(frozen=True)
class Runtime:
    """The nodes within a loop, or within a branch that is skipped or chosen by data, yield nothing."""

    net: Net
    values: Mapping[str, Value]
    """The values to fetch, by name."""
    taken: Mapping[Op, Body]
    """The branch of each If whose condition is known."""

    def __call__(self, graph: Graph, inputs: Sequence[Array]) -> Iterator[tuple[Node, list[Array]]]:
        results = self._results(inputs)
        results.update((node.outputs[0], array) for node, array in zip(graph.inputs, inputs, strict=True))
        for node in graph.nodes:
            if node.place is Place.OUTPUT:
                yield node, [results[value] if value in results else value.array() for value in node.inputs]
            elif node.place is Place.OP and any(value in results for value in node.outputs):
                yield node, [results.get(value, _NOT_COMPUTED) for value in node.outputs]

    def _results(self, inputs: Sequence[Array]) -> dict[Value, Array]:
        ops = list(self._ops())
        values = {name: self.values[name] for op in ops for name in op.outputs if name in self.values}
        if not values:
            return {}
        for value in values.values():
            check_tensor(value)
        found = Session(self.net, ops, inputs, {name: value.dtype for name, value in values.items()}).run()
        blocked = nchwc.blocked_values(ops)
        results = {}
        for (name, value), result in zip(values.items(), found, strict=True):
            array = _array(result)
            if name in blocked and array.ndim == 4:
                array = nchwc.plain_activation(array, local_block_size())
            results[value] = array
        return results

    def _ops(self) -> Iterator[Op]:
        """The main graph's ops, with the branch that it takes in the place of each If that is decided."""
        waiting = self.net.graph.ops[::-1]
        while waiting:
            op = waiting.pop()
            if branch := self.taken.get(op):
                pairs = zip(branch.outputs, op.outputs, strict=True)
                waiting += [Op("Identity", [info.name], [name]) for info, name in pairs if name]
                waiting += branch.ops[::-1]
            else:
                yield op


def _array(result: Any) -> Array:
    """A result as the graph shows it: a sequence as a stack or as one flat array."""
    if isinstance(result, np.ndarray):
        return result
    if not isinstance(result, list) or not result:
        return _NOT_COMPUTED
    arrays = [np.asarray(member) for member in result]
    if len({array.shape for array in arrays}) == 1:
        return np.stack(arrays)
    return np.concatenate([array.ravel() for array in arrays])
