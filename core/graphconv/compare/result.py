"""The earlier home of these classes."""

from graphconv.compare import Comparison, Difference, Undecided

__all__ = ["Comparison", "Difference", "Undecided"]
