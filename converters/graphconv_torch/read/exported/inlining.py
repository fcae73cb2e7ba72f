"""From a Listing to a Program: gives the sizes their values, inlines nested graphs, and finds the shared memory."""

from collections import Counter
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np

from graphconv.convert import MAX_NESTING, UNKNOWN, Dim, GraphconvError, Role, Scope, check_limit
from graphconv_torch.program import Body, Call, Program, Slot, Stored, slots_in
from graphconv_torch.read.exported.aliasing import is_contiguous, is_view, writes_first_argument
from graphconv_torch.read.exported.listing import Described, Entry, Export, Listing, Name
from graphconv_torch.read.exported.sizes import Sizes

_WRAPPERS = "wrap wrap_with_set_grad_enabled wrap_with_autocast tag_activation_checkpoint invoke_subgraph hints_wrapper"
_INLINED = {f"higher_order.{name}" for name in (*_WRAPPERS.split(), "executorch_call_delegate")}


@dataclass
class _Frame:
    """One listing while it is inlined."""

    listing: Listing
    calls: list[Call]
    """Where its calls go: to the program, or to the body of a branch or a loop."""
    outer: Scope | None = None
    """The scope of the op that holds it."""
    group: Scope = ()
    """What it adds to that."""
    repeats: Dim = 1
    depth: int = 0
    stops_gradients: bool = False
    values: dict[str, Any] = field(default_factory=dict)
    deferred: dict[str, Entry] = field(default_factory=dict)
    """The entries that make a number from data. They are only drawn if an op reads it."""

    def scope(self, inner: Scope | None) -> Scope | None:
        if not self.group:
            return self.outer if inner is None else inner
        outer, inner = self.outer or (), inner or ()
        below_outer = inner[len(outer) :] if inner[: len(outer)] == outer else inner
        return outer + self.group + below_outer


