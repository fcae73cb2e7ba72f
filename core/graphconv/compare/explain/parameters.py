"""The parameter map: which weight of B should hold which of A, and what turns the one into the other."""

from collections.abc import Iterable, Iterator, Sequence

from graphconv.compare.check.context import WeightPair
from graphconv.compare.check.weights import PARTS
from graphconv.compare.records import Parameter
from graphconv.compare.view.constants import VIEWS, Constant, layout_of, sizes_of, weight_name
from graphconv.compare.view.ops import Stage
from graphconv.ir import Step, Value
from graphconv.passes.layout import Layout, Sizes, chain, factorise, squeezed

_UNDONE = {"slice": "concat", "concat": "slice", "dequantize": "quantize"}


def parameter_map(pairs: Iterable[WeightPair]) -> list[Parameter]:
    entries: dict[tuple[Value, Value], Parameter] = {}
    for pair in pairs:
        for a, b, extra in _correspondences(pair):
            if a.weight and b.weight and (a.weight, b.weight) not in entries:
                steps, code = _transform(a, b, a.weight, b.weight, extra)
                entries[a.weight, b.weight] = Parameter(weight_name(a.weight), weight_name(b.weight), steps, code)
    return list(entries.values())


def _correspondences(pair: WeightPair) -> Iterator[tuple[Constant, Constant, Sequence[str]]]:
    """Where one side has folded its scales, they go into the other's weight, and its shifts into the bias."""
    ours, theirs = pair.stages
    is_scaled = [any(stage.kind != "shift" for stage in stages) for stages in pair.stages]
    folding = [] if is_scaled[0] == is_scaled[1] else ["fold" if is_scaled[0] else "unfold"]
    yield from ((a, b, folding) for a, b in pair.operands)
    if not folding:
        for kind in PARTS:
            for x, y in zip(_of_kind(ours, kind), _of_kind(theirs, kind), strict=False):
                yield from ((a, b, []) for a, b in zip(x.constants, y.constants, strict=True))
        return
    more, fewer = (ours, theirs) if is_scaled[0] else (theirs, ours)
    weights = [operands[1] if is_scaled[0] else operands[0] for operands in pair.operands]
    for stage in more:
        for part, constant in zip(PARTS[stage.kind], stage.constants, strict=True):
            for target in [each.constants[0] for each in fewer] if part in ("bias", "running mean") else weights:
                yield (constant, target, folding) if is_scaled[0] else (target, constant, folding)


def _of_kind(stages: Sequence[Stage], kind: str) -> list[Stage]:
    return [stage for stage in stages if stage.kind == kind]


def _split(constant: Constant) -> tuple[list[Step], Layout | None]:
    """The steps up to the last that does more than rearrange or cast, and the rearrangement after that."""
    steps = [step for step in constant.origin.steps if step.kind != "cast"]
    end = max((place + 1 for place, step in enumerate(steps) if step.kind not in VIEWS), default=0)
    return steps[:end], chain(*map(layout_of, steps[end:]), constant.layout)


def _transform(
    a: Constant, b: Constant, source: Value, target: Value, extra: Sequence[str]
) -> tuple[tuple[str, ...], str | None]:
    (ours, after_a), (theirs, after_b) = _split(a), _split(b)
    start, code = sizes_of(source), "a"
    layout = None if after_b is None or a.size != b.size else chain(after_a, after_b.inverse)
    if ours and theirs and _recipe(ours) == _recipe(theirs) and layout is not None and not layout.moves:
        before_a, before_b = (chain(*map(layout_of, _leading_views(steps))) for steps in (ours, theirs))
        ours, theirs, layout = [], [], before_b and chain(before_a, before_b.inverse)
    elif ours and not theirs and all(step.kind in (*VIEWS, "slice") for step in ours):
        start, code = sizes_of(ours[-1].outputs[0]), "a" + "".join(map(_call, ours))
    elif any(step.outputs[0].size != step.reads[0].size for step in ours + theirs):
        layout = None
    is_turned = [any(step.kind == "transpose" for step in each.origin.steps) for each in (a, b)]
    moves = (
        _moves(layout, start, sizes_of(target))
        if layout is not None
        else [("transpose", ())] * (is_turned[0] != is_turned[1])
    )
    done, undone = ([step.kind for step in steps if step.kind not in VIEWS] for steps in (ours, theirs))
    steps = [*(x for x in dict.fromkeys(done) if x not in undone), *extra, *(name for name, _ in moves)]
    steps += (_UNDONE.get(kind, kind) for kind in dict.fromkeys(undone) if kind not in done)
    if source.dtype != target.dtype and not a.origin.quanta and not b.origin.quanta:
        steps.append("cast")
    is_exact = (
        layout is not None and not extra and not undone and set(done) <= {"slice"} and a.is_as_stored == b.is_as_stored
    )
    code += "".join(f".{name}({', '.join(map(str, sizes)) or '()'})" for name, sizes in moves)
    return tuple(steps), code if is_exact else None


def _leading_views(steps: Sequence[Step]) -> Sequence[Step]:
    return steps[: next(place for place, step in enumerate(steps) if step.kind not in VIEWS)]


def _recipe(steps: Sequence[Step]) -> list[object]:
    """What the steps do from the first that is no rearrangement. Two packed layers may be cut up alike."""
    return [(step.kind, step.attrs, step.reads[0].shape) for step in steps[len(_leading_views(steps)) :]]


def _call(step: Step) -> str:
    if step.kind == "slice":
        start, stop, stride = (step.attrs[key] for key in ("start", "stop", "step"))
        cut = f"{start}:{stop}" if stride == 1 else f"{start}:{'' if stop is None or stop < 0 else stop}:{stride}"
        return f"[{':, ' * step.attrs['axis']}{cut}]"
    numbers = step.attrs["perm"] if step.kind == "transpose" else sizes_of(step.outputs[0])
    return f".{'transpose' if step.kind == 'transpose' else 'reshape'}({', '.join(map(str, numbers)) or '()'})"


def _moves(layout: Layout, source: Sizes, target: Sizes) -> list[tuple[str, Sizes]]:
    """The fewest NumPy calls that rearrange so."""
    if not layout.moves:
        return [] if source == target else [("reshape", target)]
    groups = factorise(layout, source, target) or ()
    order = [group[0].axis for group in groups if group]
    if len(source) == len(target) and squeezed(target) == tuple(source[axis] for axis in order):
        ones = iter(axis for axis in range(len(source)) if axis not in order)
        return [("transpose", tuple(group[0].axis if group else next(ones) for group in groups))]
    before = [] if source == layout.shape else [("reshape", layout.shape)]
    after = [] if target == layout.inverse.shape else [("reshape", target)]
    return [*before, ("transpose", layout.perm), *after]
