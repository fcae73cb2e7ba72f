"""Writers for slices, lookups and writes at indices."""

from collections.abc import Sequence
from typing import Any

from graphconv.export.table import require
from graphconv.export.to_torch.syntax.code import Line, Node, Setting, Text, call, method, text
from graphconv.export.to_torch.writers.table import (
    WRITERS,
    Helper,
    as_number,
    dim_of,
    dtype_unless,
    fit_a_layer,
    layer,
    setting,
    with_weights,
)
from graphconv.ir import Dim, Step, Symbol, Value, at_least, is_static, maximum, minimum
from graphconv.passes.constants import literal_array

_WHOLE_AXIS = text(":")
_SCATTER_REDUCTIONS = {"add": "sum", "mul": "prod", "max": "amax", "min": "amin"}
_TAKE_NO_NEGATIVES = ("gather", "scatter", "scatter_add", "scatter_reduce")
_FROM_THE_FRONT = Helper(
    "from_the_front",
    """def from_the_front(index, length):
    return torch.where(index < 0, index + length, index)""",
)

WRITERS.add(
    {
        "compress": lambda step, x, mask: text("{}[{}]", x, mask),
        "nonzero": lambda step, x: text("{}.T", method(x, "nonzero")),
    }
)


def _subscript(x: Value, entries: dict[int, Node]) -> Text:
    """`x[...]`, with an entry for some of its axes."""
    if not entries:
        return text("{}", x)
    first, last = min(entries), max(entries)
    is_at_the_end = first > 1 and last == x.rank - 1
    parts = [entries.get(axis, _WHOLE_AXIS) for axis in range(first if is_at_the_end else 0, last + 1)]
    return text(f"{{}}[{'..., ' if is_at_the_end else ''}{', '.join(['{}'] * len(parts))}]", x, *parts)


@WRITERS.rule("index")
def _advanced_index(step: Step, x: Value, *indices: Value | None) -> Node:
    given = {axis: index for axis, index in enumerate(indices) if index}
    are_adjacent = max(given) - min(given) + 1 == len(given)
    has_scalar = any(index.rank == 0 for index in given.values())
    require(are_adjacent or not has_scalar, "PyTorch orders the axes otherwise where one index is a scalar")
    return _subscript(x, {axis: as_number(index, "index", 0) or index for axis, index in given.items()})


def _bound(bound: Dim | None, length: Dim, name: str) -> Node:
    """A bound as a person writes it: counted from the end where that is plainer, and without what keeps it within."""
    if isinstance(bound, Symbol):
        numbers = _small_numbers(bound, length)
        bound = next((each for each in numbers if _position(each, length) == bound), bound)
    return text("") if bound is None else setting(bound, name)


def _small_numbers(bound: Symbol, length: Dim) -> list[int]:
    from_the_end = bound - length
    return [from_the_end] if isinstance(from_the_end, int) else [sign * n for n in range(1, 9) for sign in (1, -1)]


def _position(bound: int, length: Dim) -> Dim:
    return minimum(bound, length) if bound >= 0 else maximum(length + bound, 0)


def _range_of(length: Dim, start: Dim | None, stop: Dim | None, step: int) -> Node:
    require(step > 0, "PyTorch slices only forwards")
    bounds = (
        _bound(None if start == 0 else start, length, "start"),
        _bound(None if stop == length else stop, length, "stop"),
    )
    return text("{}:{}", *bounds) if step == 1 else text("{}:{}:{}", *bounds, step)


@WRITERS.rule("slice")
def _slice(step_: Step, x: Value, axis: int, start: Dim | None, stop: Dim | None, step: int) -> Node:
    starts_at_the_end = start is None or start == -1 or at_least(start + 1, x.dims[axis])
    if step == -1 and stop is None and starts_at_the_end:
        return method(x, "flip", dim_of(x, axis))
    return _subscript(x, {axis: _range_of(x.dims[axis], start, stop, step)})


