"""Checks that a graph or a program is well formed. Tests run it after every converter and every pass."""

from collections.abc import Collection

from graphconv.errors import GraphconvError
from graphconv.ir import (
    UNKNOWN,
    Attributes,
    Exactness,
    Graph,
    Node,
    Place,
    Program,
    Role,
    Step,
    TensorType,
    Value,
    conflict,
    flatten,
    shape_text,
)
from graphconv.ops.inference import infer
from graphconv.ops.schema import StepError


def verify(subject: Graph | Program) -> None:
    """Raise a StepError that names the first fault."""
    if isinstance(subject, Graph):
        _verify_nodes(subject)
        subject = flatten(subject, approximate=True)
    _verify_program(subject, set())


def _require(holds: object, subject: object, fault: str) -> None:
    if not holds:
        raise StepError(f"{subject}: {fault}")


def _verify_nodes(graph: Graph) -> None:
    earlier: set[Node] = set()
    names: set[str] = set()
    for node in graph.nodes:
        _require(node.name and node.name not in names, node, "its name is not unique")
        for value in node.inputs:
            _require(value.producer is None or value.producer in earlier, node, f"it comes before its input {value}")
        for port, value in enumerate(node.outputs):
            _require((value.producer, value.port) == (node, port), node, f"its output {port} has another producer")
        _require(all(node in step.nodes for step in node.steps), node, "a step of it names another node")
        _require((node.exactness is Exactness.EXACT) == (node.inexact is None), node, "its exactness has no reason")
        _require((node.exactness is Exactness.UNKNOWN) == bool(node.uncounted), node, "it is uncounted and has steps")
        earlier.add(node)
        names.add(node.name)
    _require(earlier.issuperset([*graph.inputs, *graph.outputs]), graph, "an input or output is not among its nodes")
    _require(all(node.place is Place.OUTPUT for node in graph.outputs), graph, "an output is no output node")


def _verify_program(program: Program, outer: Collection[Value]) -> None:
    visible = {*outer, *program.inputs}
    made_here = {value for step in program.steps for value in step.outputs}

    def check_read(value: Value, reader: object) -> None:
        is_stored = value not in made_here and (value.role is not Role.ACTIVATION or value.const is not None)
        _require(value in visible or is_stored or value.data, reader, f"it reads {value}, which no earlier step makes")

    for step in program.steps:
        for value in filter(None, step.inputs):
            check_read(value, step)
        for region in step.regions:
            _verify_program(region, visible)
        _verify_step(step)
        _require(visible.isdisjoint(step.outputs), step, "an output of it is made twice")
        visible.update(step.outputs)
    for value in program.outputs:
        check_read(value, "the program's output")


def _verify_step(step: Step) -> None:
    _require(isinstance(step.attrs, Attributes), step, "its attributes are no Attributes")
    try:
        attrs, types = infer(step.kind, step.inputs, step.attrs, step.regions)
    except GraphconvError as error:
        raise StepError(f"{step}: {error}") from error
    _require(attrs.keys() == step.attrs.keys(), step, "its attributes are not normalised")
    _require(len(types) == len(step.outputs), step, f"its kind has {len(types)} outputs")
    for value, inferred in zip(step.outputs, types, strict=True):
        _require(all(dim is not UNKNOWN for dim in value.shape or ()), step, "an unknown size has no symbol of its own")
        fault = f"it gives {shape_text(inferred.shape)} {inferred.dtype}, but its output is {value}"
        _require(_fits(value, inferred), step, fault)


def _fits(value: Value, inferred: TensorType) -> bool:
    """A file may say more of a shape than the kinds can tell, but nothing else."""
    if inferred.dtype and value.dtype != inferred.dtype:
        return False
    if value.shape is None or inferred.shape is None:
        return True
    return len(value.shape) == len(inferred.shape) and not any(map(conflict, value.shape, inferred.shape))
