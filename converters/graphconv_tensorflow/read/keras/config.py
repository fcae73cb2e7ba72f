"""From the JSON of a Keras model to its layers. No class is imported and no code is decoded."""

import json
import re
from collections import Counter
from collections.abc import Iterable, Mapping
from typing import Any

from graphconv.convert import MAX_NESTING, GraphconvError, TensorType, check_limit
from graphconv.convert.readers.content import damaged
from graphconv_tensorflow.read.keras.calls import decode, read_call, shape_of
from graphconv_tensorflow.read.keras.model import MODELS, Call, Layer, Ref, leaves, with_leaves

_KERAS_MODULE = re.compile(r"(tf_keras|keras|tensorflow\.python\.keras)(\..*)?")
_SILENT_ON_TRAINING = re.compile(r"Dropout|Discretization")
_WRAPPED = {"TimeDistributed": "layer", "RNN": "cell"}
_ALWAYS_SAVED = {
    "AdditiveAttention": "use_scale",
    "Attention": "use_scale",
    "BatchNormalization": "axis epsilon momentum",
    "Dropout": "rate",
    "Embedding": "input_dim mask_zero",
    "GroupNormalization": "axis center epsilon groups",
    "GroupedQueryAttention": "head_dim num_query_heads",
    "LayerNormalization": "axis center epsilon",
    "LayerScale": "init_values projection_dim",
    "MultiHeadAttention": "attention_axes key_dim",
    "Normalization": "axis",
    "PReLU": "shared_axes",
    "RMSNormalization": "axis epsilon",
    "ReLU": "max_value",
    "Rescaling": "offset scale",
    "Softmax": "axis",
    "StochasticDepth": "drop_path_rate",
    "UnitNormalization": "axis",
}
"""The settings that Keras always saves, for the classes whose names authors also give to layers of their own."""


def parse_json(text: str | bytes) -> Any:
    try:
        return json.loads(text)
    except (ValueError, RecursionError) as error:
        raise damaged(f"its configuration is no JSON: {error!s:.80}") from error


def read_model(entry: Any) -> Layer:
    """`entry` has the keys `class_name` and `config`."""
    try:
        return _layer(entry, 0)
    except (KeyError, IndexError, TypeError, ValueError, AttributeError, OverflowError, RecursionError) as error:
        raise damaged(f"its configuration does not describe a Keras model: {error!r:.80}") from error


def is_keras_module(module: Any) -> bool:
    return isinstance(module, str) and bool(_KERAS_MODULE.fullmatch(module))


def _layer(entry: Mapping[str, Any], depth: int) -> Layer:
    check_limit(depth, MAX_NESTING, "the depth of nested layers")
    kind, config = entry["class_name"].rpartition(">")[2], entry["config"]
    config = {"layers": config} if isinstance(config, list) else dict(config)  # an old Sequential is a bare list
    name = str(entry.get("name") or config.get("name") or _snake_case(kind))
    layer = Layer(name, kind, {}, _is_custom(entry, config))
    if "layers" in config and (kind in MODELS or "output_layers" in config):
        layer.kind, layer.is_custom = kind if kind in MODELS else "Functional", False
        (_functional if "output_layers" in config else _sequential)(layer, config, entry, depth)
        layer.config = {"trainable": config.get("trainable", True)}
        return layer
    layer.is_custom |= kind in MODELS
    if not layer.is_custom:
        layer.children = _wrapped(kind, config, depth)
    layer.config = {key: decode(value, {}) for key, value in config.items()}
    return layer


def _is_custom(entry: Mapping[str, Any], config: Mapping[str, Any]) -> bool:
    """An `.h5` file names no modules. There a class with a stock name must also have the stock settings."""
    if "module" in entry:
        return not is_keras_module(entry["module"])
    package, _, kind = entry["class_name"].rpartition(">")
    return package.lower() not in ("", "keras") or not config.keys() >= set(_ALWAYS_SAVED.get(kind, "").split())


def _wrapped(kind: str, config: dict[str, Any], depth: int) -> dict[str, Layer]:
    """The layers within a wrapper. They are taken out of `config`."""
    if kind in _WRAPPED:
        return {_WRAPPED[kind]: _layer(config.pop(_WRAPPED[kind]), depth + 1)}
    if kind == "StackedRNNCells":
        return _by_path("cells", [_layer(cell, depth + 1) for cell in config.pop("cells")])
    if kind != "Bidirectional":
        return {}
    entry, own_entry = config.pop("layer"), config.pop("backward_layer", None)
    forward, backward = _layer(entry, depth + 1), _layer(own_entry or entry, depth + 1)
    if not own_entry:
        backward.config["go_backwards"] = not forward.config.get("go_backwards")
    for prefix, layer in (("forward_", forward), ("backward_", backward)):
        layer.name = prefix + layer.name.removeprefix(prefix)
    return {"forward_layer": forward, "backward_layer": backward}


