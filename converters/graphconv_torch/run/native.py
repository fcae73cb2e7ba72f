"""Runs a Program's calls with PyTorch's own kernels."""

import operator
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import torch

from graphconv.convert import Array, Graph, GraphconvError, Node, check_tensor, is_static, number, shape_text
from graphconv_torch.internals import has_schema, schema_of
from graphconv_torch.ops import find_rule
from graphconv_torch.ops.control import ON_NUMBERS
from graphconv_torch.program import Call, Program, Slot, TorchName, slots_in, substituted
from graphconv_torch.run.generators import OwnGenerators
from graphconv_torch.run.results import with_derived_nodes
from graphconv_torch.tensors import first_line, slot_of, to_array, to_tensor, torch_dtype

_OWN_OPS: dict[str, Callable[..., Any]] = {
    "higher_order.cond": lambda pred, true, false: [each.clone() for each in (true if _taken(pred) else false)],
    **{f"operator.{name}": getattr(operator, name) for name in ON_NUMBERS},
}


def _taken(pred: Any) -> bool:
    """On the meta device either branch gives the types."""
    return getattr(pred, "is_meta", False) or bool(pred)


def operator_of(call: Call) -> Any:
    if call.op in _OWN_OPS:
        return _OWN_OPS[call.op]
    if call.op in ("view", "_unsafe_view") and "size" in call.args:  # the strides of the original run are not kept
        return lambda self, size: self.reshape(size)
    namespace, _, name = call.op.rpartition(".")
    packet: Any = None if namespace == "higher_order" else getattr(getattr(torch.ops, namespace or "aten"), name, None)
    overloads = packet.overloads() if hasattr(packet, "overloads") else []
    if not overloads:
        raise GraphconvError(f"{call.op} is no op that PyTorch can run by itself; import the package that defines it")
    return getattr(packet, call.overload) if call.overload in overloads else packet


def native_arguments(call: Call, fetch: Callable[[Slot], Any], device: str) -> tuple[list[Any], dict[str, Any]]:
    """By position as far as the schema allows, since a decomposition has its own names for them."""
    named = {
        name: getattr(torch, each) if isinstance(each, TorchName) else substituted(each, fetch)
        for name, each in call.args.items()
    }
    if named.get("device") is not None:
        named["device"] = torch.device(device)
    target = operator_of(call)
    leading = []
    for name in schema_of(target).positional if has_schema(target) else named.copy() if call.op in _OWN_OPS else ():
        if name not in named:
            break
        leading.append(named.pop(name))
    return leading, named


def empty_on_meta(slot: Slot) -> torch.Tensor:
    return torch.empty([number(dim) for dim in slot.shape or ()], dtype=torch_dtype(slot.dtype), device="meta")


def execute(calls: Sequence[Call], source: Callable[[Slot], Any], device: str = "cpu") -> Iterator[list[Any]]:
    """Yield each call's results. `source` gives the tensors that no call makes, and each goes after its last use."""
    last_reader = {slot: call for call in calls for slot in slots_in(call.args.values())}
    live: dict[Slot, Any] = {}
    generators = OwnGenerators()

    def fetch(slot: Slot) -> Any:
        if slot not in live:
            live[slot] = source(slot)
        return live[slot]

    for call in calls:
        try:
            args, kwargs = native_arguments(call, fetch, device)
            result = generators.call(operator_of(call), args, kwargs)
        except (RuntimeError, TypeError, ValueError, LookupError, AttributeError, ArithmeticError) as error:
            where = "/".join((*(call.scope or ()), call.op))
            raise GraphconvError(f"{where} fails: {first_line(error)}") from error
        results = [each for each in (result if isinstance(result, list | tuple) else [result]) if each is not None]
        live.update((slot, each) for slot, each in zip(call.results, results, strict=False) if slot in last_reader)
        for slot in slots_in(call.args.values()):
            if last_reader[slot] is call:
                live.pop(slot, None)
        yield results


def run(
    program: Program, nodes: Sequence[Node], trusted: bool, graph: Graph, arrays: Sequence[Array]
) -> Iterator[tuple[Node, list[Array]]]:
    """The runner of a graph that was assembled from `program`."""
    given = dict(zip(program.inputs, arrays, strict=True))
    for call, node in zip(program.calls, nodes, strict=True):
        if node.uncounted and not trusted and not _is_known(call):
            raise GraphconvError(f"the op {call.op} could do anything; pass --trust to run {node.name}")
        for value in node.outputs:
            check_tensor(value)

    def source(slot: Slot) -> torch.Tensor:
        if slot in given:
            return to_tensor(given[slot], slot.dtype)
        stored = program.stored[slot]
        if stored.data is None:
            raise GraphconvError(f"there are no values for {stored.name or 'a constant'}")
        return to_tensor(stored.data(), slot.dtype)

    results = (
        [to_array(x) if torch.is_tensor(x) else np.array(x) for x in made] for made in execute(program.calls, source)
    )
    return with_derived_nodes(graph, arrays, nodes, results)


def _is_known(call: Call) -> bool:
    return find_rule(call.op) is not None


def retype(program: Program, shapes: Mapping[Slot, tuple[int, ...]]) -> None:
    """Give the inputs other shapes, and every other tensor the one that follows."""
    was = ", ".join(shape_text(slot.shape) for slot in shapes)
    refusal = f"the program was exported for {was}, and does not take {', '.join(map(shape_text, shapes.values()))}"
    if not all(_is_known(call) and all(is_static(slot.shape) for slot in call.results) for call in program.calls):
        raise GraphconvError(f"{refusal}; export it with dynamic_shapes")
    for slot, shape in shapes.items():
        slot.shape = shape
    try:
        for call, results in zip(program.calls, execute(program.calls, empty_on_meta, "meta"), strict=True):
            for slot, tensor in zip(call.results, results, strict=False):
                slot.shape = slot_of(tensor).shape
    except GraphconvError as error:
        raise GraphconvError(f"{refusal} ({error}); export it with dynamic_shapes") from error
    program.notes.append(f"The program was exported for {was}; sizes that its code worked out then stay as they were.")
