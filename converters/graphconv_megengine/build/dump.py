"""From a decoded dump to a Graph."""

import re
from collections.abc import Hashable, Sequence
from dataclasses import replace
from typing import Any

from graphconv.convert import Emitter, Graph, GraphBuilder, LoadOptions, Role, Scope, TensorType, Value
from graphconv_megengine.build.inputs import Inputs
from graphconv_megengine.build.naming import find_scopes, given_name, parse
from graphconv_megengine.build.roles import Purpose, Purposes, may_be_merged
from graphconv_megengine.ops import OPERATORS
from graphconv_megengine.ops.quantization import Scales
from graphconv_megengine.read.model import Dump, Operator, Var
from graphconv_megengine.read.tensors import Tensor

_MOST_WEIGHTS = 7
"""No layer has more inputs."""


def build(dump: Dump, options: LoadOptions) -> Graph:
    return _Translation(_without_self_checks(dump)).run(options)


def _without_self_checks(dump: Dump) -> Dump:
    """A dump with test cases ends in `AssertEqual(expected, actual, error)`. The net ends at `actual`."""
    checks = {
        var: var.owner.inputs[1] for _, var in dump.outputs if var.owner.type == "AssertEqual" and var.owner.inputs[1:]
    }
    if not checks:
        return dump
    outputs = [(checks[var].name, checks[var]) if var in checks else (name, var) for name, var in dump.outputs]
    needed = {var.owner for _, var in outputs}
    for operator in reversed(dump.operators):
        if operator in needed:
            needed.update(var.owner for var in operator.inputs)
            for var in operator.outputs:
                var.readers = [(reader, slot) for reader, slot in var.readers if reader in needed]
    return replace(dump, operators=[operator for operator in dump.operators if operator in needed], outputs=outputs)


def _inputs(dump: Dump) -> dict[Var, Tensor]:
    """The file lists inputs as they are first used. Default names keep the order of the arguments."""
    found = {
        var: var.tensor for operator in dump.operators if operator.is_input for var in operator.outputs if var.tensor
    }
    if all(re.fullmatch(r"arg_\d{1,9}", tensor.name) for tensor in found.values()):
        return dict(sorted(found.items(), key=lambda item: int(item[1].name[4:])))
    return found


class _Translation:
    def __init__(self, dump: Dump) -> None:
        self._dump = dump
        self._builder = GraphBuilder("megengine")
        self._scales = Scales()
        self._values: dict[Hashable, Value] = {}
        self._results = {var for _, var in dump.outputs}
        self._purposes = Purposes(dump)
        self._stored_inputs = {
            (operator, slot): self._purposes.of(var, operator, slot)
            for operator in dump.operators
            for slot, var in enumerate(operator.inputs)
            if var.is_stored
        }
        weights: dict[Operator, list[Var]] = {}
        for (operator, slot), purpose in self._stored_inputs.items():
            if purpose.role is Role.PARAMETER:
                weights.setdefault(operator, []).append(operator.inputs[slot])
        self._scopes = find_scopes(dump, weights)

    def run(self, options: LoadOptions) -> Graph:
        found = _inputs(self._dump)
        inputs = Inputs(self._builder, self._scales, list(found.values()), options)
        self._values.update(zip(found, inputs.values, strict=True))
        with inputs.blamed():
            for operator in self._dump.operators:
                if not (operator.outputs and operator.outputs[0].tensor):
                    self._add_operator(operator, trusted=not inputs.reshaped)
        for name, var in self._dump.outputs:
            self._builder.output(self._value(var), name if parse(name) else "output")
        if any(var.name.startswith("fuse():") for operator in self._dump.operators for var in operator.outputs):
            self._builder.note("The dump was optimised for inference: norms may be folded into the layers before them.")
        graph = self._builder.finish()
        loaders = [case.data for x in inputs.traced if (case := self._dump.example.get(x.name)) and case.data]
        if loaders and len(loaders) == len(found) and not inputs.reshaped:
            graph.source.example = lambda: [load() for load in loaders]
        return graph

    def _add_operator(self, operator: Operator, trusted: bool) -> None:
        """`trusted` says that the stored shapes hold."""
        inputs = [
            self._value(var, self._stored_inputs.get((operator, slot))) for slot, var in enumerate(operator.inputs)
        ]
        # Scratch space and saved statistics are outputs too, which nothing reads.
        keeps_all = operator.type == "Split"
        ports = [port for port, var in enumerate(operator.outputs) if keeps_all or var.readers or var in self._results]
        outputs = [operator.outputs[port] for port in ports]

        def lowering(emit: Emitter) -> Sequence[Value | None]:
            results = self._scales.apply(emit, operator.type, inputs, operator.params, operator.output_dtype)
            first = len(operator.outputs) - 1 if operator.type == "BatchNorm" else 0
            by_port = dict(enumerate(results, first))
            return [by_port.get(port) for port in ports]

        dtype = operator.output_dtype.name if operator.output_dtype else inputs[0].dtype if inputs else None
        name = given_name(outputs[0]) if outputs and outputs[0] not in self._results else None
        values = self._builder.op(
            operator.type,
            inputs,
            lowering if operator.type in OPERATORS else None,
            outputs=[TensorType(var.shape if trusted else None, dtype) for var in outputs],
            attrs=_shown(operator),
            scope=self._scopes.get(operator),
            name=name.last if name else None,
            label=operator.label,
        )
        self._scales.pass_on(inputs, [value for value in values if value not in self._scales])
        self._values.update(zip(outputs, values, strict=True))

    def _value(self, var: Var, purpose: Purpose | None = None) -> Value:
        """A stored tensor is added when first read, once for each layer that it serves."""
        tensor = var.tensor
        if tensor is None or var.owner.is_input:
            return self._values[var]
        purpose = purpose or self._purposes.of(var)
        layer = self._layer(var, purpose)
        key = (var, purpose.role, layer)
        if key not in self._values:
            scope, label = self._place(var, purpose, merged=layer is not None)
            name = ".".join((*(scope or ()), label)) if scope is not None else ""
            value = self._builder.stored(purpose.role, name, tensor.type, tensor.data, scope=scope, label=label)
            self._values[key] = self._scales.note(value, tensor.dtype)
        return self._values[key]

    def _layer(self, var: Var, purpose: Purpose) -> Hashable:
        """What tells apart the tensors that were stored as one because they are equal; None if there is only one."""
        if purpose.layer is None or len(var.readers) < 2 or not may_be_merged(var):
            return None
        weights = [each for each in purpose.layer.inputs[:_MOST_WEIGHTS] if each.is_stored]
        # Calls of one layer read the same weights. Untrained norms all do, so only their scopes tell them apart.
        if purpose.layer.type.endswith("Norm") and (
            purpose.layer.type != "BatchNorm" or len(set(weights)) < len(weights)
        ):
            return purpose.label, self._scopes.get(purpose.layer) or purpose.layer
        return purpose.label, *weights

    def _place(self, var: Var, purpose: Purpose, merged: bool) -> tuple[Scope | None, str]:
        if purpose.role is Role.CONSTANT:
            return None, "const"
        name = given_name(var)
        if merged and purpose.layer in self._scopes:
            return self._scopes[purpose.layer], purpose.label
        if name and not merged:
            return name
        reader = purpose.layer or (var.readers[0][0] if var.readers else var.owner)
        return self._scopes.get(reader), purpose.label or "weight"


def _shown(operator: Operator) -> dict[str, Any]:
    if operator.output_dtype is None:
        return operator.params
    dtype, quantization = operator.output_dtype
    return {**operator.params, "dtype": dtype, **(quantization._asdict() if quantization else {})}
