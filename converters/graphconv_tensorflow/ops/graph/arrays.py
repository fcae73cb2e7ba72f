"""Ops that make, measure and rearrange tensors."""

from collections.abc import Sequence
from functools import partial

from graphconv.convert import (
    UNKNOWN,
    Dim,
    Emitter,
    NativeAttributes,
    ShapeError,
    UnknownError,
    Value,
    axis_of,
    broadcast,
    is_integer,
    literal,
    number,
    product,
)
from graphconv_tensorflow.ops.common import images, slicing
from graphconv_tensorflow.ops.common.arguments import choice, dims, integer, integers, pairs, scalar, sized
from graphconv_tensorflow.ops.common.arithmetic import filled_like, identity
from graphconv_tensorflow.ops.graph.table import OPS

OPS.add(
    {
        "Identity StopGradient Snapshot PreventGradient CheckNumerics": identity,
        "Shape": lambda emit, x, *, out_type="int32": emit("shape", x, dtype=out_type),
        "ShapeN": lambda emit, *parts, out_type="int32": [emit("shape", x, dtype=out_type) for x in parts],
        "Size": lambda emit, x, *, out_type="int32": emit("reduce", emit("shape", x, dtype=out_type), mode="prod"),
        "Rank": lambda emit, x: literal(x.rank, "int32"),
        "ZerosLike": lambda emit, x: filled_like(emit, x, 0),
        "OnesLike": lambda emit, x: filled_like(emit, x, 1),
        "ExpandDims": lambda emit, x, axis: emit.unsqueeze(x, [integer(axis)]),
        "Transpose": lambda emit, x, perm: emit("transpose", x, perm=integers(perm)),
        "ReverseV2": lambda emit, x, axes: emit.flip(x, integers(axes)),
        "Roll": lambda emit, x, shifts, axes: slicing.roll(emit, x, dims(shifts), integers(axes)),
        "Tile": lambda emit, x, counts: emit("tile", x, repeats=dims(counts)),
        "Pack": lambda emit, first, *rest, axis=0: emit.stack([first, *rest], axis),
        "Concat": lambda emit, axis, first, *rest: emit("concat", first, *rest, axis=integer(axis)),
        "ConcatV2": lambda emit, first, second, *rest: _concat(emit, [first, second, *rest]),
        "Split": lambda emit, axis, x, *, num_split: slicing.split_evenly(emit, x, integer(axis), num_split),
        "BroadcastArgs": lambda emit, a, b: literal(broadcast([tuple(dims(a)), tuple(dims(b))]), a.dtype),
        "MatrixInverse": lambda emit, x, *, adjoint=False: emit("inverse", emit.move_axis(x, -1, -2) if adjoint else x),
    }
)


def _concat(emit: Emitter, inputs: Sequence[Value]) -> Value:
    return emit("concat", *inputs[:-1], axis=integer(inputs[-1]))


def _open_shape(shape: Value) -> tuple[Dim, ...]:
    """All that is known of a shape that the net computes from its data: its rank."""
    return (UNKNOWN,) * number(shape.size)


@OPS.rule("Reshape")
def reshape(emit: Emitter, x: Value, shape: Value) -> Value:
    if shape.const is None:
        return emit("reshape_to", x, shape, shape=_open_shape(shape))
    return emit("reshape", x, shape=dims(shape))


@OPS.rule("BroadcastTo")
def _broadcast_to(emit: Emitter, x: Value, shape: Value) -> Value:
    if shape.const is None:
        return emit("expand_to", x, shape, shape=_open_shape(shape))
    return emit("expand", x, shape=dims(shape))


@OPS.rule("Fill")
def _fill(emit: Emitter, shape: Value, value: Value) -> Value:
    if shape.const is None or value.const is None:
        return _broadcast_to(emit, value, shape)
    return emit("fill", shape=dims(shape), value=scalar(value), dtype=value.dtype)


@OPS.rule("Range")
def _range(emit: Emitter, start: Value, stop: Value, step: Value) -> Value:
    if all(bound.const is not None for bound in (start, stop, step)):
        return emit("range", start=scalar(start), stop=scalar(stop), step=scalar(step), dtype=start.dtype)
    count = emit("max", emit("neg", emit("floor_div", emit("sub", start, stop), step)), 0)
    count = count if is_integer(count.dtype) else emit.cast(count, "int64")
    counted = emit("count_to", count, shape=(UNKNOWN,), dtype=start.dtype)
    return emit("add", emit("mul", counted, step), start)


