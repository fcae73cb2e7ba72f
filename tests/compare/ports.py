"""Pairs of small PyTorch functions that spell one net in two ways, and their parts."""

import math

import torch
import torch.nn.functional as F

_random = torch.Generator().manual_seed(0)


def weight(*shape):
    return torch.nn.Parameter(torch.randn(shape, generator=_random) / math.sqrt(math.prod(shape[1:])))


def stored(tensor):
    """What a porter saves after rearranging a weight."""
    return torch.nn.Parameter(tensor.detach().clone().contiguous())


IMAGE, TOKENS = torch.randn(2, 3, 8, 10, generator=_random), torch.randn(2, 5, 8, generator=_random)
IDS, MASK = torch.tensor([[1, 4, 2, 0, 3], [5, 1, 1, 2, 6]]), torch.tensor([[1, 1, 1, 0, 0], [1, 1, 1, 1, 1]])
C1, B1, C2, B2, C3 = weight(4, 3, 3, 3), weight(4), weight(4, 4, 3, 3), weight(4), weight(4, 4, 1, 1)
FC, WIDE = weight(6, 4 * 4 * 5), weight(4, 8, 3, 3)
GAIN, SHIFT, MEAN, VARIANCE = weight(4), weight(4), weight(4).detach(), weight(4).detach().abs() + 0.1
Q, K, V, OUT = (weight(8, 8) for _ in range(4))
BQ, BK, BV, G, H = (weight(8) for _ in range(5))
TABLE = weight(40, 8)
CAUSAL = torch.ones(5, 5, dtype=torch.bool).tril()
ORDER = torch.tensor([2, 0, 3, 1])


