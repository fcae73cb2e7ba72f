"""From a file or a live object to a Graph, and what can be done with the source behind a graph."""

from graphconv.loading.open_dims import with_open_dims
from graphconv.loading.pairs import load_pair
from graphconv.loading.running import execute, prepare, run
from graphconv.loading.shapes import match_shapes
from graphconv.loading.sources import from_variables, load, load_with, trace

__all__ = [
    "execute",
    "from_variables",
    "load",
    "load_pair",
    "load_with",
    "match_shapes",
    "prepare",
    "run",
    "trace",
    "with_open_dims",
]
