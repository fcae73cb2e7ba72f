"""Writers for convolutions, pooling and resampling."""

from typing import Any

from graphconv.export.table import require
from graphconv.export.to_torch.syntax.code import Node, Setting, call, method, text
from graphconv.export.to_torch.writers.layers import has_bias
from graphconv.export.to_torch.writers.table import (
    LAYER_FORMS,
    WRITERS,
    Layer,
    dtype_unless,
    fit_a_layer,
    layer,
    per_axis,
    require_floats,
    setting,
    with_weights,
)
from graphconv.export.values import are_numbers, rounds_up, whole_factors
from graphconv.ir import Shape, Step, Symbol, Value, at_least, is_static
from graphconv.ir.dtypes import is_float
from graphconv.ops.windows import Ints, Pads

_LINEAR_MODES = {3: "linear", 4: "bilinear", 5: "trilinear"}
_NEAREST_MODES = {
    ("asymmetric", "floor"): "nearest",
    ("tf_half_pixel_for_nn", "floor"): "nearest-exact",
    ("half_pixel", "round_prefer_ceil"): "nearest-exact",
}


def _spatial_axes(x: Value) -> int:
    require_floats(x)
    require(3 <= x.rank <= 5, "PyTorch's windows slide over one, two or three axes")
    return x.rank - 2


def _padding(pads: Pads) -> Node:
    require(are_numbers(pads) and all(low == high for low, high in pads), "PyTorch pads both ends alike")
    return per_axis([low for low, _ in pads], "padding", 0)


