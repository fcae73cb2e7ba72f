"""A traced module's graph holds only for inputs that take the same branches. This finds inputs that take the others."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from graphconv.compare.check.evidence import Cause, Finding, Offset
from graphconv.compare.check.tensors import mismatch, tolerance_for
from graphconv.compare.examination import Examination
from graphconv.compare.numeric.inputs import Variation, inputs_for_both, is_binary, variations
from graphconv.compare.options import Options
from graphconv.compare.view.constants import constant_of, weight_name
from graphconv.compare.view.ops import has_trait
from graphconv.errors import GraphconvError
from graphconv.ir import Array, Branch, Graph, Node, Role, Value
from graphconv.ir.dtypes import is_float
from graphconv.loading import execute
from graphconv.ops import Trait

_MOST_PATHS = 6
_MOST_TRACES = 40


class Cone(NamedTuple):
    """What a value is computed from."""

    inputs: set[Node]
    numbers: list[float]
    """Those that are compared with."""
    has_weights: bool


def cone_of(values: Sequence[Value]) -> Cone:
    nodes, pending = set[Node](), [value.producer for value in values]
    while pending:
        node = pending.pop()
        if node is not None and node not in nodes:
            nodes.add(node)
            pending += (value.producer for value in node.inputs)
    steps = (step for node in sorted(nodes, key=lambda node: node.name) for step in node.steps)
    operands = (value.const for step in steps if has_trait(step.kind, Trait.COMPARISON) for value in step.reads)
    numbers = [float(x.item()) for x in operands if x is not None and x.size == 1 and x.dtype.kind in "iuf"]
    sources = [value for node in nodes for value in node.outputs]
    inputs = {value.producer for value in sources if value.role is Role.INPUT and value.producer}
    return Cone(inputs, numbers, any(value.is_weight for value in sources))


def _selections(graph: Graph) -> list[Value]:
    """The results whose size the data decides. Python code can branch on that size unseen."""
    if graph.source.trace_again is None:
        return []
    steps = (step for node in graph.nodes for step in node.steps)
    by_mask = (x for x in steps if x.kind in ("nonzero", "compress") or (x.kind == "index" and _has_mask(x.reads[1:])))
    return [value for step in by_mask for value in step.nodes[0].outputs]


def _has_mask(indices: Sequence[Value]) -> bool:
    return any(value.dtype == "bool" and value.role is Role.ACTIVATION for value in indices)


def depends_on_data(graph: Graph) -> bool:
    return bool(graph.source.branches or _selections(graph))


def traced_on(graph: Graph, arrays: Sequence[Array]) -> Graph:
    """The graph that holds for these inputs."""
    source = graph.source
    if source.trace_again is None or not depends_on_data(graph):
        return graph
    if source.example and all(np.array_equal(x, y) for x, y in zip(source.example(), arrays, strict=True)):
        return graph
    return source.trace_again(arrays)


def on_its_path(first: Examination, inputs: Sequence[Sequence[Array]]) -> Examination:
    """An examination of the graphs that hold for `inputs`, with what their branches have decided held fixed."""
    can_trace = not first.request.options.static
    graphs = [traced_on(graph, own) if can_trace else graph for graph, own in zip(first.graphs, inputs, strict=True)]
    return _examined(first, graphs, inputs, first.when)


def _fixed_masks(first: Examination, graphs: Sequence[Graph], inputs: Sequence[Sequence[Array]]) -> dict[Value, Array]:
    """A module that sees a mask of all ones may skip its masking. Both nets are then compared for that mask alone."""
    fixed = {}
    for side, graph in enumerate(graphs):
        cones = [cone_of([branch.value]) for branch in graph.source.branches[:_MOST_TRACES]]
        deciding = {node for cone in cones if len(cone.inputs) == 1 and not cone.has_weights for node in cone.inputs}
        for place, node in enumerate(graph.inputs):
            array, other = inputs[side][place], first.context.partner.get(first.nets[side].inputs[place])
            if node in deciding and len(graph.inputs) > 1 and is_binary(array) and array.all():
                fixed[node.outputs[0]] = array
                if other is not None:
                    theirs = first.nets[1 - side].inputs.index(other)
                    fixed[graphs[1 - side].inputs[theirs].outputs[0]] = inputs[1 - side][theirs]
    return fixed


def _switches(graph: Graph) -> list[Value]:
    """The conditions by which a graph takes one of two ways within itself."""
    steps = (step for node in graph.nodes if not node.nested for step in node.steps if step.kind in ("if", "where"))
    return [x for step in steps if (x := step.reads[0]).size == 1 and x.producer and x.role is not Role.CONSTANT]


def _conditions(graph: Graph, arrays: Sequence[Array]) -> dict[Value, Array]:
    wanted = set(_switches(graph))
    if not wanted:
        return {}
    try:
        results = (pair for node, own in execute(graph, arrays) for pair in zip(node.outputs, own, strict=False))
        return {value: array for value, array in results if value in wanted}
    except GraphconvError:  # the examination's own run reports that
        return {}


class Paths:
    """Traces the live modules again until each of their branches has gone both ways."""

    def __init__(self, first: Examination) -> None:
        self._first = first
        self._ways: defaultdict[tuple[int, object], set[bytes]] = defaultdict(set)
        self._branches: dict[tuple[int, object], Branch] = {}
        self._read: set[tuple[int, str]] = set()
        self._seen = {self._record(first.graphs)}

    def _record(self, graphs: Sequence[Graph]) -> object:
        """Note which way each branch went, and give what tells this path from others."""
        for side, graph in enumerate(graphs):
            for branch in graph.source.branches:
                key = side, branch.location or branch.value.source_name
                self._branches.setdefault(key, branch)
                self._ways[key].add(branch.seen.tobytes())
        ways = (branch.seen.tobytes() for graph in graphs for branch in graph.source.branches)
        self._read |= {(side, name) for side, graph in enumerate(graphs) for name in _read_weights([graph])}
        if not self._branches:  # where only sizes depend on the data, a path is new if it reaches other weights
            return len(self._read)
        return *ways, *(tuple(node.name for node in graph.nodes) for graph in graphs)

    @property
    def branches(self) -> dict[tuple[int, object], Branch]:
        return self._branches

    @property
    def untaken(self) -> list[tuple[int, Branch]]:
        """The branches that have gone one way only, each with its side."""
        return [(key[0], branch) for key, branch in self._branches.items() if len(self._ways[key]) < 2]

    def others(self) -> Iterator[Examination]:
        """A checked examination of each other path that is found."""
        first = self._first
        for _, variation in zip(range(_MOST_TRACES), self._variations(), strict=False):
            if variation.is_extreme and not self.untaken:
                return
            given = dict(zip(first.graphs[0].inputs, variation.arrays, strict=True))
            inputs = inputs_for_both(first.nets, first.context.partner, given)
            graphs, failures = list(first.graphs), {}
            for side in (0, 1):
                try:
                    graphs[side] = traced_on(graphs[side], inputs[side])
                except GraphconvError as error:
                    failures[side] = str(error)
            if failures:
                continue
            path = self._record(graphs), *(x.tobytes() for side in (0, 1) for x in self._taken(graphs, side, inputs))
            if path[0] in self._seen and (len(path) == 1 or path in self._seen):
                continue
            if len(self._seen) >= 2 * _MOST_PATHS:
                return
            self._seen.update((path[0], path))
            examination = _examined(first, graphs, inputs, f"for {variation.words}")
            examination.check(inputs, is_given=True, measures=not variation.is_extreme)
            yield examination

    def _taken(self, graphs: Sequence[Graph], side: int, inputs: Sequence[Sequence[Array]]) -> list[Array]:
        if graphs[side].source.branches or not graphs[1 - side].source.branches:
            return []
        return list(_conditions(graphs[side], inputs[side]).values())

    def _variations(self) -> Iterator[Variation]:
        first = self._first
        values = [[*(x.value for x in g.source.branches), *_selections(g), *_switches(g)] for g in first.graphs]
        ours, theirs = map(cone_of, values)
        partners = (first.context.partner.get(op) for op in first.nets[0].inputs)
        places = [
            place
            for place, (node, other) in enumerate(zip(first.graphs[0].inputs, partners, strict=True))
            if node in ours.inputs or (other and other.nodes[0] in theirs.inputs)
        ]
        return variations(first.nets[0], first.inputs[0], places, ours.numbers + theirs.numbers)

    def one_sided(self) -> Iterator[Finding]:
        """Where only one net has a branch whose other way was never seen, nothing says that the nets agree there."""
        sides = [side for side, _ in self.untaken]
        for side, branch in self.untaken:
            if sides.count(side) > sides.count(1 - side) and branch.value.producer:
                a, b = ((), (branch.value.producer,)) if side else ((branch.value.producer,), ())
                yield Finding(Cause.BRANCH, a, b, facts={"side": side, "branch": branch}, is_shown=False)


def _examined(first: Examination, graphs: Sequence[Graph], inputs: Sequence[Sequence[Array]], when: str) -> Examination:
    fixed = _fixed_masks(first, graphs, inputs)
    for side, graph in enumerate(graphs):
        if graphs[1 - side].source.branches and not graph.source.branches and not first.request.options.static:
            fixed.update(_conditions(graph, inputs[side]))
    if not fixed and when == first.when and tuple(graphs) == first.graphs:
        return first
    return Examination(graphs, first.request, when, fixed)


def unread_weights(examinations: Sequence[Examination], options: Options) -> Iterator[Finding]:
    """Weights that no path read pair by name or, where the nets branch on data, by their order and shapes."""
    ours, theirs = (_unread([each.graphs[side] for each in examinations]) for side in (0, 1))
    pairs = [(weight, theirs[name]) for name, weight in ours.items() if name in theirs]
    same_shapes = [x.shape for x in ours.values()] == [x.shape for x in theirs.values()]
    if not pairs and same_shapes and any(map(depends_on_data, examinations[0].graphs)):
        pairs = list(zip(ours.values(), theirs.values(), strict=True))
    for weights in pairs:
        a, b = map(constant_of, weights)
        if a.shape != b.shape or not (a.is_readable and b.is_readable and a.value.producer and b.value.producer):
            continue
        tolerance = tolerance_for(options, a, b)
        if not tolerance.fits(a.read(), b.read()):
            facts = {"mismatch": mismatch(a.read(), b.read(), tolerance), "name": weight_name(a.value)}
            yield Finding(
                Cause.UNREAD_WEIGHT, (a.value.producer,), (b.value.producer,), None, facts, True, Offset.NOTHING
            )


def _read_weights(graphs: Sequence[Graph]) -> set[str]:
    return {weight_name(value) for graph in graphs for node in graph.nodes for value in node.inputs if value.is_weight}


def _unread(graphs: Sequence[Graph]) -> Mapping[str, Value]:
    read = _read_weights(graphs)
    weights = (value for node in graphs[0].nodes for value in node.outputs if value.is_weight and is_float(value.dtype))
    return {weight_name(weight): weight for weight in weights if weight_name(weight) not in read}


def doubt_path_effects(examinations: Sequence[Examination]) -> None:
    """Probes ignore the branch that led to a path. So a difference that one path of one net has may never be met.

    It only counts if the outputs differ on that path's inputs, or if the other paths have it too.
    """
    graphs = examinations[0].graphs
    if len(examinations) < 2 or all(depends_on_data(graph) or _switches(graph) for graph in graphs):
        return
    for examination in examinations:
        others = [{each.key for each in other.findings} for other in examinations if other is not examination]
        for finding in examination.findings if examination.outputs_agree else []:
            if finding.cause in (Cause.GAP, Cause.REGION, Cause.OPERAND) and any(finding.key not in x for x in others):
                finding.is_shown = False
