"""Quantised modules keep their weights in opaque objects. This opens them."""

from typing import Any

import torch

from graphconv_torch.internals import class_name


def holds_weights(thing: Any) -> bool:
    return class_name(thing).endswith("ParamsBase")


def unpacked(packed: Any, attribute: str = "") -> dict[str, Any]:
    """The weights and settings in `packed`, by the names that the float op has for them. Empty for other objects."""
    kind = class_name(packed)
    if kind == "LinearPackedParamsBase":
        weight, bias, *_ = packed.__getstate__()[0]
        side = attribute.removeprefix("_packed_weight") if attribute.startswith("_packed_weight_") else ""  # of a cell
        return {f"weight{side}": weight, f"bias{side}": bias}
    if kind.startswith("Conv") and kind.endswith("PackedParamsBase"):
        weight, bias = packed.unpack()
        settings = {name: getattr(packed, name)() for name in ("stride", "padding", "dilation", "output_padding")}
        return {"weight": weight, "bias": bias, **settings, "groups": packed.groups(), "transposed": packed.transpose()}
    if kind == "EmbeddingPackedParamsBase":
        weight = torch.ops.quantized.embedding_bag_unpack(packed)
        weight.packed = packed  # the scales of the weight lie in the memory of this object, which must outlive it
        return {"weight": weight}
    if kind == "CellParamsBase":
        halves = dict(zip(("ih", "hh"), map(unpacked, packed.__getstate__()[0][-1]), strict=True))
        return {f"{name}_{side}": half[name] for name in ("weight", "bias") for side, half in halves.items()}
    return {}