def _needs_same(kernel: Shape, pads: Pads, strides: Ints, dilations: Ints) -> bool:
    """Whether the pads are uneven, in just the way of `padding="same"`."""
    totals = [(size - 1) * dilation for size, dilation in zip(kernel, dilations, strict=True)]
    is_same = list(pads) == [(total // 2, total - total // 2) for total in totals]
    return is_same and set(strides) == {1} and any(low != high for low, high in pads)


def _convolution(name: str, x: Value, weight: Value, bias: Value | None, channels: Shape, **keywords: Node) -> Node:
    """As a layer if the weights are stored, and else as a function."""
    axes = _spatial_axes(x)
    if not fit_a_layer(weight, bias):
        function = "conv" if name == "Conv" else "conv_transpose"
        return call(f"F.{function}{axes}d", x, weight, *filter(None, [bias]), **keywords)
    sizes = Setting(channels[0], "in_channels"), Setting(channels[1], "out_channels")
    keywords |= {"bias": has_bias(bias), "dtype": dtype_unless(weight.dtype)}
    stem = "conv" if name == "Conv" else "deconv"
    made = layer(f"{name}{axes}d", stem, *sizes, per_axis(weight.dims[2:], "kernel_size"), **keywords)
    return call(with_weights(with_weights(made, weight=weight), channels[1:], bias=bias), x)


@WRITERS.rule("conv")
def _conv(
    step: Step, x: Value, weight: Value, bias: Value | None = None, *, groups: int, pads: Pads, **window: Ints
) -> Node:
    keywords = {
        "stride": per_axis(window["strides"], "stride", 1),
        "padding": Setting("same", "padding", 0) if _needs_same(weight.dims[2:], pads, **window) else _padding(pads),
        "dilation": per_axis(window["dilations"], "dilation", 1),
        "groups": Setting(groups, "groups", 1),
    }
    return _convolution("Conv", x, weight, bias, (weight.dims[1] * groups, weight.dims[0]), **keywords)


@WRITERS.rule("conv_transpose")
def _conv_transpose(
    step: Step, x: Value, weight: Value, bias: Value | None = None, *, groups: int, pads: Pads, **window: Ints
) -> Node:
    require(are_numbers(pads), "PyTorch's padding cannot be negative")
    extras = [low - high + extra for (low, high), extra in zip(pads, window["output_padding"], strict=True)]
    fits = all(0 <= extra < stride for extra, stride in zip(extras, window["strides"], strict=True))
    require(fits, "the output padding must be less than the stride")
    keywords = {
        "stride": per_axis(window["strides"], "stride", 1),
        "padding": per_axis([low for low, _ in pads], "padding", 0),
        "output_padding": per_axis(extras, "output_padding", 0),
        "groups": Setting(groups, "groups", 1),
        "dilation": per_axis(window["dilations"], "dilation", 1),
    }
    return _convolution("ConvTranspose", x, weight, bias, (weight.dims[0], weight.dims[1] * groups), **keywords)


@WRITERS.rule("unfold")
def _unfold(step: Step, x: Value, kernel: Ints, strides: Ints, pads: Pads, dilations: Ints) -> Node:
    require(_spatial_axes(x) == 2, "PyTorch unfolds only images")
    keywords = {"dilation": per_axis(dilations, "dilation", 1), "stride": per_axis(strides, "stride", 1)}
    columns = call("F.unfold", x, per_axis(kernel, "kernel_size"), padding=_padding(pads), **keywords)
    return method(columns, "reshape", *step.outputs[0].dims)


def _pool_arguments(
    step: Step,
    x: Value,
    kernel: Ints,
    strides: Ints,
    pads: Pads,
    dilations: Ints,
    overhang: Ints,
    count_pad: Any = None,
) -> tuple[Node, dict[str, Node]]:
    _spatial_axes(x)
    padding = _padding(pads)
    require(all(2 * low <= k for (low, _), k in zip(pads, kernel, strict=True)), "a pad is at most half the window")
    require(not any(overhang) or rounds_up(step), "the last window reaches further than ceil_mode lets it")
    require(step.kind != "avg_pool" or set(dilations) == {1}, "PyTorch's average pooling has no dilation")
    if step.kind == "avg_pool" and len(kernel) == 3:
        is_short = any(at_least(k - 1, size) for k, size in zip(kernel, x.dims[2:], strict=True))
        require(not is_short, "PyTorch wants a volume at least as large as the window, before its padding")
    keywords = {
        "stride": None if strides == kernel else per_axis(strides, "stride"),
        "padding": padding,
        "dilation": per_axis(dilations, "dilation", 1) if step.kind != "avg_pool" else None,
        "ceil_mode": any(overhang) or None,
        "count_include_pad": False if count_pad is False and any(low for low, _ in pads) else None,
    }
    return per_axis(kernel, "kernel_size"), keywords


@WRITERS.rule("max_pool", "avg_pool")
def _pool(step: Step, x: Value, **attrs: Any) -> Node:
    kernel, keywords = _pool_arguments(step, x, **attrs)
    return call(f"F.{step.kind}{x.rank - 2}d", x, kernel, **keywords)


@WRITERS.rule("max_pool_indices")
def _max_pool_indices(step: Step, x: Value, **attrs: Any) -> Node:
    kernel, keywords = _pool_arguments(step, x, **attrs)
    return text("{}[1]", call(f"F.max_pool{x.rank - 2}d", x, kernel, **keywords, return_indices=True))


@LAYER_FORMS.rule("max_pool", "avg_pool")
def _pool_layer(step: Step, x: Value, **attrs: Any) -> Layer:
    kernel, keywords = _pool_arguments(step, x, **attrs)
    return layer(f"{step.kind[:3].capitalize()}Pool{x.rank - 2}d", "pool", kernel, **keywords)


@WRITERS.rule("adaptive_pool")
def _adaptive_pool(step: Step, x: Value, mode: str, sizes: Shape) -> Node:
    size = per_axis(sizes, "output_size") if is_static(sizes) else sizes
    return call(f"F.adaptive_{'avg' if mode == 'mean' else 'max'}_pool{_spatial_axes(x)}d", x, size)


@LAYER_FORMS.rule("adaptive_pool")
def adaptive_pool_layer(step: Step, x: Value, mode: str, sizes: Shape) -> Layer | None:
    name = f"Adaptive{'Avg' if mode == 'mean' else 'Max'}Pool{x.rank - 2}d"
    return layer(name, "pool", per_axis(sizes, "output_size")) if is_static(sizes) else None


def _interpolation(x: Value, mode: str, coordinates: str, rounding: str, cubic_a: Any) -> dict[str, Node]:
    """The keywords of `F.interpolate` that say how."""
    _spatial_axes(x)
    if mode == "nearest":
        require((coordinates, rounding) in _NEAREST_MODES, "PyTorch picks other neighbours")
        name = _NEAREST_MODES[coordinates, rounding]
        return {"mode": None if name == "nearest" else name}
    require(coordinates in ("half_pixel", "pytorch_half_pixel", "align_corners"), f"PyTorch has no {coordinates}")
    require(mode == "linear" or (x.rank == 4 and cubic_a == -0.75), "PyTorch has one cubic filter, for images")
    name = _LINEAR_MODES[x.rank] if mode == "linear" else "bicubic"
    return {"mode": name, "align_corners": coordinates == "align_corners" or None}


def _resize_keywords(x: Value, sizes: Shape, scales: Any, **how: Any) -> dict[str, Node]:
    require(x.dims[:2] == sizes[:2] and tuple(scales or (1, 1))[:2] == (1, 1), "PyTorch keeps batch and channels")
    require(how["coordinates"] != "pytorch_half_pixel" or 1 not in sizes[2:], "a single output lies elsewhere")
    factors = None if scales else whole_factors(x.dims[2:], sizes[2:])
    is_centred = how["coordinates"].endswith("half_pixel") and str(how["rounding"]).startswith("round")
    if factors and is_centred:  # then each element is simply repeated
        how |= {"coordinates": "asymmetric", "rounding": "floor"}
    if scales:
        for old, scale, new in zip(x.dims, scales, sizes, strict=True):
            require(isinstance(old, Symbol) or int(old * scale) == new, "the scales give other sizes")
        factors = scales[2:]
    if factors:
        return {"scale_factor": per_axis(factors, "scale_factor"), **_interpolation(x, **how)}
    return {"size": tuple(setting(size, "size") for size in sizes[2:]), **_interpolation(x, **how)}


@WRITERS.rule("resize")
def _resize(step: Step, x: Value, **attrs: Any) -> Node:
    return call("F.interpolate", x, **_resize_keywords(x, **attrs))


@LAYER_FORMS.rule("resize")
def _resize_layer(step: Step, x: Value, **attrs: Any) -> Layer | None:
    keywords = _resize_keywords(x, **attrs)
    return layer("Upsample", "upsample", **keywords) if "scale_factor" in keywords else None


@WRITERS.rule("resize_by")
def _resize_by(step: Step, x: Value, target: Value, shape: Shape, **how: Any) -> Node:
    keyword = "scale_factor" if is_float(target.dtype) else "size"
    return call("F.interpolate", x, **{keyword: method(text("{}[2:]", target), "tolist")}, **_interpolation(x, **how))


@WRITERS.rule("grid_sample")
def _grid_sample(step: Step, x: Value, grid: Value, mode: str, padding: str, align_corners: bool) -> Node:
    require(x.rank == 4 or (x.rank == 5 and mode != "cubic"), "PyTorch samples images and volumes")
    keywords = {
        "mode": {"linear": None, "cubic": "bicubic"}.get(mode, mode),
        "padding_mode": None if padding == "zeros" else padding,
    }
    return call("F.grid_sample", x, grid, **keywords, align_corners=align_corners)
