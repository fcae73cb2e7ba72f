"""MegEngine's built-in layers, which a trace records as single calls."""

from collections.abc import Sequence
from typing import Any, NoReturn

from graphconv.convert import Emitter, OpTable, Rule, UnknownError, Value
from graphconv_megengine.ops import sequences
from graphconv_megengine.ops.traced.arguments import per_side
from graphconv_megengine.ops.traced.arithmetic import apply_mode
from graphconv_megengine.ops.traced.functions import FUNCTIONS
from graphconv_megengine.ops.traced.tensors import concat, pad


class Layer(dict[str, Any]):
    """A layer's attributes, with its tensors as Values and its sub-layers as Layers."""

    def __missing__(self, name: str) -> NoReturn:
        raise UnknownError(f"the saved layer lacks its attribute {name}")


_WINDOW = "stride padding dilation"
_CELL = "weight_ih bias_ih weight_hh bias_hh"
_AFFINE = "affine weight bias eps"
# By class: the function that it calls, and the attributes that it passes after its own arguments.
_CALLS = {
    **{name: (name.lower(), "") for name in ("ReLU", "Sigmoid", "SiLU", "GELU")},
    "Softmax": ("softmax", "axis"),
    "LeakyReLU": ("leaky_relu", "negative_slope"),
    "PReLU": ("prelu", "weight"),
    "Linear": ("linear", "weight bias"),
    "Embedding": ("embedding", "weight"),
    "Dropout": ("dropout", "drop_prob training"),
    "ConvTranspose2d": ("conv_transpose2d", "weight bias stride padding output_padding dilation"),
    "ConvTranspose3d": ("conv_transpose3d", "weight bias stride padding output_padding dilation"),
    "LocalConv2d": ("local_conv2d", f"weight bias {_WINDOW} conv_mode"),
    "MaxPool2d": ("max_pool2d", "kernel_size stride padding"),
    "AvgPool2d": ("avg_pool2d", "kernel_size stride padding mode"),
    "AdaptiveMaxPool2d": ("adaptive_max_pool2d", "oshp"),
    "AdaptiveAvgPool2d": ("adaptive_avg_pool2d", "oshp"),
    "LayerNorm": ("layer_norm", f"normalized_shape {_AFFINE}"),
    "GeneralNorm": ("general_norm", f"normalized_axis {_AFFINE}"),
    "GroupNorm": ("group_norm", f"num_groups {_AFFINE}"),
    "InstanceNorm": ("instance_norm", _AFFINE),
    "LocalResponseNorm": ("local_response_norm", "kernel_size k alpha beta"),
    "Pad": ("pad", "pad_width mode pad_val"),
    "PixelShuffle": ("pixel_shuffle", "upscale_factor"),
    "SlidingWindow": ("sliding_window", "kernel_size padding stride dilation"),
    "SlidingWindowTranspose": ("sliding_window_transpose", "output_size kernel_size padding stride dilation"),
}


def _passed(layer: Layer, attributes: str) -> list[Any]:
    """Layers of early releases have no output padding."""
    return [layer.get(name, 0) if name == "output_padding" else layer[name] for name in attributes.split()]


def _calling(function: str, attributes: str) -> Rule:
    return lambda emit, layer, *args: FUNCTIONS[function](emit, *args, *_passed(layer, attributes))


def _conv(emit: Emitter, layer: Layer, x: Value) -> Any:
    if layer.get("padding_mode", "zeros") != "zeros":
        sides = [(side, side) for side in per_side(layer["padding"], x.rank - 2)]
        x, layer = pad(emit, x, [(0, 0), (0, 0), *sides], layer["padding_mode"]), Layer(layer, padding=0)
    return FUNCTIONS[f"conv{x.rank - 2}d"](emit, x, *_passed(layer, f"weight bias {_WINDOW} groups conv_mode"))


def _with_two_maps(function: str) -> Rule:
    return lambda emit, layer, x, a, b: FUNCTIONS[function](
        emit, x, layer["weight"], a, b, *_passed(layer, f"bias {_WINDOW}")
    )


def _batch_norm(emit: Emitter, layer: Layer, x: Value) -> Any:
    training = layer["running_mean"] is None or (layer["training"] and not layer["freeze"])
    vectors = _passed(layer, "running_mean running_var weight bias")
    return FUNCTIONS["batch_norm"](emit, x, *vectors, training=training, eps=layer["eps"])


def _fused(base: str, part: str, relu: bool) -> Rule:
    """A layer with its batch norm and its ReLU. Once quantised, it holds the folded weights itself."""

    def rule(emit: Emitter, layer: Layer, x: Value) -> Any:
        y: Any = MODULES[base](emit, layer.get(part, layer), x)
        y = _batch_norm(emit, layer["bn"], y) if "bn" in layer else y
        return emit("relu", y) if relu else y

    return rule


