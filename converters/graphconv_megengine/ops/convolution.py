"""Convolutions of every sort, and sliding windows."""

from collections.abc import Sequence
from typing import Any

from graphconv.convert import Dim, Emitter, Rule, Value, number, product, span
from graphconv_megengine.ops.elementwise import elemwise
from graphconv_megengine.ops.layouts import from_plain, input_and_output_formats, plain_filter, to_plain
from graphconv_megengine.ops.support import Sliding, choose, require, shape_from, vector

CORRELATION = "CROSS_CORRELATION"


def _filter(emit: Emitter, weight: Value, format: str, sparse: str, mode: str) -> tuple[Value, int]:
    """The filter as [out, in / groups, *kernel], and the number of groups. A true convolution flips its kernel."""
    plain, groups = plain_filter(emit, weight, format, sparse)
    flipped = choose({CORRELATION: (), "CONVOLUTION": range(2, plain.rank)}, mode)
    return emit.flip(plain, flipped), groups


def convolution(
    emit: Emitter,
    x: Value,
    weight: Value,
    *addends: Value,
    sliding: Sliding,
    format: str,
    sparse: str,
    mode: str,
    nonlineMode: str = "IDENTITY",
) -> Value:
    """After fusion, what stands in the place of the bias may be a whole residual branch."""
    source, target = input_and_output_formats(format)
    weight, groups = _filter(emit, weight, source, sparse, mode)
    added = [to_plain(emit, addend, target) for addend in addends]
    is_bias = bool(added) and added[0].dims == (1, weight.dims[0], *[1] * (weight.rank - 2))
    bias = vector(emit, added.pop(0)) if is_bias else None
    y = emit("conv", to_plain(emit, x, source), weight, bias, groups=groups, **sliding._asdict())
    for addend in added:
        y = emit("add", y, addend)
    return from_plain(emit, elemwise(emit, y, mode=nonlineMode), target)


def _transposed(
    emit: Emitter,
    weight: Value,
    x: Value,
    like: Value | None = None,
    *,
    sliding: Sliding,
    format: str,
    sparse: str,
    mode: str,
) -> Value:
    """A third input has or holds the shape of the output, which is how output padding is stated."""
    weight, groups = _filter(emit, weight, format, sparse, mode)
    x = to_plain(emit, x, format)
    extra: Any = 0
    if like is not None:
        wanted = shape_from(like) if like.rank == 1 else to_plain(emit, like, format).dims
        sizes = zip(wanted[2:], x.dims[2:], weight.dims[2:], *sliding, strict=False)
        extra = [number(out - (size - 1) * s + 2 * p - span(number(k), d)) for out, size, k, s, p, d in sizes]
    y = emit("conv_transpose", x, weight, groups=groups, output_padding=extra, **sliding._asdict())
    return from_plain(emit, y, format)


