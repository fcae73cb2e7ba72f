"""Bounds on what a file may ask for. They lie well above real models, and make a hostile file fail quickly."""

from graphconv.errors import GraphconvError
from graphconv.ir.dims import shape_text
from graphconv.ir.graph import Value

MAX_NODES = 2_000_000
MAX_NESTING = 100
"""Of scopes, subgraphs, functions and messages."""
MAX_RANK = 32
MAX_ELEMENTS = 2**62
"""Of a tensor that is only described."""
MAX_TENSOR_BYTES = 8 * 2**30
"""Of a tensor that is read or computed."""
MAX_GRAPH_BYTES = 2**30
"""Of an archive member that describes a graph, unpacked."""
MAX_UNPACKED_BYTES = 16 * 2**30
"""Of an archive member that holds weights, unpacked."""


def check_limit(amount: int, limit: int, what: str) -> None:
    if amount > limit:
        raise GraphconvError(f"{what} is {amount:,}, over the limit of {limit:,}")


def check_tensor(value: Value) -> None:
    """Call this before allocating the elements of `value`. An empty axis counts as 1, as a reduction makes it."""
    nbytes = value.nbytes or Value(tuple(dim or 1 for dim in value.dims), value.dtype).nbytes
    if isinstance(nbytes, int) and nbytes > MAX_TENSOR_BYTES:
        check_limit(nbytes, MAX_TENSOR_BYTES, f"the byte size of a {shape_text(value.shape)} tensor")
