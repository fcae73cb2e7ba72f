"""Builds the Graph of a Program."""

from typing import Any, NamedTuple

from graphconv.convert import GraphBuilder
from graphconv.errors import GraphconvError
from graphconv.ir import Graph, Node, Role, Scope, Value
from graphconv_torch.aten import find_rule, operands
from graphconv_torch.meanings import meaning_of
from graphconv_torch.memory import Contents
from graphconv_torch.program import Call, Program, Slot, scope_of, slots_in, substituted

_WEIGHTED = frozenset({"linear", "conv1d", "conv2d", "conv3d", "embedding", "_weight_norm"})
_UNREPORTED = frozenset({"cudnn_enabled", "cudnn_enable", "pin_memory", "layout", "device", "non_blocking"})


class Assembly(NamedTuple):
    graph: Graph
    nodes: list[Node]
    """The node of each call."""


def assemble(program: Program) -> Assembly:
    return _Assembler(program).assemble()


class _Assembler:
    def __init__(self, program: Program) -> None:
        self._program = program
        self._builder = GraphBuilder("torch", exact=True)
        self._contents = Contents(self._builder)

    def assemble(self) -> Assembly:
        program, builder = self._program, self._builder
        for slot, name in program.inputs.items():
            self._contents.create(slot, builder.input(name, slot.shape, slot.dtype))
        nodes = [self._add(call) for call in program.calls]
        for name, slot in program.outputs:
            builder.output(self._read(slot, ()), name)
        for slot, stored in program.stored.items():
            if slot not in self._contents and stored.role is not Role.CONSTANT:
                self._read(slot, ())
        for note in program.notes:
            builder.note(note)
        return Assembly(builder.finish(), nodes)

    def _read(self, slot: Slot, scope: Scope | None) -> Value:
        if slot not in self._contents:
            if slot not in self._program.stored:
                raise GraphconvError("an op reads a tensor that nothing in the graph makes")
            role, name, data, within = self._program.stored[slot]
            path, _, label = name.rpartition(".")
            home = within + scope_of(path) if name else scope
            self._contents.create(slot, self._builder.stored(role, name, slot.type, data, scope=home, label=label))
        return self._contents.read(slot, scope)

    def _add(self, call: Call) -> Node:
        rule, scope = find_rule(call.op), self._scope(call)
        args: dict[str, Any] = {}
        attrs: dict[str, Any] = {}
        for name, argument in call.args.items():
            if type(argument) is Slot:
                only_a_model = rule is not None and name == rule.model
                args[name] = None if only_a_model else self._read(argument, scope)
            elif type(argument) is list and any(slots_in(argument)):
                args[name] = substituted(argument, lambda slot: self._read(slot, scope))
            else:
                args[name] = argument
                if argument is not None and name not in _UNREPORTED:
                    attrs[name] = argument
        values = self._builder.op(
            call.op,
            list(operands(args.values())),
            lambda emit: meaning_of(emit, call, args),
            outputs=[slot.type for slot in call.results],
            attrs=attrs,
            scope=scope,
            label=call.op.rpartition(".")[2].strip("_"),
            repeats=call.repeats,
        )
        for slot, value in zip(call.results, values, strict=True):
            if call.writes and slot in call.writes:
                self._contents.write(slot, value, call.writes[slot], scope)
            elif call.views:
                self._contents.create_view(slot, value, call.views)
            else:
                self._contents.create(slot, value)
        assert values[0].producer is not None
        return values[0].producer

    def _scope(self, call: Call) -> Scope | None:
        """A module may apply its child's weight itself, as MultiheadAttention does. That is the child's work."""
        if call.op in _WEIGHTED and call.scope is not None:
            weight = call.args.get("weight") or call.args.get("v")
            if type(weight) is Slot and weight not in self._contents and weight in self._program.stored:
                *home, label = scope_of(self._program.stored[weight].name) or ("",)
                if label.startswith("weight") and tuple(home[: len(call.scope)]) == call.scope:
                    return tuple(home)
        return call.scope
