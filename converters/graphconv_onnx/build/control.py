"""If, Loop and Scan. Their bodies become regions, whose nodes are nested scopes and know how often they run."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace

from graphconv.convert import UNKNOWN, Dim, Emitter, Program, TensorType, Value, items
from graphconv.convert import Body as Region
from graphconv_onnx.build.walk import Inputs, Walk
from graphconv_onnx.read.model import Body, Op
from graphconv_onnx.run.observing import BodyRun

_BRANCHES = ("then_branch", "else_branch")


def scalar(value: Value | None) -> Dim | None:
    """The one element of a constant."""
    return items(value)[0] if value is not None and value.const is not None and value.const.size == 1 else None


def body_runs(walk: Walk, op: Op, part: str) -> list[BodyRun] | None:
    """Each time that one of the op's bodies ran. None unless the graph is built for a run that reached the op."""
    runs = walk.runs_of(op)
    return [body_run for run in runs for body_run in run.bodies[part]] if runs else None


@contextmanager
def region_of(
    walk: Walk, types: Sequence[TensorType], repeats: Dim, runs: Sequence[BodyRun] | None = None
) -> Iterator[tuple[Walk, Region]]:
    """Open a region, and give the walk for its ops. Its `runs`, if any are known, overrule `repeats`."""
    with walk.builder.region(types, repeats=repeats) as region:
        if runs is not None and not walk.is_trial:
            region.repeats = len(runs)
        yield replace(walk, runs=runs or (), in_region=True), region


def add_entry(walk: Walk, op: Op, body: Body, inputs: Inputs, values: Callable[[Emitter], Sequence[Value]]) -> None:
    """Add the node that stands for a body's inputs. It is drawn as reading the inputs of the op that holds the body."""
    if body.inputs:
        entry = Op(f"{op.type}Input", outputs=[info.name for info in body.inputs], scope=op.scope)
        walk.add(entry, inputs, values)


def add_if(walk: Walk, op: Op, inputs: Inputs) -> bool:
    """Return False for an op that lacks the parts of an If."""
    bodies = [op.bodies[part] for part in _BRANCHES if part in op.bodies]
    is_whole = len(bodies) == 2 and all(not body.inputs and len(body.outputs) == len(op.outputs) for body in bodies)
    if not is_whole or len(inputs) != 1 or inputs[0] is None:
        return False
    condition, runs = inputs[0], [body_runs(walk, op, part) for part in _BRANCHES]
    taken = _taken_branch(condition, *runs)
    results: list[Value] = []
    regions: list[Program] = []
    for index, body in enumerate(bodies):
        if index == taken:  # its ops are no different from those around it
            results += replace(walk, runs=runs[index] or ()).body(body)
            continue
        with region_of(walk, (), UNKNOWN if taken is None else 0, runs[index]) as (inner, region):
            outputs = inner.body(body)
            regions.append(region.program(outputs))
            results += outputs
    if taken is None:
        walk.add(op, [condition, *results], lambda emit: emit.several("if", condition, regions=regions))
    else:
        walk.taken[op] = bodies[taken]
        chosen = [walk.values[info.name] for info in bodies[taken].outputs]
        walk.add(op, [condition, *results], lambda _: chosen)
    return True


def _taken_branch(condition: Value, then: Sequence[BodyRun] | None, otherwise: Sequence[BodyRun] | None) -> int | None:
    """0 or 1 if shapes, constants or the run decide for the same branch every time."""
    if isinstance(known := scalar(condition), int):
        return 0 if known else 1
    if bool(then) == bool(otherwise):
        return None
    return 0 if then else 1


def _add_unknown_body(walk: Walk, op: Op, body: Body, inputs: Inputs) -> list[Value]:
    with region_of(walk, [walk.binding.resolve(info.type) for info in body.inputs], UNKNOWN) as (inner, region):
        add_entry(inner, Op("Body", scope=op.scope), body, inputs, lambda _: region.inputs)
        return inner.body(body)


def add_unknown(walk: Walk, op: Op, inputs: Inputs) -> None:
    """Add an op that has bodies but no rule, such as a beam search. Nothing says how often they run."""
    results = [value for body in op.bodies.values() for value in _add_unknown_body(walk, op, body, inputs)]
    captured = [walk.values[name] for body in op.bodies.values() for name in body.captured]
    types = []
    if op.type == "FlexAttention" and len(op.outputs) == 1 and len(inputs) == 3:
        types = [_attention_type(*inputs)]
    walk.add(op, [*inputs, *captured, *results], None, types)


def _attention_type(q: Value | None, _k: Value | None, v: Value | None) -> TensorType:
    """Whatever a FlexAttention's subgraphs do to the scores, it gives one value for each query."""
    if not (q and v and q.shape and v.shape):
        return TensorType()
    return TensorType((*q.shape[:-1], v.shape[-1]), q.dtype)
