"""What the user asked of a comparison."""

import math
from typing import NamedTuple

import numpy as np

from graphconv.compare.view.constants import FLOAT32_SPACING


class Options(NamedTuple):
    static: bool = False
    ignore_weights: bool = False
    rtol: float | None = None
    atol: float | None = None
    has_half_weights: bool = False
    """One net keeps its weights in float16. The converter that made it may have rounded its literals too."""

    def is_rounded(self, a: object, b: object) -> bool:
        """Whether one number is just what float16 makes of the other, in such a net. Vanishing is no rounding."""
        if not (self.has_half_weights and isinstance(a, float) and isinstance(b, float)) or self.rtol is not None:
            return False
        with np.errstate(over="ignore"):
            halves = float(np.float16(a)), float(np.float16(b))
        is_kept = halves[0] == halves[1] and 0 < abs(halves[0]) < math.inf
        return is_kept and any(math.isclose(halves[0], each, rel_tol=4 * FLOAT32_SPACING) for each in (a, b))

    def relative(self, spacing: float, steps: float) -> float:
        """A relative tolerance: `steps` of float32 rounding or, for numbers that were stored more coarsely, two."""
        return max(steps * FLOAT32_SPACING, 2 * spacing) if self.rtol is None else self.rtol
