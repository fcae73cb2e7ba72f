"""Finds the dilated convolutions that the TFLite converter has left between SPACE_TO_BATCH_ND and BATCH_TO_SPACE_ND.

As one convolution, such a layer has the cost and the attributes that its author gave it.
"""

from graphconv.convert import TensorType
from graphconv_tensorflow.read.model import Op
from graphconv_tensorflow.read.scheduling import Pool

_PLAIN = {"padding": "VALID", "stride_h": 1, "stride_w": 1, "dilation_h_factor": 1, "dilation_w_factor": 1}


def fuse_dilations(pool: Pool) -> None:
    for last in pool.ops:
        if last.type == "BATCH_TO_SPACE_ND" and len(last.inputs) == 3:
            # A convolution over one axis is made as one over an image with a single row.
            squeeze = pool.source(last, "RESHAPE", "SQUEEZE")
            conv = pool.source(squeeze or last, "CONV_2D", "DEPTHWISE_CONV_2D")
            expand = pool.source(conv, "RESHAPE", "EXPAND_DIMS") if squeeze else None
            first = pool.source(expand or conv, "SPACE_TO_BATCH_ND")
            if not (conv and first) or len(first.inputs) != 3 or not _PLAIN.items() <= conv.attrs.items():
                continue
            if not squeeze or (expand and _toggles_row(pool, expand) and _toggles_row(pool, squeeze)):
                _fuse(pool, first, conv, last, axes=1 if squeeze else 2)


def _toggles_row(pool: Pool, op: Op) -> bool:
    """Whether all that it does is to add or to drop an axis of one row."""
    shapes = [pool.net.types.get(key, TensorType()).shape or () for key in (op.inputs[0], op.outputs[0])]
    sequence, image = sorted(shapes, key=len)
    return len(sequence) == 3 and image == (sequence[0], 1, *sequence[1:])


def _fuse(pool: Pool, first: Op, conv: Op, last: Op, axes: int) -> None:
    """The last op becomes the convolution, so that its result keeps its key."""
    rates, pads, last_rates, crops = (pool.numbers(key) for key in (*first.inputs[1:], *last.inputs[1:]))
    if rates != last_rates or (len(rates), len(pads), len(crops)) != (axes, 2 * axes, 2 * axes):
        return
    margins = [pad - crop for pad, crop in zip(pads, crops, strict=True)]
    if axes == 1:
        rates, margins = [1, *rates], [0, 0, *margins]
    if min(margins) >= 0:
        dilated = {"dilation_h_factor": rates[0], "dilation_w_factor": rates[1], "padding": tuple(margins)}
        last.type, last.attrs, last.scope, last.label = conv.type, conv.attrs | dilated, conv.scope, conv.label
        last.inputs = [first.inputs[0], *conv.inputs[1:]]
