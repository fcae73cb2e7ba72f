"""What holds for an attribute of one name, whichever op has it."""

from typing import Any

from graphconv_onnx.read.tensors import Tensor

WITHOUT_EFFECT = frozenset(
    ("kernel_shape", "hidden_size", "stash_type", "momentum", "consumed_inputs", "is_test", "seed", "accuracy_level")
)
"""They repeat what the inputs say, or bear only on precision or on training."""

_NAMES: dict[tuple[type, ...], str] = {
    (float, int): "activation_alpha activation_beta activation_gamma alpha beta bias cubic_coeff_a epsilon gamma high "
    "lambd low mask_filter_value max mean min p scale",
    (float, int, Tensor): "value",
    (str,): "activation approximate auto_pad coordinate_transformation_mode direction equation "
    "keep_aspect_ratio_policy mode nearest_mode padding_mode reduction",
}
_LIST_NAMES: dict[type, str] = {
    int: "axes dilations ends kernel_shape output_padding output_shape paddings pads perm pooled_shape "
    "qkv_hidden_sizes shape split starts strides",
    float: "activation_params scales",
    str: "activations",
}
_TYPES = {name: types for types, names in _NAMES.items() for name in names.split()}
_TYPES["activation"] += (int,)
_ITEM_TYPES = {name: item for item, names in _LIST_NAMES.items() for name in names.split()}


def is_well_typed(name: str, value: Any) -> bool:
    """Any attribute that is not listed is a whole number. One of another type would fail far from its cause."""
    if name in _ITEM_TYPES:
        return isinstance(value, tuple) and all(type(item) is _ITEM_TYPES[name] for item in value)
    return type(value) in _TYPES.get(name, (int,))
