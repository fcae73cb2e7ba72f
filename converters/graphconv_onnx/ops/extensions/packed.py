"""Layers whose weights have a few bits, and a scale for each block of them.

The file packs such weights into bytes. The build step unpacks those that it can, so that their elements are counted.
"""

from graphconv.convert import Emitter, Value, axis_of, literal
from graphconv_onnx.ops.call import CONTRIB, Call, rule
from graphconv_onnx.ops.extensions.quantized import per_block

_FP4_MAGNITUDES = (0, 1 / 192, 2 / 3, 1, 1 / 3, 1 / 2, 1 / 6, 1 / 4)
_FP4 = (*_FP4_MAGNITUDES, *(-each for each in _FP4_MAGNITUDES))
_NF4 = (
    *(-1.0, -0.6961928, -0.52507305, -0.39491749, -0.28444138, -0.18477343, -0.09105004, 0.0),
    *(0.0795803, 0.1609302, 0.2461123, 0.33791524, 0.44070983, 0.562617, 0.72295684, 1.0),
)
"""The numbers that the codes of bitsandbytes' two formats stand for."""


def _unpacked(emit: Emitter, x: Value, width: int) -> Value:
    """The narrow integers in each byte of the last axis, lowest first. Any other dtype is unpacked already."""
    if x.dtype != "uint8" or width == 8:
        return x
    wide = emit.cast(x, "int32")
    parts = [emit("mod", emit("floor_div", wide, 2**shift), 2**width) for shift in range(0, 8, width)]
    return emit.flatten(emit.stack(parts, -1), -2)


@rule(f"{CONTRIB}MatMulNBits")
def _matmul_n_bits(op: Call) -> Value:
    emit, weight, groups = op.emit, op[1], op.optional(4)
    rows, columns, width, size = op.count("N"), op.count("K"), op.choice("bits", 4, 2, 8), op.count("block_size")
    op.allow(weight_prepacked=0)
    weight = _unpacked(emit, emit.reshape(weight, (rows, -1)), width)
    if weight.dims[1] != columns:  # the last block is padded
        weight = emit.slice(weight, 1, 0, columns)

    def per_column(blocks: Value) -> Value:
        blocks = _unpacked(emit, emit.reshape(blocks, (rows, -1)), width)
        if groups is None:
            return per_block(emit, blocks, weight, 1, size)
        return emit("gather", blocks, emit.slice(groups, 0, 0, columns), axis=1)

    zero = 2 ** (width - 1) if op.optional(3) is None else per_column(op[3])
    return emit("linear", op[0], emit("dequantize", weight, per_column(op[2]), zero), op.optional(5))


@rule(f"{CONTRIB}MatMulBnb4")
def _matmul_bnb4(op: Call) -> Value:
    """Each byte holds two codes, the first in its upper half. A block runs on from one row into the next."""
    emit, rows, columns = op.emit, op.count("N"), op.count("K")
    op.ignore("training_mode")
    numbers = literal(_FP4 if op.choice("quant_type", 1, 0) == 0 else _NF4, op[0].dtype)
    pairs = emit.reshape(_unpacked(emit, emit.flatten(op[1]), 4), (-1, 2))
    codes = emit.slice(emit.flatten(emit.flip(pairs, [1])), 0, 0, rows * columns)
    scales = per_block(emit, emit.flatten(op[2]), codes, 0, op.count("block_size"))
    weight = emit("mul", emit("gather", numbers, emit.cast(codes, "int32")), scales)
    return emit("linear" if op.get("transB", 1) else "matmul", op[0], emit.reshape(weight, (rows, columns)))


@rule(f"{CONTRIB}GatherBlockQuantized")
def _gather_blocks(op: Call) -> Value:
    """A table in bytes has its zero in the middle of its range by default, and one of 4-bit elements at 0."""
    emit, table, indices, width = op.emit, op[0], op[1], op.choice("bits", 4, 2, 8)
    op.require(table.rank >= 2 and op[2].rank == table.rank, "its table or its scales have the wrong rank")
    gather_axis = axis_of(op.get("gather_axis", 0), table.rank)
    block_axis, size = axis_of(op.get("quantize_axis", 1), table.rank), op.count("block_size", 128)
    is_in_bytes = table.dtype == "uint8" or table in op.context.unpacked
    rows = _unpacked(emit, emit("gather", table, indices, axis=gather_axis), width)

    def per_element(blocks: Value) -> Value:
        blocks = _unpacked(emit, blocks, width)
        if block_axis == gather_axis:
            return emit("gather", per_block(emit, blocks, table, block_axis, size), indices, axis=gather_axis)
        axis = block_axis + indices.rank - 1 if block_axis > gather_axis else block_axis
        return per_block(emit, emit("gather", blocks, indices, axis=gather_axis), rows, axis, size)

    default_zero = 2 ** (width - 1) if is_in_bytes else None
    return emit("dequantize", rows, per_element(op[2]), default_zero if op.optional(3) is None else per_element(op[3]))
