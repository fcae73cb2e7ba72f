"""The engine that applies passes to a program.

It walks the steps once, in data-flow order. Each step meets the passes for its kind, and the first that answers
replaces it. What a pass emits meets the passes in turn, so every pass sees inputs that are already rewritten.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cache
from typing import Any, TypeAlias

from graphconv.errors import UnknownError
from graphconv.ir import Array, Attributes, Index, Node, Program, Role, Step, Value
from graphconv.ops import KINDS, Emitter, Trait, literal
from graphconv.ops.emitter import Operand
from graphconv.passes.pruning import pruned
from graphconv.passes.results import Applied, Rewritten

Replacement: TypeAlias = Value | Sequence[Value] | None
KindTest: TypeAlias = Callable[[str], bool]

_DEEPEST = 16
"""How many passes may be at work inside one another."""
_NEARBY = 12
"""Equal steps this close belong to one layer, even where a converter has guessed different scopes for them."""
_MOST_NODES = 64
"""How many nodes a step remembers. The bound keeps the fusing of an endless chain linear."""


@dataclass(frozen=True)
class Pass:
    """A named rewrite of one step, and perhaps of the steps before it, into other steps."""

    name: str
    kinds: tuple[str | KindTest, ...]
    apply: Callable[..., Replacement]
    """Takes the Rewriter, the step and the step's inputs. Gives what replaces the outputs, or None to leave them."""
    exact: bool
    """Whether the values stay the same, up to the rounding of float arithmetic in the steps' own type."""

    def fits(self, kind: str) -> bool:
        return any(each == kind if isinstance(each, str) else each(kind) for each in self.kinds)


Stage: TypeAlias = Sequence[Pass] | Callable[[Program], Program]
"""The passes of one walk, or a rewrite that has to see the whole program."""


def rewrites(*kinds: str | KindTest, exact: bool = True) -> Callable[[Callable[..., Replacement]], Pass]:
    """Make a function the pass of its name, for steps of `kinds`."""
    return lambda function: Pass(function.__name__, kinds, function, exact)


@cache
def is_random(kind: str) -> bool:
    """Whether two equal steps of this kind may give different values."""
    return bool(KINDS[kind].traits & (Trait.RANDOM | Trait.OPAQUE))


def rewrite(
    program: Program,
    stages: Iterable[Stage],
    fixed: Mapping[Value, Array] | None = None,
    *,
    keep_scopes: bool = False,
) -> Rewritten:
    """Apply each stage of passes in turn, and drop dead and duplicate steps.

    `fixed` turns values into constants. With `keep_scopes`, a block keeps a step that an earlier block has too.
    """
    result = Rewritten(program)
    replaced = {value: literal(array, value.dtype) for value, array in (fixed or {}).items()}
    result.program = pruned(program)
    for stage in stages:
        run = stage if callable(stage) else Rewriter(stage, result, replaced, keep_scopes).run
        result.program = run(result.program)
        replaced = {}
    return result


