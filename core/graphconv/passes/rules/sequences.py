"""Passes on batches of sequences.

Where their lengths differ, PyTorch sorts the batch, packs it, runs a layer on it, and then unpacks and unsorts the
result. These passes leave what the other frameworks have: one recurrent layer with a mask.
"""

from collections.abc import Sequence

from graphconv.ir import Step, Value, product
from graphconv.ops import literal, replaced
from graphconv.ops.kinds.layers.recurrent import RECURRENT_MASK
from graphconv.passes.constants import literal_array
from graphconv.passes.engine import Replacement, Rewriter, rewrites
from graphconv.passes.matching import filler, is_elementwise

_FARTHEST = 48
"""How many steps may lie between the sorting of a batch and its unsorting."""


def _packing(rw: Rewriter, rows: Value, batch_sizes: Value | None = None) -> Step | None:
    """The `pack` that makes `rows`, if `batch_sizes` go with them."""
    pack = rw.made_by(rows, "pack")
    if pack is None or rows is not pack.outputs[0]:
        return None
    if batch_sizes is None:
        return pack
    other = rw.made_by(batch_sizes, "pack")
    return pack if other and batch_sizes is other.outputs[1] and other.reads[1] is pack.reads[1] else None


def _within(rw: Rewriter, lengths: Value, x: Value) -> Value:
    """[steps, batch]: whether each step of `x` lies within its sequence."""
    times = rw("range", start=0, stop=x.dims[0], step=1, dtype=lengths.dtype)
    return rw("less", rw.unsqueeze(times, [1]), lengths)


@rewrites("packed_recurrent")
def packed_as_masked(rw: Rewriter, step: Step, rows: Value, batch_sizes: Value, *others: Value | None) -> Replacement:
    """A layer on packed sequences works on the padded ones, and the packing comes after it."""
    pack = _packing(rw, rows, batch_sizes)
    if pack is None:
        return None
    x, lengths = pack.reads
    absent = [None] * (RECURRENT_MASK - 1 - len(others))
    every, *last = rw.several("recurrent", x, *others, *absent, lengths, **step.attrs)
    return [rw.again(pack, every, lengths), *last]


@rewrites("concat")
def concat_before_pack(rw: Rewriter, step: Step, *parts: Value) -> Replacement:
    """Packed sequences of the same lengths, such as a layer's two directions, are joined while they are padded."""
    packs = [pack for part in parts if (pack := _packing(rw, part))]
    if step.attrs["axis"] == 0 or len(packs) < len(parts):
        return None
    if len({(pack.reads[0].dims[0], pack.reads[1]) for pack in packs}) > 1:
        return None
    joined = rw("concat", *(pack.reads[0] for pack in packs), axis=step.attrs["axis"] + 1)
    return rw.again(packs[0], joined, packs[0].reads[1])


def _is_padded_with_zeros(rw: Rewriter, x: Value, lengths: Value) -> bool:
    concat = rw.made_by(x, "concat")
    parts = concat.reads if concat and concat.attrs["axis"] == 2 else [x]
    layers = [rw.made_by(part, "recurrent") for part in parts]
    return all(
        each and each.inputs[RECURRENT_MASK:] == (lengths,) and not each.attrs["repeats_output"] for each in layers
    )


@rewrites("unpack")
def drop_packing(rw: Rewriter, step: Step, rows: Value, batch_sizes: Value) -> Replacement:
    """Packing and unpacking only replace the padding, and set how much of it there is."""
    pack = _packing(rw, rows, batch_sizes)
    if pack is None:
        return None
    x, lengths = pack.reads
    padding, steps = step.attrs["padding"], step.attrs["steps"]
    if padding != 0 or not _is_padded_with_zeros(rw, x, lengths):
        is_inside = rw.unsqueeze(_within(rw, lengths, x), range(2, x.rank))
        x = rw("where", is_inside, x, literal(padding, x.dtype))
    if step.attrs["to_longest"]:
        longest = rw("reduce", lengths, mode="max")
        x = rw("slice_by", x, literal(0, longest.dtype), longest, axis=0, length=steps)
    else:
        x = rw("pad", x, pads=[(0, steps - x.dims[0]), *[(0, 0)] * (x.rank - 1)], value=padding)
    return [x, rw.cast(lengths, "int64")]


