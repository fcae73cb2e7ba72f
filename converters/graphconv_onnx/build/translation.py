"""Feeds a model's inputs, tensors and ops to the graph builder."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from graphconv.convert import (
    Array,
    Graph,
    GraphBuilder,
    GraphconvError,
    InputSpec,
    LoadOptions,
    ShapeError,
    Value,
    bits,
)
from graphconv_onnx.build.control import add_if, add_unknown
from graphconv_onnx.build.inputs import bind_inputs
from graphconv_onnx.build.loops import add_loop, add_scan
from graphconv_onnx.build.walk import Inputs, Walk
from graphconv_onnx.build.weights import StoredTensors
from graphconv_onnx.ops import Context
from graphconv_onnx.ops.extensions import qonnx
from graphconv_onnx.read import nchwc
from graphconv_onnx.read.linking import Net, link
from graphconv_onnx.read.model import Model, Op
from graphconv_onnx.run.observing import BodyRun, observe
from graphconv_onnx.run.runtime import Runtime
from graphconv_onnx.run.session import local_block_size
from graphconv_onnx.run.timing import profile

FLOWS: dict[str, Callable[[Walk, Op, Inputs], bool]] = {"If": add_if, "Loop": add_loop, "Scan": add_scan}
_FIRST_RUNTIME_OPSET = 7


def translate(model: Model, options: LoadOptions, title: str = "") -> Graph:
    options.refuse("weights", why="an ONNX model brings its own weights, in the file or beside it")
    options.refuse("network", why="an ONNX model holds one network")
    net = link(model)
    return _Translator(net, StoredTensors(net), model.notes, model.side_files).graph(options, title)


@dataclass(frozen=True)
class _Translator:
    """Builds the graph of one net for given inputs, as often as that is asked for."""

    net: Net
    stored: StoredTensors
    notes: Sequence[str]
    side_files: tuple[Path, ...]

    def graph(self, options: LoadOptions, title: str, run: BodyRun | None = None) -> Graph:
        """With a `run`, the graph has that run's sizes, branches and trip counts."""
        net, builder = self.net, GraphBuilder("onnx")
        binding = bind_inputs(net.graph.inputs, options)
        context = Context(net.opsets, net.is_read, blocked=nchwc.blocked_values(net.ops))
        values = dict(zip(binding.names, builder.inputs(binding), strict=True))
        values |= self.stored.add_to(builder, context)
        walk = Walk(builder, net, binding, context, _add_with_bodies, values, options.keep_open)
        walk.runs = [run] if run else []
        try:
            results = walk.body(net.graph)
        except ShapeError as error:
            advice = "check --shape against the net" if options.inputs else "if the net is sound, give its --shape"
            raise ShapeError(f"{error}; {advice}") from error
        for info, value in zip(net.graph.outputs, results, strict=True):
            builder.output(value, info.name)
        for scope, name in self.stored.scopes.classes.items():
            builder.scope_class(scope, name)
        for note in self.notes:
            builder.note(note)
        graph = builder.finish(title=title)
        graph.source.files = self.side_files
        needs_numpy = _is_beyond_onnxruntime(net, values) or _is_for_another_processor(self.stored.block)
        if not (needs_numpy and all(node.runs for node in graph.nodes)):
            # onnxruntime has packed bytes where the graph has their elements.
            fetched = {name: value for name, value in values.items() if name and value not in context.unpacked}
            graph.source.run = Runtime(net, fetched, walk.taken)
            graph.source.profile = partial(profile, net, fetched)
            graph.source.read_as_run = partial(self._as_run, options, graph)
        return graph

    def _as_run(self, options: LoadOptions, graph: Graph, arrays: Sequence[Array]) -> Graph:
        specs = tuple(InputSpec(None, array.shape, array.dtype.name, array) for array in arrays)
        result = self.graph(replace(options, inputs=specs, keep_open=False), graph.title, observe(self.net, arrays))
        result.notes, result.open_batch, result.shapes_given = list(graph.notes), graph.open_batch, graph.shapes_given
        return result


def _add_with_bodies(walk: Walk, op: Op, inputs: Inputs) -> None:
    if not (op.key in FLOWS and FLOWS[op.key](walk, op, inputs)):
        add_unknown(walk, op, inputs)


def _is_for_another_processor(block: int | None) -> bool:
    """onnxruntime would run NCHWc blocks of another size than its own, and give wrong values."""
    try:
        return block is not None and block != local_block_size()
    except GraphconvError:  # onnxruntime is absent, or has no NCHWc kernels here
        return True


def _is_beyond_onnxruntime(net: Net, values: Mapping[str, Value]) -> bool:
    """It has no kernels for the first opsets, for QONNX or for 6-bit floats. NumPy runs such nets."""
    domains = {op.domain for op in net.ops}
    if not domains.isdisjoint(qonnx.DOMAINS) or ("" in domains and net.opsets[""] < _FIRST_RUNTIME_OPSET):
        return True
    return any(bits(dtype) == 6 for dtype in {value.dtype for value in values.values()})
