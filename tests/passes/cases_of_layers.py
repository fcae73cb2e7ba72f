"""Cases for the passes on layers with weights, on windows and on quantisation."""

import math

from graphconv.ir import Role
from tests.passes.programs import BATCH, LENGTH, Case


def dense(e, features=4, bias=False):
    return e("linear", e.x(BATCH, LENGTH, 3), e.w(features, 3), e.w(features) if bias else None)


def conv(e, **attrs):
    return e("conv", e.x(2, 3, 6, 6), e.w(4, 3, 3, 3), **attrs)


def padded(e, value=0.0, before=None, pads=((0, 0), (0, 0), (0, 1), (1, 1))):
    x = e.x(BATCH, 3, 6, 6)
    return e("pad", e(before, x) if before else x, pads=pads, value=value)


def packed(e, shape, perm, axis):
    y = e.transpose(e.reshape(dense(e, 12, bias=True), (BATCH, LENGTH, *shape)), perm)
    return e.slice(y, axis, 1, 2)


def normalised(e, y):
    channels = y.dims[1]
    statistics = e.w(channels, role=Role.BUFFER), e.w(channels, role=Role.BUFFER, positive=True)
    return e("batch_norm", y, e.w(channels), e.w(channels), *statistics, epsilon=0.1)


def quantised_weight(e):
    return e("dequantize", e.w(3, 4, dtype="int8"), e.w(4, positive=True), e.w(4, dtype="int8"))


def integers(e, *shape):
    return e("quantize", e.x(*shape), 0.1, e.c(100, "uint8"), to="uint8")


def integer_product(e):
    x = e.x(2, 3)
    scale, zero = e("add", e("reduce", e("abs", x), mode="max"), 0.1), e.c(100, "uint8")
    quantised = e("quantize", x, scale, zero, to="uint8")
    centred = e("sub", e.cast(quantised, "int32"), e.cast(zero, "int32"))
    product = e("matmul", centred, e.cast(e.w(3, 4, dtype="int8"), "int32"))
    return e("mul", e.cast(product, "float32"), e("mul", scale, e.w(4, positive=True)))


def rotated(e, x):
    return e("add", x, e("concat", *reversed(e.split(x, 2, (2, 2))), axis=2))