@rewrites("recurrent")
def lengths_as_mask(rw: Rewriter, step: Step, x: Value, *others: Value | None) -> Replacement:
    """Lengths are one way to make a mask."""
    lengths = step.inputs[RECURRENT_MASK] if len(step.inputs) > RECURRENT_MASK else None
    if lengths is None or lengths.rank != 1:
        return None
    cast = rw.made_by(lengths, "cast")
    if cast and {cast.reads[0].dtype, lengths.dtype} == {"int32", "int64"}:  # a length is the same in both
        lengths = cast.reads[0]
    return rw.several("recurrent", x, *others[:-1], _within(rw, lengths, x), **step.attrs)


def _whole_sort(rw: Rewriter, value: Value, port: int) -> Step | None:
    """The sort of a whole vector that gives `value`: as its elements at port 0, or as their places at port 1."""
    sort = rw.made_by(value, "top_k")
    return sort if sort and value is sort.outputs[port] and sort.reads[0].dims == (sort.attrs["k"],) else None


def _sort_undone_by(rw: Rewriter, places: Value) -> Step | None:
    """The sort whose order `places` are the inverse of. Sorting that order gives them, and so does scattering by it."""
    if (second := _whole_sort(rw, places, port=1)) and not second.attrs["largest"]:
        return _whole_sort(rw, second.reads[0], port=1)
    scatter = rw.made_by(places, "scatter_elements")
    if scatter is None or scatter.attrs["reduction"] != "none":
        return None
    _, order, counts = scatter.reads
    return _whole_sort(rw, order, port=1) if order.shape == places.shape and _counts_up(rw, counts) else None


def _counts_up(rw: Rewriter, value: Value) -> bool:
    """Whether it holds 0, 1, 2 and so on."""
    if counting := rw.made_by(value, "range"):
        return (counting.attrs["start"], counting.attrs["step"]) == (0, 1)
    array = literal_array(value)
    return array is not None and array.tolist() == list(range(array.size))


def _batch_axes(step: Step, result: Value, axis: int) -> Sequence[int | None] | None:
    """If the step treats each place along an axis of its result alone, the axis that each input has for those places.

    An input that all places share has None.
    """
    if is_elementwise(step.kind) and "axis" not in step.attrs:
        axes = [axis - result.rank + x.rank for x in step.reads]
        return [own if own >= 0 and x.dims[own] != 1 else None for own, x in zip(axes, step.reads, strict=True)]
    x, shared = step.reads[0], [None] * (len(step.inputs) - 1)
    if step.kind == "transpose":
        return [step.attrs["perm"][axis]]
    if step.kind == "reshape":
        wanted = product(result.dims[:axis]), result.dims[axis]
        return next(([own] for own in range(x.rank) if (product(x.dims[:own]), x.dims[own]) == wanted), None)
    if step.kind == "concat" and step.attrs["axis"] != axis:
        return [axis] * len(step.inputs)
    if step.kind in ("slice", "slice_by") and step.attrs["axis"] != axis:
        return [axis, *shared]
    if step.kind == "pad" and not any(step.attrs["pads"][axis]):
        return [axis]
    if step.kind == "linear" and axis < result.rank - 1:
        return [axis, *shared]
    if step.kind == "gather" and step.attrs["axis"] == 0 and axis < step.reads[1].rank:
        return [None, axis]
    if step.kind == "recurrent" and axis == result.rank - 2:
        of_x, of_weights, of_states, of_mask = 1, [None] * 4, [0, 0], step.reads[-1].rank - 1
        return [of_x, *of_weights, *of_states, None, of_mask][: len(step.inputs)]
    return None


class _Unsorter:
    """Emits again what was computed on a sorted batch, now on the batch as it was."""

    def __init__(self, rw: Rewriter, sort: Step) -> None:
        self._rw, self._sort = rw, sort
        self._found: dict[tuple[Value, int], Value | None] = {}

    def unsorted(self, value: Value, axis: int, depth: int = 0) -> Value | None:
        if (value, axis) not in self._found:
            self._found[value, axis] = self._emit_again(value, axis, depth) if depth < _FARTHEST else None
        return self._found[value, axis]

    def _emit_again(self, value: Value, axis: int, depth: int) -> Value | None:
        rw, (elements, order) = self._rw, self._sort.outputs
        if value is elements:
            return self._sort.reads[0]
        if filler(rw, value) is not None:
            return value
        step = rw.producer(value)
        if step is None or not step.reads or rw.made_by(value, step.kind) is None:
            return None
        if step.kind == "gather" and step.reads[1] is order and step.attrs["axis"] == axis:
            return step.reads[0] if step.reads[0].shape == value.shape else None
        axes = _batch_axes(step, value, axis)
        if axes is None:
            return None
        inputs = []
        for x, own in zip(step.inputs, axes, strict=True):
            inputs.append(x if x is None or own is None else self.unsorted(x, own, depth + 1))
            if x is not None and inputs[-1] is None:
                return None
        with rw.standing_for(step):
            return rw.several(step.kind, *inputs, **step.attrs)[step.outputs.index(value)]


