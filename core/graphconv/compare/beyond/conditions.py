"""The values by which a net chooses its way: what a module's Python code read, and a graph's own conditions."""

from collections.abc import Hashable, Sequence
from dataclasses import replace
from typing import NamedTuple

from graphconv.compare.view.ops import has_trait
from graphconv.errors import GraphconvError
from graphconv.ir import Array, Attributes, Branch, Graph, Node, Place, Program, Role, Source, Step, Value, flatten
from graphconv.loading import execute
from graphconv.ops import Trait
from graphconv.passes import canonical, is_constant, scalar

_SELECTING = ("nonzero", "compress", "pack")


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


def selections(graph: Graph) -> list[Value]:
    """The results whose size the data decides. Python code can branch on that size unseen."""
    if graph.source.trace_again is None:
        return []
    steps = (step for node in graph.nodes for step in node.steps)
    by_mask = (x for x in steps if x.kind in _SELECTING or (x.kind == "index" and _has_mask(x.reads[1:])))
    return [value for step in by_mask for value in step.nodes[0].outputs]


def _has_mask(indices: Sequence[Value]) -> bool:
    return any(value.dtype == "bool" and value.role is Role.ACTIVATION for value in indices)


def depends_on_data(graph: Graph) -> bool:
    return bool(graph.source.branches or selections(graph))


def identity(branch: Branch) -> Hashable:
    """What a branch keeps from trace to trace: its line of code and, since a line can hold several, its last ops."""
    last = branch.value.producer
    nodes = [node for node in (last, *(value.producer for value in last.inputs)) if node] if last else []
    tests = [step for node in nodes for step in node.steps if has_trait(step.kind, Trait.COMPARISON)]
    return (
        branch.location or branch.value.source_name,
        last and last.op,
        *((x.kind, *map(scalar, x.reads)) for x in tests),
    )


def open_branches(graph: Graph) -> list[Branch]:
    """Without those that can only go one way: their condition is a constant, or that of an earlier branch."""
    branches = list(graph.source.branches)
    if len(branches) < 2:
        return branches
    program = flatten(graph)
    conditions = canonical(
        Program(program.inputs, program.steps, tuple(each.value for each in branches))
    ).program.outputs
    firsts = dict(zip(conditions[::-1], range(len(branches))[::-1], strict=True))
    return [branches[place] for place in sorted(place for x, place in firsts.items() if not is_constant(x))]


def traced_on(graph: Graph, arrays: Sequence[Array]) -> Graph:
    """The graph that holds for these inputs."""
    source = graph.source
    if source.trace_again is None or not depends_on_data(graph):
        return graph
    if source.example and [x.tobytes() for x in source.example()] == [x.tobytes() for x in arrays]:
        return graph
    return source.trace_again(arrays)


def switches(graph: Graph, arrays: Sequence[Array]) -> list[Branch]:
    """The conditions by which a graph takes one of two ways within itself, with their values for these inputs."""
    wanted = set(switch_values(graph))
    if not wanted:
        return []
    try:
        results = (pair for node, own in execute(graph, arrays) for pair in zip(node.outputs, own, strict=False))
        return [Branch(value, array) for value, array in results if value in wanted]
    except GraphconvError:  # the examination's own run reports that
        return []


def switch_values(graph: Graph) -> list[Value]:
    steps = (step for node in graph.nodes if not node.nested for step in node.steps if step.kind in ("if", "where"))
    return [x for step in steps if (x := step.reads[0]).size == 1 and x.producer and x.role is not Role.CONSTANT]


def with_conditions_as_outputs(graph: Graph, branches: Sequence[Branch]) -> Graph:
    """A truth value is negated where it was false, so that each output says whether the net stays on its path."""
    nodes, outputs = list(graph.nodes), []
    for number, (value, seen, location) in enumerate(branches):
        maker = value.producer
        assert maker is not None
        if value.dtype == "bool" and value.size == 1 and not seen.all():
            negation = Node("not", (value,), (), {}, maker.scope, maker.label, name=maker.name, location=location)
            source, value = value, Value(value.shape, "bool", producer=negation)
            negation.outputs, negation.steps = (
                (value,),
                (Step("not", (source,), (value,), Attributes(), (), (negation,)),),
            )
            nodes.append(negation)
        name = f"the condition of branch {number + 1}"
        result = Value(value.shape, value.dtype)
        outputs.append(Node("output", (value,), (result,), {}, (), name, Place.OUTPUT, name=name, location=location))
    return replace(graph, nodes=nodes + outputs, outputs=outputs, source=Source())
