"""From a Listing to a Graph: binds the sizes, inlines the nested graphs, and works out which tensors share memory."""

import importlib.util
from collections import Counter
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from graphconv.convert import (
    MAX_NESTING,
    UNKNOWN,
    Array,
    Dim,
    Graph,
    GraphconvError,
    LoadOptions,
    Node,
    Scope,
    check_limit,
    import_extra,
    seeded_inputs,
)
from graphconv_torch.build.assembly import assemble
from graphconv_torch.program import Call, Program, Slot, slots_in
from graphconv_torch.read.exported.aliasing import is_contiguous, is_view, writes_first_argument
from graphconv_torch.read.exported.listing import Described, Entry, Export, Listing, Name
from graphconv_torch.read.exported.sizes import Sizes

_WRAPPERS = "wrap wrap_with_set_grad_enabled wrap_with_autocast tag_activation_checkpoint invoke_subgraph hints_wrapper"
_INLINED = {f"higher_order.{name}" for name in (*_WRAPPERS.split(), "executorch_call_delegate")}


def graph_of(export: Export, options: LoadOptions, trusted: bool) -> Graph:
    listing, sizes = export.listing, Sizes(export.ranges or {})
    shapes = {name: listing.tensors[name].shape or () for name in listing.inputs if name in listing.tensors}
    specs = options.bind(list(shapes))
    sizes.bind(shapes, specs)
    sizes.bind_numbers({name: listing.numbers[name] for name in listing.inputs if name in listing.numbers})
    lowering = _Lowering(sizes)
    program = lowering.program
    inputs = {name: lowering.slot(listing.tensors[name]) for name in shapes}
    program.inputs = {slot: name for name, slot in inputs.items()}
    outputs = lowering.inline(listing, [inputs.get(name) for name in listing.inputs], _Frame(listing))
    program.outputs = [pair for pair in zip(export.output_names(), outputs, strict=True) if type(pair[1]) is Slot]
    program.notes += sizes.notes
    if options.train:
        program.notes.append("An exported program keeps the mode that it was exported in, whatever --train says.")
    given = {slot: spec.shape for slot, spec in zip(program.inputs, specs, strict=True) if spec}
    if any(slot.shape != shape for slot, shape in given.items()):
        _native("another shape than the exported one").retype(program, given)
    if options.weights:
        import_extra("torch", "torch", "--weights")
        from graphconv_torch.read.weights import replace_stored

        replace_stored(program, options.weights, options.trust)
    graph, nodes = assemble(program)

    def runner(graph: Graph, arrays: Sequence[Array]) -> Iterator[tuple[Node, list[Array]]]:
        yield from _native("running an exported program").run(program, nodes, trusted, graph, arrays)

    graph.mode, graph.open_batch = program.mode, sizes.open_batch
    graph.source.run = runner if importlib.util.find_spec("torch") else None
    graph.source.example = export.example and partial(_fitting_example, export, graph)
    return graph


def _native(purpose: str) -> Any:
    return import_extra("graphconv_torch.run.native", "torch", purpose)


def _fitting_example(export: Export, graph: Graph) -> Sequence[Array]:
    """The inputs of the export, if they are still there and the graph has their shapes."""
    arrays = export.example() if export.example else ()
    fits = [array.shape for array in arrays] == [node.outputs[0].shape for node in graph.inputs]
    return arrays if fits else seeded_inputs(graph)


@dataclass
class _Frame:
    """One listing while it is inlined."""

    listing: Listing
    outer: Scope | None = None
    """The scope of the op that holds it."""
    group: Scope = ()
    """What it adds to that."""
    repeats: Dim = 1
    depth: int = 0
    values: dict[str, Any] = field(default_factory=dict)
    deferred: dict[str, Entry] = field(default_factory=dict)
    """The entries that make a number from data. They are only drawn if an op reads it."""

    def scope(self, entry: Entry) -> Scope | None:
        if not self.group:
            return self.outer if entry.scope is None else entry.scope
        outer, inner = self.outer or (), entry.scope or ()
        return outer + self.group + inner[len(outer) * (inner[: len(outer)] == outer) :]


