"""How each ONNX op is lowered to canonical kinds. Each module adds its rules to the table as it is imported."""

from graphconv_onnx.ops.call import RULES, Context, spell
from graphconv_onnx.ops.extensions import fused, quantized  # noqa: F401
from graphconv_onnx.ops.standard import (  # noqa: F401
    attention,
    elementwise,
    indexing,
    layers,
    layout,
    recurrent,
    reduction,
    resampling,
    sequences,
)

__all__ = ["RULES", "Context", "spell"]
