"""Runs a TFLite file in LiteRT's interpreter."""

import warnings
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from graphconv.convert import Array, Graph, GraphconvError, Node, Place, import_extra
from graphconv_tensorflow.read.model import Net, Op


def should_run(graph: Graph, net: Net, ops: Mapping[Node, Op]) -> bool:
    """LiteRT runs a float net of builtin ops, and any net that NumPy cannot run.

    A net with quantised activations runs in NumPy, since the rounding of LiteRT's kernels depends on the processor and
    the delegate.
    """
    nodes = [node for node in graph.nodes if node.place is Place.OP and not node.nested]
    if not all(node.runs for node in nodes):
        return True
    has_float_activations = net.quantisation.keys() <= net.stored.keys()
    return has_float_activations and all(node.op.isupper() and _is_in_main_subgraph(ops.get(node)) for node in nodes)


def _is_in_main_subgraph(op: Op | None) -> bool:
    return op is not None and all(key.isdecimal() for key in op.outputs)


@dataclass
class LiteRt:
    """A graph's runner. Each run has a new interpreter, so a recurrent op always starts from zero."""

    path: Path
    net: Net
    ops: Mapping[Node, Op]

    def __call__(self, graph: Graph, arrays: Sequence[Array]) -> Iterator[tuple[Node, list[Array]]]:
        try:
            interpreter = self._invoked(arrays)
            results = dict(zip(graph.outputs, interpreter.get_output_details(), strict=True))
            for node in graph.nodes:
                if node in results:
                    yield node, [interpreter.get_tensor(results[node]["index"])]
                elif not node.nested and _is_in_main_subgraph(self.ops.get(node)):
                    yield node, [interpreter.get_tensor(int(key)) for key in self.ops[node].outputs]
        except (RuntimeError, ValueError) as error:
            raise GraphconvError(f"LiteRT cannot run the net: {' '.join(str(error).split()):.300}") from error

    def _invoked(self, arrays: Sequence[Array]) -> Any:
        litert = import_extra("ai_edge_litert.interpreter", "tflite", "running a TFLite file")
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # it warns that keeping every tensor takes memory
            interpreter = litert.Interpreter(
                model_path=str(self.path),
                experimental_op_resolver_type=litert.OpResolverType.BUILTIN_WITHOUT_DEFAULT_DELEGATES,
                experimental_preserve_all_tensors=True,
            )
        for key, array in zip(self.net.inputs, arrays, strict=True):
            interpreter.resize_tensor_input(int(key), array.shape)
        interpreter.allocate_tensors()
        for key, array in zip(self.net.inputs, arrays, strict=True):
            interpreter.set_tensor(int(key), array)
        interpreter.invoke()
        return interpreter
