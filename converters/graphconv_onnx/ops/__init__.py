"""How each ONNX op is lowered to canonical kinds. Each module adds its rules to the table as it is imported."""

from graphconv_onnx.ops.call import OPS, Context
from graphconv_onnx.ops.extensions import attention as _attention  # noqa: F401
from graphconv_onnx.ops.extensions import classical, fused, nchwc, packed, qonnx, quantized  # noqa: F401
from graphconv_onnx.ops.standard import (  # noqa: F401
    attention,
    creation,
    elementwise,
    indexing,
    layers,
    layout,
    normalisation,
    pooling,
    recurrent,
    reduction,
    resampling,
    sequences,
    signals,
    slicing,
)

__all__ = ["OPS", "Context"]
