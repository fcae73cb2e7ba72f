"""Functions that make, reshape, index and join tensors, and those for images."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

from graphconv.convert import Emitter, Results, UnknownError, Value, axis_of, literal, number, per_axis, replaced
from graphconv_tensorflow.ops import graph
from graphconv_tensorflow.ops.common import arithmetic, images, slicing
from graphconv_tensorflow.ops.common.arguments import choice, sized
from graphconv_tensorflow.ops.keras import reshaping, windows
from graphconv_tensorflow.ops.keras.functions.arguments import along, axes_in, sizes_of, tensor_of
from graphconv_tensorflow.ops.keras.table import is_channels_last


def _filled(emit: Emitter, shape: Any, dtype: str = "float32", *, value: int) -> Value:
    return emit("fill", shape=sizes_of(shape), value=value, dtype=dtype)


def _one_hot(
    emit: Emitter,
    x: Value,
    depth: Any,
    on_value: Any = None,
    off_value: Any = None,
    axis: int = -1,
    dtype: str | None = None,
    sparse: bool = False,
) -> Value:
    """Without a dtype, it has that of the values, and those are floats by default."""
    given = [value for value in (on_value, off_value) if value is not None]
    dtype = dtype or (tensor_of(emit, given[0]).dtype if given else "float32")
    on, off = literal(1 if on_value is None else on_value, dtype), literal(off_value or 0, dtype)
    return slicing.one_hot(emit, x, sizes_of(depth)[0], on, off, axis)


def _split(
    emit: Emitter, x: Value, indices_or_sections: Any = None, num_or_size_splits: Any = None, axis: int = 0
) -> Results:
    if isinstance(count := num_or_size_splits or indices_or_sections, int):
        return slicing.split_evenly(emit, x, axis, count)
    if num_or_size_splits:
        return slicing.split_by_sizes(emit, x, axis, sizes_of(num_or_size_splits))
    cuts = sizes_of(indices_or_sections)
    return [emit.slice(x, axis, start, stop) for start, stop in zip([0, *cuts], [*cuts, None], strict=True)]


def _pad(
    emit: Emitter,
    x: Value,
    constant_values: Any = 0,
    pad_width: Any = None,
    paddings: Any = None,
    mode: str = "constant",
) -> Value:
    pads = np.broadcast_to(pad_width if paddings is None else paddings, (x.rank, 2)).tolist()
    kind = choice({name: name for name in ("constant", "reflect", "symmetric")}, mode.lower(), "mode")
    return emit("pad", x, pads=[tuple(sizes_of(pair)) for pair in pads], mode=kind, value=constant_values or 0)


def _get_item(emit: Emitter, x: Value, key: Any = None, slice_spec: Any = None) -> Value:
    key = slice_spec if key is None else key
    parts = key if isinstance(key, list) else [key]
    if sum(isinstance(part, list | np.ndarray) or (isinstance(part, Value) and part.rank > 0) for part in parts):
        raise UnknownError("it is indexed with a list or a tensor")
    return slicing.subscript(emit, x, parts)


def _slice(emit: Emitter, x: Value, begin: Any, size: Any = None, shape: Any = None) -> Results:
    return graph.OPS["Slice"](emit, x, tensor_of(emit, begin), tensor_of(emit, shape if size is None else size))


def _take(emit: Emitter, x: Any, indices: Any, axis: Any = None) -> Value:
    table, axis = along(emit, tensor_of(emit, x), axis)
    return emit("gather", table, tensor_of(emit, indices), axis=axis)


def _take_along_axis(emit: Emitter, x: Value, indices: Value, axis: Any = None) -> Value:
    """The two broadcast along their other axes."""
    x, axis = along(emit, x, axis)
    axis = axis_of(axis, x.rank)
    common = tuple(theirs if ours == 1 else ours for ours, theirs in zip(x.dims, indices.dims, strict=True))
    x, indices = (emit("expand", each, shape=replaced(common, axis, each.dims[axis])) for each in (x, indices))
    return emit("gather_elements", x, indices, axis=axis)


def _differences(emit: Emitter, x: Value, n: int = 1, axis: int = -1) -> Value:
    for _ in range(min(n, number(x.dims[axis]))):
        x = emit("sub", emit.slice(x, axis, 1, None), emit.slice(x, axis, None, -1))
    return x


def _roll(emit: Emitter, x: Value, shift: Any, axis: Any = None) -> Value:
    rolled, axis = along(emit, x, axis)
    return emit.reshape(slicing.roll(emit, rolled, sizes_of(shift), axes_in(axis)), x.dims)


def _transpose(emit: Emitter, x: Value, axes: Any = None, perm: Any = None, conjugate: bool = False) -> Value:
    return emit("transpose", x, perm=axes_in(axes or perm or list(range(x.rank))[::-1]))


def _swap_axes(emit: Emitter, x: Value, axis1: int, axis2: int) -> Value:
    first, second = axis_of(axis1, x.rank), axis_of(axis2, x.rank)
    return emit.transpose(x, [{first: second, second: first}.get(axis, axis) for axis in range(x.rank)])


def _squeeze(emit: Emitter, x: Value, axis: Any = None) -> Value:
    return emit.squeeze(x, [place for place, dim in enumerate(x.dims) if dim == 1] if axis is None else axes_in(axis))


def _tile(emit: Emitter, x: Value, repeats: Any = None, multiples: Any = None) -> Value:
    counts = sizes_of(repeats if multiples is None else multiples)
    x = emit.unsqueeze(x, range(len(counts) - x.rank))
    return emit("tile", x, repeats=[1] * (x.rank - len(counts)) + counts)


def _concat(emit: Emitter, parts: Sequence[Any], axis: int = 0) -> Value:
    like = next((part for part in parts if isinstance(part, Value)), None)
    return emit("concat", *(tensor_of(emit, part, like) for part in parts), axis=axis)


def _resize(
    emit: Emitter, x: Value, size: Any, method: str | None = None, preserve_aspect_ratio: bool = False, **options: Any
) -> Value:
    if preserve_aspect_ratio:
        raise UnknownError("it preserves the aspect ratio")
    options.setdefault("interpolation", method or "bilinear")
    return reshaping.resize(emit, x, sizes_of(size), **options)


def _blocks(move: Callable[..., Value], emit: Emitter, x: Value, block_size: int, data_format: str = "NHWC") -> Results:
    return move(emit, x, block_size, data_format == "NHWC" or (data_format != "NCHW" and is_channels_last(data_format)))


def _spatial(sizes: Any, x: Value) -> Any:
    """TensorFlow also takes a window or its strides with a 1 for the batch and a 1 for the channels."""
    if isinstance(sizes, list) and len(sizes) == x.rank:
        if sizes[0] != 1 or sizes[-1] != 1:
            raise UnknownError("its window moves along the batch or the channels")
        return sizes[1:-1]
    return sizes[0] if isinstance(sizes, list) and len(sizes) == 1 else sizes


def _pool(
    kind: str,
    emit: Emitter,
    x: Value,
    pool_size: Any,
    strides: Any = None,
    padding: str = "valid",
    data_format: Any = None,
) -> Value:
    window = {"pool_size": _spatial(pool_size, x), "strides": _spatial(strides, x), "padding": padding}
    return windows.pool(kind, emit, x, data_format=None if data_format == "NHWC" else data_format, **window)


def _patches(
    emit: Emitter,
    x: Value,
    size: Any,
    strides: Any = None,
    dilation_rate: Any = 1,
    padding: str = "valid",
    data_format: Any = None,
) -> Results:
    if not is_channels_last(data_format):
        raise UnknownError("its rule covers only channels last")
    kernel, steps, rates = ([1, *per_axis(_spatial(each, x), 2), 1] for each in (size, strides or size, dilation_rate))
    return graph.OPS["ExtractImagePatches"](emit, x, ksizes=kernel, strides=steps, rates=rates, padding=padding)


FUNCTIONS: dict[str, Callable[..., Results]] = {
    "cast convert_to_tensor": lambda emit, x, dtype=None: emit.cast(x, dtype),
    "zeros_like": lambda emit, x, dtype=None: arithmetic.filled_like(emit, x, 0, dtype),
    "ones_like": lambda emit, x, dtype=None: arithmetic.filled_like(emit, x, 1, dtype),
    "shape": lambda emit, x, out_type="int32": emit("shape", x, dtype=out_type),
    "reshape": lambda emit, x, newshape=None, shape=None: emit(
        "reshape", x, shape=sizes_of(newshape if shape is None else shape)
    ),
    "broadcast_to": lambda emit, x, shape: emit("expand", tensor_of(emit, x), shape=sizes_of(shape)),
    "expand_dims": lambda emit, x, axis: emit.unsqueeze(x, axes_in(axis)),
    "squeeze": _squeeze,
    "transpose": _transpose,
    "swapaxes": _swap_axes,
    "moveaxis": lambda emit, x, source, destination: emit.move_axis(
        x, *sized(axes_in(source) + axes_in(destination), 2, "pair of axes")
    ),
    "flip reverse": lambda emit, x, axis=None: emit.flip(x, range(x.rank) if axis is None else axes_in(axis)),
    "roll": _roll,
    "repeat": lambda emit, x, repeats, axis=None: slicing.repeat(
        emit, *along(emit, x, axis), *sized(axes_in(repeats), 1, "count")
    ),
    "tile": _tile,
    "pad": _pad,
    "concatenate concat": _concat,
    "stack": lambda emit, parts, axis=0: emit.move_axis(tensor_of(emit, list(parts)), 0, axis),
    "unstack": lambda emit, x, num=None, axis=0: [
        emit.select(x, axis, i) for i in range(number(x.dims[axis_of(axis, x.rank)]))
    ],
    "split": _split,
    "getitem": _get_item,
    "take": _take,
    "take_along_axis": _take_along_axis,
    "slice": _slice,
    "diff": _differences,
    "ravel": lambda emit, x: emit("reshape", x, shape=(-1,)),
    "batch_flatten": lambda emit, x: emit.flatten(x, 1),
    "band_part": lambda emit, x, num_lower, num_upper: graph.OPS["MatrixBandPart"](
        emit, x, tensor_of(emit, num_lower), tensor_of(emit, num_upper)
    ),
    "zeros": partial(_filled, value=0),
    "ones": partial(_filled, value=1),
    "gather": lambda emit, x, indices, axis=None, batch_dims=0: slicing.gather(
        emit, tensor_of(emit, x), tensor_of(emit, indices), batch_dims if axis is None else axis, batch_dims
    ),
    "tril": lambda emit, x, k=0: emit("trilu", x, upper=False, k=k),
    "triu": lambda emit, x, k=0: emit("trilu", x, upper=True, k=k),
    "one_hot": _one_hot,
    "resize": _resize,
    "depth_to_space": partial(_blocks, images.depth_to_space),
    "space_to_depth": partial(_blocks, images.space_to_depth),
    "extract_patches": _patches,
    "max_pool max_pool2d": partial(_pool, "max_pool"),
    "average_pool avg_pool avg_pool2d": partial(_pool, "avg_pool"),
}
