"""Builds a Graph, one native op at a time."""

import math
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any

from graphconv.convert.inputs import InputBinding
from graphconv.convert.scopes import dissolve_reused, infer_scopes
from graphconv.convert.table import Lowering
from graphconv.errors import FaultWarning, GraphconvError, ShapeError, UnknownError
from graphconv.ir import (
    Array,
    Dim,
    Exactness,
    Graph,
    Node,
    Place,
    Program,
    Role,
    Scope,
    Shape,
    Source,
    TensorType,
    Value,
    most_specific,
    shape_text,
)
from graphconv.ir.dims import with_distinct_unknowns
from graphconv.ir.limits import MAX_ELEMENTS, MAX_NESTING, MAX_NODES, MAX_RANK, check_limit
from graphconv.ir.names import assign_names
from graphconv.ir.programs import steps_of
from graphconv.ops import Emitter
from graphconv.ops.folding import is_small


@dataclass(slots=True)
class Body:
    """A region while it is built: a branch, or the body of a loop."""

    inputs: tuple[Value, ...]
    repeats: Dim
    nodes: list[Node] = field(default_factory=list)

    def program(self, outputs: Sequence[Value]) -> Program:
        """The region, for the `regions` of an `if` or a `loop` step."""
        return Program(self.inputs, steps_of(self.nodes), tuple(outputs))


