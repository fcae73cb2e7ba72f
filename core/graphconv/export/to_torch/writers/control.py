"""Writers for branches and loops, which become Python's own. A variable that changes is assigned more than once."""

from collections.abc import Sequence

from graphconv.export.to_torch.syntax.code import Line, Node, call, method, text
from graphconv.export.to_torch.writers.table import DEVICE, WRITERS, Local, as_number, fit_a_layer, torch_dtype
from graphconv.export.values import single_number
from graphconv.ir import Dim, Program, Step, Value, at_least, known
from graphconv.passes import scalar


def _assignment(targets: Sequence[Value], values: Sequence[Node]) -> list[Line]:
    """All at once, since a new value may be another variable's old one."""
    pairs = [(target, value) for target, value in zip(targets, values, strict=True) if target is not value]
    if len(pairs) == 1 or not any(value is target for _, value in pairs for target in targets):
        return [Line(*pair) for pair in pairs]
    return [Line(tuple(target for target, _ in pairs), text(", ".join(["{}"] * len(pairs)), *(x for _, x in pairs)))]


@WRITERS.rule("if")
def _if(step: Step, condition: Value) -> list[Line]:
    heads = text("if {}:", condition), text("else:")
    return [
        Line(None, head, [*region.steps, *_assignment(step.outputs, region.outputs)])
        for head, region in zip(heads, step.regions, strict=True)
    ]


@WRITERS.rule("loop")
def _loop(
    step: Step, limit: Value | None = None, condition: Value | None = None, *first: Value, trips: Dim
) -> list[Line]:
    (body,) = step.regions
    iteration, going, *state = body.inputs
    goes_on, next_state, collected = body.outputs[0], body.outputs[1 : 1 + len(state)], body.outputs[1 + len(state) :]
    read = {value for inner in body.steps for value in inner.reads} | set(body.outputs[1:])
    may_stop = (condition is not None and not single_number(condition)) or _may_stop(body) or going in read
    counter: Value
    counter, lists = Local((), "int64", name="i"), [Local(None, None, name="outputs") for _ in collected]

    starts = [_made_anew(step, value) for value in first]
    before = [*_assignment(state, starts), *(Line(each, [], stands_alone=True) for each in lists)]
    inside: list[Line | Step] = []
    readers = [inner for inner in body.steps if iteration in inner.reads]
    is_only_an_index = all(_is_subscript(inner, iteration) for inner in readers)
    if is_only_an_index and iteration not in body.outputs:
        counter = iteration
    else:
        inside.append(Line(iteration, call("torch.tensor", counter)))
    inside += body.steps
    inside += [Line(None, method(each, "append", value)) for each, value in zip(lists, collected, strict=True)]
    if may_stop:
        before.append(Line(going, call("torch.tensor", True) if condition is None else condition))
        inside += _assignment([going, *state], [goes_on, *next_state])
    else:
        inside += _assignment(state, next_state)

    if limit is None:
        if iteration in read:
            before.append(Line(counter, 0))
            inside.append(Line(counter, text("{} + 1", counter)))
        head = Line(None, text("while {}:", going if may_stop else True), inside)
    else:
        stop = [Line(None, text("if not {}:", going), [Line(None, text("break"))])] if may_stop else []
        count = as_number(limit, "steps", 1) or call("int", limit)
        head = Line(counter, text("range({})", count), [*stop, *inside])
    never_empty = not may_stop and limit is not None and at_least(single_number(limit) or 0, 1)
    stacks = [_stacked(each, value, never_empty) for each, value in zip(lists, collected, strict=True)]
    return [*before, head, *map(Line, step.outputs, [*state, *stacks])]


def _made_anew(step: Step, first: Value) -> Node:
    """A state that starts as zeros says so, where any other constant is a buffer of the module."""
    is_zeros = first.shape and scalar(first) == 0
    return WRITERS["fill"](step, first.dims, 0, first.dtype) if is_zeros else first


def _is_subscript(step: Step, index: Value) -> bool:
    """Whether the step is written `x[index]`, which takes a Python number. An `nn.Embedding` does not."""
    return step.kind == "gather" and step.inputs[0] is not index and not fit_a_layer(step.reads[0])


def _may_stop(body: Program) -> bool:
    return body.outputs[0] is not body.inputs[1] and not single_number(body.outputs[0])


def _stacked(items: Value, item: Value, never_empty: bool) -> Node:
    stack = call("torch.stack", items)
    if never_empty:
        return stack
    shape = (0, *(known(dim) or 0 for dim in item.shape or ()))
    return text(
        "({} if {} else {})", stack, items, call("torch.empty", shape, dtype=torch_dtype(item.dtype), device=DEVICE)
    )
