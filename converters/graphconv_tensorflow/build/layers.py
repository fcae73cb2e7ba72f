"""One call of a Keras layer: its arguments, its settings, its weights and its lowering."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from graphconv.convert import (
    UNKNOWN,
    Emitter,
    Lowering,
    Results,
    Scope,
    TensorType,
    UnknownError,
    Value,
    is_float,
    literal,
)
from graphconv_tensorflow.ops import graph
from graphconv_tensorflow.ops.common.arguments import unchecked_settings
from graphconv_tensorflow.ops.keras import LAYERS, functions
from graphconv_tensorflow.read.keras.calls import shape_of
from graphconv_tensorflow.read.keras.model import Layer, leaves

_FOR_TRAINING = ("_initializer", "_regularizer", "_constraint")
_NO_SETTING = frozenset({"name", "trainable", "dtype", "batch_input_shape", "batch_shape", "input_shape"})
_TENSOR_KEYWORDS = ("inputs", "sequences", "query", "value", "key")
"""The names of the parameters by which stock layers take their inputs, in order."""
_MASK_KEYWORDS = ("query_mask", "value_mask", "key_mask")
_TAKING_INTEGERS = """Embedding CategoryEncoding Identity Layer Reshape Flatten Permute RepeatVector Concatenate Add
Subtract Multiply Maximum Minimum Cropping1D Cropping2D Cropping3D ZeroPadding1D ZeroPadding2D ZeroPadding3D Dropout"""
"""Any other layer turns whole numbers into floats."""
_TENSORFLOW_FUNCTIONS = ("TFOpLambda", "SlicingOpLambda")


@dataclass
class LayerCall:
    layer: Layer
    args: list[Any]
    kwargs: dict[str, Any]
    scope: Scope
    """That of the model which holds the layer."""
    training: bool = False
    declared: Sequence[TensorType] = ()
    """What the configuration says of its outputs."""

    @property
    def path(self) -> Scope:
        """Keras 2 allows a `/` in a name, by which authors group layers."""
        return (*self.scope, *(self.layer.name.strip("/").split("/")))

    @property
    def tensors(self) -> list[Value]:
        """All that it is given."""
        return leaves([self.args, self.kwargs], Value)

    @property
    def inputs(self) -> list[Value]:
        """Its data, without masks and initial states that are given by keyword."""
        return leaves([self.args, [self.kwargs.get(name) for name in _TENSOR_KEYWORDS]], Value)

    def given_masks(self) -> list[Value | None]:
        """The masks that the call names, one for each input. Keras 3 writes most of them out."""
        is_positional = self.layer.kind == "Softmax" and len(self.args) > 1
        mask = self.args[1] if is_positional else self.kwargs.get("mask")
        if isinstance(mask, Value):
            mask = [mask]
        given = mask if isinstance(mask, list) else [self.kwargs.get(name) for name in _MASK_KEYWORDS]
        masks = [each if isinstance(each, Value) else None for each in given]
        return (masks + [None] * len(self.inputs))[: len(self.inputs)]

    @property
    def dtype(self) -> str | None:
        """The type of float in which the layer computes."""
        policy = self.layer.config.get("dtype")
        if isinstance(policy, dict):
            policy = policy.get("config")
            policy = policy.get("name") if isinstance(policy, dict) else None
        dtype = str(policy).removeprefix("mixed_")
        return dtype if dtype in ("float16", "bfloat16", "float32", "float64") else None

    @property
    def promised_type(self) -> TensorType:
        """The type of a Lambda's output, if its author gave its shape."""
        shape = shape_of(self.layer.config.get("output_shape")) if self.layer.kind == "Lambda" else None
        return TensorType() if shape is None else TensorType((UNKNOWN, *shape))

    def as_computed(self, emit: Emitter, x: Value) -> Value:
        if is_float(x.dtype):
            return emit.cast(x, self.dtype)
        if x.dtype is None or self.layer.kind in _TAKING_INTEGERS.split():
            return x
        return emit.cast(x, self.dtype or "float32")

    @property
    def settings(self) -> dict[str, Any]:
        """The layer's configuration and the call's keywords, without what only training reads."""
        keywords = {key: value for key, value in self.kwargs.items() if key not in (*_TENSOR_KEYWORDS, *_MASK_KEYWORDS)}
        return {
            key: value
            for key, value in {**self.layer.config, **keywords, "training": None, "mask": None}.items()
            if value is not None and key not in _NO_SETTING and not key.endswith(_FOR_TRAINING)
        }

    def attributes(self) -> dict[str, Any]:
        """The settings to draw. A Lambda's are bytecode."""
        shown = {key: value for key, value in self.settings.items() if not leaves(value, Value)}
        if self.layer.kind == "Lambda":
            shown.pop("function", None)
        return {key: _plain(value) for key, value in shown.items()}

    @property
    def op(self) -> str:
        """The class, or else the TensorFlow function or op that a Keras 2 layer wraps."""
        if self.layer.kind in _TENSORFLOW_FUNCTIONS:
            return f"tf.{self.layer.config.get('function')}"
        return self.layer.kind

    def lowering(self, weights: Mapping[str, Value], masks: Sequence[Value | None], version: int) -> Lowering | None:
        lowering = self._lowering(weights, masks, version)
        return lowering and unchecked_settings()(lowering)

    def _lowering(self, weights: Mapping[str, Value], masks: Sequence[Value | None], version: int) -> Lowering | None:
        layer = self.layer
        if layer.is_op:
            return functions.keras_lowering(layer.kind, _without_trailing_nones(self.args), layer.config | self.kwargs)
        if layer.kind in _TENSORFLOW_FUNCTIONS:
            return functions.tensorflow_lowering(self.op, self.args, self.kwargs)
        if layer.kind == "TensorFlowOpLayer":
            return self._graph_op
        if layer.is_custom or layer.kind not in LAYERS:
            return None

        def lower(emit: Emitter) -> Results:
            if layer.has_odd_weights:
                raise UnknownError(f"its weights are not those of Keras's {layer.kind}")
            data = self.inputs[:1] if layer.kind == "Softmax" else self.inputs
            inputs = [self.as_computed(emit, x) if layer.kind != "Embedding" else x for x in data]
            cast = {
                name: emit.cast(value, self.dtype) if is_float(value.dtype) else value
                for name, value in weights.items()
            }
            # A layer that is frozen keeps to its stored statistics.
            training = self.training and (layer.is_trainable or "Normalization" not in layer.kind)
            rule = LAYERS.lowering(
                layer.kind, inputs, self.settings, weights=cast, masks=masks, training=training, version=version
            )
            return rule(emit) if rule else ()

        return lower

    def _graph_op(self, emit: Emitter) -> Results:
        """TensorFlow 2.0 to 2.3 keep a bare op as a NodeDef, and its constant inputs by their places."""
        from google.protobuf import json_format
        from tensorboard.compat.proto.node_def_pb2 import NodeDef

        from graphconv_tensorflow.read.graph_def.protos import attributes

        try:
            node = json_format.ParseDict(self.layer.config["node_def"], NodeDef(), ignore_unknown_fields=True)
            constants = sorted(
                (int(place), np.asarray(value)) for place, value in self.layer.config["constants"].items()
            )
        except (json_format.ParseError, KeyError, ValueError, TypeError, AttributeError) as error:
            raise UnknownError("its op cannot be read") from error
        inputs = self.inputs
        like = inputs[0].dtype if inputs and is_float(inputs[0].dtype) else "float32"
        for place, array in constants:
            inputs.insert(place, literal(array, {"f": like, "b": "bool"}.get(array.dtype.kind, "int32")))
        rule = graph.OPS.lowering(node.op, inputs, dict(attributes(node)))
        if rule is None:
            raise UnknownError(f"there is no rule for {node.op}")
        return rule(emit)


def _without_trailing_nones(args: Sequence[Any]) -> list[Any]:
    kept = list(args)
    while kept and kept[-1] is None:
        kept.pop()
    return kept


def _plain(value: Any) -> Any:
    """A nested object, such as an activation that is a layer, is shown by its name."""
    if isinstance(value, dict):
        return str(value.get("config") if value.get("class_name") == "function" else value.get("class_name", value))
    if isinstance(value, list):
        return [_plain(part) for part in value]
    if isinstance(value, np.ndarray):
        return value.tolist()
    return value if isinstance(value, str | int | float | None) else str(value).replace("Ellipsis", "...")
