"""Follows Keras's masks, which mark the padded steps of a sequence and travel beside its tensor.

A mask becomes a node only when a layer needs it.
"""

from collections.abc import Callable, Sequence
from functools import cache, partial

from graphconv.convert import Emitter, GraphBuilder, Value
from graphconv_tensorflow.build.layers import LayerCall
from graphconv_tensorflow.ops.common.arithmetic import combine
from graphconv_tensorflow.ops.keras.core import DROPOUTS, MERGES
from graphconv_tensorflow.read.keras.model import Layer, Release

_ATTENDING = "MultiHeadAttention GroupedQueryAttention GroupQueryAttention Attention AdditiveAttention"
_READING = frozenset(f"{_ATTENDING} GlobalAveragePooling1D Softmax".split())
_READING_IN_KERAS_3 = frozenset({"Multiply", "Maximum", "Minimum"})

# The outputs of these layers have the mask of their first input, if they are still sequences.
_HANDING_ON = f"""{DROPOUTS} {_ATTENDING} AlphaDropout GaussianDropout GaussianNoise ActivityRegularization
Layer Dense Activation ReLU LeakyReLU PReLU ELU ThresholdedReLU Softmax BatchNormalization LayerNormalization
GroupNormalization UnitNormalization"""
_HANDING_ON_IN_KERAS_3 = "Identity Rescaling Normalization"
_HANDING_ON_BEFORE_3_16 = "TimeDistributed Bidirectional RNN LSTM GRU SimpleRNN ConvLSTM1D ConvLSTM2D ConvLSTM3D"
_MERGING = frozenset({*MERGES, "Average", "Concatenate"})


class Masks:
    def __init__(self, builder: GraphBuilder, release: Release) -> None:
        self._builder, self._is_keras_3 = builder, release.major >= 3
        self._makers: dict[Value, Callable[[], Value]] = {}
        self._handing_on = {
            *_HANDING_ON.split(),
            *(_HANDING_ON_IN_KERAS_3.split() if self._is_keras_3 else ()),
            *(_HANDING_ON_BEFORE_3_16.split() if release < (3, 16) else ()),
        }

    def of(self, value: Value) -> Value | None:
        return self._makers[value]() if value in self._makers else None

    def attach(self, value: Value, mask: Value) -> None:
        self._makers[value] = lambda: mask

    def are_read_by(self, layer: Layer) -> bool:
        """Whether masks change the values of a layer that is not recurrent."""
        if layer.is_op or layer.is_custom:
            return False
        return layer.kind in _READING or (self._is_keras_3 and layer.kind in _READING_IN_KERAS_3)

    def follow(self, call: LayerCall, outputs: Sequence[Value]) -> None:
        """Note the masks of a layer's outputs."""
        layer, inputs = call.layer, call.inputs
        for y in outputs:  # a layer within a wrapper may have given it one
            self._makers.pop(y, None)
        if not inputs or layer.is_op or layer.is_custom:
            return
        if layer.kind == "Embedding" and layer.config.get("mask_zero"):
            self._add(call, outputs[0], [lambda: inputs[0]], lambda emit, x: emit("not_equal", x, 0))
        elif layer.kind == "Masking":
            rule = partial(_differs_anywhere, layer.config.get("mask_value", 0))
            self._add(call, outputs[0], [lambda: inputs[0]], rule)
        elif layer.kind in self._handing_on and inputs[0] in self._makers:
            sequences = [y for y in outputs if len(y.shape or ()) >= len(inputs[0].shape or ())]
            self._makers.update(dict.fromkeys(sequences, self._makers[inputs[0]]))
        elif layer.kind in _MERGING and any(x in self._makers for x in inputs):
            self._merge(call, outputs[0])
        if layer.kind == "MultiHeadAttention" and self._is_keras_3:
            for x in inputs:  # it takes the masks off its inputs, so a residual connection after it has none
                self._makers.pop(x, None)

    def _merge(self, call: LayerCall, output: Value) -> None:
        """Keras 2 keeps the steps that all masks keep, and Keras 3 those that any does. No mask keeps every step."""
        makers = [self._makers[x] for x in call.inputs if x in self._makers]
        axis = call.layer.config.get("axis", -1)
        if call.layer.kind == "Concatenate" and axis in (1, 1 - len(output.shape or ())):
            unmasked = [None if x in self._makers else x for x in call.inputs]
            self._add(call, output, makers, partial(_joined_along_time, unmasked))
        elif self._is_keras_3 and len(makers) < len(call.inputs):
            return
        elif len(set(makers)) == 1:
            self._makers[output] = makers[0]
        else:
            self._add(
                call, output, makers, lambda emit, *masks: combine(emit, "or" if self._is_keras_3 else "and", masks)
            )

    def _add(
        self, call: LayerCall, output: Value, sources: Sequence[Callable[[], Value]], rule: Callable[..., Value]
    ) -> None:
        @cache
        def make() -> Value:
            inputs, name = [source() for source in sources], f"{call.layer.name}_mask"
            return self._builder.op("Mask", inputs, lambda emit: rule(emit, *inputs), scope=call.scope, name=name)[0]

        self._makers[output] = make


def _differs_anywhere(mask_value: float, emit: Emitter, x: Value) -> Value:
    return emit("reduce", emit("not_equal", x, float(mask_value)), mode="any", axes=(-1,))


def _joined_along_time(unmasked: Sequence[Value | None], emit: Emitter, *masks: Value) -> Value:
    """`unmasked` holds each sequence that has no mask, and None in the place of each of `masks`."""
    given = iter(masks)
    parts = [emit("fill", shape=x.dims[:2], value=True, dtype="bool") if x else next(given) for x in unmasked]
    return emit("concat", *parts, axis=1)
