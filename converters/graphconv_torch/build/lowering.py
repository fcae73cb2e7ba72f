"""Spells one call in canonical kinds: by its rule, or else by the calls that PyTorch breaks it into."""

import importlib.util
from collections.abc import Mapping, Sequence
from typing import Any

from graphconv.convert import Emitter, GraphconvError, TensorType, UnknownError, Value, literal
from graphconv_torch.ops import at_the_cost_of, find_rule, operands, spell
from graphconv_torch.ops.sparse import at_sparse_cost, is_sparse
from graphconv_torch.program import Call, Program, Slot, slots_in, substituted

_MOST_DECOMPOSITIONS = 6
"""Some ops decompose into each other."""


def meaning_of(emit: Emitter, call: Call, args: Mapping[str, Any], depth: int = 0) -> Sequence[Value | None]:
    """`args` are the call's, with a Value for each Slot."""
    rule = find_rule(call.op)
    if rule is None:
        return _derived(emit, call, args, depth)
    if is_sparse(call):
        dense = Emitter()
        values = spell(dense, rule, args, [slot.type for slot in call.results])
        if sparse_results := at_sparse_cost(emit, dense, call, list(operands(args.values()))):
            return sparse_results
        emit.steps += dense.steps
        return values
    slots = (*call.results, *slots_in(call.args.values()))
    if call.views or not any(slot.quantization for slot in slots):
        return spell(emit, rule, args, [slot.type for slot in call.results])
    floats = {name: _dequantized(emit, call.args[name], each) for name, each in args.items()}
    types = [TensorType(slot.shape, "float32") if slot.quantization else slot.type for slot in call.results]
    return [
        emit("quantize", value, *map(literal, slot.quantization), to=slot.dtype)
        if value and slot.quantization
        else value
        for value, slot in zip(spell(emit, rule, floats, types), call.results, strict=False)
    ]


def _dequantized(emit: Emitter, slot: Any, argument: Any) -> Any:
    if isinstance(slot, list):
        return [_dequantized(emit, *pair) for pair in zip(slot, argument, strict=True)]
    if isinstance(slot, Slot) and slot.quantization and argument:
        return emit("dequantize", argument, *map(literal, slot.quantization))
    return argument


def _derived(emit: Emitter, call: Call, args: Mapping[str, Any], depth: int) -> Sequence[Value | None]:
    if depth < _MOST_DECOMPOSITIONS and not is_sparse(call) and importlib.util.find_spec("torch"):
        from graphconv_torch.build.decomposition import decompositions, is_pointwise

        inputs, results = list(operands(args.values())), [slot.type for slot in call.results]
        for program in decompositions(call):
            sketch = Emitter()
            try:
                values = _inlined(sketch, program, inputs, depth + 1)
            except GraphconvError:
                continue
            if _writes_through_views(program):
                return at_the_cost_of(emit, sketch, call.op, inputs, results)
            emit.steps += sketch.steps
            return values
        if is_pointwise(call):
            return emit.opaque(call.op, inputs, results, flops=Value(*results[0]).size)
    raise UnknownError(f"there is no rule for {call.op}")


def _inlined(emit: Emitter, program: Program, inputs: Sequence[Value], depth: int) -> list[Value | None]:
    values = dict(zip(program.inputs, inputs, strict=True))
    for slot, stored in program.stored.items():
        values[slot] = Value(slot.shape, slot.dtype, stored.role, data=stored.data)
    for call in program.calls:
        args = {name: substituted(each, values.__getitem__) for name, each in call.args.items()}
        made = (*meaning_of(emit, call, args, depth), *[None] * len(call.results))
        for slot, value in zip(call.results, made, strict=False):
            values[slot] = value or emit.opaque(call.op, list(operands(args.values())), [slot.type])[0]
    return [values[slot] for _, slot in program.outputs]


def _writes_through_views(program: Program) -> bool:
    shared = {slot for call in program.calls if call.views for slot in (call.views, *call.results)}
    return any(target in shared for call in program.calls for target in (call.writes or {}).values())
