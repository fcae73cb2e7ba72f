"""What a canonical kind is, and the table that holds them all."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from graphconv.errors import ShapeError, UnknownError
from graphconv.ir import UNKNOWN, Dim, Shape, Symbol, TensorType, Value, conflict, most_specific, shape_text


class Cost(NamedTuple):
    macs: Dim = 0
    other: Dim = 0
    """The arithmetic besides the multiply-accumulates."""


@dataclass(frozen=True, slots=True)
class Kind:
    """The rules of one canonical op. Each takes the op's inputs by position and its attributes by keyword."""

    name: str
    shape: Callable[..., TensorType | list[TensorType]]
    """Values to the type of each output."""
    cost: Callable[..., Cost] | None
    """The first output, then the Values, to a Cost. None for a kind that only moves data."""
    run: Callable[..., Any] | None
    """Arrays to an array, or to a tuple of them. None for a kind that is counted but cannot be run."""
    defaults: Mapping[str, Any] = field(default_factory=dict)
    settle: Callable[..., dict[str, Any]] | None = None
    """Values and attributes to the attributes in their one normal spelling."""
    view: bool = False
    """Its output is its first input's memory, seen another way."""
    elementwise: bool = False
    folds: bool = True
    """On constants it gives a constant. Not so for what is random, has MACs, or may be far more work than output."""


KINDS: dict[str, Kind] = {}


def define(*kinds: Kind) -> None:
    for kind in kinds:
        if KINDS.setdefault(kind.name, kind) is not kind:
            raise ValueError(f"the kind {kind.name} is defined twice")


def same_type(x: Value, *_: Value | None, **__: Any) -> TensorType:
    """The shape rule of a kind whose output is like its first input."""
    return TensorType(x.shape, x.dtype)


def per_output(flops: int) -> Callable[..., Cost]:
    """The cost rule of a kind that spends `flops` on each element of its output."""
    return lambda out, *_, **__: Cost(0, out.size * flops)


def per_input(flops: int) -> Callable[..., Cost]:
    """The cost rule of a kind that spends `flops` on each element of its first input."""
    return lambda _out, x, *_, **__: Cost(0, x.size * flops)


def bias_flops(out: Value, bias: Value | None) -> Dim:
    return 0 if bias is None else out.size


def require_equal(a: Dim, b: Dim, what: str) -> None:
    if conflict(a, b):
        raise ShapeError(f"{what}: {a} against {b}")


def number(dim: Dim) -> int:
    """A dimension, for a rule that cannot do with a symbol."""
    if isinstance(dim, Symbol):
        raise UnknownError(open_reason(dim))
    return dim


def open_reason(dim: Symbol) -> str:
    if dim.names:
        return f"the dimension {dim.names[0]} is open: bind it with --shape"
    return "a size is not known before the net runs"


def axis_of(axis: int, rank: int) -> int:
    """`axis`, counted from the front."""
    if not -max(rank, 1) <= axis < max(rank, 1):
        raise ShapeError(f"a tensor of rank {rank} has no axis {axis}")
    return axis % max(rank, 1)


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
        pairs = list(zip(*((1,) * (rank - len(s)) + s for s in (result, shape)), strict=True))
        if any(conflict(a, b) and 1 not in (a, b) for a, b in pairs):
            raise ShapeError(f"the shapes {shape_text(result)} and {shape_text(shape)} do not broadcast")
        result = tuple(_broadcast_dim(a, b) for a, b in pairs)
    return result


def _broadcast_dim(a: Dim, b: Dim) -> Dim:
    if a == 1 or b == 1:
        return b if a == 1 else a
    return UNKNOWN if a != b and isinstance(a, Symbol) and isinstance(b, Symbol) else most_specific(a, b)
