"""Pooling, and the window attributes that it shares with convolutions."""

from typing import Any

from graphconv.convert import UNKNOWN, TensorType, Value, is_static, normalise_window, number, product, span
from graphconv_onnx.ops.call import Call, Results, rule
from graphconv_onnx.ops.standard.indexing import positions
from graphconv_onnx.ops.standard.reduction import p_norm

_EXACT_DIVISOR_OPSET = 19
"""Before it, onnxruntime also counts what a window overhangs the padding by, if it counts the padding."""


def window(op: Call) -> dict[str, Any]:
    """ONNX lists the pads before each axis, then those after each."""
    amounts = op.get("pads", ())
    op.require(len(amounts) % 2 == 0, "it needs two pads per axis")
    half = len(amounts) // 2
    pads: Any = list(zip(amounts[:half], amounts[half:], strict=True)) or 0
    auto_pad = op.choice("auto_pad", "NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER", "")
    if auto_pad == "VALID":
        pads = 0
    elif auto_pad.startswith("SAME"):
        pads = auto_pad.lower()
    return {"strides": op.get("strides") or 1, "pads": pads, "dilations": op.get("dilations") or 1}


def with_rank(op: Call, x: Value, rank: int) -> Value:
    """A window fixes its input's rank, so the net's shapes resume there after an op that nothing is known of."""
    if x.shape is not None:
        return x
    return op.emit("reshape_to", x, op.emit("shape", x), shape=(UNKNOWN,) * rank)


