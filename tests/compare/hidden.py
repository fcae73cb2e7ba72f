"""Differences that random inputs and the traced example do not show, and faithful ports that look like them."""

import copy

import torch
import torch.nn.functional as F
from torch import nn

torch.manual_seed(0)
X, IDS, IMAGE = torch.randn(3, 8), torch.randint(20, 60, (2, 6)), torch.rand(1, 3, 6, 6)
FIRST, LAST, TABLE = nn.Linear(8, 8), nn.Linear(8, 4), nn.Embedding(100, 8)
ORDER, CAUSAL = torch.randperm(8), torch.ones(5, 5).tril()
PADDED = torch.randn(2, 5, 8), torch.ones(2, 5, dtype=torch.long)


def between(middle):
    return lambda x: LAST(middle(FIRST(x)))


def looked_up(indices):
    return lambda ids: LAST(TABLE(indices(ids)))


def permuted(middle):
    """The same layers with their hidden channels in another order, which only a probe of both can tell."""
    first, last = copy.deepcopy(FIRST), copy.deepcopy(LAST)
    first.weight.data, first.bias.data, last.weight.data = FIRST.weight[ORDER], FIRST.bias[ORDER], LAST.weight[:, ORDER]
    return lambda x: last(middle(first(x)))


def unchanged(x):
    return x


def attend(add_mask, guard=unchanged):
    return lambda x, mask: guard(add_mask(FIRST(x) @ x.mT, mask[:, None]).softmax(-1)) @ x


def blanked(scores, keep):
    return scores.masked_fill(keep == 0, -torch.inf)


def nested(factor):
    return lambda x: (x * factor if x.min() < -9e3 else x * 2) if x.max() > 50 else x * 1


def doubled_beyond(threshold):
    return lambda x: x * 2 if x.max().item() > threshold else x * 1


