"""Builds the Graph of a Program."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any, NamedTuple

from graphconv.convert import (
    UNKNOWN,
    Branch,
    Emitter,
    Graph,
    GraphBuilder,
    GraphconvError,
    Lowering,
    Node,
    Role,
    Scope,
    Source,
    Value,
)
from graphconv_torch.build.lowering import lower_call
from graphconv_torch.build.memory import Contents
from graphconv_torch.ops import operands, type_only_argument
from graphconv_torch.program import Body, Call, DataRead, Program, Slot, all_calls, scope_of, slots_in, substituted

_WEIGHTED = frozenset({"linear", "conv1d", "conv2d", "conv3d", "embedding", "_weight_norm"})
_UNREPORTED = frozenset({"cudnn_enabled", "cudnn_enable", "pin_memory", "layout", "device", "non_blocking"})


class Assembly(NamedTuple):
    graph: Graph
    nodes: list[Node]
    """The node of each call at the top level."""


def assemble(program: Program) -> Assembly:
    return _Assembler(program).assemble()


class _Assembler:
    def __init__(self, program: Program) -> None:
        self._program = program
        self._builder = GraphBuilder("torch", exact=True)
        self._contents = Contents(self._builder)
        self._branches: list[Branch] = []
        self._waiting_reads: list[DataRead] = []
        self._reads_after: dict[Call | None, list[DataRead]] = {}
        for read in program.reads:
            self._reads_after.setdefault(read.after, []).append(read)

    def assemble(self) -> Assembly:
        program, builder = self._program, self._builder
        for slot, name in program.inputs.items():
            self._contents.create(slot, builder.input(name, slot.shape, slot.dtype))
        nodes = []
        self._add_branches(None)
        for call in program.calls:
            nodes.append(self._add(call))
            self._add_branches(call)
        for name, slot in program.outputs:
            builder.output(self._read(slot, ()), name)
        for slot, stored in program.stored.items():
            if slot not in self._contents and stored.role is not Role.CONSTANT:
                self._read(slot, ())
        for note in program.notes:
            builder.note(note)
        for scope, name in program.classes.items():
            builder.scope_class(scope, name)
        return Assembly(builder.finish(Source(branches=self._branches)), nodes)

    def _add_branches(self, after: Call | None) -> None:
        """Look up the values that Python code read after a call. One that hidden work made may not be there yet."""
        reads, self._waiting_reads = [*self._waiting_reads, *self._reads_after.get(after, ())], []
        for read in reads:
            if read.slot in self._contents or read.slot in self._program.stored:
                value = self._read(read.slot, read.scope)
                if not _is_batch_size(value):
                    self._branches.append(Branch(value, read.taken, read.location))
            else:
                self._waiting_reads.append(read)

    def _read(self, slot: Slot, scope: Scope | None) -> Value:
        if slot not in self._contents:
            if slot not in self._program.stored:
                raise GraphconvError("an op reads a tensor that nothing in the graph makes")
            stored = self._program.stored[slot]
            path, _, label = stored.name.rpartition(".")
            home = stored.within + scope_of(path) if stored.name else scope
            value = self._builder.stored(stored.role, stored.name, slot.type, stored.data, scope=home, label=label)
            value.trainable, value.stored_bytes = stored.trainable, stored.nbytes
            self._contents.create(slot, value)
        return self._contents.read(slot, scope)

    def _add(self, call: Call) -> Node:
        scope, type_only = self._scope(call), type_only_argument(call.op)
        args: dict[str, Any] = {}
        attrs: dict[str, Any] = {}
        for name, argument in call.args.items():
            if type(argument) is Slot:
                args[name] = None if name == type_only else self._read(argument, scope)
            elif type(argument) is list and any(slots_in(argument)):
                args[name] = substituted(argument, lambda slot: self._read(slot, scope))
            else:
                args[name] = argument
                if argument is not None and name not in _UNREPORTED:
                    attrs[name] = argument
        if call.bodies:
            values = self._add_loop(call, args) if call.bodies[0].inputs else self._add_cond(call, args["pred"])
        else:
            inputs = list(operands(args.values()))
            needed = self._without_unread_indices(call)
            values = self._add_node(call, scope, inputs, lambda emit: lower_call(emit, needed, args), attrs)
        for slot, value in zip(call.results, values, strict=True):
            value.trainable = not call.stops_gradients and call.op != "detach"
            if call.writes and slot in call.writes:
                self._contents.write(slot, value, call.writes[slot], scope)
            elif call.views:
                self._contents.create_view(slot, value, call.views)
            else:
                self._contents.create(slot, value)
        assert values[0].producer is not None
        return values[0].producer

    def _without_unread_indices(self, call: Call) -> Call:
        """An exported program asks each max pooling for its indices, which take no memory unless they are read."""
        if call.op.endswith("d_with_indices") and self._read_slots.isdisjoint(call.results[1:]):
            return replace(call, op=call.op.removesuffix("_with_indices"))
        return call

    @cached_property
    def _read_slots(self) -> set[Slot]:
        calls = list(all_calls(self._program.calls))
        return {
            *(slot for call in calls for slot in slots_in(call.args.values())),
            *(slot for call in calls for body in call.bodies for slot in body.outputs),
            *(slot for _, slot in self._program.outputs),
        }

    def _add_node(
        self, call: Call, scope: Scope | None, inputs: Sequence[Value], lowering: Lowering, attrs: dict[str, Any]
    ) -> tuple[Value, ...]:
        return self._builder.op(
            call.op,
            inputs,
            lowering,
            outputs=[slot.type for slot in call.results],
            attrs=attrs,
            scope=scope,
            label=call.op.rpartition(".")[2].strip("_"),
            repeats=call.repeats,
            location=call.location,
        )

    def _add_cond(self, call: Call, condition: Value) -> tuple[Value, ...]:
        regions = []
        for body in call.bodies:
            with self._builder.region(repeats=1) as region:  # each call has its own count of runs
                regions.append(region.program(self._add_body(body)))
        drawn = [condition, *(value for region in regions for value in region.outputs)]
        return self._add_node(call, call.scope, drawn, lambda emit: emit.several("if", condition, regions=regions), {})

    def _add_loop(self, call: Call, args: dict[str, Any]) -> tuple[Value, ...]:
        (body,), state, trips = call.bodies, args["state"], args["trips"]
        with self._builder.region([slot.type for slot in body.inputs], repeats=1) as region:
            entered = self._builder.op("loop_input", state, lambda _: region.inputs, scope=body.scope)
            for slot, value in zip(body.inputs, entered, strict=True):
                self._contents.create(slot, value)
            program = region.program(self._add_body(body))

        def lowering(emit: Emitter) -> Sequence[Value]:
            return emit.several(
                "loop", trips, None, *state, regions=[program], trips=UNKNOWN if trips is None else trips
            )

        return self._add_node(call, call.scope, program.outputs, lowering, {})

    def _add_body(self, body: Body) -> list[Value]:
        for call in body.calls:
            self._add(call)
        return [self._read(slot, body.scope) for slot in body.outputs]

    def _scope(self, call: Call) -> Scope | None:
        """A module may apply its child's weight itself, as MultiheadAttention does. That is the child's work."""
        if call.op in _WEIGHTED and call.scope is not None:
            weight = call.args.get("weight") or call.args.get("v")
            if type(weight) is Slot and weight not in self._contents and weight in self._program.stored:
                *home, label = scope_of(self._program.stored[weight].name) or ("",)
                if label.startswith("weight") and tuple(home[: len(call.scope)]) == call.scope:
                    return tuple(home)
        return call.scope


def _is_batch_size(value: Value) -> bool:
    """A recurrent module reads `batch_sizes[0]` of a packed sequence, which is the same for all data."""
    select = value.producer
    if select is None or select.op != "select" or select.attrs["index"] != 0:
        return False
    (sizes,) = select.inputs
    return sizes.port == 1 and sizes.producer is not None and sizes.producer.op == "_pack_padded_sequence"
