"""Finds the dilated convolutions that TensorFlow writes as SpaceToBatchND, a plain convolution and BatchToSpaceND.

As one convolution, such a layer has the cost and the attributes that its author gave it.
"""

from graphconv_tensorflow.read.model import Op
from graphconv_tensorflow.read.scheduling import Pool

_CONVOLUTIONS = ("Conv2D", "Conv3D", "DepthwiseConv2dNative")


def fuse_dilations(pool: Pool) -> None:
    for last in [op for op in pool.ops if op.type == "BatchToSpaceND" and len(op.inputs) == 3]:
        # A convolution over one axis lies between an ExpandDims and a Squeeze.
        squeeze = pool.source(last, "Squeeze")
        conv = pool.source(squeeze or last, *_CONVOLUTIONS)
        expand = pool.source(conv, "ExpandDims") if squeeze else None
        first = pool.source(expand or conv, "SpaceToBatchND")
        if not (conv and first) or bool(squeeze) != bool(expand) or len(first.inputs) != 3 or not _is_plain(conv):
            continue
        if not pool.numbers(first.inputs[1]) or pool.numbers(first.inputs[1]) != pool.numbers(last.inputs[1]):
            continue
        x = _copy(pool, expand, last, [first.inputs[0], *expand.inputs[1:]]) if expand else first.inputs[0]
        y = _copy(pool, conv, last, [x, conv.inputs[1], *first.inputs[1:], last.inputs[2]])
        pool.alias(last.outputs[0], _copy(pool, squeeze, last, [y]) if squeeze else y)


def _is_plain(conv: Op) -> bool:
    steps = [conv.attrs.get(name, ()) for name in ("strides", "dilations")]
    is_dense = all(isinstance(each, tuple) and set(each) <= {1} for each in steps)
    is_channels_last = conv.attrs.get("data_format", "NHWC") in ("NHWC", "NDHWC")
    return len(conv.inputs) == 2 and conv.attrs.get("padding") == "VALID" and is_dense and is_channels_last


def _copy(pool: Pool, op: Op, last: Op, inputs: list[str]) -> str:
    """Add `op` with other inputs, and return its output. The original stays for any other op that reads it."""
    output = f"{last.outputs[0]}{op.type}"
    pool.add(Op(op.type, inputs, [output], op.attrs, op.scope, op.label))
    return output
