"""Convolutions of every sort, and sliding windows."""

from typing import Any

from graphconv.ir import Value, product
from graphconv.ops import Emitter, number
from graphconv.ops.windows import span
from graphconv_megengine.ops.elementwise import elemwise
from graphconv_megengine.ops.layouts import ends, from_plain, plain_filter, to_plain
from graphconv_megengine.ops.support import Rule, per_axis, shape_from, vector, window


def _filter(emit: Emitter, weight: Value, *, format: str, sparse: str, mode: str, **_: Any) -> tuple[Value, int]:
    plain, groups = plain_filter(emit, weight, ends(format)[0], sparse)
    return emit.flip(plain, range(2, plain.rank) if mode == "CONVOLUTION" else ()), groups


def convolution(emit: Emitter, x: Value, weight: Value, *addends: Value, **params: Any) -> Value:
    """After fusion, what stands in the place of the bias may be a whole residual branch."""
    source, target = ends(params["format"])
    weight, groups = _filter(emit, weight, **params)
    added = [to_plain(emit, addend, target) for addend in addends]
    is_bias = bool(added) and added[0].dims == (1, weight.dims[0], *[1] * (weight.rank - 2))
    bias = vector(emit, added.pop(0)) if is_bias else None
    y = emit("conv", to_plain(emit, x, source), weight, bias, groups=groups, **window(params))
    for addend in added:
        y = emit("add", y, addend)
    return from_plain(emit, elemwise(emit, y, mode=params.get("nonlineMode", "IDENTITY")), target)


def transposed(emit: Emitter, weight: Value, x: Value, like: Value | None = None, **params: Any) -> Value:
    """A third input has or spells the shape of the output, which is how output padding is stated."""
    format = params["format"]
    weight, groups = _filter(emit, weight, **params)
    x, sliding = to_plain(emit, x, format), window(params)
    extra: Any = 0
    if like is not None:
        wanted = shape_from(like) if like.rank == 1 else to_plain(emit, like, format).dims
        sizes = zip(wanted[2:], x.dims[2:], weight.dims[2:], *sliding.values(), strict=True)
        extra = [out - (size - 1) * s + 2 * p - span(number(k), d) for out, size, k, s, p, d in sizes]
    return from_plain(emit, emit("conv_transpose", x, weight, groups=groups, output_padding=extra, **sliding), format)


def _columns(emit: Emitter, x: Value, kernel: Any, groups: int, params: dict[str, Any]) -> Value:
    """[batch, groups, channels of a group, window elements, output positions]"""
    columns = emit.flatten(emit("unfold", x, kernel=kernel, **window(params)), 3)
    if params["mode"] == "CONVOLUTION":
        columns = emit.flip(columns, [2])
    return emit.unflatten(columns, 1, [groups, x.dims[1] // groups])


def _filter_gradient(emit: Emitter, x: Value, gradient: Value, like: Value, **params: Any) -> Value:
    plain, groups = plain_filter(emit, like, params["format"], params["sparse"])
    x, gradient = (to_plain(emit, each, params["format"]) for each in (x, gradient))
    gradient = emit.reshape(gradient, [x.dims[0], groups, plain.dims[0] // groups, -1])
    result = emit("einsum", _columns(emit, x, plain.dims[2:], groups, params), gradient, equation="ngikp,ngop->goik")
    return emit.reshape(from_plain(emit, emit.reshape(result, plain.dims), params["format"]), like.dims)


def local(emit: Emitter, x: Value, weight: Value, **params: Any) -> Value:
    """Each output position has its own filter: [groups, height, width, in, *kernel, out], or that without groups."""
    *lead, height, width, channels, rows, columns, out = weight.dims
    groups = number(product(lead))
    weight = emit.reshape(weight, [groups, height * width, channels, rows * columns, out])
    y = emit("einsum", _columns(emit, x, (rows, columns), groups, params), weight, equation="ngikp,gpiko->ngop")
    return emit.reshape(y, [x.dims[0], groups * out, height, width])


def _per_sample(emit: Emitter, x: Value, weight: Value, *addends: Value, **params: Any) -> Value:
    """Each sample has its own filter, so the batch becomes groups."""
    format = params["format"]
    x = to_plain(emit, x, format)
    weight, batch = _filter(emit, weight, **params | {"sparse": "GROUP"})
    y = emit("conv", emit.reshape(x, [1, -1, *x.dims[2:]]), weight, groups=batch, **window(params))
    y = from_plain(emit, emit.reshape(y, [batch, -1, *y.dims[2:]]), format)
    for addend in addends:
        y = emit("add", y, addend)
    return elemwise(emit, y, mode=params["nonlineMode"])


def region_restricted(emit: Emitter, x: Value, weight: Value, inside: Value, outside: Value, **params: Any) -> Value:
    """An input position counts only where its region is that of the output position."""
    weight, groups = plain_filter(emit, weight, params["format"], params["sparse"])
    batch, kernel = x.dims[0], weight.dims[2:]
    regions = _columns(emit, emit.unsqueeze(inside, [1]), kernel, 1, params)
    same = emit("equal", regions, emit.reshape(outside, [batch, 1, 1, 1, -1]))
    columns = emit("where", same, _columns(emit, x, kernel, groups, params), 0)
    weight = emit.reshape(weight, [groups, -1, weight.dims[1], product(kernel)])
    return emit.reshape(emit("einsum", columns, weight, equation="ngikp,goik->ngop"), [batch, -1, *outside.dims[1:]])


def sliding_window(emit: Emitter, x: Value, **params: Any) -> Value:
    kernel = per_axis(params, "window")
    columns = emit("unfold", x, kernel=kernel, **window(params))
    return emit.unflatten(emit.move_axis(columns, 2, -1), -1, kernel)


def overlap_add(emit: Emitter, x: Value, **params: Any) -> Value:
    """The reverse of a sliding window. Sliding one over the positions themselves tells where each element goes."""
    pads = per_axis(params, "pad")
    sizes = [size + 2 * pad for size, pad in zip(per_axis(params, "out"), pads, strict=True)]
    places = emit.reshape(emit("range", start=0, stop=product(sizes), step=1, dtype="int32"), [1, 1, *sizes])
    places = emit.squeeze(sliding_window(emit, places, **params | {"pad_h": 0, "pad_w": 0}), [0, 1])
    zeros = emit("fill", shape=(*x.dims[:2], product(sizes)), value=0, dtype=x.dtype)
    total = emit.unflatten(emit("index_put", zeros, x, None, None, places, reduction="add"), 2, sizes)
    return emit("pad", total, pads=[(0, 0), (0, 0), *((-pad, -pad) for pad in pads)])


RULES: dict[str, Rule] = {
    **dict.fromkeys(("Convolution", "Convolution3D", "ConvBiasForward"), convolution),
    **dict.fromkeys(("ConvolutionBackwardData", "Convolution3DBackwardData"), transposed),
    **dict.fromkeys(("ConvolutionBackwardFilter", "Convolution3DBackwardFilter"), _filter_gradient),
    **dict.fromkeys(("Local", "GroupLocal"), local),
    "BatchConvBiasForward": _per_sample,
    "RegionRestrictedConvolution": region_restricted,
    "SlidingWindowTranspose": overlap_add,
    "Images2Neibs": sliding_window,
}
