"""Builds the graph of a live object."""

import inspect
from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np

from graphconv.convert import Array, Graph, GraphconvError, InputSpec, LoadOptions, NeedsShapesError, TensorType
from graphconv_tensorflow.build.models import build_keras
from graphconv_tensorflow.build.nets import build_net
from graphconv_tensorflow.read import live
from graphconv_tensorflow.read.graph_def import protos
from graphconv_tensorflow.read.graph_def.nets import read_graph
from graphconv_tensorflow.read.keras.model import leaves, with_leaves
from graphconv_tensorflow.read.model import Net, chosen_signature


def from_object(thing: Any, options: LoadOptions) -> Graph:
    """A Keras model, a `tf.function`, a concrete function, a loaded SavedModel, a `tf.Graph` or a GraphDef."""
    options.refuse("weights", "train", "class_args", why="a live object is taken as it is")
    signatures = dict(getattr(thing, "signatures", None) or {}) if live.keras_release(thing) is None else {}
    if signatures:
        signature = signatures[chosen_signature(sorted(signatures), options)]
        return build_net(live.read_concrete(signature), options)[0]
    options.refuse("network", why="the object is one network")
    release = live.keras_release(thing)
    if keras := live.read_live_keras(thing, release) if release else None:
        graph = build_keras(keras, options)
    else:
        graph = build_net(_net_of(thing, options), options)[0]
    graph.title = str(getattr(thing, "__name__", None) or getattr(thing, "name", None) or type(thing).__name__)
    return graph


def _net_of(thing: Any, options: LoadOptions) -> Net:
    if hasattr(thing, "captured_inputs"):
        return live.read_concrete(thing)
    if hasattr(thing, "as_graph_def"):
        thing = thing.as_graph_def()
    if hasattr(thing, "SerializeToString") and thing.DESCRIPTOR.name == "GraphDef":
        return read_graph(protos.decode_graph(memoryview(thing.SerializeToString())))
    if not callable(thing):
        raise GraphconvError(f"a {type(thing).__name__} holds no graph; pass a model or a function")
    if getattr(thing, "input_signature", None) is not None:
        return live.read_concrete(thing.get_concrete_function())
    specs = options.inputs
    if not specs:
        raise NeedsShapesError(
            f"a {type(thing).__name__} does not say what it takes: give shapes=, or use graphconv.trace"
        )
    names = [spec.name or name for spec, name in zip(specs, _parameter_names(thing, len(specs)), strict=True)]
    function = partial(thing, training=False) if live.keras_release(thing) else thing
    return live.trace(function, names, [TensorType(spec.shape, spec.dtype) for spec in specs])


def _parameter_names(function: Any, count: int) -> list[str]:
    target = getattr(function, "python_function", getattr(function, "call", function))
    parameters = inspect.signature(target).parameters.values()
    names = [each.name for each in parameters if each.kind is each.POSITIONAL_OR_KEYWORD and each.default is each.empty]
    return names if len(names) == count else [f"input_{place}" if count > 1 else "input" for place in range(count)]


def trace(module: Any, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Graph:
    """Each tensor or array among the arguments becomes an input. A sequential or functional model keeps its layers."""
    tensor_types: Any = (np.ndarray, live.tensorflow().Tensor)
    given = leaves([list(args), dict(kwargs)], tensor_types)
    arrays = [_as_tensorflow_takes(np.asarray(each)) for each in given]
    release = live.keras_release(module)
    if release and not module.built:
        module(*args, **kwargs)
    is_plain_call = len(args) == 1 and all(key == "training" and not value for key, value in kwargs.items())
    keras = live.read_live_keras(module, release) if release and is_plain_call else None

    def function(*tensors: Any) -> Any:
        by_identity = dict(zip(map(id, given), tensors, strict=True))
        new_args, new_kwargs = with_leaves([list(args), dict(kwargs)], tensor_types, lambda each: by_identity[id(each)])
        return module(*new_args, **new_kwargs)

    def read(types: Sequence[TensorType]) -> Graph:
        options = LoadOptions(tuple(InputSpec(None, shape or (), dtype) for shape, dtype in types))
        if keras:
            graph = build_keras(keras, options)
        else:
            graph = build_net(live.trace(function, _parameter_names(module, len(types)), types), options)[0]
        graph.title = str(getattr(module, "name", None) or getattr(module, "__name__", ""))
        graph.source.read_again = read
        return graph

    graph = read([TensorType(array.shape, array.dtype.name) for array in arrays])
    graph.source.example = lambda: [
        x.astype(node.outputs[0].dtype) for x, node in zip(arrays, graph.inputs, strict=True)
    ]
    return graph


def _as_tensorflow_takes(array: Array) -> Array:
    """NumPy makes doubles by default, and Keras computes in float32."""
    return array.astype(np.float32) if array.dtype == np.float64 else array