class _Lowering:
    def __init__(self, sizes: Sizes) -> None:
        self.program = Program()
        self._sizes = sizes
        self._stored: dict[Hashable, Slot] = {}
        self._described: dict[Slot, Described] = {}
        self._groups: Counter[str] = Counter()

    def slot(self, described: Described) -> Slot:
        slot = Slot(self._sizes.shape(described.shape), described.dtype)
        slot.entries = UNKNOWN if described.is_sparse else None
        self._described[slot] = described
        return slot

    def inline(self, listing: Listing, operands: Sequence[Any], frame: _Frame) -> list[Any]:
        check_limit(frame.depth, MAX_NESTING, "the depth of nested graphs")
        frame.values.update(
            (name, each) for name, each in zip(listing.inputs, operands, strict=True) if each is not None
        )
        for name, (key, stored) in listing.stored.items():
            if key not in self._stored:
                self._stored[key] = self.slot(listing.tensors[name])
                self.program.stored[self._stored[key]] = stored._replace(within=frame.group)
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
        results = [self.slot(frame.listing.tensors.get(name, Described((), None))) for name in entry.results]
        call = Call(entry.op, entry.overload, args, results, frame.scope(entry), repeats=frame.repeats)
        call.location = entry.location
        if not frame.group:
            self.program.classes.update((scope, name) for scope, name in entry.modules if scope is not None)
        if any(isinstance(each, Listing) for each in args.values()):
            results = self._open(call, frame)
        else:
            self._find_aliases(call, [frame.values[out.name] for out in entry.outs if out.name in frame.values])
            self.program.calls.append(call)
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
        return is_contiguous(slot.shape or (), self._sizes.shape(self._described[slot].strides) or ())

    def _open(self, call: Call, frame: _Frame) -> list[Any]:
        """Inline the graphs that a higher-order op holds."""
        given = list(call.args.values())
        bodies = [each for each in given if isinstance(each, Listing)]
        after = given[max(index for index, each in enumerate(given) if isinstance(each, Listing)) + 1 :]
        operands = [x for each in after for x in (each if isinstance(each, list) else [each]) if type(x) is not str]

        def inline(body: Listing, operands: Sequence[Any], label: str, repeats: Dim) -> list[Any]:
            inner = _Frame(body, call.scope, self._group(label), repeats * frame.repeats, frame.depth + 1)
            if frame.group and not label:
                inner.outer, inner.group = frame.outer, frame.group
            return self.inline(body, operands[: len(body.inputs)], inner)

        kind = call.op.rpartition(".")[2]
        if call.op in _INLINED:
            return inline(bodies[0], operands, bodies[0].label, 1)
        if kind == "cond" and type(given[0]) is not Slot:
            return inline(bodies[not given[0]], operands, "", 1)
        call.args = {"inputs": list(slots_in(given))}
        if kind == "cond":
            true, false = inline(bodies[0], operands, "true", UNKNOWN), inline(bodies[1], operands, "false", UNKNOWN)
            call.args = {"pred": given[0], "true": true, "false": false}
        elif kind == "while_loop":
            test, body = inline(bodies[0], operands, "test", UNKNOWN), inline(bodies[1], operands, "body", UNKNOWN)
            call.args = {"test": test, "body": body}
        elif kind in ("map_impl", "scan"):
            at = int(kind == "scan")  # whose first operands are its state
            after[at] = [self._first_row(stack, call) for stack in after[at]]
            rows = [x for each in after for x in each]
            call.args = {"body": inline(bodies[0], rows, "body", given[at + 1][0].shape[0])}
        self.program.calls.append(call)
        return call.results

    def _first_row(self, stack: Slot, loop: Call) -> Slot:
        described = self._described[stack]
        row = self.slot(Described((described.shape or ())[1:], described.dtype, described.strides[1:]))
        self.program.calls.append(Call("select", "int", {"self": stack, "dim": 0, "index": 0}, [row], loop.scope))
        return row

    def _group(self, label: str) -> Scope:
        """The scope of a branch, a loop's body or a delegated partition."""
        if not label:
            return ()
        self._groups[label] += 1
        return (f"{label}_{self._groups[label] - 1}",)
