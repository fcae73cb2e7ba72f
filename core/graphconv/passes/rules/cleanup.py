"""Passes that remove work: on constants, with no effect, or twice where once will do."""

import math
from collections.abc import Callable

import numpy as np

from graphconv.ir import Dim, Step, Value, is_static
from graphconv.ir.dtypes import is_integer
from graphconv.ops import KINDS, broadcast, evaluate, number
from graphconv.passes.constants import (
    LARGE,
    count,
    derive,
    is_constant,
    largest_source,
    literal_array,
    scalar,
)
from graphconv.passes.engine import Replacement, Rewriter, is_random, rewrites
from graphconv.passes.matching import any_kind, both_orders, filler, is_elementwise
from graphconv.passes.ranges import bounds, keeps_values

_MOST_GROWTH = 16
"""How many times larger than its largest stored source a derived weight may be."""
_NEUTRAL = {"add": 0, "sub": 0, "mul": 1, "div": 1, "pow": 1, "and": True, "or": False}


@rewrites(any_kind)
def fold_constants(rw: Rewriter, step: Step, *inputs: Value | None) -> Replacement:
    """A step on constants alone is a constant, which is computed when it is read. A huge one stays a step."""
    for value in inputs:
        if value is not None and not is_constant(value):
            return None
    if step.regions or is_random(step.kind) or KINDS[step.kind].run is None:
        return None
    reads = step.reads
    if not all(is_static(value.shape) for value in (*reads, *step.outputs)):
        return None
    if max(map(count, step.outputs)) > max(LARGE, _MOST_GROWTH * largest_source(reads)):
        return None
    return rw.once(step, derive)


def _keeps_shape(step: Step) -> bool:
    return step.reads[0].shape == step.outputs[0].shape


def _slices_all(step: Step) -> bool:
    return _keeps_shape(step) and (step.attrs["step"] == 1 or step.outputs[0].dims[step.attrs["axis"]] == 1)


_DOES_NOTHING: dict[str, Callable[[Step], bool]] = {
    "identity": lambda step: True,
    "cast": lambda step: step.reads[0].dtype == step.attrs["to"],
    **dict.fromkeys(("reshape", "expand", "tile", "adaptive_pool"), _keeps_shape),
    "transpose": lambda step: list(step.attrs["perm"]) == sorted(step.attrs["perm"]),
    "slice": _slices_all,
    "concat": lambda step: len(step.inputs) == 1,
    "pad": lambda step: all(pair == (0, 0) for pair in step.attrs["pads"]),
    "reduce": lambda step: _keeps_shape(step) and step.attrs["mode"] in ("sum", "mean", "max", "min", "prod"),
    "resize": lambda step: _keeps_shape(step) and not step.attrs["scales"],
    "clip": lambda step: step.attrs["min"] in (None, -math.inf) and step.attrs["max"] in (None, math.inf),
    "leaky_relu": lambda step: step.attrs["alpha"] == 1,
}


@rewrites(*_DOES_NOTHING)
def drop_no_op(rw: Rewriter, step: Step, x: Value, *_: Value | None) -> Replacement:
    """A step whose attributes make it give its input."""
    return x if _DOES_NOTHING[step.kind](step) else None


@rewrites("dropout")
def drop_idle_dropout(rw: Rewriter, step: Step, x: Value) -> Replacement:
    """Dropout that drops nothing."""
    return x if step.attrs["ratio"] == 0 else None


@rewrites(*_NEUTRAL)
def drop_neutral_operand(rw: Rewriter, step: Step, first: Value, second: Value) -> Replacement:
    """`x + 0`, `x * 1` and their like. A weight that happens to be all ones stays."""
    orders = [(first, second)] if step.kind in ("sub", "div", "pow") else both_orders(step)
    output = step.outputs[0]
    for x, other in orders:
        if filler(rw, other) == _NEUTRAL[step.kind] and x.dtype == output.dtype:
            return x if x.shape == output.shape else rw("expand", x, shape=output.dims)
    return None


