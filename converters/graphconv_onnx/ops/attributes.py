"""What holds for an attribute of one name, whichever op has it."""

from typing import Any

from graphconv_onnx.read.tensors import Tensor

WITHOUT_EFFECT = frozenset(
    ("kernel_shape", "hidden_size", "stash_type", "momentum", "consumed_inputs", "is_test", "seed", "accuracy_level")
)
"""They repeat what the inputs say, or bear only on precision or on training."""

_NAMES: dict[tuple[type, ...], str] = {
    (float, int): "activation_alpha activation_beta activation_gamma alpha beta cubic_coeff_a epsilon height_scale "
    "high low mask_filter_value max mean min out_bias out_scale p replaced_value_float softcap threshold width_scale",
    (Tensor,): "value values_tensor",
    (str,): "approximate auto_pad coordinate_transformation_mode data_layout direction equation "
    "keep_aspect_ratio_policy metric mode nearest_mode norm padding_mode post_transform reduction rounding_mode",
    (str, int): "activation",
}
_LIST_NAMES: dict[type, str] = {
    int: "axes border dilations ends kernel_shape output_padding output_shape paddings pads perm pooled_shape "
    "qkv_hidden_sizes shape split starts strides",
    float: "activation_params",
    str: "activations",
}
_TYPES = {name: types for types, names in _NAMES.items() for name in names.split()}
_ITEM_TYPES = {name: item for item, names in _LIST_NAMES.items() for name in names.split()}


def is_well_typed(name: str, value: Any) -> bool:
    """Any attribute that is not listed is a whole number. One of another type would fail far from its cause."""
    if name in _ITEM_TYPES:
        return is_list_of(_ITEM_TYPES[name], value)
    return type(value) in _TYPES.get(name, (int,))


def is_list_of(item_type: type, value: Any) -> bool:
    return isinstance(value, tuple) and all(type(item) is item_type for item in value)