def pool(op: Call, kind: str, x: Value) -> Value:
    kernel = op.need("kernel_shape")
    x = with_rank(op, x, len(kernel) + 2)
    given = window(op)
    attrs = {"kernel": kernel, **normalise_window(x, kernel, **given)}
    ceil_mode = bool(op.get("ceil_mode")) and not isinstance(given["pads"], str)
    rooms = _rooms(x, **attrs)
    counts = [1 - (-room // stride) for room, stride in zip(rooms, attrs["strides"], strict=True) if room < 0]
    if 0 in counts:
        return _no_windows(op, x, rooms, attrs["strides"], ceil_mode)
    if ceil_mode:
        overhang = [-room % stride for room, stride in zip(rooms, attrs["strides"], strict=True)]
        attrs["ceil_mode"] = True
    else:  # onnxruntime rounds the number of windows towards zero, so one that is a little too large still counts
        overhang = [-room if -stride < room < 0 else 0 for room, stride in zip(rooms, attrs["strides"], strict=True)]
        attrs["overhang"] = overhang
    if kind != "avg_pool":
        return op.emit(kind, x, **attrs)
    count_pad = bool(op.get("count_include_pad"))
    if count_pad and any(overhang) and _counts_overhang(op, attrs, ceil_mode):
        return op.emit("div", op.emit("sum_pool", x, **attrs), product(kernel))
    return op.emit(kind, x, count_pad=count_pad, **attrs)


def _rooms(x: Value, kernel: Any, strides: Any, pads: Any, dilations: Any) -> list[int]:
    """How far the window can move along each axis. It is 0 where the axis has no number."""
    rooms = (
        size + sum(pair) - span(k, d) for size, k, pair, d in zip(x.dims[2:], kernel, pads, dilations, strict=True)
    )
    return [room if isinstance(room, int) else 0 for room in rooms]


def _no_windows(op: Call, x: Value, rooms: list[int], strides: Any, ceil_mode: bool) -> Value:
    """The empty result of a window that is too large by a whole stride."""
    op.ignore("count_include_pad")
    sizes = []
    for room, stride in zip(rooms, strides, strict=True):
        moves = -(-room // stride) if ceil_mode or room < 0 else room // stride
        sizes.append(moves + 1)
    return op.emit("fill", shape=(*x.dims[:2], *sizes), value=0, dtype=x.dtype)


def _counts_overhang(op: Call, attrs: dict[str, Any], ceil_mode: bool) -> bool:
    if max(attrs["dilations"]) > 1:
        op.approximate("the specification counts a dilated window's overhang in its divisor, and onnxruntime does not")
        return True
    return op.opset < _EXACT_DIVISOR_OPSET and not ceil_mode


@rule("MaxPool")
def _max_pool(op: Call) -> Results:
    emit, is_column_major = op.emit, op.get("storage_order")
    pooled = pool(op, "max_pool", op[0])
    pooling = emit.steps[-1]
    if not op.is_used(1) or is_column_major or pooling.kind != "max_pool":
        return pooled, op.side_output(1, pooled.shape, "int64")
    (x,) = pooling.reads
    channel_starts = emit("mul", positions(emit, product(x.dims[:2])), product(x.dims[2:]))
    channel_starts = emit.reshape(channel_starts, (*x.dims[:2], *[1] * (x.rank - 2)))
    return pooled, emit("add", emit("max_pool_indices", x, **pooling.attrs), channel_starts)


@rule("AveragePool")
def _average_pool(op: Call) -> Value:
    return pool(op, "avg_pool", op[0])


@rule("LpPool")
def _lp_pool(op: Call) -> Value:
    return p_norm(op, op[0], lambda x: pool(op, "sum_pool", x))


def global_pool(op: Call, mode: str, x: Value) -> Value:
    return op.emit("reduce", x, mode=mode, axes=tuple(range(2, x.rank)), keepdims=True)


@rule("GlobalAveragePool", "GlobalMaxPool")
def _global_pool(op: Call) -> Value:
    return global_pool(op, "mean" if op.type == "GlobalAveragePool" else "max", op[0])


@rule("GlobalLpPool")
def _global_lp_pool(op: Call) -> Value:
    return p_norm(op, op[0], lambda x: global_pool(op, "sum", x))


@rule("MaxUnpool")
def _max_unpool(op: Call) -> Value:
    emit, x, kernel = op.emit, op[0], op.need("kernel_shape")
    attrs = normalise_window(x, kernel, **window(op))
    axes = zip(x.dims[2:], kernel, attrs["strides"], attrs["pads"], strict=True)
    shape = (*x.dims[:2], *((count - 1) * stride + k - sum(pads) for count, k, stride, pads in axes))
    if op.optional(2) is not None and (given := tuple(op.sizes("output_shape", 2))) != shape:
        # The specification counts the indices in the smaller shape, and onnxruntime in the given one.
        return op.opaque(TensorType(given, x.dtype))[0]
    zeros = emit("fill", shape=(product(shape),), value=0, dtype=x.dtype)
    return emit.reshape(emit("scatter_elements", zeros, emit.flatten(op[1]), emit.flatten(x), axis=0), shape)


@rule("Col2Im")
def _col2im(op: Call) -> Value:
    """Unfolding an image of places tells where each column's elements go."""
    emit, x = op.emit, op.ranked(0, 3)
    image, block = op.sizes("image_shape", 1), op.sizes("block_shape", 2)
    op.require(product(block) != 0, "its blocks are empty")
    batch, channels = x.dims[0], x.dims[1] // product(block)
    if not is_static((*image, *block)):
        return op.opaque(TensorType((batch, channels, *image), x.dtype), flops=x.size)[0]
    attrs = normalise_window(Value((1, 1, *image), x.dtype), [number(size) for size in block], **window(op))
    padded = [size + low + high for size, (low, high) in zip(image, attrs["pads"], strict=True)]
    numbered = emit.reshape(positions(emit, product(padded)), (1, 1, *padded))
    places = emit.flatten(emit("unfold", numbered, kernel=block, **{**attrs, "pads": 0}))
    zeros = emit("fill", shape=(batch * channels, product(padded)), value=0, dtype=x.dtype)
    sums = emit("index_put", zeros, emit.reshape(x, (batch * channels, places.size)), None, places, reduction="add")
    crops = [(0, 0), (0, 0), *((-low, -high) for low, high in attrs["pads"])]
    return emit("pad", emit.reshape(sums, (batch, channels, *padded)), pads=crops)
