"""From a file or a live object to a Graph, and what can be done with the source behind a graph."""

from graphconv.loading.observing import as_run
from graphconv.loading.open_dims import with_open_dims
from graphconv.loading.pairs import load_pair
from graphconv.loading.profiling import profile
from graphconv.loading.running import execute, prepare, run
from graphconv.loading.shapes import match_shapes
from graphconv.loading.sources import from_variables, load, load_with, trace

__all__ = [
    "as_run",
    "execute",
    "from_variables",
    "load",
    "load_pair",
    "load_with",
    "match_shapes",
    "prepare",
    "profile",
    "run",
    "trace",
    "with_open_dims",
]
