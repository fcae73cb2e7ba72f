"""Undoes what nnabla's default save does to a layer with several batch axes: it sets every `base_axis` to 1.

nnabla cannot load such a file again, but the layer's weight fits only the axis that its author gave.
"""

from collections.abc import Sequence

from graphconv.convert import Value, product
from graphconv_nnabla.read.network import Function

SAVE_AGAIN = "If the net has a base_axis other than 1, save it with variable_batch_size=False."


def lost_base_axis(function: Function, inputs: Sequence[Value]) -> int | None:
    """The later axis that the weight fits, if the stored one is 1 and does not fit."""
    if function.args.get("base_axis") != 1 or len(inputs) < 2 or any(x.shape is None for x in inputs[:2]):
        return None
    x, weight = inputs[:2]
    axis = 1
    if function.type.endswith("Affine"):
        axis = next((at for at in range(1, x.rank) if weight.dims[:1] == (product(x.dims[at:]),)), 1)
    elif function.type.endswith("onvolution"):
        spatial = weight.rank - 1 if function.type.startswith("Depthwise") else weight.rank - 2
        axis = x.rank - spatial - 1
    return axis if axis > 1 else None
