"""Named rewrites of steps into steps, which `compare` and `export` share.

    result = canonical(flatten(graph))    # or readable(...)
    result.program                        # the same net in another spelling
    result.inexact                        # each use of a pass that may have changed a value

A pass never changes the graph that the program came from, and never reads a weight.
"""

from graphconv.passes.constants import Derived, derivation, is_constant, recompute, scalar, sources
from graphconv.passes.engine import Pass, Rewriter, rewrite, rewrites
from graphconv.passes.notation import describe
from graphconv.passes.pipelines import FOLDING, FROM_ZERO, IN_FLOATS, PATCHES, UNGUARDED, UNROLLING, canonical, readable
from graphconv.passes.ranges import bounds, keeps_values
from graphconv.passes.results import Applied, Rewritten
from graphconv.passes.rounding import Rounding, without_rounding

__all__ = [
    "FOLDING",
    "FROM_ZERO",
    "IN_FLOATS",
    "PATCHES",
    "UNGUARDED",
    "UNROLLING",
    "Applied",
    "Derived",
    "Pass",
    "Rewriter",
    "Rewritten",
    "Rounding",
    "bounds",
    "canonical",
    "derivation",
    "describe",
    "is_constant",
    "keeps_values",
    "readable",
    "recompute",
    "rewrite",
    "rewrites",
    "scalar",
    "sources",
    "without_rounding",
]
