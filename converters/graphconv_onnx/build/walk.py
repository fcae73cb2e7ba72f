"""Adds the ops of a body to the graph, one by one."""

from __future__ import annotations

import zlib
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeAlias

from graphconv.convert import (
    UNKNOWN,
    GraphBuilder,
    InputBinding,
    Lowering,
    TensorType,
    Value,
    conflict,
    most_specific,
    shape_text,
)
from graphconv_onnx.ops import Context
from graphconv_onnx.ops.definitions import lowering_of
from graphconv_onnx.read.linking import Net
from graphconv_onnx.read.model import Body, Encoded, Op
from graphconv_onnx.read.tensors import Tensor
from graphconv_onnx.run.observing import BodyRun, OpRun

Inputs: TypeAlias = Sequence[Value | None]
_NO_TYPE = TensorType()


@dataclass(slots=True)
class Walk:
    """One pass over a body. The walk of an inner body is a copy, which shares the tables."""

    builder: GraphBuilder
    net: Net
    binding: InputBinding
    context: Context
    add_with_bodies: Callable[[Walk, Op, Inputs], None]
    values: dict[str, Value]
    keeps_open: bool = False
    """The inputs' open dimensions stay symbols."""
    taken: dict[Op, Body] = field(default_factory=dict)
    """The branch of each If whose condition is known."""
    runs: Sequence[BodyRun] = ()
    """Each time that the body ran, if the graph is built for one run of the net."""
    in_region: bool = False
    is_trial: bool = False
    """The walk only finds out shapes, and its nodes are thrown away."""

    def body(self, body: Body) -> list[Value]:
        """Add the body's ops, and give its outputs."""
        values = self.values
        for op in body.ops:
            inputs = [values[name] if name else None for name in op.inputs]
            if op.bodies:
                self.add_with_bodies(self, op, inputs)
                continue
            expected = self._expected_types(op)
            lowering, inferred = lowering_of(self.context, op, inputs, expected)
            if inferred:
                expected = list(map(_merged, inferred, expected))
            self.add(op, inputs, lowering, expected)
        return [values[info.name] for info in body.outputs]

    def add(self, op: Op, inputs: Inputs, lowering: Lowering | None, expected: Sequence[TensorType] = ()) -> None:
        """Add the op's node. The `expected` types of its outputs fill in what the lowering leaves open."""
        expected = expected or self._expected_types(op)
        if self.keeps_open and lowering:  # a stored size may be that of the exporter's example
            expected = [_rank_alone(each) for each in expected]
        weights = self.context.attribute_weights.get(op)
        if weights:
            inputs = [*inputs, *weights.values()]
        attrs = _shown_attributes(op, weights or {}) if op.attrs or op.bodies else None
        results = self.builder.op(
            op.type, inputs, lowering, outputs=expected, attrs=attrs, scope=op.scope, name=op.label
        )
        if results and self.context.sequences:
            self._pass_on_sequences(results)
        for name, value, (shape, _) in zip(op.outputs, results, expected, strict=True):
            self.values[name] = value
            value.name = name
            if shape and value.shape and any(map(conflict, shape, value.shape)):
                self.binding.overridden = True  # a stored type has proved wrong, as after an edit of the inputs' shapes

    def _pass_on_sequences(self, results: Sequence[Value]) -> None:
        """A sequence keeps its members through an Identity, and into and out of a body that is no region."""
        sequences, node = self.context.sequences, results[0].producer
        assert node is not None
        for step in node.steps:
            if step.kind == "identity" and (source := step.inputs[0]) and source in sequences:
                sequences[step.outputs[0]] = sequences[source]

    def runs_of(self, op: Op) -> list[OpRun]:
        return [run[op] for run in self.runs if op in run]

    def _expected_types(self, op: Op) -> list[TensorType]:
        """What the run, or else the file, says of the op's outputs."""
        hints = self.net.hints
        types = [self._stored_type(hints[name]) if name in hints else _NO_TYPE for name in op.outputs]
        if self.runs and len(observed := {run.shapes for run in self.runs_of(op)}) == 1:
            ports, shapes = [port for port, name in enumerate(op.outputs) if name], observed.pop()
            if len(shapes) == len(ports):  # a run gives no shape for a sequence
                for port, shape in zip(ports, shapes, strict=True):
                    types[port] = TensorType(shape, types[port].dtype)
        return types

    def _stored_type(self, stored: TensorType) -> TensorType:
        """In a region, a stored size may hold for one trip alone."""
        return _rank_alone(stored) if self.in_region else self.binding.resolve(stored)


def _rank_alone(tensor_type: TensorType) -> TensorType:
    return tensor_type._replace(shape=(UNKNOWN,) * len(tensor_type.shape)) if tensor_type.shape else tensor_type


def _merged(first: TensorType, second: TensorType) -> TensorType:
    """What two accounts of one type say together. Where they differ, the first holds."""
    shape = second.shape if first.shape is None else first.shape
    if first.shape and second.shape and len(first.shape) == len(second.shape):
        shape = tuple(map(most_specific, first.shape, second.shape))
    return TensorType(shape, first.dtype or second.dtype)


def _shown_attributes(op: Op, weights: Mapping[str, Value]) -> dict[str, Any]:
    """The attributes as plain values. Two ops that have no steps are told apart by these alone."""
    attrs = {name: _plain(value) for name, value in op.attrs.items() if name not in weights}
    if op.domain or op.type not in ("If", "Loop", "Scan"):
        attrs |= {name: _plain(body) for name, body in op.bodies.items()}
    return attrs


def _plain(attribute: Any) -> Any:
    """What is too large to show is described, with a checksum."""
    if isinstance(attribute, Encoded):
        return f"data, checksum {zlib.crc32(attribute.message):08x}"
    if isinstance(attribute, Body):
        ops = [(op.key, op.inputs, op.outputs, _shown_attributes(op, {})) for op in attribute.ops]
        return f"a graph of {len(ops)} ops, checksum {zlib.crc32(repr(ops).encode()):08x}"
    if isinstance(attribute, Tensor):
        description = f"{attribute.dtype} {shape_text(attribute.dims)}"
        if not attribute.is_present:
            return description
        array = attribute.array()
        content = repr(array.tolist()).encode() if array.dtype == object else array.tobytes()
        return array.item() if array.size == 1 else f"{description}, checksum {zlib.crc32(content):08x}"
    return list(attribute) if isinstance(attribute, tuple) else attribute
