"""Respells a step in simpler or more usual ones, so that fused and hand-written ops meet in one spelling.

Each rule takes an emitter, then the step's inputs and attributes, and returns its output, or None for "not mine".
"""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from graphconv.compare.constants import sizes_of
from graphconv.ir import Value
from graphconv.ops import Emitter


def _affine(emit: Emitter, y: Value, scale: Value | None, bias: Value | None) -> Value:
    y = y if scale is None else emit("mul", y, scale)
    return y if bias is None else emit("add", y, bias)


def _per_channel(emit: Emitter, y: Value, scale: Value | None = None, bias: Value | None = None, *_: Any) -> Value:
    shape = (y.dims[1], *[1] * (y.rank - 2))
    return _affine(emit, y, scale and emit.reshape(scale, shape), bias and emit.reshape(bias, shape))


def _norm_without_affine(kind: str) -> Callable[..., Value | None]:
    def rule(emit: Emitter, x: Value, scale: Value | None = None, bias: Value | None = None, **attrs: Any) -> Any:
        return (scale or bias) and _affine(emit, emit(kind, x, **attrs), scale, bias)

    return rule


def _group_norm(emit: Emitter, x: Value, *vectors: Value | None, groups: int, epsilon: float) -> Value:
    y = emit("layer_norm", emit.reshape(x, (x.dims[0], groups, -1)), axes=(2,), epsilon=epsilon)
    return _per_channel(emit, emit.reshape(y, x.dims), *vectors)


def _batch_statistics(emit: Emitter, x: Value, *vectors: Value | None, epsilon: float, training: bool) -> Value | None:
    if not training:
        return None
    return _per_channel(emit, emit("layer_norm", x, axes=(0, *range(2, x.rank)), epsilon=epsilon), *vectors)


def _attention(
    emit: Emitter, q: Value, k: Value, v: Value, mask: Value | None = None, *, scale: float, causal: bool
) -> Value:
    if q.rank > 2 and k.rank > 2 and 1 < sizes_of(k)[-3] < sizes_of(q)[-3]:
        k, v = (_shared_heads(emit, x, sizes_of(q)[-3]) for x in (k, v))
    scores = emit("mul", emit("matmul", q, emit.move_axis(k, -1, -2)), float(scale))
    if causal:
        ones = emit("fill", shape=scores.dims[-2:], value=True, dtype="bool")
        scores = emit("where", emit("trilu", ones, upper=False), scores, -math.inf)
    if mask is not None:
        scores = emit("where", mask, scores, -math.inf) if mask.dtype == "bool" else emit("add", scores, mask)
    return emit("matmul", emit("softmax", scores, axis=-1), v)


