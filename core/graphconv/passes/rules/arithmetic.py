"""Passes for arithmetic with plain numbers, bounds and reductions."""

import math

from graphconv.ir import Step, Value, product
from graphconv.ir.dtypes import is_float
from graphconv.passes.constants import is_near, scalar
from graphconv.passes.engine import Replacement, Rewriter, identity_of, rewrites
from graphconv.passes.matching import EXPONENTS, averages, raising, scaling, unscaled, unshifted, with_constant
from graphconv.passes.ranges import bounds, clip_bounds, type_range


def emit_clip(rw: Rewriter, x: Value, low: float, high: float) -> Value:
    return rw("clip", x, min=None if low == -math.inf else low, max=None if high == math.inf else high)


@rewrites("max", "min")
def bound_as_clip(rw: Rewriter, step: Step, *_: Value) -> Replacement:
    """The larger or the smaller of a tensor and a number."""
    found = with_constant(step)
    number = None if found is None else scalar(found[1])
    if found is None or number is None or math.isnan(number) or found[0].dtype == "bool":
        return None
    low, high = (number, math.inf) if step.kind == "max" else (-math.inf, number)
    return emit_clip(rw, found[0], low, high)


@rewrites("clip", "relu")
def merge_clips(rw: Rewriter, step: Step, x: Value) -> Replacement:
    """Two clips in a row whose ranges overlap are one."""
    inner = rw.made_by(x, "clip", "relu")
    if inner is None or not _has_numbers(step) or not _has_numbers(inner):
        return None
    (low, high), (inner_low, inner_high) = clip_bounds(step), clip_bounds(inner)
    if not max(low, inner_low) <= min(high, inner_high):
        return None
    rw.absorb(inner)
    return emit_clip(rw, inner.reads[0], max(low, inner_low), min(high, inner_high))


def _has_numbers(clip: Step) -> bool:
    """Whether no bound is an open dimension or NaN."""
    given = [bound for bound in clip.attrs.values() if bound is not None]
    return all(isinstance(bound, int | float) and not math.isnan(bound) for bound in given)


@rewrites("clip", "relu")
def drop_idle_clip(rw: Rewriter, step: Step, x: Value) -> Replacement:
    """A clip that its input can never reach, such as one to 0 and 1 after a sigmoid."""
    (low, high), (least, greatest) = clip_bounds(step), bounds(rw, x)
    if not _has_numbers(step) or least < low or high < greatest:
        return None
    # Rounding can carry a sum or a mean just past its bounds, and such a clip is there for that very reason.
    keeps_only_the_sign = low <= 0 <= least and high == math.inf
    return x if not is_float(x.dtype) or keeps_only_the_sign or _is_bounded_by_its_own_step(rw, x) else None


def _is_bounded_by_its_own_step(rw: Rewriter, x: Value) -> bool:
    return bool(rw.made_by(x, "sigmoid", "hardsigmoid", "softmax", "tanh", "abs", "exp", "sqrt", "max_pool", "cast"))


@rewrites("clip", "leaky_relu")
def name_relu(rw: Rewriter, step: Step, x: Value) -> Replacement:
    """A clip at 0 from below, or a leaky ReLU that does not leak."""
    if step.kind == "leaky_relu":
        return rw("relu", x) if step.attrs["alpha"] == 0 else None
    return rw("relu", x) if _has_numbers(step) and clip_bounds(step) == (0, math.inf) else None


@rewrites("relu", "leaky_relu")
def relu_as_clip(rw: Rewriter, step: Step, x: Value) -> Replacement:
    """The reverse, so that ReLU and ReLU6 differ in an attribute."""
    if step.kind == "leaky_relu" and step.attrs["alpha"] != 0:
        return None
    return emit_clip(rw, x, 0.0 if is_float(x.dtype) else 0, math.inf)


@rewrites("clip")
def drop_type_limits(rw: Rewriter, step: Step, x: Value) -> Replacement:
    """A bound at an integer type's own limit, or at infinity, is none."""
    least, greatest = type_range(x.dtype)
    low, high = clip_bounds(step)
    kept = {"min": None if low <= least else low, "max": None if high >= greatest else high}
    return rw("clip", x, **kept) if _has_numbers(step) and kept != step.attrs else None


