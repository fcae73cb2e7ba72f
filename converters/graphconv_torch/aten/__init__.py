"""What each ATen op means in canonical kinds. One table serves every source, and none of it imports torch."""

from graphconv_torch.aten import (  # noqa: F401  (they fill the table)
    creation,
    elementwise,
    indexing,
    layout,
    normalization,
    products,
    reduction,
    windows,
)
from graphconv_torch.aten.table import RULES, find_rule, operands, spell

__all__ = ["RULES", "find_rule", "operands", "spell"]
