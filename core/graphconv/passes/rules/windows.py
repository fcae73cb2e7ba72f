"""Passes for convolution, pooling and resizing, whose attributes have many spellings with one effect."""

import math
from itertools import chain
from typing import Any

import numpy as np

from graphconv.ir import Attributes, Step, Value, is_static, product
from graphconv.ops import evaluate, number
from graphconv.ops.windows import span
from graphconv.passes.constants import LARGE, is_constant
from graphconv.passes.engine import Replacement, Rewriter, rewrites
from graphconv.passes.ranges import bounds

_POOLS = {"avg_pool": "mean", "max_pool": "max", "sum_pool": "sum"}
"""Each pooling kind, and the reduction that it does within a window."""
_PER_AXIS = ("kernel", "strides", "pads", "dilations", "overhang", "output_padding")


def _kernel(step: Step) -> tuple[int, ...]:
    return tuple(step.attrs["kernel"] if step.kind in _POOLS else map(number, step.reads[1].dims[2:]))


def _is_padded(step: Step) -> bool:
    return any(pair != (0, 0) for pair in step.attrs["pads"])


def _has_numbers(step: Step) -> bool:
    """Whether the spatial sizes and the padding are numbers."""
    return is_static(step.reads[0].dims[2:]) and all(map(is_static, step.attrs.get("pads", ())))


@rewrites("conv", *_POOLS)
def pad_into_window(rw: Rewriter, step: Step, x: Value, *weights: Value | None) -> Replacement:
    """A `pad` before a window is that window's padding, if it pads with what the window would."""
    pad = rw.made_by(x, "pad")
    if pad is None or pad.attrs["mode"] != "constant" or not all(map(is_static, pad.attrs["pads"])):
        return None
    source, widths, fill = pad.reads[0], pad.attrs["pads"], pad.attrs["value"]
    if np.any(widths[:2]) or np.min(widths) < 0 or np.any(step.attrs.get("overhang", 0)):
        return None
    pads = tuple((a + c, b + d) for (a, b), (c, d) in zip(step.attrs["pads"], widths[2:], strict=True))
    changes: dict[str, Any] = {"pads": pads}
    if step.kind == "max_pool":
        reaches_input = all(max(pair) < size for pair, size in zip(pads, _kernel(step), strict=True))
        is_dense = all(dilation == 1 for dilation in step.attrs["dilations"])
        if not reaches_input or not is_dense or not fill <= max(bounds(rw, source)[0], -3e38):
            return None
    elif fill != 0:
        return None
    if step.kind == "avg_pool":
        if _is_padded(step) and not step.attrs["count_pad"]:
            return None
        changes["count_pad"] = True
    with rw.standing_for(step, pad):
        return rw.again(step, source, *weights, **changes)


@rewrites("conv", *_POOLS)
def drop_window_slack(rw: Rewriter, step: Step, x: Value, *weights: Value | None) -> Replacement:
    """Padding that no window reaches, and a stride or a dilation that is never taken, have no effect."""
    if not _has_numbers(step):
        return None
    attrs = {key: list(setting) if key in _PER_AXIS else setting for key, setting in step.attrs.items()}
    for axis, kernel in enumerate(_kernel(step)):
        size, places = number(x.dims[axis + 2]), number(step.outputs[0].dims[axis + 2])
        if kernel == 1:
            attrs["dilations"][axis] = 1
        low, high = attrs["pads"][axis]
        last_start = (places - 1) * attrs["strides"][axis]
        reach = max(last_start + span(kernel, attrs["dilations"][axis]) - low - size, 0)
        high = min(high, reach) if attrs.get("count_pad") else reach
        attrs["pads"][axis] = (low, high)
        if step.kind in _POOLS:
            attrs["overhang"][axis] = reach - high
        if places == 1:
            attrs["strides"][axis] = size + low
    if "count_pad" in attrs:
        attrs["count_pad"] = attrs["count_pad"] and bool(np.any(attrs["pads"]))
    changes = {key: tuple(setting) if key in _PER_AXIS else setting for key, setting in attrs.items()}
    return rw.again(step, x, *weights, **changes) if changes != step.attrs else None


@rewrites("conv", "conv_transpose", *_POOLS)
def drop_unit_axes(rw: Rewriter, step: Step, x: Value, *weights: Value | None) -> Replacement:
    """A window over an image of height 1 is a window over one axis."""
    output, kernel = step.outputs[0], _kernel(step)
    axes = [
        axis
        for axis, size in enumerate(kernel)
        if (size, x.dims[axis + 2], output.dims[axis + 2], step.attrs["pads"][axis][0]) != (1, 1, 1, 0)
    ]
    if not axes or len(axes) == len(kernel):
        return None

    def narrowed(value: Value) -> Value:
        return rw.reshape(value, (*value.dims[:2], *(value.dims[axis + 2] for axis in axes)))

    changes = {key: tuple(step.attrs[key][axis] for axis in axes) for key in _PER_AXIS if key in step.attrs}
    if weights:
        weights = (narrowed(step.reads[1]), *weights[1:])
    return rw.reshape(rw.again(step, narrowed(x), *weights, **changes), output.dims)


