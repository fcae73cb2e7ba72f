"""Whether two ops do the same to tensors that are laid out differently, and how their outputs then relate.

As in an einsum, each axis of an op gets a label. Its first letter says how far the two nets may differ along it:
`f`: the op only maps over it, so its elements may lie anywhere; `k`: the op mixes its elements, in any order;
`r`: order matters. A label that only constants and the output have is `n`.
"""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, TypeAlias

from graphconv.compare.view.ops import Dims, Input, Op, is_elementwise
from graphconv.ir import is_static
from graphconv.passes.layout import (
    KEPT,
    Digit,
    Layout,
    Sizes,
    factorise,
    from_digits,
    merged,
    squeezed,
    transposition,
)

Labels: TypeAlias = tuple[str, ...]
Correspondence: TypeAlias = dict[str, tuple[tuple[str, int, int], ...]]
"""For each label of B, the pieces of A's axes that it is made of: label, stride and size."""


class Labelled(NamedTuple):
    labels: Labels
    shape: Sizes


def acting_axes(op: Op) -> list[int]:
    """The axes along which the op does more than map."""
    before = op.inputs[0].shape if op.inputs and op.inputs[0] else ()
    if op.kind == "pad":
        return [axis for axis, pair in enumerate(op.attrs["pads"]) if any(pair)]
    if op.kind in ("resize", "tile", "expand"):
        before = (1,) * (len(op.shape) - len(before)) + before
        return [axis for axis, (old, new) in enumerate(zip(before, op.shape, strict=False)) if old != new]
    if op.kind == "linear":
        return [len(op.shape) - 1]
    return [op.attrs["axis"]] if "axis" in op.attrs else list(op.attrs.get("axes") or ())


def _free(rank: int, of: int) -> Labels:
    """The last `rank` of `of` axes, as broadcasting lines them up."""
    return tuple(f"f{axis}" for axis in range(of - rank, of))


def _along(op: Op, mark: Callable[[int], str], rank: int | None = None) -> Labels:
    places = {axis: order for order, axis in enumerate(acting_axes(op))}
    axes = range(len(op.shape) if rank is None else rank)
    return tuple(mark(places[axis]) if axis in places else f"f{axis}" for axis in axes)


def _mapping(op: Op, ranks: Sequence[int]) -> list[Labels]:
    return [_free(rank, len(op.shape)) for rank in (*ranks, len(op.shape))]


def _mixing(op: Op, ranks: Sequence[int]) -> list[Labels]:
    return [_along(op, lambda order: f"k{order}", ranks[0])] * 2


def _reducing(op: Op, ranks: Sequence[int]) -> list[Labels]:
    mark = "k" if op.kind == "reduce" else "r"
    labels = _along(op, lambda order: f"{mark}{order}", ranks[0])
    return [labels, labels if op.attrs["keepdims"] else tuple(x for x in labels if x[0] == "f")]


def _ordered(op: Op, ranks: Sequence[int]) -> list[Labels]:
    return [_along(op, lambda order: f"r{order}")] * (len(ranks) + 1)


def _concat(op: Op, ranks: Sequence[int]) -> list[Labels]:
    (labels, *_) = _ordered(op, ranks)
    return [tuple(f"r{slot}" if x == "r0" else x for x in labels) for slot in range(len(ranks))] + [labels]


def _expand(op: Op, ranks: Sequence[int]) -> list[Labels]:
    return [_free(ranks[0], len(op.shape)), _along(op, lambda order: f"n{order}")]


def _linear(op: Op, ranks: Sequence[int]) -> list[Labels]:
    return [_along(op, lambda _: "k"), ("n", "k"), _along(op, lambda _: "n")]


def _spatial(op: Op) -> Labels:
    return tuple(f"r{axis}" for axis in range(2, len(op.shape)))


def _convolution(op: Op, ranks: Sequence[int]) -> list[Labels]:
    window = tuple(f"n{axis}" for axis in range(2, len(op.shape)))
    channels = "k" if op.attrs["groups"] == 1 else "r1"
    weight = ("n", channels) if op.kind == "conv" else (channels, "n")
    return [("f0", channels, *_spatial(op)), (*weight, *window), ("f0", "n", *_spatial(op))]


def _pooling(op: Op, ranks: Sequence[int]) -> list[Labels]:
    return [("f0", "f1", *_spatial(op))] * 2


def _matmul(op: Op, ranks: Sequence[int]) -> list[Labels]:
    left, right, out = (_free(rank - 2, len(op.shape) - 2) for rank in (*ranks, len(op.shape)))
    return [(*left, "fm", "k"), (*right, "k", "fn"), (*out, "fm", "fn")]


