"""The canonical kinds. Each is defined once, with its schema, its shape rule, its cost rule and its NumPy rule."""

from graphconv.ops import kinds  # noqa: F401  (fills the table)
from graphconv.ops.cost import NodeCost, is_view, node_cost, node_params, owners, steps_cost
from graphconv.ops.emitter import Emitter, contents, items, literal
from graphconv.ops.interpreter import Interpreter, RunError, evaluate, interpret, run_program
from graphconv.ops.kind import KINDS, Cost, Kind, Trait, define, has_trait
from graphconv.ops.schema import StepError
from graphconv.ops.shapes import axis_of, broadcast, number, replaced
from graphconv.ops.verifier import verify

__all__ = [
    "KINDS",
    "Cost",
    "Emitter",
    "Interpreter",
    "Kind",
    "NodeCost",
    "RunError",
    "StepError",
    "Trait",
    "axis_of",
    "broadcast",
    "contents",
    "define",
    "evaluate",
    "has_trait",
    "interpret",
    "is_view",
    "items",
    "literal",
    "node_cost",
    "node_params",
    "number",
    "owners",
    "replaced",
    "run_program",
    "steps_cost",
    "verify",
]