@OPS.rule("LinSpace")
def _linear_space(emit: Emitter, start: Value, stop: Value, count: Value) -> Value:
    step = emit("div", emit("sub", stop, start), float(max(integer(count) - 1, 1)))
    return emit("add", emit("mul", emit("range", start=0, stop=integer(count), step=1, dtype=start.dtype), step), start)


def _random(distribution: str, emit: Emitter, shape: Value, *, dtype: str = "float32") -> Value:
    return emit("random", shape=dims(shape), dtype=dtype, distribution=distribution)


OPS.add({"RandomUniform": partial(_random, "uniform"), "RandomStandardNormal": partial(_random, "normal")})


@OPS.rule("Squeeze")
def _squeeze(emit: Emitter, x: Value, *, squeeze_dims: Sequence[int] = ()) -> Value:
    return emit.squeeze(x, squeeze_dims or [axis for axis, dim in enumerate(x.dims) if number(dim) == 1])


@OPS.rule("Unpack")
def _unpack(emit: Emitter, x: Value, *, num: int, axis: int = 0) -> list[Value]:
    return [emit.squeeze(part, [axis]) for part in slicing.split_evenly(emit, x, axis, num)]


@OPS.rule("SplitV")
def _split_by_sizes(emit: Emitter, x: Value, sizes: Value, axis: Value, *, attrs: NativeAttributes) -> list[Value]:
    attrs.ignore("num_split")
    return slicing.split_by_sizes(emit, x, integer(axis), dims(sizes))


@OPS.rule("Pad", "PadV2")
def _pad(emit: Emitter, x: Value, pads: Value, value: Value | None = None) -> Value:
    filler = scalar(value) if value else 0.0
    if pads.const is None:
        return emit("pad_by", x, pads, shape=(UNKNOWN,) * x.rank, value=filler)
    return emit("pad", x, pads=pairs(pads, x.rank), value=filler)


@OPS.rule("MirrorPad")
def mirror_pad(emit: Emitter, x: Value, pads: Value, *, mode: str = "REFLECT") -> Value:
    kind = choice({"REFLECT": "reflect", "SYMMETRIC": "symmetric"}, mode, "mode")
    return emit("pad", x, pads=pairs(pads, x.rank), mode=kind)


@OPS.rule("DepthToSpace")
def _depth_to_space(emit: Emitter, x: Value, *, block_size: int, data_format: str = "NHWC") -> Value:
    return images.depth_to_space(emit, x, block_size, data_format == "NHWC")


@OPS.rule("SpaceToDepth")
def _space_to_depth(emit: Emitter, x: Value, *, block_size: int, data_format: str = "NHWC") -> Value:
    return images.space_to_depth(emit, x, block_size, data_format == "NHWC")


def _blocks(x: Value, block_shape: Value) -> list[int]:
    blocks = integers(block_shape)
    if len(blocks) >= x.rank or min(blocks, default=0) < 1:
        raise ShapeError(f"a tensor of rank {x.rank} has no blocks of {blocks}")
    return blocks


def _spatial_pads(x: Value, pads: Sequence[tuple[Dim, Dim]]) -> list[tuple[Dim, Dim]]:
    return [(0, 0), *pads, *[(0, 0)] * (x.rank - 1 - len(pads))]


