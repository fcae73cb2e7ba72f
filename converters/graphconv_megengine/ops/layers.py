"""Matrix products, pooling and normalisation."""

from typing import Any

from graphconv.errors import ShapeError
from graphconv.ir import Value
from graphconv.ops import Emitter, number
from graphconv_megengine.ops.layouts import in_plain
from graphconv_megengine.ops.support import Rule, choose, per_axis, shape_from, vector, window


def matrix_product(
    emit: Emitter, a: Value, b: Value, *, transposeA: bool, transposeB: bool, format: str = "DEFAULT", **_: Any
) -> Value:
    choose({"DEFAULT": None}, format)
    a = emit.move_axis(a, -1, -2) if transposeA else a
    if transposeB and b.rank == 2 and b.is_weight:
        return emit("linear", a, b)
    return emit("matmul", a, emit.move_axis(b, -1, -2) if transposeB else b)


def _dot(emit: Emitter, a: Value, b: Value) -> Value:
    """A single element on either side is repeated."""
    a, b = (emit("expand", x, shape=other.dims) if x.size != other.size else x for x, other in ((a, b), (b, a)))
    return emit("matmul", emit.unsqueeze(a, [0]), b)


def pool(emit: Emitter, x: Value, mode: str, **sliding: Any) -> Value:
    if mode == "MAX":
        return emit("max_pool", x, **sliding)
    count_pad = choose({"AVERAGE": True, "AVERAGE_COUNT_EXCLUDE_PADDING": False}, mode)
    return emit("avg_pool", x, count_pad=count_pad, **sliding)


def _pooling(emit: Emitter, x: Value, *, mode: str, format: str, **params: Any) -> Value:
    return in_plain(emit, x, format, lambda x: pool(emit, x, mode, kernel=per_axis(params, "window"), **window(params)))


def adaptive_pool(emit: Emitter, x: Value, mode: str, sizes: Any) -> Value:
    """Unlike PyTorch's, all windows have one size. The two agree where the output size divides the input's."""
    pairs = [(number(old), number(new)) for old, new in zip(x.dims[2:], sizes, strict=True)]
    if not all(new > 0 for _, new in pairs):
        raise ShapeError(f"cannot pool to the size {list(sizes)}")
    if all(old % new == 0 for old, new in pairs):
        return emit("adaptive_pool", x, mode="max" if mode == "MAX" else "mean", sizes=tuple(sizes))
    strides = [old // new for old, new in pairs]
    return pool(emit, x, mode, kernel=[old - (new - 1) * (old // new) for old, new in pairs], strides=strides)


def _adaptive_pooling(emit: Emitter, x: Value, size: Value, *, mode: str, format: str) -> Value:
    sizes = shape_from(size)
    return in_plain(emit, x, format, lambda x: adaptive_pool(emit, x, mode, sizes * (2 // len(sizes))))


def batch_norm(
    emit: Emitter, x: Value, *vectors: Value | None, epsilon: float, training: bool, last: bool = False
) -> Value:
    """`last` says that the channels are the last axis."""
    x = emit.move_axis(x, -1, 1) if last else x
    y = emit("batch_norm", x, *(vector(emit, each) for each in vectors), epsilon=epsilon, training=training)
    return emit.move_axis(y, 1, -1) if last else y


def _batch_norm(emit: Emitter, x: Value, *vectors: Value, param_dim: str, fwd_mode: str, epsilon: float) -> Value:
    """The shape of the scale says which axes have statistics of their own."""
    scale, last = vectors[0], param_dim == "DIM_111C"
    training = fwd_mode == "TRAINING"
    if last or scale.size == scale.dims[1]:
        return batch_norm(emit, x, *vectors, epsilon=epsilon, training=training, last=last)
    rows = emit.reshape(x, [-1, scale.size])
    return emit.reshape(batch_norm(emit, rows, *vectors, epsilon=epsilon, training=training), x.dims)


def _layer_norm(emit: Emitter, x: Value, *affine: Value, eps: float, normalized_dim: int, **_: Any) -> Value:
    return emit("layer_norm", x, *affine, axes=tuple(range(x.rank)[-normalized_dim:]), epsilon=eps)


def general_norm(
    emit: Emitter, x: Value, *affine: Value, eps: float, axis_start: int, axis_end: int, **_: Any
) -> Value:
    shape = x.dims[axis_start:axis_end] + (1,) * (x.rank - axis_end)
    shaped = [emit.reshape(each, shape) for each in affine]
    return emit("layer_norm", x, *shaped, axes=tuple(range(x.rank)[axis_start:axis_end]), epsilon=eps)


def _group_norm(emit: Emitter, x: Value, *affine: Value, eps: float, group: int, format: str, **_: Any) -> Value:
    vectors = [vector(emit, each) for each in affine]
    return in_plain(emit, x, format, lambda x: emit("group_norm", x, *vectors, groups=group, epsilon=eps))


def _instance_norm(emit: Emitter, x: Value, *affine: Value, **params: Any) -> Value:
    channels = number(x.dims[-1 if params["format"] == "NHWC" else 1])
    return _group_norm(emit, x, *affine, eps=params["eps"], group=channels, format=params["format"])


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
    "Softmax": lambda emit, x, axis: emit("softmax", x, axis=axis),
    "Dropout": lambda emit, x, drop_prob: emit("dropout", x, ratio=drop_prob),
}
