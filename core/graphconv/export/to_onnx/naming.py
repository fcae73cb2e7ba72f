"""Gives the recorded ops and tensors their names, and turns them into the `onnx` library's messages."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

from onnx import GraphProto, NodeProto, ValueInfoProto, helper

from graphconv.export.to_onnx.builder import Body, Op, element_type
from graphconv.export.values import is_stored, single_number, stored_name
from graphconv.export.weights import raw_bytes
from graphconv.ir import Dim, Scope, Value, is_unknown
from graphconv.ir.dtypes import is_float
from graphconv.ir.names import Namespace

_ARITHMETIC = ("Add", "Sub", "Mul", "Div")
_LARGEST_SHARED_LITERAL = 16
"""Equal nameless constants of at most this many elements are stored once."""


class GraphMaker:
    """Makes the main graph, without its initializers. These are listed in `stored`, to be written one at a time."""

    def __init__(self, types: Mapping[Value, Value]) -> None:
        self.stored: dict[str, Value] = {}
        self._types = types
        self._names: dict[Value, str] = {}
        self._tensor_names = Namespace()
        self._node_names = Namespace()
        self._literals: dict[tuple[Any, ...], str] = {}

    def graph(
        self, body: Body, title: str, input_names: Sequence[str] = (), output_names: Sequence[str] = ()
    ) -> GraphProto:
        for value, name in zip(body.inputs, input_names or [f"{title}_input"] * len(body.inputs), strict=True):
            self._names[value] = self._tensor_names.claim(name)
        ops = _needed_ops(body)
        made = {value for op in ops for value in op.outputs}
        outputs = []
        for value, name in zip(body.outputs, output_names or [f"{title}_output"] * len(body.outputs), strict=True):
            declared = self._types[value]
            if value not in made or value in self._names:  # an output must be a node's, and only once
                ops.append(Op("Identity", [value], [Value(None, value.dtype)], {}, ()))
                (value,) = ops[-1].outputs
            self._names[value] = self._tensor_names.claim(name)
            outputs.append(_value_info(self._names[value], declared))
        inputs = [_value_info(self._names[value], value) for value in body.inputs]
        return helper.make_graph([node for op in ops for node in self._nodes(op)], title, inputs, outputs)

    def _nodes(self, op: Op) -> Iterator[NodeProto]:
        """A float literal gets a node of its own before the op, since tools take an initializer for a weight."""
        inputs = list(op.inputs)
        for place, value in enumerate(inputs if op.type in _ARITHMETIC else ()):
            if value is not None and single_number(value) is not None and is_float(value.dtype):
                inputs[place] = literal = Value(value.shape, value.dtype)
                tensor = helper.make_tensor(
                    "", element_type(value.dtype), [1] * value.rank, bytes(raw_bytes(value)), True
                )
                yield self._node(Op("Constant", [], [literal], {"value": tensor}, op.scope))
        yield self._node(replace(op, inputs=inputs))

    def _node(self, op: Op) -> NodeProto:
        name = self._node_names.claim("/".join(("", *op.scope, op.type)))
        inputs = ["" if value is None else self._name(value, op.scope) for value in op.inputs]
        while inputs and not inputs[-1]:
            inputs.pop()
        for port, value in enumerate(op.outputs):
            if value not in self._names:
                self._names[value] = self._tensor_names.claim(f"{name}_output_{port}")
        attributes: dict[str, Any] = {
            key: self.graph(value, f"{name}_{key}") if isinstance(value, Body) else value
            for key, value in op.attributes.items()
        }
        return helper.make_node(op.type, inputs, [self._names[value] for value in op.outputs], name, **attributes)

    def _name(self, value: Value, scope: Scope) -> str:
        if value not in self._names:
            assert is_stored(value), f"no op makes {value}"
            self._names[value] = self._stored_name(value, scope)
        return self._names[value]

    def _stored_name(self, value: Value, scope: Scope) -> str:
        key = None
        if not value.is_weight and value.const is not None and value.const.size <= _LARGEST_SHARED_LITERAL:
            key = (value.dtype, value.shape, repr(value.const.tolist()))
            if key in self._literals:
                return self._literals[key]
        name = self._tensor_names.claim(stored_name(value) or self._made_up_name(value, scope))
        self.stored[name] = value
        if key:
            self._literals[key] = name
        return name

    def _made_up_name(self, value: Value, scope: Scope) -> str:
        """A literal is named as PyTorch's exporter names one, by which readers tell it from a weight."""
        if value.is_weight:
            return ".".join((*scope, "weight"))
        return f"{self._node_names.claim('/'.join(('', *scope, 'Constant')))}_output_0"


def _needed_ops(body: Body) -> list[Op]:
    """The ops that the outputs depend on. A writer also makes the outputs that nothing reads."""
    needed = set(body.outputs)
    kept = []
    for op in reversed(body.ops):
        if not needed.isdisjoint(op.outputs):
            kept.append(op)
            needed.update(_reads(op))
    return kept[::-1]


def _reads(op: Op) -> list[Value]:
    values = [value for value in op.inputs if value is not None]
    for body in (each for each in op.attributes.values() if isinstance(each, Body)):
        values += [*body.outputs, *(value for inner in body.ops for value in _reads(inner))]
    return values


def _value_info(name: str, value: Value) -> ValueInfoProto:
    shape = None if value.shape is None else list(map(_dimension, value.shape))
    return helper.make_tensor_value_info(name, element_type(value.dtype or "float32"), shape)


def _dimension(dim: Dim) -> int | str | None:
    if isinstance(dim, int):
        return dim
    return None if is_unknown(dim) else str(dim)
