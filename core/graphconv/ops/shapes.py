"""What shape rules share: axes, broadcasting, and the checks that name a misfit."""

from collections.abc import Sequence

from graphconv.errors import ShapeError, UnknownError
from graphconv.ir import UNKNOWN, Dim, Shape, Symbol, conflict, is_unknown, maximum, most_specific, shape_text


def require_equal(a: Dim, b: Dim, what: str) -> None:
    if conflict(a, b):
        raise ShapeError(f"{what}: {a} against {b}")


def number(dim: Dim) -> int:
    """A dimension, for a rule that cannot do with a symbol."""
    if isinstance(dim, Symbol):
        raise UnknownError(open_reason(dim))
    return dim


def open_reason(dim: Symbol) -> str:
    """Why a figure that depends on `dim` cannot be given."""
    if dim.names:
        return f"the dimension {dim.names[0]} is open: bind it with --shape"
    return "a size is not known before the net runs"


def axis_of(axis: int, rank: int) -> int:
    """`axis`, counted from the front. A scalar counts as having one axis."""
    rank_or_one = max(rank, 1)
    if not -rank_or_one <= axis < rank_or_one:
        raise ShapeError(f"a tensor of rank {rank} has no axis {axis}")
    return axis % rank_or_one


def replaced(shape: Shape, axis: int, *dims: Dim) -> Shape:
    """`shape` with `dims` in the place of one axis."""
    return (*shape[:axis], *dims, *shape[axis + 1 :])


def broadcast(shapes: Sequence[Shape]) -> Shape:
    """NumPy's broadcasting, with open dimensions."""
    result = shapes[0]
    for shape in shapes[1:]:
        if shape == result or not shape:
            continue
        rank = max(len(result), len(shape))
        pairs = list(zip(_with_rank(result, rank), _with_rank(shape, rank), strict=True))
        if any(conflict(a, b) and 1 not in (a, b) for a, b in pairs):
            raise ShapeError(f"the shapes {shape_text(result)} and {shape_text(shape)} do not broadcast")
        result = tuple(_broadcast_dim(a, b) for a, b in pairs)
    return result


def _with_rank(shape: Shape, rank: int) -> Shape:
    return (1,) * (rank - len(shape)) + shape


def _broadcast_dim(a: Dim, b: Dim) -> Dim:
    if b == 1 or a == b:
        return a
    if a == 1:
        return b
    if isinstance(a, Symbol) and isinstance(b, Symbol):  # either may turn out to be 1
        return UNKNOWN if is_unknown(a) or is_unknown(b) else maximum(a, b)
    return most_specific(a, b)
