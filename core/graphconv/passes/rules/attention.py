"""Passes for attention and its masks.

The `attention` kind gives zeros for a query whose keys are all masked with minus infinity, where a bare softmax gives
NaN. So the two are exactly equal only if no such row can occur, or if the softmax has a guard that turns NaN into 0.
"""

import math

import numpy as np

from graphconv.ir import Step, Value
from graphconv.ops import literal
from graphconv.passes.constants import literal_array, scalar
from graphconv.passes.engine import Replacement, Rewriter, rewrites
from graphconv.passes.matching import both_orders, filler, unscaled
from graphconv.passes.ranges import bounds
from graphconv.passes.rules.arithmetic import without_scale
from graphconv.passes.triangles import triangles

_ABSORBING = -1e30
"""In floats, a score plus a number as low as this is that number."""
_MASKING = -9e3
"""The highest number that nets use to mask a score."""
_MOST_MASKS = 3


def _filled_scores(rw: Rewriter, value: Value, highest: float) -> Value | None:
    """`where(keep, scores, low)` as `scores + where(keep, 0, low)`, if `low` is at most `highest`.

    So for a second fill before it, as where a causal mask and a padding mask come one after the other.
    """
    step = rw.made_by(value, "where")
    if step is None:
        return None
    condition, if_true, if_false = step.reads
    for scores, fill in ((if_true, if_false), (if_false, if_true)):
        low = filler(rw, fill)
        if low is None or not low <= highest or scores.type != value.type:
            continue
        zero, lowest = literal(0, value.dtype), literal(low, value.dtype)
        earlier = _filled_scores(rw, scores, highest) if _fills_a_product(rw, scores) else None
        with rw.standing_for(step):
            mask = rw("where", condition, *((zero, lowest) if scores is if_true else (lowest, zero)))
            return rw("add", earlier or scores, mask)
    return None


def _fills_a_product(rw: Rewriter, value: Value) -> bool:
    """Whether a `where` on the scores makes `value`, rather than one that builds a mask."""
    step = rw.made_by(value, "where")
    return step is not None and any(_scores(rw, side) for side in step.reads[1:])


def _with_added_masks(rw: Rewriter, softmax: Step, highest: float) -> Value | None:
    """The softmax with a fill turned into a sum. One more mask may be added after the fill, as in GPT-2."""
    (x,) = softmax.reads
    masked = _filled_scores(rw, x, highest)
    addition = rw.made_by(x, "add")
    if masked is None and addition is not None:
        for scores, other_mask in both_orders(addition):
            if masked is None and _fills_a_product(rw, scores) and (inner := _filled_scores(rw, scores, highest)):
                with rw.standing_for(addition):
                    masked = rw("add", inner, other_mask)
    return masked and rw.again(softmax, masked)


@rewrites("softmax")
def fill_as_added_mask(rw: Rewriter, step: Step, x: Value) -> Replacement:
    """Before a softmax, filling scores with minus infinity or the lowest float is adding it."""
    return _with_added_masks(rw, step, _ABSORBING)


@rewrites("softmax", exact=False)
def finite_fill_as_added_mask(rw: Rewriter, step: Step, x: Value) -> Replacement:
    """The same for a fill such as -10,000. The two differ on a row that is masked whole."""
    return _with_added_masks(rw, step, _MASKING)


def _is_causal(rw: Rewriter, mask: Value) -> bool:
    return triangles(rw, mask) == ((True, False) if mask.dtype == "bool" else (0, -math.inf))


def _may_blank_a_row(rw: Rewriter, mask: Value) -> bool:
    """Whether a mask may leave out every key of some query."""
    array = literal_array(mask)
    if array is None:
        return not _is_causal(rw, mask) and (mask.dtype == "bool" or bounds(rw, mask)[0] == -math.inf)
    left_out = ~array if array.dtype == bool else np.isneginf(array)
    return bool(np.atleast_1d(left_out).all(-1).any())


def _scores(rw: Rewriter, value: Value) -> tuple[Step, float, list[Value]] | None:
    """The product, the scale and the added masks that `value` is made of."""
    candidates: list[tuple[Value, list[Value]]] = [(value, [])]
    for candidate, masks in candidates:
        bare, scale = unscaled(rw, candidate)
        product = rw.made_by(bare, "matmul")
        if product and bare.shape == value.shape:
            return product, scale, masks
        addition = rw.made_by(candidate, "add")
        if addition and len(masks) < _MOST_MASKS:
            candidates += [(scores, [mask, *masks]) for scores, mask in both_orders(addition)]
    return None


@rewrites("softmax")
def merge_masks(rw: Rewriter, step: Step, x: Value) -> Replacement:
    """A causal mask and a padding mask that are added to the scores one after the other are one mask."""
    outer = rw.made_by(x, "add")
    found = outer and _scores(rw, x)
    if not outer or not found or len(found[2]) != 2 or any(mask.is_weight for mask in found[2]):
        return None
    first, second = found[2]
    inner = rw.made_by(_other_operand(outer, second), "add")
    if inner is None or not any(bounds(rw, mask)[0] <= _MASKING and bounds(rw, mask)[1] == 0 for mask in found[2]):
        return None
    with rw.standing_for(inner, outer):
        masked = rw("add", _other_operand(inner, first), rw("add", first, second))
    return rw.again(step, masked)


def _other_operand(step: Step, operand: Value) -> Value:
    left, right = step.reads
    return right if left is operand else left


