"""The graph in memory, the same for every framework."""

from graphconv.ir.dims import (
    UNKNOWN,
    Dim,
    Shape,
    Symbol,
    conflict,
    is_static,
    known,
    most_specific,
    product,
    shape_text,
    symbol,
)
from graphconv.ir.dtypes import Array
from graphconv.ir.graph import Graph, Node, Place, Role, Runner, Scope, Step, TensorType, Value

__all__ = [
    "UNKNOWN",
    "Array",
    "Dim",
    "Graph",
    "Node",
    "Place",
    "Role",
    "Runner",
    "Scope",
    "Shape",
    "Step",
    "Symbol",
    "TensorType",
    "Value",
    "conflict",
    "is_static",
    "known",
    "most_specific",
    "product",
    "shape_text",
    "symbol",
]
