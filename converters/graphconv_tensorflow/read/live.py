"""Reads live objects: Keras models, `tf.function`s and whatever else TensorFlow can trace."""

import inspect
import json
import re
import sys
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from graphconv.convert import Array, GraphconvError, TensorType, import_extra, known, numpy_dtype
from graphconv_tensorflow.read.graph_def import protos
from graphconv_tensorflow.read.graph_def.linking import Linker
from graphconv_tensorflow.read.graph_def.nets import simplify
from graphconv_tensorflow.read.graph_def.saved_model import describe_variable
from graphconv_tensorflow.read.keras.config import is_keras_module, read_model
from graphconv_tensorflow.read.keras.files import KerasModel, release_of
from graphconv_tensorflow.read.keras.model import Layer, Release
from graphconv_tensorflow.read.keras.slots import fill
from graphconv_tensorflow.read.model import Net, Tensor


def tensorflow() -> Any:
    return import_extra("tensorflow", "tensorflow", "tracing TensorFlow code")


def keras_release(thing: object) -> Release | None:
    """The release of the Keras to which a layer or a model belongs. None for anything else."""
    for cls in type(thing).__mro__:
        if cls.__name__ == "Layer" and is_keras_module(cls.__module__):
            return release_of(getattr(sys.modules[cls.__module__.partition(".")[0]], "__version__", "2.0"))
    return None


def read_live_keras(model: Any, release: Release) -> KerasModel | None:
    """The layers of a sequential or functional model. None for one whose configuration does not list them."""
    if not {"Functional", "Sequential"} & {cls.__name__ for cls in type(model).__mro__} or not model.built:
        return None
    if "call" in vars(type(model)) and not is_keras_module(type(model).__module__):
        return None
    try:
        entry = json.loads(model.to_json())
    except (NotImplementedError, TypeError, ValueError):  # a custom layer need not have a configuration
        return None
    layer = read_model(entry)
    if not layer.is_model:
        return None
    _attach(layer, model)
    return KerasModel(layer, release)


def _attach(layer: Layer, live: Any) -> None:
    layer.live = live
    if not layer.children:
        layer.is_custom |= _has_own_activation(live)
        variables = [*getattr(live, "trainable_weights", ()), *getattr(live, "non_trainable_weights", ())]
        fill(layer, [_variable(each) for each in variables if hasattr(each, "dtype")])  # a vocabulary has none
        return
    by_name = {each.name: each for each in getattr(live, "operations", getattr(live, "layers", ()))}
    for place, (path, child) in enumerate(layer.children.items()):
        if layer.is_model:
            _attach(child, by_name.get(child.name))
        else:
            _attach(child, live.cells[place] if path.startswith("cells/") else getattr(live, path))


def _has_own_activation(live: Any) -> bool:
    """Keras 2 saves only the name of the author's function, which may be that of a stock one."""
    functions = [getattr(live, name, None) for name in ("activation", "recurrent_activation")]
    modules = [each.__module__ for each in functions if inspect.isfunction(each)]
    return not all(is_keras_module(module) or module.startswith("tensorflow") for module in modules)


def _variable(variable: Any) -> Tensor:
    """A Keras 3 variable wraps one of its backend, which is the one that a trace meets."""
    is_wrapper = hasattr(variable, "path")
    dtype = str(getattr(variable.dtype, "name", variable.dtype))
    name = variable.path if is_wrapper else variable.name.removesuffix(":0")
    tensor = Tensor(name, TensorType(tuple(variable.shape), dtype), partial(_values, variable, dtype))
    handle = getattr(variable.value if is_wrapper else variable, "handle", variable)
    tensor.variable = id(handle)
    describe_variable(tensor, bool(variable.trainable))
    return tensor


def _values(tensor: Any, dtype: str) -> Array:
    return np.array(tensor.numpy(), numpy_dtype(dtype))


def trace(function: Callable[..., Any], names: Sequence[str], types: Sequence[TensorType]) -> Net:
    """The net of a Python function that takes one tensor for each name."""
    tf = tensorflow()
    specs = [
        tf.TensorSpec(None if shape is None else list(map(known, shape)), dtype or "float32") for shape, dtype in types
    ]
    try:
        concrete = tf.function(lambda *tensors: function(*tensors)).get_concrete_function(*specs)
    except Exception as error:  # it is the user's code that runs
        raise GraphconvError(f"TensorFlow cannot trace it: {_cause(error)}") from error
    return read_concrete(concrete, names)


def _cause(error: Exception) -> str:
    """An error on one line, without colours and without the stack that AutoGraph puts before it."""
    text = re.sub(r"\x1b\[\d*m", "", str(error))
    text = re.sub(rf"(?s)^in user code:.*?\n\s*{type(error).__name__}: ", "", text)
    return f"{type(error).__name__}: {' '.join(text.split()):.400}"


def read_concrete(function: Any, names: Sequence[str] | None = None) -> Net:
    """The net of a concrete function. The variables that it has captured become its weights."""
    graph = function.graph
    linker = Linker(protos.decode_graph(memoryview(graph.as_graph_def(add_shapes=True).SerializeToString())))
    net = linker.pool.net
    net.outputs = list(zip(_output_names(function), (tensor.name for tensor in function.outputs), strict=True))
    if not net.outputs:
        raise GraphconvError("it returns no tensor")
    linker.link([key for _, key in net.outputs])
    variables = {id(variable.handle): variable for variable in function.variables}
    captured = function.captured_inputs
    given = function.inputs[: len(function.inputs) - len(captured)]
    for outer, placeholder in zip(captured, function.inputs[len(given) :], strict=True):
        if id(outer) in variables:
            net.stored[placeholder.name] = _variable(variables[id(outer)])
        else:
            dtype = outer.dtype.name
            data = partial(_values, outer, dtype) if numpy_dtype(dtype) else None
            net.stored[placeholder.name] = Tensor(placeholder.op.name, TensorType(tuple(outer.shape), dtype), data)
    net.inputs = dict(zip((tensor.name for tensor in given), names or (each.op.name for each in given), strict=True))
    simplify(linker)
    return linker.pool.schedule()


def _output_names(function: Any) -> list[str]:
    outputs, count = function.structured_outputs, len(function.outputs)
    if isinstance(outputs, dict) and len(outputs) == count:
        return [str(name) for name in sorted(outputs)]
    return ["output"] if count == 1 else [f"output_{place}" for place in range(count)]


def load_with_keras(path: Path, release: Release, weights: Path | None) -> Any:
    """The model of a file, as Keras loads it. That runs the file's code."""
    if release.major < 3:
        keras = import_extra("tf_keras", "tensorflow", "running the code in a Keras 2 file")
    else:
        keras = import_extra("keras", "tensorflow", "running the code in a Keras file")
    try:
        model = keras.models.load_model(str(path), compile=False, safe_mode=False)
        if weights:
            model.load_weights(str(weights))
    except Exception as error:  # the file's own code may raise anything
        raise GraphconvError(
            f"Keras cannot load it ({_cause(error)}); "
            "load it in Python, where its classes are defined, and pass the model to graphconv.load"
        ) from error
    return model
