"""Ops that search, count and group elements. A search is lowered as a comparison with every candidate."""

from collections.abc import Sequence
from functools import wraps
from typing import Any

from graphconv.convert import Dim, Emitter, TensorType, Value, is_static, literal
from graphconv_torch.ops.layout import flat
from graphconv_torch.ops.reduction import reduced
from graphconv_torch.ops.table import OPS, counted, dims, operands, per_operand, rule

counted("unique_dim unique_consecutive unique_dim_consecutive _unique _unique2", per_operand(1))


def _as_tensor(x: Any) -> Value:
    return x if isinstance(x, Value) else literal(x)


def _places(emit: Emitter, bounds: Value, x: Value, right: bool) -> Value:
    """For each element of `x`, how many of the sorted `bounds` lie before it."""
    bounds = bounds if bounds.rank == 1 else emit.unsqueeze(bounds, [-2])
    is_after = emit("less" if right else "less_equal", emit.unsqueeze(x, [-1]), bounds)
    return reduced(emit, emit("not", is_after), "sum", -1)  # so NaN comes last, as in PyTorch


@rule("searchsorted")
def _search_sorted(
    emit: Emitter,
    bounds: Value,
    x: Any,
    *,
    right: bool = False,
    side: str | None = None,
    out_int32: bool = False,
    sorter: Value | None = None,
) -> Value:
    """Counting the bounds needs no order, so `sorter` changes nothing."""
    return _places(emit, bounds, _as_tensor(x), right or side == "right")


@rule("isin")
def _is_in(emit: Emitter, x: Any, choices: Any, *, assume_unique: bool = False, invert: bool = False) -> Value:
    matches = emit("equal", emit.unsqueeze(_as_tensor(x), [-1]), flat(emit, _as_tensor(choices)))
    found = reduced(emit, matches, "any", -1)
    return emit("not", found) if invert else found


def _sum_into(emit: Emitter, rows: Value, groups: Value, count: Dim, reduction: str = "add", start: float = 0) -> Value:
    """Row i of the result combines the rows whose group is i."""
    empty = emit("fill", shape=(count, *rows.dims[1:]), value=start, dtype=rows.dtype)
    return emit("index_put", empty, rows, groups, reduction=reduction)


@rule("bincount")
def _bincount(
    emit: Emitter, x: Value, *, weights: Value | None = None, minlength: Any = 0, result: TensorType
) -> Value:
    if not is_static(result.shape):
        return emit.opaque("bincount", list(operands([x, weights])), [result], flops=x.size)[0]
    ones = emit("fill", shape=x.dims, value=1, dtype=result.dtype)
    return _sum_into(emit, weights or ones, x, dims(result)[0])


@rule("histc")
def _histogram(emit: Emitter, x: Value, *, bins: int = 100, min: Any = 0, max: Any = 0, result: TensorType) -> Value:
    if min == max:
        return emit.opaque("histc over the range of its input", [x], [result], flops=x.size)[0]
    x = emit.cast(flat(emit, x), "float64" if x.dtype == "float64" else "float32")
    inside = emit("and", emit("greater_equal", x, min), emit("less_equal", x, max))
    places = emit("div", emit("mul", emit("sub", emit("where", inside, x, min), min), bins), max - min)
    groups = emit.cast(emit("clip", places, max=bins - 1), "int64")
    return _sum_into(emit, emit.cast(inside, result.dtype), groups, bins)


@rule("masked_scatter")
def _masked_scatter(emit: Emitter, x: Value, mask: Value, source: Value, *, result: TensorType) -> Value:
    """The i-th place where the mask is true takes the i-th element of the source."""
    mask = emit("expand", mask, shape=dims(result))
    counts = emit("scan", emit.cast(flat(emit, mask), "int64"), mode="sum", axis=0)
    spare = emit("fill", shape=(1,), value=0, dtype=source.dtype)  # for the places before the first true one
    picked = emit("gather", emit("concat", spare, flat(emit, source), axis=0), counts)
    return emit("where", mask, emit.reshape(picked, dims(result)), x)


def run_numbers(emit: Emitter, ends: Value, total: Dim) -> Value:
    """For each of `total` places, the number of the run that it lies in. `ends` are the places after the runs."""
    marks = _sum_into(emit, emit("fill", shape=ends.dims, value=1, dtype="int64"), ends, total + 1)
    return emit.slice(emit("scan", marks, mode="sum", axis=0), 0, 0, total)


