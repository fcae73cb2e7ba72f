"""Runs a Program's calls with PyTorch's own kernels."""

import itertools
import operator
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import nullcontext
from functools import cache
from typing import Any, TypeAlias

import numpy as np
import torch

from graphconv.convert import (
    Array,
    Graph,
    GraphconvError,
    Node,
    Shape,
    Timing,
    check_tensor,
    is_integer,
    is_static,
    number,
    shape_text,
)
from graphconv_torch.internals import has_schema, schema_of
from graphconv_torch.ops import rule_name
from graphconv_torch.ops.control import ON_NUMBERS
from graphconv_torch.program import Body, Call, Program, Slot, TorchName, all_calls, slots_in, substituted
from graphconv_torch.run.generators import OwnGenerators
from graphconv_torch.run.results import with_derived_nodes
from graphconv_torch.run.timing import Stopwatch, timing_of
from graphconv_torch.tensors import first_line, to_array, to_tensor, torch_dtype

Fetch: TypeAlias = Callable[[Slot], Any]
Observer: TypeAlias = Callable[[Call, list[Any]], None]
"""Gets each call that has run, in the bodies of branches and loops too, with its results."""

_OWN_OPS: dict[str, Callable[..., Any]] = {f"operator.{name}": getattr(operator, name) for name in ON_NUMBERS}
_REFUSALS = (RuntimeError, TypeError, ValueError, LookupError, AttributeError, ArithmeticError)
"""How PyTorch refuses the arguments of an op."""


def operator_of(call: Call) -> Any:
    if call.op in _OWN_OPS:
        return _OWN_OPS[call.op]
    if call.op in ("view", "_unsafe_view") and "size" in call.args:  # the strides of the original run are not kept
        return lambda self, size: self.reshape(size)
    if call.op == "histc" and is_integer(call.results[0].dtype):  # a CPU counts only floats, unlike the meta device
        return lambda self, **bins: torch.histc(self.double(), **bins).to(self.dtype)
    namespace, _, name = call.op.rpartition(".")
    packet: Any = None if namespace == "higher_order" else getattr(getattr(torch.ops, namespace or "aten"), name, None)
    overloads = packet.overloads() if hasattr(packet, "overloads") else []
    if not overloads:
        raise GraphconvError(f"{call.op} is no op that PyTorch can run by itself; import the package that defines it")
    return getattr(packet, call.overload) if call.overload in overloads else packet


def native_arguments(call: Call, fetch: Fetch, device: str) -> tuple[list[Any], dict[str, Any]]:
    """By position as far as the schema allows, since a decomposition has its own names for them."""
    named = {
        name: getattr(torch, each) if isinstance(each, TorchName) else substituted(each, fetch)
        for name, each in call.args.items()
    }
    if named.get("device") is not None:
        named["device"] = torch.device(device)
    if call.op in _OWN_OPS:
        return list(named.values()), {}
    target = operator_of(call)
    positional = schema_of(target).positional if has_schema(target) else ()
    return [named.pop(name) for name in list(itertools.takewhile(named.__contains__, positional))], named


def empty_on_meta(slot: Slot) -> torch.Tensor:
    return torch.empty([number(dim) for dim in slot.shape or ()], dtype=torch_dtype(slot.dtype), device="meta")


class Executor:
    def __init__(
        self, device: str = "cpu", observe: Observer | None = None, stopwatch: Stopwatch | None = None
    ) -> None:
        self._stopwatch = stopwatch
        self._device = device
        self._observe = observe
        self._generators = OwnGenerators()

    def run(self, calls: Sequence[Call], source: Fetch) -> Iterator[list[Any]]:
        """Yield each call's results. `source` gives the tensors that no call makes. Each goes after its last use."""
        last_reader = {slot: call for call in calls for slot in slots_in(call.args.values())}
        live: dict[Slot, Any] = {}

        def fetch(slot: Slot) -> Any:
            if slot not in live:
                live[slot] = source(slot)
            return live[slot]

        for call in calls:
            results = self._call(call, fetch)
            live.update(pair for pair in zip(call.results, results, strict=False) if pair[0] in last_reader)
            for slot in slots_in(call.args.values()):
                if last_reader[slot] is call:
                    live.pop(slot, None)
            yield results

    def _call(self, call: Call, fetch: Fetch) -> list[Any]:
        try:
            if call.bodies:
                result = self._loop(call, fetch) if call.bodies[0].inputs else self._cond(call, fetch)
            else:
                op, (args, kwargs) = operator_of(call), native_arguments(call, fetch, self._device)
                with self._stopwatch.timing(call) if self._stopwatch else nullcontext():
                    result = self._generators.call(op, args, kwargs)
        except _REFUSALS as error:
            where = "/".join((*(call.scope or ()), call.op))
            raise GraphconvError(f"{where} fails: {first_line(error)}") from error
        results = [each for each in (result if isinstance(result, list | tuple) else [result]) if each is not None]
        if self._observe:
            self._observe(call, results)
        return results

    def _cond(self, call: Call, fetch: Fetch) -> list[Any]:
        then, otherwise = call.bodies
        if self._device == "meta":  # there is no condition to read, and both branches need their types
            self._body(otherwise, [], fetch)
            return self._body(then, [], fetch)
        return self._body(then if fetch(call.args["pred"]) else otherwise, [], fetch)

    def _loop(self, call: Call, fetch: Fetch) -> list[Any]:
        (body,), trips = call.bodies, call.args["trips"]
        state, rows = substituted(call.args["state"], fetch), []
        for iteration in itertools.count() if trips is None else range(trips):
            going, *results = self._body(body, [iteration, True, *state], fetch)
            state = results[: len(state)]
            rows.append(results[len(state) :])
            if not going:
                break
        return [*state, *map(torch.stack, zip(*rows, strict=True))]

    def _body(self, body: Body, inputs: Sequence[Any], outer: Fetch) -> list[Any]:
        values = dict(zip(body.inputs, inputs, strict=True))

        def fetch(slot: Slot) -> Any:
            return values[slot] if slot in values else outer(slot)

        for call in body.calls:
            values.update(zip(call.results, self._call(call, fetch), strict=False))
        return [each.clone() if torch.is_tensor(each) else each for each in map(fetch, body.outputs)]


