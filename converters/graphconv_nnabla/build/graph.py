"""From a Network to a Graph: finds its inputs and outputs, settles the batch size and spells each function."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from graphconv.convert import GraphBuilder, InputSpec, LoadOptions, in_data_flow_order
from graphconv.errors import GraphconvError, ShapeError
from graphconv.ir import Array, Graph, Role, Scope, TensorType, Value, shape_text
from graphconv.ir.limits import check_tensor
from graphconv.ops import number
from graphconv_nnabla.build import naming
from graphconv_nnabla.build.base_axis import SAVE_AGAIN, lost_base_axis
from graphconv_nnabla.build.roles import parameter_roles
from graphconv_nnabla.ops import meaning_of
from graphconv_nnabla.read import usage
from graphconv_nnabla.read.loops import unrolled
from graphconv_nnabla.read.network import Function, Network, Port, Sizes, Variable

_UNDECLARED = Variable(None)


def build(network: Network, options: LoadOptions) -> Graph:
    if options.weights:
        from graphconv_nnabla.read.containers import read_weights

        variables = {name: v._replace(data=None) if v.is_parameter else v for name, v in network.variables.items()}
        network = replace(network, variables=variables, weights=read_weights(options.weights))
    graph = _Build(unrolled(network), options).graph()

    def reshaped(types: Sequence[TensorType]) -> Graph:
        specs = (InputSpec(None, tuple(map(number, each.shape or ())), each.dtype) for each in types)
        return replace(build(network, LoadOptions(tuple(specs))), title=graph.title)

    graph.reshaped = reshaped
    return graph


class _Build:
    def __init__(self, network: Network, options: LoadOptions) -> None:
        self._network = network
        self._options = options
        self._values: dict[str, Value] = {}
        self._layers: dict[Scope, str] = {}  # the first function to read each scope's weights
        self._written = _written(network.functions)
        leaves = {name: each for name, each in network.variables.items() if name not in self._written}
        self._functions = in_data_flow_order(
            network.functions, lambda f: f.inputs, lambda f: f.outputs, leaves, lambda f: f.name or f.type
        )
        self._read = {name for function in self._functions for name in function.inputs}
        self._parameters = {name: each for name, each in leaves.items() if each.is_parameter}
        self._inputs, self._constants = self._sort_buffers(leaves)
        self._specs = self._bind()
        self._given_batch = self._find_batch()
        self._batch = self._given_batch or max(network.batch_size, 1)
        # Stored shapes hold for the stored inputs, at any batch size that the file leaves open.
        self._as_stored = all(
            spec is None or spec.shape == self._shape(port.variable)
            for port, spec in zip(self._inputs, self._specs, strict=True)
        )
        self._builder = GraphBuilder("nnabla", exact=network.exact and self._as_stored)

    def graph(self) -> Graph:
        for note in self._network.notes:
            self._builder.note(note)
        self._add_inputs()
        self._add_constants()
        self._add_parameters()
        for function, scope in zip(self._functions, naming.function_scopes(self._functions), strict=True):
            try:
                self._add_function(function, scope)
            except ShapeError as error:
                if self._options.inputs:
                    raise
                raise ShapeError(f"{error}. {SAVE_AGAIN}") from error
        self._add_outputs()
        graph = self._builder.finish()
        graph.classes.update(self._network.classes)
        graph.mode = self._network.mode
        graph.open_batch = self._has_open_batch() and not self._given_batch
        if graph.open_batch:
            graph.notes.append(f"The batch size is open, and counts as {self._batch} here. Set it with --shape.")
        examples = [self._network.variables[port.variable].data for port in self._inputs]
        if self._as_stored and examples and all(examples):
            graph.example = lambda: [fetch() for fetch in examples if fetch]
        return graph

    def _sort_buffers(self, leaves: dict[str, Variable]) -> tuple[list[Port], list[str]]:
        """The inputs, the executor's first, and the buffers that hold fixed values."""
        executor = self._network.executor
        ports = {port.variable: port for port in executor.inputs} if executor else {}
        for name in ports:
            if name not in self._network.variables:
                raise GraphconvError(f"the executor feeds {name!r}, which the network does not have")
        inputs = [port for name, port in ports.items() if name in leaves and name not in self._parameters]
        constants = []
        idle = usage.used_at(self._functions, usage.idle_places)
        for name, variable in leaves.items():
            if name in self._read and name not in ports and not variable.is_parameter:
                if variable.data or name in idle or (executor and name in executor.fills):
                    constants.append(name)
                else:
                    inputs.append(Port(name))
        return inputs, constants

    def _bind(self) -> list[InputSpec | None]:
        """An input also answers to its full name, and to the name that the executor has for its data."""
        names = [naming.short_name(port.variable) for port in self._inputs]
        aliases = {alias: name for port, name in zip(self._inputs, names, strict=True) for alias in port if alias}
        aliases.update(zip(names, names, strict=True))
        specs = (spec._replace(name=aliases.get(spec.name or "", spec.name)) for spec in self._options.inputs)
        return replace(self._options, inputs=tuple(specs)).bind(names)

    def _stored_shapes(self) -> list[Sizes]:
        return [self._network.variables[port.variable].shape or () for port in self._inputs]

    def _has_open_batch(self) -> bool:
        return any(-1 in shape for shape in self._stored_shapes())

    def _find_batch(self) -> int | None:
        for stored, spec in zip(self._stored_shapes(), self._specs, strict=True):
            if spec and -1 in stored[: len(spec.shape)]:
                return spec.shape[stored.index(-1)]
        return None

    def _shape(self, name: str) -> Sizes | None:
        shape = self._network.variables.get(name, _UNDECLARED).shape
        return shape if shape is None or -1 not in shape else tuple(self._batch if d == -1 else d for d in shape)

    def _add_inputs(self) -> None:
        indices = usage.used_at(self._functions, usage.index_places)
        for port, spec in zip(self._inputs, self._specs, strict=True):
            name, stored = naming.short_name(port.variable), self._shape(port.variable)
            if spec and stored and len(spec.shape) != len(stored):
                raise GraphconvError(
                    f"the input {name} is {shape_text(stored)}, so it cannot be {shape_text(spec.shape)}; "
                    f"give {len(stored)} dimensions"
                )
            dtype = self._network.variables[port.variable].dtype or "float32"
            if port.variable in indices and dtype.startswith("float"):
                dtype = "int32"
            if spec and spec.dtype and spec.array is None:
                dtype = spec.dtype
            self._values[port.variable] = self._builder.input(name, spec.shape if spec else stored, dtype)
        executor = self._network.executor
        fed = set(executor.inputs if executor else ())
        if fed and (unfed := [port for port in self._inputs if port not in fed]):
            self._builder.note(
                f"The executor does not feed {', '.join(naming.short_name(port.variable) for port in unfed[:5])}, "
                "so it counts as an input. nnabla saves a constant that is no parameter without its values."
            )

    def _add_constants(self) -> None:
        fills = self._network.executor.fills if self._network.executor else {}
        for name in self._constants:
            variable = self._network.variables[name]
            type = TensorType(self._shape(name), variable.dtype or "float32")
            data = variable.data or partial(_filled, type, fills.get(name, 0.0))
            label = naming.short_name(name)
            self._values[name] = self._builder.stored(Role.CONSTANT, name, type, data, label=label)

    def _add_parameters(self) -> None:
        roles = parameter_roles(self._parameters, self._functions)
        for name, (scope, label) in naming.parameter_places(self._parameters).items():
            variable, shape = self._parameters[name], self._shape(name)
            data = variable.data or (None if shape is None else self._network.weights(name, shape))
            type = TensorType(shape, variable.dtype or "float32")
            self._values[name] = self._builder.stored(roles[name], name, type, data, scope=scope or None, label=label)
            self._values[name].trainable = variable.trainable
        absent = [name for name in self._parameters if name in self._read and self._values[name].data is None]
        if absent and self._options.weights and len(absent) == len(self._read.intersection(self._parameters)):
            raise GraphconvError(
                f"{self._options.weights} has none of the network's parameters, such as {absent[0]}; "
                "check that it belongs to this model"
            )
        if absent and len(absent) < len(self._read.intersection(self._parameters)):
            self._builder.note(f"The weights lack {len(absent)} of the network's parameters, such as {absent[0]}.")

    def _add_function(self, function: Function, caller: Scope | None) -> None:
        inputs = [self._values[name] for name in function.inputs]
        if self._as_stored and not self._network.exact and (axis := lost_base_axis(function, inputs)):
            function = function._replace(args={**function.args, "base_axis": axis})
            self._builder.note(f"Where base_axis contradicts a layer's weight, the weight decides. {SAVE_AGAIN}")
        types = [TensorType(self._shape(name) if self._as_stored else None, None) for name in function.outputs]
        home = next((x.producer.scope for x in reversed(inputs) if x.is_weight and x.producer), None)
        # A layer joins its weights, unless they are another module's. The core places a second kind of reader.
        scope = caller
        if home and home[: len(caller or ())] == (caller or ()):
            scope = home if self._layers.setdefault(home, function.type) == function.type else None
        outputs = self._builder.op(
            function.type,
            inputs,
            meaning_of(function, inputs, types, self._batch),
            outputs=types,
            attrs=function.args,
            scope=scope,
            name=naming.authored_name(function, home),
        )
        for name, value in zip(function.outputs, outputs, strict=True):
            value.name, value.dtype = name, value.dtype or "float32"
            self._values[name] = value

    def _add_outputs(self) -> None:
        executor = self._network.executor
        ports = executor.outputs if executor and executor.outputs else self._unread_results()
        taken = {function.name for function in self._functions}
        for port in ports:
            if port.variable not in self._values:
                raise GraphconvError(f"the output {port.variable!r} is made by nothing in the network")
            # Console gives a function and its result one name, and calls the prediction y'.
            label = port.alias.rstrip("'") if port.variable in taken else port.label
            self._builder.output(self._values[port.variable], label or naming.short_name(port.variable))

    def _unread_results(self) -> list[Port]:
        """What nothing reads, but for the spare results of a function whose others are read, as an LSTM's states."""
        used = (function for function in self._functions if not self._read.isdisjoint(function.outputs))
        unread = self._written.keys() - self._read - {name for function in used for name in function.outputs}
        return [Port(name) for name in self._network.variables | self._written if name in unread]


def _written(functions: Sequence[Function]) -> dict[str, Variable]:
    written = {}
    for function in functions:
        for name in function.outputs:
            if name in written:
                raise GraphconvError(f"{function.name} writes {name!r}, which another function writes too")
            written[name] = _UNDECLARED
    return written


def _filled(type: TensorType, value: float) -> Array:
    check_tensor(Value(*type))
    return np.full([number(dim) for dim in type.shape or ()], value, np.float32)
