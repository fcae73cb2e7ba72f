"""Channels-last data for the kinds, which all take [batch, channels, *spatial axes]."""

from collections.abc import Callable

from graphconv.errors import ShapeError
from graphconv.ir import Value, product
from graphconv.ops import Emitter


def channels_first(
    emit: Emitter, x: Value, layer: Callable[[Value], Value], channels_last: bool = True, spatial: int | None = None
) -> Value:
    """Apply `layer` to `x` as [batch, channels, *spatial axes], and give the result in the layout of `x`.

        channels_first(emit, x, lambda x: emit("conv", x, weight), channels_last=data_format == "NHWC")

    If the number of `spatial` axes is given, `x` may have any number of batch axes, which are merged for `layer`.
    It may also lack the batch axis, or be nothing but its spatial axes.
    """
    if spatial is None:
        spatial = x.rank - 2
    elif not 0 < spatial <= (x.rank - 1 if channels_last else x.rank):
        raise ShapeError(f"a tensor of rank {x.rank} cannot have {spatial} spatial axes")
    if spatial == x.rank:
        return emit.squeeze(layer(emit.unsqueeze(x, [0, 1])), [0, 1])
    channel_axis = x.rank - spatial - 1
    if channels_last:
        x = emit.move_axis(x, -1, channel_axis)
    if channel_axis == 1:
        y = layer(x)
    else:
        batch = x.dims[:channel_axis]
        y = layer(emit.reshape(x, (product(batch), *x.dims[channel_axis:])))
        y = emit.reshape(y, (*batch, *y.dims[1:]))
    return emit.move_axis(y, channel_axis, -1) if channels_last else y
