"""Passes that merge reshapes and transposes, and move them towards the outputs until they cancel."""

from collections.abc import Sequence
from typing import Any

from graphconv.ir import Shape, Step, Value, product
from graphconv.passes.constants import is_constant
from graphconv.passes.engine import Replacement, Rewriter, rewrites
from graphconv.passes.layout import Layout, channel_moves, inverse
from graphconv.passes.matching import is_elementwise
from graphconv.passes.views import emit_moves, fewest_moves, view_step, view_through


@rewrites("reshape", "transpose")
def merge_views(rw: Rewriter, step: Step, x: Value) -> Replacement:
    """A run of reshapes and transposes that fewer steps can do."""
    before = view_step(rw, x)
    if before is None:
        return None
    if step.kind == before.kind == "reshape":
        rw.absorb(before)
        return rw.reshape(before.reads[0], step.outputs[0].dims)
    if step.kind == before.kind == "transpose":
        rw.absorb(before)
        return rw.transpose(before.reads[0], [before.attrs["perm"][axis] for axis in step.attrs["perm"]])
    view = view_through(rw, step)
    numbers = view.stand_ins.numbers
    moves = fewest_moves(view.layout, numbers(view.source.dims), numbers(step.outputs[0].dims))
    if len(moves) >= len(view.steps):
        return None
    rw.absorb(*view.steps)
    return emit_moves(rw, view.source, moves, view.stand_ins)


def _channel_move(rw: Rewriter, value: Value) -> Step | None:
    """The transpose that makes `value`, if it puts the channels last or first."""
    step = rw.made_by(value, "transpose")
    return step if step and step.attrs["perm"] in channel_moves(value.rank) else None


def _can_move_back(rw: Rewriter, value: Value, perm: Sequence[int]) -> bool:
    """Whether undoing the transposition `perm` on `value` adds no work, and spoils no weight's layout."""
    long_axes = sum(dim != 1 for dim in value.dims)
    if is_constant(value):
        return long_axes <= 1 or not value.is_weight
    move = rw.made_by(value, "transpose")
    if move and move.attrs["perm"] == perm:
        return True
    shape = (1,) * (len(perm) - value.rank) + value.dims
    order = [axis for axis in inverse(perm) if shape[axis] != 1]
    return order == sorted(order) or rw.already_has("transpose", value, perm=inverse(perm))


def _moved_back(rw: Rewriter, value: Value, perm: Sequence[int]) -> Value:
    if not value.rank:
        return value
    move = rw.made_by(value, "transpose")
    if move and move.attrs["perm"] == perm:
        return move.reads[0]
    shape = (1,) * (len(perm) - value.rank) + value.dims
    order = [axis for axis in inverse(perm) if shape[axis] != 1]
    if order == sorted(order):
        return rw.reshape(value, [shape[axis] for axis in inverse(perm)])
    return rw.transpose(rw.reshape(value, shape), inverse(perm))


def _moved_attributes(step: Step, perm: Sequence[int]) -> dict[str, Any]:
    """The attributes of `step` for its input as it was before the transposition `perm`."""
    changes: dict[str, Any] = {}
    for key, setting in step.attrs.items():
        if key == "axis":
            changes[key] = perm[setting]
        elif key == "axes":
            changes[key] = tuple(sorted(perm[axis] for axis in setting))
        elif key in ("pads", "sizes", "scales", "repeats") and setting is not None:
            changes[key] = tuple(setting[axis] for axis in inverse(perm))
    return changes


_ALONG_AXES = ("concat", "pad", "slice", "resize", "tile", "softmax", "log_softmax", "reduce")


@rewrites(is_elementwise, *_ALONG_AXES)
def sink_transpose(rw: Rewriter, step: Step, *inputs: Value) -> Replacement:
    """A step on tensors whose channels were moved works where they were, and the move comes after it."""
    rank = max(value.rank for value in inputs)
    move = next((found for value in inputs if value.rank == rank and (found := _channel_move(rw, value))), None)
    if move is None:
        return None
    perm = move.attrs["perm"]
    if not all(_can_move_back(rw, value, perm) for value in inputs):
        return None
    with rw.standing_for(move):
        sources = [_moved_back(rw, value, perm) for value in inputs]
    changes = _moved_attributes(step, perm)
    result = rw.again(step, *sources, **changes)
    if result.rank < rank:  # A reduction has dropped axes.
        left = [axis for axis in perm if axis not in changes["axes"]]
        perm = [sorted(left).index(axis) for axis in left]
    with rw.standing_for(move):
        return rw.transpose(result, perm)


_INTO_BLOCKS = (0, 1, 3, 4, 2)
"""The transposition in NCHW4 and its like, whose tensors are [batch, channels / block, height, width, block]."""


def _blocking(rw: Rewriter, value: Value) -> Step | None:
    """The transpose that makes `value`, if `value` is an image whose channels were cut into blocks."""
    move = rw.made_by(value, "transpose")
    split = rw.made_by(move.reads[0], "reshape") if move and move.attrs["perm"] == _INTO_BLOCKS else None
    return move if split and split.reads[0].shape == _unblocked_shape(value.dims) else None


def _unblocked_shape(shape: Shape) -> Shape:
    batch, blocks, height, width, block = shape
    return batch, blocks * block, height, width


