"""Ops that look elements up or put them in place."""

from collections.abc import Sequence
from typing import Any

from graphconv.convert import Emitter, TensorType, Value, axis_of, literal
from graphconv_torch.ops.elementwise import scaled, typed
from graphconv_torch.ops.layout import count_to
from graphconv_torch.ops.table import counted, dims, per_operand, per_result, rule, rules

_REDUCTIONS = {None: "none", "add": "add", "sum": "add", "multiply": "mul", "prod": "mul", "amax": "max", "amin": "min"}


def _is_mask(index: Value | None) -> bool:
    return index is not None and index.dtype in ("bool", "uint8")


def _positions(emit: Emitter, mask: Value) -> list[Value]:
    """Where a mask is true, one vector per axis."""
    found = emit("nonzero", mask)
    return [emit.select(found, 0, axis) for axis in range(mask.rank)]


def _without_masks(emit: Emitter, indices: Sequence[Value | None]) -> list[Value | None]:
    return [each for index in indices for each in (_positions(emit, index) if index and _is_mask(index) else [index])]


def _along(x: Value, dim: int, index: Value) -> list[Value | None]:
    return [*[None] * axis_of(dim, x.rank), index]


def _tensor(value: Any, like: Value) -> Value:
    return value if isinstance(value, Value) else literal(value, like.dtype)


rules(
    {
        "embedding": lambda emit, weight, indices, /, **_: emit("gather", weight, indices),
        "gather": lambda emit, x, /, dim, index, sparse_grad=False: emit("gather_elements", x, index, axis=dim),
        "take": lambda emit, x, index, /: emit("gather", emit.reshape(x, [x.size]), index),
        "nonzero argwhere": lambda emit, x, /: emit.transpose(emit("nonzero", x), (1, 0)),
        "nonzero_numpy": lambda emit, x, /: _positions(emit, x),
        "one_hot": lambda emit, x, /, num_classes=-1, *, result: emit(
            "one_hot", x, depth=dims(result)[-1], dtype="int64"
        ),
        "index_add": lambda emit, x, /, dim, index, source, alpha=1: emit(
            "index_put", x, scaled(emit, source, alpha), *_along(x, dim, index), reduction="add"
        ),
        "index_copy": lambda emit, x, /, dim, index, source: emit("index_put", x, source, *_along(x, dim, index)),
        "index_fill": lambda emit, x, /, dim, index, value: emit(
            "index_put", x, _tensor(value, x), *_along(x, dim, index)
        ),
        "slice_scatter": lambda emit, x, src, /, dim=0, start=None, end=None, step=1: emit(
            "set_slice", x, src, axis=dim, start=start, stop=end, step=step
        ),
        "select_scatter": lambda emit, x, src, /, dim, index: emit(
            "set_slice", x, emit.unsqueeze(src, [dim]), axis=dim, start=index, stop=index + 1 or None
        ),
    }
)
counted("masked_scatter nonzero_static put as_strided as_strided_scatter diagonal_scatter resize resize_as set")
counted("max_unpool2d max_unpool3d")
counted("searchsorted bucketize isin", per_result(1))
counted("unique_dim unique_consecutive unique_dim_consecutive _unique _unique2 bincount histc", per_operand(1))
counted("index_reduce segment_reduce embedding_renorm", per_operand(1))


@rule("index _unsafe_index")
def _index(emit: Emitter, x: Value, indices: Sequence[Value | None], /) -> Value:
    given = [(axis, index) for axis, index in enumerate(indices) if index is not None]
    axis, index = given[0]
    if len(given) == 1 and not _is_mask(index):
        return emit("gather", x, index, axis=axis)
    if len(given) == 1 and axis == 0:
        return emit("compress", x, index)
    return emit("index", x, *_without_masks(emit, indices))


@rule("index_put _unsafe_index_put _index_put_impl")
def _index_put(
    emit: Emitter, x: Value, indices: Sequence[Value | None], values: Value, /, accumulate: bool = False, **_: Any
) -> Value:
    return emit("index_put", x, values, *_without_masks(emit, indices), reduction="add" if accumulate else "none")


@rule("index_select")
def _index_select(emit: Emitter, x: Value, /, dim: int, index: Value) -> Value:
    return emit("gather", x, emit.reshape(index, [index.size]), axis=dim)


@rule("masked_select")
def _masked_select(emit: Emitter, x: Value, mask: Value, /) -> Value:
    if x.shape != mask.shape:
        x = emit("expand", x, shape=mask.dims)
        mask = emit("expand", mask, shape=x.dims)
    return emit("compress", x, mask)


@rule("where")
def _where(emit: Emitter, condition: Value, /, self: Any = None, other: Any = None, *, result: TensorType) -> Any:
    if other is None:
        return _positions(emit, condition)
    return emit("where", condition, typed(emit, self, result), typed(emit, other, result))


@rule("scatter scatter_reduce")
def _scatter(
    emit: Emitter,
    x: Value,
    /,
    dim: int,
    index: Value,
    src: Any = None,
    value: Any = None,
    reduce: str | None = None,
    include_self: bool = True,
) -> Value:
    updates = _tensor(value if src is None else src, x)
    if reduce not in _REDUCTIONS or not include_self:
        return emit.opaque("scatter_reduce", [x, index, updates], [TensorType(x.shape, x.dtype)], flops=index.size)[0]
    return emit("scatter_elements", x, index, updates, axis=dim, reduction=_REDUCTIONS[reduce])


@rule("scatter_add")
def _scatter_add(emit: Emitter, x: Value, /, dim: int, index: Value, src: Value) -> Value:
    return _scatter(emit, x, dim, index, src, reduce="add")


@rule("repeat_interleave")
def _repeat_interleave(
    emit: Emitter, /, *, repeats: Any, self: Value | None = None, dim: int | None = None, result: TensorType, **_: Any
) -> Value:
    if self is None or isinstance(repeats, Value):
        return emit.opaque("repeat_interleave", [x for x in (self, repeats) if x is not None], [result])[0]
    x, axis = (emit.reshape(self, [self.size]), 0) if dim is None else (self, axis_of(dim, self.rank))
    copies = emit("expand", emit.unsqueeze(x, [axis + 1]), shape=(repeats, *x.dims[axis + 1 :]))
    return emit.reshape(copies, dims(result))


@rule("take_along_dim")
def _take_along_dim(emit: Emitter, x: Value, indices: Value, /, dim: int | None = None) -> Value:
    if dim is None:
        return emit("gather", emit.reshape(x, [x.size]), emit.reshape(indices, [indices.size]))
    grid = [
        emit.reshape(count_to(emit, size), [size, *[1] * (x.rank - 1 - axis)]) if axis != dim % x.rank else indices
        for axis, size in enumerate(x.dims)
    ]
    return emit("index", x, *grid)


@rule("embedding_bag _embedding_bag _embedding_bag_forward_only", runs=False)
def _embedding_bag(
    emit: Emitter, weight: Value, indices: Value, offsets: Value, /, *, results: Sequence[TensorType], **args: Any
) -> Sequence[Value]:
    factors = [args["per_sample_weights"]] if args.get("per_sample_weights") else []
    flops = indices.size * weight.dims[1] * (1 + len(factors))
    return emit.opaque("embedding_bag", [weight, indices, offsets, *factors], results, flops=flops)
