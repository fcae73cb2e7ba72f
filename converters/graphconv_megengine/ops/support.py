"""What the rules share."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeAlias, TypeVar

from graphconv.errors import UnknownError
from graphconv.ir import UNKNOWN, Dim, Shape, TensorType, Value, product
from graphconv.ir.limits import MAX_RANK, check_limit
from graphconv.ops import Emitter, items, number

Rule: TypeAlias = Callable[..., Value | Sequence[Value | None]]

_Choice = TypeVar("_Choice")


def choose(choices: Mapping[Any, _Choice], setting: Any) -> _Choice:
    if setting not in choices:
        raise UnknownError(f"there is no rule for the setting {setting}")
    return choices[setting]


def per_axis(params: Mapping[str, Any], name: str) -> tuple[int, ...]:
    """`stride_h` and `stride_w` as one tuple."""
    return tuple(params[key] for axis in "dhw" if (key := f"{name}_{axis}") in params)


def window(params: Mapping[str, Any]) -> dict[str, Any]:
    dilations = per_axis(params, "dilate") or 1
    return {"strides": per_axis(params, "stride"), "pads": per_axis(params, "pad"), "dilations": dilations}


def scalar(value: Value) -> Any:
    """The one element of a constant."""
    (element,) = items(value)
    return element


def shape_from(target: Value) -> Shape:
    """The shape that a tensor spells. Sizes that depend on the data stay unknown."""
    check_limit(number(target.size), MAX_RANK, "the rank of a tensor")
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


def unchanged(emit: Emitter, x: Value, *_: Any, **__: Any) -> Value:
    return x
