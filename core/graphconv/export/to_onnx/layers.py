"""Writers for products, windows, normalisations, resampling and recurrent layers."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from graphconv.export.table import require
from graphconv.export.to_onnx.builder import WRITERS, Builder
from graphconv.export.values import are_numbers, rounds_up, whole_factors
from graphconv.ir import Dim, Shape, Symbol, Value, product
from graphconv.ir.dtypes import is_float
from graphconv.ops import literal, number
from graphconv.ops.kinds.layers.recurrent import all_optional
from graphconv.ops.windows import Ints, Pads

_CELLS: dict[str, tuple[str, tuple[int, ...], dict[str, Any]]] = {
    "lstm": ("LSTM", (0, 3, 1, 2), {}),
    "gru": ("GRU", (1, 0, 2), {"linear_before_reset": 1}),
    "gru_reset_first": ("GRU", (1, 0, 2), {}),
    "tanh": ("RNN", (0,), {}),
    "relu": ("RNN", (0,), {"activations": ["Relu"]}),
}
"""For each cell its op, the order in which ONNX wants the gates, and its attributes."""

WRITERS.add(
    {
        "matmul": lambda b, x, y: b.op("MatMul", _for_products(x), y),
        "einsum": lambda b, x, *others, equation: b.op("Einsum", _for_products(x), *others, equation=equation),
    }
)


def _for_products(x: Value) -> Value:
    require(x.dtype not in ("int8", "uint8", "int16", "uint16"), f"runtimes have no products of {x.dtype}")
    return x


@WRITERS.rule("linear")
def _linear(b: Builder, x: Value, weight: Value, bias: Value | None = None) -> Value:
    if x.rank == 2 and x.dtype in ("float16", "float32", "float64"):
        return b.op("Gemm", x, weight, bias, transB=1)
    y = b.op("MatMul", x, b.transpose_matrix(weight))
    return y if bias is None else b.op("Add", y, bias)


@WRITERS.rule("attention")
def _attention(
    b: Builder, q: Value, k: Value, v: Value, mask: Value | None = None, *, scale: float, causal: bool
) -> Value:
    require(mask is None, "Attention leaves open what a row gives that is wholly masked")
    require(q.rank == k.rank == v.rank == 4 and q.dims[0] == k.dims[0] == v.dims[0], "Attention does not broadcast")
    require(k.dims[1] == v.dims[1] and b.output.dims[1] == q.dims[1], "Attention does not broadcast")
    require(scale > 0 and (not causal or q.dims[2] == k.dims[2]), "runtimes differ on this Attention")
    return b.op("Attention", q, k, v, scale=float(scale), is_causal=1 if causal else None)


def _window(strides: Ints, pads: Pads, dilations: Ints) -> dict[str, Any]:
    require(are_numbers(pads), "the pads of a window must be fixed and not negative")
    return {
        "strides": list(strides),
        "pads": [low for low, _ in pads] + [high for _, high in pads],
        "dilations": list(dilations) if any(dilation != 1 for dilation in dilations) else None,
    }


@WRITERS.rule("conv")
def _conv(b: Builder, x: Value, weight: Value, bias: Value | None = None, *, groups: int, **window: Any) -> Value:
    kernel = list(map(number, weight.dims[2:]))
    return b.op("Conv", x, weight, bias, kernel_shape=kernel, group=groups, **_window(**window))


@WRITERS.rule("conv_transpose")
def _conv_transpose(
    b: Builder, x: Value, weight: Value, bias: Value | None = None, *, groups: int, output_padding: Ints, **window: Any
) -> Value:
    fits = all(0 <= extra < stride for extra, stride in zip(output_padding, window["strides"], strict=True))
    require(fits, "the output padding must be less than the stride")
    attributes = {"kernel_shape": list(map(number, weight.dims[2:])), "group": groups, **_window(**window)}
    return b.op("ConvTranspose", x, weight, bias, output_padding=list(output_padding), **attributes)


@WRITERS.rule("max_pool", "max_pool_indices", "avg_pool")
def _pool(
    b: Builder, x: Value, kernel: Ints, pads: Pads, overhang: Ints, count_pad: bool = False, **rest: Any
) -> Value:
    require(1 <= len(kernel) <= 3, "runtimes pool over one, two or three axes")
    require(not (count_pad and any(overhang)), "runtimes differ on whether the overhang counts")
    ceil_mode = b.step.kind != "avg_pool" and rounds_up(b.step)  # with it, runtimes differ on an average
    if not ceil_mode:
        pads = [(low, high + extra) for (low, high), extra in zip(pads, overhang, strict=True)]
    attributes = _window(pads=pads, **rest)
    require(all(max(pair) < k for pair, k in zip(pads, kernel, strict=True)), "a pad must be less than the window")
    attributes |= {"ceil_mode": 1 if ceil_mode else None, "count_include_pad": 1 if count_pad else None}
    attributes["kernel_shape"] = list(kernel)
    if b.step.kind != "max_pool_indices":
        return b.op("MaxPool" if b.step.kind == "max_pool" else "AveragePool", x, **attributes)
    _, in_the_whole_tensor = b.several("MaxPool", [x.dtype, "int64"], [x], attributes)
    channel_starts = b.op("Range", *(b.scalar(each, "int64") for each in (0, x.size, product(x.dims[2:]))))
    return b.op("Sub", in_the_whole_tensor, b.reshape(channel_starts, (*x.dims[:2], *[1] * len(kernel))))


@WRITERS.rule("adaptive_pool")
def _adaptive_pool(b: Builder, x: Value, mode: str, sizes: Shape) -> Value:
    require(sizes and all(size == 1 for size in sizes), "ONNX pools to no other size than 1")
    return b.op("GlobalAveragePool" if mode == "mean" else "GlobalMaxPool", x)


def _vectors(b: Builder, x: Value, shape: Sequence[Dim], scale: Value | None, bias: Value | None) -> list[Value]:
    """The scale and the bias in the given shape, with neutral ones for those that are omitted."""
    return [
        b.filled(shape, neutral, x.dtype) if vector is None else b.reshape(vector, shape)
        for vector, neutral in ((scale, 1), (bias, 0))
    ]


@WRITERS.rule("batch_norm")
def _batch_norm(b: Builder, x: Value, *vectors: Value | None, epsilon: float, training: bool) -> Value:
    scale, bias, *statistics = (*vectors, None, None, None, None)[:4]
    require(not training and all(statistics), "BatchNormalization in training mode has further outputs")
    stored = [each and b.reshape(each, x.dims[1:2]) for each in statistics]
    return b.op("BatchNormalization", x, *_vectors(b, x, x.dims[1:2], scale, bias), *stored, epsilon=float(epsilon))


@WRITERS.rule("layer_norm", "rms_norm")
def _layer_norm(
    b: Builder, x: Value, scale: Value | None = None, bias: Value | None = None, *, axes: Ints, epsilon: float
) -> Value:
    require(axes and tuple(axes) == tuple(range(axes[0], x.rank)), "ONNX normalises only over the last axes")
    shape = x.dims[axes[0] :]
    for each in filter(None, (scale, bias)):
        is_over_axes = each.dims[-len(shape) :] == shape and each.size == Value(shape, None).size
        require(is_over_axes, "the scale and the bias must span just the normalised axes")
    scale, full_bias = _vectors(b, x, shape, scale, bias)
    if b.step.kind == "rms_norm":
        require(bias is None, "RMSNormalization has no bias")
        return b.op("RMSNormalization", x, scale, axis=-len(shape), epsilon=float(epsilon))
    return b.op("LayerNormalization", x, scale, bias and full_bias, axis=-len(shape), epsilon=float(epsilon))


@WRITERS.rule("group_norm")
def _group_norm(
    b: Builder, x: Value, scale: Value | None = None, bias: Value | None = None, *, groups: Dim, epsilon: float
) -> Value:
    vectors = _vectors(b, x, x.dims[1:2], scale, bias)
    if groups == x.dims[1] and x.rank > 2:
        return b.op("InstanceNormalization", x, *vectors, epsilon=float(epsilon))
    require(b.opset >= 21, "GroupNormalization scales by group, not by channel, before opset 21")
    return b.op("GroupNormalization", x, *vectors, num_groups=number(groups), epsilon=float(epsilon))


@WRITERS.rule("lrn")
def _lrn(b: Builder, x: Value, size: int, alpha: float, beta: float, bias: float) -> Value:
    require(x.rank == 4 and size % 2, "runtimes have LRN only for images and odd sizes")
    return b.op("LRN", x, size=size, alpha=float(alpha), beta=float(beta), bias=float(bias))


@WRITERS.rule("resize")
def _resize(b: Builder, x: Value, sizes: Shape, scales: Any, **how: Any) -> Value:
    if how["mode"] != "nearest":
        ranks = (4,) if how["mode"] == "cubic" else (3, 4, 5)
        require(x.rank in ranks and x.dims[:2] == sizes[:2], "runtimes interpolate only the axes after the channels")
        require(x.dtype == "float32", f"runtimes do not interpolate {x.dtype}")
    is_on_a_tie = how["mode"] == "nearest" and how["coordinates"] == "half_pixel_symmetric"
    require(not is_on_a_tie, "runtimes round the positions of half_pixel_symmetric differently")
    if scales:
        require(how["coordinates"] != "align_corners", "runtimes differ on align_corners with scales")
        for scale, old, new in zip(scales, x.dims, sizes, strict=True):
            require(isinstance(old, Symbol) or int(np.float32(scale) * old) == new, "the scales give other sizes")
    scales = scales or whole_factors(x.dims, sizes)
    return _resize_by(b, x, literal(scales, "float32") if scales else b.integers(sizes), sizes, **how)


@WRITERS.rule("resize_by")
def _resize_by(
    b: Builder, x: Value, target: Value, shape: Shape, mode: str, coordinates: str, rounding: str, cubic_a: Any
) -> Value:
    require(coordinates != "tf_half_pixel_for_nn", "Resize has lost tf_half_pixel_for_nn")
    require(coordinates != "half_pixel_symmetric" or b.opset >= 19, "Resize has half_pixel_symmetric from opset 19")
    attributes: dict[str, Any] = {
        "mode": mode,
        "coordinate_transformation_mode": coordinates,
        "nearest_mode": rounding if mode == "nearest" else None,
        "cubic_coeff_a": float(cubic_a) if mode == "cubic" else None,
    }
    omitted = None if b.opset >= 13 else literal(np.empty(0, np.float32))
    if is_float(target.dtype):
        return b.op("Resize", x, omitted, b.cast(target, "float32"), **attributes)
    return b.op("Resize", x, omitted, omitted, b.cast(target, "int64"), **attributes)


@WRITERS.rule("grid_sample")
def _grid_sample(b: Builder, x: Value, grid: Value, mode: str, padding: str, align_corners: bool) -> Value:
    if b.opset < 20:
        require(x.rank == 4, "GridSample takes only images before opset 20")
        mode = {"linear": "bilinear", "cubic": "bicubic"}.get(mode, mode)
    return b.op("GridSample", x, grid, mode=mode, padding_mode=padding, align_corners=int(align_corners))


@WRITERS.rule("roi_pool")
def _roi_pool(b: Builder, x: Value, rois: Value, sizes: Shape, scale: float, mode: str) -> Value:
    require(mode == "max", "ONNX pools a region only by its maximum")
    return b.op("MaxRoiPool", x, rois, pooled_shape=list(map(number, sizes)), spatial_scale=float(scale))


@WRITERS.rule("recurrent")
def _recurrent(
    b: Builder, x: Value, w: Value, r: Value, *optional: Value | None, cell: str, reverse: bool, repeats_output: bool
) -> list[Value]:
    w_bias, r_bias, h, c, projection, lengths = all_optional(optional)
    require(lengths is None or (lengths.rank == 1 and not repeats_output), "ONNX takes lengths, but no mask")
    require(projection is None, "LSTM has no projection")
    op_type, gate_order, attributes = _CELLS[cell]
    hidden = number(r.dims[1])
    rows = np.concatenate([np.arange(hidden) + gate * hidden for gate in gate_order])

    def reordered(value: Value | None) -> Value:
        if value is None:
            return b.filled((len(rows),), 0, x.dtype)
        return value if len(gate_order) == 1 else b.reorder_rows(value, rows)

    bias = b.join_vectors(reordered(w_bias), reordered(r_bias)) if w_bias or r_bias else None
    weights = [each and b.reshape(each, (1, *each.dims)) for each in (reordered(w), reordered(r), bias)]
    states = [each and b.op("Unsqueeze", each, axes=[0]) for each in ([h, c] if cell == "lstm" else [h])]
    lengths = lengths and b.cast(lengths, "int32")
    attributes = {**attributes, "hidden_size": hidden, "direction": "reverse" if reverse else None}
    every_h, *last = b.several(op_type, [x.dtype] * (1 + len(states)), [x, *weights, lengths, *states], attributes)
    results = [b.op("Squeeze", every_h, axes=[1]), *(b.op("Squeeze", each, axes=[0]) for each in last)]
    return results if cell == "lstm" else [*results, b.filled(b.step.outputs[2].dims, 0, x.dtype)]


@WRITERS.rule("fft")
def _fft(b: Builder, x: Value, axis: int, inverse: bool, **_: Any) -> Value:
    """`with_real_tensors` has put the real and imaginary parts into a last axis."""
    require(is_float(b.output.dtype) and x.shape == b.output.shape, "ONNX has no complex tensors")
    batch = b.op("Unsqueeze", x, axes=[0])  # DFT takes its first axis for a batch
    if b.opset < 20:
        spectra = b.op("DFT", batch, axis=axis + 1, inverse=int(inverse))
    else:
        spectra = b.op("DFT", batch, None, literal(axis + 1, "int64"), inverse=int(inverse))
    return b.op("Squeeze", spectra, axes=[0])