class Inliner:
    def __init__(self, sizes: Sizes, numeric_sizes: Sizes) -> None:
        """`sizes` may keep symbols. `numeric_sizes` then still tell which tensors are contiguous."""
        self._program = Program()
        self._sizes = sizes
        self._numeric_sizes = numeric_sizes
        self._stored: dict[Hashable, Slot] = {}
        self._described: dict[Slot, Described] = {}
        self._groups: Counter[str] = Counter()

    def program_of(self, export: Export) -> Program:
        listing, program = export.listing, self._program
        inputs = {name: self._slot(listing, name) for name in listing.inputs if name in listing.tensors}
        program.inputs = {slot: name for name, slot in inputs.items()}
        outputs = self._inline(_Frame(listing, program.calls), [inputs.get(name) for name in listing.inputs])
        program.outputs = [pair for pair in zip(export.output_names(), outputs, strict=True) if type(pair[1]) is Slot]
        return program

    def _slot(self, listing: Listing, name: str) -> Slot:
        described = listing.tensors.get(name)
        if described is None:
            return Slot((), listing.number_dtypes.get(name), is_number=True)
        slot = Slot(self._sizes.shape(described.shape), described.dtype)
        slot.entries = UNKNOWN if described.is_sparse else None
        self._described[slot] = described
        return slot

    def _inline(self, frame: _Frame, operands: Sequence[Any]) -> list[Any]:
        check_limit(frame.depth, MAX_NESTING, "the depth of nested graphs")
        listing = frame.listing
        frame.values.update(pair for pair in zip(listing.inputs, operands, strict=False) if pair[1] is not None)
        for name, (key, stored) in listing.stored.items():
            if key not in self._stored:
                self._stored[key] = self._slot(listing, name)
                self._program.stored[self._stored[key]] = stored._replace(within=frame.group)
            frame.values[name] = self._stored[key]
        for entry in listing.entries:
            if any(name in listing.tensors for name in entry.results):
                self._add(entry, frame)
            else:
                frame.deferred.update(dict.fromkeys(entry.results, entry))
        return [self._resolve(output, frame) for output in listing.outputs]

    def _resolve(self, argument: Any, frame: _Frame) -> Any:
        if isinstance(argument, list):
            return [self._resolve(each, frame) for each in argument]
        if not isinstance(argument, Name):
            return self._sizes.value(argument)
        if argument.name not in frame.values:
            if (number := self._sizes.value(frame.listing.numbers.get(argument.name))) is not None:
                return number
            if argument.name not in frame.deferred:
                raise GraphconvError(f"an op reads {argument.name}, which nothing before it makes")
            self._add(frame.deferred.pop(argument.name), frame)
        return frame.values[argument.name]

    def _add(self, entry: Entry, frame: _Frame) -> None:
        args = {name: self._resolve(each, frame) for name, each in entry.args.items()}
        results = [self._slot(frame.listing, name) for name in entry.results]
        scope = frame.scope(entry.scope)
        call = Call(entry.op, entry.overload, args, results, scope, repeats=frame.repeats, location=entry.location)
        call.stops_gradients = frame.stops_gradients
        for module_scope, name in entry.modules:
            if module_scope is not None and (not frame.group or len(module_scope) > len(frame.outer or ())):
                self._program.classes[frame.scope(module_scope) or ()] = name
        if any(isinstance(each, Listing) for each in args.values()):
            results = self._add_higher_order(call, frame)
        else:
            self._find_aliases(call, [frame.values[out.name] for out in entry.outs if out.name in frame.values])
            frame.calls.append(call)
        frame.values.update(zip(entry.results, results, strict=False))

    def _find_aliases(self, call: Call, outs: Sequence[Slot]) -> None:
        first = next(iter(call.args.values()), None)
        if outs:
            call.writes = dict(zip(call.results, outs, strict=False))
        elif type(first) is Slot and writes_first_argument(call.op):
            call.writes = {call.results[0]: first}
        elif type(first) is Slot and is_view(call, first, self._is_contiguous):
            call.views = first

    def _is_contiguous(self, slot: Slot) -> bool:
        described = self._described.get(slot, Described((), None))
        shape, strides = (self._numeric_sizes.shape(sizes) or () for sizes in (described.shape, described.strides))
        return is_contiguous(shape, strides)

    def _add_higher_order(self, call: Call, frame: _Frame) -> list[Any]:
        """Add an op that holds graphs, and return its results."""
        given = list(call.args.values())
        listings = [each for each in given if isinstance(each, Listing)]
        last_listing = max(index for index, each in enumerate(given) if isinstance(each, Listing))
        groups = [each if isinstance(each, list) else [each] for each in given[last_listing + 1 :]]
        operands = [operand for group in groups for operand in group if type(operand) is not str]
        kind = call.op.rpartition(".")[2]
        if call.op in _INLINED:
            inner = self._inner_frame(frame, call, listings[0], listings[0].label)
            if kind == "wrap_with_set_grad_enabled":
                inner.stops_gradients = not given[0]
            return self._inline(inner, operands)
        if kind == "cond" and isinstance(given[0], int):
            return self._inline(self._inner_frame(frame, call, listings[0 if given[0] else 1], ""), operands)
        call.args = {"inputs": list(slots_in(given))}
        body = partial(self._body, frame, call)
        if kind == "cond":
            call.args["pred"] = given[0]
            call.bodies = [body(listings[0], "true", UNKNOWN, operands), body(listings[1], "false", UNKNOWN, operands)]
        elif kind == "while_loop":
            self._as_while_loop(call, body, listings, groups[0], operands[len(groups[0]) :])
        elif kind in ("map_impl", "scan"):
            state, stacks = groups[:2] if kind == "scan" else ([], groups[0])
            self._as_scan(call, body, listings[0], state, stacks, operands[len(state) + len(stacks) :])
        frame.calls.append(call)
        return call.results

    def _as_while_loop(
        self, call: Call, body: Callable[..., Body], listings: Sequence[Listing], first: list[Any], extra: list[Any]
    ) -> None:
        """Each trip runs the test, and then the body if the test holds. The last trip leaves the state as it is."""
        inputs = self._loop_inputs(call, first, None)
        state = inputs[2:]
        test = body(listings[0], "test", UNKNOWN, [*state, *extra])
        step = body(listings[1], "body", UNKNOWN, [*state, *extra])
        args = {"inputs": [*state, *slots_in(extra)], "pred": test.outputs[0]}
        choice = Call("higher_order.cond", "", args, [replace(slot) for slot in state], step.scope, repeats=UNKNOWN)
        choice.bodies = [step, Body([], [], state, step.scope)]
        call.bodies = [Body(inputs, [*test.calls, choice], [test.outputs[0], *choice.results], test.scope)]

    def _as_scan(
        self, call: Call, body: Callable[..., Body], listing: Listing, first: Any, stacks: list[Slot], extra: list[Any]
    ) -> None:
        """Each trip takes one row of each stack. A `map` is a scan without a state."""
        trips = (stacks[0].shape or (UNKNOWN,))[0]
        inputs = self._loop_inputs(call, first, trips)
        rows = [Slot((stack.shape or ())[1:], stack.dtype) for stack in stacks]
        step = body(listing, "body", trips, [*inputs[2:], *rows, *extra])
        selections = [
            Call("select", "int", {"self": stack, "dim": 0, "index": inputs[0]}, [row], step.scope)
            for stack, row in zip(stacks, rows, strict=True)
        ]
        for selection in selections:
            selection.repeats = trips * call.repeats
        call.bodies = [Body(inputs, [*selections, *step.calls], [inputs[1], *step.outputs], step.scope)]

    def _loop_inputs(self, call: Call, first: Sequence[Any], trips: Dim | None) -> list[Slot]:
        """Make `call` a loop with this first state, and return the inputs of its body."""
        state = [self._as_slot(each) for each in first]
        call.args |= {"trips": trips, "state": state}
        return [Slot((), "int64", is_number=True), Slot((), "bool", is_number=True), *map(replace, state)]

    def _body(self, frame: _Frame, call: Call, listing: Listing, label: str, repeats: Dim, operands: Any) -> Body:
        inner = self._inner_frame(frame, call, listing, label)
        inner.calls, inner.repeats = [], repeats * frame.repeats
        outputs = [self._as_slot(each) for each in self._inline(inner, operands)]
        return Body([], inner.calls, outputs, inner.scope(None))

    def _inner_frame(self, frame: _Frame, call: Call, listing: Listing, label: str) -> _Frame:
        """`label` names the scope of a branch, a loop's body or a delegated partition. Other graphs get none."""
        inner = _Frame(listing, frame.calls, call.scope, (), frame.repeats, frame.depth + 1, frame.stops_gradients)
        if label:
            inner.group = (f"{label}_{self._groups[label]}",)
            self._groups[label] += 1
        elif frame.group:
            inner.outer, inner.group = frame.outer, frame.group
        return inner

    def _as_slot(self, thing: Any) -> Slot:
        """A branch or a loop may pass a plain number on."""
        if type(thing) is Slot:
            return thing
        array = np.asarray(thing)
        slot = Slot((), array.dtype.name if array.dtype != object else "int64", is_number=True)
        self._program.stored[slot] = Stored(Role.CONSTANT, "", lambda: array)
        return slot
