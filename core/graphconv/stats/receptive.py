"""Receptive fields along convolutional paths.

The axes of each input are followed through the steps, so the answer does not depend on a framework's op names or
layout. An axis is known by its pitch in the flat, C-ordered tensor, which no reshape changes.
"""

import math
from collections.abc import Callable, Sequence
from fractions import Fraction
from functools import lru_cache
from typing import Any, NamedTuple, TypeAlias, cast

from graphconv.ir import Graph, Node, Step, Value, is_static
from graphconv.ir.limits import MAX_ELEMENTS
from graphconv.ops import Trait, has_trait
from graphconv.ops.windows import span

_Ratio: TypeAlias = int | Fraction
_Window: TypeAlias = tuple[int, _Ratio]
"""How many positions an output position sees, and how far its neighbour's view is shifted."""
_UNTOUCHED: _Window = (1, 1)
_Rule: TypeAlias = Callable[..., _Window | None]
"""From a step, a dimension of its input and that dimension's old and new length. None where the path ends."""


class Field(NamedTuple):
    """What one element of a node's output sees of the net's input, per spatial axis, in input positions."""

    size: tuple[int, ...]
    """The extent that reaches it. Padding counts, so this can exceed the input."""
    stride: tuple[float, ...]
    """The distance to what its neighbour sees; a fraction after upsampling past the input's resolution."""


class _Axis(NamedTuple):
    pitch: int
    length: int
    size: _Ratio = 1
    stride: _Ratio = 1
    spatial: bool = False
    """Whether a window has slid along it."""

    def seen_through(self, window: _Window, length: int) -> "_Axis":
        size = self.size + (window[0] - 1) * self.stride
        return _Axis(self.pitch, length, size, self.stride * window[1], self.spatial)


_Axes: TypeAlias = dict[int, _Axis]
"""By each axis' place in the net's input. Empty for a value that depends on an input in some other way."""


def _sliding(kernel: Sequence[int], dim: int, strides: Sequence[int], dilations: Sequence[int]) -> _Window | None:
    return None if dim < 2 else (span(kernel[dim - 2], dilations[dim - 2]), strides[dim - 2])


def _conv(step: Step, dim: int, *_: int) -> _Window | None:
    return _sliding(_sizes(step.inputs[1])[2:], dim, step.attrs["strides"], step.attrs["dilations"])


def _conv_transpose(step: Step, dim: int, *_: int) -> _Window | None:
    window = _conv(step, dim)
    if window is None:
        return None
    reach, stride = window
    return (reach - 1) // stride + 1, Fraction(1, stride)


def _pool(step: Step, dim: int, *_: int) -> _Window | None:
    return _sliding(step.attrs["kernel"], dim, step.attrs["strides"], step.attrs["dilations"])


