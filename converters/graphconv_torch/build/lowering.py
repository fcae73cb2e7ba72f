"""Lowers one call to canonical kinds: by its rule, or else by the calls that PyTorch breaks it into."""

import importlib.util
from collections.abc import Mapping, Sequence
from typing import Any

from graphconv.convert import Emitter, Exactness, ShapeError, TensorType, UnknownError, Value, literal
from graphconv_torch.ops import lower, operands, rule_name
from graphconv_torch.ops.sparse import at_sparse_cost, is_sparse
from graphconv_torch.program import Call, Program, Slot, slots_in, substituted

_MOST_DECOMPOSITIONS = 6
"""Some ops decompose into each other."""
_RESHAPES = frozenset({"view", "reshape", "_unsafe_view", "unflatten"})
_OPERANDS = frozenset({"self", "other", "exponent", "value", "fill_value", "s", "min", "max", "arg0", "arg1"})
"""The arguments that a rule takes as a tensor or as a number alike."""
_BOUNDED = frozenset({"slice", "select", "narrow", "arange"})


def lower_call(emit: Emitter, call: Call, args: Mapping[str, Any], depth: int = 0) -> Sequence[Value | None]:
    """`args` are the call's, with a Value for each Slot."""
    name = rule_name(call.op)
    if name is None:
        return _by_decomposition(emit, call, args, depth)
    slots = (*call.results, *slots_in(call.args.values()))
    if any(slot.is_number for slot in slots):
        _check_numbers(emit, name, call)
    if is_sparse(call):
        return _on_sparse(emit, name, call, args)
    if any(slot.quantization for slot in slots) and not call.views:
        return _on_quantized(emit, name, call, args)
    return lower(emit, name, args, [slot.type for slot in call.results])


def _check_numbers(emit: Emitter, name: str, call: Call) -> None:
    """An exported program can pass a number that the data decides where a step needs a fixed one."""
    for argument, given in call.args.items():
        is_allowed = argument in _OPERANDS or name in _RESHAPES or name in _BOUNDED
        if is_allowed or not any(slot.is_number for slot in slots_in([given])):
            continue
        reason = f"its argument {argument} is not known before the net runs"
        if argument not in ("size", "split_sizes", "split_size", "output_size"):  # the result's type has those
            raise UnknownError(reason)
        emit.cost_only(reason)


def _on_sparse(emit: Emitter, name: str, call: Call, args: Mapping[str, Any]) -> Sequence[Value | None]:
    dense = Emitter()
    values = lower(dense, name, args, [slot.type for slot in call.results])
    if results := at_sparse_cost(emit, dense, call, list(operands(args.values()))):
        return results
    _take_over(emit, dense)
    return values


def _on_quantized(emit: Emitter, name: str, call: Call, args: Mapping[str, Any]) -> Sequence[Value | None]:
    """The float op, between steps that dequantise its inputs and quantise its results."""
    floats = {key: _dequantized(emit, call.args[key], each) for key, each in args.items()}
    types = [TensorType(slot.shape, "float32") if slot.quantization else slot.type for slot in call.results]
    results = []
    for value, slot in zip(lower(emit, name, floats, types), call.results, strict=False):
        if value and slot.quantization:
            value = emit("quantize", value, *map(literal, slot.quantization), to=slot.dtype)
        results.append(value)
    return results


def _dequantized(emit: Emitter, slot: Any, argument: Any) -> Any:
    if isinstance(slot, list):
        return [_dequantized(emit, *pair) for pair in zip(slot, argument, strict=True)]
    if isinstance(slot, Slot) and slot.quantization and argument:
        return emit("dequantize", argument, *map(literal, slot.quantization))
    return argument


def _by_decomposition(emit: Emitter, call: Call, args: Mapping[str, Any], depth: int) -> Sequence[Value | None]:
    if depth < _MOST_DECOMPOSITIONS and not is_sparse(call) and importlib.util.find_spec("torch"):
        from graphconv_torch.build.decomposition import decompositions, is_pointwise

        inputs, results = list(operands(args.values())), [slot.type for slot in call.results]
        for program in decompositions(call):
            attempt = Emitter()
            try:
                values = _inlined(attempt, program, inputs, depth + 1)
            except (UnknownError, ShapeError):
                continue
            _take_over(emit, attempt)
            if _writes_through_views(program):
                emit.cost_only(f"there is no NumPy rule for {call.op}")
            return values
        if is_pointwise(call):
            return emit.opaque(call.op, inputs, results, flops=Value(*results[0]).size)
    raise UnknownError(f"there is no rule for {call.op}")


def _take_over(emit: Emitter, attempt: Emitter) -> None:
    emit.steps += attempt.steps
    if attempt.inexact:
        (emit.approximate if attempt.exactness is Exactness.APPROXIMATE else emit.cost_only)(attempt.inexact)


def _inlined(emit: Emitter, program: Program, inputs: Sequence[Value], depth: int) -> list[Value | None]:
    values = dict(zip(program.inputs, inputs, strict=True))
    for slot, stored in program.stored.items():
        values[slot] = Value(slot.shape, slot.dtype, stored.role, data=stored.data)
    read = {slot for call in program.calls for slot in slots_in(call.args.values())}
    read.update(slot for _, slot in program.outputs)
    for call in program.calls:
        args = {name: substituted(each, values.__getitem__) for name, each in call.args.items()}
        made = dict(zip(call.results, lower_call(emit, call, args, depth), strict=False))
        for slot in call.results:
            if slot in read or made.get(slot):
                values[slot] = made.get(slot) or emit.opaque(call.op, list(operands(args.values())), [slot.type])[0]
    return [values[slot] for _, slot in program.outputs]


def _writes_through_views(program: Program) -> bool:
    shared = {slot for call in program.calls if call.views for slot in (call.views, *call.results)}
    return any(target in shared for call in program.calls for target in (call.writes or {}).values())
