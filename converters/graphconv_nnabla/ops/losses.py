"""Losses and error rates, which the training and validation networks of a project end in. None of them reduces."""

from graphconv.convert import Emitter, Rule, Value
from graphconv_nnabla.ops.indexing import whole
from graphconv_nnabla.ops.support import TINIEST, as_number


def _log(emit: Emitter, x: Value) -> Value:
    return emit("log", emit("max", x, TINIEST))


def _distance(emit: Emitter, a: Value, b: Value) -> Value:
    return emit("abs", emit("sub", a, b))


def _at_label(emit: Emitter, x: Value, label: Value, axis: int) -> Value:
    return emit("gather_elements", x, whole(emit, label), axis=axis)


def _surprise(emit: Emitter, log_probability: Value, label: Value) -> Value:
    """A negative label marks a sample that does not count."""
    return emit("where", emit("less", label, 0), 0.0, emit("neg", log_probability))


def _binary_cross_entropy(emit: Emitter, x: Value, target: Value) -> Value:
    miss = emit("mul", emit("sub", target, 1.0), _log(emit, emit("sub", 1.0, x)))
    return emit("sub", miss, emit("mul", target, _log(emit, x)))


def _huber(emit: Emitter, a: Value, b: Value, *, delta: float) -> Value:
    """Twice the usual one: d² up to delta, and a straight line from there."""
    distance = _distance(emit, a, b)
    inner = emit("min", distance, delta)
    return emit("mul", inner, emit("sub", emit("mul", distance, 2.0), inner))


def _kl_multinomial(emit: Emitter, p: Value, q: Value, *, base_axis: int) -> Value:
    ratio = emit("sub", *(emit("log", emit("add", each, 1e-8)) for each in (p, q)))
    return emit("reduce", emit.flatten(emit("mul", p, ratio), base_axis), mode="sum", axes=[-1], keepdims=True)


def _top_n_error(emit: Emitter, x: Value, label: Value, *, axis: int, n: int) -> Value:
    ahead = emit("greater_equal", x, _at_label(emit, x, label, axis))
    return as_number(emit, emit("greater", emit("reduce", ahead, mode="sum", axes=[axis], keepdims=True), n))


RULES: dict[str, Rule] = {
    "SoftmaxCrossEntropy": lambda emit, x, label, *, axis: _surprise(
        emit, _at_label(emit, emit("log_softmax", x, axis=axis), label, axis), label
    ),
    "CategoricalCrossEntropy": lambda emit, x, label, *, axis: _surprise(
        emit, _log(emit, _at_label(emit, x, label, axis)), label
    ),
    "SigmoidCrossEntropy": lambda emit, x, target: emit("sub", emit("softplus", x), emit("mul", x, target)),
    "BinaryCrossEntropy": _binary_cross_entropy,
    "SquaredError": lambda emit, a, b: emit("pow", emit("sub", a, b), 2.0),
    "AbsoluteError": _distance,
    "HuberLoss": _huber,
    "EpsilonInsensitiveLoss": lambda emit, a, b, *, epsilon: emit("relu", emit("sub", _distance(emit, a, b), epsilon)),
    "KLMultinomial": _kl_multinomial,
    "TopNError": _top_n_error,
    "BinaryError": lambda emit, a, b: as_number(emit, emit("xor", *(emit("greater_equal", x, 0.5) for x in (a, b)))),
}
