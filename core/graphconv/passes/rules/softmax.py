"""Recognises softmax, its logarithm and logsumexp where they are spelled out in reductions and arithmetic."""

from graphconv.ir import Step, Value
from graphconv.passes.engine import Replacement, Rewriter, rewrites
from graphconv.passes.matching import Reduction, filler, minus_own, plain_reduction


def _normalised_powers(rw: Rewriter, powers: Value, total: Value) -> tuple[Value, int] | None:
    """`x` and the axis, if the two are `exp(x)` and its sum along one axis."""
    exp, found = rw.made_by(powers, "exp"), plain_reduction(rw, total, "sum")
    if exp is None or found is None or found.source is not powers or len(found.axes) != 1:
        return None
    return exp.reads[0], found.axes[0]


def _before_shift(rw: Rewriter, value: Value, axis: int) -> Value | None:
    """`x`, if `value` is `x - max(x)` along `axis`."""
    shifted = minus_own(rw, value, "max")
    return shifted.source if shifted and shifted.axes == (axis,) else None


@rewrites("div")
def name_softmax(rw: Rewriter, step: Step, powers: Value, total: Value) -> Replacement:
    """`exp(y) / sum(exp(y))`, where `y` is `x - max(x)`."""
    found = _normalised_powers(rw, powers, total)
    x = found and _before_shift(rw, *found)
    if not found or not x:
        return None
    rw.absorb_back_to(x)
    return rw("softmax", x, axis=found[1])


@rewrites("div", exact=False)
def name_overflowing_softmax(rw: Rewriter, step: Step, powers: Value, total: Value) -> Replacement:
    """`exp(x) / sum(exp(x))` is softmax, but overflows where softmax does not."""
    found = _normalised_powers(rw, powers, total)
    if found is None:
        return None
    rw.absorb_back_to(found[0])
    return rw("softmax", found[0], axis=found[1])


@rewrites("sub")
def name_log_softmax(rw: Rewriter, step: Step, y: Value, offset: Value) -> Replacement:
    """`x - logsumexp(x)`, or `y - log(sum(exp(y)))` where `y` is `x - max(x)`."""
    whole = plain_reduction(rw, offset, "logsumexp")
    if whole and whole.source is y and whole.axes and whole.axes[-1] - whole.axes[0] < len(whole.axes):
        rw.absorb_back_to(y)
        merged = rw.flatten(y, whole.axes[0], whole.axes[-1])
        return rw.reshape(rw("log_softmax", merged, axis=whole.axes[0]), y.dims)
    log = rw.made_by(offset, "log")
    total = log and plain_reduction(rw, log.reads[0], "sum")
    found = log and total and _normalised_powers(rw, total.source, log.reads[0])
    x = found and found[0] is y and _before_shift(rw, *found)
    if not found or not x:
        return None
    rw.absorb_back_to(x)
    return rw("log_softmax", x, axis=found[1])


@rewrites("exp")
def exp_of_log_softmax(rw: Rewriter, step: Step, x: Value) -> Replacement:
    """`exp(log_softmax(x))` is softmax."""
    view = rw.made_by(x, "reshape")
    logs = rw.made_by(view.reads[0] if view else x, "log_softmax")
    if logs is None:
        return None
    rw.absorb_back_to(*logs.reads)
    return rw.reshape(rw("softmax", *logs.inputs, **logs.attrs), x.dims)


def _tested_for_finite(rw: Rewriter, condition: Value) -> Value | None:
    """`x`, if the condition is `not (isnan(x) or isinf(x))`, or `x - x == 0`."""
    if equal := rw.made_by(condition, "equal"):
        difference = rw.made_by(equal.reads[0], "sub")
        tests, is_complete = [difference], filler(rw, equal.reads[1]) == 0
    else:
        negation = rw.made_by(condition, "not")
        either = negation and rw.made_by(negation.reads[0], "or")
        tests = [rw.made_by(each, "isnan", "isinf") for each in either.reads] if either else []
        is_complete = {test and test.kind for test in tests} == {"isnan", "isinf"}
    tested = {x for test in tests if test for x in test.reads}
    return tested.pop() if is_complete and len(tested) == 1 else None


def _finite_maximum(rw: Rewriter, value: Value) -> Reduction | None:
    """Match a maximum that is replaced with 0 where it is not finite."""
    choice = rw.made_by(value, "where")
    if choice is None:
        return None
    condition, largest, otherwise = choice.reads
    is_guarded = _tested_for_finite(rw, condition) is largest and filler(rw, otherwise) == 0
    return plain_reduction(rw, largest, "max") if is_guarded and largest.type == value.type else None


@rewrites("add")
def name_logsumexp(rw: Rewriter, step: Step, logarithm: Value, offset: Value) -> Replacement:
    """TensorFlow writes it as `log(sum(exp(x - m))) + m`, where `m` is the maximum of `x` if that is finite."""
    log = rw.made_by(logarithm, "log")
    total = log and rw.made_by(log.reads[0], "reduce")
    exp = total and rw.made_by(total.reads[0], "exp")
    shifted = exp and rw.made_by(exp.reads[0], "sub")
    if not total or not shifted or total.attrs["mode"] != "sum" or offset.type != logarithm.type:
        return None
    x, shift = shifted.reads
    view, largest = rw.made_by(offset, "reshape"), _finite_maximum(rw, shift)
    axes = tuple(axis for axis in total.attrs["axes"] if shifted.outputs[0].dims[axis] != 1)
    if not largest or largest[:2] != (x, axes) or shift not in (offset, view and view.reads[0]):
        return None
    rw.absorb_back_to(x)
    return rw.again(total, x, mode="logsumexp")


@rewrites("log", exact=False)
def log_of_softmax(rw: Rewriter, step: Step, x: Value) -> Replacement:
    """`log(softmax(x))` is `log_softmax(x)`, but gives minus infinity where a probability underflows."""
    softmax = rw.made_by(x, "softmax")
    if softmax is None:
        return None
    rw.absorb(softmax)
    return rw("log_softmax", *softmax.inputs, **softmax.attrs)
