"""Feeds a model's inputs, tensors and ops to the graph builder."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from graphconv.convert import GraphBuilder, LoadOptions, Meaning
from graphconv.errors import GraphconvError, ShapeError
from graphconv.ir import Dim, Graph, Role, TensorType, Value, conflict, shape_text
from graphconv_onnx.build.control import FLOWS, foreign_body
from graphconv_onnx.build.inputs import Binding
from graphconv_onnx.build.roles import StoredRoles
from graphconv_onnx.build.scopes import Scopes
from graphconv_onnx.ops import Context
from graphconv_onnx.ops.definitions import meaning_of, merged
from graphconv_onnx.ops.extensions.quantized import unpacked
from graphconv_onnx.read.linking import Net, link
from graphconv_onnx.read.model import Body, Encoded, Model, Op
from graphconv_onnx.read.tensors import Tensor
from graphconv_onnx.run.runtime import Runtime

_NO_HINT = TensorType()


def translate(model: Model, options: LoadOptions) -> Graph:
    if options.weights:
        raise GraphconvError("an ONNX model brings its own weights, in the file or beside it; leave --weights out")
    if options.network:
        raise GraphconvError("an ONNX model holds one network; leave --network out")
    net = link(model)
    binding = Binding(net.graph.inputs, options)
    builder = GraphBuilder("onnx")
    walk = Walk(builder, net, binding, Context(net.opsets))
    for info, input_type in zip(net.graph.inputs, binding.types, strict=True):
        walk.values[info.name] = builder.input(info.name, *input_type)
    _add_stored(net, builder, walk.values)
    try:
        results = walk.body(net.graph)
    except ShapeError as error:
        advice = "check --shape against the net" if options.inputs else "if the net is sound, give its --shape"
        raise ShapeError(f"{error}; {advice}") from error
    for info, value in zip(net.graph.outputs, results, strict=True):
        builder.output(value, info.name)
    for note in (*model.notes, *binding.notes):
        builder.note(note)
    graph = builder.finish()
    graph.open_batch = binding.open_batch
    graph.runner = Runtime(net, walk.values, walk.taken)
    return graph


def _add_stored(net: Net, builder: GraphBuilder, values: dict[str, Value]) -> None:
    roles = StoredRoles(net)
    scopes = Scopes(net, roles)
    missing: dict[str, None] = {}
    for name, tensor in net.stored.items():
        role = roles.of(name)
        if role is Role.PARAMETER and name in roles.readers:
            tensor = unpacked(tensor, name, roles.readers[name].op)
        scope, label = scopes.of_stored(name)
        data = tensor.array if tensor.is_present else None
        values[name] = builder.stored(role, name, TensorType(tensor.dims, tensor.dtype), data, scope=scope, label=label)
        if tensor.location is not None and data is None:
            missing[tensor.location] = None
    if missing:
        more = f" and {len(missing) - 1} more" if len(missing) > 1 else ""
        builder.note(f"The weights' side file {next(iter(missing))}{more} is not at hand, so the net cannot be run.")


def _plain(attribute: Any) -> Any:
    if isinstance(attribute, Tensor):
        if attribute.size == 1 and attribute.is_present:
            return attribute.array().item()
        return f"{attribute.dtype} {shape_text(attribute.dims)}"
    return list(attribute) if isinstance(attribute, tuple) else attribute


@dataclass(slots=True)
class Walk:
    """One pass over a body."""

    builder: GraphBuilder
    net: Net
    binding: Binding
    context: Context
    values: dict[str, Value] = field(default_factory=dict)
    taken: dict[Op, Body] = field(default_factory=dict)
    """The branch of each If whose condition is known."""
    repeats: Dim = 1
    is_trial: bool = False

    def repeated(self, times: Dim) -> Walk:
        return replace(self, repeats=self.repeats * times)

    def trial(self) -> Walk:
        """A walk that only finds out shapes: its nodes are thrown away, and it fails on no misfit."""
        return replace(self, builder=GraphBuilder("onnx"), taken={}, repeats=0, is_trial=True)

    def body(self, body: Body) -> list[Value]:
        for op in body.ops:
            inputs = [self.values[name] if name else None for name in op.inputs]
            if not op.bodies:
                self.add(op, inputs, *meaning_of(self.context, op, inputs))
            elif not (op.key in FLOWS and FLOWS[op.key](self, op, inputs)):
                inner = [value for each in op.bodies.values() for value in foreign_body(self, op, each, inputs)]
                self.add(op, [*inputs, *inner], None)
        return [self.values[info.name] for info in body.outputs]

    def add(
        self, op: Op, inputs: Sequence[Value | None], meaning: Meaning | None, inferred: Sequence[TensorType] = ()
    ) -> None:
        """Add the op's node. Its stored and `inferred` output types fill in what the meaning leaves open."""
        stored = (self.net.hints.get(name, _NO_HINT) for name in op.outputs)
        hints = [self.binding.hint(each, varies=self.repeats != 1) for each in stored]
        if inferred:
            hints = [merged(*pair) for pair in zip(inferred, hints, strict=True)]
        attrs = {name: _plain(value) for name, value in op.attrs.items() if not isinstance(value, Body | Encoded)}
        results = self.builder.op(
            op.type, inputs, meaning, outputs=hints, attrs=attrs, scope=op.scope, name=op.label, repeats=self.repeats
        )
        for name, value, hint in zip(op.outputs, results, hints, strict=True):
            self.values[name] = value
            value.name = name
            if hint.shape and value.shape and any(map(conflict, hint.shape, value.shape)):
                self.binding.distrust()