def _columns(emit: Emitter, x: Value, kernel: Sequence[Dim], groups: int, sliding: Sliding, mode: str) -> Value:
    """[batch, groups, channels of a group, window elements, output positions]"""
    columns = emit.flatten(emit("unfold", x, kernel=kernel, **sliding._asdict()), 3)
    columns = emit.flip(columns, choose({CORRELATION: (), "CONVOLUTION": (2,)}, mode))
    return emit.unflatten(columns, 1, [groups, x.dims[1] // groups])


def _filter_gradient(
    emit: Emitter, x: Value, gradient: Value, like: Value, *, sliding: Sliding, format: str, sparse: str, mode: str
) -> Value:
    plain, groups = plain_filter(emit, like, format, sparse)
    columns = _columns(emit, to_plain(emit, x, format), plain.dims[2:], groups, sliding, mode)
    gradient = emit.reshape(to_plain(emit, gradient, format), [columns.dims[0], groups, plain.dims[0] // groups, -1])
    result = emit("einsum", columns, gradient, equation="ngikp,ngop->goik")
    return emit.reshape(from_plain(emit, emit.reshape(result, plain.dims), format), like.dims)


def local(emit: Emitter, x: Value, weight: Value, *, sliding: Sliding, format: str, sparse: str, mode: str) -> Value:
    """Each output position has its own filter: [groups, height, width, in, *kernel, out], or that without groups.

    The rank of the filter tells whether there are groups, so `sparse` adds nothing.
    """
    require(format, "NCHW")
    *lead, height, width, channels, rows, columns, out = weight.dims
    groups = number(product(lead))
    weight = emit.reshape(weight, [groups, height * width, channels, rows * columns, out])
    y = emit("einsum", _columns(emit, x, (rows, columns), groups, sliding, mode), weight, equation="ngikp,gpiko->ngop")
    return emit.reshape(y, [x.dims[0], groups * out, height, width])


def _per_sample(
    emit: Emitter,
    x: Value,
    weight: Value,
    *addends: Value,
    sliding: Sliding,
    format: str,
    sparse: str,
    mode: str,
    nonlineMode: str,
) -> Value:
    """Each sample has its own filter, so the batch becomes groups."""
    require(sparse, "DENSE")
    x = to_plain(emit, x, format)
    weight, batch = _filter(emit, weight, format, "GROUP", mode)
    y = emit("conv", emit.reshape(x, [1, -1, *x.dims[2:]]), weight, groups=batch, **sliding._asdict())
    y = from_plain(emit, emit.reshape(y, [batch, -1, *y.dims[2:]]), format)
    for addend in addends:
        y = emit("add", y, addend)
    return elemwise(emit, y, mode=nonlineMode)


def region_restricted(
    emit: Emitter,
    x: Value,
    weight: Value,
    inside: Value,
    outside: Value,
    *,
    sliding: Sliding,
    format: str,
    sparse: str,
    mode: str,
) -> Value:
    """An input position counts only where its region is that of the output position."""
    require(format, "NCHW")
    weight, groups = plain_filter(emit, weight, format, sparse)
    batch, kernel = x.dims[0], weight.dims[2:]
    regions = _columns(emit, emit.unsqueeze(inside, [1]), kernel, 1, sliding, mode)
    same = emit("equal", regions, emit.reshape(outside, [batch, 1, 1, 1, -1]))
    columns = emit("where", same, _columns(emit, x, kernel, groups, sliding, mode), 0)
    weight = emit.reshape(weight, [groups, -1, weight.dims[1], product(kernel)])
    return emit.reshape(emit("einsum", columns, weight, equation="ngikp,goik->ngop"), [batch, -1, *outside.dims[1:]])


def sliding_window(emit: Emitter, x: Value, *, window: Sequence[int], sliding: Sliding) -> Value:
    columns = emit("unfold", x, kernel=window, **sliding._asdict())
    return emit.unflatten(emit.move_axis(columns, 2, -1), -1, window)


def overlap_add(emit: Emitter, x: Value, *, out: Sequence[int], window: Sequence[int], sliding: Sliding) -> Value:
    """The reverse of a sliding window. Sliding one over the positions themselves tells where each element goes."""
    sizes = [size + 2 * pad for size, pad in zip(out, sliding.pads, strict=True)]
    places = emit.reshape(emit("range", start=0, stop=product(sizes), step=1, dtype="int32"), [1, 1, *sizes])
    places = emit.squeeze(sliding_window(emit, places, window=window, sliding=sliding._replace(pads=(0, 0))), [0, 1])
    zeros = emit("fill", shape=(*x.dims[:2], product(sizes)), value=0, dtype=x.dtype)
    total = emit.unflatten(emit("index_put", zeros, x, None, None, places, reduction="add"), 2, sizes)
    return emit("pad", total, pads=[(0, 0), (0, 0), *((-pad, -pad) for pad in sliding.pads)])


RULES: dict[str, Rule] = {
    **dict.fromkeys(("Convolution", "Convolution3D", "ConvBiasForward"), convolution),
    **dict.fromkeys(("ConvolutionBackwardData", "Convolution3DBackwardData"), _transposed),
    **dict.fromkeys(("ConvolutionBackwardFilter", "Convolution3DBackwardFilter"), _filter_gradient),
    **dict.fromkeys(("Local", "GroupLocal"), local),
    "BatchConvBiasForward": _per_sample,
    "RegionRestrictedConvolution": region_restricted,
    "SlidingWindowTranspose": overlap_add,
    "Images2Neibs": sliding_window,
}
