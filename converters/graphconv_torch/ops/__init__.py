"""How each ATen op is lowered to canonical kinds. One table serves every source, and none of it imports torch."""

from graphconv_torch.ops import (  # noqa: F401  (they fill the table)
    control,
    creation,
    elementwise,
    indexing,
    layout,
    linear_algebra,
    products,
    reduction,
    searching,
    sparse,
    spectral,
)
from graphconv_torch.ops.layers import (  # noqa: F401
    activations,
    attention,
    backward,
    losses,
    normalization,
    quantized,
    recurrent,
    resampling,
    windows,
)
from graphconv_torch.ops.table import OPS, lower, operands, rule_name, type_only_argument

__all__ = ["OPS", "lower", "operands", "rule_name", "type_only_argument"]