class GraphBuilder:
    """Add inputs, stored tensors, ops and outputs in data-flow order, then call `finish`.

    A scope of None is inferred from the neighbours, and `()` is the top level. Names need not be unique or safe.
    With `exact`, the output types that come with each op are what the framework saw, and overrule the kinds.
    """

    def __init__(self, framework: str, *, exact: bool = False) -> None:
        self._graph = Graph(framework, [], [], [])
        self._types_are_exact = exact
        self._node_count = 0
        self._stored: list[Node] = []
        self._ops: list[Node] = []
        self._unscoped: set[Node] = set()
        self._authored: set[Node] = set()
        self._open_bodies: list[Body] = []

    def note(self, text: str) -> None:
        """Tell the reader of the report something, once."""
        if text not in self._graph.notes:
            self._graph.notes.append(text)

    def scope_class(self, scope: Scope, name: str) -> None:
        """Record the class of the module behind a scope."""
        self._graph.classes[scope] = name

    def input(self, name: str, shape: Shape | None, dtype: str | None) -> Value:
        value = Value(with_distinct_unknowns(shape), dtype, Role.INPUT, name)
        self._graph.inputs.append(self._source_node(value, (), name or "input"))
        return value

    def inputs(self, binding: InputBinding) -> list[Value]:
        """Add all the net's inputs, and what the report must say of them."""
        self._graph.open_batch = binding.open_batch
        for text in binding.notes:
            self.note(text)
        return [self.input(name, *type) for name, type in zip(binding.names, binding.types, strict=True)]

    def stored(
        self,
        role: Role,
        name: str,
        type: TensorType,
        data: Callable[[], Array] | None,
        *,
        scope: Scope | None = None,
        label: str | None = None,
    ) -> Value:
        """A parameter, a buffer or a constant; tied weights are one call. Only small constants are read now."""
        value = Value(with_distinct_unknowns(type.shape), type.dtype, role, name, data)
        self._stored.append(self._source_node(value, scope, label or name or role.value))
        if role is Role.CONSTANT and data is not None and is_small(value):
            value.const = data()
        return value

    def op(
        self,
        op: str,
        inputs: Sequence[Value | None],
        meaning: Lowering | None,
        *,
        outputs: Sequence[TensorType] | None = None,
        attrs: dict[str, Any] | None = None,
        scope: Scope | None = None,
        name: str | None = None,
        label: str | None = None,
        repeats: Dim = 1,
        location: tuple[str, int] | None = None,
    ) -> tuple[Value, ...]:
        """Add an op and return its outputs.

        `meaning` is the op's lowering. An op with none, or whose lowering raises UnknownError, is drawn and uncounted.
        `outputs` gives their number and what is known of their types; it fills in what the kinds cannot tell.
        `name` is the one that the author gave; without it the node is called `label`, or after its op.
        """
        node = Node(op, tuple(filter(None, inputs)), (), attrs or {}, (), name or label or op)
        node.repeats, node.location = repeats, location
        self._register(node, scope, authored=bool(name))
        self._ops.append(node)
        if self._open_bodies:
            node.nested, node.repeats = True, repeats * self._open_bodies[-1].repeats
            self._open_bodies[-1].nodes.append(node)
        emit = Emitter()
        results = self._lower(node, meaning, emit)
        if outputs is None:
            outputs = [TensorType()] * max(len(results), 1)
        node.outputs = self._own_outputs(node, emit, results, outputs)
        node.is_constant = _are_constants(node.outputs)
        if node.uncounted:
            node.exactness, node.inexact = Exactness.UNKNOWN, node.uncounted
        else:
            _take_steps(node, emit)
        return node.outputs

    @contextmanager
    def region(self, types: Sequence[TensorType] = (), *, repeats: Dim) -> Iterator[Body]:
        """The ops that are added within this block form a region, which takes inputs of `types`.

        It runs `repeats` times whenever the op that holds it does: UNKNOWN if the data decides that.
        """
        check_limit(len(self._open_bodies), MAX_NESTING, "the depth of a loop or branch")
        inputs = tuple(Value(with_distinct_unknowns(shape), dtype) for shape, dtype in types)
        total_repeats = repeats * self._open_bodies[-1].repeats if self._open_bodies else repeats
        self._open_bodies.append(Body(inputs, total_repeats))
        try:
            yield self._open_bodies[-1]
        finally:
            self._open_bodies.pop()

    def output(self, value: Value, name: str = "output") -> None:
        emit = Emitter()
        result = emit("identity", value)
        node = Node("Output", (value,), (result,), {}, (), name or "output", Place.OUTPUT)
        result.name, result.producer = name, node
        _take_steps(node, emit)
        self._register(node, (), authored=True)
        self._graph.outputs.append(node)

    def finish(self, source: Source | None = None, *, mode: str | None = None, title: str = "") -> Graph:
        """Order, scope and name the nodes. `mode` is `eval` or `train`, where the framework has modes."""
        graph = self._graph
        graph.source, graph.mode, graph.title = source or Source(), mode, title
        graph.nodes = self._ordered_nodes()
        if not graph.nodes:
            raise GraphconvError("the graph is empty")
        if self._unscoped:
            infer_scopes(graph.nodes, self._unscoped)
        dissolve_reused(graph.nodes)
        renamed = assign_names(graph.nodes, self._authored)
        graph.classes = {renamed[scope]: name for scope, name in graph.classes.items() if scope in renamed}
        return graph

    def _ordered_nodes(self) -> list[Node]:
        """The inputs first, each stored tensor just before its first user, and the unused ones last."""
        ordered = dict.fromkeys(self._graph.inputs)
        for node in (*self._ops, *self._graph.outputs):
            for value in node.inputs:
                if value.producer:
                    ordered[value.producer] = None
            ordered[node] = None
        ordered.update(dict.fromkeys(self._stored))
        return list(ordered)

    def _source_node(self, value: Value, scope: Scope | None, label: str) -> Node:
        node = value.producer = Node(value.role.value.capitalize(), (), (value,), {}, (), label, Place.SOURCE)
        node.is_constant = value.role is Role.CONSTANT
        _check_shape(value, node)
        self._register(node, scope, authored=not node.is_constant)
        return node

    def _register(self, node: Node, scope: Scope | None, authored: bool) -> None:
        self._node_count += 1
        check_limit(self._node_count, MAX_NODES, "the number of nodes")
        if scope is None:
            self._unscoped.add(node)
        elif scope:
            check_limit(len(scope), MAX_NESTING, "the depth of a scope")
            node.scope = scope
        if authored:
            self._authored.add(node)

    def _lower(self, node: Node, lowering: Lowering | None, emit: Emitter) -> Sequence[Value | None]:
        """The op's results. If there are none, `node.uncounted` says why."""
        if lowering is None:
            node.uncounted = f"there is no rule for {node.op}"
            return ()
        try:
            results = lowering(emit)
        except UnknownError as error:
            node.uncounted = str(error)
        except ShapeError as error:
            if not self._types_are_exact and node.repeats == 1:  # a branch that is not taken need not fit
                raise ShapeError(f"{_describe(node)}: {error}") from error
            node.uncounted = f"the rule for {node.op} does not cover these shapes: {error}"
        except (GraphconvError, OSError, MemoryError):
            raise
        except Exception as error:
            node.uncounted = f"graphconv's rule for {node.op} failed, which is a fault of ours to report: {error!r}"
            warnings.warn(node.uncounted, FaultWarning, stacklevel=1)
        else:
            return (results,) if isinstance(results, Value) else results
        return ()

    def _own_outputs(
        self, node: Node, emit: Emitter, results: Sequence[Value | None], declared: Sequence[TensorType]
    ) -> tuple[Value, ...]:
        """One value per declared output, each made by this node alone."""
        unclaimed = set(emit.side_outputs)
        for step in emit.steps:
            unclaimed.update(step.outputs)
        values = []
        for port, declared_type in enumerate(declared):
            value = results[port] if port < len(results) else None
            if value is None:
                value = Value(*declared_type)
            elif value not in unclaimed:  # an input passed through, or one result on two ports
                value = emit("identity", value)
            unclaimed.discard(value)
            if declared_type != (None, None):
                self._refine(value, declared_type)
                value.shape = with_distinct_unknowns(value.shape)
            value.producer, value.port = node, port
            _check_shape(value, node)
            values.append(value)
        return tuple(values)

    def _refine(self, value: Value, declared: TensorType) -> None:
        """Add what the framework says of a value's type to what the kinds worked out."""
        if self._types_are_exact or value.dtype is None:
            value.dtype = declared.dtype or value.dtype
        if declared.shape is None or declared.shape == value.shape:
            return
        if value.shape is None or len(declared.shape) != len(value.shape):
            value.shape = declared.shape if self._types_are_exact or value.shape is None else value.shape
        elif self._types_are_exact:
            value.shape = tuple(map(most_specific, declared.shape, value.shape))
        else:
            value.shape = tuple(map(most_specific, value.shape, declared.shape))


def _are_constants(values: Sequence[Value]) -> bool:
    """The first value settles it for nearly every op, so it is looked at alone."""
    return bool(values) and values[0].role is Role.CONSTANT and all(x.role is Role.CONSTANT for x in values)


def _take_steps(node: Node, emit: Emitter) -> None:
    node.steps, node.exactness, node.inexact = tuple(emit.steps), emit.exactness, emit.inexact
    for step in node.steps:
        step.nodes = (node,)


def _describe(node: Node) -> str:
    shapes = ", ".join(shape_text(value.shape) for value in node.inputs[:4])
    return f"{'/'.join((*node.scope, node.label))} ({node.op}{' of ' if shapes else ''}{shapes})"


def _check_shape(value: Value, node: Node) -> None:
    if value.shape and not _is_possible(value.shape):
        raise ShapeError(f"{_describe(node)}: no tensor can have the shape {list(value.shape)}")


@lru_cache(maxsize=1024)
def _is_possible(shape: Shape) -> bool:
    check_limit(len(shape), MAX_RANK, "the rank of a tensor")
    numbers = [dim or 1 for dim in shape if isinstance(dim, int)]
    return min(numbers, default=1) > 0 and math.prod(numbers) <= MAX_ELEMENTS
