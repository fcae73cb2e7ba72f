"""A Graph as the NodeDefs that TensorBoard draws."""

import re
from collections.abc import Hashable, Iterator
from functools import lru_cache
from typing import Any

from tensorboard.compat.proto.graph_pb2 import GraphDef
from tensorboard.compat.proto.node_def_pb2 import NodeDef

from graphconv.ir import Graph, Node, Place
from graphconv.ir.names import printable
from graphconv.ops import node_cost
from graphconv.stats import Report, Row, measure
from graphconv.tensorboard.attributes import attribute, output_types
from graphconv.tensorboard.encoding import nested
from graphconv.tensorboard.grouping import drawn_as_constant, drawn_names

# TensorBoard takes ops of these types out of the data flow.
_SPECIAL_OPS = re.compile(r"Const|Summary$|^NoOp$")
_OWN_KEYS = frozenset({"dtype", "params", "macs", "flops", "uncounted", "repeats", "difference", "_output_shapes"})
_GRAPH_VERSION = 22


def to_node_defs(graph: Graph) -> list[NodeDef]:
    """One NodeDef per node, with its dtype, output shapes, native attributes, params and MACs."""
    return list(GraphDef.FromString(Picture(measure(graph)).serialised()).node)


class Picture:
    """How one graph is drawn."""

    def __init__(self, report: Report) -> None:
        self._rows = report.rows
        self._dots = drawn_as_constant(report.graph)
        self.names = drawn_names(report.graph, self._dots)
        self.encoded_names = {node: name.encode("utf-8", "replace") for node, name in self.names.items()}

    def serialised(self) -> bytes:
        """The GraphDef. What a NodeDef holds besides its name and inputs is made once for all equal nodes."""
        bodies: dict[Hashable, bytes] = {}
        node_defs = []
        for row in self._rows:
            node = row.node
            is_dot = node in self._dots
            types = tuple([(value.shape, value.dtype) for value in node.outputs])
            key = (node.op, is_dot, node.is_constant, id(node.place), id(row.figures), node.repeats, types)
            body = None if row.uncounted else bodies.get(key)
            if body is None:
                body = bodies[key] = _body(row, is_dot) + output_types(*types)
            fields = [nested(NodeDef.NAME_FIELD_NUMBER, self.encoded_names[node]), _native_attributes(node), body]
            if not is_dot:
                fields += self._inputs(node)
            node_defs.append(nested(GraphDef.NODE_FIELD_NUMBER, b"".join(fields)))
        return b"".join(node_defs) + bytes(GraphDef(versions={"producer": _GRAPH_VERSION}).SerializeToString())

    def _inputs(self, node: Node) -> Iterator[bytes]:
        for value in node.inputs:
            if value.producer:
                name = self.encoded_names[value.producer]
                yield nested(NodeDef.INPUT_FIELD_NUMBER, b"%s:%d" % (name, value.port) if value.port else name)


@lru_cache(maxsize=1024)
def _drawn_op(op: str) -> str:
    return _SPECIAL_OPS.sub(lambda match: match[0].lower(), printable(op)) or "unnamed"


def _native_attributes(node: Node) -> bytes:
    encoded = b""
    for key, value in node.attrs.items():
        encoded += attribute(f"{key} (native)" if key in _OWN_KEYS else printable(key), value)
    if node.is_constant and node.outputs[0].const is not None:
        encoded += attribute("value", node.outputs[0].const)  # of two entries for a key, the later one holds
    return encoded


def _body(row: Row, is_dot: bool) -> bytes:
    """A NodeDef's op, and the attributes that graphconv adds."""
    node = row.node
    op = "Const" if is_dot else _drawn_op(node.op)
    added: dict[str, Any] = {"native_op": None if op == node.op else printable(node.op)}
    if not node.is_constant and (node.place is Place.OP or row.figures.params):
        macs, flops, reason = node_cost(node)
        added |= {"params": row.figures.params, "macs": macs, "flops": flops, "uncounted": reason}
        added["repeats"] = None if node.repeats == 1 else node.repeats
    attributes = (attribute(key, value) for key, value in added.items() if value is not None)
    return nested(NodeDef.OP_FIELD_NUMBER, op.encode()) + b"".join(attributes)
