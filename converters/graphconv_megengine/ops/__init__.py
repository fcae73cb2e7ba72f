"""The rules that lower MegEngine's operators to canonical kinds. Those for traced modules are in `traced`.

A rule takes an Emitter, the operator's inputs and, by keyword, the settings that it reads. It returns the outputs.
"""

import re
from collections.abc import Mapping, Sequence
from typing import Any

from graphconv.convert import Emitter, OpTable, Value
from graphconv_megengine.ops import (
    convolution,
    counted,
    elementwise,
    indexing,
    layers,
    reduction,
    sampling,
    sequences,
    shapes,
    vision,
)
from graphconv_megengine.ops.support import Sliding

WITHOUT_EFFECT = {
    *("compute_mode", "data_type"),  # the precision in which sums are kept
    *("seed", "device", "dtype", "maxerr", "no_cache", "name", "is_const"),  # a result's dtype is stored with it
    *("affine", "embeding_size", "k_size", "v_size", "tensor_combination_type", "need_weights"),  # the inputs tell
}
"""The settings that a rule need not read."""

OPERATORS = OpTable(without_effect=WITHOUT_EFFECT)
for _family in (convolution, elementwise, indexing, layers, reduction, sampling, sequences, shapes, vision):
    OPERATORS.add(_family.RULES)
OPERATORS.add(counted.RULES, runs=False)

_FOR_ONE_AXIS = re.compile(r"(\w+)_(?:[dhw]|height|width|dim\d)")


def lower_operator(
    emit: Emitter, op: str, inputs: Sequence[Value], params: Mapping[str, Any]
) -> Sequence[Value | None]:
    return lower(emit, OPERATORS, op, inputs, _grouped(params))


def lower(
    emit: Emitter, table: OpTable, op: str, inputs: Sequence[Any], params: Mapping[str, Any]
) -> Sequence[Value | None]:
    """The outputs of an op that `table` has."""
    lowering = table.lowering(op, inputs, params)
    assert lowering is not None
    results = lowering(emit)
    return [results] if isinstance(results, Value) else results


def _grouped(params: Mapping[str, Any]) -> dict[str, Any]:
    """The settings with each family as one: `window_h` and `window_w` become the pair `window`."""
    grouped: dict[str, Any] = {}
    for name, value in sorted(params.items()):  # the axes' suffixes sort as the axes do
        if match := _FOR_ONE_AXIS.fullmatch(name):
            grouped[match[1]] = (*grouped.get(match[1], ()), value)
        else:
            grouped[name] = value
    if "stride" in grouped and "pad" in grouped:
        strides = grouped.pop("stride")
        grouped["sliding"] = Sliding(strides, grouped.pop("pad"), grouped.pop("dilate", (1,) * len(strides)))
    if "qproj_size" in grouped:
        grouped["proj_sizes"] = {letter: grouped.pop(f"{letter}proj_size", 0) for letter in "qkvo"}
        grouped["biases"] = {letter: grouped.pop(f"{letter}bias", False) for letter in "qkvo"}
    return grouped