@OPS.rule("SpaceToBatchND")
def _space_to_batch(emit: Emitter, x: Value, block_shape: Value, pads: Value) -> Value:
    blocks = _blocks(x, block_shape)
    count = len(blocks)
    x = emit("pad", x, pads=_spatial_pads(x, pairs(pads, count)))
    batch, rest = x.dims[0], x.dims[1 + count :]
    sizes = [size // block for size, block in zip(x.dims[1:], blocks, strict=False)]
    x = emit.reshape(x, (batch, *(dim for pair in zip(sizes, blocks, strict=True) for dim in pair), *rest))
    order = (*range(2, 2 * count + 1, 2), 0, *range(1, 2 * count, 2), *range(2 * count + 1, x.rank))
    return emit.reshape(emit.transpose(x, order), (batch * product(blocks), *sizes, *rest))


@OPS.rule("BatchToSpaceND")
def _batch_to_space(emit: Emitter, x: Value, block_shape: Value, crops: Value) -> Value:
    blocks = _blocks(x, block_shape)
    count = len(blocks)
    batch, sizes, rest = x.dims[0] // product(blocks), x.dims[1 : 1 + count], x.dims[1 + count :]
    x = emit.reshape(x, (*blocks, batch, *sizes, *rest))
    interleaved = [axis for place in range(count) for axis in (count + 1 + place, place)]
    x = emit.transpose(x, (count, *interleaved, *range(2 * count + 1, x.rank)))
    x = emit.reshape(x, (batch, *(size * block for size, block in zip(sizes, blocks, strict=True)), *rest))
    return emit("pad", x, pads=_spatial_pads(x, [(-low, -high) for low, high in pairs(crops, count)]))


@OPS.rule("MatrixBandPart")
def _band(emit: Emitter, x: Value, below: Value, above: Value) -> Value:
    """A negative count keeps the whole triangle."""
    if integer(below) >= 0:
        x = emit("trilu", x, upper=True, k=-integer(below))
    return emit("trilu", x, upper=False, k=integer(above)) if integer(above) >= 0 else x


def _diagonal_mask(emit: Emitter, rows: Dim, columns: Dim) -> Value:
    return emit("one_hot", emit("range", start=0, stop=rows, step=1, dtype="int64"), depth=columns, dtype="bool")


@OPS.rule("MatrixDiag")
def _diagonal_matrix(emit: Emitter, diagonal: Value) -> Value:
    length = diagonal.dims[axis_of(-1, diagonal.rank)]
    return emit("where", _diagonal_mask(emit, length, length), emit.unsqueeze(diagonal, [-1]), 0)


@OPS.rule("MatrixDiagV2", "MatrixDiagV3")
def _main_diagonal_matrix(emit: Emitter, diagonal: Value, *settings: Value, align: str = "") -> Value:
    if [scalar(each) for each in settings] != [0, -1, -1, 0]:
        raise UnknownError("its rule covers only the main diagonal of a square matrix of zeros")
    return _diagonal_matrix(emit, diagonal)


@OPS.rule("MatrixSetDiag")
def _set_diagonal(emit: Emitter, x: Value, diagonal: Value) -> Value:
    rows, columns = sized(x.dims[-2:], 2, "matrix")
    spread = emit.unsqueeze(diagonal, [-1 if rows == diagonal.dims[-1] else -2])
    return emit("where", _diagonal_mask(emit, rows, columns), spread, x)


def _one_offset(offsets: Value) -> int:
    if offsets.size != 1:
        raise UnknownError("its rule covers only one diagonal at a time")
    return integer(offsets)


@OPS.rule("MatrixSetDiagV2", "MatrixSetDiagV3")
def _set_main_diagonal(emit: Emitter, x: Value, diagonal: Value, offsets: Value, *, align: str = "") -> Value:
    if _one_offset(offsets) != 0:
        raise UnknownError("its rule covers only the main diagonal")
    return _set_diagonal(emit, x, diagonal)


@OPS.rule("MatrixDiagPart", "MatrixDiagPartV2", "MatrixDiagPartV3")
def _diagonal(
    emit: Emitter, x: Value, offsets: Value | None = None, _padding: Value | None = None, *, align: str = ""
) -> Value:
    offset = 0 if offsets is None else _one_offset(offsets)
    rows, columns = map(number, sized(x.dims[-2:], 2, "matrix"))
    row, column = max(-offset, 0), max(offset, 0)
    start, length = row * columns + column, min(rows - row, columns - column)
    return emit.slice(emit.flatten(x, -2), -1, start, start + length * (columns + 1), columns + 1)


@OPS.rule("ReverseSequence")
def _reverse_sequence(emit: Emitter, x: Value, lengths: Value, *, seq_dim: int, batch_dim: int = 0) -> Value:
    seq_dim, batch_dim = axis_of(seq_dim, x.rank), axis_of(batch_dim, x.rank)
    if seq_dim == batch_dim:
        raise UnknownError("its sequences and its batch lie along one axis")
    steps = emit("range", start=0, stop=x.dims[seq_dim], step=1, dtype=lengths.dtype)
    steps = emit.unsqueeze(steps, range(1, x.rank - seq_dim))
    lengths = emit.unsqueeze(lengths, range(1, x.rank - batch_dim))
    sources = emit("where", emit("less", steps, lengths), emit("sub", emit("sub", lengths, 1), steps), steps)
    return emit("gather_elements", x, emit("expand", sources, shape=x.dims), axis=seq_dim)
