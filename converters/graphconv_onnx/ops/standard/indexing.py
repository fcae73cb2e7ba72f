"""Ops that look elements up or put them in place."""

from graphconv.ir import UNKNOWN, TensorType, Value
from graphconv.ops import axis_of
from graphconv.ops.kind import replaced
from graphconv_onnx.ops.call import CONTRIB, RULES, Call, Results, rule


@rule("OneHot")
def _one_hot(op: Call) -> Value:
    emit, indices = op.emit, op.emit.cast(op[0], "int64")
    (depth,) = op.sizes_in(emit.cast(op[1], "int64"))
    if isinstance(depth, int):
        indices = emit("where", emit("less", indices, 0), emit("add", indices, depth), indices)
    hot = emit.move_axis(emit("one_hot", indices, depth=depth, dtype="bool"), -1, op.get("axis", -1))
    return emit("where", hot, emit.select(op[2], 0, 1), emit.select(op[2], 0, 0))


@rule("Compress")
def _compress(op: Call) -> Results:
    x, axis = op[0], op.get("axis")
    shape = (UNKNOWN,) if axis is None else replaced(x.dims, axis_of(axis, x.rank), UNKNOWN)
    return op.opaque(TensorType(shape, x.dtype))


@rule("Unique")
def _unique(op: Call) -> Results:
    x, axis = op[0], op.get("axis")
    shape = (UNKNOWN,) if axis is None else replaced(x.dims, axis_of(axis, x.rank), UNKNOWN)
    each, every = (TensorType((size,), "int64") for size in (UNKNOWN, x.size if axis is None else x.dims[axis]))
    return op.opaque(TensorType(shape, x.dtype), each, every, each, flops=x.size)


def _reduction(op: Call) -> str:
    reduction: str = op.get("reduction", "none")
    if reduction in ("none", "add", "mul", "max", "min"):
        return reduction
    op.approximate(reduction)
    return "add"


@rule("Scatter", "ScatterElements")
def _scatter_elements(op: Call) -> Value:
    return op.emit("scatter_elements", op[0], op[1], op[2], axis=op.get("axis", 0), reduction=_reduction(op))


@rule("GatherND", f"{CONTRIB}GatherND")
def _gather_nd(op: Call) -> Value:
    return op.emit("gather_nd", op[0], op[1], batch_dims=op.get("batch_dims", 0))


RULES.update(
    {
        "Gather": lambda op: op.emit("gather", op[0], op[1], axis=op.get("axis", 0)),
        "GatherElements": lambda op: op.emit("gather_elements", op[0], op[1], axis=op.get("axis", 0)),
        "ScatterND": lambda op: op.emit("scatter_nd", op[0], op[1], op[2], reduction=_reduction(op)),
        "TensorScatter": lambda op: op.opaque(TensorType(op[0].shape, op[0].dtype)),
        "NonZero": lambda op: op.emit("nonzero", op[0]),
        # How many boxes it compares depends on their scores.
        "NonMaxSuppression": lambda op: op.opaque(TensorType((UNKNOWN, 3), "int64"), flops=UNKNOWN),
    }
)
