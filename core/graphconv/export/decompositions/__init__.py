"""Kinds in terms of simpler kinds, for a target that has no op for a step.

Each rule takes an Emitter, the step's inputs and its attributes, and gives the step's outputs. It may give a plainer
step of its own kind, such as a convolution without its padding. It declines where it has nothing left to take apart.
"""

from graphconv.export.decompositions import elementwise, indexing, layers, sequences, tensors, windows  # noqa: F401
from graphconv.export.decompositions.table import DECOMPOSITIONS

__all__ = ["DECOMPOSITIONS"]
