"""Drops the steps that no output needs."""

from graphconv.ir import Program, Role, Step, Symbol, Value, is_static, is_unknown, variables
from graphconv.ir.programs import sizes_read


def pruned(program: Program) -> Program:
    """`program` without dead steps. A step also lives if a live one needs a size that only running it can tell."""
    decided_by = _deciding_steps(program)
    needed: set[Value] = set(program.outputs)
    deciding: set[Step | None] = set()
    live = []
    for step in reversed(program.steps):
        if step not in deciding and (needed.isdisjoint(step.outputs) or _gives_literals(step)):
            continue
        live.append(step)
        needed.update(step.reads)
        if decided_by:
            deciding.update(decided_by.get(size) for size in sizes_read(step))
    return Program(program.inputs, live[::-1], program.outputs)


def _gives_literals(step: Step) -> bool:
    """Whether its outputs were worked out when the graph was built, as shapes are, perhaps with open dimensions."""
    if step.outputs[0].const is None:
        return False
    known = all(value.const is not None and value.role is Role.CONSTANT for value in step.outputs)
    return known and not any(value.is_weight for value in step.reads)


def _deciding_steps(program: Program) -> dict[Symbol, Step]:
    """For each unknown size, the first step whose output has it."""
    found: dict[Symbol, Step] = {}
    for step in program.steps:
        for value in step.outputs:
            if not is_static(value.shape):
                for dim in filter(is_unknown, value.shape or ()):
                    for size in filter(is_unknown, variables(dim)):
                        found.setdefault(size, step)
    return found
