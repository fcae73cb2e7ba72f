"""The canonical kinds. Each is defined once, with its shape rule, its cost rule and its NumPy reference."""

from graphconv.ops import kinds  # noqa: F401  (fills the table)
from graphconv.ops.cost import NodeCost, is_view, node_cost, node_params, owners
from graphconv.ops.emitter import Emitter, contents, items, literal
from graphconv.ops.interpreter import evaluate, interpret
from graphconv.ops.kind import KINDS, Cost, Kind, axis_of, define, number

__all__ = [
    "KINDS",
    "Cost",
    "Emitter",
    "Kind",
    "NodeCost",
    "axis_of",
    "contents",
    "define",
    "evaluate",
    "interpret",
    "is_view",
    "items",
    "literal",
    "node_cost",
    "node_params",
    "number",
    "owners",
]
