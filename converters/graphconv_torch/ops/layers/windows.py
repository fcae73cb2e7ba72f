"""Convolution, pooling and resampling. The kinds want a batch axis, which PyTorch lets a caller leave out."""

from collections.abc import Sequence
from typing import Any

from graphconv.convert import Emitter, TensorType, Value, product
from graphconv_torch.ops.table import Spelling, counted, dims, listed, per_operand, rule, rules


def _batched(emit: Emitter, kind: str, axes: int, x: Value, *operands: Value | None, **attrs: Any) -> Value:
    if x.rank == axes + 2:
        return emit(kind, x, *operands, **attrs)
    return emit.squeeze(emit(kind, emit.unsqueeze(x, [0]), *operands, **attrs), [0])


@rule(
    "conv1d conv2d conv3d convolution _convolution _convolution_mode convolution_overrideable mkldnn_convolution "
    "cudnn_convolution miopen_convolution miopen_depthwise_convolution _mps_convolution"
)
def convolution(
    emit: Emitter,
    x: Value,
    /,
    weight: Value,
    bias: Value | None = None,
    stride: Any = 1,
    padding: Any = 0,
    dilation: Any = 1,
    groups: int = 1,
    transposed: bool = False,
    output_padding: Any = 0,
    **_: Any,
) -> Value:
    pads = {"same": "same_upper", "valid": 0}[padding] if isinstance(padding, str) else padding
    window = {"strides": stride, "pads": pads, "dilations": dilation, "groups": groups}
    if transposed:
        return _batched(
            emit, "conv_transpose", weight.rank - 2, x, weight, bias, output_padding=output_padding, **window
        )
    return _batched(emit, "conv", weight.rank - 2, x, weight, bias, **window)


@rule("conv_transpose1d conv_transpose2d conv_transpose3d cudnn_convolution_transpose miopen_convolution_transpose")
def transposed_convolution(emit: Emitter, x: Value, /, **args: Any) -> Value:
    return convolution(emit, x, transposed=True, **args)


@rule("conv_tbc")
def _conv_tbc(emit: Emitter, x: Value, weight: Value, bias: Value, /, pad: int = 0) -> Value:
    y = emit("conv", emit.transpose(x, (1, 2, 0)), emit.transpose(weight, (2, 1, 0)), bias, pads=pad)
    return emit.transpose(y, (2, 0, 1))


def _pool(emit: Emitter, kind: str, axes: int, x: Value, kernel: Any, stride: Any = (), **window: Any) -> Value:
    pads, dilations = window.pop("padding", 0), window.pop("dilation", 1)
    return _batched(
        emit, kind, axes, x, kernel=kernel, strides=stride or kernel, pads=pads, dilations=dilations, **window
    )


def _max_pool(axes: int) -> Spelling:
    return lambda emit, x, kernel, /, **window: _pool(emit, "max_pool", axes, x, kernel, **window)


def _avg_pool(axes: int) -> Spelling:
    def spelling(
        emit: Emitter,
        x: Value,
        kernel: Any,
        /,
        count_include_pad: bool = True,
        divisor_override: Any = None,
        **window: Any,
    ) -> Value:
        if divisor_override:
            return emit("div", _pool(emit, "sum_pool", axes, x, kernel, **window), divisor_override)
        return _pool(emit, "avg_pool", axes, x, kernel, count_pad=count_include_pad, **window)

    return spelling


def _adaptive_pool(mode: str, axes: int) -> Spelling:
    def spelling(emit: Emitter, x: Value, /, output_size: Any, *, result: TensorType) -> Value:
        sizes = dims(result)[-axes:]
        if set(sizes) == {1}:
            return emit("reduce", x, mode=mode, axes=list(range(-axes, 0)), keepdims=True)
        return _batched(emit, "adaptive_pool", axes, x, mode=mode, sizes=sizes)

    return spelling


def _upsample(mode: str, exact: bool = False) -> Spelling:
    """A given scale factor places the samples, even where it is not the ratio of the sizes."""

    def spelling(emit: Emitter, x: Value, /, align_corners: bool = False, *, result: TensorType, **args: Any) -> Value:
        factors = args.get("scale_factors") or [each for name, each in args.items() if name.startswith("scales")]
        usable = len(factors) == x.rank - 2 and all(factors) and not align_corners
        if mode == "nearest":
            coordinates = "tf_half_pixel_for_nn" if exact else "asymmetric"
        else:
            coordinates = "align_corners" if align_corners else "half_pixel"
        scales = (1, 1, *factors) if usable else None
        return emit("resize", x, sizes=dims(result), scales=scales, mode=mode, coordinates=coordinates)

    return spelling


for _n in (1, 2, 3):
    rules(
        {
            f"max_pool{_n}d max_pool{_n}d_with_indices quantized_max_pool{_n}d mkldnn_max_pool{_n}d": _max_pool(_n),
            f"avg_pool{_n}d": _avg_pool(_n),
            f"adaptive_avg_pool{_n}d" + f" _adaptive_avg_pool{_n}d" * (_n > 1): _adaptive_pool("mean", _n),
            f"adaptive_max_pool{_n}d": _adaptive_pool("max", _n),
            f"upsample_nearest{_n}d": _upsample("nearest"),
            f"_upsample_nearest_exact{_n}d": _upsample("nearest", exact=True),
        }
    )
rules(
    {
        "mkldnn_adaptive_avg_pool2d": _adaptive_pool("mean", 2),
        "upsample_linear1d upsample_bilinear2d upsample_trilinear3d": _upsample("linear"),
        "upsample_bicubic2d": _upsample("cubic"),
    }
)
counted("fractional_max_pool2d fractional_max_pool3d col2im", per_operand(1))
counted("_upsample_bilinear2d_aa", lambda out, x: 8 * max(out.size, x.size))
counted("_upsample_bicubic2d_aa", lambda out, x: 32 * max(out.size, x.size))
counted("affine_grid_generator", macs=lambda out, theta: out.size * theta.dims[-1])


@rule("grid_sampler grid_sampler_2d grid_sampler_3d")
def _grid_sampler(
    emit: Emitter, x: Value, grid: Value, /, interpolation_mode: int, padding_mode: int, align_corners: bool
) -> Value:
    mode, padding = ("linear", "nearest", "cubic")[interpolation_mode], ("zeros", "border", "reflection")[padding_mode]
    return emit("grid_sample", x, grid, mode=mode, padding=padding, align_corners=align_corners)


@rule("im2col")
def _im2col(
    emit: Emitter, x: Value, /, kernel_size: Sequence[int], dilation: Any, padding: Any, stride: Any, result: TensorType
) -> Value:
    kernel = listed(kernel_size) * (2 // len(listed(kernel_size)))
    x = emit.reshape(x, (product(x.dims[:-3]), *x.dims[-3:]))
    return emit.reshape(
        emit("unfold", x, kernel=kernel, strides=stride, pads=padding, dilations=dilation), dims(result)
    )