@rewrites("prelu")
def prelu_as_leaky_relu(rw: Rewriter, step: Step, x: Value, slope: Value) -> Replacement:
    """A PReLU whose slope is a plain number."""
    alpha = scalar(slope)
    return None if alpha is None or not is_float(x.dtype) else rw("leaky_relu", x, alpha=float(alpha))


@rewrites("clip")
def clipped_line_as_hardsigmoid(rw: Rewriter, step: Step, x: Value) -> Replacement:
    """`clip(x * alpha + beta, 0, 1)`, also as `clip((x + 3) / 6, 0, 1)`."""
    if clip_bounds(step) != (0, 1):
        return None
    return _hardsigmoid(rw, x, 1.0)


@rewrites("mul", "div")
def scaled_clip_as_hardsigmoid(rw: Rewriter, step: Step, *_: Value) -> Replacement:
    """`relu6(x + 3) / 6`."""
    found = scaling(step)
    clip = found and rw.made_by(found[0], "clip")
    if not found or not clip:
        return None
    low, high = clip_bounds(clip)
    if low != 0 or not is_near(high * found[1], 1, found[0].dtype):
        return None
    return _hardsigmoid(rw, clip.reads[0], 1 / high)


def _hardsigmoid(rw: Rewriter, line: Value, factor: float) -> Value | None:
    shifted, outer = unscaled(rw, line)
    scaled, shift = unshifted(rw, shifted)
    x, inner = unscaled(rw, scaled)
    alpha, beta = inner * outer * factor, shift * outer * factor
    if not is_near(beta, 0.5, line.dtype):
        return None
    rw.absorb_back_to(x)
    return rw("hardsigmoid", x, alpha=alpha, beta=0.5)


@rewrites("mul", "div")
def sum_as_mean(rw: Rewriter, step: Step, *_: Value) -> Replacement:
    """A sum that is divided by the number of its terms."""
    found = scaling(step)
    total = found and rw.made_by(found[0], "reduce")
    if not found or not total or total.attrs["mode"] != "sum":
        return None
    (x,) = total.reads
    terms = product(x.dims[axis] for axis in total.attrs["axes"])
    if not averages(found[1], terms, x.dtype):
        return None
    rw.absorb(total)
    return rw.again(total, x, mode="mean")


@rewrites("reduce")
def merge_reductions(rw: Rewriter, step: Step, x: Value) -> Replacement:
    """A mean over one axis and then over another is one mean. So for sums, maxima and minima."""
    view = rw.made_by(x, "reshape")
    inner = rw.made_by(view.reads[0] if view else x, "reduce")
    mode = step.attrs["mode"]
    if inner is None or inner.attrs["mode"] != mode or mode not in ("mean", "sum", "max", "min"):
        return None
    if not rw.is_private(x):  # Its other readers need the first reduction, as a layer norm after a pooling does.
        return None
    (source,) = inner.reads
    left = [axis for axis, dim in enumerate(source.dims) if dim != 1 and axis not in inner.attrs["axes"]]
    seen = [axis for axis, dim in enumerate(x.dims) if dim != 1]
    if [source.dims[axis] for axis in left] != [x.dims[axis] for axis in seen] or not is_float(source.dtype):
        return None
    more = [axis for axis, here in zip(left, seen, strict=True) if here in step.attrs["axes"]]
    rw.absorb(inner)
    keepdims = step.outputs[0].rank == source.rank
    result = rw("reduce", source, mode=mode, axes=(*inner.attrs["axes"], *more), keepdims=keepdims)
    return rw.reshape(result, step.outputs[0].dims)


@rewrites("reshape")
def reshape_into_reduction(rw: Rewriter, step: Step, x: Value) -> Replacement:
    """A reshape that only drops, or only restores, the axes of a reduction."""
    inner = rw.made_by(x, "reduce")
    if inner is None or not rw.is_private(x):
        return None
    (source,) = inner.reads
    axes, keepdims = inner.attrs["axes"], not inner.attrs["keepdims"]
    shape = tuple(1 if axis in axes else dim for axis, dim in enumerate(source.dims) if keepdims or axis not in axes)
    if shape != step.outputs[0].shape:
        return None
    rw.absorb(inner)
    return rw.again(inner, source, keepdims=keepdims)


