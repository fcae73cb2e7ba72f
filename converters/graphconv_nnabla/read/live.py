"""Walks nnabla's computation graph back from its variables.

nnabla makes a new Python wrapper on each access, so variables and functions are told apart by `==`, never by `is`.
"""

import inspect
import threading
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cache, partial
from typing import Any

import nnabla as nn
import numpy as np

from graphconv.convert import Array, GraphconvError, Namespace, Role, Scope
from graphconv_nnabla.read import usage
from graphconv_nnabla.read.modules import calls_watched, class_names, state_kept
from graphconv_nnabla.read.network import Executor, Function, Network, Port, Variable
from graphconv_nnabla.read.signatures import plain_arguments

_TRACING = threading.RLock()
"""nnabla keeps the current parameter scope in a global variable, so two modules cannot be called at once."""


def network_behind(leaves: Sequence[Any], names: Sequence[str], model: Any = None) -> Network:
    """All that computed `leaves`. Whatever is neither computed nor a parameter is an input."""
    for leaf in leaves:
        if not isinstance(leaf, nn.Variable):
            raise GraphconvError(f"a {type(leaf).__name__} is no nnabla.Variable; try graphconv.load")
    if model is not None and not hasattr(model, "get_parameters"):
        raise GraphconvError(f"a {type(model).__name__} has no nnabla parameters to name; leave out model=")
    walk = _Walk()
    walk.visit(leaves)
    network = walk.network(list(zip(names, leaves, strict=True)), _parameter_names(model))
    network.classes = class_names(model) if isinstance(model, nn.Module) else {}
    return network


