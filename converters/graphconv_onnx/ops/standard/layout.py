"""Ops that rearrange tensors or tell their shape."""

from collections.abc import Sequence

from graphconv.convert import UNKNOWN, Dim, Symbol, TensorType, Value, number, product
from graphconv_onnx.ops.call import CONTRIB, Call, Results, rule


@rule("Shape")
def _shape(op: Call) -> Value:
    shape = op.emit("shape", op[0])
    start, end = op.get("start", 0), op.get("end")
    return shape if (start, end) == (0, None) else op.emit.slice(shape, 0, start, end)


@rule("Size")
def _size(op: Call) -> Value:
    return op.emit("reduce", op.emit("shape", op[0]), mode="prod")


@rule("Reshape")
def _reshape(op: Call) -> Value:
    """A size of 0 stands for the input's size on that axis, unless `allowzero` is set."""
    if op[0] in op.context.unpacked:
        return _reshape_unpacked(op)
    if op.native.inputs[0] in op.context.blocked:
        return _reshape_blocked(op)
    x, shape, copies_zeros = op[0], op.sizes("shape", 1), not op.get("allowzero")
    if copies_zeros and 0 in shape:
        old = (*(x.shape or ()), *[UNKNOWN] * len(shape))
        shape = tuple(old[axis] if dim == 0 else dim for axis, dim in enumerate(shape))
    if all_known(shape) or op.optional(1) is None:
        return op.emit.reshape(x, shape)
    target = op[1]
    if copies_zeros:
        old_sizes = op.emit("concat", op.emit("shape", x), target, axis=0)
        target = op.emit("where", op.emit("equal", target, 0), op.emit.slice(old_sizes, 0, 0, len(shape)), target)
    return op.emit("reshape_to", x, target, shape=[UNKNOWN if dim == -1 else dim for dim in shape])


def _reshape_unpacked(op: Call) -> Value:
    """A Reshape of packed bytes, whose last axis holds several elements per byte now that they are unpacked."""
    *leading, last = op.sizes("shape", 1) or (1,)
    op.ignore("allowzero")
    per_byte = op.context.unpacked[op[0]]
    leading = [old if size == 0 else size for size, old in zip(leading, (*op[0].dims, *leading), strict=False)]
    result = op.emit("reshape", op[0], shape=(*leading, last if last == -1 else last * per_byte))
    op.context.unpacked[result] = per_byte
    return result


def _reshape_blocked(op: Call) -> Value:
    """onnxruntime gives NCHWc blocks an axis of their own around an op that broadcasts, then merges it."""
    emit, x, target = op.emit, op.ranked(0, 4, 5), op.sizes("shape", 1)
    op.ignore("allowzero")
    op.require(len(target) + x.rank == 9, "it reshapes channels that are in blocks")
    if x.rank == 5:
        return emit.flatten(emit.move_axis(x, -1, 2), 1, 2)
    return emit.move_axis(emit.unflatten(x, 1, (-1, target[-1])), 2, -1)


def all_known(sizes: Sequence[Dim]) -> bool:
    """Whether each size is a number, or follows from the shapes of other tensors. Otherwise the data decides it."""
    return not any(size is UNKNOWN for size in sizes)


@rule("Flatten")
def _flatten(op: Call) -> Value:
    x, axis = op[0], op.get("axis", 1)
    return op.emit.reshape(x, (product(x.dims[:axis]), product(x.dims[axis:])))


@rule("Squeeze")
def _squeeze(op: Call) -> Value:
    x, axes = op[0], op.integers("axes", 1)
    return op.emit.squeeze(x, axes or [axis for axis, dim in enumerate(x.dims) if number(dim) == 1])


@rule("Unsqueeze", f"{CONTRIB}ExpandDims")
def _unsqueeze(op: Call) -> Value:
    axes = op.integers("axes", 1)
    op.require(axes is not None, "it names no axes")
    return op.emit.unsqueeze(op[0], axes)


