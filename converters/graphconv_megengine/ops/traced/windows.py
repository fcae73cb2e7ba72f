"""The convolutions and sliding windows of `megengine.functional.nn`, under MegEngine's signatures."""

from typing import Any

from graphconv.convert import Emitter, Rule, Value
from graphconv_megengine.ops import convolution, sampling
from graphconv_megengine.ops.layouts import plain_filter
from graphconv_megengine.ops.support import vector
from graphconv_megengine.ops.traced import arithmetic
from graphconv_megengine.ops.traced.arguments import per_side, sizes, sliding


def _with_bias(emit: Emitter, y: Value, bias: Value | None) -> Value:
    return y if bias is None else emit("add", y, bias)


def _conv_settings(
    weight: Value,
    count: int,
    stride: Any = 1,
    padding: Any = 0,
    dilation: Any = 1,
    groups: int = 1,
    conv_mode: Any = None,
    compute_mode: Any = None,
) -> dict[str, Any]:
    return {
        "sliding": sliding(stride, padding, dilation, count),
        "sparse": "GROUP" if weight.rank > count + 2 else "DENSE",
        "format": "NCDHW" if count == 3 else "NCHW",
        "mode": convolution.CORRELATION,  # the functions allow no other
    }


def _conv(emit: Emitter, x: Value, weight: Value, bias: Value | None = None, *args: Any, **kwargs: Any) -> Value:
    settings = _conv_settings(weight, x.rank - 2, *args, **kwargs)
    return convolution.convolution(emit, x, weight, *([bias] if bias else []), **settings)


def _conv1d(
    emit: Emitter,
    x: Value,
    weight: Value,
    bias: Value | None = None,
    stride: int = 1,
    padding: int = 0,
    dilation: int = 1,
    groups: int = 1,
    conv_mode: Any = None,
    compute_mode: Any = None,
) -> Value:
    weight = emit.flatten(weight, 0, 1) if weight.rank == 4 else weight
    return emit("conv", x, weight, vector(emit, bias), strides=stride, pads=padding, dilations=dilation, groups=groups)


def _conv_transpose(
    emit: Emitter,
    x: Value,
    weight: Value,
    bias: Value | None = None,
    stride: Any = 1,
    padding: Any = 0,
    output_padding: Any = 0,
    dilation: Any = 1,
    groups: int = 1,
    conv_mode: Any = None,
    compute_mode: Any = None,
) -> Value:
    format = "NCDHW" if x.rank == 5 else "NCHW"
    weight, groups = plain_filter(emit, weight, format, "GROUP" if weight.rank > x.rank else "DENSE")
    window = sliding(stride, padding, dilation, x.rank - 2)._asdict()
    return emit(
        "conv_transpose", x, weight, vector(emit, bias), groups=groups, output_padding=sizes(output_padding), **window
    )


def _quantized_conv(
    emit: Emitter,
    x: Value,
    weight: Value,
    bias: Value,
    dtype: Any,
    stride: Any,
    padding: Any,
    dilation: Any,
    groups: int,
    nonlinear_mode: str,
    *modes: Any,
) -> Value:
    y = _conv(emit, x, weight, bias, stride, padding, dilation, groups, *modes)
    return arithmetic.apply_mode(emit, nonlinear_mode.upper(), y)


def _local(
    emit: Emitter, x: Value, weight: Value, bias: Value | None, stride: Any, padding: Any, dilation: Any, conv_mode: Any
) -> Value:
    settings = _conv_settings(weight, 2, stride, padding, dilation, conv_mode=conv_mode)
    return _with_bias(emit, convolution.local(emit, x, weight, **settings), bias)


def _with_two_maps(rule: Rule) -> Rule:
    """A convolution that also takes offsets and a mask, or two maps of regions."""

    def convolve(
        emit: Emitter, x: Value, weight: Value, a: Value, b: Value, bias: Value | None = None, *args: Any
    ) -> Value:
        y: Any = rule(emit, x, weight, a, b, **_conv_settings(weight, 2, *args))
        return _with_bias(emit, y, bias)

    return convolve


def _sliding_window(
    emit: Emitter, x: Value, kernel_size: Any, padding: Any = 0, stride: Any = 1, dilation: Any = 1
) -> Value:
    return convolution.sliding_window(emit, x, window=per_side(kernel_size), sliding=sliding(stride, padding, dilation))


def _overlap_add(
    emit: Emitter, x: Value, size: Any, kernel_size: Any, padding: Any, stride: Any, dilation: Any
) -> Value:
    window = per_side(kernel_size)
    return convolution.overlap_add(
        emit, x, out=per_side(size), window=window, sliding=sliding(stride, padding, dilation)
    )


RULES: dict[str, Rule] = {
    **dict.fromkeys(("conv2d", "conv3d"), _conv),
    **dict.fromkeys(("conv_transpose2d", "conv_transpose3d"), _conv_transpose),
    "conv1d": _conv1d,
    "conv_bias_activation": _quantized_conv,
    "local_conv2d": _local,
    "deformable_conv2d": _with_two_maps(sampling.deformable),
    "region_restricted_conv": _with_two_maps(convolution.region_restricted),
    "sliding_window": _sliding_window,
    "sliding_window_transpose": _overlap_add,
}