def run(
    program: Program, nodes: Sequence[Node], trusted: bool, graph: Graph, arrays: Sequence[Array]
) -> Iterator[tuple[Node, list[Array]]]:
    """The runner of a graph that was assembled from `program`."""
    _check_safe(program, graph, trusted)
    made = Executor().run(program.calls, _source(program, arrays))
    results = ([to_array(x) if torch.is_tensor(x) else np.array(x) for x in each] for each in made)
    return with_derived_nodes(graph, arrays, nodes, results)


def profile(program: Program, nodes: Sequence[Node], trusted: bool, graph: Graph, arrays: Sequence[Array]) -> Timing:
    """The weights are loaded once, and not timed. A branch or a loop is charged with the time of its bodies."""
    _check_safe(program, graph, trusted)
    source = cache(_source(program, arrays))

    def run_all(stopwatch: Stopwatch | None) -> None:
        for _ in Executor(stopwatch=stopwatch).run(program.calls, source):
            pass

    def by_node(stopwatch: Stopwatch) -> dict[Node, float]:
        run_all(stopwatch)
        seconds, pairs = stopwatch.seconds(), zip(program.calls, nodes, strict=True)
        return {node: sum(seconds.get(each, 0.0) for each in all_calls([call])) for call, node in pairs}

    def whole(stopwatch: Stopwatch) -> None:
        with stopwatch.timing(None):
            run_all(None)

    return timing_of(by_node, whole)


def _check_safe(program: Program, graph: Graph, trusted: bool) -> None:
    """An op that is counted has a rule or breaks up into ops that have one, so it only computes."""
    unknown = {call.op for call in all_calls(program.calls) if not call.bodies and rule_name(call.op) is None}
    for node in graph.nodes:
        if node.uncounted and node.op in unknown and not trusted:
            raise GraphconvError(f"the op {node.op} could do anything; pass --trust to run {node.name}")
        if node.inputs or node.steps:
            for value in node.outputs:
                check_tensor(value)


def _source(program: Program, arrays: Sequence[Array]) -> Fetch:
    given = dict(zip(program.inputs, arrays, strict=True))

    def source(slot: Slot) -> Any:
        if slot in given:
            return to_tensor(given[slot], slot.dtype)
        stored = program.stored[slot]
        if stored.data is None:
            raise GraphconvError(f"there are no values for {stored.name or 'a constant'}")
        return stored.data().item() if slot.is_number else to_tensor(stored.data(), slot.dtype)

    return source


def describe_run(program: Program, trusted: bool, graph: Graph, arrays: Sequence[Array]) -> None:
    """Give the program's tensors the sizes that they have in a run, and its calls their numbers of runs."""
    _check_safe(program, graph, trusted)
    runs: Counter[Call] = Counter()
    shapes: dict[Slot, set[Shape]] = {}

    def observe(call: Call, results: list[Any]) -> None:
        runs[call] += 1
        for slot, result in zip(call.results, results, strict=False):
            shapes.setdefault(slot, set()).add(tuple(getattr(result, "shape", ())))

    for _ in Executor(observe=observe).run(program.calls, _source(program, arrays)):
        pass
    for call in all_calls(program.calls):
        call.repeats = runs[call]
    for slot, seen in shapes.items():
        if len(seen) == 1:  # a size that changes from trip to trip stays unknown
            (slot.shape,) = seen


def retype(program: Program, shapes: Mapping[Slot, Shape]) -> None:
    """Give the inputs other shapes, and every other tensor the one that follows."""
    was = ", ".join(shape_text(slot.shape) for slot in shapes)
    refusal = f"the program was exported for {was}, and does not take {', '.join(map(shape_text, shapes.values()))}"
    if not all(map(_can_be_retyped, all_calls(program.calls))):
        raise GraphconvError(f"{refusal}; export it with dynamic_shapes")
    for slot, shape in shapes.items():
        slot.shape = shape

    def observe(call: Call, results: list[Any]) -> None:
        for slot, result in zip(call.results, results, strict=False):
            slot.shape = tuple(getattr(result, "shape", ()))

    try:
        for _ in Executor("meta", observe).run(program.calls, empty_on_meta):
            pass
    except GraphconvError as error:
        raise GraphconvError(f"{refusal} ({error}); export it with dynamic_shapes") from error
    program.notes.append(f"The program was exported for {was}; sizes that its code worked out then stay as they were.")


def _can_be_retyped(call: Call) -> bool:
    is_cond = bool(call.bodies) and not call.bodies[0].inputs
    return (is_cond or rule_name(call.op) is not None) and all(is_static(slot.shape) for slot in call.results)
