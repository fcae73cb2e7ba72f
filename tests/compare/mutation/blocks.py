"""A block of a net: its layers, the faithful ways to write it, and the mistakes that porters make in it."""

import copy
from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import nn

WIDTH = 8
"""Of the features, and of the channels."""


class Variant(NamedTuple):
    """One way to write a block."""

    forward: Callable
    """Takes the block's module and its input, and the padding mask if the block uses it."""
    edit: Callable | None = None
    """Changes the block's layers in place."""


class Block(NamedTuple):
    name: str
    layers: Callable[[], dict]
    faithful: list
    """Variants, or just their `forward`."""
    faults: dict
    uses_mask: bool = False


class BlockModule(nn.Module):
    def __init__(self, block, layers, variant):
        super().__init__()
        variant = variant if isinstance(variant, Variant) else Variant(variant)
        for name, layer in copy.deepcopy(layers).items():
            setattr(self, name, layer)
        self.function, self.uses_mask = variant.forward, block.uses_mask
        if variant.edit:
            with torch.no_grad():
                variant.edit(self)

    def forward(self, x, mask=None):
        return self.function(self, x, mask) if self.uses_mask else self.function(self, x)


def function_block(name, faithful, **faults):
    """A block without layers, from functions of one tensor."""

    def forward(function):
        return lambda module, x: function(x)

    return Block(name, dict, [*map(forward, faithful)], {key: forward(each) for key, each in faults.items()})


def trained(norm):
    """Give a normalisation the uneven parameters and statistics of a trained one."""
    for name, values in norm.state_dict().items():
        if name in ("weight", "running_var"):
            values.uniform_(0.5, 1.5)
        elif name in ("bias", "running_mean"):
            values.normal_(0, 0.3)
    return norm


def setting(layer, **attributes):
    """An edit that sets attributes of one layer."""

    def edit(module):
        for name, value in attributes.items():
            setattr(getattr(module, layer), name, value)

    return edit


def changing(name, change):
    """An edit that replaces one parameter with a function of it."""
    return lambda module: module.get_parameter(name).copy_(change(module.get_parameter(name).clone()))


def with_one_wrong(weight):
    weight.view(-1)[weight.numel() // 3] += 0.5
    return weight
