"""Matrix products, pooling and normalisation."""

from collections.abc import Sequence
from typing import Any

from graphconv.convert import Emitter, Rule, ShapeError, Value, channels_first, number
from graphconv_megengine.ops.layouts import in_plain
from graphconv_megengine.ops.support import Sliding, choose, require, shape_from, vector


def matrix_product(
    emit: Emitter, a: Value, b: Value, *, transposeA: bool, transposeB: bool, format: str = "DEFAULT"
) -> Value:
    require(format, "DEFAULT")
    a = emit.move_axis(a, -1, -2) if transposeA else a
    if transposeB and b.rank == 2 and b.is_weight:
        return emit("linear", a, b)
    return emit("matmul", a, emit.move_axis(b, -1, -2) if transposeB else b)


def _dot(emit: Emitter, a: Value, b: Value) -> Value:
    """A single element on either side is repeated."""
    if a.size != b.size:
        a, b = emit("expand", a, shape=b.dims), emit("expand", b, shape=a.dims)
    return emit("matmul", emit.unsqueeze(a, [0]), b)


def pool(emit: Emitter, x: Value, mode: str, **sliding: Any) -> Value:
    if mode == "MAX":
        return emit("max_pool", x, **sliding)
    count_pad = choose({"AVERAGE": True, "AVERAGE_COUNT_EXCLUDE_PADDING": False}, mode)
    return emit("avg_pool", x, count_pad=count_pad, **sliding)


def _pooling(emit: Emitter, x: Value, *, mode: str, format: str, window: Sequence[int], sliding: Sliding) -> Value:
    return in_plain(emit, x, format, lambda x: pool(emit, x, mode, kernel=window, **sliding._asdict()))


def adaptive_pool(emit: Emitter, x: Value, mode: str, sizes: Any) -> Value:
    """Unlike PyTorch's, all windows have one size. The two agree where the output size divides the input's."""
    if len(sizes) != x.rank - 2:
        raise ShapeError(f"cannot pool to the size {list(sizes)}")
    pairs = [(number(old), number(new)) for old, new in zip(x.dims[2:], sizes, strict=True)]
    if not all(new > 0 for _, new in pairs):
        raise ShapeError(f"cannot pool to the size {list(sizes)}")
    if all(old % new == 0 for old, new in pairs):
        return emit("adaptive_pool", x, mode="max" if mode == "MAX" else "mean", sizes=tuple(sizes))
    strides = [old // new for old, new in pairs]
    return pool(emit, x, mode, kernel=[old - (new - 1) * (old // new) for old, new in pairs], strides=strides)


def _adaptive_pooling(emit: Emitter, x: Value, size: Value, *, mode: str, format: str) -> Value:
    sizes = shape_from(size)
    if len(sizes) == 1:
        sizes *= 2
    return in_plain(emit, x, format, lambda x: adaptive_pool(emit, x, mode, sizes))


def batch_norm(
    emit: Emitter, x: Value, *vectors: Value | None, epsilon: float, training: bool, channels_last: bool = False
) -> Value:
    def normalise(x: Value) -> Value:
        return emit("batch_norm", x, *(vector(emit, each) for each in vectors), epsilon=epsilon, training=training)

    return channels_first(emit, x, normalise, channels_last)


def _batch_norm(
    emit: Emitter, x: Value, scale: Value, *rest: Value, param_dim: str, fwd_mode: str, epsilon: float
) -> Value:
    """The shape of the scale says which axes have statistics of their own."""
    vectors, channels_last = (scale, *rest), param_dim == "DIM_111C"
    training = choose({"TRAINING": True, "INFERENCE": False}, fwd_mode)
    if channels_last or scale.dims[1:2] == (scale.size,):
        return batch_norm(emit, x, *vectors, epsilon=epsilon, training=training, channels_last=channels_last)
    rows = emit.reshape(x, [-1, scale.size])
    return emit.reshape(batch_norm(emit, rows, *vectors, epsilon=epsilon, training=training), x.dims)


def _layer_norm(emit: Emitter, x: Value, *affine: Value, eps: float, normalized_dim: int) -> Value:
    return emit("layer_norm", x, *affine, axes=tuple(range(x.rank)[-normalized_dim:]), epsilon=eps)


def general_norm(emit: Emitter, x: Value, *affine: Value, eps: float, axis_start: int, axis_end: int) -> Value:
    shape = x.dims[axis_start:axis_end] + (1,) * (x.rank - axis_end)
    shaped = [emit.reshape(each, shape) for each in affine]
    return emit("layer_norm", x, *shaped, axes=tuple(range(x.rank)[axis_start:axis_end]), epsilon=eps)


def _group_norm(emit: Emitter, x: Value, *affine: Value, eps: float, group: int, format: str) -> Value:
    vectors = [vector(emit, each) for each in affine]
    return in_plain(emit, x, format, lambda x: emit("group_norm", x, *vectors, groups=group, epsilon=eps))


def _instance_norm(emit: Emitter, x: Value, *affine: Value, eps: float, format: str, group: int = 1) -> Value:
    """It shares its settings with GroupNorm, but has a group for each channel whatever `group` says."""
    channels = number(x.dims[-1 if format == "NHWC" else 1])
    return _group_norm(emit, x, *affine, eps=eps, group=channels, format=format)


def local_response(emit: Emitter, x: Value, *, n: int, k: float, alpha: float, beta: float) -> Value:
    """MegEngine does not divide alpha by the size of the window."""
    return emit("lrn", x, size=n, alpha=alpha * n, beta=beta, bias=k)


def _cross(emit: Emitter, a: Value, b: Value, *, axisa: int, axisb: int, axisc: int) -> Value:
    a, b = emit.move_axis(a, axisa, -1), emit.move_axis(b, axisb, -1)

    def term(i: int, j: int) -> Value:
        return emit("mul", emit.slice(a, -1, i, i + 1), emit.slice(b, -1, j, j + 1))

    parts = [emit("sub", term(i, j), term(j, i)) for i, j in ((1, 2), (2, 0), (0, 1))]
    return emit.move_axis(emit("concat", *parts, axis=-1), -1, axisc)


RULES: dict[str, Rule] = {
    "MatrixMul": matrix_product,
    "BatchedMatrixMul": matrix_product,
    "Dot": _dot,
    "MatrixInverse": lambda emit, x: emit("inverse", x),
    "Cross": _cross,
    "Pooling": _pooling,
    "AdaptivePooling": _adaptive_pooling,
    "BatchNorm": _batch_norm,
    "LayerNorm": _layer_norm,
    "GeneralNorm": general_norm,
    "GroupNorm": _group_norm,
    "InstanceNorm": _instance_norm,
    "LRN": local_response,
    "Softmax": lambda emit, x, *, axis: emit("softmax", x, axis=axis),
    "Dropout": lambda emit, x, *, drop_prob: emit("dropout", x, ratio=drop_prob),
}