class Rewriter(Emitter):
    """One walk over one program or region. A pass looks back with `made_by`, and emits steps as a converter does."""

    def __init__(
        self, passes: Sequence[Pass], result: Rewritten, replaced: dict[Value, Value], keep_scopes: bool
    ) -> None:
        super().__init__()
        self.nodes: tuple[Node, ...] = ()
        """The nodes that the steps emitted from now on stand for."""
        self._passes = passes
        self._passes_by_kind: dict[str, list[Pass]] = {}
        self._result = result
        self._keep_scopes = keep_scopes
        self._replaced = replaced
        self._made_once: dict[tuple[Any, ...], Sequence[Value]] = {}
        self._places: dict[Value, int] = {}
        self._equal_steps: dict[tuple[Any, ...], int] = {}
        self._reader_counts: Counter[Value] = Counter()
        self._counted: set[Value] = set()
        self._roots: list[Step] = []
        self._program = Program((), [], ())
        self._index: Index | None = None

    # What a pass may ask.

    def producer(self, value: Value | None) -> Step | None:
        """The step that makes `value`. None for an input, a constant, or a value from outside the region."""
        place = None if value is None else self._places.get(value)
        return None if place is None else self.steps[place]

    def made_by(self, value: Value | None, *kinds: str) -> Step | None:
        """The step that makes `value`, if it is of one of `kinds` and all its shapes are known."""
        step = self.producer(value)
        return step if step is not None and step.kind in kinds and _has_shapes(step) else None

    def place(self, value: Value) -> int:
        """Later values have higher places. A value that no step makes has -1."""
        return self._places.get(value, -1)

    def is_private(self, value: Value) -> bool:
        """Whether one step alone reads `value`, so that fusing the two saves work. No value depends on the answer."""
        return self._reader_counts[value] <= 1

    def readers(self, value: Value) -> Sequence[Step]:
        """The steps that read `value` in the program as this walk found it. There are none for a new value."""
        if self._index is None:
            self._index = Index(self._program)
        return self._index.users(value)

    def already_has(self, kind: str, *inputs: Value, **attrs: Any) -> bool:
        return _key(Step(kind, inputs, (), Attributes(attrs))) in self._equal_steps

    # What a pass may do.

    def absorb(self, *steps: Step) -> None:
        """Let what is emitted from now on stand for `steps` too. Their nodes come first."""
        self.nodes = joined(*(step.nodes for step in steps), self.nodes)

    @contextmanager
    def standing_for(self, *steps: Step) -> Iterator[None]:
        """Let what is emitted within the block stand for `steps` alone."""
        outer_nodes, self.nodes = self.nodes, joined(*(step.nodes for step in steps))
        try:
            yield
        finally:
            self.nodes = outer_nodes

    def absorb_back_to(self, *inputs: Value | None) -> None:
        """Absorb all steps between `inputs` and the step that is being rewritten."""
        places: set[int] = set()
        pending = self._roots[-1].reads
        while pending and len(places) < _MOST_NODES:
            value = pending.pop()
            place = self.place(value)
            if place >= 0 and place not in places and value not in inputs:
                places.add(place)
                pending += self.steps[place].reads
        self.absorb(*(self.steps[place] for place in sorted(places)))

    def several(self, kind: str, /, *operands: Operand, **attrs: Any) -> tuple[Value, ...]:
        super().several(kind, *operands, **attrs)
        step = self.steps.pop()
        step.nodes = self.nodes
        return self._add(step)

    def again(self, step: Step, *inputs: Value | None, **changes: Any) -> Value:
        """Emit `step` with other inputs, and with `changes` to its attributes."""
        return self(step.kind, *inputs, **{**step.attrs, **changes})

    def once(self, step: Step, make: Callable[[Step], Sequence[Value]]) -> Sequence[Value]:
        """`make(step)`, or what it gave for an equal step before."""
        key = _key(step)
        if key not in self._made_once:
            self._made_once[key] = make(step)
        return self._made_once[key]

    def inline(self, region: Program) -> list[Value]:
        """Emit the steps of a region that takes no inputs, and give its outputs."""
        for step in region.steps:
            self._visit(step)
        return [self._replaced.get(value, value) for value in region.outputs]

    # The walk.

    def run(self, program: Program) -> Program:
        self._program = program
        self._reader_counts.update([value for step in program.steps for value in step.reads])
        self._reader_counts.update(program.outputs)
        self._counted.update(self._reader_counts)
        outputs = self.inline(program)
        return pruned(Program(program.inputs, self.steps, tuple(outputs)))

    def _visit(self, step: Step) -> None:
        replaced = self._replaced
        if not replaced.keys().isdisjoint(step.inputs):
            step = replace(step, inputs=tuple(value and replaced.get(value, value) for value in step.inputs))
        if step.regions:
            regions = [
                Rewriter(self._passes, self._result, replaced, self._keep_scopes).run(region) for region in step.regions
            ]
            step = replace(step, regions=tuple(regions))
        first_new = len(self.steps)
        results = self._add(step)
        if results is not step.outputs:
            for old, new in zip(step.outputs, results, strict=True):
                if new is not old and old not in replaced:
                    self._substitute(step, old, new, first_new)

    def _add(self, step: Step) -> tuple[Value, ...]:
        passes = self._passes_by_kind.get(step.kind)
        if passes is None:
            passes = self._passes_by_kind[step.kind] = [each for each in self._passes if each.fits(step.kind)]
        if not passes or len(self._roots) == _DEEPEST or not (step.regions or _has_shapes(step)):
            return self._keep(step)
        outer_nodes = self.nodes
        self._roots.append(step)
        results = self._first_answer(passes, step)
        self._roots.pop()
        self.nodes = outer_nodes
        return results or self._keep(step)

    def _first_answer(self, passes: list[Pass], step: Step) -> tuple[Value, ...] | None:
        for each in passes:
            self.nodes = step.nodes
            try:
                answer = each.apply(self, step, *step.inputs)
            except UnknownError:  # The new steps need a number where there is an open dimension.
                continue
            if answer is None:
                continue
            results = (answer,) if isinstance(answer, Value) else tuple(answer)
            # Broadcasting and type promotion can make a step that seems to do nothing change its output's type.
            if step.regions or [value.type for value in results] == [value.type for value in step.outputs]:
                if not each.exact:
                    self._result.inexact.append(Applied(each.name, self.nodes))
                return results
        return None

    def _keep(self, step: Step) -> tuple[Value, ...]:
        """Append `step`, unless an equal one is there."""
        place = len(self.steps)
        if not step.regions and not is_random(step.kind):
            key = _key(step)
            earlier = self._equal_steps.get(key)
            if earlier is not None and self._can_stand_for(earlier, step):
                twin = self.steps[earlier]
                self.steps[earlier] = replace(twin, nodes=joined(twin.nodes, step.nodes))
                return twin.outputs
            self._equal_steps[key] = place
        self.steps.append(step)
        for value in step.outputs:
            self._places[value] = place
        if self._roots:
            self._reader_counts.update(value for value in step.reads if value not in self._counted)
        return step.outputs

    def _can_stand_for(self, place: int, step: Step) -> bool:
        """Whether the equal step at `place` can replace `step`. Sizes that data decides have a symbol for each step."""
        twin = self.steps[place]
        if [value.type for value in twin.outputs] != [value.type for value in step.outputs]:
            return False
        if not self._keep_scopes or not twin.nodes or not step.nodes or len(self.steps) - place <= _NEARBY:
            return True
        return twin.nodes[0].scope == step.nodes[0].scope

    def _substitute(self, step: Step, old: Value, new: Value, first_new: int) -> None:
        """Let the readers of `old` read `new`. Where that was just emitted, its step gives `old` instead."""
        place = self.place(new)
        is_fresh = place >= first_new and new.producer is None and not step.regions
        if is_fresh and place == len(self.steps) - 1 and len(step.outputs) == 1 and old.const is None:
            last = self.steps[place]
            self.steps[place] = replace(last, outputs=tuple(old if each is new else each for each in last.outputs))
            self._places[old] = self._places.pop(new)
            if last.kind in ("reshape", "transpose"):
                self._result.seen_as.setdefault(last.reads[0], (old, last))
            return
        self._replaced[old] = new
        frees_a_reader = place < first_new and (new in step.inputs or all(map(self.is_private, step.reads)))
        self._reader_counts[new] += self._reader_counts[old] - frees_a_reader
        if new.producer is None and place >= 0:
            self._result.seen_as.setdefault(new, (old, None))


def joined(*groups: Iterable[Node]) -> tuple[Node, ...]:
    """The nodes of all groups, once each. Of too many, the first and the last are kept."""
    nodes = tuple(dict.fromkeys(node for group in groups for node in group))
    half = _MOST_NODES // 2
    return nodes if len(nodes) <= _MOST_NODES else nodes[:half] + nodes[-half:]


def _has_shapes(step: Step) -> bool:
    """Whether passes can work on it: every rank is known, and its outputs have elements."""
    for value in step.inputs:
        if value is not None and value.shape is None:
            return False
    return all(value.shape is not None and 0 not in value.shape for value in step.outputs)


def _key(step: Step) -> tuple[Any, ...]:
    return step.kind, step.attrs, *map(identity_of, step.inputs)


def identity_of(value: Value | None) -> Any:
    """Equal for two values that are known to be equal: a value and itself, or two literals with the same elements."""
    if value is None or value.const is None or value.role is not Role.CONSTANT or value.const.dtype == object:
        return value
    return value.shape, value.dtype, value.const.tobytes()
