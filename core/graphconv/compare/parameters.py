"""The parameter map: which weight of B holds which of A, and what turns the one into the other."""

from collections.abc import Iterator

from graphconv.compare.constants import Constant, sizes_of
from graphconv.compare.layout import Layout, Sizes, chain, factorise, squeezed
from graphconv.compare.result import Parameter
from graphconv.ir import Value

_UNDONE = {"slice": "concat", "concat": "slice", "dequantize": "quantize"}


def weight_name(weight: Value) -> str:
    return weight.name or weight.source_name


class ParameterMap:
    def __init__(self) -> None:
        self._entries: dict[tuple[Value, Value], Parameter] = {}

    def __iter__(self) -> Iterator[Parameter]:
        return iter(self._entries.values())

    def add(self, a: Constant, b: Constant, *extra: str) -> None:
        """`b` has been brought into the layout of `a`."""
        if a.weight is None or b.weight is None or (a.weight, b.weight) in self._entries:
            return
        layout = None if b.layout is None or a.size != b.size else chain(a.layout, b.layout.inverse)
        if layout is not None and a.weight.size == b.weight.size:
            moves = _moves(layout, sizes_of(a.weight), sizes_of(b.weight))
        else:
            moves = [("transpose", None)] * (_is_turned(a) != _is_turned(b))
        ours, theirs = ([step for step in x.history if step not in ("cast", "transpose")] for x in (a, b))
        steps = [
            *(step for step in ours if step not in theirs),
            *extra,
            *(step for step, _ in moves),
            *(_UNDONE.get(step, step) for step in theirs if step not in ours),
            *["cast"] * (a.weight.dtype != b.weight.dtype and not a.quantum and not b.quantum),
        ]
        exact = layout is not None and not (set(steps) - {"reshape", "transpose", "cast"})
        code = "a" + "".join(f".{step}({', '.join(map(str, sizes or ())) or '()'})" for step, sizes in moves)
        entry = Parameter(weight_name(a.weight), weight_name(b.weight), tuple(steps), code if exact else None)
        self._entries[a.weight, b.weight] = entry


def _is_turned(constant: Constant) -> bool:
    return "transpose" in constant.history or bool(constant.layout and constant.layout.moves)


def _moves(layout: Layout, source: Sizes, target: Sizes) -> list[tuple[str, Sizes | None]]:
    """The fewest NumPy calls that rearrange so."""
    if not layout.moves:
        return [("reshape", target)] * (source != target)
    groups = factorise(layout, source, target) or ()
    order = [group[0].axis for group in groups if group]
    if len(source) == len(target) and squeezed(target) == tuple(source[axis] for axis in order):
        ones = iter(axis for axis in range(len(source)) if axis not in order)
        return [("transpose", tuple(group[0].axis if group else next(ones) for group in groups))]
    before = [("reshape", layout.shape)] * (source != layout.shape)
    return [*before, ("transpose", layout.perm), *[("reshape", target)] * (target != layout.inverse.shape)]