@rewrites("mul", "div", "pow", *EXPONENTS)
def spell_as_power(rw: Rewriter, step: Step, *_: Value) -> Replacement:
    """Squares, roots and reciprocals are powers, and the reciprocal of a power is one power."""
    found = raising(step)
    if found is None:
        return None
    base, exponent = found
    inner = rw.made_by(base, "pow") if exponent == -1 else None
    if inner and (root := raising(inner)):
        rw.absorb(inner)
        return rw("pow", root[0], -root[1])
    return None if step.kind == "pow" else rw("pow", base, exponent)


@rewrites("matmul")
def scale_after_product(rw: Rewriter, step: Step, a: Value, b: Value) -> Replacement:
    """A number on a factor of a product of two activations, as on queries or keys, moves to the product."""
    (left, left_factor), (right, right_factor) = without_scale(rw, a), without_scale(rw, b)
    if left is a and right is b:
        return None
    result = rw("matmul", left, right)
    with rw.standing_for(*filter(None, (_scaling_behind(rw, a), _scaling_behind(rw, b)))):
        return rw("mul", result, left_factor * right_factor)


def _behind_views(rw: Rewriter, value: Value) -> tuple[list[Step], Value]:
    """The last few reshapes and transposes that lead to `value`, in order, and the tensor that they start from."""
    views: list[Step] = []
    while len(views) < 3 and (view := rw.made_by(value, "reshape", "transpose")):
        views.insert(0, view)
        value = view.reads[0]
    return views, value


def _scaling_behind(rw: Rewriter, value: Value) -> Step | None:
    step = rw.made_by(_behind_views(rw, value)[1], "mul", "div", "neg")
    return step if step and scaling(step) else None


def without_scale(rw: Rewriter, value: Value) -> tuple[Value, float]:
    """`x` and `factor` such that `value` is `x * factor`. It looks through reshapes and transposes, and redoes them."""
    value, outer = unscaled(rw, value)
    views, behind = _behind_views(rw, value)
    x, inner = unscaled(rw, behind)
    if x is behind:
        return value, outer
    for view in views:
        with rw.standing_for(view):
            x = rw.again(view, x)
    return x, outer * inner


@rewrites("mul", "div", "neg")
def merge_scales(rw: Rewriter, step: Step, *_: Value) -> Replacement:
    """Two factors in a row are one, unless one of them is so large or small that it may overflow or vanish."""
    outer = scaling(step)
    before = outer and rw.made_by(outer[0], "mul", "div", "neg")
    inner = before and scaling(before)
    if not outer or not before or not inner:
        return None
    x = inner[0]
    limit = 64 if x.dtype == "float16" else 2**20
    if not all(1 / limit <= abs(factor) <= limit for factor in (outer[1], inner[1])):
        return None
    rw.absorb(before)
    factor = outer[1] * inner[1]
    return x if math.isclose(factor, 1, rel_tol=2e-7) else rw("mul", x, factor)


@rewrites("trunc_div")
def name_floor_div(rw: Rewriter, step: Step, whole: Value, divisor: Value) -> Replacement:
    """`(a - a % b) / b`, which is how whole numbers are divided downwards where division rounds towards zero."""
    difference = rw.made_by(whole, "sub")
    remainder = difference and rw.made_by(difference.reads[1], "mod")
    if not difference or not remainder or is_float(whole.dtype):
        return None
    dividend = difference.reads[0]
    if [*map(identity_of, remainder.reads)] != [identity_of(dividend), identity_of(divisor)]:
        return None
    rw.absorb(remainder, difference)
    return rw("floor_div", dividend, divisor)


@rewrites("greater")
def name_any(rw: Rewriter, step: Step, count: Value, zero: Value) -> Replacement:
    """Whether more than none of some booleans are true, which is how a format without `any` asks."""
    total = rw.made_by(count, "reduce")
    cast = total and rw.made_by(total.reads[0], "cast")
    if not total or not cast or total.attrs["mode"] not in ("sum", "max") or scalar(zero) != 0:
        return None
    if cast.reads[0].dtype != "bool" or count.dtype not in ("int32", "int64"):
        return None
    rw.absorb(cast, total)
    return rw.again(total, cast.reads[0], mode="any")


@rewrites("not")
def name_all(rw: Rewriter, step: Step, x: Value) -> Replacement:
    """`not any(not x)`."""
    search = rw.made_by(x, "reduce")
    negation = search and rw.made_by(search.reads[0], "not")
    if not search or not negation or search.attrs["mode"] != "any":
        return None
    rw.absorb(negation, search)
    return rw.again(search, negation.reads[0], mode="all")