@rewrites("gather")
def drop_sorting(rw: Rewriter, step: Step, x: Value, places: Value) -> Replacement:
    """A batch is sorted by length, and put back in its order after steps that treat each sequence alone."""
    sort = _sort_undone_by(rw, places)
    return _Unsorter(rw, sort).unsorted(x, step.attrs["axis"]) if sort and x.shape == step.outputs[0].shape else None


@rewrites("reduce")
def reduce_before_sort(rw: Rewriter, step: Step, x: Value) -> Replacement:
    """The largest element is the same in any order."""
    sort = _whole_sort(rw, x, port=0)
    return rw.again(step, sort.reads[0]) if sort and step.attrs["mode"] == "max" else None


def _before_reshapes(rw: Rewriter, value: Value) -> Value:
    while view := rw.made_by(value, "reshape"):
        value = view.reads[0]
    return value


@rewrites("where")
def zeros_into_recurrent(rw: Rewriter, step: Step, condition: Value, x: Value, other: Value) -> Replacement:
    """A layer whose masked outputs are set to zero gives those zeros itself."""
    layer = rw.made_by(x, "recurrent")
    if layer is None or x is not layer.outputs[0] or len(layer.inputs) <= RECURRENT_MASK or filler(rw, other) != 0:
        return None
    mask = layer.reads[-1]
    is_by_step = mask.rank == 2 and condition.shape == (*mask.dims, 1)
    if not is_by_step or _before_reshapes(rw, condition) is not _before_reshapes(rw, mask):
        return None
    rw.absorb(layer)
    return rw.again(layer, *layer.inputs, repeats_output=False)


def _ends_in_its_last_output(layer: Step) -> bool:
    """Whether a recurrent layer's last h is also the last of its outputs."""
    has_no_mask = len(layer.inputs) <= RECURRENT_MASK
    return not layer.attrs["reverse"] and (has_no_mask or (layer.attrs["repeats_output"] and not layer.inputs[5]))


def _one_place(rw: Rewriter, value: Value) -> tuple[Value, int, int] | None:
    """`x`, `axis` and `place`, if `value` is that place along that axis of `x`, in any shape."""
    value = _before_reshapes(rw, value)
    layer = rw.made_by(value, "recurrent")
    if layer and value is layer.outputs[1] and _ends_in_its_last_output(layer):
        steps = layer.outputs[0].dims[0]
        return (layer.outputs[0], 0, steps - 1) if isinstance(steps, int) else None
    part = rw.made_by(value, "slice")
    if part is None or part.outputs[0].dims[part.attrs["axis"]] != 1 or not isinstance(part.attrs["start"], int):
        return None
    return part.reads[0], part.attrs["axis"], part.attrs["start"]


@rewrites("concat")
def join_time_steps(rw: Rewriter, step: Step, *parts: Value) -> Replacement:
    """The steps of a sequence that were taken one by one, and are stacked again in their order or backwards."""
    axis = step.attrs["axis"]
    found = [each for part in parts if part.dims[axis] == 1 and (each := _one_place(rw, part))]
    if len(parts) < 2 or len(found) < len(parts) or len({(x, time_axis) for x, time_axis, _ in found}) > 1:
        return None
    (x, time_axis, _), places = found[0], [place for _, _, place in found]
    forwards = list(range(min(places), min(places) + len(places)))
    if places not in (forwards, forwards[::-1]) or min(places) < 0:
        return None
    x = rw.slice(x, time_axis, forwards[0], forwards[-1] + 1)
    x = rw.move_axis(x if places == forwards else rw.flip(x, [time_axis]), time_axis, 0)
    return rw.move_axis(rw.reshape(x, (len(parts), *replaced(parts[0].dims, axis))), 0, axis)