@rewrites("greater_equal", "less")
def decide_sign_test(rw: Rewriter, step: Step, x: Value, zero: Value) -> Replacement:
    """Whether integers that cannot be negative, such as positions, are below 0."""
    if scalar(zero) != 0 or not is_integer(x.dtype) or bounds(rw, x)[0] < 0:
        return None
    return rw("fill", shape=step.outputs[0].dims, value=step.kind == "greater_equal", dtype="bool")


@rewrites("concat")
def drop_empty_parts(rw: Rewriter, step: Step, *parts: Value) -> Replacement:
    """Parts without elements, such as an empty cache."""
    kept = [part for part in parts if 0 not in part.dims]
    return rw.again(step, *kept) if len(kept) < len(parts) else None


@rewrites("where")
def choose_known_side(rw: Rewriter, step: Step, condition: Value, a: Value, b: Value) -> Replacement:
    """A `where` whose condition is the same everywhere."""
    known = filler(rw, condition)
    if known is None:
        return None
    return rw("expand", a if known else b, shape=step.outputs[0].dims)


@rewrites("if")
def inline_known_branch(rw: Rewriter, step: Step, condition: Value) -> Replacement:
    """An `if` on a constant is the branch that it takes."""
    known = scalar(condition)
    if known is None:
        return None
    branch = step.regions[0 if known else 1]
    same_types = [value.type for value in branch.outputs] == [value.type for value in step.outputs]
    return rw.inline(branch) if same_types else None


@rewrites("cast")
def merge_casts(rw: Rewriter, step: Step, x: Value) -> Replacement:
    """A cast that loses nothing is not needed before another. One that rounds or wraps always stays."""
    inner = rw.made_by(x, "cast")
    if inner is None or not keeps_values(inner.reads[0].dtype, x.dtype):
        return None
    source = inner.reads[0]
    if is_integer(step.attrs["to"]) and not is_integer(x.dtype) and not keeps_values(source.dtype, step.attrs["to"]):
        return None  # Out of range, an integer wraps and a float does not.
    rw.absorb(inner)
    return rw.cast(source, step.attrs["to"])


@rewrites("gather")
def drop_index_cast(rw: Rewriter, step: Step, x: Value, indices: Value) -> Replacement:
    """Every index that lies within a table is the same in 32 and in 64 bits."""
    cast = rw.made_by(indices, "cast")
    if cast is None or {cast.reads[0].dtype, indices.dtype} != {"int32", "int64"}:
        return None
    return rw.again(step, x, cast.reads[0])


def _before_wrap(rw: Rewriter, indices: Value, length: Dim) -> Value | None:
    """The `i` of `where(i < 0, i + length, i)`."""
    choice = rw.made_by(indices, "where")
    test = choice and rw.made_by(choice.reads[0], "less")
    wrapped = choice and rw.made_by(choice.reads[1], "add")
    if not choice or not test or not wrapped:
        return None
    plain = choice.reads[2]
    is_wrap = any(index is plain and scalar(shift) == length for index, shift in both_orders(wrapped))
    if not is_wrap or test.reads[0] is not plain or scalar(test.reads[1]) != 0:
        return None
    rw.absorb(test, wrapped, choice)
    return plain


@rewrites("gather", "gather_elements", "scatter_elements")
def drop_index_wrap(rw: Rewriter, step: Step, x: Value, indices: Value, *updates: Value) -> Replacement:
    """Keras adds the length to a negative index, which a lookup does anyway."""
    plain = _before_wrap(rw, indices, x.dims[step.attrs["axis"]])
    return plain and rw.again(step, x, plain, *updates)


@rewrites("one_hot", exact=False)
def drop_negative_classes(rw: Rewriter, step: Step, indices: Value) -> Replacement:
    """ONNX counts a negative class from the end, where this kind gives zeros."""
    plain = _before_wrap(rw, indices, step.attrs["depth"])
    return plain and rw.again(step, plain)


@rewrites("not")
def drop_double_negation(rw: Rewriter, step: Step, x: Value) -> Replacement:
    """`not not x`, and `not (a == b)`. An order comparison is not turned around, since NaN fails it both ways."""
    if inner := rw.made_by(x, "equal", "not_equal"):
        rw.absorb(inner)
        return rw("not_equal" if inner.kind == "equal" else "equal", *inner.inputs)
    inner = rw.made_by(x, "not")
    return inner.reads[0] if inner else None


