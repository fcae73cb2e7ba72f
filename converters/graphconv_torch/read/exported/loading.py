"""From an Export to a Graph, and the source that runs that graph."""

import importlib.util
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

from graphconv.convert import (
    Array,
    Graph,
    InputSpec,
    LoadOptions,
    Node,
    Shape,
    Symbol,
    Timing,
    import_extra,
    seeded_inputs,
)
from graphconv_torch.build.assembly import assemble
from graphconv_torch.program import Program, Slot
from graphconv_torch.read.exported.inlining import Inliner
from graphconv_torch.read.exported.listing import Export
from graphconv_torch.read.exported.sizes import Sizes


def graph_of(export: Export, options: LoadOptions, trusted: bool) -> Graph:
    program, open_batch = _program_of(export, options)
    graph = _assembled(export, program, options, trusted)
    graph.open_batch = open_batch
    return graph


def _program_of(export: Export, options: LoadOptions) -> tuple[Program, bool]:
    """The program for the shapes that the options give, and whether its batch size is an assumed one."""
    listing = export.listing
    shapes = {name: listing.tensors[name].shape or () for name in listing.inputs if name in listing.tensors}
    numbers = {name: listing.numbers[name] for name in listing.inputs if name in listing.numbers}
    specs = options.bind(list(shapes))
    sizes = Sizes(export.ranges or {})
    sizes.bind(shapes, [None] * len(specs) if options.keep_open else specs, numbers)
    program = Inliner(sizes.kept_open() if options.keep_open else sizes, sizes).program_of(export)
    program.notes += [] if options.keep_open else sizes.notes
    if options.train:
        program.notes.append("An exported program keeps the mode that it was exported in, whatever --train says.")
    given = {slot: _wanted_shape(slot, spec) for slot, spec in zip(program.inputs, specs, strict=True) if spec}
    if any(slot.shape != shape for slot, shape in given.items()):
        _native("another shape than the exported one").retype(program, given)
    if options.weights:
        import_extra("graphconv_torch.read.weights", "torch", "--weights").replace_stored(
            program, options.weights, options.trust
        )
    return program, sizes.open_batch and not options.keep_open


def _wanted_shape(slot: Slot, spec: InputSpec) -> Shape:
    """A dimension that is kept open stays so, whatever size is given for it."""
    if slot.shape is None or len(slot.shape) != len(spec.shape):
        return spec.shape
    return tuple(own if isinstance(own, Symbol) else given for own, given in zip(slot.shape, spec.shape, strict=True))


def _assembled(export: Export, program: Program, options: LoadOptions, trusted: bool) -> Graph:
    graph, nodes = assemble(program)

    def run(graph: Graph, arrays: Sequence[Array]) -> Iterator[tuple[Node, list[Array]]]:
        yield from _native("running an exported program").run(program, nodes, trusted, graph, arrays)

    def profile(graph: Graph, arrays: Sequence[Array]) -> Timing:
        timing: Timing = _native("timing an exported program").profile(program, nodes, trusted, graph, arrays)
        return timing

    def read_as_run(arrays: Sequence[Array]) -> Graph:
        for_arrays = replace(options, inputs=tuple(InputSpec(None, array.shape) for array in arrays))
        again, _ = _program_of(export, for_arrays)
        _native("running an exported program").describe_run(again, trusted, assemble(again).graph, arrays)
        return _assembled(export, again, for_arrays, trusted)

    def example() -> Sequence[Array]:
        """The inputs of the export, if they are still there and the graph has their shapes."""
        arrays = export.example() if export.example else ()
        fits = [array.shape for array in arrays] == [slot.shape for slot in program.inputs]
        return arrays if fits else seeded_inputs(graph)

    graph.mode = program.mode
    if not options.keep_open:  # PyTorch's kernels take no symbols
        graph.source.example = export.example and example
        if importlib.util.find_spec("torch"):
            graph.source.run, graph.source.profile, graph.source.read_as_run = run, profile, read_as_run
    return graph


def _native(purpose: str) -> Any:
    return import_extra("graphconv_torch.run.native", "torch", purpose)
