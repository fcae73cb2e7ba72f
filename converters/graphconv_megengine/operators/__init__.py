"""What MegEngine's operators mean in canonical kinds.

A rule takes an Emitter, the operator's inputs and, by keyword, its settings. It returns the operator's outputs.
"""

from graphconv_megengine.operators import convolution, elementwise, indexing, layers, reduction, shapes
from graphconv_megengine.operators.rule import Rule

RULES: dict[str, Rule] = {
    **convolution.RULES,
    **elementwise.RULES,
    **indexing.RULES,
    **layers.RULES,
    **reduction.RULES,
    **shapes.RULES,
}
