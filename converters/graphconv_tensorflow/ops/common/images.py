"""Resizing, and moving blocks of pixels between the spatial axes and the channels."""

from collections.abc import Sequence

from graphconv.convert import Dim, Emitter, ShapeError, Value, channels_first
from graphconv_tensorflow.ops.common.arguments import sized, with_rank

_NEAREST = {
    "align_corners": ("align_corners", "round_prefer_ceil"),
    "half_pixel": ("tf_half_pixel_for_nn", "floor"),
    "asymmetric": ("asymmetric", "floor"),
}


def coordinates(align_corners: bool, half_pixel_centers: bool) -> str:
    if half_pixel_centers:
        return "half_pixel"
    return "align_corners" if align_corners else "asymmetric"


def resize(emit: Emitter, x: Value, sizes: Sequence[Dim], mode: str, grid: str, channels_last: bool = True) -> Value:
    """`mode` is nearest, linear or cubic, and `grid` is a result of `coordinates`."""
    sizes = sized(sizes, x.rank - 2, "size")

    def layer(x: Value) -> Value:
        shape = (*x.dims[:2], *sizes)
        if mode == "nearest":
            # At a whole factor, half-pixel centres pick the same pixels as the plain grid that PyTorch uses.
            is_whole = all(old != 0 and new % old == 0 for old, new in zip(x.dims[2:], sizes, strict=True))
            where, rounding = _NEAREST["asymmetric" if is_whole and grid == "half_pixel" else grid]
            return emit("resize", x, sizes=shape, mode=mode, coordinates=where, rounding=rounding)
        if mode == "cubic":
            emit.approximate("TensorFlow takes bicubic weights from a table, and treats the border in its own way")
        cubic_a = -0.5 if grid == "half_pixel" else -0.75
        return emit("resize", x, sizes=shape, mode=mode, coordinates=grid, cubic_a=cubic_a)

    return channels_first(emit, x, layer, channels_last)


def depth_to_space(emit: Emitter, x: Value, block: int, channels_last: bool = True) -> Value:
    """The channels are [row, column, channel], whereas those of PyTorch's PixelShuffle are [channel, row, column]."""
    _check_block(block)

    def layer(x: Value) -> Value:
        batch, channels, height, width = x.dims
        depth = channels // block**2
        blocks = emit.transpose(emit.reshape(x, (batch, block, block, depth, height, width)), (0, 3, 4, 1, 5, 2))
        return emit.reshape(blocks, (batch, depth, height * block, width * block))

    return channels_first(emit, with_rank(x, 4), layer, channels_last)


def space_to_depth(emit: Emitter, x: Value, block: int, channels_last: bool = True) -> Value:
    _check_block(block)

    def layer(x: Value) -> Value:
        batch, channels, height, width = x.dims
        rows, columns = height // block, width // block
        blocks = emit.transpose(emit.reshape(x, (batch, channels, rows, block, columns, block)), (0, 3, 5, 1, 2, 4))
        return emit.reshape(blocks, (batch, channels * block**2, rows, columns))

    return channels_first(emit, with_rank(x, 4), layer, channels_last)


def _check_block(block: int) -> None:
    if block < 1:
        raise ShapeError(f"a block cannot have the size {block}")
