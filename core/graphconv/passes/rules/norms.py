"""Recognises normalisations that are spelled out in reductions and arithmetic."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from graphconv.ir import Step, Value, product
from graphconv.passes.constants import is_constant, literal_array
from graphconv.passes.engine import Replacement, Rewriter, rewrites
from graphconv.passes.matching import (
    both_orders,
    filler,
    minus_own,
    plain_reduction,
    power,
    unscaled,
    unshifted,
    with_constant,
)
from graphconv.passes.ranges import bounds, clip_bounds

_SMALLEST_NORMAL = 2.0**-126


class _Spread(NamedTuple):
    """The mean square of `source` over `axes`, about its mean or about zero."""

    source: Value
    axes: tuple[int, ...]
    is_variance: bool


def _squared(rw: Rewriter, value: Value) -> Value | None:
    base, exponent = power(rw, value)
    return base if exponent == 2 else None


def _spread(rw: Rewriter, value: Value) -> _Spread | None:
    clip = rw.made_by(value, "relu", "clip")
    if clip and clip_bounds(clip) == (0, math.inf):  # Only rounding can make a variance negative.
        value = clip.reads[0]
    if variance := plain_reduction(rw, value, "var"):
        return _Spread(variance.source, variance.axes, True)
    if difference := rw.made_by(value, "sub"):  # The mean of the squares, less the square of the mean.
        squares = _spread(rw, difference.reads[0]) if not rw.made_by(difference.reads[0], "sub") else None
        base = _squared(rw, difference.reads[1])
        mean = base and plain_reduction(rw, base, "mean")
        if squares and mean and not squares.is_variance and (mean.source, mean.axes) == squares[:2]:
            return _Spread(mean.source, mean.axes, True)
        return None
    mean = plain_reduction(rw, value, "mean")
    x = mean and _squared(rw, mean.source)
    return _Spread(x, mean.axes, False) if mean and x else None


def _standardised(rw: Rewriter, top: Value, inside_root: Value) -> Value | None:
    """`top / sqrt(inside_root)` as one normalisation."""
    mean_square, epsilon = unshifted(rw, inside_root)
    spread = _spread(rw, mean_square)
    if spread is None or not spread.axes or epsilon < 0:
        return None
    centred = minus_own(rw, top, "mean")
    is_about_the_mean = minus_own(rw, spread.source, "mean") == centred
    is_its_spread = is_about_the_mean or (centred and spread.is_variance and spread.source is centred.source)
    if centred and centred.axes == spread.axes and is_its_spread:
        kind, x = "layer_norm", centred.source
    elif spread.source is top and not spread.is_variance:
        kind, x = "rms_norm", top
    else:
        return None
    rw.absorb_back_to(x)
    return rw(kind, x, axes=spread.axes, epsilon=epsilon)


def _with_scale(rw: Rewriter, value: Value) -> tuple[Value, Value] | None:
    """The two factors of a product with a constant, which comes second and may broadcast the first."""
    step = rw.made_by(value, "mul")
    return next((pair for pair in both_orders(step) if is_constant(pair[1])), None) if step else None


@rewrites("div", "mul")
def name_norm(rw: Rewriter, step: Step, first: Value, second: Value) -> Replacement:
    """`x / sqrt(mean(x ** 2) + epsilon)` is an RMS norm, and a layer norm if the mean is taken off first."""
    orders, wanted = ([(first, second)], 0.5) if step.kind == "div" else (both_orders(step), -0.5)
    for top, root in orders:
        inside, exponent = power(rw, root)
        if exponent != wanted:
            # The learned scale may join the reciprocal: `(x - mean) * (scale / deviation)`.
            factors = _with_scale(rw, root) if step.kind == "mul" else None
            inside, exponent = power(rw, factors[0]) if factors else (root, 1.0)
            if factors and exponent == wanted and (result := _standardised(rw, top, inside)):
                return rw("mul", result, factors[1])
            continue
        if result := _standardised(rw, top, inside):
            return result
        # The learned scale may come before the division: `scale * (x - mean) / deviation`.
        scaled = rw.made_by(top, "mul")
        found = with_constant(scaled) if scaled else None
        if found and (result := _standardised(rw, found[0], inside)):
            return rw("mul", result, found[1])
    return None


def _clipped_root(rw: Rewriter, factor: Value) -> tuple[Value, float] | None:
    """`squares` and `least`, if `factor` is `rsqrt(max(squares, least ** 2))` or `min(rsqrt(squares), 1 / least)`."""
    if cap := rw.made_by(factor, "clip"):
        (squares, exponent), high = power(rw, cap.reads[0]), clip_bounds(cap)[1]
        return (squares, 1 / high) if exponent == -0.5 and cap.attrs["min"] is None and 0 < high < math.inf else None
    inside, exponent = power(rw, factor)
    floor = rw.made_by(inside, "clip")
    if floor is None or exponent != -0.5:
        return None
    low = clip_bounds(floor)[0]
    return (floor.reads[0], math.sqrt(low)) if floor.attrs["max"] is None and low > 0 else None


@rewrites("mul")
def divide_by_length(rw: Rewriter, step: Step, *_: Value) -> Replacement:
    """TensorFlow's L2 normalisations become PyTorch's `x / max(length, epsilon)`, so that only epsilon can differ."""
    for x, factor in both_orders(step):
        found = _clipped_root(rw, factor)
        if found and bounds(rw, found[0])[0] >= 0:
            rw.absorb_back_to(x, found[0])
            return rw("div", x, rw("clip", rw("sqrt", found[0]), min=found[1]))
    return None


@rewrites("where")
def drop_root_guard(rw: Rewriter, step: Step, condition: Value, zero: Value, root: Value) -> Replacement:
    """`tf.norm` keeps its gradient finite with `where(x == 0, 0, sqrt(max(x, tiny)))`, which only rounds subnormals."""
    test, (inside, exponent) = rw.made_by(condition, "equal"), power(rw, root)
    floor = rw.made_by(inside, "clip")
    if not test or not floor or exponent != 0.5 or floor.attrs["max"] is not None or root.type != step.outputs[0].type:
        return None
    (x,) = floor.reads
    is_guard = test.reads[0] is x and filler(rw, test.reads[1]) == filler(rw, zero) == 0
    if not is_guard or not 0 < clip_bounds(floor)[0] <= _SMALLEST_NORMAL or bounds(rw, x)[0] < 0:
        return None
    rw.absorb_back_to(x)
    return rw("sqrt", x)


@rewrites("sub")
def drop_mean_correction(rw: Rewriter, step: Step, variance: Value, correction: Value) -> Replacement:
    """`tf.nn.moments` takes the square of `mean(x - mean(x))` off the variance. But for rounding, that is zero."""
    spread, base = _spread(rw, variance), _squared(rw, correction)
    mean = base and plain_reduction(rw, base, "mean")
    centred = mean and minus_own(rw, mean.source, "mean")
    if not spread or not mean or not centred or variance.type != step.outputs[0].type:
        return None
    if spread.source is not mean.source or not spread.axes == mean.axes == centred.axes:
        return None
    rw.absorb_back_to(variance, mean.source)
    return variance


def _shift_by_mean(rw: Rewriter, offset: Value, factor: Value) -> tuple[Value, Value | None] | None:
    """`mean` and `shift`, if `offset` is `shift - mean * factor`. There may be no shift."""
    step = rw.made_by(offset, "add", "sub")
    orders: Sequence[tuple[Value | None, Value]] = [(None, offset)]
    if step:
        orders = both_orders(step)[: 1 if step.kind == "sub" else 2]
    for shift, term in orders:
        term, sign = unscaled(rw, term)
        scaled = rw.made_by(term, "mul")
        for mean, other in both_orders(scaled) if scaled else ():
            mean, own_sign = unscaled(rw, mean)
            if other is factor and sign * own_sign == (1 if step and step.kind == "sub" else -1):
                return mean, shift
    return None


@rewrites("add")
def centre_before_scaling(rw: Rewriter, step: Step, *_: Value) -> Replacement:
    """TensorFlow normalises as `x * factor + (shift - mean(x) * factor)`. That is `(x - mean(x)) * factor + shift`."""
    for term, offset in both_orders(step):
        scaled = rw.made_by(term, "mul")
        for x, factor in both_orders(scaled) if scaled else ():
            found = _shift_by_mean(rw, offset, factor)
            mean = found and plain_reduction(rw, found[0], "mean")
            if found and mean and mean.source is x:
                rw.absorb_back_to(x, factor, *found)
                y = rw("mul", rw("sub", x, found[0]), factor)
                return rw("add", y, found[1]) if found[1] else y
    return None


@rewrites("reshape")
def name_group_norm(rw: Rewriter, step: Step, y: Value) -> Replacement:
    """A tensor that is reshaped to `[batch, groups, ...]`, normalised over the rest, and reshaped back."""
    norm = rw.made_by(y, "layer_norm", "group_norm")
    split = norm and rw.made_by(norm.reads[0], "reshape")
    if not norm or not split or len(norm.reads) > 1 or y.rank < 3:
        return None
    (x,), groups = split.reads, y.dims[1]
    if norm.kind == "group_norm":
        is_per_group = norm.attrs["groups"] == groups
    else:
        axes, batch_and_groups = set(norm.attrs["axes"]), {0, 1}
        covers_the_rest = axes.union(_unit_axes(y)) - batch_and_groups == set(range(2, y.rank))
        is_per_group = covers_the_rest and axes.isdisjoint(batch_and_groups)
    if not is_per_group or x.shape != step.outputs[0].shape or x.rank < 2 or x.dims[0] != y.dims[0]:
        return None
    if not isinstance(groups, int) or x.dims[1] % groups != 0:
        return None
    rw.absorb(norm, split)
    return rw("group_norm", x, groups=groups, epsilon=norm.attrs["epsilon"])


def _unit_axes(value: Value) -> list[int]:
    return [axis for axis, dim in enumerate(value.dims) if dim == 1]


def _norm_vector(rw: Rewriter, norm: Step, constant: Value) -> Value | None:
    """`constant` in the shape that `norm` wants for its scale and bias, if it varies along just the right axes."""
    x = norm.reads[0]
    axes = (1,) if norm.kind == "group_norm" else norm.attrs["axes"]
    shape = (1,) * (x.rank - constant.rank) + constant.dims
    if shape != tuple(dim if axis in axes else 1 for axis, dim in enumerate(x.dims)) or constant.dtype != x.dtype:
        return None
    return rw.reshape(constant, (product(shape),) if norm.kind == "group_norm" else shape[min(axes) :])


@rewrites("mul", "add")
def affine_into_norm(rw: Rewriter, step: Step, *_: Value) -> Replacement:
    """The learned scale and shift after a normalisation belong to it."""
    found = with_constant(step)
    norm = found and rw.made_by(found[0], "layer_norm", "rms_norm", "group_norm")
    if not found or not norm or not rw.is_private(found[0]):
        return None
    x, scale, bias = (*norm.inputs, None, None)[:3]
    if bias is not None or (step.kind == "mul" and scale is not None):
        return None
    if step.kind == "add" and norm.kind == "rms_norm":
        return None
    rw.absorb(norm)
    vector = _norm_vector(rw, norm, found[1])
    if vector is not None:
        return rw.again(norm, x, vector) if step.kind == "mul" else rw.again(norm, x, scale, vector)
    return _instance_norm(rw, norm, step, found[1]) if scale is None else None


def _instance_norm(rw: Rewriter, norm: Step, affine: Step, constant: Value) -> Value | None:
    """A layer norm over the axes after the channels, with a scale for each channel, is an instance norm."""
    x = norm.reads[0]
    if norm.kind != "layer_norm" or x.rank < 3 or norm.attrs["axes"] != tuple(range(2, x.rank)):
        return None
    channels = x.dims[1]
    if not isinstance(channels, int) or (1,) * (x.rank - constant.rank) + constant.dims != _by_channel(x):
        return None
    return rw(affine.kind, rw("group_norm", x, groups=channels, epsilon=norm.attrs["epsilon"]), constant)


def _by_channel(x: Value) -> tuple[object, ...]:
    return (1, x.dims[1], *[1] * (x.rank - 2))


@rewrites("layer_norm", "rms_norm", "group_norm")
def drop_neutral_affine(rw: Rewriter, step: Step, x: Value, *affine: Value | None) -> Replacement:
    """A literal scale of ones, or a literal bias of zeros, is none."""
    kept = [None if _is_all(value, neutral) else value for value, neutral in zip(affine, (1, 0), strict=False)]
    return rw(step.kind, x, *kept, **step.attrs) if kept != list(affine) else None


def _is_all(value: Value | None, number: float) -> bool:
    array = literal_array(value)
    return array is not None and bool((array == number).all())
