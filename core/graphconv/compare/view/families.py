"""Ops of one family can stand in the same place, as a ReLU for a GELU."""

from graphconv.compare.view.ops import LAYERS, Op, has_trait, is_elementwise
from graphconv.ops import Trait

_ON_THEIR_OWN = ("affine", "rescale", "cast", "dropout", "quantize", "dequantize", "where", "identity", "mask")
_FAMILIES = {
    **dict.fromkeys(LAYERS, "layer"),
    **dict.fromkeys(("max_pool", "avg_pool", "sum_pool", "adaptive_pool", "reduce"), "pooling"),
    **dict.fromkeys(("layer_norm", "rms_norm"), "norm"),
    **dict.fromkeys(("softmax", "log_softmax"), "softmax"),
    **{kind: kind for kind in _ON_THEIR_OWN},
}


def family(op: Op) -> str:
    if op.kind in _FAMILIES or not is_elementwise(op.kind):
        return _FAMILIES.get(op.kind, op.kind)
    if has_trait(op.kind, Trait.COMPARISON):
        return "comparison"
    return "activation" if len(op.edges) == 1 else "arithmetic"