# name: (input, a net, a port that differs only on rare numbers)
HIDDEN = {
    "> against >=": (IDS, lambda i: (i > 7).float(), lambda i: (i >= 7).float()),
    "another constant": (IDS, lambda i: (i != 7).float(), lambda i: (i != 8).float()),
    "a tie of floats": (X, between(lambda x: x * (x > 0.3)), between(lambda x: x * (x >= 0.3))),
    "a tie behind a factor": (X, between(lambda x: x * (x > 0.5)), between(lambda x: x * (4 * x >= 2))),
    "a tie behind a reduction": (IDS, lambda i: (i > 7).any(1), lambda i: i.amax(1) >= 7),
    "remainder against fmod": (IDS, lambda i: i % 7, lambda i: i.fmod(7)),
    "floor against trunc": (X, lambda x: x.floor(), lambda x: x.trunc()),
    "halves to even or up": (X, between(torch.round), between(lambda x: (x + 0.5).floor())),
    "a far clamp": (X, between(lambda x: x.clamp(max=1e4)), between(unchanged)),
    "a clamp at 1e30": (X, between(lambda x: x.clamp(min=-1e30)), between(unchanged)),
    "a tiny clamp": (X, between(lambda x: x.sigmoid().clamp(min=1e-9).log()), between(lambda x: x.sigmoid().log())),
    "a tiny epsilon": (
        X,
        between(lambda x: x / (x.norm(dim=1, keepdim=True) + 1e-12)),
        between(lambda x: x / x.norm(dim=1, keepdim=True)),
    ),
    "zero replaced": (X, between(lambda x: torch.where(x == 0, -1, x)), between(unchanged)),
    "a guarded division": (X, lambda x: torch.where(x == 0, 0, 1 / x), lambda x: 1 / x),
    "nan_to_num": (X, between(torch.nan_to_num), between(unchanged)),
    "x != x": (X, between(lambda x: torch.where(x != x, 0, x)), between(unchanged)),
    "a bfloat16 round trip": (X, between(lambda x: x.bfloat16().float()), between(unchanged)),
    "a narrower sum": (IDS, lambda i: i + i, lambda i: (i.char() + i.char()).long()),
    "a narrower product": (IDS, lambda i: i * i, lambda i: (i.int() * i.int()).long()),
    "a widening left out": (IDS.byte(), lambda i: i.long() + i.long(), lambda i: (i + i).long()),
    "a clamp of indices": (IDS, looked_up(lambda i: i.clamp(max=98)), looked_up(lambda i: i.clamp(max=99))),
    "a clamp among permuted channels": (X, between(lambda x: x.relu()), permuted(lambda x: x.clamp(0, 5e3))),
    "a tie among permuted channels": (X, between(lambda x: x * (x > 1)), permuted(lambda x: x * (x >= 1))),
    "a slope among permuted channels": (X, between(nn.LeakyReLU(0.01)), permuted(nn.LeakyReLU(0.0101))),
    "a fault behind a tiny scale": (
        X,
        lambda x: x + 1e-9 * LAST(FIRST(x).relu()).sum(),
        lambda x: x + 1e-9 * LAST(FIRST(x)).sum(),
    ),
    "a branch on one side": (IMAGE, lambda x: x / 255 if x.max() > 1 else x * 1, lambda x: x * 1),
    "another threshold of a branch": (
        IMAGE,
        lambda x: x / 9 if x.max() > 2 else x + 1,
        lambda x: x / 9 if x.max() > 3 else x + 1,
    ),
    "a near threshold": (
        X,
        between(lambda x: x * 2 if x.max() > 100 else x),
        between(lambda x: x * 2 if x.max() > 101 else x),
    ),
    "a number read in Python": (X, between(lambda x: x / max(x.max().item(), 1e3)), between(lambda x: x / 1e3)),
    "a where with another threshold": (
        X,
        between(lambda x: x * 2 if x.max() > 100 else x),
        between(lambda x: torch.where(x.max() > 101, x * 2, x)),
    ),
    "the other branch": (
        IMAGE,
        lambda x: x.sin() if x.min() < 0 else x + 1,
        lambda x: x.cos() if x.min() < 0 else x + 1,
    ),
    "a branch on NaN": (X, lambda x: x.nan_to_num() if x.isnan().any() else x + 0, lambda x: x + 0),
    "a mean over a batch of one": (X[:1], between(lambda x: x - x.mean()), between(lambda x: x - x.mean(1, True))),
    "a threshold in Python": (X, between(doubled_beyond(100)), between(doubled_beyond(101))),
    "a threshold in Python on integers": (IDS, doubled_beyond(1000), doubled_beyond(999)),
    "a branch within a branch": (X, between(nested(3)), between(nested(4))),
    "a narrow band": (
        X,
        between(lambda x: x * (2 if 50 < x.max() < 51 else 1)),
        between(lambda x: x * (3 if 50 < x.max() < 51 else 1)),
    ),
    "the logarithm of a softmax": (X, between(nn.LogSoftmax(1)), between(lambda x: x.softmax(1).log())),
    "another stand-in for NaN": (X, between(lambda x: x.nan_to_num(1.0)), between(torch.nan_to_num)),
    "a short cut for equal inputs": (
        (X, X + 1),
        lambda a, b: a * 2 if torch.equal(a, b) else a + b,
        lambda a, b: a * 3 if torch.equal(a, b) else a + b,
    ),
    "a clamp that keeps a root real": (
        X,
        between(lambda x: (x + 200).relu().sqrt()),
        between(lambda x: (x + 200).sqrt()),
    ),
    "a tanh that overflows": (X, between(torch.tanh), between(lambda x: ((2 * x).exp() - 1) / ((2 * x).exp() + 1))),
    "another id for unknown words": (
        IDS,
        looked_up(lambda i: i.where(i < 100, 0)),
        looked_up(lambda i: i.where(i < 100, 1)),
    ),
    "a weight rounded on its way": (X, lambda x: x @ FIRST.weight.half().float(), lambda x: x @ FIRST.weight),
    "a guard after a softmax": (PADDED, attend(blanked, torch.nan_to_num), attend(blanked)),
    "the last token or the last place": (
        PADDED,
        lambda x, m: x[[0, 1], m.sum(1) - 1],
        lambda x, m: x[:, -1] + 0 * m.sum(),
    ),
    "inputs in another order": ((X, X + 1), lambda a, b: FIRST(a) + b, lambda a, b: FIRST(b) + a),
}

