"""Arguments of a traced call may be numbers, tensors that hold numbers, or a mix of both in a tuple."""

from typing import Any

from graphconv.convert import Emitter, Value, is_float, literal, promote
from graphconv_megengine.ops.support import Sliding, scalar, shape_from


def sizes(given: Any) -> tuple[Any, ...]:
    """The whole numbers in `given`, in a flat tuple."""
    if isinstance(given, Value):
        return shape_from(given)
    return tuple(size for each in given for size in sizes(each)) if isinstance(given, list | tuple) else (given,)


def per_side(given: Any, count: int = 2) -> tuple[Any, ...]:
    found = sizes(given)
    return found * count if len(found) == 1 else found


def axes(given: Any) -> tuple[int, ...] | None:
    return None if given is None else sizes(given)


def plain(given: Any) -> Any:
    return scalar(given) if isinstance(given, Value) else given


def tensors(emit: Emitter, *operands: Any, floats: bool = False) -> list[Value]:
    """The operands in their common type. A Python number adapts to the tensors, unless they cannot hold it."""
    dtype = promote(*(x.dtype for x in operands if isinstance(x, Value)))
    if not is_float(dtype) and (floats or any(isinstance(x, float) for x in operands)):
        dtype = "float32"
    elif dtype in (None, "bool") and any(type(x) is int for x in operands):
        dtype = "int32"
    return [emit.cast(x, dtype) if isinstance(x, Value) else literal(x, dtype) for x in operands]


def sliding(stride: Any, padding: Any, dilation: Any, count: int = 2) -> Sliding:
    """Each argument is one number, or one for each of `count` axes."""
    return Sliding(per_side(stride, count), per_side(padding, count), per_side(dilation, count))
