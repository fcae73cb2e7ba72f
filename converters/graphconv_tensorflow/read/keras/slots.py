"""The weights that each class of layer has, in the order in which Keras makes them."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple, TypeAlias

from graphconv.convert import Role
from graphconv_tensorflow.read.keras.model import Layer
from graphconv_tensorflow.read.model import Tensor

_Config: TypeAlias = Mapping[str, Any]


class Slot(NamedTuple):
    name: str
    folder: str = ""
    """The sublayer under which a `.keras` file keeps it."""
    role: Role = Role.PARAMETER


def _slots(folder: str = "", **present: Any) -> list[Slot]:
    return [Slot(name, folder) for name, is_present in present.items() if is_present]


def _buffers(*names: str) -> list[Slot]:
    return [Slot(name, role=Role.BUFFER) for name in names]


def _has_bias(config: _Config) -> bool:
    return bool(config.get("use_bias", True))


def _affine(config: _Config) -> list[Slot]:
    is_rms = config.get("rms_scaling")
    return _slots(gamma=config.get("scale", True) or is_rms, beta=config.get("center", True) and not is_rms)


def _cell(config: _Config, folder: str = "") -> list[Slot]:
    return _slots(folder, kernel=True, recurrent_kernel=True, bias=_has_bias(config))


def _projections(config: _Config) -> list[Slot]:
    parts = ("kernel", "bias") if _has_bias(config) else ("kernel",)
    return [Slot(f"{name}/{part}", f"{name}_dense") for name in ("query", "key", "value", "output") for part in parts]


_SLOTS: dict[str, Callable[[_Config], list[Slot]]] = {
    r"Dense|Conv[123]D(Transpose)?|DepthwiseConv[12]D": lambda c: _slots(kernel=True, bias=_has_bias(c)),
    r"SeparableConv[12]D": lambda c: _slots(depthwise_kernel=True, pointwise_kernel=True, bias=_has_bias(c)),
    r"EinsumDense": lambda c: _slots(kernel=True, bias=c.get("bias_axes")),
    r"Embedding": lambda c: _slots(embeddings=True),
    r"(Sync)?BatchNormalization(V[12])?": lambda c: _affine(c) + _buffers("moving_mean", "moving_variance"),
    r"LayerNormalization|GroupNormalization": _affine,
    r"RMSNormalization": lambda c: _slots(scale=True),
    r"Normalization": lambda c: _buffers("mean", "variance", "count") if c.get("mean") is None else [],
    r"PReLU": lambda c: _slots(alpha=True),
    r"LayerScale": lambda c: _slots(gamma=True),
    r"(CuDNN)?(LSTM|GRU)|SimpleRNN|ConvLSTM[123]D": lambda c: _cell(c, "cell"),
    r"(LSTM|GRU|SimpleRNN)Cell": _cell,
    r"Attention": lambda c: _slots(scale=c.get("use_scale"), concat_score_weight=c.get("score_mode") == "concat"),
    r"AdditiveAttention": lambda c: _slots(scale=c.get("use_scale", True)),
    r"MultiHeadAttention|Grouped?QueryAttention": _projections,
}
_BY_CLASS = {re.compile(classes): slots for classes, slots in _SLOTS.items()}


def slots_of(layer: Layer) -> list[Slot]:
    """Empty for a custom layer too."""
    if layer.is_custom or layer.is_op:
        return []
    return next((slots(layer.config) for classes, slots in _BY_CLASS.items() if classes.fullmatch(layer.kind)), [])


def fill(layer: Layer, tensors: Sequence[Tensor]) -> None:
    """Give a layer that has no children its weights. A stateful layer may list its state after them."""
    slots = slots_of(layer)
    if len(tensors) == len(slots) or (layer.config.get("stateful") and len(tensors) > len(slots)):
        pairs = zip(slots, tensors, strict=False)
        layer.weights = {
            slot.name: replace(tensor, role=slot.role, trainable=layer.is_trainable) for slot, tensor in pairs
        }
        return
    layer.has_odd_weights = True
    for place, tensor in enumerate(tensors):
        name = tensor.name.removeprefix(f"{layer.name}/").removesuffix(":0")
        layer.weights[f"{name}_{place}" if name in layer.weights else name] = tensor
