"""The rules that lower nnabla's functions to canonical kinds.

A rule takes the emitter, then the function's inputs by position, and its arguments by keyword.
"""

from collections.abc import Sequence
from functools import partial
from typing import Any

from graphconv.convert import (
    MAX_RANK,
    Dim,
    Emitter,
    Lowering,
    OpTable,
    Results,
    TensorType,
    Value,
    check_limit,
    is_float,
)
from graphconv_nnabla.ops import (
    arithmetic,
    arrays,
    counted,
    indexing,
    layers,
    losses,
    normalization,
    pooling,
    quantization,
    recurrent,
)
from graphconv_nnabla.read.network import Function
from graphconv_nnabla.read.signatures import SIGNATURES
from graphconv_nnabla.read.usage import REARRANGING, index_places

_WITHOUT_EFFECT = frozenset(("inplace", "seed", "ste_fine_grained", "decay_rate", "comm", "selection_algorithm"))
"""Arguments that concern memory, gradients or later steps of training."""
_KEEP_TYPES = REARRANGING | {"Mod2", "BitShift"}
_NEEDED = {type: signature.keys() - _WITHOUT_EFFECT for type, signature in SIGNATURES.items()}

OPS = OpTable(without_effect=_WITHOUT_EFFECT)
for _family in (arithmetic, arrays, indexing, layers, losses, normalization, pooling, quantization, recurrent):
    OPS.add(_family.RULES)
OPS.add(counted.RULES, runs=False)


def lowering_of(
    function: Function, inputs: Sequence[Value], stored: Sequence[TensorType], batch: Dim
) -> Lowering | None:
    """`stored` is what the network says of the function's outputs."""
    return partial(_lower, function, inputs, stored, batch) if function.type in OPS else None


def _lower(
    function: Function, inputs: Sequence[Value], stored: Sequence[TensorType], batch: Dim, emit: Emitter
) -> Results:
    needed = _NEEDED.get(function.type, set())
    if absent := needed - function.args.keys():
        return counted.from_shapes(emit, function.type, inputs, stored, sorted(absent))
    # Some rules hand all their arguments on to another, so one that nnabla 1.39 lacks is held back here.
    if unknown := function.args.keys() - needed - _WITHOUT_EFFECT:
        emit.cost_only(f"there is no NumPy rule for {function.type} with {', '.join(sorted(unknown))}")
    args = _with_batch(function.type, {name: function.args[name] for name in needed}, batch)
    _check_lengths(function.type, inputs, args)
    lowering = OPS.lowering(function.type, _operands(emit, function, inputs), args, stored=stored)
    assert lowering is not None
    return lowering(emit)


def _check_lengths(type: str, inputs: Sequence[Value], args: dict[str, Any]) -> None:
    """Lists have an entry or two for each axis, and some rules take time by the square of their length."""
    for name, value in args.items():
        if isinstance(value, list):
            check_limit(len(value), 2 * MAX_RANK, f"the length of the argument {name} of a {type}")
    if type in ("Meshgrid", "Einsum"):
        check_limit(len(inputs), MAX_RANK, f"the number of inputs of a {type}")


def _operands(emit: Emitter, function: Function, inputs: Sequence[Value]) -> Sequence[Value]:
    """nnabla computes in floats whatever a variable holds, but for indices and `_KEEP_TYPES`."""
    if function.type in _KEEP_TYPES or function.type in counted.RULES:
        return inputs
    indices = index_places(function)
    return [x if is_float(x.dtype) or at in indices else emit.cast(x, "float32") for at, x in enumerate(inputs)]


def _with_batch(type: str, args: dict[str, Any], batch: Dim) -> dict[str, Any]:
    """A shape's leading -1 is the batch size. A Reshape with no other -1 can work it out, and then always fits."""
    first, *rest = args.get("shape") or [0]
    if first != -1 or (type == "Reshape" and -1 not in rest):
        return args
    return {**args, "shape": [batch, *rest]}
