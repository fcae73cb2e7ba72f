"""Blocks that sort, index, scan, recur and mix positions, and arithmetic whose mistakes are easy to overlook."""

import torch
from torch import nn
from torch.nn import functional

from tests.compare.mutation.blocks import WIDTH, Block, Variant, changing, function_block, setting, trained

HALF = WIDTH // 2


def normalised(x, epsilon=1e-3):
    return x / (x * x).sum(-1, keepdim=True).sqrt().clamp(min=epsilon)


def low_rank(m, x, scale=2.0):
    return m.base(x) + m.up(m.down(x)) * scale


def merge_low_rank(m):
    m.base.weight += 2 * m.up.weight @ m.down.weight
    del m.up, m.down


ON_FEATURES = [
    function_block(
        "keep_the_best",
        [lambda x: x - x.topk(3).values[..., 2:], lambda x: x - x.sort(descending=True).values[..., 2:3]],
        smallest=lambda x: x - x.topk(3, largest=False).values[..., 2:],
        off_by_one=lambda x: x - x.topk(4).values[..., 3:],
    ),
    function_block(
        "unit_length",
        [lambda x: functional.normalize(x, dim=-1, eps=1e-3), normalised],
        no_floor=lambda x: normalised(x, 0.0),
        l1=lambda x: functional.normalize(x, 1, -1, 1e-3),
    ),
    function_block(
        "rotate",
        [lambda x: x + x.roll(3, -1), lambda x: x + torch.cat([x[..., -3:], x[..., :-3]], -1)],
        other_way=lambda x: x + x.roll(-3, -1),
    ),
    function_block(
        "running_sum",
        [lambda x: x.cumsum(-1) / 2, lambda x: x @ torch.ones(WIDTH, WIDTH).triu() * 0.5],
        exclusive=lambda x: x @ torch.ones(WIDTH, WIDTH).triu(1) * 0.5,
        backwards=lambda x: x.flip(-1).cumsum(-1).flip(-1) / 2,
    ),
    function_block(
        "log_odds",
        [lambda x: x.log_softmax(-1) + 2, lambda x: x - x.logsumexp(-1, keepdim=True) + 2],
        plain=lambda x: x.softmax(-1) + 2,
        underflowing=lambda x: x.softmax(-1).log() + 2,
    ),
    Block(
        "low_rank",
        lambda: {"base": nn.Linear(WIDTH, WIDTH), "down": nn.Linear(WIDTH, 2, False), "up": nn.Linear(2, WIDTH, False)},
        [low_rank, Variant(lambda m, x: m.base(x), merge_low_rank)],
        {"unscaled": lambda m, x: low_rank(m, x, 1.0), "not_merged": lambda m, x: m.base(x)},
    ),
]


def upsampled(m, x):
    return functional.max_pool2d(m.up(x), 2)


def depthwise(m, x):
    return m.act(m.conv(x))


def learned_slopes():
    act = nn.PReLU(WIDTH)
    act.weight.data.uniform_(0.1, 0.5)
    return {"conv": nn.Conv2d(WIDTH, WIDTH, 3, padding=1, groups=WIDTH), "act": act}


def instance_norm(m, x, axes=(2, 3)):
    centred = x - x.mean(axes, keepdim=True)
    y = centred * torch.rsqrt((centred * centred).mean(axes, keepdim=True) + m.norm.eps)
    return y * m.norm.weight[:, None, None] + m.norm.bias[:, None, None]


ON_IMAGES = [
    Block(
        "upsample",
        lambda: {"up": nn.ConvTranspose2d(WIDTH, WIDTH, 4, 2, 1)},
        [
            upsampled,
            lambda m, x: functional.max_pool2d(
                functional.conv_transpose2d(x, m.up.weight, m.up.bias, 2)[..., 1:-1, 1:-1], 2
            ),
        ],
        {
            "in_and_out_swapped": Variant(upsampled, changing("up.weight", lambda w: w.transpose(0, 1))),
            "cropped_at_the_end": lambda m, x: functional.max_pool2d(
                functional.conv_transpose2d(x, m.up.weight, m.up.bias, 2)[..., :-2, :-2], 2
            ),
        },
    ),
    Block(
        "depthwise",
        learned_slopes,
        [depthwise, lambda m, x: m.conv(x).relu() + m.act.weight[:, None, None] * m.conv(x).clamp(max=0)],
        {
            "one_slope": lambda m, x: functional.leaky_relu(m.conv(x), 0.25),
            "replicated": Variant(depthwise, setting("conv", padding_mode="replicate")),
        },
    ),
    Block(
        "instance_norm",
        lambda: {"norm": trained(nn.InstanceNorm2d(WIDTH, affine=True))},
        [lambda m, x: m.norm(x), instance_norm],
        {
            "over_the_batch": lambda m, x: instance_norm(m, x, (0, 2, 3)),
            "by_rows": lambda m, x: instance_norm(m, x, (3,)),
        },
    ),
]


