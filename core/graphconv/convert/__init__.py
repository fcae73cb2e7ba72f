"""The converter kit: all that a converter needs of graphconv. docs/converters.md shows how the parts fit.

The byte readers are in `graphconv.convert.readers`.
"""

from graphconv.convert.base import Converter
from graphconv.convert.builder import Body, GraphBuilder
from graphconv.convert.inputs import InputBinding
from graphconv.convert.layouts import channels_first
from graphconv.convert.options import InputSpec, LoadOptions
from graphconv.convert.ordering import in_data_flow_order
from graphconv.convert.roles import OpUses, Origin, Reader, Roles, StoredTensor, Use, names_a_buffer
from graphconv.convert.scopes import common_scope
from graphconv.convert.table import Lowering, NativeAttributes, OpTable, Results, Rule, apply_rule
from graphconv.errors import GraphconvError, NeedsShapesError, OtherPathError, ShapeError, UnknownError, import_extra
from graphconv.files import read_arrays
from graphconv.ir import (
    UNKNOWN,
    Array,
    Branch,
    Dim,
    Exactness,
    Graph,
    Node,
    Place,
    Program,
    Role,
    Scope,
    Shape,
    Source,
    Symbol,
    TensorType,
    Value,
    at_least,
    conflict,
    is_static,
    is_unknown,
    known,
    maximum,
    minimum,
    most_specific,
    product,
    shape_text,
    substitute,
    symbol,
    unknown,
    variables,
)
from graphconv.ir.dims import common_shape
from graphconv.ir.dtypes import bits, complex_dtype, is_complex, is_float, is_integer, numpy_dtype, promote, real_dtype
from graphconv.ir.limits import (
    MAX_ELEMENTS,
    MAX_GRAPH_BYTES,
    MAX_NESTING,
    MAX_NODES,
    MAX_RANK,
    MAX_TENSOR_BYTES,
    MAX_UNPACKED_BYTES,
    check_limit,
    check_tensor,
)
from graphconv.ir.names import Namespace
from graphconv.ops import Cost, Emitter, axis_of, broadcast, evaluate, items, literal, number, replaced, steps_cost
from graphconv.ops.folding import FOLD_LIMIT
from graphconv.ops.seeded import seeded_inputs
from graphconv.ops.windows import normalise_window, per_axis, positions, span
from graphconv.sniffing import foreign_content, read_head

Meaning = Lowering

__all__ = [
    "FOLD_LIMIT",
    "MAX_ELEMENTS",
    "MAX_GRAPH_BYTES",
    "MAX_NESTING",
    "MAX_NODES",
    "MAX_RANK",
    "MAX_TENSOR_BYTES",
    "MAX_UNPACKED_BYTES",
    "UNKNOWN",
    "Array",
    "Body",
    "Branch",
    "Converter",
    "Cost",
    "Dim",
    "Emitter",
    "Exactness",
    "Graph",
    "GraphBuilder",
    "GraphconvError",
    "InputBinding",
    "InputSpec",
    "LoadOptions",
    "Lowering",
    "Meaning",
    "Namespace",
    "NativeAttributes",
    "NeedsShapesError",
    "Node",
    "OpTable",
    "OpUses",
    "Origin",
    "OtherPathError",
    "Place",
    "Program",
    "Reader",
    "Results",
    "Role",
    "Roles",
    "Rule",
    "Scope",
    "Shape",
    "ShapeError",
    "Source",
    "StoredTensor",
    "Symbol",
    "TensorType",
    "UnknownError",
    "Use",
    "Value",
    "apply_rule",
    "at_least",
    "axis_of",
    "bits",
    "broadcast",
    "channels_first",
    "check_limit",
    "check_tensor",
    "common_scope",
    "common_shape",
    "complex_dtype",
    "conflict",
    "evaluate",
    "foreign_content",
    "import_extra",
    "in_data_flow_order",
    "is_complex",
    "is_float",
    "is_integer",
    "is_static",
    "is_unknown",
    "items",
    "known",
    "literal",
    "maximum",
    "minimum",
    "most_specific",
    "names_a_buffer",
    "normalise_window",
    "number",
    "numpy_dtype",
    "per_axis",
    "positions",
    "product",
    "promote",
    "read_arrays",
    "read_head",
    "real_dtype",
    "replaced",
    "seeded_inputs",
    "shape_text",
    "span",
    "steps_cost",
    "substitute",
    "symbol",
    "unknown",
    "variables",
]
