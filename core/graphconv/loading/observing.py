"""Finds the sizes, branches and trip counts that data decides, by a run: natively if the source can, else in NumPy."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import replace

from graphconv.ir import Array, Attributes, Graph, Node, Program, Step, Symbol, Value, is_static
from graphconv.ops import Interpreter, interpret
from graphconv.ops.sizes import Sizes


def as_run(graph: Graph, arrays: Sequence[Array]) -> Graph:
    """The graph with the sizes, branches and trip counts that these inputs lead to, or itself if data decides none.

    The graph and the arrays come from `prepare`.
    """
    if graph.source.read_as_run:
        return graph.source.read_as_run(arrays) if _data_decides(graph) else graph
    if not _data_decides(graph) or not all(node.runs for node in graph.nodes):
        return graph
    observer = _Observer()
    for _ in interpret(graph, arrays, observer.interpreter):
        pass
    return _Copier(observer).graph(graph)


def _data_decides(graph: Graph) -> bool:
    return any(
        isinstance(node.repeats, Symbol) or node.uncounted or not all(is_static(x.shape) for x in node.outputs)
        for node in graph.nodes
    )


class _Observer:
    """Notes how often each step runs, and which values change their shape from one time to the next."""

    def __init__(self) -> None:
        self.interpreter = Interpreter(observe=self._note)
        self.runs: Counter[Step] = Counter()
        self.shapes: defaultdict[Value, set[tuple[int, ...]]] = defaultdict(set)

    def _note(self, step: Step, arrays: list[Array]) -> None:
        self.runs[step] += 1
        for value, array in zip(step.outputs, arrays, strict=True):
            self.shapes[value].add(array.shape)


class _Copier:
    """Copies a graph with what a run showed. A size that changed from trip to trip stays unknown."""

    def __init__(self, observer: _Observer) -> None:
        self._observer = observer
        self._values: dict[Value, Value] = {}
        self._nodes: dict[Node, Node] = {}
        self._steps: dict[Step, Step] = {}
        changing = {dim for value, shapes in observer.shapes.items() if len(shapes) > 1 for dim in value.shape or ()}
        self._sizes = Sizes()
        self._sizes.numbers = {dim: n for dim, n in observer.interpreter.sizes.numbers.items() if dim not in changing}

    def graph(self, graph: Graph) -> Graph:
        self._nodes = {node: replace(node) for node in graph.nodes}
        for node, copy in self._nodes.items():
            copy.inputs, copy.outputs = tuple(map(self._value, node.inputs)), tuple(map(self._value, node.outputs))
            copy.steps = tuple(map(self._step, node.steps))
            if node.nested and node.steps:
                copy.repeats = self._observer.runs[node.steps[0]]
        nodes = [self._nodes[node] for node in graph.nodes]
        inputs = [self._nodes[node] for node in graph.inputs]
        outputs = [self._nodes[node] for node in graph.outputs]
        return replace(graph, nodes=nodes, inputs=inputs, outputs=outputs, source=replace(graph.source, run=None))

    def _value(self, value: Value) -> Value:
        if value not in self._values:
            seen = self._observer.shapes.get(value, set())
            shape = next(iter(seen)) if len(seen) == 1 else self._sizes.resolve(value.shape)
            self._values[value] = replace(value, shape=shape, producer=value.producer and self._nodes[value.producer])
        return self._values[value]

    def _step(self, step: Step) -> Step:
        if step not in self._steps:
            self._steps[step] = Step(
                step.kind,
                tuple(value and self._value(value) for value in step.inputs),
                tuple(map(self._value, step.outputs)),
                Attributes({name: self._sizes.resolve(value) for name, value in step.attrs.items()}),
                tuple(map(self._region, step.regions)),
                tuple(self._nodes[node] for node in step.nodes),
            )
        return self._steps[step]

    def _region(self, region: Program) -> Program:
        inputs, outputs = (tuple(map(self._value, values)) for values in (region.inputs, region.outputs))
        return Program(inputs, list(map(self._step, region.steps)), outputs)
