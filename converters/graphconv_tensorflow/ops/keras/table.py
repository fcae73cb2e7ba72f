"""The table of Keras's layers.

A rule takes the layer's input tensors by position, and its configuration by keyword. It may also ask for:

- `weights`: the layer's weights by name, in the dtype in which it computes;
- `masks`: the mask of each input, or None;
- `training`: whether the model calls it with `training=True`;
- `version`: the major version of the Keras that made it.
"""

from collections.abc import Mapping
from typing import Any, TypeAlias

from graphconv.convert import OpTable, Value
from graphconv_tensorflow.ops.common.arguments import choice

Weights: TypeAlias = Mapping[str, Value]

# The weights show some of these, and the others matter only while a model is built or trained.
_WITHOUT_EFFECT = """units filters kernel_size groups depth_multiplier use_bias input_dim output_dim input_length center
seed dropout noise_shape momentum synchronized sparse lora_rank lora_alpha autocast renorm_momentum rank"""

LAYERS = OpTable(without_effect=_WITHOUT_EFFECT.split())


def is_channels_last(data_format: Any) -> bool:
    return choice({"channels_last": True, "channels_first": False}, data_format or "channels_last", "data format")