@rewrites(*_POOLS, "adaptive_pool")
def global_pool_as_reduction(rw: Rewriter, step: Step, x: Value) -> Replacement:
    """Pooling whose one window is the whole input."""
    if any(dim != 1 for dim in step.outputs[0].dims[2:]):
        return None
    if step.kind in _POOLS and (_kernel(step) != x.dims[2:] or _is_padded(step) or any(step.attrs["overhang"])):
        return None
    mode = _POOLS.get(step.kind) or step.attrs["mode"]
    return rw("reduce", x, mode=mode, axes=tuple(range(2, x.rank)), keepdims=True)


@rewrites("adaptive_pool")
def adaptive_pool_as_window(rw: Rewriter, step: Step, x: Value) -> Replacement:
    """Adaptive pooling whose bins all have one size."""
    lengths, sizes = [*map(number, x.dims[2:])], [*map(number, step.attrs["sizes"])]
    if any(length % size for length, size in zip(lengths, sizes, strict=True)):
        return None
    kernel = [length // size for length, size in zip(lengths, sizes, strict=True)]
    return rw("avg_pool" if step.attrs["mode"] == "mean" else "max_pool", x, kernel=kernel, strides=kernel)


@rewrites("conv")
def conv_as_linear(rw: Rewriter, step: Step, x: Value, weight: Value, *bias: Value | None) -> Replacement:
    """A 1x1 convolution is a linear layer along the channels, and so is one whose window is the whole input."""
    output = step.outputs[0]
    if not is_constant(weight) or step.attrs["groups"] != 1 or _is_padded(step):
        return None
    matrix_shape = (weight.dims[0], product(weight.dims[1:]))
    if weight.dims[2:] == x.dims[2:]:
        rows = rw.reshape(x, (x.dims[0], matrix_shape[1]))
        return rw.reshape(rw("linear", rows, rw.reshape(weight, matrix_shape), *bias), output.dims)
    if math.prod(_kernel(step)) > 1 or x.dims[2:] != output.dims[2:]:
        return None
    return rw.move_axis(rw("linear", rw.move_axis(x, 1, -1), rw.reshape(weight, matrix_shape), *bias), -1, 1)


@rewrites("conv")
def patches_as_linear(rw: Rewriter, step: Step, x: Value, weight: Value, *bias: Value | None) -> Replacement:
    """A convolution whose windows tile its input, as in a vision transformer, is a linear layer on patches."""
    kernel, (batch, _, *counts) = weight.dims[2:], step.outputs[0].dims
    tiled = tuple(count * size for count, size in zip(counts, kernel, strict=True))
    is_tiling = step.attrs["strides"] == kernel and tiled == x.dims[2:] and set(step.attrs["dilations"]) == {1}
    if not is_tiling or not is_constant(weight) or step.attrs["groups"] != 1 or _is_padded(step):
        return None
    split = rw.reshape(x, (*x.dims[:2], *chain.from_iterable(zip(counts, kernel, strict=True))))
    patches = rw.transpose(split, (0, *range(2, split.rank, 2), *range(1, split.rank, 2)))
    rows = rw.reshape(patches, (batch, *counts, product(weight.dims[1:])))
    return rw.move_axis(rw("linear", rows, rw.flatten(weight, 1), *bias), -1, 1)


@rewrites("resize")
def plain_nearest(rw: Rewriter, step: Step, x: Value) -> Replacement:
    """Several conventions for the nearest element pick the same ones, as when each is simply repeated."""
    plain = {"scales": None, "coordinates": "asymmetric", "rounding": "floor"}
    if step.attrs["mode"] != "nearest" or all(step.attrs[key] == setting for key, setting in plain.items()):
        return None
    scales = step.attrs["scales"]
    for axis, (old, new) in enumerate(zip(x.dims, step.outputs[0].dims, strict=True)):
        if old == new and not scales:
            continue
        if max(number(old), number(new)) > LARGE:
            return None
        own = {**step.attrs, "sizes": (new,), "scales": scales and (scales[axis],)}
        if not np.array_equal(_picks(own, number(old)), _picks({**own, **plain}, number(old))):
            return None
    return rw.again(step, x, **plain)


def _picks(attrs: dict[str, Any], length: int) -> Any:
    """The places that a resize along one axis takes its elements from."""
    step = Step("resize", (Value((length,), "int64"),), (Value(attrs["sizes"], "int64"),), Attributes(attrs))
    return evaluate(step, [np.arange(length)])[0]
