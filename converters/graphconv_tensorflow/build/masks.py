"""Follows Keras's masks, which mark the padded steps of a sequence and travel beside its tensor.

A mask becomes a node only when a layer needs it.
"""

from collections.abc import Callable, Sequence
from functools import cache, partial

from graphconv.convert import Emitter, GraphBuilder, Scope, Value
from graphconv_tensorflow.ops.common.arithmetic import combine
from graphconv_tensorflow.ops.keras.core import DROPOUTS, MERGES
from graphconv_tensorflow.read.keras.model import Layer

_HANDING_ON = frozenset(
    f"""{DROPOUTS} AlphaDropout GaussianDropout GaussianNoise ActivityRegularization Identity Dense Activation ReLU
    LeakyReLU PReLU ELU ThresholdedReLU Softmax BatchNormalization LayerNormalization GroupNormalization
    UnitNormalization TimeDistributed MultiHeadAttention GroupedQueryAttention Attention AdditiveAttention
    Bidirectional RNN LSTM GRU SimpleRNN ConvLSTM1D ConvLSTM2D ConvLSTM3D""".split()
)
"""The first output of these has the mask of their first input, if it is still a sequence."""
_MERGING = frozenset({*MERGES, "Average", "Concatenate"})


class Masks:
    def __init__(self, builder: GraphBuilder, version: int) -> None:
        self._builder, self._version = builder, version
        self._makers: dict[Value, Callable[[], Value]] = {}

    def of(self, value: Value) -> Value | None:
        return self._makers[value]() if value in self._makers else None

    def follow(self, layer: Layer, inputs: Sequence[Value], output: Value, scope: Scope) -> None:
        """Note the mask of a layer's first output."""
        if not inputs or layer.is_op or layer.is_custom:
            return
        add = partial(self._add, output, scope, f"{layer.name}_mask")
        makers = [self._makers[value] for value in inputs if value in self._makers]
        if layer.kind == "Embedding" and layer.config.get("mask_zero"):
            add([lambda: inputs[0]], lambda emit, x: emit("not_equal", x, 0))
        elif layer.kind == "Masking":
            add([lambda: inputs[0]], partial(_differs_anywhere, float(layer.config.get("mask_value", 0))))
        elif (
            layer.kind in _HANDING_ON
            and inputs[0] in self._makers
            and len(output.shape or ()) >= len(inputs[0].shape or ())
        ):
            self._makers[output] = self._makers[inputs[0]]
        elif layer.kind in _MERGING and makers and (self._version < 3 or len(makers) == len(inputs)):
            self._merge(layer, makers, output, add)
        if layer.kind == "MultiHeadAttention" and self._version >= 3:
            for value in inputs:  # it takes the masks off its inputs, so a residual connection after it has none
                self._makers.pop(value, None)

    def _merge(
        self, layer: Layer, makers: Sequence[Callable[[], Value]], output: Value, add: Callable[..., None]
    ) -> None:
        """Keras 2 keeps the steps that all masks keep, and Keras 3 those that any does."""
        is_along_time = layer.kind == "Concatenate" and layer.config.get("axis", -1) in (1, 1 - len(output.shape or ()))
        if is_along_time:
            add(makers, lambda emit, *masks: emit("concat", *masks, axis=1))
        elif len(set(makers)) == 1:
            self._makers[output] = makers[0]
        else:
            add(makers, lambda emit, *masks: combine(emit, "and" if self._version < 3 else "or", masks))

    def _add(
        self, output: Value, scope: Scope, name: str, sources: Sequence[Callable[[], Value]], rule: Callable[..., Value]
    ) -> None:
        @cache
        def make() -> Value:
            inputs = [source() for source in sources]
            return self._builder.op("Mask", inputs, lambda emit: rule(emit, *inputs), scope=scope, name=name)[0]

        self._makers[output] = make


def _differs_anywhere(mask_value: float, emit: Emitter, x: Value) -> Value:
    return emit("reduce", emit("not_equal", x, mask_value), mode="any", axes=(-1,))
