"""Ops that rearrange tensors, make them, or tell their shape."""

from collections.abc import Sequence

from graphconv.errors import UnknownError
from graphconv.ir import UNKNOWN, Dim, Symbol, TensorType, Value, product
from graphconv.ops import axis_of, items, number
from graphconv_onnx.ops.call import CONTRIB, RULES, Call, Results, rule


def axes_of(op: Call, port: int, rank: int) -> list[int]:
    """The axes that an optional attribute or input names, or else all."""
    axes = op.numbers("axes", port)
    return list(range(rank)) if axes is None else [axis_of(axis, rank) for axis in axes]


@rule("Shape")
def _shape(op: Call) -> Value:
    shape = op.emit("shape", op[0])
    start, end = op.get("start", 0), op.get("end")
    return shape if (start, end) == (0, None) else op.emit.slice(shape, 0, start, end)


@rule("Reshape")
def _reshape(op: Call) -> Value:
    x, shape = op[0], op.sizes("shape", 1)
    if not op.get("allowzero") and 0 in shape:
        shape = tuple(dim if dim != 0 else UNKNOWN if x.shape is None else x.shape[i] for i, dim in enumerate(shape))
    return op.emit.reshape(x, shape)


@rule("Flatten")
def _flatten(op: Call) -> Value:
    x, axis = op[0], op.get("axis", 1)
    return op.emit.reshape(x, (product(x.dims[:axis]), product(x.dims[axis:])))


@rule("Squeeze")
def _squeeze(op: Call) -> Value:
    x, axes = op[0], op.numbers("axes", 1)
    return op.emit.squeeze(x, axes or [axis for axis, dim in enumerate(x.dims) if number(dim) == 1])


@rule("Transpose")
def _transpose(op: Call) -> Value:
    return op.emit("transpose", op[0], perm=op.get("perm") or tuple(reversed(range(op[0].rank))))


@rule("Concat")
def _concat(op: Call) -> Value:
    return op.emit("concat", *op.given, axis=op.get("axis", 1))


