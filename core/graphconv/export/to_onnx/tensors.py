"""Writers for rearrangements, lookups, reductions, new tensors and control flow."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from graphconv.export.table import require
from graphconv.export.to_onnx.builder import WRITERS, Builder, element_type
from graphconv.export.to_onnx.elementwise import require_common_dtype
from graphconv.export.values import single_number
from graphconv.ir import UNKNOWN, Dim, Shape, Symbol, Value, at_least, is_static, is_unknown, variables
from graphconv.ir.dtypes import is_float
from graphconv.ops import literal, number

_NO_END = int(np.iinfo(np.int64).max)
_REDUCTIONS = {
    **{mode: f"Reduce{mode.capitalize()}" for mode in ("sum", "mean", "prod", "max", "min", "l1", "l2")},
    "sum_square": "ReduceSumSquare",
    "logsumexp": "ReduceLogSumExp",
}
_DISTRIBUTIONS = {"uniform": ("RandomUniformLike", "low", "high"), "normal": ("RandomNormalLike", "mean", "scale")}

WRITERS.add(
    {
        "transpose": lambda b, x, perm: b.op("Transpose", x, perm=list(perm)) if perm else x,
        "concat": lambda b, *parts, axis: b.op("Concat", *parts, axis=axis),
        "tile": lambda b, x, repeats: b.op("Tile", x, b.integers(repeats)),
        "trilu": lambda b, x, upper, k: b.op("Trilu", x, b.scalar(k, "int64"), upper=int(upper)),
        "shape": lambda b, x, dtype: b.cast(b.op("Shape", x, dtype="int64"), dtype),
        "expand_to": lambda b, x, target, shape: b.op("Expand", x, b.reshape(target, (target.size,))),
        "gather": lambda b, x, indices, axis: b.op("Gather", x, indices, axis=axis),
        "gather_elements": lambda b, x, indices, axis: b.op("GatherElements", x, indices, axis=axis),
        "gather_nd": lambda b, x, indices, batch_dims: b.op("GatherND", x, indices, batch_dims=batch_dims or None),
        "range_by": lambda b, *bounds: b.op("Range", *(b.reshape(bound, ()) for bound in bounds)),
        "nonzero": lambda b, x: b.op("NonZero", b.cast(x, "bool"), dtype="int64"),
    }
)


@WRITERS.rule("reshape")
def _reshape(b: Builder, x: Value, shape: Shape) -> Value:
    """0 keeps the size that the axis has, and -1 takes what is left, so that most open sizes need no arithmetic."""
    if 0 in shape:
        return b.op("Reshape", x, b.integers(shape), allowzero=1)
    old = x.shape or ()
    target = [
        0 if isinstance(dim, Symbol) and old[axis : axis + 1] == (dim,) else dim for axis, dim in enumerate(shape)
    ]
    open_axes = [axis for axis, dim in enumerate(target) if isinstance(dim, Symbol)]
    given = {size for dim in old for size in variables(dim)}
    new_sizes = [axis for axis in open_axes if is_unknown(shape[axis]) and not given.issuperset(variables(shape[axis]))]
    may_be_empty = any(is_unknown(dim) for axis, dim in enumerate(shape) if axis not in open_axes)
    if len(new_sizes) == 1 or (len(open_axes) == 1 and not may_be_empty):
        target[(new_sizes or open_axes)[0]] = -1
    return b.op("Reshape", x, b.integers(target))


@WRITERS.rule("reshape_to")
def _reshape_to(b: Builder, x: Value, target: Value, shape: Shape) -> Value:
    return b.op("Reshape", x, target, allowzero=1 if b.opset >= 14 else None)


@WRITERS.rule("expand")
def _expand(b: Builder, x: Value, shape: Shape) -> Value:
    old = (1,) * (len(shape) - x.rank) + x.dims
    return b.op("Expand", x, b.integers([1 if new == dim else new for dim, new in zip(old, shape, strict=True)]))


@WRITERS.rule("slice")
def _slice(b: Builder, x: Value, axis: int, start: Dim | None, stop: Dim | None, step: int) -> Value:
    if start is None:
        start = 0 if step > 0 else -1
    if stop is None or (step > 0 and isinstance(stop, Symbol) and stop == x.dims[axis]):
        stop = _NO_END if step > 0 else -_NO_END
    return b.op("Slice", x, *(b.integers([each]) for each in (start, stop, axis, step)))


@WRITERS.rule("slice_by")
def _slice_by(b: Builder, x: Value, start: Value, stop: Value, axis: int, step: int, **_: Any) -> Value:
    return b.op("Slice", x, b.reshape(start, (1,)), b.reshape(stop, (1,)), b.integers([axis]), b.integers([step]))


@WRITERS.rule("pad_by")
def _pad_by(b: Builder, x: Value, pads: Value, shape: Shape, mode: str, value: Any) -> Value:
    require(mode != "symmetric" and (mode != "wrap" or b.opset >= 19), f"Pad has no {mode} mode")
    widths = b.reshape(b.transpose_matrix(pads), (pads.size,))
    return b.op("Pad", x, widths, b.scalar(value, x.dtype) if mode == "constant" else None, mode=mode)


@WRITERS.rule("pad")
def _pad(b: Builder, x: Value, pads: Sequence[tuple[Dim, Dim]], mode: str, value: Any) -> Value:
    require(x.dtype not in ("bool", "int16", "uint16"), f"runtimes do not pad {x.dtype}")
    require(mode != "symmetric" and (mode != "wrap" or b.opset >= 19), f"Pad has no {mode} mode")
    require(not any(at_least(-1, pad) for pair in pads for pad in pair), "runtimes differ on pads that crop")
    if mode in ("reflect", "wrap"):
        is_too_wide = any(at_least(pad, dim) for dim, pair in zip(x.dims, pads, strict=True) for pad in pair)
        require(not is_too_wide, "the pads must be less than the axis")
    widths = b.integers([*(low for low, _ in pads), *(high for _, high in pads)])
    return b.op("Pad", x, widths, b.scalar(value, x.dtype) if mode == "constant" and value != 0 else None, mode=mode)


@WRITERS.rule("fill")
def _fill(b: Builder, shape: Shape, value: Any, dtype: str) -> Value:
    return b.op("Expand", b.scalar(value, dtype), b.integers(shape))


@WRITERS.rule("range")
def _range(b: Builder, start: Any, stop: Any, step: Any, dtype: str) -> Value:
    if not any(isinstance(bound, float) for bound in (start, stop, step)):
        return b.cast(b.op("Range", *(b.scalar(bound, "int64") for bound in (start, stop, step))), dtype)
    return b.cast(b.op("Range", *(b.scalar(bound, "float64") for bound in (start, stop, step))), dtype)


@WRITERS.rule("count_to")
def _count_to(b: Builder, count: Value, shape: Shape, dtype: str) -> Value:
    return b.cast(b.op("Range", literal(0, "int64"), b.reshape(count, ()), literal(1, "int64")), dtype)


@WRITERS.rule("random")
def _random(b: Builder, shape: Shape, dtype: str, distribution: str, parameters: Sequence[float]) -> Value:
    require(distribution in _DISTRIBUTIONS and is_float(dtype), f"ONNX draws no {distribution} numbers of {dtype}")
    op_type, *names = _DISTRIBUTIONS[distribution]
    settings: dict[str, Any] = dict(zip(names, map(float, parameters), strict=False))
    if is_static(shape):
        settings |= {"shape": list(shape), "dtype": element_type(dtype)}
        return b.several(op_type.removesuffix("Like"), [dtype], [], settings)[0]
    return b.several(op_type, [dtype], [_fill(b, shape, 0, dtype)], settings)[0]


@WRITERS.rule("scatter_elements", "scatter_nd")
def _scatter(b: Builder, x: Value, indices: Value, updates: Value, reduction: str, axis: int | None = None) -> Value:
    require(reduction not in ("max", "min") or b.opset >= 18, f"a scatter has the reduction {reduction} from opset 18")
    if axis is None:
        depth = indices.dims[-1]
        require(isinstance(depth, int), "the number of coordinates is open")
        wanted = indices.dims[:-1] + x.dims[number(depth) :]
        fits = all(_is_as_long(given, dim) for dim, given in zip(wanted, updates.dims, strict=False))
        require(fits and len(wanted) == updates.rank, "ScatterND takes one update for each index")
    else:
        require(updates.shape == indices.shape, "ScatterElements takes one update for each index")
    op_type = "ScatterND" if axis is None else "ScatterElements"
    return b.op(op_type, x, indices, updates, axis=axis, reduction=None if reduction == "none" else reduction)


def _is_as_long(given: Dim, wanted: Dim) -> bool:
    """Two open sizes can be one under two names. If they are not, the runtime refuses the op."""
    return given == wanted or is_unknown(wanted) or (isinstance(given, Symbol) and isinstance(wanted, Symbol))


@WRITERS.rule("compress")
def _compress(b: Builder, x: Value, mask: Value) -> Value:
    rows = b.reshape(x, (mask.size, *x.dims[mask.rank :]))
    return b.op("Compress", rows, b.reshape(mask, (mask.size,)), axis=0)


@WRITERS.rule("reduce")
def _reduce(b: Builder, x: Value, mode: str, axes: Sequence[int], keepdims: bool) -> Value:
    require(mode in _REDUCTIONS and axes, f"ONNX has no reduction by {mode}")
    require_common_dtype(x)
    return b.op(_REDUCTIONS[mode], x, axes=list(axes), keepdims=int(keepdims))


@WRITERS.rule("arg_reduce")
def _arg_reduce(b: Builder, x: Value, mode: str, axis: int, keepdims: bool, last: bool) -> Value:
    require_common_dtype(x)
    attributes = {"axis": axis, "keepdims": int(keepdims), "select_last_index": 1 if last else None}
    return b.several(f"Arg{mode.capitalize()}", ["int64"], [x], attributes)[0]


@WRITERS.rule("scan")
def _scan(b: Builder, x: Value, mode: str, axis: int, exclusive: bool, reverse: bool) -> Value:
    op_type = "CumSum" if mode == "sum" else "CumProd"
    return b.op(op_type, x, literal(axis, "int64"), exclusive=int(exclusive), reverse=int(reverse))


@WRITERS.rule("top_k")
def _top_k(b: Builder, x: Value, k: Dim, axis: int, largest: bool) -> list[Value]:
    require_common_dtype(x)
    count = b.integers([x.dims[axis] if k is UNKNOWN else k])
    return b.several("TopK", [x.dtype, "int64"], [x, count], {"axis": axis, "largest": int(largest)})


@WRITERS.rule("softmax", "log_softmax")
def _softmax(b: Builder, x: Value, axis: int) -> Value:
    op_type = "Softmax" if b.step.kind == "softmax" else "LogSoftmax"
    if b.opset >= 13 or axis == x.rank - 1:
        return b.op(op_type, x, axis=axis)
    swap = list(range(x.rank))  # before opset 13 the op works on all axes from `axis` on
    swap[axis], swap[-1] = swap[-1], swap[axis]
    return b.op("Transpose", b.op(op_type, b.op("Transpose", x, perm=swap), axis=-1), perm=swap)


@WRITERS.rule("if")
def _if(b: Builder, condition: Value) -> list[Value]:
    then, otherwise = map(b.body, b.step.regions)
    dtypes = [value.dtype for value in b.step.outputs]
    return b.several("If", dtypes, [condition], {"then_branch": then, "else_branch": otherwise})


@WRITERS.rule("loop")
def _loop(
    b: Builder, limit: Value | None = None, condition: Value | None = None, *state: Value, trips: Dim
) -> list[Value]:
    if condition is None or single_number(condition):  # without a condition, ONNX would ignore that of the body
        condition = literal(True)
    dtypes = [value.dtype for value in b.step.outputs]
    return b.several("Loop", dtypes, [limit, condition, *state], {"body": b.body(b.step.regions[0])})
