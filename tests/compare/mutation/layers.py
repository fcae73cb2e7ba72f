"""Blocks with weights, for vectors, images and sequences. Each keeps the width of its input."""

import math

import torch
from torch import nn
from torch.nn import functional

from tests.compare.mutation.blocks import (
    WIDTH,
    Block,
    Variant,
    changing,
    function_block,
    setting,
    trained,
    with_one_wrong,
)


def dense(m, x):
    return m.fc(x)


def norm(m, x):
    return m.norm(x)


def layer_norm(m, x, unbiased=False, outside=False):
    variance = x.var(-1, keepdim=True, unbiased=unbiased)
    deviation = variance.sqrt() + m.norm.eps if outside else (variance + m.norm.eps).sqrt()
    return (x - x.mean(-1, keepdim=True)) / deviation * m.norm.weight + m.norm.bias


def rms_norm(m, x, epsilon=1e-2):
    return x * torch.rsqrt(x.pow(2).mean(-1, keepdim=True) + epsilon) * m.norm.weight


def gated(m, x, order=1):
    value, gate = m.packed(x).chunk(2, -1)[::order]
    return x + value * gate.sigmoid()


def gated_apart(m, x):
    weights, biases = m.packed.weight.chunk(2), m.packed.bias.chunk(2)
    return x + functional.linear(x, weights[0], biases[0]) * functional.linear(x, weights[1], biases[1]).sigmoid()


def softmax_by_hand(x, shift=True):
    powers = (x - x.amax(-1, keepdim=True) if shift else x).exp()
    return powers / powers.sum(-1, keepdim=True)


ON_FEATURES = [
    Block(
        "dense",
        lambda: {"fc": nn.Linear(WIDTH, WIDTH)},
        [
            dense,
            lambda m, x: x @ m.fc.weight.T + m.fc.bias,
            lambda m, x: torch.einsum("...i,oi->...o", x, m.fc.weight) + m.fc.bias,
        ],
        {
            "transposed": Variant(dense, changing("fc.weight", torch.t)),
            "no_bias": lambda m, x: functional.linear(x, m.fc.weight),
            "one_element": Variant(dense, changing("fc.weight", with_one_wrong)),
            "bias_twice": lambda m, x: m.fc(x) + m.fc.bias,
        },
    ),
    Block(
        "residual",
        lambda: {"up": nn.Linear(WIDTH, 12), "down": nn.Linear(12, WIDTH)},
        [lambda m, x: x + m.down(m.up(x).relu()), lambda m, x: m.down(m.up(x).clamp(min=0)) + x],
        {
            "no_skip": lambda m, x: m.down(m.up(x).relu()),
            "subtracted": lambda m, x: x - m.down(m.up(x).relu()),
            "late_activation": lambda m, x: x + m.down(m.up(x)).relu(),
            "halved": lambda m, x: x + 0.5 * m.down(m.up(x).relu()),
        },
    ),
    Block(
        "layer_norm",
        lambda: {"norm": trained(nn.LayerNorm(WIDTH, 1e-3))},
        [norm, layer_norm],
        {
            "epsilon": Variant(norm, setting("norm", eps=1e-5)),
            "unbiased": lambda m, x: layer_norm(m, x, unbiased=True),
            "epsilon_outside": lambda m, x: layer_norm(m, x, outside=True),
            "not_centred": lambda m, x: rms_norm(m, x, 1e-3) + m.norm.bias,
        },
    ),
    Block(
        "rms_norm",
        lambda: {"norm": trained(nn.LayerNorm(WIDTH, bias=False))},
        [rms_norm, lambda m, x: m.norm.weight * (x / ((x * x).mean(-1, keepdim=True) + 1e-2).sqrt())],
        {
            "epsilon": lambda m, x: rms_norm(m, x, 1e-6),
            "offset_scale": Variant(rms_norm, changing("norm.weight", lambda w: w + 1)),
        },
    ),
    Block(
        "gated",
        lambda: {"packed": nn.Linear(WIDTH, 2 * WIDTH)},
        [gated, gated_apart],
        {"halves_swapped": lambda m, x: gated(m, x, -1)},
    ),
    function_block(
        "softmax_gate",
        [lambda x: x + x.softmax(-1), lambda x: x + softmax_by_hand(x)],
        other_axis=lambda x: x + x.softmax(-2),
        overflowing=lambda x: x + softmax_by_hand(x, shift=False),
        temperature=lambda x: x + (x / 2).softmax(-1),
    ),
]


