"""Losses. Each is worked out per element or per sample, and then reduced as its `reduction` says."""

from collections.abc import Callable
from typing import Any

from graphconv.convert import Emitter, Rule, TensorType, Value, literal, replaced
from graphconv_torch.ops.elementwise import x_log_y
from graphconv_torch.ops.reduction import reduced
from graphconv_torch.ops.table import OPS, counted, operands, per_operand, rule

_NONE, _MEAN, _SUM = range(3)

counted("ctc_loss _ctc_loss multi_margin_loss multilabel_margin_loss_forward soft_margin_loss", per_operand(6))


def _reduce(emit: Emitter, losses: Value, reduction: int) -> Value:
    return losses if reduction == _NONE else reduced(emit, losses, "mean" if reduction == _MEAN else "sum")


def _per_element(loss: Callable[..., Value]) -> Rule:
    def lower(
        emit: Emitter, x: Value, target: Value, *, weight: Value | None = None, reduction: int = _MEAN, **options: Any
    ) -> Value:
        losses = loss(emit, x, target, **options)
        return _reduce(emit, emit("mul", losses, weight) if weight else losses, reduction)

    return lower


def _squared_error(emit: Emitter, x: Value, target: Value) -> Value:
    error = emit("sub", x, target)
    return emit("mul", error, error)


def _smooth_l1(emit: Emitter, x: Value, target: Value, beta: float = 1.0) -> Value:
    error = emit("abs", emit("sub", x, target))
    if not beta:
        return error
    curve = emit("mul", emit("mul", error, error), 0.5 / beta)
    return emit("where", emit("less", error, beta), curve, emit("sub", error, 0.5 * beta))


def _binary_cross_entropy(emit: Emitter, x: Value, target: Value) -> Value:
    log_yes, log_no = (emit("clip", each, min=-100) for each in (emit("log", x), emit("log1p", emit("neg", x))))
    return emit("sub", emit("mul", emit("sub", target, 1), log_no), emit("mul", target, log_yes))


def _with_logits(emit: Emitter, x: Value, target: Value, pos_weight: Value | None = None) -> Value:
    log_yes = emit("log_sigmoid", x)
    if pos_weight:
        log_yes = emit("mul", log_yes, emit("add", emit("mul", emit("sub", pos_weight, 1), target), 1))
    return emit("sub", emit("mul", emit("sub", 1, target), x), log_yes)


def _kl_divergence(emit: Emitter, x: Value, target: Value, log_target: bool = False) -> Value:
    if log_target:
        return emit("mul", emit("exp", target), emit("sub", target, x))
    return emit("sub", x_log_y(emit, target, target), emit("mul", target, x))


OPS.add(
    {
        "mse_loss": _per_element(_squared_error),
        "l1_loss": _per_element(lambda emit, x, target: _smooth_l1(emit, x, target, 0)),
        "smooth_l1_loss": _per_element(_smooth_l1),
        "huber_loss": _per_element(
            lambda emit, x, target, delta=1.0: emit("mul", _smooth_l1(emit, x, target, delta), delta)
        ),
        "binary_cross_entropy": _per_element(_binary_cross_entropy),
        "binary_cross_entropy_with_logits": _per_element(_with_logits),
        "kl_div": _per_element(_kl_divergence),
    }
)


def _weighted(emit: Emitter, scores: Value, weight: Value | None) -> Value:
    """The classes are on axis 1, or on the only one."""
    return emit("mul", scores, emit.reshape(weight, (-1, *[1] * (scores.rank - 2)))) if weight else scores


@rule("nll_loss nll_loss_nd nll_loss2d nll_loss_forward nll_loss2d_forward")
def _negative_log_likelihood(
    emit: Emitter,
    scores: Value,
    target: Value,
    *,
    weight: Value | None = None,
    reduction: int = _MEAN,
    ignore_index: int = -100,
    label_smoothing: float = 0.0,
    result: TensorType,
) -> Value:
    axis = min(scores.rank - 1, 1)
    if target.rank != scores.rank - 1:  # a Variable tree has lost it
        return emit.opaque("nll_loss", list(operands([scores, target, weight])), [result], flops=target.size)[0]
    counts = emit("not_equal", target, ignore_index)
    classes = emit("where", counts, target, 0)
    scores = _weighted(emit, scores, weight)
    picked = emit("gather_elements", scores, emit.reshape(classes, replaced(scores.dims, axis, 1)), axis=axis)
    picked = emit.squeeze(picked, [axis])
    if label_smoothing:
        spread = emit("mul", reduced(emit, scores, "mean", axis), label_smoothing)
        picked = emit("add", emit("mul", picked, 1 - label_smoothing), spread)
    losses = emit("where", counts, emit("neg", picked), 0)
    if reduction != _MEAN:
        return _reduce(emit, losses, reduction)
    shares = emit("where", counts, emit("gather", weight, classes), 0) if weight else emit.cast(counts, scores.dtype)
    return emit("div", reduced(emit, losses, "sum"), reduced(emit, shares, "sum"))


@rule("cross_entropy_loss")
def _cross_entropy(emit: Emitter, logits: Value, target: Value, *, result: TensorType, **options: Any) -> Value:
    """The target holds classes, or else a probability for each class."""
    axis = min(logits.rank - 1, 1)
    scores = emit("log_softmax", logits, axis=axis)
    if target.rank != logits.rank:
        return _negative_log_likelihood(emit, scores, target, result=result, **options)
    if smoothing := options.get("label_smoothing"):
        uniform = emit("div", smoothing, emit.cast(literal(logits.dims[axis]), logits.dtype))
        target = emit("add", emit("mul", target, 1 - smoothing), uniform)
    likelihoods = reduced(emit, _weighted(emit, emit("mul", scores, target), options.get("weight")), "sum", axis)
    return _reduce(emit, emit("neg", likelihoods), options.get("reduction", _MEAN))
