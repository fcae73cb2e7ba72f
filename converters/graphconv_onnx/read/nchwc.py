"""onnxruntime's NCHWc layout, which its default optimisation level writes for convolutions and pools.

Channels are padded to a multiple of a block size, and stored as [batch, channels / block, height, width, block] under
the shape [batch, channels, height, width]. The graph holds such tensors in the plain order. The file does not state
the block size: it is the vector width of the processor that optimised the net.
"""

from collections.abc import Sequence

from graphconv.convert import Array
from graphconv_onnx.read.linking import Net
from graphconv_onnx.read.model import Op

DOMAIN = "com.microsoft.nchwc"
NARROW_BLOCK, WIDE_BLOCK = 8, 16


def blocked_values(ops: Sequence[Op]) -> set[str]:
    """The values in blocked order. They also pass through ordinary ops, such as Relu and Concat."""
    blocked: set[str] = set()
    for op in ops:
        if op.domain == DOMAIN:
            if op.type != "ReorderOutput":
                blocked.update(op.outputs)
        elif blocked and op.type != "Shape" and not blocked.isdisjoint(op.inputs):
            blocked.update(op.outputs)
    return blocked


def has_narrow_blocks(net: Net) -> bool:
    """Whether a convolution's channels prove that the blocks are narrow. Wide ones leave no such proof."""
    for op in net.ops:
        if op.domain == DOMAIN and op.type == "Conv" and len(op.inputs) > 1 and op.inputs[1] in net.stored:
            outputs, inputs = (*net.stored[op.inputs[1]].dims, 0, 0)[:2]
            if outputs % WIDE_BLOCK or (inputs > WIDE_BLOCK and inputs % WIDE_BLOCK):
                return True
    return False


def proven_block(net: Net) -> int | None:
    """The block size, if the file shows it: by its shapes, or by where the zeros of a padded weight lie."""
    if has_narrow_blocks(net):
        return NARROW_BLOCK
    ops = [op for op in net.ops if op.domain == DOMAIN and op.inputs and op.outputs]
    weights = {op.outputs[0]: net.stored.get(op.inputs[1]) for op in ops if op.type == "Conv" and len(op.inputs) > 1}
    for op in ops:
        weight, channels = weights.get(op.inputs[0]), op.attrs.get("channels")
        if weight is None or not weight.is_present or len(weight.dims) != 4 or not isinstance(channels, int):
            continue
        if channels < weight.dims[0] and (weight.dims[1] < NARROW_BLOCK or weight.dims[1] % WIDE_BLOCK == 0):
            fitting = [x for x in (NARROW_BLOCK, WIDE_BLOCK) if not plain_weight(weight.array(), x)[channels:].any()]
            return fitting[0] if len(fitting) == 1 else None
    return None


def plain_activation(x: Array, block: int) -> Array:
    batch, channels, height, width = x.shape
    return x.reshape(batch, channels // block, height, width, block).transpose(0, 1, 4, 2, 3).reshape(x.shape)


def plain_weight(weight: Array, block: int) -> Array:
    """A convolution's output channels are always blocked, and its input channels if they fill a block."""
    outputs, inputs, height, width = weight.shape
    input_block = 1 if inputs < block else block
    stored = weight.reshape(outputs // block, inputs // input_block, height, width, input_block, block)
    return stored.transpose(0, 5, 1, 4, 2, 3).reshape(weight.shape)
