"""Ops that cut tensors or pad them. Their bounds may be numbers, open dimensions or data."""

from graphconv.convert import UNKNOWN, Dim, Emitter, Value, axis_of, items, literal
from graphconv_onnx.ops.call import CONTRIB, Call, Results, rule
from graphconv_onnx.ops.standard.indexing import positions
from graphconv_onnx.ops.standard.layout import all_known

_NO_END = (2**31 - 1, 2**63 - 1)
"""onnxruntime reads these as "to the end", whichever way the slice runs."""


def entry(emit: Emitter, vector: Value, index: int) -> Value:
    """One element of a vector of sizes, as a scalar."""
    return emit.select(emit.flatten(emit.cast(vector, "int64")), 0, index)


@rule("Slice", "DynamicSlice")
def _slice(op: Call) -> Value:
    emit, x, starts, ends = op.emit, op[0], op.sizes("starts", 1), op.sizes("ends", 2)
    axes = op.integers("axes", 3) or range(len(starts))
    steps = op.integers("steps", 4) or [1] * len(starts)
    op.require(len(axes) == len(starts) == len(ends) == len(steps), "it needs as many bounds as axes")
    for index, (axis, start, end, step) in enumerate(zip(axes, starts, ends, steps, strict=True)):
        if not all_known((start, end)):
            op.require(step != 0 and x.rank > 0, "it has the step 0, or slices a scalar")
            first, last = entry(emit, op[1], index), entry(emit, op[2], index)
            if step < 0:
                first = emit("max", first, emit("neg", entry(emit, emit("shape", x), axis)))
                last = literal(-_NO_END[-1]) if end in _NO_END else last
            x = emit("slice_by", x, first, last, axis=axis, step=step)
        elif step < 0:
            x = _backwards(emit, x, axis, start, end, step)
        else:
            x = emit.slice(x, axis, start, end, step)
    return x


def _backwards(emit: Emitter, x: Value, axis: int, start: Dim, end: Dim, step: int) -> Value:
    length = x.dims[axis_of(axis, x.rank)] if x.rank else 0
    if isinstance(start, int) and isinstance(length, int):
        start = max(start, -length)  # where Python would take nothing, ONNX starts at the first element
    return emit.slice(x, axis, start, None if end in _NO_END else end, step)


@rule("Split")
def _split(op: Call) -> Results:
    emit, x, count = op.emit, op[0], len(op.outputs)
    op.require(x.rank > 0 and count > 0, "it has nothing to split")
    axis = axis_of(op.get("axis", 0), x.rank)
    op.ignore("num_outputs")
    if op.optional(1) is None and not op.get("split"):
        length = x.dims[axis]
        part = (length + count - 1) // count
        return emit.split(x, axis, [part] * (count - 1) + [length - part * (count - 1)])
    op.require(op.optional(1) is None or op[1].size == count, "it needs one size per output")
    sizes = op.sizes("split", 1)
    if all_known(sizes):
        return emit.split(x, axis, sizes)
    starts, ends = (emit("scan", op[1], axis=0, exclusive=exclusive) for exclusive in (True, False))
    return [emit("slice_by", x, entry(emit, starts, i), entry(emit, ends, i), axis=axis) for i in range(count)]


@rule("Crop")
def _crop(op: Call) -> Value:
    """The border is left, top, right and bottom. A `scale` gives the height and width in place of the last two."""
    x, border, size = op.ranked(0, 4), op.need("border"), op.get_list("scale", int)
    op.require(len(border) == 4 and len(size) in (0, 2), "its border or its scale has the wrong length")
    left, top, right, bottom = border
    height, width = size or (x.dims[2] - top - bottom, x.dims[3] - left - right)
    return op.emit.slice(op.emit.slice(x, 2, top, top + height), 3, left, left + width)


@rule("Pad", f"{CONTRIB}Pad")
def _pad(op: Call) -> Value:
    """The amounts are those before each axis, then those after each."""
    emit, x, amounts = op.emit, op[0], op.sizes("paddings" if op.opset < 2 else "pads", 1)
    axes = [axis_of(axis, x.rank) for axis in op.integers("axes", 3) or range(x.rank)]
    op.require(len(amounts) == 2 * len(axes), "it needs two amounts per axis")
    mode = op.choice("mode", "constant", "reflect", "edge", "wrap")
    pads: list[tuple[Dim, Dim]] = [(0, 0)] * x.rank
    for index, axis in enumerate(axes):
        pads[axis] = amounts[index], amounts[index + len(axes)]

    def padded(x: Value, value: float) -> Value:
        if all_known(amounts):
            return emit("pad", x, pads=pads, mode=mode, value=value)
        shape = [size + low + high for size, (low, high) in zip(x.dims, pads, strict=True)]
        return emit("pad_by", x, _pairs_per_axis(emit, op[1], axes, x.rank), mode=mode, value=value, shape=shape)

    filler = op.optional(2)
    if filler is None or filler.size == 0 or mode != "constant":
        return padded(x, op.get_number("value", 0.0))
    if filler.const is not None and filler.const.dtype != object:
        return padded(x, items(filler)[0])
    is_inside = padded(emit("fill", shape=x.dims, value=True, dtype="bool"), False)
    return emit("where", is_inside, padded(x, 0), emit.reshape(filler, ()))


def _pairs_per_axis(emit: Emitter, amounts: Value, axes: list[int], rank: int) -> Value:
    """[rank, 2], with zeros for the axes that are not named."""
    pairs = emit.transpose(emit.reshape(amounts, (2, len(axes))), (1, 0))
    if axes == list(range(rank)):
        return pairs
    zeros = emit("fill", shape=(1, 2), value=0, dtype=amounts.dtype)
    rows = [
        emit.slice(pairs, 0, axes.index(axis), axes.index(axis) + 1) if axis in axes else zeros for axis in range(rank)
    ]
    return emit("concat", *rows, axis=0)


@rule("Trilu", f"{CONTRIB}Trilu")
def _trilu(op: Call) -> Value:
    emit, x, is_upper = op.emit, op[0], bool(op.get("upper", 1))
    op.require(x.rank >= 2, "its input is no matrix")
    offset = 0 if op.optional(1) is None else op.size("k", 1)
    if offset is not UNKNOWN:
        return emit("trilu", x, upper=is_upper, k=offset)
    rows, columns = (positions(emit, size) for size in x.dims[-2:])
    diagonals = emit("sub", columns, emit.unsqueeze(rows, [1]))
    kept = emit("greater_equal" if is_upper else "less_equal", diagonals, entry(emit, op[1], 0))
    return emit("where", kept, x, emit("fill", shape=(), value=0, dtype=x.dtype))
