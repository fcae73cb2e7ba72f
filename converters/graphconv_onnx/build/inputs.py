"""Binds a net's inputs. Exporters of decoders name a dimension by a sum of others, such as `past_length + 1`."""

import re
from collections.abc import Mapping, Sequence

from graphconv.convert import Dim, InputBinding, LoadOptions, Symbol, substitute, symbol
from graphconv_onnx.read.model import Info


def bind_inputs(inputs: Sequence[Info], options: LoadOptions) -> InputBinding:
    binding = InputBinding([(info.name, info.type) for info in inputs], options)
    still_open = {dim for each in binding.types for dim in each.shape or () if isinstance(dim, Symbol)}
    sums = {dim: total for dim in still_open if (total := _sum_in_name(dim, binding.sizes)) is not None}
    binding.sizes.update(sums)
    for index, each in enumerate(binding.types):
        if sums and each.shape:
            binding.types[index] = each._replace(shape=tuple(substitute(dim, sums) for dim in each.shape))
    return binding


def _sum_in_name(dim: Symbol, sizes: Mapping[Symbol, Dim]) -> int | None:
    """The number that the name stands for, if it is a sum and all its terms are bound."""
    terms = [term.strip() for term in str(dim).split("+")]
    total = sum(int(term) if re.fullmatch("[0-9]{1,9}", term) else substitute(symbol(term), sizes) for term in terms)
    return total if len(terms) > 1 and isinstance(total, int) else None
