"""What a net costs, and where."""

from graphconv.stats.figures import Figures, Row
from graphconv.stats.report import Report, measure

__all__ = ["Figures", "Report", "Row", "measure"]
