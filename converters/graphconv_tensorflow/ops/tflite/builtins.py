"""The TFLite ops that have no window and no weights. Most are a TensorFlow op by another name."""

from collections.abc import Sequence
from functools import partial
from typing import Any

from graphconv.convert import Emitter, NativeAttributes, Rule, UnknownError, Value, apply_rule, literal
from graphconv_tensorflow.ops import graph
from graphconv_tensorflow.ops.common import slicing
from graphconv_tensorflow.ops.common.arguments import dims, integer
from graphconv_tensorflow.ops.common.arithmetic import identity, l2_normalise, unary
from graphconv_tensorflow.ops.graph.arithmetic import fake_quantise
from graphconv_tensorflow.ops.graph.arrays import reshape
from graphconv_tensorflow.ops.tflite.table import OPS
from graphconv_tensorflow.read.tflite.lists import SET_ITEM

_SAME_NAME = """ABS ADD ADD_N ARG_MAX ARG_MIN ATAN2 BITWISE_XOR BROADCAST_ARGS BROADCAST_TO BUCKETIZE CEIL COMPLEX_ABS
COS CUMSUM DEPTH_TO_SPACE DIV ELU EQUAL EXP EXPAND_DIMS FILL FLOOR FLOOR_DIV FLOOR_MOD GATHER_ND GREATER GREATER_EQUAL
IMAG LEAKY_RELU LESS LESS_EQUAL LOG LOGICAL_AND LOGICAL_NOT LOGICAL_OR LOG_SOFTMAX MATRIX_DIAG MATRIX_SET_DIAG MAXIMUM
MEAN MINIMUM MIRROR_PAD MUL NEG NOT_EQUAL ONE_HOT PACK PAD POW RANDOM_STANDARD_NORMAL RANDOM_UNIFORM RANGE RANK REAL
RELU RELU6 RESIZE_BILINEAR RESIZE_NEAREST_NEIGHBOR REVERSE_SEQUENCE REVERSE_V2 RIGHT_SHIFT ROUND RSQRT SCATTER_ND SELECT
SELECT_V2 SHAPE SIGN SIN SLICE SPACE_TO_DEPTH SPARSE_TO_DENSE SQRT SQUARE SQUARED_DIFFERENCE SQUEEZE SUB SUM TANH TILE
TRANSPOSE UNPACK UNSORTED_SEGMENT_MAX UNSORTED_SEGMENT_MIN UNSORTED_SEGMENT_PROD UNSORTED_SEGMENT_SUM WHERE
ZEROS_LIKE"""
_RENAMED = {
    "BATCH_MATMUL": "BatchMatMul",
    "BATCH_TO_SPACE_ND": "BatchToSpaceND",
    "LOGISTIC": "Sigmoid",
    "PADV2": "PadV2",
    "REDUCE_ALL": "All",
    "REDUCE_ANY": "Any",
    "REDUCE_MAX": "Max",
    "REDUCE_MIN": "Min",
    "REDUCE_PROD": "Prod",
    "RFFT2D": "RFFT2D",
    "SPACE_TO_BATCH_ND": "SpaceToBatchND",
    "TOPK_V2": "TopKV2",
}

OPS.add({op: graph.OPS[op.title().replace("_", "")] for op in _SAME_NAME.split()})
OPS.add({op: graph.OPS[name] for op, name in _RENAMED.items()})
OPS.add(
    {
        "QUANTIZE DENSIFY": identity,
        "DEQUANTIZE CAST": lambda emit, x, *, result_dtype: emit.cast(x, result_dtype),
        "HARD_SWISH": unary("hardswish"),
        "RELU_N1_TO_1": unary("clip", min=-1, max=1),
        "RELU_0_TO_1": unary("clip", min=0, max=1),
        "PRELU": lambda emit, x, slope: emit("prelu", x, slope),
        "GELU": lambda emit, x, *, approximate=False: emit("gelu", x, approximate="tanh" if approximate else "none"),
        "L2_NORMALIZATION": lambda emit, x: l2_normalise(emit, x, (-1,), 1e-12),
        "CONCATENATION": lambda emit, first, *rest, axis=0: emit("concat", first, *rest, axis=axis),
        "GATHER": lambda emit, x, indices, *, axis=0, batch_dims=0: slicing.gather(emit, x, indices, axis, batch_dims),
        "EMBEDDING_LOOKUP": lambda emit, indices, table: emit("gather", table, indices),
        "SPLIT": lambda emit, axis, x, *, num_splits: slicing.split_evenly(emit, x, integer(axis), num_splits),
    }
)


@OPS.rule("SOFTMAX")
def _softmax(emit: Emitter, x: Value, *, beta: float = 1.0) -> Value:
    return emit("softmax", x if beta == 1 else emit("mul", x, beta), axis=-1)


@OPS.rule("RESHAPE")
def _reshape(emit: Emitter, x: Value, shape: Value | None = None, *, new_shape: Sequence[int] = ()) -> Value:
    """An older file has the shape among its options."""
    return reshape(emit, x, shape if shape and shape.rank == 1 else literal(new_shape, "int32"))


@OPS.rule("SPLIT_V")
def _split_by_sizes(emit: Emitter, x: Value, sizes: Value, axis: Value, *, num_splits: int = 0) -> list[Value]:
    return slicing.split_by_sizes(emit, x, integer(axis), dims(sizes))


@OPS.rule("STRIDED_SLICE")
def _strided_slice(
    emit: Emitter, x: Value, begin: Value, end: Value, strides: Value, *, attrs: NativeAttributes
) -> Any:
    """With `offset`, the end is counted from the beginning."""
    end = emit("add", begin, end) if attrs.get("offset") else end
    rule: Rule = graph.OPS["StridedSlice"]
    return apply_rule(rule, emit, [x, begin, end, strides], attrs)


@OPS.rule("DYNAMIC_UPDATE_SLICE")
def _update_slice(emit: Emitter, x: Value, update: Value, start: Value) -> Value:
    """Each start is clamped so that the update fits."""
    indices = []
    for axis, (length, size) in enumerate(zip(x.dims, update.dims, strict=False)):
        offsets = emit("range", start=0, stop=size, step=1, dtype=start.dtype)
        if length != size:
            offsets = emit("add", offsets, emit("min", emit("max", emit.select(start, 0, axis), 0), length - size))
        indices.append(emit("expand", emit.unsqueeze(offsets, range(1, x.rank - axis)), shape=update.dims))
    if len(indices) != update.rank or not indices:
        raise UnknownError("its update does not have the rank of its input")
    return emit("scatter_nd", x, emit.stack(indices, -1), update)


@OPS.rule(SET_ITEM)
def _set_item(emit: Emitter, items: Value, size_before: Value, rows: Value) -> Value:
    return emit("scatter_nd", items, emit.reshape(emit.slice(size_before, 0, 0, 1), (1, 1)), rows)


@OPS.rule("FAKE_QUANT")
def _fake_quantise(emit: Emitter, x: Value, *, min: float, max: float, num_bits: int, narrow_range: bool) -> Value:
    return fake_quantise(emit, x, min, max, num_bits=num_bits, narrow_range=narrow_range)


for _version in ("V4", "V5"):
    _rule = partial(graph.OPS[f"NonMaxSuppression{_version}"], pad_to_max_output_size=True)
    OPS.add({f"NON_MAX_SUPPRESSION_{_version}": _rule})
