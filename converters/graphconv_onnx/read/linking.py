"""Resolves what the names in a model refer to.

Afterwards each value has one name in the whole net, functions are inlined, all stored tensors are in one table, and
each body is in data-flow order.
"""

from collections import ChainMap
from collections.abc import Mapping, MutableMapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from graphconv.convert import (
    MAX_NESTING,
    MAX_NODES,
    GraphconvError,
    Namespace,
    TensorType,
    check_limit,
    in_data_flow_order,
)
from graphconv_onnx.read.model import Body, Function, Model, Op, Reference
from graphconv_onnx.read.tensors import Tensor

_LITERAL_DTYPES = {"int": "int64", "float": "float32", "string": "string"}


@dataclass(eq=False)
class Net:
    ir_version: int
    opsets: dict[str, int]
    signature: str
    graph: Body = field(default_factory=Body)
    stored: dict[str, Tensor] = field(default_factory=dict)
    """The initializers and the values of Constant nodes."""
    literals: set[str] = field(default_factory=set)
    """Which of them were Constant nodes."""
    ops: list[Op] = field(default_factory=list)
    """Of all bodies, in data-flow order, each body after its op."""
    hints: dict[str, TensorType] = field(default_factory=dict)

    def is_read(self, name: str) -> bool:
        """Whether an op reads the value, or a body returns it."""
        return name in self._read_names

    @cached_property
    def _read_names(self) -> set[str]:
        bodies = [self.graph, *(body for op in self.ops for body in op.bodies.values())]
        returned = {info.name for body in bodies for info in body.outputs}
        return returned | {name for op in self.ops for name in op.inputs if name}


class _Frame(NamedTuple):
    """Where a body is being linked."""

    names: MutableMapping[str, str]
    arguments: Mapping[str, Any]
    """The attributes of the function call."""
    parent: Op | None = None
    part: str = ""
    depth: int = 0


def link(model: Model) -> Net:
    linker = _Linker(model)
    check_limit(linker.size(model.graph, 0), MAX_NODES, "the number of nodes, with functions expanded,")
    net = linker.net
    net.graph = linker.body(model.graph, _Frame({}, {}))
    waiting = net.graph.ops[::-1]
    while waiting:
        op = waiting.pop()
        net.ops.append(op)
        for body in reversed(op.bodies.values()):
            waiting += reversed(body.ops)
    return net


def constant(op: Op) -> Tensor:
    """What a Constant node holds."""
    for name, value in op.attrs.items():
        if isinstance(value, Tensor):
            return value
        dtype = _LITERAL_DTYPES.get(name.removeprefix("value_").removesuffix("s"), "")
        items = value if isinstance(value, tuple) else (value,)
        if dtype and all(type(item).__name__ in name for item in items):
            array = np.array(value, object if dtype == "string" else dtype)
            return Tensor(op.name, array.shape, dtype, computed=array.view)
    raise GraphconvError(f"{op} holds no value; export the model again")


