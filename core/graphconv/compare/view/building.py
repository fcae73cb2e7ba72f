"""Groups the steps of a canonical program into ops."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import TypeAlias

import numpy as np

from graphconv.compare.view.constants import VIEWS, Constant, constant_of, layout_of, spacing
from graphconv.compare.view.ops import (
    AFFINE,
    ANY_SHAPE,
    LAYERS,
    Dims,
    Edge,
    Input,
    Native,
    Net,
    Nodes,
    Op,
    Stage,
)
from graphconv.compare.view.stages import as_mask, as_stages, mask_terms, per_channel
from graphconv.ir import Array, Graph, Program, Step, Value, is_static, unknown
from graphconv.ir.dtypes import is_complex, is_float
from graphconv.passes import keeps_values
from graphconv.passes.engine import joined
from graphconv.passes.layout import KEPT, chain

Locator: TypeAlias = Callable[[Value], tuple[Value, Callable[[Array], Array] | None] | None]
"""Says which value of the graph holds a value of the program, and how to restore its layout."""

_STAGE_KINDS = frozenset(("add", "sub", "mul", "div", "neg", "batch_norm"))
_MOST_STAGES = 8
_MOST_TERMS = 16


def net_of(graph: Graph, program: Program, locate: Locator, precision: str) -> Net:
    builder = _Builder(graph, program, locate, precision)
    net = builder.build([(node,) for node in graph.inputs], [(node,) for node in graph.outputs])
    for op, node in zip(net.outputs, graph.outputs, strict=True):
        op.native = Native(node.outputs[0], None, KEPT)
    return net


def region_net(outer: Net, holder: Op, body: Program) -> Net:
    """A branch or a loop body. Its inputs are its own, then the outer values that `holder` has captured."""
    program = Program((*body.inputs, *holder.captured), body.steps, body.outputs)
    builder = _Builder(outer.graph, program, lambda value: None, outer.precision)
    return builder.build([holder.nodes] * len(program.inputs), [holder.nodes] * len(program.outputs))


def _shape(value: Value) -> Dims:
    return ANY_SHAPE if value.shape is None else value.shape


class _Builder:
    def __init__(self, graph: Graph, program: Program, locate: Locator, precision: str) -> None:
        self._graph, self._program, self._locate, self._precision = graph, program, locate, precision
        self._ops: dict[Op, None] = {}
        self._found: dict[Value, Edge | Constant] = {}
        self._uses = Counter(value for step in program.steps for value in step.reads)
        self._uses.update(program.outputs)
        self._shared: set[Op] = set()
        """The ops whose result has several readers, so that no later step may join them."""
        self._mask_terms = mask_terms(program)
        self._masks: dict[object, Edge] = {}

    def build(self, input_nodes: Sequence[Nodes], output_nodes: Sequence[Nodes]) -> Net:
        inputs, outputs = [], []
        for value, nodes in zip(self._program.inputs, input_nodes, strict=True):
            inputs.append(self._add(Op("input", (), {}, _shape(value), value, nodes)))
            inputs[-1].native = Native(value, None, KEPT)
            self._record(value, inputs[-1].out)
        for step in self._program.steps:
            self._step(step)
        for value, nodes in zip(self._program.outputs, output_nodes, strict=True):
            outputs.append(self._add(Op("output", (self._input(value),), {}, _shape(value), value, nodes)))
        for index, op in enumerate(self._ops):
            op.index = index
        return Net(self._graph, self._program, list(self._ops), inputs, outputs, self._precision)

    def _add(self, op: Op) -> Op:
        op.edges = [each for each in op.inputs if type(each) is Edge]
        self._ops[op] = None
        return op

    def _input(self, value: Value | None) -> Input:
        if value is not None and value not in self._found:
            self._found[value] = constant_of(value)
        return None if value is None else self._found[value]

    def _record(self, value: Value, edge: Edge) -> None:
        self._found[value] = edge
        if self._uses[value] > 1:
            self._shared.add(edge.op)
        if edge.op.native is None and edge.op.kind != "input" and (held := self._locate(value)):
            edge.op.native = Native(*held, edge.layout)

    def _step(self, step: Step) -> None:
        inputs = [self._input(value) for value in step.inputs]
        nodes = step.nodes or tuple(self._graph.nodes[:1])
        if step in self._mask_terms:
            slot = self._mask_terms[step]
            inputs[slot] = self._as_mask(inputs[slot], step.outputs[0], nodes)
        edge = None
        if step.kind in VIEWS:
            edge = self._view(step, inputs[0], nodes)
        elif step.kind == "cast" and isinstance(inputs[0], Edge) and self._keeps_numbers(step):
            edge = inputs[0]
        elif step.kind in _STAGE_KINDS and is_static(step.outputs[0].shape):
            edge = self._staged(step, inputs, nodes) or self._sum(step, inputs, nodes)
        if edge is not None:
            self._record(step.outputs[0], edge)
            return
        outer = dict.fromkeys(value for body in step.regions for value in body.captures())
        captured = tuple(value for value in outer if isinstance(self._found.get(value), Edge))
        inputs += map(self._input, captured)
        for port, value in enumerate(step.outputs):
            if self._uses[value] or len(step.outputs) == 1:
                op = Op(step.kind, tuple(inputs), step.attrs, _shape(value), value, nodes, step, port, (), captured)
                self._record(value, self._add(_with_bias_as_stage(op) if step.kind in LAYERS else op).out)

    def _keeps_numbers(self, cast: Step) -> bool:
        """Rounding to the precision that the whole net has is a matter for the tolerances, and no op."""
        source, target = cast.reads[0].dtype, cast.outputs[0].dtype
        if keeps_values(source, target):
            return True
        return is_float(target) and not is_complex(source) and spacing(target) <= spacing(self._precision)

    def _view(self, step: Step, x: Input, nodes: Nodes) -> Edge | None:
        """None where the rearrangement cannot be written as a layout. It then is an op."""
        shape = _shape(step.outputs[0])
        if not isinstance(x, Edge):
            return None
        if step.kind == "identity":
            return x
        if is_static(shape) and is_static(x.shape) and is_static(x.op.shape):
            layout = chain(x.layout, layout_of(step))
            return None if layout is None else Edge(x.op, layout, shape, joined(x.via, nodes))
        open_sizes = sum(not isinstance(dim, int) for dim in shape)
        if step.kind == "reshape" and len(shape) == 1 and shape is not ANY_SHAPE:
            return Edge(x.op, x.layout, (unknown(),), joined(x.via, nodes))
        if step.kind == "reshape" and open_sizes == 1 and shape is not ANY_SHAPE:
            return Edge(x.op, x.layout, shape, joined(x.via, nodes))
        return None

    def _as_mask(self, term: Input, scores: Value, nodes: Nodes) -> Input:
        """A mask that depends on the inputs gets an op of its own, at which all its spellings must agree."""
        if not isinstance(term, Edge):
            return term and term.mapped(as_mask)
        key = (term.key, scores.dims)
        if key not in self._masks:
            self._masks[key] = self._add(Op("mask", (term,), {}, scores.dims, scores, nodes)).out
            self._shared.update((term.op, self._masks[key].op))
        return self._masks[key]

    def _staged(self, step: Step, inputs: Sequence[Input], nodes: Nodes) -> Edge | None:
        value = step.outputs[0]
        found = as_stages(step, inputs, _shape(value), nodes)
        if found is None:
            return None
        x, stages = found
        if step in self._mask_terms and (mask := stages[0].constants[0]).is_readable:
            if not mask.weight and not mask.read().any():
                return x
            stages = [stages[0]._replace(is_mask=bool(np.isneginf(mask.read()).any()))]
        is_numbers = all(constant.number is not None for stage in stages for constant in stage.constants)
        kind = "rescale" if is_numbers and step.kind != "batch_norm" else "affine"
        if kind == "affine" and self._gives_bias_to_a_term(x, stages):
            x.op.value, x.op.native = value, None
            return x
        if taken := self._taken_up(x, stages, kind):
            host = x.op
            host.stages, host.value, host.native = host.stages + taken, value, None
            host.nodes = joined(host.nodes, nodes) if host.kind in AFFINE else host.nodes
            return x
        return self._add(Op(kind, (x,), {}, _shape(value), value, nodes, stages=tuple(stages))).out

    def _gives_bias_to_a_term(self, total: Edge, stages: Sequence[Stage]) -> bool:
        """`(x + conv(y)) + bias` is `x + (conv(y) + bias)`."""
        if total.op.kind != "add" or total.op in self._shared or not total.is_plain:
            return False
        for term in reversed(total.op.edges):
            is_bare = term.op.kind in LAYERS and not term.op.stages and term.shape == total.shape
            if is_bare and [x.kind for x in stages] == ["shift"] and (taken := self._taken_up(term, stages, "affine")):
                term.op.stages, term.op.native = taken, None
                return True
        return False

    def _taken_up(self, x: Edge, stages: Sequence[Stage], kind: str) -> tuple[Stage, ...]:
        """The stages in the layout of the op before them, if they can join it."""
        host = x.op
        if host in self._shared or len(host.stages) >= _MOST_STAGES or not is_static(host.shape):
            return ()
        if host.kind not in (kind, "matmul", *LAYERS):
            return ()
        moved = {each: each.pulled_back(x.layout, host.shape, x.shape) for one in stages for each in one.constants}
        constants = {old: new for old, new in moved.items() if new is not None}
        if len(constants) < len(moved):
            return ()
        if host.kind == "matmul":  # the scale of an attention's scores
            fits = kind == "rescale" and all(stage.kind == "scale" for stage in stages)
        elif host.kind in LAYERS:
            axis = host.channel_axis
            is_single_bias = host.shape[axis] == 1 and not host.stages and stages[0].kind == "shift"
            by_channel = all(constant.size == constant.shape[axis] for constant in constants.values())
            fits = isinstance(host.inputs[1], Constant) and by_channel and (kind == "affine" or is_single_bias)
        else:
            fits = True
        return tuple(stage.mapped(constants.__getitem__) for stage in stages) if fits else ()

    def _sum(self, step: Step, inputs: Sequence[Input], nodes: Nodes) -> Edge | None:
        """Nested additions of floats are one sum, so that their order does not matter."""
        value = step.outputs[0]
        if step.kind != "add" or not is_float(value.dtype) or not all(isinstance(each, Edge) for each in inputs):
            return None
        terms: list[Input] = []
        for term in inputs:
            assert isinstance(term, Edge)
            inner = self._terms_of(term, value)
            if inner:
                del self._ops[term.op]
                nodes = joined(term.op.nodes, nodes)
            terms += inner or [term]
        return self._add(Op("add", tuple(terms), {}, _shape(value), value, nodes, step)).out

    def _terms_of(self, term: Edge, total: Value) -> list[Input]:
        inner = term.op
        if inner.kind != "add" or inner in self._shared or len(inner.inputs) >= _MOST_TERMS:
            return []
        if term.shape != total.shape or inner.dtype != total.dtype or len(inner.edges) < len(inner.inputs):
            return []
        if term.is_plain:
            return list(inner.inputs)
        viewed: list[Input] = []
        for edge in inner.edges:
            layout = chain(edge.layout, term.layout)
            if layout is None or edge.shape != inner.shape:
                return []
            viewed.append(Edge(edge.op, layout, term.shape, joined(edge.via, term.via)))
        return viewed


def _with_bias_as_stage(layer: Op) -> Op:
    x, weight, bias = (*layer.inputs, None)[:3]
    if bias is None:
        layer.inputs = (x, weight)
    elif isinstance(bias, Constant) and isinstance(weight, Constant) and layer.shape is not ANY_SHAPE:
        shift = per_channel(bias, len(layer.shape), layer.channel_axis)
        layer.inputs, layer.stages = (x, weight), (Stage("shift", (shift,), layer.nodes),)
        layer.step = layer.step and replace(layer.step, inputs=layer.step.inputs[:2])
    return layer