def _snake_case(name: str) -> str:
    """As Keras spells a class in the paths of its weights: LeakyReLU is `leaky_re_lu`."""
    return re.sub(r"(?<=.)(?=[A-Z][a-z])|(?<=[a-z])(?=[A-Z])", "_", re.sub(r"\W", "", name)).lower()


def _by_path(folder: str, layers: Iterable[Layer]) -> dict[str, Layer]:
    counts: Counter[str] = Counter()
    paths = {}
    for layer in layers:
        stem = f"{'ops' if layer.is_op else folder}/{_snake_case(layer.kind)}"
        paths[f"{stem}_{counts[stem]}" if counts[stem] else stem] = layer
        counts[stem] += 1
    return paths


def input_type(layer: Layer) -> TensorType:
    dtype = layer.config.get("dtype")
    shape = shape_of(layer.config.get("batch_shape", layer.config.get("batch_input_shape")))
    return TensorType(shape, dtype if isinstance(dtype, str) else "float32")


def _sequential(model: Layer, config: Mapping[str, Any], entry: Mapping[str, Any], depth: int) -> None:
    layers = [_layer(each, depth + 1) for each in config["layers"]]
    if not layers:
        raise GraphconvError(f"the model {model.name} has no layers")
    if layers[0].kind != "InputLayer":
        built_for = config.get("build_input_shape") or (entry.get("build_config") or {}).get("input_shape")
        first = {"batch_input_shape": built_for, **layers[0].config}
        layers.insert(0, Layer(f"{layers[0].name}_input", "InputLayer", first))
        if layers[1].is_model and not first["batch_input_shape"]:
            layers[0].config = next(iter(layers[1].children.values())).config
    for before, layer, each in zip(layers, layers[1:], config["layers"][1 - len(layers) :], strict=False):
        layer.calls = [Call([Ref(before.name, 0, 0)], {})]
        _note_built_shape(model, layer, each)
    model.children = _by_path("layers", layers)
    model.inputs, model.outputs = [Ref(layers[0].name, 0, 0)], [(layers[-1].name, Ref(layers[-1].name, 0, 0))]


def _note_built_shape(model: Layer, layer: Layer, entry: Mapping[str, Any]) -> None:
    """A layer that has one input tells its shape, which may be the only word on the output of a custom layer."""
    shape = shape_of((entry.get("build_config") or {}).get("input_shape"))
    first = layer.calls[0].args[0] if len(layer.calls) == 1 and layer.calls[0].args else None
    if shape is not None and isinstance(first, Ref):
        model.types.setdefault(first, TensorType(shape, None))


def _functional(model: Layer, config: Mapping[str, Any], _entry: Mapping[str, Any], depth: int) -> None:
    layers = []
    is_keras_3 = False
    for entry in config["layers"]:
        layers.append(layer := _layer(entry, depth + 1))
        layer.calls = [read_call(node, model.types) for node in entry["inbound_nodes"]]
        has_new_calls = any(isinstance(node, dict) and "args" in node for node in entry["inbound_nodes"])
        layer.is_op = has_new_calls and _is_op(layer, entry.get("module"))
        is_keras_3 |= has_new_calls
        _note_built_shape(model, layer, entry)
    model.children = _by_path("layers", layers)
    model.inputs = leaves(decode(config["input_layers"], {}), Ref)
    outputs = decode(config["output_layers"], {})
    is_named = isinstance(outputs, dict) and all(isinstance(ref, Ref) for ref in outputs.values())
    model.outputs = sorted(outputs.items()) if is_named else [(ref.layer, ref) for ref in leaves(outputs, Ref)]
    _count_calls_from_zero(model, is_keras_3)


def _is_op(layer: Layer, module: Any) -> bool:
    """An `.h5` file drops the module. There only a layer says whether it is trainable, though not each one does."""
    if module is not None:
        return str(module).startswith(("keras.src.ops", "keras.ops"))
    return "trainable" not in layer.config and not layer.is_custom and not _SILENT_ON_TRAINING.search(layer.kind)


def _count_calls_from_zero(model: Layer, is_keras_3: bool) -> None:
    """The calls of a nested model count from 1 in Keras 2. In Keras 3 they do so among a model's outputs alone."""
    layers = model.children.values()
    if is_keras_3:
        functional = {layer.name for layer in layers if layer.kind == "Functional"}
        model.outputs = [
            (name, Ref(ref.layer, ref.call - 1, ref.port) if ref.layer in functional and ref.call else ref)
            for name, ref in model.outputs
        ]
    first_calls: dict[str, int] = {}
    for ref in leaves([[layer.calls for layer in layers], model.outputs], Ref):
        first_calls[ref.layer] = min(ref.call, first_calls.get(ref.layer, ref.call))

    def renumbered(ref: Ref) -> Ref:
        return Ref(ref.layer, ref.call - first_calls.get(ref.layer, 0), ref.port)

    if any(first_calls.values()):
        for layer in layers:
            layer.calls = [Call(*with_leaves(call, Ref, renumbered)) for call in layer.calls]
        model.outputs = [(name, renumbered(ref)) for name, ref in model.outputs]
        model.types = {renumbered(ref): declared for ref, declared in model.types.items()}
