"""A graph as one list of steps, and an index of who makes and who reads each value."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

from graphconv.ir.attributes import Attributes, symbols_in
from graphconv.ir.graph import Exactness, Graph, Node, Place, Program, Step, Value
from graphconv.ir.symbols import UNKNOWN, Symbol, is_unknown, variables


def flatten(graph: Graph, *, approximate: bool = False) -> Program:
    """The steps of a whole net. A node that is not exact becomes one `opaque` step, which no pass can see into.

    With `approximate`, the nodes whose steps give near values keep them.
    """
    steps = steps_of(node for node in graph.nodes if node.place is Place.OP and runs_at_top_level(node))
    inputs = tuple(node.outputs[0] for node in graph.inputs)
    outputs = tuple(node.inputs[0] for node in graph.outputs)
    return Program(inputs, steps if approximate else _exact_steps(steps), outputs)


def runs_at_top_level(node: Node) -> bool:
    """False for a node in a region, and for one in a branch that is known not to be taken."""
    return not node.nested and node.repeats != 0


def steps_of(nodes: Iterable[Node]) -> list[Step]:
    """The steps that give the values of `nodes`, with an `opaque` step for each node whose own do not."""
    steps: list[Step] = []
    for node in nodes:
        if node.runs:
            steps += node.steps
            steps += _side_output_steps(node)
        else:
            steps.append(_opaque_step(node, node.outputs))
    return steps


def all_steps(program: Program) -> Iterator[Step]:
    """The steps of a program and of its regions, each region's before the step that holds it."""
    for step in program.steps:
        for region in step.regions:
            yield from all_steps(region)
        yield step


def in_data_flow_order(steps: Sequence[Step]) -> list[Step]:
    """A step that reads the result of a later one waits for it. Steps that wait for each other are left out."""
    pending = {value for step in steps for value in step.outputs}
    waiting: dict[Value, list[Step]] = {}
    ordered = []
    for step in steps:
        ready = [step]
        while ready:
            current = ready.pop()
            lacking = next((value for value in current.reads if value in pending), None)
            if lacking is not None:
                waiting.setdefault(lacking, []).append(current)
                continue
            ordered.append(current)
            pending.difference_update(current.outputs)
            ready += reversed([each for value in current.outputs for each in waiting.pop(value, ())])
    return ordered


def sizes_read(step: Step) -> set[Symbol]:
    """The unknown sizes in a step's attributes and constants.

    No edge leads from the step that first gives such a size, yet that step must run before this one.
    """
    symbols = symbols_in(step.attrs)
    for value in step.reads:
        if value.const is not None and value.const.dtype == object:
            symbols += symbols_in(tuple(value.const.flat))
    sizes = {size for dim in symbols for size in variables(dim) if is_unknown(size) and dim is not UNKNOWN}
    return sizes.union(*(sizes_read(inner) for region in step.regions for inner in region.steps))


def _exact_steps(steps: Sequence[Step]) -> list[Step]:
    result = []
    for step in steps:
        (node,) = step.nodes
        if node.exactness is Exactness.APPROXIMATE:
            if step is node.steps[-1]:
                result.append(_opaque_step(node, node.outputs))
        elif step.regions:
            regions = tuple(replace(region, steps=_exact_steps(region.steps)) for region in step.regions)
            result.append(replace(step, regions=regions))
        else:
            result.append(step)
    return result


def _side_output_steps(node: Node) -> list[Step]:
    if node.steps and node.outputs == node.steps[-1].outputs:
        return []
    made = {value for step in node.steps for value in step.outputs}
    return [_opaque_step(node, (value,), f"output {value.port} of ") for value in node.outputs if value not in made]


def _opaque_step(node: Node, outputs: tuple[Value, ...], prefix: str = "") -> Step:
    settings = ", ".join(f"{name}={value}" for name, value in sorted(node.attrs.items()))
    what = f"{node.op} with {settings}" if settings else node.op
    attrs = Attributes(what=prefix + what, types=tuple(value.type for value in outputs), macs=0, flops=0)
    # An op with a body reads that body's results in the picture, but they exist only within the body.
    inputs = tuple(value for value in node.inputs if _is_visible(value, node))
    return Step("opaque", inputs, outputs, attrs, nodes=(node,))


def _is_visible(value: Value, reader: Node) -> bool:
    maker = value.producer
    return maker is None or runs_at_top_level(maker) or not runs_at_top_level(reader)


class Index:
    """Who makes and who reads each value of one program. A step reads what its regions capture."""

    __slots__ = ("_producers", "_users")

    def __init__(self, program: Program) -> None:
        self._producers: dict[Value, Step] = {}
        self._users: dict[Value, list[Step]] = {}
        for step in program.steps:
            for value in step.outputs:
                self._producers[value] = step
            for value in dict.fromkeys(step.reads):
                self._users.setdefault(value, []).append(step)

    def producer(self, value: Value | None) -> Step | None:
        """None for an input, a weight, a stored constant or an omitted input."""
        return None if value is None else self._producers.get(value)

    def users(self, value: Value) -> Sequence[Step]:
        """The steps that read `value`, in order and each once. The program's outputs are not among them."""
        return self._users.get(value, ())
