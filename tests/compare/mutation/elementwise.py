"""Blocks that work element by element: activations, comparisons, clamps, casts, integer ops and branches."""

import math
import warnings

import torch
from torch.nn import functional

from tests.compare.mutation.blocks import function_block


def gelu_tanh(x, cubic=0.044715):
    return 0.5 * x * (1 + torch.tanh(math.sqrt(2 / math.pi) * (x + cubic * x**3)))


ACTIVATIONS = [
    function_block(
        "relu",
        [torch.relu, lambda x: x.clamp(min=0), lambda x: torch.maximum(x, torch.zeros_like(x))],
        leaky=functional.leaky_relu,
        relu6=functional.relu6,
        dropped=lambda x: x,
    ),
    function_block(
        "relu6",
        [functional.relu6, lambda x: x.clamp(0, 6), lambda x: x.relu().clamp(max=6)],
        unbounded=torch.relu,
        other_bound=lambda x: x.clamp(0, 5),
    ),
    function_block(
        "leaky_relu",
        [
            lambda x: functional.leaky_relu(x, 0.2),
            lambda x: torch.where(x >= 0, x, x * 0.2),
            lambda x: x.maximum(0.2 * x),
        ],
        default_slope=functional.leaky_relu,
        other_side=lambda x: x.minimum(0.2 * x),
    ),
    function_block(
        "gelu",
        [functional.gelu, lambda x: x * 0.5 * (1 + torch.erf(x / math.sqrt(2)))],
        tanh_form=gelu_tanh,
        quick=lambda x: x * torch.sigmoid(1.702 * x),
        no_root=lambda x: x * 0.5 * (1 + torch.erf(x / 2)),
    ),
    function_block(
        "gelu_tanh",
        [lambda x: functional.gelu(x, approximate="tanh"), gelu_tanh],
        misprint=lambda x: gelu_tanh(x, 0.44715),
        exact_form=functional.gelu,
    ),
    function_block(
        "silu", [functional.silu, lambda x: x * x.sigmoid()], hard=functional.hardswish, gate_alone=torch.sigmoid
    ),
    function_block(
        "hardswish",
        [functional.hardswish, lambda x: x * functional.relu6(x + 3) / 6, lambda x: functional.hardsigmoid(x) * x],
        keras_slope=lambda x: x * (0.2 * x + 0.5).clamp(0, 1),
        no_ceiling=lambda x: x * (x + 3).relu() / 6,
    ),
    function_block(
        "elu",
        [functional.elu, lambda x: torch.where(x > 0, x, x.exp() - 1)],
        selu=functional.selu,
        alpha=lambda x: functional.elu(x, 0.9),
    ),
    function_block("tanh", [torch.tanh, lambda x: 2 * torch.sigmoid(2 * x) - 1], hard=functional.hardtanh),
    function_block(
        "bounded_gate",
        [lambda x: x * x.sigmoid().clamp(0, 1), lambda x: x.sigmoid() * x],
        floor=lambda x: x * x.sigmoid().clamp(0.01, 1),
    ),
]

# These differ from their faults only on ties, halves, huge numbers or NaN.
BOUNDARIES = [
    function_block(
        "threshold",
        [lambda x: x * (x > 0.5).float(), lambda x: torch.where(x > 0.5, x, 0 * x), lambda x: (0.5 < x).float() * x],  # noqa: SIM300
        inclusive=lambda x: x * (x >= 0.5).float(),
        negated=lambda x: x * (1 - (x < 0.5).float()),
    ),
    function_block(
        "zero_as_missing",
        [
            lambda x: torch.where(x == 0, -1.0, x),
            lambda x: x.masked_fill(x == 0, -1),
            lambda x: torch.where(x != 0, x, -1.0),
        ],
        dropped=lambda x: x,
        other_fill=lambda x: x.masked_fill(x == 0, 1),
    ),
    function_block(
        "far_clamp",
        [lambda x: x.clamp(-1e4, 1e4), lambda x: x.clamp(min=-1e4).clamp(max=1e4)],
        dropped=lambda x: x,
        one_sided=lambda x: x.clamp(max=1e4),
        other_bound=lambda x: x.clamp(-6e4, 6e4),
    ),
    function_block("nan_to_num", [torch.nan_to_num], dropped=lambda x: x, other_fill=lambda x: x.nan_to_num(1.0)),
    function_block(
        "rounding",
        [lambda x: x + x.round(), lambda x: x.round() + x],
        half_up=lambda x: x + (x + 0.5).floor(),
        floor=lambda x: x + x.floor(),
    ),
    function_block(
        "whole_part",
        [lambda x: x + x.clamp(-99, 99).int().float(), lambda x: x + x.clamp(-99, 99).long().float()],
        floor=lambda x: x + x.clamp(-99, 99).floor(),
    ),
    function_block(
        "precision",
        [lambda x: x * 1.5, lambda x: (x * 1.5).double().float()],
        half=lambda x: (x * 1.5).half().float(),
    ),
    function_block(
        "safe_root",
        [lambda x: (x.abs() + 1e-6).sqrt(), lambda x: (x.abs() + 1e-6) ** 0.5],
        outside=lambda x: x.abs().sqrt() + 1e-6,
        no_abs=lambda x: (x.relu() + 1e-6).sqrt(),
    ),
]

# They take any integers, and give indices below 32.
INTEGERS = [
    function_block(
        "bucket",
        [
            lambda n: (n.div(4, rounding_mode="floor") + 16).clamp(0, 31),
            lambda n: (16 + n.div(4, rounding_mode="floor")).clamp(0, 31),
        ],
        truncating=lambda n: (n.div(4, rounding_mode="trunc") + 16).clamp(0, 31),
        other_ceiling=lambda n: (n.div(4, rounding_mode="floor") + 16).clamp(0, 30),
    ),
    function_block(
        "hash",
        [lambda n: n.remainder(13) + 13, lambda n: n % 13 + 13],
        fmod=lambda n: n.fmod(13) + 13,
        other_modulus=lambda n: n.remainder(12) + 13,
    ),
    function_block(
        "unknown_word",
        [
            lambda n: torch.where(n > 27, 1, n).clamp(min=0),
            lambda n: n.masked_fill(n > 27, 1).clamp(min=0),
            lambda n: torch.where(n >= 28, 1, n).clamp(min=0),
        ],
        inclusive=lambda n: torch.where(n >= 27, 1, n).clamp(min=0),
    ),
    function_block(
        "padding_word",
        [lambda n: (n * (n != 29).long()).clamp(0, 31), lambda n: (n * (~(n == 29)).long()).clamp(0, 31)],
        other_word=lambda n: (n * (n != 30).long()).clamp(0, 31),
    ),
    function_block(
        "scramble",
        [lambda n: (n * 100_003).remainder(31), lambda n: (100_003 * n).remainder(31)],
        narrower=lambda n: (n.int() * 100_003).long().remainder(31),
    ),
]


def _rescale(x: torch.Tensor, limit: float, divisor: float):
    if x.max() > limit:
        x = x / divisor
    return x


with warnings.catch_warnings():
    warnings.simplefilter("ignore")
    _scripted_rescale = torch.jit.script(_rescale)


def rescaling(limit, divisor):
    """It branches on data. An export keeps both branches, in an If."""
    return lambda x: (_scripted_rescale if torch.jit.is_tracing() else _rescale)(x, limit, divisor)


BRANCHES = [
    function_block(
        "rescale_if_large",
        [rescaling(16.0, 255.0)],
        frozen=lambda x: x,
        other_divisor=rescaling(16.0, 128.0),
        other_limit=rescaling(200.0, 255.0),
    ),
]