def recurrent(m, x):
    return m.cell(x)[0]


def reordering(gates):
    def edit(m):
        for parameter in m.cell.parameters():
            parameter.copy_(torch.cat([parameter.chunk(len(gates))[place] for place in gates]))

    return edit


def shift_bias(m):
    m.cell.bias_ih_l0 += m.cell.bias_hh_l0
    m.cell.bias_hh_l0.zero_()


def rotary(x, sign=1, base=100.0):
    angles = torch.arange(6.0)[:, None] * base ** (-torch.arange(float(HALF)).repeat(2) / HALF)
    return x * angles.cos() + sign * torch.cat([-x[..., HALF:], x[..., :HALF]], -1) * angles.sin()


def causal_conv(m, x, pads=(2, 0)):
    return m.conv(functional.pad(x.transpose(1, 2), pads)).transpose(1, 2)


def positions(m, x, mask, offset=1):
    return x + m.table((mask.cumsum(1) - offset).clamp(min=0))


ON_SEQUENCES = [
    Block(
        "lstm",
        lambda: {"cell": nn.LSTM(WIDTH, WIDTH, batch_first=True)},
        [recurrent, Variant(recurrent, shift_bias)],
        {
            "gate_order": Variant(recurrent, reordering((0, 2, 1, 3))),
            "backwards": lambda m, x: recurrent(m, x.flip(1)).flip(1),
        },
    ),
    Block(
        "gru",
        lambda: {"cell": nn.GRU(WIDTH, WIDTH, batch_first=True)},
        [recurrent],
        {"gate_order": Variant(recurrent, reordering((1, 0, 2))), "biases_merged": Variant(recurrent, shift_bias)},
    ),
    function_block("rotary", [rotary], other_way=lambda x: rotary(x, -1), other_base=lambda x: rotary(x, base=1000.0)),
    Block(
        "causal_conv",
        lambda: {"conv": nn.Conv1d(WIDTH, WIDTH, 3)},
        [
            causal_conv,
            lambda m, x: functional.conv1d(x.transpose(1, 2), m.conv.weight, m.conv.bias, padding=2)[
                ..., :-2
            ].transpose(1, 2),
        ],
        {"centred": lambda m, x: causal_conv(m, x, (1, 1))},
    ),
    Block(
        "positions",
        lambda: {"table": nn.Embedding(7, WIDTH)},
        [positions],
        {
            "from_one": lambda m, x, mask: positions(m, x, mask, 0),
            "mask_ignored": lambda m, x, mask: x + m.table.weight[:6],
        },
        uses_mask=True,
    ),
]

BOUNDARIES = [
    function_block(
        "sign",
        [lambda x: x + x.sign(), lambda x: x + ((x > 0).float() - (x < 0).float())],
        zero_is_positive=lambda x: x + torch.where(x >= 0, 1.0, -1.0),
    ),
    function_block(
        "band",
        [lambda x: x + ((x >= -1) & (x < 1)).float(), lambda x: x + ((x < 1) & (x >= -1)).float()],
        closed=lambda x: x + (x.abs() <= 1).float(),
    ),
    function_block(
        "phase",
        [lambda x: x.clamp(-99, 99).remainder(3.0) + x],
        fmod=lambda x: x.clamp(-99, 99).fmod(3.0) + x,
    ),
    function_block(
        "winner",
        [lambda x: x + x.argmax(-1, keepdim=True), lambda x: x + x.max(-1, keepdim=True).indices],
        last_of_ties=lambda x: x + (x.shape[-1] - 1 - x.flip(-1).argmax(-1, keepdim=True)),
    ),
    function_block(
        "to_bytes",
        [lambda x: x + (x * 40).clamp(0, 255).to(torch.uint8) / 255],
        signed=lambda x: x + (x * 40).clamp(0, 127).to(torch.uint8) / 255,
        rounded=lambda x: x + (x * 40).clamp(0, 255).round().to(torch.uint8) / 255,
    ),
]