def traced_network(module: Any, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Network:
    """Call a module. Its arguments are the inputs, and any other variable that is no parameter is a constant."""
    if not isinstance(module, nn.Module):
        raise GraphconvError(f"a {type(module).__name__} is no nnabla.Module; try graphconv.load")
    args, kwargs = list(map(_as_variable, args)), {name: _as_variable(value) for name, value in kwargs.items()}
    try:
        given = inspect.signature(module.call).bind(*args, **kwargs).arguments
        walk = _Walk(dict(_variables_in(given, "")))

        def visit(values: Any, scope: Scope) -> None:
            walk.visit([variable for variable, _ in _variables_in(values, "")], scope)

        with _TRACING, calls_watched(module, visit), state_kept(module):
            result = module(*args, **kwargs)
    except Exception as error:
        raise GraphconvError(f"{type(module).__name__} raised {type(error).__name__}: {error}") from error
    prefix = "" if isinstance(result, dict) else "output"
    outputs = [(name, variable) for variable, name in _variables_in(result, prefix)]
    if not outputs:
        raise GraphconvError(f"{type(module).__name__} returned no nnabla.Variable")
    walk.visit([variable for _, variable in outputs])
    network = walk.network(outputs, _parameter_names(module), module.get_parameters().values())
    network.mode = "train" if module.__dict__.get("training", True) else "eval"
    network.classes = class_names(module)
    return network


def _as_variable(value: Any) -> Any:
    if isinstance(value, nn.ProtoVariable):
        return nn.Variable(value.shape)
    if isinstance(value, nn.NdArray):
        value = value.get_data("r")
    return nn.Variable.from_numpy_array(value) if isinstance(value, np.ndarray) else value


def _variables_in(value: Any, name: str) -> Iterator[tuple[Any, str]]:
    """The variables in nested lists and dicts, each named after its place."""
    if isinstance(value, nn.Variable):
        yield value, name
    elif isinstance(value, Mapping | list | tuple):
        for key, member in value.items() if isinstance(value, Mapping) else enumerate(value):
            yield from _variables_in(member, f"{name}_{key}" if name else str(key))


def _parameter_names(model: Any) -> dict[Any, str]:
    """Map each parameter's data to its name, since a frozen parameter shares its data with the registered one.

    The parameters of a module are not registered, so they come from `model`.
    """
    names = {}
    scopes = [("", nn.parameter.get_current_parameter_scope())]
    for prefix, scope in scopes:  # several times faster than `nn.get_parameters`
        for name, member in scope.items():
            if isinstance(member, dict):
                scopes.append((f"{prefix}{name}/", member))
            else:
                names[member.data] = prefix + name
    if model is not None:
        names.update((each.data, name) for name, each in model.get_parameters(grad_only=False).items())
    return names


def _stored_values(data: Any) -> Array:
    """The elements of an NdArray, without a copy. Only reading is asked for, so a device keeps its own."""
    return np.asarray(data.get_data("r"))


@cache
def _dtype_name(type: Any) -> str | None:
    """nnabla computes with NumPy's doubles as with floats."""
    return None if type == np.float64 else np.dtype(type).name


def _leaf(variable: Any, is_parameter: bool) -> Variable:
    data = variable.data
    if not data.modification_count:  # it was never given values
        return Variable(variable.shape, is_parameter)
    try:
        dtype = _dtype_name(data.dtype)
    except RuntimeError:  # one that is filled with a number has no type until it is read
        dtype = None
    return Variable(variable.shape, is_parameter, (), dtype, partial(_stored_values, data), variable.need_grad)


def _looks_like_a_parameter(variable: Any, is_at_layer: bool) -> bool:
    """It has values, and shows at least two of three signs."""
    signs = [variable.need_grad, variable.name, is_at_layer]
    return bool(variable.data.modification_count) and sum(map(bool, signs)) >= 2


class _Walk:
    """Collects functions, producers first. With `inputs`, it stops at those variables."""

    def __init__(self, inputs: Mapping[Any, str] | None = None) -> None:
        self._inputs = inputs
        self._ids: dict[Any, str] = {}
        self._variables: dict[str, Variable] = {}
        self._leaves: dict[str, Any] = {}
        self._functions: list[Function] = []
        for variable in inputs or ():
            self._leaves[self._identify(variable)] = variable

    def visit(self, variables: Iterable[Any], scope: Scope = ()) -> None:
        stack: list[tuple[Any, Any, Any]] = [(variable, None, None) for variable in reversed(list(variables))]
        while stack:
            variable, function, inputs = stack.pop()
            if variable in self._ids:
                continue
            if function is not None:
                self._add(function, inputs, scope)
            elif (function := variable.parent) is None:
                self._leaves[self._identify(variable)] = variable
            else:
                inputs = function.inputs
                stack.append((variable, function, inputs))
                stack += [(each, None, None) for each in reversed(inputs)]

    def network(
        self, outputs: Sequence[tuple[str, Any]], known: Mapping[Any, str], unused: Iterable[Any] = ()
    ) -> Network:
        """`known` names the parameters by their data."""
        self.visit(unused)
        names = self._name_leaves(known)
        variables = {name: each for name, each in self._variables.items() if name not in self._leaves}
        for key, (name, role) in names.items():
            variables[name] = _leaf(self._leaves[key], role is Role.PARAMETER)

        def named(key: str) -> str:
            return names[key][0] if key in names else key

        functions = [
            Function("", each.type, tuple(map(named, each.inputs)), each.outputs, each.args, scope=each.scope)
            for each in self._functions
        ]
        results = tuple(Port(named(self._ids[variable]), label=name) for name, variable in outputs)
        executor = Executor("", tuple(Port(name) for name, role in names.values() if role is Role.INPUT), results, {})
        return Network("", variables, functions, executor=executor, exact=True)

    def _name_leaves(self, known: Mapping[Any, str]) -> dict[str, tuple[str, Role]]:
        """Of a parameter that is registered nowhere, only its last name and its place at a layer are left."""
        space = Namespace(known.values())
        parameters = dict(known)
        at_layers = usage.used_at(self._functions, usage.weight_places)
        idle = usage.used_at(self._functions, usage.idle_places)
        names = {}
        for key, variable in self._leaves.items():
            data = variable.data
            if self._inputs and variable in self._inputs:
                names[key] = space.claim(self._inputs[variable]), Role.INPUT
            elif data in parameters or _looks_like_a_parameter(variable, key in at_layers):
                if data not in parameters:
                    parameters[data] = space.claim(variable.name or "parameter")
                names[key] = parameters[data], Role.PARAMETER
            elif key in idle or (data.modification_count and (key in at_layers or self._inputs is not None)):
                names[key] = space.claim(variable.name or "constant"), Role.CONSTANT
            else:
                names[key] = space.claim(variable.name or "input"), Role.INPUT
        return names

    def _identify(self, variable: Any) -> str:
        key = self._ids[variable] = f"@{len(self._variables)}"
        self._variables[key] = Variable(variable.shape)
        return key

    def _add(self, function: Any, inputs: Sequence[Any], scope: Scope) -> None:
        info = function.info
        reads = tuple(self._ids[variable] for variable in inputs)
        writes = tuple(self._identify(variable) for variable in function.outputs)
        self._functions.append(Function("", info.type_name, reads, writes, plain_arguments(info.args), (), scope))