@rule("Transpose")
def _transpose(op: Call) -> Value:
    return op.emit("transpose", op[0], perm=op.get("perm") or tuple(reversed(range(op[0].rank))))


@rule("Concat")
def _concat(op: Call) -> Value:
    return op.emit("concat", *op.given, axis=op.get("axis", 1))


@rule("Expand")
def _expand(op: Call) -> Value:
    emit, x, shape = op.emit, op[0], op.sizes("shape", 1)
    if all_known(shape):
        return emit("expand", x, shape=shape)
    # The input and the shape broadcast against each other, so a size of 1 on either side gives way.
    rank = max(x.rank, len(shape))
    x = emit.unsqueeze(x, range(rank - x.rank))
    target = emit("pad", op[1], pads=[(rank - len(shape), 0)], value=1) if rank > len(shape) else op[1]
    target = emit("where", emit("equal", target, 1), emit("shape", x), target)
    wanted = (1,) * (rank - len(shape)) + shape
    return emit("expand_to", x, target, shape=list(map(_expanded_size, x.dims, wanted)))


def _expanded_size(old: Dim, wanted: Dim) -> Dim:
    keeps_its_size = wanted == 1 or (not isinstance(old, Symbol) and old != 1)
    return old if keeps_its_size else wanted


@rule("Tile")
def _tile(op: Call) -> Value:
    emit, x, repeats = op.emit, op[0], op.sizes("repeats", 1)
    if all_known(repeats):
        return emit("tile", x, repeats=repeats)
    op.require(len(repeats) == x.rank, "it needs one count per axis")
    # Each axis gets a new one before it, along which the tensor repeats.
    sizes = emit("shape", x)
    spread = emit.unsqueeze(x, range(0, 2 * x.rank, 2))
    pairs = list(zip(repeats, x.dims, strict=True))
    target = emit.flatten(emit.stack([op[1], sizes], 1))
    spread = emit("expand_to", spread, target, shape=[size for pair in pairs for size in pair])
    return emit("reshape_to", spread, emit("mul", op[1], sizes), shape=[count * size for count, size in pairs])


def _rearranged(op: Call, split: Sequence[Dim], perm: Sequence[int], shape: Sequence[Dim]) -> Value:
    return op.emit.reshape(op.emit.transpose(op.emit.reshape(op[0], split), perm), shape)


@rule("DepthToSpace")
def _depth_to_space(op: Call) -> Value:
    (n, c, h, w), block = op.ranked(0, 4).dims, op.count("blocksize")
    depth = c // (block * block)
    shape = (n, depth, h * block, w * block)
    if op.choice("mode", "DCR", "CRD") == "DCR":
        return _rearranged(op, (n, block, block, depth, h, w), (0, 3, 4, 1, 5, 2), shape)
    return _rearranged(op, (n, depth, block, block, h, w), (0, 1, 4, 2, 5, 3), shape)


@rule("SpaceToDepth")
def _space_to_depth(op: Call) -> Value:
    (n, c, h, w), block = op.ranked(0, 4).dims, op.count("blocksize")
    perm = (0, 3, 5, 1, 2, 4) if op.choice("mode", "DCR", "CRD") == "DCR" else (0, 1, 3, 5, 2, 4)
    h, w = h // block, w // block
    return _rearranged(op, (n, c, h, block, w, block), perm, (n, c * block * block, h, w))


@rule("BitCast", runs=False)
def _bit_cast(op: Call) -> Results:
    return op.opaque(TensorType(op[0].shape, op.dtype("to", None)))


@rule("Optional", "OptionalGetElement")
def _optional(op: Call) -> Results:
    """An optional value that is present is shown as what it holds."""
    held = op.optional(0)
    return op.opaque(TensorType()) if held is None or held.shape is None else held


@rule("OptionalHasElement")
def _has_element(op: Call) -> Results:
    held = op.optional(0)
    if held is not None and held.shape is None:
        return op.opaque(TensorType((), "bool"))
    return op.emit("fill", shape=(), value=held is not None, dtype="bool")
