"""Passes that undo the detours of exporters, so that an exported net reads as its author wrote it."""

from graphconv.ir import Step, Value, is_static
from graphconv.passes.constants import Derived, is_constant, scalar
from graphconv.passes.engine import Replacement, Rewriter, rewrites
from graphconv.passes.layout import factorise, from_digits, inverse
from graphconv.passes.matching import with_constant
from graphconv.passes.rules.spelling import einsum_as_matmul
from graphconv.passes.views import emit_moves, fewest_moves, view_through


@rewrites("transpose")
def pad_after_transpose(rw: Rewriter, step: Step, x: Value) -> Replacement:
    """A channels-last input is padded once its channels are first, where a convolution can take the padding in."""
    pad = rw.made_by(x, "pad")
    if pad is None or not rw.is_private(x):
        return None
    perm = step.attrs["perm"]
    moved = rw.transpose(pad.reads[0], perm)
    with rw.standing_for(pad):
        return rw.again(pad, moved, pads=tuple(pad.attrs["pads"][axis] for axis in perm))


@rewrites("transpose")
def concat_after_transpose(rw: Rewriter, step: Step, x: Value) -> Replacement:
    """A class token joins the patches of an image after these are transposed, and so needs no transposing itself."""
    join = rw.made_by(x, "concat")
    if join is None or not rw.is_private(x):
        return None
    axis, perm = join.attrs["axis"], step.attrs["perm"]
    tokens = [part for part in join.reads if part.dims[axis] == 1 and part.rank == 3]
    if len(tokens) != len(join.reads) - 1 or perm != (0, 2, 1) or axis == 0:
        return None
    parts = [rw.transpose(part, perm) for part in join.reads]
    with rw.standing_for(join):
        return rw.again(join, *parts, axis=inverse(perm)[axis])


@rewrites("reshape")
def stack_as_concat(rw: Rewriter, step: Step, x: Value) -> Replacement:
    """ONNX stacks the two directions of a recurrent layer. Merging that axis with the features is joining them."""
    move = rw.made_by(x, "transpose")
    stack = move and rw.made_by(move.reads[0], "concat")
    if not move or not stack or not rw.is_private(x):
        return None
    axis, shape = stack.attrs["axis"], step.outputs[0].dims
    others = [each for each in range(x.rank) if each != axis]
    if move.attrs["perm"] != (*others[:-1], axis, others[-1]) or shape != (*x.dims[:-2], x.dims[-2] * x.dims[-1]):
        return None
    if any(part.dims[axis] != 1 for part in stack.reads):
        return None
    rw.absorb(stack, move)
    return rw("concat", *(rw.squeeze(part, [axis]) for part in stack.reads), axis=len(shape) - 1)


@rewrites("concat")
def join_directions_first(rw: Rewriter, step: Step, *parts: Value) -> Replacement:
    """Keras puts the batch first in each direction of a recurrent layer. Once, after they are joined, is enough."""
    moves = [
        move for part in parts if (move := rw.made_by(part, "transpose")) and rw.made_by(move.reads[0], "recurrent")
    ]
    if len(moves) != len(parts) or len({move.attrs["perm"] for move in moves}) != 1:
        return None
    perm = moves[0].attrs["perm"]
    return rw.transpose(rw("concat", *(move.reads[0] for move in moves), axis=perm[step.attrs["axis"]]), perm)


@rewrites("linear")
def transpose_after_linear(rw: Rewriter, step: Step, x: Value, *weights: Value | None) -> Replacement:
    """Leading axes that are swapped before a projection are swapped after it, where its heads are rearranged anyway."""
    move, readers = rw.made_by(x, "transpose"), rw.readers(step.outputs[0])
    if move is None or move.attrs["perm"][-1] != x.rank - 1 or {reader.kind for reader in readers} != {"reshape"}:
        return None
    y = rw.again(step, move.reads[0], *weights)
    with rw.standing_for(move):
        return rw.transpose(y, move.attrs["perm"])


@rewrites("transpose")
def transpose_before_linear(rw: Rewriter, step: Step, y: Value) -> Replacement:
    """Leading axes that are swapped after a projection are swapped before it, where its heads are merged anyway."""
    layer, perm = rw.made_by(y, "linear"), step.attrs["perm"]
    merge = layer and rw.made_by(layer.reads[0], "reshape")
    if not layer or not merge or not rw.made_by(merge.reads[0], "transpose"):
        return None
    if perm[-1] != y.rank - 1 or not rw.is_private(y):
        return None
    x = rw.transpose(layer.reads[0], perm)
    with rw.standing_for(layer):
        return rw.again(layer, x, *layer.inputs[1:])


