"""What several families of rules share."""

from collections.abc import Mapping, Sequence
from typing import Any, TypeAlias, TypeVar

from graphconv.convert import Dim, Emitter, UnknownError, Value, axis_of

_Choice = TypeVar("_Choice")
Ints: TypeAlias = Sequence[int]

TINIEST = 1.17549435e-38
"""The smallest normal float32, to which nnabla raises what it takes the logarithm of."""


def choose(choices: Mapping[Any, _Choice], setting: Any) -> _Choice:
    """Look up the value of a setting. One that is not among the choices leaves the op uncounted."""
    if setting not in choices:
        raise UnknownError(f"there is no rule for the setting {setting}")
    return choices[setting]


def vector(emit: Emitter, x: Value | None) -> Value | None:
    return x and emit.reshape(x, (x.size,))


def along(emit: Emitter, x: Value, axis: int, rank: int) -> Value:
    """A vector, shaped to broadcast along one axis of a tensor."""
    return emit.reshape(x, (x.size, *[1] * (rank - axis_of(axis, rank) - 1)))


def other_axes(x: Value, axes: Ints) -> list[int]:
    taken = {axis_of(axis, x.rank) for axis in axes}
    return [axis for axis in range(x.rank) if axis not in taken]


def count_up(emit: Emitter, length: Dim) -> Value:
    return emit("range", start=0, stop=length, step=1, dtype="float32")


def as_number(emit: Emitter, truth: Value) -> Value:
    """nnabla has no booleans: a comparison gives 1 or 0."""
    return emit.cast(truth, "float32")


def sign(emit: Emitter, x: Value, alpha: float) -> Value:
    """`alpha` is the sign of zero."""
    return emit("where", emit("equal", x, 0.0), alpha, emit("sign", x)) if alpha else emit("sign", x)


def rounded(emit: Emitter, x: Value) -> Value:
    """Halves go away from zero."""
    return emit("trunc", emit("add", x, emit("mul", emit("sign", x), 0.5)))


def norm(emit: Emitter, x: Value, *, p: float, axes: Ints, keep_dims: bool) -> Value:
    if not p:
        raise UnknownError("there is no rule for a norm of order 0")
    if p in (1, 2):
        return emit("reduce", x, mode=f"l{p:.0f}", axes=axes, keepdims=keep_dims)
    return emit("pow", emit("reduce", emit("pow", emit("abs", x), p), mode="sum", axes=axes, keepdims=keep_dims), 1 / p)


def values_or_indices(values: Value, indices: Value, with_index: bool, only_index: bool) -> list[Value]:
    if only_index:
        return [indices]
    return [values, indices] if with_index else [values]
