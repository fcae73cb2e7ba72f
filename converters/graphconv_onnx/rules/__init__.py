"""What each ONNX op means in canonical kinds. Each module adds its rules to the table as it is imported."""

from graphconv_onnx.rules import (  # noqa: F401
    attention,
    elementwise,
    fused,
    indexing,
    layers,
    layout,
    quantized,
    recurrent,
    reduction,
    resampling,
    sequences,
)
from graphconv_onnx.rules.call import RULES, Context, spell

__all__ = ["RULES", "Context", "spell"]
