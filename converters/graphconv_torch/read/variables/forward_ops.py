"""Finds the forward op of a backward node. Autograd names the node, and what it saves, after the op's schema."""

import re
from functools import cache
from typing import Any, NamedTuple

import torch

from graphconv_torch.internals import Parameter, is_composite, saved_names, schema_of, schema_parameters

_NO_GRADIENT = (
    "indices",
    "index",
    "mask",
    "condition",
    "running_mean",
    "running_var",
    "offsets",
    "attn_mask",
    "target",
    "weight_buf",
    "dropout_state",
)
"""Tensor arguments that may have no edge."""
_WORD_GAPS = (r"(?<=[A-Za-z])(?=[A-Z])", r"(?<=.)(?=[A-Z])", r"(?<=[a-z])(?=[A-Z\d])")
"""For `max_pool2d`, `smooth_l1_loss` and `grid_sampler_2d`."""
_SPECIAL = {"CopyBackwards": "Copy", "CopySlices": "WriteToView"}


class ForwardOp(NamedTuple):
    op: str
    overload: str
    parameters: tuple[Parameter, ...]
    """Empty for what is no ATen op, such as a custom Function."""


def forward_op(node: Any) -> ForwardOp:
    name = node.name().rpartition("::")[2]
    stem = _SPECIAL.get(name) or re.sub(r"Backward\d*$", "", name)
    if isinstance(node, torch.autograd.function.BackwardCFunction):
        return ForwardOp(f"function.{stem}", "", ())
    return _matching(stem, saved_names(node), len(node.next_functions))


@cache
def _matching(stem: str, saved: frozenset[str], edges: int) -> ForwardOp:
    spellings = [re.sub(gap, "_", stem).lower() for gap in _WORD_GAPS]
    packets = [getattr(torch.ops.aten, lead + name, None) for name in spellings for lead in ("", "_")]
    overloads = [getattr(packet, name) for packet in packets if packet for name in packet.overloads()]

    def fit(overload: Any) -> tuple[Any, ...]:
        parameters = schema_parameters(overload)
        return (
            len(differentiable(parameters, edges)) == edges or parameters[0].kind == "tensors",
            sum(each.name in saved for each in parameters),
            not is_composite(overload),
            -sum(each.required and each.name not in saved for each in parameters),
        )

    usable = [
        x for x in overloads if not schema_of(x).written and any("tensor" in p.kind for p in schema_parameters(x))
    ]
    if not usable:
        return ForwardOp(spellings[0], "", ())
    best = max(usable, key=fit)
    return ForwardOp(schema_of(best).op, schema_of(best).overload, schema_parameters(best))


def differentiable(parameters: tuple[Parameter, ...], edges: int) -> list[str]:
    """The tensor arguments that the node's edges stand for, in their order."""
    names = [each.name for each in parameters if each.kind == "tensor"]
    if any(each.kind == "tensors" for each in parameters[1:]):  # a list has one edge per tensor
        length = edges - sum(name not in _NO_GRADIENT for name in names)
        counts = {"tensor": 1, "tensors": length}
        return [x.name for x in parameters if x.name not in _NO_GRADIENT for _ in range(counts.get(x.kind, 0))]
    for name in _NO_GRADIENT:
        if len(names) > edges and name in names:
            names.remove(name)
    return names
