"""Adds the nodes of a GraphDef to a pool of ops. Calls are inlined, and variables become stored tensors.

The key of a tensor is `node:port`. Within a function, the key of the node that calls it comes first.
"""

import re
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from graphconv.convert import MAX_NESTING, MAX_NODES, GraphconvError, Origin, Scope, TensorType, check_limit
from graphconv.convert.readers.content import damaged
from graphconv_tensorflow.read.graph_def import protos
from graphconv_tensorflow.read.model import Body, Net, Op, Tensor
from graphconv_tensorflow.read.scheduling import IF, WHILE, Pool

_NORM_OUTPUTS = ("y", "batch_mean", "batch_variance", "reserve_space_1", "reserve_space_2", "reserve_space_3")
_OUTPUT_NAMES = {
    **dict.fromkeys(("FusedBatchNorm", "FusedBatchNormV2", "FusedBatchNormV3"), _NORM_OUTPUTS),
    "TopKV2": ("values", "indices"),
    "NonMaxSuppressionV4": ("selected_indices", "valid_outputs"),
    "NonMaxSuppressionV5": ("selected_indices", "selected_scores", "valid_outputs"),
    "TensorArrayV3": ("handle", "flow"),
    **dict.fromkeys(("SoftmaxCrossEntropyWithLogits", "SparseSoftmaxCrossEntropyWithLogits"), ("loss", "backprop")),
    "DecodeWav": ("audio", "sample_rate"),
}
"""Within a function, an output goes by its name. These ops have a rule, and outputs of several names."""
_PASSING_ON = frozenset(
    {
        "Identity",
        "IdentityN",
        "RefIdentity",
        "ReadVariableOp",
        "EnsureShape",
        "PlaceholderWithDefault",
        "Print",
        "_Retval",
    }
)
_FEEDING = ("IteratorGetNext", "IteratorGetNextSync", "QueueDequeueV2", "QueueDequeueManyV2", "QueueDequeueUpToV2")
_MADE_UP_SCOPE = re.compile(r"(Stateful)?PartitionedCall(_\d+)?|Func")
_INLINED_BODY = re.compile(r"(?P<outer>.*)/(?:body|cond|then|else)/_\d+/(?P<inner>.*)")
_READ_OF_VARIABLE = re.compile(r"(^|/)(ReadVariableOp(_\d+)?/resource|unknown(_\d+)?)$|/embedding_lookup/\d+$")
_FIRST_VERSION_WITH_SCALAR_INPUTS = 22


@dataclass
class _Frame:
    """The graph, or one call of a function."""

    prefix: str
    scope: Scope
    depth: int
    nodes: Mapping[str, Any]

    def key(self, reference: str) -> str:
        """The key for `node`, `node:1` or, within a function, `node:output:1`."""
        name, *rest = protos.text(reference).split(":")
        port = int(rest[-1]) if rest and rest[-1].isdecimal() and len(rest[-1]) < 7 else 0
        if len(rest) == 2 and name in self.nodes and rest[0] in (names := _OUTPUT_NAMES.get(self.nodes[name].op, ())):
            port += names.index(rest[0])
        return f"{self.prefix}{name}:{port}"


