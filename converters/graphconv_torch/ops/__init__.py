"""How each ATen op is lowered to canonical kinds. One table serves every source, and none of it imports torch."""

from graphconv_torch.ops import (  # noqa: F401  (they fill the table)
    control,
    creation,
    elementwise,
    indexing,
    layout,
    numerics,
    products,
    reduction,
    sparse,
)
from graphconv_torch.ops.layers import attention, backward, normalization, quantized, recurrent, windows  # noqa: F401
from graphconv_torch.ops.table import RULES, at_the_cost_of, find_rule, operands, spell, type_only_argument

__all__ = ["RULES", "at_the_cost_of", "find_rule", "operands", "spell", "type_only_argument"]
