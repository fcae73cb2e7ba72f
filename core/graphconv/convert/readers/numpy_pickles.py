"""The NumPy arrays in what `pickles.unpickle` gives. NumPy's own rebuilding functions are never called."""

import math
import re
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from graphconv.convert.readers.content import damaged, elements
from graphconv.convert.readers.pickles import Record, unpickle
from graphconv.errors import GraphconvError
from graphconv.ir import Array
from graphconv.ir.limits import MAX_RANK, check_limit


class PickledArray(NamedTuple):
    shape: tuple[int, ...]
    dtype: Record
    """For `dtype_name`. Its state may end in metadata, such as MegEngine's scales."""
    load: Callable[[], Array]


def read_arrays(content: memoryview) -> dict[str, Array]:
    """The arrays of a pickled dict, by their keys. A pickle of one array gives it under the key ""."""
    saved = unpickle(content)
    if isinstance(saved, Record) and saved.kind == "OrderedDict":
        saved = saved.entries
    named = saved if isinstance(saved, dict) else {"": saved}
    return {str(name): pickled_array(thing).load() for name, thing in named.items()}


def is_array(thing: Any) -> bool:
    """Whether this is the record of a NumPy array or of a NumPy scalar."""
    return (
        isinstance(thing, Record)
        and thing.kind in ("_reconstruct", "_frombuffer", "scalar")
        and thing.maker.module.startswith("numpy")
    )


def pickled_array(thing: Any) -> PickledArray:
    """The shape and type of an array, and a function that reads its elements. Anything else is refused."""
    if not is_array(thing):
        found = thing.maker if isinstance(thing, Record) else type(thing).__name__
        raise GraphconvError(f"the pickle holds {found} where an array of numbers is expected")
    try:
        data, dtype, shape, axis_order = _parts(thing)
        raw = _bytes(data)
        stored = np.dtype(dtype_name(dtype)).newbyteorder(">" if dtype.state[1] == ">" else "<")
    except (TypeError, ValueError, LookupError, AttributeError) as error:
        raise damaged("an array is not as NumPy pickles it") from error
    if len(raw) != math.prod(shape) * stored.itemsize:
        raise damaged("an array's bytes do not fit its shape")

    def load() -> Array:
        return elements(raw, stored.str).astype(stored.name, copy=False).reshape(shape).transpose(axis_order)

    return PickledArray(tuple(shape[axis] for axis in axis_order), dtype, load)


def dtype_name(dtype: Record) -> str:
    """The name of a pickled NumPy dtype, such as "float32". Objects, text and records are refused."""
    if not re.fullmatch(r"[biufc]\d\d?", dtype.args[0]):
        raise GraphconvError("the pickle holds an array of something other than numbers")
    return str(np.dtype(dtype.args[0]).name)


def _parts(array: Record) -> tuple[Any, Record, tuple[int, ...], tuple[int, ...]]:
    """The bytes and the dtype, the shape in which the bytes lie, and the transposition that gives the array."""
    axis_order: list[Any] = []
    shape: Any
    if array.kind == "scalar":
        dtype, data = array.args
        shape, is_fortran = (), False
    elif array.kind == "_frombuffer":  # protocol 5
        data, dtype, shape, order, *axis_order = array.args
        is_fortran = order == "F"
    else:
        _, shape, dtype, is_fortran, data = array.state
    check_limit(len(shape), MAX_RANK, "the rank of a tensor")
    axes = tuple(range(len(shape)))
    if not all(type(dim) is int and 0 <= dim < 2**32 for dim in shape):
        raise ValueError("a shape is not made of sizes")
    if axis_order and axis_order[0] is not None:
        if tuple(sorted(axis_order[0])) != axes:
            raise ValueError("an order of axes is no permutation")
        return data, dtype, tuple(shape), tuple(axis_order[0])
    if is_fortran:
        return data, dtype, tuple(reversed(shape)), tuple(reversed(axes))
    return data, dtype, tuple(shape), axes


def _bytes(data: Any) -> memoryview:
    """Protocols up to 2 store bytes as a call that encodes text, and empty ones as a call with no arguments."""
    if isinstance(data, Record):
        data = data.args[0] if data.args else b""
    return memoryview(data.encode("latin-1") if isinstance(data, str) else data)
