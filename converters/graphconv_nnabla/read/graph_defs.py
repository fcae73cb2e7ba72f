"""Converts objects that hold a graph by names: those of `nnabla.graph_def`, and any other with the same members.

They are only read. nnabla's own `as_proto` would rewrite their shapes in place.
"""

from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from graphconv.convert import Array, GraphconvError
from graphconv_nnabla.read.network import Executor, Function, Network, Port, Project, Variable
from graphconv_nnabla.read.signatures import SIGNATURES, plain_arguments


def project_of(thing: Any) -> Project:
    """From a ProtoGraph, a ProtoNetwork or its like, an NnpLoader, an NnpNetwork or a Variable."""
    kinds = {cls.__name__ for cls in type(thing).__mro__ if cls.__module__.partition(".")[0] == "nnabla"}
    if "Variable" in kinds:
        from graphconv_nnabla.read.live import network_behind

        return Project([network_behind([thing], ["output"])])
    if "NnpLoader" in kinds:
        return _of_graph(thing.g)
    if "ProtoGraph" in kinds:
        return _of_graph(thing)
    if "NnpNetwork" in kinds:
        built_for = next((each.shape[0] for each in thing.inputs.values() if each.shape), 0)
        return Project([replace(_network(thing.proto_network, {}), batch_size=built_for)])
    if "ProtoNetwork" in kinds:
        owner = thing.owner()  # a weak reference
        return Project([_network(thing, {} if owner is None else owner.get_parameters())])
    if kinds:
        raise GraphconvError(f"a {type(thing).__name__} holds no graph; for a module, use graphconv.trace")
    try:
        return Project([_network(thing, {})])
    except (AttributeError, KeyError, TypeError, ValueError) as error:
        raise GraphconvError(
            "a graph definition needs variables and parameters by name, each with a shape, and functions by name, "
            f"each with a type, inputs and outputs ({type(error).__name__}: {error})"
        ) from error


def _of_graph(graph: Any) -> Project:
    parameters = graph.get_parameters()
    return Project(
        [_network(network, parameters) for network in graph.networks.values()],
        [_executor(executor) for executor in graph.executors.values()],
    )


def _executor(executor: Any) -> Executor:
    from graphconv_nnabla.read import binary, messages

    return messages.executor(binary.parse_executor(executor.proto.SerializeToString()))


def _network(source: Any, parameters: Mapping[str, Any]) -> Network:
    """`parameters` are the live variables of the graph that owns the network."""
    given = source.inputs if isinstance(source.inputs, Mapping) else {}
    variables = {name: _variable(each) for name, each in {**source.variables, **given}.items()}
    for name, each in source.parameters.items():
        variables[name] = _variable(each)._replace(is_parameter=True)
    loops = dict(getattr(source, "repeat_info", {}))

    def weights(name: str, _shape: object) -> Any:
        described = source.parameters.get(name)
        holders = (parameters.get(name), getattr(described, "variable_instance", None), described)
        return next((partial(_values, each) for each in holders if "d" in dir(each)), None)

    return Network(
        str(getattr(source, "name", None) or ""),
        variables,
        [_function(name, each) for name, each in source.functions.items()],
        int(getattr(source, "batch_size", None) or 0),
        loops,
        None if loops else Executor("", tuple(map(Port, source.inputs)), (), {}),
        weights,
        exact=not any(each.shape is None or -1 in each.shape for each in variables.values()),
    )


def _values(variable: Any) -> Array:
    return np.asarray(variable.d, np.float32)


def _variable(described: Any) -> Variable:
    shape = described["shape"] if isinstance(described, Mapping) else described.shape
    return Variable(tuple(map(int, shape)), loops=tuple(getattr(described, "repeat_id", ())))


def _function(name: str, described: Any) -> Function:
    members = described if isinstance(described, Mapping) else vars(described)
    args = members.get("args") or {}
    if loop := members.get("repeat_param") or members.get("recurrent_param"):
        args = args or {key: getattr(loop, key) for key in SIGNATURES.get(members["type"], ()) if hasattr(loop, key)}
    inputs, outputs, loops = members["inputs"], members["outputs"], members.get("repeat_id", ())
    return Function(str(name), str(members["type"]), tuple(inputs), tuple(outputs), plain_arguments(args), tuple(loops))