MORE_CHANNELS = ((0, 0), (0, 1), (0, 0), (0, 0))
CASES = [
    Case("matmul_as_linear", lambda e: e("matmul", e.x(BATCH, 2, 3), e.w(3, 3)), "linear"),
    Case("matmul_as_linear", lambda e: e("matmul", e.x(2, 2, 3), e.w(2, 3, 3)), None),
    Case("left_matmul_as_linear", lambda e: e("matmul", e.w(3, 3), e.x(2, 3, 3)), "transpose linear transpose"),
    Case("bias_into_layer", lambda e: e("add", e.w(4), dense(e)), "linear"),
    Case("bias_into_layer", lambda e: e("add", conv(e), e.w(1, 4, 1, 1)), "conv"),
    Case("bias_into_layer", lambda e: e("add", conv(e), e.w(4)), None),
    Case("bias_into_layer", lambda e: e("add", dense(e, bias=True), e.w(4)), None),
    Case("bias_across_sum", lambda e: e("add", e("add", e.x(BATCH, LENGTH, 4), dense(e)), e.w(4)), "linear add add"),
    Case("bias_across_sum", lambda e: e("add", e("add", e.x(BATCH, LENGTH, 4), e.w(4)), dense(e)), "linear add add"),
    Case("unpack_projection", lambda e: e.slice(dense(e, 12, bias=True), 2, 4, 8), "linear"),
    Case("unpack_projection", lambda e: packed(e, (3, 2, 2), (2, 0, 3, 1, 4), 0), "linear reshape transpose"),
    Case("unpack_projection", lambda e: packed(e, (2, 3, 2), (0, 1, 2, 3, 4), 3), "linear reshape"),
    Case("unpack_projection", lambda e: e.slice(dense(e), 1, 0, 1), None),
    Case("unpack_projection", lambda e: rotated(e, dense(e)), None),
    Case("drop_zero_channels", lambda e: e("conv", padded(e, pads=MORE_CHANNELS), e.w(2, 4, 3, 3)), "conv"),
    Case("drop_zero_channels", lambda e: e("conv", padded(e, 1.0, pads=MORE_CHANNELS), e.w(2, 4, 3, 3)), None),
    Case("fold_batch_norm", lambda e: normalised(e, conv(e)), "conv"),
    Case("fold_batch_norm", lambda e: normalised(e, e("linear", e.x(2, 3), e.w(4, 3), e.w(4))), "linear"),
    Case(
        "fold_batch_norm",
        lambda e: normalised(e, e("conv_transpose", e.x(1, 4, 3), e.w(4, 3, 2), groups=2)),
        "conv_transpose",
    ),
    Case("fold_batch_norm", lambda e: normalised(e, e("linear", e.x(2, 4, 3), e.w(4, 3))), None),
    Case("pad_into_window", lambda e: e("conv", padded(e), e.w(4, 3, 3, 3), strides=2, pads=1), "conv"),
    Case("pad_into_window", lambda e: e("conv", padded(e, 1.0), e.w(4, 3, 3, 3)), None),
    Case("pad_into_window", lambda e: e("max_pool", padded(e, -math.inf), kernel=3), "max_pool"),
    Case("pad_into_window", lambda e: e("max_pool", padded(e, before="relu"), kernel=3), "relu max_pool"),
    Case("pad_into_window", lambda e: e("max_pool", padded(e), kernel=3), None),
    Case("pad_into_window", lambda e: e("avg_pool", padded(e), kernel=3), "avg_pool"),
    Case("pad_into_window", lambda e: e("avg_pool", padded(e), kernel=3, pads=1), None),
    Case("drop_window_slack", lambda e: conv(e, strides=2, pads=1), "conv"),
    Case("drop_window_slack", lambda e: conv(e, strides=9, pads=2), "conv"),
    Case("drop_window_slack", lambda e: e("max_pool", e.x(1, 2, 6), kernel=3, strides=2, ceil_mode=True), "max_pool"),
    Case(
        "drop_window_slack",
        lambda e: e("avg_pool", e.x(1, 2, 6), kernel=3, strides=2, pads=1, count_pad=True),
        "avg_pool",
    ),
    Case("drop_unit_axes", lambda e: e("conv", e.x(2, 3, 1, 6), e.w(4, 3, 1, 3), e.w(4)), "reshape conv reshape"),
    Case("global_pool_as_reduction", lambda e: e("max_pool", e.x(BATCH, 3, 4, 5), kernel=(4, 5)), "reduce"),
    Case(
        "global_pool_as_reduction", lambda e: e("adaptive_pool", e.x(2, 3, LENGTH), mode="mean", sizes=(1,)), "reduce"
    ),
    Case("global_pool_as_reduction", lambda e: e("avg_pool", e.x(2, 3, 5), kernel=4, strides=4), None),
    Case("adaptive_pool_as_window", lambda e: e("adaptive_pool", e.x(2, 3, 6), mode="mean", sizes=(2,)), "avg_pool"),
    Case("adaptive_pool_as_window", lambda e: e("adaptive_pool", e.x(2, 3, 7), mode="mean", sizes=(2,)), None),
    Case("conv_as_linear", lambda e: e("conv", e.x(BATCH, 3, 4, 5), e.w(2, 3, 1, 1)), "transpose linear transpose"),
    Case("conv_as_linear", lambda e: e("conv", e.x(BATCH, 3, 2, 2), e.w(2, 3, 2, 2)), "reshape linear reshape"),
    Case("conv_as_linear", lambda e: e("conv", e.x(2, 3, 4, 5), e.w(2, 3, 1, 1), strides=2), None),
    Case(
        "patches_as_linear",
        lambda e: e("conv", e.x(BATCH, 3, 4, 6), e.w(2, 3, 2, 3), e.w(2), strides=(2, 3)),
        "reshape transpose reshape linear transpose",
    ),
    Case("patches_as_linear", lambda e: e("conv", e.x(2, 3, 4, 5), e.w(2, 3, 2, 2), strides=2), None),
    Case("patches_as_linear", lambda e: e("conv", e.x(2, 3, 4, 4), e.w(2, 3, 2, 2), strides=2, dilations=2), None),
    Case(
        "plain_nearest", lambda e: e("resize", e.x(BATCH, 3), sizes=(BATCH, 6), rounding="round_prefer_floor"), "resize"
    ),
    Case("plain_nearest", lambda e: e("resize", e.x(2, 5), sizes=(2, 3), rounding="round_prefer_floor"), None),
    Case(
        "rearrange_before_dequantize",
        lambda e: e("linear", e.x(2, 3), e.transpose(quantised_weight(e), (1, 0))),
        "linear",
    ),
    Case(
        "rearrange_before_dequantize", lambda e: e("matmul", e.x(2, 3), e.slice(quantised_weight(e), 1, 1, 3)), "matmul"
    ),
    Case(
        "dequantize_first",
        lambda e: e("dequantize", e("max_pool", integers(e, 1, 2, 6), kernel=2), 0.1, e.c(100, "uint8")),
        "quantize dequantize max_pool",
        nan=False,
    ),
    Case("integer_layer_as_float", integer_product, "abs reduce add quantize dequantize dequantize matmul", nan=False),
]
