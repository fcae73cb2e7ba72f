"""What MegEngine's operators mean in canonical kinds.

A rule takes an Emitter, the operator's inputs and, by keyword, its settings. It returns the operator's outputs.
"""

from graphconv_megengine.ops import (
    convolution,
    counted,
    elementwise,
    indexing,
    layers,
    reduction,
    sampling,
    sequences,
    shapes,
    vision,
)
from graphconv_megengine.ops.support import Rule

RULES: dict[str, Rule] = {
    **convolution.RULES,
    **counted.RULES,
    **elementwise.RULES,
    **indexing.RULES,
    **layers.RULES,
    **reduction.RULES,
    **sampling.RULES,
    **sequences.RULES,
    **shapes.RULES,
    **vision.RULES,
}
