"""The ops of TensorFlow's graphs. Importing the modules fills the table."""

from graphconv_tensorflow.ops.graph import arithmetic, arrays, indexing, layers, lists, signals
from graphconv_tensorflow.ops.graph.table import OPS

__all__ = ["OPS", "arithmetic", "arrays", "indexing", "layers", "lists", "signals"]
