"""A Graph as the NodeDefs that TensorBoard draws."""

import re
from functools import lru_cache
from typing import Any

from tensorboard.compat.proto.graph_pb2 import GraphDef
from tensorboard.compat.proto.node_def_pb2 import NodeDef

from graphconv.ir import Graph, Node, Place
from graphconv.ir.names import printable
from graphconv.ops import node_cost, node_params
from graphconv.tensorboard.attributes import attribute, output_types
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

    def graph_def(self) -> GraphDef:
        result = GraphDef()
        result.versions.producer = _GRAPH_VERSION
        params = node_params(self.graph)
        add = result.node.add
        for node, name in self.names.items():
            is_dot = node in self.dots
            op = "Const" if is_dot else _drawn_op(node.op)
            node_def = add(name=name, op=op, input=None if is_dot else self._inputs(node))
            attributes = [attribute(*pair) for pair in _attributes(node, op, params.get(node, 0)).items()]
            attributes.append(output_types(*[(value.shape, value.dtype) for value in node.outputs]))
            node_def.MergeFromString(b"".join(attributes))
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


def _attributes(node: Node, drawn_op: str, params: int) -> dict[str, Any]:
    found = {f"{key} (native)" if key in _OWN_KEYS else printable(key): value for key, value in node.attrs.items()}
    if drawn_op != node.op:
        found["native_op"] = printable(node.op)
    if node.is_constant:
        return found if node.outputs[0].const is None else {**found, "value": node.outputs[0].const}
    if node.place is Place.OP or params:
        macs, flops, reason = node_cost(node)
        repeats = None if node.repeats == 1 else node.repeats
        figures = {"params": params, "macs": macs, "flops": flops, "uncounted": reason, "repeats": repeats}
        found.update({key: value for key, value in figures.items() if value is not None})
    return found
