"""From a graph to the program that a target writes: open sizes, whole layers, and what must be said about it."""

from collections.abc import Collection
from dataclasses import replace

from graphconv.errors import NeedsShapesError
from graphconv.export.values import require_weights, single_number, some, stored_name
from graphconv.ir import Attributes, Graph, Index, Node, Program, Role, Step, Value, all_steps, flatten, is_static
from graphconv.ops import Trait, has_trait
from graphconv.passes import IN_FLOATS, is_constant, readable
from graphconv.passes.constants import derive

_RATE_NAMES = ("rate", "ratio", "p", "drop_prob")
_RECURRENT_WEIGHTS = (1, 2, 3, 4, 7)
"""The places of the weights among the inputs of a `recurrent` step."""


def prepared(graph: Graph, *, to_train: bool, skip: Collection[str] = ()) -> Program:
    """With `to_train`, the result follows the mode as the source's author meant it to. `skip` names passes."""
    for node in graph.inputs:
        if node.outputs[0].shape is None:
            raise NeedsShapesError(f"{graph.title} does not say what shape its input {node.name} has: give --shape")
    program = flatten(graph)
    if to_train:
        program = _following_the_mode(program, is_training=graph.mode == "train")
    program = readable(program, also=IN_FLOATS if to_train else (), skip=skip).program
    program = _with_stored_recurrent_weights(program)
    require_weights(program)
    return _with_float_weights(program) if to_train else program


def caveats(graph: Graph) -> list[str]:
    """Sentences on where the written net holds less than its author's code, or differs from run to run."""
    sentences = []
    if any(branch.value.role is Role.ACTIVATION for branch in graph.source.branches):
        sentences.append("The module's code looked at its data, and only the path that it took then is written.")
    steps = list(all_steps(flatten(graph)))
    if graph.mode != "train" and (names := [x.nodes[0].name for x in steps if x.attrs.get("training")]):
        sentences.append(f"As in the source, {some(names)} always normalise by the batch, not by running statistics.")
    return sentences


def _following_the_mode(program: Program, *, is_training: bool) -> Program:
    """Bring back each dropout that is idle in the source. In train mode, a batch norm keeps its running statistics."""
    index = Index(program)
    steps = []
    for step in program.steps:
        before = index.producer(step.inputs[0]) if step.inputs else None
        rate = _idle_dropout_rate(step.nodes[0]) if step.kind == "identity" and step.nodes else None
        if rate and not (before and before.kind == "softmax"):  # there it would keep an attention from being one call
            step = replace(step, kind="dropout", attrs=Attributes(ratio=rate))
        elif is_training and step.kind == "batch_norm" and len(step.reads) > 2 and len(step.inputs) == 5:
            step = replace(step, attrs=Attributes(step.attrs, training=False))
        steps.append(step)
    return replace(program, steps=steps)


def _idle_dropout_rate(node: Node) -> float | None:
    if node.op.lower() != "dropout" or len(node.steps) != 1:
        return None
    given = [node.attrs.get(name) for name in _RATE_NAMES] + [single_number(value) for value in node.inputs[1:2]]
    return next((rate for rate in given if isinstance(rate, float) and 0 < rate < 1), None)


def _with_float_weights(program: Program) -> Program:
    """A quantised weight becomes a parameter with the floats that it stands for, so that a layer can hold it."""
    floats: dict[Value, Value] = {}
    steps = []
    for step in program.steps:
        step = replace(step, inputs=tuple(value and floats.get(value, value) for value in step.inputs))
        if step.kind == "dequantize" and step.reads[0].is_weight and all(map(is_constant, step.reads)):
            (derived,) = derive(step)
            name = stored_name(step.reads[0])
            floats[step.outputs[0]] = Value(*derived.type, Role.PARAMETER, name, data=derived.data)
        steps.append(step)
    return replace(program, steps=steps)


def _with_stored_recurrent_weights(program: Program) -> Program:
    """A recurrent layer must store its weights, even where the source lacks a part of a bias and has zeros there."""
    read = {x for step in program.steps if step.kind == "recurrent" for x in _recurrent_weights(step)}
    if all(map(is_constant, read)):
        return program
    stored: dict[Value, Value] = {}
    steps = []
    for step in program.steps:
        inputs = tuple(value and stored.get(value, value) for value in step.inputs)
        only_moves = has_trait(step, Trait.MOVES_DATA) or step.kind == "fill"
        if only_moves and all(is_constant(x) for x in inputs if x) and is_static(step.outputs[0].shape):
            stored.update(zip(step.outputs, derive(replace(step, inputs=inputs)), strict=True))
        if step.kind == "recurrent":
            pairs = enumerate(zip(inputs, step.inputs, strict=True))
            step = replace(
                step, inputs=tuple(new if place in _RECURRENT_WEIGHTS else old for place, (new, old) in pairs)
            )
        steps.append(step)
    return replace(program, steps=steps)


def _recurrent_weights(step: Step) -> list[Value]:
    return [value for place, value in enumerate(step.inputs) if value and place in _RECURRENT_WEIGHTS]
