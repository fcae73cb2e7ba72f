"""What each ATen op means in canonical kinds. One table serves every source, and none of it imports torch."""

from graphconv_torch.aten import (  # noqa: F401  (they fill the table)
    attention,
    control,
    creation,
    elementwise,
    indexing,
    layout,
    normalization,
    numerics,
    products,
    quantized,
    recurrent,
    reduction,
    windows,
)
from graphconv_torch.aten.table import RULES, at_the_cost_of, find_rule, operands, spell

__all__ = ["RULES", "at_the_cost_of", "find_rule", "operands", "spell"]