class Net(torch.nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function = function

    def forward(self, *inputs):
        return self.function(*inputs)


def first(x):
    return F.conv2d(x, C1, B1, padding=1)


def last(x):
    return F.conv2d(x, C2, B2, padding=1)


def around(middle):
    return lambda x: last(middle(first(x)))


def around_tokens(middle):
    return lambda x: F.linear(middle(F.linear(x, Q, BQ)), OUT)


def norm(x, eps=1e-5):
    return F.batch_norm(x, MEAN, VARIANCE, GAIN, SHIFT, eps=eps)


def channel(vector):
    return vector.view(-1, 1, 1)


def folded(eps):
    factor = GAIN / (VARIANCE + eps).sqrt()
    w, b = stored(C1 * factor.view(-1, 1, 1, 1)), stored((B1 - MEAN) * factor + SHIFT)
    return lambda x: last(F.conv2d(x, w, b, padding=1).relu())


def classifier(flatten, w=FC):
    return lambda x: F.linear(flatten(F.max_pool2d(first(x).relu(), 2)), w)


def channels_last(x):
    return x.permute(0, 2, 3, 1)


def heads(x):
    return x.reshape(2, 5, 2, 4).transpose(1, 2)


def separate(x):
    return [heads(F.linear(x, w, b)) for w, b in ((Q, BQ), (K, BK), (V, BV))]


PACKED = stored(torch.cat([Q, K, V])), stored(torch.cat([BQ, BK, BV]))
BY_HEAD = [stored(x.reshape(3, 2, 4, -1).transpose(0, 1).reshape(x.shape)) for x in PACKED]
SCALED_Q = stored(Q / 2), stored(BQ / 2)
fused = F.scaled_dot_product_attention


def attention(attend=fused, project=separate):
    return lambda x: x + F.linear(attend(*project(x)).transpose(1, 2).reshape(2, 5, 8), OUT)


def by_hand(finish=lambda scores: scores):
    return lambda q, k, v: finish(q @ k.transpose(2, 3) / 2).softmax(-1) @ v


def masked(attend):
    def net(ids, mask):
        x = F.embedding(ids, TABLE)
        for _ in range(2):
            x = attention(lambda q, k, v: attend(q, k, v, mask[:, None, None, :]))(x)
        return x

    return net


def layer_norm(x, eps=1e-5):
    return F.layer_norm(x, (8,), G, H, eps)


def centred(x):
    return x - x.mean(-1, keepdim=True)


def tanh_gelu(x):
    return 0.5 * x * (1 + torch.tanh(math.sqrt(2 / math.pi) * (x + 0.044715 * x * x * x)))


def group_norm_by_hand(x):
    grouped = x.reshape(2, 2, -1)
    mean = grouped.mean(2, keepdim=True)
    variance = (grouped * grouped).mean(2, keepdim=True) - mean * mean
    return ((grouped - mean) / (variance + 1e-5).sqrt()).reshape(x.shape) * channel(GAIN) + channel(SHIFT)


LSTM = torch.nn.LSTM(8, 8, batch_first=True)


def unrolled(x, order=(0, 1, 2, 3)):
    h = c = torch.zeros(2, 8)
    states = []
    for step in x.unbind(1):
        gates = F.linear(step, LSTM.weight_ih_l0, LSTM.bias_ih_l0) + F.linear(h, LSTM.weight_hh_l0, LSTM.bias_hh_l0)
        i, f, g, o = (gates.chunk(4, 1)[place] for place in order)
        c = f.sigmoid() * c + i.sigmoid() * g.tanh()
        h = o.sigmoid() * c.tanh()
        states.append(h)
    return torch.stack(states, 1)


def rolled(x):
    return LSTM(x)[0]


def upsample(**how):
    return around(lambda x: F.interpolate(x, scale_factor=2, **how))


def routed(put):
    def net(x):
        rows = F.linear(x, Q)[:, 0].argsort()[:2]
        return put(torch.zeros_like(x), rows, F.linear(x[rows], K))

    return net


def reordered_channels():
    w1, b1, w2 = stored(C1[ORDER]), stored(B1[ORDER]), stored(C2[:, ORDER])
    return lambda x: F.conv2d(F.conv2d(x, w1, b1, padding=1).relu(), w2, B2, padding=1)


def joining(order, w):
    return lambda x: F.conv2d(torch.cat([first(x), last(first(x))][::order], 1), w)


SWAPPED_WIDE = stored(torch.cat(WIDE.chunk(2, 1)[::-1], 1))
FC_LAST = stored(FC.reshape(6, 4, 4, 5).permute(0, 2, 3, 1).reshape(6, -1))
C1_BY_255, C3_MATRIX, QT = stored(C1 / 255), stored(C3.reshape(4, 4).T), stored(Q.T)
PUSHED_BIAS = stored(B2 + C3.reshape(4, 4) @ B1)
RARE_ROW = stored(TABLE.index_add(0, torch.tensor([37]), torch.ones(1, 8)))
C2_FLIPPED, C1_BGR, C2_NUDGED = stored(C2.flip(2, 3)), stored(C1.flip(1)), stored(C2)
C2_NUDGED.data[1, 2, 0, 1] *= 1.001

# name: (input, one spelling, another). The structure alone shows that these are the same.
RECOGNISED = {
    "bias apart": (IMAGE, first, lambda x: F.conv2d(x, C1, padding=1) + channel(B1)),
    "matmul and add": (TOKENS, lambda x: F.linear(x, Q, BQ), lambda x: x @ QT + BQ),
    "weight on the left": (TOKENS, lambda x: F.linear(x, Q), lambda x: (Q @ x.transpose(1, 2)).transpose(1, 2)),
    "einsum": (TOKENS, lambda x: F.linear(x, Q), lambda x: torch.einsum("bsi,oi->bso", x, Q)),
    "linear for 1x1": (
        IMAGE,
        around(lambda x: F.conv2d(x, C3, B2).relu()),
        around(lambda x: (channels_last(x) @ C3_MATRIX + B2).relu().permute(0, 3, 1, 2)),
    ),
    "folded batch norm": (IMAGE, around(lambda x: norm(x).relu()), folded(1e-5)),
    "batch norm by hand": (
        IMAGE,
        around(lambda x: norm(x.relu())),
        around(lambda x: (x.relu() - channel(MEAN)) / channel(VARIANCE + 1e-5).sqrt() * channel(GAIN) + channel(SHIFT)),
    ),
    "padding apart": (IMAGE, first, lambda x: F.conv2d(F.pad(x, (1, 1, 1, 1)), C1, B1)),
    "padding that is never reached": (
        IMAGE,
        lambda x: F.conv2d(x, C1, stride=2, padding=1),
        lambda x: F.conv2d(F.pad(x, (1, 0, 1, 0)), C1, stride=2),
    ),
    "zeros around a pooling after ReLU": (
        IMAGE,
        around(lambda x: F.max_pool2d(x.relu(), 3, 2, 1)),
        around(lambda x: F.max_pool2d(F.pad(x.relu(), (1, 1, 1, 1)), 3, 2)),
    ),
    "ReLU after pooling": (
        IMAGE,
        around(lambda x: F.max_pool2d(x.relu(), 2)),
        around(lambda x: F.max_pool2d(x, 2).relu()),
    ),
    "global pooling": (
        IMAGE,
        lambda x: F.adaptive_avg_pool2d(first(x), 1).flatten(1),
        lambda x: first(x).flatten(2).sum(2) / 80,
    ),
    "nearest by two": (IMAGE, upsample(mode="nearest"), upsample(mode="nearest-exact")),
    "flattening with its weight reordered": (
        IMAGE,
        classifier(lambda x: x.flatten(1)),
        classifier(lambda x: channels_last(x).flatten(1), FC_LAST),
    ),
    "ReLU6": (IMAGE, around(F.relu6), around(lambda x: torch.minimum(x.relu(), torch.tensor(6.0)))),
    "SiLU": (IMAGE, around(F.silu), around(lambda x: x / (1 + (-x).exp()))),
    "hard-swish": (IMAGE, around(F.hardswish), around(lambda x: x * F.relu6(x + 3) / 6)),
    "hard sigmoid": (IMAGE, around(F.hardsigmoid), around(lambda x: F.relu6(x + 3) / 6)),
    "Mish": (IMAGE, around(F.mish), around(lambda x: x * F.softplus(x).tanh())),
    "leaky ReLU": (IMAGE, around(lambda x: F.leaky_relu(x, 0.1)), around(lambda x: torch.where(x > 0, x, x * 0.1))),
    "PReLU": (
        IMAGE,
        around(lambda x: F.prelu(x, GAIN) + x),
        around(lambda x: x.relu() + channel(GAIN) * x.clamp(max=0) + x),
    ),
    "GELU": (IMAGE, around(F.gelu), around(lambda x: x * (1 + (x / 2**0.5).erf()) * 0.5)),
    "tanh GELU": (IMAGE, around(lambda x: F.gelu(x, approximate="tanh")), around(tanh_gelu)),
    "softmax": (
        TOKENS,
        around_tokens(lambda x: x.softmax(-1)),
        around_tokens(lambda x: (lambda e: e / e.sum(-1, True))((x - x.amax(-1, True)).exp())),
    ),
    "layer norm": (
        TOKENS,
        around_tokens(layer_norm),
        around_tokens(lambda x: centred(x) * (x.var(-1, correction=0, keepdim=True) + 1e-5).rsqrt() * G + H),
    ),
    "RMS norm": (
        TOKENS,
        around_tokens(lambda x: F.rms_norm(x, (8,), G, 1e-6)),
        around_tokens(lambda x: G * (x * (x.pow(2).mean(-1, True) + 1e-6).rsqrt())),
    ),
    "group norm": (IMAGE, around(lambda x: F.group_norm(x, 2, GAIN, SHIFT)), around(group_norm_by_hand)),
    "sum in another order": (
        IMAGE,
        around(lambda x: x + last(x) + x.relu()),
        around(lambda x: x.relu() + F.conv2d(x, C2, padding=1) + x + channel(B2)),
    ),
    "attention": (TOKENS, attention(), attention(by_hand())),
    "scale on Q": (TOKENS, attention(), attention(lambda q, k, v: ((q * 0.5) @ k.mT).softmax(-1) @ v)),
    "attention by einsum": (
        TOKENS,
        attention(),
        attention(
            lambda q, k, v: torch.einsum("bhkq,bhkd->bhqd", (torch.einsum("bhqd,bhkd->bhkq", q, k) / 2).softmax(2), v)
        ),
    ),
    "heads in the batch": (
        TOKENS,
        attention(),
        attention(lambda *qkv: fused(*(x.reshape(4, 5, 4) for x in qkv)).reshape(2, 2, 5, 4)),
    ),
    "packed QKV": (TOKENS, attention(), attention(project=lambda x: map(heads, F.linear(x, *PACKED).chunk(3, -1)))),
    "packed QKV, unbound": (
        TOKENS,
        attention(),
        attention(project=lambda x: F.linear(x, *PACKED).reshape(2, 5, 3, 2, 4).permute(2, 0, 3, 1, 4).unbind()),
    ),
    "QKV packed by head": (
        TOKENS,
        attention(),
        attention(project=lambda x: F.linear(x, *BY_HEAD).reshape(2, 5, 2, 12).transpose(1, 2).chunk(3, -1)),
    ),
    "causal mask filled": (
        TOKENS,
        attention(lambda *qkv: fused(*qkv, is_causal=True)),
        attention(by_hand(lambda scores: scores.masked_fill(~CAUSAL, -1e9))),
    ),
    "causal mask added": (
        TOKENS,
        attention(lambda *qkv: fused(*qkv, is_causal=True)),
        attention(by_hand(lambda scores: scores + ~CAUSAL * -1e4)),
    ),
    "outputs in another order": (IMAGE, lambda x: (first(x), x.tanh()), lambda x: (x.tanh(), first(x))),
    "channels-last output": (IMAGE, first, lambda x: channels_last(first(x))),
}

# No rule knows these, so probes must show it.
BRIDGED = {
    "tanh by sigmoid": (IMAGE, around(torch.tanh), around(lambda x: 2 * (2 * x).sigmoid() - 1)),
    "softplus": (IMAGE, around(F.softplus), around(lambda x: x.relu() + (-x.abs()).exp().log1p())),
    "abs of what is not negative": (IMAGE, around(lambda x: x.sigmoid()), around(lambda x: x.sigmoid().abs())),
    "nearest by repeating": (
        IMAGE,
        upsample(mode="nearest"),
        around(lambda x: x[:, :, :, None, :, None].expand(2, 4, 8, 2, 10, 2).reshape(2, 4, 16, 20)),
    ),
    "pooling by reshaping": (
        IMAGE,
        around(lambda x: F.avg_pool2d(x, 2)),
        around(lambda x: x.reshape(2, 4, 4, 2, 5, 2).mean((3, 5))),
    ),
    "log softmax": (
        TOKENS,
        around_tokens(lambda x: x.log_softmax(-1)),
        around_tokens(lambda x: x - x.exp().sum(-1, True).log()),
    ),
    "layer norm as a scale and a shift": (
        TOKENS,
        around_tokens(layer_norm),
        around_tokens(
            lambda x: (lambda s: x * s + (H - x.mean(-1, True) * s))(
                (centred(x).square().mean(-1, True) + 1e-5).rsqrt() * G
            )
        ),
    ),
    "probabilities that already sum to 1": (
        TOKENS,
        around_tokens(lambda x: x.softmax(-1)),
        around_tokens(lambda x: (lambda p: p / p.sum(-1, True))(x.softmax(-1))),
    ),
    "routing by computed indices": (
        TOKENS[0],
        routed(lambda y, rows, x: y.index_add(0, rows, x)),
        routed(lambda y, rows, x: y.scatter(0, rows[:, None].expand(2, 8), x)),
    ),
    "bounds before the shift": (IMAGE, around(lambda x: F.relu6(x + 3)), around(lambda x: x.clamp(-3, 3) + 3)),
    "shrinking at the output": (IMAGE, F.hardshrink, lambda x: torch.where(x.abs() > 0.5, x, 0)),
    "bias pushed into the next layer": (
        IMAGE,
        lambda x: F.conv2d(first(x), C3, B2),
        lambda x: F.conv2d(F.conv2d(x, C1, padding=1), C3, PUSHED_BIAS),
    ),
    "input scale folded in": (IMAGE, lambda x: first(x / 255), lambda x: F.conv2d(x, C1_BY_255, B1, padding=1)),
    "scale folded into Q": (
        TOKENS,
        attention(),
        attention(lambda *qkv: fused(*qkv, scale=1.0), lambda x: [heads(F.linear(x, *SCALED_Q)), *separate(x)[1:]]),
    ),
    "channels in another order": (IMAGE, around(torch.relu), reordered_channels()),
    "concatenation with its weight reordered": (IMAGE, joining(1, WIDE), joining(-1, SWAPPED_WIDE)),
    "unrolled LSTM": (TOKENS, around_tokens(rolled), around_tokens(unrolled)),
    "padding mask": (
        (IDS, MASK),
        masked(lambda q, k, v, mask: fused(q, k, v, mask.bool())),
        masked(lambda q, k, v, mask: by_hand(lambda scores: scores + (1.0 - mask) * -1e9)(q, k, v)),
    ),
}