def _shared_heads(emit: Emitter, x: Value, heads: int) -> Value:
    *batch, own, length, size = sizes_of(x)
    copies = emit("expand", emit.unsqueeze(x, [-3]), shape=(*batch, own, heads // own, length, size))
    return emit.reshape(copies, (*batch, heads, length, size))


def _einsum(emit: Emitter, *operands: Value, equation: str) -> Value | None:
    """A product of two, in which every axis is kept or is summed over both, is a matrix product."""
    inputs, output = equation.split("->")
    terms = inputs.split(",")
    if any(len(set(term)) < len(term) for term in terms):
        return None
    if len(terms) == 1 and len(output) == len(inputs):
        return emit.transpose(operands[0], [inputs.index(letter) for letter in output])
    lengths = {pair for term, x in zip(terms, operands, strict=True) for pair in zip(term, sizes_of(x), strict=True)}
    sizes = dict(lengths)
    if len(terms) != 2 or len(sizes) < len(lengths) or not set(terms[0]) ^ set(terms[1]) <= set(output):
        return None
    left, right = terms
    batch = [letter for letter in output if letter in left and letter in right]
    rows, columns = ([letter for letter in term if letter not in other] for term, other in (terms, terms[::-1]))
    summed = [letter for letter in left if letter not in output]

    def matrices(x: Value, term: str, first: list[str], second: list[str]) -> Value:
        x = emit.transpose(x, [term.index(letter) for letter in batch + first + second])
        return emit.reshape(x, [math.prod(sizes[letter] for letter in group) for group in (batch, first, second)])

    y = emit("matmul", matrices(operands[0], left, rows, summed), matrices(operands[1], right, summed, columns))
    letters = batch + rows + columns
    return emit.transpose(emit.reshape(y, [sizes[each] for each in letters]), [letters.index(each) for each in output])


def _vector_product(emit: Emitter, a: Value, b: Value) -> Value | None:
    if min(a.rank, b.rank) > 1:
        return None
    return emit("matmul", a if a.rank > 1 else emit.unsqueeze(a, [0]), b if b.rank > 1 else emit.unsqueeze(b, [1]))


def _separate_bias(kind: str) -> Callable[..., Value | None]:
    def rule(emit: Emitter, x: Value, weight: Value, bias: Value | None = None, **attrs: Any) -> Value | None:
        if bias is None:
            return None
        y = emit(kind, x, weight, **attrs)
        return emit("add", y, bias if kind == "linear" else emit.reshape(bias, (-1, *[1] * (y.rank - 2))))

    return rule


def _adaptive_pool(emit: Emitter, x: Value, mode: str, sizes: Sequence[int]) -> Value | None:
    lengths = sizes_of(x)[2:]
    if any(length % size for length, size in zip(lengths, sizes, strict=True)):
        return None
    kernel = [length // size for length, size in zip(lengths, sizes, strict=True)]
    return emit("avg_pool" if mode == "mean" else "max_pool", x, kernel=kernel, strides=kernel)


def _reduce(emit: Emitter, x: Value, mode: str, axes: Sequence[int], keepdims: bool) -> Value | None:
    if mode in ("sum_square", "l1"):
        each = emit("abs", x) if mode == "l1" else emit("pow", x, 2)
        return emit("reduce", each, mode="sum", axes=axes, keepdims=True)
    if mode == "l2":
        return emit("sqrt", emit("reduce", x, mode="sum_square", axes=axes, keepdims=True))
    if mode == "var":
        centred = emit("sub", x, emit("reduce", x, mode="mean", axes=axes, keepdims=True))
        return emit("reduce", emit("pow", centred, 2), mode="mean", axes=axes, keepdims=True)
    return None if keepdims else emit("reduce", x, mode=mode, axes=axes, keepdims=True)


def _gather_of_a_range(emit: Emitter, x: Value, indices: Value, axis: int) -> Value | None:
    if indices.const is None or not indices.const.size:
        return None
    places = indices.const.ravel().astype(np.int64) % sizes_of(x)[axis]
    step = int(places[1] - places[0]) if len(places) > 1 else 1
    if step < 1 or (np.diff(places) != step).any():
        return None
    return emit.slice(x, axis, int(places[0]), int(places[-1]) + 1, step)


def _index_of_one_axis(emit: Emitter, x: Value, *indices: Value | None) -> Value | None:
    *whole, last = indices
    if any(whole) or last is None or last.dtype == "bool":
        return None
    return emit("gather", x, last, axis=len(whole))


def _tile_of_ones(emit: Emitter, x: Value, repeats: Sequence[int]) -> Value | None:
    if any(size > 1 and count > 1 for size, count in zip(sizes_of(x), repeats, strict=True)):
        return None
    return emit("expand", x, shape=tuple(size * count for size, count in zip(sizes_of(x), repeats, strict=True)))


SPLITS: dict[str, Callable[..., Value | None]] = {
    "layer_norm": _norm_without_affine("layer_norm"),
    "rms_norm": _norm_without_affine("rms_norm"),
    "group_norm": _group_norm,
    "batch_norm": _batch_statistics,
    "attention": _attention,
    "einsum": _einsum,
    "matmul": _vector_product,
    **{kind: _separate_bias(kind) for kind in ("linear", "conv", "conv_transpose")},
    "adaptive_pool": _adaptive_pool,
    "reduce": _reduce,
    "gather": _gather_of_a_range,
    "index": _index_of_one_axis,
    "tile": _tile_of_ones,
}
