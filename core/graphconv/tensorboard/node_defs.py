"""A Graph as the NodeDefs that TensorBoard draws."""

import re
from collections.abc import Iterator, Mapping
from functools import lru_cache
from typing import Any

from tensorboard.compat.proto.graph_pb2 import GraphDef
from tensorboard.compat.proto.node_def_pb2 import NodeDef

from graphconv.ir import Graph, Node, Place, is_static, shape_text
from graphconv.ir.names import printable
from graphconv.ops import node_cost, node_params
from graphconv.tensorboard.attributes import dtype_attribute, set_attribute, shapes_attribute
from graphconv.tensorboard.grouping import drawn_as_constant, drawn_names

# TensorBoard takes ops of these types out of the data flow.
_SPECIAL_OPS = re.compile(r"Const|Summary$|^NoOp$")
_OWN_KEYS = frozenset({"dtype", "params", "macs", "flops", "uncounted", "repeats", "difference", "_output_shapes"})
_GRAPH_VERSION = 22


def to_node_defs(graph: Graph) -> list[NodeDef]:
    """One NodeDef per node, with its dtype, output shapes, native attributes, params and MACs."""
    return list(Picture(graph).graph_def().node)


class Picture:
    """How one graph is drawn."""

    def __init__(self, graph: Graph) -> None:
        self.graph = graph
        self.dots = drawn_as_constant(graph)
        self.names = drawn_names(graph, self.dots)

    def graph_def(self, marks: Mapping[str, str] | None = None) -> GraphDef:
        """`marks` maps node names to a message; TensorBoard's "Device" colouring then sets those nodes apart."""
        result = GraphDef()
        result.versions.producer = _GRAPH_VERSION
        params = node_params(self.graph)
        for node, name in self.names.items():
            node_def = result.node.add(name=name, op="Const" if node in self.dots else _drawn_op(node.op))
            if node not in self.dots:
                node_def.input.extend(self._inputs(node))
            attrs = node_def.attr
            for key, value in _attributes(node, node_def.op, params.get(node, 0)):
                set_attribute(attrs[key], value)
            attrs["_output_shapes"].CopyFrom(shapes_attribute(tuple(value.shape for value in node.outputs)))
            if node.outputs and node.outputs[0].dtype:
                attrs["dtype"].CopyFrom(dtype_attribute(node.outputs[0].dtype))
            if marks is not None:
                node_def.device = "/device:DIFFERS:0" if node.name in marks else "/device:OTHER:0"
                if node.name in marks:
                    set_attribute(attrs["difference"], marks[node.name])
        return result

    def _inputs(self, node: Node) -> list[str]:
        return [
            f"{self.names[value.producer]}:{value.port}" if value.port else self.names[value.producer]
            for value in node.inputs
            if value.producer
        ]


@lru_cache(maxsize=1024)
def _drawn_op(op: str) -> str:
    return _SPECIAL_OPS.sub(lambda match: match[0].lower(), printable(op)) or "unnamed"


def _attributes(node: Node, drawn_op: str, params: int) -> Iterator[tuple[str, Any]]:
    for key, value in node.attrs.items():
        yield f"{key} (native)" if key in _OWN_KEYS else printable(key), value
    if drawn_op != node.op:
        yield "native_op", node.op
    if not all(value.shape is None or is_static(value.shape) for value in node.outputs):
        yield "output_shapes", ", ".join(shape_text(value.shape) for value in node.outputs)
    if any(value.dtype != node.outputs[0].dtype for value in node.outputs):
        yield "output_dtypes", ", ".join(value.dtype or "?" for value in node.outputs)
    if node.is_constant and node.outputs[0].const is not None:
        yield "value", node.outputs[0].const
    elif node.place is Place.OP or params:
        yield from _figures(node, params)


def _figures(node: Node, params: int) -> Iterator[tuple[str, Any]]:
    cost = node_cost(node)
    figures = {"params": params, "macs": cost.macs, "flops": cost.flops, "uncounted": cost.reason}
    yield from ((key, value) for key, value in figures.items() if value is not None)
    if node.repeats != 1:
        yield "repeats", node.repeats
