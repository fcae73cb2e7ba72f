"""Guesses which op of A plays the part of which op of B.

Nothing here is trusted. A wrong pair fails its check, so matching can cause a false alarm but never a `same`.
"""

from graphconv.compare.match.matching import Matching, match

__all__ = ["Matching", "match"]
