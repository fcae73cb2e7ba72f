"""Quantisation.

A quantised tensor carries its own scale. So its op is lowered as the float op, between steps that dequantise the
inputs and quantise the results, and a rule here only has to drop the arguments that repeat the result's scale.
"""

from functools import wraps
from typing import Any

from graphconv.convert import Emitter, Results, Rule, TensorType, Value, bits, literal
from graphconv_torch.ops import elementwise, layout, products, reduction  # noqa: F401
from graphconv_torch.ops.layers import activations, normalization, recurrent, windows  # noqa: F401
from graphconv_torch.ops.table import OPS, counted, lower, per_operand, per_result, rule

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


def _as_float(op: str, relu: bool) -> Rule:
    unread = _UNREAD - {"scale"} if op == "elu" else _UNREAD

    def lower_as_float(emit: Emitter, *, result: TensorType, **args: Any) -> Value:
        kept = {_RENAMED.get(name, name): each for name, each in args.items() if name not in unread}
        (y,) = lower(emit, op, kept, [result])
        assert y is not None
        return emit("relu", y) if relu else y

    return lower_as_float


def _one_dimensional(float_rule: Rule) -> Rule:
    """A packed 1-D convolution has the weight and the settings of a 2-D one of height 1."""

    def lower_as_1d(emit: Emitter, *, result: TensorType, **args: Any) -> Results:
        window = {name: args[name][1:] for name in ("stride", "padding", "dilation", "output_padding")}
        return float_rule(emit, result=result, **args | window | {"weight": emit.squeeze(args["weight"], [2])})

    return lower_as_1d


def _dynamic(float_rule: Rule) -> Rule:
    @wraps(float_rule)
    def approximately(emit: Emitter, *args: Any, **kwargs: Any) -> Results:
        emit.approximate("PyTorch rounds its input to a scale that it finds while the net runs")
        return float_rule(emit, *args, **kwargs)

    return approximately


for _table in (_FLOAT_OPS, _WITH_RELU):
    for _ops, _op in _table.items():
        for _name in _ops.split():
            _rule = _as_float(_op, relu=_table is _WITH_RELU)
            if _op == "convolution" and "1d" in _name:
                _rule = _one_dimensional(_rule)
            OPS.add({f"quantized.{_name}": _dynamic(_rule) if _name.endswith("_dynamic") else _rule})
for _op in ("lstm", "gru", "rnn_tanh", "rnn_relu"):
    OPS.add({f"quantized.quantized_{_op}_cell_dynamic": _dynamic(OPS[f"{_op}_cell"])})
OPS.add({"quantized_lstm": _dynamic(OPS["lstm"]), "quantized_gru": _dynamic(OPS["gru"])})
OPS.add(
    {
        "quantize_per_tensor quantize_per_channel dequantize quantized.dropout": lambda emit, x, **_: x,
        "quantized.instance_norm": lambda emit, x, *, weight, bias, eps, **_: emit(
            "group_norm", x, weight, bias, groups=x.dims[1], epsilon=eps
        ),
        "quantized.embedding_byte quantized.embedding_4bit": lambda emit, weight, *, indices, **_: emit(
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
    emit: Emitter, x: Value, scale: Any, zero: Any, *, quant_min: int, quant_max: int, result: TensorType, **rest: Any
) -> Value:
    return _levels(emit, x, _scaling(emit, x, scale, zero, rest.get("axis")), quant_min, quant_max, result.dtype)


@rule(" ".join(f"quantized_decomposed.dequantize_per_{each}" for each in ("tensor", "channel", "token")))
def _dequantize(emit: Emitter, x: Value, scale: Any, zero: Any, *, axis: int | None = None, **_: Any) -> Value:
    return emit("dequantize", x, *_scaling(emit, x, scale, zero, axis))


@rule("fake_quantize_per_tensor_affine fake_quantize_per_channel_affine")
def _fake_quantize(
    emit: Emitter, x: Value, scale: Any, zero: Any, *, quant_min: int, quant_max: int, axis: int | None = None
) -> Value:
    scaling = _scaling(emit, x, scale, zero, axis)
    return emit("dequantize", _levels(emit, x, scaling, quant_min, quant_max, "int32"), *scaling)