def _guarded_softmax(rw: Rewriter, guard: Step | None) -> Step | None:
    """The softmax `p` in `where(isnan(p), 0, p)`."""
    if guard is None:
        return None
    condition, zero, weights = guard.reads
    test = rw.made_by(condition, "isnan")
    return rw.made_by(weights, "softmax") if test and test.reads == [weights] and filler(rw, zero) == 0 else None


@rewrites("where")
def drop_idle_nan_guard(rw: Rewriter, step: Step, condition: Value, zero: Value, weights: Value) -> Replacement:
    """Exporters guard attention's softmax against rows that are masked whole, even where there can be none."""
    softmax = _guarded_softmax(rw, step)
    found = softmax and softmax.attrs["axis"] == weights.rank - 1 and _scores(rw, softmax.reads[0])
    return weights if found and not _may_blank(rw, found[2]) else None


def _may_blank(rw: Rewriter, masks: list[Value]) -> bool:
    """Whether the sum of `masks` may make a row of the softmax NaN."""
    if any(bounds(rw, mask)[1] == math.inf for mask in masks):
        return True
    if len(masks) == 1:
        return _may_blank_a_row(rw, masks[0])
    return any(bounds(rw, mask)[0] == -math.inf for mask in masks)


@rewrites("where", exact=False)
def drop_nan_guard(rw: Rewriter, step: Step, condition: Value, zero: Value, weights: Value) -> Replacement:
    """Without the guard, a row that is masked whole gives NaN instead of zeros."""
    softmax = _guarded_softmax(rw, step)
    if softmax is None:
        return None
    rw.absorb(softmax)
    return weights


@rewrites("matmul")
def name_attention(rw: Rewriter, step: Step, weights: Value, values: Value) -> Replacement:
    """`softmax(queries @ keys.T * scale + mask) @ values`, wherever the scale stands."""
    guarded = _guarded_softmax(rw, rw.made_by(weights, "where"))
    softmax = guarded or rw.made_by(weights, "softmax")
    if softmax is None or softmax.attrs["axis"] != weights.rank - 1 or not rw.is_private(weights):
        return None
    found = _scores(rw, softmax.reads[0])
    if found is None or (not guarded and _may_blank(rw, found[2])):
        return None
    product, scale, masks = found
    operands = [*product.reads, values]
    if weights.rank < 3 or any(x.rank != weights.rank or x.dims[:-2] != weights.dims[:-2] for x in operands):
        return None
    if any(x.dtype != values.dtype for x in (*operands, *masks)):
        return None
    queries, query_scale = without_scale(rw, product.reads[0])
    keys, key_scale = without_scale(rw, product.reads[1])
    keys = rw.move_axis(keys, -1, -2)
    mask = masks[0] if masks else None
    for other in masks[1:]:
        mask = rw("add", mask, other)
    rw.absorb_back_to(*operands, *masks)
    rw.absorb(softmax)
    return rw("attention", queries, keys, values, mask, scale=scale * query_scale * key_scale)


@rewrites("attention")
def simplify_mask(rw: Rewriter, step: Step, q: Value, k: Value, v: Value, mask: Value | None = None) -> Replacement:
    """A mask of 0 and minus infinity is a boolean one. A constant one may be no mask, or the causal one."""
    if mask is None:
        return None
    if mask.dims[-2:] == (q.dims[-2], k.dims[-2]) and _is_causal(rw, mask):
        return rw.again(step, q, k, v, causal=True)
    expand = rw.made_by(mask, "expand")
    if expand and expand.reads[0].rank == q.rank and q.dims[:-2] == step.outputs[0].dims[:-2]:
        return rw.again(step, q, k, v, expand.reads[0])
    choice = rw.made_by(mask, "where")
    if choice and choice.reads[0].type == (mask.shape, "bool"):
        condition, *sides = choice.reads
        fills = [scalar(side) for side in sides]
        if fills in ([0, -math.inf], [-math.inf, 0]):
            return rw.again(step, q, k, v, condition if fills[0] == 0 else rw("not", condition))
    array = literal_array(mask)
    if array is None:
        return None
    keeps_all = (array if array.dtype == bool else array == 0).all()
    return rw.again(step, q, k, v) if keeps_all else None


@rewrites("attention")
def spell_attention(rw: Rewriter, step: Step, q: Value, k: Value, v: Value, mask: Value | None = None) -> Replacement:
    """Attention as its two products and its softmax, so that a difference in one of them can be named."""
    if min(q.rank, k.rank) > 2 and k.dims[-3] not in (1, q.dims[-3]) and q.dims[-3] != 1:
        k, v = (_shared_heads(rw, x, q) for x in (k, v))
    scores = rw("mul", rw("matmul", q, rw.move_axis(k, -1, -2)), float(step.attrs["scale"]))
    masks = [] if mask is None else [mask]
    if step.attrs["causal"]:
        ones = rw("fill", shape=scores.dims[-2:], value=True, dtype="bool")
        masks.insert(0, rw("trilu", ones, upper=False))
    for each in masks:
        if each.dtype == "bool":
            each = rw("where", each, literal(0, scores.dtype), literal(-math.inf, scores.dtype))
        scores = rw("add", scores, each)
    weights = rw("softmax", scores, axis=-1)
    if mask is not None:
        weights = rw("where", rw("isnan", weights), 0.0, weights)
    return rw("matmul", weights, v)


def _shared_heads(rw: Rewriter, x: Value, queries: Value) -> Value:
    *batch, own, length, size = x.dims
    heads = queries.dims[-3]
    copies = rw("expand", rw.unsqueeze(x, [-3]), shape=(*batch, own, heads // own, length, size))
    return rw.reshape(copies, (*batch, heads, length, size))
