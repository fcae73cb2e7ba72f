"""What the user asked of a comparison."""

from typing import NamedTuple

from graphconv.compare.view.constants import FLOAT32_SPACING


class Options(NamedTuple):
    static: bool = False
    ignore_weights: bool = False
    rtol: float | None = None
    atol: float | None = None

    def relative(self, spacing: float, steps: float) -> float:
        """A relative tolerance: `steps` of float32 rounding or, for numbers that were stored more coarsely, two."""
        return max(steps * FLOAT32_SPACING, 2 * spacing) if self.rtol is None else self.rtol
