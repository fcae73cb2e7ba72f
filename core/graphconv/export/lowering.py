"""Rewrites a program until a target can write each of its steps.

A step that the target declines is replaced by its decomposition, or else computed in a wider dtype. The nodes of what
remains are listed in one error.
"""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace

from graphconv.errors import UnknownError
from graphconv.export.decompositions import DECOMPOSITIONS
from graphconv.export.dtypes import in_common_dtype, in_wider_dtype
from graphconv.export.table import UnwritableError
from graphconv.ir import Attributes, Node, Program, Step, Symbol, Value, is_unknown, sizes_read, variables
from graphconv.ir.names import printable
from graphconv.ops import Emitter

PACKED_KINDS = ("pack", "unpack", "packed_recurrent")
"""The passes remove these wherever only recurrent layers lie between the packing and the unpacking."""

_DEEPEST = 16
"""No decomposition nests this far, so one that does has gone round in a circle."""

_Rewrite = Callable[[Emitter, Step], Value | Sequence[Value] | None]


class RefusedError(UnwritableError):
    """Some nodes cannot be written exactly."""

    def __init__(self, target: str, reasons: dict[Node, str]) -> None:
        count = "1 node" if len(reasons) == 1 else f"{len(reasons)} nodes"
        by_reason: dict[str, list[str]] = {}
        for node, reason in reasons.items():
            by_reason.setdefault(f"{node.op}: {reason}", []).append(node.name)
        listed = "; ".join(f"{', '.join(names)} ({reason})" for reason, names in by_reason.items())
        super().__init__(printable(f"{count} cannot be written exactly as {target}, so nothing was written: {listed}"))


def lower(program: Program, target: str, try_writing: Callable[[Step], object]) -> Program:
    """`try_writing` raises UnwritableError for a step that the target declines."""
    lowering = _Lowering(try_writing)
    lowered = lowering.program(program)
    if lowering.refused:
        raise RefusedError(target, lowering.refused)
    return lowered


def without_dead_steps(program: Program) -> Program:
    """Drop the steps that no output needs. A folded constant needs no step, but may need one to give it a size."""
    needed = set(program.outputs)
    sizes = sizes_read(Step("identity", program.outputs, (), Attributes()))
    giving_sizes = size_givers(program)
    kept = []
    for step in reversed(program.steps):
        gives_size = any(giving_sizes.get(size) in step.outputs for size in sizes)
        if gives_size or any(value in needed and value.const is None for value in step.outputs):
            kept.append(step)
            needed.update(step.reads)
            sizes |= sizes_read(step)
    return replace(program, steps=kept[::-1])


def size_givers(program: Program) -> dict[Symbol, Value]:
    """For each size that is known only once the net runs, the first value whose shape has it."""
    givers: dict[Symbol, Value] = {}
    for value in (*program.inputs, *(value for step in program.steps for value in step.outputs)):
        for dim in value.shape or ():
            if isinstance(dim, Symbol) and is_unknown(dim) and variables(dim) == [dim]:
                givers.setdefault(dim, value)
    return givers


def _decomposed(emit: Emitter, step: Step) -> Value | Sequence[Value] | None:
    rule = DECOMPOSITIONS.get(step.kind)
    return rule(emit, *step.inputs, **step.attrs) if rule else None


class _Lowering:
    def __init__(self, try_writing: Callable[[Step], object]) -> None:
        self._try_writing = try_writing
        self.refused: dict[Node, str] = {}

    def program(self, program: Program) -> Program:
        steps = []
        for step in without_dead_steps(program).steps:
            try:
                steps += self._step(step, 0)
            except UnwritableError as error:
                if not step.nodes:
                    raise
                self.refused.setdefault(step.nodes[0], str(error))
        return without_dead_steps(replace(program, steps=steps))

    def _step(self, step: Step, depth: int) -> list[Step]:
        if step.kind == "opaque":
            node = step.nodes[0]
            raise UnwritableError(node.inexact or node.uncounted or f"graphconv has no rule for {step.attrs['what']}")
        if step.kind in PACKED_KINDS:
            raise UnwritableError("only a recurrent layer can take a packed sequence; pad it before any other op")
        if depth > _DEEPEST:
            raise UnwritableError(f"graphconv has no way to write this {step.kind}")
        if (steps := self._rewritten(step, in_common_dtype, depth)) is not None:
            return steps
        if step.regions:
            step = replace(step, regions=tuple(map(self.program, step.regions)))
        try:
            self._try_writing(step)
        except (UnwritableError, UnknownError) as error:
            return self._another_way(step, depth, str(error))
        return [step]

    def _another_way(self, step: Step, depth: int, reason: str) -> list[Step]:
        for rewrite in (in_wider_dtype, _decomposed):
            try:
                if (steps := self._rewritten(step, rewrite, depth)) is not None:
                    return steps
            except (UnwritableError, UnknownError):
                continue
        raise UnwritableError(reason)

    def _rewritten(self, step: Step, rewrite: _Rewrite, depth: int) -> list[Step] | None:
        """The lowered steps that `rewrite` puts in the place of `step`. None if it has nothing to change."""
        emit = Emitter()
        results = rewrite(emit, step)
        if results is None:
            return None
        results = [results] if isinstance(results, Value) else results
        results = [emit.cast(result, output.dtype) for result, output in zip(results, step.outputs, strict=True)]
        steps = _ending_in(emit.steps, zip(results, step.outputs, strict=True))
        unfolded = (each for each in steps if any(value.const is None for value in each.outputs))
        return [new for each in unfolded for new in self._step(replace(each, nodes=step.nodes), depth + 1)]


def _ending_in(steps: list[Step], results: Iterable[tuple[Value, Value]]) -> list[Step]:
    """`steps`, changed so that each result is the value that the rest of the program reads."""
    made = {value for step in steps for value in step.outputs if value.const is None}
    renamed: dict[Value, Value] = {}
    for result, output in results:
        if result in made and result not in renamed and result.shape == output.shape:
            renamed[result] = output
        else:
            steps.append(Step("identity", (result,), (output,), Attributes()))
    for step in steps:
        step.inputs = tuple(value and renamed.get(value, value) for value in step.inputs)
        step.outputs = tuple(renamed.get(value, value) for value in step.outputs)
    return steps
