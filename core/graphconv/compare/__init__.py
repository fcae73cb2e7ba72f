"""Tells whether two nets are the same and, if not, which layer differs."""

from graphconv.compare.comparing import diff
from graphconv.compare.result import Comparison, Difference, Pair, Parameter, Undecided

__all__ = ["Comparison", "Difference", "Pair", "Parameter", "Undecided", "diff"]
