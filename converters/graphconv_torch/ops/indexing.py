"""Ops that look elements up or put them in place."""

from collections.abc import Sequence
from typing import Any

from graphconv.convert import Emitter, TensorType, Value, axis_of, is_float, literal
from graphconv_torch.ops.elementwise import scaled, typed
from graphconv_torch.ops.layout import count_to, flat
from graphconv_torch.ops.table import OPS, counted, dims, per_operand, rule

_REDUCTIONS = {None: "none", "multiply": "mul", "prod": "mul", "amax": "max", "amin": "min"}
_REDUCTIONS |= dict.fromkeys(("add", "sum", "mean"), "add")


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


OPS.add(
    {
        "embedding": lambda emit, weight, indices, *, padding_idx=-1: emit("gather", weight, indices),
        "take": lambda emit, x, index: emit("gather", flat(emit, x), index),
        "nonzero argwhere": lambda emit, x: emit.transpose(emit("nonzero", x), (1, 0)),
        "nonzero_numpy": lambda emit, x: _positions(emit, x),
        "one_hot": lambda emit, x, *, num_classes=-1, result: emit("one_hot", x, depth=dims(result)[-1], dtype="int64"),
        "index_add": lambda emit, x, *, dim, index, source, alpha=1: emit(
            "index_put", x, scaled(emit, source, alpha), *_along(x, dim, index), reduction="add"
        ),
        "index_copy": lambda emit, x, *, dim, index, source: emit("index_put", x, source, *_along(x, dim, index)),
        "index_fill": lambda emit, x, *, dim, index, value: emit(
            "index_put", x, _tensor(value, x), *_along(x, dim, index)
        ),
        "slice_scatter": lambda emit, x, src, *, dim=0, start=None, end=None, step=1: emit(
            "set_slice", x, src, axis=dim, start=start, stop=end, step=step
        ),
        "select_scatter": lambda emit, x, src, *, dim, index: emit(
            "set_slice", x, emit.unsqueeze(src, [dim]), axis=dim, start=index, stop=None if index == -1 else index + 1
        ),
    }
)
counted("nonzero_static put as_strided as_strided_scatter diagonal_scatter resize resize_as set")
counted("index_reduce segment_reduce embedding_renorm", per_operand(1))


@rule("index _unsafe_index")
def _index(emit: Emitter, x: Value, indices: Sequence[Value | None]) -> Value:
    given = [(axis, index) for axis, index in enumerate(indices) if index is not None]
    axis, index = given[0]
    if len(given) == 1 and not _is_mask(index):
        return emit("gather", x, index, axis=axis)
    if len(given) == 1 and axis == 0:
        return emit("compress", x, index)
    return emit("index", x, *_without_masks(emit, indices))


@rule("index_put _unsafe_index_put _index_put_impl")
def _index_put(
    emit: Emitter, x: Value, indices: Sequence[Value | None], values: Value, *, accumulate: bool = False
) -> Value:
    return emit("index_put", x, values, *_without_masks(emit, indices), reduction="add" if accumulate else "none")


@rule("gather")
def _gather(emit: Emitter, x: Value, *, dim: int, index: Value) -> Value:
    if index.size == 0:  # an empty index may have any rank
        return emit("fill", shape=index.dims, value=0, dtype=x.dtype)
    return emit("gather_elements", x, index, axis=dim)


@rule("index_select")
def _index_select(emit: Emitter, x: Value, *, dim: int, index: Value) -> Value:
    return emit("gather", x, flat(emit, index), axis=dim)


@rule("masked_select")
def _masked_select(emit: Emitter, x: Value, mask: Value) -> Value:
    if x.shape != mask.shape:
        x = emit("expand", x, shape=mask.dims)
        mask = emit("expand", mask, shape=x.dims)
    return emit("compress", x, mask)


@rule("where")
def _where(emit: Emitter, condition: Value, *, self: Any = None, other: Any = None, result: TensorType) -> Any:
    if other is None:
        return _positions(emit, condition)
    return emit("where", condition, typed(emit, self, result), typed(emit, other, result))


@rule("scatter scatter_reduce")
def _scatter(
    emit: Emitter,
    x: Value,
    *,
    dim: int,
    index: Value,
    src: Any = None,
    value: Any = None,
    reduce: str | None = None,
    include_self: bool = True,
) -> Value:
    updates = _tensor(value if src is None else src, x)
    reduction = _REDUCTIONS[reduce]

    def scatter(base: Value, values: Any, how: str) -> Value:
        return emit("scatter_elements", base, index, _tensor(values, base), axis=dim, reduction=how)

    if not include_self:  # an element that is written to starts from what leaves the reduction unchanged
        x = scatter(x, updates if reduction in ("max", "min") else int(reduction == "mul"), "none")
    y = scatter(x, updates, reduction)
    if reduce != "mean":
        return y
    counts = scatter(emit("fill", shape=x.dims, value=int(include_self), dtype=x.dtype), 1, "add")
    return emit("div" if is_float(x.dtype) else "floor_div", y, emit("max", counts, 1))


@rule("scatter_add")
def _scatter_add(emit: Emitter, x: Value, *, dim: int, index: Value, src: Value) -> Value:
    return _scatter(emit, x, dim=dim, index=index, src=src, reduce="add")


@rule("take_along_dim")
def _take_along_dim(emit: Emitter, x: Value, indices: Value, *, dim: int | None = None) -> Value:
    if dim is None:
        return emit("gather", flat(emit, x), flat(emit, indices))
    grid = [
        emit.reshape(count_to(emit, size), [size, *[1] * (x.rank - 1 - axis)]) if axis != dim % x.rank else indices
        for axis, size in enumerate(x.dims)
    ]
    return emit("index", x, *grid)