def _batched_product(emit: Emitter, layer: Layer, x: Value) -> Value:
    """Once quantised, the weight and the bias are shaped for a convolution."""
    weight, bias = layer["weight"], layer["bias"]
    if weight.rank == 5:
        weight, bias = emit.squeeze(weight, [3, 4]), emit.squeeze(bias, [3])
    y = emit("matmul", weight, x)
    return apply_mode(emit, layer["nonlinear_mode"].upper(), emit("add", y, bias) if bias else y)


def _zeros(emit: Emitter, like: Value, *shape: Any) -> Value:
    return emit("fill", shape=shape, value=0, dtype=like.dtype)


def _rnn_cell(emit: Emitter, layer: Layer, x: Value, hx: Value | None = None) -> Value:
    h = hx or _zeros(emit, x, x.dims[0], layer["hidden_size"])
    w, w_bias, r, r_bias = _passed(layer, _CELL)
    return sequences.rnn_cell(emit, x, w, w_bias, h, r, r_bias, nonlineMode=layer["nonlinearity"].upper())


def _lstm_cell(emit: Emitter, layer: Layer, x: Value, hx: Sequence[Value] | None = None) -> Sequence[Value]:
    h, c = hx or [_zeros(emit, x, x.dims[0], layer["hidden_size"])] * 2
    w, w_bias, r, r_bias = _passed(layer, _CELL)
    return sequences.lstm_cell(emit, x, w, w_bias, h, r, r_bias, c)


def _recurrent(state_count: int) -> Rule:
    def rule(emit: Emitter, layer: Layer, x: Value, hx: Any = None) -> Sequence[Value]:
        order = [1, 0, 2] if layer["batch_first"] else [0, 1, 2]
        x = emit.transpose(x, order)
        if hx is None:
            zeros = _zeros(emit, x, layer["num_layers"] * layer["num_directions"], x.dims[1], layer["hidden_size"])
            hx = [zeros] * state_count
        names = ("num_layers", "hidden_size", "bidirectional", "bias", "proj_size", "dropout")
        settings = {name: layer[name] for name in names}
        settings["fwd_mode"] = "TRAINING" if layer["training"] else "INFERENCE"
        states = [hx] if isinstance(hx, Value) else hx
        cell = layer.get("nonlinearity", "").upper()
        y, *last = sequences.recurrent(emit, x, *states, layer["_flatten_weights"], nonlineMode=cell, **settings)
        return [emit.transpose(y, order), *last]

    return rule


def _attention(emit: Emitter, layer: Layer, q: Value, k: Value, v: Value, *options: Any) -> Any:
    sizes = _passed(layer, "embed_dim num_heads attn_dropout out_dropout io_weight_bias")
    settings = *[None] * 4, *[layer["bias"]] * 4, *_passed(layer, "bias_k bias_v add_zero_attn")
    return FUNCTIONS["multi_head_attention"](emit, q, k, v, *sizes, *settings, *options, False, layer["training"])


def _elemwise(emit: Emitter, layer: Layer, *inputs: Any) -> Value:
    return apply_mode(emit, layer["method"].upper().removeprefix("Q"), *inputs)


FUSED = {
    "ConvRelu2d": ("Conv2d", "conv"),
    "ConvBn2d": ("Conv2d", "conv"),
    "ConvBnRelu2d": ("Conv2d", "conv"),
    "ConvTransposeRelu2d": ("ConvTranspose2d", "conv_transpose2d"),
    "ConvTransposeBn2d": ("ConvTranspose2d", "conv_transpose2d"),
    "ConvTransposeBnRelu2d": ("ConvTranspose2d", "conv_transpose2d"),
    "LinearRelu": ("Linear", "linear"),
    "LinearBn1d": ("Linear", "linear"),
    "LinearBnRelu1d": ("Linear", "linear"),
}
"""By class: the class of its product, and the attribute that holds the product beside a norm."""

_RULES: dict[str, Rule] = {
    **{name: _calling(*call) for name, call in _CALLS.items()},
    **{name: _fused(*parts, relu="Relu" in name) for name, parts in FUSED.items()},
    **dict.fromkeys(("Conv1d", "Conv2d", "Conv3d"), _conv),
    **dict.fromkeys(("BatchNorm1d", "BatchNorm2d", "SyncBatchNorm"), _batch_norm),
    **dict.fromkeys(("Identity", "QuantStub", "DequantStub"), lambda emit, layer, x: x),
    "DeformableConv2d": _with_two_maps("deformable_conv2d"),
    "RegionRestrictedConv": _with_two_maps("region_restricted_conv"),
    "BatchMatMulActivation": _batched_product,
    "Concat": lambda emit, layer, inps, axis=0: concat(emit, inps, axis),
    "Elemwise": _elemwise,
    "RNNCell": _rnn_cell,
    "LSTMCell": _lstm_cell,
    "RNN": _recurrent(1),
    "LSTM": _recurrent(2),
    "MultiHeadAttention": _attention,
}

MODULES = OpTable()
MODULES.add(_RULES)
MODULES.rule("DeformablePSROIPooling", runs=False)(
    _calling("deformable_psroi_pooling", "no_trans part_size pooled_h pooled_w sample_per_part")
)