def _gather(op: Op, ranks: Sequence[int]) -> list[Labels]:
    table, axis = tuple(f"ft{axis}" for axis in range(ranks[0])), op.attrs["axis"]
    indices = _free(ranks[1], ranks[1])
    return [(*table[:axis], "r0", *table[axis + 1 :]), indices, (*table[:axis], *indices, *table[axis + 1 :])]


_RULES: dict[str, Callable[[Op, Sequence[int]], list[Labels]]] = {
    **dict.fromkeys(("softmax", "log_softmax", "layer_norm", "rms_norm"), _mixing),
    **dict.fromkeys(("reduce", "arg_reduce"), _reducing),
    **dict.fromkeys(("slice", "set_slice", "pad", "resize", "tile", "scan", "top_k"), _ordered),
    **dict.fromkeys(("conv", "conv_transpose"), _convolution),
    **dict.fromkeys(("max_pool", "avg_pool", "sum_pool", "adaptive_pool"), _pooling),
    "concat": _concat,
    "expand": _expand,
    "linear": _linear,
    "matmul": _matmul,
    "gather": _gather,
}


def label(op: Op, inputs: Sequence[Input]) -> list[Labelled] | None:
    """The axes of each input, then of the output. None for an op whose tensors must simply be laid out alike."""
    rule = _mapping if is_elementwise(op.kind) else _RULES.get(op.kind)
    shapes = [*(each.shape for each in inputs if each is not None), op.shape]
    if rule is None or len(shapes) <= len(inputs) or not all(is_static(shape) and 0 not in shape for shape in shapes):
        return None
    labels = rule(op, [len(shape) for shape in shapes[:-1]])
    fits = len(labels) == len(shapes) and all(len(x) == len(shape) for x, shape in zip(labels, shapes, strict=False))
    return [Labelled(*each) for each in zip(labels, shapes, strict=True)] if fits else None


def settings(op: Op) -> dict[str, Any]:
    """The attributes, as far as they do not depend on how the tensors are laid out."""
    attrs = op.attrs
    if op.kind not in _RULES or not op.has_all_sizes:
        return dict(attrs)
    attrs = {key: value for key, value in attrs.items() if key not in ("axis", "axes", "shape", "keepdims")}
    if op.kind in ("pad", "resize", "tile"):
        per_axis = [key for key in ("pads", "sizes", "scales", "repeats") if attrs.get(key)]
        attrs.update({key: tuple(attrs[key][axis] for axis in acting_axes(op)) for key in per_axis})
    return attrs


def correspond(inputs: Sequence[tuple[Labelled, Labelled, Layout]]) -> Correspondence | None:
    """From how each input of B is a rearrangement of A's. None if the two ops then do different things."""
    found: Correspondence = {}
    for a, b, layout in inputs:
        groups = factorise(layout, a.shape, b.shape)
        if groups is None:
            return None
        for name, digits in zip(b.labels, groups, strict=True):
            pieces = tuple((a.labels[axis], stride, size) for axis, stride, size in merged(digits))
            if pieces and found.setdefault(name, pieces) != pieces:
                return None
            if any(piece[0][0] != name[0] for piece in pieces):
                return None
            if name[0] == "r" and pieces and (len(pieces) > 1 or pieces[0][0] != name):
                return None
    pieces_of_a = [piece for pieces in found.values() for piece in pieces]
    return found if len(set(pieces_of_a)) == len(pieces_of_a) else None


def carry(found: Correspondence, a: Labelled, b: Labelled) -> Layout | None:
    """How B's tensor must be a rearrangement of A's, given how the axes of the inputs correspond."""
    places = {name: axis for axis, name in enumerate(a.labels)}
    digits = []
    for name, size in zip(b.labels, b.shape, strict=True):
        pieces = found.get(name) if name[0] != "r" else None
        if size == 1:
            continue
        for source, stride, length in pieces or [(name, 1, size)]:
            if source not in places:
                return None
            digits.append(Digit(places[source], stride, length))
    whole = merged(sorted(digits, key=lambda digit: (digit.axis, -digit.stride)))
    if whole != [Digit(axis, 1, size) for axis, size in enumerate(a.shape) if size > 1]:
        return None
    return from_digits(digits, a.shape)


def other_orders(rank: int) -> list[Sizes]:
    """The orders of axes that frameworks differ by: channels last, channels first, and last time before batch."""
    channel_moves = [(0, *range(2, rank), 1), (0, rank - 1, *range(1, rank - 1))] if rank > 2 else []
    return [*channel_moves, (1, 0, *range(2, rank))] if rank > 1 else []


def likely_layout(a: Dims, b: Dims) -> Layout | None:
    """How B's tensor most likely holds A's elements, going by the shapes alone."""
    if squeezed(a) == squeezed(b) or not is_static(a + b):
        return KEPT
    for perm in other_orders(len(a)):
        if squeezed(tuple(a[axis] for axis in perm)) == squeezed(b):
            return transposition(a, perm)
    return None
