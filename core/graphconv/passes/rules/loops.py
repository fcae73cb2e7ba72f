"""A pass on loops."""

from graphconv.ir import Step, Value, is_static
from graphconv.ops import literal
from graphconv.passes.constants import scalar
from graphconv.passes.engine import Replacement, Rewriter, rewrites

_MOST_STEPS = 20_000


@rewrites("loop")
def unroll_loop(
    rw: Rewriter, step: Step, limit: Value | None = None, condition: Value | None = None, *first: Value
) -> Replacement:
    """A loop that always takes the same number of turns is those turns, as a trace of Python's own loop has them."""
    (body,), turns = step.regions, scalar(limit)
    starts = condition is None or scalar(condition)
    goes_on = body.outputs[0] is body.inputs[1] or scalar(body.outputs[0])
    if not (starts and goes_on and turns and 0 < turns * len(body.steps) <= _MOST_STEPS):
        return None
    if any(each.regions for each in body.steps):
        return None
    if not all(is_static(value.shape) for each in body.steps for value in each.outputs):
        return None
    state, collected = list(first), []
    for turn in range(int(turns)):
        counters = literal(turn, "int64"), literal(True, "bool")
        values = dict(zip(body.inputs, (*counters, *state), strict=True))
        for each in body.steps:
            with rw.standing_for(each):
                inputs = (value and values.get(value, value) for value in each.inputs)
                values.update(zip(each.outputs, rw.several(each.kind, *inputs, **each.attrs), strict=True))
        results = [values.get(value, value) for value in body.outputs[1:]]
        state = results[: len(first)]
        collected.append(results[len(first) :])
    return [*state, *(rw.stack(parts, 0) for parts in zip(*collected, strict=True))]
