"""Quantisation.

A quantised tensor carries its own scale. So its op is spelled as the float op, between steps that dequantise the
inputs and quantise the results, and a rule here only has to drop the arguments that repeat the result's scale.
"""

from typing import Any

from graphconv.convert import Emitter, TensorType, Value, bits, literal
from graphconv_torch.ops import elementwise, layout, products, reduction  # noqa: F401
from graphconv_torch.ops.layers import normalization, windows  # noqa: F401
from graphconv_torch.ops.table import RULES, Spelling, counted, per_operand, per_result, rule, rules, spell

_OUTPUT_SCALING = {"output_scale", "output_zero_point", "Y_scale_i", "Y_zero_point_i", "scale", "zero_point"}
_UNREAD = _OUTPUT_SCALING | {"reduce_range", "inplace", "pruned_weights"}
_RENAMED = {"mean": "running_mean", "var": "running_var"}
_CONVOLUTIONS = " ".join(
    f"conv{form}{n}d{end}" for form in ("", "_transpose") for n in (1, 2, 3) for end in ("", "_dynamic")
)
_SAME_NAME = "matmul cat add mul hardswish leaky_relu elu celu sigmoid relu6 prelu softmax threshold clamp"
_FLOAT_OPS = {
    **{op: op for op in (*_SAME_NAME.split(), "layer_norm", "group_norm", "max_pool1d", "max_pool2d")},
    "linear linear_dynamic linear_dynamic_fp16": "linear",
    _CONVOLUTIONS: "convolution",
    "batch_norm batch_norm1d batch_norm2d batch_norm3d": "batch_norm",
    "add_scalar": "add",
    "mul_scalar": "mul",
}
_WITH_RELU = {
    "linear_relu linear_relu_dynamic linear_relu_dynamic_fp16": "linear",
    "conv1d_relu conv2d_relu conv3d_relu": "convolution",
    "batch_norm_relu batch_norm1d_relu batch_norm2d_relu batch_norm3d_relu": "batch_norm",
    **{f"{op}_relu": op for op in ("add", "mul", "cat")},
}


def _as_float(op: str, relu: bool) -> Spelling:
    unread = _UNREAD - {"scale"} if op == "elu" else _UNREAD

    def spelling(emit: Emitter, /, *, result: TensorType, **args: Any) -> Value:
        kept = {_RENAMED.get(name, name): each for name, each in args.items() if name not in unread}
        (y,) = spell(emit, RULES[op], kept, [result])
        assert y is not None
        return emit("relu", y) if relu else y

    return spelling


for _table in (_FLOAT_OPS, _WITH_RELU):
    for _ops, _op in _table.items():
        rule(" ".join(f"quantized.{each}" for each in _ops.split()))(_as_float(_op, _table is _WITH_RELU))
rules(
    {
        "quantize_per_tensor quantize_per_channel dequantize quantized.dropout": lambda emit, x, /, **_: x,
        "quantized.instance_norm": lambda emit, x, /, weight, bias, eps, **_: emit(
            "group_norm", x, weight, bias, groups=x.dims[1], epsilon=eps
        ),
        "quantized.embedding_byte quantized.embedding_4bit": lambda emit, weight, /, indices, **_: emit(
            "gather", weight, indices
        ),
    }
)
counted(
    "quantized.embedding_bag_byte quantized.embedding_bag_4bit",
    lambda _out, weight, indices, *_: indices.size * weight.dims[1],
)
counted("fused_moving_avg_obs_fake_quant _fused_moving_avg_obs_fq_helper", per_result(6))
counted(
    "quantized_decomposed.choose_qparams quantized_decomposed.choose_qparams_symmetric "
    "quantized_decomposed.choose_qparams_per_token quantized_decomposed.choose_qparams_per_token_asymmetric",
    per_operand(2),
)
counted(
    "quantized_decomposed.quantize_per_channel_group quantized_decomposed.dequantize_per_channel_group", per_result(2)
)


def _scaling(emit: Emitter, x: Value, scale: Any, zero: Any, axis: int | None) -> list[Value | None]:
    """The scale and the zero point, shaped to broadcast against `x`."""
    pair = [emit.cast(scale, "float32") if isinstance(scale, Value) else literal(scale, "float32")]
    pair += [] if zero is None else [zero if isinstance(zero, Value) else literal(zero, "int64")]
    return [each if axis is None else emit.reshape(each, [-1, *[1] * (x.rank - 1 - axis % x.rank)]) for each in pair]


def _levels(emit: Emitter, x: Value, scaling: list[Value | None], low: int, high: int, dtype: str | None) -> Value:
    y = emit("quantize", x, *scaling, to=dtype)
    return y if high - low + 1 == 2 ** (bits(dtype) or 0) else emit("clip", y, min=low, max=high)


@rule(" ".join(f"quantized_decomposed.quantize_per_{each}" for each in ("tensor", "channel", "token")))
def _quantize(
    emit: Emitter, x: Value, scale: Any, zero: Any, /, quant_min: int, quant_max: int, result: TensorType, **rest: Any
) -> Value:
    return _levels(emit, x, _scaling(emit, x, scale, zero, rest.get("axis")), quant_min, quant_max, result.dtype)


@rule(" ".join(f"quantized_decomposed.dequantize_per_{each}" for each in ("tensor", "channel", "token")))
def _dequantize(emit: Emitter, x: Value, scale: Any, zero: Any, /, axis: int | None = None, **_: Any) -> Value:
    return emit("dequantize", x, *_scaling(emit, x, scale, zero, axis))


@rule("fake_quantize_per_tensor_affine fake_quantize_per_channel_affine")
def _fake_quantize(
    emit: Emitter, x: Value, scale: Any, zero: Any, /, quant_min: int, quant_max: int, axis: int | None = None
) -> Value:
    scaling = _scaling(emit, x, scale, zero, axis)
    return emit("dequantize", _levels(emit, x, scaling, quant_min, quant_max, "int32"), *scaling)