@rule("repeat_interleave")
def _repeat_interleave(
    emit: Emitter, *, repeats: Any, self: Value | None = None, dim: int | None = None, result: TensorType, **_: Any
) -> Value:
    x = self and (flat(emit, self) if dim is None else self)
    axis = (dim or 0) % len(dims(result))
    if x is not None and not isinstance(repeats, Value):
        copies = emit("expand", emit.unsqueeze(x, [axis + 1]), shape=(repeats, *x.dims[axis + 1 :]))
        return emit.reshape(copies, dims(result))
    if not is_static(result.shape):
        return emit.opaque("repeat_interleave", list(operands([self, repeats])), [result])[0]
    repeats = repeats if x is None else emit("expand", flat(emit, repeats), shape=(x.dims[axis],))
    sources = run_numbers(emit, emit("scan", repeats, mode="sum", axis=0), dims(result)[axis])
    return sources if x is None else emit("gather", x, sources, axis=axis)


@rule("_embedding_bag _embedding_bag_forward_only")
def _embedding_bag(
    emit: Emitter,
    weight: Value,
    indices: Value,
    offsets: Value,
    *,
    mode: int = 0,
    per_sample_weights: Value | None = None,
    include_last_offset: bool = False,
    padding_idx: int | None = None,
    results: Sequence[TensorType],
) -> Sequence[Value]:
    """`mode` is 0 for the sum of each bag, 1 for its mean and 2 for its maximum. An empty bag gives zeros."""
    if indices.rank != 1 or offsets.rank != 1:  # a Variable tree has lost them
        return emit.opaque("embedding_bag", [weight, indices, offsets], results, flops=indices.size * weight.dims[1])
    count = dims(results[0])[0]
    bags = run_numbers(emit, emit.slice(offsets, 0, 1, None), indices.size)
    if padding_idx is not None and padding_idx >= 0:
        bags = emit("where", emit("equal", indices, padding_idx), count, bags)
    rows = emit("gather", weight, indices)
    if per_sample_weights:
        rows = emit("mul", rows, emit.unsqueeze(per_sample_weights, [1]))

    def by_bag(values: Value, reduction: str = "add", start: float = 0) -> Value:
        """What belongs to no bag goes to a spare one at the end."""
        return emit.slice(_sum_into(emit, values, bags, count + 1, reduction, start), 0, 0, count)

    if mode == 0:
        return [by_bag(rows)]
    sizes = by_bag(emit("fill", shape=(indices.size, 1), value=1, dtype=weight.dtype))
    if mode == 1:
        return [emit("div", by_bag(rows), emit("max", sizes, 1))]
    return [emit("where", emit("greater", sizes, 0), by_bag(rows, "max", float("-inf")), 0)]


@rule("embedding_bag")
@wraps(_embedding_bag)
def _public_embedding_bag(emit: Emitter, weight: Value, *args: Value, **how: Any) -> Sequence[Value]:
    """A negative `padding_idx` counts from the end here. For the kernels above, -1 says that there is none."""
    if (how.get("padding_idx") or 0) < 0:
        how["padding_idx"] += weight.dims[0]
    return _embedding_bag(emit, weight, *args, **how)


@rule("_grouped_mm")
def _grouped_mm(emit: Emitter, a: Value, b: Value, *, offs: Value | None = None, result: TensorType) -> Value:
    """In a mixture of experts, the rows of `a` are sorted by their expert, and `offs` has the end of each run."""
    if a.rank == b.rank == 3:
        return emit("matmul", a, b)
    if offs and (a.rank, b.rank) == (2, 3):
        experts = emit("clip", run_numbers(emit, offs, a.dims[0]), max=b.dims[0] - 1)
        return emit("einsum", a, emit("gather", b, experts), equation="mk,mkn->mn")
    macs = _grouped_macs(Value(*result), a, b)
    return emit.opaque("grouped_mm", list(operands([a, b, offs])), [result], macs=macs)[0]


def _grouped_macs(out: Value, a: Value, b: Value, *_: Value) -> Dim:
    """Two matrices share their inner axis among the groups. Otherwise each result element takes a whole one."""
    return (a.dims[0] * b.dims[1] if a.rank == b.rank == 2 else out.size) * a.dims[-1]


counted("_scaled_grouped_mm _scaled_grouped_mm_v2", macs=_grouped_macs)
OPS.add(
    {"bucketize": lambda emit, x, bounds, *, right=False, out_int32=False: _places(emit, bounds, _as_tensor(x), right)}
)
