"""Finds the dilated convolutions that the TFLite converter has left between SPACE_TO_BATCH_ND and BATCH_TO_SPACE_ND.

As one convolution, such a layer has the cost and the attributes that its author gave it.
"""

from graphconv_tensorflow.read.model import Op
from graphconv_tensorflow.read.scheduling import Pool

_PLAIN = {"padding": "VALID", "stride_h": 1, "stride_w": 1, "dilation_h_factor": 1, "dilation_w_factor": 1}


def fuse_dilations(pool: Pool) -> None:
    for last in pool.ops:
        if last.type == "BATCH_TO_SPACE_ND" and len(last.inputs) == 3:
            conv = pool.source(last, "CONV_2D", "DEPTHWISE_CONV_2D")
            first = pool.source(conv, "SPACE_TO_BATCH_ND")
            if conv and first and len(first.inputs) == 3 and _PLAIN.items() <= conv.attrs.items():
                _fuse(pool, first, conv, last)


def _fuse(pool: Pool, first: Op, conv: Op, last: Op) -> None:
    """The last op becomes the convolution, so that its result keeps its key."""
    rates, pads, last_rates, crops = (pool.numbers(key) for key in (*first.inputs[1:], *last.inputs[1:]))
    if rates != last_rates or (len(rates), len(pads), len(crops)) != (2, 4, 4):
        return
    margins = [pad - crop for pad, crop in zip(pads, crops, strict=True)]
    if min(margins) >= 0:
        dilated = {"dilation_h_factor": rates[0], "dilation_w_factor": rates[1], "padding": tuple(margins)}
        last.type, last.attrs, last.scope, last.label = conv.type, conv.attrs | dilated, conv.scope, conv.label
        last.inputs = [first.inputs[0], *conv.inputs[1:]]
