"""From a Network to a Graph: finds its inputs and outputs, chooses the batch size and lowers each function."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from graphconv.convert import (
    Array,
    Dim,
    Graph,
    GraphBuilder,
    GraphconvError,
    InputBinding,
    InputSpec,
    LoadOptions,
    Role,
    Scope,
    Shape,
    ShapeError,
    Source,
    TensorType,
    Value,
    check_tensor,
    in_data_flow_order,
    number,
    symbol,
)
from graphconv_nnabla.build import naming
from graphconv_nnabla.build.base_axis import SAVE_AGAIN, lost_base_axis
from graphconv_nnabla.build.roles import parameter_roles
from graphconv_nnabla.ops import lowering_of
from graphconv_nnabla.read import usage
from graphconv_nnabla.read.containers import read_weights
from graphconv_nnabla.read.loops import unrolled
from graphconv_nnabla.read.network import Function, Network, Port, Sizes, Variable

_UNDECLARED = Variable(None)
_BATCH = symbol("batch")


def build(network: Network, options: LoadOptions) -> Graph:
    options.refuse("train", "class_args", why="an nnabla network is a finished graph")
    if options.weights:
        variables = {name: v._replace(data=None) if v.is_parameter else v for name, v in network.variables.items()}
        network = replace(network, variables=variables, weights=read_weights(options.weights))
    graph = _Build(unrolled(network), options).graph()

    def read_again(types: Sequence[TensorType]) -> Graph:
        specs = (InputSpec(None, each.shape or (), each.dtype) for each in types)
        return replace(build(network, LoadOptions(tuple(specs))), title=graph.title)

    def read_open() -> Graph:
        return replace(build(network, replace(options, weights=None, keep_open=True)), title=graph.title)

    graph.source.read_again, graph.source.read_open = read_again, read_open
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
        self._binding = self._bind()
        self._batch = self._binding.sizes.get(_BATCH, _BATCH if options.keep_open else max(network.batch_size, 1))
        # Stored shapes hold for the stored inputs, at any batch size that the file leaves open.
        self._as_stored = [each.shape for each in self._binding.types] == [
            self._shape(x.variable) for x in self._inputs
        ]
        self._builder = GraphBuilder("nnabla", exact=network.exact and self._as_stored)

    def graph(self) -> Graph:
        for note in self._network.notes:
            self._builder.note(note)
        for scope, name in self._network.classes.items():
            self._builder.scope_class(scope, name)
        self._add_inputs()
        self._add_constants()
        self._add_parameters()
        for function, caller in zip(self._functions, naming.function_scopes(self._functions), strict=True):
            try:
                self._add_function(function, caller)
            except ShapeError as error:
                if self._options.inputs:
                    raise
                raise ShapeError(f"{error}. {SAVE_AGAIN}") from error
        self._add_outputs()
        if self._binding.open_batch:
            self._builder.note(f"The batch size is open, and counts as {self._batch} here. Set it with --shape.")
        source = Source()
        examples = [self._network.variables[port.variable].data for port in self._inputs]
        if self._as_stored and examples and all(examples):
            source.example = lambda: [fetch() for fetch in examples if fetch]
        return self._builder.finish(source, mode=self._network.mode)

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

    def _bind(self) -> InputBinding:
        """An input also answers to its full name, and to the name that the executor has for its data."""
        names = [naming.short_name(port.variable) for port in self._inputs]
        aliases = {alias: name for port, name in zip(self._inputs, names, strict=True) for alias in port if alias}
        aliases.update(zip(names, names, strict=True))
        specs = (spec._replace(name=aliases.get(spec.name or "", spec.name)) for spec in self._options.inputs)
        options = replace(self._options, inputs=tuple(specs))
        indices = usage.used_at(self._functions, usage.index_places)
        declared = [
            (name, _input_type(self._network.variables[port.variable], port.variable in indices, spec))
            for port, name, spec in zip(self._inputs, names, options.bind(names), strict=True)
        ]
        binding = InputBinding(declared, options, default_batch=max(self._network.batch_size, 1))
        binding.notes.clear()  # the only one is on the batch, which has no name here and so is worded apart
        return binding

    def _shape(self, name: str) -> Shape | None:
        return _with_batch(self._network.variables.get(name, _UNDECLARED).shape, self._batch)

    def _add_inputs(self) -> None:
        values = self._builder.inputs(self._binding)
        self._values.update(zip((port.variable for port in self._inputs), values, strict=True))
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
            variable = self._parameters[name]
            shape = variable.shape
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
            lowering_of(function, inputs, types, self._batch),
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


def _with_batch(shape: Sizes | None, batch: Dim) -> Shape | None:
    if shape is None or -1 not in shape:
        return shape
    return tuple(batch if dim == -1 else dim for dim in shape)


def _input_type(variable: Variable, is_index: bool, spec: InputSpec | None) -> TensorType:
    """A file stores no dtypes, so the user's choice or else the input's use decides."""
    dtype = variable.dtype or "float32"
    if spec and spec.dtype and spec.array is None:
        dtype = spec.dtype
    elif is_index and dtype.startswith("float"):
        dtype = "int32"
    return TensorType(None if spec and not variable.shape else _with_batch(variable.shape, _BATCH), dtype)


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
