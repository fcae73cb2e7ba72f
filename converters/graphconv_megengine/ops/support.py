"""What the rules share."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, TypeVar

from graphconv.convert import (
    MAX_RANK,
    UNKNOWN,
    Dim,
    Emitter,
    Shape,
    TensorType,
    UnknownError,
    Value,
    check_limit,
    is_float,
    is_integer,
    items,
    number,
    product,
)

_Choice = TypeVar("_Choice")


class Sliding(NamedTuple):
    """How a window moves, with one entry per spatial axis. The fields are named as the kinds' attributes are."""

    strides: Sequence[int]
    pads: Sequence[int]
    dilations: Sequence[int]


def choose(choices: Mapping[Any, _Choice], setting: Any) -> _Choice:
    """Look up the value of a setting. One that is not among the choices leaves the op uncounted."""
    if setting not in choices:
        raise UnknownError(f"there is no rule for the setting {setting}")
    return choices[setting]


def require(setting: Any, supported: Any) -> None:
    """Leave the op uncounted unless a setting has the one value that the rule covers."""
    choose({supported: None}, setting)


def scalar(value: Value) -> Any:
    """The one element of a constant."""
    if value.size != 1:
        raise UnknownError("there is no rule for a tensor in the place of a number")
    return items(value)[0]


def shape_from(target: Value) -> Shape:
    """The shape that a tensor holds. Sizes that depend on the data stay unknown."""
    check_limit(number(target.size), MAX_RANK, "the rank of a tensor")
    if target.const is None and target.producer and target.producer.op == "TypeCvt":
        whole = target.producer.inputs[0]  # MegEngine may convert a shape to floats, which cannot hold symbols
        target = whole if is_integer(whole.dtype) and is_float(target.dtype) else target
    if target.const is None:
        return (UNKNOWN,) * number(target.size)
    return tuple(int(dim) if isinstance(dim, float) else dim for dim in items(target))


def vector(emit: Emitter, x: Value | None) -> Value | None:
    """MegEngine shapes biases and statistics for broadcasting; the kinds take them flat."""
    return x and emit.reshape(x, [x.size])


def counted(
    emit: Emitter, what: str, inputs: Sequence[Value], shape: Sequence[Dim], *, flops: int = 0, dtype: str | None = None
) -> Value:
    """One output that has no NumPy rule, and costs `flops` per element."""
    result = TensorType(tuple(shape), dtype or inputs[0].dtype)
    return emit.opaque(what, inputs, [result], flops=product(shape) * flops)[0]


def unchanged(emit: Emitter, x: Value, *_: Any) -> Value:
    return x
