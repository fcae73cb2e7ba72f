"""Builds a Graph, one native op at a time."""

from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

from graphconv.convert.scopes import dissolve_reused, infer_scopes
from graphconv.errors import GraphconvError, ShapeError, UnknownError
from graphconv.ir import Array, Dim, Exactness, Graph, Node, Place, Role, Scope, Shape, TensorType, Value, most_specific
from graphconv.ir.dims import shape_text, with_distinct_unknowns
from graphconv.ir.limits import MAX_ELEMENTS, MAX_NESTING, MAX_NODES, MAX_RANK, check_limit
from graphconv.ir.names import assign_names
from graphconv.ops import Emitter
from graphconv.ops.folding import is_small

Meaning: TypeAlias = Callable[[Emitter], Value | Sequence[Value | None]]
"""Spells an op in canonical kinds and returns its outputs; None for a side output that nothing computes with."""

_MISFITS = (LookupError, TypeError, ValueError, AttributeError, ArithmeticError)
"""What a rule raises on inputs or attributes that its op never has in a valid file."""


class GraphBuilder:
    """Add sources, ops and outputs in data-flow order, then call `finish`.

    A scope of None is inferred from the neighbours, and `()` is the top level. Names need not be unique or safe.
    With `exact`, the output types that come with each op are what the framework saw, and overrule the kinds.
    """

    def __init__(self, framework: str, *, exact: bool = False) -> None:
        self._graph = Graph(framework, [], [], [])
        self._exact = exact
        self._stored: list[Node] = []
        self._ops: list[Node] = []
        self._unscoped: set[Node] = set()
        self._authored: set[Node] = set()

    def note(self, text: str) -> None:
        """Tell the reader of the report something, once."""
        if text not in self._graph.notes:
            self._graph.notes.append(text)

    def input(self, name: str, shape: Shape | None, dtype: str | None) -> Value:
        value = Value(with_distinct_unknowns(shape), dtype, Role.INPUT, name)
        self._graph.inputs.append(self._source(value, (), name or "input"))
        return value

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
        value = Value(type.shape, type.dtype, role, name, data)
        self._stored.append(self._source(value, scope, label or name or role.value))
        if role is Role.CONSTANT and data is not None and is_small(value):
            value.const = data()
        return value

    def op(
        self,
        op: str,
        inputs: Sequence[Value | None],
        meaning: Meaning | None,
        *,
        outputs: Sequence[TensorType] | None = None,
        attrs: dict[str, Any] | None = None,
        scope: Scope | None = None,
        name: str | None = None,
        label: str | None = None,
        repeats: Dim = 1,
    ) -> tuple[Value, ...]:
        """Add an op and return its outputs.

        `outputs` gives their number and what is known of their types; it fills in what the kinds cannot tell.
        `name` is the one that the author gave; without it the node is called `label`, or after its op.
        An op with no meaning, or whose meaning raises UnknownError, is drawn and listed as uncounted.
        """
        node = Node(op, tuple(x for x in inputs if x is not None), (), attrs or {}, (), name or label or op)
        node.repeats = repeats
        self._register(node, scope, authored=bool(name))
        self._ops.append(node)
        emit = Emitter()
        results = self._spell(node, meaning, emit)
        declared = [TensorType()] * max(len(results), 1) if outputs is None else outputs
        made = {value for step in emit.steps for value in step.outputs}
        values = []
        for port, known_type in enumerate(declared):
            value = results[port] if port < len(results) else None
            if value is None:
                value = Value(*known_type)
            elif value not in made:  # an input passed through, or one result on two ports
                value = emit("identity", value)
            made.discard(value)
            self._refine(value, known_type)
            value.shape = with_distinct_unknowns(value.shape)
            value.producer, value.port = node, port
            _check_shape(value, node)
            values.append(value)
        node.outputs, node.steps = tuple(values), () if node.uncounted else tuple(emit.steps)
        for step in node.steps:
            step.nodes = (node,)
        if node.uncounted:
            node.exactness, node.inexact = Exactness.UNKNOWN, node.uncounted
        elif any(step.kind == "opaque" for step in node.steps):
            node.exactness, node.inexact = Exactness.COST_ONLY, f"there is no NumPy rule for {op}"
        node.is_constant = bool(values) and all(value.role is Role.CONSTANT for value in values)
        return node.outputs

    def output(self, value: Value, name: str = "output") -> None:
        emit = Emitter()
        result = emit("identity", value)
        node = Node("Output", (value,), (result,), {}, (), name or "output", Place.OUTPUT, tuple(emit.steps))
        result.name, result.producer = name, node
        self._register(node, (), authored=True)
        self._graph.outputs.append(node)

    def finish(self) -> Graph:
        """Order, scope and name the nodes."""
        graph = self._graph
        ordered = dict.fromkeys(graph.inputs)
        for node in (*self._ops, *graph.outputs):
            ordered.update((value.producer, None) for value in node.inputs if value.producer)
            ordered[node] = None
        ordered.update(dict.fromkeys(self._stored))
        graph.nodes = list(ordered)
        if not graph.nodes:
            raise GraphconvError("the graph is empty")
        if self._unscoped:
            infer_scopes(graph.nodes, self._unscoped)
        dissolve_reused(graph.nodes)
        assign_names(graph.nodes, self._authored)
        return graph

    def _source(self, value: Value, scope: Scope | None, label: str) -> Node:
        node = value.producer = Node(value.role.value.capitalize(), (), (value,), {}, (), label, Place.SOURCE)
        node.is_constant = value.role is Role.CONSTANT
        _check_shape(value, node)
        self._register(node, scope, authored=not node.is_constant)
        return node

    def _register(self, node: Node, scope: Scope | None, authored: bool) -> None:
        check_limit(len(self._ops) + len(self._stored) + len(self._graph.inputs), MAX_NODES, "the number of nodes")
        if scope is None:
            self._unscoped.add(node)
        else:
            check_limit(len(scope), MAX_NESTING, "the depth of a scope")
            node.scope = scope
        if authored:
            self._authored.add(node)

    def _spell(self, node: Node, meaning: Meaning | None, emit: Emitter) -> Sequence[Value | None]:
        if meaning is None:
            node.uncounted = f"there is no rule for {node.op}"
            return ()
        try:
            results = meaning(emit)
        except UnknownError as error:
            node.uncounted = str(error)
        except ShapeError as error:
            if not self._exact and node.repeats == 1:  # a branch that is not taken need not fit
                raise ShapeError(f"{_describe(node)}: {error}") from error
            node.uncounted = f"the rule for {node.op} does not cover these shapes: {error}"
        except _MISFITS as error:
            node.uncounted = f"the rule for {node.op} does not cover these inputs or attributes: {error!r}"
        else:
            return (results,) if isinstance(results, Value) else results
        return ()

    def _refine(self, value: Value, declared: TensorType) -> None:
        if self._exact or value.dtype is None:
            value.dtype = declared.dtype or value.dtype
        if declared.shape is None or declared.shape == value.shape:
            return
        if self._exact or value.shape is None:
            value.shape = declared.shape
        elif len(declared.shape) == len(value.shape):
            value.shape = tuple(map(most_specific, value.shape, declared.shape))


def _describe(node: Node) -> str:
    shapes = ", ".join(shape_text(value.shape) for value in node.inputs[:4])
    return f"{'/'.join((*node.scope, node.label))} ({node.op}{' of ' if shapes else ''}{shapes})"


def _check_shape(value: Value, node: Node) -> None:
    if not value.shape:
        return
    check_limit(len(value.shape), MAX_RANK, "the rank of a tensor")
    size = 1
    for dim in value.shape:
        if isinstance(dim, int):
            size *= dim or 1
            if not 0 < size <= MAX_ELEMENTS:
                raise ShapeError(f"{_describe(node)}: no tensor can have the shape {list(value.shape)}")