@WRITERS.rule("torch.subscript")
def _slices(step: Step, x: Value, entries: Sequence[tuple[int, Any]]) -> Node:
    """Each entry is an axis with either its start, stop and step, or the one index that it is read at."""
    spelled = {
        axis: _range_of(x.dims[axis], *entry) if isinstance(entry, tuple) else _index(entry, x.dims[axis])
        for axis, entry in entries
    }
    return _subscript(x, spelled)


def _index(index: Dim, length: Dim) -> Node:
    return -1 if index == length - 1 and index != 0 else _bound(index, length, "index")


@WRITERS.rule("torch.split")
def _split(step: Step, x: Value, axis: int) -> list[Line]:
    sizes = [value.dims[axis] for value in step.outputs]
    if len(set(sizes)) == 1:
        return [Line(step.outputs, method(x, "chunk", len(sizes), dim=dim_of(x, axis)))]
    return [Line(step.outputs, method(x, "split", [setting(size, "size") for size in sizes], dim=dim_of(x, axis)))]


@WRITERS.rule("slice_by")
def _slice_by(step_: Step, x: Value, start: Value, stop: Value, axis: int, step: int, **_: Any) -> Node:
    require(step > 0, "PyTorch slices only forwards")
    bounds = [as_number(bound, "bound", 1) or call("int", bound) for bound in (start, stop)]
    return _subscript(x, {axis: text("{}:{}", *bounds) if step == 1 else text("{}:{}:{}", *bounds, step)})


@WRITERS.rule("set_slice")
def _set_slice(step_: Step, x: Value, update: Value, axis: int, start: Any, stop: Any, step: int) -> list[Line]:
    (copy,) = step_.outputs
    place = _subscript(copy, {axis: _range_of(x.dims[axis], start, stop, step)})
    return [Line(copy, method(x, "clone"), stands_alone=True), Line(None, text("{} = {}", place, update))]


@WRITERS.rule("gather")
def _gather(step: Step, x: Value, indices: Value, axis: int) -> Node:
    if axis == 0 and x.rank == 2 and fit_a_layer(x) and is_static(x.shape):
        sizes = Setting(x.dims[0], "num_embeddings"), Setting(x.dims[1], "features")
        return call(with_weights(layer("Embedding", "embed", *sizes, dtype=dtype_unless(x.dtype)), weight=x), indices)
    return _subscript(x, {axis: as_number(indices, "index", 0) or indices})


def _from_the_front(step: Step, x: Value, indices: Value, axis: int) -> Node:
    """`gather` and `scatter` take no index that counts from the end, so a net that called them has none."""
    array = literal_array(indices)
    was_pytorchs = bool(step.nodes) and all(node.op.removesuffix("_") in _TAKE_NO_NEGATIVES for node in step.nodes)
    if was_pytorchs or (array is not None and (array >= 0).all()):
        return indices
    return call(_FROM_THE_FRONT, indices, text(f"{{}}.shape[{axis}]", x))


@WRITERS.rule("gather_elements")
def _gather_elements(step: Step, x: Value, indices: Value, axis: int) -> Node:
    return method(x, "gather", dim_of(x, axis), _from_the_front(step, x, indices, axis))


@WRITERS.rule("scatter_elements")
def _scatter_elements(step: Step, x: Value, indices: Value, updates: Value, axis: int, reduction: str) -> Node:
    require(updates.rank == indices.rank, "PyTorch takes one update for each index")
    arguments = dim_of(x, axis), _from_the_front(step, x, indices, axis), updates
    if reduction in ("none", "add"):
        return method(x, "scatter" if reduction == "none" else "scatter_add", *arguments)
    return method(x, "scatter_reduce", *arguments, _SCATTER_REDUCTIONS[reduction])


@WRITERS.rule("index_put")
def _index_put(step: Step, x: Value, updates: Value, *indices: Value | None, reduction: str) -> Node:
    require(all(indices) and reduction in ("none", "add"), "index_put takes the first axes, and can only add")
    return method(x, "index_put", tuple(indices), updates, accumulate=reduction == "add" or None)
