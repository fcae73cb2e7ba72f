"""Products, attention and normalisations."""

import math
from collections.abc import Sequence

from graphconv.export.decompositions.table import DECOMPOSITIONS
from graphconv.export.decompositions.tensors import padded_along
from graphconv.export.table import UnwritableError
from graphconv.ir import Dim, Value
from graphconv.ops import Emitter, replaced


def per_channel(emit: Emitter, vector: Value, rank: int) -> Value:
    """A vector over axis 1, shaped to broadcast against a tensor of that rank."""
    return emit.reshape(vector, (vector.size, *[1] * (rank - 2)))


def _affine(emit: Emitter, y: Value, scale: Value | None, bias: Value | None) -> Value:
    y = y if scale is None else emit("mul", y, scale)
    return y if bias is None else emit("add", y, bias)


def _channel_affine(emit: Emitter, y: Value, scale: Value | None, bias: Value | None) -> Value:
    return _affine(emit, y, scale and per_channel(emit, scale, y.rank), bias and per_channel(emit, bias, y.rank))


def _over_root_mean_square(emit: Emitter, x: Value, axes: Sequence[int], epsilon: float) -> Value:
    mean_square = emit("reduce", emit("pow", x, 2), mode="mean", axes=axes, keepdims=True)
    return emit("div", x, emit("sqrt", emit("add", mean_square, epsilon)))


def _standardised(emit: Emitter, x: Value, axes: Sequence[int], epsilon: float) -> Value:
    centred = emit("sub", x, emit("reduce", x, mode="mean", axes=axes, keepdims=True))
    return _over_root_mean_square(emit, centred, axes, epsilon)


@DECOMPOSITIONS.rule("layer_norm")
def _layer_norm(
    emit: Emitter, x: Value, scale: Value | None = None, bias: Value | None = None, *, axes: list[int], epsilon: float
) -> Value:
    return _affine(emit, _standardised(emit, x, axes, epsilon), scale, bias)


@DECOMPOSITIONS.rule("rms_norm")
def _rms_norm(
    emit: Emitter, x: Value, scale: Value | None = None, bias: Value | None = None, *, axes: list[int], epsilon: float
) -> Value:
    if bias is not None:
        return emit("add", emit("rms_norm", x, scale, axes=axes, epsilon=epsilon), bias)
    return _affine(emit, _over_root_mean_square(emit, x, axes, epsilon), scale, None)


@DECOMPOSITIONS.rule("group_norm")
def _group_norm(
    emit: Emitter, x: Value, scale: Value | None = None, bias: Value | None = None, *, groups: Dim, epsilon: float
) -> Value:
    grouped = emit.unflatten(x, 1, (groups, x.dims[1] // groups))
    standardised = _standardised(emit, grouped, range(2, grouped.rank), epsilon)
    return _channel_affine(emit, emit.reshape(standardised, x.dims), scale, bias)


@DECOMPOSITIONS.rule("batch_norm")
def _batch_norm(emit: Emitter, x: Value, *vectors: Value | None, epsilon: float, training: bool) -> Value:
    scale, bias, mean, variance = (*vectors, None, None, None, None)[:4]
    if training or mean is None or variance is None:
        return _channel_affine(emit, _standardised(emit, x, (0, *range(2, x.rank)), epsilon), scale, bias)
    deviation = emit("sqrt", emit("add", per_channel(emit, variance, x.rank), epsilon))
    return _channel_affine(emit, emit("div", emit("sub", x, per_channel(emit, mean, x.rank)), deviation), scale, bias)


@DECOMPOSITIONS.rule("lrn")
def _lrn(emit: Emitter, x: Value, size: int, alpha: float, beta: float, bias: float) -> Value:
    squares = padded_along(emit, emit("mul", x, x), 1, ((size - 1) // 2, size // 2))
    total = emit.slice(squares, 1, 0, x.dims[1])
    for start in range(1, size):
        total = emit("add", total, emit.slice(squares, 1, start, start + x.dims[1]))
    return emit("div", x, emit("pow", emit("add", emit("mul", total, alpha / size), bias), beta))


@DECOMPOSITIONS.rule("linear")
def _linear(emit: Emitter, x: Value, weight: Value, bias: Value | None = None) -> Value:
    return _affine(emit, emit("matmul", x, emit.transpose(weight, (1, 0))), None, bias)


@DECOMPOSITIONS.rule("attention")
def _attention(
    emit: Emitter, q: Value, k: Value, v: Value, mask: Value | None = None, *, scale: float, causal: bool
) -> Value:
    k, v = (_with_heads_of(emit, q, each) for each in (k, v))
    scores = emit("mul", emit("matmul", q, emit.move_axis(k, -1, -2)), scale)
    if mask is not None:
        scores = emit("where", mask, scores, -math.inf) if mask.dtype == "bool" else emit("add", scores, mask)
    if causal:
        rows, columns = (emit("range", start=0, stop=size, step=1, dtype="int64") for size in scores.dims[-2:])
        scores = emit("where", emit("less", emit.unsqueeze(rows, [1]), columns), -math.inf, scores)
    weights = emit("softmax", scores, axis=-1)
    if mask is not None:
        weights = emit("where", emit("isnan", weights), 0, weights)  # a row that is masked whole gives zeros
    return emit("matmul", weights, v)


def _with_heads_of(emit: Emitter, q: Value, x: Value) -> Value:
    """Keys or values, with each head repeated for the queries that share it."""
    if min(q.rank, x.rank) < 3 or 1 in (q.dims[-3], x.dims[-3]) or q.dims[-3] == x.dims[-3]:
        return x
    if not isinstance(repeats := q.dims[-3] // x.dims[-3], int):
        raise UnwritableError("the number of heads is open")
    spread = emit.unsqueeze(x, [-3])
    return emit.flatten(emit("expand", spread, shape=replaced(spread.dims, spread.rank - 3, repeats)), -4, -3)