@rewrites("slice")
def split_before_heads(rw: Rewriter, step: Step, x: Value) -> Replacement:
    """Packed queries, keys and values are cut apart first, and then each is split into heads."""
    last = rw.made_by(x, "reshape", "transpose")
    view = last and view_through(rw, last)
    if not view or not rw.made_by(view.source, "linear") or any(reader.kind != "slice" for reader in rw.readers(x)):
        return None
    axis, start, stop = (step.attrs[key] for key in ("axis", "start", "stop"))
    if step.attrs["step"] != 1 or start is None or stop is None or not is_static((start, stop)):
        return None
    *leading, features = source = view.stand_ins.numbers(view.source.dims)
    groups = factorise(view.layout, source, view.stand_ins.numbers(x.dims))
    if groups is None or len(groups[axis]) != 1:
        return None
    (cut,) = groups[axis]
    if cut.axis != len(leading) or cut.size * cut.stride != features:
        return None
    part = rw.slice(view.source, cut.axis, start * cut.stride, stop * cut.stride)
    shape = (*leading, (stop - start) * cut.stride)
    digits = (digit._replace(size=stop - start) if digit == cut else digit for group in groups for digit in group)
    moves = fewest_moves(from_digits(digits, shape), shape, view.stand_ins.numbers(step.outputs[0].dims))
    return emit_moves(rw, part, moves, view.stand_ins)


@rewrites("einsum")
def einsum_as_layer(rw: Rewriter, step: Step, *operands: Value) -> Replacement:
    """Keras writes attention and its projections as einsums. As matrix products, they are recognised."""
    if len(operands) != 2:
        return None
    first, second = operands
    if not (is_constant(second) or rw.made_by(first, "softmax") or _leads_to_softmax(rw, step.outputs[0])):
        return None
    return einsum_as_matmul.apply(rw, step, first, second)


def _leads_to_softmax(rw: Rewriter, value: Value) -> bool:
    """Whether only a scale and a mask lie in between."""
    while len(readers := rw.readers(value)) == 1 and readers[0].kind in ("mul", "div", "add", "where"):
        value = readers[0].outputs[0]
    return [reader.kind for reader in readers] == ["softmax"]


@rewrites("add")
def bias_before_heads(rw: Rewriter, step: Step, *_: Value) -> Replacement:
    """A bias for each head, added after the heads are split, is the bias of the projection."""
    found = with_constant(step)
    split = found and rw.is_private(found[0]) and rw.made_by(found[0], "reshape")
    layer = split and rw.is_private(split.reads[0]) and rw.made_by(split.reads[0], "linear")
    if not found or not layer or len(layer.reads) > 2:
        return None
    heads, bias = found
    if heads.dims[-bias.rank :] != bias.dims or bias.size != layer.outputs[0].dims[-1] or bias.dtype != heads.dtype:
        return None
    rw.absorb(layer)
    return rw.reshape(rw.again(layer, *layer.reads, rw.reshape(bias, (bias.size,))), heads.dims)


def _without_reshapes(value: Value) -> Value:
    while isinstance(value, Derived) and value.step.kind == "reshape":
        value = value.step.reads[0]
    return value


def _derived_by(value: Value, kind: str) -> list[Value]:
    """The inputs of the step behind a derived weight, if it is of that kind."""
    value = _without_reshapes(value)
    return value.step.reads if isinstance(value, Derived) and value.step.kind == kind else []


@rewrites("add")
def name_batch_norm(rw: Rewriter, step: Step, scaled: Value, shift: Value) -> Replacement:
    """TensorFlow's `x * factor + (bias - mean * factor)`, where `factor` is `rsqrt(variance + epsilon) * scale`."""
    product = rw.made_by(scaled, "mul")
    if product is None:
        return None
    x, spread_factor = product.reads
    try:
        bias, scaled_mean = _derived_by(shift, "sub")
        mean, factor = _derived_by(scaled_mean, "mul")
        root, scale = _derived_by(factor, "mul")
        (widened,) = _derived_by(root, "rsqrt")
        variance, small = _derived_by(widened, "add")
    except ValueError:  # One of them is made in another way.
        return None
    vectors, epsilon = (scale, bias, mean, variance), scalar(small)
    if _without_reshapes(spread_factor) is not factor or spread_factor.shape != shift.shape or epsilon is None:
        return None
    if x.rank < 2 or (1,) * (x.rank - shift.rank) + shift.dims != (1, x.dims[1], *[1] * (x.rank - 2)):
        return None
    return rw("batch_norm", x, *vectors, epsilon=epsilon) if all(v.shape == x.dims[1:2] for v in vectors) else None