FAITHFUL = {
    "> 7 and >= 8": (IDS, lambda i: (i > 7).float(), lambda i: (i >= 8).float()),
    "a mirrored comparison": (X, between(lambda x: x * (x > 0.3)), between(lambda x: x * (-x < -0.3))),
    "a negated comparison": (X, lambda x: (x > 0.5).float(), lambda x: 1 - (x <= 0.5).float()),
    "threshold by where": (X, between(nn.Threshold(0.3, 2.0)), between(lambda x: torch.where(x > 0.3, x, 2.0))),
    "clamp by where": (X, between(lambda x: x.clamp(max=3)), between(lambda x: torch.where(x > 3, 3.0, x))),
    "a tie that does not matter": (
        X,
        between(lambda x: torch.where(x > 0, x, x.expm1() / 3)),
        between(lambda x: torch.where(x >= 0, x, (x.exp() - 1) / 3)),
    ),
    "a clamp after a sigmoid": (X, between(lambda x: x.sigmoid().clamp(0, 1)), between(torch.sigmoid)),
    "remainder by floor division": (IDS, lambda i: i % 7, lambda i: i - i // 7 * 7),
    "a float64 round trip": (X, between(lambda x: x.double().tanh().float()), between(torch.tanh)),
    "one-hot for a lookup": (IDS, lambda i: TABLE(i), lambda i: F.one_hot(i, 100).float() @ TABLE.weight),
    "a softmax before an argmax": (X, lambda x: FIRST(x).softmax(1).argmax(1), lambda x: FIRST(x).argmax(1)),
    "permuted channels with their clamp": (X, between(lambda x: x.clamp(0, 5e3)), permuted(lambda x: x.clamp(0, 5e3))),
    "normalize by hand": (
        X,
        between(F.normalize),
        between(lambda x: x / x.square().sum(1, True).sqrt().clamp(min=1e-12)),
    ),
    "a mask by product or by where": (
        (X, (X > 0).long()),
        lambda x, m: FIRST(x) * m,
        lambda x, m: FIRST(x).masked_fill(m == 0, 0),
    ),
    "rotation by complex numbers": (
        X,
        between(
            lambda x: torch.view_as_real(
                torch.view_as_complex(x.view(3, 4, 2)) * torch.polar(torch.ones(4), X[0, :4])
            ).flatten(1)
        ),
        between(
            lambda x: torch.stack(
                [
                    x[:, ::2] * X[0, :4].cos() - x[:, 1::2] * X[0, :4].sin(),
                    x[:, ::2] * X[0, :4].sin() + x[:, 1::2] * X[0, :4].cos(),
                ],
                -1,
            ).flatten(1)
        ),
    ),
    "the same branch": (
        IMAGE,
        lambda x: x / 255 if x.max() > 1 else x + 1,
        lambda x: x + 1 if x.max() <= 1 else x * (1 / 255),
    ),
    "a branch or a where": (
        IMAGE,
        lambda x: x / 255 if x.max() > 1 else x + 1,
        lambda x: torch.where(x.max() > 1, x / 255, x + 1),
    ),
    "one threshold in Python": (
        X,
        between(doubled_beyond(100)),
        between(lambda x: x + x if float(x.max()) > 100 else x),
    ),
    "one test twice": (IMAGE, lambda x: x * 1 if x.max() < 2 or x.max() < 2 else x + 0, lambda x: x * 1),
    "a top k behind another spelling": (
        X,
        between(lambda x: F.silu(x).topk(3).values[:, 2:] * x),
        between(lambda x: (x * (0.5 * (x / 2).tanh() + 0.5)).sort(descending=True).values[:, 2:3] * x),
    ),
    "a masked pooling": (
        PADDED,
        lambda x, m: FIRST(x)[..., 0].masked_fill(m == 0, -1e9).softmax(1),
        lambda x, m: (FIRST(x)[..., 0] + (m - 1) * 1e4).softmax(1),
    ),
    "an exponential that cannot overflow": ((X, X + 1), torch.logaddexp, lambda a, b: b + F.softplus(a - b)),
    "truncation by the floor": (X, between(torch.trunc), between(lambda x: x.abs().floor() * x.sign())),
    "indices of 32 bits": (IDS, looked_up(unchanged), looked_up(lambda i: i.int())),
    "a ReLU after squares": (X, lambda x: (x * x).sum(1).relu().sqrt(), lambda x: x.norm(dim=1)),
    "two masks or one": (
        PADDED,
        attend(lambda s, m: blanked(blanked(s, CAUSAL), m)),
        attend(lambda s, m: s + (1 - CAUSAL * m) * -1e9),
    ),
    "a guarded softmax or fused attention": (
        PADDED,
        attend(blanked, torch.nan_to_num),
        lambda x, m: F.scaled_dot_product_attention(FIRST(x), x, x, m[:, None].bool(), scale=1),
    ),
    "a loop that the data ends": (X, lambda x: halved(x), lambda x: halved(x * 1)),
}


def halved(x):
    while x.abs().max() > 1:
        x = x / 2
    return x
