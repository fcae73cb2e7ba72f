"""Normalisations."""

from graphconv.convert import Value, axis_of, literal, number
from graphconv_onnx.ops.call import Call, Results, rule


def _with_channels(op: Call) -> Value:
    op.require(op[0].shape is None or op[0].rank >= 2, "its input has no channels")
    return op[0]


@rule("BatchNormalization")
def _batch_norm(op: Call) -> Results:
    """Its inputs after the first are the scale, the bias, the mean and the variance."""
    emit, x, vectors = op.emit, op[0], [op[port] for port in range(1, 5)]
    training = bool(op.get("training_mode", op.opset >= 7 and any(op.outputs[1:])))
    attrs = {"epsilon": op.get("epsilon", 1e-5), "training": training}
    is_per_element = not op.get("spatial", 1) and vectors[0].rank > 1
    if x.shape is not None and (is_per_element or x.rank == 1):
        rows = emit.flatten(x, 1) if is_per_element else emit.unsqueeze(x, [1])
        result = emit.reshape(emit("batch_norm", rows, *map(emit.flatten, vectors), **attrs), x.dims)
    else:
        result = emit("batch_norm", _with_channels(op), *vectors, **attrs)
    if op.has("training_mode") and (op.is_used(1) or op.is_used(2)):
        return result, _running(op, op[3], "mean"), _running(op, op[4], "var")
    return result, *(op.side_output(port, op[3].shape, op[3].dtype) for port in range(1, len(op.outputs)))


def _running(op: Call, old: Value, mode: str) -> Value:
    """A running statistic after this batch."""
    emit, x, momentum = op.emit, op[0], op.get_number("momentum", 0.9)
    current = emit.cast(emit("reduce", x, mode=mode, axes=(0, *range(2, x.rank))), old.dtype)
    return emit("add", emit("mul", old, momentum), emit("mul", current, 1 - momentum))


def layer_norm(
    op: Call, kind: str, x: Value, scale: Value, bias: Value | None, epsilon: float = 1e-5
) -> list[Value | None]:
    """The result, then its optional mean and the reciprocal of its standard deviation."""
    emit, axis, epsilon = op.emit, axis_of(op.get("axis", -1), x.rank), op.get("epsilon", epsilon)
    axes = tuple(range(axis, x.rank))
    result = emit(kind, x, scale, bias, axes=axes, epsilon=epsilon)
    if op.type == "LayerNormalization" and (op.is_used(1) or op.is_used(2)):
        wide = emit.cast(x, "float32")
        mean, variance = (emit("reduce", wide, mode=mode, axes=axes, keepdims=True) for mode in ("mean", "var"))
        return [result, mean, emit("rsqrt", emit("add", variance, epsilon))]
    reduced = x.dims[:axis] + (1,) * (x.rank - axis)
    return [result, *(op.side_output(port, reduced, "float32") for port in (1, 2))]


@rule("LayerNormalization")
def _layer_norm(op: Call) -> Results:
    return layer_norm(op, "layer_norm", op[0], op[1], op.optional(2))


@rule("RMSNormalization", "SimplifiedLayerNormalization")
def _rms_norm(op: Call) -> Results:
    return layer_norm(op, "rms_norm", op[0], op[1], None)


@rule("InstanceNormalization")
def _instance_norm(op: Call) -> Value:
    groups, epsilon = number(op[1].size), op.get("epsilon", 1e-5)
    op.require(groups > 0, "it has no channels")
    return op.emit("group_norm", _with_channels(op), op[1], op[2], groups=groups, epsilon=epsilon)


@rule("GroupNormalization")
def _group_norm(op: Call) -> Value:
    """Opset 18 has one scale per group, later ones have one per channel."""
    emit, x, groups, vectors = op.emit, _with_channels(op), op.count("num_groups"), [op[1], op[2]]
    if vectors[0].size == groups != x.dims[1]:
        spread = (emit("expand", emit.unsqueeze(v, [1]), shape=(groups, x.dims[1] // groups)) for v in vectors)
        vectors = [emit.flatten(vector) for vector in spread]
    return emit("group_norm", x, *vectors, groups=groups, epsilon=op.get("epsilon", 1e-5))


def divided_by_norm(op: Call, x: Value, mode: str, axis: int) -> Value:
    """A row whose norm is 0 stays as it is."""
    norm = op.emit("reduce", x, mode=mode, axes=[axis], keepdims=True)
    return op.emit("div", x, op.emit("where", op.emit("equal", norm, 0), 1, norm))


@rule("LpNormalization")
def _lp_normalization(op: Call) -> Value:
    return divided_by_norm(op, op[0], "l2" if op.choice("p", 2, 1) == 2 else "l1", op.get("axis", -1))


@rule("MeanVarianceNormalization")
def _mean_variance_normalization(op: Call) -> Value:
    """Before opset 9 it was an experimental op, with two flags in the place of the axes."""
    emit, x = op.emit, op[0]
    axes: tuple[int, ...] | None
    if op.opset < 9:
        axes, epsilon = (0, 1, 2, 3) if op.get("across_channels") else (0, 2, 3), 0.0
    else:
        axes, epsilon = op.get("axes", (0, 2, 3)) or None, op.get("epsilon", 1e-9)
    centred = emit("sub", x, emit("reduce", x, mode="mean", axes=axes, keepdims=True))
    if not op.get("normalize_variance", 1):
        return centred
    deviation = emit("sqrt", emit("reduce", x, mode="var", axes=axes, keepdims=True))
    return emit("div", centred, emit("add", deviation, epsilon))


@rule("LRN")
def _lrn(op: Call) -> Value:
    attrs = {"alpha": op.get("alpha", 1e-4), "beta": op.get("beta", 0.75), "bias": op.get_number("bias", 1.0)}
    return op.emit("lrn", _with_channels(op), size=op.count("size"), **attrs)


@rule("ImageScaler")
def _image_scaler(op: Call) -> Value:
    """One factor for the whole image, and one bias per channel."""
    emit, x, bias = op.emit, op[0], op.get_list("bias", float)
    result = emit("mul", x, op.get_number("scale", 1.0))
    return emit("add", result, literal([[[each]] for each in bias], x.dtype)) if bias else result