class Linker:
    def __init__(self, graph: protos.GraphProto) -> None:
        self.pool = Pool(Net())
        self.placeholders: dict[str, str] = {}
        """The name of each tensor that can be fed, by its key."""
        self.after: dict[Op, list[str]] = {}
        """The keys of the nodes that an op only waits for."""
        self.shared_names: dict[str, str] = {}
        """The name of each variable, by its key."""
        self.strings: dict[str, Sequence[bytes]] = {}
        """The elements of each constant that holds text."""
        self.ports: defaultdict[str, int] = defaultdict(lambda: 1)
        """How many outputs of each node are known to exist."""
        self._graph = graph
        self._functions = {function.signature.name: function for function in graph.functions}
        self._node_count = 0
        self._special: dict[str, Callable[[_Frame, Any, Op], None]] = {
            **dict.fromkeys(("Const", "HostConst"), self._constant),
            **dict.fromkeys(("Placeholder", "PlaceholderV2", "_Arg"), self._placeholder),
            **dict.fromkeys(_FEEDING, self._batch),
            **dict.fromkeys(("Variable", "VariableV2", "VarHandleOp"), self._variable),
            **dict.fromkeys(("PartitionedCall", "StatefulPartitionedCall", *self._functions), self._call),
            **dict.fromkeys(IF, self._if),
            **dict.fromkeys(WHILE, self._while),
        }

    def link(self, wanted: Sequence[str] = ()) -> None:
        """`wanted` are the keys of outputs, which no node may read."""
        self._add_nodes(self._frame(self._graph.nodes, "", (), 0), wanted)

    def _frame(self, nodes: Sequence[Any], prefix: str, scope: Scope, depth: int) -> _Frame:
        check_limit(depth, MAX_NESTING, "the depth of function calls")
        self._node_count += len(nodes) + 1
        check_limit(self._node_count, MAX_NODES, "the number of nodes")
        by_name = {protos.text(node.name): node for node in nodes}
        if len(by_name) != len(nodes):
            raise damaged("two nodes have one name")
        return _Frame(prefix, scope, depth, by_name)

    def _add_nodes(self, frame: _Frame, wanted: Sequence[str]) -> None:
        references = {name: list(map(protos.text, node.input)) for name, node in frame.nodes.items()}
        inputs = {name: [frame.key(x) for x in each if not x.startswith("^")] for name, each in references.items()}
        for key in (*wanted, *(key for keys in inputs.values() for key in keys)):
            node, _, port = key.rpartition(":")
            self.ports[node] = max(self.ports[node], int(port) + 1)
        for name, node in frame.nodes.items():
            attrs = dict(protos.attributes(node))
            *scope, label = _path(frame.scope, name)
            count = self._port_count(frame.prefix + name, node.op, attrs)
            outputs = [f"{frame.prefix}{name}:{port}" for port in range(count)]
            op = Op(protos.text(node.op), inputs[name], outputs, attrs, tuple(scope), label)
            if waits := [frame.key(x[1:]) for x in references[name] if x.startswith("^")]:
                self.after[op] = waits
            if "_output_shapes" in node.attr:
                shapes = map(protos.shape_of, node.attr["_output_shapes"].list.shape)
                self.pool.net.types.update(zip(outputs, map(TensorType, shapes), strict=False))
            self._special.get(op.type, self._plain)(frame, node, op)

    def _port_count(self, node: str, op_type: str, attrs: Mapping[str, Any]) -> int:
        declared = 2 if op_type == "TopKV2" else attrs.get("num_split", attrs.get("num"))
        count = self.ports[node] = max(self.ports[node], declared if isinstance(declared, int) else 0)
        self._node_count += count - 1
        check_limit(self._node_count, MAX_NODES, "the number of tensors")
        return count

    def _plain(self, frame: _Frame, _node: Any, op: Op) -> None:
        if op.type not in _PASSING_ON or not op.inputs:
            self.pool.add(op)
        elif frame.depth:
            for key, original in zip(_first_ports(op, len(op.inputs)), op.inputs, strict=True):
                self.pool.alias(key, original)
        else:  # It may be an output, have a name that its author gave it, or be the pivot of a TF1 branch.
            count = len(op.inputs) if op.type == "IdentityN" else 1
            for key, original in zip(_first_ports(op, count), op.inputs, strict=False):
                same = self.pool.add(Op("Identity", [original], [key], {}, op.scope, op.label))
                self.after[same] = self.after.get(op, [])

    def _constant(self, frame: _Frame, node: Any, op: Op) -> None:
        content = None if frame.depth else self._graph.contents.get(node.name)
        tensor_type, data = protos.stored_tensor(node.attr["value"].tensor, content, op.name)
        origin = Origin.STATE if _READ_OF_VARIABLE.search(op.name) else Origin.UNNAMED
        self.pool.net.stored[op.outputs[0]] = Tensor(op.name, tensor_type, data, origin)
        if tensor_type.dtype == "string":
            self.strings[op.outputs[0]] = node.attr["value"].tensor.string_val
        self.pool.producers[op.outputs[0]] = op  # so that what it waits for can be found

    def _variable(self, _frame: _Frame, _node: Any, op: Op) -> None:
        self.shared_names[op.outputs[0]] = name = str(op.attrs.get("shared_name") or op.name)
        declared = _declared(op.attrs.get("shape"), op.attrs.get("dtype"))
        self.pool.net.stored[op.outputs[0]] = Tensor(name, declared, None)

    def _placeholder(self, frame: _Frame, node: Any, op: Op) -> None:
        """The graph of a `tf.function` also has one for each variable, whose type it does not give."""
        key, dtype = op.outputs[0], op.attrs.get("dtype", op.attrs.get("T"))
        if dtype == "resource":
            self._variable(frame, node, replace(op, attrs={}))
            return
        shape = op.attrs.get("shape", self.pool.net.types.get(key, TensorType()).shape)
        if shape == () and self._graph.producer < _FIRST_VERSION_WITH_SCALAR_INPUTS:
            shape = () if dtype in ("bool", "string") else None
        self.placeholders[key] = op.name
        self.pool.net.types[key] = _declared(shape, dtype)

    def _batch(self, _frame: _Frame, _node: Any, op: Op) -> None:
        """What a data set or a queue gives is an input of the net."""
        types = self.pool.net.types
        shapes = _listed(op, "output_shapes") or [types.get(key, TensorType()).shape for key in op.outputs]
        dtypes = _listed(op, "output_types") or _listed(op, "component_types")
        for port, (key, shape, dtype) in enumerate(zip(op.outputs, shapes, dtypes, strict=False)):
            self.placeholders[key] = f"{op.name}_{port}" if port else op.name
            types[key] = _declared(shape, dtype)

    def _call(self, frame: _Frame, _node: Any, op: Op) -> None:
        name = op.type if op.type in self._functions else op.attrs.get("f")
        body = self._instantiate(frame, op, name, "", op.inputs)
        self.ports[op.outputs[0].rpartition(":")[0]] = len(body.outputs)
        for key, original in zip(_first_ports(op, len(body.outputs)), body.outputs, strict=True):
            self.pool.alias(key, original)

    def _if(self, frame: _Frame, _node: Any, op: Op) -> None:
        op.inputs, op.captures = op.inputs[:1], op.inputs[1:]
        sides = ("then", "else")
        op.bodies = tuple(self._instantiate(frame, op, op.attrs.get(f"{x}_branch"), x, op.captures) for x in sides)
        op.outputs, op.attrs = _first_ports(op, len(op.bodies[0].outputs)), {}
        self.pool.add(op)

    def _while(self, frame: _Frame, _node: Any, op: Op) -> None:
        op.bodies = tuple(self._instantiate(frame, op, op.attrs.get(part), part, None) for part in ("cond", "body"))
        op.outputs, op.attrs = _first_ports(op, len(op.inputs)), {}
        self.pool.add(op)

    def _instantiate(self, outer: _Frame, op: Op, name: Any, part: str, arguments: Sequence[str] | None) -> Body:
        """Add a copy of a function's nodes. With `arguments` it reads those, and takes no inputs of its own."""
        if name not in self._functions:
            raise GraphconvError(f"{op.name} calls the function {name}, which the file lacks")
        function = self._functions[name]
        frame = self._frame(function.node_def, f"{op.outputs[0]}{part}/", op.scope or (), outer.depth + 1)
        inputs = [frame.key(argument.name) for argument in function.signature.input_arg]
        if any(result.name not in function.ret for result in function.signature.output_arg):
            raise damaged(f"the function {name} lacks a result")
        outputs = [frame.key(function.ret[result.name]) for result in function.signature.output_arg]
        if arguments is not None:
            if len(arguments) != len(inputs):
                raise damaged(f"{op.name} gives {len(arguments)} arguments to a function that takes {len(inputs)}")
            for key, original in zip(inputs, arguments, strict=True):
                self.pool.alias(key, original)
        self._add_nodes(frame, outputs)
        return Body(inputs if arguments is None else [], outputs)