@rule("Split")
def _split(op: Call) -> Results:
    x, count = op[0], len(op.outputs)
    axis = axis_of(op.get("axis", 0), x.rank)
    op.ignore("num_outputs")
    if op.optional(1) is not None or op.get("split"):
        return op.emit.split(x, axis, op.sizes("split", 1))
    length = x.dims[axis]
    part = -(-length // count)
    return op.emit.split(x, axis, [part] * (count - 1) + [length - part * (count - 1)])


@rule("Slice")
def _slice(op: Call) -> Value:
    x, starts, ends = op[0], op.sizes("starts", 1), op.sizes("ends", 2)
    axes = op.numbers("axes", 3) or range(len(starts))
    steps = op.numbers("steps", 4) or [1] * len(starts)
    for axis, start, end, step in zip(axes, starts, ends, steps, strict=True):
        length = x.dims[axis_of(axis, x.rank)]
        if step < 0 and isinstance(start, int) and isinstance(length, int):
            start = max(start, -length)  # where Python would take nothing
        x = op.emit.slice(x, axis, start, end, step)
    return x


@rule("Pad")
def _pad(op: Call) -> Value:
    x, amounts, value = op[0], op.sizes("paddings" if op.opset < 2 else "pads", 1), op.optional(2)
    axes = axes_of(op, 3, x.rank)
    pairs = dict(zip(axes, zip(amounts[: len(axes)], amounts[len(axes) :], strict=True), strict=True))
    filler = op.get("value", 0.0)
    if value is not None and value.const is None:
        op.approximate("a value from the data")
    elif value is not None and value.size:
        filler = items(value)[0]
    pads = [pairs.get(axis, (0, 0)) for axis in range(x.rank)]
    return op.emit("pad", x, pads=pads, mode=op.get("mode", "constant"), value=filler)


def _rearranged(op: Call, split: Sequence[Dim], perm: Sequence[int], shape: Sequence[Dim]) -> Value:
    return op.emit.reshape(op.emit.transpose(op.emit.reshape(op[0], split), perm), shape)


@rule("DepthToSpace")
def _depth_to_space(op: Call) -> Value:
    (n, c, h, w), block = op[0].dims, op.need("blocksize")
    depth = c // (block * block)
    shape = (n, depth, h * block, w * block)
    if op.get("mode", "DCR") == "DCR":
        return _rearranged(op, (n, block, block, depth, h, w), (0, 3, 4, 1, 5, 2), shape)
    return _rearranged(op, (n, depth, block, block, h, w), (0, 1, 4, 2, 5, 3), shape)


@rule("SpaceToDepth")
def _space_to_depth(op: Call) -> Value:
    (n, c, h, w), block = op[0].dims, op.need("blocksize")
    perm = (0, 3, 5, 1, 2, 4) if op.get("mode", "DCR") == "DCR" else (0, 1, 3, 5, 2, 4)
    h, w = h // block, w // block
    return _rearranged(op, (n, c, h, block, w, block), perm, (n, c * block * block, h, w))


@rule("Trilu", f"{CONTRIB}Trilu")
def _trilu(op: Call) -> Results:
    offset = op.optional(1)
    if offset is not None and offset.const is None:
        return op.opaque(TensorType(op[0].shape, op[0].dtype))
    return op.emit("trilu", op[0], upper=bool(op.get("upper", 1)), k=op.scalar("k", 1, 0))


@rule("ConstantOfShape")
def _constant_of_shape(op: Call) -> Value:
    tensor = op.get("value")
    if tensor is not None and not tensor.is_present:
        raise UnknownError("its value is in a side file that is not at hand")
    value, dtype = (0.0, "float32") if tensor is None else (tensor.array().item(), tensor.dtype)
    return op.emit("fill", shape=op.sizes("shape", 0), value=value, dtype=dtype)


@rule("Range", f"{CONTRIB}Range")
def _range(op: Call) -> Results:
    if any(value.const is None or UNKNOWN in items(value) for value in op.given):
        return op.opaque(TensorType((UNKNOWN,), op[0].dtype))
    start, stop, step = items(op[0])[0], items(op[1])[0], op.scalar("delta", 2, 1)
    return op.emit("range", start=start, stop=stop, step=step, dtype=op[0].dtype)


@rule("EyeLike")
def _eye_like(op: Call) -> Value:
    ones, k = op.emit("fill", shape=op[0].dims, value=1, dtype=op.dtype("dtype", op[0].dtype)), op.get("k", 0)
    return op.emit("trilu", op.emit("trilu", ones, upper=True, k=k), upper=False, k=k)


@rule("RandomNormal", "RandomNormalLike", "RandomUniform", "RandomUniformLike")
def _random(op: Call) -> Value:
    shape, dtype = (op[0].dims, op[0].dtype) if op.inputs else (op.need("shape"), "float32")
    is_normal = "Normal" in op.type
    first, second = ("mean", "scale") if is_normal else ("low", "high")
    if any(isinstance(dim, Symbol) and not dim.names for dim in shape):
        op.approximate("sizes from the data")
    return op.emit(
        "random",
        shape=shape,
        dtype=op.dtype("dtype", dtype),
        distribution="normal" if is_normal else "uniform",
        parameters=(op.get(first, 0.0), op.get(second, 1.0)),
    )


RULES.update(
    {
        "Size": lambda op: op.emit("reduce", op.emit("shape", op[0]), mode="prod"),
        "Unsqueeze": lambda op: op.emit.unsqueeze(op[0], op.numbers("axes", 1)),
        "Expand": lambda op: op.emit("expand", op[0], shape=op.sizes("shape", 1)),
        "Tile": lambda op: op.emit("tile", op[0], repeats=op.sizes("repeats", 1)),
        "ReverseSequence": lambda op: op.opaque(TensorType(op[0].shape, op[0].dtype)),
        "BitCast": lambda op: op.opaque(TensorType(op[0].shape, op.dtype("to", None))),
        "Bernoulli": lambda op: op.opaque(TensorType(op[0].shape, op.dtype("dtype", op[0].dtype)), flops=op[0].size),
        "Multinomial": lambda op: op.opaque(
            TensorType((op[0].dims[0], op.get("sample_size", 1)), op.dtype("dtype", "int32")), flops=op[0].size
        ),
    }
)