def _bins(_step: Step, _dim: int, old: int, new: int) -> _Window:
    """The widest of `new` bins that cover `old` positions."""
    return -(-(old - math.gcd(old, new)) // new) + 1, Fraction(old, new)


def _resize(step: Step, _dim: int, old: int, new: int) -> _Window:
    taps = {"linear": 2, "cubic": 4}.get(step.attrs["mode"], 1)
    return _UNTOUCHED if old == new else (min(taps, old), Fraction(old, new))


def _across(dim_of: Callable[[Step], int]) -> _Rule:
    """The rule of a kind that ends the path along one dimension and leaves the others alone."""
    return lambda step, dim, *_: None if dim == dim_of(step) else _UNTOUCHED


def _untouched(*_: Any) -> _Window:
    return _UNTOUCHED


_CONVOLUTIONS = ("conv", "conv_transpose")
_SLIDING: dict[str, _Rule] = {
    "conv": _conv,
    "conv_transpose": _conv_transpose,
    **dict.fromkeys(("max_pool", "avg_pool", "sum_pool"), _pool),
}
_RULES: dict[str, _Rule] = {
    **_SLIDING,
    "adaptive_pool": _bins,
    "resize": _resize,
    "reduce": lambda step, dim, old, new: (old, old) if dim in step.attrs["axes"] else _UNTOUCHED,
    "slice": lambda step, dim, *_: (1, abs(step.attrs["step"])) if dim == step.attrs["axis"] else _UNTOUCHED,
    **dict.fromkeys(("linear", "matmul"), _across(lambda step: len(_sizes(step.inputs[0])) - 1)),
    **dict.fromkeys(("gather", "concat"), _across(lambda step: step.attrs["axis"])),
    **dict.fromkeys(("transpose", "expand", "pad", "tile"), _untouched),
    **dict.fromkeys(("softmax", "log_softmax"), _untouched),
}


def receptive_fields(graph: Graph) -> dict[Node, Field]:
    if not any(step.kind in _SLIDING for node in graph.nodes for step in node.steps):
        return {}
    known = {node.outputs[0]: _input_axes(node.outputs[0]) for node in graph.inputs}
    fields = {}
    for node in graph.nodes:
        if node.is_constant or not any(value in known for value in node.inputs):
            continue
        for step in node.steps:
            if any(value in known for value in step.inputs) and step.kind != "shape":
                known.update(dict.fromkeys(step.outputs, _through(step, known) if node.repeats == 1 else {}))
        outputs = [known.setdefault(value, {}) for value in node.outputs]
        first_output = outputs[0] if outputs else {}
        if axes := [axis for _, axis in sorted(first_output.items()) if axis.spatial]:
            strides = (int(axis.stride) if axis.stride.denominator == 1 else float(axis.stride) for axis in axes)
            fields[node] = Field(tuple(math.ceil(axis.size) for axis in axes), tuple(strides))
    return fields


def widest(fields: dict[Node, Field]) -> Node | None:
    """The convolution that sees most, not counting those that only follow a global pooling."""
    convolutions = (
        node
        for node in fields
        for step in node.steps
        if step.kind in _CONVOLUTIONS and math.prod(_sizes(step.inputs[0])[2:]) != 1
    )
    return max(convolutions, key=lambda node: math.prod(fields[node].size), default=None)


def _sizes(value: Value | None) -> tuple[int, ...]:
    return cast("tuple[int, ...]", value and value.shape)


def _followable(value: Value | None) -> bool:
    return value is None or (is_static(value.shape) and 0 not in value.dims)


@lru_cache(maxsize=256)
def _pitches(sizes: tuple[int, ...]) -> tuple[int, ...]:
    return tuple(math.prod(sizes[dim + 1 :]) for dim in range(len(sizes)))


def _dim_of(axis: _Axis, pitches: Sequence[int]) -> int:
    """The dimension that holds the axis, or its outermost part."""
    return next((dim for dim, pitch in enumerate(pitches) if pitch < axis.pitch * axis.length), len(pitches) - 1)


def _input_axes(value: Value) -> _Axes:
    sizes = _sizes(value) if _followable(value) else ()
    return {dim: _Axis(pitch, sizes[dim]) for dim, pitch in enumerate(_pitches(sizes)) if sizes[dim] > 1}


def _through(step: Step, known: dict[Value, _Axes]) -> _Axes:
    """The axes of a step's output."""
    operands = [value for value in step.inputs if value is not None and value in known]
    if not step.outputs or not all(map(_followable, (*step.inputs, step.outputs[0]))):
        return {}
    if step.kind == "reshape":
        return _reshaped(known[operands[0]], _sizes(step.outputs[0]))
    if has_trait(step, Trait.ELEMENTWISE) or step.kind == "concat":
        return _merged(step, {value: _moved(step, value, known[value]) for value in operands})
    # By convention, the statistics of a normalisation do not widen the field.
    has_rule = step.kind in _RULES or has_trait(step, Trait.NORMALISATION)
    if not has_rule or operands != [step.inputs[0]]:
        return {}
    return _moved(step, operands[0], known[operands[0]])


def _reshaped(axes: _Axes, y: tuple[int, ...]) -> _Axes:
    """An axis that alone leads a longer dimension has had finer positions folded in, as by depth to space."""
    if len(y) <= 2:
        return axes
    pitches = _pitches(y)
    dims = {key: _dim_of(axis, pitches) for key, axis in axes.items() if axis.length > 1}
    result = dict(axes)
    for key, dim in dims.items():
        axis = axes[key]
        leads = axis.pitch * axis.length == pitches[dim] * y[dim] and y[dim] > axis.length
        if axis.spatial and leads and list(dims.values()).count(dim) == 1:
            result[key] = axis.seen_through((1, Fraction(axis.length, y[dim])), y[dim])._replace(pitch=pitches[dim])
    return result


def _moved(step: Step, value: Value, axes: _Axes) -> _Axes:
    """The axes of one input, as they lie in the step's output."""
    x, y = _sizes(value), _sizes(step.outputs[0])
    if x == y and has_trait(step, Trait.ELEMENTWISE):
        return axes
    if step.kind == "gather" and len(x) != len(y):
        return {}
    rule: _Rule = _RULES.get(step.kind, _untouched)
    old, new = _pitches(x), _pitches(y)
    # An axis of length 1 has no place of its own; it is where a convolution would look for it.
    spatial = [key for key in sorted(axes) if axes[key].spatial]
    usual = {key: dim for dim, key in enumerate(spatial, 2) if len(spatial) == len(x) - 2 and x[dim] == 1}
    moved = {}
    for key, axis in axes.items():
        if axis.length == 1 and (key not in usual or step.kind not in (*_SLIDING, "resize", "pad")):
            moved[key] = axis
            continue
        dim = usual[key] if axis.length == 1 else _dim_of(axis, old)
        target = _target(step, dim, len(y) - len(x))
        length = 1 if target is None else y[target]
        axis = _within(axis, old[dim], x[dim])
        window = rule(step, dim, axis.length, length) if axis.length else None
        if window is None:
            continue
        if axis.length == x[dim] or (step.kind == "reduce" and length == 1):
            axis = axis.seen_through(window, length)
        elif window != _UNTOUCHED or length != x[dim]:  # it shares the dimension with others
            continue
        if max(axis.size.numerator, axis.stride.numerator, axis.stride.denominator) > MAX_ELEMENTS:
            continue  # strides multiply without bound on a map of one position
        pitch = axis.pitch * (1 if target is None else new[target])
        moved[key] = axis._replace(pitch=pitch, spatial=axis.spatial or step.kind in _SLIDING)
    return moved


def _within(axis: _Axis, pitch: int, length: int) -> _Axis:
    """The axis with its pitch counted in steps along one dimension; of length 0 if it does not fit there."""
    if axis.length == 1:
        return axis._replace(pitch=1)
    block, rest = divmod(pitch, axis.pitch)
    if block > 1 and not rest and not axis.length % block:  # split, as by space to depth: the outer part goes on
        axis = axis.seen_through((block, block), axis.length // block)._replace(pitch=pitch)
    inner, rest = divmod(axis.pitch, pitch)
    return axis._replace(length=0) if rest or length % (inner * axis.length) else axis._replace(pitch=inner)


def _target(step: Step, dim: int, added: int) -> int | None:
    """The dimension of the output that one of the input becomes."""
    if step.kind == "transpose":
        return int(step.attrs["perm"].index(dim))
    if step.kind == "reduce" and added:
        return None if dim in step.attrs["axes"] else dim - sum(axis < dim for axis in step.attrs["axes"])
    return dim + added if dim + added >= 0 else None


def _merged(step: Step, operands: dict[Value, _Axes]) -> _Axes:
    """The widest of several paths. One that is only broadcast along an axis, such as a channel gate, has no say."""
    if len(operands) == 1:
        return next(iter(operands.values()))
    y = _sizes(step.outputs[0])
    merged = {}
    for key in {key for axes in operands.values() for key in axes}:
        longest = max((axes[key] for axes in operands.values() if key in axes), key=lambda axis: axis.length)
        dim = _dim_of(longest, _pitches(y)) - len(y)
        paths = [
            axes.get(key)
            for value, axes in operands.items()
            if longest.length == 1 or (value.rank >= -dim and _sizes(value)[dim] > 1)
        ]
        aligned = [path for path in paths if path and _lie_alike(path, longest)]
        if aligned and len(aligned) == len(paths):
            merged[key] = max(aligned, key=lambda axis: (axis.size, axis.spatial))
    return merged


def _lie_alike(a: _Axis, b: _Axis) -> bool:
    return a.length == b.length and (a.length == 1 or a.pitch == b.pitch)