def conv_bn(m, x):
    return m.bn(m.conv(x))


def fold(m):
    scale = m.bn.weight / (m.bn.running_var + m.bn.eps).sqrt()
    m.conv.weight *= scale[:, None, None, None]
    m.conv.bias = nn.Parameter(m.bn.bias - m.bn.running_mean * scale)
    del m.bn


def padded_conv(m, x, pads=(1, 1, 1, 1), mode="constant"):
    return m.bn(functional.conv2d(functional.pad(x, pads, mode), m.conv.weight))


def excite(m, x, pooled):
    return x * m.fc(pooled).sigmoid()


def resized(x, **how):
    return functional.avg_pool2d(functional.interpolate(x, scale_factor=2, **how).tanh(), 2)


def shuffled(x, groups=2):
    return x.unflatten(1, (groups, WIDTH // groups)).transpose(1, 2).flatten(1, 2)


ON_IMAGES = [
    Block(
        "conv_bn",
        lambda: {"conv": nn.Conv2d(WIDTH, WIDTH, 3, padding=1, bias=False), "bn": trained(nn.BatchNorm2d(WIDTH))},
        [conv_bn, padded_conv, Variant(lambda m, x: m.conv(x), fold)],
        {
            "epsilon": Variant(conv_bn, setting("bn", eps=1e-2)),
            "flipped": Variant(conv_bn, changing("conv.weight", lambda w: w.flip(2, 3))),
            "one_sided": lambda m, x: padded_conv(m, x, (0, 2, 0, 2)),
            "reflected": lambda m, x: padded_conv(m, x, mode="reflect"),
            "dilated": Variant(conv_bn, setting("conv", dilation=(2, 2), padding=(2, 2))),
            "no_norm": lambda m, x: m.conv(x),
        },
    ),
    Block(
        "pointwise",
        lambda: {"fc": nn.Conv2d(WIDTH, WIDTH, 1)},
        [dense, lambda m, x: functional.linear(x.movedim(1, 3), m.fc.weight.flatten(1), m.fc.bias).movedim(3, 1)],
        {"channels_reversed": lambda m, x: m.fc(x.flip(1)), "transposed_image": lambda m, x: m.fc(x).transpose(2, 3)},
    ),
    Block(
        "excite",
        lambda: {"fc": nn.Conv2d(WIDTH, WIDTH, 1)},
        [
            lambda m, x: excite(m, x, functional.adaptive_avg_pool2d(x, 1)),
            lambda m, x: excite(m, x, x.mean((2, 3), keepdim=True)),
            lambda m, x: excite(m, x, x.mean(3, keepdim=True).mean(2, keepdim=True)),
        ],
        {
            "maximum": lambda m, x: excite(m, x, x.amax((2, 3), keepdim=True)),
            "over_the_batch": lambda m, x: excite(m, x, x.mean((0, 2, 3), keepdim=True)),
        },
    ),
    Block(
        "group_norm",
        lambda: {"norm": trained(nn.GroupNorm(2, WIDTH))},
        [norm],
        {"groups": Variant(norm, setting("norm", num_groups=4)), "epsilon": Variant(norm, setting("norm", eps=1e-2))},
    ),
    function_block(
        "smooth",
        [
            lambda x: functional.avg_pool2d(x, 3, 1, 1),
            lambda x: functional.avg_pool2d(functional.pad(x, [1] * 4), 3, 1),
        ],
        excludes_padding=lambda x: functional.avg_pool2d(x, 3, 1, 1, count_include_pad=False),
        maximum=lambda x: functional.max_pool2d(x, 3, 1, 1),
    ),
    function_block(
        "dilate",
        [lambda x: functional.max_pool2d(x, 3, 1, 1)],
        zero_padded=lambda x: functional.max_pool2d(functional.pad(x, [1] * 4), 3, 1),
        wider=lambda x: functional.max_pool2d(x, 5, 1, 2),
    ),
    function_block(
        "resample",
        [lambda x: resized(x, mode="bilinear")],
        align_corners=lambda x: resized(x, mode="bilinear", align_corners=True),
        nearest=lambda x: resized(x, mode="nearest"),
    ),
    function_block("shuffle", [shuffled], other_groups=lambda x: shuffled(x, 4), dropped=lambda x: x),
]


def attention(weigh):
    """Self-attention whose mixed values are `weigh(q, k, v, mask)`."""

    def forward(m, x, mask):
        q, k, v = (layer(x).unflatten(2, (2, WIDTH // 2)).transpose(1, 2) for layer in (m.q, m.k, m.v))
        return x + m.out(weigh(q, k, v, mask).transpose(1, 2).flatten(2))

    return forward


def spelled(masked, scale=0.5, axis=-1):
    return attention(lambda q, k, v, mask: masked(q @ k.transpose(2, 3) * scale, mask).softmax(axis) @ v)


def padding(scores, mask):
    return scores.masked_fill(mask[:, None, None, :] == 0, torch.finfo(torch.float32).min)


def added_padding(mask):
    return torch.where(mask[:, None, None, :] == 0, torch.finfo(torch.float32).min, 0.0)


def future(diagonal):
    return lambda scores, mask: scores.masked_fill(torch.ones(scores.shape[-2:]).triu(diagonal) > 0, -math.inf)


def projections():
    layers = {name: nn.Linear(WIDTH, WIDTH) for name in ("q", "k", "v", "out")}
    for layer in layers.values():
        layer.weight.data *= 2
    return layers


def masked_mean(m, x, mask, floor=1):
    weights = mask[..., None].float()
    return x + (x * weights).sum(1, keepdim=True) / weights.sum(1, keepdim=True).clamp(min=floor)


ON_SEQUENCES = [
    Block(
        "padded_attention",
        projections,
        [
            spelled(padding),
            spelled(lambda scores, mask: scores + added_padding(mask)),
            attention(lambda q, k, v, mask: functional.scaled_dot_product_attention(q, k, v, added_padding(mask))),
        ],
        {
            "mask_dropped": spelled(lambda scores, mask: scores),
            "mask_on_queries": spelled(lambda scores, mask: scores + added_padding(mask).transpose(2, 3)),
            "mask_inverted": spelled(lambda scores, mask: padding(scores, 1 - mask)),
            "unscaled": spelled(padding, scale=1.0),
            "other_axis": spelled(padding, axis=-2),
        },
        uses_mask=True,
    ),
    Block(
        "causal_attention",
        projections,
        [
            spelled(future(1)),
            attention(lambda q, k, v, mask: functional.scaled_dot_product_attention(q, k, v, is_causal=True)),
        ],
        {
            "sees_the_next": spelled(future(2)),
            "sees_all": spelled(lambda scores, mask: scores),
            "scaled_by_width": spelled(future(1), scale=WIDTH**-0.5),
        },
        uses_mask=True,
    ),
    Block(
        "masked_mean",
        dict,
        [masked_mean],
        {
            "mask_ignored": lambda m, x, mask: x + x.mean(1, keepdim=True),
            "unguarded": lambda m, x, mask: masked_mean(m, x, mask, floor=0),
        },
        uses_mask=True,
    ),
]

EMBEDDING = Block(
    "embedding",
    lambda: {"table": nn.Embedding(32, WIDTH)},
    [lambda m, ids: m.table(ids), lambda m, ids: m.table.weight[ids]],
    {
        "one_row": Variant(lambda m, ids: m.table(ids), changing("table.weight", with_one_wrong)),
        "scaled": lambda m, ids: m.table(ids) * math.sqrt(WIDTH),
    },
)