@rewrites(is_elementwise, "reduce")
def sink_channel_blocks(rw: Rewriter, step: Step, *inputs: Value) -> Replacement:
    """A step on images in a blocked layout works on the plain images, and the blocking comes after it."""
    move = next(filter(None, (_blocking(rw, value) for value in inputs)), None)
    output = step.outputs[0]
    if move is None or output.rank != 5 or not {*step.attrs.get("axes", ())} <= {2, 3}:
        return None
    blocks, block = output.dims[1], output.dims[4]
    for value in inputs:
        has_all_channels = value.rank == 5 and (value.dims[1], value.dims[4]) == (blocks, block)
        if value.size != 1 and not (has_all_channels and (value.dims[2:4] == (1, 1) or _blocking(rw, value))):
            return None

    def unblocked(value: Value) -> Value:
        if value.size == 1:
            return rw.reshape(value, ())
        blocking = _blocking(rw, value)
        return rw.reshape(blocking.reads[0] if blocking else value, _unblocked_shape(value.dims))

    with rw.standing_for(move):
        sources = [*map(unblocked, inputs)]
    result = rw.again(step, *sources)
    with rw.standing_for(move):
        return rw.transpose(rw.unflatten(result, 1, (blocks, block)), _INTO_BLOCKS)


def _merged_rows(rw: Rewriter, value: Value) -> Step | None:
    """The reshape that makes `value`, if it makes a matrix of a tensor by merging all axes but the last."""
    step = rw.made_by(value, "reshape")
    if step is None or value.rank != 2:
        return None
    source = step.reads[0]
    merges = source.rank > 2 and source.dims[-1] == value.dims[-1] and source.dims[0] != value.dims[0]
    return step if merges else None


@rewrites("linear", is_elementwise)
def sink_row_merge(rw: Rewriter, step: Step, x: Value, *others: Value | None) -> Replacement:
    """Exporters flatten the leading axes for a Gemm. A linear layer, and what follows it, needs no such thing."""
    merge = _merged_rows(rw, x)
    if merge is None:
        return None
    if step.kind != "linear" and (x.shape != step.outputs[0].shape or any(each and each.rank > 1 for each in others)):
        return None
    result = rw.again(step, merge.reads[0], *others)
    with rw.standing_for(merge):
        return rw.reshape(result, step.outputs[0].dims)


def _reshaped_inputs(step: Step, shape: Shape) -> list[Shape | None] | None:
    """The shapes that the inputs of `step` need for it to give `shape` directly. None keeps an input as it is."""
    output, first, last = step.outputs[0], step.reads[0], step.reads[-1]
    if step.kind == "linear" and shape[-1:] == output.dims[-1:]:
        return [(*shape[:-1], first.dims[-1]), *[None] * (len(step.inputs) - 1)]
    if step.kind == "gather" and step.attrs["axis"] == 0:
        leading = len(shape) - (first.rank - 1)
        return [None, shape[:leading]] if leading > 0 and shape[leading:] == first.dims[1:] else None
    if step.kind == "matmul" and len(shape) > output.rank > 2 and shape[-2:] == output.dims[-2:]:
        is_batched = first.dims[:-2] == last.dims[:-2] and first.rank == last.rank
        return [(*shape[:-2], *x.dims[-2:]) for x in (first, last)] if is_batched else None
    return None


@rewrites("reshape")
def drop_reshapes_around(rw: Rewriter, step: Step, y: Value) -> Replacement:
    """Leading axes that are merged before a linear layer, a lookup or a batched product, and split again after it."""
    layer = rw.made_by(y, "linear", "gather", "matmul")
    shapes = _reshaped_inputs(layer, step.outputs[0].dims) if layer and rw.is_private(y) else None
    if layer is None or shapes is None:
        return None
    pairs = list(zip(layer.reads, shapes, strict=True))
    if not all(shape is None or rw.made_by(x, "reshape", "reduce") for x, shape in pairs):
        return None
    inputs = [x if shape is None else rw.reshape(x, shape) for x, shape in pairs]
    rw.absorb(layer)
    return rw.again(layer, *inputs)


@rewrites("linear")
def order_into_weight(rw: Rewriter, step: Step, x: Value, weight: Value, *bias: Value | None) -> Replacement:
    """Reordering a linear layer's features, as flattening a channels-last tensor does, reorders its weight instead."""
    last = rw.made_by(x, "reshape")
    if last is None or not is_constant(weight):
        return None
    view = view_through(rw, last)
    rows, features = view.stand_ins.numbers((product(x.dims[:-1]), x.dims[-1]))
    shape, perm = view.layout
    if not view.layout.moves or (rows != 1 and (perm[0] != 0 or shape[0] % rows)):
        return None
    undo = Layout((shape[0] // rows, *shape[1:]), perm).inverse
    columns = rw.reshape(weight, (weight.dims[0], *undo.shape))
    columns = rw.transpose(columns, (0, *(axis + 1 for axis in undo.perm)))
    reordered = rw.reshape(columns, (weight.dims[0], features))
    with rw.standing_for(last):
        flat = rw.reshape(view.source, x.dims)
    return rw.again(step, flat, reordered, *bias)
