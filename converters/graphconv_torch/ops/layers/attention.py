"""Attention, and the kernels that fuse it with its projections or with a whole transformer layer."""

from collections.abc import Sequence
from typing import Any

from graphconv.convert import Emitter, Value, product
from graphconv_torch.ops.table import counted, rule

_PADDING_MASK = 1


@rule(
    "scaled_dot_product_attention _scaled_dot_product_attention_math _scaled_dot_product_flash_attention "
    "_scaled_dot_product_flash_attention_for_cpu _scaled_dot_product_efficient_attention "
    "_scaled_dot_product_cudnn_attention _scaled_dot_product_fused_attention_overrideable"
)
def _attention(
    emit: Emitter,
    query: Value,
    key: Value,
    value: Value,
    *,
    attn_mask: Value | None = None,
    attn_bias: Value | None = None,
    is_causal: bool = False,
    scale: float | None = None,
    dropout_p: float = 0.0,
    enable_gqa: bool = False,
) -> Value:
    if dropout_p:
        emit.approximate("its dropout acts on the attention's weights, and the steps put it on the result")
    y = emit("attention", query, key, value, attn_mask or attn_bias, scale=scale, causal=is_causal)
    return emit("dropout", y, ratio=dropout_p) if dropout_p else y


counted(
    "flex_attention higher_order.flex_attention",
    macs=lambda out, q, k, v, *_: product(out.dims[:-1]) * k.dims[-2] * (q.dims[-1] + v.dims[-1]),
)


@rule("_native_multi_head_attention")
def _multi_head(
    emit: Emitter,
    query: Value,
    key: Value,
    value: Value,
    width: int,
    heads: int,
    *,
    qkv_weight: Value,
    qkv_bias: Value,
    proj_weight: Value,
    proj_bias: Value,
    mask: Value | None = None,
    mask_type: int | None = None,
    **_: Any,
) -> Value:
    """Whatever is not zero in the mask is left out."""
    weights, biases = (emit.split(packed, 0, [width] * 3) for packed in (qkv_weight, qkv_bias))
    q, k, v = (
        emit.move_axis(emit.unflatten(emit("linear", *each), 2, [heads, width // heads]), 2, 1)
        for each in zip((query, key, value), weights, biases, strict=True)
    )
    if mask is not None:
        mask = emit("not", emit.unsqueeze(mask, [1, 2]) if mask_type == _PADDING_MASK and mask.rank == 2 else mask)
    y = emit.flatten(emit.move_axis(emit("attention", q, k, v, mask), 1, 2), 2)
    return emit("linear", y, proj_weight, proj_bias)


@rule("_transformer_encoder_layer_fwd")
def _encoder_layer(
    emit: Emitter, x: Value, width: int, heads: int, *, use_gelu: bool, norm_first: bool, eps: float, **args: Any
) -> Value:
    def pair(layer: str, number: int) -> Sequence[Value]:
        return args[f"{layer}_weight_{number}"], args[f"{layer}_bias_{number}"]

    def attend(h: Value) -> Value:
        return _multi_head(emit, h, h, h, width, heads, **args)

    def feed_forward(h: Value) -> Value:
        return emit("linear", emit("gelu" if use_gelu else "relu", emit("linear", h, *pair("ffn", 1))), *pair("ffn", 2))

    for number, block in enumerate((attend, feed_forward), 1):
        h = x if norm_first else emit("add", x, block(x))
        h = emit("layer_norm", h, *pair("norm", number), axes=[-1], epsilon=eps)
        x = emit("add", x, block(h)) if norm_first else h
    return x