@rewrites(is_elementwise)
def drop_expand(rw: Rewriter, step: Step, *inputs: Value) -> Replacement:
    """Broadcasting does what an `expand` before an elementwise step does. With only numbers beside it, it moves on."""
    if len(inputs) < 2 or step.kind in ("prelu", "quantize", "dequantize"):
        return None
    for slot, value in enumerate(inputs):
        if expand := rw.made_by(value, "expand"):
            changed = [*inputs[:slot], expand.reads[0], *inputs[slot + 1 :]]
            if broadcast([each.dims for each in changed]) == step.outputs[0].shape:
                return rw.again(step, *changed)
            if all(each is value or each.size == 1 for each in inputs):
                return rw("expand", rw.again(step, *changed), shape=step.outputs[0].dims)
    return None


@rewrites("tile")
def tile_as_expand(rw: Rewriter, step: Step, x: Value) -> Replacement:
    """Repeating axes of size 1 is broadcasting."""
    if any(dim != 1 and repeats != 1 for dim, repeats in zip(x.dims, step.attrs["repeats"], strict=True)):
        return None
    return rw("expand", x, shape=step.outputs[0].dims)


@rewrites("index")
def index_as_gather(rw: Rewriter, step: Step, x: Value, *indices: Value | None) -> Replacement:
    """Indexing one axis is a gather."""
    *whole, last = indices
    if any(whole) or last is None or last.dtype == "bool":
        return None
    return rw("gather", x, last, axis=len(whole))


@rewrites("gather")
def gather_as_slice(rw: Rewriter, step: Step, x: Value, indices: Value) -> Replacement:
    """Gathering evenly spaced places is a slice. A lookup in a weight stays one."""
    axis, array = step.attrs["axis"], literal_array(indices)
    length = x.dims[axis]
    if array is None or x.is_weight or not isinstance(length, int):
        return None
    places = array.ravel().astype(np.int64)
    places = np.where(places < 0, places + length, places)
    if places.min() < 0 or places.max() >= length:
        return None
    stride = int(places[1] - places[0]) if len(places) > 1 else 1
    if stride < 1 or (np.diff(places) != stride).any():
        return None
    part = rw.slice(x, axis, int(places[0]), int(places[-1]) + 1, stride)
    return rw.reshape(part, step.outputs[0].dims)


@rewrites("gather", "gather_nd", "gather_elements", "index")
def lookup_as_reshape(rw: Rewriter, step: Step, x: Value, *indices: Value | None) -> Replacement:
    """Looking up every element, in order, is a reshape."""
    output = step.outputs[0]
    if x.is_weight or not is_static(x.shape) or x.size != output.size or count(x) > LARGE:
        return None
    if any(each is not None and literal_array(each) is None for each in indices):
        return None
    places = np.arange(count(x))
    try:
        (picked,) = evaluate(step, [places.reshape([*map(number, x.dims)]), *map(literal_array, indices)])
    except IndexError:  # Running the net will say so.
        return None
    return rw.reshape(x, output.dims) if np.array_equal(picked.ravel(), places) else None


@rewrites("slice")
def shorten_top_k(rw: Rewriter, step: Step, x: Value) -> Replacement:
    """The first elements of a sort are a top k."""
    sort = rw.made_by(x, "top_k")
    axis = step.attrs["axis"]
    if sort is None or sort.attrs["axis"] != axis or step.attrs["start"] or step.attrs["step"] != 1:
        return None
    rw.absorb(sort)
    shorter = rw.several("top_k", *sort.inputs, **{**sort.attrs, "k": step.outputs[0].dims[axis]})
    return shorter[sort.outputs.index(x)]


@rewrites("recurrent")
def drop_zero_state(rw: Rewriter, step: Step, *inputs: Value | None) -> Replacement:
    """A first state of zeros is the default one."""
    states = (5, 6)
    kept = [None if slot in states and filler(rw, value) == 0 else value for slot, value in enumerate(inputs)]
    return rw.several("recurrent", *kept, **step.attrs) if kept != list(inputs) else None