class _Linker:
    def __init__(self, model: Model) -> None:
        self.net = Net(model.ir_version, model.opsets, model.graph.signature)
        self._functions = model.functions
        self._names = Namespace()
        self._sizes: dict[Function, int] = {}
        self._count = 0

    def _function(self, op: Op) -> Function | None:
        return self._functions.get((op.domain, op.type, op.overload)) if self._functions else None

    def size(self, body: Body, depth: int) -> int:
        """How many ops the body expands to. A few functions that each call the next twice would make billions."""
        check_limit(depth, MAX_NESTING, "the nesting of subgraphs and functions (one may call itself)")
        total = len(body.ops)
        if not self._functions:
            return total
        for op in body.ops:
            total += sum(self.size(each, depth + 1) for each in op.attrs.values() if isinstance(each, Body))
            if function := self._function(op):
                if function not in self._sizes:
                    self._sizes[function] = self.size(function.body, depth + 1)
                total += self._sizes[function]
        return total

    def body(self, body: Body, frame: _Frame) -> Body:
        stored = {tensor.name: tensor for tensor in body.tensors}
        inputs = [info for info in body.inputs if frame.parent or info.name not in stored]
        own = self._declare([*stored, *(info.name for info in inputs if info.name not in stored)], body)
        frame = frame._replace(names=ChainMap(own, frame.names) if frame.names else own)
        self.net.stored.update((own[name], tensor) for name, tensor in stored.items())
        self.net.hints.update((own[info.name], info.type) for info in (*body.outputs, *body.hints) if info.name in own)
        ops = self._ops(body, frame)
        inputs = [info._replace(name=own.get(info.name, "")) for info in inputs]
        outputs = [info._replace(name=_find(info.name, frame, "an output of the graph")) for info in body.outputs]
        written = {name for op in ops for name in op.outputs}
        ops = _in_order(ops, written)
        linked = Body(ops, inputs, outputs)
        if frame.parent:
            local = written.union(info.name for info in inputs)
            read = [*(name for op in ops for name in op.reads), *(info.name for info in outputs)]
            linked.captured = [name for name in dict.fromkeys(read) if name not in local]
        return linked

    def _declare(self, given: list[str], body: Body, fixed: Mapping[str, str] | None = None) -> dict[str, str]:
        """A name of its own for each value that the body makes, but for those whose name is `fixed`."""
        names: dict[str, str] = {}
        for name in filter(None, (*given, *(name for op in body.ops for name in op.outputs))):
            if name in names:
                raise GraphconvError(f"the value {name!r} is made twice; export the model again")
            names[name] = (fixed and fixed.get(name)) or self._names.claim(name)
        if "" in given:
            names[""] = self._names.claim("unnamed")
        return names

    def _ops(self, body: Body, frame: _Frame) -> list[Op]:
        self._count += len(body.ops)
        check_limit(self._count, MAX_NODES, "the number of nodes, with functions expanded,")
        check_limit(frame.depth, MAX_NESTING, "the nesting of subgraphs and functions")
        ops = []
        for source in body.ops:
            op = source if frame.parent is None and _is_linked(source, frame) else self._renamed(source, frame)
            if function := self._function(op):
                ops += self._call(op, function, frame.depth + 1)
            elif op.type == "Constant" and not op.domain and any(op.outputs[:1]):
                self.net.stored[op.outputs[0]] = constant(op)
                self.net.literals.add(op.outputs[0])
            else:
                ops.append(op)
        return ops

    def _renamed(self, source: Op, frame: _Frame) -> Op:
        """A copy of the op, with the net's names for its values and with its attributes resolved."""
        inputs = [name and _find(name, frame, source) for name in source.inputs]
        outputs = [name and frame.names[name] for name in source.outputs]
        op = Op(source.type, inputs, outputs, {}, source.name, source.domain, source.overload, source.modules)
        op.classes, op.parent, op.part = source.classes, frame.parent, frame.part
        for name, value in source.attrs.items():
            if isinstance(value, Reference):
                value = frame.arguments.get(value.name)
            if isinstance(value, Body) and not self._function(op):
                op.bodies[name] = self.body(value, frame._replace(parent=op, part=name, depth=frame.depth + 1))
            elif value is not None and not isinstance(value, Reference):
                op.attrs[name] = value
        return op

    def _call(self, call: Op, function: Function, depth: int) -> list[Op]:
        body = function.body
        if len(call.outputs) > len(body.outputs):
            raise GraphconvError(f"{call} takes more outputs than the function {call.type} has; export the model again")
        names = dict.fromkeys((info.name for info in body.inputs), "")
        names.update(zip(list(names), call.inputs, strict=False))
        results = [(info.name, name) for info, name in zip(body.outputs, call.outputs, strict=False)]
        names.update(self._declare([], body, dict(results)))
        frame = _Frame(names, {**function.defaults, **call.attrs}, call, "", depth)
        ops = self._ops(body, frame)
        for inner, outer in results:
            if outer and (found := _find(inner, frame, f"an output of {call}")) != outer:
                ops.append(Op("Identity", [found], [outer], parent=call))
        return ops


def _is_linked(op: Op, frame: _Frame) -> bool:
    """Most ops of the main graph need no copy: its values keep their names, since it is the first to claim any."""
    if not all(map(frame.names.__contains__, op.inputs)) or "" in op.inputs:
        return False
    return not op.attrs or {Body, Reference}.isdisjoint(map(type, op.attrs.values()))


def _in_order(ops: list[Op], written: set[str]) -> list[Op]:
    """Nearly every file lists its ops in data-flow order, as the standard asks, so that is checked first."""
    not_yet_made = written - {""}
    for op in ops:
        if not not_yet_made.isdisjoint(op.reads):
            return in_data_flow_order(ops, lambda op: filter(written.__contains__, op.reads), _outputs, (), str)
        not_yet_made.difference_update(op.outputs)
    return ops


def _outputs(op: Op) -> list[str]:
    return op.outputs


def _find(name: str, frame: _Frame, reader: object) -> str:
    found = frame.names.get(name)
    if found is None or not (found or isinstance(reader, Op)):
        raise GraphconvError(f"{reader} reads {name!r}, which nothing in the graph makes; export the model again")
    return found