def _first_ports(op: Op, count: int) -> list[str]:
    node = op.outputs[0].rpartition(":")[0]
    return [f"{node}:{port}" for port in range(count)]


def _listed(op: Op, name: str) -> tuple[Any, ...]:
    values = op.attrs.get(name)
    return values if isinstance(values, tuple) else ()


def _declared(shape: Any, dtype: Any) -> TensorType:
    return TensorType(shape if isinstance(shape, tuple) else None, dtype if isinstance(dtype, str) else None)


def _path(outer: Scope, name: str) -> Scope:
    """The scopes and the label of a node, without those that TensorFlow made up when it inlined a function."""
    parts = [name]
    while len(parts) < MAX_NESTING and (inlined := _INLINED_BODY.fullmatch(parts[0])):
        parts[:1] = [inlined["outer"], inlined["inner"]]
    for part in parts[:-1]:
        outer = _within(outer, part)[:-1]
    return _within(outer, parts[-1])


def _within(outer: Scope, name: str) -> Scope:
    """The names in a function may repeat the scopes around its call."""
    *scopes, label = name.split("/")
    own = tuple(scope for scope in scopes if scope and not _MADE_UP_SCOPE.fullmatch(scope))
    repeated = next(count for count in range(len(outer), -1, -1) if own[:count] == outer[len(outer) - count :])
    return (*outer, *own[repeated:], label)
