"""What each nnabla function means in canonical kinds.

A rule takes the emitter, then the function's inputs by position and its arguments by keyword. It names every
argument that affects the result, so one that it has never heard of leaves the function uncounted, not miscounted.
"""

from collections.abc import Sequence
from typing import Any

from graphconv.convert import Meaning
from graphconv.errors import ShapeError
from graphconv.ir import TensorType, Value
from graphconv.ir.dtypes import is_float
from graphconv.ir.limits import MAX_RANK, check_limit
from graphconv.ops import Emitter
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
from graphconv_nnabla.ops.support import Rule
from graphconv_nnabla.read.network import Function
from graphconv_nnabla.read.signatures import SIGNATURES
from graphconv_nnabla.read.usage import REARRANGING, index_places

_FAMILIES = (arithmetic, arrays, indexing, layers, losses, normalization, pooling, quantization, recurrent)
RULES: dict[str, Rule] = {type: rule for family in _FAMILIES for type, rule in family.RULES.items()}
COUNTED_ONLY = counted.COSTS

_NO_EFFECT = frozenset(
    ("inplace", "seed", "ste_fine_grained", "decay_rate", "comm", "inq_iterations", "selection_algorithm")
)
"""Arguments that concern memory, gradients or later steps of training."""
_KEEP_TYPES = REARRANGING | {"Mod2", "BitShift"}
_NEEDED = {type: signature.keys() - _NO_EFFECT for type, signature in SIGNATURES.items()}


def meaning_of(function: Function, inputs: Sequence[Value], types: Sequence[TensorType], batch: int) -> Meaning | None:
    """`types` are what is stored of the outputs."""
    if function.type not in RULES and function.type not in COUNTED_ONLY:
        return None

    def meaning(emit: Emitter) -> Any:
        if absent := _NEEDED.get(function.type, set()) - function.args.keys():
            return counted.from_shapes(emit, function.type, inputs, types, sorted(absent))
        args = {name: value for name, value in function.args.items() if name not in _NO_EFFECT}
        _check_lengths(function.type, inputs, args)
        if function.type in COUNTED_ONLY:
            return counted.from_costs(emit, function.type, inputs, types, args)
        if function.type == "Split" and inputs[0].dims[args["axis"]] != len(types):
            raise ShapeError(f"it has {len(types)} outputs, which is not the length of the axis that it splits")
        return RULES[function.type](emit, *_operands(emit, function, inputs), **_with_batch(function.type, args, batch))

    return meaning


def _check_lengths(type: str, inputs: Sequence[Value], args: dict[str, Any]) -> None:
    """Lists have an entry or two for each axis, and some rules take time by the square of their length."""
    for name, value in args.items():
        if isinstance(value, list):
            check_limit(len(value), 2 * MAX_RANK, f"the length of the argument {name} of a {type}")
    if type in ("Meshgrid", "Einsum"):
        check_limit(len(inputs), MAX_RANK, f"the number of inputs of a {type}")


def _operands(emit: Emitter, function: Function, inputs: Sequence[Value]) -> Sequence[Value]:
    """nnabla computes in floats whatever a variable holds, but for indices and `_KEEP_TYPES`."""
    if function.type in _KEEP_TYPES:
        return inputs
    indices = index_places(function)
    return [x if is_float(x.dtype) or at in indices else emit.cast(x, "float32") for at, x in enumerate(inputs)]


def _with_batch(type: str, args: dict[str, Any], batch: int) -> dict[str, Any]:
    """A shape's leading -1 is the batch size. A Reshape with no other -1 can work it out, and then always fits."""
    first, *rest = args.get("shape") or [0]
    if first != -1 or (type == "Reshape" and -1 not in rest):
        return args
    return {**args, "shape": [batch, *rest]}
